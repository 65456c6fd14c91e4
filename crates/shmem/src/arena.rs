//! Decides where blocks lie in one segment of the heap. It is deterministic, so every PE decides alike, and it keeps
//! nothing in the heap, where a stray put could damage it.

use std::collections::{BTreeMap, BTreeSet};

/// Blocks begin cache lines, so that no two share one.
pub const GRAIN: usize = 64;

#[derive(Default)]
pub struct Arena {
    /// The length of each block, by its offset.
    blocks: BTreeMap<usize, usize>,
    /// Likewise for the holes, no two of which touch.
    holes: BTreeMap<usize, usize>,
    /// The holes as length and offset.
    by_length: BTreeSet<(usize, usize)>,
}

impl Arena {
    /// `size` is a multiple of the grain.
    pub fn new(size: usize) -> Self {
        let mut arena = Self::default();
        arena.add_hole(0, size);
        arena
    }

    fn add_hole(&mut self, offset: usize, len: usize) {
        if len > 0 {
            self.holes.insert(offset, len);
            self.by_length.insert((len, offset));
        }
    }

    /// Removes the hole at `offset`, if there is one, and gives its length.
    fn take_hole(&mut self, offset: usize) -> usize {
        self.holes.remove(&offset).inspect(|&len| _ = self.by_length.remove(&(len, offset))).unwrap_or(0)
    }

    /// The offset of a new block, in the smallest hole that has room at any alignment.
    pub fn allocate(&mut self, len: usize, alignment: usize) -> Option<usize> {
        let len = len.checked_next_multiple_of(GRAIN)?;
        let aligned = |offset: usize| offset.next_multiple_of(alignment);
        let smallest = |least| self.by_length.range((least, 0)..).next().copied();
        let snug = smallest(len).filter(|&(room, hole)| aligned(hole) - hole <= room - len);
        let (room, hole) = snug.or_else(|| smallest(len.checked_add(alignment.saturating_sub(GRAIN))?))?;
        let offset = aligned(hole);
        self.take_hole(hole);
        self.add_hole(hole, offset - hole);
        self.add_hole(offset + len, hole + room - (offset + len));
        self.blocks.insert(offset, len);
        Some(offset)
    }

    /// The length of the block that begins at `offset`.
    pub fn len_of(&self, offset: usize) -> Option<usize> {
        self.blocks.get(&offset).copied()
    }

    /// Changes the length of a block where it lies, if there is room.
    pub fn resize(&mut self, offset: usize, len: usize) -> bool {
        let end = offset + self.blocks[&offset];
        let room = end - offset + self.holes.get(&end).unwrap_or(&0);
        let Some(len) = len.checked_next_multiple_of(GRAIN).filter(|&len| len <= room) else { return false };
        self.take_hole(end);
        self.add_hole(offset + len, room - len);
        self.blocks.insert(offset, len);
        true
    }

    pub fn free(&mut self, offset: usize) {
        let end = offset + self.blocks.remove(&offset).expect("only a block is freed");
        let before = self.holes.range(..offset).next_back().filter(|&(hole, len)| hole + len == offset);
        let start = before.map_or(offset, |(&hole, _)| hole);
        self.take_hole(start);
        let after = self.take_hole(end);
        self.add_hole(start, end + after - start);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const SIZE: usize = 1 << 16;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn blocks_are_aligned_and_apart_and_all_room_comes_back(
            steps in prop::collection::vec((0..4, 1..5000usize, 3..12u32, any::<usize>()), 1..80)
        ) {
            let (mut arena, mut live) = (Arena::new(SIZE), Vec::<(usize, usize)>::new());
            for (step, len, power, pick) in steps {
                let pick = pick % live.len().max(1);
                match step {
                    0 if !live.is_empty() => arena.free(live.remove(pick).0),
                    1 if !live.is_empty() => live[pick].1 = if arena.resize(live[pick].0, len) { len } else { live[pick].1 },
                    _ => match arena.allocate(len, 1 << power) {
                        Some(offset) => {
                            prop_assert!(offset.is_multiple_of(GRAIN.max(1 << power)));
                            live.push((offset, len));
                        }
                        None => prop_assert!(arena.holes.values().all(|&room| room < len + GRAIN + (1 << power))),
                    },
                }
                live.sort();
                let next = live.iter().skip(1).map(|block| block.0).chain([SIZE]);
                prop_assert!(live.iter().zip(next).all(|(&(offset, len), next)| offset + len <= next));
            }
            live.iter().for_each(|block| arena.free(block.0));
            prop_assert_eq!(arena.allocate(SIZE, GRAIN), Some(0));
        }
    }
}
