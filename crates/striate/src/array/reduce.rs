//! Reductions and prefix reductions of an array.
//!
//! Where order matters, each rank first folds every stretch of consecutive positions that it has. Those totals are
//! then dealt out again so that each rank has consecutive ones, which leaves one value a rank to combine across them.

use std::ops::ControlFlow;

use striate_distribution::{Row, Storage, Stretches, View};

use super::slice::indices;
use super::{DistArray, Slice, SliceMut};
use crate::op::{self, Op};
use crate::plain::{zero, zeros};
use crate::routes::Routes;
use crate::{Comm, Plain, Result, Signature};

/// Independent accumulators for an operation that commutes, so that vector units can work.
const LANES: usize = 16;

/// An `Option` that is plain.
#[derive(Clone, Copy)]
struct Maybe<T> {
    present: u8,
    value: T,
}

// SAFETY: both fields are plain.
unsafe impl<T: Plain> Plain for Maybe<T> {
    const SIGNATURE: Signature = Signature::new::<Self>("Maybe").field::<T>("value", 0);
}

impl<T: Plain> Maybe<T> {
    fn new(value: Option<T>) -> Self {
        Self { present: value.is_some().into(), value: value.unwrap_or(zero()) }
    }

    fn get(self) -> Option<T> {
        (self.present != 0).then_some(self.value)
    }

    fn lift(op: &impl Op<T>) -> impl Op<Self> {
        |left: Self, right: Self| right.get().map_or(left, |right| Self::new(Some(append(op, left.get(), right))))
    }
}

#[inline(always)]
fn append<T>(op: &impl Op<T>, so_far: Option<T>, next: T) -> T {
    match so_far {
        Some(so_far) => op.apply(so_far, next),
        None => next,
    }
}

#[inline]
fn fold<T>(op: &impl Op<T>, so_far: Option<T>, mut values: impl Iterator<Item = T>) -> Option<T> {
    let first = so_far.or_else(|| values.next())?;
    Some(values.fold(first, |left, right| op.apply(left, right)))
}

fn fold_in_lanes<T: Plain>(op: &impl Op<T>, so_far: Option<T>, values: &[T]) -> Option<T> {
    let (chunks, rest) = values.as_chunks::<LANES>();
    let lanes = chunks.iter().copied().reduce(|a, b| std::array::from_fn(|lane| op.apply(a[lane], b[lane])));
    fold(op, so_far, lanes.iter().flatten().chain(rest).copied())
}

/// Where the values of a row's stretches are kept, and how many of its elements lie in each.
#[inline(always)]
fn slots<T>(stretches: &Stretches, row: &Row, storage: &Storage) -> (impl Iterator<Item = usize> + use<T>, usize) {
    let (first, stride) = stretches.place(row, storage);
    let (slots, each) = if stride == 0 { (1, row.len) } else { (row.len, 1) };
    (indices::<T>((first, stride), slots), each)
}

/// The totals of a slice's stretches, dealt out in order.
struct Totals<T> {
    stretches: Stretches,
    /// Where this rank keeps a value for each of its own stretches, and those values.
    storage: Storage,
    own: Vec<T>,
    /// From `own` to `ordered`.
    routes: Routes,
    ordered: Vec<T>,
}

impl<T: Plain> Totals<T> {
    /// The slice is not empty.
    fn new<const N: usize>(slice: &Slice<T, N>, op: &impl Op<T>) -> Result<Self> {
        let (comm, elements, places) = (slice.private(), slice.array.as_slice(), slice.array.storage());
        let stretches = Stretches::of(&slice.view);
        let (storage, room) = stretches.storage(comm.rank(), size_of::<T>());
        let (mut own, mut last) = (zeros(room)?, None);
        slice.view.for_each_row(comm.rank(), |row| {
            let mut values = indices::<T>(row.place(&places), row.len).map(|at| elements[at]);
            let (slots, each) = slots::<T>(&stretches, &row, &storage);
            for slot in slots {
                let so_far = (last.replace(slot) == Some(slot)).then(|| own[slot]);
                own[slot] = fold(op, so_far, values.by_ref().take(each)).expect("a row has elements");
            }
            ControlFlow::Continue(())
        });
        let line = View::in_order(&stretches.view.shape(), comm.size());
        let packed = Storage::row_major(&line.local_shape(comm.rank()), size_of::<T>());
        let routes = Routes::between(comm, (&stretches.view, &storage), (&line, &packed))?;
        let mut ordered = zeros(line.share(comm.rank()))?;
        routes.run(comm, &own, &mut ordered, None)?;
        Ok(Self { stretches, storage, own, routes, ordered })
    }
}

