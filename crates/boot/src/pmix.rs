//! Put, fence and get through a launcher's own libpmix, which is loaded at run time.
//!
//! PMIx finds a value by its owner and its key, and may wait for one that does not exist. So at each fence a rank
//! publishes one record of all that it has put, and a get reads records until one has the key.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::ptr::{null, null_mut};

use crate::Error;

/// The name of the library from PMIx 2 on.
const LIBRARY: &str = "libpmix.so.2";

// From `pmix_common.h`.
const ALL_RANKS: u32 = u32::MAX - 1;
const BOOL: u16 = 1;
const STRING: u16 = 3;
const UINT32: u16 = 14;
const GLOBAL: u8 = 3;

/// `pmix_proc_t`.
#[derive(Clone, Debug)]
#[repr(C)]
struct Process {
    job: [u8; 256],
    rank: u32,
}

/// `pmix_value_t`, with the members of its union that are used here.
#[repr(C)]
struct Value {
    kind: u16,
    data: Data,
}

#[repr(C)]
union Data {
    flag: bool,
    number: u32,
    text: *const c_char,
    whole: [u64; 3],
}

/// `pmix_info_t`.
#[repr(C)]
struct Info {
    key: [u8; 512],
    flags: u32,
    value: Value,
}

#[derive(Debug)]
struct Functions {
    init: unsafe extern "C" fn(*mut Process, *const Info, usize) -> c_int,
    finalize: unsafe extern "C" fn(*const Info, usize) -> c_int,
    abort: unsafe extern "C" fn(c_int, *const c_char, *const Process, usize) -> c_int,
    put: unsafe extern "C" fn(u8, *const c_char, *mut Value) -> c_int,
    commit: unsafe extern "C" fn() -> c_int,
    fence: unsafe extern "C" fn(*const Process, usize, *const Info, usize) -> c_int,
    get: unsafe extern "C" fn(*const Process, *const c_char, *const Info, usize, *mut *mut Value) -> c_int,
    explain: unsafe extern "C" fn(c_int) -> *const c_char,
}

impl Functions {
    fn load() -> Result<Functions, Error> {
        // Open MPI names the folder of its own libraries.
        let beside = std::env::var_os("OMPI_LIBDIR_LOC").map(|folder| PathBuf::from(folder).join(LIBRARY));
        let paths = beside.into_iter().chain([LIBRARY.into()]);
        let paths = paths.filter_map(|path| CString::new(path.into_os_string().into_vec()).ok());
        // SAFETY: the path is a C string. The library is the launcher's, made to be loaded by its ranks, and stays.
        let open = |path: CString| unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_NOW | libc::RTLD_GLOBAL) };
        let Some(library) = paths.map(open).find(|library| !library.is_null()) else {
            // SAFETY: this thread's last `dlopen` has failed, so there is a message.
            return Err(Error::NoPmix(unsafe { CStr::from_ptr(libc::dlerror()) }.to_string_lossy().into_owned()));
        };
        // SAFETY: each field has the type with which the PMIx standard declares the function of that name.
        unsafe {
            Ok(Functions {
                init: function(library, c"PMIx_Init")?,
                finalize: function(library, c"PMIx_Finalize")?,
                abort: function(library, c"PMIx_Abort")?,
                put: function(library, c"PMIx_Put")?,
                commit: function(library, c"PMIx_Commit")?,
                fence: function(library, c"PMIx_Fence")?,
                get: function(library, c"PMIx_Get")?,
                explain: function(library, c"PMIx_Error_string")?,
            })
        }
    }

    fn check(&self, call: &'static str, status: c_int) -> Result<(), Error> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: the function gives a static string for any number.
        Err(Error::Pmix { call, cause: unsafe { CStr::from_ptr((self.explain)(status)) }.to_string_lossy().into() })
    }
}

/// # Safety
///
/// `library` comes from `dlopen`, and `F` is the type of a pointer to the function called `name`.
unsafe fn function<F>(library: *mut c_void, name: &CStr) -> Result<F, Error> {
    // SAFETY: the caller vouches for the handle and the type, and a null pointer is not converted.
    unsafe {
        let address = libc::dlsym(library, name.as_ptr());
        let missing = || Error::NoPmix(format!("{LIBRARY} lacks {name:?}"));
        (!address.is_null()).then(|| std::mem::transmute_copy(&address)).ok_or_else(missing)
    }
}

enum Answer {
    Number(u32),
    Text(String),
    Other,
}

/// A connection to a PMIx server. Keys and values are [escaped](crate::wire::escape).
#[derive(Debug)]
pub(crate) struct Pmix {
    functions: Functions,
    me: Process,
    pub size: u32,
    /// Lines of `key=value`.
    record: String,
    fences: u32,
    /// The records of the ranks below this have been read since the last fence.
    searched: u32,
}

