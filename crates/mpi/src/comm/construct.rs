//! Makes and frees communicators.

use std::sync::atomic::Ordering;

use striate_engine::{self as engine, RequestId, construct};

use super::Comm;
use crate::dynamic;
use crate::errors::handler::Handler;
use crate::group::Group;
use crate::info::Hints;
use crate::p2p::buffered::{self, Owner};
use crate::prelude::*;

type NewComm = Out<CommHandle>;

/// Gives the user the handle of a communicator, or the null handle.
pub fn reply(made: Option<Comm>, newcomm: NewComm) -> Result {
    newcomm.reply(made.map_or(Ok(MPI_COMM_NULL), Comm::register)?)
}

/// Gives `made` what a duplicate inherits.
fn finish_duplicate(comm: Arg<CommHandle>, made: engine::Comm, hints: &Hints, newcomm: NewComm) -> Result {
    let parent = Comm::get(comm)?;
    let handle = Comm { topology: parent.topology.clone(), ..parent.child(made) }.with_hints(hints).register()?;
    parent.attributes.copy_to(comm.value, &Comm::get(comm.with(handle))?.attributes, handle).inspect_err(|_| {
        Comm::table().remove(handle);
        newcomm.set(MPI_COMM_NULL);
    })?;
    newcomm.reply(handle)
}

pub fn mpi_comm_dup(comm: Arg<CommHandle>, newcomm: NewComm) -> Result {
    mpi_comm_dup_with_info(comm, Hints::default(), newcomm)
}

pub fn mpi_comm_dup_with_info(comm: Arg<CommHandle>, info: Hints, newcomm: NewComm) -> Result {
    finish_duplicate(comm, construct::duplicate(&Comm::get(comm)?.engine)?, &info, newcomm)
}

pub fn mpi_comm_idup(comm: Arg<CommHandle>, newcomm: NewComm, request: Out<RequestHandle>) -> Result {
    mpi_comm_idup_with_info(comm, Hints::default(), newcomm, request)
}

pub fn mpi_comm_idup_with_info(
    comm: Arg<CommHandle>,
    info: Hints,
    new: NewComm,
    request: Out<RequestHandle>,
) -> Result {
    let parent = Comm::get(comm)?;
    parent.check_open()?;
    let made = construct::duplicate_at_once(parent, parent.idups.fetch_add(1, Ordering::Relaxed));
    finish_duplicate(comm, made, &info, new)?;
    request.reply(RequestHandle::from_id(RequestId::finished(parent.label(), engine::Status::EMPTY)?.bits()))
}

pub fn mpi_comm_split(comm: &Comm, color: Arg<i32>, key: i32, newcomm: NewComm) -> Result {
    let color = match color.value {
        MPI_UNDEFINED => None,
        _ => Some(color.nonnegative(MPI_ERR_ARG)? as u32),
    };
    reply(construct::split(comm, color, key)?.map(|made| comm.child(made)), newcomm)
}

/// The one hardware resource that it knows is shared memory; for others the standard allows the null handle.
pub fn mpi_comm_split_type(comm: &Comm, split_type: Arg<i32>, key: i32, info: Hints, newcomm: NewComm) -> Result {
    let by_host = match split_type.value {
        MPI_COMM_TYPE_SHARED => true,
        MPI_COMM_TYPE_HW_GUIDED | MPI_COMM_TYPE_RESOURCE_GUIDED => {
            info.get("mpi_hw_resource_type") == Some(b"mpi_shared_memory")
        }
        MPI_COMM_TYPE_HW_UNGUIDED | MPI_UNDEFINED => false,
        _ => return Err(split_type.reject(MPI_ERR_ARG, "is not a type of split")),
    };
    reply(construct::split_by_host(comm, by_host, key)?.map(|made| comm.child(made)), newcomm)
}

fn subgroup<'a>(comm: &Comm, group: Arg<GroupHandle>) -> Result<&'a engine::Group> {
    Some(&Group::get(group)?.0)
        .filter(|members| members.is_subset(comm.group()))
        .ok_or_else(|| group.reject(MPI_ERR_GROUP, "has members outside the communicator"))
}

pub fn mpi_comm_create(comm: &Comm, group: Arg<GroupHandle>, newcomm: NewComm) -> Result {
    reply(construct::create(comm, subgroup(comm, group)?)?.map(|made| comm.child(made)), newcomm)
}

