//! A device with its queue, and what is kept for it: kernels, tables and staging memory.

use std::ffi::c_void;
use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;

use crate::driver::{Driver, Handle};
use crate::generate::Class;
use crate::region::Studies;
use crate::stage::Pool;
use crate::{Error, Kernel, Limits, Result, cuda, hold, opencl};

/// So many devices keep their kernels while nothing uses them.
const REMEMBERED: usize = 16;

/// The interface through which a device is reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Backend {
    /// CUDA's driver interface, with NVRTC.
    Cuda,
    /// OpenCL 1.2 or later.
    OpenCl,
}

/// How a generated kernel deals out its words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Traversal {
    /// Neighbouring work items take neighbouring words, so that a GPU joins their accesses.
    Words,
    /// A work item takes a long span, and finds its place once for each row, as suits a processor.
    Spans,
}

/// A device as [`Backend::devices`] lists it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Listing {
    /// What selects it, such as `opencl:0`.
    pub selector: String,
    /// The driver's name for it.
    pub name: String,
    /// What it allows.
    pub limits: Limits,
}

pub(crate) struct Description {
    pub backend: Backend,
    pub name: String,
    pub limits: Limits,
    pub traversal: Traversal,
    /// Whether it adds and multiplies `f32`, and `f64`, to the same bits as the host.
    pub exact_floats: [bool; 2],
}

pub(crate) enum Native {
    OpenCl(opencl::Queue),
    Cuda(cuda::Stream),
}

/// A queue and what is known of its device. Buffers and kernels hold this, so that a device can keep them in turn.
pub(crate) struct Port {
    pub native: Native,
    pub description: Description,
}

impl Deref for Port {
    type Target = dyn Driver;

    fn deref(&self) -> &Self::Target {
        match &self.native {
            Native::OpenCl(queue) => queue,
            Native::Cuda(stream) => stream,
        }
    }
}

pub(crate) struct Inner {
    pub port: Arc<Port>,
    pub traversal: Traversal,
    pub kernels: Mutex<FxHashMap<Class, Arc<Kernel>>>,
    pub studies: Mutex<Studies>,
    pub pool: Mutex<Pool>,
}

/// An OpenCL queue, or a CUDA context with a stream. All work on it runs in order. Cheap to clone.
#[derive(Clone)]
pub struct Device(pub(crate) Arc<Inner>);

#[derive(Clone, Copy, PartialEq)]
enum Identity {
    OpenClDevice(Handle),
    OpenClQueue(Handle),
    CudaContext(Handle, u64),
}

impl Backend {
    /// Both, in the order in which a default device is looked for.
    pub const ALL: [Self; 2] = [Self::Cuda, Self::OpenCl];

    /// `cuda` or `opencl`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Cuda => "cuda",
            Self::OpenCl => "opencl",
        }
    }

    /// Its devices, or why there are none. It opens none of them.
    pub fn devices(self) -> Result<Vec<Listing>> {
        let all: Result<Vec<_>> = match self {
            Self::Cuda => cuda::devices()?.into_iter().map(cuda::describe).collect(),
            Self::OpenCl => opencl::devices()?.iter().copied().map(opencl::describe).collect(),
        };
        let listing = |(index, Description { name, limits, .. })| Listing {
            selector: format!("{}:{index}", self.name()),
            name,
            limits,
        };
        Ok(all?.into_iter().enumerate().map(listing).collect())
    }

    /// The device at `index`, or else the one whose turn it is.
    fn open(self, index: Option<usize>, turn: usize) -> Result<Device> {
        let pick = |count: usize| {
            let absent = || Error::Absent(format!("there is no {}:{} among {count}", self.name(), index.unwrap_or(0)));
            Some(index.unwrap_or(turn % count)).filter(|&index| index < count).ok_or_else(absent)
        };
        match self {
            Self::Cuda => {
                let devices = cuda::devices()?;
                // SAFETY: a primary context is kept for good.
                unsafe { Device::of_context(cuda::primary_context(devices[pick(devices.len())?])?) }
            }
            Self::OpenCl => {
                // Turns are taken only among devices like the first, so that no rank gets the processor beside a GPU.
                let devices = opencl::devices()?;
                let name = |&device| opencl::describe(device).map(|description| description.name).ok();
                let alike = devices.iter().take_while(|device| name(device) == name(&devices[0])).count();
                let device = devices[pick(if index.is_some() { devices.len() } else { alike })?];
                Device::known(Identity::OpenClDevice(device), || opencl::Queue::open(device).map(Native::OpenCl))
            }
        }
    }
}

impl Device {
    fn new(port: Arc<Port>, traversal: Traversal) -> Self {
        let (kernels, studies, pool) = Default::default();
        Self(Arc::new(Inner { port, traversal, kernels, studies, pool }))
    }

