//! One loop, compiled for each operation, type and instruction set.

use half::f16;
use striate_layout::{Isa, prefetch};

use crate::element::{Arithmetic, Complex, Located, max, min};
#[cfg(target_arch = "x86_64")]
use crate::extended::Extended;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
use crate::quadruple::Quadruple;
use crate::{Op, Scalar};

/// Takes `left`, `right`, `out` and a size in bytes, under the contract of [`crate::Kernel::apply`].
pub(crate) type Body = unsafe fn(*const u8, *const u8, *mut u8, usize);

trait Combine {
    type Element: Copy;
    fn combine(left: Self::Element, right: Self::Element) -> Self::Element;
}

/// How many bytes ahead to fetch. An operand often comes from another core or from memory, and the processor's own
/// guesses stop at each page.
const AHEAD: usize = 2048;

/// Combines `LANES` elements at a time. A batch is read whole before it is written, so the compiler may use vectors
/// although `out` can be an operand; the tail goes one by one, so no lane ever holds made-up data.
#[inline(always)]
unsafe fn run<C: Combine, const LANES: usize>(left: *const u8, right: *const u8, out: *mut u8, bytes: usize) {
    let (left, right, out) = (left.cast::<C::Element>(), right.cast::<C::Element>(), out.cast::<C::Element>());
    let count = bytes / size_of::<C::Element>();
    let mut at = 0;
    // SAFETY: every access is unaligned and within the first `count` elements, which the caller vouches for. Any
    // bits are a valid element.
    unsafe {
        while count - at >= LANES {
            if LANES > 1 {
                [left, right]
                    .into_iter()
                    .for_each(|operand| prefetch(operand.add(at).cast::<u8>().wrapping_add(AHEAD)));
            }
            let mut batch = left.add(at).cast::<[C::Element; LANES]>().read_unaligned();
            let others = right.add(at).cast::<[C::Element; LANES]>().read_unaligned();
            for lane in 0..LANES {
                batch[lane] = C::combine(batch[lane], others[lane]);
            }
            out.add(at).cast::<[C::Element; LANES]>().write_unaligned(batch);
            at += LANES;
        }
        while at < count {
            out.add(at).write_unaligned(C::combine(left.add(at).read_unaligned(), right.add(at).read_unaligned()));
            at += 1;
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
unsafe fn run_avx2<C: Combine, const LANES: usize>(left: *const u8, right: *const u8, out: *mut u8, bytes: usize) {
    // SAFETY: the caller's contract is that of `run`.
    unsafe { run::<C, LANES>(left, right, out, bytes) }
}

/// There are no loops for AVX-512: on AMD's processors they read the lines of another core four times more slowly.
fn compiled<C: Combine, const LANES: usize>(isa: Isa) -> Body {
    match isa {
        #[cfg(target_arch = "x86_64")]
        Isa::Avx2 | Isa::Avx512 if const { LANES > 1 } => run_avx2::<C, LANES>,
        _ => run::<C, LANES>,
    }
}

unsafe fn keep_left(left: *const u8, _: *const u8, out: *mut u8, bytes: usize) {
    if !std::ptr::eq(left, out) {
        // SAFETY: the caller vouches for both ranges, and that they are apart unless equal.
        unsafe { std::ptr::copy_nonoverlapping(left, out, bytes) }
    }
}

unsafe fn keep_right(left: *const u8, right: *const u8, out: *mut u8, bytes: usize) {
    // SAFETY: the contract treats both operands alike.
    unsafe { keep_left(right, left, out, bytes) }
}

/// The loop for `op` on `scalar`, if the operation is defined for that type.
pub(crate) fn body(op: Op, scalar: Scalar, isa: Isa) -> Option<Body> {
    macro_rules! kernel {
        ($t:ty, $lanes:expr, $combine:expr) => {{
            struct This;
            impl Combine for This {
                type Element = $t;
                #[inline(always)]
                fn combine(left: $t, right: $t) -> $t {
                    let combine: fn($t, $t) -> $t = $combine;
                    combine(left, right)
                }
            }
            Some(compiled::<This, { $lanes }>(isa))
        }};
        ($t:ty, $combine:expr) => {
            kernel!($t, 64 / size_of::<$t>(), $combine)
        };
    }
    macro_rules! real {
        ($t:ty $(, $lanes:expr)?) => {
            match op {
                Op::Sum => kernel!($t, $($lanes,)? Arithmetic::add),
                Op::Prod => kernel!($t, $($lanes,)? Arithmetic::mul),
                Op::Min => kernel!($t, $($lanes,)? min),
                Op::Max => kernel!($t, $($lanes,)? max),
                _ => None,
            }
        };
    }
    macro_rules! unsigned {
        ($t:ty) => {
            match op {
                Op::LogicalAnd => kernel!($t, |a, b| <$t>::from((a != 0) & (b != 0))),
                Op::LogicalOr => kernel!($t, |a, b| <$t>::from(a | b != 0)),
                Op::LogicalXor => kernel!($t, |a, b| <$t>::from((a != 0) ^ (b != 0))),
                Op::BitAnd => kernel!($t, |a, b| a & b),
                Op::BitOr => kernel!($t, |a, b| a | b),
                Op::BitXor => kernel!($t, |a, b| a ^ b),
                _ => real!($t),
            }
        };
    }
    // MPI defines logical operations on integers only, but MPICH takes reals too. Going by bits raises no exception.
    macro_rules! float {
        ($arithmetic:expr, $bits:ty, sign = $sign:expr, one = $one:expr) => {{
            const MAGNITUDE: $bits = (1 << $sign) - 1;
            match op {
                Op::LogicalAnd => {
                    kernel!($bits, |a, b| $one * <$bits>::from((a & MAGNITUDE != 0) & (b & MAGNITUDE != 0)))
                }
                Op::LogicalOr => kernel!($bits, |a, b| $one * <$bits>::from((a | b) & MAGNITUDE != 0)),
                Op::LogicalXor => {
                    kernel!($bits, |a, b| $one * <$bits>::from((a & MAGNITUDE != 0) ^ (b & MAGNITUDE != 0)))
                }
                _ => $arithmetic,
            }
        }};
    }
    macro_rules! signed {
        ($t:ty, $unsigned:ident) => {
            match op {
                Op::Min => kernel!($t, min),
                Op::Max => kernel!($t, max),
                _ => body(op, Scalar::$unsigned, isa),
            }
        };
    }
    macro_rules! complex {
        ($t:ty, $part:ident) => {
            match op {
                Op::Sum => body(op, Scalar::$part, isa),
                Op::Prod => kernel!(Complex<$t>, 1, Arithmetic::mul),
                _ => None,
            }
        };
    }
    macro_rules! located {
        ($value:ty, $index:ty) => {
            match op {
                Op::MinLoc => kernel!(Located<$value, $index>, 1, Located::min),
                Op::MaxLoc => kernel!(Located<$value, $index>, 1, Located::max),
                _ => None,
            }
        };
    }
    match scalar {
        _ if op == Op::Replace => Some(keep_right),
        _ if op == Op::NoOp => Some(keep_left),
        Scalar::U8 => unsigned!(u8),
        Scalar::U16 => unsigned!(u16),
        Scalar::U32 => unsigned!(u32),
        Scalar::U64 => unsigned!(u64),
        Scalar::U128 => unsigned!(u128),
        Scalar::I8 => signed!(i8, U8),
        Scalar::I16 => signed!(i16, U16),
        Scalar::I32 => signed!(i32, U32),
        Scalar::I64 => signed!(i64, U64),
        Scalar::I128 => signed!(i128, U128),
        Scalar::Bool if matches!(op, Op::LogicalAnd | Op::LogicalOr | Op::LogicalXor) => body(op, Scalar::U8, isa),
        Scalar::Bool => None,
        Scalar::F16 => float!(real!(f16, 1), u16, sign = 15, one = f16::ONE.to_bits()),
        Scalar::F32 => float!(real!(f32), u32, sign = 31, one = 1f32.to_bits()),
        Scalar::F64 => float!(real!(f64), u64, sign = 63, one = 1f64.to_bits()),
        Scalar::ComplexF16 => complex!(f16, F16),
        Scalar::ComplexF32 => complex!(f32, F32),
        Scalar::ComplexF64 => complex!(f64, F64),
        Scalar::ShortInt => located!(i16, i32),
        Scalar::IntInt => located!(i32, i32),
        Scalar::LongInt => located!(i64, i32),
        Scalar::FloatInt => located!(f32, i32),
        Scalar::DoubleInt => located!(f64, i32),
        Scalar::FloatFloat => located!(f32, f32),
        Scalar::DoubleDouble => located!(f64, f64),
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        Scalar::F128 => float!(real!(Quadruple, 1), u128, sign = 127, one = 0x3fff << 112),
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        Scalar::ComplexF128 => complex!(Quadruple, F128),
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        Scalar::F128 | Scalar::ComplexF128 => None,
        #[cfg(target_arch = "x86_64")]
        Scalar::LongDouble => float!(real!(Extended, 1), u128, sign = 79, one = 0x3fff_8000_0000_0000_0000),
        #[cfg(target_arch = "x86_64")]
        Scalar::ComplexLongDouble => complex!(Extended, LongDouble),
        #[cfg(target_arch = "x86_64")]
        Scalar::LongDoubleInt => located!(Extended, i32),
        #[cfg(not(target_arch = "x86_64"))]
        Scalar::LongDouble | Scalar::ComplexLongDouble | Scalar::LongDoubleInt => None,
    }
}