pub fn mpi_comm_create_group(
    comm: Arg<CommHandle>,
    group: Arg<GroupHandle>,
    tag: Arg<i32>,
    newcomm: NewComm,
) -> Result {
    let comm = Comm::intra(comm)?;
    let made = construct::create_for_group(comm, subgroup(comm, group)?, tag.nonnegative(MPI_ERR_TAG)? as u32)?;
    reply(made.map(|made| comm.child(made)), newcomm)
}

fn checked(stringtag: Text<'_>) -> Result<&[u8]> {
    Some(stringtag.bytes())
        .filter(|name| name.len() <= MPI_MAX_STRINGTAG_LEN as usize)
        .ok_or_else(|| stringtag.reject(MPI_ERR_ARG, "is longer than MPI_MAX_STRINGTAG_LEN"))
}

pub fn mpi_comm_create_from_group(
    group: &Group,
    stringtag: Text,
    info: Hints,
    errhandler: Arg<ErrhandlerHandle>,
    newcomm: NewComm,
) -> Result {
    let handler = Handler::for_target(errhandler, MPI_COMM_NULL)?;
    crate::process::job()?;
    let made = construct::create_named(&group.0, checked(stringtag)?)?;
    reply(made.map(|made| Comm { session: group.1, ..Comm::new(made, handler.into()) }.with_hints(&info)), newcomm)
}

pub fn mpi_intercomm_create(
    local_comm: Arg<CommHandle>,
    local_leader: Arg<i32>,
    peer_comm: Arg<CommHandle>,
    remote_leader: Arg<i32>,
    tag: Arg<i32>,
    newintercomm: NewComm,
) -> Result {
    let local = Comm::intra(local_comm)?;
    let (leader, tag) = (local_leader.below(local.size(), MPI_ERR_RANK)?, tag.nonnegative(MPI_ERR_TAG)? as u32);
    let mut bridge = None;
    if local.rank() == leader {
        let peer = Comm::get(peer_comm)?;
        bridge = Some((&peer.engine, remote_leader.below(peer.partners().size(), MPI_ERR_RANK)?));
    }
    reply(Some(local.child(construct::connect(local, leader, bridge, tag)?)), newintercomm)
}

pub fn mpi_intercomm_create_from_groups(
    local_group: Arg<GroupHandle>,
    local_leader: Arg<i32>,
    remote_group: Arg<GroupHandle>,
    remote_leader: Arg<i32>,
    stringtag: Text,
    info: Hints,
    errhandler: Arg<ErrhandlerHandle>,
    newintercomm: NewComm,
) -> Result {
    if [local_group.value, remote_group.value].contains(&MPI_GROUP_EMPTY) {
        return reply(None, newintercomm);
    }
    let (&Group(ref local, session), handler) =
        (Group::get(local_group)?, Handler::for_target(errhandler, MPI_COMM_NULL)?);
    let rank = local.rank_of(engine::me()).ok_or_else(|| local_group.reject(MPI_ERR_GROUP, "lacks this process"))?;
    let (leader, mut partner) = (local_leader.below(local.size(), MPI_ERR_RANK)?, None);
    if rank == leader {
        let remote = &Group::get(remote_group)?.0;
        partner = Some(remote.peer(remote_leader.below(remote.size(), MPI_ERR_RANK)?));
    }
    let made = construct::connect_named(local, leader, partner, checked(stringtag)?)?;
    reply(Some(Comm { session, ..Comm::new(made, handler.into()) }.with_hints(&info)), newintercomm)
}

pub fn mpi_intercomm_merge(intercomm: Arg<CommHandle>, high: bool, newintracomm: NewComm) -> Result {
    let (comm, _) = Comm::inter(intercomm)?;
    reply(Some(comm.child(construct::merge(comm, high)?)), newintracomm)
}

fn created<'a>(comm: Arg<CommHandle>) -> Result<&'a Comm> {
    match comm.value {
        MPI_COMM_WORLD | MPI_COMM_SELF => Err(comm.reject(MPI_ERR_COMM, "is predefined, and cannot be freed")),
        _ => Comm::get(comm),
    }
}

pub fn mpi_comm_free(comm: Out<CommHandle>) -> Result {
    let arg = comm.get();
    let freed = created(arg)?;
    freed.attributes.clear(arg.value)?;
    buffered::release(Owner::Comm(freed.context()));
    dynamic::forget(arg.value);
    Comm::table().remove(arg.value);
    comm.reply(MPI_COMM_NULL)
}

pub fn mpi_comm_disconnect(comm: Out<CommHandle>) -> Result {
    engine::dynamic::disconnect(created(comm.get())?)?;
    mpi_comm_free(comm)
}
