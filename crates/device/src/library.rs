//! Loads a library at run time, and makes a table of its functions.

use std::ffi::{CStr, CString, c_char, c_int, c_void};

use crate::{Error, Result};

/// A loaded library. It is never unloaded.
pub(crate) struct Library(*mut c_void);

/// A copy of a C string, which is empty for a null pointer.
///
/// # Safety
/// The pointer is null or a C string's.
pub(crate) unsafe fn text(string: *const c_char) -> String {
    // SAFETY: the caller's promise.
    if string.is_null() { String::new() } else { unsafe { CStr::from_ptr(string) }.to_string_lossy().into_owned() }
}

/// The text in a buffer that a driver has filled.
pub(crate) fn text_in(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).trim().into()
}

/// A text as a driver wants it.
pub(crate) fn terminated(what: &str, text: &str) -> Result<CString> {
    CString::new(text).map_err(|_| Error::Argument(format!("{what} holds a null character")))
}

impl Library {
    /// Opens a library with `dlopen`'s flags, or says why not.
    pub fn open(name: &CStr, flags: c_int) -> std::result::Result<Self, String> {
        // SAFETY: the name is a C string, the library's constructors are sound, and `dlerror` gives null or a C string.
        unsafe {
            let handle = libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | flags);
            if handle.is_null() { Err(text(libc::dlerror())) } else { Ok(Self(handle)) }
        }
    }

    /// # Safety
    /// `F` is the type of the function, whose name ends in a null character.
    pub unsafe fn find<F>(&self, name: &str) -> std::result::Result<F, String> {
        // SAFETY: the caller's promise.
        unsafe {
            let address = libc::dlsym(self.0, name.as_ptr().cast());
            let missing = || format!("it has no {}", name.trim_end_matches('\0'));
            (!address.is_null()).then(|| std::mem::transmute_copy(&address)).ok_or_else(missing)
        }
    }
}

/// Declares a table of C functions, with a `load` that fills it.
macro_rules! functions {
    ($table:ident { $($name:ident($($parameter:ty),*) -> $result:ty;)* }) => {
        #[allow(non_snake_case)]
        pub(crate) struct $table {
            $(pub $name: unsafe extern "C" fn($($parameter),*) -> $result,)*
        }

        impl $table {
            fn load(library: &$crate::library::Library) -> std::result::Result<Self, String> {
                // SAFETY: the table's author has given each function the type that its header has.
                unsafe { Ok(Self { $($name: library.find(concat!(stringify!($name), "\0"))?,)* }) }
            }
        }
    };
}
pub(crate) use functions;
