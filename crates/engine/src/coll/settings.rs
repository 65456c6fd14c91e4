//! What the environment says about choosing algorithms.

use std::hash::BuildHasher;
use std::io::Read;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, OnceLock};
use std::{env, fs};

use rustc_hash::FxBuildHasher;
use striate_tune::{Forced, Table};

use crate::mutex::hold;
use crate::settings::{CHANGES, COLL, COLL_SHOW, Kind, Setting, TUNE, TUNE_FILE, say};

/// The variable that names a tuning file.
pub const FILE_VARIABLE: &str = TUNE_FILE.name;
/// A longer tuning file is refused.
const FILE_LIMIT: u64 = 16 << 20;

#[derive(Default)]
pub(super) struct Settings {
    pub forced: Forced,
    pub online: bool,
    pub show: bool,
    pub table: Table,
    /// A hash of all that steers a choice.
    pub digest: u64,
    warnings: Vec<String>,
    warned: OnceLock<()>,
}

impl Settings {
    /// Those of this moment.
    pub fn current() -> Arc<Self> {
        static LATEST: Mutex<Option<(usize, Arc<Settings>)>> = Mutex::new(None);
        let (changes, mut latest) = (CHANGES.load(Ordering::Relaxed), hold(&LATEST));
        latest.take_if(|(seen, _)| *seen != changes);
        latest.get_or_insert_with(|| (changes, Arc::new(Self::read()))).1.clone()
    }

    /// Says, once, which settings were ignored and why.
    pub fn warn(&self) {
        self.warned.get_or_init(|| self.warnings.iter().for_each(say));
    }

    fn read() -> Self {
        let mut settings = Self::default();
        settings.online = settings.switch(&TUNE);
        settings.show = settings.switch(&COLL_SHOW);
        match COLL.text().to_string_lossy().parse() {
            Ok(forced) => settings.forced = forced,
            Err(error) => settings.warnings.push(format!("ignoring STRIATE_COLL: {error}")),
        }
        if let Some(path) = Some(TUNE_FILE.text()).filter(|path| !path.is_empty()) {
            match load(path.as_ref()) {
                Ok(table) => settings.table = table,
                Err(error) => settings.warnings.push(format!("ignoring the tuning file {path:?}: {error}")),
            }
        }
        settings.digest = FxBuildHasher.hash_one((&settings.forced, settings.online, settings.table.digest()));
        settings
    }

    fn switch(&mut self, setting: &Setting) -> bool {
        setting.is_on().unwrap_or_else(|error| {
            self.warnings.push(format!("ignoring a setting: {error}"));
            setting.kind == Kind::Switch(true)
        })
    }
}

/// Reads a tuning file that was measured on this kind of machine.
///
/// # Errors
/// If it cannot be read, is damaged, or comes from another machine or release.
pub fn load(path: &std::path::Path) -> Result<Table, Box<dyn std::error::Error + Send + Sync>> {
    let mut bytes = Vec::new();
    if fs::File::open(path)?.take(FILE_LIMIT + 1).read_to_end(&mut bytes)? as u64 > FILE_LIMIT {
        return Err(format!("it is longer than {} MiB", FILE_LIMIT >> 20).into());
    }
    Ok(Table::parse(&String::from_utf8_lossy(&bytes), &machine())?)
}

/// The description of this machine that tuning files carry.
pub fn machine() -> String {
    let info = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = info.lines().filter_map(|line| line.split_once(':')).find(|(field, _)| field.trim() == "model name");
    format!("{} {}", env::consts::ARCH, model.map_or("", |(_, model)| model.trim()))
}
