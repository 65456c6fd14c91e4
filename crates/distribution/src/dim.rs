//! One axis: who owns each index, and which indices a section takes.

use std::ops::Range;

use crate::Error;

/// The indices `0..extent`, dealt out in blocks to `procs` processes in turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Dim {
    extent: usize,
    block: usize,
    procs: usize,
    first: usize,
}

impl Dim {
    /// An axis whose first block goes to process `first`.
    pub fn new(extent: usize, block: usize, procs: usize, first: usize) -> Result<Self, Error> {
        if block == 0 {
            return Err(Error::NoBlock);
        }
        if first >= procs {
            return Err(Error::NoOwner { first, procs });
        }
        // Sums of a few indices and cycles must fit an `isize`.
        if extent.max(1).checked_mul(procs).is_none_or(|reach| reach > isize::MAX as usize / 4) {
            return Err(Error::TooLarge { extent, procs });
        }
        let block = if procs == 1 { extent } else { block.min(extent) };
        Ok(Self { extent, block: block.max(1), procs, first })
    }

    /// An axis on one process.
    pub fn whole(extent: usize) -> Self {
        Self::blocks(extent, 1)
    }

    /// At most one block for each process.
    pub(crate) fn blocks(extent: usize, procs: usize) -> Self {
        Self { extent, block: extent.div_ceil(procs).max(1), procs, first: 0 }
    }

    /// The axis that has one index for each block of this one.
    pub(crate) fn of_blocks(self) -> Self {
        Self { extent: self.extent.div_ceil(self.block), block: 1, ..self }
    }

    /// The number of indices.
    pub fn extent(&self) -> usize {
        self.extent
    }

    /// The indices in a block. One process has them all in one.
    pub fn block(&self) -> usize {
        self.block
    }

    /// The number of processes.
    pub fn procs(&self) -> usize {
        self.procs
    }

    /// The indices in one round of blocks.
    pub fn cycle(&self) -> usize {
        self.block * self.procs
    }

    /// Where a process's block begins in each cycle.
    pub(crate) fn offset(&self, process: usize) -> usize {
        (process + self.procs - self.first) % self.procs * self.block
    }

    /// The process that has an index.
    pub fn owner(&self, index: usize) -> usize {
        (index / self.block + self.first) % self.procs
    }

    /// An index's number among those of its owner.
    pub fn local(&self, index: usize) -> usize {
        index / self.cycle() * self.block + index % self.block
    }

    /// The inverse of [`local`](Self::local).
    pub fn global(&self, process: usize, local: usize) -> usize {
        local / self.block * self.cycle() + self.offset(process) + local % self.block
    }

    /// How many indices a process has.
    pub fn share(&self, process: usize) -> usize {
        let rest = (self.extent % self.cycle()).saturating_sub(self.offset(process));
        self.extent / self.cycle() * self.block + rest.min(self.block)
    }
}

/// Evenly spaced indices of one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Span {
    pub(crate) start: usize,
    pub(crate) step: isize,
    pub(crate) count: usize,
}

impl Span {
    /// Every `step`th index of a range: from its start if `step` is positive, and else from its end.
    ///
    /// # Panics
    /// If `step` is zero.
    pub fn new(range: Range<usize>, step: isize) -> Self {
        match range.len().div_ceil(step.unsigned_abs()) {
            count @ (0 | 1) if count == 0 || step > 0 => Self { start: range.start, step: 1, count },
            1 => Self { start: range.end - 1, step: 1, count: 1 },
            count => Self { start: if step > 0 { range.start } else { range.end - 1 }, step, count },
        }
    }

    /// The index at a position.
    pub fn at(&self, position: usize) -> usize {
        self.start.wrapping_add_signed(position as isize * self.step)
    }

    /// The indices at some positions.
    pub(crate) fn part(&self, positions: Range<usize>) -> Self {
        let count = positions.len();
        Self { start: self.at(positions.start), step: if count > 1 { self.step } else { 1 }, count }
    }

    /// From the lowest index to one past the highest.
    pub(crate) fn bounds(&self) -> Range<usize> {
        match self.count.checked_sub(1).map(|last| self.at(last)) {
            Some(last) => self.start.min(last)..self.start.max(last) + 1,
            None => 0..0,
        }
    }
}
