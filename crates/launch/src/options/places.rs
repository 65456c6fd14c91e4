//! Reads the options that say where ranks run, and how those hosts are reached.

use std::path::Path;
use std::time::Duration;

use super::{Parser, seconds};
use crate::topology::{self, Level};
use crate::{Result, hostfile, hosts, refuse};

impl Parser {
    /// Reads an option about hosts, and says whether it was one.
    pub(super) fn host_setting(&mut self, name: &str) -> Result<bool> {
        match name {
            "host" | "hosts" | "H" | "hostlist" => {
                let entries = hosts::list(&self.text()?)?;
                self.named.list.get_or_insert_default().extend(entries);
            }
            "f" | "hostfile" | "machinefile" | "machine" | "default-hostfile" => {
                self.named.file = Some(hostfile::read(Path::new(&self.value()?))?);
            }
            "localonly" => self.cluster.asks_site = false,
            "ppn" | "N" | "npernode" | "perhost" => self.cluster.rules.per_host = Some(self.count()?),
            "pernode" => self.cluster.rules.per_host = Some(1),
            "npersocket" => {
                self.cluster.rules.per_host = Some(self.count()?.saturating_mul(topology::count(Level::Socket)));
            }
            "bynode" | "rr" => self.cluster.rules.by_host = true,
            "launcher" | "bootstrap" => self.cluster.wishes.method = Some(self.text()?),
            "launcher-exec" | "bootstrap-exec" | "rsh" => self.cluster.wishes.program = Some(self.text()?),
            "iface" | "interface" => {
                let name = self.text()?;
                self.set_for_ranks("STRIATE_INTERFACE", &name);
                self.cluster.wishes.interface = Some(name);
            }
            "remote-prefix" => self.cluster.wishes.prefix = Some(self.value()?),
            "fanout" => self.cluster.wishes.fanout = Some(self.count()?),
            "host-timeout" => match self.text().and_then(|text| seconds(&self.flag, &text))? {
                Some(limit) if limit >= Duration::from_secs(1) => self.cluster.wishes.patience = Some(limit),
                _ => refuse!("{} needs at least 1 second", self.flag),
            },
            "mca" | "gmca" | "omca" | "prtemca" => return self.remote_shell_parameter(),
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Reads one of Open MPI's parameters if it is about the remote shell, and says whether it was.
    fn remote_shell_parameter(&mut self) -> Result<bool> {
        let name = self.words.front().map(|name| name.to_string_lossy().replace("plm_ssh_", "plm_rsh_"));
        let value = |parser: &mut Self| parser.value().and_then(|_| parser.text());
        match name.as_deref() {
            Some("plm_rsh_agent") => self.cluster.wishes.shell = Some(value(self)?),
            Some("plm_rsh_args") => self.cluster.wishes.shell_arguments = Some(value(self)?),
            Some("plm_rsh_no_tree_spawn") => {
                self.cluster.wishes.fanout = (!matches!(value(self)?.as_str(), "0" | "false")).then_some(u32::MAX);
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}
