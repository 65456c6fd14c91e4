//! gfortran's array descriptors, through which the modules pass a buffer without copying it.

use std::ffi::c_char;
use std::{ptr, slice};

use crate::argument::Ref;

/// Fortran's limit on the rank of an array.
const MAX_RANK: usize = 15;

/// The start of a descriptor, since gfortran 8. One [`Bounds`] for each dimension follows.
#[repr(C)]
struct Header {
    first: Ref,
    _offset: isize,
    element_size: usize,
    _version: i32,
    rank: u8,
    /// The bytes in a stride of one. They exceed the element's where that is a component of something larger.
    span: isize,
}

#[repr(C)]
struct Bounds {
    stride: isize,
    lower: isize,
    upper: isize,
}

/// A dimension as the C library takes it.
#[derive(Clone, Copy)]
#[repr(C)]
struct Dimension {
    count: isize,
    /// In bytes.
    stride: isize,
}

unsafe extern "C" {
    fn striate_fortran_section(
        slot: usize,
        first: Ref,
        element: usize,
        dimensions: *const Dimension,
        rank: usize,
    ) -> Ref;

    /// Raises the error for a parameter of a call that cannot take a section with gaps, and gives its code.
    #[link_name = "striate_fortran_refuse_section"]
    pub fn refuse_section(call: *const c_char, parameter: *const c_char) -> i32;
}

/// A buffer with its shape. One that is not significant in a call may be unallocated, and then its shape is garbage.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Descriptor(*const Header);

impl Descriptor {
    /// The descriptor that was passed for an assumed-rank argument.
    #[inline(always)]
    pub unsafe fn new(argument: Ref) -> Self {
        Self(argument.cast())
    }

    #[inline(always)]
    fn header(&self) -> &Header {
        // SAFETY: a descriptor comes from `new` or from Fortran, and lasts for the call.
        unsafe { &*self.0 }
    }

    /// The address of the first element.
    #[inline(always)]
    pub fn first(self) -> Ref {
        self.header().first
    }

    /// The bytes in an element.
    pub fn element_size(self) -> usize {
        self.header().element_size
    }

    /// The dimensions, innermost first. The last of an assumed-size array has a count of -1.
    #[inline(always)]
    fn dimensions(&self) -> impl Iterator<Item = Dimension> {
        let &Header { first, element_size, rank, span, .. } = self.header();
        let rank = if first == Ref::at(0) { 0 } else { MAX_RANK.min(rank.into()) };
        // SAFETY: as in `header`; the bounds lie behind it.
        let bounds = unsafe { slice::from_raw_parts(self.0.add(1).cast::<Bounds>(), rank) };
        bounds.iter().map(move |&Bounds { stride, lower, upper }| Dimension {
            count: upper.wrapping_sub(lower).wrapping_add(1),
            stride: stride.wrapping_mul(span.max(element_size as isize)),
        })
    }

    /// The address of the first element, if all follow each other in memory.
    #[inline(always)]
    pub fn contiguous(self) -> Option<Ref> {
        let (mut size, mut is_dense) = (self.element_size() as isize, true);
        for Dimension { count, stride } in self.dimensions() {
            is_dense &= stride == size || count == 1;
            size = size.wrapping_mul(count.max(0));
        }
        (is_dense || size == 0).then(|| self.first())
    }

    /// The address for the C function. For a section with gaps it is a made-up one, by which the C library finds the
    /// shape during this call; `slot` tells the call's buffers apart.
    #[inline(always)]
    pub fn as_section(self, slot: usize) -> Ref {
        self.contiguous().unwrap_or_else(|| self.announce(slot))
    }

    #[inline(never)]
    fn announce(self, slot: usize) -> Ref {
        let mut list = [Dimension { count: 0, stride: 0 }; MAX_RANK];
        let rank = list.iter_mut().zip(self.dimensions()).map(|(place, dimension)| *place = dimension).count();
        // SAFETY: the list has `rank` dimensions, and they describe the program's array.
        unsafe { striate_fortran_section(slot, self.first(), self.element_size(), list.as_ptr(), rank) }
    }

    /// The elements in contiguous memory, for a call that is over when it returns and may have `written` them.
    pub fn staged(self, written: bool) -> Staged {
        let mut staged = Staged { descriptor: self, copy: Vec::new(), written };
        if self.contiguous().is_none() {
            let count: isize = self.dimensions().map(|dimension| dimension.count).product();
            staged.copy = vec![0; (count as usize * self.element_size()).div_ceil(size_of::<u128>())];
            staged.transfer(true);
        }
        staged
    }
}

/// A contiguous array, or a copy of a section that goes back when it is dropped.
pub struct Staged {
    descriptor: Descriptor,
    /// Aligned for any type.
    copy: Vec<u128>,
    written: bool,
}

impl Staged {
    /// The pointer for the C function.
    pub fn for_c(&mut self) -> Ref {
        if self.copy.is_empty() { self.descriptor.first() } else { Ref::to(self.copy.as_mut_ptr()) }
    }

    fn transfer(&mut self, inwards: bool) {
        fn visit(first: *mut u8, dimensions: &[Dimension], element: &mut impl FnMut(*mut u8)) {
            let Some((&Dimension { count, stride }, inner)) = dimensions.split_last() else { return element(first) };
            (0..count).for_each(|index| visit(first.wrapping_offset(index * stride), inner, element));
        }
        let (size, mut packed) = (self.descriptor.element_size(), self.copy.as_mut_ptr().cast::<u8>());
        visit(self.descriptor.first().cast(), &self.descriptor.dimensions().collect::<Vec<_>>(), &mut |element| {
            let (from, to) = if inwards { (element, packed) } else { (packed, element) };
            // SAFETY: one is an element of the program's array, and the copy has room for them all.
            unsafe { ptr::copy_nonoverlapping(from, to, size) };
            packed = packed.wrapping_add(size);
        });
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        if self.written && !self.copy.is_empty() {
            self.transfer(false);
        }
    }
}