impl Pmix {
    pub fn connect() -> Result<Pmix, Error> {
        let (functions, mut me) = (Functions::load()?, Process { job: [0; 256], rank: 0 });
        // SAFETY: `me` is writable, and there are no options.
        functions.check("PMIx_Init", unsafe { (functions.init)(&mut me, null(), 0) })?;
        let pmix = Pmix { functions, me, size: 0, record: String::new(), fences: 0, searched: 0 };
        match pmix.ask(ALL_RANKS, c"pmix.job.size")? {
            Answer::Number(size) if pmix.rank() < size => Ok(Pmix { size, ..pmix }),
            _ => Err(Error::Pmix { call: "PMIx_Get", cause: "the job's size makes no sense".into() }),
        }
    }

    pub fn rank(&self) -> u32 {
        self.me.rank
    }

    pub fn job(&self) -> String {
        String::from_utf8_lossy(self.me.job.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
    }

    pub fn appnum(&self) -> Option<u32> {
        self.number(self.rank(), c"pmix.appnum")
    }

    pub fn universe_size(&self) -> Option<u32> {
        self.number(ALL_RANKS, c"pmix.univ.size")
    }

    /// A number for the host of each rank, if the server knows them all.
    pub fn hosts(&self) -> Option<Vec<u32>> {
        (0..self.size).map(|rank| self.number(rank, c"pmix.nodeid")).collect()
    }

    fn number(&self, rank: u32, key: &CStr) -> Option<u32> {
        if let Ok(Answer::Number(number)) = self.ask(rank, key) { Some(number) } else { None }
    }

    fn ask(&self, rank: u32, key: &CStr) -> Result<Answer, Error> {
        let (owner, mut value) = (Process { rank, ..self.me.clone() }, null_mut());
        // SAFETY: the arguments outlive the call. If it succeeds, the value and its string are the caller's and come
        // from `malloc`, and `kind` says which member of the union is set.
        unsafe {
            self.functions.check("PMIx_Get", (self.functions.get)(&owner, key.as_ptr(), null(), 0, &mut value))?;
            let answer = match value.as_ref() {
                Some(Value { kind: UINT32, data }) => Answer::Number(data.number),
                Some(Value { kind: STRING, data }) if !data.text.is_null() => {
                    let text = CStr::from_ptr(data.text).to_string_lossy().into_owned();
                    libc::free(data.text.cast_mut().cast());
                    Answer::Text(text)
                }
                _ => Answer::Other,
            };
            libc::free(value.cast());
            Ok(answer)
        }
    }

    pub fn put(&mut self, key: &str, value: &str) {
        self.record.extend([key, "=", value, "\n"]);
    }

    fn record_key(&self) -> CString {
        CString::new(format!("striate.{}", self.fences)).expect("a number holds no NUL")
    }

    pub fn fence(&mut self) -> Result<(), Error> {
        (self.fences, self.searched) = (self.fences + 1, 0);
        // An empty string might be taken for no value.
        let record = CString::new(format!("{}\n", self.record)).expect("escaped text holds no NUL");
        let mut value = Value { kind: STRING, data: Data { whole: [0; 3] } };
        value.data.text = record.as_ptr();
        let mut collect = Info { key: [0; 512], flags: 0, value: Value { kind: BOOL, data: Data { whole: [0; 3] } } };
        collect.value.data.flag = true;
        collect.key[..12].copy_from_slice(b"pmix.collect");
        let (functions, all) = (&self.functions, Process { rank: ALL_RANKS, ..self.me.clone() });
        // SAFETY: the library copies what it is given, all of which outlives the calls; each array has one element.
        unsafe {
            functions.check("PMIx_Put", (functions.put)(GLOBAL, self.record_key().as_ptr(), &mut value))?;
            functions.check("PMIx_Commit", (functions.commit)())?;
            functions.check("PMIx_Fence", (functions.fence)(&all, 1, &collect, 1))
        }
    }

    /// Adds records to `known` until it has `key`, or all have been read. That of the `likely` rank comes first.
    pub fn search(
        &mut self,
        key: &str,
        likely: Option<u32>,
        known: &mut BTreeMap<String, String>,
    ) -> Result<(), Error> {
        let mut likely = likely.filter(|&rank| rank < self.size);
        while self.fences > 0 && self.searched < self.size && !known.contains_key(key) {
            let rank = likely.take().unwrap_or_else(|| {
                self.searched += 1;
                self.searched - 1
            });
            if let Answer::Text(record) = self.ask(rank, &self.record_key())? {
                known.extend(record.lines().filter_map(|line| line.split_once('=')).map(|(k, v)| (k.into(), v.into())));
            }
        }
        Ok(())
    }

    pub fn finalize(self) -> Result<(), Error> {
        // SAFETY: there are no options, and the connection is not used again.
        self.functions.check("PMIx_Finalize", unsafe { (self.functions.finalize)(null(), 0) })
    }

    /// Asks the launcher to end all ranks.
    pub fn abort(&self, status: u8) {
        // SAFETY: the message is a C string, and no list of processes stands for the whole job.
        unsafe { (self.functions.abort)(status.into(), c"a rank aborted".as_ptr(), null(), 0) };
    }
}
