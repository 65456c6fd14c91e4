//! `striate info`: what the library will do on this machine.

use std::fmt::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow};
use striate_layout::Isa;

/// The options.
#[derive(clap::Args)]
pub struct Info {
    /// The number of ranks on the host, which sizes the rings
    #[arg(short = 'n', long, default_value_t = 2, value_parser = clap::value_parser!(u32).range(1..=1 << 20))]
    ranks: u32,
}

impl Info {
    /// The text to print.
    pub fn report(&self, prefix: &Path) -> Result<String> {
        Isa::forced().map_err(|cause| anyhow!(cause))?;
        let available: Vec<_> = Isa::available().map(Isa::name).collect();
        let mut text = format!("Striate {}\n", env!("CARGO_PKG_VERSION"));
        writeln!(text, "kernels: {} (of {})\n", Isa::active().name(), available.join(", "))?;
        writeln!(text, "messages among {} ranks:", self.ranks)?;
        let table = striate_engine::protocol_table(self.ranks);
        let width = table.iter().map(|(which, _)| which.len()).max().unwrap_or(0);
        table.iter().try_for_each(|(which, how)| writeln!(text, "  {which:width$}  {how}"))?;
        write!(text, "\ndevices:\n{}", devices(prefix)?)?;
        Ok(text)
    }
}

/// A program that is linked statically cannot load drivers, so it asks one that is not.
fn devices(prefix: &Path) -> Result<String> {
    if !cfg!(target_feature = "crt-static") {
        return Ok(striate_engine::device::survey());
    }
    let lister = prefix.join("lib/striate/devices");
    let output = Command::new(&lister).stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot run {}", lister.display()))?;
    Ok(match output.status.success() {
        true => String::from_utf8_lossy(&output.stdout).into(),
        false => format!("  unknown: a driver ended the search ({})\n", output.status),
    })
}
