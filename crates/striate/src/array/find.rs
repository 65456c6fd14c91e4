//! The search for the first match.
//!
//! Every rank goes through its own elements in order. After each batch the ranks share the earliest match so far, and
//! the earliest position that anybody has yet to try.

use std::ops::ControlFlow;

use striate_reduce::Op;

use super::slice::indices;
use super::{DistArray, Global, Slice};
use crate::{Comm, Plain, Result};

/// The elements in the first batches.
const FIRST_BATCH: usize = 32;
/// A later batch adds a part in so many to what has been tried.
const GROWTH: usize = 4;
const NOWHERE: usize = usize::MAX;

struct Search<'a> {
    comm: &'a Comm,
    /// The position of the earliest match that this rank knows of.
    best: usize,
    /// Whether all ranks know that there is no earlier one.
    settled: bool,
    tried: usize,
    /// What is left of this batch.
    left: usize,
}

impl Search<'_> {
    /// Ends a batch, after which this rank would try the position `next`.
    fn confer(&mut self, next: usize) -> Result<()> {
        let mut least = [self.best as u64, next as u64];
        self.comm.engine().allreduce_words(&mut least, Op::Min)?;
        (self.best, self.settled) = (least[0] as usize, least[1] >= least[0]);
        self.left = FIRST_BATCH.max(self.tried / GROWTH);
        Ok(())
    }
}

impl<T: Plain, const N: usize> Slice<'_, T, N> {
    /// The array's index of the slice's first element that matches, on every rank. Collective.
    ///
    /// A rank stops when it learns of a match before its next element. So it tries at most about a quarter more
    /// elements than the rank that needs the most to rule out an earlier match, and `matches` may see some after it.
    pub fn find(&self, mut matches: impl FnMut(&T) -> bool) -> Result<Option<Global<N>>> {
        let (elements, storage, mut outcome) = (self.array.as_slice(), self.array.storage(), Ok(()));
        let mut search = Search { comm: self.private(), best: NOWHERE, settled: false, tried: 0, left: FIRST_BATCH };
        self.view.for_each_row(self.private().rank(), |row| {
            let (mut places, mut done) = (indices::<T>(row.place(&storage), row.len), 0);
            while done < row.len {
                let next = row.position + done * row.pace;
                if search.left == 0 {
                    outcome = search.confer(next);
                }
                if outcome.is_err() || next >= search.best {
                    return ControlFlow::Break(());
                }
                let batch = search.left.min(row.len - done).min((search.best - next).div_ceil(row.pace));
                if let Some(turn) = places.by_ref().take(batch).position(|at| matches(&elements[at])) {
                    search.best = next + turn * row.pace;
                    return ControlFlow::Break(());
                }
                (done, search.tried, search.left) = (done + batch, search.tried + batch, search.left - batch);
            }
            ControlFlow::Continue(())
        });
        outcome?;
        while !search.settled {
            search.confer(NOWHERE)?;
        }
        let index = (search.best < self.len()).then(|| self.view.index(search.best));
        Ok(index.map(|index| Global(std::array::from_fn(|axis| self.array.map.lower[axis] + index[axis] as isize))))
    }
}

/// Searching.
impl<T: Plain, const N: usize> DistArray<T, N> {
    /// [`Slice::find`] in the whole array.
    pub fn find(&self, matches: impl FnMut(&T) -> bool) -> Result<Option<Global<N>>> {
        self.view().find(matches)
    }
}
