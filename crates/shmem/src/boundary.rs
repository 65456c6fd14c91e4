//! What comes from C: the name of the routine, and pointers.

use std::ffi::{CStr, c_char};
use std::fmt::Display;

use striate_engine::watch;

/// The routine that the program has called. Its name is a C string in one register, which needs no relocation.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Call(pub *const c_char);

impl Call {
    fn name(self) -> &'static str {
        // SAFETY: a call is made only of a literal that ends with a zero.
        unsafe { CStr::from_ptr(self.0) }.to_str().unwrap_or_default()
    }

    /// Every routine begins here, and holds the result until it returns.
    #[inline(always)]
    pub fn enter(self) -> Option<watch::Call> {
        if watch::is_on() { self.announce() } else { None }
    }

    #[cold]
    fn announce(self) -> Option<watch::Call> {
        watch::call(self.name())
    }

    /// Ends the job.
    #[cold]
    pub fn fail(self, cause: impl Display) -> ! {
        striate_engine::abort(1, &format!("{}: {cause}", self.name()))
    }

    /// The value, or the end of the job.
    #[inline]
    pub fn need<T>(self, outcome: Result<T, impl Display>) -> T {
        outcome.unwrap_or_else(|cause| self.fail(cause))
    }

    /// The bytes in `count` elements.
    #[inline]
    pub fn bytes(self, count: usize, size: usize) -> usize {
        match count.checked_mul(size) {
            Some(len) if len <= isize::MAX as usize => len,
            _ => self.too_many(count, size),
        }
    }

    #[cold]
    fn too_many(self, count: usize, size: usize) -> ! {
        self.fail(format_args!("{count} elements of {size} bytes are more than memory can hold"))
    }

    #[cold]
    fn null(self, name: &str) -> ! {
        self.fail(format_args!("{name} is a null pointer"))
    }
}

/// A pointer from the program, which keeps the crate's contract.
#[repr(transparent)]
pub struct Ptr<T>(pub *mut T);

/// A pointer to data of any type.
pub type Address = Ptr<u8>;

impl<T> Clone for Ptr<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Ptr<T> {}

impl<T> Ptr<T> {
    pub const NULL: Self = Self(std::ptr::null_mut());

    #[inline]
    pub fn cast<U>(self) -> Ptr<U> {
        Ptr(self.0.cast())
    }

    #[inline]
    pub fn addr(self) -> usize {
        self.0.addr()
    }

    /// The pointer, which may not be null.
    #[inline]
    pub fn given(self, call: Call, name: &str) -> *mut T {
        if self.0.is_null() { call.null(name) } else { self.0 }
    }

    /// Element `index` of an array that the standard says is so long.
    pub fn read(self, call: Call, name: &str, index: usize) -> T {
        // SAFETY: the crate's contract.
        unsafe { self.given(call, name).add(index).read_unaligned() }
    }

    /// Stores a result.
    pub fn reply(self, call: Call, name: &str, value: T) {
        // SAFETY: the crate's contract.
        unsafe { self.given(call, name).write_unaligned(value) }
    }
}
