//! Hands frames to the provider, and keeps those that must wait.

use std::time::Instant;

use super::{Peer, Post};
use crate::Station;
use crate::frame::{Channel, HEADER, Header, Kind, LONGEST_BULK, LONGEST_HEAD};

impl Post {
    /// Whether a frame would leave at once, or soon.
    pub fn has_room(&self, Station(station): Station, channel: Channel) -> bool {
        let peer = &self.peers[station];
        peer.flow.has_room(channel) && (!self.free.is_empty() || !peer.backlog.is_empty())
    }

    /// Sends a frame, whose `len` bulk bytes `fill` writes. If need be it waits in memory of its own.
    pub fn send(&mut self, station: usize, kind: Kind, head: &[u8], len: usize, fill: impl FnOnce(*mut u8)) {
        assert!(head.len() <= LONGEST_HEAD && len <= LONGEST_BULK);
        if self.peers[station].is_dead {
            return;
        }
        let is_vital = matches!(kind, Kind::On(Channel::Messages | Channel::Service));
        let peer = &mut self.peers[station];
        let (to, from, head_len) = (peer.secret, self.address.secret, head.len());
        let mut header = Header { to, from, sequence: 0, receipt: Default::default(), kind, head_len };
        let (start, total) = (header.bulk_start(), header.bulk_start() + len);
        (header.sequence, header.receipt) = peer.flow.depart(kind, total);
        self.traffic.sent += u64::from(is_vital);
        let write = |frame: &mut [u8]| {
            frame[..HEADER].copy_from_slice(&header.encode());
            frame[HEADER..][..head_len].copy_from_slice(head);
            fill(frame[start..].as_mut_ptr());
        };
        let frame = match self.free.last().filter(|_| peer.backlog.is_empty() && peer.greeting.is_answered()) {
            Some(&slot) => {
                // SAFETY: the slot is free, is mapped for good, and has room for any frame.
                let frame = unsafe { std::slice::from_raw_parts_mut(self.slots.first(slot), total) };
                write(frame);
                if self.dispatch(station, slot, total, is_vital) {
                    return;
                }
                frame.to_vec()
            }
            None => {
                let mut frame = vec![0; total];
                write(&mut frame);
                frame
            }
        };
        self.peers[station].backlog.push_back((frame, is_vital));
        self.note_backlog(station);
    }

    #[cold]
    pub(super) fn note_backlog(&mut self, station: usize) {
        let peer = &mut self.peers[station];
        if !std::mem::replace(&mut peer.is_backlogged, true) {
            peer.stalled = Instant::now();
            self.backlogged.push(station);
        }
        self.greet(station);
    }

    /// Sends the greetings that are due, and says whether the provider took them.
    fn greet(&mut self, station: usize) -> bool {
        let now = Instant::now();
        while let peer = &self.peers[station]
            && let Some(kind) = peer.greeting.due(!peer.backlog.is_empty(), now)
        {
            let Some(&slot) = self.free.last() else { return false };
            let (to, from, head) = (peer.secret, self.address.secret, self.address.encode());
            let header = Header { to, from, sequence: 0, receipt: Default::default(), kind, head_len: head.len() };
            let mut frame = [&header.encode()[..], &head].concat();
            frame.resize(header.bulk_start(), 0);
            // SAFETY: the slot is free, and has room for any frame.
            unsafe { self.slots.first(slot).copy_from_nonoverlapping(frame.as_ptr(), frame.len()) };
            if !self.dispatch(station, slot, frame.len(), false) {
                return false;
            }
            self.peers[station].greeting.said(kind, now);
        }
        true
    }

    pub(super) fn send_receipt(&mut self, station: usize, kind: Kind) {
        if self.peers[station].known.is_some() {
            self.send(station, kind, &[], 0, |_| {});
        }
    }

    /// Hands the frame in the last free slot to the provider, and says whether that is the end of it.
    fn dispatch(&mut self, station: usize, slot: usize, len: usize, is_vital: bool) -> bool {
        let (to, injects) = (self.number(station), len <= self.endpoint.inject_size.min(1024));
        // SAFETY: the slot holds the frame, and is not free again until its completion.
        let outcome = unsafe {
            match injects {
                true => self.endpoint.inject(std::slice::from_raw_parts(self.slots.first(slot), len), to),
                false => self.endpoint.send(self.slots.bytes(slot, len), to),
            }
        };
        match outcome {
            Ok(true) if !injects => {
                self.free.pop();
                self.in_flight[slot] = is_vital.then_some(station);
            }
            Ok(accepted) => return accepted,
            Err(_) if !is_vital => {}
            Err(cause) => self.fail(Some(station), cause),
        }
        true
    }

    /// Sends what waits for a station, and says whether all of it went.
    pub(super) fn send_backlog(&mut self, station: usize) -> bool {
        if self.peers[station].is_dead {
            return true;
        }
        if !self.greet(station)
            || !self.peers[station].greeting.is_answered() && !self.peers[station].backlog.is_empty()
        {
            return self.gives_up(station);
        }
        while let Some((frame, is_vital)) = self.peers[station].backlog.front() {
            let (Some(&slot), len, is_vital) = (self.free.last(), frame.len(), *is_vital) else { return false };
            // SAFETY: the slot is free, and has room for any frame.
            unsafe { self.slots.first(slot).copy_from_nonoverlapping(frame.as_ptr(), len) };
            if !self.dispatch(station, slot, len, is_vital) {
                return self.gives_up(station);
            }
            self.peers[station].backlog.pop_front();
            self.peers[station].stalled = Instant::now();
        }
        true
    }

    /// Says whether what waits for a station that takes nothing has been dropped.
    fn gives_up(&mut self, station: usize) -> bool {
        let Peer { stalled, backlog, greeting, .. } = &mut self.peers[station];
        if stalled.elapsed() <= self.patience {
            return false;
        }
        // A provider refuses for ever to send to a process that has gone, and that needs no receipt.
        if backlog.iter().all(|&(_, is_vital)| !is_vital) {
            backlog.clear();
            return true;
        }
        if !greeting.is_answered() {
            self.fail(Some(station), format!("no connection within {:?}", self.patience));
        }
        false
    }
}
