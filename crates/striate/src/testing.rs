//! Runs a test as a job of its own.
//!
//! The test's thread starts the test program again. That copy becomes the launcher before `main`, while it has one
//! thread, and its ranks are further copies, whose harness runs just this test.

use std::fmt::Debug;
use std::ops::{Range, RangeInclusive};
use std::process::{Command, Stdio};

use crate::Comm;
use crate::job::{launch, run_rank};

/// Holds the number of ranks and options for the launcher, and [`RANK`] for its ranks.
const ROLE: &str = "STRIATE_TEST_ROLE";
const RANK: &str = "rank";
/// Each rank's last line. The harness succeeds also if it finds no such test.
const PASSED: &str = "[this rank has passed]";

/// The sizes of a test's jobs.
pub trait Sizes {
    fn each(self) -> Vec<usize>;
}

impl Sizes for usize {
    fn each(self) -> Vec<usize> {
        vec![self]
    }
}

macro_rules! lists {
    ($([$($generics:tt)*] $type:ty),*) => {$(
        impl<$($generics)*> Sizes for $type {
            fn each(self) -> Vec<usize> {
                self.into_iter().collect()
            }
        }
    )*};
}

lists!([] Range<usize>, [] RangeInclusive<usize>, [const N: usize] [usize; N]);

/// What a test returns.
pub trait Verdict {
    fn failure(self) -> Option<String>;
}

impl Verdict for () {
    fn failure(self) -> Option<String> {
        None
    }
}

impl<E: Debug> Verdict for Result<(), E> {
    fn failure(self) -> Option<String> {
        self.err().map(|error| format!("{error:?}"))
    }
}

fn exit(status: crate::Result<u8>) -> ! {
    std::process::exit(status.inspect_err(|error| eprintln!("striate: {error}")).map_or(1, i32::from))
}

/// Becomes the launcher of a test's job, if this process was started for that.
pub extern "C" fn launch_if_asked() {
    crate::job::launch_if_ordered();
    let role = std::env::var(ROLE).unwrap_or_default();
    if let Some((Ok(ranks), options)) = role.split_once(' ').map(|(ranks, options)| (ranks.parse(), options)) {
        let options: Vec<_> = options.split_whitespace().chain(["--bind-to", "none", "-genv", ROLE, RANK]).collect();
        exit(launch(ranks, &options));
    }
}

/// Runs the test at `path`, which begins with its crate.
#[track_caller]
pub fn test<V: Verdict>(path: &str, sizes: impl Sizes, (timeout, survive): (u64, bool), body: fn(&Comm) -> V) {
    if std::env::var_os(ROLE).is_some_and(|role| role == RANK) {
        let outcome = run_rank(|world| body(world).failure().map_or(Ok(()), |failure| Err(failure.into())));
        exit(outcome.map(|()| eprintln!("\n{PASSED}")).map(|()| 0));
    }
    let (name, sizes) = (path.split_once("::").map_or(path, |(_, name)| name), sizes.each());
    assert!(!sizes.is_empty(), "the test has no number of ranks");
    for ranks in sizes {
        let mut job = Command::new(std::env::current_exe().expect("the test program can be found"));
        job.args([name, "--exact", "--include-ignored", "--nocapture", "--quiet"]).stdin(Stdio::null());
        let role = format!("{ranks} --timeout {timeout} {}", if survive { "--survive" } else { "" });
        let ended = job.env(ROLE, role).output().expect("the test program can be started");
        let (stdout, stderr) = (String::from_utf8_lossy(&ended.stdout), String::from_utf8_lossy(&ended.stderr));
        let own = |text: &str| -> String {
            text.split_inclusive('\n')
                .filter(|line| !["", "running 1 test", PASSED].contains(&line.trim_end()))
                .collect()
        };
        print!("{}", own(&stdout));
        let passed = ended.status.success() && stderr.matches(PASSED).count() >= if survive { 1 } else { ranks };
        assert!(passed, "the job of {ranks} ranks failed ({}):\n{}", ended.status, own(&stderr));
        eprint!("{}", own(&stderr));
    }
}
