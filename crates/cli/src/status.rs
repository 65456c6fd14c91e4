//! `striate status`: who waits for whom in the jobs on this host.

use std::fmt::Write;

use anyhow::{Result, bail};
use striate_watch::status::Job;

/// The command's arguments.
#[derive(clap::Args)]
pub struct Status {
    /// The process id of a rank or of its launcher [default: all of your jobs on this host]
    process: Option<u32>,
}

impl Status {
    /// What the ranks show now.
    pub fn report(&self) -> Result<String> {
        let mut text = String::new();
        for job in Job::all().iter().filter(|job| self.process.is_none_or(|process| job.involves(process))) {
            let launcher = job.launcher().map(|process| format!(", started by process {process}")).unwrap_or_default();
            write!(text, "{}{launcher}\n{}", job.title(), job.report())?;
        }
        match self.process {
            _ if !text.is_empty() => Ok(text),
            Some(process) => {
                bail!("process {process} is neither a rank nor the launcher of one that has called MPI_Init")
            }
            None => bail!("no job of yours is running on this host"),
        }
    }
}