fn all_reduce<T: Plain>(comm: &Comm, own: Option<T>, op: &impl Op<T>) -> Result<Option<T>> {
    comm.all_reduce_one(Maybe::new(own), Maybe::lift(op)).map(Maybe::get)
}

impl<T: Plain, const N: usize> Slice<'_, T, N> {
    /// All elements combined in their order, on every rank; `None` if there are none. Collective.
    ///
    /// No rank gets more than about its share of the data. How a floating-point sum is rounded depends on the
    /// distribution, but not on the run.
    pub fn reduce(&self, op: impl Op<T>) -> Result<Option<T>> {
        if self.is_empty() {
            return Ok(None);
        }
        if !op::commutes(&op) {
            return all_reduce(self.private(), fold(&op, None, Totals::new(self, &op)?.ordered.into_iter()), &op);
        }
        let (elements, storage, mut own) = (self.array.as_slice(), self.array.storage(), None);
        self.view.for_each_row(self.private().rank(), |row| {
            let (first, stride) = row.place(&storage);
            own = match stride == size_of::<T>() as isize {
                true => fold_in_lanes(&op, own, &elements[first as usize / size_of::<T>()..][..row.len]),
                false => fold(&op, own, indices::<T>((first, stride), row.len).map(|at| elements[at])),
            };
            ControlFlow::Continue(())
        });
        all_reduce(self.private(), own, &op)
    }
}

impl<T: Plain, const N: usize> SliceMut<'_, T, N> {
    /// Replaces each element with the combination of all up to it, itself included, in their order. Collective.
    pub fn prefix_reduce(&mut self, op: impl Op<T>) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        let Totals { stretches, storage, mut own, routes, mut ordered } = Totals::new(&self.view(), &op)?;
        let comm = self.private().clone();

        // Each total becomes what lies before its stretch. The first stretch has nothing before it, and ignores its own.
        let mut before = [Maybe::new(fold(&op, None, ordered.iter().copied()))];
        comm.exclusive_scan(&mut before, Maybe::lift(&op))?;
        let mut so_far = before[0].get().filter(|_| comm.rank() > 0);
        for total in &mut ordered {
            *total = so_far.replace(append(&op, so_far, *total)).unwrap_or(*total);
        }
        routes.reversed().run(&comm, &ordered, &mut own, None)?;

        let (places, elements, mut last) = (self.array.storage(), self.array.as_slice_mut(), None);
        self.view.for_each_row(comm.rank(), |row| {
            let (slots, each) = slots::<T>(&stretches, &row, &storage);
            let mut places = indices::<T>(row.place(&places), row.len);
            for slot in slots {
                if last != Some(slot) {
                    so_far = (last.is_some() || row.position > 0).then(|| own[slot]);
                    last = Some(slot);
                }
                so_far = places.by_ref().take(each).fold(so_far, |so_far, at| {
                    elements[at] = append(&op, so_far, elements[at]);
                    Some(elements[at])
                });
            }
            ControlFlow::Continue(())
        });
        Ok(())
    }
}

/// Reductions.
impl<T: Plain, const N: usize> DistArray<T, N> {
    /// [`Slice::reduce`] of the whole array.
    pub fn reduce(&self, op: impl Op<T>) -> Result<Option<T>> {
        self.view().reduce(op)
    }

    /// [`SliceMut::prefix_reduce`] of the whole array.
    pub fn prefix_reduce(&mut self, op: impl Op<T>) -> Result<()> {
        self.view_mut().prefix_reduce(op)
    }
}
