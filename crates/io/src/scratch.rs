//! Memory for data on its way to or from a file. Hints can ask for more than there is.

use std::alloc::{Layout, alloc_zeroed};

use striate_engine::{Error, ErrorKind, Result};

pub fn no_room(len: usize) -> Error {
    Error::new(ErrorKind::Resource, format_args!("out of memory: {len} bytes for a file's buffer"))
}

/// The first `len` bytes of a scratch vector, which grows as needed.
pub fn room(scratch: &mut Vec<u8>, len: usize) -> Result<&mut [u8]> {
    if scratch.len() < len {
        // The old bytes are of no use, and fresh zeros cost no writes.
        let layout = Layout::array::<u8>(len).map_err(|_| no_room(len))?;
        // SAFETY: the size is more than the old length, and so not zero.
        let first = Some(unsafe { alloc_zeroed(layout) }).filter(|first| !first.is_null());
        // SAFETY: the global allocator has just given these `len` initialised bytes.
        *scratch = unsafe { Vec::from_raw_parts(first.ok_or_else(|| no_room(len))?, len, len) };
    }
    Ok(&mut scratch[..len])
}
