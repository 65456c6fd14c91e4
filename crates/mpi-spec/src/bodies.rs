//! Finds the functions' bodies in the source of the library.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::table::{Form, Function, functions};

/// Where one body is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Body {
    /// Its Rust path, such as `crate::info::mpi_info_set`.
    pub path: String,
    /// Whether its first parameter is `form: Form`, which tells it the twin that was called.
    pub takes_form: bool,
}

/// The bodies in a crate, by name.
#[derive(Debug, Default)]
pub struct Bodies(BTreeMap<String, Body>);

impl Bodies {
    /// Reads `lib.rs` in `src` and the modules that it declares, and notes each `pub fn mpi_…` and `as mpi_…`.
    ///
    /// A name that is no MPI function, or that has two bodies, is an error.
    pub fn find(src: &Path) -> io::Result<Self> {
        let mut bodies = Self::default();
        let mut pending = vec![(src.join("lib.rs"), src.to_owned(), "crate".to_owned())];
        while let Some((file, folder, module)) = pending.pop() {
            let text = fs::read_to_string(&file)
                .map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", file.display())))?;
            let code: Vec<_> = text.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
            for child in code.iter().filter_map(|line| declared_module(line)) {
                pending.push((module_file(&folder, child), folder.join(child), format!("{module}::{child}")));
            }
            bodies.scan(&code.join("\n"), &module)?;
        }
        let functions = functions();
        let symbols = functions.iter().flat_map(|function| function.forms().iter().map(|&form| function.symbol(form)));
        let known: Vec<_> = symbols.map(|symbol| symbol.to_lowercase()).collect();
        match bodies.0.iter().find(|(name, _)| !known.contains(name)) {
            Some((_, body)) => Err(io::Error::other(format!("`{}` is named after no MPI function", body.path))),
            None => Ok(bodies),
        }
    }

    /// The body of one twin: its own if it has one, else the plain function's.
    pub fn of(&self, function: &Function, form: Form) -> Option<&Body> {
        self.0.get(&function.symbol(form).to_lowercase()).or_else(|| self.0.get(&function.name.to_lowercase()))
    }

    fn scan(&mut self, code: &str, module: &str) -> io::Result<()> {
        for marker in ["pub fn ", " as "] {
            for rest in code.split(marker).skip(1).filter(|rest| rest.starts_with("mpi_") || rest.starts_with("mpix_"))
            {
                let (name, rest) = rest.split_at(rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(0));
                let takes_form = rest.strip_prefix('(').is_some_and(|list| list.trim_start().starts_with("form: Form"));
                let body = Body { path: format!("{module}::{name}"), takes_form };
                if let Some(other) = self.0.insert(name.to_owned(), body) {
                    return Err(io::Error::other(format!("`{}` has a second body in `{module}`", other.path)));
                }
            }
        }
        Ok(())
    }
}

fn declared_module(line: &str) -> Option<&str> {
    let (visibility, name) = line.trim().strip_suffix(';')?.split_once("mod ")?;
    (visibility.is_empty() || visibility.starts_with("pub")).then_some(name)
}

fn module_file(folder: &Path, name: &str) -> PathBuf {
    let flat = folder.join(format!("{name}.rs"));
    if flat.exists() { flat } else { folder.join(name).join("mod.rs") }
}
