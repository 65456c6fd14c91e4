//! An open file, and the calls on it that move no data.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use striate_engine::construct::duplicate;
use striate_engine::{Comm, Error, ErrorKind, FileFault, Group, Requests, Result, hold};
use striate_layout::Ascent;

use crate::hints::{Hints, Key};
use crate::pointer::SharedPointer;
use crate::store::Store;
use crate::team::{Team, block_on};
use crate::view::too_far;
use crate::{Direction, Mode, View, fault};

/// A file that the members of a communicator have open. Any thread may use it.
///
/// A call that is said to be collective is made by all members in one order, and fails on all if it fails on one.
pub struct File {
    pub(crate) comm: Comm,
    pub(crate) store: Arc<Store>,
    pub(crate) mode: Mode,
    pub(crate) shared: SharedPointer,
    pub(crate) state: Mutex<State>,
    /// How many nonblocking collective accesses have been started.
    pub(crate) started: AtomicU64,
    /// How many nonblocking accesses have yet to end.
    pub(crate) in_flight: Arc<AtomicUsize>,
}

/// No wait holds the lock around it.
pub(crate) struct State {
    pub view: View,
    pub hints: Hints,
    pub atomic: bool,
    /// This process's pointer, in etypes.
    pub position: u64,
    /// The bytes that a split collective access has moved, until it is ended.
    pub split: Option<(Direction, usize)>,
}

/// What a seek counts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Whence {
    /// The start of the view.
    Start,
    /// The pointer.
    Current,
    /// The end of the file.
    End,
}

impl File {
    /// Opens a file, collectively over an intracommunicator. Rank 0's hints count.
    pub fn open(comm: &Comm, name: &[u8], mode: Mode, hints: Hints) -> Result<Self> {
        let comm = duplicate(comm)?;
        comm.set_internal();
        let (team, is_first) = (Team::blocking(&comm), comm.rank() == 0);
        let (store, hints, position) = block_on(async {
            team.agree_on_same("the access mode", mode.check().map(|()| mode.code())).await?;
            let first = team.agree(is_first.then(|| Store::open(name, mode, &hints, true)).transpose()).await?;
            let store = first.map_or_else(|| Store::open(name, mode, &hints, false), Ok);
            let end =
                store.as_ref().map_err(Error::clone).and_then(|store| if mode.append { store.size() } else { Ok(0) });
            let [position] = team.agree_on_largest(end.map(|end| [end])).await?;
            let store = store?;
            let hints = hints.or(Key::StripeSize, store.stripe).shared(team).await?;
            Ok::<_, Error>((store, hints, position))
        })?;
        let file = Self {
            shared: SharedPointer::new(&comm)?,
            comm,
            store: Arc::new(store),
            mode,
            state: Mutex::new(State { view: View::default(), hints, atomic: false, position, split: None }),
            started: AtomicU64::new(0),
            in_flight: Arc::default(),
        };
        if position > 0 {
            file.on_first_rank(|| file.shared.set(position))?;
        }
        Ok(file)
    }

    /// Ends the use of the file, collectively, even if it fails. Whoever opens the file afterwards sees all that was
    /// written; only [`sync`](Self::sync) makes sure that it is on the disk.
    pub fn close(&self) -> Result {
        let written = self.agree(self.settle().and_then(|()| self.store.hand_over()));
        let deleted = if self.mode.delete_on_close { self.on_first_rank(|| self.store.delete()) } else { Ok(()) };
        written.and(deleted).and(self.shared.free())
    }

