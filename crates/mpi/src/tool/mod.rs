//! `MPI_T`: the engine's settings as control variables, and its counters as performance variables.
//!
//! It works before `MPI_Init` and after `MPI_Finalize`, from any thread, and calls no error handler.

pub mod category;
pub mod control;
pub mod event;
pub mod performance;

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};

use crate::prelude::*;

/// What tools hold.
struct Tools {
    /// Initialisations that have not been finalised.
    users: usize,
    /// The last handle that was given out. None is given twice.
    handle: usize,
    controls: BTreeMap<usize, control::Control>,
    sessions: BTreeMap<usize, BTreeMap<usize, performance::Meter>>,
}

/// The handles up to this one are predefined.
const PREDEFINED: usize = 1;

static TOOLS: Mutex<Tools> =
    Mutex::new(Tools { users: 0, handle: PREDEFINED, controls: BTreeMap::new(), sessions: BTreeMap::new() });

impl Tools {
    fn get() -> Result<MutexGuard<'static, Self>> {
        Some(hold(&TOOLS)).filter(|tools| tools.users > 0).ok_or_else(|| refusal(MPI_T_ERR_NOT_INITIALIZED))
    }

    /// Gives the caller a new handle, and returns its number.
    fn issue(&mut self, place: Out<Address>) -> usize {
        self.handle += 1;
        place.set(Address::sentinel(self.handle as isize));
        self.handle
    }
}

fn number(handle: Address) -> usize {
    handle.bytes().addr()
}

/// A tool gets the class alone, so there is no message.
fn refusal(class: Class) -> Error {
    Error::new(class, "")
}

fn count_of<T>(list: &[T], count: Out<i32>) -> Result {
    Tools::get().and_then(|_| count.reply(list.len() as i32))
}

fn item<T>(list: &[T], index: i32) -> Result<&T> {
    drop(Tools::get()?);
    usize::try_from(index).ok().and_then(|index| list.get(index)).ok_or_else(|| refusal(MPI_T_ERR_INVALID_INDEX))
}

fn index_of<T>(list: &[T], wanted: impl FnMut(&T) -> bool, index: Out<i32>) -> Result {
    drop(Tools::get()?);
    index.reply(list.iter().position(wanted).ok_or_else(|| refusal(MPI_T_ERR_INVALID_NAME))? as i32)
}

/// A result that the caller may have declined.
type Maybe<T> = Option<Out<T>>;

fn offer<T: Copy>(place: Maybe<T>, value: impl Into<T>) {
    place.inspect(|place| place.set(value.into()));
}

/// Stores as much of a string as `len` allows, and then its length with the terminator. With no room, all of that.
fn offer_text(place: OutText, len: Maybe<i32>, text: &str) -> Result {
    let Some(len) = len else { return Ok(()) };
    let room = len.get().nonnegative(MPI_T_ERR_INVALID)?;
    len.reply(if room == 0 || place.is_null() { text.len() } else { place.set(text.as_bytes(), room)? } as i32 + 1)
}

pub fn mpi_t_init_thread(required: i32, provided: Out<i32>) -> Result {
    hold(&TOOLS).users += 1;
    provided.reply(crate::process::thread_level(required))
}

pub fn mpi_t_finalize() -> Result {
    let mut tools = Tools::get()?;
    tools.users -= 1;
    if tools.users == 0 {
        (tools.controls, tools.sessions) = Default::default();
    }
    Ok(())
}

/// Fails a call that takes a handle of a kind that is never given out.
fn no_such_handle() -> Result {
    Tools::get().and(Err(refusal(MPI_T_ERR_INVALID_HANDLE)))
}

/// No variable has an enumeration.
pub fn mpi_t_enum_get_info(_: Address, _: Maybe<i32>, _: OutText, _: Maybe<i32>) -> Result {
    no_such_handle()
}

pub fn mpi_t_enum_get_item(_: Address, _: i32, _: Maybe<i32>, _: OutText, _: Maybe<i32>) -> Result {
    no_such_handle()
}
