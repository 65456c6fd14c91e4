//! Maps handles to objects.
//!
//! A handle carries a slot's index and its generation, and the slot remembers the one handle that is valid for it. So
//! a lookup is two dependent loads and a comparison, and a stale, null or foreign handle just fails to match. Slots
//! never move. A freed slot waits its turn in a queue, which makes a stale handle stay invalid for at least
//! `QUARANTINE << GENERATION_BITS` later frees.

use std::alloc::{Layout, alloc_zeroed, handle_alloc_error};
use std::cell::UnsafeCell;
use std::collections::VecDeque;
use std::mem::MaybeUninit;
use std::ops::Deref;
use std::ptr;
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard};

use striate_engine::{hold, watch};

use crate::abi::*;
use crate::boundary::{Arg, FromArg};
use crate::errors::{Error, Result};

const INDEX_BITS: u32 = 22;
const GENERATION_BITS: u32 = 5;
const CAPACITY: u32 = 1 << INDEX_BITS;
const CHUNK: usize = 512;
const QUARANTINE: usize = 32;
/// More memory than a chunk of ordinary objects holds on the heap, with the chunk itself.
const HEADROOM: usize = 2 << 20;

/// Whether a call gives objects that the program need not free.
fn is_permanent(call: &str) -> bool {
    ["MPI_Type_create_f90", "MPI_Comm_get_parent"].iter().any(|start| call.starts_with(start))
}

/// A kind of object that the user holds by handle.
pub trait Object: Send + Sync + Sized + 'static {
    /// The type of its handles.
    type Handle: Handle;

    /// The table of all objects of the kind.
    fn table() -> &'static Table<Self>;

    /// Called when a handle is not in the table: makes a predefined object on its first use, or gives an error that
    /// says more than "invalid handle".
    fn predefine(_handle: Self::Handle) -> Result<Option<Self>> {
        Ok(None)
    }

    /// The object that an argument names, borrowed for the call.
    #[inline(always)]
    fn get<'a>(arg: Arg<Self::Handle>) -> Result<&'a Self> {
        match Self::table().get(arg.value) {
            Some(object) => Ok(object),
            None => missing(arg),
        }
    }

    /// Gives the object a handle.
    #[inline]
    fn register(self) -> Result<Self::Handle> {
        Self::table().insert(self)
    }
}

#[cold]
#[inline(never)]
fn missing<'a, T: Object>(arg: Arg<T::Handle>) -> Result<&'a T> {
    if let Some(object) = T::predefine(arg.value)? {
        T::table().insert_predefined(arg.value, object);
    }
    T::table().get(arg.value).ok_or_else(|| invalid_handle(arg))
}

/// The error for a handle that names no object.
#[cold]
#[inline(never)]
pub fn invalid_handle<H: Handle>(arg: Arg<H>) -> Error {
    if let Some(call) = watch::where_freed(H::NOUN, arg.value.to_int()) {
        return arg.reject(H::CLASS, format_args!("names no {}: it was freed by {call}", H::NOUN));
    }
    match arg.value.id() {
        Some(_) => arg.reject(H::CLASS, format_args!("names no {}: it was freed, or never created", H::NOUN)),
        None => arg.reject(H::CLASS, format_args!("is not a valid {}", H::NOUN)),
    }
}

impl<T: Object> FromArg<T::Handle> for &T {
    #[inline(always)]
    unsafe fn from_arg(arg: Arg<T::Handle>) -> Result<Self> {
        T::get(arg)
    }
}

struct Slot<T> {
    /// The [`key`] of the handle that is valid for the slot, or zero while it is empty.
    key: AtomicU64,
    object: UnsafeCell<MaybeUninit<T>>,
}

struct Vacancies {
    /// The lowest index that was never used.
    fresh: u32,
    /// The next ids of freed slots, oldest first.
    freed: VecDeque<u32>,
}

/// The objects of one kind: up to about four million at once.
pub struct Table<T> {
    chunks: [AtomicPtr<Slot<T>>; CAPACITY as usize / CHUNK],
    vacancies: Mutex<Vacancies>,
}

#[inline(always)]
fn key(handle: impl Handle) -> u64 {
    u64::from(handle.to_int() as u32) | 1 << 32
}

#[inline(always)]
fn index(handle: impl Handle) -> u32 {
    handle.to_int() as u32 % CAPACITY
}

/// The ABI's predefined handles all have indices below this; created ones start here.
const FIRST_CREATED: u32 = 0x2200;

