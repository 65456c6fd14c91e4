//! Data in the memory of OpenCL and CUDA devices.
//!
//! A [`DeviceBuffer`], and any [`Selection`](crate::Selection) of one, is [`Data`]: it goes wherever a slice does, and
//! the other end may be on the host. [`DeviceWindow`] and [`DeviceArray`] are a window and a distributed array whose
//! parts are on devices.
//!
//! ```no_run
//! # fn main() -> std::process::ExitCode { striate::run(2, |world| {
//! use striate::Selection;
//! use striate::device::DeviceBuffer;
//!
//! let mut grid = DeviceBuffer::from_slice(&world.device()?, &[world.rank() as f32; 100 * 100])?;
//! let column = |at| Selection::strided(at, &[(100, 100)]);
//! match world.rank() {
//!     0 => world.send(&grid.select(&column(98))?, 1, 0)?,
//!     _ => drop(world.receive_into(&mut grid.select_mut(&column(0))?, 0, 0)?),
//! }
//! # Ok(()) }) }
//! ```
//!
//! All work on a [`Device`] runs in order. So an operation sees what kernels that were launched before it have written,
//! and what it writes is in place when it completes.

mod buffer;
mod window;

pub use striate_engine::device::{
    Argument, Backend, Comparison, Device, Error, Footprint, Kernel, Launch, Limits, Listing, Memory, Refusal, Resource,
};

pub use self::buffer::{DeviceBuffer, DeviceSelected};
pub use self::window::DeviceWindow;
pub use crate::array::device::{DeviceArray, DeviceSlice};
use crate::collective::count;
use crate::error::ensure;
use crate::op::{self, Builtin, Min};
use crate::{Comm, Data, DataMut, ErrorKind, Plain, Result};

impl From<Error> for crate::Error {
    #[cold]
    fn from(cause: Error) -> Self {
        let kind = match cause {
            Error::Argument(_) => ErrorKind::Argument,
            Error::Bounds(_) => ErrorKind::Bounds,
            _ => ErrorKind::Device,
        };
        Self::new(kind, cause)
    }
}

/// Devices.
impl Comm {
    /// The device that `STRIATE_DEVICE` selects. Where several are alike, the ranks of the job take them in turn.
    pub fn device(&self) -> Result<Device> {
        Ok(Device::open(striate_engine::job().map_or(0, |job| job.rank as usize))?)
    }
}

fn check_lengths<T>(from: &striate_engine::Buffer, to: &striate_engine::Buffer) -> Result<()> {
    let (from, to) = (count::<T>(from), count::<T>(to));
    ensure!(from == to, Length, "the source has {from} elements, and the target {to}");
    Ok(())
}

/// Copies elements, wherever each end lies. Within one device that is one launch, from layout to layout.
pub fn copy<S: Data + ?Sized>(from: &S, to: &mut (impl DataMut<Elem = S::Elem> + ?Sized)) -> Result<()> {
    // SAFETY: both are borrowed until the copy is complete.
    let (from, to) = unsafe { (from.buffer()?, to.buffer_mut()?) };
    check_lengths::<S::Elem>(&from, &to).map(|()| from.copy_to(&to))
}

/// Sets each element of a `target` on a device to `target op operand`, with the bits that the host would give.
pub fn combine<D: DataMut + ?Sized>(
    target: &mut D,
    operand: &(impl Data<Elem = D::Elem> + ?Sized),
    op: impl Builtin<D::Elem>,
) -> Result<()> {
    // SAFETY: both are borrowed until the work is complete.
    let (target, operand, kernel) = unsafe { (target.buffer_mut()?, operand.buffer()?, op::kernel(&op)) };
    check_lengths::<D::Elem>(&operand, &target)?;
    ensure!(target.is_empty() || target.region().is_some(), Argument, "the target is not on a device");
    Ok(match (target.region(), operand.region()) {
        (Some((region, at)), Some(operand)) => region.combine(at, operand, target.len(), &kernel, false),
        (Some((region, at)), None) => region.combine_bytes(at, &operand.to_vec()?, &kernel, false),
        (None, _) => Ok(()),
    }?)
}

/// The position of the first of some elements on a device that stands to `value` as the comparison says.
///
/// Work items stop once a match is known before their own place, and none waits for another.
pub fn find<D: Data + ?Sized>(data: &D, comparison: Comparison, value: D::Elem) -> Result<Option<usize>>
where
    Min: Builtin<D::Elem>,
{
    // SAFETY: the data is borrowed until the search has ended.
    search(&unsafe { data.buffer()? }, comparison, value)
}

/// [`find`] in all of a buffer's region.
pub(crate) fn search<T: Plain>(
    buffer: &striate_engine::Buffer,
    comparison: Comparison,
    value: T,
) -> Result<Option<usize>>
where
    Min: Builtin<T>,
{
    ensure!(buffer.is_empty() || buffer.region().is_some(), Argument, "the data is not on a device");
    // SAFETY: a type that has a builtin order is a number, which has no padding.
    let bytes = unsafe { std::slice::from_raw_parts(std::ptr::from_ref(&value).cast(), size_of::<T>()) };
    let scalar = op::kernel::<T, _>(&Min).scalar();
    Ok(buffer.region().map_or(Ok(None), |(region, _)| region.find(scalar, comparison, bytes))?)
}
