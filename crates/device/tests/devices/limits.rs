//! Each limit of the launch check, on the numbers of a typical GPU.

use striate_device::{Footprint, Launch, Limits, Resource, check};

fn gpu() -> (Limits, Footprint, Launch) {
    let (mut limits, mut kernel) = (Limits::default(), Footprint::default());
    (limits.memory, limits.allocation, limits.group) = (8 << 30, 2 << 30, 1024);
    (limits.group_sides, limits.grid_sides) = ([1024, 1024, 64], [i32::MAX as usize, 65535, 65535]);
    (limits.registers, limits.private_bytes, limits.local_bytes) = (Some(65536), Some(512 << 10), 49152);
    (limits.constant_bytes, limits.constant_arguments, limits.argument_bytes) = (65536, 9, 4096);
    (limits.read_images, limits.write_images, limits.samplers) = (256, 16, 32);
    (kernel.name, kernel.group, kernel.warp, kernel.registers) = ("blur".into(), 1024, 32, Some(32));
    (limits, kernel, Launch::linear(10, 1024))
}

type Change = fn(&mut Limits, &mut Footprint, &mut Launch);

/// Asserts the resource, what was asked and the limit; that the text has some words; and that what is said to fit does.
#[track_caller]
fn refused(change: Change, wanted: (Resource, usize, usize), words: &str) -> Option<Launch> {
    let (mut limits, mut kernel, mut launch) = gpu();
    assert_eq!(check(&limits, &kernel, &launch), Ok(()));
    change(&mut limits, &mut kernel, &mut launch);
    let refusal = check(&limits, &kernel, &launch).unwrap_err();
    assert_eq!((refusal.resource, refusal.asked, refusal.limit), wanted);
    assert!(refusal.to_string().starts_with("`blur` asks for") && refusal.to_string().contains(words), "{refusal}");
    refusal.fits.inspect(|fits| assert_eq!(check(&limits, &kernel, fits), Ok(())))
}

#[test]
fn work_group_size() {
    let fits =
        refused(|_, _, it| it.group = [64, 32, 1], (Resource::GroupSize, 2048, 1024), "allows 1024; 32 x 32 x 1 fits");
    assert_eq!(fits.unwrap().groups, [20, 1, 1]);
    refused(|_, _, it| it.group = [1, 1, 128], (Resource::GroupSize, 128, 64), "along side 2; 1 x 1 x 64 fits");
    refused(
        |_, _, it| (it.groups, it.group) = ([0; 3], [usize::MAX; 3]),
        (Resource::GroupSize, usize::MAX, 1024),
        "fits",
    );
    refused(
        |_, it, _| it.required_group = Some([16, 16, 1]),
        (Resource::GroupSize, 1024, 256),
        "only 16 x 16 x 1 fits",
    );
}

#[test]
fn grid_size() {
    refused(|_, _, it| it.groups[1] = 70000, (Resource::GridSize, 70000, 65535), "70000 groups along side 1");
}

#[test]
fn registers() {
    let words = "100 registers and 0 bytes of private memory for each it is limited to 655, where the device allows 1024 \
                 work items and 65536 registers; 640 x 1 x 1 fits";
    refused(|_, it, _| it.registers = Some(100), (Resource::Registers, 1024, 655), words);
    // OpenCL tells only what is left.
    refused(|_, it, _| (it.registers, it.group) = (None, 256), (Resource::Registers, 1024, 256), "256 x 1 x 1 fits");
}

#[test]
fn private_memory() {
    let fits =
        refused(|_, it, _| it.private_bytes = 1 << 20, (Resource::PrivateMemory, 1 << 20, 512 << 10), "must change");
    assert_eq!(fits, None);
    let change: Change = |limits, kernel, _| (limits.private_bytes, kernel.private_bytes) = (None, 32 << 20);
    refused(change, (Resource::PrivateMemory, 32 << 30, 8 << 30), "256 x 1 x 1 fits");
}

#[test]
fn local_memory() {
    let change: Change = |_, kernel, launch| (kernel.local_bytes, launch.local_bytes) = (1024, 65536);
    let words =
        "(1024 its own, 65536 at launch), and the device allows 49152; 48128 bytes at launch fit, or 752 work items";
    refused(change, (Resource::LocalMemory, 66560, 49152), words);
    assert_eq!(refused(|_, it, _| it.local_bytes = 50000, (Resource::LocalMemory, 50000, 49152), "must shrink"), None);
}

#[test]
fn constant_memory() {
    refused(|_, _, it| it.constant_bytes = 65537, (Resource::ConstantMemory, 65537, 65536), "65536 fit");
    refused(|_, it, _| it.constant_bytes = 70000, (Resource::ConstantMemory, 70000, 65536), "must change");
    refused(|_, _, it| it.constant_arguments = 10, (Resource::ConstantArguments, 10, 9), "9 fit");
}

#[test]
fn argument_size() {
    refused(|_, _, it| it.argument_bytes = 4104, (Resource::ArgumentSize, 4104, 4096), "4104 bytes of arguments");
}

#[test]
fn images_and_samplers() {
    refused(|_, _, it| it.read_images = 257, (Resource::ReadImages, 257, 256), "256 fit");
    refused(|_, it, _| it.write_images = 17, (Resource::WriteImages, 17, 16), "16 fit");
    refused(|_, _, it| it.samplers = 33, (Resource::Samplers, 33, 32), "32 fit");
}

#[test]
fn allocation_size() {
    refused(|_, _, it| it.allocation_bytes = 3 << 30, (Resource::Allocation, 3 << 30, 2 << 30), "2147483648 fit");
}
