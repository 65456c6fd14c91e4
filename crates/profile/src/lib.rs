//! Turns a folder of traces into a profile by call site, a page and a file for Perfetto.
//!
//! Each of them reads the files through once, so memory follows the ranks and the call sites, and not the calls.

#![forbid(unsafe_code)]

mod collectives;
mod folder;
mod matrix;
mod page;
mod perfetto;
mod places;
mod profile;
mod replay;
mod sites;
mod text;
mod timeline;
mod words;

use std::path::PathBuf;

pub use folder::holds_traces;
pub use profile::Profile;

/// Why a folder gives no profile.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// It cannot be listed.
    #[error("cannot read the folder {0:?}: {1}")]
    Folder(PathBuf, std::io::Error),
    /// No file in it has the name of a trace.
    #[error("{0:?} holds no trace")]
    Empty(PathBuf),
    /// None of its traces has a readable header. This is the first.
    #[error("cannot read {0:?}: {1}")]
    Unreadable(PathBuf, String),
}
