//! Picks the algorithm for each call on one communicator, so that all its ranks pick the same.
//!
//! Ranks make their collective calls in one order, so whatever depends only on those calls and on shared sums is the
//! same everywhere. Sums are shared only inside a blocking call that waits for every rank anyway, so they never make a
//! rank wait for one that it would not have waited for.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use striate_reduce::Op;
use striate_schedule::{Algorithm, Call, Group, Kind};
use striate_tune::{Key, Tuning, Turn};

use super::settings::Settings;
use super::slate;
use crate::settings::say;

/// The ranks compare their settings in the call with this number among those that wait for all. A communicator that
/// serves one call never pays for it.
const COMPARE_AT: u8 = 2;
/// What `flat` is taken to cost on a slate, as a part of the cheapest algorithm's cost with messages. That makes it
/// the default, and leaves the tuner to find out where it is not the best.
const ON_SLATE: f64 = 0.9;

/// Whether a file and the online tuner may be used.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Trust {
    /// The settings have not been compared; this many chances have passed.
    Unknown(u8),
    Alike,
    Unlike,
}

/// The choice for one key.
struct Search {
    key: Key,
    tuning: Tuning,
    /// The algorithm, unless the tuner is at work.
    fixed: Option<Algorithm>,
    suits_slate: bool,
    /// What takes the place of `flat` in the background, where no slate serves it.
    instead_of_flat: Algorithm,
}

/// Names a key's choice within its [`Chooser`].
#[derive(Clone, Copy)]
pub(super) struct SearchId(usize);

pub(super) struct Chooser {
    ids: FxHashMap<Key, SearchId>,
    searches: Vec<Search>,
    /// Those whose trials are over.
    finished: Vec<SearchId>,
    trust: Trust,
    has_slate: bool,
    ranks_per_core: u32,
    settings: Arc<Settings>,
}

impl Chooser {
    pub fn new(group: &Group, ranks_per_core: u32) -> Self {
        // One rank has nobody to disagree with, and an intercommunicator has no choices.
        let trust = if group.size == 1 || group.remote > 0 { Trust::Unlike } else { Trust::Unknown(0) };
        Self {
            ids: FxHashMap::default(),
            searches: Vec::new(),
            finished: Vec::new(),
            trust,
            has_slate: false,
            ranks_per_core,
            settings: Settings::current(),
        }
    }

    /// The choice that a checked call shares with others like it.
    pub fn search(&mut self, call: &Call, group: &Group) -> SearchId {
        let key = Key::new(call, group, self.ranks_per_core);
        *self.ids.entry(key).or_insert_with(|| {
            let mut search = Search::new(key, group, self.has_slate);
            search.consult(&self.settings, self.trust, group);
            self.searches.push(search);
            SearchId(self.searches.len() - 1)
        })
    }

    #[inline(always)]
    pub fn suits_slate(&self, id: SearchId) -> bool {
        self.searches[id.0].suits_slate
    }

    /// Starts afresh the searches that a new slate bears on.
    #[cold]
    pub fn add_slate(&mut self, group: &Group) {
        self.has_slate = true;
        self.finished.retain(|id| !self.searches[id.0].suits_slate);
        for search in self.searches.iter_mut().filter(|search| search.suits_slate) {
            *search = Search::new(search.key, group, true);
            search.consult(&self.settings, self.trust, group);
        }
    }

    /// The algorithm for a call that is not blocking, and so cannot be timed.
    pub fn current(&self, id: SearchId) -> Algorithm {
        let search = &self.searches[id.0];
        match search.fixed.unwrap_or_else(|| search.tuning.current()) {
            Algorithm::Flat => search.instead_of_flat,
            other => other,
        }
    }

    /// The algorithm for a blocking call, and whether its time is wanted for [`Chooser::record`].
    #[inline(always)]
    pub fn turn(&mut self, id: SearchId) -> (Algorithm, bool) {
        let search = &mut self.searches[id.0];
        match search.fixed.map_or_else(|| search.tuning.turn(), Turn::Run) {
            Turn::Run(algorithm) => (algorithm, false),
            Turn::Time(algorithm) => (algorithm, true),
            Turn::Share(algorithm) => {
                self.finished.push(id);
                (algorithm, false)
            }
        }
    }

    pub fn record(&mut self, id: SearchId, nanoseconds: u64) {
        self.searches[id.0].tuning.record(nanoseconds);
    }

