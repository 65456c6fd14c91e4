//! Runs a job's launcher as a child, for the commands that have work to do beside it or after it.

use std::ffi::OsString;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Signal, getppid, set_parent_process_death_signal};
use striate_launch::Request;

/// Fails if `mpiexec` would refuse these arguments, or would start no job for them.
pub fn check(words: &[OsString]) -> Result<()> {
    match Request::parse(words.to_vec())? {
        Request::Run(_) => Ok(()),
        _ => bail!("that starts no job; `mpiexec --help` lists the options that follow this command's own"),
    }
}

/// `mpiexec` with these arguments. Start it from the main thread.
pub fn launcher(words: impl IntoIterator<Item = OsString>) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe().context("cannot find where Striate is installed")?);
    command.args(["child", &std::process::id().to_string()]).args(words);
    Ok(command)
}

/// In that child: makes it end when its parent does, however that ends, and gives the arguments for `mpiexec`.
pub fn follow_parent(mut words: Vec<OsString>) -> Result<Vec<OsString>> {
    set_parent_process_death_signal(Some(Signal::KILL))?;
    let parent = getppid().map(|parent| OsString::from(parent.as_raw_nonzero().to_string()));
    ensure!(parent.is_some() && parent.as_ref() == words.first(), "the command that started this job has ended");
    Ok(words.split_off(1))
}
