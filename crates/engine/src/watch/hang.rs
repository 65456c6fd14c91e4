//! Notices that ranks are blocked on each other.
//!
//! A thread that has slept for a while shows its wait on its rank's board, and counts each further look that finds no
//! work. Ranks that show the same waits across several such looks can have nothing in flight between them. Rank 0
//! judges the whole job. Under the checker, each rank on one host also judges those that it depends on.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use striate_watch::status::{show, sight, sight_all};
use striate_watch::wait::{self, Sighting, Wait};
use striate_watch::{Finding, Severity, Stack, Walk};

use super::call::symbols;
use super::describe::{Awaited, Inquiry};
use super::{findings, is_checking};
use crate::host::{self, host};
use crate::network::calls::{Conversation, Service};
use crate::request::Role;
use crate::rma::service;
use crate::{dynamic, jobs, network, state};

/// A wait is shown once it has been idle for so long.
const SHOW_AFTER: Duration = Duration::from_millis(30);
/// A deadlock ends the job no sooner, so that latecomers are in the report.
const END_AFTER: Duration = Duration::from_millis(500);
/// What may not be a deadlock is reported after so long.
const REPORT_AFTER: Duration = Duration::from_secs(30);

static ENABLED: AtomicBool = AtomicBool::new(true);
/// Some thread has the board.
static TAKEN: AtomicBool = AtomicBool::new(false);
static REPORTED: AtomicBool = AtomicBool::new(false);
static PROMISES: AtomicUsize = AtomicUsize::new(0);
static CHORES_BEGUN: AtomicU64 = AtomicU64::new(0);
static CHORES_ENDED: AtomicU64 = AtomicU64::new(0);

/// Work on a thread of the library's own, which ends with no other rank's help. Until it is dropped, this rank does not
/// count as blocked.
pub struct Chore(());

impl Chore {
    /// Comes before the work is handed over.
    pub fn begin() -> Self {
        CHORES_BEGUN.fetch_add(1, Ordering::Relaxed);
        Self(())
    }
}

impl Drop for Chore {
    fn drop(&mut self) {
        // Release: whoever sees the end also sees what the work has woken.
        CHORES_ENDED.fetch_add(1, Ordering::Release);
    }
}

pub(super) fn enable(on: bool) {
    ENABLED.store(on, Ordering::Relaxed);
}

/// Says for one [`init`](crate::init) that no thread of its interface makes a call while another is in one.
pub fn promise_one_caller() {
    PROMISES.fetch_add(1, Ordering::Relaxed);
}

/// Whether the program has threads beside this one.
fn has_threads() -> bool {
    let names = std::fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    let names = names.map(|task| std::fs::read(task.path().join("comm")).unwrap_or_default());
    names.filter(|name| !name.starts_with(b"striate-")).count() > 1
}

fn is_debugged() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    status.lines().any(|line| line.strip_prefix("TracerPid:").is_some_and(|tracer| tracer.trim() != "0"))
}

/// Why this process's wait could end although no other rank moves, in words that follow its rank.
fn doubt() -> Option<&'static str> {
    let users = host::users();
    let may_share = users > PROMISES.load(Ordering::Relaxed) || users > 0 && state::is_threaded();
    let is_external = || state::lock().requests.pending().any(|(_, request)| request.role == Role::External);
    Some(match () {
        () if may_share && has_threads() => "has other threads, which may yet call MPI",
        () if dynamic::any_open() => "has a port open",
        () if jobs::has_running_others() => "is connected to another job",
        () if is_debugged() => "is under a debugger",
        () if is_external() => "has a request that another thread is to complete",
        () => return None,
    })
}

/// One thread's long wait.
pub(crate) struct Vigil {
    since: Instant,
    has_board: bool,
    inquiry: Option<Inquiry>,
    stack: Stack,
    /// What is on the board, and how much had moved by then.
    shown: Option<(Wait, u64)>,
    /// The first of the looks that have shown the same ranks in the same waits.
    first: Option<(Instant, Vec<Sighting>)>,
    /// The questions to other hosts that are open, and the answers so far.
    asked: Vec<Conversation>,
    answers: Vec<Sighting>,
    has_flushed: bool,
}

