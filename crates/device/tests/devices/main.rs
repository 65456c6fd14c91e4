//! Holds devices to the host. The tests in `suite` run on the device that `STRIATE_DEVICE` selects, and those in
//! `tools` run them again under Oclgrind and on the stand-in for CUDA.

#[path = "../../../../tests/cuda/kit.rs"]
mod kit;
mod limits;
#[allow(dead_code, reason = "only the generator is used")]
#[path = "../../../layout/tests/model/mod.rs"]
mod model;
mod tools;

mod suite {
    mod elements;
    mod launches;
    mod layouts;
}

use striate_device::{Backend, Device, Memory, Region};

fn device() -> Device {
    Device::open(0).unwrap_or_else(|error| panic!("the tests need a device, such as PoCL: {error}"))
}

/// How many cases to try. PoCL and its like take ten times as long to compile a kernel as the others do.
fn cases(device: &Device, few: u32, many: u32) -> u32 {
    if device.backend() == Backend::OpenCl && !device.name().contains("Oclgrind") { few } else { many }
}

/// Bytes with no pattern that a wrong offset could keep.
fn noise(len: usize, seed: u64) -> Vec<u8> {
    let mix = |word: u64| (word ^ word >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (0..len as u64).map(|at| (mix(mix(at + (seed << 40) + 1)) >> 56) as u8).collect()
}

fn filled(device: &Device, bytes: &[u8]) -> Memory {
    let memory = Memory::zeros(device, bytes.len()).unwrap();
    Region::run(&memory, 0..bytes.len()).unwrap().upload(0, bytes).unwrap();
    memory
}

fn contents(memory: &Memory) -> Vec<u8> {
    let mut bytes = vec![0; memory.len()];
    Region::run(memory, 0..bytes.len()).unwrap().download(0, &mut bytes).unwrap();
    bytes
}
