//! Names the addresses in a trace, and stores the names beside it for when the program has changed or gone.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};
use striate_trace::{Origin, Stamp};
use striate_watch::Symbols;

const FILE: &str = "places.json";
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    places: Vec<(Address, Name)>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Address {
    module: String,
    len: u64,
    modified: u64,
    offset: u64,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Name {
    pub place: String,
    pub function: Option<String>,
}

pub struct Places {
    file: PathBuf,
    known: BTreeMap<Address, Name>,
    symbols: Symbols,
    is_news: bool,
    /// Why the stored file could not be read. It is then left as it is.
    fault: Option<String>,
    /// Modules that are no longer what was run, and whose names were never stored.
    changed: BTreeSet<PathBuf>,
}

impl Places {
    pub fn of(folder: &Path) -> Self {
        let file = folder.join(FILE);
        let stored = match fs::read_to_string(&file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            Err(error) => Err(error.to_string()),
            Ok(text) => match serde_json::from_str(text.trim_start_matches('\u{feff}')) {
                Ok(Stored { format: FORMAT, places }) => Ok(places),
                Ok(Stored { format, .. }) => Err(format!("it has format {format}")),
                Err(error) => Err(error.to_string()),
            },
        };
        let (fault, known) = (stored.as_ref().err().cloned(), stored.into_iter().flatten().collect());
        Self { file, known, symbols: Symbols::default(), is_news: false, fault, changed: BTreeSet::new() }
    }

    pub fn name(&mut self, origin: &Origin) -> Name {
        let bare = |place| Name { place, function: None };
        let (module, stamp, offset) = match *origin {
            Origin::Code { ref module, stamp, offset } => (module, stamp, offset),
            Origin::Source { ref file, line } => return bare(format!("{file}:{line}")),
            Origin::Unknown => return bare("an unknown place".into()),
        };
        let address =
            Address { module: module.to_string_lossy().into(), len: stamp.len, modified: stamp.modified, offset };
        if let Some(name) = self.known.get(&address) {
            return name.clone();
        }
        if Stamp::of(module) != stamp || !module.is_file() {
            self.changed.insert(module.clone());
            return bare(format!("{}+{offset:#x}", module.file_name().unwrap_or_default().display()));
        }
        let described = self.symbols.describe(module, offset);
        // A place that has no line names its function itself.
        let name = Name { place: described.to_string(), function: described.line.and(described.function) };
        self.is_news = true;
        self.known.entry(address).or_insert(name).clone()
    }

    /// Stores any new names, and says in `notes` what went wrong.
    pub fn close(self, notes: &mut Vec<String>) {
        notes.extend(
            self.changed.iter().map(|module| format!("{module:?} has changed or gone, so its calls have no lines.")),
        );
        if let Some(fault) = self.fault {
            notes.push(format!("{FILE} is left out: {fault}."));
        } else if self.is_news {
            let new = self.file.with_extension(format!("{}.new", std::process::id()));
            let text = serde_json::to_vec(&Stored { format: FORMAT, places: self.known.into_iter().collect() });
            let saved = text.map_err(io::Error::from).and_then(|text| fs::write(&new, text));
            if let Err(error) = saved.and_then(|()| fs::rename(&new, &self.file)) {
                let _ = fs::remove_file(new);
                notes.push(format!("The lines of calls could not be stored in {FILE}: {error}."));
            }
        }
    }
}
