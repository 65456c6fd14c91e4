//! Everything that a host needs to know to run its part of a job.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::options::Options;
use crate::reach::Method;
use crate::sink::Screens;
use crate::{Result, Trying, refuse};

/// Variables that describe a host or a login. Those of the launcher stay behind. A `*` stands for any ending.
const OF_A_HOST: &str = "HOST HOSTNAME DISPLAY KRB5CCNAME SSH_* XDG_RUNTIME_DIR XDG_SESSION_* DBUS_SESSION_BUS_ADDRESS \
                         SLURMD_NODENAME SLURM_NODEID SLURM_CPUS_ON_NODE SLURM_TOPOLOGY_*";
/// Slurm sets these for each node.
const OF_A_NODE: &str = "TMPDIR CUDA_VISIBLE_DEVICES ROCR_VISIBLE_DEVICES ZE_AFFINITY_MASK GPU_DEVICE_ORDINAL";

/// A job, with what it takes from the launcher's process.
#[derive(Clone, Serialize, Deserialize)]
pub struct Plan {
    pub options: Options,
    pub name: String,
    pub screens: Screens,
    /// The launcher's environment.
    pub variables: Vec<(OsString, OsString)>,
    /// The launcher's current folder, if it has agents.
    folder: OsString,
    /// The command `striate` on the other hosts.
    pub striate: OsString,
}

impl Plan {
    pub fn new(options: &Options, prefix: &Path) -> Result<Plan> {
        let elsewhere = options.reach.as_ref().and_then(|reach| reach.prefix.as_ref());
        let folder = options.dealt.is_spread().then(current_folder).transpose()?;
        Ok(Plan {
            options: options.clone(),
            name: striate_boot::fresh_job_name(),
            screens: Screens::of_this_process().trying("relay output")?,
            variables: std::env::vars_os().collect(),
            folder: folder.unwrap_or_default().into(),
            striate: elsewhere.map_or(prefix, Path::new).join("bin/striate").into(),
        })
    }

    /// Moves an agent to the launcher's folder, unless every program has a folder that does not depend on it.
    pub fn enter_folder(&self) -> Result<()> {
        let is_needed = self.options.apps.iter().any(|app| !app.folder().is_some_and(Path::is_absolute));
        match std::env::set_current_dir(&self.folder) {
            Err(error) if is_needed => {
                refuse!("cannot start in {:?}: {error}; -wdir names another folder", self.folder)
            }
            _ => Ok(()),
        }
    }

    /// What an agent's ranks inherit: the launcher's variables, on top of those of the agent's own login.
    pub fn variables_for_agent(&self) -> Vec<(OsString, OsString)> {
        let under_slurm = self.options.reach.as_ref().is_some_and(|reach| reach.method == Method::Slurm);
        let stays = |name: &OsStr| is_among(OF_A_HOST, name) || (under_slurm && is_among(OF_A_NODE, name));
        let travelling = self.variables.iter().filter(|(name, _)| !stays(name)).cloned();
        std::env::vars_os().chain(travelling).collect::<BTreeMap<_, _>>().into_iter().collect()
    }

    /// The ranks of a host, each with the index of its program.
    pub fn ranks_on(&self, host: Option<u32>) -> Vec<(u32, u32)> {
        let apps = (0..).zip(&self.options.apps);
        let appnums = apps.flat_map(|(appnum, app)| std::iter::repeat_n(appnum, app.ranks as usize));
        let ranks = (0..).zip(appnums).zip(&self.options.dealt.of_rank);
        ranks.filter(|(_, place)| Some(**place) == host).map(|(rank, _)| rank).collect()
    }
}

fn is_among(patterns: &str, name: &OsStr) -> bool {
    patterns.split(' ').any(|pattern| match pattern.strip_suffix('*') {
        Some(start) => name.as_bytes().starts_with(start.as_bytes()),
        None => name == pattern,
    })
}

/// The shell's name for it is preferred: a link may lead to the same files on every host, by different paths.
fn current_folder() -> Result<PathBuf> {
    let identity = |path: &Path| path.metadata().ok().map(|found| (found.dev(), found.ino()));
    match std::env::var_os("PWD").map(PathBuf::from) {
        Some(path) if path.is_absolute() && identity(&path) == identity(Path::new(".")) => Ok(path),
        _ => std::env::current_dir().trying("find the current folder"),
    }
}
