//! Builds Striate and lays out an installed tree. The command `cargo xtask` and the tests share this code.

#![forbid(unsafe_code)]

mod build;
pub mod dist;
mod install;
pub mod kills;
pub mod rig;

use std::path::{Path, PathBuf};

pub use build::Build;
pub use install::install;

/// The root of the source tree.
pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask lies in the workspace")
}

/// Where build products go: `CARGO_TARGET_DIR`, or `target` in the workspace.
pub fn target_dir() -> PathBuf {
    workspace().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}
