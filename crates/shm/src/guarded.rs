//! A lock that costs a few plain loads and stores for as long as only one thread uses it.

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::sync::PoisonError;

use crate::sync::{self, AtomicBool, AtomicUsize, Mutex, MutexGuard, Ordering};

const NOBODY: usize = 0;
const EVERYBODY: usize = 1;

/// A value behind a biased lock.
///
/// An atomic read-modify-write waits for all earlier stores, and those to a ring take a cache miss each. So the first
/// thread to come owns the lock and only flags its use. The second makes it an ordinary mutex for good, and has the
/// kernel run, on the owner's behalf, the fence that the owner left out.
pub struct Guarded<T> {
    owner: AtomicUsize,
    busy: AtomicBool,
    mutex: Mutex<()>,
    value: UnsafeCell<T>,
}

// SAFETY: the lock gives the value to one thread at a time.
unsafe impl<T: Send> Sync for Guarded<T> {}

/// Access to a [`Guarded`] value.
pub struct Guard<'a, T> {
    lock: &'a Guarded<T>,
    shared: Option<MutexGuard<'a, ()>>,
    access: std::marker::PhantomData<&'a mut T>,
}

impl<T> Guarded<T> {
    /// Puts a value behind a lock that nobody owns yet.
    pub const fn new(value: T) -> Self {
        let (owner, busy) = (AtomicUsize::new(NOBODY), AtomicBool::new(false));
        Self { owner, busy, mutex: Mutex::new(()), value: UnsafeCell::new(value) }
    }

    /// Whether more than one thread has used the lock.
    #[inline]
    pub fn is_shared(&self) -> bool {
        self.owner.load(Ordering::Relaxed) == EVERYBODY
    }

    /// Takes the lock. A thread that holds it already panics or deadlocks.
    #[inline(always)]
    pub fn lock(&self) -> Guard<'_, T> {
        let me = sync::this_thread();
        if self.owner.load(Ordering::Relaxed) == me && !self.busy.load(Ordering::Relaxed) {
            self.busy.store(true, Ordering::Relaxed);
            // With the heavy fence below: either the newcomer sees `busy`, or this thread sees the new owner.
            sync::light_fence();
            if self.owner.load(Ordering::Acquire) == me {
                return Guard { lock: self, shared: None, access: std::marker::PhantomData };
            }
            self.busy.store(false, Ordering::Release);
        }
        Guard { lock: self, shared: self.lock_slowly(me), access: std::marker::PhantomData }
    }

    #[cold]
    fn lock_slowly(&self, me: usize) -> Option<MutexGuard<'_, ()>> {
        let shared = self.mutex.lock().unwrap_or_else(PoisonError::into_inner);
        // Relaxed: the owner changes only under the mutex.
        match self.owner.load(Ordering::Relaxed) {
            EVERYBODY => {}
            NOBODY if sync::has_heavy_fence() => {
                self.busy.store(true, Ordering::Relaxed);
                self.owner.store(me, Ordering::Relaxed);
                return None;
            }
            NOBODY => self.owner.store(EVERYBODY, Ordering::Relaxed),
            owner => {
                assert!(owner != me, "the engine was entered from inside itself, as by a signal handler");
                self.owner.store(EVERYBODY, Ordering::SeqCst);
                if let Err(cause) = sync::heavy_fence() {
                    // Unwinding would leave the lock open to two threads.
                    eprintln!("striate: the kernel offered membarrier and then refused it: {cause}");
                    std::process::abort();
                }
                // Acquire: pairs with the release of the owner's last guard.
                while self.busy.load(Ordering::Acquire) {
                    sync::yield_now();
                }
            }
        }
        Some(shared)
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.shared.is_none() {
            self.lock.busy.store(false, Ordering::Release);
        }
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: there is one guard at a time.
        unsafe { &*self.lock.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: there is one guard at a time.
        unsafe { &mut *self.lock.value.get() }
    }
}
