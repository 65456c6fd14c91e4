//! Chooses the command that starts an agent on another host: ssh or the like, `srun`, or none.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use serde::{Deserialize, Serialize};

use crate::hosts::Host;
use crate::text::{Variables, words_of};
use crate::{Result, refuse, slurm};

/// How many agents the launcher and each agent start themselves.
const FANOUT: u32 = 32;
/// How long a host may be silent.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// What the command line says about reaching hosts.
#[derive(Default)]
pub struct Wishes {
    pub method: Option<String>,
    pub program: Option<String>,
    /// Open MPI's spelling of `program`, which holds for a remote shell only.
    pub shell: Option<String>,
    pub shell_arguments: Option<String>,
    pub interface: Option<String>,
    pub prefix: Option<OsString>,
    pub fanout: Option<u32>,
    pub patience: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Method {
    Shell,
    Slurm,
    /// Every agent runs on this machine.
    Fork,
}

/// How agents are started and watched.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reach {
    pub method: Method,
    /// The program, and the user's own arguments for it.
    words: Vec<String>,
    interface: Option<String>,
    /// Where Striate is installed on the other hosts, if not where it is here.
    pub prefix: Option<OsString>,
    pub fanout: u32,
    pub patience: Duration,
    /// The hosts that need a user or a port, for a spawned job that names them without.
    pub accounts: Vec<Host>,
}

impl Reach {
    /// The word of a rank's ticket from which the launcher of a spawned job learns all this.
    pub const WORD: &str = "reach";

    pub fn new(wishes: Wishes, accounts: Vec<Host>, variable: Variables) -> Result<Reach> {
        let first_of = |names: &[&str]| names.iter().find_map(|name| variable(name));
        // An option outranks every variable, so a program given as one says what kind it is.
        let name = wishes.method.or_else(|| {
            first_of(&["HYDRA_LAUNCHER", "HYDRA_BOOTSTRAP", "I_MPI_HYDRA_BOOTSTRAP"])
                .filter(|_| wishes.program.is_none())
        });
        let program = (wishes.program)
            .or_else(|| first_of(&["HYDRA_LAUNCHER_EXEC", "HYDRA_BOOTSTRAP_EXEC", "I_MPI_HYDRA_BOOTSTRAP_EXEC"]));
        let program = program.map(|text| split(&text)).transpose()?;
        let (method, usual) = match (name.as_deref(), &program) {
            (Some("ssh"), _) => (Method::Shell, "ssh"),
            (Some("rsh"), _) => (Method::Shell, "rsh"),
            (Some("slurm"), _) => (Method::Slurm, "srun"),
            (Some("fork"), _) => (Method::Fork, ""),
            (Some(other), None) => refuse!("-launcher knows ssh, rsh, slurm and fork, not {other:?}"),
            (_, Some(words)) if is_called(words, "srun") => (Method::Slurm, "srun"),
            (None, None) if slurm::is_allocated(variable) => (Method::Slurm, "srun"),
            _ => (Method::Shell, "ssh"),
        };
        let shell = wishes.shell.or_else(|| first_of(&["PRTE_MCA_plm_ssh_agent", "OMPI_MCA_plm_rsh_agent"]));
        let mut words = match (program, shell) {
            (Some(words), _) => words,
            // Open MPI lists alternatives, as in `ssh : rsh`.
            (None, Some(text)) if method == Method::Shell => split(text.split(" : ").next().unwrap_or(&text))?,
            _ => vec![usual.into()],
        };
        if words.is_empty() {
            refuse!("the command that reaches other hosts is empty");
        }
        words.extend(split(&variable("HYDRA_LAUNCHER_EXTRA_ARGS").unwrap_or_default())?);
        if method == Method::Shell {
            // Slurm puts this into that variable by itself.
            words.retain(|word| word != "--external-launcher");
            let more = wishes.shell_arguments.or_else(|| first_of(&["PRTE_MCA_plm_ssh_args", "OMPI_MCA_plm_rsh_args"]));
            words.extend(split(&more.unwrap_or_default())?);
        }
        Ok(Reach {
            method,
            words,
            interface: wishes.interface.or_else(|| variable("STRIATE_INTERFACE")),
            prefix: wishes.prefix,
            fanout: wishes.fanout.unwrap_or(FANOUT),
            patience: wishes.patience.unwrap_or(PATIENCE),
            accounts,
        })
    }

