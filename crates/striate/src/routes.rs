//! One rank's part in an exchange by messages, which the ranks have planned alike.

use striate_distribution::{End, Overlap, Storage, View};
use striate_engine::{Buffer, Exchange};
use striate_layout::Layout;

use crate::plain::zeros;
use crate::window::assert_within;
use crate::{Comm, Data, DataMut, Plain, Request, Result};

/// Exchanges have a communicator that carries no other messages, and come in one order on all ranks.
pub(crate) const TAG: u32 = 0;

/// For some ranks, the bytes of a local buffer that go to or come from each.
pub(crate) type Side = Vec<(u32, Layout)>;

#[derive(Debug)]
pub(crate) struct Routes {
    pub sends: Side,
    pub receives: Side,
}

/// The side with what `bytes` says for each rank, leaving out those that have none.
pub(crate) fn side(comm: &Comm, mut bytes: impl FnMut(usize) -> Result<Option<Layout>>) -> Result<Side> {
    // Each rank begins with the next, so that they do not all begin with the same one.
    let ranks = (1..=comm.size()).map(|ahead| (comm.rank() + ahead) % comm.size());
    let entry = |rank| Ok(bytes(rank)?.filter(|layout| layout.size() > 0).map(|layout| (rank as u32, layout)));
    ranks.map(entry).filter_map(Result::transpose).collect()
}

/// # Safety
/// That of [`Buffer::bytes`], for the layout's bytes. It is checked to lie within `slice`.
pub(crate) unsafe fn within<T>(slice: *const [T], layout: &Layout) -> Buffer {
    assert_within(layout, slice.len() * size_of::<T>());
    // SAFETY: the caller's promise.
    unsafe { Buffer::laid_out(slice.cast(), layout.clone()) }
}

/// A packed copy of some bytes of a slice.
pub(crate) fn pack<T: Plain>(slice: &[T], layout: &Layout) -> Result<Vec<T>> {
    let mut packed = zeros(layout.size() / size_of::<T>())?;
    // SAFETY: both are borrowed for the copy.
    unsafe { within(slice, layout).copy_to(&packed.buffer_mut()?) };
    Ok(packed)
}

/// The inverse of [`pack`].
pub(crate) fn unpack<T: Plain>(packed: &[T], slice: &mut [T], layout: &Layout) -> Result<()> {
    // SAFETY: both are borrowed for the copy.
    unsafe { packed.buffer()?.copy_to(&within(std::ptr::from_mut(slice), layout)) };
    Ok(())
}

impl Routes {
    /// The routes of an assignment, given where this rank keeps its elements of each view.
    pub fn between(comm: &Comm, (source, from): (&View, &Storage), (target, to): (&View, &Storage)) -> Result<Self> {
        let bytes = |sender, receiver, end, storage| {
            let overlap = Overlap::new((source, sender), (target, receiver));
            Ok(overlap.map(|overlap| overlap.layout(end, storage)).transpose()?)
        };
        Ok(Self {
            sends: side(comm, |rank| bytes(comm.rank(), rank, End::Source, from))?,
            receives: side(comm, |rank| bytes(rank, comm.rank(), End::Target, to))?,
        })
    }

    /// The routes that take everything back.
    pub fn reversed(self) -> Self {
        Self { sends: self.receives, receives: self.sends }
    }

    /// Sends from one slice and receives into another, in messages of at most `piece` bytes.
    pub fn run<T: Plain>(&self, comm: &Comm, from: &[T], to: &mut [T], piece: Option<usize>) -> Result<()> {
        // SAFETY: the borrows keep the slices apart.
        unsafe { self.run_raw(comm, from, to, piece) }
    }

    /// # Safety
    /// For the call, the bytes that are sent are readable and unchanged, and those that are received are writable and
    /// otherwise unused.
    pub unsafe fn run_raw<T>(&self, comm: &Comm, from: *const [T], to: *mut [T], piece: Option<usize>) -> Result<()> {
        // SAFETY: the caller's promise.
        let sends = self.sends.iter().map(|(rank, layout)| (*rank, unsafe { within(from, layout) })).collect();
        // SAFETY: as above.
        unsafe { self.receive(comm, sends, to, piece) }
    }

    /// # Safety
    /// That of [`run_raw`](Self::run_raw), for `to`.
    unsafe fn receive<T>(
        &self,
        comm: &Comm,
        sends: Vec<(u32, Buffer)>,
        to: *mut [T],
        piece: Option<usize>,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        let receives: Vec<_> =
            self.receives.iter().map(|(rank, layout)| (*rank, unsafe { within(to, layout) })).collect();
        Ok(comm.engine().exchange(&Exchange { sends: &sends, receives: &receives, tag: TAG, piece })?)
    }

    /// Like [`run`](Self::run) within one slice, through a copy of what this rank sends.
    pub fn run_staged<T: Plain>(&self, comm: &Comm, slice: &mut [T], piece: Option<usize>) -> Result<()> {
        let staged =
            self.sends.iter().map(|(rank, layout)| Ok((*rank, pack(slice, layout)?))).collect::<Result<Vec<_>>>()?;
        // SAFETY: the copies are kept until the exchange has ended.
        let sends =
            staged.iter().map(|(rank, packed)| Ok((*rank, unsafe { packed.buffer()? }))).collect::<Result<_>>()?;
        // SAFETY: the slice is borrowed, and nothing is sent from it.
        unsafe { self.receive(comm, sends, slice, piece) }
    }
}

/// An exchange that has begun. It has copies of what it sends and receives, and so borrows nothing.
#[derive(Debug)]
pub(crate) struct Started<T> {
    sends: Vec<Request<Vec<T>>>,
    receives: Vec<Request<Vec<T>>>,
}

impl<T: Plain> Started<T> {
    pub fn new(comm: &Comm, sends: &Side, receives: &Side, from: &[T]) -> Result<Self> {
        let receive = |(rank, layout): &(u32, Layout)| {
            comm.start_receive(zeros(layout.size() / size_of::<T>())?, *rank as usize, TAG)
        };
        let send = |(rank, layout): &(u32, Layout)| comm.start_send(pack(from, layout)?, *rank as usize, TAG);
        let receives = receives.iter().map(receive).collect::<Result<_>>()?;
        Ok(Self { receives, sends: sends.iter().map(send).collect::<Result<_>>()? })
    }

    /// Waits, and gives `take` what has come from each rank of `receives`, in that order.
    pub fn finish(self, receives: &Side, mut take: impl FnMut(&[T], &Layout) -> Result<()>) -> Result<()> {
        self.receives
            .into_iter()
            .zip(receives)
            .try_for_each(|(request, (_, layout))| take(&request.wait()?, layout))?;
        self.sends.into_iter().try_for_each(|request| request.wait().map(drop))
    }
}
