//! Takes a communicator's calls from their descriptions to running schedules.

use std::sync::Arc;
use std::time::Instant;

use striate_reduce::{Kernel, Op, Scalar};
use striate_schedule::{Algorithm, Call, Group, Hosts, Kind, Refusal, Schedule, build, ranked};

use super::cache::Cache;
use super::choose::Chooser;
use super::run::Operands;
use super::slate::Sharing;
use super::{Collective, Reduction};
use crate::{Buffer, Comm, Error, ErrorKind, Result};

impl From<Refusal> for Error {
    #[cold]
    fn from(cause: Refusal) -> Self {
        Self::new(ErrorKind::Argument, cause)
    }
}

pub(super) struct Planner {
    /// It lacks the hosts.
    group: Group<'static>,
    hosts: Option<Hosts>,
    cache: Cache,
    chooser: Chooser,
    sharing: Sharing,
}

impl Planner {
    #[cold]
    pub fn new(comm: &Comm) -> Box<Self> {
        let group = comm.schedule_group(None);
        Box::new(Self {
            group,
            hosts: comm.hosts(),
            cache: Cache::default(),
            chooser: Chooser::new(&group, comm.ranks_per_core()),
            sharing: Sharing::Counting(0),
        })
    }

    /// Runs a blocking call.
    #[inline(always)]
    pub fn run(&mut self, comm: &Comm, collective: &Collective, observe: impl FnOnce(Algorithm, &Schedule)) -> Result {
        let (call, group) = (&collective.call, &Group { hosts: self.hosts.as_ref(), ..self.group });
        let entry = self.cache.entry(call, group, &mut self.chooser)?;
        if self.chooser.wants_agreement() {
            self.chooser.agree(call, group, |words, op| share(comm, group, words, op))?;
        }
        let search = entry.search;
        // A call with no data waits for nobody.
        let may_share =
            self.chooser.suits_slate(search) && (call.kind == Kind::Barrier || call.common_bytes(group) > 0);
        if may_share && self.sharing.is_due() && self.sharing.open(comm, |words| share(comm, group, words, Op::Max))? {
            self.chooser.add_slate(group);
        }
        let (algorithm, timed) = collective.algorithm.map_or_else(|| self.chooser.turn(search), |given| (given, false));
        let schedule = entry.schedule(call, group, algorithm)?;
        observe(algorithm, schedule);
        let started = timed.then(Instant::now);
        match &mut self.sharing {
            Sharing::Open(shared) if may_share && algorithm == Algorithm::Flat => {
                shared.run(&comm.route, collective)?
            }
            _ => comm.run(comm.next_tag(), schedule, collective.operands())?,
        }
        if let Some(started) = started {
            self.chooser.record(search, started.elapsed().as_nanos() as u64);
        }
        Ok(())
    }

    /// The schedule for a call that runs in the background.
    pub fn schedule(&mut self, collective: &Collective) -> Result<(Algorithm, Arc<Schedule>)> {
        let group = &Group { hosts: self.hosts.as_ref(), ..self.group };
        let entry = self.cache.entry(&collective.call, group, &mut self.chooser)?;
        let algorithm = collective.algorithm.unwrap_or_else(|| self.chooser.current(entry.search));
        Ok((algorithm, entry.schedule(&collective.call, group, algorithm)?.clone()))
    }

    /// Whether the tuner has nothing left to do for a call.
    pub fn is_settled(&mut self, call: &Call) -> Result<bool> {
        let group = &Group { hosts: self.hosts.as_ref(), ..self.group };
        let search = self.cache.entry(call, group, &mut self.chooser)?.search;
        Ok(self.chooser.is_settled(search))
    }
}

/// An allreduce by the default algorithm, which no setting can make differ between ranks.
#[inline(never)]
fn share(comm: &Comm, group: &Group, words: &mut [u64], op: Op) -> Result {
    let call = Call { in_place: true, unit: size_of::<u64>(), ..Call::new(Kind::Allreduce, size_of_val(words)) };
    let schedule = build(&call, group, ranked(&call, group, comm.ranks_per_core())[0].0)?;
    // SAFETY: `words` is borrowed until the run has ended.
    let recv = [unsafe { Buffer::bytes(words.as_mut_ptr().cast(), size_of_val(words)) }];
    let reduction = Kernel::new(op, Scalar::U64).map(Reduction::Kernel);
    comm.run(
        comm.next_tag(),
        &schedule,
        Operands { send: &[], recv: &recv, reduction: reduction.as_ref(), exact: false },
    )
}
