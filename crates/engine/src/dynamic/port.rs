//! Ports, at which one group waits for another.

use std::collections::{BTreeMap, VecDeque};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, Mutex, MutexGuard};
use std::{fmt, io};

use striate_fabric::Address;
use striate_shm::local::{self, Listener};

use super::line::{Hope, Line, Medium, broken, read_letter, refusal, write_letter};
use crate::mutex::hold;
use crate::network::calls::{Conversation, Service};
use crate::{Error, Result, network, wait};

/// Opens every line. It changes with what is said on one.
const GREETING: &[u8] = b"striate2";
const PREFIX: &str = "striate-port-";

/// Where a group of this user's processes can be reached: in this network namespace, and from other hosts too if its
/// owner was on the network when it opened it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Port {
    pub(super) number: u64,
    pub(super) address: Option<Address>,
}

struct Open {
    listener: Arc<Listener>,
    /// Those who have come through the network.
    callers: VecDeque<Conversation>,
}

fn open_ports() -> MutexGuard<'static, BTreeMap<u64, Open>> {
    static OPEN: Mutex<BTreeMap<u64, Open>> = Mutex::new(BTreeMap::new());
    hold(&OPEN)
}

/// Whether any other job could come to this process.
pub(crate) fn any_open() -> bool {
    !open_ports().is_empty()
}

pub(crate) fn enqueue_caller(port: u64, caller: Conversation) {
    match open_ports().get_mut(&port) {
        Some(open) => open.callers.push_back(caller),
        None => caller.say(&[]),
    }
}

fn socket_name(number: u64) -> String {
    format!("{PREFIX}{number:016x}")
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&socket_name(self.number))?;
        self.address.iter().try_for_each(|address| write!(f, "-{address}"))
    }
}

impl std::str::FromStr for Port {
    type Err = Error;

    /// Names travel through files and terminals, so spaces around one are ignored.
    fn from_str(name: &str) -> Result<Self> {
        let parse = || {
            let rest = name.trim_start_matches('\u{feff}').trim().strip_prefix(PREFIX)?;
            let (digits, address) = match rest.split_once('-') {
                Some((digits, address)) => (digits, Some(Address::parse(address)?)),
                None => (rest, None),
            };
            Some(Self { number: u64::from_str_radix(digits, 16).ok()?, address })
        };
        parse().ok_or_else(|| refusal(format_args!("{name:.64?} is not the name of a Striate port")))
    }
}

impl Port {
    /// Opens a new port.
    pub fn open() -> Result<Self> {
        let number = striate_shm::random()?;
        let listener = Arc::new(Listener::bind(&socket_name(number))?.never_wait()?);
        open_ports().insert(number, Open { listener, callers: VecDeque::new() });
        Ok(Self { number, address: network::get().map(|net| net.address().clone()) })
    }

    /// Closes a port that this process opened. Those that wait to connect to it fail.
    pub fn close(&self) -> Result {
        let open = open_ports().remove(&self.number).ok_or_else(|| self.not_open())?;
        open.callers.iter().for_each(|caller| caller.say(&[]));
        Ok(())
    }

    fn not_open(&self) -> Error {
        refusal(format_args!("this process has no port {self} open"))
    }

    /// Waits for a caller that has not given up.
    pub(super) fn answer(&self, hope: Hope) -> Result<Line> {
        let listener =
            open_ports().get(&self.number).map(|open| open.listener.clone()).ok_or_else(|| self.not_open())?;
        let hope = &|| if open_ports().contains_key(&self.number) { hope() } else { Err(self.not_open()) };
        let next = || match listener.accept() {
            Ok(Some(stream)) => Some(Ok(Medium::Socket(stream))),
            Err(cause) if cause.kind() != io::ErrorKind::WouldBlock => Some(Err(broken(cause))),
            _ => open_ports().get_mut(&self.number)?.callers.pop_front().map(Medium::Network).map(Ok),
        };
        loop {
            let medium = wait::outside(Some(listener.as_fd()), hope, next)??;
            if medium.say(GREETING).and_then(|()| medium.hear(hope)).is_ok_and(|reply| reply == GREETING) {
                return Ok(Line { medium, speaks_first: false });
            }
        }
    }

    /// Waits until the port's owner answers.
    pub(super) fn dial(&self, hope: Hope) -> Result<Line> {
        let closed = |cause: &dyn fmt::Display| {
            let (name, beyond) =
                (socket_name(self.number), if self.address.is_some() { " or on its owner's" } else { "" });
            refusal(format_args!("no port {name} is open on this host{beyond}: {cause}"))
        };
        let is_own = |address: &Address| network::get().is_some_and(|net| net.address() == address);
        let medium = match (local::call(&socket_name(self.number)), &self.address) {
            (Ok(stream), _) => Medium::Socket(stream),
            (Err(_), Some(address)) if !is_own(address) => {
                let net = network::open_late()?;
                Medium::Network(Conversation::begin(net, net.station(address)?, Service::Dial(self.number), &[])?)
            }
            (Err(cause), _) => return Err(closed(&cause)),
        };
        // A caller that gives up says so, or the owner would wait for it.
        let greeting = medium.hear(hope).inspect_err(|_| drop(medium.say(&[])));
        match greeting.map_err(|cause| hope().err().unwrap_or_else(|| closed(&cause)))?.as_slice() {
            GREETING => medium.say(GREETING).map(|()| Line { medium, speaks_first: true }),
            [] => Err(closed(&"its owner has closed it")),
            _ => Err(refusal("the port belongs to another release of Striate")),
        }
    }

    /// Tells the other end of any socket of this port, and gives the one that it tells of.
    pub(super) fn trade(&self, socket: BorrowedFd) -> Result<Self> {
        write_letter(socket, self.to_string().as_bytes())?;
        String::from_utf8_lossy(&read_letter(socket, &|| Ok(()))?).parse()
    }
}
