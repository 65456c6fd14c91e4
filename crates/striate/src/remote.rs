//! Get, put and atomics on the parts of a window.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;

use striate_engine::Buffer;
use striate_engine::rma::Target;
use striate_layout::Layout;
use striate_reduce::{Kernel, Op, Scalar};

use crate::collective::count;
use crate::error::ensure;
use crate::op::{self, Builtin};
use crate::plain::{zero, zeros};
use crate::{Data, DataMut, Plain, Request, Result, Selection, Window, traffic};

/// The bytes in a piece of a stream that has no budget.
const PIECE: usize = 1 << 20;

/// The way to all parts of a [`Window`] during an [`access`](Window::access).
///
/// Every operation checks its bounds before it touches anything. The two ends may be shaped differently, and must have
/// the same number of elements. One thread uses it, since threads whose operations conflict would race:
///
/// ```compile_fail,E0277
/// # fn f(window: &mut striate::Window<u8>) -> striate::Result<()> {
/// window.access(|remote| std::thread::scope(|threads| Ok(drop(threads.spawn(move || remote.load(0, 0))))))
/// # }
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Remote<'scope, 'env: 'scope, T: Plain> {
    window: &'scope Window<T>,
    /// In elements.
    budget: Option<usize>,
    /// It stays on its thread, and neither lifetime can shrink to let a shorter borrow in.
    marker: PhantomData<*mut (&'scope (), &'env ())>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Way {
    Get,
    Put,
}

/// A range, in ranges of at most `most`.
pub(crate) fn chunks(range: Range<usize>, most: usize) -> impl DoubleEndedIterator<Item = Range<usize>> {
    range.clone().step_by(most).map(move |start| start..range.end.min(start.saturating_add(most)))
}

/// The elements in a budget of so many bytes: at least one.
pub(crate) fn elements_in<T>(bytes: usize) -> usize {
    (bytes / size_of::<T>()).max(1)
}

