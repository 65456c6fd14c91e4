//! The distributed array whose parts are on devices.

use std::array::from_fn;
use std::ops::ControlFlow;

use striate_distribution::{Storage, View};
use striate_engine::{Buffer, Exchange};
use striate_layout::Layout;
use striate_reduce::Op;

use super::halo::plan_halos;
use super::{Axis, DistArray, Geometry, Global, Map, Section, Slice, SliceMut, Stencil};
use crate::comm::{agree, digest};
use crate::device::{Comparison, Device, DeviceBuffer, search};
use crate::error::ensure;
use crate::op::{Builtin, Min};
use crate::routes::{Routes, Side, TAG, within};
use crate::{Comm, Error, ErrorKind, Plain, Result};

/// Like a [`DistArray`], with each rank's part in a [`DeviceBuffer`] for kernels to work on. Dropping it is not
/// collective.
///
/// Elements go between it and other arrays, on devices or on the host, however each is distributed.
#[derive(Debug)]
pub struct DeviceArray<T: Plain, const N: usize> {
    part: DeviceBuffer<T>,
    /// Carries the array's own messages.
    private: Comm,
    axes: [Axis; N],
    geometry: Geometry,
    /// For each stencil, made on first use.
    halos: [Option<Routes>; 2],
}

/// A section of a [`DeviceArray`], for reading. Making one involves no other rank.
#[derive(Clone, Debug)]
pub struct DeviceSlice<'a, T: Plain, const N: usize> {
    array: &'a DeviceArray<T, N>,
    view: View,
}

/// Gives some bytes of a rank's part.
type Bytes<'a> = &'a dyn Fn(&Layout) -> Result<Buffer>;

/// One end of an assignment: its elements, and where this rank keeps them.
struct End<'a> {
    comm: &'a Comm,
    view: &'a View,
    storage: Storage,
    bytes: Bytes<'a>,
}

fn exchange(comm: &Comm, routes: &Routes, bytes: [Bytes; 2]) -> Result<()> {
    let buffers = |side: &Side, end: usize| -> Result<Vec<_>> {
        side.iter().map(|(rank, layout)| Ok((*rank, bytes[end](layout)?))).collect()
    };
    let (sends, receives) = (buffers(&routes.sends, 0)?, buffers(&routes.receives, 1)?);
    Ok(comm.engine().exchange(&Exchange { sends: &sends, receives: &receives, tag: TAG, piece: None })?)
}

fn assign(target: End, source: End) -> Result<()> {
    let (comm, to, from) = (target.comm, target.view.shape(), source.view.shape());
    comm.check_same_ranks(source.comm)?;
    agree(comm.engine(), "assign", [digest(source.view), digest(target.view)])?;
    ensure!(to == from, Length, "a slice of shape {from:?} cannot be assigned to one of shape {to:?}");
    let routes = Routes::between(comm, (source.view, &source.storage), (target.view, &target.storage))?;
    exchange(comm, &routes, [source.bytes, target.bytes])
}

impl<T: Plain, const N: usize> DeviceArray<T, N> {
    /// An array of zeros, with this rank's part on `device`. Collective.
    pub fn zeros(comm: &Comm, device: &Device, axes: [Axis; N]) -> Result<Self> {
        const { assert!(N > 0, "an array has at least one axis") };
        agree(comm.engine(), "DeviceArray::zeros", [digest(T::SIGNATURE), digest(axes)])?;
        let geometry = Geometry::new(&axes, comm.size(), size_of::<T>())?;
        let part = comm.share_outcome(DeviceBuffer::zeros(device, geometry.padded(comm.rank()).iter().product()))?;
        Ok(Self { part, private: comm.duplicate()?, axes, geometry, halos: [None, None] })
    }

    /// A copy of an array on the host, with its axes and its halos. Collective.
    pub fn from_host(array: &DistArray<T, N>, device: &Device) -> Result<Self> {
        let mut copy = Self::zeros(array.comm(), device, array.axes)?;
        crate::device::copy(array.as_slice(), &mut copy.part).map(|()| copy)
    }

    /// A copy on the host, with the same axes and halos. Collective.
    pub fn to_host(&self) -> Result<DistArray<T, N>> {
        let mut copy = DistArray::zeros(&self.private.duplicate()?, self.axes)?;
        crate::device::copy(&self.part, copy.as_slice_mut()).map(|()| copy)
    }

    /// The axes that it was made with, which make another like it.
    pub fn axes(&self) -> [Axis; N] {
        self.axes
    }

    /// The shape of this rank's part, without its halos.
    pub fn local_shape(&self) -> [usize; N] {
        let shape = self.geometry.whole.local_shape(self.private.rank());
        from_fn(|axis| shape[axis])
    }

    /// This rank's part with its halos, in row-major order.
    pub fn part(&self) -> &DeviceBuffer<T> {
        &self.part
    }

