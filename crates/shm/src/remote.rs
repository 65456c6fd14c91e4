//! Copies from another process's private memory, where the kernel permits that.

use std::sync::atomic::{AtomicI32, AtomicU64, AtomicUsize, Ordering};

use rustix::process::{PTracer, getpid, getppid, set_ptracer};

use crate::Mailbox;

/// A process id, with a private value that proves it: in another pid namespace the id is some other process's.
#[repr(C)]
pub(crate) struct Identity {
    pid: AtomicI32,
    address: AtomicUsize,
    proof: AtomicU64,
}

static PROOF: AtomicU64 = AtomicU64::new(0);

impl Identity {
    pub fn publish(&self, proof: u64) {
        // Under Yama only ancestors may read a process. This admits the launcher's other children; without Yama it fails.
        let _ = getppid().map(|launcher| set_ptracer(PTracer::ProcessID(launcher)));
        let _ = PROOF.compare_exchange(0, proof, Ordering::Relaxed, Ordering::Relaxed);
        self.proof.store(PROOF.load(Ordering::Relaxed), Ordering::Relaxed);
        self.address.store(PROOF.as_ptr().addr(), Ordering::Relaxed);
        self.pid.store(getpid().as_raw_nonzero().get(), Ordering::Release);
    }
}

/// A process whose memory this one may read.
#[derive(Clone, Copy, Debug)]
pub struct Remote(libc::pid_t);

impl Remote {
    /// The owner of a mailbox, if it has joined and its memory can be read.
    pub fn probe(mailbox: &Mailbox) -> Option<Self> {
        let Identity { pid, address, proof } = &mailbox.identity;
        let (remote, mut seen) = (Self(pid.load(Ordering::Acquire)), 0u64);
        // SAFETY: `seen` is eight writable bytes.
        let read = unsafe { remote.read(address.load(Ordering::Relaxed), (&raw mut seen).cast(), 8) };
        (read && seen == proof.load(Ordering::Relaxed)).then_some(remote)
    }

    /// Copies from the process, and says whether all of it arrived.
    ///
    /// # Safety
    /// `to` is writable for `len` bytes.
    pub unsafe fn read(self, from: usize, to: *mut u8, len: usize) -> bool {
        let mut done = 0;
        // One call moves less than 2 GiB.
        while done < len {
            let vector = |base: *mut u8| libc::iovec { iov_base: base.wrapping_add(done).cast(), iov_len: len - done };
            let (here, there) = (vector(to), vector(std::ptr::without_provenance_mut(from)));
            // SAFETY: the caller vouches for this side, and the kernel checks the other.
            match unsafe { libc::process_vm_readv(self.0, &here, 1, &there, 1, 0) } {
                ..=0 => return false,
                moved => done += moved as usize,
            }
        }
        true
    }
}
