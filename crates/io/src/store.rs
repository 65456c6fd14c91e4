//! One process's descriptor of a file: the system calls, and what their failures mean.

use std::ffi::OsStr;
use std::io::{self, Seek, SeekFrom};
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, IntoRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};
use std::{fmt, fs};

use rustix::fs::{FallocateFlags, OFlags, fallocate};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Resource, getrlimit};
use striate_engine::{Error, FileFault, Result, hold};
use striate_shm::{Explained, shield_standard_streams};

use crate::hints::{Hints, Key};
use crate::{Direction, Mode, fault, lustre};

/// ROMIO's ways to name a driver. All these file systems are mounted, and so need none.
const PREFIXES: [&str; 6] = ["ufs:", "nfs:", "lustre:", "gpfs:", "xfs:", "panfs:"];
const NFS_MAGIC: u32 = 0x6969;
const EXT4_MAGIC: u32 = 0xef53;
/// ext4, XFS, Btrfs, tmpfs and overlays, on which a shared mapping is the very cache that all other calls use.
const LOCAL_MAGICS: [u32; 5] = [EXT4_MAGIC, 0x5846_5342, 0x9123_683e, 0x0102_1994, 0x794c_7630];
/// A preferred block of this size or more is a parallel file system's stripe, or serves as well as one.
const SMALLEST_STRIPE: u64 = 1 << 20;
/// A shorter write gains less from having its blocks allocated ahead than the call costs.
const WORTH_RESERVING: u64 = 1 << 20;

pub struct Store {
    file: fs::File,
    /// Absolute, since the program may change its folder before the file is deleted.
    path: PathBuf,
    /// It is no device, and so has a size.
    pub regular: bool,
    pub stripe: Option<u64>,
    /// An NFS client writes back whole pages, and trusts its cache, unless the bytes are locked.
    needs_locks: bool,
    reserves: bool,
    maps: bool,
    /// The limit on the size of files when this one was opened. The kernel kills a process that writes past it.
    longest: u64,
    /// A lock on bytes belongs to the descriptor, and so does not keep this process's threads apart.
    locking: Mutex<()>,
}

/// A lock on some of a file's bytes.
pub struct Locked<'a> {
    store: &'a Store,
    bytes: Range<u64>,
    _turn: MutexGuard<'a, ()>,
}

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        // If this fails, the lock goes with the descriptor.
        let _ = self.store.control_lock(libc::F_OFD_SETLK, libc::F_UNLCK, &self.bytes);
    }
}

/// The path in a file's name, and whether the name says that it is on NFS.
fn split_name(name: &[u8]) -> (&Path, bool) {
    let begins =
        |prefix: &str| name.get(..prefix.len()).is_some_and(|head| head.eq_ignore_ascii_case(prefix.as_bytes()));
    let skipped = PREFIXES.into_iter().find(|prefix| begins(prefix)).map_or(0, str::len);
    (Path::new(OsStr::from_bytes(&name[skipped..])), begins("nfs:"))
}

#[cold]
fn failure(action: impl fmt::Display, path: &Path, cause: impl Into<io::Error>) -> Error {
    let cause = cause.into();
    let kind = match Errno::from_io_error(&cause) {
        Some(Errno::NOENT) => FileFault::Missing,
        Some(Errno::EXIST) => FileFault::Exists,
        Some(Errno::ISDIR | Errno::NOTDIR | Errno::NAMETOOLONG | Errno::LOOP) => FileFault::BadName,
        Some(Errno::ACCESS | Errno::PERM) => FileFault::Denied,
        Some(Errno::ROFS) => FileFault::ReadOnly,
        Some(Errno::BUSY | Errno::TXTBSY) => FileFault::InUse,
        Some(Errno::NOSPC) => FileFault::Full,
        Some(Errno::DQUOT) => FileFault::Quota,
        Some(Errno::NOSYS | Errno::OPNOTSUPP | Errno::NOLCK | Errno::SPIPE) => FileFault::Unsupported,
        None if cause.kind() == io::ErrorKind::InvalidInput => FileFault::BadName,
        _ => FileFault::Other,
    };
    fault(kind, format_args!("cannot {action} {path:?}: {}", Explained(&cause)))
}

