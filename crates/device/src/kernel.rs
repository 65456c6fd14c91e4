//! Compiled kernels, the library's and the program's, and their checked launches.

use std::ffi::c_void;
use std::fmt;
use std::sync::{Arc, Mutex};

use crate::device::Port;
use crate::driver::{Handle, Raw};
use crate::generate::{self, Class};
use crate::{Device, Error, Footprint, Launch, Memory, Result, check, hold};

/// An argument of a [`Kernel`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Argument<'a> {
    /// A pointer to global memory.
    Global(&'a Memory),
    /// In OpenCL, a pointer to constant memory.
    Constant(&'a Memory),
    /// So many bytes of local memory: in OpenCL a pointer to them, and in CUDA dynamic shared memory.
    Local(usize),
    /// The bytes of a value, which may be the handle of an image or a sampler.
    Value(&'a [u8]),
}

/// A kernel that has been compiled for a device.
pub struct Kernel {
    port: Arc<Port>,
    program: Handle,
    /// OpenCL keeps the arguments in the kernel, so one thread launches it at a time.
    handle: Mutex<Handle>,
    footprint: Footprint,
}

impl Device {
    /// Compiles a kernel in the back end's own language: OpenCL C, or CUDA C++ with `extern "C"`.
    ///
    /// After [`prelude`](Self::prelude), a source can serve both.
    pub fn compile(&self, source: &str, name: &str) -> Result<Kernel> {
        let port = self.0.port.clone();
        let (program, handle) = port.compile(source, name)?;
        let mut kernel = Kernel { port, program, handle: handle.into(), footprint: Footprint::default() };
        // SAFETY: the kernel is live.
        kernel.footprint = Footprint { name: name.into(), ..unsafe { kernel.port.footprint(handle)? } };
        Ok(kernel)
    }

    /// Definitions that hide the differences between the two languages.
    ///
    /// | name | meaning |
    /// |---|---|
    /// | `KERNEL`, `FUNCTION` | go before a kernel, and before a function that one calls |
    /// | `GLOBAL` | goes before the type that a pointer to global memory points to |
    /// | `ITEM`, `ITEMS` | the work item's index along side 0, and how many there are |
    /// | `u8` to `u64`, `i8` to `i64` | integers |
    pub fn prelude(&self) -> &'static str {
        generate::prelude(self.backend())
    }

    /// Checks a launch of a kernel that the program has compiled itself.
    ///
    /// # Safety
    /// `kernel` is a live `cl_kernel` or `CUfunction` of this device's context.
    pub unsafe fn check(&self, kernel: *mut c_void, launch: &Launch) -> Result {
        // SAFETY: the caller's promise.
        let footprint = unsafe { self.0.port.footprint(kernel.expose_provenance())? };
        check(self.limits(), &footprint, launch).map_err(Error::Refused)
    }

    /// The kernel for a class of work, which is compiled on first use.
    pub(crate) fn generated(&self, class: &Class) -> Result<Arc<Kernel>> {
        if let Some(kernel) = hold(&self.0.kernels).get(class) {
            return Ok(kernel.clone());
        }
        let kernel = Arc::new(self.compile(&class.source(self.backend()), generate::NAME)?);
        Ok(hold(&self.0.kernels).entry(class.clone()).or_insert(kernel).clone())
    }
}

impl Kernel {
    /// What it needs whatever its launch, and what it allows.
    pub fn footprint(&self) -> &Footprint {
        &self.footprint
    }

    /// Checks a launch, and does not make it.
    pub fn check(&self, launch: &Launch) -> Result {
        check(&self.port.description.limits, &self.footprint, launch).map_err(Error::Refused)
    }

    /// Checks a launch of so many groups of so many work items, and adds it to the device's queue.
    ///
    /// # Safety
    /// The arguments are those that the kernel declares, and it stays within their memory.
    pub unsafe fn launch(&self, groups: [usize; 3], group: [usize; 3], arguments: &[Argument]) -> Result {
        let (mut launch, mut raw) = (Launch { groups, group, ..Launch::default() }, Vec::new());
        for argument in arguments {
            raw.push(match *argument {
                Argument::Global(memory) | Argument::Constant(memory) => {
                    if !Arc::ptr_eq(&memory.device.0.port, &self.port) {
                        return Err(Error::Argument(format!("{memory:?} belong to another queue than {self:?}")));
                    }
                    launch.allocation_bytes = launch.allocation_bytes.max(memory.len());
                    Raw::Buffer(memory.block.handle)
                }
                Argument::Local(len) => Raw::Local(len),
                Argument::Value(bytes) => Raw::Bytes(bytes),
            });
            if let Argument::Constant(memory) = argument {
                launch.constant_bytes = launch.constant_bytes.max(memory.len());
                launch.constant_arguments += 1;
            }
        }
        let launch = with_arguments(launch, &raw);
        self.check(&launch)?;
        // SAFETY: the caller's promise.
        unsafe { self.enqueue(&launch, &raw) }
    }

    /// Launches a generated kernel, which does all its work with any number of items, in a shape that fits.
    ///
    /// # Safety
    /// As for [`launch`](Self::launch).
    pub(crate) unsafe fn launch_to_fit(&self, groups: usize, group: usize, arguments: &[Raw]) -> Result {
        let mut launch = with_arguments(Launch::linear(groups, group), arguments);
        while let Err(refusal) = check(&self.port.description.limits, &self.footprint, &launch) {
            match refusal.fits.filter(|fits| (fits.groups, fits.group) != (launch.groups, launch.group)) {
                Some(fits) => launch = fits,
                None => return Err(Error::Refused(refusal)),
            }
        }
        // SAFETY: the caller's promise.
        unsafe { self.enqueue(&launch, arguments) }
    }

    unsafe fn enqueue(&self, launch: &Launch, arguments: &[Raw]) -> Result {
        if launch.groups.contains(&0) {
            return Ok(());
        }
        let (handle, group) = (hold(&self.handle), launch.group.map(|side| side.max(1)));
        // SAFETY: the caller vouches for the arguments, and the lock keeps other launches of the kernel away.
        unsafe { self.port.launch(*handle, launch.groups, group, arguments) }
    }
}

fn with_arguments(mut launch: Launch, arguments: &[Raw]) -> Launch {
    for argument in arguments {
        launch.argument_bytes += if let Raw::Bytes(bytes) = argument { bytes.len() } else { size_of::<Handle>() };
        if let Raw::Local(len) = argument {
            launch.local_bytes = launch.local_bytes.saturating_add(*len);
        }
    }
    launch
}

impl Drop for Kernel {
    fn drop(&mut self) {
        // SAFETY: both are this value's.
        unsafe { self.port.discard(self.program, *hold(&self.handle)) }
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` on {}", self.footprint.name, self.port.description.name)
    }
}
