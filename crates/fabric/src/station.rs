//! Order and flow control between two endpoints. It does no I/O.

use rustc_hash::FxHashMap;

use crate::frame::{Channel, Kind, Receipt};

/// The weight of frames on one channel that may be on their way or unread.
const WINDOW: u32 = 2 << 20;

/// A frame's length, and something for the memory that keeping it takes.
fn weight(len: usize) -> u32 {
    len as u32 + 64
}

/// Both directions of a conversation. `F` is a frame that has arrived.
pub(crate) struct Flow<F> {
    /// What the other end's receipt will say once it has read all that was sent.
    sent: Receipt,
    /// The furthest that its receipts have come.
    acknowledged: Receipt,
    /// This end's receipt, now and as it was last told.
    own: Receipt,
    told: Receipt,
    /// Frames that have overtaken others.
    early: FxHashMap<u32, F>,
}

impl<F> Default for Flow<F> {
    fn default() -> Self {
        let (sent, acknowledged, own, told, early) = Default::default();
        Self { sent, acknowledged, own, told, early }
    }
}

impl<F> Flow<F> {
    /// Whether the other end has room for another frame.
    pub fn has_room(&self, channel: Channel) -> bool {
        let at = channel as usize;
        channel == Channel::Calls || self.sent.consumed[at].wrapping_sub(self.acknowledged.consumed[at]) < WINDOW
    }

    /// Counts a frame that is about to be sent, and gives its sequence number and its receipt.
    pub fn depart(&mut self, kind: Kind, len: usize) -> (u32, Receipt) {
        let sequence = self.sent.arrived;
        if let Kind::On(channel) = kind {
            self.sent.arrived = sequence.wrapping_add(1);
            if let Some(sent) = self.sent.consumed.get_mut(channel as usize) {
                *sent = sent.wrapping_add(weight(len));
            }
        }
        self.told = self.own;
        (sequence, self.own)
    }

    /// Takes note of a receipt, which may be older than one that came before.
    pub fn acknowledge(&mut self, receipt: Receipt) {
        let Receipt { arrived, consumed: [messages, service] } = &mut self.acknowledged;
        let news = [receipt.arrived, receipt.consumed[0], receipt.consumed[1]];
        for (known, new) in [arrived, messages, service].into_iter().zip(news) {
            if new.wrapping_sub(*known) as i32 > 0 {
                *known = new;
            }
        }
    }

    /// Whether the frame with this number is the next in the sequence.
    pub fn is_next(&self, sequence: u32) -> bool {
        sequence == self.own.arrived
    }

    /// Keeps a frame that is not the next.
    pub fn hold(&mut self, sequence: u32, frame: F) {
        self.early.insert(sequence, frame);
    }

    /// Counts the next frame as arrived, and gives the one after it if that is here already.
    pub fn advance(&mut self) -> Option<F> {
        self.own.arrived = self.own.arrived.wrapping_add(1);
        if self.early.is_empty() { None } else { self.early.remove(&self.own.arrived) }
    }

    /// Counts a frame as read, and says whether the other end should now be told.
    pub fn consume(&mut self, channel: Channel, len: usize) -> bool {
        let Some(consumed) = self.own.consumed.get_mut(channel as usize) else { return false };
        *consumed = consumed.wrapping_add(weight(len));
        consumed.wrapping_sub(self.told.consumed[channel as usize]) >= WINDOW / 2
    }

    /// Whether the other end has yet to say that all frames have arrived.
    pub fn awaits_receipt(&self) -> bool {
        self.sent.arrived != self.acknowledged.arrived
    }

    /// Whether frames have arrived since this end last said anything.
    pub fn owes_receipt(&self) -> bool {
        self.own.arrived != self.told.arrived
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KIND: Kind = Kind::On(Channel::Messages);

    #[test]
    fn shuffled_frames_come_out_in_order_and_the_window_never_stays_shut() {
        let (mut sender, mut receiver) = (Flow::<u64>::default(), Flow::<u64>::default());
        let (mut flying, mut receipts, mut seed) = (Vec::new(), Vec::new(), 1u64);
        let (mut sent, mut read, len) = (0, 0, 100_000);
        let mut pick = |among: usize| {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (seed >> 33) as usize % among
        };
        // The weights wrap around more than once.
        while read < 100_000 {
            while sender.has_room(Channel::Messages) {
                flying.push((sender.depart(KIND, len).0, sent));
                sent += 1;
            }
            assert!((sent - read) * len as u64 <= u64::from(WINDOW) + len as u64);
            if !receipts.is_empty() && (flying.is_empty() || pick(8) == 0) {
                sender.acknowledge(receipts.swap_remove(pick(receipts.len())));
                continue;
            }
            let (sequence, frame) = flying.swap_remove(pick(flying.len()));
            let mut next = receiver.is_next(sequence).then_some(frame);
            if next.is_none() {
                receiver.hold(sequence, frame);
            }
            while let Some(frame) = next {
                assert_eq!(frame, read);
                (read, next) = (read + 1, receiver.advance());
                if receiver.consume(Channel::Messages, len) {
                    receipts.push(receiver.depart(Kind::Receipt, 0).1);
                }
            }
        }
    }
}
