//! Turns addresses in a program's files into functions and lines.

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};

use addr2line::{Loader, demangle_auto};

/// What is known of a place in a program.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Described {
    /// The function, if the file has symbols.
    pub function: Option<String>,
    /// The source file, if there is debug information.
    pub file: Option<String>,
    /// The line in it.
    pub line: Option<u32>,
    /// The function or else the module, with an offset into it.
    pub address: String,
}

impl Described {
    pub(crate) fn shortened(self) -> Self {
        Self { file: self.file.as_deref().map(shorten), ..self }
    }
}

impl fmt::Display for Described {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(f, "{file}:{line}"),
            _ => f.write_str(&self.address),
        }
    }
}

/// The symbols of the files that have been asked about. Each is read once.
#[derive(Default)]
pub struct Symbols {
    modules: HashMap<PathBuf, Option<Loader>>,
}

impl Symbols {
    /// The innermost function and line at an address, which is as in the ELF file `module`.
    pub fn describe(&mut self, module: &Path, offset: u64) -> Described {
        self.frames(module, offset).swap_remove(0).shortened()
    }

    /// Like [`describe`](Self::describe), with whole paths, followed by the calls that were inlined on the way there.
    pub fn frames(&mut self, module: &Path, offset: u64) -> Vec<Described> {
        let loader = self.modules.entry(module.into()).or_insert_with(|| Loader::new(module).ok()).as_ref();
        let symbol = loader.and_then(|loader| loader.find_symbol_info(offset));
        let function = symbol.as_ref().map(|symbol| demangle_auto(symbol.name().into(), None).into_owned());
        let name = module.file_name().unwrap_or_default().to_string_lossy();
        let address = match (&function, &symbol) {
            (Some(function), Some(symbol)) => format!("{function}+{:#x} in {name}", offset - symbol.address()),
            _ => format!("{name}+{offset:#x}"),
        };
        let bare = Described { function, file: None, line: None, address };
        let mut found = loader.and_then(|loader| loader.find_frames(offset).ok());
        let frames: Vec<_> = std::iter::from_fn(|| found.as_mut()?.next().ok()?)
            .map(|frame| Described {
                function: frame.function.and_then(|name| Some(name.demangle().ok()?.into())).or(bare.function.clone()),
                file: frame.location.as_ref().and_then(|at| at.file).map(Into::into),
                line: frame.location.and_then(|at| at.line),
                address: bare.address.clone(),
            })
            .collect();
        if frames.is_empty() { vec![bare] } else { frames }
    }
}

/// A path from the current folder, if it lies below that.
fn shorten(file: &str) -> String {
    let below = std::env::current_dir().ok().filter(|here| here.parent().is_some());
    let relative = below.and_then(|here| Path::new(file).strip_prefix(here).ok());
    relative.map_or_else(|| file.into(), |relative| relative.to_string_lossy().into_owned())
}
