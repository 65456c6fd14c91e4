//! The anonymous file that a job's ranks on one host share, and mappings of its parts.

use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};
use std::sync::{LazyLock, PoisonError, RwLock};
use std::time::Duration;

use rustix::fs::{FallocateFlags, FlockOperation, MemfdFlags, fallocate, fcntl_lock, memfd_create};
use rustix::mm::{MapFlags, ProtFlags, mmap, mmap_anonymous, munmap};
use rustix::param::page_size;
use rustix::process::{FlockType, Resource, fcntl_getlk, getrlimit};
use rustix::thread::{CpuSet, sched_getaffinity};

use crate::{Bell, Board, Claims, Mailbox, Padded, Result, failed, shield_standard_streams};

/// Changes with every change to what ranks write into the segment.
const VERSION: u64 = u64::from_le_bytes(*b"striate4");

#[repr(C)]
struct Header {
    version: AtomicU64,
    id: AtomicU64,
    ranks: AtomicU64,
    /// The first offset that nobody has been given. Offsets are never reused: freed ones become holes.
    end: AtomicU64,
    /// How many of the ranks are on this host, and how many of those have joined.
    present: AtomicU32,
    joined: AtomicU32,
    all_joined: Bell,
    /// Some rank could not lock the file, so nobody can tell when it has ended.
    unwatched: AtomicBool,
    /// The largest of the ranks' quotas, in whole cores.
    quota: AtomicU32,
    /// The cores that any rank may run on.
    cores: [AtomicU64; CpuSet::MAX_CPU / 64],
}

/// A process, in terms that hold in every job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name {
    /// The [`Segment::id`] of its job.
    pub job: u64,
    /// Its rank there.
    pub rank: u32,
}

/// The processor time that a job's ranks have between them. It is the same on all of them.
#[derive(Clone, Copy, Debug)]
pub struct Cores {
    /// How many cores any of them may run on.
    pub allowed: u32,
    /// How many whole cores their cgroup's quota pays for; `u32::MAX` if there is none.
    pub quota: u32,
}

impl Cores {
    /// What the ranks of these jobs have between them, once all have joined.
    pub fn of<'a>(jobs: impl Iterator<Item = &'a Segment> + Clone) -> Self {
        let headers = jobs.map(Segment::header);
        let word = |at: usize| headers.clone().fold(0, |all, header| all | header.cores[at].load(Ordering::Relaxed));
        let allowed = (0..CpuSet::MAX_CPU / 64).map(|at| word(at).count_ones()).sum();
        Self { allowed, quota: headers.map(|header| header.quota.load(Ordering::Relaxed)).max().unwrap_or(u32::MAX) }
    }
}

/// A part of a segment in this process's address space. It is zeroed when new.
pub struct Mapping {
    base: *mut u8,
    len: usize,
}

// SAFETY: a mapping hands out only a raw pointer, and may be unmapped from any thread.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    fn new(file: BorrowedFd, offset: u64, len: usize) -> io::Result<Self> {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel chooses the address, so nothing is replaced.
        let base = unsafe { mmap(std::ptr::null_mut(), len, access, MapFlags::SHARED, file, offset) }?;
        Ok(Self { base: base.cast(), len })
    }

    /// The first byte, which is aligned to a page.
    #[inline]
    pub fn base(&self) -> *mut u8 {
        self.base
    }

    /// Unmaps the pages of some bytes until they are next touched. The range begins with a page.
    pub fn evict(&self, bytes: Range<usize>) {
        assert!(bytes.end <= self.len);
        let first = self.base.wrapping_add(bytes.start).cast();
        // SAFETY: the pages are this mapping's, and shared ones keep their values. Failure only leaves them mapped.
        let _ = unsafe { rustix::mm::madvise(first, bytes.len(), rustix::mm::Advice::LinuxDontNeed) };
    }

    /// Puts private zeroes in place of the shared memory, which lets that go while references into it stay valid.
    pub(crate) fn blank(&self) {
        let (access, flags) = (ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE | MapFlags::FIXED);
        // SAFETY: the range is this mapping's own, and whoever reads it allows for another process's writes anyway.
        let _ = unsafe { mmap_anonymous(self.base.cast(), self.len, access, flags | MapFlags::NORESERVE) };
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `new` made, and references into it borrow from its owner.
        let _ = unsafe { munmap(self.base.cast(), self.len) };
    }
}

