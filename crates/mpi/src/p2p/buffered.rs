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

#[derive(Clone)]
struct Pool {
    address: Address,
    size: usize,
    /// The bytes of the messages that are still in flight.
    used: Arc<AtomicUsize>,
}

/// The process's pool under `None`, and communicators' under their contexts.
static POOLS: Mutex<BTreeMap<Option<u64>, Pool>> = Mutex::new(BTreeMap::new());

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

fn hold(context: u64, message: &Buffer) -> Result<Held> {
    let pool = [Some(context), None].iter().find_map(|key| lock(&POOLS).get(key).cloned());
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

fn send(comm: &engine::Comm, message: &Buffer, to: Option<u32>, tag: u32) -> Result {
    if to.is_some() {
        let held = hold(comm.context(), message)?;
        // SAFETY: the request keeps the bytes.
        let request =
            comm.isend(&unsafe { Buffer::bytes(held.bytes.as_ptr(), held.bytes.len()) }, to, tag, Mode::Standard)?;
        request.keep(held);
        request.free()?;
    }
    Ok(())
}

pub(super) fn start(comm: &Comm, message: &Buffer, to: Option<u32>, tag: u32) -> Result<RequestId> {
    send(comm, message, to, tag).map(|()| RequestId::SENT)
}

pub(super) fn prepare(comm: &Comm, message: Buffer, to: Option<u32>, tag: u32) -> Result<RequestId> {
    // The request may outlive the communicator, so it has one of its own for the same context.
    let twin = engine::Comm::new(comm.context(), comm.group().clone(), comm.remote_group().cloned());
    let refused = |error| engine::Error::new(engine::ErrorKind::Buffer, error);
    let call = move || send(&twin, &message, to, tag).map(|()| engine::Status::EMPTY).map_err(refused);
    Ok(RequestId::persistent_call(comm.label(), call)?)
}

fn attach(key: Option<u64>, buffer: Arg<Address>, size: Arg<i64>) -> Result {
    let size = if buffer.value == MPI_BUFFER_AUTOMATIC { 0 } else { size.nonnegative(MPI_ERR_ARG)? };
    let mut pools = lock(&POOLS);
    if pools.contains_key(&key) {
        return Err(buffer.reject(MPI_ERR_BUFFER, "cannot be attached, since another buffer is"));
    }
    pools.insert(key, Pool { address: buffer.value, size, used: Arc::default() });
    Ok(())
}

fn flush(key: Option<u64>) -> Result {
    let used = lock(&POOLS).get(&key).map(|pool| pool.used.clone());
    Ok(used.map_or(Ok(()), |used| Requests::wait(|_| (used.load(Ordering::Relaxed) == 0).then_some(())))?)
}

/// The whole buffer is free at once, since no message lies in it.
fn iflush(key: Option<u64>, request: Out<RequestHandle>) -> Result {
    lock(&POOLS).entry(key).and_modify(|pool| pool.used = Arc::default());
    reply(RequestId::SENT, request)
}

fn detach(key: Option<u64>, buffer_addr: Out<Address>, size: OutCount) -> Result {
    flush(key)?;
    let (address, bytes) = lock(&POOLS).remove(&key).map_or((MPI_BOTTOM, 0), |pool| (pool.address, pool.size));
    buffer_addr.set(address);
    size.reply(bytes as i64)
}

pub fn mpi_buffer_attach(buffer: Arg<Address>, size: Arg<i64>) -> Result {
    attach(None, buffer, size)
}

pub fn mpi_buffer_detach(buffer_addr: Out<Address>, size: OutCount) -> Result {
    detach(None, buffer_addr, size)
}

pub fn mpi_buffer_flush() -> Result {
    flush(None)
}

pub fn mpi_buffer_iflush(request: Out<RequestHandle>) -> Result {
    iflush(None, request)
}

pub fn mpi_comm_attach_buffer(comm: &Comm, buffer: Arg<Address>, size: Arg<i64>) -> Result {
    attach(Some(comm.context()), buffer, size)
}

pub fn mpi_comm_detach_buffer(comm: &Comm, buffer_addr: Out<Address>, size: OutCount) -> Result {
    detach(Some(comm.context()), buffer_addr, size)
}

pub fn mpi_comm_flush_buffer(comm: &Comm) -> Result {
    flush(Some(comm.context()))
}

pub fn mpi_comm_iflush_buffer(comm: &Comm, request: Out<RequestHandle>) -> Result {
    iflush(Some(comm.context()), request)
}
