//! The format of what one endpoint sends to another: a header, a short head, and bulk bytes.

/// Changes with the format.
pub(crate) const VERSION: u32 = 2;
/// The most bulk bytes in a frame.
pub const LONGEST_BULK: usize = 128 << 10;
/// With its header, such a piece fills two of the kernel's largest packets.
pub const SOCKET_PIECE: usize = LONGEST_BULK - 1024;
pub(crate) const LONGEST_HEAD: usize = 200;
pub(crate) const HEADER: usize = 40;
pub(crate) const LONGEST_FRAME: usize = LONGEST_BULK + 256;

/// A queue of frames that has a reader of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    /// For the threads that call the library.
    Messages,
    /// For whoever serves windows.
    Service,
    /// Rare questions, outside flow control and outside the counts of [`Traffic`](crate::Traffic).
    Calls,
}

/// What a frame is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Only these have a place in the sequence.
    On(Channel),
    /// The first frame to a station. Its head is the sender's address.
    Hello,
    /// The answer to that.
    Welcome,
    /// Only carries the receipt.
    Receipt,
    /// Likewise, and asks for a receipt in return.
    Reminder,
}

const KINDS: [Kind; 7] = [
    Kind::On(Channel::Messages),
    Kind::On(Channel::Service),
    Kind::On(Channel::Calls),
    Kind::Hello,
    Kind::Receipt,
    Kind::Reminder,
    Kind::Welcome,
];

/// How far the receiver of some frames has come. The counts wrap around.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Receipt {
    /// Frames that have arrived in sequence.
    pub arrived: u32,
    /// The weight of the frames that have been read, on each channel with flow control.
    pub consumed: [u32; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Header {
    /// The secrets of both ends. The receiver's admits the frame, and the sender's tells whose it is.
    pub to: u64,
    pub from: u64,
    pub sequence: u32,
    pub receipt: Receipt,
    pub kind: Kind,
    pub head_len: usize,
}

impl Header {
    /// Where the bulk begins.
    pub fn bulk_start(&self) -> usize {
        (HEADER + self.head_len).next_multiple_of(8)
    }

    pub fn encode(&self) -> [u8; HEADER] {
        let pair = |low: u32, high: u32| u64::from(high) << 32 | u64::from(low);
        let kind = KINDS.iter().position(|&kind| kind == self.kind).expect("all kinds are listed") as u32;
        let Receipt { arrived, consumed } = self.receipt;
        let words = [
            self.to,
            self.from,
            pair(self.sequence, arrived),
            pair(consumed[0], consumed[1]),
            pair(kind, self.head_len as u32),
        ];
        words.map(u64::to_le_bytes).as_flattened().try_into().expect("a header has five words")
    }

    /// The header of a frame, if that is long enough for what the header says.
    pub fn decode(frame: &[u8]) -> Option<Self> {
        let words: &[[u8; 8]; 5] = frame.as_chunks().0.first_chunk()?;
        let [to, from, counts, consumed, shape] = words.map(u64::from_le_bytes);
        let halves = |word: u64| [word as u32, (word >> 32) as u32];
        let ([sequence, arrived], [kind, head_len]) = (halves(counts), halves(shape).map(|half| half as usize));
        let receipt = Receipt { arrived, consumed: halves(consumed) };
        let header = Self { to, from, sequence, receipt, kind: *KINDS.get(kind)?, head_len };
        (head_len <= LONGEST_HEAD && header.bulk_start() <= frame.len()).then_some(header)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_survives_and_a_frame_that_is_too_short_for_it_is_refused() {
        for kind in KINDS {
            let receipt = Receipt { arrived: u32::MAX, consumed: [4, 5] };
            let header = Header { to: 1, from: u64::MAX, sequence: 3, receipt, kind, head_len: 9 };
            let frame = [&header.encode()[..], &[0; 16]].concat();
            assert_eq!(Header::decode(&frame), Some(header));
            assert!((0..frame.len()).all(|len| Header::decode(&frame[..len]).is_none()));
        }
        assert_eq!(Header::decode(&[255; 400]), None);
    }
}
