//! Groups: ordered sets of peers.

use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

use crate::PeerId;

/// An ordered set of peers. Clones share their memory, and consecutive peers need none.
#[derive(Clone, Debug)]
pub struct Group {
    size: u32,
    /// The peer of rank 0, if there is no list.
    first: u32,
    list: Option<Arc<List>>,
}

#[derive(Debug)]
struct List {
    peers: Box<[PeerId]>,
    /// The inverse of `peers`, which many groups never need.
    ranks: OnceLock<FxHashMap<PeerId, u32>>,
}

/// How alike two groups are, from most to least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    /// The same members in the same order.
    Identical,
    /// The same members in another order.
    Similar,
    /// Other members.
    Unequal,
}

impl Group {
    /// The group without members.
    pub const EMPTY: Self = Self::range(PeerId(0), 0);

    /// The `len` consecutive peers from `first`.
    pub const fn range(first: PeerId, len: u32) -> Self {
        Self { size: len, first: first.0, list: None }
    }

    /// The group of these peers, which are distinct.
    pub fn from_peers(peers: Vec<PeerId>) -> Self {
        let size = u32::try_from(peers.len()).expect("distinct peers are fewer than 2^32");
        let first = peers.first().map_or(0, |peer| peer.0);
        let consecutive = peers.iter().zip(u64::from(first)..).all(|(peer, next)| u64::from(peer.0) == next);
        let list = (!consecutive).then(|| Arc::new(List { peers: peers.into(), ranks: OnceLock::new() }));
        Self { size, first, list }
    }

    /// How many members it has.
    #[inline]
    pub fn size(&self) -> u32 {
        self.size
    }

    /// The member with this rank, which is below the size.
    #[inline]
    pub fn peer(&self, rank: u32) -> PeerId {
        debug_assert!(rank < self.size);
        match &self.list {
            None => PeerId(self.first + rank),
            Some(list) => list.peers[rank as usize],
        }
    }

    /// The rank of a peer, if it is a member.
    #[inline]
    pub fn rank_of(&self, peer: PeerId) -> Option<u32> {
        match &self.list {
            None => peer.0.checked_sub(self.first).filter(|&rank| rank < self.size),
            Some(list) => list.ranks.get_or_init(|| list.peers.iter().copied().zip(0..).collect()).get(&peer).copied(),
        }
    }

    /// Whether a peer is a member.
    pub fn contains(&self, peer: PeerId) -> bool {
        self.rank_of(peer).is_some()
    }

    /// The members in order of rank.
    pub fn peers(&self) -> impl ExactSizeIterator<Item = PeerId> + Clone + '_ {
        (0..self.size).map(|rank| self.peer(rank))
    }

    /// The members with these ranks, which are distinct and below the size, in that order.
    pub fn include(&self, ranks: impl IntoIterator<Item = u32>) -> Self {
        ranks.into_iter().map(|rank| self.peer(rank)).collect()
    }

    /// Its members, then those of `other` that it lacks.
    pub fn union(&self, other: &Self) -> Self {
        self.peers().chain(other.peers().filter(|&peer| !self.contains(peer))).collect()
    }

    /// Its members that are in `other`.
    pub fn intersection(&self, other: &Self) -> Self {
        self.peers().filter(|&peer| other.contains(peer)).collect()
    }

    /// Its members that are not in `other`.
    pub fn difference(&self, other: &Self) -> Self {
        self.peers().filter(|&peer| !other.contains(peer)).collect()
    }

    /// Whether all its members are in `other`.
    pub fn is_subset(&self, other: &Self) -> bool {
        self.peers().all(|peer| other.contains(peer))
    }

    /// How alike it and `other` are.
    pub fn compare(&self, other: &Self) -> Likeness {
        if self.peers().eq(other.peers()) {
            Likeness::Identical
        } else if self.size == other.size && self.is_subset(other) {
            Likeness::Similar
        } else {
            Likeness::Unequal
        }
    }
}

impl FromIterator<PeerId> for Group {
    fn from_iter<I: IntoIterator<Item = PeerId>>(peers: I) -> Self {
        Self::from_peers(peers.into_iter().collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn group(peers: &[u32]) -> Group {
        peers.iter().copied().map(PeerId).collect()
    }

    fn members(group: &Group) -> Vec<u32> {
        group.peers().map(|peer| peer.0).collect()
    }

    #[test]
    fn consecutive_peers_need_no_list() {
        assert!(group(&[4, 5, 6]).list.is_none() && group(&[]).list.is_none());
        assert!(group(&[4, 6]).list.is_some());
    }

    #[test]
    fn rank_of_inverts_peer() {
        for group in [group(&[4, 5, 6]), group(&[6, 4, 5])] {
            assert!((0..3).all(|rank| group.rank_of(group.peer(rank)) == Some(rank)));
            assert_eq!((group.rank_of(PeerId(3)), group.rank_of(PeerId(7))), (None, None));
        }
    }

    #[test]
    fn set_operations_keep_the_order_of_the_first_group() {
        let (left, right) = (group(&[5, 1, 3]), group(&[0, 1, 2, 3]));
        assert_eq!(members(&left.union(&right)), [5, 1, 3, 0, 2]);
        assert_eq!(members(&left.intersection(&right)), [1, 3]);
        assert_eq!(members(&right.difference(&left)), [0, 2]);
        assert_eq!(left.compare(&left.include([0, 1, 2])), Likeness::Identical);
        assert_eq!(left.compare(&left.include([2, 0, 1])), Likeness::Similar);
        assert_eq!(left.compare(&group(&[5, 1, 2])), Likeness::Unequal);
    }
}
