//! The epochs of a window: fences, locks, and post-start-complete-wait.

use std::sync::MutexGuard;
use std::sync::atomic::{AtomicU8, Ordering, fence};

use super::{LockKind, Window, link};
use crate::failure::news;
use crate::host::{Crowding, host};
use crate::mutex::hold;
use crate::watch::check::windows::{self, Era};
use crate::{Buffer, Error, ErrorKind, Group, Mode, Pattern, Phase, RequestId, Requests, Result, Source, wait};

const POSTED: u32 = 0;
const COMPLETED: u32 = 1;

/// This process's access epoch with one member. Threads may open and close epochs with different members at once.
#[derive(Default)]
pub(super) struct Access(AtomicU8);

const CLOSED: u8 = 0;
/// To be locked as shared at the first access, so that locking all ranks does not connect to all hosts.
const DEFERRED: u8 = 1;
const STARTED: u8 = 2;
/// Locked, with the promise that nobody competes.
const UNCHECKED: u8 = 3;
const SHARED: u8 = 4;
const EXCLUSIVE: u8 = 5;

/// The members of the epochs that `start` and `post` have opened.
#[derive(Default)]
pub(super) struct Cohorts {
    targets: Option<Vec<u32>>,
    /// A receive for each origin's completion.
    origins: Option<Vec<RequestId>>,
}

#[cold]
fn misplaced(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Epoch, cause)
}

impl Window {
    #[inline(always)]
    fn access(&self, rank: u32) -> u8 {
        self.access[rank as usize].0.load(Ordering::Relaxed)
    }

    fn open(&self, rank: u32, how: u8) {
        self.access[rank as usize].0.store(how, Ordering::Relaxed);
        self.open.fetch_add(1, Ordering::Relaxed);
        // A fence that no access follows opens no epoch.
        self.fenced.store(false, Ordering::Relaxed);
    }

    fn close(&self, rank: u32) -> Result {
        self.open.fetch_sub(1, Ordering::Relaxed);
        match self.access[rank as usize].0.swap(CLOSED, Ordering::Relaxed) {
            SHARED => self.give_back_epoch(rank, LockKind::Shared),
            EXCLUSIVE => self.give_back_epoch(rank, LockKind::Exclusive),
            _ => Ok(()),
        }
    }

    /// The epoch with a member, as the checker tells them apart.
    pub(super) fn era(&self, rank: u32) -> Era {
        match self.access(rank) {
            CLOSED => Era::Fence(self.comm.coll.watched_calls.load(Ordering::Relaxed)),
            STARTED => Era::Exposure(0),
            EXCLUSIVE => Era::Alone,
            _ => windows::shared_era(),
        }
    }

