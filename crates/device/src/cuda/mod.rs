//! The CUDA back end, on the driver's interface.

mod inquire;
mod nvrtc;
mod sys;

use std::ffi::c_int;

use smallvec::SmallVec;

pub(crate) use self::inquire::*;
pub use self::nvrtc::Nvrtc;
use self::sys::{Api, api};
use crate::driver::{Driver, Handle, Place, Raw};
use crate::library::terminated;
use crate::{Footprint, Result};

/// What lets another process of the host reach some CUDA memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct Ticket(pub [u8; 64]);

impl Default for Ticket {
    fn default() -> Self {
        Self([0; 64])
    }
}

/// A stream of the library's own. Like any that is made with no flags, it waits for the default stream, on which
/// programs leave copies and kernels unfinished.
pub(crate) struct Stream {
    api: &'static Api,
    pub device: c_int,
    context: Handle,
    stream: Handle,
}

impl Stream {
    /// # Safety
    /// The context is live for as long as the stream is used.
    pub unsafe fn open(context: Handle) -> Result<Self> {
        let api = api(0)?;
        let mut own = Self { api, device: 0, context, stream: 0 };
        // SAFETY: each call only stores through the pointer that it is given.
        unsafe {
            own.device = own.made("find a context's device", |device| (api.cuCtxGetDevice)(device))?;
            own.stream = own.made("make a stream", |stream| (api.cuStreamCreate)(stream, sys::STREAM_DEFAULT))?;
        }
        Ok(own)
    }

    /// Makes a call in the stream's context, whichever thread this is, and leaves the thread's own as it was.
    fn call(&self, action: &str, call: impl FnOnce() -> i32) -> Result {
        // SAFETY: the context is live, and what is popped is what was pushed.
        unsafe {
            self.api.status("enter a context", (self.api.cuCtxPushCurrent_v2)(self.context))?;
            let code = call();
            (self.api.cuCtxPopCurrent_v2)(&mut 0);
            self.api.status(action, code)
        }
    }

    fn made<T: Default>(&self, action: &str, make: impl FnOnce(*mut T) -> i32) -> Result<T> {
        let mut value = T::default();
        self.call(action, || make(&raw mut value)).map(|()| value)
    }

    /// # Safety
    /// `stream` is live.
    unsafe fn record(&self, stream: Handle) -> Result<Handle> {
        // SAFETY: the caller's promise, and the event is new.
        unsafe {
            let event =
                self.made("make an event", |event| (self.api.cuEventCreate)(event, sys::EVENT_DISABLE_TIMING))?;
            self.call("mark a stream", || (self.api.cuEventRecord)(event, stream)).map(|()| event)
        }
    }

    /// # Safety
    /// `buffer` is the start of a live allocation.
    pub unsafe fn export(&self, buffer: Handle) -> Result<Ticket> {
        // SAFETY: the caller's promise.
        self.made("share memory", |ticket| unsafe { (self.api.cuIpcGetMemHandle)(ticket, buffer) })
    }

    pub fn import(&self, ticket: Ticket) -> Result<Handle> {
        let flags = sys::IPC_MEM_LAZY_ENABLE_PEER_ACCESS;
        // SAFETY: the driver checks the ticket.
        self.made("map a peer's memory", |buffer| unsafe { (self.api.cuIpcOpenMemHandle_v2)(buffer, ticket, flags) })
    }

    /// # Safety
    /// `buffer` came from [`import`](Self::import), and is not used again.
    pub unsafe fn close(&self, buffer: Handle) {
        // SAFETY: the caller's promise.
        let _ = self.finish().and(self.call("unmap memory", || unsafe { (self.api.cuIpcCloseMemHandle)(buffer) }));
    }
}

impl Driver for Stream {
    fn queue(&self) -> Handle {
        self.stream
    }

    fn allocate(&self, len: usize) -> Result<Handle> {
        // SAFETY: it only stores the address.
        self.made("allocate memory", |buffer| unsafe { (self.api.cuMemAlloc_v2)(buffer, len) })
    }

    unsafe fn free(&self, buffer: Handle) {
        // SAFETY: the trait's contract, and the work that uses the buffer is done.
        let _ = self.finish().and(self.call("free memory", || unsafe { (self.api.cuMemFree_v2)(buffer) }));
    }

    fn pin(&self, len: usize) -> Result<(Handle, *mut u8)> {
        // SAFETY: it only stores the address.
        self.made("pin memory", |first| unsafe { (self.api.cuMemHostAlloc)(first, len, 0) }).map(|first| (0, first))
    }

    unsafe fn unpin(&self, _: Handle, first: *mut u8) {
        // SAFETY: the trait's contract, and the work that uses the memory is done.
        let _ = self.finish().and(self.call("free memory", || unsafe { (self.api.cuMemFreeHost)(first) }));
    }

    unsafe fn zero(&self, buffer: Handle, len: usize) -> Result {
        // SAFETY: the trait's contract.
        self.call("clear memory", || unsafe { (self.api.cuMemsetD8Async)(buffer, 0, len, self.stream) })
    }