/// A few bytes that say where a rank is. The segment uses the last one itself.
pub type Note = [u8; 128];
/// Marks the note of a rank on this host.
const LOCAL: u64 = u64::from_le_bytes([0, 0, 0, 0, 0, 0, 0, 1]);

/// The shared memory of one job on one host. It has no name, and goes away with the last process that holds it.
///
/// Ranks on other hosts have a mailbox too, which leads nowhere and takes no memory.
pub struct Segment {
    /// Gone once the segment has been retired.
    file: RwLock<Option<OwnedFd>>,
    id: u64,
    /// The header, the mailboxes, the notes, the boards and the claims.
    front: Mapping,
    ranks: u32,
}

fn front_len(ranks: u32) -> usize {
    (board_offset(ranks, ranks) + size_of::<Claims>()).next_multiple_of(page_size())
}

fn note_offset(ranks: u32, rank: u32) -> usize {
    size_of::<Padded<Header>>() + ranks as usize * size_of::<Mailbox>() + rank as usize * size_of::<Note>()
}

fn board_offset(ranks: u32, rank: u32) -> usize {
    note_offset(ranks, ranks).next_multiple_of(size_of::<Board>()) + rank as usize * size_of::<Board>()
}

/// Refuses a size past the limit on files, at which the kernel would kill the process instead of returning an error.
fn allow(end: u64) -> io::Result<()> {
    if getrlimit(Resource::Fsize).current.is_some_and(|limit| end > limit) {
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, "it counts against the file size limit (ulimit -f)"));
    }
    Ok(())
}

/// Gives memory to some bytes, and makes the file reach them. Unlike truncation, this never undoes another rank's growth.
fn commit(file: BorrowedFd, bytes: Range<u64>) -> io::Result<()> {
    /// A signal undoes the call that it interrupts, so each must be short.
    const STEP: usize = 256 << 10;
    let step = |at: u64| fallocate(file, FallocateFlags::empty(), at, (bytes.end - at).min(STEP as u64));
    Ok(bytes.clone().step_by(STEP).try_for_each(|at| rustix::io::retry_on_intr(|| step(at)))?)
}

/// Whether the kernel never overcommits. It then answers a touch of shared memory that it cannot pay for with `SIGBUS`.
fn is_strict() -> bool {
    static STRICT: LazyLock<bool> =
        LazyLock::new(|| std::fs::read("/proc/sys/vm/overcommit_memory").is_ok_and(|mode| mode.starts_with(b"2")));
    *STRICT
}

/// A number that no other process on the host will draw.
pub fn random() -> Result<u64> {
    let mut bytes = [0; 8];
    rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty()).map_err(failed("get random bytes"))?;
    Ok(u64::from_ne_bytes(bytes))
}

impl Segment {
    /// Makes the segment for `ranks` ranks.
    pub fn create(ranks: u32) -> Result<Self> {
        Self::create_part(random()?, ranks, ranks)
    }

    /// Makes the segment for the `present` ranks of a job that are on this host.
    pub fn create_part(id: u64, ranks: u32, present: u32) -> Result<Self> {
        shield_standard_streams();
        let file = memfd_create("striate", MemfdFlags::CLOEXEC).map_err(failed("create shared memory"))?;
        let len = front_len(ranks) as u64;
        allow(len).and_then(|()| commit(file.as_fd(), len - 1..len)).map_err(failed("size shared memory"))?;
        let segment = Self::over(file, id, ranks)?;
        let header = segment.header();
        for (field, value) in [(&header.version, VERSION), (&header.id, segment.id), (&header.ranks, ranks.into())] {
            field.store(value, Ordering::Relaxed);
        }
        header.end.store(len, Ordering::Relaxed);
        header.present.store(present, Ordering::Relaxed);
        Ok(segment)
    }

    /// A private stand-in for the segment of a job that is reached only through the network. It has no room.
    pub fn stand_in(id: u64, ranks: u32) -> Result<Self> {
        let segment = Self::create_part(id, ranks, 0)?;
        *segment.file.write().unwrap_or_else(PoisonError::into_inner) = None;
        Ok(segment)
    }

    /// Maps a segment that another process holds, given its path under `/proc`.
    pub fn inspect(path: &std::path::Path) -> Result<Self> {
        let file = std::fs::File::options().read(true).write(true).open(path);
        Self::open(file.map_err(failed("look into a job's shared memory"))?.into())
    }

