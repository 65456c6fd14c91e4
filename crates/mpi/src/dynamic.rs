//! Spawning, ports and published names.
//!
//! Arguments that count only at the root are taken raw, and looked at only there.

use std::ffi::{OsStr, OsString};
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::sync::Mutex;
use std::time::Duration;

use striate_engine::dynamic::{self, Port, Program};
use striate_engine::{self as engine, ErrorKind};

use crate::comm::Comm;
use crate::comm::construct::reply;
use crate::info::Hints;
use crate::prelude::*;
use crate::process;

type RawText = Arg<*const u8>;
type Words = Arg<*const *const u8>;

/// The handle of the parent, until the program frees it.
static PARENT: Mutex<CommHandle> = Mutex::new(MPI_COMM_NULL);

/// Converts an argument late, as the entry point would have.
fn at_root<Raw, T: FromArg<Raw>>(arg: Arg<Raw>) -> Result<T> {
    // SAFETY: this is the root, whose caller has promised what it does for any other argument.
    unsafe { T::from_arg(arg) }
}

/// Runs a call whose `arguments` the root works out. If that fails, the root gets that error, and others its text.
fn rooted<T>(
    comm: Arg<CommHandle>,
    root: Arg<i32>,
    arguments: impl FnOnce() -> Result<T>,
    call: impl FnOnce(&Comm, u32, Box<dyn FnOnce() -> engine::Result<T> + '_>) -> engine::Result<engine::Comm>,
) -> Result<Comm> {
    let (comm, mut refused) = (Comm::intra(comm)?, None);
    let kind = |error: &Error| if error.class() == MPI_ERR_PORT { ErrorKind::Port } else { ErrorKind::Argument };
    let checked = || arguments().map_err(|error| engine::Error::new(kind(&error), refused.insert(error)));
    let made = call(comm, root.below(comm.size(), MPI_ERR_ROOT)?, Box::new(checked));
    refused.map_or_else(|| Ok(comm.child(made?)), Err)
}

fn port(name: Text) -> Result<Port> {
    Ok(String::from_utf8_lossy(name.bytes()).parse()?)
}

/// A port, and the seconds that the hint `timeout` allows for a partner to come.
fn appointment(name: RawText, info: Arg<InfoHandle>) -> Result<(Port, Option<Duration>)> {
    let seconds = |text: &[u8]| {
        let text = String::from_utf8_lossy(text);
        let limit = striate_engine::settings::seconds(&text);
        limit.ok_or_else(|| Error::new(MPI_ERR_INFO_VALUE, format_args!("timeout = {text:?} is not a time in seconds")))
    };
    Ok((port(at_root(name)?)?, at_root::<_, Hints>(info)?.get("timeout").map(seconds).transpose()?))
}

pub fn mpi_open_port(_info: Hints, port_name: OutText) -> Result {
    process::job()?;
    port_name.set(Port::open()?.to_string().as_bytes(), MPI_MAX_PORT_NAME as usize).map(drop)
}

pub fn mpi_close_port(port_name: Text) -> Result {
    Ok(port(port_name)?.close()?)
}

pub fn mpi_comm_accept(
    name: RawText,
    info: Arg<InfoHandle>,
    root: Arg<i32>,
    comm: Arg<CommHandle>,
    newcomm: Out<CommHandle>,
) -> Result {
    newcomm.set(MPI_COMM_NULL);
    let made = rooted(comm, root, || appointment(name, info), |comm, root, port| dynamic::accept(comm, root, port));
    reply(Some(made?), newcomm)
}

pub fn mpi_comm_connect(
    name: RawText,
    info: Arg<InfoHandle>,
    root: Arg<i32>,
    comm: Arg<CommHandle>,
    newcomm: Out<CommHandle>,
) -> Result {
    newcomm.set(MPI_COMM_NULL);
    let made = rooted(comm, root, || appointment(name, info), |comm, root, port| dynamic::connect(comm, root, port));
    reply(Some(made?), newcomm)
}

pub fn mpi_comm_join(fd: Arg<i32>, intercomm: Out<CommHandle>) -> Result {
    process::job()?;
    fd.nonnegative(MPI_ERR_ARG)?;
    // SAFETY: the caller promises an open socket, which is only borrowed for the call.
    let made = dynamic::join(unsafe { BorrowedFd::borrow_raw(fd.value) })?;
    let handler = Comm::table().get(MPI_COMM_SELF).map(|comm| comm.handler.clone());
    reply(Some(Comm::new(made, handler.unwrap_or_default())), intercomm)
}

pub fn mpi_publish_name(service_name: Text, _info: Hints, port_name: Text) -> Result {
    process::job()?;
    if port_name.bytes().len() >= MPI_MAX_PORT_NAME as usize {
        return Err(port_name.reject(MPI_ERR_PORT, "does not fit MPI_MAX_PORT_NAME"));
    }
    Ok(dynamic::publish(service_name.bytes(), port_name.bytes())?)
}

pub fn mpi_unpublish_name(service_name: Text, _info: Hints, _port_name: Text) -> Result {
    Ok(dynamic::unpublish(service_name.bytes())?)
}

pub fn mpi_lookup_name(service_name: Text, _info: Hints, port_name: OutText) -> Result {
    process::job()?;
    let found = dynamic::lookup(service_name.bytes());
    let found = found.ok_or_else(|| service_name.reject(MPI_ERR_NAME, "is not published on this host"))?;
    port_name.set(&found, MPI_MAX_PORT_NAME as usize).map(drop)
}

pub fn mpi_comm_get_parent(parent: Out<CommHandle>) -> Result {
    let mut handle = hold(&PARENT);
    if let Some(comm) = dynamic::take_parent() {
        *handle = Comm::named("MPI_COMM_PARENT", comm).register()?;
    }
    parent.reply(*handle)
}

/// Notes that the program has freed a communicator.
pub fn forget(freed: CommHandle) {
    let mut parent = hold(&PARENT);
    if *parent == freed {
        *parent = MPI_COMM_NULL;
    }
}

/// The most processes, up to `most`, that a list such as `2:10:2,7` allows.
fn most_allowed(soft: &str, most: i64) -> Option<i64> {
    let mut best = 0;
    for triplet in soft.split(',') {
        let numbers = triplet.split(':').map(|number| number.trim().parse::<i32>().ok().map(i64::from));
        let (first, last, step) = match numbers.collect::<Option<Vec<_>>>()?[..] {
            [only] => (only, only, 1),
            [first, last] => (first, last, 1),
            [first, last, step] if step != 0 => (first, last, step),
            _ => return None,
        };
        let top = most.min(first.max(last));
        let reached = top - (top - first).rem_euclid(step.abs());
        if reached >= first.min(last) {
            best = best.max(reached);
        }
    }
    Some(best)
}

fn program(command: RawText, argv: Words, maxprocs: Arg<i32>, info: Arg<InfoHandle>) -> Result<Program> {
    let owned = |bytes: &[u8]| OsString::from(OsStr::from_bytes(bytes));
    let mut words = vec![owned(at_root::<_, Text>(command)?.bytes())];
    let list: Array<_> = at_root(argv)?;
    while !argv.value.is_null()
        && let Some(&word) = list.slice(words.len())?.last().filter(|word| !word.is_null())
    {
        words.push(owned(at_root::<_, Text>(argv.with(word))?.bytes()));
    }
    let (hints, mut ranks): (Hints, _) = (at_root(info)?, maxprocs.nonnegative(MPI_ERR_ARG)? as i64);
    if let Some(soft) = hints.get("soft").map(String::from_utf8_lossy) {
        let wrong = || Error::new(MPI_ERR_INFO_VALUE, format_args!("soft = {soft:?} is not a list such as 2:10:2,7"));
        ranks = most_allowed(&soft, ranks).ok_or_else(wrong)?;
    }
    let lines = hints.get("env").unwrap_or_default().split(|&byte| byte == b'\n');
    let lines = lines.map(|line| line.strip_suffix(b"\r").unwrap_or(line)).filter(|line| !line.trim_ascii().is_empty());
    let [folder, path, hosts] = ["wdir", "path", "host"].map(|key| hints.get(key).map(owned));
    Ok(Program { ranks: ranks as u32, command: words, folder, path, hosts, variables: lines.map(owned).collect() })
}

/// Spawns the root's `programs`, each with the processes that were asked for, and gives each of those a code.
fn spawn(
    programs: impl FnOnce() -> Result<Vec<(Program, i32)>>,
    (root, comm): (Arg<i32>, Arg<CommHandle>),
    intercomm: Out<CommHandle>,
    errcodes: ArrayMut<i32>,
) -> Result {
    intercomm.set(MPI_COMM_NULL);
    let mut counts = Vec::new();
    let programs = || {
        let programs = programs()?;
        counts = programs.iter().map(|&(ref program, asked)| (program.ranks as usize, asked as usize)).collect();
        Ok(programs.into_iter().map(|(program, _)| program).collect())
    };
    let made = rooted(comm, root, programs, |comm, root, programs| dynamic::spawn(comm, root, programs));
    if errcodes.address() != MPI_ERRCODES_IGNORE {
        // Other ranks know only how many have started.
        let started = made.as_ref().map_or(0, |made| made.partners().size() as usize);
        let counts = if counts.is_empty() { vec![(started, started)] } else { counts };
        let codes = counts.iter().flat_map(|&(ranks, asked)| (0..asked).map(move |rank| started > 0 && rank < ranks));
        let places = errcodes.slice(counts.iter().map(|&(_, asked)| asked).sum())?;
        places.iter_mut().zip(codes).for_each(|(place, ok)| *place = if ok { MPI_SUCCESS.0 } else { MPI_ERR_SPAWN.0 });
    }
    reply(Some(made?), intercomm)
}

pub fn mpi_comm_spawn(
    command: RawText,
    argv: Words,
    maxprocs: Arg<i32>,
    info: Arg<InfoHandle>,
    root: Arg<i32>,
    comm: Arg<CommHandle>,
    intercomm: Out<CommHandle>,
    errcodes: ArrayMut<i32>,
) -> Result {
    spawn(|| Ok(vec![(program(command, argv, maxprocs, info)?, maxprocs.value)]), (root, comm), intercomm, errcodes)
}

pub fn mpi_comm_spawn_multiple(
    count: Arg<i32>,
    commands: Array<*const u8>,
    argvs: Array<*const *const u8>,
    maxprocs: Array<i32>,
    infos: Array<InfoHandle>,
    root: Arg<i32>,
    comm: Arg<CommHandle>,
    intercomm: Out<CommHandle>,
    errcodes: ArrayMut<i32>,
) -> Result {
    let programs = || {
        let count = count.nonnegative(MPI_ERR_ARG)?;
        let one = |at: usize| {
            let argv = if argvs.address() == MPI_ARGVS_NULL { std::ptr::null() } else { argvs.slice(count)?[at] };
            let (command, asked) = (commands.named(commands.slice(count)?[at]), maxprocs.slice(count)?[at]);
            Ok((
                program(command, argvs.named(argv), maxprocs.named(asked), infos.named(infos.slice(count)?[at]))?,
                asked,
            ))
        };
        (0..count).map(one).collect()
    };
    spawn(programs, (root, comm), intercomm, errcodes)
}

#[cfg(test)]
mod tests {
    use super::most_allowed;

    #[test]
    fn a_soft_list_allows_its_largest_member_within_the_limit() {
        let cases =
            [("0:100", 5, 5), ("2:10:2,7", 7, 7), ("2:10:2", 7, 6), ("10:1:-3", 9, 7), ("8", 4, 0), (" 1 , 3", 9, 3)];
        assert!(cases.iter().all(|&(soft, most, wanted)| most_allowed(soft, most) == Some(wanted)));
        assert!(["", "1:2:0", "a", "1:2:3:4"].iter().all(|soft| most_allowed(soft, 4).is_none()));
    }
}
