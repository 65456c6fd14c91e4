//! The environment variables that steer the engine.

use striate_layout::Isa;

use crate::{Error, ErrorKind, Result};

pub(crate) struct Settings {
    /// Whether to try `process_vm_readv`.
    pub single_copy: bool,
}

impl Settings {
    pub fn from_env() -> Result<Self> {
        Isa::forced().map_err(|cause| Error::new(ErrorKind::Startup, cause))?;
        Ok(Self { single_copy: switch("STRIATE_SINGLE_COPY")?.unwrap_or(true) })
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
