//! The environment variables that steer the engine.

use striate_layout::Isa;

use crate::{Error, ErrorKind, Result};

pub(crate) struct Settings {
    /// Whether to try `process_vm_readv` and `process_vm_writev`.
    pub single_copy: bool,
    pub knobs: [usize; 12],
}

impl Settings {
    pub fn from_env() -> Result<Self> {
        Isa::forced().map_err(|cause| Error::new(ErrorKind::Startup, cause))?;
        let knobs = std::array::from_fn(|i| std::env::var(format!("K{i}")).map_or(0, |v| v.parse().unwrap()));
        Ok(Self { single_copy: switch("STRIATE_SINGLE_COPY")?.unwrap_or(true), knobs })
    }
}

fn switch(name: &str) -> Result<Option<bool>> {
    let value = std::env::var_os(name).unwrap_or_default();
    match value.to_string_lossy().trim().to_ascii_lowercase().as_str() {
        "" => Ok(None),
        "1" | "on" | "yes" | "true" => Ok(Some(true)),
        "0" | "off" | "no" | "false" => Ok(Some(false)),
        _ => Err(Error::new(ErrorKind::Startup, format_args!("{name} is {value:?}; it takes on or off"))),
    }
}