    pub(crate) fn open(file: OwnedFd) -> Result<Self> {
        let mut start = [[0; 8]; 3];
        rustix::io::pread(&file, start.as_flattened_mut(), 0).map_err(failed("read shared memory"))?;
        match start.map(u64::from_ne_bytes) {
            [VERSION, id, ranks] => Self::over(file, id, ranks as u32),
            _ => Err(failed("share memory")(io::Error::other("the processes use different releases of Striate"))),
        }
    }

    fn over(file: OwnedFd, id: u64, ranks: u32) -> Result<Self> {
        let front = Mapping::new(file.as_fd(), 0, front_len(ranks)).map_err(failed("map shared memory"))?;
        Ok(Self { file: RwLock::new(Some(file)), id, front, ranks })
    }

    pub(crate) fn with_file<T>(&self, work: impl FnOnce(BorrowedFd) -> io::Result<T>) -> io::Result<T> {
        let file = self.file.read().unwrap_or_else(PoisonError::into_inner);
        work(file.as_ref().ok_or_else(|| io::Error::other("the other job has ended"))?.as_fd())
    }

    /// A random number that names the job.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// How many ranks the job has.
    pub fn ranks(&self) -> u32 {
        self.ranks
    }

    /// How many of them are on this host.
    pub fn present(&self) -> u32 {
        self.header().present.load(Ordering::Relaxed)
    }

    fn note_words(&self, rank: u32) -> &[AtomicU64; size_of::<Note>() / 8] {
        assert!(rank < self.ranks);
        // SAFETY: the notes follow the mailboxes, aligned, and are reached only as atomics.
        unsafe { &*self.front.base.add(note_offset(self.ranks, rank)).cast() }
    }

    /// Where a rank on this host shows its wait.
    pub fn board(&self, rank: u32) -> &Board {
        assert!(rank < self.ranks);
        // SAFETY: the boards follow the notes, aligned, and are all atomics.
        unsafe { &*self.front.base.add(board_offset(self.ranks, rank)).cast() }
    }

    /// What has been reported on this host.
    pub fn claims(&self) -> &Claims {
        // SAFETY: they follow the last board, and are all atomics.
        unsafe { &*self.front.base.add(board_offset(self.ranks, self.ranks)).cast() }
    }

    /// The ranks on this host that have joined. Finding them touches no other rank's mailbox.
    pub fn local_ranks(&self) -> impl Iterator<Item = u32> {
        let all = self.present() == self.ranks;
        (0..self.ranks).filter(move |&rank| all || self.note_words(rank)[15].load(Ordering::Relaxed) & LOCAL != 0)
    }

    /// The note on a rank, which is zeroes until one is written.
    pub fn note(&self, rank: u32) -> Note {
        let words = self.note_words(rank).each_ref().map(|word| word.load(Ordering::Relaxed).to_le_bytes());
        words.as_flattened().try_into().expect("the words are a note's")
    }

    /// Writes the note on a rank. It is for the caller to order this before the reading.
    pub fn set_note(&self, rank: u32, note: &Note) {
        // A rank has only one note, which several may write.
        for (word, bytes) in self.note_words(rank).iter().zip(note.as_chunks().0) {
            word.fetch_or(u64::from_le_bytes(*bytes), Ordering::Relaxed);
        }
    }

    /// How many bytes the job's ranks have allocated so far, freed ones included.
    pub fn allocated(&self) -> u64 {
        self.header().end.load(Ordering::Relaxed)
    }

    fn header(&self) -> &Header {
        // SAFETY: the mapping begins with a header, which is all atomics.
        unsafe { &*self.front.base.cast() }
    }

    /// The mailbox of a rank.
    #[inline]
    pub fn mailbox(&self, rank: u32) -> &Mailbox {
        assert!(rank < self.ranks);
        // SAFETY: the mailboxes follow the header, aligned, and are all atomics.
        unsafe { &*self.front.base.add(size_of::<Padded<Header>>()).cast::<Mailbox>().add(rank as usize) }
    }

