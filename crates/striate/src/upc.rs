//! UPC's collectives, on distributed arrays and their slices.
//!
//! A rank's *part* of an array or a slice is the elements of it that the rank has, in their order. Where UPC has a
//! pointer with affinity to one thread, there is a slice that lies on one rank. Every function is collective, and
//! lengths that do not fit are an error on all ranks.
//!
//! ```
//! # fn main() -> std::process::ExitCode { striate::run(3, |world| {
//! use striate::upc::{self, Flags};
//! use striate::{Axis, DistArray, Global};
//!
//! let a = DistArray::from_fn(world, [Axis::block_cyclic(30, 10)], |Global([i])| i)?;
//! let mut b = DistArray::zeros(world, [Axis::block(6)])?;
//! upc::broadcast(&mut b, a.slice(13..15)?, Flags::default())?;
//! assert_eq!(b.as_slice(), [13, 14]);
//! # Ok(()) }) }
//! ```

use striate_distribution::View;
use striate_engine::coll::Kind;
use striate_engine::{Buffer, Exchange};

use crate::collective::Side;
use crate::error::ensure;
use crate::op::Op;
use crate::{Comm, Plain, Result, Slice, SliceMut};

/// How far ranks hold each other back at one end of a collective.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Synchrony {
    /// `NOSYNC` asks for nothing. A borrowed array cannot be touched before or after the call, so it acts as `MySync`.
    NoSync,
    /// A rank's data is touched only after it has entered, and it leaves when its own data is done with.
    MySync,
    /// No data is touched until all have entered, and nobody leaves until all data is done with. It costs a barrier.
    #[default]
    AllSync,
}

/// The synchronisation at both ends of a collective, which is the same on all ranks. The default is
/// [`ALLSYNC`](Self::ALLSYNC).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Flags {
    entry: Synchrony,
    exit: Synchrony,
}

impl Flags {
    /// `UPC_IN_NOSYNC | UPC_OUT_NOSYNC`.
    pub const NOSYNC: Self = Self::new(Synchrony::NoSync, Synchrony::NoSync);
    /// `UPC_IN_MYSYNC | UPC_OUT_MYSYNC`.
    pub const MYSYNC: Self = Self::new(Synchrony::MySync, Synchrony::MySync);
    /// `UPC_IN_ALLSYNC | UPC_OUT_ALLSYNC`.
    pub const ALLSYNC: Self = Self::new(Synchrony::AllSync, Synchrony::AllSync);

    /// One synchrony on entry, and another on exit.
    pub const fn new(entry: Synchrony, exit: Synchrony) -> Self {
        Self { entry, exit }
    }

    fn around<R>(self, comm: &Comm, body: impl FnOnce() -> Result<R>) -> Result<R> {
        let hold = |synchrony| if synchrony == Synchrony::AllSync { comm.barrier() } else { Ok(()) };
        hold(self.entry)?;
        let value = body()?;
        hold(self.exit).map(|()| value)
    }
}

/// One end of a call: this rank's part, and the number of elements in every rank's.
struct Parts {
    own: Buffer,
    lens: Vec<usize>,
}

impl Parts {
    fn total(&self) -> usize {
        self.lens.iter().sum()
    }

    /// The one rank that has elements.
    fn root(&self, end: &str) -> Result<u32> {
        let mut owners = (0..self.lens.len()).filter(|&rank| self.lens[rank] > 0);
        let (root, other) = (owners.next().unwrap_or(0), owners.next());
        ensure!(other.is_none(), Argument, "the {end} must lie on one rank, and its parts have {:?}", self.lens);
        Ok(root as u32)
    }

    fn each_has(&self, end: &str, len: usize) -> Result<()> {
        let lens = &self.lens;
        ensure!(
            lens.iter().all(|&each| each == len),
            Length,
            "each part of the {end} needs {len}, and they have {lens:?}"
        );
        Ok(())
    }

    /// At the root, the part cut like the parts of `other`, which has as many elements in all.
    fn cut_like<T>(&self, other: &Self) -> Result<Side> {
        let (here, there) = (self.total(), other.total());
        ensure!(here == there, Length, "one rank has {here} elements, and the parts at the other end {there}");
        let is_root = self.own.len() == here * size_of::<T>();
        Ok(if is_root { Side::cut::<T>(&self.own, &other.lens) } else { Side::NONE })
    }
}

/// Runs a blocking `body` on the communicator, and the parts of the target and of the source.
fn relocate<T: Plain, const N: usize, const M: usize>(
    mut target: SliceMut<T, N>,
    source: Slice<T, M>,
    flags: Flags,
    body: impl FnOnce(&Comm, Parts, Parts) -> Result<()>,
) -> Result<()> {
    let comm = target.private().clone();
    comm.check_same_ranks(source.private())?;
    let lens = |view: &View| (0..comm.size()).map(|rank| view.share(rank)).collect();
    // SAFETY: both arrays stay borrowed, and `body` keeps no buffer and only reads the source's.
    let (to, from) = unsafe { (target.part_mut()?, source.part()?) };
    let (to, from) = (Parts { own: to, lens: lens(&target.view) }, Parts { own: from, lens: lens(&source.view) });
    flags.around(&comm, || body(&comm, to, from))
}

