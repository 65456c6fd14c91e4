//! Runs a user's reduction function, which sees data in the layout of its datatype, on the engine's packed data.

use striate_layout::Datatype;

use crate::datatype::Type;
use crate::datatype::construct::mpi_type_create_resized;
use crate::prelude::*;
use crate::process::fail;

/// About how much memory each operand takes when it has to be laid out anew.
const BATCH_BYTES: usize = 64 << 10;
/// The strictest alignment that a C type without attributes has.
const ALIGNMENT: usize = 16;

/// The function of `MPI_Op_create` or of its large-count twin.
#[derive(Clone, Copy)]
pub enum Function {
    /// It takes an `int` length.
    Int(UserFunction),
    /// It takes an `MPI_Count` length.
    Large(UserFunctionC),
}

/// A user's function bound to a datatype.
pub struct UserOp {
    function: Function,
    handle: DatatypeHandle,
    /// A handle with the same layout, to show the function if the user frees `handle` while a request lives.
    spare: Option<DatatypeHandle>,
    datatype: Datatype,
}

impl UserOp {
    /// For one blocking call.
    pub fn new(function: Function, handle: DatatypeHandle, datatype: &Datatype) -> Self {
        Self { function, handle, spare: None, datatype: datatype.clone() }
    }

    /// Makes it fit for use after the call has returned.
    pub fn outliving_call(mut self) -> Result<Self> {
        if self.datatype.code().is_none() {
            let mut spare = MPI_DATATYPE_NULL;
            // SAFETY: `spare` outlives both uses of the place.
            let place = unsafe { Out::from_arg(Arg { value: &raw mut spare, name: &"datatype" }) }?;
            let (lb, extent) = (self.datatype.lb() as i64, self.datatype.extent() as i64);
            mpi_type_create_resized(Form::Int, Type::get(place.get().with(self.handle))?, lb, extent, place)?;
            self.spare = Some(place.get().value);
            crate::datatype::mpi_type_commit(place)?;
        }
        Ok(self)
    }

    /// The packed size of one element.
    pub fn unit(&self) -> usize {
        self.datatype.size().max(1)
    }

    /// Sets `right = left op right` for `count` elements in the user's layout.
    ///
    /// # Safety
    /// Both are origins of `count` elements, which do not overlap, and those of `right` are writable.
    pub unsafe fn call(&self, left: *const u8, right: *mut u8, count: usize) {
        let shown = self.spare.filter(|_| Type::table().get(self.handle).is_none()).unwrap_or(self.handle);
        for first in (0..count).step_by(i32::MAX as usize) {
            let (len, shift) = ((count - first).min(i32::MAX as usize), first as isize * self.datatype.extent());
            let (left, right) = (Address::of(left.wrapping_offset(shift)), Address::of(right.wrapping_offset(shift)));
            // SAFETY: the user promised a function for this datatype, and the caller vouches for the elements.
            unsafe {
                match self.function {
                    Function::Int(function) => function(left, right, &mut (len as i32), &mut { shown }),
                    Function::Large(function) => function(left, right, &mut (len as i64), &mut { shown }),
                }
            }
        }
    }

    /// Sets `right = left op right` over whole, packed elements.
    pub fn apply(&self, left: &[u8], right: &mut [u8]) {
        let (unit, count) = (self.unit(), left.len().min(right.len()) / self.unit());
        let (left, right) = (left.as_ptr(), right.as_mut_ptr());
        if let Some(offset) = self.datatype.dense() {
            let origins = (left.wrapping_offset(-offset), right.wrapping_offset(-offset));
            let alignment = (1 << unit.trailing_zeros()).min(ALIGNMENT);
            if (origins.0.addr() | origins.1.addr()).is_multiple_of(alignment) {
                // SAFETY: packed data of a dense type is in the user's layout, and both slices hold `count` of it.
                return unsafe { self.call(origins.0, origins.1, count) };
            }
        }
        let batch = (BATCH_BYTES / self.datatype.extent().unsigned_abs().max(unit)).min(count).max(1);
        let Ok(layout) = self.datatype.layout_of(batch) else { unreachable!("the call's buffers hold more") };
        let (mut one, mut other) = (Room::new(&self.datatype, batch), Room::new(&self.datatype, batch));
        let (one, other) = (one.origin(), other.origin());
        for first in (0..count).step_by(batch) {
            let (at, count) = (first * unit, batch.min(count - first));
            // SAFETY: each room holds `batch` elements, and the packed ranges lie in the slices.
            unsafe {
                layout.unpack(one, 0, left.add(at), count * unit);
                layout.unpack(other, 0, right.add(at), count * unit);
                self.call(one, other, count);
                layout.pack(other, 0, right.add(at), count * unit);
            }
        }
    }
}

impl Drop for UserOp {
    fn drop(&mut self) {
        self.spare.and_then(|spare| Type::table().remove(spare));
    }
}

/// Memory for some elements in the user's layout, with their padding. Gaps are never touched, so they cost nothing.
struct Room {
    memory: Vec<u8>,
    /// The offset from the origin of the lowest byte.
    low: isize,
}

impl Room {
    fn new(datatype: &Datatype, count: usize) -> Self {
        let (data, padded) = (datatype.layout().bounds(), datatype.lb()..datatype.ub());
        // An extent far beyond the data is a stride, not a struct's padding.
        let slack = 2 * ALIGNMENT as isize;
        let (low, high) =
            (padded.start.clamp(data.start - slack, data.start), padded.end.clamp(data.end, data.end + slack));
        let last = (count as isize - 1) * datatype.extent();
        let (low, high) = (low + last.min(0), high + last.max(0));
        let mut memory = Vec::new();
        if memory.try_reserve_exact(high.abs_diff(low) + ALIGNMENT).is_err() {
            fail(1, format_args!("no memory for the {} bytes that a user operation's datatype spans", high - low));
        }
        Self { memory, low }
    }

    fn origin(&mut self) -> *mut u8 {
        let origin = self.memory.as_mut_ptr().wrapping_offset(-self.low);
        origin.wrapping_add(origin.addr().wrapping_neg() % ALIGNMENT)
    }
}