    /// Enters this process as a rank, with its cgroup's `quota` in cores, and waits for the others on the host.
    pub fn join(&self, rank: u32, quota: Option<f64>) -> Result<()> {
        let (header, bell) = (self.header(), &self.header().all_joined);
        self.mailbox(rank).identity.publish(random()?);
        if self.present() < self.ranks {
            self.note_words(rank)[15].fetch_or(LOCAL, Ordering::Relaxed);
        }
        // The kernel drops the lock when the process ends, in whatever way.
        if self.with_file(|file| Ok(fcntl_lock(file, FlockOperation::NonBlockingLockShared)?)).is_err() {
            header.unwatched.store(true, Ordering::Relaxed);
        }
        let allowed = sched_getaffinity(None).ok();
        for core in (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_none_or(|set| set.is_set(core))) {
            header.cores[core / 64].fetch_or(1 << (core % 64), Ordering::Relaxed);
        }
        header.quota.fetch_max(quota.map_or(u32::MAX, |cores| cores as u32), Ordering::Relaxed);
        // SeqCst: whoever counts this rank sees what it wrote, and the last one sees the bell armed.
        if header.joined.fetch_add(1, Ordering::SeqCst) + 1 == self.present() {
            bell.ring();
        }
        let missing = || header.joined.load(Ordering::SeqCst) < self.present();
        while let Some(armed) = missing().then(|| bell.arm()).filter(|_| missing()) {
            bell.sleep(armed, Duration::from_millis(100));
        }
        Ok(())
    }

    /// Whether every process of the job, which had joined, has ended. It is for other jobs to ask.
    pub fn is_abandoned(&self) -> bool {
        let holder = self.with_file(|file| Ok(fcntl_getlk(file, &FlockType::WriteLock.into())?));
        matches!(holder, Ok(None)) && !self.header().unwatched.load(Ordering::Relaxed)
    }

    /// Lets go of an abandoned job's memory. Its mailboxes stay usable, and lead nowhere.
    pub fn retire(&self) {
        *self.file.write().unwrap_or_else(PoisonError::into_inner) = None;
        self.front.blank();
    }

    /// Reserves `len` bytes, more than none, and returns their offset. Pages take memory only once they are touched,
    /// unless the kernel never overcommits.
    pub fn allocate(&self, len: usize) -> Result<u64> {
        self.reserve(len, is_strict())
    }

    fn reserve(&self, len: usize, at_once: bool) -> Result<u64> {
        let refused = failed(format!("allocate {len} bytes of shared memory"));
        // A private mapping asks the kernel whether that much memory could exist; a shared one never does.
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the mapping is new, and is removed untouched.
        let plausible = unsafe {
            mmap_anonymous(std::ptr::null_mut(), len, access, MapFlags::PRIVATE).and_then(|at| munmap(at, len))
        };
        let reserve = |()| {
            let (end, pages) = (&self.header().end, len.next_multiple_of(page_size()) as u64);
            // A request that is refused must leave the room to those that fit.
            allow(end.load(Ordering::Relaxed) + pages)?;
            let offset = end.fetch_add(pages, Ordering::Relaxed);
            allow(offset + pages)?;
            let bytes = if at_once { offset } else { offset + pages - 1 }..offset + pages;
            self.with_file(|file| commit(file, bytes)).inspect_err(|_| self.release(offset, len)).map(|()| offset)
        };
        plausible.map_err(io::Error::from).and_then(reserve).map_err(refused)
    }

    /// Maps bytes that some rank has allocated.
    pub fn map(&self, offset: u64, len: usize) -> Result<Mapping> {
        self.with_file(|file| Mapping::new(file, offset, len))
            .map_err(failed(format_args!("map {len} bytes of shared memory")))
    }

    /// Gives the memory of an allocation back to the system.
    pub fn release(&self, offset: u64, len: usize) {
        let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        // If this fails, the memory goes with the job.
        let _ = self.with_file(|file| Ok(fallocate(file, hole, offset, len.next_multiple_of(page_size()) as u64)?));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_is_taken_at_once_only_on_request_and_is_given_back() {
        const LEN: usize = (8 << 20) + 1;
        let segment = Segment::create(1).unwrap();
        let taken = || segment.with_file(|file| Ok(rustix::fs::fstat(file)?.st_blocks as usize * 512)).unwrap();
        segment.reserve(LEN, false).unwrap();
        let (before, offset) = (taken(), segment.reserve(LEN, true).unwrap());
        assert!(before < LEN && taken() > LEN);
        segment.release(offset, LEN);
        assert!(taken() < LEN);
    }
}
