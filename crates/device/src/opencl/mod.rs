//! The OpenCL back end.

mod inquire;
mod sys;

use std::ptr::{null, null_mut};

pub(crate) use self::inquire::{describe, devices};
use self::sys::{Api, answer, api, made, number, status};
use crate::driver::{Driver, Handle, Place, Raw};
use crate::library::{terminated, text_in};
use crate::{Error, Footprint, Result};

/// An in-order queue. It holds a reference to the queue and to its context.
pub(crate) struct Queue {
    api: &'static Api,
    pub device: Handle,
    context: Handle,
    queue: Handle,
}

impl Queue {
    /// A new context and queue for one of the [`devices`].
    pub fn open(device: Handle) -> Result<Self> {
        let api = api()?;
        // SAFETY: the device is one that the loader has listed, and each pointer is to a local.
        unsafe {
            let context = made("make a context", |code| (api.clCreateContext)(0, 1, &device, 0, 0, code))?;
            let queue = made("make a queue", |code| (api.clCreateCommandQueue)(context, device, 0, code));
            Ok(Self { api, device, context, queue: queue.inspect_err(|_| _ = (api.clReleaseContext)(context))? })
        }
    }

    /// # Safety
    /// `queue` is a live `cl_command_queue`.
    pub unsafe fn adopt(queue: Handle) -> Result<Self> {
        let api = api()?;
        // SAFETY: the caller's promise, and `answer` gives room for what it asks.
        let ask = |what| answer(|len, to, got| unsafe { (api.clGetCommandQueueInfo)(queue, what, len, to, got) });
        if number(ask(sys::QUEUE_PROPERTIES)?) & sys::QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE != 0 {
            return Err(Error::Argument("the queue runs out of order; make one that runs in order".into()));
        }
        let (device, context) = (number(ask(sys::QUEUE_DEVICE)?), number(ask(sys::QUEUE_CONTEXT)?));
        // SAFETY: both are live.
        unsafe { ((api.clRetainCommandQueue)(queue), (api.clRetainContext)(context)) };
        Ok(Self { api, device, context, queue })
    }

    /// Takes a reference to the program's buffer, and gives its length and the host address behind it, if any.
    ///
    /// # Safety
    /// `buffer` is a live `cl_mem`.
    pub unsafe fn share(&self, buffer: Handle) -> Result<(usize, usize)> {
        let ask = |what| {
            // SAFETY: the caller's promise, and `answer` gives room for what it asks.
            answer(|len, to, got| unsafe { (self.api.clGetMemObjectInfo)(buffer, what, len, to, got) }).map(number)
        };
        let why = match () {
            () if ask(sys::MEM_TYPE)? != sys::MEM_OBJECT_BUFFER => "is an image or a pipe, and not a buffer",
            () if ask(sys::MEM_CONTEXT)? != self.context => "belongs to another context than the queue does",
            () if ask(sys::MEM_FLAGS)? & sys::MEM_RESTRICTIONS != 0 => {
                "has flags that keep kernels or the host from reading or writing it; make it CL_MEM_READ_WRITE"
            }
            () => {
                let found = (ask(sys::MEM_SIZE)?, ask(sys::MEM_HOST_PTR)?);
                // SAFETY: the caller's promise.
                return status("keep a buffer", unsafe { (self.api.clRetainMemObject)(buffer) }).map(|()| found);
            }
        };
        Err(Error::Argument(format!("the OpenCL memory object {why}")))
    }

    fn buffer(&self, flags: u64, len: usize) -> Result<Handle> {
        // SAFETY: the context is live.
        made("make a buffer", |code| unsafe { (self.api.clCreateBuffer)(self.context, flags, len, 0, code) })
    }

    /// # Safety
    /// `queue` is live.
    unsafe fn marker(&self, queue: Handle) -> Result<Handle> {
        let mut event = 0;
        // SAFETY: the caller's promise.
        unsafe {
            status("mark a queue", (self.api.clEnqueueMarkerWithWaitList)(queue, 0, null(), &raw mut event))?;
            status("start a queue", (self.api.clFlush)(queue)).map(|()| event)
        }
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: these are this value's own references.
        unsafe { ((self.api.clReleaseCommandQueue)(self.queue), (self.api.clReleaseContext)(self.context)) };
    }
}

impl Driver for Queue {
    fn queue(&self) -> Handle {
        self.queue
    }

    fn allocate(&self, len: usize) -> Result<Handle> {
        self.buffer(sys::MEM_READ_WRITE, len)
    }

    unsafe fn free(&self, buffer: Handle) {
        // SAFETY: the trait's contract. OpenCL keeps a buffer while queued work uses it.
        unsafe { (self.api.clReleaseMemObject)(buffer) };
    }

    fn pin(&self, len: usize) -> Result<(Handle, *mut u8)> {
        let (buffer, how) = (self.buffer(sys::MEM_READ_WRITE | sys::MEM_ALLOC_HOST_PTR, len)?, sys::MAP_READ_AND_WRITE);
        // SAFETY: the buffer is new, and has `len` bytes.
        unsafe {
            let map = |code| (self.api.clEnqueueMapBuffer)(self.queue, buffer, 1, how, 0, len, 0, 0, 0, code);
            Ok((buffer, made("pin memory", map).inspect_err(|_| self.free(buffer))?))
        }
    }

