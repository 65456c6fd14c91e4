//! Stamps, with which a message says what its elements are.
//!
//! The stamp rides in the envelope. Its name goes to a peer once, in a cell before the first message that has it.
//! A receive into a stamped buffer takes only a message that fits and has that stamp or none. Any other message
//! fails the receive, and stays for the next.

use std::num::NonZeroU32;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::{Key, Mode, Packet, Source};
use crate::request::Heir;
use crate::state::{self, State};
use crate::{Buffer, Comm, Error, ErrorKind, PeerId, RequestId, Result, Status, watch};

/// Longer names are cut.
const LONGEST_NAME: usize = 1024;

/// Stands for a type of element. It is the same in every process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stamp(pub NonZeroU32);

impl Stamp {
    /// Its name, if a message with this stamp has arrived.
    pub fn name(self) -> Option<String> {
        state::lock().stamps.names.get(&self).cloned()
    }
}

/// Which names have gone where.
#[derive(Default)]
pub(crate) struct Stamps {
    names: FxHashMap<Stamp, String>,
    told: FxHashSet<(PeerId, Stamp)>,
    /// The entry of `told` that was needed last.
    last: Option<(PeerId, Stamp)>,
}

impl Stamps {
    pub(super) fn learn(&mut self, stamp: Stamp, name: &[u8]) {
        self.names.insert(stamp, String::from_utf8_lossy(name).into_owned());
    }
}

impl Buffer {
    /// Whether a receive into this buffer leaves such a message alone.
    #[inline(always)]
    pub(super) fn refuses(&self, stamp: Option<Stamp>, total: usize) -> bool {
        self.stamp().is_some_and(|own| stamp.is_some_and(|stamp| stamp != own) || total > self.len())
    }
}

impl State {
    #[cold]
    fn tell_name(&mut self, peer: PeerId, stamp: Stamp, name: impl FnOnce() -> String) -> Result {
        if !self.stamps.told.contains(&(peer, stamp)) {
            self.send_control(peer, Packet::Name { stamp }, name().bytes().take(LONGEST_NAME).collect())?;
            self.stamps.told.insert((peer, stamp));
        }
        self.stamps.last = Some((peer, stamp));
        Ok(())
    }

    /// Takes the first posted receive that matches a message and accepts it, and fails those before it that refuse.
    #[inline(always)]
    pub(super) fn take_posted(&mut self, key: Key, stamp: Option<Stamp>, total: usize) -> Option<u32> {
        loop {
            let receive = self.posted.take(key)?;
            if !self.requests[receive].buffer.refuses(stamp, total) {
                return Some(receive);
            }
            self.refuse(receive, key, stamp, total);
        }
    }

    /// Completes a receive with an error, and with the status of the message that it has left.
    #[cold]
    pub(super) fn refuse(&mut self, receive: u32, key: Key, stamp: Option<Stamp>, bytes: usize) {
        let request = &mut self.requests[receive];
        request.status =
            Status { source: Source::Rank(key.source), tag: Some(key.tag), bytes, stamp, cancelled: false };
        request.error =
            Some(Error::new(ErrorKind::Refused, format_args!("the message {key} does not suit its buffer")));
        self.complete(receive);
    }
}

impl Comm {
    /// Starts a send like [`isend`](Self::isend), after telling the receiver the `name` of the buffer's stamp.
    #[inline(always)]
    pub fn isend_named(
        &self,
        buffer: &Buffer,
        name: impl FnOnce() -> String,
        to: u32,
        tag: u32,
        mode: Mode,
    ) -> Result<RequestId> {
        let (peer, mut state) = (self.partners().peer(to), state::lock());
        if let Some(stamp) = buffer.stamp().filter(|&stamp| state.stamps.last != Some((peer, stamp))) {
            state.tell_name(peer, stamp, name)?;
        }
        if watch::is_on() {
            drop(state);
            return self.watched_send(peer, self.envelope(tag), buffer, mode, Heir::Caller);
        }
        state.send(peer, self.envelope(tag), buffer, mode, self.label(), Heir::Caller)
    }
}
