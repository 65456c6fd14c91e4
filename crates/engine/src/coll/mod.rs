//! Collectives. One description of a call, a [`Collective`], serves its blocking, nonblocking and persistent forms.
//!
//! The members of a communicator make their collective calls in one order, and never from two threads at once.

mod cache;
mod choose;
mod fold;
pub mod measure;
mod plan;
pub(crate) mod run;
mod settings;
mod slate;
mod slices;
mod sprint;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};

pub use striate_schedule::{Algorithm, Blocks, Call, Flags, Kind, Neighbours, Root, Synchrony};
use striate_schedule::{Group, Hosts, Schedule};
use striate_shm::Guarded;

pub use self::fold::{Reduction, UserReduction};
use self::plan::Planner;
use self::run::{Job, Operands};
pub use self::settings::{FILE_VARIABLE, load, machine};
use crate::comm::Route;
use crate::host::host;
use crate::roster::Listing;
use crate::watch;
use crate::watch::check::collectives::Form;
use crate::{Buffer, Comm, RequestId, Result, jobs};

/// Blocking, nonblocking and persistent calls each go round so many tags of their own. As under MPICH, ranks may then
/// interleave the kinds differently, which the standard forbids and mpi4py does.
const TAGS: u32 = 1 << 29;

/// One rank's part in a collective.
#[derive(Clone, Copy)]
pub struct Collective<'a> {
    /// The operation and its sizes.
    pub call: Call<'a>,
    /// One buffer for [`Blocks::Same`], and one for each block of [`Blocks::Each`]; none if nothing is sent.
    pub send: &'a [Buffer],
    /// Likewise. Buffers too short for the call's sizes cause a panic.
    pub recv: &'a [Buffer],
    /// How a reduction combines data.
    pub reduction: Option<&'a Reduction>,
    /// An algorithm that all ranks ask for, in place of the communicator's choice.
    pub algorithm: Option<Algorithm>,
}

impl<'a> Collective<'a> {
    /// A call that only moves data.
    #[inline(always)]
    pub fn new(call: Call<'a>, send: &'a [Buffer], recv: &'a [Buffer]) -> Self {
        Self { call, send, recv, reduction: None, algorithm: None }
    }

    /// The call with a reduction over elements of `unit` bytes.
    #[inline(always)]
    #[must_use]
    pub fn reducing(mut self, reduction: &'a Reduction, unit: usize) -> Self {
        self.call.any_order = matches!(reduction, Reduction::Kernel(kernel) if kernel.exact() && kernel.commutative());
        (self.call.unit, self.reduction) = (unit.max(1), Some(reduction));
        self
    }

    #[inline(always)]
    fn operands(&self) -> Operands<'a> {
        Operands { send: self.send, recv: self.recv, reduction: self.reduction, exact: self.call.kind == Kind::Bcast }
    }
}

/// What a communicator keeps from one collective to the next.
pub(crate) struct PerComm {
    calls: AtomicU32,
    started_calls: AtomicU32,
    persistent_calls: AtomicU32,
    planner: Guarded<Option<Box<Planner>>>,
    pub watched_calls: AtomicU64,
    pub agreements: AtomicU64,
    pub is_internal: AtomicBool,
    _listing: Listing,
}

impl PerComm {
    pub fn new(route: &Route) -> Self {
        let (calls, started_calls, persistent_calls, watched_calls, agreements, is_internal) = Default::default();
        let (planner, _listing) = (Guarded::new(None), Listing::new(route));
        Self { calls, started_calls, persistent_calls, planner, watched_calls, agreements, is_internal, _listing }
    }
}

/// Counts a call. The caller orders a communicator's collectives, so no read-modify-write is needed.
#[inline(always)]
fn count(calls: &AtomicU32) -> u32 {
    let before = calls.load(Ordering::Relaxed);
    calls.store((before + 1) % TAGS, Ordering::Relaxed);
    before
}

impl Comm {
    /// Takes part in a collective, and waits for the end of this rank's part.
    pub fn collective(&self, collective: &Collective) -> Result {
        if watch::is_on() { self.watched_collective(collective) } else { self.run_collective(collective, |_, _| {}) }
    }

    /// Runs a blocking collective, after showing `observe` how.
    #[inline(always)]
    pub(crate) fn run_collective(&self, collective: &Collective, observe: impl FnOnce(Algorithm, &Schedule)) -> Result {
        self.with_planner(|planner| planner.run(self, collective, observe))
    }

    /// How a collective runs in the background.
    pub(crate) fn background_schedule(&self, collective: &Collective) -> Result<(Algorithm, Arc<Schedule>)> {
        self.with_planner(|planner| planner.schedule(collective))
    }

    /// Starts a collective. It never waits for another rank.
    pub fn start_collective(&self, collective: &Collective) -> Result<RequestId> {
        let start = || self.collective_job(collective)?.start();
        if watch::is_on() { self.watched_request(collective, Form::Nonblocking, start) } else { start() }
    }

    /// A persistent request, each start of which runs the collective on what the buffers then hold.
    pub fn persistent_collective(&self, collective: &Collective) -> Result<RequestId> {
        let make = || {
            let (_, schedule) = self.background_schedule(collective)?;
            self.job(2 * TAGS + count(&self.coll.persistent_calls), schedule, collective.operands()).persistent()
        };
        if watch::is_on() { self.watched_request(collective, Form::Persistent, make) } else { make() }
    }

    /// A nonblocking collective that has its place in the communicator's order, and is yet to be started.
    pub(crate) fn collective_job(&self, collective: &Collective) -> Result<Box<Job>> {
        let (_, schedule) = self.background_schedule(collective)?;
        Ok(self.job(TAGS + count(&self.coll.started_calls), schedule, collective.operands()))
    }

    /// The tag of the next blocking collective.
    #[inline(always)]
    pub(crate) fn next_tag(&self) -> u32 {
        count(&self.coll.calls)
    }

    fn ranks_per_core(&self) -> u32 {
        jobs::ranks_per_core([self.group()].into_iter().chain(self.remote_group()))
    }

    /// Which members share a host, if they are of one job and on several.
    fn hosts(&self) -> Option<Hosts> {
        let hosts =
            host().hosts.as_ref().filter(|_| self.remote_group().is_none() && !jobs::leaves_own(self.group()))?;
        Some(Hosts::new(self.group().peers().map(|peer| hosts[peer.0 as usize]))).filter(|hosts| hosts.count() > 1)
    }

    fn schedule_group<'a>(&self, hosts: Option<&'a Hosts>) -> Group<'a> {
        Group { rank: self.rank(), size: self.size(), remote: self.remote_group().map_or(0, crate::Group::size), hosts }
    }

    /// The lock is this communicator's own, and its collectives come one at a time, so a wait may hold it.
    #[inline(always)]
    fn with_planner<T>(&self, body: impl FnOnce(&mut Planner) -> T) -> T {
        body(self.coll.planner.lock().get_or_insert_with(|| Planner::new(self)))
    }
}