/// Deletes the file with this name.
pub fn delete(name: &[u8]) -> Result {
    let (path, _) = split_name(name);
    fs::remove_file(path).map_err(|cause| failure("delete", path, cause))
}

impl Store {
    /// Opens the file. Only the `first` process to do so creates it.
    pub fn open(name: &[u8], mode: Mode, hints: &Hints, first: bool) -> Result<Self> {
        let (given, named_nfs) = split_name(name);
        shield_standard_streams();
        let open = || {
            let (path, permissions) =
                (std::path::absolute(given)?, hints.get(Key::Permissions).unwrap_or(0o666) as u32);
            let mut flags = OFlags::CLOEXEC;
            if first && mode.create && !lustre::create(&path, hints, permissions) {
                flags |= OFlags::CREATE;
                flags.set(OFlags::EXCL, mode.exclusive);
            }
            let open =
                |way| retry_on_intr(|| rustix::fs::open(given, flags | way, permissions.into())).map(fs::File::from);
            // A mapping needs a descriptor that can read, even in order to write.
            let (file, maps) = match open(if mode.write { OFlags::RDWR } else { OFlags::RDONLY }) {
                Err(Errno::ACCESS) if !mode.read => (open(OFlags::WRONLY)?, false),
                opened => (opened?, !named_nfs),
            };
            let (metadata, system) = (file.metadata()?, rustix::fs::fstatfs(&file)?.f_type as u32);
            if metadata.is_dir() {
                return Err(io::Error::from(Errno::ISDIR));
            }
            let (regular, stripe) = (metadata.is_file(), Some(metadata.blksize()));
            Ok(Self {
                file,
                path,
                regular,
                stripe: stripe.filter(|&size| size >= SMALLEST_STRIPE),
                needs_locks: regular && (named_nfs || system == NFS_MAGIC),
                reserves: regular && system == EXT4_MAGIC,
                maps: maps && regular && LOCAL_MAGICS.contains(&system),
                longest: getrlimit(Resource::Fsize).current.filter(|_| regular).unwrap_or(u64::MAX),
                locking: Mutex::new(()),
            })
        };
        open().map_err(|cause| failure("open", given, cause))
    }

    fn failure(&self, action: impl fmt::Display, cause: impl Into<io::Error>) -> Error {
        failure(action, &self.path, cause)
    }

    /// Fails as the system would, if it sent no signal, unless the file may have this size.
    fn allow(&self, size: u64) -> io::Result<()> {
        if size > self.longest { Err(Errno::FBIG.into()) } else { Ok(()) }
    }

