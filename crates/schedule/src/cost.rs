//! Estimates what each algorithm costs, to pick a default. All ranks compute the same numbers.

use crate::builder::SEGMENT;
use crate::{Algorithm, Call, Group, Kind};

// Nanoseconds. Only their ratios matter.
/// A message's flight between two running ranks of one host.
const LATENCY: f64 = 250.0;
/// The same across the network.
const NETWORK_LATENCY: f64 = 10_000.0;
/// A core passing from one rank to another.
const SWITCH: f64 = 1_000.0;
/// How much dearer a message is for a rank that has just got its core back, with cold caches.
const COLD: f64 = 2.5;
/// Sending or receiving a message.
const OVERHEAD: f64 = 45.0;
/// Sending, receiving or copying a byte.
const BYTE: f64 = 0.07;
/// How much longer it takes to combine a byte, which matters where one rank does that for the others.
const COMBINING: f64 = 1.2;
/// What the network adds to each byte.
const NETWORK_BYTE: f64 = 0.4;

/// The work of an algorithm. A message counts at both of its ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Work {
    /// The longest chain of messages in which each waits for the one before: at most this, for data short of a pass.
    pub rounds: u32,
    /// Sends and receives on the longest path.
    pub path_messages: f64,
    /// Bytes sent, received or combined on the longest path.
    pub path_bytes: f64,
    /// Sends and receives of all ranks.
    pub messages: f64,
    /// Bytes sent, received or combined by all ranks.
    pub bytes: f64,
}

impl Work {
    /// Every one of `ranks` does the same.
    fn even(ranks: f64, rounds: u32, messages: f64, bytes: f64) -> Work {
        Work { rounds, path_messages: messages, path_bytes: bytes, messages: messages * ranks, bytes: bytes * ranks }
    }

    fn then(self, next: Work) -> Work {
        Work {
            rounds: self.rounds + next.rounds,
            path_messages: self.path_messages + next.path_messages,
            path_bytes: self.path_bytes + next.path_bytes,
            messages: self.messages + next.messages,
            bytes: self.bytes + next.bytes,
        }
    }