/// Copies `source`, which lies on one rank, to every rank's part of `target`.
pub fn broadcast<'a, T: Plain, const N: usize, const M: usize>(
    target: impl Into<SliceMut<'a, T, N>>,
    source: impl Into<Slice<'a, T, M>>,
    flags: Flags,
) -> Result<()> {
    relocate(target.into(), source.into(), flags, |comm, to, from| {
        let root = from.root("source")?;
        to.each_has("target", from.total())?;
        from.own.copy_to(&to.own);
        comm.broadcast_buffer(to.own, root)
    })
}

/// Cuts `source`, which lies on one rank, into the parts of `target`, in order of rank.
pub fn scatter<'a, T: Plain, const N: usize, const M: usize>(
    target: impl Into<SliceMut<'a, T, N>>,
    source: impl Into<Slice<'a, T, M>>,
    flags: Flags,
) -> Result<()> {
    relocate(target.into(), source.into(), flags, |comm, to, from| {
        comm.run(Kind::Scatterv, from.root("source")?, &from.cut_like::<T>(&to)?, &Side::whole(to.own))
    })
}

/// Joins the parts of `source` in order of rank into `target`, which lies on one rank.
pub fn gather<'a, T: Plain, const N: usize, const M: usize>(
    target: impl Into<SliceMut<'a, T, N>>,
    source: impl Into<Slice<'a, T, M>>,
    flags: Flags,
) -> Result<()> {
    relocate(target.into(), source.into(), flags, |comm, to, from| {
        comm.run(Kind::Gatherv, to.root("target")?, &Side::whole(from.own.clone()), &to.cut_like::<T>(&from)?)
    })
}

/// Joins the parts of `source` in order of rank into every rank's part of `target`.
pub fn gather_all<'a, T: Plain, const N: usize, const M: usize>(
    target: impl Into<SliceMut<'a, T, N>>,
    source: impl Into<Slice<'a, T, M>>,
    flags: Flags,
) -> Result<()> {
    relocate(target.into(), source.into(), flags, |comm, to, from| {
        to.each_has("target", from.total())?;
        comm.run(Kind::Allgatherv, 0, &Side::whole(from.own), &Side::cut::<T>(&to.own, &from.lens))
    })
}

/// Cuts all parts into an equal block for each rank, and copies block `j` of rank `i`'s part of `source` to block `i`
/// of rank `j`'s part of `target`.
pub fn exchange<'a, T: Plain, const N: usize, const M: usize>(
    target: impl Into<SliceMut<'a, T, N>>,
    source: impl Into<Slice<'a, T, M>>,
    flags: Flags,
) -> Result<()> {
    relocate(target.into(), source.into(), flags, |comm, to, from| {
        let (len, ranks) = (from.lens[0], comm.size());
        from.each_has("source", len).and(to.each_has("target", len))?;
        ensure!(len.is_multiple_of(ranks), Length, "parts of {len} elements do not make {ranks} equal blocks");
        comm.run(Kind::Alltoall, 0, &Side::blocks(from.own, ranks), &Side::blocks(to.own, ranks))
    })
}

/// Copies rank `i`'s part of `source` to rank `permutation[i]`'s part of `target`.
pub fn permute<'a, T: Plain, const N: usize, const M: usize>(
    target: impl Into<SliceMut<'a, T, N>>,
    source: impl Into<Slice<'a, T, M>>,
    permutation: &[usize],
    flags: Flags,
) -> Result<()> {
    relocate(target.into(), source.into(), flags, |comm, to, from| {
        let (ranks, mut senders) = (comm.size(), Vec::from_iter(0..permutation.len()));
        senders.sort_unstable_by_key(|&sender| permutation[sender]);
        let complete = senders.iter().map(|&sender| permutation[sender]).eq(0..ranks);
        ensure!(complete, Argument, "{permutation:?} is no permutation of {ranks} ranks");
        for (sender, &receiver) in permutation.iter().enumerate() {
            let (sent, room) = (from.lens[sender], to.lens[receiver]);
            ensure!(sent == room, Length, "rank {sender} has {sent} elements for rank {receiver}'s part of {room}");
        }
        let sends = [(permutation[comm.rank()] as u32, from.own)];
        let receives = [(senders[comm.rank()] as u32, to.own)];
        Ok(comm.engine().exchange(&Exchange {
            sends: &sends,
            receives: &receives,
            tag: crate::routes::TAG,
            piece: None,
        })?)
    })
}

/// [`Slice::reduce`] with flags.
pub fn reduce<'a, T: Plain, const N: usize>(
    source: impl Into<Slice<'a, T, N>>,
    op: impl Op<T>,
    flags: Flags,
) -> Result<Option<T>> {
    let source = source.into();
    flags.around(source.private(), || source.reduce(op))
}

/// Sets each element of `target` to the combination of those of `source` up to its position, in their order. The two
/// have one shape, and any distributions. The ranks always wait for each other on entry.
pub fn prefix_reduce<'a, T: Plain, const N: usize, const M: usize>(
    target: impl Into<SliceMut<'a, T, N>>,
    source: impl Into<Slice<'a, T, M>>,
    op: impl Op<T>,
    flags: Flags,
) -> Result<()> {
    let mut target = target.into();
    Flags { entry: Synchrony::MySync, ..flags }.around(&target.private().clone(), || {
        target.assign(source)?;
        target.prefix_reduce(op)
    })
}