    pub(crate) fn team(&self) -> Team<'_> {
        Team::blocking(&self.comm)
    }

    fn agree<T>(&self, own: Result<T>) -> Result<T> {
        block_on(self.team().agree(own))
    }

    fn agree_on_same(&self, name: &str, own: Result<u64>) -> Result<u64> {
        block_on(self.team().agree_on_same(name, own))
    }

    /// Has rank 0 act, and all learn the outcome.
    fn on_first_rank(&self, act: impl FnOnce() -> Result) -> Result {
        self.agree(if self.comm.rank() == 0 { act() } else { Ok(()) })
    }

    /// Waits for this process's nonblocking accesses, among which may be some whose requests were freed.
    fn settle(&self) -> Result {
        // Acquire pairs with the release at the end of each.
        Requests::wait(|_| (self.in_flight.load(Ordering::Acquire) == 0).then_some(()))
    }

    /// The processes that have the file open.
    pub fn group(&self) -> &Group {
        self.comm.group()
    }

    /// The size in bytes.
    pub fn size(&self) -> Result<u64> {
        self.store.size()
    }

    /// Cuts or extends the file, collectively.
    pub fn set_size(&self, size: u64) -> Result {
        self.resize(size, Store::set_size)
    }

    /// Makes room on the disk for the first `size` bytes, collectively. The file does not shrink.
    pub fn preallocate(&self, size: u64) -> Result {
        self.resize(size, Store::preallocate)
    }

    fn resize(&self, size: u64, act: fn(&Store, u64) -> Result) -> Result {
        let allowed = self.mode.allow(Direction::Write).and(self.mode.allow_random_access());
        self.agree_on_same("the size", allowed.and(self.settle()).map(|()| size))?;
        self.on_first_rank(|| act(&self.store, size))
    }

    /// Sends all that was written to the disk, collectively.
    pub fn sync(&self) -> Result {
        self.agree(self.settle().and_then(|()| if self.mode.write { self.store.sync() } else { Ok(()) }))
    }

    /// Whether accesses that overlap each take effect as a whole.
    pub fn is_atomic(&self) -> bool {
        hold(&self.state).atomic
    }

    /// Turns [atomic](Self::is_atomic) mode on or off, collectively.
    pub fn set_atomic(&self, atomic: bool) -> Result {
        let possible = if atomic { self.store.check_locks() } else { Ok(()) };
        self.agree_on_same("the flag", possible.map(|()| atomic.into()))?;
        hold(&self.state).atomic = atomic;
        Ok(())
    }

    /// The hints in force.
    pub fn hints(&self) -> Hints {
        hold(&self.state).hints.in_force(self.comm.size())
    }

    /// Adds hints, collectively. Rank 0's count.
    pub fn set_hints(&self, hints: Hints) -> Result {
        let hints = block_on(hints.shared(self.team()))?;
        let mut state = hold(&self.state);
        state.hints = hints.over(state.hints);
        Ok(())
    }

    /// Where in the file the view begins.
    pub fn displacement(&self) -> u64 {
        hold(&self.state).view.displacement
    }

    /// Sets the view and moves all pointers to its start, collectively. A rank that could not make its view passes the
    /// error. Without a `displacement`, a sequential file's view begins at the shared pointer.
    pub fn set_view(&self, displacement: Option<u64>, view: Result<View>) -> Result {
        let view = view.and_then(|view| match view.ascent {
            Ascent::Overlapping if self.mode.write => {
                Err(fault(FileFault::Other, "a view's types may overlap themselves only if the file is read-only"))
            }
            _ if displacement.is_none() && !self.mode.sequential => {
                Err(Error::new(ErrorKind::Argument, "only a sequential file has a current displacement"))
            }
            _ => Ok(view),
        });
        let seen = view.as_ref().map_err(Error::clone).and_then(|_| Ok([self.shared.get()?]));
        let [shared] = block_on(self.team().agree_on_largest(seen))?;
        let displacement = displacement.map_or_else(|| self.offset_of(shared), Ok);
        if shared > 0 {
            self.on_first_rank(|| self.shared.set(0))?;
        }
        let mut view = view?;
        view.displacement = displacement?;
        let mut state = hold(&self.state);
        (state.view, state.position) = (view, 0);
        Ok(())
    }

    /// The offset in the file of an etype of the view.
    pub fn offset_of(&self, position: u64) -> Result<u64> {
        hold(&self.state).view.offset_of(position)
    }

    /// This process's pointer, in etypes.
    pub fn position(&self) -> Result<u64> {
        self.mode.allow_random_access().map(|()| hold(&self.state).position)
    }

    /// The shared pointer, in etypes.
    pub fn shared_position(&self) -> Result<u64> {
        self.shared.get()
    }

    /// Moves this process's pointer.
    pub fn seek(&self, by: i64, whence: Whence) -> Result {
        self.mode.allow_random_access()?;
        let mut state = hold(&self.state);
        state.position = self.sought(&state.view, state.position, by, whence)?;
        Ok(())
    }

    /// Moves the shared pointer, collectively.
    pub fn seek_shared(&self, by: i64, whence: Whence) -> Result {
        // Offsets that differ only in their top two bits pass for the same, which is harmless.
        let arguments = (by as u64) << 2 | whence as u64;
        self.agree_on_same("the offset or whence", self.mode.allow_random_access().map(|()| arguments))?;
        let view = hold(&self.state).view.clone();
        self.on_first_rank(|| self.shared.set(self.sought(&view, self.shared.get()?, by, whence)?))
    }

    fn sought(&self, view: &View, current: u64, by: i64, whence: Whence) -> Result<u64> {
        let from = match whence {
            Whence::Start => 0,
            Whence::Current => current,
            Whence::End => view.end(self.store.size()?)?,
        };
        from.checked_add_signed(by).filter(|&position| position <= i64::MAX as u64).ok_or_else(too_far)
    }
}
