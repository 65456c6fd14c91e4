//! Reads and writes: finds each one's place in the file, and runs it at once, in two calls, or behind a request.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use striate_engine::construct::duplicate_at_once;
use striate_engine::{Error, ErrorKind, FileFault, RequestId, Result, Status, hold};

use crate::file::{File, State};
use crate::team::{Team, block_on};
use crate::transfer::{Context, Work};
use crate::view::too_far;
use crate::{Data, background, fault};

/// A shorter access ends sooner than another thread wakes.
const WORTH_A_THREAD: usize = 1 << 20;

/// Which way data goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From the file.
    Read,
    /// To the file.
    Write,
}

/// Where in the view an access begins. A pointer moves by all that was asked for, even past the end of the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// At this etype.
    At(u64),
    /// At this process's pointer.
    Own,
    /// At the shared pointer. In a collective access, ranks follow each other in order.
    Shared,
}

/// Who makes an access.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// This process.
    Alone,
    /// All ranks of the file. If it fails on one, it fails on all.
    Together,
}

/// A read or a write.
pub struct Access {
    /// Which of the two.
    pub direction: Direction,
    /// Where it begins.
    pub place: Place,
    /// Who makes it.
    pub scope: Scope,
    /// This process's memory.
    pub data: Data,
}

/// Counts as one of a file's nonblocking accesses for as long as it lives.
struct InFlight(Arc<AtomicUsize>);

impl Drop for InFlight {
    fn drop(&mut self) {
        // Release: whoever sees the count fall sees the access done.
        self.0.fetch_sub(1, Ordering::Release);
    }
}

impl File {
    /// Reads or writes. Gives the bytes of memory moved, which are fewer only if a read met the end of the file.
    pub fn access(&self, access: Access) -> Result<usize> {
        let (together, (context, work)) = (self.is_joint(&access), self.prepare(access));
        if together { block_on(context.together(self.team(), work)) } else { context.alone(&work?) }
    }

    /// Starts an access, without waiting for any other rank. The request's status has the bytes moved.
    ///
    /// # Errors
    /// An access in the order of the ranks cannot be started.
    pub fn start(&self, access: Access, label: u32) -> Result<RequestId> {
        if (access.place, access.scope) == (Place::Shared, Scope::Together) {
            return Err(Error::new(ErrorKind::Argument, "an ordered access has no nonblocking form"));
        }
        let status = |bytes| Status { bytes, ..Status::EMPTY };
        let (together, (context, work)) = (self.is_joint(&access), self.prepare(access));
        if together {
            // With a communicator each, any number can be in flight.
            let comm = duplicate_at_once(&self.comm, self.started.fetch_add(1, Ordering::Relaxed));
            comm.set_internal();
            return self.spawn(label, async move { context.together(Team::suspending(&comm), work).await.map(status) });
        }
        match work? {
            // A user's conversion must not run on a thread that the user does not know of.
            work @ Work { data: Data::Plain(_), .. } if work.region.len() >= WORTH_A_THREAD => {
                self.spawn(label, async move { background::run(move || context.alone(&work)).await.map(status) })
            }
            work => RequestId::finished(label, status(context.alone(&work)?)),
        }
    }

    /// The first half of a split collective access. It does all the work.
    pub fn begin(&self, access: Access) -> Result {
        if hold(&self.state).split.is_some() {
            return Err(fault(FileFault::Other, "the file has a split collective access that has not been ended"));
        }
        let split = (access.direction, self.access(access)?);
        hold(&self.state).split = Some(split);
        Ok(())
    }

    /// The second half, which gives the bytes moved.
    pub fn end(&self, direction: Direction) -> Result<usize> {
        let split = hold(&self.state).split.take_if(|(begun, _)| *begun == direction);
        split
            .map(|(_, moved)| moved)
            .ok_or_else(|| fault(FileFault::Other, "no such split collective access was begun"))
    }

    fn is_joint(&self, access: &Access) -> bool {
        access.scope == Scope::Together && self.comm.size() > 1
    }

    fn spawn(&self, label: u32, work: impl Future<Output = Result<Status>> + Send + 'static) -> Result<RequestId> {
        self.in_flight.fetch_add(1, Ordering::Relaxed);
        let counted = InFlight(self.in_flight.clone());
        RequestId::task(label, async move {
            let _counted = counted;
            work.await
        })
    }

    /// Checks an access, finds its bytes in the file, and moves the pointer past them.
    fn prepare(&self, Access { direction, place, scope, data }: Access) -> (Context, Result<Work>) {
        let mut state = hold(&self.state);
        let State { view, hints, atomic, position, .. } = &mut *state;
        let context = Context { store: self.store.clone(), direction, hints: *hints, atomic: *atomic };
        let random = if place == Place::Shared { Ok(()) } else { self.mode.allow_random_access() };
        let etypes = self.mode.allow(direction).and(random).and_then(|()| view.etypes_in(data.len()));
        let region = match place {
            Place::At(at) => etypes.and_then(|_| view.region(at, data.len())),
            Place::Own => etypes.and_then(|etypes| {
                let region = view.region(*position, data.len())?;
                *position = position.checked_add(etypes).ok_or_else(too_far)?;
                Ok(region)
            }),
            Place::Shared => {
                // What follows may wait for other ranks.
                let view = view.clone();
                drop(state);
                let claimed = match scope {
                    Scope::Alone => etypes.and_then(|etypes| self.shared.advance(etypes)),
                    Scope::Together => {
                        self.claim_in_order(*etypes.as_ref().unwrap_or(&0)).and_then(|at| etypes.and(Ok(at)))
                    }
                };
                claimed.and_then(|at| view.region(at, data.len()))
            }
        };
        let work = region.and_then(|region| match direction {
            Direction::Write if region.len() < data.len() => {
                Err(fault(FileFault::Other, "the view has no bytes to write to"))
            }
            _ => Ok(Work { region, data }),
        });
        (context, work)
    }

    /// Moves the shared pointer past all ranks' etypes, and gives the place of this rank's.
    ///
    /// The access that follows keeps every rank from leaving before the pointer has moved.
    fn claim_in_order(&self, etypes: u64) -> Result<u64> {
        // Each rank looks after its own earlier accesses, so one of them sees the pointer as all have left it.
        let all = block_on(self.team().gather([self.shared.get()?, etypes]))?;
        let start = all.iter().map(|&[seen, _]| seen).max().unwrap_or(0);
        let after = |ranks: &[[u64; 2]]| ranks.iter().try_fold(start, |at, &[_, etypes]| at.checked_add(etypes));
        let end = after(&all).ok_or_else(too_far)?;
        if self.comm.rank() == 0 {
            self.shared.set(end)?;
        }
        after(&all[..self.comm.rank() as usize]).ok_or_else(too_far)
    }
}
