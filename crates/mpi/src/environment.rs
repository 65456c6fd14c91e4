//! What a program can ask about its library, its host and the time.

use rustix::time::{ClockId, Timespec, clock_getres, clock_gettime};

use crate::info::Hints;
use crate::prelude::*;

pub fn mpi_get_version(version: Out<i32>, subversion: Out<i32>) -> Result {
    version.set(MPI_VERSION);
    subversion.reply(MPI_SUBVERSION)
}

pub fn mpi_get_library_version(version: OutText, resultlen: Out<i32>) -> Result {
    version.reply(concat!("Striate ", env!("CARGO_PKG_VERSION")).as_bytes(), MPI_MAX_LIBRARY_VERSION_STRING, resultlen)
}

pub fn mpi_abi_get_version(abi_major: Out<i32>, abi_minor: Out<i32>) -> Result {
    abi_major.set(ABI_VERSION.0);
    abi_minor.reply(ABI_VERSION.1)
}

pub fn mpi_abi_get_info(info: Out<InfoHandle>) -> Result {
    let mut hints = Hints::default();
    for key in ["mpi_aint_size", "mpi_count_size", "mpi_offset_size"] {
        hints.set(key, size_of::<i64>().to_string());
    }
    hints.reply(info)
}

pub fn mpi_get_processor_name(name: OutText, resultlen: Out<i32>) -> Result {
    name.reply(rustix::system::uname().nodename().to_bytes(), MPI_MAX_PROCESSOR_NAME, resultlen)
}

/// The library tells no hardware resources apart, which the standard allows it to say with no keys.
pub fn mpi_get_hw_resource_info(hw_info: Out<InfoHandle>) -> Result {
    Hints::default().reply(hw_info)
}

pub use {unsupported_gpu as mpix_query_hip_support, unsupported_gpu as mpix_query_ze_support};

/// Programs ask this before they pass a device's pointer, and stage their data if the answer is no.
pub fn mpix_query_cuda_support() -> i32 {
    (striate_engine::device::recognises_cuda() == Ok(true)).into()
}

pub fn unsupported_gpu() -> i32 {
    0
}

pub fn mpix_gpu_query_support(gpu_type: Arg<i32>, is_supported: Out<i32>) -> Result {
    match gpu_type.value {
        MPIX_GPU_SUPPORT_CUDA => is_supported.reply(mpix_query_cuda_support()),
        MPIX_GPU_SUPPORT_HIP | MPIX_GPU_SUPPORT_ZE => is_supported.reply(unsupported_gpu()),
        _ => Err(gpu_type.reject(MPI_ERR_ARG, "is not a kind of GPU")),
    }
}

fn seconds(time: Timespec) -> f64 {
    time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9
}

pub fn mpi_wtime() -> f64 {
    seconds(clock_gettime(ClockId::Monotonic))
}

pub fn mpi_wtick() -> f64 {
    seconds(clock_getres(ClockId::Monotonic))
}

/// Starts or stops the verbose lines. Level 2 asks a profiler to flush its buffers, and they have none.
pub fn mpi_pcontrol(level: i32) -> Result {
    if level != 2 {
        striate_engine::watch::set_verbose(level > 0);
    }
    Ok(())
}