impl<T: Object> Table<T> {
    /// An empty table.
    pub const fn new() -> Self {
        Self {
            chunks: [const { AtomicPtr::new(ptr::null_mut()) }; _],
            vacancies: Mutex::new(Vacancies { fresh: 0, freed: VecDeque::new() }),
        }
    }

    /// The object with this handle. The borrow must end before the object is removed.
    #[inline(always)]
    pub fn get(&self, handle: T::Handle) -> Option<&T> {
        let slot = self.slot(index(handle))?;
        // Acquire pairs with the release in `fill`, which follows the write of the object.
        let valid = slot.key.load(Ordering::Acquire) == key(handle);
        // SAFETY: a slot with a key holds an object, and MPI forbids freeing it while a call uses its handle.
        valid.then(|| unsafe { (*slot.object.get()).assume_init_ref() })
    }

    /// Adds an object and gives its handle.
    pub fn insert(&self, object: T) -> Result<T::Handle> {
        let mut vacancies = hold(&self.vacancies);
        let exhausted = FIRST_CREATED + vacancies.fresh == CAPACITY;
        let id = if vacancies.freed.len() > QUARANTINE || exhausted {
            vacancies.freed.pop_front().ok_or_else(full::<T::Handle>)?
        } else {
            if vacancies.fresh > 0 && (vacancies.fresh as usize).is_multiple_of(CHUNK) {
                check_headroom::<T::Handle>(vacancies.fresh)?;
            }
            vacancies.fresh += 1;
            FIRST_CREATED + vacancies.fresh - 1
        };
        let handle = T::Handle::from_id(id);
        self.fill(&vacancies, handle, object);
        if watch::is_checking() && ["datatype", "communicator", "window"].contains(&T::Handle::NOUN) {
            watch::created(T::Handle::NOUN, handle.to_int(), is_permanent);
        }
        Ok(handle)
    }

    /// Adds an object under one of the ABI's handles, unless another thread was first.
    pub fn insert_predefined(&self, handle: T::Handle, object: T) {
        assert!(index(handle) < FIRST_CREATED, "{handle} is not a predefined handle");
        let vacancies = hold(&self.vacancies);
        if self.slot(index(handle)).is_none_or(|slot| slot.key.load(Ordering::Relaxed) == 0) {
            self.fill(&vacancies, handle, object);
        }
    }

    /// Takes an object out, and makes its handle invalid.
    pub fn remove(&self, handle: T::Handle) -> Option<T> {
        let mut vacancies = hold(&self.vacancies);
        // Keys change only under the lock, which orders these accesses.
        let slot = self.slot(index(handle)).filter(|slot| slot.key.load(Ordering::Relaxed) == key(handle))?;
        slot.key.store(0, Ordering::Relaxed);
        if watch::is_checking() {
            watch::freed(T::Handle::NOUN, handle.to_int());
        }
        if let Some(id) = handle.id().filter(|_| index(handle) >= FIRST_CREATED) {
            vacancies.freed.push_back((id + CAPACITY) % (CAPACITY << GENERATION_BITS));
        }
        // SAFETY: the slot had a key, so it holds an object; without the key nothing reads it again.
        Some(unsafe { (*slot.object.get()).assume_init_read() })
    }

    #[inline(always)]
    fn slot(&self, index: u32) -> Option<&Slot<T>> {
        // Acquire pairs with the release in `grow`, which follows the clearing of the chunk.
        let chunk = self.chunks[index as usize / CHUNK].load(Ordering::Acquire);
        // SAFETY: a chunk is `CHUNK` initialised slots, and is never freed.
        (!chunk.is_null()).then(|| unsafe { &*chunk.add(index as usize % CHUNK) })
    }

    fn fill(&self, _held: &MutexGuard<Vacancies>, handle: T::Handle, object: T) {
        let slot = self.slot(index(handle)).unwrap_or_else(|| self.grow(index(handle)));
        // SAFETY: the slot is empty, so nothing reads its object, and the lock keeps other writers out.
        unsafe { (*slot.object.get()).write(object) };
        slot.key.store(key(handle), Ordering::Release);
    }

    #[cold]
    fn grow(&self, index: u32) -> &Slot<T> {
        // Zeroed memory from the allocator is not touched until a slot is used, which keeps start-up short.
        let layout = Layout::new::<[Slot<T>; CHUNK]>();
        // SAFETY: a slot has a key, so the size is not zero.
        let chunk = unsafe { alloc_zeroed(layout) }.cast::<Slot<T>>();
        if chunk.is_null() {
            handle_alloc_error(layout);
        }
        self.chunks[index as usize / CHUNK].store(chunk, Ordering::Release);
        // SAFETY: zeros make empty slots, and the chunk is never freed.
        unsafe { &*chunk.add(index as usize % CHUNK) }
    }
}

