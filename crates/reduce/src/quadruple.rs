//! IEEE quadruple precision, Fortran's `REAL(16)`, for which stable Rust has no type.
//!
//! The arithmetic is that of the compiler's runtime library, which Fortran's own sums use too. Its functions take their
//! operands in vector registers, so they are called from assembly.
#![cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]

#[cfg(target_arch = "aarch64")]
use std::arch::aarch64::uint64x2_t as Register;
#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::__m128i as Register;
use std::mem::transmute;

use crate::element::{Arithmetic, ordered_by_bits};

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Quadruple(u128);

unsafe extern "C" {
    fn __addtf3();
    fn __multf3();
}

impl Quadruple {
    #[inline(always)]
    fn with(self, other: Self, function: unsafe extern "C" fn()) -> Self {
        // SAFETY: both functions take two numbers and give one, in these registers, by the C convention. A register has
        // the bits of a `u128`.
        let result = unsafe {
            let [mut left, right] = transmute::<[Self; 2], [Register; 2]>([self, other]);
            #[cfg(target_arch = "x86_64")]
            std::arch::asm!("call {}", in(reg) function, inout("xmm0") left, in("xmm1") right, clobber_abi("C"));
            #[cfg(target_arch = "aarch64")]
            std::arch::asm!("blr {}", in(reg) function, inout("v0") left, in("v1") right, clobber_abi("C"));
            transmute::<Register, Self>(left)
        };
        if self.is_nan() { self } else { result }
    }
}

impl Arithmetic for Quadruple {
    #[inline(always)]
    fn add(self, other: Self) -> Self {
        self.with(other, __addtf3)
    }
    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        self.with(other, __multf3)
    }
}

ordered_by_bits!(Quadruple, sign = 127, infinity = 0x7fff << 112);
