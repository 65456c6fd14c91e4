//! The name that a user gives to a communicator, a datatype or a window.

use std::sync::Mutex;

use crate::prelude::*;

/// An object's name, empty at first.
#[derive(Default)]
pub struct Name(Mutex<Box<[u8]>>);

impl Name {
    /// The name of a predefined object.
    pub fn new(name: &str) -> Self {
        Self(Mutex::new(name.as_bytes().into()))
    }

    /// The body of `MPI_…_set_name`. As the standard has it, a long name is cut and trailing spaces do not count.
    pub fn set(&self, name: Text) -> Result {
        let kept = &name.bytes()[..name.bytes().len().min(MPI_MAX_OBJECT_NAME as usize - 1)];
        let len = kept.iter().rposition(|&byte| byte != b' ').map_or(0, |last| last + 1);
        *hold(&self.0) = kept[..len].into();
        Ok(())
    }

    /// The body of `MPI_…_get_name`.
    pub fn reply(&self, name: OutText, resultlen: Out<i32>) -> Result {
        name.reply(&hold(&self.0), MPI_MAX_OBJECT_NAME, resultlen)
    }
}