    /// The work of `algorithm` on one level of `size` ranks, with blocks of `bytes` bytes.
    pub fn of(kind: Kind, algorithm: Algorithm, size: u32, bytes: usize) -> Work {
        use Algorithm::*;
        let (p, n) = (f64::from(size), bytes as f64);
        let (others, log) = (p - 1.0, size.next_power_of_two().ilog2());
        let (levels, uneven) = (f64::from(log), !size.is_power_of_two());
        let even = |rounds, messages, bytes| Work::even(p, rounds, messages, bytes);
        if size == 1 {
            return even(0, 0.0, n);
        }
        let radix = algorithm.radix(size);
        let depth = log.div_ceil(radix.ilog2());
        let fanout = f64::from((radix - 1) * (depth - 1) + (size - 1) / radix.pow(depth - 1));
        let tree = |n: f64| Work {
            rounds: depth,
            path_messages: fanout + f64::from(depth),
            path_bytes: fanout * n,
            messages: 2.0 * others,
            bytes: 2.0 * others * n,
        };
        // A wide node cannot combine everything as it arrives, and goes over about half of it again.
        let folding = |n: f64| {
            let again = if radix > 2 && size > 2 { 1.4 } else { 1.0 };
            Work { path_bytes: fanout * n * again * COMBINING, bytes: others * n * (1.0 + again), ..tree(n) }
        };
        let blocks = |n: f64| Work {
            path_bytes: p * n + f64::from(depth - 1) * p * n / 2.0,
            bytes: (others + f64::from(depth - 1) * p / 2.0) * 2.0 * n,
            ..tree(n)
        };
        let segments = bytes.div_ceil(SEGMENT).max(1) as f64;
        let piped = |rounds: u32, per_segment: f64| {
            let steps = segments * per_segment + f64::from(rounds - 1);
            let (path_messages, path_bytes) = (2.0 * steps, steps * n / segments);
            Work { rounds, path_messages, path_bytes, messages: 2.0 * others * segments, bytes: 2.0 * others * n }
        };
        // Operands that wait in scratch space are gone over twice.
        let staged = if size > 2 { 3.0 } else { 2.0 };
        let halving = |n: f64| {
            let half = even(log, 2.0 * levels, 2.0 * n * others / p);
            if uneven { Work { rounds: log + size.count_ones() - 2, path_bytes: 3.0 * n, ..half } } else { half }
        };
        match (kind, algorithm) {
            (Kind::Barrier, Flat) => even(1, 2.0 * others, 0.0),
            (Kind::Barrier, Bruck) => even(log, 2.0 * levels, 0.0),
            (Kind::Barrier, _) => tree(0.0).then(tree(0.0)),
            (Kind::Bcast, Pipeline) => piped(size - 1, others.min(2.0)),
            (Kind::Bcast, Ring) => {
                let ring = Work::even(others, size - 1, 2.0 * others, n * (2.0 - 1.0 / others));
                ring.then(Work::even(1.0, 0, others, n))
            }
            (Kind::Bcast, _) => tree(n),
            (Kind::Gather | Kind::Gatherv | Kind::Scatter | Kind::Scatterv, _) => blocks(n),
            (Kind::Allgather, Linear) => blocks(n).then(tree(p * n)),
            (Kind::Allgatherv, Linear) => blocks(n).then(tree(p * n)).then(even(0, 0.0, p * n)),
            (Kind::Allgatherv, Bruck) => even(log, 3.0 * levels + p / 4.0, 3.0 * p * n),
            (Kind::Allgather, Bruck) => even(log, 3.0 * levels, 2.0 * others * n),
            (Kind::Allgather, Doubling) => even(log, 2.0 * levels, 2.0 * others * n),
            (Kind::Alltoall, Bruck) => even(log, (2.0 + p / 8.0) * levels + p / 4.0, (1.5 * levels + 1.0) * p * n),
            (Kind::Reduce, Pipeline) => {
                Work { path_bytes: piped(log, levels).path_bytes * COMBINING, ..piped(log, levels) }
            }
            (Kind::Reduce, Halving) => halving(n).then(Work::of(Kind::Gather, Linear, size, bytes / size as usize)),
            (Kind::Reduce, _) => folding(n),
            (Kind::Allreduce, Flat) => even(1, 2.0 * others, staged * others * n),
            (Kind::Allreduce, Doubling) => {
                let spreading = if uneven && size > 8 { log } else { 0 };
                even(log + spreading, 2.0 * levels + f64::from(u8::from(uneven)), (1.0 + COMBINING) * levels * n)
            }
            (Kind::Allreduce, Halving) => halving(n).then(halving(n)),
            (Kind::Allreduce, Direct) => even(2, 4.0 * others, (staged + 2.0) * n * others / p),
            (Kind::Allreduce, Ring) => even(2 * (size - 1), 4.0 * others, 4.0 * n * others / p),
            (Kind::Allreduce, _) => folding(n).then(tree(n)),
            (Kind::ReduceScatter, Flat) => even(1, 2.0 * others, staged * others * n),
            (Kind::ReduceScatter, Halving) => halving(p * n).then(even(1, 2.0, 2.0 * n)),
            (Kind::ReduceScatter, Linear | Binomial) => {
                folding(p * n).then(Work::of(Kind::Scatter, Linear, size, bytes))
            }
            (Kind::Scan | Kind::Exscan, Flat) => {
                Work { path_bytes: (staged - 1.0) * others * n, ..even(1, others, staged * others * n / 2.0) }
            }
            (Kind::Scan | Kind::Exscan, Pipeline) => piped(size - 1, others.min(2.0)),
            (Kind::Scan, Fan) => {
                Work { path_messages: others, path_bytes: others * n, ..even(log, levels, levels * n) }
            }
            (Kind::Scan | Kind::Exscan, _) => even(log, 2.0 * levels - 1.0, (3.5 * levels - 2.5) * n),
            (_, Ring | Pairwise) => even(size - 1, 2.0 * others, 2.0 * others * n),
            _ => even(1, 2.0 * others, 2.0 * others * n),
        }
    }

