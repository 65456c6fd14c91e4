//! The functions for devices, whose contracts `striate.h` states, and the recognition of their addresses.

use std::collections::BTreeMap;
use std::sync::Mutex;

use striate_engine::device::{self, Alias, Device, Launch, Memory};
use striate_engine::{Buffer, ErrorKind};

use crate::boundary::entry::{enter, take};
use crate::prelude::*;

/// The OpenCL buffers that the program has attached, by their addresses.
static ATTACHED: Mutex<BTreeMap<usize, Alias>> = Mutex::new(BTreeMap::new());

impl From<device::Error> for Error {
    #[cold]
    fn from(cause: device::Error) -> Self {
        striate_engine::Error::from(cause).into()
    }
}

/// The bytes on a device that a buffer's addresses stand for, or the buffer itself.
pub fn recognise(buffer: Buffer, name: &str) -> Result<Buffer> {
    buffer.recognised().map_err(|cause| match cause.kind() {
        ErrorKind::Buffer => Error::new(MPI_ERR_BUFFER, format_args!("{name} leaves its device's memory: {cause}")),
        _ => cause.into(),
    })
}

fn required<T>(pointer: *mut u8, name: ArgName) -> Result<*mut T> {
    if pointer.is_null() { Err(null_pointer(name)) } else { Ok(pointer.cast()) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn striate_opencl_attach(queue: *mut u8, buffer: *mut u8, address: *mut u8) -> i32 {
    let body = || {
        let (queue, buffer) = (required(queue, &"queue")?, required(buffer, &"buffer")?);
        let address = required::<usize>(address, &"address")?;
        // SAFETY: the header's contract.
        unsafe {
            let alias = Alias::new(&Memory::from_opencl(&Device::from_opencl(queue)?, buffer)?)?;
            address.write(alias.address());
            hold(&ATTACHED).insert(alias.address(), alias);
        }
        Ok(())
    };
    enter("striate_opencl_attach", || Target::Process, body)
}

#[unsafe(no_mangle)]
extern "C" fn striate_opencl_detach(address: Address) -> i32 {
    let unknown = || Arg { value: address, name: &"address" }.reject(MPI_ERR_BASE, "is not from striate_opencl_attach");
    let body = || hold(&ATTACHED).remove(&address.bytes().addr()).map(drop).ok_or_else(unknown);
    enter("striate_opencl_detach", || Target::Process, body)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn striate_device_follow(address: Address, queue: *mut u8) -> i32 {
    let on_host = || Arg { value: address, name: &"address" }.reject(MPI_ERR_BUFFER, "is not on a device");
    // SAFETY: the header's contract.
    let body = || unsafe {
        let (memory, _) = device::locate(address.bytes().addr())?.ok_or_else(on_host)?;
        Ok(memory.device().follow(queue.cast())?)
    };
    enter("striate_device_follow", || Target::Process, body)
}

/// # Safety
/// The header's contract, for a kernel of the device.
unsafe fn check_launch(device: &Device, kernel: *mut u8, [launch, fits, text]: [*mut u8; 3], capacity: i32) -> Result {
    let (launch, fits) = (required::<Launch>(launch, &"launch")?, required::<i32>(fits, &"fits")?);
    let capacity = Arg { value: i64::from(capacity), name: &"capacity" }.nonnegative(MPI_ERR_ARG)?;
    // SAFETY: the caller's promise.
    unsafe {
        let text: OutText = take(text, &"text")?;
        let refusal = match device.check(required(kernel, &"kernel")?, &launch.read()) {
            Err(device::Error::Refused(refusal)) => Some(refusal),
            outcome => outcome.map(|()| None)?,
        };
        fits.write(refusal.is_none().into());
        refusal.iter().filter_map(|refusal| refusal.fits).for_each(|smaller| launch.write(smaller));
        text.set(refusal.map_or(String::new(), |refusal| refusal.to_string()).as_bytes(), capacity).map(drop)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn striate_opencl_check_launch(
    queue: *mut u8,
    kernel: *mut u8,
    launch: *mut u8,
    fits: *mut u8,
    text: *mut u8,
    capacity: i32,
) -> i32 {
    // SAFETY: the header's contract.
    let body = || unsafe {
        check_launch(&Device::from_opencl(required(queue, &"queue")?)?, kernel, [launch, fits, text], capacity)
    };
    enter("striate_opencl_check_launch", || Target::Process, body)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn striate_cuda_check_launch(
    function: *mut u8,
    launch: *mut u8,
    fits: *mut u8,
    text: *mut u8,
    capacity: i32,
) -> i32 {
    // SAFETY: the header's contract.
    let body = || unsafe { check_launch(&Device::from_cuda()?, function, [launch, fits, text], capacity) };
    enter("striate_cuda_check_launch", || Target::Process, body)
}
