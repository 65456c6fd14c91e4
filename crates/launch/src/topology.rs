//! Learns which CPUs this process may use, and how they group into cores, caches, memory nodes and sockets.

use std::collections::BTreeSet;
use std::fs;

use rustix::thread::{CpuSet, sched_getaffinity};

/// A kind of group of CPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Level {
    Thread,
    Core,
    Cache,
    Numa,
    Socket,
}

impl Level {
    /// Reads a name of Hydra's or Open MPI's.
    pub fn parse(name: &str) -> Option<Level> {
        Some(match name {
            "hwthread" | "hwthreads" | "thread" => Level::Thread,
            "core" | "cores" | "l1cache" | "l2cache" => Level::Core,
            "l3cache" => Level::Cache,
            "numa" => Level::Numa,
            "socket" | "sockets" | "package" => Level::Socket,
            _ => return None,
        })
    }
}

/// Says which CPUs are in the same group as a given one.
pub type Topology<'a> = &'a dyn Fn(Level, usize) -> Vec<usize>;

/// The topology that the kernel reports. Where it is silent, a CPU is a core, and all share the rest.
pub fn of_this_host(level: Level, cpu: usize) -> Vec<usize> {
    let folder = format!("/sys/devices/system/cpu/cpu{cpu}");
    let file = match level {
        Level::Thread => return vec![cpu],
        Level::Core => Some("topology/thread_siblings_list".into()),
        Level::Cache => Some("cache/index3/shared_cpu_list".into()),
        Level::Socket => Some("topology/core_siblings_list".into()),
        Level::Numa => (fs::read_dir(&folder).into_iter().flatten().flatten())
            .filter_map(|entry| entry.file_name().into_string().ok())
            .find(|name| name.starts_with("node"))
            .map(|node| format!("{node}/cpulist")),
    };
    let listed = file.and_then(|file| parse_list(&fs::read_to_string(format!("{folder}/{file}")).ok()?));
    listed.unwrap_or_else(|| if level == Level::Core { vec![cpu] } else { allowed() })
}

/// The CPUs that this process may run on. Empty on a host with more CPUs than a [`CpuSet`] holds.
pub fn allowed() -> Vec<usize> {
    sched_getaffinity(None).map_or(Vec::new(), |set| (0..CpuSet::MAX_CPU).filter(|&cpu| set.is_set(cpu)).collect())
}

/// Divides `cpus` into groups, asking once for each group.
pub fn groups(topology: Topology, level: Level, cpus: &[usize]) -> Vec<Vec<usize>> {
    let mut left: BTreeSet<usize> = cpus.iter().copied().collect();
    let mut groups = Vec::new();
    while let Some(first) = left.pop_first() {
        let others = topology(level, first).into_iter().filter(|cpu| left.remove(cpu));
        groups.push([first].into_iter().chain(others).collect());
    }
    groups
}

/// How many groups this process may use.
pub fn count(level: Level) -> u32 {
    groups(&of_this_host, level, &allowed()).len().max(1) as u32
}

/// Reads a list such as `0-3,8`.
pub fn parse_list(text: &str) -> Option<Vec<usize>> {
    let mut cpus = BTreeSet::new();
    for range in text.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last): (usize, usize) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
        if first > last || last >= CpuSet::MAX_CPU {
            return None;
        }
        cpus.extend(first..=last);
    }
    Some(cpus.into_iter().collect())
}

/// Writes CPUs as [`parse_list`] reads them.
pub fn format_list(cpus: &[usize]) -> String {
    let mut cpus = cpus.to_vec();
    cpus.sort_unstable();
    let ranges = cpus.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    ranges.collect::<Vec<_>>().join(",")
}
