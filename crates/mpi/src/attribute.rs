//! Attribute keys, and the attributes of communicators, datatypes and windows.

use std::any::Any;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use crate::prelude::*;
use crate::table::{Counted, Ref};

type CopyFunction<H> = unsafe extern "C" fn(H, i32, Address, Address, *mut Address, *mut i32) -> i32;
type DeleteFunction<H> = unsafe extern "C" fn(H, i32, Address, Address) -> i32;

#[derive(Clone, Copy)]
struct Callbacks<H> {
    copy: Option<CopyFunction<H>>,
    delete: Option<DeleteFunction<H>>,
    state: Address,
}

/// An attribute key. It lasts until the user has freed it and no attribute has it.
struct Keyval {
    /// A `Callbacks<H>`, whose `H` says which kind of object the key is for.
    callbacks: Box<dyn Any + Send + Sync>,
    holders: AtomicU32,
    freed: AtomicBool,
}

impl Object for Keyval {
    type Handle = KeyvalHandle;

    fn table() -> &'static Table<Self> {
        static TABLE: Table<Keyval> = Table::new();
        &TABLE
    }
}

impl Counted for Keyval {
    fn holders(&self) -> &AtomicU32 {
        &self.holders
    }
}

/// A held key for objects with handles of type `H`.
#[derive(Clone)]
struct Key<H> {
    keyval: Ref<Keyval>,
    callbacks: Callbacks<H>,
}

impl<H: Handle> Key<H> {
    fn new(arg: Arg<i32>) -> Result<Self> {
        let handle = arg.with(KeyvalHandle::from_int(arg.value));
        let keyval = Ref::<Keyval>::new(handle)
            .map_err(|_| arg.reject(MPI_ERR_KEYVAL, "is predefined, was freed, or is no attribute key"))?;
        let callbacks = keyval.callbacks.downcast_ref().copied();
        let callbacks =
            callbacks.ok_or_else(|| arg.reject(MPI_ERR_KEYVAL, format_args!("is not a key for a {}", H::NOUN)))?;
        Ok(Self { keyval, callbacks })
    }

    fn int(&self) -> i32 {
        self.keyval.handle().to_int()
    }

    fn on_delete(&self, owner: H, value: Address) -> Result {
        let Some(delete) = self.callbacks.delete else { return Ok(()) };
        // SAFETY: the user registered the function for this kind of object, with this signature.
        Error::check_callback(unsafe { delete(owner, self.int(), value, self.callbacks.state) }, "attribute's delete")
    }

    fn on_copy(&self, owner: H, value: Address) -> Result<Option<Address>> {
        let Some(copy) = self.callbacks.copy else { return Ok(None) };
        if stands_for_duplication(copy as usize) {
            return Ok(Some(value));
        }
        let (mut copied, mut keep) = (MPI_BOTTOM, 0);
        // SAFETY: as above, and both results are ours to write.
        let code = unsafe { copy(owner, self.int(), self.callbacks.state, value, &mut copied, &mut keep) };
        Error::check_callback(code, "attribute's copy").map(|()| (keep != 0).then_some(copied))
    }
}

/// The attributes of one object, oldest first. Callbacks run without the lock, so they may use the object.
pub struct Attributes<H> {
    entries: Mutex<Vec<(Key<H>, Address)>>,
    /// Whether there ever was one, so that freeing an object without attributes takes no lock.
    used: AtomicBool,
}

impl<H> Default for Attributes<H> {
    fn default() -> Self {
        Self { entries: Mutex::default(), used: AtomicBool::new(false) }
    }
}

impl<H: Handle> Attributes<H> {
    /// The body of `MPI_…_set_attr`.
    pub fn set(&self, owner: H, keyval: Arg<i32>, value: Address) -> Result {
        let key = Key::new(keyval)?;
        if let Some(old) = self.find(&key) {
            key.on_delete(owner, old)?;
        }
        self.store(key, value);
        Ok(())
    }

