//! What a launcher and its agents say to each other. A change here needs a new [`crate::channel::VERSION`].
//!
//! The agents form a tree under the launcher. They report upwards, and the launcher alone decides what ends the job.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::failure::Failure;
use crate::family::Tidings;
use crate::plan::Plan;
use crate::server::{Absence, Puts};
use crate::sink::Piece;

/// From the launcher towards the agents.
#[derive(Serialize, Deserialize)]
pub enum Down {
    /// The job, and the indices of the agent's own host and of those that it is to reach.
    Start(Box<Plan>, u32, Vec<u32>),
    /// The fence is complete, with all that was put before it.
    Release(Puts),
    Absent(Absence),
    /// More standard input, or its end if empty.
    Input(Vec<u8>),
    /// There is room for one more [`Up::Output`].
    OutputTaken,
    /// For every rank.
    Signal(i32),
    /// The time limit has passed. It comes before any signal.
    Timeout(Duration),
    /// The job has failed, and signals will follow.
    Failing,
    /// All ranks of the job have ended.
    Finish,
    /// A line for every rank, on others that are gone.
    Gone(String),
}

/// From an agent, for its own host and all below it.
#[derive(Serialize, Deserialize)]
pub enum Up {
    /// All ranks are in the fence, and have put this.
    Fence(Puts),
    Absent(Absence),
    Output(Vec<Piece>),
    /// There is room for one more [`Down::Input`].
    InputTaken,
    Failed(Failure),
    /// A failure that does not stop the other ranks.
    FailedLate(Failure),
    /// All ranks have ended.
    Idle,
    /// Nothing is left running, and nothing more will be sent.
    Done,
    Tidings(Tidings),
}
