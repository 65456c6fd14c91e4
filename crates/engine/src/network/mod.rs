//! This process's endpoint on the network, which is opened only when some peer is out of shared memory's reach.

pub(crate) mod calls;
mod whereabouts;

use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use serde::Serialize;
use striate_fabric::{Channel, Net, Options, Station};
use striate_shm::{Name, Segment};

pub(crate) use self::whereabouts::{Whereabouts, island};
use crate::host::{host, is_joined};
use crate::mutex::hold;
use crate::rma::service;
use crate::settings::{CONNECT_TIMEOUT, INTERFACE, LIBFABRIC, TRANSPORT, say};
use crate::{Error, ErrorKind, Result, exit};

static NET: OnceLock<Net> = OnceLock::new();

/// The endpoint, if it is open.
#[inline(always)]
pub(crate) fn get() -> Option<&'static Net> {
    NET.get()
}

/// Whether the settings send every pair through the network.
pub(crate) fn is_forced() -> Result<bool> {
    match TRANSPORT.text().to_string_lossy().trim().to_ascii_lowercase().as_str() {
        "" | "auto" => Ok(false),
        "fabric" => Ok(true),
        _ => Err(TRANSPORT.refusal("auto or fabric")),
    }
}

/// Opens the endpoint unless it is open, on `loopback` if that leads to all peers.
pub(crate) fn open(owner: Name, ranks: u32, loopback: bool, hears_of_deaths: bool) -> Result<&'static Net> {
    const PATIENCE: Duration = Duration::from_secs(60);
    static OPENING: Mutex<()> = Mutex::new(());
    let _alone = hold(&OPENING);
    if let Some(net) = get() {
        return Ok(net);
    }
    let interface = INTERFACE.text().to_string_lossy().trim().into();
    let options = Options { library: LIBFABRIC.text(), interface, loopback, peers: ranks as usize, hears_of_deaths };
    let opened = Net::open(&options, owner, CONNECT_TIMEOUT.seconds()?.unwrap_or(PATIENCE))?;
    let net = NET.get_or_init(|| opened);
    net.warning().filter(|_| owner.rank == 0).inspect(|warning| say(warning));
    exit::arm();
    net.hire_watchman(attend)?;
    Ok(net)
}

/// Opens the endpoint of a process that has joined its job, in order to reach another job.
pub(crate) fn open_late() -> Result<&'static Net> {
    open(host().name(), host().job.size, false, host().survives)
}

/// Does what may be done with arrivals outside the engine's lock, and wakes those who can do the rest.
fn attend(mut wake: bool) {
    let Some(net) = get().filter(|_| is_joined()) else { return };
    while net.has_waiting(Channel::Service) && service::serve_surely() {
        wake = true;
    }
    calls::answer(net);
    if wake {
        host().mailbox().bell.ring();
    }
}

/// The way to a rank of a job.
pub(crate) fn station(job: &Segment, rank: u32) -> Result<(&'static Net, Station)> {
    let unknown = || Error::new(ErrorKind::Network, format_args!("the address of rank {rank} is not known here"));
    let (net, whereabouts) = get().zip(Whereabouts::read(&job.note(rank))).ok_or_else(unknown)?;
    Ok((net, net.station(&whereabouts.address)?))
}

/// Gives `send` the bytes of a frame's head.
#[inline]
pub(crate) fn with_head<T>(head: &impl Serialize, send: impl FnOnce(&[u8]) -> T) -> T {
    send(postcard::to_slice(head, &mut [0; 96]).expect("a head is a few numbers"))
}

#[cold]
pub(crate) fn garbled(from: Name) -> Error {
    Error::new(ErrorKind::Network, format_args!("rank {} sent a frame that makes no sense here", from.rank))
}
