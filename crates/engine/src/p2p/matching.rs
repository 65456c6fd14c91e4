//! Matches messages with receives, in the order that MPI demands and in constant time.
//!
//! Most lookups find their partner among the first few entries, and never hash. One that does not moves the entries
//! into a hash index, where each goes once.

use std::collections::VecDeque;
use std::collections::hash_map::Entry as Slot;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::slab::Slab;

/// A queue no longer than this is searched from end to end.
const SHORT: usize = 12;
const NONE: u32 = u32::MAX;

/// An envelope, or a pattern for envelopes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[repr(C)]
pub(crate) struct Key {
    pub context: u64,
    pub source: u32,
    pub tag: u32,
}

impl Key {
    /// The wildcard, for a source or a tag.
    pub const ANY: u32 = u32::MAX;

    #[inline(always)]
    pub fn admits(self, envelope: Self) -> bool {
        self.context == envelope.context
            && (self.source == envelope.source || self.source == Self::ANY)
            && (self.tag == envelope.tag || self.tag == Self::ANY)
    }

    /// One of the four patterns that admit an envelope.
    fn widened(self, way: usize) -> Self {
        let or_any = |wild: bool, value| if wild { Self::ANY } else { value };
        Self { source: or_any(way & 1 != 0, self.source), tag: or_any(way & 2 != 0, self.tag), ..self }
    }
}

impl std::fmt::Display for Key {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let name =
            |what: &str, value| if value == Self::ANY { format!("any {what}") } else { format!("{what} {value}") };
        write!(f, "from {} with {}", name("rank", self.source), name("tag", self.tag))
    }
}

struct Node<const WAYS: usize> {
    key: Key,
    id: u32,
    order: u64,
    /// The neighbours before and after, in each list that holds the node.
    links: [[u32; 2]; WAYS],
}

/// Entries in order of arrival. An indexed one is listed under its key's first `WAYS` widenings.
#[derive(Default)]
struct Queue<const WAYS: usize> {
    /// All younger than the indexed ones.
    recent: VecDeque<(Key, u32)>,
    nodes: Slab<Node<WAYS>>,
    /// The first and the last node of each list.
    lists: FxHashMap<Key, [u32; 2]>,
    indexed: u64,
}

impl<const WAYS: usize> Queue<WAYS> {
    /// The oldest entry: by `look_up` among the indexed ones, else the first recent one that `fits`.
    #[inline(always)]
    fn find(&mut self, fits: impl Fn(Key) -> bool, look_up: impl Fn(&Self) -> Option<u32>, take: bool) -> Option<u32> {
        if self.lists.is_empty() {
            let &(key, id) = self.recent.front()?;
            if fits(key) {
                take.then(|| self.recent.pop_front());
                return Some(id);
            }
        }
        self.search(fits, look_up, take)
    }

    #[inline(never)]
    fn search(
        &mut self,
        fits: impl Fn(Key) -> bool,
        look_up: impl Fn(&Self) -> Option<u32>,
        take: bool,
    ) -> Option<u32> {
        let mut node = if self.lists.is_empty() { None } else { look_up(self) };
        if node.is_none() {
            if let Some(at) = self.recent.iter().take(SHORT).position(|&(key, _)| fits(key)) {
                let (_, id) = self.recent[at];
                take.then(|| self.recent.remove(at));
                return Some(id);
            }
            if self.recent.len() > SHORT {
                self.index_recent();
                node = look_up(self);
            }
        }
        node.map(|node| if take { self.unlink(node) } else { self.nodes[node].id })
    }

    fn index_recent(&mut self) {
        while let Some((key, id)) = self.recent.pop_front() {
            self.indexed += 1;
            let node = self.nodes.insert(Node { key, id, order: self.indexed, links: [[NONE; 2]; WAYS] });
            for way in 0..WAYS {
                let ends = self.lists.entry(key.widened(way)).or_insert([node, NONE]);
                let last = std::mem::replace(&mut ends[1], node);
                if last != NONE {
                    (self.nodes[last].links[way][1], self.nodes[node].links[way][0]) = (node, last);
                }
            }
        }
    }

    fn unlink(&mut self, node: u32) -> u32 {
        let Node { key, id, links, .. } = self.nodes.remove(node);
        for (way, neighbours) in links.into_iter().enumerate() {
            let Slot::Occupied(mut ends) = self.lists.entry(key.widened(way)) else { unreachable!("a node is listed") };
            if neighbours == [NONE; 2] {
                ends.remove();
                continue;
            }
            for side in 0..2 {
                match neighbours[side] {
                    NONE => ends.get_mut()[side] = neighbours[1 - side],
                    neighbour => self.nodes[neighbour].links[way][1 - side] = neighbours[1 - side],
                }
            }
        }
        id
    }

