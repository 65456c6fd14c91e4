//! Asks OpenCL which devices there are, what they allow, and what a kernel needs.

use std::sync::LazyLock;

use super::sys::{self, Api, answer, api, number, sides};
use crate::device::Description;
use crate::driver::Handle;
use crate::library::text_in;
use crate::{Backend, Error, Footprint, Limits, Result, Traversal};

/// The objects that a `clGet…IDs` function lists. Having none is an error to it, and an empty list here.
fn listed(ask: impl Fn(u32, *mut Handle, *mut u32) -> i32) -> Vec<Handle> {
    let mut count = 0;
    ask(0, std::ptr::null_mut(), &raw mut count);
    let mut handles = vec![0; count as usize];
    if count > 0 && ask(count, handles.as_mut_ptr(), std::ptr::null_mut()) == 0 { handles } else { Vec::new() }
}

/// The devices of all platforms, GPUs first. There is at least one.
pub fn devices() -> Result<&'static [Handle]> {
    // PoCL sets itself up in the first call, and gives half-made devices to any thread that calls meanwhile.
    static DEVICES: LazyLock<Result<Vec<Handle>>> = LazyLock::new(search);
    DEVICES.as_deref().map_err(Error::clone)
}

fn search() -> Result<Vec<Handle>> {
    let api = api()?;
    let of = |platform| {
        // SAFETY: `listed` gives room for what it asks, and each platform is the loader's.
        listed(|room, to, got| unsafe { (api.clGetDeviceIDs)(platform, sys::DEVICE_TYPE_ALL, room, to, got) })
    };
    // SAFETY: as above.
    let platforms = listed(|room, to, got| unsafe { (api.clGetPlatformIDs)(room, to, got) });
    let mut devices: Vec<_> = platforms.into_iter().flat_map(of).collect();
    let kind = |device| ask(api, device, sys::DEVICE_TYPE).map_or(0, number);
    devices.sort_by_key(|&device| kind(device) & sys::DEVICE_TYPE_GPU == 0);
    let none = || Error::Absent("OpenCL has no device; install a driver for one, such as PoCL".into());
    if devices.is_empty() { Err(none()) } else { Ok(devices) }
}

fn ask(api: &Api, device: Handle, what: u32) -> Result<Vec<u8>> {
    // SAFETY: devices are never released, and `answer` gives room for what it asks.
    answer(|len, to, got| unsafe { (api.clGetDeviceInfo)(device, what, len, to, got) })
}

pub fn describe(device: Handle) -> Result<Description> {
    let api = api()?;
    let value = |what| ask(api, device, what).map(number);
    let is_ieee = |what| value(what).is_ok_and(|abilities| abilities & sys::FP_IEEE == sys::FP_IEEE);
    let is_processor = value(sys::DEVICE_TYPE)? & (sys::DEVICE_TYPE_CPU | sys::DEVICE_TYPE_GPU) == sys::DEVICE_TYPE_CPU;
    Ok(Description {
        backend: Backend::OpenCl,
        name: text_in(&ask(api, device, sys::DEVICE_NAME)?),
        traversal: if is_processor { Traversal::Spans } else { Traversal::Words },
        exact_floats: [is_ieee(sys::DEVICE_SINGLE_FP_CONFIG), is_ieee(sys::DEVICE_DOUBLE_FP_CONFIG)],
        limits: Limits {
            units: value(sys::DEVICE_MAX_COMPUTE_UNITS)?,
            memory: value(sys::DEVICE_GLOBAL_MEM_SIZE)?,
            allocation: value(sys::DEVICE_MAX_MEM_ALLOC_SIZE)?,
            group: value(sys::DEVICE_MAX_WORK_GROUP_SIZE)?,
            group_sides: sides(ask(api, device, sys::DEVICE_MAX_WORK_ITEM_SIZES)?),
            grid_sides: [usize::MAX; 3],
            registers: value(sys::DEVICE_REGISTERS_PER_BLOCK_NV).ok(),
            private_bytes: None,
            local_bytes: value(sys::DEVICE_LOCAL_MEM_SIZE)?,
            constant_bytes: value(sys::DEVICE_MAX_CONSTANT_BUFFER_SIZE)?,
            constant_arguments: value(sys::DEVICE_MAX_CONSTANT_ARGS)?,
            argument_bytes: value(sys::DEVICE_MAX_PARAMETER_SIZE)?,
            read_images: value(sys::DEVICE_MAX_READ_IMAGE_ARGS)?,
            write_images: value(sys::DEVICE_MAX_WRITE_IMAGE_ARGS)?,
            samplers: value(sys::DEVICE_MAX_SAMPLERS)?,
        },
    })
}

/// # Safety
/// The kernel is live.
pub unsafe fn footprint(api: &Api, device: Handle, kernel: Handle) -> Result<Footprint> {
    // SAFETY: the caller's promise, and `answer` gives room for what it asks.
    let of_kernel = |what| answer(|len, to, got| unsafe { (api.clGetKernelInfo)(kernel, what, len, to, got) });
    // SAFETY: as above.
    let of_group =
        |what| answer(|len, to, got| unsafe { (api.clGetKernelWorkGroupInfo)(kernel, device, what, len, to, got) });
    let mut footprint = Footprint {
        name: text_in(&of_kernel(sys::KERNEL_FUNCTION_NAME)?),
        group: number(of_group(sys::KERNEL_WORK_GROUP_SIZE)?),
        required_group: Some(sides(of_group(sys::KERNEL_COMPILE_WORK_GROUP_SIZE)?)).filter(|group| group[0] > 0),
        warp: number(of_group(sys::KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE)?),
        private_bytes: number(of_group(sys::KERNEL_PRIVATE_MEM_SIZE)?),
        local_bytes: number(of_group(sys::KERNEL_LOCAL_MEM_SIZE)?),
        ..Footprint::default()
    };
    for index in 0..number(of_kernel(sys::KERNEL_NUM_ARGS)?) as u32 {
        // SAFETY: as above.
        let ask = |what| answer(|len, to, got| unsafe { (api.clGetKernelArgInfo)(kernel, index, what, len, to, got) });
        // A program that was built without `-cl-kernel-arg-info` need not tell.
        let Ok(kind) = ask(sys::KERNEL_ARG_TYPE_NAME).map(|name| text_in(&name)) else { break };
        if ["image1d", "image2d", "image3d"].iter().any(|start| kind.starts_with(start)) && kind.ends_with("_t") {
            match number(ask(sys::KERNEL_ARG_ACCESS_QUALIFIER)?) {
                sys::KERNEL_ARG_ACCESS_READ_ONLY => footprint.read_images += 1,
                _ => footprint.write_images += 1,
            }
        }
        let space = number(ask(sys::KERNEL_ARG_ADDRESS_QUALIFIER)?);
        footprint.samplers += usize::from(kind == "sampler_t");
        footprint.constant_arguments += usize::from(space == sys::KERNEL_ARG_ADDRESS_CONSTANT);
    }
    Ok(footprint)
}
