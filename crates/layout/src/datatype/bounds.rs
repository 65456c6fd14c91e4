//! The lower and upper bounds of a datatype, by the rules of the MPI standard.

use crate::{Result, narrow};

/// Ordered by precedence: a marker, which resizing sets, outranks any data in every type built from it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Source {
    #[default]
    Nothing,
    Data,
    Marker,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Bounds {
    pub lower: (Source, isize),
    pub upper: (Source, isize),
}

impl Bounds {
    pub fn new(source: Source, lb: isize, ub: isize) -> Self {
        Self { lower: (source, lb), upper: (source, ub) }
    }

    #[inline]
    pub fn lb(self) -> isize {
        self.lower.1
    }

    #[inline]
    pub fn ub(self) -> isize {
        self.upper.1
    }

    /// The bounds of `count` copies, `stride` apart, the first of them at `shift`.
    pub fn placed(self, shift: isize, count: usize, stride: isize) -> Result<Self> {
        if count == 0 || self.lower.0 == Source::Nothing {
            return Ok(Self::default());
        }
        let reach = narrow((count as i128 - 1) * stride as i128)? as i128;
        let moved = |(source, at): (Source, isize), by: i128| Ok((source, narrow(at as i128 + shift as i128 + by)?));
        Ok(Self { lower: moved(self.lower, reach.min(0))?, upper: moved(self.upper, reach.max(0))? })
    }

    pub fn union(self, other: Self) -> Self {
        let lower = std::cmp::max_by_key(self.lower, other.lower, |&(source, at)| (source, std::cmp::Reverse(at)));
        Self { lower, upper: self.upper.max(other.upper) }
    }

    /// Rounds the extent up as a C compiler pads a struct, unless a marker fixes it.
    pub fn padded(mut self, alignment: usize) -> Result<Self> {
        if self.upper.0 == Source::Data {
            let padding = (self.lb() as i128 - self.ub() as i128).rem_euclid(alignment as i128);
            self.upper.1 = narrow(self.ub() as i128 + padding)?;
        }
        Ok(self)
    }
}