    fn known(identity: Identity, open: impl FnOnce() -> Result<Native>) -> Result<Self> {
        static KNOWN: Mutex<Vec<(Identity, Device)>> = Mutex::new(Vec::new());
        let mut known = hold(&KNOWN);
        let is_it = |(other, device): &&(Identity, Self)| {
            *other == identity || identity == Identity::OpenClQueue(device.0.port.queue())
        };
        if let Some((_, device)) = known.iter().find(is_it) {
            return Ok(device.clone());
        }
        let native = open()?;
        let description = match &native {
            Native::OpenCl(queue) => opencl::describe(queue.device)?,
            Native::Cuda(stream) => cuda::describe(stream.device)?,
        };
        // A CUDA context may be gone, so what was made in it is never given back.
        let is_idle = |(identity, device): &(Identity, Self)| {
            matches!(identity, Identity::OpenClQueue(_)) && Arc::strong_count(&device.0) == 1
        };
        if let Some(idle) = known.iter().position(is_idle).filter(|_| known.len() >= REMEMBERED) {
            known.remove(idle);
        }
        let traversal = description.traversal;
        let device = Self::new(Arc::new(Port { native, description }), traversal);
        known.push((identity, device.clone()));
        Ok(device)
    }

    /// The device that a selector names: `cuda` or `opencl`, and after a colon perhaps a number. An empty one means
    /// CUDA if that has a device, and else OpenCL. With no number, `turn` chooses among the devices, round and round.
    ///
    /// Opening a device again gives the same queue.
    pub fn select(selector: &str, turn: usize) -> Result<Self> {
        let wrong =
            || Error::Argument(format!("{selector:?} names no device; write cuda, opencl, or such as opencl:1"));
        let (name, index) = selector.split_once(':').map_or((selector, None), |(name, index)| (name, Some(index)));
        let index = index.map(|index| index.trim().parse().map_err(|_| wrong())).transpose()?;
        if selector.trim().is_empty() {
            let neither = |one, other| Error::Absent(format!("there is no device: {one}; {other}"));
            let opencl = |cause| Backend::OpenCl.open(None, turn).map_err(|other| neither(cause, other));
            return Backend::Cuda.open(None, turn).or_else(opencl);
        }
        let backend = Backend::ALL.into_iter().find(|backend| backend.name().eq_ignore_ascii_case(name.trim()));
        backend.ok_or_else(wrong)?.open(index, turn)
    }

    /// The device that `STRIATE_DEVICE` [selects](Self::select).
    pub fn open(turn: usize) -> Result<Self> {
        let selector = std::env::var_os("STRIATE_DEVICE").unwrap_or_default();
        Self::select(&selector.to_string_lossy(), turn).map_err(|error| match error {
            Error::Argument(cause) => Error::Argument(format!("STRIATE_DEVICE = {cause}")),
            other => other,
        })
    }

    /// The program's own queue, which must run in order. This keeps a reference to it.
    ///
    /// # Safety
    /// `queue` is a live `cl_command_queue`.
    pub unsafe fn from_opencl(queue: *mut c_void) -> Result<Self> {
        let queue = queue.expose_provenance();
        // SAFETY: the caller's promise.
        Self::known(Identity::OpenClQueue(queue), || unsafe { opencl::Queue::adopt(queue) }.map(Native::OpenCl))
    }

    /// The calling thread's CUDA context.
    ///
    /// # Safety
    /// The context outlives all use of the device.
    pub unsafe fn from_cuda() -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { Self::of_context(cuda::current_context()?) }
    }

    /// # Safety
    /// As for [`from_cuda`](Self::from_cuda).
    pub(crate) unsafe fn of_context(context: Handle) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe {
            let identity = Identity::CudaContext(context, cuda::context_id(context));
            Self::known(identity, || cuda::Stream::open(context).map(Native::Cuda))
        }
    }

    /// The same queue, with kernels that deal out their words in another way than the kind of device suggests.
    #[must_use]
    pub fn traversing(&self, traversal: Traversal) -> Self {
        Self::new(self.0.port.clone(), traversal)
    }

    /// The interface through which it is reached.
    pub fn backend(&self) -> Backend {
        self.0.port.description.backend
    }

    /// The driver's name for it.
    pub fn name(&self) -> &str {
        &self.0.port.description.name
    }

    /// What it allows.
    pub fn limits(&self) -> &Limits {
        &self.0.port.description.limits
    }

    /// Its `cl_command_queue` or `CUstream`.
    pub fn queue(&self) -> *mut c_void {
        std::ptr::with_exposed_provenance_mut(self.0.port.queue())
    }

    /// How many kernels have been generated and compiled for it.
    pub fn generated_kernels(&self) -> usize {
        hold(&self.0.kernels).len()
    }

    /// Waits for all its work so far.
    pub fn finish(&self) -> Result {
        self.0.port.finish()
    }

    /// Makes its later work wait for what another queue or stream holds now. The host does not wait.
    ///
    /// # Safety
    /// `queue` is a live `cl_command_queue` or `CUstream` of the same context.
    pub unsafe fn follow(&self, queue: *mut c_void) -> Result {
        // SAFETY: the caller's promise.
        unsafe { self.0.port.follow(queue.expose_provenance()) }
    }
}

/// Devices are equal if they have one queue.
impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0.port, &other.0.port)
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.name(), self.backend().name())
    }
}
