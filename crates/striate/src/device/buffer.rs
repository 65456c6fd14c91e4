//! Elements in a device's memory, and selections of them.

use std::fmt;
use std::marker::PhantomData;

use striate_engine::Buffer;
use striate_engine::device::{Device, Memory, Region};
use striate_layout::Layout;

use crate::error::ensure;
use crate::plain::{name, zeros};
use crate::sealed::Sealed;
use crate::{Data, DataMut, Plain, Result, Selection};

/// A flat buffer of elements on a device.
pub struct DeviceBuffer<T> {
    memory: Memory,
    element: PhantomData<T>,
}

impl<T: Plain> DeviceBuffer<T> {
    /// So many zeros.
    pub fn zeros(device: &Device, len: usize) -> Result<Self> {
        Self::from_memory(Memory::zeros(device, len.saturating_mul(size_of::<T>()))?)
    }

    /// A copy of a slice.
    pub fn from_slice(device: &Device, elements: &[T]) -> Result<Self> {
        let mut buffer = Self::zeros(device, elements.len())?;
        super::copy(elements, &mut buffer).map(|()| buffer)
    }

    /// The elements in some memory, such as [`Memory::from_opencl`] and [`Memory::from_cuda`] make of the program's own.
    pub fn from_memory(memory: Memory) -> Result<Self> {
        const { assert!(size_of::<T>() > 0, "elements cannot have a size of zero") };
        ensure!(memory.len().is_multiple_of(size_of::<T>()), Length, "{memory:?} are not whole {}s", name::<T>());
        Ok(Self { memory, element: PhantomData })
    }

    /// Its memory, to give to a kernel.
    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.memory.len() / size_of::<T>()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.memory.is_empty()
    }

    /// A copy on the host.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let mut elements = zeros(self.len())?;
        super::copy(self, &mut elements).map(|()| elements)
    }

    /// Some of the elements, as [`Data`]. A selection that leaves the buffer is refused.
    pub fn select(&self, selection: &Selection) -> Result<DeviceSelected<&Self>> {
        Ok(DeviceSelected { layout: selection.layout::<T>(self.len())?, buffer: self })
    }

    /// Some of the elements, as [`DataMut`].
    pub fn select_mut(&mut self, selection: &Selection) -> Result<DeviceSelected<&mut Self>> {
        Ok(DeviceSelected { layout: selection.layout::<T>(self.len())?, buffer: self })
    }

    /// Some of its bytes, in the engine's terms. They are checked to lie within it.
    pub(crate) fn part(&self, layout: Layout) -> Result<Buffer> {
        // SAFETY: the region keeps the memory alive, and the host has no reference into it that a race could break.
        Ok(unsafe { Buffer::on_device(Region::new(&self.memory, 0, layout)?) }?)
    }
}

impl<T: Plain> fmt::Debug for DeviceBuffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} on {:?}", self.len(), name::<T>(), self.memory.device())
    }
}

impl<T> Sealed for DeviceBuffer<T> {}

impl<T: Plain> Data for DeviceBuffer<T> {
    type Elem = T;

    unsafe fn buffer(&self) -> Result<Buffer> {
        self.part(self.byte_layout()?)
    }

    fn byte_layout(&self) -> Result<Layout> {
        Ok(Layout::run(self.memory.len())?)
    }
}

impl<T: Plain> DataMut for DeviceBuffer<T> {
    unsafe fn buffer_mut(&mut self) -> Result<Buffer> {
        self.part(self.byte_layout()?)
    }
}

/// A [`Selection`] of a [`DeviceBuffer`].
#[derive(Clone, Debug)]
pub struct DeviceSelected<B> {
    buffer: B,
    layout: Layout,
}

impl<B> Sealed for DeviceSelected<B> {}

macro_rules! readable {
    ($($buffer:ty),*) => {$(
        impl<T: Plain> Data for DeviceSelected<$buffer> {
            type Elem = T;

            unsafe fn buffer(&self) -> Result<Buffer> {
                self.buffer.part(self.layout.clone())
            }

            fn byte_layout(&self) -> Result<Layout> {
                Ok(self.layout.clone())
            }
        }
    )*};
}

readable!(&DeviceBuffer<T>, &mut DeviceBuffer<T>);

impl<T: Plain> DataMut for DeviceSelected<&mut DeviceBuffer<T>> {
    unsafe fn buffer_mut(&mut self) -> Result<Buffer> {
        self.buffer.part(self.layout.clone())
    }
}
