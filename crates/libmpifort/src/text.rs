//! Fortran's strings, which have a length and are padded with blanks, and C's, which have a terminator.

use std::ffi::CStr;
use std::slice;

use crate::argument::Ref;
use crate::c;

/// The hidden argument with the length of a string. Old compilers pass an `int`, and leave the upper half undefined.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Length(u32);

/// A terminated copy of a string.
pub struct Text(Vec<u8>);

impl Text {
    /// Without the blanks at its end.
    pub unsafe fn indented(string: Ref, Length(len): Length) -> Self {
        // SAFETY: the crate's contract. An empty string may have no address.
        let bytes = if len == 0 { &[] } else { unsafe { slice::from_raw_parts(string.cast::<u8>(), len as usize) } };
        let end = bytes.iter().rposition(|&byte| byte != b' ').map_or(0, |last| last + 1);
        Self([&bytes[..end], b"\0"].concat())
    }

    /// Without the blanks at either end.
    pub unsafe fn trimmed(string: Ref, len: Length) -> Self {
        // SAFETY: the crate's contract.
        let Self(bytes) = unsafe { Self::indented(string, len) };
        Self(bytes.into_iter().skip_while(|&byte| byte == b' ').collect())
    }

    /// Whether the string was all blanks.
    pub fn is_empty(&self) -> bool {
        self.0.len() == 1
    }

    /// The pointer for the C function.
    pub fn for_c(&self) -> Ref {
        Ref::to(self.0.as_ptr())
    }
}

/// An array of strings of one length.
#[derive(Clone, Copy)]
pub struct Texts {
    /// Its first element.
    pub first: Ref,
    len: Length,
}

impl Texts {
    /// The array at `first`.
    pub fn new(first: Ref, len: Length) -> Self {
        Self { first, len }
    }

    /// One element, trimmed. The array has so many.
    pub unsafe fn get(self, index: usize) -> Text {
        // SAFETY: the crate's contract.
        unsafe { Text::trimmed(Ref::to(self.first.cast::<u8>().add(index * self.len.0 as usize)), self.len) }
    }
}

/// Stands in for a string that is a result. When it is dropped it fills the argument, if C has stored anything.
pub struct TextOut {
    room: Vec<u8>,
    argument: Ref,
    len: Length,
}

impl TextOut {
    /// The place for a string of any length that the library gives out.
    pub unsafe fn new(argument: Ref, len: Length) -> Self {
        Self { room: vec![b' '; c::MPI_MAX_LIBRARY_VERSION_STRING as usize + 1], argument, len }
    }

    /// The pointer for the C function.
    pub fn for_c(&mut self) -> Ref {
        Ref::to(self.room.as_mut_ptr())
    }
}

impl Drop for TextOut {
    fn drop(&mut self) {
        let Ok(stored) = CStr::from_bytes_until_nul(&self.room) else { return };
        let padded = stored.to_bytes().iter().copied().chain(std::iter::repeat(b' '));
        for (at, byte) in padded.take(self.len.0 as usize).enumerate() {
            // SAFETY: `new` is unsafe, and is given a string of this length.
            unsafe { self.argument.cast::<u8>().add(at).write(byte) }
        }
    }
}
