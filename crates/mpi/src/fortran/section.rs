//! Array sections with gaps, such as `a(1, :)`, as layouts.
//!
//! The standard applies a call's counts, displacements and datatypes to a section as if its elements were contiguous.
//! So a section gets a range of addresses that no memory has, and the call computes with those as with any others.
//! Where it makes a buffer of one, that is translated to a layout over the real elements. Thus every call that moves
//! data takes sections, nonblocking and persistent ones too, and none copies them.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ffi::{CStr, c_char};
use std::slice;

use smallvec::SmallVec;
use striate_layout::{Constructor, Datatype, Layout};

use crate::datatype::Shape;
use crate::errors::raise;
use crate::prelude::*;

/// No call has more buffers.
const SLOTS: usize = 4;
/// The addresses of one slot. Its first element is in the middle, so that a wrong displacement stays inside.
const SLOT_BYTES: isize = 1 << 52;
/// The addresses from here on are the kernel's, on every processor.
const LOWEST: isize = -(1 << 55);
/// Enough shapes for the faces, edges and corners of a few arrays.
const REMEMBERED: usize = 16;

#[derive(Clone, Copy, PartialEq)]
#[repr(C)]
struct Dimension {
    count: usize,
    /// In bytes.
    stride: isize,
}

/// The shape of a section.
#[derive(Clone, PartialEq)]
struct Section {
    /// The bytes in an element.
    element: usize,
    /// Innermost first.
    dimensions: SmallVec<[Dimension; 3]>,
}

thread_local! {
    /// Those of this thread's latest call that had any, each with its first element. A call makes its buffers before it
    /// runs any callback.
    static SECTIONS: RefCell<[Option<(Address, Section)>; SLOTS]> = RefCell::default();
    /// A program passes the same few shapes again and again, and a layout keeps the kernels that it has prepared.
    static LAYOUTS: RefCell<VecDeque<(Section, Layout)>> = RefCell::default();
}

/// Notes the shape of a buffer of the call that the thread is about to make, and gives the address to pass for it.
///
/// Nothing is checked here, since the buffer may not be significant.
#[unsafe(no_mangle)]
unsafe extern "C" fn striate_fortran_section(
    slot: usize,
    first: Address,
    element: usize,
    dimensions: *const Dimension,
    rank: usize,
) -> Address {
    // SAFETY: the caller passes so many dimensions.
    let dimensions = SmallVec::from_slice(unsafe { slice::from_raw_parts(dimensions, rank) });
    SECTIONS.with_borrow_mut(|sections| sections[slot] = Some((first, Section { element, dimensions })));
    Address::sentinel(LOWEST + slot as isize * SLOT_BYTES + SLOT_BYTES / 2)
}

/// Raises the error of a call that was given a section as memory to keep.
#[unsafe(no_mangle)]
unsafe extern "C" fn striate_fortran_refuse_section(call: *const c_char, parameter: *const c_char) -> i32 {
    // SAFETY: the caller passes two terminated strings.
    let [call, parameter] = [call, parameter].map(|name| unsafe { CStr::from_ptr(name) }.to_string_lossy());
    raise(&call, Target::Process, not_contiguous(&parameter))
}

/// The error for a section where only memory without gaps will do.
#[cold]
pub fn not_contiguous(parameter: &str) -> Error {
    Error::new(MPI_ERR_BUFFER, format_args!("{parameter} is an array section with gaps, and must be contiguous"))
}

/// The slot that an address belongs to, if any, and how far it is from the first element.
pub fn locate(address: Address) -> Option<(usize, isize)> {
    let distance = usize::try_from((address.bytes().addr() as isize).checked_sub(LOWEST)?).ok()?;
    let (slot, within) = (distance / SLOT_BYTES as usize, distance as isize % SLOT_BYTES);
    (slot < SLOTS).then_some((slot, within - SLOT_BYTES / 2))
}

/// The real origin and layout of the data of a shape, which is not empty, if `buf` lies in a section.
pub fn translate(buf: Arg<Address>, shape: Shape) -> Result<Option<(*mut u8, Layout)>> {
    let Some((slot, offset)) = locate(buf.value) else { return Ok(None) };
    SECTIONS.with_borrow(|sections| {
        let (first, section) =
            sections[slot].as_ref().ok_or_else(|| buf.reject(MPI_ERR_BUFFER, "is not an address"))?;
        let (size, reach) = (section.size(), reach(offset, shape));
        if reach.start < 0 || reach.end > size as i128 {
            let message =
                format!("{} is an array section of {size} bytes, and the call uses bytes {reach:?}", buf.name);
            return Err(Error::new(MPI_ERR_BUFFER, message));
        }
        Ok(Some((first.bytes(), section.layout(offset, shape)?)))
    })
}

