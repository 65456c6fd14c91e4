//! How a rank has `striate` start another job.
//!
//! It runs `striate spawn` with a socket for standard input, and writes an [`Order`] there as `key=value` records that
//! each end in a NUL. If the job cannot start, or fails before it has finalised, the launcher writes back why.

use std::ffi::{CStr, OsStr, OsString, c_int, c_void};
use std::io::{self, Read, Write};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::Command;

/// What a program is called when it is to be the launcher; see [`launch_with`].
const LAUNCHER_NAME: &str = "striate-spawn";
static SELF_SERVED: std::sync::OnceLock<PathBuf> = std::sync::OnceLock::new();

/// Has copies of this `program` serve as launchers, which they find out from [`is_asked_to_launch`].
pub fn launch_with(program: PathBuf) {
    SELF_SERVED.get_or_init(|| program);
}

/// Whether this process has been started to run an order.
pub fn is_asked_to_launch() -> bool {
    std::env::args_os().next().is_some_and(|name| name == LAUNCHER_NAME)
}

/// What a spawned job knows of the one that spawned it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Parent {
    /// The port where that waits for it.
    pub port: u64,
    /// A number that all jobs with one first ancestor share.
    pub family: u64,
}

/// One of a job's programs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Program {
    /// How many ranks run it.
    pub ranks: u32,
    /// Its name and its arguments.
    pub command: Vec<OsString>,
    /// Where it starts.
    pub folder: Option<OsString>,
    /// Folders to search for it before `PATH`.
    pub path: Option<OsString>,
    /// The hosts that it must run on, with commas between them.
    pub hosts: Option<OsString>,
    /// Additions to its environment, as `NAME=value`.
    pub variables: Vec<OsString>,
}

/// A job to start.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Order {
    /// The process that asks. The job does not outlive it, unless it survives deaths.
    pub asker: u32,
    /// What the job is told of its parent.
    pub parent: Parent,
    /// How many processes could usefully run.
    pub universe_size: u32,
    /// The programs, in the order of their ranks.
    pub programs: Vec<Program>,
}

/// How a spawned job ended.
#[derive(Clone, Debug)]
pub struct End {
    /// Its launcher's exit status.
    pub status: u8,
    /// What kept it from starting or from finalising, if anything did.
    pub failure: Option<String>,
}

impl Order {
    fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        let mut put = |key: &str, value: &OsStr| bytes.extend([key.as_bytes(), b"=", value.as_bytes(), b"\0"].concat());
        let numbers = [("asker", self.asker.into()), ("port", self.parent.port), ("family", self.parent.family)];
        for (key, number) in numbers.into_iter().chain([("universe", self.universe_size.into())]) {
            put(key, number.to_string().as_ref());
        }
        for Program { ranks, command, folder, path, hosts, variables } in &self.programs {
            put("ranks", ranks.to_string().as_ref());
            let lists = [
                ("word", &command[..]),
                ("folder", folder.as_slice()),
                ("path", path.as_slice()),
                ("hosts", hosts.as_slice()),
                ("variable", variables),
            ];
            lists.iter().for_each(|(key, values)| values.iter().for_each(|value| put(key, value)));
        }
        bytes
    }

    /// Reads an order. One from another release, or a damaged one, gives `None`.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        fn number<T: std::str::FromStr>(value: &OsStr) -> Option<T> {
            value.to_str()?.parse().ok()
        }
        let mut order = Self::default();
        for record in bytes.strip_suffix(b"\0")?.split(|&byte| byte == 0) {
            let (key, value) = record.split_at(record.iter().position(|&byte| byte == b'=')?);
            let value = OsStr::from_bytes(&value[1..]);
            match (key, order.programs.last_mut()) {
                (b"asker", _) => order.asker = number(value)?,
                (b"port", _) => order.parent.port = number(value)?,
                (b"family", _) => order.parent.family = number(value)?,
                (b"universe", _) => order.universe_size = number(value)?,
                (b"ranks", _) => order.programs.push(Program { ranks: number(value)?, ..Program::default() }),
                (b"word", Some(program)) => program.command.push(value.into()),
                (b"folder", Some(program)) => program.folder = Some(value.into()),
                (b"path", Some(program)) => program.path = Some(value.into()),
                (b"hosts", Some(program)) => program.hosts = Some(value.into()),
                (b"variable", Some(program)) => program.variables.push(value.into()),
                _ => return None,
            }
        }
        Some(order).filter(|order| order.programs.iter().all(|program| !program.command.is_empty()))
    }

    /// Runs the job to its end. It is killed if this thread ends first. Call it with `SIGPIPE` blocked.
    pub fn run(&self) -> End {
        let launcher = SELF_SERVED.get().cloned().unwrap_or_else(launcher);
        self.run_with(&launcher).unwrap_or_else(|error| End {
            status: 1,
            failure: Some(format!("cannot run the launcher {}: {error}", launcher.display())),
        })
    }

    fn run_with(&self, launcher: &Path) -> io::Result<End> {
        let (mut ours, theirs) = UnixStream::pair()?;
        let mut command = Command::new(launcher);
        match SELF_SERVED.get() {
            Some(_) => command.arg0(LAUNCHER_NAME).args(std::env::args_os().skip(1)),
            None => command.arg("spawn"),
        };
        let mut child = command.stdin(OwnedFd::from(theirs)).spawn()?;
        // It holds the launcher's end of the socket, which would keep the answer from ending.
        drop(command);
        let mut answer = Vec::new();
        // A launcher that dies breaks the socket, and its status says how.
        let _ = ours.write_all(&self.encode()).and_then(|()| ours.shutdown(Shutdown::Write));
        let _ = ours.read_to_end(&mut answer);
        // The status is lost if the program ignores `SIGCHLD` or reaps all its children.
        let status = child.wait().unwrap_or_default();
        let told = (!answer.is_empty()).then(|| String::from_utf8_lossy(&answer).into_owned());
        let killed = status.signal().map(|signal| format!("its launcher was killed by signal {signal}"));
        Ok(End { status: status.code().unwrap_or(1) as u8, failure: told.or(killed) })
    }
}

