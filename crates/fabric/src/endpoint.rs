//! One endpoint with its address vector and completion queue. All calls into libfabric's objects are made here.

use std::ffi::c_int;
use std::hash::BuildHasher;
use std::os::fd::RawFd;
use std::ptr::null_mut;

use crate::address::LONGEST_NAME;
use crate::choose::Choice;
use crate::library::Library;
use crate::sys::{self, Pointer};
use crate::{Error, Result, frame};

/// Registered memory. It is closed with [`Endpoint::deregister`].
pub(crate) struct Region(*mut sys::Mr);

impl Region {
    pub fn key(&self) -> u64 {
        // SAFETY: the region is open.
        unsafe { (*self.0).class.key }
    }

    fn descriptor(region: Option<&Self>) -> Pointer {
        // SAFETY: as above.
        region.map_or(null_mut(), |region| unsafe { (*region.0).class.descriptor })
    }
}

/// Local bytes that an operation moves, and the memory that the provider may use until it completes.
pub(crate) struct Bytes<'a> {
    pub first: *mut u8,
    pub len: usize,
    /// Needed where [`Endpoint::needs_local_regions`].
    pub region: Option<&'a Region>,
    pub context: *mut Context,
}

/// What providers with the mode `FI_CONTEXT2` ask for.
pub(crate) type Context = [usize; 8];

/// An operation that has ended: the address of its context, and the bytes that it received or why it failed.
pub(crate) type Completion = (usize, std::result::Result<usize, String>);

pub(crate) struct Endpoint {
    library: Library,
    fabric: *mut sys::Fabric,
    domain: *mut sys::Domain,
    av: *mut sys::Av,
    cq: *mut sys::Cq,
    ep: *mut sys::Ep,
    mr_mode: c_int,
    key_bits: u32,
    /// Becomes readable when there is work, if the provider has such a thing.
    pub wait: Option<RawFd>,
    pub dialect: u32,
    pub inject_size: usize,
    /// How many sends, and how many receives, may be posted at once.
    pub depths: [usize; 2],
    /// The longest piece of a read; zero if the provider has none.
    pub longest_read: usize,
}

// SAFETY: the domain is opened with `FI_THREAD_DOMAIN`, so any thread may call it, one at a time.
unsafe impl Send for Endpoint {}
// SAFETY: a region is used only through its endpoint.
unsafe impl Send for Region {}

/// # Safety
/// The object is open.
unsafe fn ops<Class>(object: *mut sys::Fid<Class>) -> (&'static sys::Ops, *mut sys::Fid) {
    // SAFETY: the caller's promise.
    (unsafe { (*object).ops }, object.cast())
}

/// # Safety
/// The object is open, and `argument` is what the command takes.
unsafe fn control<Class>(object: *mut sys::Fid<Class>, command: c_int, argument: Pointer) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { (ops(object).0.control)(object.cast(), command, argument) }
}

/// # Safety
/// Both objects are open.
unsafe fn bind<A, B>(object: *mut sys::Fid<A>, to: *mut sys::Fid<B>, flags: u64) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { (ops(object).0.bind)(object.cast(), to.cast(), flags) }
}

/// # Safety
/// The object is open, and is not used again.
unsafe fn close<Class>(object: *mut sys::Fid<Class>) {
    // SAFETY: the caller's promise.
    unsafe { (ops(object).0.close)(object.cast()) };
}

