//! The program's own kernels, against the limits that a driver tells of.

use striate_device::{Argument, Backend, Device, Error, Kernel, Launch, Memory, Refusal, Resource};

use crate::{contents, device};

fn compile(device: &Device, source: &str) -> Kernel {
    device.compile(&(device.prelude().to_owned() + source), "mine").unwrap()
}

#[track_caller]
fn refusal<T: std::fmt::Debug>(outcome: Result<T, Error>, resource: Resource) -> Refusal {
    let Err(Error::Refused(refusal)) = outcome else { panic!("{resource:?} should be short: {outcome:?}") };
    let text = refusal.to_string();
    assert_eq!(refusal.resource, resource, "{text}");
    assert!(
        [refusal.asked.to_string(), refusal.limit.to_string(), "fit".into()].iter().all(|it| text.contains(it)),
        "{text}"
    );
    *refusal
}

#[test]
fn a_group_that_is_too_large_is_refused_and_the_size_that_fits_runs() {
    let device = device();
    let kernel = compile(&device, "KERNEL void mine(GLOBAL u8 *out, u64 len) { if (ITEM < len) out[ITEM] = 7; }");
    let len = 2 * device.limits().group;
    let (memory, bytes) = (Memory::zeros(&device, len).unwrap(), len.to_ne_bytes());
    // SAFETY: those are the kernel's arguments, and it stays within `len` bytes.
    let launch =
        |groups, group| unsafe { kernel.launch(groups, group, &[Argument::Global(&memory), Argument::Value(&bytes)]) };
    let fits = refusal(launch([1, 1, 1], [len, 1, 1]), Resource::GroupSize).fits.unwrap();
    assert_eq!(contents(&memory), vec![0; len]);
    launch(fits.groups, fits.group).unwrap();
    assert_eq!(contents(&memory), vec![7; len]);

    let most = kernel.footprint().group;
    if most < device.limits().group {
        assert_eq!(refusal(launch([1, 1, 1], [most + 1, 1, 1]), Resource::Registers).limit, most);
    }
    let too_much = Launch { local_bytes: device.limits().local_bytes + 1, ..Launch::linear(1, 1) };
    refusal(kernel.check(&too_much), Resource::LocalMemory);
}

#[test]
fn a_buffer_that_is_too_large_is_refused() {
    let device = device();
    let limit = device.limits().allocation;
    assert_eq!(refusal(Memory::zeros(&device, limit + 1), Resource::Allocation).limit, limit);
}

#[test]
fn a_source_that_does_not_compile_gives_the_log() {
    let device = device();
    let source = device.prelude().to_owned() + "KERNEL void mine(GLOBAL u8 *out) { *out = undeclared_name; }";
    assert!(matches!(device.compile(&source, "mine"), Err(Error::Compile(log)) if log.contains("undeclared_name")));
}

#[test]
fn opencl_launches_are_held_to_local_and_constant_memory_and_arguments() {
    let device = device();
    if device.backend() != Backend::OpenCl {
        return;
    }
    let limits = device.limits();
    let source = "KERNEL void mine(GLOBAL u8 *out, __local u8 *given, __constant u8 *table) {
        volatile __local u8 own[1000];
        own[out[0]] = given[0] = table[0] + 5;
        out[0] = own[out[1]];
    }";
    let (kernel, out) = (compile(&device, source), Memory::zeros(&device, 2).unwrap());
    let launch = |local, table: usize| {
        let table = Memory::zeros(&device, table).unwrap();
        // SAFETY: those are the kernel's arguments, and it uses no more than two bytes of any.
        unsafe {
            kernel.launch([1; 3], [1; 3], &[Argument::Global(&out), Argument::Local(local), Argument::Constant(&table)])
        }
    };
    let fits = refusal(launch(limits.local_bytes - 999, 1), Resource::LocalMemory).fits.unwrap();
    assert!(fits.local_bytes <= limits.local_bytes - 1000);
    refusal(launch(1, limits.constant_bytes + 1), Resource::ConstantMemory);
    launch(fits.local_bytes / 2, limits.constant_bytes).unwrap();
    assert_eq!(contents(&out), [5, 0]);

    let long = vec![0; limits.argument_bytes + 1];
    // SAFETY: it is refused before the driver sees it.
    refusal(unsafe { kernel.launch([1; 3], [1; 3], &[Argument::Value(&long)]) }, Resource::ArgumentSize);
}

#[test]
fn opencl_kernels_tell_their_images_samplers_and_required_group() {
    let device = device();
    if device.backend() != Backend::OpenCl {
        return;
    }
    let many =
        |count: usize, kind: &str, name: char| (0..=count).map(|at| format!("{kind} {name}{at}")).collect::<Vec<_>>();
    let limits = device.limits();
    for (resource, parameters) in [
        (Resource::ReadImages, many(limits.read_images, "read_only image2d_t", 'r')),
        (Resource::WriteImages, many(limits.write_images, "write_only image2d_t", 'w')),
        (Resource::Samplers, many(limits.samplers, "sampler_t", 's')),
    ] {
        let kernel = compile(&device, &format!("KERNEL void mine({}) {{}}", parameters.join(", ")));
        assert_eq!(refusal(kernel.check(&Launch::linear(1, 1)), resource).asked, parameters.len());
    }
    let kernel = compile(&device, "KERNEL __attribute__((reqd_work_group_size(4, 2, 1))) void mine(GLOBAL u8 *out) {}");
    assert_eq!(refusal(kernel.check(&Launch::linear(1, 8)), Resource::GroupSize).fits.unwrap().group, [4, 2, 1]);
}

#[test]
fn a_bad_selector_names_the_choices() {
    assert!(matches!(Device::select("vulkan", 0), Err(Error::Argument(text)) if text.contains("cuda, opencl")));
    let past = format!("{}:99", device().backend().name());
    assert!(matches!(Device::select(&past, 0), Err(Error::Absent(text)) if text.contains(&past)));
}
