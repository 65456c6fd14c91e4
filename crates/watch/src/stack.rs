//! Finds the call that the program has made into Striate, from the stack alone.

use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::{Described, Symbols};

/// Striate's own frames are never more, even without optimisation.
const DEEPEST: usize = 40;
/// How the names of Striate's shared libraries begin.
const LIBRARIES: [&str; 6] =
    ["libmpi.so", "libmpi_abi.so", "libmpich.so", "libmpifort.so", "libmpichfort.so", "libshmem.so"];

unsafe extern "C" {
    fn _Unwind_Backtrace(visit: extern "C" fn(*mut c_void, *mut c_void) -> c_int, data: *mut c_void) -> c_int;
    fn _Unwind_GetIP(context: *mut c_void) -> usize;
    fn _Unwind_GetCFA(context: *mut c_void) -> usize;
}

/// Where a call is made.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Place {
    /// At an instruction, whose address is as in the file.
    Code(PathBuf, u64),
    /// At a line of source.
    Source(String, u32),
    /// The stack could not be read.
    #[default]
    Unknown,
}

/// A call into Striate.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Site {
    /// The function that is called.
    pub call: String,
    /// The caller.
    pub place: Place,
}

impl Place {
    /// `file:line`, or else a function and an offset.
    pub fn describe(&self, symbols: &mut Symbols) -> String {
        match self {
            Self::Code(module, offset) => symbols.describe(module, *offset).to_string(),
            Self::Source(file, line) => format!("{file}:{line}"),
            Self::Unknown => "an unknown place".into(),
        }
    }
}

impl Site {
    /// `MPI_Send at solver.c:12`.
    pub fn describe(&self, symbols: &mut Symbols) -> String {
        format!("{} at {}", self.call, self.place.describe(symbols))
    }
}

/// The calling thread's frames, innermost first: where each return address lies, and its value.
pub struct Walk(Vec<(usize, usize)>);

/// The file and the symbol that an address is in, and the address as it is in that file.
fn locate(address: usize) -> Option<(PathBuf, Option<String>, u64)> {
    /// The start of the C library's `link_map`.
    #[repr(C)]
    struct LinkMap {
        bias: usize,
        name: *const c_char,
    }
    const LINK_MAP: c_int = 2;
    let (mut info, mut map) = (MaybeUninit::<libc::Dl_info>::uninit(), std::ptr::null_mut::<c_void>());
    // SAFETY: on success both results are filled, with strings that last while the code at the address is loaded.
    unsafe {
        (libc::dladdr1(std::ptr::without_provenance(address), info.as_mut_ptr(), &raw mut map, LINK_MAP) != 0)
            .then_some(())?;
        let (symbol, LinkMap { bias, name }) = (info.assume_init().dli_sname, map.cast::<LinkMap>().read());
        let module = match Path::new(OsStr::from_bytes(CStr::from_ptr(name).to_bytes())) {
            program if program.as_os_str().is_empty() => std::env::current_exe().ok()?,
            library => std::path::absolute(library).ok()?,
        };
        let symbol = (!symbol.is_null()).then(|| CStr::from_ptr(symbol).to_string_lossy().into_owned());
        Some((module, symbol, (address - bias) as u64))
    }
}

fn is_library(module: &Path) -> bool {
    let name = module.file_name().unwrap_or_default().as_bytes();
    LIBRARIES.iter().any(|start| name.starts_with(start.as_bytes()))
}

impl Walk {
    /// Walks the stack, which takes some microseconds.
    #[inline(never)]
    pub fn here() -> Self {
        extern "C" fn visit(context: *mut c_void, data: *mut c_void) -> c_int {
            const END_OF_STACK: c_int = 5;
            // SAFETY: the context is the unwinder's, and the data is the vector below.
            let (frames, top, address) =
                unsafe { (&mut *data.cast::<Vec<(usize, usize)>>(), _Unwind_GetCFA(context), _Unwind_GetIP(context)) };
            frames.extend((address != 0).then_some((top - size_of::<usize>(), address)));
            if frames.len() < DEEPEST { 0 } else { END_OF_STACK }
        }
        let mut frames = Vec::with_capacity(DEEPEST);
        // SAFETY: `visit` takes the data for what it is.
        unsafe { _Unwind_Backtrace(visit, (&raw mut frames).cast()) };
        // The first is this function's own, and is gone when it returns.
        Self(frames.split_off(frames.len().min(1)))
    }

