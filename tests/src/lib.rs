//! Installs Striate once, compiles C programs against it, and runs them as real jobs.
//!
//! A file `tests/c/NAME.c` holds named cases (see `check.h` there). One line makes a test of them all:
//!
//! ```no_run
//! striate_tests::cases!(messages_arrive, "p2p");
//! striate_tests::cases!(messages_arrive_with_a_setting, "p2p", "SOME_VARIABLE" = "value");
//! ```
//!
//! `STRIATE_TEST_PREFIX` names an installed tree to test in place of a fresh one, and `STRIATE_TEST_CASE` runs only
//! the cases whose names contain it.

#![forbid(unsafe_code)]

pub mod mistakes;
mod process;
pub mod rig;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock, Mutex, OnceLock};

pub use process::{Outcome, Run, TIME_LIMIT, sorted, state, wait_until};

/// Defines a test that runs every case of `tests/c/FILE.c`, with any `"NAME" = "value"` added to the environment.
#[macro_export]
macro_rules! cases {
    ($test:ident, $file:literal $(, $name:literal = $value:expr)* $(,)?) => {
        #[test]
        fn $test() {
            $crate::run_cases($file, &[$(($name, $value)),*]);
        }
    };
}

/// A folder for what the tests build.
fn products() -> PathBuf {
    let folder = xtask::target_dir().join("striate-tests");
    fs::create_dir_all(&folder).expect("the target folder is writable");
    folder
}

/// The installed tree under test.
pub fn prefix() -> &'static Path {
    static PREFIX: LazyLock<Result<PathBuf, String>> = LazyLock::new(|| install().map_err(|e| format!("{e:#}")));
    PREFIX.as_ref().unwrap_or_else(|error| panic!("there is no Striate to test: {error}"))
}

fn install() -> Result<PathBuf, Box<dyn std::error::Error>> {
    if let Some(prefix) = std::env::var_os("STRIATE_TEST_PREFIX") {
        return Ok(xtask::workspace().join(prefix).canonicalize()?);
    }
    let (prefix, note) = (products().join("prefix"), products().join("installed-for"));
    let lock = File::create(products().join("lock"))?;
    lock.lock()?;
    // The test programs of one run share a parent, and the first of them installs for all.
    let run = std::env::var_os("CARGO").and_then(|_| parent_identity());
    if run.is_none() || fs::read_to_string(&note).ok() != run {
        xtask::install(&prefix, &xtask::Build::new("dev")).map_err(|error| format!("{error:#}"))?;
        fs::write(note, run.unwrap_or_default())?;
    }
    Ok(prefix.canonicalize()?)
}

/// The parent's process id and time of birth, if it is cargo.
fn parent_identity() -> Option<String> {
    let parent = std::os::unix::process::parent_id();
    let status = fs::read_to_string(format!("/proc/{parent}/stat")).ok()?;
    let (name, fields) = status.rsplit_once(')')?;
    name.contains("(cargo").then_some(format!("{parent} {}", fields.split_whitespace().nth(19)?))
}

/// A command for any program, in an environment without the settings that cargo or an outer job left there.
pub fn command(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(program);
    for name in [
        "LD_LIBRARY_PATH",
        "MPIEXEC_TIMEOUT",
        "OMP_NUM_THREADS",
        "PMI_FD",
        "PMI_RANK",
        "PMI_SIZE",
        "SLURM_JOB_ID",
        "SLURM_JOBID",
        "HYDRA_HOST_FILE",
    ] {
        command.env_remove(name);
    }
    command
}

/// A command for one of the installed programs, such as `mpicc`.
pub fn tool(name: &str) -> Command {
    command(prefix().join("bin").join(name))
}

/// `mpiexec -n RANKS`, to which the caller adds a program.
pub fn mpiexec(ranks: u32) -> Command {
    let mut command = tool("mpiexec");
    command.args(["-n", &ranks.to_string()]);
    command
}

/// The path of `tests/c/NAME.c`.
pub fn source(name: &str) -> PathBuf {
    xtask::workspace().join(format!("tests/c/{name}.c"))
}

/// The flags with which all C code of the tests is compiled.
pub const C_FLAGS: [&str; 5] = ["-O1", "-g", "-Wall", "-Wextra", "-Werror"];

/// Compiles `tests/c/NAME.c` with the installed `mpicc`, once in a process, and gives the program's path.
///
/// A name of the form `NAME.abi` is compiled for the standard ABI.
pub fn compile(name: &str) -> PathBuf {
    static PROGRAMS: Mutex<BTreeMap<String, Arc<OnceLock<PathBuf>>>> = Mutex::new(BTreeMap::new());
    let program = PROGRAMS.lock().unwrap().entry(name.into()).or_default().clone();
    let build = || {
        // Another process may be running the program, so the new one is renamed into place.
        let scratch = tempfile::tempdir_in(products()).unwrap();
        let (new, program) = (scratch.path().join("new"), products().join(format!("c-{}", name.replace('/', "-"))));
        let (compiler, file) = name.strip_suffix(".abi").map_or(("mpicc", name), |file| ("mpicc_abi", file));
        tool(compiler).args(C_FLAGS).arg(source(file)).args(["-pthread", "-lm", "-o"]).arg(&new).run().success();
        fs::rename(new, &program).unwrap();
        program
    };
    program.get_or_init(build).clone()
}

/// Runs each case of `tests/c/NAME.c` as a job of its own, at each of its sizes, and panics naming those that fail.
pub fn run_cases(name: &str, environment: &[(&str, &str)]) {
    run_cases_of(&compile(name), "", environment);
}

/// Like [`run_cases`], for the cases of a compiled program whose names contain `part`.
pub fn run_cases_of(program: &Path, part: &str, environment: &[(&str, &str)]) {
    let (name, listing) = (program.display(), command(program).run().success());
    assert!(listing.lines().any(|line| line.contains(part)), "{name} has no such cases");
    let wanted = std::env::var("STRIATE_TEST_CASE").unwrap_or_default();
    let mut failures = Vec::new();
    for line in listing.lines() {
        let (case, ranks) = line.split_once(' ').expect("a case's name and size");
        if case.contains(&wanted) && case.contains(part) {
            let mut job = mpiexec(ranks.parse().expect("a number of ranks"));
            let outcome = job.arg(program).args([case, ranks]).envs(environment.iter().copied()).run();
            if outcome.code != Some(0) {
                failures.push(format!("{case} on {ranks} ranks: {outcome}"));
            }
        }
    }
    assert!(failures.is_empty(), "{} failed in {name}:\n\n{}", failures.len(), failures.join("\n"));
}