impl Drop for Vigil {
    fn drop(&mut self) {
        if self.has_board {
            host().segment.board(host().job.rank).clear();
            TAKEN.store(false, Ordering::Release);
        }
    }
}

/// The longest sleep of a wait that has been idle for so long. Under the checker, others may wait for its next look.
pub(crate) fn longest_sleep(idle: Duration) -> Duration {
    if is_checking() { (idle / 16).max(Duration::from_millis(2)) } else { Duration::MAX }
}

/// The answer to [`Service::Board`].
pub(crate) fn board_letter() -> Vec<u8> {
    postcard::to_stdvec(&sight_all(&host().segment)).unwrap_or_default()
}

impl Vigil {
    /// The vigil of a wait that has been idle for so long, if it is time for one.
    pub fn begin(idle: Duration) -> Option<Box<Self>> {
        (idle >= SHOW_AFTER || is_checking()).then(|| {
            let (since, stack) = (Instant::now(), Walk::here().stack());
            let (inquiry, shown, first, asked, answers) = Default::default();
            Box::new(Self { since, has_board: false, inquiry, stack, shown, first, asked, answers, has_flushed: false })
        })
    }

    /// Is called after each sleep, before the wait looks for work.
    pub fn wake(&mut self) {
        self.stir();
        self.inquiry = Some(Inquiry::open());
    }

    /// Is called when the wait has found work.
    pub fn stir(&mut self) {
        self.inquiry = None;
    }

    /// Is called before each sleep. It says whether it has set something in motion.
    pub fn look(&mut self, words: &dyn Fn() -> String) -> bool {
        let Some(mut awaited) = self.inquiry.take().map(Inquiry::close) else { return false };
        awaited.dedup();
        if state::lock().let_go_overdue() {
            return true;
        }
        self.has_board = self.has_board || !TAKEN.swap(true, Ordering::Acquire);
        if !self.has_board || !self.show(&awaited, words) {
            return false;
        }
        let judges = host().job.rank == 0 || is_checking() && network::get().is_none();
        let is_held = self.shown.as_ref().is_some_and(|(wait, _)| wait.is_held);
        (judges || is_held) && self.judge(&awaited, is_held)
    }

    /// Brings the board up to date, and says whether there is surely nothing to do here.
    fn show(&mut self, awaited: &[Awaited], words: &dyn Fn() -> String) -> bool {
        let (host, served, doubt) = (host(), service::serve_surely(), doubt().map(String::from));
        let traffic = network::get().map(|net| net.traffic()).unwrap_or_default();
        let (cells, has_mail) = {
            let mut state = state::lock();
            (state.traffic().0 + state.inbox.cells_read(), state.inbox.review_all())
        };
        let chores = CHORES_ENDED.load(Ordering::Acquire);
        let has_work = has_mail || chores != CHORES_BEGUN.load(Ordering::Relaxed);
        let moved = cells + traffic.sent + traffic.read + chores;
        if served || self.shown.as_ref().is_none_or(|(wait, before)| *before != moved || wait.doubt != doubt) {
            let (words, surplus) = (words(), traffic.sent.wrapping_sub(traffic.read) as i64);
            let wait =
                Wait { stack: self.stack.clone(), doubt, surplus, ..state::lock().describe_wait(awaited, words) };
            show(&host.segment, host.job.rank, &wait);
            self.shown = Some((wait, moved));
        } else if !has_work {
            host.segment.board(host.job.rank).count_look();
        }
        // If the job is ended, what the program has printed last tells the most.
        if self.since.elapsed() > END_AFTER / 4 && !std::mem::replace(&mut self.has_flushed, true) {
            striate_boot::flush_stdout();
        }
        !served && !has_work
    }

    /// This rank and all that it depends on, if they are all blocked.
    fn closure(&self) -> Option<Vec<Sighting>> {
        let (host, mut found) = (host(), std::collections::BTreeMap::new());
        let mut next = vec![host.job.rank];
        while let Some(rank) = next.pop() {
            if let std::collections::btree_map::Entry::Vacant(place) = found.entry(rank) {
                let sighting = place.insert((rank < host.job.size).then(|| sight(&host.segment, rank))?);
                match &sighting.wait.as_ref()?.helpers {
                    Some(helpers) => next.extend(helpers),
                    None => return everybody_here(),
                }
            }
        }
        Some(found.into_values().collect())
    }

