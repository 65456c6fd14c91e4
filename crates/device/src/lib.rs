//! Strided data in the memory of OpenCL and CUDA devices.
//!
//! A [`Region`] is a layout over a device's [`Memory`]. Kernels that are generated from the layout copy, combine and
//! search it, and a pipeline through pinned memory carries it to and from the host. Every launch is [checked](check)
//! first. Both back ends are loaded at run time, and nothing is loaded until a device is asked for.
//!
//! A [`Device`] has one queue or stream, on which its work runs in order.

mod address;
mod check;
mod combine;
mod cuda;
mod device;
mod driver;
mod find;
mod generate;
mod kernel;
mod library;
mod memory;
mod opencl;
mod region;
mod stage;

pub use address::{Alias, locate, may_be_in_use, recognises_cuda};
pub use check::{Footprint, Launch, Limits, Refusal, Resource, check};
pub use cuda::{Nvrtc, Ticket};
pub use device::{Backend, Device, Listing, Traversal};
pub use find::Comparison;
pub use generate::samples;
pub use kernel::{Argument, Kernel};
pub use memory::Memory;
pub use region::Region;

/// Why a device could not do something.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// There is no such device, or a library that it needs is missing.
    #[error("{0}")]
    Absent(String),
    /// An argument is invalid.
    #[error("{0}")]
    Argument(String),
    /// A layout leaves its buffer.
    #[error("{0}")]
    Bounds(String),
    /// A launch or an allocation asks for more than the device has.
    #[error("{0}")]
    Refused(Box<Refusal>),
    /// A kernel does not compile.
    #[error("{0}")]
    Compile(String),
    /// A call to the driver has failed.
    #[error("{0}")]
    Driver(String),
}

/// The result of using a device.
pub type Result<T = ()> = std::result::Result<T, Error>;

impl From<striate_layout::Error> for Error {
    fn from(cause: striate_layout::Error) -> Self {
        Self::Bounds(cause.to_string())
    }
}

/// The devices of all back ends with their limits, or why a back end has none, as indented lines.
pub fn survey() -> String {
    let mut lines = Vec::new();
    for backend in Backend::ALL {
        match backend.devices() {
            Err(why) => lines.push(format!("  {}: none: {why}\n", backend.name())),
            Ok(devices) => devices.iter().for_each(|device| {
                lines.push(format!("  {}  {}\n", device.selector, device.name));
                lines.extend(device.limits.to_string().lines().map(|line| format!("    {line}\n")));
            }),
        }
    }
    lines.concat()
}

/// Locks a cache, which a panic leaves usable.
fn hold<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
