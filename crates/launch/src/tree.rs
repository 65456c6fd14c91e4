//! Finds and ends the processes that ranks started, wherever they have moved.

use std::fs;

use rustix::io::Errno;
use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions, WaitOptions};

/// The launcher's descendants.
pub struct Tree {
    /// Children from before the launcher's own `execve`, such as the `tee` in `mpiexec ... > >(tee log)`.
    inherited: Vec<Pid>,
}

impl Tree {
    /// Makes orphaned descendants children of this process. Call it before the first rank starts.
    pub fn adopt() -> Tree {
        let _ = process::set_child_subreaper(Some(process::getpid()));
        Tree { inherited: children() }
    }

    /// Kills the job's processes but the `spared`, a generation at a time, and waits until they are gone.
    pub fn kill(&self, spared: &[Pid]) {
        loop {
            let mut killed = children();
            killed.retain(|pid| !self.inherited.contains(pid) && !spared.contains(pid));
            killed.retain(|&pid| process::kill_process(pid, Signal::KILL).is_ok());
            if killed.is_empty() {
                return;
            }
            for pid in killed {
                let _ = process::waitpid(Some(pid), WaitOptions::empty());
            }
        }
    }
}

fn children() -> Vec<Pid> {
    let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    if matches!(process::waitid(WaitId::All, peek), Err(Errno::CHILD)) {
        return Vec::new();
    }
    let own = std::process::id().to_string();
    let child = |entry: fs::DirEntry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let status = String::from_utf8_lossy(&fs::read(entry.path().join("stat")).ok()?).into_owned();
        (status.rsplit_once(')')?.1.split_whitespace().nth(1)? == own).then_some(pid)
    };
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(child).collect()
}
