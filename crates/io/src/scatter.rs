//! Writes many runs without touching the gaps between them.
//!
//! To read the gaps and write them back would undo what others write there meanwhile. So each run is a call of its own,
//! but for short ones that lie close on a local file system: those are stored through a shared mapping. The kernel does
//! that copy, out of a pipe, so that a full disk or a truncated file is an error and never a signal.

use std::io::{self, Write};
use std::os::fd::{AsRawFd, BorrowedFd};

use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};
use striate_engine::Result;

use crate::store::Store;

/// Runs that begin this close are batched. A page's fault then costs less than their calls.
const CLOSE: u64 = 1024;
/// A smaller batch is not worth its mapping.
const FEWEST: usize = 16;
const MOST: usize = 1 << 14;
const MOST_BYTES: usize = 256 << 10;

/// Runs on their way to a file.
pub struct Scatter<'a> {
    store: &'a Store,
    /// The offset and the length of each run in the batch. They ascend.
    runs: Vec<(u64, usize)>,
    packed: Vec<u8>,
}

impl<'a> Scatter<'a> {
    pub fn new(store: &'a Store) -> Self {
        Self { store, runs: Vec::new(), packed: Vec::new() }
    }

    /// Writes a run, by the next [`flush`](Self::flush) at the latest.
    #[inline]
    pub fn write(&mut self, bytes: &[u8], offset: u64) -> Result {
        let is_far = |&(last, len): &(u64, usize)| !(last + len as u64..=last + CLOSE).contains(&offset);
        let is_batched = self.store.mappable().is_some() && bytes.len() as u64 <= CLOSE;
        if !is_batched
            || self.runs.last().is_some_and(is_far)
            || self.runs.len() == MOST
            || self.packed.len() >= MOST_BYTES
        {
            self.flush()?;
        }
        if !is_batched {
            return self.store.write(bytes, offset);
        }
        self.runs.push((offset, bytes.len()));
        self.packed.extend_from_slice(bytes);
        Ok(())
    }

    pub fn flush(&mut self) -> Result {
        let Some((&(last, len), runs)) = self.runs.split_last() else { return Ok(()) };
        let (mut packed, last_bytes) = self.packed.split_at(self.packed.len() - len);
        // This makes the file long enough to be mapped. Unlike truncation, it never undoes another writer's growth.
        self.store.write(last_bytes, last)?;
        let file = self.store.mappable().filter(|_| runs.len() >= FEWEST);
        // If the mapping fails, the plain calls either succeed or say why not.
        if file.is_none_or(|file| store_mapped(file, runs, packed).is_err()) {
            for &(offset, len) in runs {
                let bytes;
                (bytes, packed) = packed.split_at(len);
                self.store.write(bytes, offset)?;
            }
        }
        self.runs.clear();
        self.packed.clear();
        Ok(())
    }
}

fn store_mapped(file: BorrowedFd, runs: &[(u64, usize)], packed: &[u8]) -> io::Result<()> {
    let (Some(&(first, _)), Some(&(last, len))) = (runs.first(), runs.last()) else { return Ok(()) };
    let start = first - first % rustix::param::page_size() as u64;
    let span = (last - start) as usize + len;
    // SAFETY: the kernel chooses the address, so nothing is replaced.
    let base = unsafe { mmap(std::ptr::null_mut(), span, ProtFlags::WRITE, MapFlags::SHARED, file, start) }?;
    let place = |&(offset, len): &(u64, usize)| libc::iovec {
        iov_base: base.wrapping_byte_add((offset - start) as usize),
        iov_len: len,
    };
    // SAFETY: the runs ascend, so all lie in the mapping, to which nothing else refers.
    let copied = unsafe { copy_by_kernel(packed, &runs.iter().map(place).collect::<Vec<_>>()) };
    // SAFETY: it is the mapping that was just made.
    unsafe { munmap(base, span) }?;
    copied
}

/// Deals `packed` out to `places`, none of which is longer than a pipe's least capacity.
///
/// # Safety
/// The places may be overwritten.
unsafe fn copy_by_kernel(mut packed: &[u8], mut places: &[libc::iovec]) -> io::Result<()> {
    let (reader, mut writer) = io::pipe()?;
    while !places.is_empty() {
        let (mut count, mut len) = (0, 0);
        while count < places.len().min(libc::UIO_MAXIOV as usize) && len + places[count].iov_len <= libc::PIPE_BUF {
            (count, len) = (count + 1, len + places[count].iov_len);
        }
        writer.write_all(&packed[..len])?;
        // SAFETY: the caller's promise, for the first `count` places.
        if unsafe { libc::readv(reader.as_raw_fd(), places.as_ptr(), count as i32) } != len as isize {
            return Err(io::ErrorKind::WriteZero.into());
        }
        (packed, places) = (&packed[len..], &places[count..]);
    }
    Ok(())
}
