//! Reads of other processes' memory, cut into pieces that the provider takes.

use crate::endpoint::{Bytes, Context, Endpoint, Region};
use crate::{Permit, Result, sys};

/// A longer piece would hold up other traffic on a connection for too long.
const LONGEST_PIECE: usize = 64 << 20;

/// One read. It has one piece in flight at a time.
pub(crate) struct Read {
    context: Box<Context>,
    pub station: usize,
    pub token: u64,
    permit: Permit,
    into: usize,
    len: usize,
    /// The bytes that have been asked for.
    asked: usize,
    in_flight: bool,
    pub region: Option<Region>,
}

impl Read {
    /// # Safety
    /// The `len` bytes at `into` are the read's until it has ended.
    pub unsafe fn new(
        endpoint: &mut Endpoint,
        (station, permit): (usize, Permit),
        (into, len): (*mut u8, usize),
        token: u64,
    ) -> Result<Self> {
        // SAFETY: the caller's promise.
        let region = endpoint.needs_local_regions().then(|| unsafe { endpoint.register(into, len, sys::READ) });
        let (region, into) = (region.transpose()?, into.expose_provenance());
        Ok(Self { context: Box::default(), station, token, permit, into, len, asked: 0, in_flight: false, region })
    }

    pub fn has_context(&self, context: usize) -> bool {
        std::ptr::from_ref(&*self.context).addr() == context
    }

    /// Whether it waits for the provider to accept its next piece.
    pub fn is_stalled(&self) -> bool {
        !self.in_flight
    }

    /// Asks for the next piece, unless one is in flight.
    pub fn go_on(&mut self, endpoint: &mut Endpoint, from: u64) -> Result {
        if !self.in_flight {
            let len = (self.len - self.asked).min(endpoint.longest_read).min(LONGEST_PIECE);
            let first = std::ptr::with_exposed_provenance_mut(self.into + self.asked);
            let bytes = Bytes { first, len, region: self.region.as_ref(), context: &raw mut *self.context };
            // SAFETY: the bytes are this read's, and the context is in a box that it keeps.
            self.in_flight =
                unsafe { endpoint.read(bytes, from, [self.permit.address, self.asked as u64, self.permit.key])? };
            self.asked += if self.in_flight { len } else { 0 };
        }
        Ok(())
    }

    /// Notes that a piece has arrived, and says whether it was the last.
    pub fn piece_done(&mut self) -> bool {
        self.in_flight = false;
        self.asked == self.len
    }
}