/// The `striate` of the tree that this library was loaded from, or else the one in `PATH`.
fn launcher() -> PathBuf {
    let mut found = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: `dladdr` fills `found` when it succeeds, with a name that lasts as long as this code is loaded.
    let library = unsafe {
        (libc::dladdr(launcher as *const c_void, found.as_mut_ptr()) != 0 && !found.assume_init().dli_fname.is_null())
            .then(|| CStr::from_ptr(found.assume_init().dli_fname))
    };
    let beside = |library: &CStr| {
        let path = Path::new(OsStr::from_bytes(library.to_bytes())).canonicalize().ok()?;
        Some(path.ancestors().nth(2)?.join("bin/striate")).filter(|command| command.is_file())
    };
    library.and_then(beside).unwrap_or_else(|| "striate".into())
}

/// Runs when the process exits. If it gives a status, that replaces the program's.
pub type ExitHandler = fn() -> Option<u8>;

/// Installs the one handler, unless that has been done.
pub fn at_exit(handler: ExitHandler) {
    static HANDLER: std::sync::OnceLock<(u32, ExitHandler)> = std::sync::OnceLock::new();
    extern "C" fn leave() {
        // A forked child inherits the handler, and none of the threads that it would wait for.
        if let Some(status) = HANDLER.get().filter(|(pid, _)| *pid == std::process::id()).and_then(|(_, run)| run()) {
            // SAFETY: a null stream stands for all, and `_exit` has no precondition.
            unsafe {
                libc::fflush(std::ptr::null_mut());
                libc::_exit(c_int::from(status));
            }
        }
    }
    if HANDLER.set((std::process::id(), handler)).is_ok() {
        // SAFETY: the C library runs the handler before it unloads this code.
        unsafe { libc::atexit(leave) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_words_survive_an_order() {
        let words = [&b"prog"[..], b"", b":", b"a=b c\n", b"\xff"].map(|word| OsStr::from_bytes(word).to_owned());
        let first = Program { ranks: 2, command: words.into(), folder: Some("a b".into()), ..Program::default() };
        let second = Program { ranks: 1, command: vec!["x".into()], variables: vec!["A=1".into()], ..first.clone() };
        let parent = Parent { port: u64::MAX, family: 3 };
        let order = Order { asker: 1, parent, universe_size: 9, programs: vec![first, second] };
        assert_eq!(Order::decode(&order.encode()), Some(order));
        assert!([&b""[..], b"word=x\0", b"ranks=1\0", b"later=1\0"].iter().all(|bad| Order::decode(bad).is_none()));
    }
}
