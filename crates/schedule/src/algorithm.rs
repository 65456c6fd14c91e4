//! The algorithms by name, and which of them may serve a call.

use crate::{Call, Group, Kind};

named! {
    /// A way to carry out a collective.
    Algorithm {
        Flat "flat" "Every rank sends straight to every rank that needs its data, in one round.",
        Linear "linear" "One rank deals with all the others.",
        Binomial "binomial" "A tree of radix 2.",
        Knomial "knomial" "A tree of radix 4.",
        Doubling "doubling" "Recursive doubling.",
        Halving "halving" "A reduce-scatter by recursive halving, then the pieces are collected.",
        Direct "direct" "A flat reduce-scatter, then a flat allgather.",
        Fan "fan" "A scan in which the last rank of each subtree sends its total to all of the next.",
        Ring "ring" "Blocks travel round a ring.",
        Bruck "bruck" "Each round doubles the distance round a ring; for a barrier, dissemination.",
        Pairwise "pairwise" "One exchange a round.",
        Pipeline "pipeline" "Segments follow each other down a chain, or up a binomial tree for a reduce.",
        TwoLevel "two_level" "Within each host, and among one leader from each.",
    }
}

/// Algorithms that make a rank hold other ranks' data are refused when all blocks together exceed this many bytes.
const HELD_LIMIT: usize = 512 << 10;

impl Algorithm {
    /// The algorithms that exist for `kind` on an intracommunicator.
    pub fn for_kind(kind: Kind) -> &'static [Algorithm] {
        use Algorithm::*;
        match kind {
            Kind::Barrier => &[Flat, Linear, Bruck, Binomial, Knomial, TwoLevel],
            Kind::Bcast => &[Linear, Binomial, Knomial, Pipeline, Ring, TwoLevel],
            Kind::Gather | Kind::Scatter => &[Linear, Binomial, Knomial],
            Kind::Gatherv | Kind::Scatterv => &[Linear],
            Kind::Allgather => &[Flat, Linear, Doubling, Bruck, Ring, TwoLevel],
            Kind::Allgatherv => &[Flat, Linear, Bruck, Ring],
            Kind::Alltoall => &[Flat, Pairwise, Bruck],
            Kind::Alltoallv => &[Flat, Pairwise],
            Kind::Reduce => &[Linear, Binomial, Knomial, Pipeline, Halving, TwoLevel],
            Kind::Allreduce => &[Doubling, Flat, Linear, Binomial, Knomial, Halving, Direct, Ring, TwoLevel],
            Kind::ReduceScatter => &[Flat, Linear, Binomial, Halving, Pairwise],
            Kind::Scan => &[Fan, Flat, Doubling, Pipeline],
            Kind::Exscan => &[Doubling, Flat, Pipeline],
            Kind::NeighbourAllgather | Kind::NeighbourAlltoall => &[Flat],
        }
    }

    /// Whether this algorithm can serve `call`. All ranks of a correct program get the same answer.
    ///
    /// An intercommunicator has one way for each operation, which goes by the name `Linear`.
    pub fn serves(self, call: &Call, group: &Group) -> bool {
        use Algorithm::*;
        if group.remote > 0 {
            return self == Linear;
        }
        let small = call.common_bytes(group).saturating_mul(group.size as usize) <= HELD_LIMIT;
        Algorithm::for_kind(call.kind).contains(&self)
            && match (call.kind, self) {
                (Kind::Reduce, TwoLevel) if !call.any_order => false,
                (_, TwoLevel) => group.host_count() > 1,
                (Kind::Gather | Kind::Scatter, Binomial | Knomial)
                | (Kind::Allgatherv | Kind::Alltoall, Bruck)
                | (Kind::Allgatherv, Linear)
                | (Kind::Allreduce | Kind::Scan | Kind::Exscan, Flat) => small,
                (Kind::Alltoall, Flat) => small || !call.in_place,
                (Kind::Alltoallv, Flat) => !call.in_place,
                (Kind::Allgather, Doubling) => group.size.is_power_of_two(),
                (Kind::Allreduce, Ring) | (Kind::ReduceScatter, Pairwise) | (Kind::Scan | Kind::Exscan, Pipeline) => {
                    call.any_order
                }
                _ => true,
            }
    }

    /// The radix of the tree that this algorithm builds over `size` ranks: always a power of two.
    pub(crate) fn radix(self, size: u32) -> u32 {
        match self {
            Algorithm::Linear => size.next_power_of_two().max(2),
            Algorithm::Knomial => 4,
            _ => 2,
        }
    }
}
