//! Striate's runtime: matching, protocols, communicators, collectives, windows and progress.
//!
//! A process has one engine. [`init`] starts it, and everything else hangs off a [`Comm`]. Any thread may call it.
//! Its state is behind one lock, which no wait and no user's function holds.
//!
//! Callers validate ranks and tags, and a wrong one panics. The only unsafe step for them is to make a [`Buffer`].

mod buffer;
pub mod coll;
mod comm;
pub mod construct;
pub mod counters;
pub mod device;
pub mod dynamic;
mod error;
mod exchange;
mod exit;
mod failure;
pub mod flag;
mod group;
mod host;
mod jobs;
mod mutex;
mod network;
mod p2p;
mod request;
pub mod rma;
mod roster;
pub mod settings;
mod slab;
mod state;
pub mod topology;
mod wait;
pub mod watch;

pub use buffer::{Buffer, Memory};
pub use comm::{Comm, fresh_context};
pub use error::{Error, ErrorKind, FileFault, Result};
pub use exchange::Exchange;
pub use failure::{Agreeing, Verdict};
pub use group::{Group, Likeness};
pub use host::{JobInfo, PeerId, abort, end_job, finalize, init, job, me};
pub use mutex::hold;
pub use p2p::{Message, Mode, Pattern, Source, Stamp, messages_sent, protocol_table};
pub use request::{Completion, Phase, RequestId, Requests, Status};
