//! Runs jobs under a real Slurm, whose daemons and files all lie inside a rig.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result};
use xtask::rig::LOGIN;

use super::clusters::{Cluster, Wanted};
use super::report::{Outcome, Verdict};
use super::{Site, capture, step};

const CONFIGURATION: &str = "\
ClusterName=rig
SlurmctldHost=login
SlurmUser=root
AuthInfo=socket=/run/munge/socket
StateSaveLocation=/run/slurm
SlurmdSpoolDir=/run/slurm/%n
SlurmctldPidFile=/run/slurm/control.pid
SlurmdPidFile=/run/slurm/%n.pid
SlurmctldLogFile=/run/slurm/control.log
SlurmdLogFile=/run/slurm/%n.log
TmpFS=/run/slurm/%n
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
MpiDefault=none
NodeName=node[1-3] CPUs=2
PartitionName=all Nodes=ALL Default=YES
";

/// Starts the daemons, and waits until all nodes are idle.
const START: &str = r#"
mkdir /run/munge /run/slurm /run/slurm/node1 /run/slurm/node2 /run/slurm/node3
mungekey --create --keyfile /run/munge/key
munged --force --key-file /run/munge/key --socket /run/munge/socket --pid-file /run/munge/pid \
    --log-file /run/munge/log --seed-file /run/munge/seed
slurmctld
for node in node1 node2 node3; do /run/on $node slurmd -N $node; done
for _ in $(seq 150); do
    [ "$(sinfo --noheader --format='%D %t')" = '3 idle' ] && exit
    sleep 0.2
done
tail -n 4 /run/slurm/*.log
exit 1
"#;

const KILLS_AN_AGENT: &str = "sh -c '[ $PMI_RANK != 1 ] || kill -9 $PPID; exec ./hosts'";

pub fn run(site: &Site) -> Result<Vec<Outcome>> {
    let cluster = Cluster::new(site, 3)?;
    let folder = cluster.rig.folder();
    fs::write(folder.join("slurm.conf"), CONFIGURATION)?;
    // With this, slurmd does not ask systemd for a group of its own.
    fs::write(folder.join("cgroup.conf"), "CgroupPlugin=cgroup/v1\n")?;
    // An agent that cannot use ssh must have come through Slurm.
    fs::write(folder.join(".bashrc"), "exit 1\n")?;
    let command = |program: &str, line: &str| -> Command {
        let mut command = cluster.command(LOGIN, program, line);
        command.env("SLURM_CONF", folder.join("slurm.conf")).env("MPIEXEC", &cluster.mpiexec);
        command
    };
    step(command("sh", "-ec").arg(START)).context("cannot start Slurm; it needs the packages slurm-wlm and munge")?;

    let srun = |line: &str| command("srun", &format!("-N 3 {line}"));
    let allocated = |flags: &str, script: &str| {
        let mut salloc = command("salloc", &format!("{flags} sh -c"));
        salloc.arg(script);
        salloc
    };
    let batch = r#"sbatch --wait -N 3 -n 6 -o out --wrap '"$MPIEXEC" --fanout 1 -bind-to none ./hosts' && cat out"#;
    let mut batch_job = command("sh", "-c");
    batch_job.arg(batch);
    let mpiexec = |line: &str| format!(r#""$MPIEXEC" -bind-to none {line}"#);
    let input = format!(r#"[ "$(seq 99999 | {} | cksum)" = "$(seq 99999 | cksum)" ] && "#, mpiexec("--stdin 2 cat"));
    let jobs = [
        ("pmi2", srun("-n 6 --mpi=pmi2 ./hosts"), Wanted::Nodes("11 22 33")),
        ("pmi2, cyclic", srun("-n 5 -m cyclic --mpi=pmi2 ./hosts child"), Wanted::Nodes("123 12")),
        ("pmi2, an abort", srun("-n 6 --mpi=pmi2 ./hosts abort"), Wanted::Error("rank 5 aborted with code 42")),
        ("plain srun", srun("-n 6 ./hosts"), Wanted::Error("use srun --mpi=pmi2")),
        ("salloc", allocated("-N 3 -n 6", &mpiexec("./hosts")), Wanted::Nodes("11 22 33")),
        ("salloc, fewer ranks", allocated("-N 3 -n 6", &mpiexec("-ppn 1 ./hosts child")), Wanted::Nodes("123")),
        ("salloc, input", allocated("-N 3 -n 3", &(input + &mpiexec("./hosts"))), Wanted::Nodes("123")),
        ("salloc, an abort", allocated("-N 3 -n 6", &mpiexec("./hosts abort")), Wanted::Error("on host node3, rank 5")),
        (
            "salloc, a node outside",
            allocated("-w node1", &mpiexec("-hosts node2 ./hosts")),
            Wanted::Error("host node2"),
        ),
        ("salloc, a dead agent", allocated("-N 3 -n 3", &mpiexec(KILLS_AN_AGENT)), Wanted::Error("lost host node2")),
        ("sbatch", batch_job, Wanted::Nodes("11 22 33")),
    ];
    let judge = |(test, mut job, wanted): (&str, Command, Wanted)| cluster.judge(test, &mut job, wanted);
    let mut outcomes = jobs.into_iter().map(judge).collect::<Result<Vec<_>>>()?;
    outcomes.push(match capture(&mut command("srun", "--mpi=list"))? {
        (_, list) if list.contains("pmix_v") => {
            judge(("pmix", srun("-n 6 --mpi=pmix ./hosts"), Wanted::Nodes("11 22 33")))?
        }
        _ => Outcome { test: "pmix".into(), verdict: Verdict::Skipped("this Slurm has no PMIx".into()) },
    });
    Ok(outcomes)
}
