//! The communicator: a group, this process's rank in it, and a context that keeps its messages apart.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use crate::host::host;
use crate::{Group, PeerId, coll};

/// Contexts are even; the odd one above carries the communicator's collectives.
const WORLD: u64 = 0;
const SELF: u64 = 2;
const ENGINE: u64 = 4;

/// A context that no process of the job has been given or will be. One member makes it and tells the others.
pub fn fresh_context() -> u64 {
    /// The bits below the rank's. They last for a year at 17,000 communicators a second from one rank.
    const SERIAL_BITS: u32 = 40;
    static MADE: AtomicU64 = AtomicU64::new(0);
    (u64::from(host().job.rank) + 1) << SERIAL_BITS | MADE.fetch_add(2, Ordering::Relaxed)
}

/// Where a communicator's messages go.
#[derive(Clone)]
pub(crate) struct Route {
    pub context: u64,
    pub rank: u32,
    pub group: Group,
    pub remote: Option<Group>,
}

/// An intracommunicator or an intercommunicator. Dropping it disturbs no operation in flight.
pub struct Comm {
    pub(crate) route: Route,
    label: AtomicU32,
    pub(crate) coll: Arc<coll::PerComm>,
}

impl Comm {
    /// A communicator over `group`, which holds this process; with a `remote` group, an intercommunicator.
    /// All members use the same `context`, from [`fresh_context`].
    ///
    /// # Panics
    /// If this process is not in `group`.
    pub fn new(context: u64, group: Group, remote: Option<Group>) -> Self {
        let rank = group.rank_of(crate::me()).expect("a communicator's group holds this process");
        Self { route: Route { context, rank, group, remote }, label: AtomicU32::new(0), coll: Arc::default() }
    }

    /// The same communicator with a label of its own, for another interface of this process.
    #[must_use]
    pub fn share(&self) -> Self {
        Self { route: self.route.clone(), label: AtomicU32::new(0), coll: self.coll.clone() }
    }

    /// All ranks of the job. Every call [shares](Self::share) one communicator.
    pub fn world() -> Self {
        static SHARED: OnceLock<Comm> = OnceLock::new();
        SHARED.get_or_init(|| Self::new(WORLD, Group::range(PeerId(0), host().job.size), None)).share()
    }

    /// This process alone. A process makes it once.
    pub fn this_process() -> Self {
        Self::new(SELF, Group::range(crate::me(), 1), None)
    }

    /// All ranks of the job, for the engine's own use.
    pub(crate) fn of_engine() -> Self {
        Self::new(ENGINE, Group::range(PeerId(0), host().job.size), None)
    }

    /// The context.
    #[inline]
    pub fn context(&self) -> u64 {
        self.route.context
    }

    /// This process's rank in the local group.
    #[inline]
    pub fn rank(&self) -> u32 {
        self.route.rank
    }

    /// The size of the local group.
    #[inline]
    pub fn size(&self) -> u32 {
        self.route.group.size()
    }

    /// The local group.
    #[inline]
    pub fn group(&self) -> &Group {
        &self.route.group
    }

    /// The remote group of an intercommunicator.
    #[inline]
    pub fn remote_group(&self) -> Option<&Group> {
        self.route.remote.as_ref()
    }

    /// The group that messages go to and come from.
    #[inline(always)]
    pub fn partners(&self) -> &Group {
        self.route.remote.as_ref().unwrap_or(&self.route.group)
    }

    /// A number of the caller's, which the completions of this communicator's requests carry.
    #[inline(always)]
    pub fn label(&self) -> u32 {
        self.label.load(Ordering::Relaxed)
    }

    /// Sets the [`label`](Self::label).
    pub fn set_label(&self, label: u32) {
        self.label.store(label, Ordering::Relaxed);
    }
}
