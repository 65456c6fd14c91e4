//! Shared memory between the processes of one host.
//!
//! A job has one [`Segment`] on a host: an anonymous file that holds a [`Mailbox`] for each rank, and from which rings
//! and windows are cut on demand. A [`Sender`] owns the writing end of one ring, and an [`Inbox`] all the reading ends
//! of one process. The processes of a job trust each other, and the segment's version tag holds them to one release.

#[cfg(not(target_os = "linux"))]
compile_error!("Striate runs only on Linux.");

mod bell;
mod board;
pub mod courier;
mod guarded;
mod handover;
mod inbox;
pub mod local;
mod mailbox;
mod remote;
mod resources;
mod ring;
mod segment;
mod shared_lock;
mod slate;
mod sync;
#[cfg(test)]
mod tests;
mod thread;
mod valgrind;

pub use bell::Bell;
pub use board::{Board, Claims};
pub use guarded::{Guard, Guarded};
pub use handover::{Doorman, Handover, fetch_segment};
pub use inbox::{Directory, Inbox};
pub use mailbox::{Channel, Mailbox};
pub use remote::Remote;
pub use resources::{Explained, shield_standard_streams};
pub use ring::{Receiver, RingSize, Sender};
pub use segment::{Cores, Mapping, Name, Note, Segment, random};
pub use shared_lock::{LockKind, SharedLock};
pub use slate::{POST, Slate};
pub use thread::spawn_deaf;
pub use valgrind::mark_defined;

/// A system call that failed, with what it was for.
#[derive(Debug, thiserror::Error)]
#[error("cannot {action}: {}", Explained(.cause))]
pub struct Error {
    action: String,
    cause: std::io::Error,
}

impl Error {
    /// What kind of refusal it was.
    pub fn kind(&self) -> std::io::ErrorKind {
        self.cause.kind()
    }
}

/// The result of using shared memory.
pub type Result<T> = std::result::Result<T, Error>;

/// For `map_err`.
fn failed<E: Into<std::io::Error>>(action: impl std::fmt::Display) -> impl FnOnce(E) -> Error {
    move |cause| Error { action: action.to_string(), cause: cause.into() }
}

/// A value alone in a pair of cache lines, since processors fetch lines in pairs.
#[derive(Default)]
#[repr(C, align(128))]
pub struct Padded<T>(pub T);

impl<T> std::ops::Deref for Padded<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}
