//! Communicators: the object behind the handle, and the calls that involve no other rank.

pub mod attributes;
pub mod construct;
pub mod failure;

use std::ops::Deref;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};

use striate_engine::topology::Topology;
use striate_engine::{self as engine, Likeness};

use crate::attribute::Attributes;
use crate::errors::handler::HandlerSlot;
use crate::group::Group;
use crate::info::Hints;
use crate::name::Name;
use crate::prelude::*;
use crate::process;

/// The object behind a communicator's handle.
pub struct Comm {
    /// The engine's communicator, which this one dereferences to.
    pub engine: engine::Comm,
    /// Its topology, if it has one.
    pub topology: Option<Arc<Topology>>,
    /// Its error handler.
    pub handler: HandlerSlot,
    /// The session that it descends from, or the null handle.
    pub session: SessionHandle,
    name: Name,
    /// Its attributes, but for the predefined ones.
    pub attributes: Attributes<CommHandle>,
    /// Which of [`ASSERTIONS`] the user has made.
    assertions: Mutex<[bool; ASSERTIONS.len()]>,
    /// How often `MPI_Comm_idup` has copied it.
    idups: AtomicU64,
}

/// The standard's hints for a communicator. Matching is as fast without them, so they are only remembered.
const ASSERTIONS: [&str; 5] = [
    "mpi_assert_no_any_tag",
    "mpi_assert_no_any_source",
    "mpi_assert_exact_length",
    "mpi_assert_allow_overtaking",
    "mpi_assert_strict_persistent_collective_ordering",
];

impl Object for Comm {
    type Handle = CommHandle;

    #[inline(always)]
    fn table() -> &'static Table<Self> {
        static TABLE: Table<Comm> = Table::new();
        &TABLE
    }

    fn predefine(handle: CommHandle) -> Result<Option<Self>> {
        if handle == MPI_COMM_WORLD || handle == MPI_COMM_SELF {
            process::check_running()?;
        }
        Ok(None)
    }

    /// The engine's label becomes the handle, so that the error of a request finds its communicator.
    fn register(self) -> Result<CommHandle> {
        let handle = Self::table().insert(self)?;
        Self::table().get(handle).inspect(|comm| comm.set_label(handle.to_int() as u32));
        Ok(handle)
    }
}

impl Deref for Comm {
    type Target = engine::Comm;

    #[inline(always)]
    fn deref(&self) -> &engine::Comm {
        &self.engine
    }
}

impl Comm {
    /// A communicator with nothing attached but an error handler.
    pub fn new(engine: engine::Comm, handler: HandlerSlot) -> Self {
        let (session, name, attributes, assertions, idups) = Default::default();
        Self { engine, topology: None, handler, session, name, attributes, assertions, idups }
    }

    /// A communicator that was made from this one, and so has its error handler and its session.
    pub fn child(&self, engine: engine::Comm) -> Self {
        Self { session: self.session, ..Self::new(engine, self.handler.clone()) }
    }

    /// The remote group of an intercommunicator.
    #[inline(always)]
    pub fn remote(&self) -> Option<&engine::Group> {
        self.engine.remote_group()
    }

    /// Puts `MPI_COMM_WORLD` or `MPI_COMM_SELF` in place.
    pub fn install(handle: CommHandle, name: &str, engine: engine::Comm) {
        engine.set_label(handle.to_int() as u32);
        Self::table().insert_predefined(handle, Self::named(name, engine));
    }

    /// A communicator that the library made by itself.
    pub fn named(name: &str, engine: engine::Comm) -> Self {
        Self { name: Name::new(name), ..Self::new(engine, Default::default()) }
    }

    /// Runs the delete callbacks of a communicator's attributes.
    pub fn delete_attributes(handle: CommHandle) -> Result {
        Self::table().get(handle).map_or(Ok(()), |comm| comm.attributes.clear(handle))
    }

    /// The communicator that an argument names, if it has one group.
    pub fn intra<'a>(arg: Arg<CommHandle>) -> Result<&'a Self> {
        let comm = Self::get(arg)?;
        comm.remote().map_or(Ok(comm), |_| Err(arg.reject(MPI_ERR_COMM, "is an intercommunicator")))
    }