    fn cohorts(&self) -> MutexGuard<'_, Cohorts> {
        hold(&self.cohorts)
    }

    #[inline(always)]
    pub(super) fn check_access(&self, rank: u32) -> Result {
        if self.access(rank) <= DEFERRED && !self.fenced.load(Ordering::Relaxed) {
            self.lock_late(rank)
        } else {
            Ok(())
        }
    }

    #[cold]
    fn lock_late(&self, rank: u32) -> Result {
        if self.access(rank) == CLOSED {
            return Err(misplaced(format_args!("no fence, lock or start has opened an epoch with rank {rank}")));
        }
        self.take_epoch(rank, LockKind::Shared)?;
        // Another thread may have done the same.
        match self.access[rank as usize].0.swap(SHARED, Ordering::Relaxed) {
            SHARED => self.give_back_epoch(rank, LockKind::Shared),
            _ => Ok(()),
        }
    }

    /// Checks that a member's window is locked, or with `None` that any is.
    #[inline(always)]
    pub fn check_locked(&self, rank: Option<u32>) -> Result {
        match rank {
            Some(rank) if matches!(self.access(rank), CLOSED | STARTED) => {
                Err(misplaced(format_args!("rank {rank}'s window is not locked")))
            }
            None if self.open.load(Ordering::Relaxed) == 0 || self.cohorts().targets.is_some() => {
                Err(misplaced("no rank's window is locked"))
            }
            _ => Ok(()),
        }
    }

    fn check_no_access(&self, intent: &str) -> Result {
        if self.open.load(Ordering::Relaxed) > 0 || self.cohorts().targets.is_some() {
            return Err(misplaced(format_args!("cannot {intent} inside the epoch of a lock or a start")));
        }
        Ok(())
    }

    pub(super) fn check_no_epoch(&self, intent: &str) -> Result {
        self.check_no_access(intent)?;
        self.cohorts()
            .origins
            .as_ref()
            .map_or(Ok(()), |_| Err(misplaced(format_args!("cannot {intent} between post and wait"))))
    }

    /// Completes this process's operations on a member: at the target too, or else `locally`.
    #[inline(always)]
    pub fn flush(&self, rank: u32, locally: bool) -> Result {
        windows::order_accesses();
        if !self.is_mapped(rank) {
            return link::flush(self.comm.group().peer(rank), locally);
        }
        if !locally {
            fence(Ordering::SeqCst);
        }
        if news::any_death() {
            link::check_alive(self.comm.group().peer(rank))?;
        }
        // The caller may be polling the window for a change that another rank needs this core to make.
        if host().crowding() != Crowding::Roomy {
            self.polls.store((self.polls.load(Ordering::Relaxed) + 1) % 16, Ordering::Relaxed);
            if self.polls.load(Ordering::Relaxed) == 0 {
                return self.sync();
            }
        }
        Ok(())
    }

    /// Like [`flush`](Self::flush), on every member.
    pub fn flush_all(&self, locally: bool) -> Result {
        let unmapped = (0..self.comm.size()).filter(|&rank| !self.is_mapped(rank));
        if self.near.is_some() && !locally {
            unmapped.clone().for_each(|rank| link::announce_flush(self.comm.group().peer(rank)));
        }
        // A dead member must not leave results from the living on their way.
        let flushed =
            unmapped.chain([self.comm.rank()]).map(|rank| self.flush(rank, locally)).fold(Ok(()), Result::and);
        let mut members = self.comm.group().peers();
        flushed.and_then(|()| if news::any_death() { members.try_for_each(link::check_alive) } else { Ok(()) })
    }

    /// Orders this process's loads and stores with the accesses of others.
    pub fn sync(&self) -> Result {
        fence(Ordering::SeqCst);
        wait::test(|_| None::<()>).map(drop)
    }

    /// Completes every member's operations, collectively, and opens an epoch with all of them if `more` follow.
    pub fn fence(&self, more: bool) -> Result {
        self.check_no_epoch("fence")?;
        let flushed = self.flush_all(false);
        self.fenced.store(more, Ordering::Relaxed);
        self.comm.barrier().and(flushed)
    }

    /// Opens an epoch with one member, once its lock is had. With `None` the caller promises that nobody competes.
    pub fn lock(&self, rank: u32, kind: Option<LockKind>) -> Result {
        if self.access(rank) != CLOSED || self.cohorts().targets.is_some() {
            return Err(misplaced(format_args!("an epoch with rank {rank}, or that of a start, is open already")));
        }
        kind.map_or(Ok(()), |kind| self.take_epoch(rank, kind))?;
        if kind == Some(LockKind::Exclusive) {
            windows::forget_era();
        }
        self.open(rank, kind.map_or(UNCHECKED, |kind| if kind == LockKind::Shared { SHARED } else { EXCLUSIVE }));
        Ok(())
    }

    /// Completes the operations on a member, and ends the epoch of [`lock`](Self::lock).
    pub fn unlock(&self, rank: u32) -> Result {
        self.check_locked(Some(rank))?;
        if self.locked_all.load(Ordering::Relaxed) {
            return Err(misplaced("all ranks were locked together, and must be unlocked together"));
        }
        let flushed = self.flush(rank, false);
        flushed.and(self.close(rank))
    }

    /// Takes a shared lock on every member, or if not `checked` promises that nobody competes.
    pub fn lock_all(&self, checked: bool) -> Result {
        self.check_no_access("lock all ranks")?;
        for rank in 0..self.comm.size() {
            if checked && !self.is_near(rank) {
                self.open(rank, DEFERRED);
            } else if let Err(error) = self.lock(rank, checked.then_some(LockKind::Shared)) {
                return (0..rank).map(|rank| self.close(rank)).fold(Err(error), Result::and);
            }
        }
        self.locked_all.store(true, Ordering::Relaxed);
        Ok(())
    }

    /// Completes all operations, and ends the epoch of [`lock_all`](Self::lock_all).
    pub fn unlock_all(&self) -> Result {
        if !self.locked_all.swap(false, Ordering::Relaxed) {
            return Err(misplaced("the ranks were not all locked together"));
        }
        let flushed = self.flush_all(false);
        (0..self.comm.size()).map(|rank| self.close(rank)).fold(flushed, Result::and)
    }

    fn ranks_of(&self, group: &Group) -> Result<Vec<u32>> {
        let ranks = group.peers().map(|peer| self.comm.group().rank_of(peer)).collect::<Option<_>>();
        ranks.ok_or_else(|| Error::new(ErrorKind::Argument, "the group has a process that is not in the window"))
    }

    fn signal(&self, rank: u32, tag: u32) -> Result {
        self.comm.send(&Buffer::EMPTY, Some(rank), tag, Mode::Standard)
    }

    fn listen(&self, rank: u32, tag: u32) -> Result<RequestId> {
        self.comm.irecv(&Buffer::EMPTY, Pattern { source: Source::Rank(rank), tag: Some(tag) })
    }

    /// Exposes this process's part to some origins. If not `checked`, they know that by other means.
    pub fn post(&self, origins: &Group, checked: bool) -> Result {
        let ranks = self.ranks_of(origins)?;
        if self.cohorts().origins.is_some() {
            return Err(misplaced("the window is posted already"));
        }
        windows::turn_page(self, false)?;
        self.cohorts().origins = Some(ranks.iter().map(|&rank| self.listen(rank, COMPLETED)).collect::<Result<_>>()?);
        ranks.into_iter().filter(|_| checked).try_for_each(|rank| self.signal(rank, POSTED))
    }

    /// Opens an epoch with some targets, if `checked` once they have posted.
    pub fn start(&self, targets: &Group, checked: bool) -> Result {
        self.check_no_access("start")?;
        let ranks = self.ranks_of(targets)?;
        ranks.iter().filter(|_| checked).try_for_each(|&rank| self.listen(rank, POSTED)?.finish())?;
        ranks.iter().for_each(|&rank| self.open(rank, STARTED));
        self.cohorts().targets = Some(ranks);
        Ok(())
    }

    /// Completes the operations on the targets of [`start`](Self::start), and tells them.
    pub fn complete(&self) -> Result {
        let targets = self.cohorts().targets.take().ok_or_else(|| misplaced("no start has opened an epoch"))?;
        let mut outcome = Ok(());
        for rank in targets {
            outcome = outcome.and(self.flush(rank, false)).and(self.signal(rank, COMPLETED)).and(self.close(rank));
        }
        outcome
    }

    /// Ends the exposure of [`post`](Self::post) if all origins have completed, or if `block` once they have.
    pub fn end_exposure(&self, block: bool) -> Result<bool> {
        let origins = self.cohorts().origins.take().ok_or_else(|| misplaced("the window is not posted"))?;
        let all_done =
            |requests: &mut Requests| origins.iter().all(|&id| requests.phase(id) == Phase::Done).then_some(());
        if !block && Requests::test(all_done)?.is_none() {
            self.cohorts().origins = Some(origins);
            return Ok(false);
        }
        origins.into_iter().map(RequestId::finish).fold(Ok(()), Result::and).map(|()| true)
    }
}
