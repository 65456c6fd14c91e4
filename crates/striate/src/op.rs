//! The operations of reductions.
//!
//! Integers wrap. The minimum or maximum of floating-point numbers is a NaN if either is, and -0 is less than +0.

use std::sync::Arc;

use num_complex::Complex;
use striate_engine::coll::{Reduction, UserReduction};
use striate_reduce::{Kernel, Op as Code, Scalar};

use crate::Plain;
use crate::job::or_abort;

mod sealed {
    pub trait Sealed<T> {
        /// Whether operands may be taken in any order.
        const COMMUTES: bool = true;

        fn kernel() -> Option<super::Kernel> {
            None
        }
    }
}

/// An associative operation: a [`Builtin`], or any `Fn(T, T) -> T`.
///
/// A function need not commute: its left operand always comes before its right one, by rank or by index. If it panics
/// while other ranks wait for its result, the job ends.
pub trait Op<T>: Sync + sealed::Sealed<T> {
    /// Combines two values.
    fn apply(&self, left: T, right: T) -> T;
}

/// An operation with a vector kernel, which also serves atomics and nonblocking reductions.
pub trait Builtin<T>: Op<T> {}

impl<T, F: Fn(T, T) -> T + Sync> sealed::Sealed<T> for F {
    const COMMUTES: bool = false;
}

impl<T, F: Fn(T, T) -> T + Sync> Op<T> for F {
    #[inline(always)]
    fn apply(&self, left: T, right: T) -> T {
        self(left, right)
    }
}

/// A function whose operands may be taken in any order. An array is then reduced where it lies.
#[derive(Clone, Copy, Debug)]
pub struct Commutative<F>(pub F);

impl<T, F: Fn(T, T) -> T + Sync> sealed::Sealed<T> for Commutative<F> {}

impl<T, F: Fn(T, T) -> T + Sync> Op<T> for Commutative<F> {
    #[inline(always)]
    fn apply(&self, left: T, right: T) -> T {
        self.0(left, right)
    }
}

macro_rules! names {
    ($($name:ident $doc:literal,)*) => {$(
        #[doc = $doc]
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub struct $name;
    )*};
}

names! {
    Sum "The sum of integers, real numbers or complex numbers.",
    Product "The product of integers, real numbers or complex numbers.",
    Min "The least of integers or real numbers.",
    Max "The greatest of integers or real numbers.",
    BitAnd "The bitwise and of integers.",
    BitOr "The bitwise or of integers.",
    BitXor "The bitwise exclusive or of integers.",
}

macro_rules! builtins {
    ($type:ty, $scalar:expr; $($name:ident $code:ident $function:expr,)*) => {$(
        impl sealed::Sealed<$type> for $name {
            fn kernel() -> Option<Kernel> {
                Kernel::new(Code::$code, $scalar)
            }
        }

        impl Op<$type> for $name {
            #[inline(always)]
            fn apply(&self, left: $type, right: $type) -> $type {
                let function: fn($type, $type) -> $type = $function;
                function(left, right)
            }
        }

        impl Builtin<$type> for $name {}
    )*};
}

macro_rules! integers {
    ($($type:ident $scalar:ident),*) => {$(
        const _: () = assert!(size_of::<$type>() == Scalar::$scalar.size());
        builtins! { $type, Scalar::$scalar;
            Sum Sum $type::wrapping_add,
            Product Prod $type::wrapping_mul,
            Min Min Ord::min,
            Max Max Ord::max,
            BitAnd BitAnd |a, b| a & b,
            BitOr BitOr |a, b| a | b,
            BitXor BitXor |a, b| a ^ b,
        }
    )*};
}

macro_rules! reals {
    ($($type:ident $scalar:ident $complex:ident),*) => {$(
        builtins! { $type, Scalar::$scalar;
            Sum Sum |a, b| a + b,
            Product Prod |a, b| a * b,
            Min Min |a, b| if a < b || a.is_nan() || a == b && a.is_sign_negative() { a } else { b },
            Max Max |a, b| if a > b || a.is_nan() || a == b && a.is_sign_positive() { a } else { b },
        }
        builtins! { Complex<$type>, Scalar::$complex;
            Sum Sum |a, b| a + b,
            Product Prod |a, b| a * b,
        }
    )*};
}

integers!(i8 I8, i16 I16, i32 I32, i64 I64, i128 I128, isize I64, u8 U8, u16 U16, u32 U32, u64 U64, u128 U128, usize U64);
reals!(f32 F32 ComplexF32, f64 F64 ComplexF64);

pub(crate) fn commutes<T, O: Op<T>>(_: &O) -> bool {
    O::COMMUTES
}

pub(crate) fn kernel<T, O: Builtin<T>>(_: &O) -> Kernel {
    O::kernel().expect("a builtin operation has a kernel")
}

/// Lends an operation to the engine.
///
/// # Safety
/// Nothing keeps the reduction after `body` has returned, so it serves only blocking calls.
#[inline]
pub(crate) unsafe fn lend<T: Plain, O: Op<T>, R>(op: &O, body: impl FnOnce(&Reduction) -> R) -> R {
    if let Some(kernel) = O::kernel() {
        return body(&Reduction::Kernel(kernel));
    }
    let combine = move |left: &[u8], right: &mut [u8]| {
        let pairs = left.chunks_exact(size_of::<T>()).zip(right.chunks_exact_mut(size_of::<T>()));
        // Unwinding would free memory that transfers in flight refer to.
        or_abort(|| {
            for (left, right) in pairs {
                let (left, right) = (left.as_ptr().cast::<T>(), right.as_mut_ptr().cast::<T>());
                // SAFETY: each chunk holds one element.
                unsafe { right.write_unaligned(op.apply(left.read_unaligned(), right.read_unaligned())) };
            }
        });
    };
    type Borrowing<'a> = Arc<dyn Fn(&[u8], &mut [u8]) + Send + Sync + 'a>;
    // SAFETY: only the lifetime changes, and the caller promises that the function is gone before `op` is.
    body(&Reduction::User(unsafe { std::mem::transmute::<Borrowing, UserReduction>(Arc::new(combine)) }))
}
