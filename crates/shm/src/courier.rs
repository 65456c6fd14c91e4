//! Copies bytes into and out of rings, in the way that is fastest between two particular cores.
//!
//! The C library's `memcpy` is not used: its string instructions crawl on lines that another core holds.

use std::time::{Duration, Instant};

const LINE: usize = 64;
/// Shorter copies are done before a streaming store has reached memory.
const STREAMED: usize = 1024;
/// A trial overwrites this many bytes, half in each way. On fewer, the wait for memory would hide the difference.
pub const TRIAL: usize = 8192;
/// The bytes between two trials.
const BETWEEN_TRIALS: usize = 1 << 20;

/// Writes to one ring.
///
/// Between cores that share a cache, plain stores are best. Between cores that do not, taking each line from its
/// reader is several times slower than streaming it through memory. A guest is not told which case holds, and its
/// cores move, so now and then a copy is timed both ways.
#[derive(Default)]
pub struct Courier {
    /// From 0 to 3; streaming has won the recent trials if it is 2 or more.
    evidence: u8,
    since_trial: usize,
}

impl Courier {
    /// For lines that the writer holds already.
    pub(crate) const PLAIN: Self = Self { evidence: 0, since_trial: 0 };

    /// Whether [`put`](Self::put) streams so many bytes.
    #[inline(always)]
    pub fn streams(&self, len: usize) -> bool {
        len >= STREAMED && self.evidence >= 2
    }

    /// Counts bytes that are about to be written, and says whether it is time for a [`trial`](Self::trial).
    #[inline(always)]
    pub fn wants_trial(&mut self, len: usize) -> bool {
        self.since_trial += len;
        len >= STREAMED && self.since_trial >= BETWEEN_TRIALS
    }

    /// Times both ways.
    ///
    /// # Safety
    /// `spare` begins a cache line, and is writable for [`TRIAL`] bytes whose values do not matter.
    #[cold]
    pub unsafe fn trial(&mut self, spare: *mut u8) {
        fn time(work: impl FnOnce()) -> Duration {
            drain();
            let start = Instant::now();
            work();
            drain();
            start.elapsed()
        }
        let filler = std::hint::black_box([0; TRIAL / 2]);
        // SAFETY: the caller's promise.
        let (plain, streamed) = unsafe {
            let plain = time(|| copy::<false>(filler.as_ptr(), spare, filler.len()));
            (plain, time(|| copy::<true>(filler.as_ptr(), spare.add(filler.len()), filler.len())))
        };
        self.since_trial = 0;
        // Streamed bytes cost the reader more too, so a narrow win is none.
        self.evidence =
            if plain > streamed * 5 / 4 { (self.evidence + 1).min(3) } else { self.evidence.saturating_sub(1) };
    }

    /// Copies into a ring. Call [`settle`](Self::settle) before the bytes are published.
    ///
    /// # Safety
    /// `from` is readable and `to` writable for `len` bytes, they do not overlap, and `to` begins a cache line.
    #[inline]
    pub unsafe fn put(&self, from: *const u8, to: *mut u8, len: usize) {
        // SAFETY: the caller's promise.
        unsafe { if self.streams(len) { copy::<true>(from, to, len) } else { copy::<false>(from, to, len) } }
    }

    /// Orders the streaming stores among the last `len` bytes before any later store.
    #[inline(always)]
    pub fn settle(&self, len: usize) {
        if self.streams(len) {
            #[cfg(target_arch = "x86_64")]
            // SAFETY: every x86-64 processor has it.
            unsafe {
                std::arch::x86_64::_mm_sfence();
            }
        }
    }
}

/// Waits until all stores so far, streaming ones too, are visible.
fn drain() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has it.
    unsafe {
        std::arch::x86_64::_mm_mfence();
    }
}