    unsafe fn unpin(&self, pinned: Handle, first: *mut u8) {
        // SAFETY: the trait's contract.
        unsafe {
            (self.api.clEnqueueUnmapMemObject)(self.queue, pinned, first, 0, 0, 0);
            (self.api.clFinish)(self.queue);
            self.free(pinned);
        }
    }

    unsafe fn zero(&self, buffer: Handle, len: usize) -> Result {
        // Drivers copy the pattern once for each time that it fits.
        let (zeros, pattern) = ([0u8; 128], 1 << len.trailing_zeros().min(7));
        // SAFETY: the trait's contract; the pattern is copied before the call returns.
        let code =
            unsafe { (self.api.clEnqueueFillBuffer)(self.queue, buffer, zeros.as_ptr(), pattern, 0, len, 0, 0, 0) };
        status("clear a buffer", code)
    }

    unsafe fn upload(&self, from: *const u8, (to, at): Place, len: usize) -> Result {
        // SAFETY: the trait's contract.
        status("write a buffer", unsafe { (self.api.clEnqueueWriteBuffer)(self.queue, to, 0, at, len, from, 0, 0, 0) })
    }

    unsafe fn download(&self, (from, at): Place, to: *mut u8, len: usize) -> Result {
        // SAFETY: the trait's contract.
        status("read a buffer", unsafe { (self.api.clEnqueueReadBuffer)(self.queue, from, 0, at, len, to, 0, 0, 0) })
    }

    unsafe fn copy(&self, from: Place, to: Place, len: usize) -> Result {
        // SAFETY: the trait's contract.
        let code = unsafe { (self.api.clEnqueueCopyBuffer)(self.queue, from.0, to.0, from.1, to.1, len, 0, 0, 0) };
        status("copy between buffers", code)
    }

    fn mark(&self) -> Result<Handle> {
        // SAFETY: the queue is live.
        unsafe { self.marker(self.queue) }
    }

    unsafe fn wait(&self, event: Handle) -> Result {
        // SAFETY: the trait's contract.
        let (code, _) = unsafe { ((self.api.clWaitForEvents)(1, &event), (self.api.clReleaseEvent)(event)) };
        status("finish its work", code)
    }

    fn finish(&self) -> Result {
        // SAFETY: the queue is live.
        status("finish its work", unsafe { (self.api.clFinish)(self.queue) })
    }

    unsafe fn follow(&self, queue: Handle) -> Result {
        // SAFETY: the trait's contract.
        unsafe {
            let event = self.marker(queue)?;
            let code = (self.api.clEnqueueBarrierWithWaitList)(self.queue, 1, &event, 0);
            (self.api.clReleaseEvent)(event);
            status("wait for another queue", code)
        }
    }

    fn compile(&self, source: &str, name: &str) -> Result<(Handle, Handle)> {
        let (api, text, symbol) = (self.api, terminated("the source", source)?, terminated("the name", name)?);
        // SAFETY: the strings are terminated, and each object is live until it is released.
        unsafe {
            let program = made("read a source", |code| {
                (api.clCreateProgramWithSource)(self.context, 1, &text.as_ptr(), 0, code)
            })?;
            let kernel = match (api.clBuildProgram)(program, 1, &self.device, c"-cl-kernel-arg-info".as_ptr(), 0, 0) {
                0 => made(&format!("find `{name}`"), |code| (api.clCreateKernel)(program, symbol.as_ptr(), code)),
                code => {
                    let what = sys::PROGRAM_BUILD_LOG;
                    let log =
                        answer(|len, to, got| (api.clGetProgramBuildInfo)(program, self.device, what, len, to, got));
                    let log = text_in(&log.unwrap_or_default());
                    Err(Error::Compile(format!("`{name}` does not compile (error {code}): {log}")))
                }
            };
            Ok((program, kernel.inspect_err(|_| _ = (api.clReleaseProgram)(program))?))
        }
    }

    unsafe fn discard(&self, program: Handle, kernel: Handle) {
        // SAFETY: the trait's contract.
        unsafe { ((self.api.clReleaseKernel)(kernel), (self.api.clReleaseProgram)(program)) };
    }

    unsafe fn footprint(&self, kernel: Handle) -> Result<Footprint> {
        // SAFETY: the trait's contract.
        unsafe { inquire::footprint(self.api, self.device, kernel) }
    }

    unsafe fn launch(&self, kernel: Handle, groups: [usize; 3], group: [usize; 3], arguments: &[Raw]) -> Result {
        for (index, argument) in (0..).zip(arguments) {
            let (len, value) = match argument {
                Raw::Buffer(buffer) => (size_of::<Handle>(), std::ptr::from_ref(buffer).cast()),
                Raw::Bytes(bytes) => (bytes.len(), bytes.as_ptr()),
                Raw::Local(len) => (*len, null_mut::<u8>().cast_const()),
            };
            // SAFETY: the trait's contract; the value is copied before the call returns.
            status("set an argument", unsafe { (self.api.clSetKernelArg)(kernel, index, len, value) })?;
        }
        let items: [usize; 3] = std::array::from_fn(|side| groups[side] * group[side]);
        let launch = self.api.clEnqueueNDRangeKernel;
        // SAFETY: the trait's contract.
        status("launch a kernel", unsafe { launch(self.queue, kernel, 3, 0, items.as_ptr(), group.as_ptr(), 0, 0, 0) })
    }
}
