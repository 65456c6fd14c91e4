//! Turns a call and an algorithm into one rank's schedule.
//!
//! Unless a call allows any order, every algorithm brackets a reduction alike: ranks `0..n` are split at the largest
//! power of two below `n`, and so on within both parts. A scan gives rank `r` that same tree over `0..=r`.

mod allgather;
mod allreduce;
mod alltoall;
mod barrier;
mod bcast;
mod fold;
mod gather;
mod halving;
mod inter;
mod neighbour;
mod reduce;
mod reduce_scatter;
mod scan;
mod tree;
mod two_level;

use crate::builder::{Builder, Team};
use crate::{Algorithm, Blocks, Call, Group, Kind, Root, Schedule, Synchrony};

/// Why a call has no schedule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// See [`Algorithm::serves`].
    #[error("the {0} algorithm cannot serve this {1}")]
    Algorithm(Algorithm, Kind),
    /// The root is outside the communicator, or of the wrong sort for it.
    #[error("{0:?} is not a valid root for this communicator")]
    Root(Root),
    /// Scans and the neighbourhood forms need an intracommunicator.
    #[error("{0} is not defined on an intercommunicator")]
    Intercommunicator(Kind),
    /// Only an intracommunicator can work in place.
    #[error("an operation on an intercommunicator cannot be in place")]
    InPlace,
    /// A list of sizes is shorter than the number of peers.
    #[error("{given} block sizes were given for {needed} peers")]
    Blocks {
        /// The length of the list.
        given: usize,
        /// The number of peers.
        needed: usize,
    },
}

impl Call<'_> {
    /// Checks what can be checked without the other ranks. Choosing an algorithm needs a call that passes.
    pub fn check(&self, group: &Group) -> Result<(), Refusal> {
        let inter = group.remote > 0;
        let peers = if inter { group.remote } else { group.size };
        match self.root {
            _ if !self.kind.is_rooted() => {}
            Root::Rank(root) if root < peers => {}
            Root::Here | Root::Beside if inter => {}
            root => return Err(Refusal::Root(root)),
        }
        let at_root = self.root == if inter { Root::Here } else { Root::Rank(group.rank) };
        let Call { neighbours, kind, .. } = *self;
        let (sends, receives) = match kind {
            Kind::Scan | Kind::Exscan | Kind::NeighbourAllgather | Kind::NeighbourAlltoall if inter => {
                return Err(Refusal::Intercommunicator(kind));
            }
            _ if inter && self.in_place => return Err(Refusal::InPlace),
            Kind::Gather | Kind::Gatherv if at_root => (1, peers as usize),
            Kind::Scatter | Kind::Scatterv if at_root => (peers as usize, 1),
            Kind::Allgather | Kind::Allgatherv => (1, peers as usize),
            Kind::Alltoall | Kind::Alltoallv => (peers as usize, peers as usize),
            Kind::ReduceScatter => (1, group.size as usize),
            Kind::NeighbourAllgather => (1, neighbours.sources.len()),
            Kind::NeighbourAlltoall => (neighbours.destinations.len(), neighbours.sources.len()),
            _ => (1, 1),
        };
        for (blocks, needed) in [(self.send, sends), (self.recv, receives)] {
            if let Blocks::Each(lens) = blocks
                && lens.len() < needed
            {
                return Err(Refusal::Blocks { given: lens.len(), needed });
            }
        }
        Ok(())
    }
}

/// The schedule of `group.rank` for `call`. All ranks must use the same algorithm.
pub fn build(call: &Call, group: &Group, algorithm: Algorithm) -> Result<Schedule, Refusal> {
    call.check(group)?;
    if !algorithm.serves(call, group) {
        return Err(Refusal::Algorithm(algorithm, call.kind));
    }
    let mut b = Builder::default();
    // Messages touch a rank's data only while it is in the call, which is all that the weaker flags ask.
    let fence = |b: &mut Builder, synchrony| {
        if synchrony == Synchrony::AllSync && call.kind != Kind::Barrier {
            let plain = if group.remote > 0 { Algorithm::Linear } else { Algorithm::Bruck };
            operation(b, &Call::new(Kind::Barrier, 0), group, plain);
        }
    };
    fence(&mut b, call.flags.entry);
    operation(&mut b, call, group, algorithm);
    fence(&mut b, call.flags.exit);
    Ok(b.finish())
}

fn operation(b: &mut Builder, call: &Call, group: &Group, algorithm: Algorithm) {
    let team = Team::range(group.rank, group.size, group.remote);
    let root = if let Root::Rank(root) = call.root { root } else { 0 };
    b.scope(|b| match (call.kind, group.hosts) {
        _ if group.remote > 0 => inter::build(b, call, team, group.remote),
        (_, Some(hosts)) if algorithm == Algorithm::TwoLevel => two_level::build(b, call, team, hosts, root),
        (Kind::Barrier, _) => barrier::build(b, team, algorithm),
        (Kind::Bcast, _) => bcast::build(b, call, team, root, algorithm),
        (Kind::Gather | Kind::Gatherv, _) => gather::gather(b, call, team, root, algorithm),
        (Kind::Scatter | Kind::Scatterv, _) => gather::scatter(b, call, team, root, algorithm),
        (Kind::Allgather | Kind::Allgatherv, _) => allgather::build(b, call, team, algorithm),
        (Kind::Alltoall | Kind::Alltoallv, _) => alltoall::build(b, call, team, algorithm),
        (Kind::Reduce, _) => reduce::build(b, call, team, root, algorithm),
        (Kind::Allreduce, _) => allreduce::build(b, call, team, algorithm),
        (Kind::ReduceScatter, _) => reduce_scatter::build(b, call, team, algorithm),
        (Kind::Scan | Kind::Exscan, _) => scan::build(b, call, team, algorithm),
        (Kind::NeighbourAllgather | Kind::NeighbourAlltoall, _) => neighbour::build(b, call, group.rank),
    });
}
