//! The lines over which the leaders of two groups introduce them.

use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::{fmt, io};

use striate_shm::local;

use crate::network::calls::Conversation;
use crate::{Error, ErrorKind, Result, wait};

/// No group's description is longer.
const LONGEST: u64 = 1 << 30;

/// Asked now and then during a wait, which its error ends.
pub(super) type Hope<'a> = &'a dyn Fn() -> Result;

pub(super) fn refusal(why: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Port, why)
}

pub(super) fn broken(cause: io::Error) -> Error {
    refusal(format_args!("the connection to the other job broke: {cause}"))
}

fn fill(socket: BorrowedFd, mut bytes: &mut [u8], hope: Hope) -> Result {
    while !bytes.is_empty() {
        wait::for_socket(socket, hope)?;
        let len = local::receive(socket, bytes).map_err(broken)?;
        bytes = &mut bytes[len..];
    }
    Ok(())
}

/// Writes some bytes to any socket, after their length.
pub(super) fn write_letter(socket: BorrowedFd, letter: &[u8]) -> Result {
    local::send(socket, &[&(letter.len() as u64).to_le_bytes(), letter].concat()).map_err(broken)
}

/// The inverse of [`write_letter`].
pub(super) fn read_letter(socket: BorrowedFd, hope: Hope) -> Result<Vec<u8>> {
    let mut len = [0; 8];
    fill(socket, &mut len, hope)?;
    let len = Some(u64::from_le_bytes(len)).filter(|&len| len <= LONGEST);
    let mut letter =
        vec![0; len.ok_or_else(|| refusal("the other job sent nonsense, or uses another release"))? as usize];
    fill(socket, &mut letter, hope).map(|()| letter)
}

pub(super) enum Medium {
    Socket(UnixStream),
    Network(Conversation),
}

impl Medium {
    pub fn say(&self, letter: &[u8]) -> Result {
        match self {
            Self::Socket(stream) => return write_letter(stream.as_fd(), letter),
            Self::Network(conversation) => conversation.say(letter),
        }
        Ok(())
    }

    pub fn hear(&self, hope: Hope) -> Result<Vec<u8>> {
        match self {
            Self::Socket(stream) => read_letter(stream.as_fd(), hope),
            Self::Network(conversation) => conversation.hear(hope),
        }
    }
}

/// A connection between two leaders.
pub(super) struct Line {
    pub medium: Medium,
    /// The ends take turns, so that long lists never wait for each other.
    pub speaks_first: bool,
}

impl Line {
    pub fn swap(&self, words: &[u64]) -> Result<Vec<u64>> {
        let say = || self.medium.say(&words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>());
        let hear = || self.medium.hear(&|| Ok(()));
        let theirs = if self.speaks_first {
            say().and_then(|()| hear())
        } else {
            hear().and_then(|theirs| say().map(|()| theirs))
        };
        Ok(theirs?.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect())
    }
}