/// A small allocation that fails ends the process. So a program that piles up objects is told a little before that.
#[cold]
fn check_headroom<H: Handle>(live: u32) -> Result {
    let mut probe = Vec::<u8>::new();
    let outcome = probe.try_reserve_exact(HEADROOM);
    // The compiler may otherwise assume that an allocation which is never used succeeds.
    std::hint::black_box(probe);
    let cause = format_args!("out of memory with {live} handles for a {} in use; free some", H::NOUN);
    outcome.map_err(|_| Error::new(MPI_ERR_NO_MEM, cause))
}

#[cold]
fn full<H: Handle>() -> Error {
    let limit = CAPACITY - FIRST_CREATED;
    Error::new(MPI_ERR_NO_MEM, format_args!("all {limit} handles for a {} are in use; free some", H::NOUN))
}

/// An object whose handle stays valid until the user and the library's own [`Ref`]s have all let go of it.
pub trait Counted: Object {
    /// How many hold it. A new object has one holder.
    fn holders(&self) -> &AtomicU32;
}

/// One hold on a [`Counted`] object.
pub struct Ref<T: Counted>(T::Handle);

impl<T: Counted> Ref<T> {
    /// A further hold on the object that an argument names.
    pub fn new(arg: Arg<T::Handle>) -> Result<Self> {
        T::get(arg)?.holders().fetch_add(1, Ordering::Relaxed);
        Ok(Self(arg.value))
    }

    /// Takes over a hold that the user had.
    pub fn adopt(handle: T::Handle) -> Self {
        Self(handle)
    }

    /// Passes the hold to the user.
    pub fn into_handle(self) -> T::Handle {
        std::mem::ManuallyDrop::new(self).0
    }

    /// The object's handle.
    pub fn handle(&self) -> T::Handle {
        self.0
    }
}

impl<T: Counted> Deref for Ref<T> {
    type Target = T;

    fn deref(&self) -> &T {
        T::table().get(self.0).expect("a held object is in its table")
    }
}

impl<T: Counted> Clone for Ref<T> {
    fn clone(&self) -> Self {
        self.holders().fetch_add(1, Ordering::Relaxed);
        Self(self.0)
    }
}

impl<T: Counted> Drop for Ref<T> {
    fn drop(&mut self) {
        // As in `Arc`: the last holder must see what the others did before they let go.
        if self.holders().fetch_sub(1, Ordering::AcqRel) == 1 {
            T::table().remove(self.0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    macro_rules! object {
        () => {
            struct Thing(u32);

            impl Object for Thing {
                type Handle = GroupHandle;

                fn table() -> &'static Table<Self> {
                    static TABLE: Table<Thing> = Table::new();
                    &TABLE
                }
            }
        };
    }

    #[test]
    fn a_stale_handle_stays_invalid_while_its_slot_is_reused() {
        object!();
        let stale = Thing(0).register().unwrap();
        Thing::table().remove(stale).unwrap();
        for round in 0..QUARANTINE << GENERATION_BITS {
            let handle = Thing(round as u32).register().unwrap();
            assert!(Thing::table().get(stale).is_none() && Thing::table().remove(stale).is_none());
            assert_eq!(Thing::table().remove(handle).unwrap().0, round as u32);
        }
        assert!(
            [0, -1, MPI_GROUP_NULL.to_int()].iter().all(|&int| Thing::table().get(Handle::from_int(int)).is_none())
        );
    }

    #[test]
    fn four_million_objects_fit_and_the_limit_is_an_error() {
        object!();
        let handles: Vec<_> = (0..).map_while(|number| Thing(number).register().ok()).collect();
        assert!(handles.len() > 4_000_000);
        assert!(handles.iter().zip(0..).all(|(&handle, number)| Thing::table().get(handle).unwrap().0 == number));
        Thing::table().remove(handles[7]).unwrap();
        assert_ne!(Thing(7).register().unwrap(), handles[7]);
    }

    #[test]
    fn threads_never_see_each_others_objects() {
        object!();
        std::thread::scope(|scope| {
            for thread in 0..4 {
                scope.spawn(move || {
                    for _ in 0..20_000 {
                        let handle = Thing(thread).register().unwrap();
                        assert_eq!(Thing::table().get(handle).unwrap().0, thread);
                        assert_eq!(Thing::table().remove(handle).unwrap().0, thread);
                    }
                });
            }
        });
    }
}