impl<'scope, T: Plain> Remote<'scope, '_, T> {
    pub(crate) fn new(window: &'scope Window<T>) -> Self {
        Self { window, budget: None, marker: PhantomData }
    }

    /// The same access, moving at most `bytes` at a time, or one element. After each piece, the other rank's pages
    /// leave this process's resident set again.
    #[must_use]
    pub fn with_budget(self, bytes: usize) -> Self {
        Self { budget: Some(elements_in::<T>(bytes)), ..self }
    }

    /// The elements in a piece of a transfer.
    pub(crate) fn piece(&self) -> usize {
        self.budget.unwrap_or(usize::MAX)
    }

    fn check_rank(&self, rank: usize) -> Result<u32> {
        let size = self.window.engine().comm().size();
        ensure!(rank < size as usize, Argument, "there is no rank {rank} among {size}");
        Ok(rank as u32)
    }

    /// The number of elements in a rank's part.
    pub fn len_at(&self, rank: usize) -> Result<usize> {
        self.check_rank(rank).map(|rank| self.window.len_at(rank))
    }

    /// The selected bytes of a rank's part, which must be as many as `local` has.
    fn locate(&self, rank: usize, selection: &Selection, local: &Buffer) -> Result<Layout> {
        let (layout, len) = (selection.layout::<T>(self.len_at(rank)?)?, count::<T>(local));
        ensure!(selection.len() == len, Length, "{} elements are selected, and the data has {len}", selection.len());
        Ok(layout)
    }

    fn finish(&self, rank: u32, locally: bool) -> Result<()> {
        if rank != self.window.engine().comm().rank() {
            traffic::count_copies(1);
        }
        Ok(self.window.engine().flush(rank, locally)?)
    }

    /// Moves one piece.
    pub(crate) fn copy(&self, way: Way, rank: u32, remote: Layout, local: &Buffer) -> Result<()> {
        let (engine, Range { start, end }) = (self.window.engine(), remote.bounds());
        match way {
            Way::Get => engine.get(local, Target::laid_out(rank, 0, remote))?,
            Way::Put => engine.put(local, Target::laid_out(rank, 0, remote))?,
        }
        if self.budget.is_some() {
            engine.evict(rank, start as usize..end as usize);
        }
        self.finish(rank, way == Way::Get)
    }

    /// Moves the selection's elements from position `first` on, as many as `local` has.
    fn copy_in_pieces(&self, way: Way, rank: u32, selection: &Selection, first: usize, local: &Buffer) -> Result<()> {
        let mut done = 0;
        for part in chunks(first..first + count::<T>(local), self.piece()).flat_map(|chunk| selection.parts(chunk)) {
            let remote = part.layout::<T>(self.window.len_at(rank))?;
            let local = local.part(done, remote.size());
            done += local.len();
            self.copy(way, rank, remote, &local)?;
        }
        Ok(())
    }

    fn transfer(&self, way: Way, rank: usize, selection: &Selection, local: &Buffer) -> Result<()> {
        let remote = self.locate(rank, selection, local)?;
        match selection.len() {
            0 => Ok(()),
            len if len <= self.piece() => self.copy(way, rank as u32, remote, local),
            _ => self.copy_in_pieces(way, rank as u32, selection, 0, local),
        }
    }

    /// Copies the selected elements of a rank's part into `data`.
    pub fn get<D: DataMut<Elem = T> + ?Sized>(&self, rank: usize, selection: &Selection, data: &mut D) -> Result<()> {
        // SAFETY: `data` is borrowed until the copy is complete.
        self.transfer(Way::Get, rank, selection, &unsafe { data.buffer_mut()? })
    }

    /// Copies `data` to the selected elements of a rank's part. They are there when it returns.
    pub fn put<D: Data<Elem = T> + ?Sized>(&self, rank: usize, selection: &Selection, data: &D) -> Result<()> {
        // SAFETY: `data` is borrowed until the copy is complete.
        self.transfer(Way::Put, rank, selection, &unsafe { data.buffer()? })
    }

    /// Starts a [`get`](Self::get), which is complete when its request or the access is. No operation waits for the
    /// other rank's program, and today each is complete before the call returns.
    pub fn start_get<D: DataMut<Elem = T> + ?Sized>(
        &self,
        rank: usize,
        selection: &Selection,
        data: &'scope mut D,
    ) -> Result<Request<&'scope mut D>> {
        self.get(rank, selection, data).map(|()| Request::complete(data))
    }

    /// Starts a [`put`](Self::put), like [`start_get`](Self::start_get).
    pub fn start_put<D: Data<Elem = T> + ?Sized>(
        &self,
        rank: usize,
        selection: &Selection,
        data: &'scope D,
    ) -> Result<Request<&'scope D>> {
        self.put(rank, selection, data).map(|()| Request::complete(data))
    }

    /// The selected elements of a rank's part from position `first` on, in pieces of the budget or of 1 MiB.
    pub fn stream(&self, rank: usize, selection: &Selection, first: usize) -> Result<Pieces<'scope, T>> {
        selection.layout::<T>(self.len_at(rank)?)?;
        let (remote, selection) = (*self, selection.clone());
        self.pieces(first, selection.len(), move |first, into| {
            // SAFETY: the piece is borrowed for the copy.
            remote.copy_in_pieces(Way::Get, rank as u32, &selection, first, &unsafe { into.buffer_mut()? })
        })
    }

    pub(crate) fn pieces(
        &self,
        first: usize,
        len: usize,
        fetch: impl Fn(usize, &mut [T]) -> Result<()> + 'scope,
    ) -> Result<Pieces<'scope, T>> {
        ensure!(first <= len, Bounds, "the stream is to begin at element {first}, and there are {len}");
        let piece = self.budget.unwrap_or(elements_in::<T>(PIECE));
        Ok(Pieces { left: first..len, piece, fetch: Box::new(fetch) })
    }
}

/// Atomics. Each is atomic for each element, with respect to the others, but not to puts and gets.
impl<T: Plain> Remote<'_, '_, T> {
    /// Combines `data` into the selected elements of a rank's part. An element that is selected twice gets both.
    pub fn accumulate<D: Data<Elem = T> + ?Sized>(
        &self,
        rank: usize,
        selection: &Selection,
        data: &D,
        op: impl Builtin<T>,
    ) -> Result<()> {
        // SAFETY: `data` is borrowed until the operation is complete.
        let (local, kernel) = (unsafe { data.buffer()? }, op::kernel(&op));
        let (remote, engine, rank) = (self.locate(rank, selection, &local)?, self.window.engine(), rank as u32);
        if remote.is_disjoint() {
            engine.accumulate(&local, None, Target::laid_out(rank, 0, remote), kernel)?;
            return self.finish(rank, false);
        }
        // The engine reads many elements before it writes any, so it gets those of one run at a time.
        let (mut done, mut outcome) = (0, Ok(()));
        remote.for_each_run(0..remote.size(), |at, len| {
            if outcome.is_ok() {
                outcome = engine.accumulate(&local.part(done, len), None, Target::bytes(rank, at, len), kernel);
            }
            done += len;
        });
        outcome?;
        self.finish(rank, false)
    }

