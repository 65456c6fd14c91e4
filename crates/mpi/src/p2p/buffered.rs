//! Buffered sends.
//!
//! The attached buffer only sets the budget. Messages are copied to the heap, so that fragmentation never refuses one
//! that fits, and the buffer's pages are never touched.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use striate_engine::{self as engine, Buffer, Mode, RequestId, Requests};

use super::request::reply;
use crate::comm::Comm;
use crate::prelude::*;
use crate::session::Session;

#[derive(Clone)]
struct Pool {
    address: Address,
    size: usize,
    /// The bytes of the messages that are still in flight.
    used: Arc<AtomicUsize>,
}

/// What a buffer is attached to.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owner {
    /// The communicator with this context.
    Comm(u64),
    /// The session with this handle.
    Session(i32),
    /// The process.
    Process,
}

impl Owner {
    /// The session that an argument names.
    pub fn of_session(session: Arg<SessionHandle>) -> Result<Self> {
        Session::get(session).map(|_| Self::Session(session.value.to_int()))
    }

    /// Those whose buffers serve a communicator, the nearest first.
    fn serving(comm: &Comm) -> [Self; 3] {
        [Self::Comm(comm.context()), Self::Session(comm.session.to_int()), Self::Process]
    }
}

static POOLS: Mutex<BTreeMap<Owner, Pool>> = Mutex::new(BTreeMap::new());

/// A message in flight, which its request owns.
struct Held {
    bytes: Vec<u8>,
    used: Arc<AtomicUsize>,
}

impl Drop for Held {
    fn drop(&mut self) {
        self.used.fetch_sub(self.bytes.len(), Ordering::Relaxed);
    }
}

fn stow(owners: [Owner; 3], message: &Buffer) -> Result<Held> {
    let pool = owners.iter().find_map(|key| hold(&POOLS).get(key).cloned());
    let Pool { address, size, used } =
        pool.ok_or_else(|| Error::new(MPI_ERR_BUFFER, "no buffer is attached; call MPI_Buffer_attach"))?;
    let bytes = message.to_vec()?;
    let fits = |used: usize| Some(used + bytes.len()).filter(|&after| after <= size || address == MPI_BUFFER_AUTOMATIC);
    let reserve = || used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, fits);
    if Requests::test(|_| reserve().ok())?.is_none() {
        let (len, used) = (bytes.len(), used.load(Ordering::Relaxed));
        return Err(Error::new(
            MPI_ERR_BUFFER,
            format_args!("{len} bytes do not fit the attached {size}, of which {used} are in use"),
        ));
    }
    Ok(Held { bytes, used })
}

fn send(comm: &engine::Comm, owners: [Owner; 3], message: &Buffer, to: Option<u32>, tag: u32) -> Result {
    if to.is_some() {
        let held = stow(owners, message)?;
        // SAFETY: the request keeps the bytes.
        let request =
            comm.isend(&unsafe { Buffer::bytes(held.bytes.as_ptr(), held.bytes.len()) }, to, tag, Mode::Standard)?;
        request.keep(held);
        request.free()?;
    }
    Ok(())
}

pub(super) fn start(comm: &Comm, message: &Buffer, to: Option<u32>, tag: u32) -> Result<RequestId> {
    send(comm, Owner::serving(comm), message, to, tag).map(|()| RequestId::SENT)
}

pub(super) fn prepare(comm: &Comm, message: Buffer, to: Option<u32>, tag: u32) -> Result<RequestId> {
    // The request may outlive the communicator, so it has one of its own for the same context.
    let twin = engine::Comm::new(comm.context(), comm.group().clone(), comm.remote_group().cloned());
    let refused = |error| engine::Error::new(engine::ErrorKind::Buffer, error);
    let owners = Owner::serving(comm);
    let call = move || send(&twin, owners, &message, to, tag).map(|()| engine::Status::EMPTY).map_err(refused);
    Ok(RequestId::persistent_call(comm.label(), call)?)
}

fn attach(key: Owner, buffer: Arg<Address>, size: Arg<i64>) -> Result {
    let size = if buffer.value == MPI_BUFFER_AUTOMATIC { 0 } else { size.nonnegative(MPI_ERR_ARG)? };
    let mut pools = hold(&POOLS);
    if pools.contains_key(&key) {
        return Err(buffer.reject(MPI_ERR_BUFFER, "cannot be attached, since another buffer is"));
    }
    pools.insert(key, Pool { address: buffer.value, size, used: Arc::default() });
    Ok(())
}

fn flush(key: Owner) -> Result {
    let used = hold(&POOLS).get(&key).map(|pool| pool.used.clone());
    Ok(used.map_or(Ok(()), |used| Requests::wait(|_| (used.load(Ordering::Relaxed) == 0).then_some(())))?)
}

/// The whole buffer is free at once, since no message lies in it.
fn iflush(key: Owner, request: Out<RequestHandle>) -> Result {
    hold(&POOLS).entry(key).and_modify(|pool| pool.used = Arc::default());
    reply(RequestId::SENT, request)
}

/// Forgets the buffer of an object that is being freed. Its messages go on.
pub fn release(key: Owner) {
    hold(&POOLS).remove(&key);
}

fn detach(key: Owner, buffer_addr: Out<Address>, size: OutCount) -> Result {
    flush(key)?;
    let (address, bytes) = hold(&POOLS).remove(&key).map_or((MPI_BOTTOM, 0), |pool| (pool.address, pool.size));
    buffer_addr.set(address);
    size.reply(bytes as i64)
}

pub fn mpi_buffer_attach(buffer: Arg<Address>, size: Arg<i64>) -> Result {
    attach(Owner::Process, buffer, size)
}

pub fn mpi_buffer_detach(buffer_addr: Out<Address>, size: OutCount) -> Result {
    detach(Owner::Process, buffer_addr, size)
}

pub fn mpi_buffer_flush() -> Result {
    flush(Owner::Process)
}

pub fn mpi_buffer_iflush(request: Out<RequestHandle>) -> Result {
    iflush(Owner::Process, request)
}

pub fn mpi_comm_attach_buffer(comm: &Comm, buffer: Arg<Address>, size: Arg<i64>) -> Result {
    attach(Owner::Comm(comm.context()), buffer, size)
}

pub fn mpi_comm_detach_buffer(comm: &Comm, buffer_addr: Out<Address>, size: OutCount) -> Result {
    detach(Owner::Comm(comm.context()), buffer_addr, size)
}

pub fn mpi_comm_flush_buffer(comm: &Comm) -> Result {
    flush(Owner::Comm(comm.context()))
}

pub fn mpi_comm_iflush_buffer(comm: &Comm, request: Out<RequestHandle>) -> Result {
    iflush(Owner::Comm(comm.context()), request)
}

pub fn mpi_session_attach_buffer(session: Arg<SessionHandle>, buffer: Arg<Address>, size: Arg<i64>) -> Result {
    attach(Owner::of_session(session)?, buffer, size)
}

pub fn mpi_session_detach_buffer(session: Arg<SessionHandle>, buffer_addr: Out<Address>, size: OutCount) -> Result {
    detach(Owner::of_session(session)?, buffer_addr, size)
}

pub fn mpi_session_flush_buffer(session: Arg<SessionHandle>) -> Result {
    flush(Owner::of_session(session)?)
}

pub fn mpi_session_iflush_buffer(session: Arg<SessionHandle>, request: Out<RequestHandle>) -> Result {
    iflush(Owner::of_session(session)?, request)
}