impl Endpoint {
    pub fn open(library: Library, choice: &Choice, peers: usize) -> Result<Self> {
        let check = |action: &str, code| library.check(&format!("{action} for {}", choice.offer.provider), code);
        let (mut fabric, mut domain, mut av, mut cq, mut ep) =
            (null_mut(), null_mut(), null_mut(), null_mut(), null_mut());
        // SAFETY: the info is libfabric's, and each object is used only after the call that made it has succeeded.
        unsafe {
            let (raw, info) = (choice.info, &*choice.info);
            check("open the fabric", (library.fabric)(info.fabric, &raw mut fabric, null_mut()))?;
            check("open the domain", ((*fabric).class.domain)(fabric, raw, &raw mut domain, null_mut()))?;
            let make = (*domain).class.ops;
            let mut vector = sys::AvAttr { kind: (*info.domain).av_type, count: peers, ..Default::default() };
            check("open an address vector", (make.av_open)(domain, &raw mut vector, &raw mut av, null_mut()))?;
            let mut open_queue = |wait_obj| {
                let mut queue = sys::CqAttr { size: 1024, format: sys::CQ_FORMAT_MSG, wait_obj, ..Default::default() };
                (make.cq_open)(domain, &raw mut queue, &raw mut cq, null_mut())
            };
            let waits = (*fabric).class.trywait.is_some() && open_queue(sys::WAIT_FD) == 0;
            check("open a completion queue", if waits { 0 } else { open_queue(sys::WAIT_NONE) })?;
            check("open an endpoint", (make.endpoint)(domain, raw, &raw mut ep, null_mut()))?;
            check("bind the address vector", bind(ep, av, 0))?;
            check("bind the completion queue", bind(ep, cq, sys::SEND | sys::RECV))?;
            check("enable the endpoint", control(ep, sys::ENABLE, null_mut()))?;
            let mut descriptor: RawFd = -1;
            let waits = waits && control(cq, sys::GETWAIT, (&raw mut descriptor).cast()) == 0;
            let dialect = rustc_hash::FxBuildHasher.hash_one((frame::VERSION, (*info.ep).protocol, info.addr_format));
            Ok(Self {
                library,
                fabric,
                domain,
                av,
                cq,
                ep,
                mr_mode: (*info.domain).mr_mode,
                key_bits: 8 * (*info.domain).mr_key_size.clamp(1, 8) as u32,
                wait: waits.then_some(descriptor),
                dialect: dialect as u32,
                inject_size: (*info.tx).inject_size,
                depths: [(*info.tx).size, (*info.rx).size],
                longest_read: if info.caps & sys::RMA == 0 {
                    0
                } else {
                    (*info.ep).max_msg_size.min(choice.offer.read_piece())
                },
            })
        }
    }

    /// The provider's name for this endpoint.
    pub fn name(&mut self) -> Result<Vec<u8>> {
        let (mut name, mut len) = (vec![0; LONGEST_NAME], LONGEST_NAME);
        // SAFETY: the vector has the length that is given.
        let code = unsafe { ((*self.ep).class.cm.getname)(self.ep, name.as_mut_ptr(), &raw mut len) };
        self.library.check("tell the endpoint's address", code)?;
        name.truncate(len);
        Ok(name)
    }

    /// Enters another endpoint's name, and gives the number that it goes by. No connection is made yet.
    pub fn insert(&mut self, name: &[u8]) -> Result<u64> {
        let (mut padded, mut number) = ([0u8; LONGEST_NAME + 1], sys::ADDR_UNSPEC);
        padded[..name.len()].copy_from_slice(name);
        // SAFETY: no name of this provider is longer than this endpoint's own, which fits.
        let code = unsafe { ((*self.av).class.insert)(self.av, padded.as_ptr(), 1, &raw mut number, 0, null_mut()) };
        self.library.check("enter a peer's address", if code == 0 { -libc::EINVAL } else { code }).map(|()| number)
    }

    /// Takes out what [`insert`](Self::insert) has entered. A provider with connections then closes that one.
    pub fn remove(&mut self, mut number: u64) {
        // SAFETY: the list has one number, which is not used again. If this fails, the entry only stays.
        unsafe { ((*self.av).class.remove)(self.av, &raw mut number, 1, 0) };
    }

    pub fn needs_local_regions(&self) -> bool {
        self.mr_mode & sys::MR_LOCAL != 0
    }

    /// Registers memory. Unless the provider makes the keys, they are random.
    ///
    /// # Safety
    /// The memory stays mapped until it is deregistered.
    pub unsafe fn register(&mut self, first: *const u8, len: usize, access: u64) -> Result<Region> {
        // The top bit stays clear, since all ones means no key.
        let (key, mut region) = (striate_shm::random()? >> (65 - self.key_bits), null_mut());
        // SAFETY: the caller's promise, and the region is used only once it has been made.
        unsafe {
            let reg = (*self.domain).class.mr.reg;
            let code = reg(self.domain, first, len, access, 0, key, 0, &raw mut region, null_mut());
            self.library.check("register memory (see ulimit -l)", code)?;
            if self.mr_mode & sys::MR_ENDPOINT != 0 {
                let bound = self.library.check("bind memory", bind(region, self.ep, 0));
                let enable = |()| self.library.check("enable memory", control(region, sys::ENABLE, null_mut()));
                bound.and_then(enable).inspect_err(|_| close(region))?;
            }
        }
        Ok(Region(region))
    }

    pub fn deregister(&mut self, region: Region) {
        // SAFETY: the region is open, and is given up.
        unsafe { close(region.0) }
    }

