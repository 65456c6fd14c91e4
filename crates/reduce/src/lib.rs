//! Element-wise reductions over packed data, with the same bits on every instruction set.
//!
//! ```
//! use striate_reduce::{Kernel, Op, Scalar};
//!
//! let sum = Kernel::new(Op::Sum, Scalar::U8).unwrap();
//! let mut total = [1, 200];
//! sum.accumulate(&mut total, &[2, 100]);
//! assert_eq!(total, [3, 44]);
//! ```
//!
//! Integers wrap. A floating-point minimum or maximum is a NaN if either operand is, and orders -0 below +0, so it
//! does not depend on the order of its operands. When both operands of a sum or product are NaNs, the left one wins.

mod element;
mod extended;
mod kernel;
mod quadruple;
mod table;

pub use kernel::Kernel;

/// A predefined operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// Addition.
    Sum,
    /// Multiplication.
    Prod,
    /// The lesser operand.
    Min,
    /// The greater operand.
    Max,
    /// 1 if neither operand is zero, else 0.
    LogicalAnd,
    /// 1 if either operand is not zero, else 0.
    LogicalOr,
    /// 1 if exactly one operand is not zero, else 0.
    LogicalXor,
    /// Bitwise and.
    BitAnd,
    /// Bitwise or.
    BitOr,
    /// Bitwise exclusive or.
    BitXor,
    /// The pair with the lesser value; of equal values, that with the lower index.
    MinLoc,
    /// The pair with the greater value; of equal values, that with the lower index.
    MaxLoc,
    /// The right operand: an accumulation has its target on the left.
    Replace,
    /// The left operand.
    NoOp,
}

impl Op {
    /// Every operation.
    pub const ALL: [Op; 14] = {
        use Op::*;
        [Sum, Prod, Min, Max, LogicalAnd, LogicalOr, LogicalXor, BitAnd, BitOr, BitXor, MinLoc, MaxLoc, Replace, NoOp]
    };
}

macro_rules! scalars {
    ($($name:ident $size:literal $doc:literal,)*) => {
        /// The type of one element. Pairs are packed: no padding lies between or after their members.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Scalar {
            $(#[doc = $doc] $name,)*
        }

        impl Scalar {
            /// Every type, in the order of declaration.
            pub const ALL: &[Scalar] = &[$(Scalar::$name),*];

            /// The packed size in bytes.
            pub const fn size(self) -> usize {
                match self {
                    $(Scalar::$name => $size,)*
                }
            }
        }
    };
}

scalars! {
    I8 1 "`i8`.",
    I16 2 "`i16`.",
    I32 4 "`i32`.",
    I64 8 "`i64`.",
    I128 16 "`i128`.",
    U8 1 "`u8`.",
    U16 2 "`u16`.",
    U32 4 "`u32`.",
    U64 8 "`u64`.",
    U128 16 "`u128`.",
    Bool 1 "One byte, true unless zero.",
    F16 2 "IEEE half precision.",
    F32 4 "`f32`.",
    F64 8 "`f64`.",
    F128 16 "IEEE quadruple precision. On x86-64 and AArch64 only.",
    LongDouble 16 "The x87 format: ten bytes, then six that are ignored and come out as zeros. On x86-64 only.",
    ComplexF16 4 "Two `F16`: the real part, then the imaginary one.",
    ComplexF32 8 "Two `f32`.",
    ComplexF64 16 "Two `f64`.",
    ComplexF128 32 "Two `F128`.",
    ComplexLongDouble 32 "Two `LongDouble`.",
    ShortInt 6 "An `i16` value and an `i32` index.",
    IntInt 8 "An `i32` value and an `i32` index.",
    LongInt 12 "An `i64` value and an `i32` index.",
    FloatInt 8 "An `f32` value and an `i32` index.",
    DoubleInt 12 "An `f64` value and an `i32` index.",
    LongDoubleInt 20 "A `LongDouble` value and an `i32` index.",
    FloatFloat 8 "An `f32` value and an `f32` index.",
    DoubleDouble 16 "An `f64` value and an `f64` index.",
}
