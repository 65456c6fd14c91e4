//! Moves one block, in a way specialised for its length and for the instruction set.

use super::Ends;
use crate::Isa;

/// Copies blocks of one class of lengths, touching no other byte.
pub(super) trait Mover {
    /// The length, if the class has only one; else zero.
    const EXACT: usize = 0;
    /// Whether a block takes a loop of its own, so that unrolling around it gains nothing.
    const LOOPS: bool = false;

    unsafe fn block(ends: Ends, len: usize);
}

/// Exactly `N` bytes.
pub(super) struct Exact<const N: usize>;
/// From `N` to `2 * N` bytes, as the first `N` and the last `N`.
pub(super) struct BothEnds<const N: usize>;
/// At least 64 bytes, but too few to pay for a call.
pub(super) struct Long;
/// Any length.
pub(super) struct Huge;
/// From `N` to `N * MOVES` bytes, with no branch on the length: moves that would go past the end repeat the last.
pub(super) struct Clamped<const N: usize, const MOVES: usize>;
/// Any length, with no call for short ones.
pub(super) struct Any;

impl<const N: usize> Mover for Exact<N> {
    const EXACT: usize = N;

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
    const LOOPS: bool = true;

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

impl<const N: usize, const MOVES: usize> Mover for Clamped<N, MOVES> {
    #[inline(always)]
    unsafe fn block(ends: Ends, len: usize) {
        for at in (0..MOVES).map(|index| (index * N).min(len - N) as isize) {
            // SAFETY: the block has at least `N` bytes, and no move begins after the last `N`.
            unsafe { ends.step(at, at).copy(N) }
        }
    }
}

impl Mover for Any {
    #[inline(always)]
    unsafe fn block(ends: Ends, len: usize) {
        // SAFETY: the block has `len` bytes, and each mover gets only lengths of its class.
        unsafe {
            match len {
                33..=64 => BothEnds::<32>::block(ends, len),
                65..=1024 => Long::block(ends, len),
                _ => copy_bytes(ends.from, ends.to, len),
            }
        }
    }
}

impl Mover for Huge {
    const LOOPS: bool = true;

    #[inline(always)]
    unsafe fn block(ends: Ends, len: usize) {
        // SAFETY: the block has `len` bytes.
        unsafe { copy_long(ends, len) }
    }
}

/// Evaluates an expression with a name bound to the [`Mover`] for a length, which is not zero.
macro_rules! with_mover {
    ($len:expr, $name:ident => $value:expr) => {{
        use $crate::kernel::mover::{BothEnds, Exact, Huge, Long};
        with_mover!($len, $name => $value; 1 => Exact<1>, 2 => Exact<2>, 3 => BothEnds<2>, 4 => Exact<4>,
            5..8 => BothEnds<4>, 8 => Exact<8>, 12 => Exact<12>, 9..16 => BothEnds<8>, 16 => Exact<16>, 24 => Exact<24>,
            17..32 => BothEnds<16>, 32 => Exact<32>, 33..=64 => BothEnds<32>, 65..=128 => BothEnds<64>,
            129..=4096 => Long, _ => Huge)
    }};
    ($len:expr, $name:ident => $value:expr; $($lengths:pat => $mover:ty),*) => {
        match $len {
            $($lengths => { type $name = $mover; $value })*
        }
    };
}
pub(super) use with_mover;

/// A loop over blocks, written once for every [`Mover`] and instruction set.
pub(super) trait Kernel {
    /// Must be `#[inline(always)]`, to be compiled for each instruction set.
    unsafe fn run<M: Mover>(&self, ends: Ends);
}

/// A kernel compiled for one mover and one instruction set.
pub(super) type Compiled<K> = unsafe fn(&K, Ends);

#[inline(always)]
pub(super) fn compile<K: Kernel, M: Mover>(isa: Isa) -> Compiled<K> {
    macro_rules! compiled {
        ($(#[$features:meta])?) => {{
            $(#[$features])?
            unsafe fn compiled<K: Kernel, M: Mover>(kernel: &K, ends: Ends) {
                // SAFETY: the module's contract.
                unsafe { kernel.run::<M>(ends) }
            }
            compiled::<K, M>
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

/// The kernel for blocks of `len` bytes.
pub(super) fn for_length<K: Kernel>(isa: Isa, len: usize) -> Compiled<K> {
    with_mover!(len, M => compile::<K, M>(isa))
}

/// Asks for the cache line at `address`, which need not be valid.
#[inline(always)]
pub fn prefetch(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and every x86-64 processor has it.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// Calls `memcpy`, except where its string instruction is ten times slower on some processors: when the target lies
/// just past the source within a page, as for two blocks from `malloc` it often does.
#[inline(always)]
unsafe fn copy_long(ends: Ends, len: usize) {
    let ahead = ends.to.addr().wrapping_sub(ends.from.addr()) % 4096;
    // SAFETY: the caller has `len` bytes at both ends, and the active instruction set is available.
    unsafe {
        if (2048..1 << 20).contains(&len) && (1..64).contains(&ahead) {
            compile::<usize, Long>(Isa::active())(&len, ends);
        } else {
            ends.copy(len);
        }
    }
}

/// One block of that length.
impl Kernel for usize {
    #[inline(always)]
    unsafe fn run<M: Mover>(&self, ends: Ends) {
        // SAFETY: the module's contract.
        unsafe { M::block(ends, *self) }
    }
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
            copy_long(ends, len);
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
