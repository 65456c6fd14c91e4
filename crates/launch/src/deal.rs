//! Deals a job's ranks to its hosts.

use std::collections::hash_map::Entry::{Occupied, Vacant};
use std::collections::{HashMap, VecDeque};

use serde::{Deserialize, Serialize};

use crate::hosts::{Entry, Host};
use crate::{Result, refuse};

/// What the command line says about dealing.
#[derive(Clone, Copy, Default)]
pub struct Rules {
    /// Replaces each host's slots.
    pub per_host: Option<u32>,
    /// Whether a host takes one rank in its turn, rather than all that it has slots for.
    pub by_host: bool,
}

/// Where each rank runs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Dealt {
    /// The hosts that have ranks, in the order of their first.
    pub hosts: Vec<Host>,
    /// For each rank, an index into `hosts`.
    pub of_rank: Vec<u32>,
}

/// Hosts that take ranks in turn, and start again when all their slots are full.
pub struct Pool {
    entries: Vec<Entry>,
    by_host: bool,
    /// The entries that still have slots in this round, and how many.
    round: VecDeque<(usize, u32)>,
}

impl Pool {
    pub fn new(mut entries: Vec<Entry>, rules: Rules) -> Pool {
        let mut merged: Vec<Entry> = Vec::new();
        let mut seen = HashMap::new();
        for entry in &entries {
            let slots = entry.slots.unwrap_or(1);
            match seen.entry(entry.host.identity()) {
                Vacant(unseen) => {
                    unseen.insert(merged.len());
                    merged.push(Entry { slots: Some(slots), ..entry.clone() });
                }
                Occupied(at) => {
                    let first = &mut merged[*at.get()];
                    first.slots = first.slots.map(|sum| sum.saturating_add(slots));
                    first.most = first.most.zip(entry.most).map(|(sum, most)| sum.saturating_add(most));
                }
            }
        }
        if merged.len() == 1 {
            // A lone host takes any number of ranks, as it does when it is not named.
            merged[0].most = None;
        }
        if rules.by_host || rules.per_host.is_some() {
            merged.iter_mut().filter(|entry| entry.slots != Some(0)).for_each(|e| e.slots = rules.per_host.or(e.slots));
            entries = merged;
        } else {
            entries.iter_mut().for_each(|entry| entry.most = merged[seen[&entry.host.identity()]].most);
        }
        Pool { entries, by_host: rules.by_host, round: VecDeque::new() }
    }

    /// How many ranks one round places.
    pub fn slots(&self) -> u32 {
        self.entries.iter().fold(0, |sum, entry| sum.saturating_add(entry.slots.unwrap_or(1)))
    }

    fn next(&mut self, has_room: impl Fn(&Entry) -> bool) -> Option<&Host> {
        loop {
            if self.round.is_empty() {
                self.entries.retain(|entry| entry.slots != Some(0) && has_room(entry));
                self.round.extend(self.entries.iter().map(|entry| entry.slots.unwrap_or(1)).enumerate());
            }
            let (at, left) = self.round.pop_front()?;
            if has_room(&self.entries[at]) {
                match (left > 1, self.by_host) {
                    (true, true) => self.round.push_back((at, left - 1)),
                    (true, false) => self.round.push_front((at, left - 1)),
                    (false, _) => {}
                }
                return Some(&self.entries[at].host);
            }
        }
    }
}

impl Dealt {
    /// Deals each program's ranks from a pool of its own, or else from the common one.
    pub fn new(mut common: Pool, programs: impl IntoIterator<Item = (u32, Option<Pool>)>) -> Result<Dealt> {
        let mut dealt = Dealt::default();
        // Each host's index, and how many ranks it has.
        let mut known = HashMap::<_, (u32, u32)>::new();
        for (ranks, mut own) in programs {
            let pool = own.as_mut().unwrap_or(&mut common);
            for _ in 0..ranks {
                let load = |entry: &Entry| known.get(&entry.host.identity()).map_or(0, |(_, load)| *load);
                let Some(host) = pool.next(|entry| entry.most.is_none_or(|most| load(entry) < most)) else {
                    refuse!("the hosts' slots and max_slots leave room for only {} ranks", dealt.of_rank.len());
                };
                let (index, load) = known.entry(host.identity()).or_insert_with(|| {
                    dealt.hosts.push(if host.is_here {
                        Host { name: Host::here().name, ..host.clone() }
                    } else {
                        host.clone()
                    });
                    (dealt.hosts.len() as u32 - 1, 0)
                });
                *load += 1;
                dealt.of_rank.push(*index);
            }
        }
        Ok(dealt)
    }

    /// Whether some rank runs away from the launcher.
    pub fn is_spread(&self) -> bool {
        self.hosts.iter().any(|host| !host.is_here)
    }
}
