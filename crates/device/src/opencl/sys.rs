//! The part of OpenCL 1.2's interface that is used, from the ICD loader.

use std::ffi::{c_char, c_void};
use std::sync::LazyLock;

use crate::driver::Handle;
use crate::library::{Library, functions};
use crate::{Error, Result};

type Out = *mut c_void;
type Status = *mut i32;
type Handles = *const Handle;
/// A pointer that is always null.
type Nothing = usize;

functions! { Api {
    clGetPlatformIDs(u32, *mut Handle, *mut u32) -> i32;
    clGetDeviceIDs(Handle, u64, u32, *mut Handle, *mut u32) -> i32;
    clGetDeviceInfo(Handle, u32, usize, Out, *mut usize) -> i32;
    clCreateContext(Nothing, u32, Handles, Nothing, Nothing, Status) -> Handle;
    clRetainContext(Handle) -> i32;
    clReleaseContext(Handle) -> i32;
    clCreateCommandQueue(Handle, Handle, u64, Status) -> Handle;
    clGetCommandQueueInfo(Handle, u32, usize, Out, *mut usize) -> i32;
    clRetainCommandQueue(Handle) -> i32;
    clReleaseCommandQueue(Handle) -> i32;
    clFlush(Handle) -> i32;
    clFinish(Handle) -> i32;
    clCreateBuffer(Handle, u64, usize, Nothing, Status) -> Handle;
    clGetMemObjectInfo(Handle, u32, usize, Out, *mut usize) -> i32;
    clRetainMemObject(Handle) -> i32;
    clReleaseMemObject(Handle) -> i32;
    clEnqueueMapBuffer(Handle, Handle, u32, u64, usize, usize, u32, Nothing, Nothing, Status) -> *mut u8;
    clEnqueueUnmapMemObject(Handle, Handle, *mut u8, u32, Nothing, Nothing) -> i32;
    clEnqueueFillBuffer(Handle, Handle, *const u8, usize, usize, usize, u32, Nothing, Nothing) -> i32;
    clEnqueueWriteBuffer(Handle, Handle, u32, usize, usize, *const u8, u32, Nothing, Nothing) -> i32;
    clEnqueueReadBuffer(Handle, Handle, u32, usize, usize, *mut u8, u32, Nothing, Nothing) -> i32;
    clEnqueueCopyBuffer(Handle, Handle, Handle, usize, usize, usize, u32, Nothing, Nothing) -> i32;
    clEnqueueMarkerWithWaitList(Handle, u32, Handles, *mut Handle) -> i32;
    clEnqueueBarrierWithWaitList(Handle, u32, Handles, Nothing) -> i32;
    clWaitForEvents(u32, Handles) -> i32;
    clReleaseEvent(Handle) -> i32;
    clCreateProgramWithSource(Handle, u32, *const *const c_char, Nothing, Status) -> Handle;
    clBuildProgram(Handle, u32, Handles, *const c_char, Nothing, Nothing) -> i32;
    clGetProgramBuildInfo(Handle, Handle, u32, usize, Out, *mut usize) -> i32;
    clReleaseProgram(Handle) -> i32;
    clCreateKernel(Handle, *const c_char, Status) -> Handle;
    clGetKernelInfo(Handle, u32, usize, Out, *mut usize) -> i32;
    clGetKernelArgInfo(Handle, u32, u32, usize, Out, *mut usize) -> i32;
    clGetKernelWorkGroupInfo(Handle, Handle, u32, usize, Out, *mut usize) -> i32;
    clReleaseKernel(Handle) -> i32;
    clSetKernelArg(Handle, u32, usize, *const u8) -> i32;
    clEnqueueNDRangeKernel(Handle, Handle, u32, Nothing, *const usize, *const usize, u32, Nothing, Nothing) -> i32;
}}

