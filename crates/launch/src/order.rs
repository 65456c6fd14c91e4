//! Runs the job that a rank of another one has ordered; see [`striate_boot::spawn`].

use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{self, Mode, OFlags};
use rustix::process::{self, Pid, Signal};
use rustix::thread::{sched_getaffinity, sched_setaffinity};
use striate_boot::spawn::{Order, Program};
use striate_boot::wire::Message;
use striate_boot::{Ticket, survival};

use crate::cluster::only_here;
use crate::deal::{Dealt, Pool, Rules};
use crate::family::Family;
use crate::options::{App, Environment, Options};
use crate::reach::Reach;
use crate::text::{MOST_RANKS, variable};
use crate::{Result, Trying, hosts, refuse};

/// Runs the job whose order is on standard input, and gives the launcher's exit status.
///
/// Without the `prefix` of an installed tree, its programs are not redirected to Striate's libraries.
pub fn run_spawned(prefix: Option<&Path>) -> u8 {
    let run =
        |options| crate::run(&Options { no_redirect: prefix.is_none(), ..options }, prefix.unwrap_or(Path::new("/")));
    read_order().and_then(run).unwrap_or_else(|error| {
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
    let word = |name| variable(Ticket::VARIABLE).and_then(|ticket| Some(Message(&ticket).field(name)?.to_owned()));
    let elder = word(survival::WORD);
    if elder.is_none() {
        process::set_parent_process_death_signal(Some(Signal::KILL)).trying("follow the parent")?;
    } else {
        // The parent's launcher kills its ranks' process groups when it ends, which may be before this one.
        process::setpgid(None, None).trying("leave the parent's process group")?;
    }
    crate::spawn::close_inherited();
    let mut bytes = Vec::new();
    std::io::stdin().read_to_end(&mut bytes).trying("read the order")?;
    let Some(Order { asker, parent, universe_size, programs }) = Order::decode(&bytes) else {
        refuse!("the launcher is from another release of Striate than the library");
    };
    if std::os::unix::process::parent_id() != asker {
        refuse!("the process that ordered the job has ended");
    }
    let ticket = variable(Ticket::VARIABLE).and_then(|text| Ticket::parse(&text));
    if let Some(Ticket { job, launcher, .. }) = ticket {
        unbind(launcher);
        if elder.as_ref().is_some_and(|elder| *elder != Family::address(&word(Ticket::ADDRESS).unwrap_or(job))) {
            print_past(launcher);
        }
    }
    let reach = word(Reach::WORD).and_then(|word| Reach::from_word(&word));
    let pools =
        programs.iter().map(|program| program.hosts.as_ref().map(|list| pool(list, reach.as_ref())).transpose());
    let pools = pools.collect::<Result<Vec<_>>>()?;
    let mut options = Options {
        apps: programs.into_iter().map(app).collect::<Result<_>>()?,
        universe_size: Some(universe_size),
        parent: Some((parent.port, parent.family)),
        quiet: true,
        reach,
        survive: elder.is_some(),
        elder,
        ..Options::default()
    };
    if !(1..=MOST_RANKS).contains(&options.size()) {
        refuse!("a job has from 1 to {MOST_RANKS} ranks, not {}", options.size());
    }
    let here = Pool::new(only_here(), Rules::default());
    options.dealt = Dealt::new(here, options.apps.iter().map(|app| app.ranks).zip(pools))?;
    Ok(options)
}

/// The hosts in `list`, which are reached as those of the parent's job were.
fn pool(list: &OsStr, reach: Option<&Reach>) -> Result<Pool> {
    let mut entries = hosts::list(&list.to_string_lossy())?;
    for host in entries.iter_mut().map(|entry| &mut entry.host).filter(|host| !host.is_here) {
        let Some(reach) = reach else {
            refuse!("cannot start ranks on {:?}: the job was not given other hosts by Striate's mpiexec", host.name);
        };
        if let Some(account) = reach.accounts.iter().find(|account| account.name.eq_ignore_ascii_case(&host.name)) {
            (host.user, host.port) = (host.user.take().or(account.user.clone()), account.port);
        }
    }
    Ok(Pool::new(entries, Rules::default()))
}

/// Goes back to all the CPUs that the parent's own launcher had, from the few that it bound the parent to.
fn unbind(launcher: u32) {
    // Binding is for speed alone.
    let _ = sched_getaffinity(Pid::from_raw(launcher as i32)).and_then(|cpus| sched_setaffinity(None, &cpus));
}

/// Prints where the parent's launcher does, since that one may end first. Its streams are the elder's, who stays.
fn print_past(launcher: u32) {
    // Opening a pipe that has lost its reader must not wait.
    let flags = OFlags::WRONLY | OFlags::APPEND | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let open = |number: u8| {
        let stream = fs::open(format!("/proc/{launcher}/fd/{number}"), flags, Mode::empty())?;
        fs::fcntl_setfl(&stream, OFlags::APPEND).map(|()| stream)
    };
    // A socket cannot be opened so. The inherited streams then serve for as long as they last.
    let _ = open(1).and_then(rustix::stdio::dup2_stdout);
    let _ = open(2).and_then(rustix::stdio::dup2_stderr);
}

fn app(Program { ranks, command, folder, path, variables, .. }: Program) -> Result<App> {
    let pair = |variable: OsString| match variable.as_bytes().iter().position(|&byte| byte == b'=') {
        Some(at @ 1..) => {
            let (name, value) = variable.as_bytes().split_at(at);
            Ok((OsStr::from_bytes(name).into(), OsStr::from_bytes(&value[1..]).into()))
        }
        _ => refuse!("the variable {variable:?} is not of the form NAME=value"),
    };
    let environment = Environment { inherit: None, set: variables.into_iter().map(pair).collect::<Result<_>>()? };
    Ok(App { ranks, command, environment, folder, path })
}
