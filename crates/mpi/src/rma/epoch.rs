//! The calls that open, flush and close epochs.

use striate_engine::rma::LockKind;

use super::Win;
use crate::group::Group;
use crate::p2p::partner;
use crate::prelude::*;

/// Whether an assertion, which may have only the `allowed` bits, lacks the bit `wanted`.
fn lacks(assert: Arg<i32>, wanted: i32, allowed: i32) -> Result<bool> {
    if assert.value & !(wanted | allowed) != 0 {
        return Err(assert.reject(MPI_ERR_ASSERT, "has a bit that this call does not take"));
    }
    Ok(assert.value & wanted == 0)
}

pub fn mpi_win_fence(assert: Arg<i32>, win: &Win) -> Result {
    Ok(win.fence(lacks(assert, MPI_MODE_NOSUCCEED, MPI_MODE_NOSTORE | MPI_MODE_NOPUT | MPI_MODE_NOPRECEDE)?)?)
}

pub fn mpi_win_lock(lock_type: Arg<i32>, rank: Arg<i32>, assert: Arg<i32>, win: &Win) -> Result {
    let kind = match lock_type.value {
        MPI_LOCK_SHARED => LockKind::Shared,
        MPI_LOCK_EXCLUSIVE => LockKind::Exclusive,
        _ => return Err(lock_type.reject(MPI_ERR_LOCKTYPE, "is neither MPI_LOCK_SHARED nor MPI_LOCK_EXCLUSIVE")),
    };
    let kind = lacks(assert, MPI_MODE_NOCHECK, 0)?.then_some(kind);
    Ok(partner(win.comm(), rank)?.map_or(Ok(()), |rank| win.lock(rank, kind))?)
}

pub fn mpi_win_unlock(rank: Arg<i32>, win: &Win) -> Result {
    Ok(partner(win.comm(), rank)?.map_or(Ok(()), |rank| win.unlock(rank))?)
}

pub fn mpi_win_lock_all(assert: Arg<i32>, win: &Win) -> Result {
    Ok(win.lock_all(lacks(assert, MPI_MODE_NOCHECK, 0)?)?)
}

pub fn mpi_win_unlock_all(win: &Win) -> Result {
    Ok(win.unlock_all()?)
}

#[inline(always)]
fn flush(rank: Arg<i32>, win: &Win, locally: bool) -> Result {
    let Some(rank) = partner(win.comm(), rank)? else { return Ok(()) };
    win.check_locked(Some(rank))?;
    Ok(win.flush(rank, locally)?)
}

#[inline(always)]
pub fn mpi_win_flush(rank: Arg<i32>, win: &Win) -> Result {
    flush(rank, win, false)
}

#[inline(always)]
pub fn mpi_win_flush_local(rank: Arg<i32>, win: &Win) -> Result {
    flush(rank, win, true)
}

pub fn mpi_win_flush_all(win: &Win) -> Result {
    Ok(win.check_locked(None).and_then(|()| win.flush_all(false))?)
}

pub fn mpi_win_flush_local_all(win: &Win) -> Result {
    Ok(win.check_locked(None).and_then(|()| win.flush_all(true))?)
}

pub fn mpi_win_sync(win: &Win) -> Result {
    Ok(win.sync()?)
}

pub fn mpi_win_post(group: &Group, assert: Arg<i32>, win: &Win) -> Result {
    Ok(win.post(&group.0, lacks(assert, MPI_MODE_NOCHECK, MPI_MODE_NOSTORE | MPI_MODE_NOPUT)?)?)
}

pub fn mpi_win_start(group: &Group, assert: Arg<i32>, win: &Win) -> Result {
    Ok(win.start(&group.0, lacks(assert, MPI_MODE_NOCHECK, 0)?)?)
}

pub fn mpi_win_complete(win: &Win) -> Result {
    Ok(win.complete()?)
}

pub fn mpi_win_wait(win: &Win) -> Result {
    Ok(win.end_exposure(true).map(drop)?)
}

pub fn mpi_win_test(win: &Win, flag: Out<i32>) -> Result {
    flag.reply(win.end_exposure(false)?)
}