    pub fn is_settled(&self, id: SearchId) -> bool {
        !matches!(self.trust, Trust::Unknown(_)) && self.searches[id.0].fixed.is_some()
    }

    /// Whether [`Chooser::agree`] has anything to do.
    #[inline(always)]
    pub fn wants_agreement(&self) -> bool {
        matches!(self.trust, Trust::Unknown(_)) || !self.finished.is_empty()
    }

    /// Settles what is open, if the blocking `call` waits for every rank. `allreduce` combines words over all ranks.
    #[cold]
    pub fn agree<E>(
        &mut self,
        call: &Call,
        group: &Group,
        mut allreduce: impl FnMut(&mut [u64], Op) -> Result<(), E>,
    ) -> Result<(), E> {
        let all_to_all = matches!(call.kind, Kind::Allreduce | Kind::Allgather | Kind::Alltoall);
        if call.kind != Kind::Barrier && !(all_to_all && call.common_bytes(group) > 0) {
            return Ok(());
        }
        match self.trust {
            Trust::Unknown(passed) if passed + 1 < COMPARE_AT => self.trust = Trust::Unknown(passed + 1),
            Trust::Unknown(_) => {
                let mut extremes = [self.settings.digest, !self.settings.digest];
                allreduce(&mut extremes, Op::Max)?;
                self.trust = if extremes[0] == !extremes[1] { Trust::Alike } else { Trust::Unlike };
                if self.trust == Trust::Unlike && group.rank == 0 {
                    say(
                        "ranks differ in STRIATE_COLL, STRIATE_TUNE or their tuning files; using the default algorithms",
                    );
                }
                self.searches.iter_mut().for_each(|search| search.consult(&self.settings, self.trust, group));
            }
            _ => {}
        }
        for id in self.finished.drain(..) {
            let search = &mut self.searches[id.0];
            let mut sums = search.tuning.scores();
            allreduce(&mut sums, Op::Sum)?;
            let choice = search.tuning.conclude(&sums, group.size);
            search.fixed = Some(choice.algorithm);
            search.show(&self.settings, group, &choice, "tuned");
        }
        Ok(())
    }
}

impl Search {
    fn new(key: Key, group: &Group, has_slate: bool) -> Self {
        let (mut ranked, suits_slate, mut instead_of_flat) =
            (key.ranked(group), slate::suits(&key, group), Algorithm::Flat);
        if key.kind == Kind::Alltoallv {
            // Calls of all sizes share this key, so their times say nothing about the algorithm.
            ranked.truncate(1);
        } else if suits_slate && has_slate {
            let cheapest;
            (instead_of_flat, cheapest) = ranked[0];
            ranked.retain(|&(algorithm, _)| algorithm != Algorithm::Flat);
            ranked.insert(0, (Algorithm::Flat, ON_SLATE * cheapest));
        }
        Self { key, tuning: Tuning::new(&ranked), fixed: None, suits_slate, instead_of_flat }
    }

    /// Applies the settings, as far as they can be trusted.
    fn consult(&mut self, settings: &Settings, trust: Trust, group: &Group) {
        if group.rank == 0 && group.size > 1 {
            settings.warn();
        }
        // A launcher gives all ranks one environment, so a forced algorithm holds from the first call.
        let forced = settings.forced.get(self.key.kind).filter(|_| trust != Trust::Unlike);
        let forced = forced.filter(|algorithm| algorithm.serves(&self.key.largest_call(), group));
        let stored = settings.table.get(&self.key, group).filter(|_| trust == Trust::Alike && forced.is_none());
        let algorithm = forced.or(stored.map(|choice| choice.algorithm)).unwrap_or(self.tuning.current());
        match stored {
            Some(choice) => self.show(settings, group, choice, "file"),
            None if self.fixed == Some(algorithm) => {}
            None => self.show(settings, group, format_args!("use={algorithm}"), forced.map_or("default", |_| "forced")),
        }
        if forced.is_some() {
            self.instead_of_flat = Algorithm::Flat;
        }
        let open = trust == Trust::Alike && settings.online && forced.is_none() && stored.is_none();
        self.fixed = if open { self.tuning.winner() } else { Some(algorithm) };
    }

    fn show(&self, settings: &Settings, group: &Group, choice: impl std::fmt::Display, source: &str) {
        if settings.show && group.rank == 0 && group.size > 1 && group.remote == 0 {
            say(format_args!("{} {choice} # {source}", self.key));
        }
    }
}
