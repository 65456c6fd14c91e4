//! Moves one block, in a way specialised for its length and for the instruction set.

use super::Ends;
use crate::Isa;

/// Copies blocks of one class of lengths, touching no other byte.
pub(super) trait Mover {
    unsafe fn block(ends: Ends, len: usize);
}

/// Exactly `N` bytes.
pub(super) struct Exact<const N: usize>;
/// From `N` to `2 * N` bytes, as the first `N` and the last `N`.
pub(super) struct BothEnds<const N: usize>;
/// At least 64 bytes, but too few to pay for a call.
struct Long;
/// Any length.
struct Huge;

impl<const N: usize> Mover for Exact<N> {
    #[inline(always)]
    unsafe fn block(ends: Ends, _: usize) {
        // SAFETY: the block has `N` bytes.
        unsafe { ends.copy(N) }
    }
}

impl<const N: usize> Mover for BothEnds<N> {
    #[inline(always)]
    unsafe fn block(ends: Ends, len: usize) {
        let last = (len - N) as isize;
        // SAFETY: the block has at least `N` bytes, so both moves lie in it.
        unsafe {
            ends.copy(N);
            ends.step(last, last).copy(N);
        }
    }
}

impl Mover for Long {
    #[inline(always)]
    unsafe fn block(ends: Ends, len: usize) {
        let last = (len - 64) as isize;
        // SAFETY: the block has at least 64 bytes, and no move begins after `last`.
        unsafe {
            ends.copy(32);
            // From here on stores are aligned, so that none is split between two cache lines.
            let mut at = 32 - (ends.to.addr() % 32) as isize;
            while at < last {
                ends.step(at, at).copy(64);
                at += 64;
            }
            ends.step(last, last).copy(64);
        }
    }
}

impl Mover for Huge {
    #[inline(always)]
    unsafe fn block(ends: Ends, len: usize) {
        // SAFETY: the block has `len` bytes.
        unsafe { ends.copy(len) }
    }
}

/// A loop over blocks of one length, written once for every [`Mover`].
pub(super) trait Kernel: Copy {
    /// Must be `#[inline(always)]`, to be compiled for each instruction set.
    unsafe fn run<M: Mover>(self, len: usize);
}

/// One block, for lists whose blocks differ in length.
impl Kernel for Ends {
    #[inline(always)]
    unsafe fn run<M: Mover>(self, len: usize) {
        // SAFETY: the module's contract.
        unsafe { M::block(self, len) }
    }
}

/// Runs the kernel with the mover for `len`, which is not zero.
#[inline(always)]
pub(super) unsafe fn by_length(kernel: impl Kernel, len: usize) {
    // SAFETY: the module's contract, and each mover gets only lengths of its class.
    unsafe {
        match len {
            1 => kernel.run::<Exact<1>>(1),
            2 => kernel.run::<Exact<2>>(2),
            3 => kernel.run::<BothEnds<2>>(3),
            4 => kernel.run::<Exact<4>>(4),
            5..8 => kernel.run::<BothEnds<4>>(len),
            8 => kernel.run::<Exact<8>>(8),
            12 => kernel.run::<Exact<12>>(12),
            9..16 => kernel.run::<BothEnds<8>>(len),
            16 => kernel.run::<Exact<16>>(16),
            24 => kernel.run::<Exact<24>>(24),
            17..32 => kernel.run::<BothEnds<16>>(len),
            32 => kernel.run::<Exact<32>>(32),
            33..=64 => kernel.run::<BothEnds<32>>(len),
            65..=128 => kernel.run::<BothEnds<64>>(len),
            129..=2048 => kernel.run::<Long>(len),
            _ => kernel.run::<Huge>(len),
        }
    }
}

/// Code to compile once for each instruction set.
pub(super) trait Vectorised: Copy {
    /// Must be `#[inline(always)]`.
    unsafe fn run(self);
}

/// A kernel for blocks of one length.
impl<K: Kernel> Vectorised for (K, usize) {
    #[inline(always)]
    unsafe fn run(self) {
        // SAFETY: the module's contract.
        unsafe { by_length(self.0, self.1) }
    }
}

#[inline(always)]
pub(super) unsafe fn on<V: Vectorised>(isa: Isa, code: V) {
    macro_rules! compiled {
        ($(#[$features:meta])?) => {{
            $(#[$features])?
            #[inline(never)]
            unsafe fn compiled<V: Vectorised>(code: &V) {
                // SAFETY: the module's contract.
                unsafe { code.run() }
            }
            // SAFETY: the module's contract, which says that the instruction set is available.
            unsafe { compiled(&code) }
        }};
    }
    match isa {
        #[cfg(target_arch = "x86_64")]
        Isa::Avx2 => compiled!(#[target_feature(enable = "avx2")]),
        #[cfg(target_arch = "x86_64")]
        Isa::Avx512 => compiled!(#[target_feature(enable = "avx512f,avx512bw,avx512vl")]),
        _ => compiled!(),
    }
}

/// Asks for the cache line at `address`, which need not be valid.
#[inline(always)]
pub(super) fn prefetch(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and every x86-64 processor has it.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// Copies contiguous bytes, with no call if they are few.
///
/// # Safety
/// `from` is readable and `to` writable for `len` bytes, and they do not overlap. If `len` is zero, any pointers do.
#[inline(always)]
pub unsafe fn copy_bytes(from: *const u8, to: *mut u8, len: usize) {
    let ends = Ends { from, to };
    // SAFETY: the caller's promise, and each mover gets only lengths of its class.
    unsafe {
        if len > 32 {
            ends.copy(len);
        } else if len > 16 {
            BothEnds::<16>::block(ends, len);
        } else if len >= 8 {
            BothEnds::<8>::block(ends, len);
        } else if len >= 4 {
            BothEnds::<4>::block(ends, len);
        } else if len >= 2 {
            BothEnds::<2>::block(ends, len);
        } else if len == 1 {
            ends.copy(1);
        }
    }
}