    fn nanoseconds(&self, ranks: u32, ranks_per_core: u32, across_hosts: bool) -> f64 {
        let (mut round, byte) = if across_hosts { (NETWORK_LATENCY, BYTE + NETWORK_BYTE) } else { (LATENCY, BYTE) };
        let mut overhead = OVERHEAD;
        if ranks_per_core > 1 {
            overhead *= COLD;
            // A message waits until its receiver's turn on a core comes round.
            round += SWITCH * f64::from(ranks_per_core);
        }
        let cores = f64::from(ranks.div_ceil(ranks_per_core.max(1)));
        let path = self.path_messages * overhead + self.path_bytes * byte;
        let shared = (self.messages * overhead + self.bytes * byte) / cores;
        // Neither bound is ever met in full while the other is near.
        f64::from(self.rounds) * round + path.max(shared) + 0.1 * path.min(shared)
    }
}

/// The estimated time in nanoseconds. `ranks_per_core` is rounded up, and must be the same on all ranks.
pub fn estimate(call: &Call, group: &Group, algorithm: Algorithm, ranks_per_core: u32) -> f64 {
    let (bytes, hosts) = (call.common_bytes(group), group.host_count());
    if algorithm != Algorithm::TwoLevel {
        return Work::of(call.kind, algorithm, group.size, bytes).nanoseconds(group.size, ranks_per_core, hosts > 1);
    }
    let local = group.size.div_ceil(hosts);
    let (within, between, bytes_between) = match call.kind {
        Kind::Barrier => (Algorithm::Knomial, Algorithm::Bruck, 0),
        Kind::Allgather => (Algorithm::Linear, Algorithm::Ring, bytes * local as usize),
        Kind::Allreduce if call.any_order => (Algorithm::Knomial, Algorithm::Doubling, bytes),
        _ => (Algorithm::Knomial, Algorithm::Binomial, bytes),
    };
    Work::of(call.kind, within, local, bytes).nanoseconds(local, ranks_per_core, false)
        + Work::of(call.kind, between, hosts, bytes_between).nanoseconds(hosts, 1, true)
}

/// The algorithms that serve a checked `call`, with their estimates, cheapest first. Never empty.
///
/// Of algorithms that come to the same thing on so few ranks, only one is listed.
pub fn ranked(call: &Call, group: &Group, ranks_per_core: u32) -> Vec<(Algorithm, f64)> {
    if group.remote > 0 {
        return vec![(Algorithm::Linear, 0.0)];
    }
    let repeats = |algorithm| repeats_another(call, group.size, algorithm);
    let serving = Algorithm::for_kind(call.kind).iter().filter(|&&a| a.serves(call, group) && !repeats(a));
    let mut ranked: Vec<_> = serving.map(|&a| (a, estimate(call, group, a, ranks_per_core))).collect();
    ranked.sort_by(|one, other| one.1.total_cmp(&other.1));
    ranked
}

fn repeats_another(call: &Call, size: u32, algorithm: Algorithm) -> bool {
    use Algorithm::*;
    match (call.kind, algorithm) {
        (_, Knomial) => size <= 4,
        (Kind::Reduce, Pipeline) => size <= 2 || call.send.size(0) <= SEGMENT,
        (Kind::Bcast, Pipeline) => size <= 2,
        (_, Binomial | Bruck | Ring | Direct)
        | (Kind::Allgather | Kind::Scan, Doubling)
        | (Kind::Allgatherv, Linear)
        | (Kind::Allreduce | Kind::Scan | Kind::Exscan, Flat) => size <= 2,
        (_, Pairwise) => size <= 2 && !call.in_place,
        _ => false,
    }
}
