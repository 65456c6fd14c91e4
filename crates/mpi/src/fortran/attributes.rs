//! Attributes as Fortran sets and gets them: integers, of an address's width or, in the calls of MPI 1, of the default.

use std::sync::Arc;

use crate::attribute::{self, Attributes, Callbacks, Value};
use crate::boundary::entry::{enter, take};
use crate::comm::Comm;
use crate::comm::attributes::mpi_comm_get_attr;
use crate::datatype::Type;
use crate::prelude::*;
use crate::rma::{Win, mpi_win_get_attr};

/// One of the two integers.
trait Integer: Copy + Default + Eq + Send + Sync + 'static {
    /// The low part of an attribute.
    fn of(value: &Value) -> Self;
    fn into_value(self) -> Value;
}

impl Integer for i64 {
    fn of(value: &Value) -> Self {
        match value {
            Value::Address(address) => address.bytes().expose_provenance() as i64,
            Value::Int(int) => (**int).into(),
            Value::Aint(aint) => **aint,
        }
    }

    fn into_value(self) -> Value {
        Value::Aint(Arc::new(self))
    }
}

impl Integer for i32 {
    fn of(value: &Value) -> Self {
        i64::of(value) as i32
    }

    fn into_value(self) -> Value {
        Value::Int(Arc::new(self))
    }
}

type CopySubroutine<T> = unsafe extern "C" fn(&mut i32, &mut i32, &mut T, &mut T, &mut T, &mut i32, &mut i32);
type DeleteSubroutine<T> = unsafe extern "C" fn(&mut i32, &mut i32, &mut T, &mut T, &mut i32);

/// The callbacks of a key that Fortran made. They may change any argument, so they get copies.
struct Subroutines<T> {
    copy: CopySubroutine<T>,
    delete: DeleteSubroutine<T>,
    state: T,
}

impl<H: Handle, T: Integer> Callbacks<H> for Subroutines<T> {
    fn on_copy(&self, owner: H, mut key: i32, value: &Value) -> (i32, Option<Value>) {
        let (mut state, mut old, mut new, mut keep, mut code) = (self.state, T::of(value), T::default(), 0, 0);
        // SAFETY: the user registered the subroutine with this interface.
        unsafe { (self.copy)(&mut owner.to_int(), &mut key, &mut state, &mut old, &mut new, &mut keep, &mut code) };
        // What comes back unchanged stays what it was: a pointer of C's must not become an integer.
        (code, (keep != 0).then(|| if new == T::of(value) { value.clone() } else { new.into_value() }))
    }

    fn on_delete(&self, owner: H, mut key: i32, value: &Value) -> i32 {
        let (mut state, mut code) = (self.state, 0);
        // SAFETY: as above.
        unsafe { (self.delete)(&mut owner.to_int(), &mut key, &mut T::of(value), &mut state, &mut code) };
        code
    }
}

/// A kind of object that has attributes.
trait Owner: Object {
    /// The keys of the attributes that the library keeps.
    const PREDEFINED: &[i32];

    fn attributes(&self) -> &Attributes<Self::Handle>;

    /// The body of `MPI_…_get_attr` in C.
    fn get_as_in_c(&self, key: Arg<i32>, value: Out<Address>, flag: Out<i32>) -> Result;

    fn target(handle: Self::Handle) -> Target;
}

macro_rules! owners {
    ($($owner:ident: $get:path, $target:expr, [$($key:ident)*];)*) => {$(
        impl Owner for $owner {
            const PREDEFINED: &[i32] = &[$($key),*];

            fn attributes(&self) -> &Attributes<Self::Handle> {
                &self.attributes
            }

            fn get_as_in_c(&self, key: Arg<i32>, value: Out<Address>, flag: Out<i32>) -> Result {
                $get(self, key, value, flag)
            }

            fn target(handle: Self::Handle) -> Target {
                $target(handle)
            }
        }
    )*};
}

