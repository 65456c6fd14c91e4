//! Finds the ranks of a running job among the descendants of its launcher.

use std::collections::{BTreeMap, VecDeque};
use std::fs;

use anyhow::{Result, ensure};
use rustix::process::Pid;

/// Where launchers tell a process its rank.
const VARIABLES: [&str; 3] = ["PMI_RANK", "PMIX_RANK", "SLURM_PROCID"];

/// Of the processes with one rank's number, the nearest that has loaded Striate wins, and else the nearest. That passes
/// over wrapper scripts, and over the ranks of spawned jobs.
pub fn ranks_under(launcher: i32) -> Result<BTreeMap<u32, Pid>> {
    let mut children = BTreeMap::<i32, Vec<i32>>::new();
    for process in fs::read_dir("/proc")?.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok()) {
        parent(process).into_iter().for_each(|parent| children.entry(parent).or_default().push(process));
    }
    ensure!(parent(launcher).is_some(), "there is no process {launcher}");
    let (mut pending, mut found) = (VecDeque::from([launcher]), BTreeMap::<u32, (Pid, bool)>::new());
    while let Some(process) = pending.pop_front() {
        // A rank that has joined its job is not searched further.
        let joined = read(process, "maps").contains("/memfd:striate");
        pending.extend(children.remove(&process).filter(|_| !joined).into_iter().flatten());
        if let Some(rank) = rank(process).or(joined.then_some(0))
            && found.get(&rank).is_none_or(|&(_, known)| joined && !known)
        {
            found.extend(Pid::from_raw(process).map(|process| (rank, (process, joined))));
        }
    }
    ensure!(!found.is_empty(), "process {launcher} has started no rank on this host that this user may look at");
    Ok(found.into_iter().map(|(rank, (process, _))| (rank, process)).collect())
}

fn read(process: i32, file: &str) -> String {
    String::from_utf8_lossy(&fs::read(format!("/proc/{process}/{file}")).unwrap_or_default()).into_owned()
}

fn parent(process: i32) -> Option<i32> {
    read(process, "stat").rsplit_once(')')?.1.split_whitespace().nth(1)?.parse().ok()
}

fn rank(process: i32) -> Option<u32> {
    let variables = read(process, "environ");
    let value = |name: &&str| variables.split('\0').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
    VARIABLES.iter().find_map(value)?.parse().ok()
}
