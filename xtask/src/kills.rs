//! Runs `tests/c/chaos.c`, whose ranks are killed at seeded moments, and judges each run.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::rig::{LOGIN, Rig};

/// Marks all processes of a run.
const MARK: &str = "CHAOS_RUN";

/// One run of the built `program`, on this host or on a rig of three nodes, where every third also loses a host.
///
/// It fails unless the job names a death, ends well and leaves nothing running.
pub fn run(prefix: &Path, program: &Path, rig: Option<&Rig>, seed: u32) -> Result<()> {
    let (mpiexec, mark) = (prefix.join("bin/mpiexec"), format!("{}-{seed}-{}", std::process::id(), rig.is_some()));
    let mut job = rig.map_or_else(|| Command::new(&mpiexec), |rig| rig.command(LOGIN, &mpiexec));
    match rig {
        Some(rig) => job.args(["-hosts", &rig.nodes().join(","), "-ppn", "2"]),
        None => job.args(["-n", &(3 + seed / 2 % 4).to_string()]),
    };
    job.args(["--survive", "--timeout", "100", "-bind-to", "none"]).arg(program).arg(seed.to_string());
    job.args(rig.filter(|_| seed.is_multiple_of(3)).map(|_| "host")).env(MARK, &mark).env_remove("LD_LIBRARY_PATH");
    let output = job.stdin(Stdio::null()).output()?;
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    // Only a timer's signal, the loss of a host or a newcomer that gives up may end a rank.
    let is_planned = |line: &str| ["SIGKILL", "lost host", "status 0 without"].iter().any(|cause| line.contains(cause));
    let is_right = output.status.success() && stdout.contains("survived") && stderr.lines().all(is_planned);
    ensure!(is_right && stderr.contains("the job goes on"), "seed {seed}: {}\n{stdout}{stderr}", output.status);

    let is_marked = |entry: fs::DirEntry| {
        let variables = fs::read(entry.path().join("environ")).unwrap_or_default();
        variables.split(|&byte| byte == 0).any(|variable| variable == format!("{MARK}={mark}").as_bytes())
    };
    let has_agents = || rig.is_some_and(|rig| rig.processes("striate").is_ok_and(|agents| !agents.is_empty()));
    let is_clean = || !has_agents() && !fs::read_dir("/proc").into_iter().flatten().flatten().any(is_marked);
    let is_clean = (0..100).any(|_| is_clean() || (std::thread::sleep(Duration::from_millis(50)), false).1);
    ensure!(is_clean, "seed {seed}: processes were left running");
    Ok(())
}
