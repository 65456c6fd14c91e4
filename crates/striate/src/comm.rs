//! The communicator, how to make more, and how its ranks check that they agree.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use striate_engine::{self as engine, construct};
use striate_reduce::Op;

use crate::error::ensure;
use crate::{Error, ErrorKind, Result};

/// A group of ranks, with messages and collectives that no other communicator's can be mistaken for.
///
/// A clone is another handle to the same communicator. Any thread may use one.
#[derive(Clone)]
pub struct Comm(Arc<Shared>);

struct Shared {
    engine: engine::Comm,
    #[cfg(feature = "mpi")]
    handle: crate::mpi::Handle,
}

#[cfg(feature = "mpi")]
impl Comm {
    pub(crate) fn with_handle(engine: engine::Comm, handle: crate::mpi::Handle) -> Self {
        Self(Arc::new(Shared { engine, handle }))
    }

    pub(crate) fn handle(&self) -> &crate::mpi::Handle {
        &self.0.handle
    }
}

impl Comm {
    pub(crate) fn new(engine: engine::Comm) -> Self {
        Self(Arc::new(Shared {
            engine,
            #[cfg(feature = "mpi")]
            handle: Default::default(),
        }))
    }

    #[inline(always)]
    pub(crate) fn engine(&self) -> &engine::Comm {
        &self.0.engine
    }

    /// This process's rank, from 0.
    #[inline]
    pub fn rank(&self) -> usize {
        self.engine().rank() as usize
    }

    /// The number of ranks.
    #[inline]
    pub fn size(&self) -> usize {
        self.engine().size() as usize
    }

    /// A new communicator of the same ranks, such as a library wants for itself. Collective.
    pub fn duplicate(&self) -> Result<Self> {
        Ok(Self::new(construct::duplicate(self.engine())?))
    }

    /// The communicator of the ranks that give the same `color`, ordered by `key` and then by rank. Collective.
    pub fn split(&self, color: usize, key: isize) -> Result<Self> {
        let (color, all) = (color as isize, self.all_gather(&[[color as isize, key]])?);
        let mut members: Vec<u32> = (0..self.engine().size()).filter(|&rank| all[rank as usize][0] == color).collect();
        members.sort_by_key(|&rank| all[rank as usize][1]);
        let made = construct::create(self.engine(), &self.engine().group().include(members))?;
        Ok(Self::new(made.expect("a rank has its own color")))
    }

    /// Ends the whole job, which shows `message` and exits with `status`.
    pub fn abort(&self, status: u8, message: impl fmt::Display) -> ! {
        engine::abort(status.into(), &message.to_string())
    }

    #[inline(always)]
    pub(crate) fn check_rank(&self, rank: usize) -> Result<u32> {
        ensure!(rank < self.size(), Argument, "there is no rank {rank} among {}", self.size());
        Ok(rank as u32)
    }

    pub(crate) fn check_same_ranks(&self, other: &Self) -> Result<()> {
        let same = self.engine().group().compare(other.engine().group()) == engine::Likeness::Identical;
        ensure!(same, Argument, "the communicators of the arrays have different ranks");
        Ok(())
    }

    /// Gives every rank the error of the first that has one. Collective.
    pub(crate) fn share_outcome<T>(&self, outcome: Result<T>) -> Result<T> {
        let mut first = [if outcome.is_err() { self.rank() as u64 } else { u64::MAX }];
        self.engine().allreduce_words(&mut first, Op::Min)?;
        if first == [u64::MAX] {
            return outcome;
        }
        let code = |error: &Error| ErrorKind::ALL.iter().position(|&kind| kind == error.kind());
        let mut told = outcome.err().map(|error| (code(&error), error.to_string())).unwrap_or_default();
        self.broadcast_value(&mut told, first[0] as usize)?;
        Err(Error::new(*told.0.and_then(|code| ErrorKind::ALL.get(code)).unwrap_or(&ErrorKind::Argument), told.1))
    }
}

impl fmt::Debug for Comm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Comm").field("rank", &self.rank()).field("size", &self.size()).finish_non_exhaustive()
    }
}

/// A word that stands for the arguments of a call.
pub(crate) fn digest(arguments: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    arguments.hash(&mut hasher);
    hasher.finish()
}

/// Waits for all ranks, and fails on all of them unless they have given the same words for the call `what`.
pub(crate) fn agree(comm: &engine::Comm, what: &str, [a, b]: [u64; 2]) -> Result<()> {
    let mut most = [a, b, !a, !b];
    comm.allreduce_words(&mut most, Op::Max)?;
    let alike = most[0] == !most[2] && most[1] == !most[3];
    ensure!(alike, Disagreement, "the ranks did not all call `{what}` with the same arguments");
    Ok(())
}
