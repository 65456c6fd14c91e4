//! The communicator: a group, this process's rank in it, and a context that keeps its messages apart.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use crate::host::host;
use crate::{Group, PeerId, coll, p2p};

/// Contexts are even; the odd one above carries the communicator's collectives.
pub(crate) const WORLD: u64 = 0;
pub(crate) const SELF: u64 = 2;
pub(crate) const ENGINE: u64 = 4;
/// Contexts with this bit are digests, which members work out alone. The two bits above it belong to `construct`.
const DERIVED: u64 = 1 << 61;

/// The same in every process, since all that share memory run one release of the library.
pub(crate) fn digest(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

/// A context that follows from a value, in a range that [`fresh_context`] leaves alone. Of 20,000 such contexts in one
/// process, two are equal with a chance of 2 in 10¹⁰.
pub(crate) fn derived_context(value: impl Hash) -> u64 {
    DERIVED | (digest(value) >> 4) << 1
}

/// A context that no process of the job has been given or will be. One member makes it and tells the others.
///
/// Each job starts at a random place among 2⁶⁰, so two that have made a million each share one with a chance of 1 in
/// 10⁹ or less, up to 500 ranks.
pub fn fresh_context() -> u64 {
    /// The bits below the rank's. They last for a year at 17,000 communicators a second from one rank.
    const SERIAL_BITS: u32 = 40;
    static MADE: AtomicU64 = AtomicU64::new(0);
    let within_job = u64::from(host().job.rank) << SERIAL_BITS | MADE.fetch_add(2, Ordering::Relaxed);
    (host().segment.id() << 1).wrapping_add(within_job) % DERIVED
}

/// Where a communicator's messages go.
#[derive(Clone)]
pub(crate) struct Route {
    pub context: u64,
    pub rank: u32,
    pub group: Group,
    pub remote: Option<Group>,
}

impl Route {
    #[inline(always)]
    pub fn partners(&self) -> &Group {
        self.remote.as_ref().unwrap_or(&self.group)
    }

    /// The members of both groups.
    pub fn members(&self) -> impl Iterator<Item = PeerId> {
        self.group.peers().chain(self.remote.iter().flat_map(Group::peers))
    }

    /// How many those are.
    pub fn size(&self) -> u32 {
        self.group.size() + self.remote.as_ref().map_or(0, Group::size)
    }

    pub fn contains(&self, peer: PeerId) -> bool {
        self.group.contains(peer) || self.partners().contains(peer)
    }
}

/// An intracommunicator or an intercommunicator. Dropping it disturbs no operation in flight.
pub struct Comm {
    pub(crate) route: Route,
    label: AtomicU32,
    pub(crate) coll: Arc<coll::PerComm>,
    pub(crate) pairings: Arc<p2p::Pairings>,
}

impl Comm {
    /// A communicator over `group`, which holds this process; with a `remote` group, an intercommunicator.
    /// All members use the same `context`, from [`fresh_context`].
    ///
    /// # Panics
    /// If this process is not in `group`.
    pub fn new(context: u64, group: Group, remote: Option<Group>) -> Self {
        let rank = group.rank_of(crate::me()).expect("a communicator's group holds this process");
        let route = Route { context, rank, group, remote };
        Self { coll: Arc::new(coll::PerComm::new(&route)), route, label: AtomicU32::new(0), pairings: Arc::default() }
    }

    /// The same communicator with a label of its own, for another interface of this process.
    #[must_use]
    pub fn share(&self) -> Self {
        Self {
            route: self.route.clone(),
            label: AtomicU32::new(0),
            coll: self.coll.clone(),
            pairings: self.pairings.clone(),
        }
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

    /// This process alone, with a context of its own.
    pub fn alone() -> Self {
        Self::new(fresh_context(), Group::range(crate::me(), 1), None)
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
        self.route.partners()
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