/// Copies out of a ring; past the caches if `streaming`.
///
/// # Safety
/// `from` is readable and `to` writable for `len` bytes, and they do not overlap.
#[inline]
pub unsafe fn take(from: *const u8, to: *mut u8, len: usize, streaming: bool) {
    // After the head, no store is split between two cache lines.
    let head = if len >= STREAMED { to.align_offset(LINE) } else { 0 };
    // SAFETY: the caller's promise.
    unsafe {
        if head > 0 {
            to.copy_from_nonoverlapping(from, LINE);
        }
        if streaming && len >= STREAMED {
            copy::<true>(from.add(head), to.add(head), len - head);
            drain();
        } else {
            copy::<false>(from.add(head), to.add(head), len - head);
        }
    }
}

/// Asks for the lines of some bytes, which need not be valid, in order to `WRITE` or to read them.
#[inline(always)]
pub fn prefetch<const WRITE: bool>(first: *const u8, len: usize) {
    for line in (0..len).step_by(LINE).map(|at| first.wrapping_add(at)) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch never faults, and processors without `prefetchw` take it for no operation.
        unsafe {
            if WRITE {
                std::arch::asm!("prefetchw [{}]", in(reg) line, options(nostack, preserves_flags, readonly));
            } else {
                std::arch::asm!("prefetcht0 [{}]", in(reg) line, options(nostack, preserves_flags, readonly));
            }
        }
        #[cfg(not(target_arch = "x86_64"))]
        let _ = line;
    }
}

/// # Safety
/// That of [`take`], and if `STREAMING`, `to` begins a cache line.
#[inline(always)]
unsafe fn copy<const STREAMING: bool>(from: *const u8, to: *mut u8, len: usize) {
    #[cfg(target_arch = "x86_64")]
    if len >= LINE && std::arch::is_x86_feature_detected!("avx") {
        // SAFETY: the caller's promise, and the processor has AVX.
        return unsafe { copy_lines::<STREAMING>(from, to, len) };
    }
    // SAFETY: the caller's promise.
    unsafe { to.copy_from_nonoverlapping(from, len) }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx")]
unsafe fn copy_lines<const STREAMING: bool>(from: *const u8, to: *mut u8, len: usize) {
    use std::arch::x86_64::{_mm256_loadu_si256, _mm256_storeu_si256, _mm256_stream_si256};
    // SAFETY: every move lies within `len`, which is at least a line, and the streaming ones are aligned.
    unsafe {
        for at in (0..len / LINE).map(|line| line * LINE) {
            let halves = [0, 32].map(|half| (to.add(at + half).cast(), _mm256_loadu_si256(from.add(at + half).cast())));
            for (place, half) in halves {
                if STREAMING { _mm256_stream_si256(place, half) } else { _mm256_storeu_si256(place, half) }
            }
            // Keeps the compiler from turning the loop back into `memcpy`.
            std::arch::asm!("", options(nomem, nostack, preserves_flags));
        }
        match len % LINE {
            0 => {}
            tail if STREAMING => to.add(len - tail).copy_from_nonoverlapping(from.add(len - tail), tail),
            _ => to.add(len - LINE).copy_from_nonoverlapping(from.add(len - LINE), LINE),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[repr(align(64))]
    struct Lines([u8; 5000]);

    #[test]
    fn every_way_copies_exactly_its_bytes() {
        let source: Vec<u8> = (0..251).cycle().take(5000).collect();
        for len in (0..200).chain(STREAMED - 1..STREAMED + 70) {
            for way in 0..4 {
                let (mut target, at) = (Lines([255; 5000]), if way < 2 { 0 } else { len % 67 });
                let courier = Courier { evidence: way % 2 * 3, since_trial: 0 };
                let (from, to) = (source[3..].as_ptr(), target.0[at..].as_mut_ptr());
                // SAFETY: both arrays have room, and `put` gets the aligned start.
                unsafe { if way < 2 { courier.put(from, to, len) } else { take(from, to, len, way == 3) } };
                courier.settle(len);
                assert_eq!(target.0[at..at + len], source[3..3 + len]);
                assert!(target.0[..at].iter().chain(&target.0[at + len..]).all(|&byte| byte == 255));
            }
        }
    }
}
