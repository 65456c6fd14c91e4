//! Reads the CPU quota of this process's control groups.

use std::fs::File;
use std::io::Read;
use std::path::Path;

/// How many cores' worth of time the control groups allow, or `None` if they set no limit.
///
/// It is the tightest limit on the way up to the root, under version 1 or 2 of cgroups, mounted at `/sys/fs/cgroup`.
pub fn cpu_quota() -> Option<f64> {
    quota_under(Path::new("/sys/fs/cgroup"), &read(Path::new("/proc/self/cgroup"))?)
}

/// Reads a small file of the kernel's with three system calls: this is on every rank's way to starting.
fn read(path: &Path) -> Option<String> {
    let mut bytes = [0; 8192];
    let length = File::open(path).ok()?.read(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes[..length]).into_owned())
}

fn quota_under(mounts: &Path, membership: &str) -> Option<f64> {
    let groups = || membership.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
    // A controller lives in one hierarchy: a version 1 one that names it, or else the unified one.
    match groups().find(|(controllers, _)| controllers.split(',').any(|name| name == "cpu")) {
        Some((controllers, group)) => {
            let mount = [controllers, "cpu"].into_iter().map(|name| mounts.join(name)).find(|path| path.exists())?;
            tightest(&mount, group, |folder| {
                let quota = read(&folder.join("cpu.cfs_quota_us")).filter(|quota| !quota.starts_with('-'))?;
                cores(&quota, &read(&folder.join("cpu.cfs_period_us"))?)
            })
        }
        None => tightest(mounts, groups().find(|(controllers, _)| controllers.is_empty())?.1, |folder| {
            let limit = read(&folder.join("cpu.max"))?;
            let (quota, period) = limit.split_once(' ')?;
            cores(quota, period)
        }),
    }
}

/// The least limit of a group and its ancestors. A container may have mounted one of the ancestors as the root,
/// so the group's path is tried without its leading parts too.
fn tightest(mount: &Path, group: &str, limit: impl Fn(&Path) -> Option<f64>) -> Option<f64> {
    let mut group = group.trim_start_matches('/');
    while !group.is_empty() && (group.starts_with("..") || !mount.join(group).exists()) {
        group = group.split_once('/').map_or("", |(_, rest)| rest);
    }
    Path::new(group).ancestors().filter_map(|group| limit(&mount.join(group))).reduce(f64::min)
}

fn cores(quota: &str, period: &str) -> Option<f64> {
    let positive = |text: &str| text.trim().parse::<u64>().ok().filter(|&number| number > 0);
    Some(positive(quota)? as f64 / positive(period)? as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn quota(membership: &str, files: &[(&str, &str)]) -> Option<f64> {
        let mounts = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = mounts.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        quota_under(mounts.path(), membership)
    }

    #[test]
    fn the_tightest_ancestor_counts() {
        let files =
            [("a/cpu.max", "150000 100000\n"), ("a/b/cpu.max", "400000 100000\n"), ("a/b/c/cpu.max", "max 100000\n")];
        assert_eq!(quota("0::/a/b/c\n", &files), Some(1.5));
        assert_eq!(quota("0::/\n", &files), None);
    }

    #[test]
    fn version_one_is_read_where_a_container_mounted_its_own_group() {
        let membership = "5:cpuset:/x\n4:cpu,cpuacct:/docker/1f/inner\n0::/\n";
        let files = [
            ("cpu/cpu.cfs_quota_us", "-1\n"),
            ("cpu/inner/cpu.cfs_quota_us", "50000\n"),
            ("cpu/inner/cpu.cfs_period_us", "100000\n"),
        ];
        assert_eq!(quota(membership, &files), Some(0.5));
        assert_eq!(quota(membership, &files[..1]), None);
    }
}
