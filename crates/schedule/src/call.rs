//! What a rank is asked to do, and among whom.

use crate::{Place, Span};

named! {
    /// A collective operation. The `w` forms are the `v` forms: sizes in bytes hide the difference.
    Kind {
        Barrier "barrier" "Nobody leaves before everybody has entered.",
        Bcast "bcast" "The root's receive buffer goes to all the others.",
        Gather "gather" "Each rank's block goes to the root.",
        Gatherv "gatherv" "A gather of blocks whose sizes only the root knows.",
        Scatter "scatter" "The root sends each rank a block.",
        Scatterv "scatterv" "A scatter of blocks whose sizes only the root knows.",
        Allgather "allgather" "Each rank's block goes to all.",
        Allgatherv "allgatherv" "An allgather of unequal blocks.",
        Alltoall "alltoall" "Each rank sends each rank a block.",
        Alltoallv "alltoallv" "An alltoall of blocks whose sizes only their two ends know.",
        Reduce "reduce" "The root gets the combination of all vectors.",
        Allreduce "allreduce" "Every rank gets the combination of all vectors.",
        ReduceScatter "reduce_scatter" "Each rank gets its share of the combination.",
        Scan "scan" "Each rank gets the combination of the vectors up to its own.",
        Exscan "exscan" "Each rank gets the combination of the vectors before its own.",
        NeighbourAllgather "neighbor_allgather" "Each rank's block goes to its neighbours.",
        NeighbourAlltoall "neighbor_alltoall" "Each rank sends each neighbour a block.",
    }
}

impl Kind {
    /// Whether the operation has a root.
    pub fn is_rooted(self) -> bool {
        matches!(self, Kind::Bcast | Kind::Gather | Kind::Gatherv | Kind::Scatter | Kind::Scatterv | Kind::Reduce)
    }

    /// Whether the operation combines data.
    pub fn reduces(self) -> bool {
        matches!(self, Kind::Reduce | Kind::Allreduce | Kind::ReduceScatter | Kind::Scan | Kind::Exscan)
    }
}

/// The root of an operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Root {
    /// This rank of the communicator; on an intercommunicator, of the remote group.
    Rank(u32),
    /// On an intercommunicator: the caller.
    Here,
    /// On an intercommunicator: another rank of the caller's group.
    Beside,
}

/// The sizes in bytes of the blocks on one side of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Blocks<'a> {
    /// Blocks of one size, one after another in buffer 0.
    Same(usize),
    /// Block `i` is all of buffer `i`.
    Each(&'a [usize]),
}

impl Blocks<'_> {
    /// The size of block `index`.
    pub fn size(&self, index: u32) -> usize {
        match *self {
            Blocks::Same(len) => len,
            Blocks::Each(lens) => lens[index as usize],
        }
    }

    #[inline]
    fn span(&self, place: fn(u32) -> Place, index: u32) -> Span {
        match *self {
            Blocks::Same(len) => Span { place: place(0), offset: index as usize * len, len },
            Blocks::Each(lens) => Span { place: place(index), offset: 0, len: lens[index as usize] },
        }
    }

    pub(crate) fn total(&self, count: u32) -> usize {
        match *self {
            Blocks::Same(len) => len * count as usize,
            Blocks::Each(lens) => lens.iter().sum(),
        }
    }
}

/// How far ranks hold each other back at one end of a call, as in UPC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Synchrony {
    /// On entry, data may be touched once any rank has entered; on exit, a rank may leave at any time.
    NoSync,
    /// A rank's data is touched only after it has entered, and it leaves only when its data is done with. MPI's rule.
    #[default]
    MySync,
    /// No data is touched until all have entered, and nobody leaves until all data is done with.
    AllSync,
}

/// The synchronisation at both ends of a call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Flags {
    /// When data may first be touched.
    pub entry: Synchrony,
    /// When a rank may leave.
    pub exit: Synchrony,
}

/// A rank's edges in a topology. `None` is a missing neighbour, whose block is left alone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Neighbours<'a> {
    /// The sender of each receive block.
    pub sources: &'a [Option<u32>],
    /// The receiver of each send block.
    pub destinations: &'a [Option<u32>],
    /// Whether edges come in pairs, down then up, so that what is sent down arrives from above.
    pub cartesian: bool,
}