    unsafe fn upload(&self, from: *const u8, (to, at): Place, len: usize) -> Result {
        // SAFETY: the trait's contract.
        self.call("copy to a device", || unsafe { (self.api.cuMemcpyHtoDAsync_v2)(to + at, from, len, self.stream) })
    }

    unsafe fn download(&self, (from, at): Place, to: *mut u8, len: usize) -> Result {
        // SAFETY: the trait's contract.
        self.call("copy from a device", || unsafe { (self.api.cuMemcpyDtoHAsync_v2)(to, from + at, len, self.stream) })
    }

    unsafe fn copy(&self, from: Place, to: Place, len: usize) -> Result {
        let (from, to) = (from.0 + from.1, to.0 + to.1);
        // SAFETY: the trait's contract.
        self.call("copy on a device", || unsafe { (self.api.cuMemcpyDtoDAsync_v2)(to, from, len, self.stream) })
    }

    fn mark(&self) -> Result<Handle> {
        // SAFETY: the stream is live.
        unsafe { self.record(self.stream) }
    }

    unsafe fn wait(&self, event: Handle) -> Result {
        // SAFETY: the trait's contract.
        self.call("finish its work", || unsafe {
            let code = (self.api.cuEventSynchronize)(event);
            (self.api.cuEventDestroy_v2)(event);
            code
        })
    }

    fn finish(&self) -> Result {
        // SAFETY: the stream is live.
        self.call("finish its work", || unsafe { (self.api.cuStreamSynchronize)(self.stream) })
    }

    unsafe fn follow(&self, queue: Handle) -> Result {
        // SAFETY: the trait's contract. An event may be destroyed while a stream has yet to wait for it.
        unsafe {
            let event = self.record(queue)?;
            self.call("wait for another stream", || {
                let code = (self.api.cuStreamWaitEvent)(self.stream, event, 0);
                (self.api.cuEventDestroy_v2)(event);
                code
            })
        }
    }

    fn compile(&self, source: &str, name: &str) -> Result<(Handle, Handle)> {
        let (api, symbol) = (self.api, terminated("the name", name)?);
        let version = |part| attribute(api, self.device, part);
        let capability =
            10 * version(sys::DEVICE_COMPUTE_CAPABILITY_MAJOR)? + version(sys::DEVICE_COMPUTE_CAPABILITY_MINOR)?;
        let image = Nvrtc::get()?.compile(source, name, capability)?;
        // SAFETY: the image is NVRTC's, and the name is terminated.
        unsafe {
            let module =
                self.made(&format!("load `{name}`"), |module| (api.cuModuleLoadData)(module, image.as_ptr()))?;
            let find = |kernel| (api.cuModuleGetFunction)(kernel, module, symbol.as_ptr());
            Ok((module, self.made(&format!("find `{name}`"), find).inspect_err(|_| self.discard(module, 0))?))
        }
    }

    unsafe fn discard(&self, program: Handle, _: Handle) {
        // SAFETY: the trait's contract, and the kernel's launches are done.
        let _ = self.finish().and(self.call("unload a kernel", || unsafe { (self.api.cuModuleUnload)(program) }));
    }

    unsafe fn footprint(&self, kernel: Handle) -> Result<Footprint> {
        let value = |what| {
            // SAFETY: the trait's contract.
            let ask = |value| unsafe { (self.api.cuFuncGetAttribute)(value, what, kernel) };
            self.made("describe a kernel", ask).map(|value| value as usize)
        };
        let local_bytes = value(sys::FUNC_SHARED_SIZE_BYTES)?;
        Ok(Footprint {
            name: "kernel".into(),
            group: value(sys::FUNC_MAX_THREADS_PER_BLOCK)?,
            warp: attribute(self.api, self.device, sys::DEVICE_WARP_SIZE)?,
            registers: Some(value(sys::FUNC_NUM_REGS)?),
            private_bytes: value(sys::FUNC_LOCAL_SIZE_BYTES)?,
            local_bytes,
            local_limit: Some(local_bytes + value(sys::FUNC_MAX_DYNAMIC_SHARED_SIZE_BYTES)?),
            constant_bytes: value(sys::FUNC_CONST_SIZE_BYTES)?,
            ..Footprint::default()
        })
    }

    unsafe fn launch(&self, kernel: Handle, groups: [usize; 3], group: [usize; 3], arguments: &[Raw]) -> Result {
        let (mut values, mut shared) = (SmallVec::<[*const u8; 32]>::new(), 0);
        for argument in arguments {
            match argument {
                Raw::Buffer(buffer) => values.push(std::ptr::from_ref(buffer).cast()),
                Raw::Bytes(bytes) => values.push(bytes.as_ptr()),
                Raw::Local(len) => shared += *len as u32,
            }
        }
        let ([gx, gy, gz], [x, y, z]) = (groups.map(|side| side as u32), group.map(|side| side as u32));
        // SAFETY: the trait's contract; the values are copied before the call returns.
        self.call("launch a kernel", || unsafe {
            (self.api.cuLaunchKernel)(kernel, gx, gy, gz, x, y, z, shared, self.stream, values.as_ptr(), 0)
        })
    }
}
