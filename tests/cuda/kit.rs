//! Finds NVIDIA's headers and compiler, and builds the stand-ins for its libraries. Several packages' tests share it.
#![allow(dead_code, reason = "each package uses a part")]

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

const SCRATCH: &str = env!("CARGO_TARGET_TMPDIR");

/// A file that the tests need. If it is missing this says that the test is skipped, or fails it if
/// `STRIATE_TEST_DEVICES` is `required`.
pub fn needed(path: PathBuf) -> Option<PathBuf> {
    if !path.exists() {
        let reason = format!("{} is missing; .ci/run installs it", path.display());
        assert!(std::env::var_os("STRIATE_TEST_DEVICES").is_none_or(|value| value != "required"), "{reason}");
        // The harness hides what `eprintln!` prints in a test that passes.
        let test = std::thread::current().name().unwrap_or_default().to_owned();
        let _ = writeln!(std::io::stderr(), "\n*** NOT TESTED: {test}: {reason} ***");
    }
    path.exists().then_some(path)
}

/// A file of PyPI's `nvidia-cuda-runtime-cu12` or `nvidia-cuda-nvrtc-cu12`, in `cuda-kit` under the target folder.
pub fn file(name: &str) -> Option<PathBuf> {
    needed(Path::new(SCRATCH).with_file_name("cuda-kit").join("nvidia").join(name))
}

/// Whether the tests have been asked to run on a real GPU.
pub fn wants_gpu() -> bool {
    std::env::var("STRIATE_DEVICE").is_ok_and(|selector| selector.starts_with("cuda"))
}

/// The environment in which a program gets the stand-ins in place of CUDA.
pub fn stand_in() -> Option<Vec<(&'static str, String)>> {
    let headers = [file("cuda_runtime/include")?, file("cuda_nvrtc/include")?];
    let here = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().map(|folder| folder.join("tests/cuda"));
    let sources = here.into_iter().find(|folder| folder.exists()).expect("the stand-ins are in the source tree");
    let changed =
        fs::read_dir(&sources).unwrap().map(|file| file.unwrap().metadata().unwrap().modified().unwrap()).max();
    let products =
        Path::new(SCRATCH).join(format!("cuda-{}", changed?.duration_since(std::time::UNIX_EPOCH).ok()?.as_millis()));
    fs::create_dir_all(&products).unwrap();
    let lock = File::create(products.join("lock")).unwrap();
    lock.lock().unwrap();
    for (source, library) in [("driver.cpp", "libcuda.so.1"), ("compiler.cpp", "libnvrtc.so")] {
        if !products.join(library).exists() {
            let mut build = Command::new("c++");
            build.args(["-std=c++17", "-Wall", "-Wextra", "-Werror", "-fPIC", "-shared"]).arg(sources.join(source));
            build.args([
                format!("-DSOURCES={sources:?}"),
                format!("-DPRODUCTS={products:?}"),
                format!("-Wl,-soname,{library}"),
            ]);
            headers.iter().for_each(|folder| _ = build.arg("-isystem").arg(folder));
            assert!(build.arg("-o").arg(products.join(library)).status().unwrap().success(), "{source} does not build");
        }
    }
    let folder = products.display().to_string();
    let compiler = format!("{folder}/libnvrtc.so");
    Some(vec![("LD_LIBRARY_PATH", folder), ("STRIATE_NVRTC", compiler), ("STRIATE_DEVICE", "cuda".into())])
}

/// Runs some of this program's tests again in an environment, and gives all that they print.
pub fn rerun<'a>(arguments: &[&str], environment: impl IntoIterator<Item = (&'a str, String)>) -> String {
    let ended = Command::new(std::env::current_exe().unwrap()).args(arguments).envs(environment).output().unwrap();
    let said = String::from_utf8_lossy(&[ended.stdout, ended.stderr].concat()).into_owned();
    assert!(ended.status.success() && !said.contains("running 0 tests"), "{}:\n{said}", ended.status);
    said
}
