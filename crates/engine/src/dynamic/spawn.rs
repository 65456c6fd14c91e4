//! Starts another job, and ties its fate to this one's.
//!
//! The root runs a launcher of its own for the new job, whatever launched this one, and a thread watches it. If that
//! job fails, this one is aborted; if this one fails, that one is killed. After finalising, the root waits for it at
//! exit, so that whoever started the first job sees them all end. Where ranks may die, the first job's launcher does
//! all that in the root's place.

use std::ffi::OsStr;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use striate_boot::spawn::{End, Order, Parent, Program};
use striate_shm::spawn_deaf;

use super::{Port, over_line};
use crate::host::host;
use crate::mutex::hold;
use crate::{Comm, Error, ErrorKind, Result, abort, end_job, exit, jobs, network};

/// The whole name of the parent's port, for a job that may be on another host.
const PORT_VARIABLE: &str = "STRIATE_TICKET_PORT";

static PARENT: Mutex<Option<Comm>> = Mutex::new(None);
static WATCHERS: Mutex<Watchers> = Mutex::new(Watchers { running: Vec::new(), status: 0 });

/// The threads that watch spawned jobs.
struct Watchers {
    running: Vec<JoinHandle<()>>,
    /// The first exit status of such a job that was not zero.
    status: u8,
}

/// How far a spawned job has come.
enum Stage {
    Starting,
    Connected,
    /// It ended before it was connected.
    Stillborn(End),
}

/// A number that this job shares with those that it descends from, and their descendants.
pub(super) fn family() -> u64 {
    host().parent.map_or(host().segment.id(), |parent| parent.family)
}

/// In a job that was spawned, connects to its parent. All its ranks call it.
pub(crate) fn meet_parent() -> Result {
    if let Some(parent) = host().parent {
        let named = std::env::var(PORT_VARIABLE).ok().and_then(|name| name.parse().ok());
        let port = named.filter(|port: &Port| port.number == parent.port);
        let port = port.unwrap_or(Port { number: parent.port, address: None });
        match over_line(&Comm::of_engine(), 0, || port.dial(&|| Ok(()))) {
            Ok(parent) => *hold(&PARENT) = Some(parent),
            // The parent's call fails, or finds all of this job dead.
            Err(error) if host().survives && (error.is_failure() || error.kind() == ErrorKind::Port) => end_job(0),
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// The intercommunicator with the group that spawned this job, if one did. Only the first call gets it.
pub fn take_parent() -> Option<Comm> {
    hold(&PARENT).take()
}

/// Starts a job of the root's `programs`, and gives the intercommunicator with it. All members of `comm` call it.
pub fn spawn(comm: &Comm, root: u32, programs: impl FnOnce() -> Result<Vec<Program>>) -> Result<Comm> {
    over_line(comm, root, || {
        let mut programs = programs()?;
        if programs.first().and_then(|first| first.hosts.as_deref()).is_some_and(may_be_elsewhere) {
            network::open_late()?;
        }
        let port = Port::open()?;
        for program in programs.iter_mut().filter(|_| port.address.is_some()) {
            program.variables.push(format!("{PORT_VARIABLE}={port}").into());
        }
        let parent = Parent { port: port.number, family: family() };
        // The universe holds at least these two jobs.
        let both = programs.iter().fold(host().job.size, |ranks, program| ranks.saturating_add(program.ranks));
        let universe_size = host().job.universe_size.unwrap_or(0).max(both);
        let order = Order { asker: std::process::id(), parent, universe_size, programs };
        let line = launch(order).and_then(|stage| {
            let line = port.answer(&|| hold(&stage).check())?;
            let mut stage = hold(&stage);
            stage.check()?;
            *stage = Stage::Connected;
            Ok(line)
        });
        port.close().and(line)
    })
}

/// Whether a list of hosts begins with another than this, as far as its name tells.
fn may_be_elsewhere(hosts: &OsStr) -> bool {
    let (hosts, own) =
        (hosts.to_string_lossy(), std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default());
    let first = hosts.split([',', ':']).next().unwrap_or_default().trim();
    ![own.trim(), "localhost", "127.0.0.1", ""].contains(&first)
}

impl Stage {
    fn check(&self) -> Result {
        let Self::Stillborn(End { failure, .. }) = self else { return Ok(()) };
        let cause = failure.as_deref().unwrap_or("its programs ended without calling MPI_Init");
        Err(Error::new(ErrorKind::Spawn, format_args!("the job did not start: {cause}")))
    }
}

fn launch(order: Order) -> Result<Arc<Mutex<Stage>>> {
    let stage = Arc::new(Mutex::new(Stage::Starting));
    let shared = stage.clone();
    let watcher = spawn_deaf("striate-spawn", move || watch(order.run(), &shared))?;
    if host().survives {
        return Ok(stage);
    }
    exit::arm();
    let mut watchers = hold(&WATCHERS);
    watchers.running.retain(|thread| !thread.is_finished());
    watchers.running.push(watcher);
    Ok(stage)
}

fn watch(end: End, stage: &Mutex<Stage>) {
    if let stage @ Stage::Starting = &mut *hold(stage) {
        return *stage = Stage::Stillborn(end);
    }
    if let Some(failure) = end.failure.as_ref().filter(|_| !host().survives) {
        abort(end.status.into(), &format!("a job that it spawned has failed: {failure}"));
    }
    let mut watchers = hold(&WATCHERS);
    watchers.status = if watchers.status == 0 { end.status } else { watchers.status };
    jobs::review_crowding();
}

/// Waits for the spawned jobs, and gives any status that failed.
pub(crate) fn outlast() -> Option<u8> {
    let running = std::mem::take(&mut hold(&WATCHERS).running);
    running.into_iter().for_each(|thread| drop(thread.join()));
    Some(hold(&WATCHERS).status).filter(|&status| status != 0)
}