    /// The command that runs `striate agent` on `host`. Nothing of the job is in it. `variables` are the launcher's.
    pub fn command(&self, host: &Host, striate: &OsStr, variables: &[(OsString, OsString)]) -> Command {
        let mut command = Command::new(if self.method == Method::Fork { striate } else { self.words[0].as_ref() });
        match self.method {
            Method::Fork => command.arg("agent"),
            Method::Slurm => {
                // An agent's own variables describe its step, and would confine the new one.
                command.env_clear().envs(variables.iter().cloned()).args(&self.words[1..]);
                for name in ["SLURM_LABELIO", "SLURM_EXACT", "SLURM_EXCLUSIVE", "SRUN_CPUS_PER_TASK"] {
                    command.env_remove(name);
                }
                // As variables, these do no harm to a Slurm from before it had the options.
                command.env("SLURM_OVERLAP", "1").env("SLURM_WHOLE", "1");
                command.args(["--nodes=1", "--ntasks=1", "--ntasks-per-node=1", "--mpi=none", "--cpu-bind=none"]);
                command.args(["--input=all", "--output=all", "--error=all", "--export=ALL"]);
                command.arg(format!("--nodelist={}", host.name)).arg(striate).arg("agent")
            }
            Method::Shell => {
                command.args(&self.words[1..]);
                if is_called(&self.words, "ssh") {
                    // No one could answer a prompt. The first setting wins, so the user's own come before.
                    command.args(["-x", "-T", "-o", "BatchMode=yes"]);
                    // A login node often lacks the interface that the ranks are to use.
                    command.args(self.interface.iter().filter(|name| exists(name)).flat_map(|name| ["-B", name]));
                }
                command.args(host.user.iter().flat_map(|user| ["-l", user]));
                command.args(host.port.iter().flat_map(|port| ["-p".into(), port.to_string()]));
                command.arg(&host.name).arg(quoted(striate)).arg("agent")
            }
        };
        command
    }

    pub fn to_word(&self) -> String {
        BASE64_STANDARD_NO_PAD.encode(postcard::to_stdvec(self).expect("a vector takes any length"))
    }

    pub fn from_word(word: &str) -> Option<Reach> {
        postcard::from_bytes(&BASE64_STANDARD_NO_PAD.decode(word).ok()?).ok()
    }
}

/// A command's words. A path with spaces needs no quotes if it is the whole command.
fn split(text: &str) -> Result<Vec<String>> {
    match words_of(text) {
        _ if Path::new(text).is_file() => Ok(vec![text.into()]),
        Some(words) => Ok(words),
        None => refuse!("a quote is not closed in {text:?}"),
    }
}

fn is_called(words: &[String], name: &str) -> bool {
    words.first().is_some_and(|program| Path::new(program).ends_with(name))
}

fn exists(interface: &str) -> bool {
    let table = std::fs::read_to_string("/proc/net/dev").unwrap_or_default();
    table.lines().any(|line| line.split_once(':').is_some_and(|(name, _)| name.trim() == interface))
}

/// A word as any login shell reads it back. A plain one stays bare, for remote shells that involve no shell.
fn quoted(word: &OsStr) -> OsString {
    let escaped = |&byte: &u8| {
        let is_plain = byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"/._-+".contains(&byte);
        match byte {
            b'\n' => b"'\n'".to_vec(),
            _ if is_plain => vec![byte],
            _ => vec![b'\\', byte],
        }
    };
    OsString::from_vec(word.as_bytes().iter().flat_map(escaped).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(wishes: Wishes, environment: &[(&str, &str)]) -> String {
        let variable = |name: &str| environment.iter().find(|(key, _)| *key == name).map(|(_, value)| (*value).into());
        let reach = Reach::from_word(&Reach::new(wishes, Vec::new(), &variable).unwrap().to_word()).unwrap();
        let command = reach.command(&Host { user: Some("me".into()), ..Host::named("b") }, "/s".as_ref(), &[]);
        let words = [command.get_program()].into_iter().chain(command.get_args());
        words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn options_outrank_variables_and_variables_an_allocation() {
        let program = || Wishes { program: Some("rsh -n".into()), ..Wishes::default() };
        let allocated = [("SLURM_JOB_ID", "1"), ("OMPI_MCA_plm_rsh_agent", "oarsh : rsh")];
        assert_eq!(line(Wishes::default(), &[]), "ssh -x -T -o BatchMode=yes -l me b /s agent");
        assert_eq!(line(Wishes::default(), &allocated[1..]), "oarsh -l me b /s agent");
        assert!(line(Wishes::default(), &allocated).starts_with("srun --nodes=1"));
        assert_eq!(line(Wishes::default(), &[allocated[0], ("HYDRA_LAUNCHER", "fork")]), "/s agent");
        let from_slurm = [("HYDRA_BOOTSTRAP", "slurm"), ("HYDRA_LAUNCHER_EXTRA_ARGS", "--external-launcher")];
        assert_eq!(line(program(), &from_slurm), "rsh -n -l me b /s agent");
    }

    #[test]
    fn ssh_leaves_by_the_interface_if_this_host_has_it() {
        let through = |name: &str| line(Wishes { interface: Some(name.into()), ..Wishes::default() }, &[]);
        assert!(through("lo").contains(" -B lo ") && !through("absent0").contains("-B"));
    }

    #[test]
    fn any_path_survives_the_remote_shell() {
        let path = OsStr::from_bytes(b"/a b/it's \"$HOME\" `x`;*\n\\\xff");
        let script: OsString = [OsStr::new("printf %s "), &quoted(path)].into_iter().collect();
        assert_eq!(Command::new("sh").arg("-c").arg(script).output().unwrap().stdout, path.as_bytes());
    }
}
