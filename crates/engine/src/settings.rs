//! Every environment variable that steers Striate, and the one place where they are read.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::Write;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;
use std::{env, fmt};

use striate_layout::Isa;

use crate::mutex::hold;
use crate::{Error, ErrorKind, Result};

const PREFIX: &str = "STRIATE_";

/// One variable.
pub struct Setting {
    /// Its name.
    pub name: &'static str,
    /// What it does, as a sentence.
    pub meaning: &'static str,
    /// What kind of value it takes.
    pub kind: Kind,
    /// Whether [`Setting::set`] can stand in for the environment. Others are read by code below the engine.
    pub settable: bool,
}

/// What a setting takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// On or off, with this default.
    Switch(bool),
    /// Any text, empty by default.
    Text,
}

macro_rules! settings {
    ($($item:ident = $name:literal, $kind:expr, $settable:literal, $meaning:literal;)*) => {
        $(#[doc = $meaning]
        pub static $item: Setting = Setting { name: $name, meaning: $meaning, kind: $kind, settable: $settable };)*
        /// Every setting. New ones go at the end, since tools know them by their place too.
        pub static ALL: &[&Setting] = &[$(&$item),*];
    };
}

settings! {
    SINGLE_COPY = "STRIATE_SINGLE_COPY", Kind::Switch(true), true,
        "Lets a receiver read a large message straight from a busy sender's memory.";
    TUNE = "STRIATE_TUNE", Kind::Switch(true), true,
        "Times the algorithms of collectives during the run, and keeps the fastest.";
    TUNE_FILE = "STRIATE_TUNE_FILE", Kind::Text, true, "Names a file of choices that `striate tune` wrote.";
    COLL = "STRIATE_COLL", Kind::Text, true, "Forces the algorithms of collectives.";
    COLL_SHOW = "STRIATE_COLL_SHOW", Kind::Switch(false), true, "Prints each choice of algorithm.";
    ISA = "STRIATE_ISA", Kind::Text, false, "Forces the instruction set of the kernels.";
    SINGLETON = "STRIATE_SINGLETON", Kind::Switch(false), false,
        "Makes each process a job of one, whatever launched it.";
    CONNECT_TIMEOUT = "STRIATE_CONNECT_TIMEOUT", Kind::Text, true,
        "The seconds for which a connection to a port, or to a rank on another host, waits to be accepted.";
    TRANSPORT = "STRIATE_TRANSPORT", Kind::Text, false,
        "With `fabric`, ranks on one host reach each other through libfabric too.";
    INTERFACE = "STRIATE_INTERFACE", Kind::Text, false, "Names the network interface or adapter that leads to other hosts.";
    LIBFABRIC = "STRIATE_LIBFABRIC", Kind::Text, false, "Names the file of the libfabric to load.";
    CHECK = "STRIATE_CHECK", Kind::Switch(false), false, "Checks the program's calls for mistakes.";
    VERBOSE = "STRIATE_VERBOSE", Kind::Text, false, "Prints a line for each operation, or with `count` only counts them.";
    HANG_REPORT = "STRIATE_HANG_REPORT", Kind::Switch(true), false,
        "Reports ranks that are blocked on each other, and ends a job that can never go on.";
    TRACE = "STRIATE_TRACE", Kind::Text, false, "Names a folder in which each rank records its calls.";
    TRACE_LIMIT = "STRIATE_TRACE_LIMIT", Kind::Text, false, "The most that one rank's trace may take on disk.";
    DEVICE = "STRIATE_DEVICE", Kind::Text, false, "Selects the device that the Rust API opens.";
    CUDA = "STRIATE_CUDA", Kind::Text, false, "Says whether addresses of CUDA memory are recognised.";
    NVRTC = "STRIATE_NVRTC", Kind::Text, false, "Names the file of the NVRTC to load.";
}

/// The starts of the names that Striate's own programs and tests pass to each other.
const INTERNAL: [&str; 5] = ["TICKET", "REDIRECT_TO", "WRAPPING", "TEST_", "SUITE_"];

fn overrides() -> MutexGuard<'static, BTreeMap<&'static str, OsString>> {
    static OVERRIDES: Mutex<BTreeMap<&str, OsString>> = Mutex::new(BTreeMap::new());
    hold(&OVERRIDES)
}

