//! Ghost exchange by index list, for unstructured meshes.

use crate::error::ensure;
use crate::op::Op;
use crate::routes::{self, Routes, Started, unpack};
use crate::{Comm, Error, ErrorKind, Plain, Result, Selection};

/// A plan that keeps copies, the *ghosts*, of elements that other ranks own. It sends one message to each neighbour.
///
/// ```
/// # fn main() -> std::process::ExitCode { striate::run(2, |world| {
/// let (owned, other) = ([10 * world.rank(), 10 * world.rank() + 1], 1 - world.rank());
/// let plan = striate::Ghosts::new(world, owned.len(), [(other, 1), (other, 0)])?;
/// let mut ghosts = [0; 2];
/// plan.exchange(&owned, &mut ghosts)?;
/// assert_eq!(ghosts, [10 * other + 1, 10 * other]);
/// # Ok(()) }) }
/// ```
#[derive(Debug)]
pub struct Ghosts<T> {
    comm: Comm,
    routes: Routes,
    owned: usize,
    ghosts: usize,
    started: Option<Started<T>>,
}

impl<T: Plain> Ghosts<T> {
    /// Plans for a rank that owns `owned` elements. Each ghost is given as its owner's rank and its index there; they
    /// may repeat, and be this rank's own. Collective.
    pub fn new(comm: &Comm, owned: usize, ghosts: impl IntoIterator<Item = (usize, usize)>) -> Result<Self> {
        Self::plan(comm, owned, ghosts.into_iter().map(Ok))
    }

    pub(crate) fn plan(
        comm: &Comm,
        owned: usize,
        wanted: impl Iterator<Item = Result<(usize, usize)>>,
    ) -> Result<Self> {
        let comm = comm.duplicate()?;
        let (mut indices, mut places) = (vec![Vec::new(); comm.size()], vec![Vec::new(); comm.size()]);
        let sorted = wanted.into_iter().try_fold(0, |place, ghost| {
            let (owner, index) = ghost?;
            indices[comm.check_rank(owner)? as usize].push(index);
            places[owner].push(place);
            Ok(place + 1)
        });
        let asked = comm.all_to_all_parts(&indices)?;
        let side = |mut lists: Vec<Vec<usize>>, len| {
            routes::side(&comm, |rank| {
                let blame = |cause| format!("rank {rank} asks rank {} for a ghost: {cause}", comm.rank());
                let layout = Selection::indices(std::mem::take(&mut lists[rank])).layout::<T>(len);
                layout.map(Some).map_err(|cause| Error::new(ErrorKind::Bounds, blame(cause)))
            })
        };
        let planned = sorted
            .and_then(|ghosts| Ok((Routes { sends: side(asked, owned)?, receives: side(places, ghosts)? }, ghosts)));
        let (routes, ghosts) = comm.share_outcome(planned)?;
        Ok(Self { comm, routes, owned, ghosts, started: None })
    }

    /// The number of ghosts on this rank.
    pub fn count(&self) -> usize {
        self.ghosts
    }

    fn check(what: &str, given: &[T], planned: usize) -> Result<()> {
        ensure!(given.len() == planned, Length, "the plan is for {planned} {what}, and there are {}", given.len());
        Ok(())
    }

    /// Fills the ghosts from their owners. Collective, but it waits only for neighbours.
    pub fn exchange(&self, owned: &[T], ghosts: &mut [T]) -> Result<()> {
        Self::check("owned elements", owned, self.owned).and(Self::check("ghosts", ghosts, self.ghosts))?;
        self.routes.run(&self.comm, owned, ghosts, None)
    }

    /// Starts an [`exchange`](Self::exchange) of the values that `owned` has now. It may change afterwards.
    pub fn start_exchange(&mut self, owned: &[T]) -> Result<()> {
        Self::check("owned elements", owned, self.owned)?;
        ensure!(self.started.is_none(), Argument, "the last exchange of ghosts has not been finished");
        self.started = Some(Started::new(&self.comm, &self.routes.sends, &self.routes.receives, owned)?);
        Ok(())
    }

    /// Waits for the exchange that has been started, and fills the ghosts.
    pub fn finish_exchange(&mut self, ghosts: &mut [T]) -> Result<()> {
        Self::check("ghosts", ghosts, self.ghosts)?;
        let none = || Error::new(ErrorKind::Argument, "no exchange of ghosts has been started");
        self.started.take().ok_or_else(none)?.finish(&self.routes.receives, |got, at| unpack(got, ghosts, at))
    }

    /// The other way round: combines every ghost into its owner's element, in an order that is the same each time.
    /// Collective, but it waits only for neighbours.
    pub fn accumulate(&self, ghosts: &[T], owned: &mut [T], op: impl Op<T>) -> Result<()> {
        Self::check("owned elements", owned, self.owned).and(Self::check("ghosts", ghosts, self.ghosts))?;
        let Routes { sends, receives } = &self.routes;
        Started::new(&self.comm, receives, sends, ghosts)?.finish(sends, |got, layout| {
            let mut got = got.iter();
            layout.for_each_run(0..layout.size(), |at, len| {
                let run = &mut owned[at as usize / size_of::<T>()..][..len / size_of::<T>()];
                run.iter_mut().zip(&mut got).for_each(|(own, &ghost)| *own = op.apply(*own, ghost));
            });
            Ok(())
        })
    }
}
