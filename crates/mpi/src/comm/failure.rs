//! User-level failure mitigation (ULFM): listing and acknowledging deaths, revoking, agreeing and shrinking.

use striate_engine::{self as engine, RequestId, Verdict};

use super::Comm;
use super::construct::reply;
use crate::group::Group;
use crate::p2p::request;
use crate::prelude::*;

pub fn mpix_comm_revoke(comm: &Comm) -> Result {
    Ok(comm.revoke()?)
}

pub fn mpix_comm_is_revoked(comm: &Comm, flag: Out<i32>) -> Result {
    flag.reply(comm.is_revoked()?)
}

pub fn mpix_comm_get_failed(comm: &Comm, failedgrp: Out<GroupHandle>) -> Result {
    Group(comm.failed()?, comm.session).reply(failedgrp)
}

pub fn mpix_comm_ack_failed(comm: &Comm, num_to_ack: Arg<i32>, num_acked: Out<i32>) -> Result {
    num_acked.reply(comm.acknowledge(num_to_ack.nonnegative(MPI_ERR_ARG)? as u32)? as i32)
}

pub fn mpix_comm_failure_ack(comm: &Comm) -> Result {
    Ok(comm.acknowledge(u32::MAX).map(drop)?)
}

pub fn mpix_comm_failure_get_acked(comm: &Comm, failedgrp: Out<GroupHandle>) -> Result {
    let count = comm.acknowledge(0)?;
    Group(comm.failed()?.include(0..count), comm.session).reply(failedgrp)
}

/// The flag is set also when the call fails for a death.
fn hear(verdict: Verdict, flag: Out<i32>) -> engine::Result {
    flag.set(verdict.flag as i32);
    verdict.unacknowledged.map_or(Ok(()), Err)
}

pub fn mpix_comm_agree(comm: &Comm, flag: Out<i32>) -> Result {
    Ok(hear(comm.start_agreement(flag.get().value as u32)?.wait()?, flag)?)
}

pub fn mpix_comm_shrink(comm: &Comm, newcomm: Out<CommHandle>) -> Result {
    reply(comm.start_agreement(0)?.wait()?.survivors().map(|made| comm.child(made)), newcomm)
}

/// A place that the program leaves to a request until that is complete.
struct Lent<T>(Out<T>);

// SAFETY: the program does not touch the place meanwhile, so any thread may write it.
unsafe impl<T> Send for Lent<T> {}

/// Gives the program a request that joins an agreement, and then concludes it.
fn in_background(
    comm: &Comm,
    flag: u32,
    place: Out<RequestHandle>,
    conclude: impl FnOnce(Verdict) -> engine::Result + Send + 'static,
) -> Result {
    let agreeing = comm.start_agreement(flag)?;
    let work = async move { conclude(agreeing.completed().await?).map(|()| engine::Status::EMPTY) };
    request::reply(RequestId::task(comm.label(), work)?, place)
}

pub fn mpix_comm_iagree(comm: &Comm, flag: Out<i32>, request: Out<RequestHandle>) -> Result {
    let lent = Lent(flag);
    in_background(comm, flag.get().value as u32, request, move |verdict| hear(verdict, { lent }.0))
}

pub fn mpix_comm_ishrink(comm: &Comm, newcomm: Out<CommHandle>, request: Out<RequestHandle>) -> Result {
    let (lent, handler, session) = (Lent(newcomm), comm.handler.clone(), comm.session);
    in_background(comm, 0, request, move |verdict| {
        let made = verdict.survivors().map(|made| Comm { session, ..Comm::new(made, handler) });
        reply(made, { lent }.0).map_err(|cause| engine::Error::new(engine::ErrorKind::Resource, cause))
    })
}
