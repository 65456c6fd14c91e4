//! Device memory from C: on OpenCL, and on the stand-in for CUDA or, with `STRIATE_DEVICE=cuda`, on a GPU.

#[path = "../cuda/kit.rs"]
mod kit;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use striate_tests::{C_FLAGS, Run, run_cases_of, source, tool};

fn compile(name: &str, flags: &[&str]) -> PathBuf {
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    tool("mpicc")
        .args(C_FLAGS)
        .arg(source("devices"))
        .args(flags)
        .args(["-pthread", "-o"])
        .arg(&program)
        .run()
        .success();
    program
}

fn on_cuda(wanted: &str, more: &[(&str, &str)]) {
    static PROGRAM: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
        Some(compile("devices-cuda", &["-DON_CUDA", "-isystem", kit::file("cuda_runtime/include")?.to_str()?, "-ldl"]))
    });
    let environment = if kit::wants_gpu() { Some(Vec::new()) } else { kit::stand_in() };
    if let Some((program, environment)) = PROGRAM.as_ref().zip(environment) {
        let environment = environment.iter().map(|(name, value)| (*name, value.as_str()));
        run_cases_of(
            program,
            wanted,
            &environment.chain([("STRIATE_CUDA", "on")]).chain(more.iter().copied()).collect::<Vec<_>>(),
        );
    }
}

#[test]
fn opencl_buffers_go_wherever_host_buffers_go() {
    run_cases_of(&compile("devices-opencl", &["-lOpenCL"]), "", &[]);
}

#[test]
fn cuda_memory_goes_wherever_host_memory_goes() {
    on_cuda("", &[]);
}

#[test]
fn cuda_messages_go_through_the_host_where_peers_cannot_map_each_other() {
    on_cuda("message", &[("STRIATE_TEST_NO_IPC", "1")]);
}

#[test]
fn the_checker_finds_no_fault_with_device_memory() {
    on_cuda("messages_", &[("STRIATE_CHECK", "on")]);
}

#[test]
fn info_lists_the_devices_and_their_limits() {
    let said = tool("striate").arg("info").envs(kit::stand_in().unwrap_or_default()).run().success();
    assert!(said.contains("opencl:0") && said.contains("local memory") && said.contains("samplers"), "{said}");
    assert!(
        kit::stand_in().is_none() || said.contains("cuda:0  Stand-in") && said.contains("65536 for a group"),
        "{said}"
    );
}