    /// Removes the entry with exactly this key that is `wanted`. The oldest and the newest are found at once.
    fn withdraw(&mut self, key: Key, wanted: impl Fn(u32) -> bool) -> Option<u32> {
        self.index_recent();
        let ends = *self.lists.get(&key)?;
        let inwards = |side: usize| {
            let nodes = &self.nodes;
            std::iter::successors(Some(ends[side]), move |&node| {
                Some(nodes[node].links[0][1 - side]).filter(|&next| next != NONE)
            })
        };
        let node = inwards(0).zip(inwards(1)).flat_map(<[u32; 2]>::from).find(|&node| wanted(self.nodes[node].id))?;
        Some(self.unlink(node))
    }
}

/// Receives that wait for a message.
#[derive(Default)]
pub(crate) struct Posted(Queue<1>);

impl Posted {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.0.recent.is_empty() && self.0.lists.is_empty()
    }

    #[inline(always)]
    pub fn push(&mut self, pattern: Key, id: u32) {
        self.0.recent.push_back((pattern, id));
    }

    /// Removes the oldest receive that admits the envelope.
    #[inline(always)]
    pub fn take(&mut self, envelope: Key) -> Option<u32> {
        let look_up = |queue: &Queue<1>| {
            let firsts = (0..4).filter_map(|way| Some(queue.lists.get(&envelope.widened(way))?[0]));
            firsts.min_by_key(|&node| queue.nodes[node].order)
        };
        self.0.find(|pattern| pattern.admits(envelope), look_up, true)
    }

    pub fn withdraw(&mut self, pattern: Key, id: u32) {
        self.0.withdraw(pattern, |other| other == id);
    }
}

/// Messages that wait for a receive.
#[derive(Default)]
pub(crate) struct Unexpected(Queue<4>);

impl Unexpected {
    #[inline]
    pub fn push(&mut self, envelope: Key, id: u32) {
        self.0.recent.push_back((envelope, id));
    }

    /// The oldest message that the pattern admits, which is removed if `take`.
    #[inline(always)]
    pub fn find(&mut self, pattern: Key, take: bool) -> Option<u32> {
        self.0.find(|envelope| pattern.admits(envelope), |queue| Some(queue.lists.get(&pattern)?[0]), take)
    }

    pub fn withdraw(&mut self, envelope: Key, wanted: impl Fn(u32) -> bool) -> Option<u32> {
        self.0.withdraw(envelope, wanted)
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn both_queues_match_as_plain_lists_do(events in vec((0..10u8, 0..2u64, 0..3u32, 0..5u32, 0..4usize, any::<usize>()), 0..600)) {
            let (mut posted, mut unexpected) = (Posted::default(), Unexpected::default());
            let (mut patterns, mut envelopes) = (Vec::<(Key, u32)>::new(), Vec::<(Key, u32)>::new());
            for (id, (event, context, source, tag, way, pick)) in (0..).zip(events) {
                let envelope = Key { context, source, tag };
                let pattern = envelope.widened(way);
                match event {
                    0..5 => {
                        posted.push(pattern, id);
                        patterns.push((pattern, id));
                        unexpected.push(envelope, id);
                        envelopes.push((envelope, id));
                    }
                    5..9 => {
                        let first = patterns.iter().position(|(pattern, _)| pattern.admits(envelope));
                        assert_eq!(posted.take(envelope), first.map(|at| patterns.remove(at).1));
                        let first = envelopes.iter().position(|&(envelope, _)| pattern.admits(envelope));
                        assert_eq!(unexpected.find(pattern, false), first.map(|at| envelopes[at].1));
                        assert_eq!(unexpected.find(pattern, true), first.map(|at| envelopes.remove(at).1));
                    }
                    _ if !patterns.is_empty() && !envelopes.is_empty() => {
                        let (pattern, id) = patterns.remove(pick % patterns.len());
                        posted.withdraw(pattern, id);
                        let (envelope, id) = envelopes.remove(pick % envelopes.len());
                        assert_eq!(unexpected.withdraw(envelope, |other| other == id), Some(id));
                    }
                    _ => {}
                }
            }
        }
    }
}