    /// The whole array as a slice.
    pub fn view(&self) -> DeviceSlice<'_, T, N> {
        DeviceSlice { array: self, view: self.geometry.whole.clone() }
    }

    /// A section, such as `2..9` or `section![.., 0..8;-2]`.
    pub fn slice(&self, section: impl Into<Section>) -> Result<DeviceSlice<'_, T, N>> {
        Ok(DeviceSlice { array: self, view: section.into().of(&self.geometry.whole, &self.lower())? })
    }

    fn lower(&self) -> [isize; N] {
        Map::new(&self.geometry, &self.axes).lower
    }

    /// Copies an array or a slice on devices to a section of the same shape, such as `..` for all. Collective.
    pub fn assign<'a, const M: usize>(
        &mut self,
        section: impl Into<Section>,
        source: impl Into<DeviceSlice<'a, T, M>>,
    ) -> Result<()> {
        let source = source.into();
        self.slice(section)?.as_end(|target| source.as_end(|source| assign(target, source)))
    }

    /// Like [`assign`](Self::assign), from an array or a slice on the host.
    pub fn upload<'a, const M: usize>(
        &mut self,
        section: impl Into<Section>,
        source: impl Into<Slice<'a, T, M>>,
    ) -> Result<()> {
        let Slice { array, view } = &source.into();
        // SAFETY: the array is borrowed until the assignment, which only reads it, has ended.
        let bytes = &|layout: &Layout| Ok(unsafe { within(array.as_slice(), layout) });
        let source = End { comm: &array.private, view, storage: array.storage(), bytes };
        self.slice(section)?.as_end(|target| assign(target, source))
    }

    /// See [`DistArray::exchange_halos`]. Each neighbour's share is packed and unpacked on the device.
    pub fn exchange_halos(&mut self, stencil: Stencil) -> Result<()> {
        let routes = match &mut self.halos[stencil as usize] {
            Some(routes) => routes,
            none => none.insert(plan_halos(&self.private, &self.geometry, stencil)?),
        };
        let bytes = &|layout: &Layout| self.part.part(layout.clone());
        exchange(&self.private, routes, [bytes, bytes])
    }
}

impl<T: Plain, const N: usize> DeviceSlice<'_, T, N> {
    fn storage(&self) -> Storage {
        self.array.geometry.storage(self.array.private.rank())
    }

    fn as_end(&self, body: impl FnOnce(End) -> Result<()>) -> Result<()> {
        let bytes = &|layout: &Layout| self.array.part.part(layout.clone());
        body(End { comm: &self.array.private, view: &self.view, storage: self.storage(), bytes })
    }

    /// The length of each axis.
    pub fn shape(&self) -> Vec<usize> {
        self.view.shape()
    }

    /// The slice with its axes in the opposite order.
    #[must_use]
    pub fn t(self) -> Self {
        Self { view: self.view.transposed(), ..self }
    }

    /// The slice whose axis `i` is this one's axis `order[i]`.
    pub fn permuted(self, order: &[usize]) -> Result<Self> {
        let axes = self.view.shown().len();
        let wrong = || Error::new(ErrorKind::Argument, format_args!("{order:?} is no order of {axes} axes"));
        Ok(Self { view: self.view.permuted(order).ok_or_else(wrong)?, ..self })
    }

    /// Copies it to an array or a slice of the same shape on the host. Collective.
    pub fn download<'a, const M: usize>(&self, target: impl Into<SliceMut<'a, T, M>>) -> Result<()> {
        let SliceMut { array, view } = target.into();
        let elements = std::ptr::from_mut(array.as_slice_mut());
        // SAFETY: the array is exclusively borrowed until the assignment has ended.
        let bytes = &|layout: &Layout| Ok(unsafe { within(elements, layout) });
        self.as_end(|source| assign(End { comm: &array.private, view: &view, storage: array.storage(), bytes }, source))
    }

    /// The array's index of the slice's first element that stands to `value` as the comparison says, on every rank.
    /// Collective.
    pub fn find(&self, comparison: Comparison, value: T) -> Result<Option<Global<N>>>
    where
        Min: Builtin<T>,
    {
        let (comm, mut first) = (&self.array.private, [u64::MAX]);
        let own = self.array.part.part(self.view.layout(comm.rank(), &self.storage())?)?;
        if let Some(mut before) = search(&own, comparison, value)? {
            self.view.for_each_row(comm.rank(), |row| {
                if before < row.len {
                    first[0] = (row.position + before * row.pace) as u64;
                    return ControlFlow::Break(());
                }
                before -= row.len;
                ControlFlow::Continue(())
            });
        }
        comm.engine().allreduce_words(&mut first, Op::Min)?;
        let (index, lower) = ((first[0] != u64::MAX).then(|| self.view.index(first[0] as usize)), self.array.lower());
        Ok(index.map(|index| Global(from_fn(|axis| lower[axis] + index[axis] as isize))))
    }
}

impl<'a, T: Plain, const N: usize> From<&'a DeviceArray<T, N>> for DeviceSlice<'a, T, N> {
    fn from(array: &'a DeviceArray<T, N>) -> Self {
        array.view()
    }
}