    fn element(&self, rank: usize, index: usize) -> Result<Target> {
        let len = self.len_at(rank)?;
        ensure!(index < len, Bounds, "there is no element {index} among the {len} of rank {rank}");
        Ok(Target::bytes(rank as u32, (index * size_of::<T>()) as isize, size_of::<T>()))
    }

    /// Runs an operation on one element with some values, and gives what it leaves in its result.
    pub(crate) fn on_element<const N: usize>(
        &self,
        (rank, index): (usize, usize),
        values: [T; N],
        operation: impl FnOnce(&Buffer, &Buffer, Target) -> striate_engine::Result,
    ) -> Result<T> {
        let mut result = [zero()];
        // SAFETY: both arrays are unused until the operation has been flushed.
        unsafe { operation(&values.buffer()?, &result.buffer_mut()?, self.element(rank, index)?)? };
        // An operation that brings no value changes nothing at the other rank.
        self.finish(rank as u32, values.is_empty()).map(|()| result[0])
    }

    pub(crate) fn engine(&self) -> &striate_engine::rma::Window {
        self.window.engine()
    }

    fn fetch(&self, rank: usize, index: usize, value: T, kernel: Kernel) -> Result<T> {
        self.on_element((rank, index), [value], |value, old, at| self.engine().accumulate(value, Some(old), at, kernel))
    }

    /// Combines `value` into an element, and gives its old value.
    pub fn fetch_op(&self, rank: usize, index: usize, value: T, op: impl Builtin<T>) -> Result<T> {
        self.fetch(rank, index, value, op::kernel(&op))
    }

    /// Reads an element.
    pub fn load(&self, rank: usize, index: usize) -> Result<T> {
        self.fetch(rank, index, zero(), Kernel::new(Op::NoOp, Scalar::U8).expect("any bytes can be kept"))
    }

    /// Replaces an element, and gives its old value.
    pub fn swap(&self, rank: usize, index: usize, value: T) -> Result<T> {
        self.fetch(rank, index, value, Kernel::new(Op::Replace, Scalar::U8).expect("any bytes can be replaced"))
    }

    /// Replaces a number with `new` if it has the bits of `expected`, and gives its old value.
    pub fn compare_and_swap(&self, rank: usize, index: usize, expected: T, new: T) -> Result<T>
    where
        op::Sum: Builtin<T>,
    {
        self.on_element((rank, index), [new, expected], |both, old, at| {
            let [new, expected] = [0, 1].map(|which| both.part(which * size_of::<T>(), size_of::<T>()));
            self.engine().compare_and_swap(&new, &expected, old, at)
        })
    }
}

type Fetch<'a, T> = Box<dyn Fn(usize, &mut [T]) -> Result<()> + 'a>;

/// An iterator over the pieces of a remote section. It fetches each when it is asked for it.
pub struct Pieces<'a, T> {
    left: Range<usize>,
    piece: usize,
    /// Fills a buffer with the elements from a position on.
    fetch: Fetch<'a, T>,
}

impl<T> Pieces<'_, T> {
    /// The position in the section of the next piece's first element.
    pub fn position(&self) -> usize {
        self.left.start
    }
}

impl<T: Plain> Iterator for Pieces<'_, T> {
    type Item = Result<Vec<T>>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = chunks(self.left.clone(), self.piece).next()?;
        self.left.start = next.end;
        Some(zeros(next.len()).and_then(|mut piece| (self.fetch)(next.start, &mut piece).map(|()| piece)))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let pieces = self.left.len().div_ceil(self.piece);
        (pieces, Some(pieces))
    }
}

impl<T: Plain> ExactSizeIterator for Pieces<'_, T> {}

impl<T> fmt::Debug for Pieces<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pieces").field("left", &self.left).field("piece", &self.piece).finish_non_exhaustive()
    }
}