    /// The communicator that an argument names and its remote group, if it has one.
    pub fn inter<'a>(arg: Arg<CommHandle>) -> Result<(&'a Self, &'a engine::Group)> {
        let comm = Self::get(arg)?;
        Ok((comm, comm.remote().ok_or_else(|| arg.reject(MPI_ERR_COMM, "is not an intercommunicator"))?))
    }

    /// Takes note of the hints that it knows.
    pub fn with_hints(self, hints: &Hints) -> Self {
        self.note(hints);
        self
    }

    fn note(&self, hints: &Hints) {
        for (made, key) in hold(&self.assertions).iter_mut().zip(ASSERTIONS) {
            match hints.get(key).map(<[u8]>::trim_ascii) {
                Some(b"true") => *made = true,
                Some(b"false") => *made = false,
                _ => {}
            }
        }
    }
}

#[inline(always)]
pub fn mpi_comm_rank(comm: &Comm, rank: Out<i32>) -> Result {
    rank.reply(comm.rank() as i32)
}

#[inline(always)]
pub fn mpi_comm_size(comm: &Comm, size: Out<i32>) -> Result {
    size.reply(comm.size() as i32)
}

pub fn mpi_comm_group(comm: &Comm, place: Out<GroupHandle>) -> Result {
    Group(comm.group().clone(), comm.session).reply(place)
}

pub fn mpi_comm_test_inter(comm: &Comm, flag: Out<i32>) -> Result {
    flag.reply(comm.remote().is_some())
}

pub fn mpi_comm_remote_size(comm: Arg<CommHandle>, size: Out<i32>) -> Result {
    size.reply(Comm::inter(comm)?.1.size() as i32)
}

pub fn mpi_comm_remote_group(comm: Arg<CommHandle>, place: Out<GroupHandle>) -> Result {
    let (comm, remote) = Comm::inter(comm)?;
    Group(remote.clone(), comm.session).reply(place)
}

pub fn mpi_comm_compare(comm1: &Comm, comm2: &Comm, result: Out<i32>) -> Result {
    let remote = match (comm1.remote(), comm2.remote()) {
        (Some(first), Some(second)) => first.compare(second),
        (None, None) => Likeness::Identical,
        _ => Likeness::Unequal,
    };
    result.reply(match comm1.group().compare(comm2.group()).max(remote) {
        _ if std::ptr::eq(comm1, comm2) => MPI_IDENT,
        Likeness::Identical => MPI_CONGRUENT,
        Likeness::Similar => MPI_SIMILAR,
        Likeness::Unequal => MPI_UNEQUAL,
    })
}

pub fn mpi_comm_set_name(comm: &Comm, comm_name: Text) -> Result {
    comm.name.set(comm_name)
}

pub fn mpi_comm_get_name(comm: Arg<CommHandle>, comm_name: OutText, resultlen: Out<i32>) -> Result {
    match comm.value {
        MPI_COMM_NULL => Name::new(CommHandle::NULL_NAME).reply(comm_name, resultlen),
        _ => Comm::get(comm)?.name.reply(comm_name, resultlen),
    }
}

pub fn mpi_comm_set_info(comm: &Comm, info: Hints) -> Result {
    comm.note(&info);
    Ok(())
}

pub fn mpi_comm_get_info(comm: &Comm, info_used: Out<InfoHandle>) -> Result {
    let mut hints = Hints::of_memory_kinds();
    for (made, key) in hold(&comm.assertions).into_iter().zip(ASSERTIONS) {
        hints.set(key, made.to_string());
    }
    hints.reply(info_used)
}

pub use {mpi_comm_get_errhandler as mpi_errhandler_get, mpi_comm_set_errhandler as mpi_errhandler_set};

pub fn mpi_comm_set_errhandler(comm: Arg<CommHandle>, errhandler: Arg<ErrhandlerHandle>) -> Result {
    Comm::get(comm)?.handler.set(comm.value, errhandler)
}

pub fn mpi_comm_get_errhandler(comm: &Comm, errhandler: Out<ErrhandlerHandle>) -> Result {
    comm.handler.reply(errhandler)
}

pub fn mpi_comm_call_errhandler(comm: Arg<CommHandle>, errorcode: i32) -> Result {
    Comm::get(comm)?.handler.call(comm.value, errorcode)
}
