//! Times collectives on data of their own, for `striate tune` and for benchmarks.

use std::time::{Duration, Instant};

use striate_reduce::{Kernel, Op, Scalar};
use striate_schedule::{Algorithm, Blocks, Call, Kind};
use striate_tune::{Choice, Key};

use super::{Collective, Reduction};
use crate::error::room_for;
use crate::{Buffer, Comm, Result};

/// A batch of calls is timed as a whole, and lasts at least this long.
const BATCH: Duration = Duration::from_millis(1);
/// Contenders take turns for this many batches each, and the median counts.
const BATCHES: usize = 21;
const WORD: usize = size_of::<u64>();

/// The operations that have a choice of algorithms, and whose size all ranks know.
pub const KINDS: [Kind; 12] = {
    use Kind::*;
    [Barrier, Bcast, Gather, Scatter, Allgather, Allgatherv, Alltoall, Reduce, Allreduce, ReduceScatter, Scan, Exscan]
};

/// Something to time, which every rank does together.
pub type Contender<'a> = Box<dyn Fn() -> Result + 'a>;

/// The nanoseconds that each contender takes on the slowest rank. Every rank gets the same numbers.
pub fn race(comm: &Comm, contenders: &[Contender]) -> Result<Vec<u64>> {
    let batch = |contender: &Contender, calls: u32| {
        // The first call meets the caches as the last contender left them.
        contender()?;
        comm.barrier()?;
        let started = Instant::now();
        (0..calls).try_for_each(|_| contender())?;
        let mut took = [started.elapsed().as_nanos() as u64];
        comm.allreduce_words(&mut took, Op::Max).map(|()| Duration::from_nanos(took[0]))
    };
    let mut trials = Vec::new();
    for contender in contenders {
        let mut calls = 1;
        while batch(contender, calls)? < BATCH {
            calls *= 2;
        }
        trials.push((calls, [0; BATCHES]));
    }
    for round in 0..BATCHES {
        for (contender, (calls, times)) in contenders.iter().zip(&mut trials) {
            times[round] = (batch(contender, *calls)? / *calls).as_nanos() as u64;
        }
    }
    Ok(trials.iter_mut().map(|(_, times)| *times.select_nth_unstable(BATCHES / 2).1).collect())
}

/// One call on an intracommunicator, rooted at rank 0, that can be made again and again. Reductions are sums.
pub struct Probe<'a> {
    comm: &'a Comm,
    kind: Kind,
    bytes: usize,
    sizes: Vec<usize>,
    send: Vec<Buffer>,
    recv: Vec<Buffer>,
    reduction: Option<Reduction>,
    /// What the buffers point into. A probe is used by one thread, as a communicator's collectives are.
    _memory: ([Vec<u8>; 2], std::marker::PhantomData<*mut u8>),
}

impl<'a> Probe<'a> {
    /// For one of [`KINDS`], with blocks of `bytes` rounded up to eight. Sums are of integers if `any_order`.
    pub fn new(comm: &'a Comm, kind: Kind, bytes: usize, any_order: bool) -> Result<Self> {
        let (bytes, ranks) =
            (if kind == Kind::Barrier { 0 } else { bytes.next_multiple_of(WORD) }, comm.size() as usize);
        let at_root = if comm.rank() == 0 { ranks } else { 0 };
        let (sent, received) = match kind {
            Kind::Gather => (1, at_root),
            Kind::Scatter => (at_root, 1),
            Kind::Allgather | Kind::Allgatherv => (1, ranks),
            Kind::Alltoall => (ranks, ranks),
            Kind::ReduceScatter => (ranks, 1),
            _ => (1, 1),
        };
        // Ones, not zeros: untouched pages would all be one page, which is always in cache.
        let filled = |blocks: usize| {
            let mut memory = room_for(blocks.saturating_mul(bytes), "a measurement")?;
            memory.resize(blocks * bytes, 1);
            Result::Ok(memory)
        };
        let mut memory = [filled(sent)?, filled(received)?];
        // SAFETY: the probe owns the memory, and lends it only to blocking calls, one at a time.
        let [send, all] = memory.each_mut().map(|memory| unsafe { Buffer::bytes(memory.as_mut_ptr(), memory.len()) });
        let recv = match kind {
            Kind::Allgatherv => (0..ranks).map(|rank| all.part(rank * bytes, bytes)).collect(),
            _ => vec![all],
        };
        let kernel = Kernel::new(Op::Sum, if any_order { Scalar::U64 } else { Scalar::F64 });
        let reduction = kernel.filter(|_| kind.reduces()).map(Reduction::Kernel);
        let _memory = (memory, std::marker::PhantomData);
        Ok(Self { comm, kind, bytes, sizes: vec![bytes; ranks], send: vec![send], recv, reduction, _memory })
    }

    fn collective(&self) -> Collective<'_> {
        let recv = if self.kind == Kind::Allgatherv { Blocks::Each(&self.sizes) } else { Blocks::Same(self.bytes) };
        let collective = Collective::new(Call { recv, ..Call::new(self.kind, self.bytes) }, &self.send, &self.recv);
        match &self.reduction {
            Some(reduction) => collective.reducing(reduction, WORD),
            None => collective,
        }
    }

    /// The class of calls that this one stands for.
    pub fn key(&self) -> Key {
        Key::new(
            &self.collective().call,
            &self.comm.schedule_group(self.comm.hosts().as_ref()),
            self.comm.ranks_per_core(),
        )
    }

    /// The algorithms worth telling apart, the default first.
    pub fn algorithms(&self) -> Vec<Algorithm> {
        let hosts = self.comm.hosts();
        self.key()
            .ranked(&self.comm.schedule_group(hosts.as_ref()))
            .into_iter()
            .map(|(algorithm, _)| algorithm)
            .collect()
    }

    /// Makes the call, with a given algorithm or with the communicator's choice.
    pub fn call(&self, algorithm: Option<Algorithm>) -> Result {
        self.comm.collective(&Collective { algorithm, ..self.collective() })
    }

    /// Adds a barrier where some ranks could run ahead, so that the time is one call's and not a pipeline's.
    pub fn paced(&self) -> Result {
        if self.kind.is_rooted() || matches!(self.kind, Kind::Scan | Kind::Exscan) {
            self.comm.barrier()
        } else {
            Ok(())
        }
    }

    /// The paced [`call`](Self::call), ready for a [`race`].
    pub fn contender(&self, algorithm: Option<Algorithm>) -> Contender<'_> {
        Box::new(move || self.call(algorithm).and_then(|()| self.paced()))
    }

    /// Repeats the call until the online tuner has made its choice.
    pub fn settle(&self) -> Result {
        while !self.comm.with_planner(|planner| planner.is_settled(&self.collective().call))? {
            (0..64).try_for_each(|_| self.contender(None)())?;
            self.comm.barrier()?;
        }
        Ok(())
    }

    /// Times every algorithm, and picks the fastest.
    pub fn best(&self) -> Result<Choice> {
        let algorithms = self.algorithms();
        let contenders: Vec<_> = algorithms.iter().map(|&algorithm| self.contender(Some(algorithm))).collect();
        let mut timings: Vec<_> = algorithms.into_iter().zip(race(self.comm, &contenders)?).collect();
        timings.sort_by_key(|&(_, time)| time);
        Ok(Choice { algorithm: timings[0].0, timings })
    }
}
