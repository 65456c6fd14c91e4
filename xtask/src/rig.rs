//! Several hosts on one machine, for tests and measurements of what crosses a network.
//!
//! A rig is a login host and hosts `node1`, `node2` and so on. Each has a network namespace, a name and an interface
//! `eth0`, and a bridge on the login host joins them; nothing leads outside. A real sshd on every node lets a plain
//! `ssh node2` in. All share the machine's files, but for a private `/run`, `/etc/hosts` and `/etc/ssh/ssh_config`.
//!
//! The namespaces have no names outside the rig, and its processes have ids of their own. So rigs cannot collide, and
//! the kernel removes all of one when the [`Rig`] is dropped or its process dies. Making one takes root.

use std::ffi::OsStr;
use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, bail, ensure};

/// The name of the host that has the bridge, and no sshd.
pub const LOGIN: &str = "login";
/// The interface of every host.
pub const INTERFACE: &str = "eth0";

const NAMESPACES: [&str; 4] = ["--net", "--mount", "--uts", "--pid"];

/// Running hosts.
pub struct Rig {
    keeper: Child,
    folder: tempfile::TempDir,
    nodes: u32,
}

impl Rig {
    /// Fails with the reason if this machine or user cannot have a rig.
    pub fn check_machine() -> Result<()> {
        let mut probe = Command::new("unshare");
        probe.args(NAMESPACES).args(["--fork", "--mount-proc", "sh", "-ec"]).arg(
            "PATH=$PATH:/usr/sbin:/sbin
             for tool in ip nsenter ssh ssh-keygen sshd; do command -v $tool || { echo $tool is missing >&2; exit 1; }; done
             ip link add eth0 type bridge; ip link add eth1 type veth peer name eth2",
        );
        let output = probe.output().context("cannot run unshare")?;
        let reason = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "a rig needs root, iproute2 and OpenSSH: {}", reason.trim());
        Ok(())
    }

    /// Starts a login host and `nodes` nodes, and waits until each takes logins.
    pub fn new(nodes: u32) -> Result<Rig> {
        ensure!((1..=250).contains(&nodes), "a rig has from 1 to 250 nodes, not {nodes}");
        Self::check_machine()?;
        let folder = tempfile::Builder::new().prefix("striate-rig-").tempdir()?;
        let mut keeper = Command::new("unshare");
        keeper.args(NAMESPACES).args(["--kill-child", "--mount-proc", "bash", "-c", include_str!("rig.sh"), "rig"]);
        keeper.arg(nodes.to_string()).current_dir(&folder).stdin(Stdio::piped()).stdout(Stdio::piped());
        let keeper = keeper.stderr(fs::File::create(folder.path().join("rig.log"))?).spawn()?;
        let mut rig = Rig { keeper, folder, nodes };
        let mut answer = String::new();
        BufReader::new(rig.keeper.stdout.take().context("no pipe")?).take(64).read_line(&mut answer)?;
        if answer != "ready\n" {
            bail!("cannot set up the hosts: {}", fs::read_to_string(rig.folder().join("rig.log"))?);
        }
        Ok(rig)
    }

    /// The names of the nodes.
    pub fn nodes(&self) -> Vec<String> {
        (1..=self.nodes).map(|number| format!("node{number}")).collect()
    }

    /// A scratch folder. Commands start there, and it is the home of every login.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// A command that runs `program` on `host`, in [`Rig::folder`].
    pub fn command(&self, host: &str, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new("nsenter");
        let keeper = self.keeper.id();
        command.arg(format!("--pid=/proc/{keeper}/ns/pid_for_children")).arg(format!("--mount=/proc/{keeper}/ns/mnt"));
        command.args(["/run/on", host]).arg(program).env_remove("LD_LIBRARY_PATH");
        // The rig may itself run in an allocation, which is not its own.
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("SLURM")) {
            command.env_remove(name);
        }
        command
    }

    /// Pulls a node's cable: its packets vanish, and neither side is told.
    pub fn cut(&self, node: &str) -> Result<()> {
        let status = self.command(LOGIN, "ip").args(["link", "set", node, "nomaster"]).status()?;
        ensure!(status.success(), "cannot cut the link of {node}");
        Ok(())
    }

    /// The ids within the rig of its live processes whose command is called `name`.
    pub fn processes(&self, name: &str) -> Result<Vec<u32>> {
        let is_it = |entry: &fs::DirEntry| {
            let status = fs::read_to_string(entry.path().join("stat")).unwrap_or_default();
            status.split_once(&format!(" ({name}) ")).is_some_and(|(_, rest)| !rest.starts_with('Z'))
        };
        let entries = fs::read_dir(format!("/proc/{}/root/proc", self.keeper.id()))?.flatten().filter(is_it);
        Ok(entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect())
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        // The first process of the rig reads the end of its input and exits, which ends all others.
        drop(self.keeper.stdin.take());
        let _ = self.keeper.wait();
    }
}
