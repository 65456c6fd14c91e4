//! Reductions into a region, with the bits that the host's kernels give.

use striate_reduce::{Kernel, Op, Scalar};

use crate::generate::{Work, can_combine};
use crate::region::{End, Task};
use crate::stage::Lane;
use crate::{Device, Region, Result};

/// The type whose device kernel does what a host kernel does, if there is one.
fn device_scalar(device: &Device, kernel: &Kernel) -> Option<Scalar> {
    use Scalar::*;
    let op = kernel.op();
    let scalar = match (kernel.scalar(), op) {
        (scalar, Op::Min | Op::Max) => scalar,
        (ComplexF32, Op::Sum) => F32,
        (ComplexF64, Op::Sum) => F64,
        (I8 | Bool, _) => U8,
        (I16, _) => U16,
        (I32, _) => U32,
        (I64, _) => U64,
        (scalar, _) => scalar,
    };
    let is_exact = kernel.exact() || device.0.port.description.exact_floats[usize::from(scalar == F64)];
    (is_exact && can_combine(op, scalar)).then_some(scalar)
}

impl Region {
    /// The launch that combines `operand` into this, unless the device has no such kernel or an element is misaligned.
    fn combination<'a>(&'a self, position: usize, operand: End<'a>, len: usize, kernel: &Kernel) -> Option<Task<'a>> {
        let (scalar, own) = (device_scalar(self.device(), kernel)?, self.end(position, len));
        let (work, width, in_order) = (Work::Combine(kernel.op(), scalar), scalar.size(), self.overlaps_itself());
        let task = Task { work, width, ends: [operand, own], len, flag: 0, value: 0, in_order };
        (own.bits() | operand.bits()).is_multiple_of(width).then_some(task)
    }

    /// Combines packed elements on the host into the stream from `position` on. The stream's elements are the left
    /// operands, unless `from_left`.
    ///
    /// # Panics
    /// If the bytes are not whole elements.
    pub fn combine_bytes(&self, position: usize, operand: &[u8], kernel: &Kernel, from_left: bool) -> Result {
        assert!(operand.len().is_multiple_of(kernel.unit()), "{} bytes are not whole elements", operand.len());
        let (device, step) = (self.device(), Self::STAGE - Self::STAGE % kernel.unit());
        let (mut lane, mut own) = (Lane::new(device), Vec::new());
        for (piece, position) in operand.chunks(step).zip((position..).step_by(step)) {
            let scratch = (lane.slot(0)?.scratch.handle, 0);
            if let Some(task) = self.combination(position, End::Packed(scratch, 0), piece.len(), kernel) {
                // SAFETY: the scratch has room for the piece, which is borrowed until the work is done.
                let started = unsafe {
                    let task = Task { flag: from_left.into(), ..task };
                    device.0.port.upload(piece.as_ptr(), scratch, piece.len()).and_then(|()| task.launch(device))
                };
                started.and(device.finish())?;
                continue;
            }
            own.resize(piece.len(), 0);
            self.download(position, &mut own)?;
            if from_left {
                kernel.accumulate_right(piece, &mut own)
            } else {
                kernel.accumulate(&mut own, piece)
            }
            self.upload(position, &own)?;
        }
        Ok(())
    }

    /// Like [`combine_bytes`](Self::combine_bytes), with `len` bytes from a position in a region that is apart from
    /// this one. On one device, integers of up to 64 bits and real numbers take one launch.
    pub fn combine(
        &self,
        position: usize,
        (operand, place): (&Self, usize),
        len: usize,
        kernel: &Kernel,
        from_left: bool,
    ) -> Result {
        assert!(len.is_multiple_of(kernel.unit()), "{len} bytes are not whole elements");
        let (device, task) = (self.device(), self.combination(position, operand.end(place, len), len, kernel));
        if let Some(task) = task.filter(|_| device == operand.device() && len > 0) {
            // SAFETY: both ends are on the device, and long enough.
            return unsafe { Task { flag: from_left.into(), ..task }.launch(device) }.and(device.finish());
        }
        let step = Self::STAGE - Self::STAGE % kernel.unit();
        let mut piece = vec![0; step.min(len)];
        (0..len).step_by(step).try_for_each(|done| {
            let piece = &mut piece[..step.min(len - done)];
            operand.download(place + done, piece)?;
            self.combine_bytes(position + done, piece, kernel, from_left)
        })
    }
}