/// Reads a time in seconds, which may have a fraction.
pub fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.trim().parse().ok()?).ok()
}

impl Setting {
    /// Its value, which is empty if there is none.
    pub fn text(&self) -> OsString {
        overrides().get(self.name).cloned().or_else(|| env::var_os(self.name)).unwrap_or_default()
    }

    /// The value of a switch.
    pub fn is_on(&self) -> Result<bool> {
        let value = self.text();
        match value.to_string_lossy().trim().to_ascii_lowercase().as_str() {
            "" => Ok(self.kind == Kind::Switch(true)),
            "on" | "yes" | "true" => Ok(true),
            "off" | "no" | "false" => Ok(false),
            other => other.parse().map(|number: i32| number != 0).map_err(|_| self.refusal("on or off")),
        }
    }

    /// The value of a time in seconds, if it has one.
    pub(crate) fn seconds(&self) -> Result<Option<Duration>> {
        let value = self.text().to_string_lossy().trim().to_owned();
        (!value.is_empty()).then(|| seconds(&value).ok_or_else(|| self.refusal("seconds"))).transpose()
    }

    pub(crate) fn refusal(&self, wanted: &str) -> Error {
        Error::new(ErrorKind::Startup, format_args!("{} is {:?}; it takes {wanted}", self.name, self.text()))
    }

    /// Gives a [settable](Self::settable) one a value in place of the environment's. A communicator that has made a
    /// collective call keeps the values that it began with.
    pub fn set(&self, value: OsString) {
        overrides().insert(self.name, value);
        CHANGES.fetch_add(1, Ordering::Relaxed);
        MAY_READ_PEERS.store(SINGLE_COPY.is_on().unwrap_or(true), Ordering::Relaxed);
    }
}

/// How often a setting has been changed.
pub(crate) static CHANGES: AtomicUsize = AtomicUsize::new(0);
/// The value of [`SINGLE_COPY`].
pub(crate) static MAY_READ_PEERS: AtomicBool = AtomicBool::new(true);

/// Checks the environment as the engine starts. One rank `speaks` for its job.
pub(crate) fn check(speaks: bool) -> Result {
    if speaks {
        env::vars_os().filter_map(|(name, _)| misspelling(&name.to_string_lossy())).for_each(say);
    }
    Isa::forced().map_err(|cause| Error::new(ErrorKind::Startup, cause))?;
    MAY_READ_PEERS.store(SINGLE_COPY.is_on()?, Ordering::Relaxed);
    Ok(())
}

/// The warning for a variable that looks like a setting and is none.
fn misspelling(name: &str) -> Option<String> {
    let upper = name.to_ascii_uppercase();
    let rest = upper.strip_prefix(PREFIX)?;
    if ALL.iter().any(|setting| setting.name == name) || INTERNAL.iter().any(|start| rest.starts_with(start)) {
        return None;
    }
    let nearest = ALL.iter().min_by_key(|setting| strsim::damerau_levenshtein(setting.name, &upper))?;
    Some(format!("{} is not a setting, and is ignored; the nearest is {}", name.escape_debug(), nearest.name))
}

/// Writes one whole line to standard error.
pub(crate) fn say(message: impl fmt::Display) {
    // Nothing can be done about a closed standard error.
    let _ = std::io::stderr().write_all(format!("striate: {message}\n").as_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_has_every_setting_and_counter() {
        let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/settings.md")).unwrap();
        let counters = crate::counters::COUNTERS.iter().map(|counter| counter.name);
        for name in ALL.iter().map(|setting| setting.name).chain(counters) {
            assert!(page.contains(&format!("| `{name}` |")), "{name}");
        }
    }

    #[test]
    fn only_a_wrong_name_of_ours_gets_a_warning_with_the_nearest() {
        for (wrong, right) in [("STRIATE_TUNEFILE", "TUNE_FILE"), ("STRIATE_CLOL", "COLL"), ("striate_isa", "ISA")] {
            assert!(misspelling(wrong).unwrap().ends_with(&format!("is STRIATE_{right}")), "{wrong}");
        }
        assert!(["STRIATE_TUNE", "STRIATE_TICKET", "PATH", "STRIATED"].iter().all(|name| misspelling(name).is_none()));
    }
}