    /// All ranks, if they are all blocked. Other hosts are asked now, and their answers are taken at a later call.
    fn everybody(&mut self) -> Option<Vec<Sighting>> {
        let (host, mut all) = (host(), everybody_here()?);
        if host.hosts.is_some() && self.asked.is_empty() && self.since.elapsed() > END_AFTER {
            let ask = |rank| {
                network::station(&host.segment, rank)
                    .and_then(|(net, at)| Conversation::begin(net, at, Service::Board, &[]))
            };
            (self.asked, self.answers) = (host.other_hosts().flat_map(ask).collect(), Vec::new());
        }
        self.asked.retain(|asked| {
            let letter = asked.letter().map(|letter| postcard::from_bytes::<Vec<_>>(&letter).unwrap_or_default());
            letter.map(|sightings| self.answers.extend(sightings)).is_none()
        });
        all.append(Some(&mut self.answers).filter(|_| self.asked.is_empty())?);
        all.sort_by_key(|sighting| sighting.rank);
        (all.len() == host.job.size as usize && all.iter().all(|sighting| sighting.wait.is_some())).then_some(all)
    }

    fn judge(&mut self, awaited: &[Awaited], is_held: bool) -> bool {
        let looked = if is_checking() && network::get().is_none() { self.closure() } else { self.everybody() };
        let Some(now) = looked else { return false };
        self.first.take_if(|(_, first)| !wait::are_same(first, &now));
        let (since, first) = self.first.get_or_insert_with(|| (Instant::now(), now.clone()));
        if !wait::are_stuck(first, &now) {
            return false;
        }
        let (doubt, lasted) = (wait::doubt(&now), since.elapsed());
        let describe = |sightings: &[Sighting]| wait::describe(sightings, &mut symbols());
        if is_held {
            let finding = doubt.is_none().then(|| hidden_deadlock(describe(&now)));
            state::lock().let_go(awaited, finding);
            return true;
        }
        let is_any_held = now.iter().flat_map(|sighting| &sighting.wait).any(|wait| wait.is_held);
        match doubt {
            _ if is_any_held || !ENABLED.load(Ordering::Relaxed) => {}
            None if lasted >= END_AFTER && host().segment.claims().claim(0) => {
                let everybody = if now.len() < host().job.size as usize { sight_all(&host().segment) } else { now };
                let finding =
                    Finding { title: "deadlock: ranks are blocked on each other".into(), ..describe(&everybody) };
                findings::end_job(&finding);
            }
            Some(doubt)
                if lasted >= REPORT_AFTER && host().job.rank == 0 && !REPORTED.swap(true, Ordering::Relaxed) =>
            {
                let title = format!(
                    "possible deadlock: ranks have been blocked on each other for {} s",
                    REPORT_AFTER.as_secs()
                );
                let finding = Finding { severity: Severity::Warning, title, ..describe(&now) };
                findings::print(&finding.because(format_args!("The job is left running, since {doubt}.")));
            }
            _ => {}
        }
        false
    }
}

fn everybody_here() -> Option<Vec<Sighting>> {
    let segment = &host().segment;
    let all = segment.local_ranks().all(|rank| segment.board(rank).is_posted()).then(|| sight_all(segment));
    all.filter(|all| all.iter().all(|sighting| sighting.wait.is_some()))
}

fn hidden_deadlock(stuck: Finding) -> Finding {
    let finding = Finding { severity: Severity::Error, title: "deadlock that only buffering hides".into(), ..stuck };
    let advice = match finding.advice.starts_with("Make the source") {
        true => "Receive messages in the order in which they are sent, or send them with MPI_Isend.".into(),
        false => finding.advice,
    };
    let detail =
        "The program goes on only if the library buffers the data, which it need not, and does not when there is more.";
    Finding { details: vec![detail.into()], advice, ..finding }
}
