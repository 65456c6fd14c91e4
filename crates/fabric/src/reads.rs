//! Reads of other processes' memory, cut into pieces that the provider takes.

use crate::endpoint::{Bytes, Context, Endpoint, Region};
use crate::{Permit, Result, sys};

/// The pieces of one read that may be in flight at a time.
const LANES: usize = 16;

/// One read.
pub(crate) struct Read {
    contexts: Box<[Context; LANES]>,
    pub station: usize,
    pub token: u64,
    permit: Permit,
    into: usize,
    len: usize,
    /// The bytes that have been asked for.
    asked: usize,
    /// One bit for each context that is in use.
    in_flight: u32,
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
        Ok(Self { contexts: Box::default(), station, token, permit, into, len, asked: 0, in_flight: 0, region })
    }

    /// Which of this read's pieces has a context.
    pub fn lane(&self, context: usize) -> Option<usize> {
        self.contexts.iter().position(|own| std::ptr::from_ref(own).addr() == context)
    }

    /// Whether it waits for the provider to accept its next piece.
    pub fn is_stalled(&self) -> bool {
        self.in_flight == 0
    }

    /// Asks for as many pieces as may be in flight.
    pub fn go_on(&mut self, endpoint: &mut Endpoint, from: u64) -> Result {
        while let Some(lane) = (0..LANES).find(|lane| self.asked < self.len && self.in_flight >> lane & 1 == 0) {
            let len = (self.len - self.asked).min(endpoint.longest_read);
            let first = std::ptr::with_exposed_provenance_mut(self.into + self.asked);
            let bytes = Bytes { first, len, region: self.region.as_ref(), context: &raw mut self.contexts[lane] };
            // SAFETY: the bytes are this read's, and the context is in a box that it keeps.
            if !unsafe { endpoint.read(bytes, from, [self.permit.address, self.asked as u64, self.permit.key])? } {
                break;
            }
            self.in_flight |= 1 << lane;
            self.asked += len;
        }
        Ok(())
    }

    /// Notes that a piece has arrived, and says whether all have.
    pub fn piece_done(&mut self, lane: usize) -> bool {
        self.in_flight &= !(1 << lane);
        self.asked == self.len && self.in_flight == 0
    }
}
