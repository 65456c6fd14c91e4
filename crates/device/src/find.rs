//! The search for a region's first element that matches.

use striate_reduce::Scalar;

use crate::generate::{Work, can_compare};
use crate::region::{End, Task};
use crate::stage::Lane;
use crate::{Error, Region, Result};

/// The elements in one launch, whose positions fit the 32 bits that every device has atomics for.
const ROUND: usize = 1 << 30;
const NOWHERE: u32 = u32::MAX;

/// How an element must stand to a value, as Rust's operators would have it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Comparison {
    /// `element < value`
    Less = 1,
    /// `element == value`
    Equal = 2,
    /// `element <= value`
    LessOrEqual = 3,
    /// `element > value`
    Greater = 4,
    /// `element >= value`
    GreaterOrEqual = 6,
    /// One of the two is a NaN.
    Unordered = 8,
    /// `element != value`
    NotEqual = 13,
}

impl Region {
    /// The index of the first element that stands to `value`, an element's bytes, as the comparison says.
    ///
    /// A work item stops once a match is known before its own place, and none waits for another. The elements are
    /// integers of up to 64 bits, `f32` or `f64`.
    pub fn find(&self, scalar: Scalar, comparison: Comparison, value: &[u8]) -> Result<Option<usize>> {
        let (device, width) = (self.device(), scalar.size());
        if !can_compare(scalar) || value.len() != width {
            return Err(Error::Argument(format!("a device cannot compare {scalar:?} with {} bytes", value.len())));
        } else if !self.is_empty() && !(self.end(0, 0).bits() | self.len()).is_multiple_of(width) {
            return Err(Error::Argument(format!("{self:?} are not whole, aligned elements of {width} bytes")));
        }
        let value = value.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        let (port, mut lane) = (&device.0.port, Lane::new(device));
        let slot = lane.slot(0)?;
        let (flag, place) = (slot.first.cast::<u32>(), (slot.scratch.handle, 0));
        slot.settle()?;
        for start in (0..self.len()).step_by(ROUND * width) {
            let len = (self.len() - start).min(ROUND * width);
            let (work, ends) = (Work::Find(scalar), [self.end(start, len), End::Packed(place, 0)]);
            let task = Task { work, width, ends, len, flag: comparison as u64, value, in_order: false };
            // SAFETY: both sides of the slot have room for the flag, which is all that a search writes. The host's
            // side is aligned, and is touched only while the device is not at it.
            let found = unsafe {
                flag.write(NOWHERE);
                let started = port.upload(flag.cast(), place, 4).and_then(|()| task.launch(device));
                started.and_then(|()| port.download(place, flag.cast(), 4)).and(port.finish())?;
                flag.read()
            };
            if found != NOWHERE {
                return Ok(Some(start / width + found as usize));
            }
        }
        Ok(None)
    }
}
