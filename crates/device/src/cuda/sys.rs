//! The part of CUDA's driver interface that is used.

use std::ffi::{c_char, c_int, c_void};
use std::sync::OnceLock;

use super::Ticket;
use crate::driver::Handle;
use crate::library::{Library, functions, text};
use crate::{Error, Result};

/// An address on a device.
type Pointer = usize;

functions! { Functions {
    cuInit(u32) -> i32;
    cuDriverGetVersion(*mut c_int) -> i32;
    cuGetErrorString(i32, *mut *const c_char) -> i32;
    cuDeviceGetCount(*mut c_int) -> i32;
    cuDeviceGet(*mut c_int, c_int) -> i32;
    cuDeviceGetName(*mut u8, c_int, c_int) -> i32;
    cuDeviceGetAttribute(*mut c_int, u32, c_int) -> i32;
    cuDeviceTotalMem_v2(*mut usize, c_int) -> i32;
    cuDevicePrimaryCtxRetain(*mut Handle, c_int) -> i32;
    cuCtxGetCurrent(*mut Handle) -> i32;
    cuCtxGetDevice(*mut c_int) -> i32;
    cuCtxPushCurrent_v2(Handle) -> i32;
    cuCtxPopCurrent_v2(*mut Handle) -> i32;
    cuPointerGetAttributes(u32, *const u32, *const *mut c_void, Pointer) -> i32;
    cuMemAlloc_v2(*mut Pointer, usize) -> i32;
    cuMemFree_v2(Pointer) -> i32;
    cuMemHostAlloc(*mut *mut u8, usize, u32) -> i32;
    cuMemFreeHost(*mut u8) -> i32;
    cuMemsetD8Async(Pointer, u8, usize, Handle) -> i32;
    cuMemcpyHtoDAsync_v2(Pointer, *const u8, usize, Handle) -> i32;
    cuMemcpyDtoHAsync_v2(*mut u8, Pointer, usize, Handle) -> i32;
    cuMemcpyDtoDAsync_v2(Pointer, Pointer, usize, Handle) -> i32;
    cuStreamCreate(*mut Handle, u32) -> i32;
    cuStreamSynchronize(Handle) -> i32;
    cuStreamWaitEvent(Handle, Handle, u32) -> i32;
    cuEventCreate(*mut Handle, u32) -> i32;
    cuEventRecord(Handle, Handle) -> i32;
    cuEventSynchronize(Handle) -> i32;
    cuEventDestroy_v2(Handle) -> i32;
    cuModuleLoadData(*mut Handle, *const u8) -> i32;
    cuModuleGetFunction(*mut Handle, Handle, *const c_char) -> i32;
    cuModuleUnload(Handle) -> i32;
    cuFuncGetAttribute(*mut c_int, u32, Handle) -> i32;
    cuLaunchKernel(Handle, u32, u32, u32, u32, u32, u32, u32, Handle, *const *const u8, usize) -> i32;
    cuIpcGetMemHandle(*mut Ticket, Pointer) -> i32;
    cuIpcOpenMemHandle_v2(*mut Pointer, Ticket, u32) -> i32;
    cuIpcCloseMemHandle(Pointer) -> i32;
}}

pub const DEVICE_MAX_THREADS_PER_BLOCK: u32 = 1;
pub const DEVICE_MAX_BLOCK_DIM_X: u32 = 2;
pub const DEVICE_MAX_GRID_DIM_X: u32 = 5;
pub const DEVICE_MAX_SHARED_MEMORY_PER_BLOCK: u32 = 8;
pub const DEVICE_TOTAL_CONSTANT_MEMORY: u32 = 9;
pub const DEVICE_WARP_SIZE: u32 = 10;
pub const DEVICE_MAX_REGISTERS_PER_BLOCK: u32 = 12;
pub const DEVICE_MULTIPROCESSOR_COUNT: u32 = 16;
pub const DEVICE_COMPUTE_CAPABILITY_MAJOR: u32 = 75;
pub const DEVICE_COMPUTE_CAPABILITY_MINOR: u32 = 76;
pub const POINTER_CONTEXT: u32 = 1;
pub const POINTER_MEMORY_TYPE: u32 = 2;
pub const POINTER_IS_MANAGED: u32 = 8;
pub const POINTER_DEVICE_ORDINAL: u32 = 9;
pub const POINTER_RANGE_START_ADDR: u32 = 11;
pub const POINTER_RANGE_SIZE: u32 = 12;
pub const MEMORYTYPE_DEVICE: u32 = 2;
pub const FUNC_MAX_THREADS_PER_BLOCK: u32 = 0;
pub const FUNC_SHARED_SIZE_BYTES: u32 = 1;
pub const FUNC_CONST_SIZE_BYTES: u32 = 2;
pub const FUNC_LOCAL_SIZE_BYTES: u32 = 3;
pub const FUNC_NUM_REGS: u32 = 4;
pub const FUNC_MAX_DYNAMIC_SHARED_SIZE_BYTES: u32 = 8;
pub const STREAM_DEFAULT: u32 = 0;
pub const EVENT_DISABLE_TIMING: u32 = 2;
pub const IPC_MEM_LAZY_ENABLE_PEER_ACCESS: u32 = 1;

/// The driver's functions.
pub(crate) struct Api {
    functions: Functions,
    /// From CUDA 12 on.
    pub context_id: Option<unsafe extern "C" fn(Handle, *mut u64) -> i32>,
}

impl std::ops::Deref for Api {
    type Target = Functions;

    fn deref(&self) -> &Functions {
        &self.functions
    }
}

static API: OnceLock<Api> = OnceLock::new();

/// The driver, if it has been found before.
pub fn known() -> Option<&'static Api> {
    API.get()
}

/// The driver, which is opened with `dlopen`'s flags.
pub fn api(flags: c_int) -> Result<&'static Api> {
    if let Some(api) = API.get() {
        return Ok(api);
    }
    let load = |library: Library| {
        // SAFETY: that is the function's type.
        Ok(Api { functions: Functions::load(&library)?, context_id: unsafe { library.find("cuCtxGetId\0") }.ok() })
    };
    let absent = |cause: String| Error::Absent(format!("no driver for CUDA 11 or later can be loaded ({cause})"));
    let api = Library::open(c"libcuda.so.1", flags).and_then(load).map_err(absent)?;
    Ok(API.get_or_init(|| api))
}

impl Api {
    /// Turns a result into an error.
    pub fn status(&self, action: &str, code: i32) -> Result {
        if code == 0 {
            return Ok(());
        }
        let mut meaning = std::ptr::null();
        // SAFETY: it stores null or a static string.
        let meaning = unsafe {
            (self.cuGetErrorString)(code, &raw mut meaning);
            text(meaning)
        };
        Err(Error::Driver(format!("CUDA cannot {action}: {meaning} (error {code})")))
    }

    /// Runs a call that stores a value.
    pub fn made<T: Default>(&self, action: &str, make: impl FnOnce(*mut T) -> i32) -> Result<T> {
        let mut value = T::default();
        self.status(action, make(&raw mut value)).map(|()| value)
    }
}
