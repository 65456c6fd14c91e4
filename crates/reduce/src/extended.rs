//! C's `long double` on x86-64, for which Rust has no type.
#![cfg(target_arch = "x86_64")]

use crate::element::{Arithmetic, ordered_by_bits};

/// An 80-bit number in the low bytes of sixteen.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Extended(u128);

macro_rules! x87 {
    ($instruction:literal, $left:expr, $right:expr) => {{
        let mut out = 0u128;
        // SAFETY: the operands and the result each have more than the ten bytes accessed. The register stack is
        // declared clobbered, so it is empty on entry, and both loads are popped again.
        unsafe {
            std::arch::asm!(
                "fld tbyte ptr [{left}]",
                "fld tbyte ptr [{right}]",
                $instruction,
                "fstp tbyte ptr [{out}]",
                left = in(reg) &raw const $left,
                right = in(reg) &raw const $right,
                out = in(reg) &raw mut out,
                out("st(0)") _, out("st(1)") _, out("st(2)") _, out("st(3)") _,
                out("st(4)") _, out("st(5)") _, out("st(6)") _, out("st(7)") _,
                options(nostack),
            );
        }
        Extended(out)
    }};
}

impl Arithmetic for Extended {
    #[inline(always)]
    fn add(self, other: Self) -> Self {
        x87!("faddp st(1), st", self, other)
    }
    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        x87!("fmulp st(1), st", self, other)
    }
}

ordered_by_bits!(Extended, sign = 79, infinity = 0x7fff_8000_0000_0000_0000);
