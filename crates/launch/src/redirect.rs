//! Makes the loader give Striate to programs that ask for MPICH.
//!
//! `LD_LIBRARY_PATH` is enough for a program that is seen to ask for MPICH itself, with no RPATH. Everything else
//! gets the audit library, which catches every request but has a price: valgrind reports false errors under any
//! `LD_AUDIT`, and before glibc 2.35 lazily bound calls are slower.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use elf::ElfStream;
use elf::abi::{DT_NEEDED, DT_RPATH};
use elf::endian::AnyEndian;

use crate::{Result, Trying};

/// The audit library reads the path of Striate's library here.
pub const REDIRECT_TO: &str = "STRIATE_REDIRECT_TO";
/// The audit library's place in an installed tree. Its folder also holds links by MPICH's names, and nothing else
/// that a program could ask for.
const AUDITOR: &str = "lib/striate/redirect.so";

const LIBRARIES: [&str; 5] =
    ["libmpi.so.12", "libmpich.so.12", "libmpifort.so.12", "libmpichfort.so.12", "libmpi_abi.so.1"];

type Variables = BTreeMap<OsString, OsString>;

/// The libraries of an installed tree.
pub struct Redirect {
    prefix: PathBuf,
    auditor: File,
}

impl Redirect {
    /// `None` for a command that was installed alone, and so has no library to give.
    pub fn new(prefix: &Path) -> Result<Option<Redirect>> {
        if let Ok(false) = prefix.join("lib/striate").try_exists() {
            return Ok(None);
        }
        let path = prefix.join(AUDITOR);
        let advice = "the tree is damaged; install Striate again";
        let auditor = File::open(&path).trying(format_args!("open {} ({advice})", path.display()))?;
        Ok(Some(Redirect { prefix: prefix.into(), auditor }))
    }

    /// Changes the environment of `program`, which will get `arguments` and start in `folder`.
    pub fn apply(&self, program: &Path, arguments: &[OsString], folder: &Path, variables: &mut Variables) {
        let under_valgrind = arguments.iter().find(|word| !word.as_bytes().starts_with(b"-"));
        let seen = under_valgrind.filter(|_| program.ends_with("valgrind")).map(|word| folder.join(word));
        // The loader splits its lists at the first two of these, and expands the third.
        let is_listable = !self.prefix.as_os_str().as_bytes().iter().any(|byte| b":;$".contains(byte));
        // A wheel has no links.
        let has_links = self.prefix.join("lib/striate/libmpi.so.12").exists();
        if is_listable && has_links && asks_for_mpich_without_rpath(seen.as_deref().unwrap_or(program)) == Some(true) {
            return put_first(variables, "LD_LIBRARY_PATH", &self.prefix.join("lib/striate"), |_| false);
        }
        let mut auditor = self.prefix.join(AUDITOR);
        // It also skips a long name in silence.
        if !is_listable || auditor.as_os_str().len() >= 255 {
            auditor = format!("/proc/{}/fd/{}", std::process::id(), self.auditor.as_raw_fd()).into();
        }
        put_first(variables, "LD_AUDIT", &auditor, |other| other.ends_with(AUDITOR));
        variables.insert(REDIRECT_TO.into(), self.prefix.join("lib/libmpi.so.12").into());
    }
}

/// Puts `first` at the head of a list of paths, and drops the entries that it `replaces`.
fn put_first(variables: &mut Variables, name: &str, first: &Path, replaces: impl Fn(&Path) -> bool) {
    let mut list = first.as_os_str().to_owned();
    let inherited = variables.get(OsStr::new(name)).filter(|inherited| !inherited.is_empty());
    for other in inherited.into_iter().flat_map(std::env::split_paths).filter(|other| !replaces(other)) {
        list.extend([OsStr::new(":"), other.as_os_str()]);
    }
    variables.insert(name.into(), list);
}

/// `None` if the file cannot be read as a dynamically linked program.
fn asks_for_mpich_without_rpath(program: &Path) -> Option<bool> {
    let mut file = ElfStream::<AnyEndian, _>::open_stream(File::open(program).ok()?).ok()?;
    let entries: Vec<_> = file.dynamic().ok()??.iter().collect();
    let section = *file.section_header_by_name(".dynstr").ok()??;
    let names = file.section_data_as_strtab(&section).ok()?;
    let mut needed = entries.iter().filter(|entry| entry.d_tag == DT_NEEDED);
    let ours = |name| LIBRARIES.contains(&name);
    let asks = needed.any(|entry| names.get(entry.d_val() as usize).is_ok_and(ours));
    Some(asks && entries.iter().all(|entry| entry.d_tag != DT_RPATH))
}
