//! Runs the job that a rank of another one has ordered; see [`striate_boot::spawn`].

use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::process::{self, Pid, Signal};
use rustix::thread::{sched_getaffinity, sched_setaffinity};
use striate_boot::Ticket;
use striate_boot::spawn::{Order, Program};

use crate::options::{App, Environment, Options};
use crate::text::MOST_RANKS;
use crate::{Result, Trying, hosts, refuse};

/// Runs the job whose order is on standard input, and gives the launcher's exit status.
pub fn run_spawned(prefix: &Path) -> u8 {
    read_order().and_then(|options| crate::run(&options, prefix)).unwrap_or_else(|error| {
        tell_parent(&error);
        error.status()
    })
}

/// Says why the job has failed.
pub fn tell_parent(failure: impl std::fmt::Display) {
    // A parent that has gone needs no answer.
    let _ = rustix::io::write(rustix::stdio::stdin(), failure.to_string().as_bytes());
}

fn read_order() -> Result<Options> {
    process::set_parent_process_death_signal(Some(Signal::KILL)).trying("follow the parent")?;
    let mut bytes = Vec::new();
    std::io::stdin().read_to_end(&mut bytes).trying("read the order")?;
    let Some(Order { asker, parent, universe_size, programs }) = Order::decode(&bytes) else {
        refuse!("the launcher is from another release of Striate than the library");
    };
    if std::os::unix::process::parent_id() != asker {
        refuse!("the process that ordered the job has ended");
    }
    unbind();
    let apps = programs.into_iter().map(app).collect::<Result<_>>()?;
    let options =
        Options { apps, universe_size: Some(universe_size), parent: Some(parent), quiet: true, ..Options::default() };
    if !(1..=MOST_RANKS).contains(&options.size()) {
        refuse!("a job has from 1 to {MOST_RANKS} ranks, not {}", options.size());
    }
    Ok(options)
}

/// Goes back to all the CPUs that the parent's own launcher had, from the few that it bound the parent to.
fn unbind() {
    let ticket = std::env::var(Ticket::VARIABLE).ok().and_then(|text| Ticket::parse(&text));
    if let Some(launcher) = ticket.and_then(|ticket| Pid::from_raw(ticket.launcher as i32)) {
        // Binding is for speed alone.
        let _ = sched_getaffinity(Some(launcher)).and_then(|cpus| sched_setaffinity(None, &cpus));
    }
}

fn app(Program { ranks, command, folder, path, hosts, variables }: Program) -> Result<App> {
    hosts.map(|list| hosts::slots_in_list(&list.to_string_lossy())).transpose()?;
    let pair = |variable: OsString| match variable.as_bytes().iter().position(|&byte| byte == b'=') {
        Some(at @ 1..) => {
            let (name, value) = variable.as_bytes().split_at(at);
            Ok((OsStr::from_bytes(name).into(), OsStr::from_bytes(&value[1..]).into()))
        }
        _ => refuse!("the variable {variable:?} is not of the form NAME=value"),
    };
    let environment = Environment { inherit: None, set: variables.into_iter().map(pair).collect::<Result<_>>()? };
    Ok(App { ranks, command, environment, folder: folder.map(Into::into), path })
}