/// From the lowest byte of a shape at `offset` to one past its highest.
fn reach(offset: isize, Shape { count, datatype }: Shape) -> std::ops::Range<i128> {
    let (low, last) = (offset as i128 + datatype.true_lb() as i128, (count as i128 - 1) * datatype.extent() as i128);
    low + last.min(0)..low + datatype.true_extent() as i128 + last.max(0)
}

impl Section {
    fn size(&self) -> usize {
        self.dimensions.iter().fold(self.element, |size, dimension| size.saturating_mul(dimension.count))
    }

    /// The whole section, with `each` for every element.
    fn filled_with(&self, each: Layout) -> striate_layout::Result<Layout> {
        self.dimensions.iter().try_fold(each, |inner, dimension| inner.repeated(dimension.count, dimension.stride))
    }

    /// All the bytes of the section.
    fn whole(&self) -> striate_layout::Result<Layout> {
        LAYOUTS.with_borrow_mut(|known| {
            if let Some((_, layout)) = known.iter().find(|(section, _)| section == self) {
                return Ok(layout.clone());
            }
            let layout = self.filled_with(Layout::run(self.element)?)?;
            known.truncate(REMEMBERED - 1);
            known.push_front((self.clone(), layout.clone()));
            Ok(layout)
        })
    }

    /// Where the data of a shape is, which lies `offset` bytes into the section and within it.
    fn layout(&self, offset: isize, shape: Shape) -> striate_layout::Result<Layout> {
        let (Shape { count, datatype }, element) = (shape, self.element as isize);
        let part = |whole: Layout, start: isize| match start as usize {
            0 if shape.bytes() == whole.size() => Ok(whole),
            start => whole.part(start..start + shape.bytes()),
        };
        let whole = self.whole()?;
        if let Some(start) = datatype.dense() {
            return part(whole, offset + start);
        }
        // The usual case with gaps in the datatype: it describes one element of a derived type.
        let bounds = datatype.layout().bounds();
        if datatype.extent() == element && bounds.start >= 0 && bounds.end <= element && offset % element == 0 {
            return part(self.filled_with(datatype.layout().clone())?, offset / element * datatype.size() as isize);
        }
        let wanted = datatype.layout_of(count)?;
        let (mut displacements, mut blocklengths) = (Vec::new(), Vec::new());
        wanted.for_each_run(0..wanted.size(), |at, len| {
            let start = (offset + at) as usize;
            whole.for_each_run(start..start + len, |at, len| {
                displacements.push(at);
                blocklengths.push(len);
            });
        });
        let blocks = Datatype::basic(0, 1, 1).derive(Constructor::Hindexed { blocklengths, displacements })?;
        Ok(blocks.layout().clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn offsets(layout: &Layout) -> Vec<isize> {
        let mut all = Vec::new();
        layout.for_each_run(0..layout.size(), |at, len| all.extend(at..at + len as isize));
        all
    }

    #[test]
    fn every_shape_at_every_offset_finds_the_bytes_that_a_contiguous_copy_would_have() {
        let dimensions = [(3, 8), (1, 999), (2, -100), (3, 1000)].map(|(count, stride)| Dimension { count, stride });
        let section = Section { element: 4, dimensions: dimensions[..].into() };
        let mut copy: Vec<isize> = (0..4).collect();
        for Dimension { count, stride } in dimensions {
            copy = (0..count as isize).flat_map(|index| copy.iter().map(move |at| at + index * stride)).collect();
        }
        let byte = Datatype::basic(0, 1, 1);
        let pair = byte.derive(Constructor::Hindexed { blocklengths: vec![1, 1], displacements: vec![3, 1] }).unwrap();
        let resized = |extent| pair.derive(Constructor::Resized { lb: 0, extent }).unwrap();
        let mut checked = 0;
        for datatype in [&byte, &Datatype::basic(0, 4, 4), &resized(4), &resized(5), &resized(-6)] {
            for (offset, count) in (-2..copy.len() as isize).flat_map(|offset| (1..=72).map(move |n| (offset, n))) {
                let (shape, wanted) = (Shape { count, datatype }, offsets(&datatype.layout_of(count).unwrap()));
                let expected: Option<Vec<_>> =
                    wanted.iter().map(|at| copy.get((offset + at) as usize).copied()).collect();
                let reach = reach(offset, shape);
                assert_eq!(reach.start >= 0 && reach.end <= section.size() as i128, expected.is_some());
                if let Some(expected) = expected {
                    assert_eq!(offsets(&section.layout(offset, shape).unwrap()), expected, "{datatype:?} at {offset}");
                    checked += 1;
                }
            }
        }
        assert!(checked > 3000);
    }
}
