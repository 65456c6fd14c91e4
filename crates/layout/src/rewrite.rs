//! The rewrites that simplify a layout as it is built. Each keeps the order of the bytes.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::blocks::{Blocks, Run};
use crate::layout::{Body, Loop, Measures, Nest};
use crate::{Error, Result};

/// A nest of at most this many runs costs more in loop control than in moves.
const SHORT: usize = 4;

impl Nest {
    /// Wraps the nest in one more loop.
    pub fn repeated(mut self, count: usize, stride: isize) -> Result<Self> {
        if count == 0 || self.is_empty() {
            return Ok(Self::empty());
        }
        if count == 1 {
            return Ok(self);
        }
        let outer = Loop { count, stride };
        let inner = self.measures()?;
        // This is the overflow check for the products in the rewrites.
        inner.repeated(outer)?;
        if !(self.fold_dense_loop(outer) || self.fuse_loops(outer)) {
            if inner.runs <= SHORT && count > SHORT {
                self.unroll_short_loops(inner)?;
            }
            self.loops.push(outer);
        }
        Ok(self)
    }

    /// Runs that touch each other are one run.
    fn fold_dense_loop(&mut self, outer: Loop) -> bool {
        match &mut self.body {
            Body::Run(len) if self.loops.is_empty() && outer.stride == *len as isize => {
                *len *= outer.count;
                true
            }
            _ => false,
        }
    }

    /// A loop that goes on where the one inside it stops is the same loop.
    fn fuse_loops(&mut self, outer: Loop) -> bool {
        match self.loops.last_mut() {
            Some(inner) if inner.stride.checked_mul(inner.count as isize) == Some(outer.stride) => {
                inner.count *= outer.count;
                true
            }
            _ => false,
        }
    }

    /// A few runs that repeat often are a record.
    fn unroll_short_loops(&mut self, measures: Measures) -> Result<()> {
        if !self.loops.is_empty() {
            let mut runs = Runs::new();
            self.for_each_run(0..measures.size, |offset, len| merge_touching(&mut runs, Run { offset, len }));
            *self = listed(&runs)?;
        }
        Ok(())
    }
}

pub(crate) type Runs = SmallVec<[Run; 8]>;

/// Appends a run, as part of the last one if it begins where that ends.
pub(crate) fn merge_touching(runs: &mut Runs, run: Run) {
    match runs.last_mut() {
        Some(last) if last.offset.checked_add_unsigned(last.len) == Some(run.offset) => last.len += run.len,
        _ => runs.push(run),
    }
}

/// The runs as they are, relative to the first so that equal shapes compare equal.
fn listed(runs: &[Run]) -> Result<Nest> {
    Ok(match *runs {
        [] => Nest::empty(),
        [only] => Nest::around(only.offset, Body::Run(only.len)),
        [first, ..] => {
            let relative = |run: &Run| Some(Run { offset: run.offset.checked_sub(first.offset)?, len: run.len });
            let runs: Runs = runs.iter().map(relative).collect::<Option<_>>().ok_or(Error::Overflow)?;
            Nest::around(first.offset, Body::Blocks(Arc::new(Blocks::new(&runs)?)))
        }
    })
}

/// Cuts a long list back into equal blocks, if merging has joined only a few. Those need no table of lengths.
fn even_out(runs: &[Run]) -> Option<Vec<Run>> {
    let len = runs.iter().map(|run| run.len).min().filter(|_| runs.len() > Blocks::RECORD)?;
    let blocks =
        runs.iter().try_fold(0, |blocks, run| run.len.is_multiple_of(len).then_some(blocks + run.len / len))?;
    let cut =
        |&Run { offset, len: all }| (0..all).step_by(len).map(move |at| Run { offset: offset + at as isize, len });
    (blocks > runs.len() && blocks <= 2 * runs.len()).then(|| runs.iter().flat_map(cut).collect())
}

/// The runs as a nest, with every regular stride in them turned into a loop.
pub(crate) fn find_strides(mut runs: &[Run]) -> Result<Nest> {
    let mut loops = SmallVec::<[Loop; 4]>::new();
    while let Some((period, stride)) = find_period(runs, |run| run.offset, |a, b| a.len == b.len) {
        loops.push(Loop { count: runs.len() / period, stride });
        runs = &runs[..period];
    }
    loops.iter().rev().try_fold(listed(even_out(runs).as_deref().unwrap_or(runs))?, |nest, each| {
        nest.repeated(each.count, each.stride)
    })
}

/// The shortest prefix that makes the whole list when repeated, and the stride at which it repeats.
pub(crate) fn find_period<T>(
    items: &[T],
    offset: impl Fn(&T) -> isize,
    alike: impl Fn(&T, &T) -> bool,
) -> Option<(usize, isize)> {
    let n = items.len();
    let small = (1..=n.isqrt()).filter(|period| n.is_multiple_of(*period));
    let divisors = small.clone().chain(small.rev().map(|period| n / period));
    divisors.filter(|&period| period < n).find_map(|period| {
        let stride = offset(&items[period]).checked_sub(offset(&items[0]))?;
        let repeats = |(a, b): (&T, &T)| offset(b).checked_sub(offset(a)) == Some(stride) && alike(a, b);
        // From the end, because a list that is nearly regular is mostly cut short there.
        items.iter().zip(&items[period..]).rev().all(repeats).then_some((period, stride))
    })
}
