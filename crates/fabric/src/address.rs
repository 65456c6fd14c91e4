//! What a process must know of another in order to send to it.

use std::fmt;

use serde::{Deserialize, Serialize};
use striate_shm::Name;

/// The longest name that a provider may give an endpoint.
pub(crate) const LONGEST_NAME: usize = 80;

/// An endpoint, and the secret that it demands in every frame.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    pub(crate) job: u64,
    pub(crate) rank: u32,
    pub(crate) secret: u64,
    /// A digest of the provider's protocol and of the frames' version. Only endpoints that agree in it can talk.
    pub(crate) dialect: u32,
    pub(crate) name: Vec<u8>,
}

impl Address {
    /// The most bytes that [`encode`](Self::encode) gives.
    pub const LONGEST: usize = LONGEST_NAME + 32;

    /// The process that listens there.
    pub fn owner(&self) -> Name {
        Name { job: self.job, rank: self.rank }
    }

    /// Its bytes.
    pub fn encode(&self) -> Vec<u8> {
        postcard::to_stdvec(self).expect("an address is plain data")
    }

    /// Reads an address from the start of some bytes.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok().filter(|address: &Self| (1..=LONGEST_NAME).contains(&address.name.len()))
    }

    /// Reads an address as it is displayed.
    pub fn parse(text: &str) -> Option<Self> {
        let byte = |pair: &[u8]| u8::from_str_radix(std::str::from_utf8(pair).ok()?, 16).ok();
        Self::decode(&text.as_bytes().chunks(2).map(byte).collect::<Option<Vec<_>>>()?)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.encode().iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}
