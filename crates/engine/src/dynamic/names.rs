//! Publishes values, such as the names of ports, under names that other processes can look up.
//!
//! A name is a local socket that its publisher answers, so it needs no server and ends with the process. Jobs that
//! spawned each other have names of their own. Other jobs of the user see whichever was published first.

use std::collections::BTreeMap;
use std::io::{ErrorKind::AddrInUse, Read};
use std::sync::{Mutex, MutexGuard};

use striate_shm::local::{self, Desk};

use super::spawn::family;
use crate::comm::digest;
use crate::host::host;
use crate::mutex::hold;
use crate::network::calls::{Conversation, Service};
use crate::{Error, ErrorKind, Result, network};

fn published() -> MutexGuard<'static, BTreeMap<Vec<u8>, Vec<Desk>>> {
    static PUBLISHED: Mutex<BTreeMap<Vec<u8>, Vec<Desk>>> = Mutex::new(BTreeMap::new());
    hold(&PUBLISHED)
}

/// The sockets of a name: within this family of jobs, and among all.
fn sockets(name: &[u8]) -> [String; 2] {
    [family(), 0].map(|scope| format!("name-{scope:x}-{:016x}{:016x}", digest((0, name)), digest((1, name))))
}

fn refusal(name: &[u8], why: &str) -> Error {
    Error::new(ErrorKind::Service, format_args!("the name {:.64?} {why}", String::from_utf8_lossy(name)))
}

/// Publishes a value until it is withdrawn or this process ends.
pub fn publish(name: &[u8], value: &[u8]) -> Result {
    let [near, far] = sockets(name);
    let open = |socket: &str| {
        let value = value.to_vec();
        Desk::open(socket, move |caller| local::send(caller, &value))
    };
    let near = open(&near).map_err(|cause| {
        if cause.kind() == AddrInUse { refusal(name, "is published already") } else { cause.into() }
    })?;
    published().insert(name.into(), [near].into_iter().chain(open(&far).ok()).collect());
    Ok(())
}

/// Withdraws a name that this process has published.
pub fn unpublish(name: &[u8]) -> Result {
    published().remove(name).map(drop).ok_or_else(|| refusal(name, "was not published by this process"))
}

/// The value that is published under a name now, on any of this job's hosts.
pub fn lookup(name: &[u8]) -> Option<Vec<u8>> {
    let ask = |rank| {
        let (net, station) = network::station(&host().segment, rank)?;
        Conversation::begin(net, station, Service::Lookup, name)?.hear(&|| Ok(()))
    };
    let elsewhere = || host().other_hosts().find_map(|rank| ask(rank).ok().filter(|value| !value.is_empty()));
    lookup_here(name).or_else(elsewhere)
}

pub(crate) fn lookup_here(name: &[u8]) -> Option<Vec<u8>> {
    sockets(name).iter().find_map(|socket| {
        let mut value = Vec::new();
        local::call(socket).ok()?.read_to_end(&mut value).ok().map(|_| value)
    })
}
