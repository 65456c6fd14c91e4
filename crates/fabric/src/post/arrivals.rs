//! Sorts the frames that arrive into the channels' queues.

use super::{Frame, Item, Place, Post, Sender};
use crate::frame::{Channel, HEADER, Header, Kind};
use crate::{Address, Station};

impl Post {
    /// The bytes of a frame, which stay in place until it is [released](Self::release).
    pub fn bytes_of(&self, frame: &mut Frame) -> *mut [u8] {
        match &mut frame.place {
            Place::Slot(slot) => std::ptr::slice_from_raw_parts_mut(self.slots.first(*slot), frame.len),
            Place::Heap(bytes) => bytes.as_mut_slice(),
        }
    }

    fn release(&mut self, frame: Frame) {
        if let Place::Slot(slot) = frame.place {
            self.unposted.push(slot);
        }
    }

    pub(super) fn arrive(&mut self, slot: usize, len: usize) {
        // SAFETY: the provider is done with the slot, and `len` is within it.
        let bytes = unsafe { std::slice::from_raw_parts(self.slots.first(slot), len) };
        let Some(header) = Header::decode(bytes).filter(|header| header.to == self.address.secret) else {
            return self.unposted.push(slot);
        };
        let station = self.peer_with(header.from);
        if self.peers[station].is_dead {
            return self.unposted.push(slot);
        }
        self.peers[station].flow.acknowledge(header.receipt);
        self.peers[station].greeting.hear(header.kind);
        if !matches!(header.kind, Kind::On(_)) {
            match header.kind {
                Kind::Hello => self.welcome(&bytes[HEADER..], header.from),
                Kind::Reminder => self.send_receipt(station, Kind::Receipt),
                _ => {}
            }
            return self.unposted.push(slot);
        }
        // Frames that lie unread must leave some slots to the other channels, and to the frame that they wait for.
        let is_next = self.peers[station].flow.is_next(header.sequence);
        let place = if is_next && self.posted + self.unposted.len() >= 2 {
            Place::Slot(slot)
        } else {
            self.unposted.push(slot);
            Place::Heap(bytes.to_vec())
        };
        let mut next = Some(Frame { header, len, place });
        while let Some(frame) = next.take() {
            if !is_next {
                return self.peers[station].flow.hold(header.sequence, frame);
            }
            self.sort(station, frame);
            next = self.peers[station].flow.advance();
        }
    }

    #[cold]
    fn welcome(&mut self, address: &[u8], secret: u64) {
        match Address::decode(address).filter(|address| address.secret == secret).map(|address| self.station(&address))
        {
            Some(Ok(Station(station))) if !self.peers[station].is_dead => self.note_backlog(station),
            Some(Err(cause)) => self.fail(None, cause),
            _ => {}
        }
    }

    fn sort(&mut self, station: usize, frame: Frame) {
        match (frame.header.kind, self.peers[station].known) {
            (Kind::On(channel), Some((name, _))) => {
                let sender = Sender { station: Station(station), name };
                self.queues[channel as usize].push_back(Item::Frame(sender, frame));
            }
            _ => self.release(frame),
        }
    }

    /// Takes back a frame that has been read.
    pub fn consume(&mut self, Station(station): Station, channel: Channel, frame: Frame) {
        if self.peers[station].flow.consume(channel, frame.len) {
            self.send_receipt(station, Kind::Receipt);
        }
        self.release(frame);
    }
}
