//! A window whose parts are on devices.

use std::fmt;

use striate_engine::device::{Alias, Device};

use super::{DeviceBuffer, DeviceSelected};
use crate::{Comm, Plain, Remote, Result, Selection, Window};

/// Like a [`Window`], with each rank's part in a [`DeviceBuffer`]. Dropping it is not collective.
pub struct DeviceWindow<T> {
    /// Its addresses are the alias's, so it is never dereferenced, and is dropped first.
    window: Window<T>,
    _alias: Alias,
    part: DeviceBuffer<T>,
}

impl<T: Plain> DeviceWindow<T> {
    /// A window with `len` zeros on this rank's device. Collective; ranks may give different lengths.
    pub fn zeros(comm: &Comm, device: &Device, len: usize) -> Result<Self> {
        Self::new(comm, comm.share_outcome(DeviceBuffer::zeros(device, len))?)
    }

    /// A window over each rank's buffer. Collective.
    pub fn new(comm: &Comm, part: DeviceBuffer<T>) -> Result<Self> {
        let alias = comm.share_outcome(Alias::new(part.memory()).map_err(Into::into))?;
        // SAFETY: the alias outlives the window, which stays private.
        let window = unsafe { Window::over(comm, alias.address(), part.len())? };
        Ok(Self { window, _alias: alias, part })
    }

    /// This rank's part.
    pub fn part(&self) -> &DeviceBuffer<T> {
        &self.part
    }

    /// Some elements of this rank's part, for writing.
    pub fn select_mut(&mut self, selection: &Selection) -> Result<DeviceSelected<&mut DeviceBuffer<T>>> {
        self.part.select_mut(selection)
    }

    /// See [`Window::access`]. The other end of each operation may be on the host or on a device.
    pub fn access<'env, R>(
        &mut self,
        body: impl for<'scope> FnOnce(Remote<'scope, 'env, T>) -> Result<R>,
    ) -> Result<R> {
        self.window.access(body)
    }
}

impl<T: Plain> fmt::Debug for DeviceWindow<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DeviceWindow").field("part", &self.part).finish_non_exhaustive()
    }
}