    /// The body of `MPI_…_get_attr`, for a key that is not predefined.
    pub fn get(&self, keyval: Arg<i32>, value: Out<Address>, flag: Out<i32>) -> Result {
        reply(self.find(&Key::new(keyval)?), value, flag)
    }

    /// The body of `MPI_…_delete_attr`.
    pub fn delete(&self, owner: H, keyval: Arg<i32>) -> Result {
        let key = Key::new(keyval)?;
        self.find(&key).map_or(Ok(()), |value| self.remove(owner, &key, value))
    }

    /// Deletes every attribute, newest first, as freeing the object must. It stops at a callback that fails.
    #[inline]
    pub fn clear(&self, owner: H) -> Result {
        // Whatever orders the freeing after another thread's `set` orders this flag too.
        while self.used.load(Ordering::Relaxed) {
            let Some((key, value)) = lock(&self.entries).last().cloned() else { break };
            self.remove(owner, &key, value)?;
        }
        Ok(())
    }

    /// Gives the duplicate `to` what the copy callbacks want it to have. If one fails, `to` is left with nothing.
    pub fn copy_to(&self, owner: H, to: &Self, new_owner: H) -> Result {
        let entries = lock(&self.entries).clone();
        for (key, value) in entries {
            // The first failure is the one to report.
            if let Some(copied) = key.on_copy(owner, value).inspect_err(|_| drop(to.clear(new_owner)))? {
                to.store(key, copied);
            }
        }
        Ok(())
    }

    fn find(&self, key: &Key<H>) -> Option<Address> {
        lock(&self.entries).iter().find(|(other, _)| other.int() == key.int()).map(|&(_, value)| value)
    }

    fn store(&self, key: Key<H>, value: Address) {
        self.used.store(true, Ordering::Relaxed);
        let mut entries = lock(&self.entries);
        match entries.iter_mut().find(|(other, _)| other.int() == key.int()) {
            Some(entry) => entry.1 = value,
            None => entries.push((key, value)),
        }
    }

    fn remove(&self, owner: H, key: &Key<H>, value: Address) -> Result {
        key.on_delete(owner, value)?;
        lock(&self.entries).retain(|(other, _)| other.int() != key.int());
        Ok(())
    }
}

/// Answers `MPI_…_get_attr`.
pub fn reply(found: Option<Address>, value: Out<Address>, flag: Out<i32>) -> Result {
    flag.reply(found.map(|found| value.set(found)).is_some())
}

pub use {create as mpi_comm_create_keyval, create as mpi_keyval_create};
pub use {create as mpi_type_create_keyval, create as mpi_win_create_keyval};

pub fn create<H: Handle>(
    copy: Arg<Option<CopyFunction<H>>>,
    delete: Arg<Option<DeleteFunction<H>>>,
    keyval: Out<i32>,
    state: Address,
) -> Result {
    let callbacks = Box::new(Callbacks { copy: copy.value, delete: delete.value, state });
    keyval.reply(Keyval { callbacks, holders: 1.into(), freed: false.into() }.register()?.to_int())
}

fn free<H: Handle>(keyval: Out<i32>) -> Result {
    let key = Key::<H>::new(keyval.get())?;
    // Programs free a key again from its delete callback, so only the first time gives up the user's hold.
    if !key.keyval.freed.swap(true, Ordering::Relaxed) {
        drop(Ref::<Keyval>::adopt(key.keyval.handle()));
    }
    keyval.reply(MPI_KEYVAL_INVALID)
}

pub use mpi_comm_free_keyval as mpi_keyval_free;

pub fn mpi_comm_free_keyval(keyval: Out<i32>) -> Result {
    free::<CommHandle>(keyval)
}

pub fn mpi_type_free_keyval(keyval: Out<i32>) -> Result {
    free::<DatatypeHandle>(keyval)
}

pub fn mpi_win_free_keyval(keyval: Out<i32>) -> Result {
    free::<WinHandle>(keyval)
}
