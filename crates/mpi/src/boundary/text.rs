//! Strings in the caller's memory. They are bytes, in whatever encoding the user chose.

use std::ffi::CStr;
use std::fmt;

use super::{Arg, ArrayMut, FromArg, Out, null_pointer};
use crate::abi::MPI_BOTTOM;
use crate::errors::{Class, Error, Result};

/// A string that the call reads. It is not null.
#[derive(Clone, Copy)]
pub struct Text<'a>(Arg<&'a [u8]>);

impl<'a> Text<'a> {
    /// Its bytes, without the terminator.
    pub fn bytes(self) -> &'a [u8] {
        self.0.value
    }

    /// The error "NAME = "VALUE" WHY", with the value escaped and shortened.
    #[cold]
    pub fn reject(self, class: Class, why: impl fmt::Display) -> Error {
        const SHOWN: usize = 64;
        let (shown, rest) = self.bytes().split_at(self.bytes().len().min(SHOWN));
        let more = if rest.is_empty() { "" } else { "..." };
        self.0.with(format!("{:?}{more}", String::from_utf8_lossy(shown))).reject(class, why)
    }
}

impl FromArg<*const u8> for Text<'_> {
    unsafe fn from_arg(arg: Arg<*const u8>) -> Result<Self> {
        if arg.value.is_null() {
            return Err(null_pointer(arg.name));
        }
        // SAFETY: the caller promises a terminated string that outlives the result.
        Ok(Self(arg.with(unsafe { CStr::from_ptr(arg.value.cast()) }.to_bytes())))
    }
}

/// A place for a string. It may be null until it is written.
pub struct OutText<'a>(ArrayMut<'a, u8>);

impl OutText<'_> {
    /// Whether the caller passed no place.
    pub fn is_null(&self) -> bool {
        self.0.address() == MPI_BOTTOM
    }

    /// Stores as much of `text` as fits `capacity` bytes with its terminator, and gives that much's length.
    pub fn set(self, text: &[u8], capacity: usize) -> Result<usize> {
        let Some(room) = capacity.checked_sub(1) else { return Ok(0) };
        let len = text.len().min(room);
        let place = self.0.slice(len + 1)?;
        place[..len].copy_from_slice(&text[..len]);
        place[len] = 0;
        Ok(len)
    }

    /// Stores a string whose capacity is one of the standard's constants, and its length.
    pub fn reply(self, text: &[u8], capacity: i32, len: Out<i32>) -> Result {
        len.reply(self.set(text, capacity as usize)? as i32)
    }
}

impl FromArg<*mut u8> for OutText<'_> {
    unsafe fn from_arg(arg: Arg<*mut u8>) -> Result<Self> {
        // SAFETY: the caller's promise is passed on.
        unsafe { ArrayMut::from_arg(arg) }.map(Self)
    }
}
