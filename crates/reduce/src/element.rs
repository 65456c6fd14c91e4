//! What each operation does to one pair of elements.

use half::f16;

/// Types with a sum and a product.
pub(crate) trait Arithmetic: Copy {
    fn add(self, other: Self) -> Self;
    fn mul(self, other: Self) -> Self;
}

/// The parts of a complex number.
pub(crate) trait Real: Arithmetic {
    fn negated(self) -> Self;
}

/// Types with a total order. It is taken on integers, so comparing raises no floating-point exception.
pub(crate) trait Ordered: Copy {
    type Key: Ord;
    /// A key that is least for NaNs.
    fn key_for_min(self) -> Self::Key;
    /// A key that is greatest for NaNs.
    fn key_for_max(self) -> Self::Key;
    /// The value with -0 made +0.
    fn unsigned_zero(self) -> Self {
        self
    }
    /// The value with any padding cleared.
    fn tidy(self) -> Self {
        self
    }
}

macro_rules! integers {
    ($($t:ty)*) => {$(
        impl Arithmetic for $t {
            #[inline(always)]
            fn add(self, other: Self) -> Self {
                self.wrapping_add(other)
            }
            #[inline(always)]
            fn mul(self, other: Self) -> Self {
                self.wrapping_mul(other)
            }
        }

        impl Ordered for $t {
            type Key = Self;
            #[inline(always)]
            fn key_for_min(self) -> Self {
                self
            }
            #[inline(always)]
            fn key_for_max(self) -> Self {
                self
            }
        }
    )*};
}
integers!(i8 i16 i32 i64 i128 u8 u16 u32 u64 u128);

macro_rules! floats {
    ($($t:ty, $signed:ty;)*) => {$(
        // Given two NaNs the processor returns its first operand, and the compiler may swap them: so choose here.
        impl Arithmetic for $t {
            #[inline(always)]
            fn add(self, other: Self) -> Self {
                let sum = self + other;
                if self.is_nan() { self } else { sum }
            }
            #[inline(always)]
            fn mul(self, other: Self) -> Self {
                let product = self * other;
                if self.is_nan() { self } else { product }
            }
        }

        impl Real for $t {
            #[inline(always)]
            fn negated(self) -> Self {
                -self
            }
        }

        // Flipping the magnitude of negative numbers sorts the bits, with NaNs at both ends. Shifting by the
        // number of NaNs of one sign wraps those round to join the others.
        impl Ordered for $t {
            type Key = $signed;
            #[inline(always)]
            fn key_for_min(self) -> $signed {
                let bits = self.to_bits() as $signed;
                let sorted = bits ^ ((bits >> (<$signed>::BITS - 1)) & <$signed>::MAX);
                sorted.wrapping_add((1 << (<$t>::MANTISSA_DIGITS - 1)) - 1)
            }
            #[inline(always)]
            fn key_for_max(self) -> $signed {
                self.key_for_min().wrapping_sub((1 << <$t>::MANTISSA_DIGITS) - 2)
            }
            #[inline(always)]
            fn unsigned_zero(self) -> Self {
                if self.to_bits() << 1 == 0 { <$t>::from_bits(0) } else { self }
            }
        }
    )*};
}
floats!(f16, i16; f32, i32; f64, i64;);

/// Gives sign and order to a format that Rust lacks, kept in a `u128`. Any bits above the sign are padding.
macro_rules! ordered_by_bits {
    ($t:ident, sign = $sign:literal, infinity = $infinity:expr) => {
        const SIGN: u128 = 1 << $sign;
        const MAGNITUDE: u128 = SIGN - 1;

        impl $t {
            fn is_nan(self) -> bool {
                self.0 & MAGNITUDE > $infinity
            }

            fn sorted(self) -> i128 {
                let magnitude = (self.0 & MAGNITUDE) as i128;
                if self.0 & SIGN == 0 { magnitude } else { !magnitude }
            }
        }

        impl $crate::element::Real for $t {
            #[inline(always)]
            fn negated(self) -> Self {
                $t(self.0 ^ SIGN)
            }
        }

        impl $crate::element::Ordered for $t {
            type Key = (bool, i128);
            fn key_for_min(self) -> Self::Key {
                (!self.is_nan(), self.sorted())
            }
            fn key_for_max(self) -> Self::Key {
                (self.is_nan(), self.sorted())
            }
            fn unsigned_zero(self) -> Self {
                if self.0 & MAGNITUDE == 0 { $t(0) } else { self }
            }
            fn tidy(self) -> Self {
                $t(self.0 & (SIGN | MAGNITUDE))
            }
        }
    };
}
pub(crate) use ordered_by_bits;

#[inline(always)]
pub(crate) fn min<T: Ordered>(left: T, right: T) -> T {
    if right.key_for_min() < left.key_for_min() { right } else { left }.tidy()
}

#[inline(always)]
pub(crate) fn max<T: Ordered>(left: T, right: T) -> T {
    if right.key_for_max() > left.key_for_max() { right } else { left }.tidy()
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Complex<T>(T, T);

impl<T: Real> Arithmetic for Complex<T> {
    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Complex(self.0.add(other.0), self.1.add(other.1))
    }
    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        // Both parts are sums. With a difference in one, vector code would compute both for both and drop half.
        let real = self.0.mul(other.0).add(opaque(self.1.negated()).mul(other.1));
        Complex(real, self.0.mul(other.1).add(self.1.mul(other.0)))
    }
}

/// Keeps the compiler from moving a negation across a product, which would change the sign of a NaN.
#[inline(always)]
fn opaque<T>(value: T) -> T {
    std::hint::black_box(value)
}

/// A value and its index.
#[derive(Clone, Copy)]
#[repr(C, packed)]
pub(crate) struct Located<V: Copy, I: Copy>(V, I);

// The last member of each key settles -0 against +0 at one index, so that the order of operands never matters.
impl<V: Ordered, I: Ordered> Located<V, I> {
    #[inline(always)]
    pub(crate) fn min(self, other: Self) -> Self {
        let key = |Located(value, index): Self| {
            (value.unsigned_zero().key_for_min(), index.key_for_min(), value.key_for_min())
        };
        let Located(value, index) = if key(other) < key(self) { other } else { self };
        Located(value.tidy(), index)
    }

    #[inline(always)]
    pub(crate) fn max(self, other: Self) -> Self {
        let key = |Located(value, index): Self| {
            (value.unsigned_zero().key_for_max(), std::cmp::Reverse(index.key_for_min()), value.key_for_max())
        };
        let Located(value, index) = if key(other) > key(self) { other } else { self };
        Located(value.tidy(), index)
    }
}
