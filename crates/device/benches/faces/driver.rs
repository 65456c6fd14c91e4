//! The copies that the drivers themselves offer.

use std::ffi::{CStr, c_void};

use striate_device::{Backend, Device, Memory};

type Handle = *mut c_void;

/// A box in a cubic array, which begins one element in along each axis.
pub struct Shape {
    /// In bytes.
    pub element: usize,
    pub side: usize,
    /// The innermost first.
    pub counts: [usize; 3],
}

impl Shape {
    /// The bytes in a row and in a plane of the array.
    pub fn pitches(&self) -> [usize; 2] {
        [self.side * self.element, self.side * self.side * self.element]
    }

    pub fn first(&self) -> usize {
        self.element + self.pitches().iter().sum::<usize>()
    }
}

/// One end of a `CUDA_MEMCPY3D`.
#[derive(Default)]
#[repr(C)]
struct CudaEnd {
    corner: [usize; 3],
    level: usize,
    kind: u32,
    host: usize,
    device: usize,
    array: usize,
    reserved: usize,
    pitch: usize,
    height: usize,
}

#[repr(C)]
struct CudaBox([CudaEnd; 2], [usize; 3]);

type Triple<'a> = &'a [usize; 3];
type ClCopy = unsafe extern "C" fn(Handle, Handle, Handle, usize, usize, usize, u32, usize, usize) -> i32;
type ClBox = unsafe extern "C" fn(
    Handle,
    Handle,
    Handle,
    Triple,
    Triple,
    Triple,
    usize,
    usize,
    usize,
    usize,
    u32,
    usize,
    usize,
) -> i32;

enum Functions {
    OpenCl(ClCopy, ClBox),
    Cuda(unsafe extern "C" fn(usize, usize, usize, Handle) -> i32, unsafe extern "C" fn(&CudaBox, Handle) -> i32),
}

pub struct Driver {
    functions: Functions,
    queue: Handle,
}

/// # Safety
/// `F` is the function's type.
unsafe fn find<F>(library: &CStr, name: &CStr) -> F {
    // SAFETY: the caller's promise.
    unsafe {
        let address = libc::dlsym(libc::dlopen(library.as_ptr(), libc::RTLD_LAZY), name.as_ptr());
        assert!(!address.is_null(), "{library:?} has no {name:?}");
        std::mem::transmute_copy(&address)
    }
}

impl Driver {
    pub fn new(device: &Device) -> Self {
        let (queue, opencl, cuda, mut context) = (device.queue(), c"libOpenCL.so.1", c"libcuda.so.1", 0);
        // SAFETY: each function has the type that its header gives it, and the queue is live.
        let functions = unsafe {
            if device.backend() == Backend::OpenCl {
                Functions::OpenCl(find(opencl, c"clEnqueueCopyBuffer"), find(opencl, c"clEnqueueCopyBufferRect"))
            } else {
                assert_eq!(
                    find::<extern "C" fn(Handle, &mut usize) -> i32>(cuda, c"cuStreamGetCtx")(queue, &mut context),
                    0
                );
                assert_eq!(find::<extern "C" fn(usize) -> i32>(cuda, c"cuCtxPushCurrent_v2")(context), 0);
                Functions::Cuda(find(cuda, c"cuMemcpyDtoDAsync_v2"), find(cuda, c"cuMemcpy3DAsync_v2"))
            }
        };
        Self { functions, queue }
    }

    /// The name of the 3-D copy. CUDA's is the driver's form of `cudaMemcpy3D`.
    pub fn name(&self) -> &str {
        if let Functions::Cuda(..) = self.functions { "cuMemcpy3DAsync" } else { "clEnqueueCopyBufferRect" }
    }

    pub fn copy(&self, (from, at): (&Memory, usize), (to, place): (&Memory, usize), len: usize) {
        assert!(at + len <= from.len() && place + len <= to.len());
        // SAFETY: both ranges lie within their buffers.
        let code = unsafe {
            match self.functions {
                Functions::OpenCl(copy, _) => copy(self.queue, from.handle(), to.handle(), at, place, len, 0, 0, 0),
                Functions::Cuda(copy, _) => {
                    copy(to.handle().addr() + place, from.handle().addr() + at, len, self.queue)
                }
            }
        };
        assert_eq!(code, 0);
    }

    pub fn copy_box(&self, from: &Memory, to: &Memory, shape: &Shape) {
        let ([x, y, z], [row, plane], corner) = (shape.counts, shape.pitches(), [shape.element, 1, 1]);
        let size = [x * shape.element, y, z];
        let end = |memory: &Memory, corner, pitch, height| CudaEnd {
            corner,
            kind: 2,
            device: memory.handle().addr(),
            pitch,
            height,
            ..CudaEnd::default()
        };
        // SAFETY: the box lies within the array, and fills the other buffer.
        let code = unsafe {
            match self.functions {
                Functions::OpenCl(_, copy) => {
                    copy(self.queue, from.handle(), to.handle(), &corner, &[0; 3], &size, row, plane, 0, 0, 0, 0, 0)
                }
                Functions::Cuda(_, copy) => {
                    copy(&CudaBox([end(from, corner, row, shape.side), end(to, [0; 3], size[0], y)], size), self.queue)
                }
            }
        };
        assert_eq!(code, 0);
    }
}