    /// Whether an operation was accepted. If not, it is to be tried again after a poll.
    fn accepted(&self, code: isize) -> Result<bool> {
        if code == 0 || code == -sys::EAGAIN { Ok(code == 0) } else { Err(Error(self.library.explain(code))) }
    }

    /// Sends up to [`inject_size`](Self::inject_size) bytes, which are free on return. No completion follows.
    pub fn inject(&mut self, bytes: &[u8], to: u64) -> Result<bool> {
        // SAFETY: the slice is only read, during the call.
        self.accepted(unsafe { ((*self.ep).class.msg.inject)(self.ep, bytes.as_ptr(), bytes.len(), to) })
    }

    /// # Safety
    /// The bytes and the context are left alone until the operation completes.
    unsafe fn transfer(&mut self, how: sys::Transfer, bytes: Bytes, peer: u64) -> Result<bool> {
        let descriptor = Region::descriptor(bytes.region);
        // SAFETY: the caller's promise.
        self.accepted(unsafe { how(self.ep, bytes.first, bytes.len, descriptor, peer, bytes.context.cast()) })
    }

    /// # Safety
    /// That of [`transfer`](Self::transfer).
    pub unsafe fn send(&mut self, bytes: Bytes, to: u64) -> Result<bool> {
        // SAFETY: the caller's promise.
        unsafe { self.transfer((*self.ep).class.msg.send, bytes, to) }
    }

    /// # Safety
    /// That of [`transfer`](Self::transfer).
    pub unsafe fn receive(&mut self, bytes: Bytes) -> Result<bool> {
        // SAFETY: the caller's promise.
        unsafe { self.transfer((*self.ep).class.msg.recv, bytes, sys::ADDR_UNSPEC) }
    }

    /// Reads from `offset` on in another process's region, which begins at the address `start` there.
    ///
    /// # Safety
    /// That of [`transfer`](Self::transfer), and the length is at most [`longest_read`](Self::longest_read).
    pub unsafe fn read(&mut self, bytes: Bytes, from: u64, [start, offset, key]: [u64; 3]) -> Result<bool> {
        let place = if self.mr_mode & sys::MR_VIRT_ADDR == 0 { offset } else { start + offset };
        let (descriptor, context) = (Region::descriptor(bytes.region), bytes.context.cast());
        // SAFETY: the caller's promise, by which the endpoint can read.
        let code = unsafe {
            ((*(*self.ep).class.rma).read)(self.ep, bytes.first, bytes.len, descriptor, from, place, key, context)
        };
        self.accepted(code)
    }

    /// Lets the provider make progress, and adds some operations that have ended to the list.
    pub fn poll(&mut self, ended: &mut Vec<Completion>) -> Result {
        let (mut entries, mut error) = ([sys::CqEntry::default(); 16], sys::CqError::default());
        // SAFETY: the queue has the format of these entries, and is told how many there is room for.
        match unsafe { ((*self.cq).class.read)(self.cq, entries.as_mut_ptr(), entries.len()) } {
            count @ 0.. => ended.extend(entries[..count as usize].iter().map(|entry| (entry.context, Ok(entry.len)))),
            code if code == -sys::EAGAIN => {}
            code if code == -sys::EAVAIL => {
                // SAFETY: the entry is zeroed, and as large as in any release.
                if unsafe { ((*self.cq).class.readerr)(self.cq, &raw mut error, 0) } > 0 {
                    ended.push((error.entry.context, Err(self.library.explain(error.err as isize))));
                }
            }
            code => self.library.check("read its completion queue", code as c_int)?,
        }
        Ok(())
    }

    /// Whether [`wait`](Self::wait) will become readable when there is work, so that a thread may sleep on it.
    pub fn may_sleep(&mut self) -> bool {
        let mut queue = self.cq.cast();
        // SAFETY: the list has one open object.
        let ask = |trywait: unsafe extern "C" fn(_, _, _) -> c_int| unsafe { trywait(self.fabric, &raw mut queue, 1) };
        // SAFETY: the fabric is open.
        self.wait.and(unsafe { (*self.fabric).class.trywait }).map(ask).is_none_or(|code| code != -libc::EAGAIN)
    }

    /// Closes everything. Operations in flight are dropped.
    pub fn close(self, regions: impl Iterator<Item = Region>) {
        // SAFETY: each object is closed once, after those that depend on it.
        unsafe {
            close(self.ep);
            regions.for_each(|region| close(region.0));
            close(self.cq);
            close(self.av);
            close(self.domain);
            close(self.fabric);
        }
    }
}
