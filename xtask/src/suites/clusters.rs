//! Starts jobs across the hosts of a rig: with many ranks, and under the launchers of MPICH and Open MPI.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::Result;
use xtask::rig::{INTERFACE, LOGIN, Rig};

use super::report::{Outcome, Verdict};
use super::{Site, capture, fetch, step};

/// How many seconds a job may take.
const LIMIT: &str = "300";

/// A rig whose folder holds `./hosts`, built from `programs/hosts.c`.
pub struct Cluster {
    pub rig: Rig,
    /// Striate's own.
    pub mpiexec: PathBuf,
}

/// How a job should end.
pub enum Wanted<'a> {
    /// With success, and with its ranks on these nodes: `"11 2"` puts two on the first and one on the second.
    Nodes(&'a str),
    /// With an error that has these words.
    Error(&'a str),
}

impl Cluster {
    pub fn new(site: &Site, nodes: u32) -> Result<Cluster> {
        let rig = Rig::new(nodes)?;
        fs::write(rig.folder().join("hosts.c"), include_str!("programs/hosts.c"))?;
        let mut mpicc = Command::new(site.prefix.join("bin/mpicc"));
        step(mpicc.args(["-Wall", "-Wextra", "-Werror", "hosts.c", "-o", "hosts"]).current_dir(rig.folder()))?;
        Ok(Cluster { rig, mpiexec: site.prefix.join("bin/mpiexec") })
    }

    /// `program` with the words of `line`, on `host` and under the time limit.
    pub fn command(&self, host: &str, program: impl AsRef<Path>, line: &str) -> Command {
        let mut command = self.rig.command(host, "timeout");
        command.args(["-k", "5", LIMIT]).arg(program.as_ref()).args(line.split_whitespace());
        command
    }

    /// Runs a job, which must also leave no rank behind.
    pub fn judge(&self, test: &str, job: &mut Command, wanted: Wanted) -> Result<Outcome> {
        let (succeeded, output) = capture(job)?;
        let is_right = match wanted {
            Wanted::Nodes(nodes) => {
                let names = nodes.chars().filter(char::is_ascii_digit).map(|digit| format!(" node{digit}"));
                succeeded && output.contains(&format!("hosts:{}\n", names.collect::<String>()))
            }
            Wanted::Error(words) => !succeeded && output.contains(words) && !output.ends_with("124)"),
        };
        let is_clean = (0..100).any(|_| {
            let is_clean = self.rig.processes("hosts").is_ok_and(|left| left.is_empty());
            std::thread::sleep(std::time::Duration::from_millis(if is_clean { 0 } else { 100 }));
            is_clean
        });
        let verdict = match (is_right, is_clean) {
            (true, true) => Verdict::Passed,
            (_, true) => Verdict::Failed(output),
            (_, false) => Verdict::Failed(output + "\n(ranks were left running)"),
        };
        Ok(Outcome { test: test.into(), verdict })
    }
}

/// One job of `nodes` times `each` ranks, whose agents form a tree of several levels.
pub fn many_hosts(site: &Site, nodes: u32, each: usize) -> Result<Vec<Outcome>> {
    let cluster = Cluster::new(site, nodes)?;
    let line = format!("-hosts node[1-{nodes}] -ppn {each} --fanout 3 -bind-to none --host-timeout 120 ./hosts");
    let start = Instant::now();
    let (succeeded, output) = capture(&mut cluster.command(LOGIN, &cluster.mpiexec, &line))?;
    let names: String = cluster.rig.nodes().iter().map(|node| format!(" {node}").repeat(each)).collect();
    let verdict = match output.split_once(&format!("hosts:{names}\n")).filter(|_| succeeded) {
        Some((_, memory)) => {
            let (ranks, seconds) = (nodes as usize * each, start.elapsed().as_secs_f64());
            println!("  {ranks} ranks on {nodes} hosts took {seconds:.1} s; {}", memory.trim());
            Verdict::Passed
        }
        None => Verdict::Failed(output),
    };
    Ok(vec![Outcome { test: "allreduce".into(), verdict }])
}

/// Jobs under MPICH's `mpiexec`.
pub fn hydra(site: &Site) -> Result<Vec<Outcome>> {
    let mpiexec = fetch::conda(site, "abi", &[super::abi::PACKAGE])?.join("bin/mpiexec");
    let spread = "-hosts node1,node2,node3";
    let placements = ["-n 3", &format!("{spread} -ppn 2 -n 6"), &format!("{spread} -n 5")];
    foreign(site, &mpiexec, &format!("-iface {INTERFACE}"), placements)
}

/// Jobs under Open MPI's `mpiexec`.
pub fn open_mpi(site: &Site) -> Result<Vec<Outcome>> {
    let mpiexec = fetch::conda(site, "openmpi", &["openmpi=5"])?.join("bin/mpiexec");
    let spread = "-H node1:2,node2:2,node3:2";
    let placements = ["-H node1:3 -n 3", &format!("{spread} -n 6"), &format!("{spread} --map-by node -n 5")];
    foreign(site, &mpiexec, "--allow-run-as-root --bind-to none", placements)
}

/// `placements` has the options for three ranks on one node, for two on each, and for five that are dealt singly.
fn foreign(site: &Site, mpiexec: &Path, flags: &str, [one, blocks, dealt]: [&str; 3]) -> Result<Vec<Outcome>> {
    let cluster = Cluster::new(site, 3)?;
    let jobs = [
        ("one host", one, "", Wanted::Nodes("111")),
        ("three hosts", blocks, "", Wanted::Nodes("11 22 33")),
        ("ranks dealt singly", dealt, "", Wanted::Nodes("123 12")),
        ("a child of a rank", one, "child", Wanted::Nodes("111")),
        ("an abort", blocks, "abort", Wanted::Error("(exit status: 42)")),
    ];
    let judge = |(test, placement, mode, wanted)| {
        cluster.judge(
            test,
            &mut cluster.command("node1", mpiexec, &format!("{flags} {placement} ./hosts {mode}")),
            wanted,
        )
    };
    jobs.into_iter().map(judge).collect()
}
