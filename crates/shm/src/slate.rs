//! A place where each member of a group posts a few bytes for all the others, round after round.
//!
//! Each member has two slots, which it writes in turn. It posts only after it has seen everybody's last post, and they
//! made theirs after reading the round before, so the slot that it overwrites is no longer read.

use std::cell::UnsafeCell;
use std::mem::MaybeUninit;

use crate::courier::prefetch;
use crate::sync::{AtomicU32, Ordering};
use crate::{Mapping, Padded, Result, Segment};

/// The most bytes in a post.
pub const POST: usize = 512;

#[repr(C, align(128))]
struct Slot {
    /// The number of the round, from 1.
    round: AtomicU32,
    len: UnsafeCell<u32>,
    bytes: UnsafeCell<Bytes>,
}

/// Aligned for any element of a reduction. The first 48 share a cache line with the round.
#[repr(C, align(16))]
struct Bytes(MaybeUninit<[u8; POST]>);

/// How many members have left.
type Header = Padded<AtomicU32>;

/// One member's view of a slate. The last to be dropped gives the memory back.
pub struct Slate {
    segment: &'static Segment,
    offset: u64,
    mapping: Mapping,
    members: u32,
    me: u32,
    round: u32,
    /// The members before this one are known to have posted in this round.
    seen: u32,
}

impl Slate {
    /// How much of a segment a slate takes.
    pub fn bytes(members: u32) -> usize {
        size_of::<Header>() + 2 * members as usize * size_of::<Slot>()
    }

    /// Joins a slate as member `me`.
    ///
    /// # Safety
    /// [`bytes`](Self::bytes) at `offset` have been allocated for this slate alone, and each member joins at most once.
    pub unsafe fn join(segment: &'static Segment, offset: u64, members: u32, me: u32) -> Result<Self> {
        assert!(me < members);
        let mapping = segment.map(offset, Self::bytes(members))?;
        Ok(Self { segment, offset, mapping, members, me, round: 0, seen: members })
    }

    #[inline(always)]
    fn slot(&self, member: u32) -> &Slot {
        self.slot_in(self.round, member)
    }

    #[inline(always)]
    fn slot_in(&self, round: u32, member: u32) -> &Slot {
        assert!(member < self.members);
        let index = (round % 2 * self.members + member) as usize;
        // SAFETY: the slots follow the header, and all of a slot is atomic or in an `UnsafeCell`.
        unsafe { &*self.mapping.base().add(size_of::<Header>()).cast::<Slot>().add(index) }
    }

    /// Begins the next round with the `len` bytes that `fill` writes.
    ///
    /// # Panics
    /// If they are too many, or a member is [`missing`](Self::missing).
    #[inline(always)]
    pub fn post(&mut self, len: usize, fill: impl FnOnce(*mut u8)) {
        assert!(len <= POST && self.seen == self.members);
        (self.round, self.seen) = (self.round.wrapping_add(1), 0);
        let slot = self.slot(self.me);
        fill(slot.bytes.get().cast());
        // SAFETY: nobody reads the slot until it has this round's number.
        unsafe { slot.len.get().write(len as u32) };
        // Release: publishes the bytes, and that this member has done with the round before.
        slot.round.store(self.round, Ordering::Release);
        // The lines then come together, and not one after the other.
        (0..self.members).for_each(|member| prefetch::<false>(std::ptr::from_ref(self.slot(member)).cast(), 1));
    }

    /// The first member that has not posted in this round.
    #[inline(always)]
    pub fn missing(&mut self) -> Option<u32> {
        // Acquire: pairs with `post`.
        while self.seen < self.members && self.slot(self.seen).round.load(Ordering::Acquire) == self.round {
            self.seen += 1;
        }
        (self.seen < self.members).then_some(self.seen)
    }

    /// Takes this member's next slot away from its readers, so that posting will not have to.
    #[inline(always)]
    pub fn claim_next(&self) {
        prefetch::<true>(std::ptr::from_ref(self.slot_in(self.round.wrapping_add(1), self.me)).cast(), 1);
    }

    /// A member's post, which stays as it is until this member posts again.
    ///
    /// # Panics
    /// If the member has not been seen to post.
    #[inline(always)]
    pub fn read(&self, member: u32) -> *const [u8] {
        assert!(member < self.seen);
        let slot = self.slot(member);
        // SAFETY: the slot is published, and its owner writes it again only after this member's next post.
        std::ptr::slice_from_raw_parts(slot.bytes.get().cast(), unsafe { slot.len.get().read() } as usize)
    }
}

impl Drop for Slate {
    fn drop(&mut self) {
        // SAFETY: the mapping begins with the header, which is atomic.
        let left = unsafe { &*self.mapping.base().cast::<Header>() };
        // AcqRel: every member's reads come before the release of the memory.
        if left.fetch_add(1, Ordering::AcqRel) + 1 == self.members {
            self.segment.release(self.offset, Self::bytes(self.members));
        }
    }
}
