//! Sessions: uses of MPI that need no `MPI_Init`.

use striate_engine::{self as engine, Group, PeerId};

use crate::errors::handler::{Handler, HandlerSlot};
use crate::info::Hints;
use crate::p2p::buffered::{self, Owner};
use crate::prelude::*;
use crate::{group, process};

const PROCESS_SETS: [&str; 2] = ["mpi://WORLD", "mpi://SELF"];

/// The object behind a session's handle.
pub struct Session {
    /// Its error handler.
    pub handler: HandlerSlot,
}

impl Object for Session {
    type Handle = SessionHandle;

    fn table() -> &'static Table<Self> {
        static TABLE: Table<Session> = Table::new();
        &TABLE
    }
}

fn members(name: Text) -> Result<Group> {
    match PROCESS_SETS.iter().position(|known| known.as_bytes().eq_ignore_ascii_case(name.bytes())) {
        Some(0) => Ok(Group::range(PeerId(0), process::job()?.size)),
        Some(_) => Ok(Group::range(engine::me(), 1)),
        None => Err(name.reject(MPI_ERR_ARG, format_args!("is not a process set; there are {PROCESS_SETS:?}"))),
    }
}

pub fn mpi_session_init(_info: Hints, errhandler: Arg<ErrhandlerHandle>, session: Out<SessionHandle>) -> Result {
    let handler = Handler::for_target(errhandler, MPI_SESSION_NULL)?;
    engine::init()?;
    session.reply(Session { handler: handler.into() }.register()?)
}

pub fn mpi_session_finalize(session: Out<SessionHandle>) -> Result {
    buffered::release(Owner::of_session(session.get())?);
    engine::finalize()?;
    Session::table().remove(session.get().value);
    session.reply(MPI_SESSION_NULL)
}

pub fn mpi_session_get_info(_session: &Session, info_used: Out<InfoHandle>) -> Result {
    let mut hints = Hints::of_memory_kinds();
    hints.set("thread_level", "MPI_THREAD_MULTIPLE");
    hints.reply(info_used)
}

pub fn mpi_session_get_num_psets(_session: &Session, _info: Hints, npset_names: Out<i32>) -> Result {
    npset_names.reply(PROCESS_SETS.len() as i32)
}

pub fn mpi_session_get_nth_pset(_session: &Session, _info: Hints, n: Arg<i32>, len: Out<i32>, name: OutText) -> Result {
    let set = PROCESS_SETS[n.below(PROCESS_SETS.len() as u32, MPI_ERR_ARG)? as usize];
    name.set(set.as_bytes(), len.get().nonnegative(MPI_ERR_ARG)?)?;
    len.reply(set.len() as i32 + 1)
}

pub fn mpi_session_get_pset_info(_session: &Session, pset_name: Text, info: Out<InfoHandle>) -> Result {
    let mut hints = Hints::default();
    hints.set("mpi_size", members(pset_name)?.size().to_string());
    hints.reply(info)
}

pub fn mpi_group_from_session_pset(session: Arg<SessionHandle>, pset_name: Text, newgroup: Out<GroupHandle>) -> Result {
    Session::get(session)?;
    group::Group(members(pset_name)?, session.value).reply(newgroup)
}

pub fn mpi_session_set_errhandler(session: Arg<SessionHandle>, errhandler: Arg<ErrhandlerHandle>) -> Result {
    Session::get(session)?.handler.set(session.value, errhandler)
}

pub fn mpi_session_get_errhandler(session: &Session, errhandler: Out<ErrhandlerHandle>) -> Result {
    session.handler.reply(errhandler)
}

pub fn mpi_session_call_errhandler(session: Arg<SessionHandle>, errorcode: i32) -> Result {
    Session::get(session)?.handler.call(session.value, errorcode)
}
