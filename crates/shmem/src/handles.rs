//! A table of objects that C knows by an index and a generation, so that a stale handle is an error. Finding one takes
//! no lock.

use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock};

use striate_engine::hold;

const PAGE: usize = 1024;
/// The most objects in a table.
pub const CAPACITY: usize = PAGE * PAGE;

struct Slot<T> {
    /// The handle of the object here, or zero.
    handle: AtomicUsize,
    object: AtomicPtr<T>,
}

pub struct Table<T> {
    pages: [OnceLock<Box<[Slot<T>]>>; PAGE],
    /// The number of slots ever used, and the last handle of each that is vacant.
    spare: Mutex<(usize, Vec<usize>)>,
}

impl<T: Send + Sync> Table<T> {
    pub const fn new() -> Self {
        Self { pages: [const { OnceLock::new() }; PAGE], spare: Mutex::new((0, Vec::new())) }
    }

    #[inline]
    fn slot(&self, handle: usize) -> Option<&Slot<T>> {
        Some(&self.pages[handle % CAPACITY / PAGE].get()?[handle % PAGE])
    }

    /// The handle of the object, which is at least [`CAPACITY`], unless the table is full.
    pub fn insert(&self, object: T) -> Option<usize> {
        let (used, vacant) = &mut *hold(&self.spare);
        let fresh = || (*used < CAPACITY).then(|| std::mem::replace(used, *used + 1));
        let handle = vacant.pop().or_else(fresh)? + CAPACITY;
        let page = || (0..PAGE).map(|_| Slot { handle: AtomicUsize::new(0), object: AtomicPtr::default() }).collect();
        let slot = &self.pages[handle % CAPACITY / PAGE].get_or_init(page)[handle % PAGE];
        slot.object.store(Box::into_raw(Box::new(object)), Ordering::Relaxed);
        // Release: whoever finds the handle finds the object.
        slot.handle.store(handle, Ordering::Release);
        Some(handle)
    }

    #[inline]
    pub fn get(&self, handle: usize) -> Option<&T> {
        let slot =
            self.slot(handle).filter(|slot| handle >= CAPACITY && slot.handle.load(Ordering::Acquire) == handle)?;
        // SAFETY: the object lives until it is removed, which by the crate's contract no call that uses it overlaps.
        unsafe { slot.object.load(Ordering::Relaxed).as_ref() }
    }

    /// Drops the object, if there is one.
    pub fn remove(&self, handle: usize) {
        self.remove_held(&mut hold(&self.spare).1, handle);
    }

    fn remove_held(&self, vacant: &mut Vec<usize>, handle: usize) {
        if let Some((_, slot)) = self.get(handle).zip(self.slot(handle)) {
            slot.handle.store(0, Ordering::Relaxed);
            // SAFETY: `insert` made the box, and the table's lock lets only one thread find it here.
            drop(unsafe { Box::from_raw(slot.object.load(Ordering::Relaxed)) });
            vacant.push(handle);
        }
    }

    /// Drops the objects that meet a condition.
    pub fn remove_if(&self, condition: impl Fn(&T) -> bool) {
        let (used, vacant) = &mut *hold(&self.spare);
        let handles = (0..*used).filter_map(|index| Some(self.slot(index)?.handle.load(Ordering::Relaxed)));
        for handle in handles.filter(|&handle| self.get(handle).is_some_and(&condition)) {
            self.remove_held(vacant, handle);
        }
    }
}
