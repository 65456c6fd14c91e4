//! `striate info`: what the library will do on this machine.

use std::fmt::Write;

use anyhow::{Result, anyhow};
use striate_engine::device::Backend;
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
    pub fn report(&self) -> Result<String> {
        Isa::forced().map_err(|cause| anyhow!(cause))?;
        let available: Vec<_> = Isa::available().map(Isa::name).collect();
        let mut text = format!("Striate {}\n", env!("CARGO_PKG_VERSION"));
        writeln!(text, "kernels: {} (of {})\n", Isa::active().name(), available.join(", "))?;
        writeln!(text, "messages among {} ranks:", self.ranks)?;
        let table = striate_engine::protocol_table(self.ranks);
        let width = table.iter().map(|(which, _)| which.len()).max().unwrap_or(0);
        table.iter().try_for_each(|(which, how)| writeln!(text, "  {which:width$}  {how}"))?;
        writeln!(text, "\ndevices:")?;
        for backend in Backend::ALL {
            match backend.devices() {
                Err(why) => writeln!(text, "  {}: none: {why}", backend.name())?,
                Ok(devices) => devices.iter().try_for_each(|device| {
                    writeln!(text, "  {}  {}", device.selector, device.name)?;
                    device.limits.to_string().lines().try_for_each(|line| writeln!(text, "    {line}"))
                })?,
            }
        }
        Ok(text)
    }
}
