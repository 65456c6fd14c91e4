//! The way to other hosts: libfabric, loaded at run time.
//!
//! A [`Net`] is one reliable, unconnected endpoint. It carries frames on a few [`Channel`]s, each in order, and reads
//! other processes' memory. It asks of a provider only messages, in any order; order and flow control are its own.

mod address;
mod choose;
mod endpoint;
mod frame;
mod greeting;
mod library;
mod net;
mod post;
mod reads;
mod slots;
mod station;
mod sys;
mod watchman;

pub use address::Address;
pub use choose::Options;
pub use frame::{Channel, LONGEST_BULK, SOCKET_PIECE};
pub use net::{Delivery, Net, Permit};
pub use post::{Sender, Traffic};

/// Why the network cannot be used.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

/// The result of using the network.
pub type Result<T = ()> = std::result::Result<T, Error>;

impl From<striate_shm::Error> for Error {
    fn from(cause: striate_shm::Error) -> Self {
        Self(cause.to_string())
    }
}

/// Another process's endpoint, as this one numbers them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Station(usize);
