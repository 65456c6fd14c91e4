//! The steps that a schedule is made of.

/// One of the buffers of a call.
///
/// The index is into the call's list of send or receive buffers. Regular collectives have one of each, which covers
/// all blocks; the `v` and `w` forms have one for each peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    /// A buffer that the call only reads.
    Send(u32),
    /// A buffer that the call fills.
    Recv(u32),
    /// [`Schedule::scratch`] bytes that the executor provides.
    Scratch,
}

/// A range of a buffer's packed stream, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Span {
    /// The buffer.
    pub place: Place,
    /// The first byte.
    pub offset: usize,
    /// The number of bytes.
    pub len: usize,
}

impl Span {
    /// The `len` bytes that start `offset` bytes into this span.
    pub(crate) fn part(self, offset: usize, len: usize) -> Span {
        debug_assert!(offset + len <= self.len);
        Span { place: self.place, offset: self.offset + offset, len }
    }
}

/// An operand of a reduction. The left one comes from the lower ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    /// The first operand.
    Left,
    /// The second operand.
    Right,
}

/// One action of one rank.
///
/// Steps start in order. Messages between a pair of ranks match in order, and may be empty: an empty span need not
/// lie in a buffer that exists. No step writes what a pending transfer reads or writes, or reads what one writes.
///
/// Peers are ranks of the communicator. On an intercommunicator, `0..remote_size` are the remote group and
/// `remote_size + i` is local rank `i`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    /// Starts a send.
    Send {
        /// The receiver.
        to: u32,
        /// The data.
        from: Span,
    },
    /// Starts a receive.
    Recv {
        /// The sender.
        from: u32,
        /// Where the data goes.
        into: Span,
    },
    /// Starts a receive whose data is combined as it arrives.
    RecvReduce {
        /// The sender.
        from: u32,
        /// The local operand.
        with: Span,
        /// Where the result goes: exactly `with`, or apart from it.
        into: Span,
        /// Which operand the message is.
        incoming: Side,
    },
    /// Copies between spans that do not overlap, and finishes at once.
    Copy {
        /// The source.
        from: Span,
        /// The target.
        into: Span,
    },
    /// Combines two spans, and finishes at once.
    Reduce {
        /// The first operand.
        left: Span,
        /// The second operand.
        right: Span,
        /// Where the result goes: exactly one of the operands, or apart from both.
        into: Span,
    },
    /// Waits for every transfer started so far, as the end of the schedule does.
    Wait,
}

/// All that one rank does for one collective call.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Schedule {
    /// The steps, in order.
    pub steps: Vec<Step>,
    /// The size of [`Place::Scratch`] in bytes.
    pub scratch: usize,
}
