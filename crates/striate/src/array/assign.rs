//! Assignment between any two sections, and its plan.

use std::cmp::Ordering;
use std::marker::PhantomData;
use std::sync::Arc;

use striate_distribution::{View, tiles};

use super::direct::Direct;
use super::{DistArray, Geometry, Section, Slice, SliceMut};
use crate::comm::{agree, digest};
use crate::error::ensure;
use crate::remote::{chunks, elements_in};
use crate::routes::Routes;
use crate::{Comm, Plain, Result};

/// An assignment between two slices of one shape, worked out once for any number of runs.
///
/// Each pair of ranks has at most one transfer. Planning involves no other rank, and its cost does not grow with the
/// number of elements. A plan serves any arrays that are distributed like those that it was made for.
///
/// ```
/// # fn main() -> std::process::ExitCode { striate::run(3, |world| {
/// use striate::{Axis, DistArray, Global, Plan};
///
/// let rows = DistArray::from_fn(world, [Axis::block(30), Axis::whole(20)], |Global([i, j])| 100 * i + j)?;
/// let mut columns = DistArray::zeros(world, [Axis::block(20), Axis::whole(30)])?;
/// let plan = Plan::new(&columns, rows.t())?;
/// plan.run(&mut columns, &rows)?;
/// columns.view().for_each_local(|Global([j, i]), &x| assert_eq!(x, 100 * i + j));
/// # Ok(()) }) }
/// ```
#[derive(Debug)]
pub struct Plan<T> {
    comm: Comm,
    /// The source's, and then the target's.
    views: [View; 2],
    geometries: [Arc<Geometry>; 2],
    digest: u64,
    way: Way,
    element: PhantomData<T>,
}

#[derive(Debug)]
enum Way {
    Direct(Direct),
    /// With at most so many elements in each. Unlike direct copies, they reach other hosts, and add no other rank's pages to the resident set.
    Messages(Routes, Option<usize>),
}