/// One rank's arguments.
///
/// A broadcast uses `recv` alone. The other reductions than reduce-scatter have the vector's size in `send`, even in
/// place. A reduce-scatter has the shares of the local ranks in `recv`, but always one buffer on each side.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Call<'a> {
    /// The operation.
    pub kind: Kind,
    /// The root, if the operation has one.
    pub root: Root,
    /// Whether the input is in the receive buffer; for a scatter, whether the root's block stays where it is.
    pub in_place: bool,
    /// What this rank sends.
    pub send: Blocks<'a>,
    /// What this rank receives.
    pub recv: Blocks<'a>,
    /// Data is cut only at multiples of this many bytes. The same on all ranks, and not zero.
    pub unit: usize,
    /// Whether a reduction gives the same bits whatever the order and the bracketing of its operands.
    pub any_order: bool,
    /// The synchronisation. The same on all ranks.
    pub flags: Flags,
    /// The edges, for the neighbourhood forms.
    pub neighbours: Neighbours<'a>,
}

impl Call<'_> {
    /// A call with blocks of `bytes` on both sides, rooted at rank 0.
    pub fn new(kind: Kind, bytes: usize) -> Call<'static> {
        Call {
            kind,
            root: Root::Rank(0),
            in_place: false,
            send: Blocks::Same(bytes),
            recv: Blocks::Same(bytes),
            unit: 1,
            any_order: false,
            flags: Flags::default(),
            neighbours: Neighbours::default(),
        }
    }

    /// The size of a typical block, as far as all ranks know it alike, else 0. No other size may steer a choice.
    #[inline]
    pub fn common_bytes(&self, group: &Group) -> usize {
        let at_root = self.root == Root::Rank(group.rank);
        match self.kind {
            _ if group.remote > 0 => 0,
            Kind::Gather if !at_root => self.send.size(0),
            Kind::Scatter if at_root => self.send.size(0),
            Kind::Bcast | Kind::Gather | Kind::Scatter | Kind::Allgather | Kind::Alltoall => self.recv.size(0),
            Kind::Allgatherv | Kind::ReduceScatter => self.recv.total(group.size).div_ceil(group.size as usize),
            Kind::Reduce | Kind::Allreduce | Kind::Scan | Kind::Exscan => self.send.size(0),
            _ => 0,
        }
    }

    /// Where the block with this number is sent from.
    #[inline]
    pub fn send_block(&self, index: u32) -> Span {
        self.send.span(Place::Send, index)
    }

    /// Where the block with this number is received.
    #[inline]
    pub fn recv_block(&self, index: u32) -> Span {
        self.recv.span(Place::Recv, index)
    }

    /// The input of a reduction over `len` bytes.
    #[inline]
    pub fn input(&self, len: usize) -> Span {
        Span { place: if self.in_place { Place::Recv(0) } else { Place::Send(0) }, offset: 0, len }
    }

    /// The first `len` bytes of the one receive buffer.
    pub(crate) fn output(&self, len: usize) -> Span {
        Span { place: Place::Recv(0), offset: 0, len }
    }
}

/// Which ranks share a host.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hosts {
    /// For each rank, an index into `members`.
    pub(crate) of: Vec<u32>,
    pub(crate) members: Vec<Vec<u32>>,
}

impl Hosts {
    /// Groups ranks by any name of their host, given in rank order.
    pub fn new<Name: Eq + std::hash::Hash>(names: impl IntoIterator<Item = Name>) -> Hosts {
        let mut hosts = Hosts { of: Vec::new(), members: Vec::new() };
        let mut seen = rustc_hash::FxHashMap::default();
        for (rank, name) in (0..).zip(names) {
            let host = *seen.entry(name).or_insert_with(|| {
                hosts.members.push(Vec::new());
                hosts.members.len() - 1
            });
            hosts.of.push(host as u32);
            hosts.members[host].push(rank);
        }
        hosts
    }

    /// The number of hosts.
    pub fn count(&self) -> u32 {
        self.members.len() as u32
    }
}

/// The communicator, as one rank sees it.
#[derive(Clone, Copy, Debug)]
pub struct Group<'a> {
    /// The caller's rank in the local group.
    pub rank: u32,
    /// The size of the local group.
    pub size: u32,
    /// The size of the remote group; 0 unless this is an intercommunicator.
    pub remote: u32,
    /// The placement, if the ranks span hosts.
    pub hosts: Option<&'a Hosts>,
}

impl Group<'_> {
    /// An intracommunicator on one host.
    pub fn new(rank: u32, size: u32) -> Group<'static> {
        Group { rank, size, remote: 0, hosts: None }
    }

    pub(crate) fn host_count(&self) -> u32 {
        self.hosts.map_or(1, Hosts::count)
    }
}
