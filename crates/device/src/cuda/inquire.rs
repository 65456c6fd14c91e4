//! Asks CUDA which devices there are, what they allow, and whose an address is.

use std::ffi::c_int;

use super::sys::{self, Api, api};
use crate::device::Description;
use crate::driver::Handle;
use crate::library::text_in;
use crate::{Backend, Error, Limits, Result, Traversal};

/// The local memory that a thread can have, on every compute capability.
const PRIVATE_BYTES: usize = 512 << 10;

/// Every GPU. There is at least one.
pub fn devices() -> Result<Vec<c_int>> {
    let api = api(0)?;
    // SAFETY: each call only stores through the pointer that it is given.
    unsafe {
        api.status("start", (api.cuInit)(0)).map_err(|cause| Error::Absent(cause.to_string()))?;
        match api.made("count its devices", |count| (api.cuDeviceGetCount)(count))? {
            0 => Err(Error::Absent("CUDA has no device".into())),
            count => (0..count).map(|at| api.made("find a device", |device| (api.cuDeviceGet)(device, at))).collect(),
        }
    }
}

/// The driver's version, such as 12040, if it has been loaded.
pub fn driver_version() -> Option<usize> {
    let api = sys::known()?;
    // SAFETY: it only stores the version.
    api.made("tell its version", |version| unsafe { (api.cuDriverGetVersion)(version) }).ok().map(|it| it as usize)
}

pub(super) fn attribute(api: &Api, device: c_int, what: u32) -> Result<usize> {
    // SAFETY: it only stores the value.
    api.made("describe a device", |value| unsafe { (api.cuDeviceGetAttribute)(value, what, device) }).map(|it| it as _)
}

pub fn describe(device: c_int) -> Result<Description> {
    let (api, mut name) = (api(0)?, [0; 256]);
    let value = |what| attribute(api, device, what);
    let sides = |first| Ok::<_, Error>([value(first)?, value(first + 1)?, value(first + 2)?]);
    // SAFETY: the name has that much room, and the other call only stores a size.
    let memory = unsafe {
        api.status("name a device", (api.cuDeviceGetName)(name.as_mut_ptr(), name.len() as c_int, device))?;
        api.made("describe a device", |bytes| (api.cuDeviceTotalMem_v2)(bytes, device))?
    };
    let has_long_arguments = driver_version() >= Some(12010) && value(sys::DEVICE_COMPUTE_CAPABILITY_MAJOR)? >= 7;
    Ok(Description {
        backend: Backend::Cuda,
        name: text_in(&name),
        traversal: Traversal::Words,
        exact_floats: [true; 2],
        // Textures and surfaces are ordinary arguments, and constant memory is declared in the source.
        limits: Limits {
            units: value(sys::DEVICE_MULTIPROCESSOR_COUNT)?,
            memory,
            allocation: memory,
            group: value(sys::DEVICE_MAX_THREADS_PER_BLOCK)?,
            group_sides: sides(sys::DEVICE_MAX_BLOCK_DIM_X)?,
            grid_sides: sides(sys::DEVICE_MAX_GRID_DIM_X)?,
            registers: Some(value(sys::DEVICE_MAX_REGISTERS_PER_BLOCK)?),
            private_bytes: Some(PRIVATE_BYTES),
            local_bytes: value(sys::DEVICE_MAX_SHARED_MEMORY_PER_BLOCK)?,
            constant_bytes: value(sys::DEVICE_TOTAL_CONSTANT_MEMORY)?,
            argument_bytes: if has_long_arguments { 32764 } else { 4096 },
            ..Limits::default()
        },
    })
}

/// The context that the runtime API uses on a device. It is kept for good.
pub fn primary_context(device: c_int) -> Result<Handle> {
    let api = api(0)?;
    // SAFETY: it only stores the context.
    api.made("open a device", |context| unsafe { (api.cuDevicePrimaryCtxRetain)(context, device) })
}

/// The calling thread's context.
pub fn current_context() -> Result<Handle> {
    let api = api(0)?;
    // SAFETY: it only stores the context.
    match api.made("find the thread's context", |context| unsafe { (api.cuCtxGetCurrent)(context) }) {
        Ok(0) | Err(_) => Err(Error::Argument("the thread has no CUDA context; call cudaSetDevice first".into())),
        found => found,
    }
}

/// What tells a context from an earlier one at the same address, as `cudaDeviceReset` leaves.
///
/// # Safety
/// The context is live.
pub unsafe fn context_id(context: Handle) -> u64 {
    let mut id = 0;
    // SAFETY: the caller's promise.
    sys::known().and_then(|api| api.context_id).inspect(|ask| _ = unsafe { ask(context, &raw mut id) });
    id
}

/// Whether the program has loaded the driver.
pub fn is_loaded() -> bool {
    api(libc::RTLD_NOLOAD).is_ok()
}

/// The context, the first byte and the length of the device memory that holds an address, if any does.
pub fn allocation(address: usize) -> Result<Option<(Handle, usize, usize)>> {
    let Some(api) = sys::known() else { return Ok(None) };
    let (mut kind, mut managed, mut ordinal, mut context, mut first, mut len) = (0u32, 0u32, 0 as c_int, 0, 0, 0);
    let (what, places) = (
        [
            sys::POINTER_MEMORY_TYPE,
            sys::POINTER_IS_MANAGED,
            sys::POINTER_DEVICE_ORDINAL,
            sys::POINTER_CONTEXT,
            sys::POINTER_RANGE_START_ADDR,
            sys::POINTER_RANGE_SIZE,
        ],
        [
            (&raw mut kind).cast(),
            (&raw mut managed).cast(),
            (&raw mut ordinal).cast(),
            (&raw mut context).cast(),
            (&raw mut first).cast(),
            (&raw mut len).cast(),
        ],
    );
    // SAFETY: each place has the type of its attribute. A driver that has not been started fails, and has no memory.
    let code = unsafe { (api.cuPointerGetAttributes)(what.len() as u32, what.as_ptr(), places.as_ptr(), address) };
    if code != 0 || kind != sys::MEMORYTYPE_DEVICE && managed == 0 {
        return Ok(None);
    } else if context == 0 {
        // Memory from a pool belongs to no context.
        // SAFETY: it only stores the device.
        context = primary_context(api.made("find a device", |device| unsafe { (api.cuDeviceGet)(device, ordinal) })?)?;
    }
    Ok(Some((context, first, len)))
}
