//! Buffers on a device: the library's, the program's, and other processes'.

use std::ffi::c_void;
use std::fmt;
use std::sync::Arc;

use crate::check::check_allocation;
use crate::device::{Native, Port};
use crate::driver::Handle;
use crate::{Device, Error, Result, Ticket, cuda};

#[derive(Clone, Copy, PartialEq)]
enum Tenure {
    Allocated,
    /// One of several references to an OpenCL buffer.
    Shared,
    Borrowed,
    Imported,
}

/// A buffer that does not keep its [`Device`] alive.
pub(crate) struct Block {
    port: Arc<Port>,
    pub handle: Handle,
    pub len: usize,
    /// A number that is aligned no better than the first byte is.
    pub bits: usize,
    tenure: Tenure,
}

impl Block {
    /// A buffer with any contents.
    pub fn new(port: &Arc<Port>, len: usize) -> Result<Self> {
        check_allocation(&port.description.limits, len).map_err(Error::Refused)?;
        // Neither back end has empty buffers.
        Ok(Self { port: port.clone(), handle: port.allocate(len.max(1))?, len, bits: 0, tenure: Tenure::Allocated })
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: the handle is this value's, and was got in the way that its tenure says.
        unsafe {
            match (self.tenure, &self.port.native) {
                (Tenure::Borrowed, _) => {}
                (Tenure::Imported, Native::Cuda(stream)) => stream.close(self.handle),
                _ => self.port.free(self.handle),
            }
        }
    }
}

/// A buffer on a device. Clones name the same bytes.
#[derive(Clone)]
pub struct Memory {
    pub(crate) device: Device,
    pub(crate) block: Arc<Block>,
}

fn needs(backend: &str, device: &Device) -> Error {
    Error::Argument(format!("the memory needs a device on {backend}, which {device:?} is not"))
}

impl Memory {
    fn foreign(device: &Device, handle: Handle, len: usize, bits: usize, tenure: Tenure) -> Self {
        let block = Arc::new(Block { port: device.0.port.clone(), handle, len, bits, tenure });
        Self { device: device.clone(), block }
    }

    /// `len` zeros.
    pub fn zeros(device: &Device, len: usize) -> Result<Self> {
        let block = Arc::new(Block::new(&device.0.port, len)?);
        // SAFETY: the buffer is new, and has at least that many bytes.
        unsafe { device.0.port.zero(block.handle, len.max(1))? };
        // A driver may find that it has no room only now.
        device.finish().map(|()| Self { device: device.clone(), block })
    }

    /// The program's own OpenCL buffer. This keeps a reference to it.
    ///
    /// # Safety
    /// `buffer` is a live `cl_mem`.
    pub unsafe fn from_opencl(device: &Device, buffer: *mut c_void) -> Result<Self> {
        let Native::OpenCl(queue) = &device.0.port.native else { return Err(needs("OpenCL", device)) };
        let handle = buffer.expose_provenance();
        // SAFETY: the caller's promise.
        let (len, host_address) = unsafe { queue.share(handle)? };
        // A processor uses the program's own memory where it lies, however that is aligned.
        Ok(Self::foreign(device, handle, len, host_address, Tenure::Shared))
    }

    /// `len` bytes of the program's own CUDA memory, on the device that has them.
    ///
    /// # Safety
    /// They are not freed while this value, or any made from it, is in use.
    pub unsafe fn from_cuda(address: usize, len: usize) -> Result<Self> {
        let absent = || Error::Argument(format!("{address:#x} is not an address of CUDA device memory"));
        // SAFETY: the caller's promise.
        let found = if cuda::is_loaded() { unsafe { Self::of_cuda_allocation(address)? } } else { None };
        let (all, offset) = found.ok_or_else(absent)?;
        match all.len() - offset {
            left if left < len => Err(Error::Bounds(format!("{len} bytes at {address:#x} are asked for, of {left}"))),
            _ => Ok(Self::foreign(&all.device, address, len, address, Tenure::Borrowed)),
        }
    }

    /// The CUDA allocation that holds an address, and the offset there.
    ///
    /// # Safety
    /// As for [`from_cuda`](Self::from_cuda).
    pub(crate) unsafe fn of_cuda_allocation(address: usize) -> Result<Option<(Self, usize)>> {
        let Some((context, first, len)) = cuda::allocation(address)? else { return Ok(None) };
        // SAFETY: a context lives as long as its memory.
        let device = unsafe { Device::of_context(context)? };
        Ok(Some((Self::foreign(&device, first, len, first, Tenure::Borrowed), address - first)))
    }

    /// What lets other processes of the host [`import`](Self::import) CUDA memory that [`zeros`](Self::zeros) made.
    pub fn export(&self) -> Result<Ticket> {
        match &self.device.0.port.native {
            // SAFETY: the handle is the start of a live allocation.
            Native::Cuda(stream) if self.block.tenure == Tenure::Allocated => unsafe {
                stream.export(self.block.handle)
            },
            _ => Err(Error::Argument("only CUDA memory that the library has allocated can be exported".into())),
        }
    }

    /// Another process's memory.
    ///
    /// # Safety
    /// The ticket is for at least `len` bytes, which their owner does not free while they are in use here.
    pub unsafe fn import(device: &Device, ticket: Ticket, len: usize) -> Result<Self> {
        let Native::Cuda(stream) = &device.0.port.native else { return Err(needs("CUDA", device)) };
        stream.import(ticket).map(|first| Self::foreign(device, first, len, first, Tenure::Imported))
    }

    /// The device that it is on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The length in bytes.
    pub fn len(&self) -> usize {
        self.block.len
    }

    /// Whether it has no bytes.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Its `cl_mem`, or its address in CUDA.
    pub fn handle(&self) -> *mut c_void {
        std::ptr::with_exposed_provenance_mut(self.block.handle)
    }
}

impl fmt::Debug for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes on {:?}", self.len(), self.device)
    }
}