owners! {
    Comm: mpi_comm_get_attr, Target::Comm,
        [MPI_TAG_UB MPI_HOST MPI_IO MPI_WTIME_IS_GLOBAL MPI_UNIVERSE_SIZE MPI_LASTUSEDCODE MPI_APPNUM];
    Win: mpi_win_get_attr, Target::Win, [MPI_WIN_BASE MPI_WIN_SIZE MPI_WIN_DISP_UNIT MPI_WIN_CREATE_FLAVOR MPI_WIN_MODEL];
    Type: crate::datatype::mpi_type_get_attr, |_| Target::Process, [];
}

fn find<O: Owner>(owner: &O, key: Arg<i32>) -> Result<Option<Value>> {
    // In MPICH's Fortran, each predefined key is one more than in C.
    let Some(&predefined) = O::PREDEFINED.iter().find(|&&own| own == key.value || own + 1 == key.value) else {
        return owner.attributes().find(key);
    };
    let (mut address, mut found) = (MPI_BOTTOM, 0);
    // SAFETY: both places outlive the call. C is given the base of a window, and otherwise a pointer to the value.
    unsafe {
        owner.get_as_in_c(key.with(predefined), take(&raw mut address, &"value")?, take(&raw mut found, &"flag")?)?;
        Ok((found != 0).then(|| match predefined {
            MPI_WIN_BASE => Value::Address(address),
            MPI_WIN_SIZE => address.bytes().cast::<i64>().read().into_value(),
            _ => address.bytes().cast::<i32>().read().into_value(),
        }))
    }
}

/// Runs the body of a call on an object.
fn with<O: Owner>(call: &'static str, handle: Arg<i32>, body: impl FnOnce(&O, O::Handle) -> Result) -> i32 {
    let handle = handle.with(O::Handle::from_int(handle.value));
    enter(call, || O::target(handle.value), || body(O::get(handle)?, handle.value))
}

/// Defines the three calls that differ from C's. They take the parameters of C, with integers for the `void *`.
macro_rules! calls {
    ($($owner:ident $object:ident $key:ident, $integer:ty: $create:ident $created:literal, $set:ident $sets:literal, $get:ident $gets:literal;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $create(
            copy: CopySubroutine<$integer>,
            delete: DeleteSubroutine<$integer>,
            key: *mut i32,
            state: $integer,
        ) -> i32 {
            let callbacks = Subroutines { copy, delete, state };
            // SAFETY: the caller passes a place for the key.
            let key = || unsafe { take(key, &stringify!($key)) };
            enter($created, || Target::Process, || attribute::create_key::<<$owner as Object>::Handle>(callbacks, key()?))
        }

        #[unsafe(no_mangle)]
        extern "C" fn $set(object: i32, key: i32, value: $integer) -> i32 {
            let key = Arg { value: key, name: &stringify!($key) };
            with::<$owner>($sets, Arg { value: object, name: &stringify!($object) }, |owner, handle| {
                owner.attributes.set(handle, key, value.into_value())
            })
        }

        #[unsafe(no_mangle)]
        extern "C" fn $get(object: i32, key: i32, value: &mut $integer, flag: &mut i32) -> i32 {
            let key = Arg { value: key, name: &stringify!($key) };
            with::<$owner>($gets, Arg { value: object, name: &stringify!($object) }, |owner, _| {
                *flag = find(owner, key)?.map(|found| *value = Integer::of(&found)).is_some().into();
                Ok(())
            })
        }
    )*};
}

calls! {
    Comm comm comm_keyval, i64:
        striate_fortran_comm_create_keyval "MPI_Comm_create_keyval",
        striate_fortran_comm_set_attr "MPI_Comm_set_attr",
        striate_fortran_comm_get_attr "MPI_Comm_get_attr";
    Type datatype type_keyval, i64:
        striate_fortran_type_create_keyval "MPI_Type_create_keyval",
        striate_fortran_type_set_attr "MPI_Type_set_attr",
        striate_fortran_type_get_attr "MPI_Type_get_attr";
    Win win win_keyval, i64:
        striate_fortran_win_create_keyval "MPI_Win_create_keyval",
        striate_fortran_win_set_attr "MPI_Win_set_attr",
        striate_fortran_win_get_attr "MPI_Win_get_attr";
    Comm comm keyval, i32:
        striate_fortran_keyval_create "MPI_Keyval_create",
        striate_fortran_attr_put "MPI_Attr_put",
        striate_fortran_attr_get "MPI_Attr_get";
}
