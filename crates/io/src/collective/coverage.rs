//! Finds which bytes of a window some rank has named, with a bit for each.
//!
//! Counting the bytes would not do: ranks may overlap in one place and leave a hole in another.

use std::ops::Range;

use striate_engine::Result;
use striate_layout::{Layout, Row};

use crate::scratch::no_room;

const BITS: usize = u64::BITS as usize;

#[derive(Default)]
pub struct Coverage {
    words: Vec<u64>,
}

/// A word with the bits `range` set, which is not empty.
fn mask(range: Range<usize>) -> u64 {
    u64::MAX >> (BITS - range.len()) << range.start
}

impl Coverage {
    /// Makes room for a span of so many bytes.
    pub fn reserve(&mut self, span: usize) -> Result {
        self.words.clear();
        self.words.try_reserve(span.div_ceil(BITS)).map_err(|_| no_room(span / 8))
    }

    /// Begins anew with these bytes of the file, and notes those that the layouts name. Each layout ascends.
    pub fn reset<'a>(&mut self, bytes: Range<u64>, layouts: impl Iterator<Item = &'a Layout>) {
        self.words.clear();
        self.words.resize(((bytes.end - bytes.start) as usize).div_ceil(BITS), 0);
        layouts.for_each(|layout| self.add(layout, bytes.start as isize));
    }

    fn add(&mut self, layout: &Layout, base: isize) {
        layout.for_each_row(|Row { at, len, count, stride }| {
            let (start, stride) = ((at - base) as usize, stride as usize);
            if count > 2 && stride <= BITS {
                return self.add_fine(start, len, count, stride);
            }
            for start in (0..count).map(|turn| start + turn * stride) {
                self.set(start..start + len, || u64::MAX);
            }
        });
    }

    /// Takes a word at a time, so that the time does not grow as the runs shrink.
    fn add_fine(&mut self, start: usize, len: usize, count: usize, stride: usize) {
        let pattern = (0..2 * BITS).step_by(stride).fold(0, |pattern, at| pattern | u128::from(mask(0..len)) << at);
        let (mut phase, step) = ((stride - start % BITS % stride) % stride, BITS % stride);
        self.set(start..start + (count - 1) * stride + len, || {
            let word = (pattern >> phase) as u64;
            phase += step;
            phase -= if phase >= stride { stride } else { 0 };
            word
        });
    }

    /// Sets those bits of `range` that `pattern` has in each word in turn.
    #[inline(always)]
    fn set(&mut self, range: Range<usize>, mut pattern: impl FnMut() -> u64) {
        let (first, last) = (range.start % BITS, (range.end - 1) % BITS + 1);
        match &mut self.words[range.start / BITS..range.end.div_ceil(BITS)] {
            [] => {}
            [only] => *only |= pattern() & mask(first..last),
            [head, middle @ .., tail] => {
                *head |= pattern() & mask(first..BITS);
                middle.iter_mut().for_each(|word| *word |= pattern());
                *tail |= pattern() & mask(0..last);
            }
        }
    }

    /// The first bit from `from` on that is `set`, or else the end of the words.
    fn find(&self, from: usize, set: bool) -> usize {
        let (flip, index) = (if set { 0 } else { u64::MAX }, from / BITS);
        let Some((head, rest)) = self.words[index..].split_first() else { return from };
        let (index, word) = match (head ^ flip) & mask(from % BITS..BITS) {
            0 => match rest.iter().position(|&word| word != flip) {
                Some(at) => (index + 1 + at, rest[at] ^ flip),
                None => return self.words.len() * BITS,
            },
            word => (index, word),
        };
        index * BITS + word.trailing_zeros() as usize
    }

    /// The longest stretches of named bytes, in order, counted from the window's first.
    pub fn stretches(&self) -> impl Iterator<Item = Range<usize>> {
        let after = |from| {
            let start = self.find(from, true);
            Some(start..self.find(start, false)).filter(|stretch| !stretch.is_empty())
        };
        std::iter::successors(after(0), move |stretch| after(stretch.end))
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn the_stretches_are_the_bytes_that_any_layout_names(
            rows in vec((0..200usize, 1..70usize, 1..70usize, 1..40usize), 0..5),
        ) {
            let (mut coverage, mut named, mut layouts) = (Coverage::default(), vec![false; 6000], Vec::new());
            for (start, len, gap, count) in rows {
                let row = Layout::run(len).unwrap().repeated(count, (len + gap) as isize).unwrap();
                layouts.push(row.shifted(1000 + start as isize).unwrap());
                (0..count).for_each(|turn| named[start + turn * (len + gap)..][..len].fill(true));
            }
            coverage.reset(1000..7000, layouts.iter());
            let stretches: Vec<_> = coverage.stretches().collect();
            prop_assert!(stretches.is_sorted_by(|a, b| a.end < b.start));
            prop_assert!(stretches.into_iter().flatten().eq((0..named.len()).filter(|&at| named[at])));
        }
    }
}
