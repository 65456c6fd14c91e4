//! A flat list of blocks: the fields of a struct, or an irregular index list.

use smallvec::SmallVec;

use crate::Result;
use crate::kernel::Script;
use crate::layout::Measures;

/// Contiguous bytes at an offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Run {
    pub offset: isize,
    pub len: usize,
}

/// Blocks in stream order, none of them empty.
#[derive(PartialEq, Eq)]
pub(crate) struct Blocks {
    pub measures: Measures,
    pub shortest: usize,
    pub longest: usize,
    pub disjoint: bool,
    pub offsets: Box<[isize]>,
    /// Where each block begins in the stream, and then the size. `None` when all are `longest` bytes long.
    pub starts: Option<Box<[usize]>>,
    pub script: Option<Script>,
}

impl Blocks {
    /// A list of at most this many blocks is a record: it is moved field by field, and unrolled into longer lists.
    pub const RECORD: usize = 16;

    pub fn new(runs: &[Run]) -> Result<Self> {
        let measures =
            runs.iter().try_fold(Measures::default(), |all, run| all.then(Measures::of_run(run.offset, run.len)?))?;
        let longest = runs.iter().map(|run| run.len).max().unwrap_or(0);
        let shortest = runs.iter().map(|run| run.len).min().unwrap_or(0);
        let starts = (shortest < longest).then(|| {
            let ends = runs.iter().scan(0, |end, run| {
                *end += run.len;
                Some(*end)
            });
            std::iter::once(0).chain(ends).collect()
        });
        let offsets = runs.iter().map(|run| run.offset).collect();
        let mut blocks = Self { measures, shortest, longest, disjoint: false, offsets, starts, script: None };
        blocks.script = Script::of(&blocks);
        blocks.disjoint =
            runs.is_sorted_by(|a, b| a.offset + a.len as isize <= b.offset) || blocks.lie_apart(|len| len);
        Ok(blocks)
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.offsets.len()
    }

    /// Where block `index` begins in the stream; the size for `len()`.
    #[inline]
    pub fn start(&self, index: usize) -> usize {
        self.starts.as_ref().map_or_else(|| index * self.longest, |starts| starts[index])
    }

    #[inline]
    pub fn get(&self, index: usize) -> Run {
        Run { offset: self.offsets[index], len: self.start(index + 1) - self.start(index) }
    }

    pub fn iter(&self) -> impl Iterator<Item = Run> {
        (0..self.len()).map(|index| self.get(index))
    }

    /// The block that holds byte `position` of the stream; `len()` for the size.
    #[inline]
    pub fn holding(&self, position: usize) -> usize {
        match &self.starts {
            None => position / self.longest,
            Some(starts) => starts.partition_point(|&start| start <= position) - 1,
        }
    }

    /// Whether this is a record whose blocks would not meet if each grew to `grown(len)` bytes.
    pub fn lie_apart(&self, grown: impl Fn(usize) -> usize) -> bool {
        self.len() <= Self::RECORD && {
            let mut runs: SmallVec<[Run; Self::RECORD]> = self.iter().collect();
            runs.sort_unstable_by_key(|run| run.offset);
            runs.is_sorted_by(|a, b| grown(a.len) <= b.offset.abs_diff(a.offset))
        }
    }
}
