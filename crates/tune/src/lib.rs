//! Chooses among collective algorithms by their timings. There is no I/O and no clock here: the caller brings both.
//!
//! Calls with one [`Key`] share one choice. A [`Tuning`] finds it while a program runs; a [`Table`] holds choices that
//! were measured beforehand; [`Forced`] holds the user's.
#![forbid(unsafe_code)]

mod forced;
mod key;
mod online;
mod table;

pub use forced::{Forced, ForcedError};
pub use key::{Key, Shape};
pub use online::{Tuning, Turn};
pub use table::{Choice, Table, TableError};
