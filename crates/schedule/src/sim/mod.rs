//! Runs the real schedules of all ranks in one process, on symbols instead of numbers.
//!
//! A send finishes only when its receive has started, so a schedule that needs buffering deadlocks here. Every access
//! is checked against bounds and pending transfers. A reduction's symbol is a hash of its expression tree, so a
//! result is right only if it was bracketed in the standard way.

mod machine;
mod scenario;

pub use scenario::Scenario;

use crate::{Refusal, Step};

/// What a correct run showed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Report {
    /// The longest chain of messages in which each was sent after the one before had arrived.
    pub rounds: u32,
    /// The number of messages.
    pub messages: usize,
    /// The most scratch space of any rank, in bytes.
    pub scratch: usize,
    /// Whether a rank can touch data before the late rank has entered.
    pub touched_early: bool,
    /// How many ranks can leave before the late rank has entered.
    pub left_before_entry: u32,
    /// How many ranks can leave before the late rank is done with its data.
    pub left_before_done: u32,
}

/// What went wrong in a run. Ranks of an intercommunicator's second group are numbered after those of the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// No schedule was built.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// A step broke a rule of [`Step`].
    #[error("rank {0}: {1:?} {2}")]
    Step(usize, Step, &'static str),
    /// A rank waits for ever.
    #[error("rank {0} waits for ever")]
    Deadlock(usize),
    /// A rank ends with the wrong data.
    #[error("rank {0} has a wrong result")]
    Wrong(usize),
}
