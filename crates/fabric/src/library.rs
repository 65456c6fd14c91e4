//! Loads libfabric.

use std::ffi::{CStr, CString, OsStr, c_char, c_int};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;

use crate::sys::{Fabric, FabricAttr, Info, Pointer};
use crate::{Error, Result};

/// The functions that the library exports. All others are reached through its objects.
#[derive(Clone, Copy)]
pub(crate) struct Library {
    pub getinfo: unsafe extern "C" fn(u32, *const c_char, *const c_char, u64, *const Info, *mut *mut Info) -> c_int,
    pub dupinfo: unsafe extern "C" fn(*const Info) -> *mut Info,
    pub freeinfo: unsafe extern "C" fn(*mut Info),
    pub fabric: unsafe extern "C" fn(*mut FabricAttr, *mut *mut Fabric, Pointer) -> c_int,
    strerror: unsafe extern "C" fn(c_int) -> *const c_char,
    /// The major and minor number of its release.
    pub release: (u32, u32),
}

/// A copy of a C string, which is empty for a null pointer.
///
/// # Safety
/// The pointer is null or a C string's.
pub(crate) unsafe fn text(string: *const c_char) -> String {
    // SAFETY: the caller's promise.
    if string.is_null() { String::new() } else { unsafe { CStr::from_ptr(string) }.to_string_lossy().into_owned() }
}

/// Undoes what `work` does to the handlers of signals. Libraries of some providers take them over as they are loaded.
pub(crate) fn keeping_signal_handlers<T>(work: impl FnOnce() -> T) -> T {
    let signals = [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGABRT, libc::SIGINT, libc::SIGTERM];
    let before = signals.map(|signal| {
        let mut action = MaybeUninit::zeroed();
        // SAFETY: it only fills `action`.
        unsafe { libc::sigaction(signal, std::ptr::null(), action.as_mut_ptr()) };
        action
    });
    let outcome = work();
    for (signal, action) in signals.into_iter().zip(before) {
        // SAFETY: the action is one that the kernel gave.
        unsafe { libc::sigaction(signal, action.as_ptr(), std::ptr::null_mut()) };
    }
    outcome
}

impl Library {
    /// Loads the library at `path`, or if that is empty the system's. It is never unloaded.
    pub fn load(path: &OsStr) -> Result<Self> {
        let name = CString::new(path.as_bytes()).ok().filter(|name| !name.is_empty());
        // SAFETY: the name is a C string, and the library's constructors are sound.
        let handle = unsafe { libc::dlopen(name.as_deref().unwrap_or(c"libfabric.so.1").as_ptr(), libc::RTLD_LAZY) };
        let refusal = || {
            // SAFETY: `dlerror` gives null or a C string.
            let cause = unsafe { text(libc::dlerror()) };
            Error(format!(
                "reaching other hosts needs libfabric 1.9 or later ({cause}); install libfabric1 (Debian, Ubuntu) or \
                 libfabric (Red Hat, conda-forge), or name the file in STRIATE_LIBFABRIC"
            ))
        };
        if handle.is_null() {
            return Err(refusal());
        }
        /// # Safety
        /// `F` is the function's type, and `handle` is a loaded library.
        unsafe fn find<F>(handle: Pointer, name: &CStr, version: &CStr) -> Option<F> {
            // SAFETY: the caller's promise.
            unsafe {
                let address = libc::dlvsym(handle, name.as_ptr(), version.as_ptr());
                (!address.is_null()).then(|| std::mem::transmute_copy(&address))
            }
        }
        // SAFETY: each type is that of the function in the version that is asked for.
        unsafe {
            let version: unsafe extern "C" fn() -> u32 =
                find(handle, c"fi_version", c"FABRIC_1.0").ok_or_else(refusal)?;
            Ok(Self {
                release: (version() >> 16, version() & 0xffff),
                getinfo: find(handle, c"fi_getinfo", c"FABRIC_1.3").ok_or_else(refusal)?,
                dupinfo: find(handle, c"fi_dupinfo", c"FABRIC_1.3").ok_or_else(refusal)?,
                freeinfo: find(handle, c"fi_freeinfo", c"FABRIC_1.3").ok_or_else(refusal)?,
                fabric: find(handle, c"fi_fabric", c"FABRIC_1.1").ok_or_else(refusal)?,
                strerror: find(handle, c"fi_strerror", c"FABRIC_1.0").ok_or_else(refusal)?,
            })
        }
    }

    /// The words for an error number of either sign.
    pub fn explain(&self, code: isize) -> String {
        // SAFETY: it gives a static string for any number.
        unsafe { text((self.strerror)(code.unsigned_abs() as c_int)) }
    }

    /// Turns a negative result into an error.
    pub fn check(&self, action: &str, code: c_int) -> Result {
        if code < 0 {
            Err(Error(format!("libfabric cannot {action}: {}", self.explain(code as isize))))
        } else {
            Ok(())
        }
    }
}
