//! Connects jobs: through ports, through a socket that two processes share, or by spawning one.
//!
//! The collective functions here take a `root`, and arguments that count only there. Those come as a result, so that
//! a root whose arguments are wrong fails the call on every member.

mod line;
mod names;
mod port;
mod spawn;

use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

pub use striate_boot::spawn::Program;

use self::line::Line;
pub(crate) use self::names::lookup_here;
pub use self::names::{lookup, publish, unpublish};
pub use self::port::Port;
pub(crate) use self::port::{any_open, enqueue_caller};
pub(crate) use self::spawn::{meet_parent, outlast};
pub use self::spawn::{spawn, take_parent};
use crate::settings::CONNECT_TIMEOUT;
use crate::{Comm, Error, ErrorKind, Result, construct, jobs};

/// Makes the intercommunicator with the group at the other end of the line that the root opens.
fn over_line(comm: &Comm, root: u32, open: impl FnOnce() -> Result<Line>) -> Result<Comm> {
    let (mut open, mut line) = (Some(open), None);
    construct::connect_by(comm, root, &mut |words| {
        if let Some(open) = open.take() {
            // A group that has failed does not wait for another, or start one, just to say so.
            construct::unpack(words.into())?;
            line = Some(open()?);
        }
        line.as_ref().expect("nothing is swapped after a failure").swap(words)
    })
}

/// Gives up once `limit` has passed.
fn deadline(limit: Option<Duration>) -> impl Fn() -> Result {
    let start = Instant::now();
    move || match limit.filter(|&limit| start.elapsed() >= limit) {
        Some(limit) => Err(Error::new(ErrorKind::Port, format_args!("nobody came to the port within {limit:?}"))),
        None => Ok(()),
    }
}

/// The intercommunicator with the next group that connects to a port, which the root has open, within any time limit.
pub fn accept(comm: &Comm, root: u32, port: impl FnOnce() -> Result<(Port, Option<Duration>)>) -> Result<Comm> {
    over_line(comm, root, || port().and_then(|(port, limit)| port.answer(&deadline(limit))))
}

/// The intercommunicator with the group that accepts at a port, within the time limit or else that of the settings.
pub fn connect(comm: &Comm, root: u32, port: impl FnOnce() -> Result<(Port, Option<Duration>)>) -> Result<Comm> {
    const USUAL: Duration = Duration::from_secs(180);
    over_line(comm, root, || {
        let (port, limit) = port()?;
        port.dial(&deadline(limit.or(CONNECT_TIMEOUT.seconds()?).or(Some(USUAL))))
    })
}

/// The intercommunicator with the process that makes the same call on the other end of a socket.
/// Nothing is left unread on the socket.
pub fn join(socket: BorrowedFd) -> Result<Comm> {
    let (alone, own) = (&Comm::alone(), Port::open()?);
    let joined = own.trade(socket).and_then(|other| {
        if own.number < other.number {
            accept(alone, 0, || Ok((own.clone(), None)))
        } else {
            connect(alone, 0, || Ok((other, None)))
        }
    });
    own.close().and(joined)
}

/// Waits for all members of a communicator that is about to be freed, and lets go of any jobs that have ended.
pub fn disconnect(comm: &Comm) -> Result {
    comm.barrier().or_else(|error| if error.is_failure() { Ok(()) } else { Err(error) })?;
    jobs::sweep()
}
