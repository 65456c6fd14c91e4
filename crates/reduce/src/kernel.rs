//! An operation bound to a type and an instruction set.

use striate_layout::Isa;

use crate::table::{Body, body};
use crate::{Op, Scalar};

/// Combines arrays of one type with one operation.
#[derive(Clone, Copy, Debug)]
pub struct Kernel {
    body: Body,
    op: Op,
    scalar: Scalar,
    unit: u8,
    exact: bool,
}

impl Kernel {
    /// The kernel for the active instruction set, or `None` if `op` is not defined on `scalar`.
    #[inline]
    pub fn new(op: Op, scalar: Scalar) -> Option<Kernel> {
        Kernel::build(op, scalar, Isa::active())
    }

    /// Like [`Kernel::new`] for a given instruction set; also `None` if this processor lacks it.
    pub fn with_isa(op: Op, scalar: Scalar, isa: Isa) -> Option<Kernel> {
        isa.is_available().then(|| Kernel::build(op, scalar, isa))?
    }

    #[inline]
    fn build(op: Op, scalar: Scalar, isa: Isa) -> Option<Kernel> {
        use Scalar::*;
        let floating = matches!(scalar, F16 | F32 | F64 | F128 | LongDouble)
            || matches!(scalar, ComplexF16 | ComplexF32 | ComplexF64 | ComplexF128 | ComplexLongDouble);
        let exact = !(floating && matches!(op, Op::Sum | Op::Prod));
        Some(Kernel { body: body(op, scalar, isa)?, op, scalar, unit: scalar.size() as u8, exact })
    }

    /// The operation.
    #[inline]
    pub fn op(&self) -> Op {
        self.op
    }

    /// The type of the elements.
    #[inline]
    pub fn scalar(&self) -> Scalar {
        self.scalar
    }

    /// The size of one element in bytes.
    #[inline]
    pub fn unit(&self) -> usize {
        self.unit.into()
    }

    /// Whether the way that operands are bracketed cannot change the result's bits.
    #[inline]
    pub fn exact(&self) -> bool {
        self.exact
    }

    /// Whether the operation is commutative. If it is also exact, any order of operands gives the same bits.
    #[inline]
    pub fn commutative(&self) -> bool {
        !matches!(self.op, Op::Replace | Op::NoOp)
    }

    /// Sets `out[i] = left[i] op right[i]` over `bytes` bytes, a multiple of [`Kernel::unit`], at any alignment.
    ///
    /// # Safety
    /// `left` and `right` must be readable and `out` writable for `bytes` bytes. `out` may equal either operand, but
    /// must not overlap one otherwise.
    #[inline]
    pub unsafe fn apply(&self, left: *const u8, right: *const u8, out: *mut u8, bytes: usize) {
        debug_assert!(bytes.is_multiple_of(self.unit()));
        // SAFETY: the caller vouches for the memory, and the body was chosen for an instruction set that is present.
        unsafe { (self.body)(left, right, out, bytes) }
    }

    /// Sets `out[i] = left[i] op right[i]`.
    ///
    /// # Panics
    /// If the lengths differ or are not whole elements.
    pub fn combine(&self, left: &[u8], right: &[u8], out: &mut [u8]) {
        self.check(left, right);
        self.check(left, out);
        // SAFETY: the slices have one length, and `out` is exclusive.
        unsafe { self.apply(left.as_ptr(), right.as_ptr(), out.as_mut_ptr(), out.len()) }
    }

    /// Sets `left[i] = left[i] op right[i]`.
    ///
    /// # Panics
    /// If the lengths differ or are not whole elements.
    pub fn accumulate(&self, left: &mut [u8], right: &[u8]) {
        self.check(left, right);
        let out = left.as_mut_ptr();
        // SAFETY: the slices have one length, and the output is exactly the exclusive operand.
        unsafe { self.apply(out, right.as_ptr(), out, right.len()) }
    }

    /// Sets `right[i] = left[i] op right[i]`.
    ///
    /// # Panics
    /// If the lengths differ or are not whole elements.
    pub fn accumulate_right(&self, left: &[u8], right: &mut [u8]) {
        self.check(left, right);
        let out = right.as_mut_ptr();
        // SAFETY: the slices have one length, and the output is exactly the exclusive operand.
        unsafe { self.apply(left.as_ptr(), out, out, left.len()) }
    }

    fn check(&self, one: &[u8], other: &[u8]) {
        assert_eq!(one.len(), other.len(), "the arrays of a reduction differ in length");
        assert!(one.len().is_multiple_of(self.unit()), "{} bytes are not whole {:?}s", one.len(), self.scalar);
    }
}
