//! Turns a program of the command line into what `execve` needs: its file, arguments, folder and environment.

use std::collections::BTreeMap;
use std::ffi::{CString, OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rustix::fs::{Access, Mode, OFlags};
use striate_boot::Ticket;

use crate::options::{App, Options};
use crate::redirect::{REDIRECT_TO, Redirect};
use crate::{Error, Result, Trying, refuse};

/// The variables that the launcher sets for each rank, and those of an outer job that would mislead it.
const RESERVED: [&str; 8] = [
    "PMI_FD",
    "PMI_RANK",
    "PMI_SIZE",
    "PMI_PORT",
    "MPI_LOCALRANKID",
    "MPI_LOCALNRANKS",
    "STRIATE_SINGLETON",
    Ticket::VARIABLE,
];

/// The part of a rank's start that all ranks of one program share.
pub struct Program {
    pub file: CString,
    pub arguments: Vec<CString>,
    pub environment: Vec<CString>,
    pub folder: Option<OwnedFd>,
    /// How many threads each rank is expected to run.
    pub threads: u32,
}

impl Program {
    pub fn new(
        app: &App,
        options: &Options,
        inherited: &[(OsString, OsString)],
        redirect: Option<&Redirect>,
    ) -> Result<Program> {
        let inherit = app.environment.inherit.as_ref().or(options.environment.inherit.as_ref());
        let mut variables: BTreeMap<OsString, OsString> = inherited
            .iter()
            .filter(|(name, _)| inherit.is_none_or(|names| names.iter().any(|wanted| name == wanted.as_str())))
            .chain(options.environment.set.iter().chain(&app.environment.set))
            .filter(|(name, _)| name != REDIRECT_TO && !RESERVED.iter().any(|reserved| name == reserved))
            .cloned()
            .collect();
        let mut folder = None;
        if let Some(path) = app.folder() {
            match rustix::fs::open(path, OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty()) {
                Ok(opened) => folder = Some(opened),
                Err(error) => refuse!("cannot start in {path:?}: {error}"),
            }
            variables.insert("PWD".into(), path.canonicalize().trying(format_args!("find {path:?}"))?.into());
        }
        let search = variables
            .get(OsStr::new("PATH"))
            .or_else(|| inherited.iter().find(|(name, _)| name == "PATH").map(|(_, path)| path));
        let file = find(app, search.map_or(OsStr::new("/usr/bin:/bin"), OsString::as_os_str))?;
        if let Some(redirect) = redirect {
            redirect.apply(&file, &app.command[1..], app.folder().unwrap_or(Path::new("")), &mut variables);
        }
        let threads = (variables.get(OsStr::new("OMP_NUM_THREADS")))
            .and_then(|levels| levels.to_str()?.split(',').next()?.trim().parse::<u16>().ok());
        let pair =
            |(name, value): (OsString, OsString)| c_string([&name, OsStr::new("="), &value].into_iter().collect());
        Ok(Program {
            file: c_string(file.into())?,
            arguments: app.command.iter().cloned().map(c_string).collect::<Result<_>>()?,
            environment: variables.into_iter().map(pair).collect::<Result<_>>()?,
            folder,
            threads: threads.unwrap_or(1).max(1).into(),
        })
    }

    fn path(&self) -> &Path {
        Path::new(OsStr::from_bytes(self.file.as_bytes()))
    }

    /// The first bytes of the program's file.
    fn start(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        let _ = File::open(self.path()).and_then(|file| file.take(256).read_to_end(&mut bytes));
        bytes
    }

    /// Hands a script without a `#!` line to the shell, as `execvp` does. Says whether it was one.
    pub fn fall_back_to_shell(&mut self) -> bool {
        let is_text = !self.start().contains(&0);
        if is_text {
            self.arguments[0] = std::mem::replace(&mut self.file, c"/bin/sh".into());
            self.arguments.insert(0, c"sh".into());
        }
        is_text
    }

    /// Explains why `execve` refused a file that is there.
    pub fn refusal(&self, error: io::Error) -> Error {
        let cause = if error.kind() != io::ErrorKind::NotFound {
            error.to_string()
        } else if let Some(line) = String::from_utf8_lossy(&self.start()).strip_prefix("#!") {
            format!("its interpreter {:?} does not exist", line.split('\n').next().unwrap_or(line))
        } else {
            "the dynamic loader that it names does not exist".into()
        };
        Error::NotExecutable(self.path().into(), cause)
    }
}

fn c_string(text: OsString) -> Result<CString> {
    CString::new(text.into_vec()).map_err(|_| Error::Usage("an argument or a variable holds a NUL byte".into()))
}

/// Looks in `-path`, then in `search`, then in the current folder. Relative places are tried from `-wdir` first.
fn find(app: &App, search: &OsStr) -> Result<PathBuf> {
    let name = Path::new(&app.command[0]);
    let is_bare = !name.as_os_str().as_bytes().contains(&b'/');
    let lists = app.path.as_deref().into_iter().chain([search]).filter(|_| is_bare);
    let places = lists.flat_map(std::env::split_paths).chain([PathBuf::new()]).map(|folder| folder.join(name));
    let mut refusal = Error::NotFound(name.into());
    for file in places.flat_map(|file| app.folder().map(|folder| folder.join(&file)).into_iter().chain([file])) {
        let Ok(metadata) = file.metadata() else { continue };
        if metadata.is_dir() {
            refusal = Error::NotExecutable(file, "it is a folder".into());
        } else if rustix::fs::access(&file, Access::EXEC_OK).is_err() {
            refusal = Error::NotExecutable(file, "it lacks permission to execute".into());
        } else {
            return std::path::absolute(&file).trying(format_args!("find {file:?}"));
        }
    }
    Err(refusal)
}
