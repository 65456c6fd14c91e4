//! Says what went wrong, and where in the program: call sites, the checker's comparisons, and reports of hung jobs.
//!
//! The engine gathers the facts. Here they are plain data that can be sent to another process, judged and worded.

mod finding;
pub mod meeting;
mod signature;
mod stack;
pub mod status;
mod symbols;
pub mod wait;
mod words;

pub use finding::{Finding, Party, Severity};
pub use signature::{Basic, Data, Difference, Signature};
pub use stack::{Place, Site, Stack, Walk};
pub use symbols::{Described, Symbols};
pub use words::{RankList, count};