    /// The descriptor, if bytes may be written through a mapping of it.
    pub fn mappable(&self) -> Option<BorrowedFd<'_>> {
        self.maps.then(|| self.file.as_fd())
    }

    pub fn size(&self) -> Result<u64> {
        // Unlike `fstat`, this knows the size of a disk. No access uses the descriptor's position.
        (&self.file).seek(SeekFrom::End(0)).map_err(|cause| self.failure("find the size of", cause))
    }

    /// Fills `bytes`, or as many as lie before the end of the file, and says how many.
    pub fn read(&self, bytes: &mut [u8], offset: u64) -> Result<usize> {
        let mut done = 0;
        while done < bytes.len() {
            let at = offset + done as u64;
            match self.file.read_at(&mut bytes[done..], at) {
                Ok(0) => break,
                Ok(read) => done += read,
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                Err(cause) => return Err(self.failure(format_args!("read from byte {at} of"), cause)),
            }
        }
        Ok(done)
    }

    pub fn write(&self, bytes: &[u8], offset: u64) -> Result {
        let failed = |cause| self.failure(format_args!("write {} bytes at byte {offset} of", bytes.len()), cause);
        self.allow(offset + bytes.len() as u64).and_then(|()| self.file.write_all_at(bytes, offset)).map_err(failed)
    }

    /// Announces that all these bytes are about to be written. On ext4 that saves a fifth of the time.
    pub fn reserve(&self, bytes: Range<u64>) {
        if self.reserves && bytes.end - bytes.start >= WORTH_RESERVING && self.allow(bytes.end).is_ok() {
            // The write reports whatever goes wrong here.
            let _ = fallocate(&self.file, FallocateFlags::KEEP_SIZE, bytes.start, bytes.end - bytes.start);
        }
    }

    pub fn set_size(&self, size: u64) -> Result {
        let resized = self.allow(size).and_then(|()| self.file.set_len(size));
        resized.map_err(|cause| self.failure(format_args!("give {size} bytes to"), cause))
    }

    /// Gives the first `size` bytes room on the disk. Where the file system cannot, it writes zeros past the end.
    pub fn preallocate(&self, size: u64) -> Result {
        const ZEROS: u64 = 1 << 20;
        self.allow(size).map_err(|cause| self.failure(format_args!("allocate {size} bytes for"), cause))?;
        match retry_on_intr(|| fallocate(&self.file, FallocateFlags::empty(), 0, size)) {
            Err(Errno::OPNOTSUPP | Errno::NOSYS) => {
                let zeros = vec![0; ZEROS as usize];
                let mut starts = (self.size()?..size).step_by(zeros.len());
                starts.try_for_each(|at| self.write(&zeros[..(size - at).min(ZEROS) as usize], at))
            }
            Err(cause) if size > 0 => Err(self.failure(format_args!("allocate {size} bytes for"), cause)),
            _ => Ok(()),
        }
    }

    pub fn sync(&self) -> Result {
        match retry_on_intr(|| rustix::fs::fsync(&self.file)) {
            // A device that keeps nothing.
            Err(Errno::INVAL) if !self.regular => Ok(()),
            outcome => outcome.map_err(|cause| self.failure("flush", cause)),
        }
    }

    /// Does what closing the descriptor does, by closing a copy: a network file system then sends what it has
    /// cached, and may only now report a full disk.
    pub fn hand_over(&self) -> Result {
        // Without a spare descriptor the same happens a little later, unreported.
        let Ok(copy) = self.file.try_clone() else { return Ok(()) };
        // SAFETY: the descriptor is ours alone, and is not used again.
        match unsafe { libc::close(copy.into_raw_fd()) } {
            0 => Ok(()),
            _ => Err(self.failure("close", io::Error::last_os_error())),
        }
    }

    pub fn delete(&self) -> Result {
        fs::remove_file(&self.path).map_err(|cause| self.failure("delete", cause))
    }

    /// Locks bytes for an access, if it is `atomic` or the file system needs that.
    ///
    /// The holder must not wait for another process, which may be blocked here.
    pub fn lock(
        &self,
        bytes: impl FnOnce() -> Range<u64>,
        direction: Direction,
        atomic: bool,
    ) -> Result<Option<Locked<'_>>> {
        let Some(bytes) = (atomic || self.needs_locks).then(bytes).filter(|bytes| !bytes.is_empty()) else {
            return Ok(None);
        };
        let turn = hold(&self.locking);
        let kind = if direction == Direction::Read { libc::F_RDLCK } else { libc::F_WRLCK };
        match self.control_lock(libc::F_OFD_SETLKW, kind, &bytes) {
            Ok(()) => Ok(Some(Locked { store: self, bytes, _turn: turn })),
            Err(cause) => Err(self.failure("lock bytes of", cause)),
        }
    }

    /// Fails if the file system has no locks, as Lustre has none when it is mounted with `noflock`.
    pub fn check_locks(&self) -> Result {
        let probe = self.control_lock(libc::F_OFD_GETLK, libc::F_RDLCK, &(0..1));
        probe.map_err(|cause| self.failure("use the locks that atomic mode needs on", cause))
    }

    fn control_lock(&self, command: i32, kind: i32, bytes: &Range<u64>) -> rustix::io::Result<()> {
        let (l_start, l_len) = (bytes.start as i64, (bytes.end - bytes.start) as i64);
        let mut request =
            libc::flock { l_type: kind as i16, l_whence: libc::SEEK_SET as i16, l_start, l_len, l_pid: 0 };
        // SAFETY: the descriptor is open, and each of the commands takes such a request.
        retry_on_intr(|| match unsafe { libc::fcntl(self.file.as_raw_fd(), command, &mut request) } {
            -1 => Err(Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO)),
            _ => Ok(()),
        })
    }
}