    /// The frames in terms that hold in any process. Those beyond the program's call are dropped, where that shows.
    pub fn stack(&mut self) -> Stack {
        let (mut stack, mut depth) = (Stack::default(), 0);
        for (module, symbol, offset) in self.0.iter().map_while(|&(_, address)| locate(address - 1)) {
            depth += 1;
            if is_library(&module) {
                let entry = symbol.filter(|name| !name.starts_with("mpi_") && !name.starts_with("pmpi_"));
                stack.call = stack.call.take().filter(|call| !call.is_empty()).or(entry).or(Some(String::new()));
                continue;
            }
            let known = stack.modules.iter().position(|known| *known == module).unwrap_or_else(|| {
                stack.modules.push(module);
                stack.modules.len() - 1
            });
            stack.frames.push((known as u8, offset));
            if stack.call.is_some() {
                break;
            }
        }
        self.0.truncate(depth);
        stack
    }

    /// Drops all but the first frames.
    pub fn truncate(&mut self, frames: usize) {
        self.0.truncate(frames);
    }

    /// Whether the frames from the stack address `from` up are on the stack again. That takes a few nanoseconds.
    ///
    /// # Safety
    /// The walk was made on this thread, and `from` is the address of a local that had it then too.
    #[inline]
    pub unsafe fn is_repeated(&self, from: usize) -> bool {
        // SAFETY: the stack is as deep as it was, so these words are in it. On a processor that keeps return addresses
        // elsewhere in a frame they differ, which only costs a walk.
        let holds = |&(slot, address): &(usize, usize)| unsafe {
            slot < from || std::ptr::with_exposed_provenance::<usize>(slot).read_volatile() == address
        };
        self.0.iter().rev().all(holds)
    }
}

/// A thread's way into Striate, before any symbols have been read.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stack {
    /// The exported function, if Striate is a shared library. Then the one frame is its caller's.
    call: Option<String>,
    modules: Vec<PathBuf>,
    frames: Vec<(u8, u64)>,
}

/// Whether a function is Striate's or that of Rust's library, in a program that has them linked in.
fn is_ours(frame: &Described) -> bool {
    const CRATES: [&str; 7] = ["", "_engine", "_watch", "_mpi", "_io", "_shm", "_distribution"];
    let crates = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap_or(Path::new("/"));
    let in_crates = |file: &Path| Some(file.strip_prefix(crates).ok()?.iter().nth(1)? == "src");
    if let Some(file) = frame.file.as_deref().map(Path::new) {
        return file.starts_with("/rustc") || in_crates(file) == Some(true);
    }
    let name = frame.function.as_deref().unwrap_or_default().trim_start_matches('<');
    let origin = name.split("::").next().unwrap_or_default();
    origin.strip_prefix("striate").is_some_and(|rest| CRATES.contains(&rest))
        || ["core", "std", "alloc"].contains(&origin)
        || ["MPI_", "PMPI_", "__rust"].iter().any(|start| name.starts_with(start))
}

/// A function's name without its path, its type arguments and the prefix of the profiling interface.
fn call_name(function: &str) -> String {
    let mut depth = 0;
    let outside = |letter: &char| {
        depth += i32::from(*letter == '<') - i32::from(*letter == '>');
        depth == 0 && *letter != '>'
    };
    let plain: String = function.chars().filter(outside).collect();
    match plain.rsplit("::").next().unwrap_or_default() {
        "" => "a call".into(),
        name if name.starts_with("PMPI") || name.starts_with("pshmem") => name[1..].into(),
        name => name.into(),
    }
}

impl Stack {
    /// The program's call, and how many frames of a [`Walk`] lead there. Only Rust programs need their symbols read.
    pub fn site(&self, symbols: &mut Symbols) -> (Site, usize) {
        let mut frames =
            self.frames.iter().filter_map(|&(at, offset)| Some((self.modules.get(usize::from(at))?, offset)));
        if let Some(call) = &self.call {
            let place = frames.next().map_or(Place::Unknown, |(module, offset)| Place::Code(module.clone(), offset));
            return (Site { call: call_name(call), place }, DEEPEST);
        }
        let mut call = String::new();
        for ((module, offset), depth) in frames.zip(1..) {
            for frame in symbols.frames(module, offset) {
                if is_ours(&frame) {
                    call = frame.function.filter(|name| !name.contains('{')).unwrap_or(call);
                    continue;
                }
                let place = match frame.shortened() {
                    Described { file: Some(file), line: Some(line), .. } => Place::Source(file, line),
                    _ => Place::Code(module.clone(), offset),
                };
                return (Site { call: call_name(&call), place }, depth);
            }
        }
        (Site { call: call_name(""), place: Place::Unknown }, DEEPEST)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_go_by_the_names_that_programs_use() {
        let names = [
            ("PMPI_Send", "MPI_Send"),
            ("pshmem_quiet", "shmem_quiet"),
            ("striate::message::<impl striate::comm::Comm>::send", "send"),
            ("receive_into<[f64]>", "receive_into"),
            ("striate::request::Request<T>::wait", "wait"),
            ("put", "put"),
        ];
        names.iter().for_each(|(symbol, name)| assert_eq!(call_name(symbol), *name));
    }
}
