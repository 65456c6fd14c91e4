//! One prompt for a gdb on each rank of a job.
//!
//! Each gdb attaches to its rank and speaks its machine interface through pipes, so a rank keeps the parent, the
//! descriptors and the output that the launcher gave it. A gdb gets commands only while its rank is stopped.

#![deny(unsafe_code)]

mod answers;
mod command;
mod find;
mod gate;
mod gdb;
mod mi;
mod prompt;
mod ranks;
mod session;
mod tree;

use std::ffi::OsString;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;

pub use command::{HELP, seconds};
pub use gate::{Gate, hold};
pub use ranks::Ranks;

use crate::gate::Arrival;
use crate::session::Session;

/// How to debug.
pub struct Settings {
    /// The debugger to run.
    pub gdb: OsString,
    /// The ranks that get one, if not all.
    pub only: Option<Ranks>,
    /// After a rank has stopped, how long the next may take before the prompt returns.
    pub patience: Duration,
}

/// Runs `launcher`, each of whose ranks calls [`hold`] with the gate's name, and takes commands from standard input.
/// Gives the exit status.
pub fn launch(settings: &Settings, gate: Gate, launcher: &mut Command) -> Result<u8> {
    let mut session = Session::new(settings)?;
    session.start_launcher(launcher)?;
    let mut arrivals = Vec::new();
    while arrivals.first().is_none_or(|first: &Arrival| arrivals.len() < first.size as usize) {
        match gate.admit()? {
            Some(arrival) => arrivals.push(arrival),
            None if session.launcher_goes_on() => drop(session.listen()),
            None => return Ok(session.status().max(1)),
        }
    }
    session.attach(arrivals.iter().map(|arrival| (arrival.rank, arrival.process)).collect())?;
    session.run_to_main(|| arrivals.into_iter().for_each(Arrival::release));
    Ok(prompt::serve(session))
}

/// Attaches to the ranks that descend from a process, and takes commands from standard input. The job goes on
/// afterwards. Gives the exit status.
pub fn attach(settings: &Settings, process: i32) -> Result<u8> {
    let mut session = Session::new(settings)?;
    session.attach(find::ranks_under(process)?)?;
    session.show_backtraces(&session.all(), false);
    Ok(prompt::serve(session))
}
