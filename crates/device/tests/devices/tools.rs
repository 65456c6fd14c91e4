//! The suite under Oclgrind and on the stand-in for CUDA, and the kernels under NVIDIA's own compiler.

use striate_device::{Argument, Backend, Error, Memory, Nvrtc, samples};

use crate::kit::{self, rerun};

/// Runs tests on Oclgrind's device, whose groups are smaller than the library's kernels would like.
fn under_oclgrind(arguments: &[&str], counts_instructions: bool) -> Option<String> {
    let library = kit::needed("/usr/lib/oclgrind/liboclgrind-rt-icd.so".into())?;
    let vendors = tempfile::tempdir().unwrap();
    std::fs::write(vendors.path().join("oclgrind.icd"), library.to_str().unwrap()).unwrap();
    let environment = [
        ("OCL_ICD_VENDORS", vendors.path().to_str().unwrap()),
        ("STRIATE_DEVICE", "opencl"),
        ("OCLGRIND_MAX_WGSIZE", "96"),
        ("OCLGRIND_NUM_THREADS", "1"),
        ("OCLGRIND_INST_COUNTS", if counts_instructions { "1" } else { "0" }),
    ];
    // Its runtime is not made for several threads.
    Some(rerun(&[arguments, &["--test-threads=1"]].concat(), environment.map(|(name, value)| (name, value.into()))))
}

/// Oclgrind exits with 0 whatever it finds. Each of its reports has this.
const REPORT: &str = "Kernel: ";

#[test]
fn oclgrind_finds_no_invalid_access_in_the_suite() {
    let Some(said) = under_oclgrind(&["suite::", "--skip", "long_transfers"], false) else { return };
    assert!(!said.contains(REPORT) && !said.contains("Invalid") && !said.contains("OCLGRIND FATAL"), "{said}");
}

#[test]
fn oclgrind_reports_a_read_past_a_buffer() {
    let Some(said) = under_oclgrind(&["reads_past_a_buffer", "--ignored"], false) else { return };
    assert!(said.contains(REPORT) && said.contains("Invalid read of size 4"), "{said}");
}

#[test]
#[ignore = "another test runs it under Oclgrind"]
fn reads_past_a_buffer() {
    let device = crate::device();
    assert!(device.name().contains("Oclgrind"));
    let kernel = device.compile("__kernel void past(__global int *all) { all[0] = all[1]; }", "past").unwrap();
    let memory = Memory::zeros(&device, 4).unwrap();
    // SAFETY: the simulator stops the read.
    unsafe { kernel.launch([1; 3], [1; 3], &[Argument::Global(&memory)]) }.and(device.finish()).unwrap();
}

#[test]
fn a_search_that_matches_early_skips_most_of_the_work() {
    let instructions = |test| {
        let said = under_oclgrind(&[test], true)?;
        Some(
            said.lines()
                .filter_map(|line| line.split_once(" - ")?.0.trim().replace(',', "").parse::<u64>().ok())
                .sum::<u64>(),
        )
    };
    let Some((early, never)) = instructions("one_search_matches_early").zip(instructions("one_search_matches_nothing"))
    else {
        return;
    };
    assert!(early > 0 && 10 * early < never, "{early} instructions with a match, and {never} with none");
}

#[test]
fn the_suite_passes_on_the_stand_in_for_cuda() {
    kit::stand_in().inspect(|environment| drop(rerun(&["suite::"], environment.clone())));
}

#[test]
fn nvrtc_compiles_every_kind_of_kernel() {
    let Some(library) = kit::file("cuda_nvrtc/lib/libnvrtc.so.12") else { return };
    rerun(&["compiles_the_samples", "--ignored"], [("STRIATE_NVRTC", library.display().to_string())]);
}

#[test]
#[ignore = "another test runs it with STRIATE_NVRTC set"]
fn compiles_the_samples() {
    let (nvrtc, sources) = (Nvrtc::get().unwrap(), samples(Backend::Cuda));
    for source in &sources {
        let code = nvrtc.compile(source, "striate", 80).unwrap_or_else(|error| panic!("{error}\n{source}"));
        assert!(code.starts_with(b"\x7fELF"));
    }
    // A GPU that is later than the compiler gets PTX.
    assert!(String::from_utf8_lossy(&nvrtc.compile(&sources[0], "striate", 990).unwrap()).contains(".entry striate"));
    assert!(matches!(nvrtc.compile("nonsense", "striate", 80), Err(Error::Compile(log)) if log.contains("error")));
}