impl<T: Plain> Plan<T> {
    /// Plans to assign `source` to `target`, each an array or a slice. On one host the elements are copied once,
    /// straight from one rank's memory to another's.
    pub fn new<'a, const N: usize, const M: usize>(
        target: impl Into<Slice<'a, T, N>>,
        source: impl Into<Slice<'a, T, M>>,
    ) -> Result<Self> {
        Self::make(&target.into(), &source.into(), None)
    }

    /// Like [`new`](Self::new), but each transfer is cut into messages of at most `bytes`, or of one element, and a
    /// rank needs about that much memory beyond its arrays.
    ///
    /// The exception is [`run_within`](Self::run_within) on sections that overlap and are not shifts of each other: a
    /// rank then copies its share of the source first.
    pub fn with_budget<'a, const N: usize, const M: usize>(
        target: impl Into<Slice<'a, T, N>>,
        source: impl Into<Slice<'a, T, M>>,
        bytes: usize,
    ) -> Result<Self> {
        Self::make(&target.into(), &source.into(), Some(elements_in::<T>(bytes)))
    }

    fn make<const N: usize, const M: usize>(
        target: &Slice<T, N>,
        source: &Slice<T, M>,
        piece: Option<usize>,
    ) -> Result<Self> {
        let (comm, to, from) = (target.array.comm.clone(), target.shape(), source.shape());
        comm.check_same_ranks(&source.array.comm)?;
        ensure!(to == from, Length, "a slice of shape {from:?} cannot be assigned to one of shape {to:?}");
        let views = [source.view.clone(), target.view.clone()];
        let geometries = [source.array.geometry.clone(), target.array.geometry.clone()];
        let way = match piece {
            None if target.array.window.engine().is_all_mapped() => {
                Way::Direct(Direct::new(&views, [&geometries[0], &geometries[1]], (comm.rank(), comm.size()))?)
            }
            _ => {
                let (from, to) = (source.array.storage(), target.array.storage());
                Way::Messages(Routes::between(&comm, (&views[0], &from), (&views[1], &to))?, piece)
            }
        };
        Ok(Self { digest: digest((&views, piece)), comm, views, geometries, way, element: PhantomData })
    }

    fn check<const N: usize>(&self, end: usize, array: &DistArray<T, N>) -> Result<()> {
        let which = ["source", "target"][end];
        ensure!(self.geometries[end] == array.geometry, Argument, "the {which} is not distributed as the plan's was");
        self.comm.check_same_ranks(&array.comm)
    }

    /// Assigns the planned section of `source` to that of `target`. Collective.
    pub fn run<const N: usize, const M: usize>(
        &self,
        target: &mut DistArray<T, N>,
        source: &DistArray<T, M>,
    ) -> Result<()> {
        self.check(0, source).and(self.check(1, target))?;
        match &self.way {
            Way::Direct(direct) => direct.run(&mut target.window, Some(&source.window), self.digest),
            Way::Messages(routes, piece) => {
                target.window.epoch("assign", Some(&source.window), self.digest, |_| Ok(()))?;
                routes.run(
                    &target.private,
                    &source.window,
                    &mut target.window,
                    piece.map(|piece| piece * size_of::<T>()),
                )
            }
        }
    }

    /// Assigns between two sections of one array, as if through a temporary. Collective.
    pub fn run_within<const N: usize>(&self, array: &mut DistArray<T, N>) -> Result<()> {
        self.check(0, array).and(self.check(1, array))?;
        let ([source, target], storage) = (&self.views, array.storage());
        let (DistArray { window, private: comm, .. }, meet) = (array, source.may_meet(target));
        let (routes, piece) = match &self.way {
            Way::Direct(direct) if meet => return direct.run_staged(window, self.digest),
            Way::Direct(direct) => return direct.run(window, None, self.digest),
            Way::Messages(routes, piece) => (routes, *piece),
        };
        window.epoch("assign", None, self.digest, |_| Ok(()))?;
        let bytes = piece.map(|piece| piece * size_of::<T>());
        if !meet {
            let elements = std::ptr::from_mut(&mut window[..]);
            // SAFETY: the window is borrowed, and no element is both sent and received.
            return unsafe { routes.run_raw(comm, elements, elements, bytes) };
        }
        let Some((order, piece)) = source.shift_from(target).zip(piece) else {
            return routes.run_staged(comm, window, bytes);
        };
        // As in `memmove`, pieces go in the direction in which each element is read before it is written.
        let step = |positions| {
            let mut tiles: Vec<_> = tiles(&source.shape(), positions).collect();
            if order == Ordering::Greater {
                tiles.reverse();
            }
            tiles.iter().try_for_each(|tile| {
                let routes = Routes::between(comm, (&source.tile(tile), &storage), (&target.tile(tile), &storage))?;
                routes.run_staged(comm, window, bytes)
            })
        };
        match order {
            Ordering::Less => chunks(0..source.len(), piece).try_for_each(step),
            Ordering::Equal => Ok(()),
            Ordering::Greater => chunks(0..source.len(), piece).rev().try_for_each(step),
        }
    }
}

impl<T: Plain, const N: usize> SliceMut<'_, T, N> {
    /// Copies an array or a slice of the same shape here, however it is distributed. Collective.
    pub fn assign<'a, const M: usize>(&mut self, source: impl Into<Slice<'a, T, M>>) -> Result<()> {
        let source = source.into();
        Plan::make(&self.view(), &source, None)?.run(self.array, source.array)
    }
}

/// Assignment. For one that is repeated, or that must stay within a memory budget, make a [`Plan`].
impl<T: Plain, const N: usize> DistArray<T, N> {
    /// Copies an array or a slice of the same shape here, however it is distributed. Collective.
    ///
    /// The source cannot be this array; for that there is [`copy_within`](Self::copy_within).
    ///
    /// ```compile_fail,E0502
    /// # fn f(a: &mut striate::DistArray<f64, 2>) -> striate::Result<()> {
    /// a.assign(a.t())
    /// # }
    /// ```
    pub fn assign<'a, const M: usize>(&mut self, source: impl Into<Slice<'a, T, M>>) -> Result<()> {
        self.view_mut().assign(source)
    }

    /// Copies one section to another, as if through a temporary. Collective.
    pub fn copy_within(&mut self, source: impl Into<Section>, target: impl Into<Section>) -> Result<()> {
        Plan::new(self.slice(target)?, self.slice(source)?)?.run_within(self)
    }
}

impl<T: Plain, const N: usize> Slice<'_, T, N> {
    /// Fails on all ranks unless they call `what` on the same section, and waits for them.
    pub(super) fn agree(&self, what: &str) -> Result<()> {
        agree(self.private().engine(), what, [digest(what), digest(&self.view)])
    }
}
