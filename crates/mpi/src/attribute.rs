//! Attribute keys, and the attributes of communicators, datatypes and windows.

use std::any::Any;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use crate::prelude::*;
use crate::table::{Counted, Ref};

type CopyFunction<H> = unsafe extern "C" fn(H, i32, Address, Address, *mut Address, *mut i32) -> i32;
type DeleteFunction<H> = unsafe extern "C" fn(H, i32, Address, Address) -> i32;

/// The value of an attribute. C sets addresses, and gets the address of an integer that Fortran has set.
#[derive(Clone)]
pub enum Value {
    /// A `void *`.
    Address(Address),
    /// A default `INTEGER`.
    Int(Arc<i32>),
    /// An `INTEGER(KIND=MPI_ADDRESS_KIND)`.
    Aint(Arc<i64>),
}

impl Value {
    fn for_c(&self) -> Address {
        match self {
            Self::Address(address) => *address,
            Self::Int(int) => Address::of(Arc::as_ptr(int)),
            Self::Aint(aint) => Address::of(Arc::as_ptr(aint)),
        }
    }
}

impl From<Address> for Value {
    fn from(address: Address) -> Self {
        Self::Address(address)
    }
}

/// The user's functions for a key of objects with handles of type `H`. Each gives the code that the user's gave.
pub trait Callbacks<H>: Send + Sync + 'static {
    /// Also gives the value for the duplicate of `owner`, if it is to have one.
    fn on_copy(&self, owner: H, key: i32, value: &Value) -> (i32, Option<Value>);

    /// Runs when the attribute goes.
    fn on_delete(&self, owner: H, key: i32, value: &Value) -> i32;
}

/// The callbacks of a key that C made.
struct Functions<H> {
    copy: Option<CopyFunction<H>>,
    delete: Option<DeleteFunction<H>>,
    state: Address,
}

impl<H: Handle> Callbacks<H> for Functions<H> {
    fn on_copy(&self, owner: H, key: i32, value: &Value) -> (i32, Option<Value>) {
        let Some(copy) = self.copy else { return (MPI_SUCCESS.0, None) };
        if stands_for_duplication(copy as usize) {
            return (MPI_SUCCESS.0, Some(value.clone()));
        }
        let (mut copied, mut keep) = (MPI_BOTTOM, 0);
        // SAFETY: the user registered the function for this kind of object, and both results are ours to write.
        let code = unsafe { copy(owner, key, self.state, value.for_c(), &mut copied, &mut keep) };
        // The address of an integer stays that integer, which would otherwise go with its first owner.
        (code, (keep != 0).then(|| if copied == value.for_c() { value.clone() } else { copied.into() }))
    }

    fn on_delete(&self, owner: H, key: i32, value: &Value) -> i32 {
        // SAFETY: as above.
        self.delete.map_or(MPI_SUCCESS.0, |delete| unsafe { delete(owner, key, value.for_c(), self.state) })
    }
}

/// An attribute key. It lasts until the user has freed it and no attribute has it.
struct Keyval {
    /// An `Arc<dyn Callbacks<H>>`, whose `H` says which kind of object the key is for.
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
    callbacks: Arc<dyn Callbacks<H>>,
}

impl<H: Handle> Key<H> {
    fn new(arg: Arg<i32>) -> Result<Self> {
        let handle = arg.with(KeyvalHandle::from_int(arg.value));
        let keyval = Ref::<Keyval>::new(handle)
            .map_err(|_| arg.reject(MPI_ERR_KEYVAL, "is predefined, was freed, or is no attribute key"))?;
        let callbacks = keyval.callbacks.downcast_ref().cloned();
        let callbacks =
            callbacks.ok_or_else(|| arg.reject(MPI_ERR_KEYVAL, format_args!("is not a key for a {}", H::NOUN)))?;
        Ok(Self { keyval, callbacks })
    }

    fn int(&self) -> i32 {
        self.keyval.handle().to_int()
    }

    fn on_delete(&self, owner: H, value: &Value) -> Result {
        Error::check_callback(self.callbacks.on_delete(owner, self.int(), value), "attribute's delete")
    }

    fn on_copy(&self, owner: H, value: &Value) -> Result<Option<Value>> {
        let (code, copied) = self.callbacks.on_copy(owner, self.int(), value);
        Error::check_callback(code, "attribute's copy").map(|()| copied)
    }
}

/// The attributes of one object, oldest first. Callbacks run without the lock, so they may use the object.
pub struct Attributes<H> {
    entries: Mutex<Vec<(Key<H>, Value)>>,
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
    pub fn set(&self, owner: H, keyval: Arg<i32>, value: impl Into<Value>) -> Result {
        let key = Key::new(keyval)?;
        if let Some(old) = self.value(&key) {
            key.on_delete(owner, &old)?;
        }
        self.store(key, value.into());
        Ok(())
    }

    /// The body of `MPI_…_get_attr`, for a key that is not predefined.
    pub fn get(&self, keyval: Arg<i32>, value: Out<Address>, flag: Out<i32>) -> Result {
        reply(self.find(keyval)?.map(|found| found.for_c()), value, flag)
    }

    /// The value for a key that is not predefined.
    pub fn find(&self, keyval: Arg<i32>) -> Result<Option<Value>> {
        Ok(self.value(&Key::new(keyval)?))
    }

    /// The body of `MPI_…_delete_attr`.
    pub fn delete(&self, owner: H, keyval: Arg<i32>) -> Result {
        let key = Key::new(keyval)?;
        self.value(&key).map_or(Ok(()), |value| self.remove(owner, &key, &value))
    }

    /// Deletes every attribute, newest first, as freeing the object must. It stops at a callback that fails.
    #[inline]
    pub fn clear(&self, owner: H) -> Result {
        // Whatever orders the freeing after another thread's `set` orders this flag too.
        while self.used.load(Ordering::Relaxed) {
            let Some((key, value)) = hold(&self.entries).last().cloned() else { break };
            self.remove(owner, &key, &value)?;
        }
        Ok(())
    }

    /// Gives the duplicate `to` what the copy callbacks want it to have. If one fails, `to` is left with nothing.
    pub fn copy_to(&self, owner: H, to: &Self, new_owner: H) -> Result {
        let entries = hold(&self.entries).clone();
        for (key, value) in entries {
            // The first failure is the one to report.
            if let Some(copied) = key.on_copy(owner, &value).inspect_err(|_| drop(to.clear(new_owner)))? {
                to.store(key, copied);
            }
        }
        Ok(())
    }

    fn value(&self, key: &Key<H>) -> Option<Value> {
        hold(&self.entries).iter().find(|(other, _)| other.int() == key.int()).map(|(_, value)| value.clone())
    }

    fn store(&self, key: Key<H>, value: Value) {
        self.used.store(true, Ordering::Relaxed);
        let mut entries = hold(&self.entries);
        match entries.iter_mut().find(|(other, _)| other.int() == key.int()) {
            Some(entry) => entry.1 = value,
            None => entries.push((key, value)),
        }
    }

    fn remove(&self, owner: H, key: &Key<H>, value: &Value) -> Result {
        key.on_delete(owner, value)?;
        hold(&self.entries).retain(|(other, _)| other.int() != key.int());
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
    create_key(Functions { copy: copy.value, delete: delete.value, state }, keyval)
}

/// Makes a key for objects with handles of type `H`.
pub fn create_key<H: Handle>(callbacks: impl Callbacks<H>, keyval: Out<i32>) -> Result {
    let callbacks = Box::new(Arc::new(callbacks) as Arc<dyn Callbacks<H>>);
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