pub const DEVICE_TYPE_CPU: usize = 1 << 1;
pub const DEVICE_TYPE_GPU: usize = 1 << 2;
pub const DEVICE_TYPE_ALL: u64 = 0xffff_ffff;
pub const DEVICE_TYPE: u32 = 0x1000;
pub const DEVICE_MAX_COMPUTE_UNITS: u32 = 0x1002;
pub const DEVICE_MAX_WORK_GROUP_SIZE: u32 = 0x1004;
pub const DEVICE_MAX_WORK_ITEM_SIZES: u32 = 0x1005;
pub const DEVICE_MAX_READ_IMAGE_ARGS: u32 = 0x100e;
pub const DEVICE_MAX_WRITE_IMAGE_ARGS: u32 = 0x100f;
pub const DEVICE_MAX_MEM_ALLOC_SIZE: u32 = 0x1010;
pub const DEVICE_MAX_PARAMETER_SIZE: u32 = 0x1017;
pub const DEVICE_MAX_SAMPLERS: u32 = 0x1018;
pub const DEVICE_SINGLE_FP_CONFIG: u32 = 0x101b;
pub const DEVICE_GLOBAL_MEM_SIZE: u32 = 0x101f;
pub const DEVICE_MAX_CONSTANT_BUFFER_SIZE: u32 = 0x1020;
pub const DEVICE_MAX_CONSTANT_ARGS: u32 = 0x1021;
pub const DEVICE_LOCAL_MEM_SIZE: u32 = 0x1023;
pub const DEVICE_NAME: u32 = 0x102b;
pub const DEVICE_DOUBLE_FP_CONFIG: u32 = 0x1032;
pub const DEVICE_REGISTERS_PER_BLOCK_NV: u32 = 0x4002;
/// Subnormal numbers, infinities and NaNs, and rounding to nearest.
pub const FP_IEEE: usize = 0b111;
pub const QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE: usize = 1;
pub const QUEUE_CONTEXT: u32 = 0x1090;
pub const QUEUE_DEVICE: u32 = 0x1091;
pub const QUEUE_PROPERTIES: u32 = 0x1093;
pub const MEM_READ_WRITE: u64 = 1;
pub const MEM_ALLOC_HOST_PTR: u64 = 1 << 4;
/// Written only or read only by kernels, and the three that keep the host from reading or writing.
pub const MEM_RESTRICTIONS: usize = 1 << 1 | 1 << 2 | 1 << 7 | 1 << 8 | 1 << 9;
pub const MEM_OBJECT_BUFFER: usize = 0x10f0;
pub const MEM_TYPE: u32 = 0x1100;
pub const MEM_FLAGS: u32 = 0x1101;
pub const MEM_SIZE: u32 = 0x1102;
pub const MEM_HOST_PTR: u32 = 0x1103;
pub const MEM_CONTEXT: u32 = 0x1106;
pub const MAP_READ_AND_WRITE: u64 = 0b11;
pub const PROGRAM_BUILD_LOG: u32 = 0x1183;
pub const KERNEL_FUNCTION_NAME: u32 = 0x1190;
pub const KERNEL_NUM_ARGS: u32 = 0x1191;
pub const KERNEL_ARG_ADDRESS_QUALIFIER: u32 = 0x1196;
pub const KERNEL_ARG_ACCESS_QUALIFIER: u32 = 0x1197;
pub const KERNEL_ARG_TYPE_NAME: u32 = 0x1198;
pub const KERNEL_ARG_ADDRESS_CONSTANT: usize = 0x119d;
pub const KERNEL_ARG_ACCESS_READ_ONLY: usize = 0x11a0;
pub const KERNEL_WORK_GROUP_SIZE: u32 = 0x11b0;
pub const KERNEL_COMPILE_WORK_GROUP_SIZE: u32 = 0x11b1;
pub const KERNEL_LOCAL_MEM_SIZE: u32 = 0x11b2;
pub const KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE: u32 = 0x11b3;
pub const KERNEL_PRIVATE_MEM_SIZE: u32 = 0x11b4;

/// The loader's functions.
pub fn api() -> Result<&'static Api> {
    static API: LazyLock<std::result::Result<Api, String>> =
        LazyLock::new(|| Api::load(&Library::open(c"libOpenCL.so.1", 0)?));
    API.as_ref().map_err(|cause| {
        Error::Absent(format!("OpenCL 1.2 cannot be loaded ({cause}); install an ICD loader and a device's driver"))
    })
}

/// Turns a status into an error.
pub fn status(action: &str, code: i32) -> Result {
    let meaning = match code {
        0 => return Ok(()),
        -4 => "the device's memory is full",
        -5 => "the device is out of resources",
        -6 => "the host is out of memory",
        -14 => "earlier work has failed",
        -30 => "a value is invalid",
        -34 => "the context is invalid",
        -36 => "the queue is invalid",
        -38 => "a buffer is invalid",
        -46 => "the source has no kernel of that name",
        -48 => "the kernel is invalid",
        -52..=-49 => "the arguments are not those that the kernel declares",
        _ => "see its list of error codes",
    };
    Err(Error::Driver(format!("OpenCL cannot {action}: {meaning} (error {code})")))
}

/// Runs a call that returns an object and stores its status.
pub fn made<T>(action: &str, make: impl FnOnce(Status) -> T) -> Result<T> {
    let mut code = 0;
    let object = make(&raw mut code);
    status(action, code).map(|()| object)
}

/// The answer of one of the `clGet…Info` functions, which `ask` calls with a size, a place and a place for the size.
pub fn answer(ask: impl Fn(usize, Out, *mut usize) -> i32) -> Result<Vec<u8>> {
    let mut len = 0;
    status("answer a query", ask(0, std::ptr::null_mut(), &raw mut len))?;
    let mut bytes = vec![0; len];
    status("answer a query", ask(len, bytes.as_mut_ptr().cast(), std::ptr::null_mut())).map(|()| bytes)
}

/// An answer of 32 or 64 bits.
pub fn number(bytes: Vec<u8>) -> usize {
    match bytes[..] {
        [a, b, c, d] => u32::from_ne_bytes([a, b, c, d]) as usize,
        _ => sides(bytes)[0],
    }
}

/// An answer for each of three dimensions.
pub fn sides(bytes: Vec<u8>) -> [usize; 3] {
    std::array::from_fn(|side| bytes.as_chunks().0.get(side).map_or(0, |&word| usize::from_ne_bytes(word)))
}
