//! What the engine can tell of its own work. Each figure is read from state that it keeps anyway, so none costs time.

use crate::state::{self, State};
use crate::watch::{Operation, counts};

/// One figure of this process.
pub struct Counter {
    /// Its name.
    pub name: &'static str,
    /// What it counts, as a sentence.
    pub meaning: &'static str,
    /// Whether it is a running total, and not a present level.
    pub accumulates: bool,
    read: fn(&State) -> u64,
}

impl Counter {
    /// Its value now, which is zero until the engine has started.
    pub fn read(&self) -> u64 {
        crate::job().map_or(0, |_| (self.read)(&state::lock()))
    }
}

impl State {
    /// The cells that have been sent, and the eager payload that went beside them.
    pub(crate) fn traffic(&self) -> (u64, u64) {
        let rings = self.peers.iter().filter_map(|peer| Some(peer.outbound.as_ref()?.traffic()));
        rings.fold(self.past_traffic, |(cells, bytes), ring| (cells + ring.0, bytes + ring.1))
    }
}

const fn level(name: &'static str, meaning: &'static str, read: fn(&State) -> u64) -> Counter {
    Counter { name, meaning, accumulates: false, read }
}

const fn total(name: &'static str, meaning: &'static str, read: fn(&State) -> u64) -> Counter {
    Counter { name, meaning, accumulates: true, read }
}

/// Every counter. New ones go at the end, since tools know them by their place too.
pub static COUNTERS: &[Counter] = &[
    level("posted_receives", "Receives that wait for a message.", |state| state.requests.posted() as u64),
    level("unexpected_messages", "Messages that wait for a receive.", |state| state.arrivals.len() as u64),
    level("requests", "Requests that exist, the library's own included.", |state| state.requests.len() as u64),
    level("connected_peers", "Processes that this one has a ring to.", |state| {
        state.peers.iter().filter(|peer| peer.outbound.is_some()).count() as u64
    }),
    level("backlogged_peers", "Processes for which data waits for room in the ring.", |state| {
        state.backlog.len() as u64
    }),
    total("cells_sent", "Short messages, pieces of longer ones and replies that were sent.", |state| state.traffic().0),
    total("eager_bytes_sent", "Bytes of messages over 32 bytes that were sent before they were matched.", |state| {
        state.traffic().1
    }),
    total("single_copy_bytes", "Bytes that were read straight from a sender's memory.", |state| state.bytes_read),
    total("shared_bytes", "Shared memory that the job has reserved, for rings and windows.", |state| {
        state.host.segment.allocated()
    }),
    total("sends", "Messages that were sent while verbose or counting.", |_| counts(Operation::Send).0),
    total("send_bytes", "The bytes of those.", |_| counts(Operation::Send).1),
    total("receives", "Receives that were posted while verbose or counting.", |_| counts(Operation::Receive).0),
    total("receive_bytes", "The bytes of those.", |_| counts(Operation::Receive).1),
    total("puts", "Puts while verbose or counting.", |_| counts(Operation::Put).0),
    total("put_bytes", "The bytes of those.", |_| counts(Operation::Put).1),
    total("gets", "Gets while verbose or counting.", |_| counts(Operation::Get).0),
    total("get_bytes", "The bytes of those.", |_| counts(Operation::Get).1),
    total("atomics", "Accumulates and other atomic updates while verbose or counting.", |_| {
        counts(Operation::Atomic).0
    }),
    total("atomic_bytes", "The bytes of those.", |_| counts(Operation::Atomic).1),
    total("collectives", "Collectives while verbose or counting.", |_| counts(Operation::Collective).0),
    total("collective_bytes", "The bytes of those.", |_| counts(Operation::Collective).1),
];
