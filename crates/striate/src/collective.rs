//! Blocking collectives.

use striate_engine::Buffer;
use striate_engine::coll::{Blocks, Call, Collective, Kind, Root};

use crate::error::ensure;
use crate::op::{self, Op};
use crate::plain::{name, stamp, zeros};
use crate::{Comm, Data, DataMut, Error, ErrorKind, Plain, Result};

/// What a rank brings to a collective.
#[derive(Clone, Copy)]
#[repr(C)]
struct Label {
    count: usize,
    stamp: u32,
    size: u32,
    /// The end of the type's name, padded with spaces.
    name: [u8; 48],
}

// SAFETY: all its fields are plain.
unsafe impl Plain for Label {
    const SIGNATURE: crate::Signature = crate::Signature::new::<Self>("Label");
}

impl Label {
    /// The count of a root whose arguments are wrong.
    const REFUSED: usize = usize::MAX;

    fn of<T: Plain>(count: usize) -> Self {
        let (mut padded, name) = ([b' '; 48], name::<T>().as_bytes());
        let tail = &name[name.len().saturating_sub(padded.len())..];
        padded[..tail.len()].copy_from_slice(tail);
        Self { count, stamp: stamp::<T>().0.get(), size: size_of::<T>() as u32, name: padded }
    }

    fn check<T: Plain>(&self, rank: usize) -> Result<usize> {
        let theirs = || String::from_utf8_lossy(self.name.trim_ascii_end());
        ensure!(
            self.stamp == stamp::<T>().0.get(),
            Type,
            "rank {rank} has {}, and this rank {}",
            theirs(),
            name::<T>()
        );
        ensure!(self.count != Self::REFUSED, Length, "the data of rank {rank} does not make a part for each rank");
        Ok(self.count)
    }
}

/// One side of a collective.
pub(crate) enum Side {
    /// A buffer, and the bytes in each of its blocks.
    Even([Buffer; 1], usize),
    /// A buffer for each rank, and their lengths.
    Uneven(Vec<Buffer>, Vec<usize>),
}

impl Side {
    pub const NONE: Self = Self::Even([Buffer::EMPTY], 0);

    pub fn blocks(buffer: Buffer, blocks: usize) -> Self {
        let len = buffer.len() / blocks;
        Self::Even([buffer], len)
    }

    pub fn whole(buffer: Buffer) -> Self {
        Self::blocks(buffer, 1)
    }

    fn each(buffers: Vec<Buffer>) -> Self {
        let lens = buffers.iter().map(Buffer::len).collect();
        Self::Uneven(buffers, lens)
    }

    /// A buffer cut into so many elements of `T` for each rank.
    pub fn cut<T>(buffer: &Buffer, counts: &[usize]) -> Self {
        let cut = |start: &mut usize, count: &usize| {
            let len = count * size_of::<T>();
            Some(buffer.part(std::mem::replace(start, *start + len), len))
        };
        Self::each(counts.iter().scan(0, cut).collect())
    }

    fn parts(&self) -> (Blocks<'_>, &[Buffer]) {
        match self {
            Self::Even(buffer, len) => (Blocks::Same(*len), buffer),
            Self::Uneven(buffers, lens) => (Blocks::Each(lens), buffers),
        }
    }
}

/// A call whose one buffer holds its input and then its result.
pub(crate) fn in_place(kind: Kind, root: u32, buffer: &[Buffer; 1]) -> Collective<'_> {
    let call = Call { root: Root::Rank(root), in_place: kind != Kind::Bcast, ..Call::new(kind, buffer[0].len()) };
    Collective::new(call, &[], buffer)
}

/// Collectives.
///
/// Those that move data check that the ranks have the same type, and lengths that fit. Reductions do not, as it would
/// take as long as a small one does: their data must have one type and length on all ranks.
impl Comm {
    pub(crate) fn run(&self, kind: Kind, root: u32, send: &Side, receive: &Side) -> Result<()> {
        let ((send, from), (recv, into)) = (send.parts(), receive.parts());
        let call = Call { root: Root::Rank(root), send, recv, ..Call::new(kind, 0) };
        Ok(self.engine().collective(&Collective::new(call, from, into))?)
    }

    /// Runs a collective whose result is a new vector.
    fn run_into<T: Plain>(&self, len: usize, run: impl FnOnce(Buffer) -> Result<()>) -> Result<Vec<T>> {
        let mut result = zeros(len)?;
        // SAFETY: the vector is unused until the blocking call has ended.
        run(unsafe { result.buffer_mut()? }).map(|()| result)
    }

    /// Waits until all ranks have called it.
    pub fn barrier(&self) -> Result<()> {
        Ok(self.engine().barrier()?)
    }

    pub(crate) fn broadcast_buffer(&self, buffer: Buffer, root: u32) -> Result<()> {
        Ok(self.engine().collective(&in_place(Kind::Bcast, root, &[buffer]))?)
    }

    /// Gives every rank the root's elements.
    pub fn broadcast<D: DataMut + ?Sized>(&self, data: &mut D, root: usize) -> Result<()> {
        // SAFETY: `data` is borrowed until the blocking call has ended.
        let buffer = unsafe { data.buffer_mut()? };
        let (count, label) = (count::<D::Elem>(&buffer), self.announce::<D::Elem>(count::<D::Elem>(&buffer), root)?);
        let fits = label.check::<D::Elem>(root).and_then(|sent| {
            ensure!(sent == count, Length, "rank {root} broadcasts {sent} elements, and this rank has {count}");
            Ok(())
        });
        if fits.is_ok() {
            return self.broadcast_buffer(buffer, root as u32);
        }
        // Other ranks rely on this one to pass the bytes on.
        self.run_into::<u8>(label.count.saturating_mul(label.size as usize), |spare| {
            self.broadcast_buffer(spare, root as u32)
        })?;
        fits
    }

    pub(crate) fn broadcast_vec(&self, bytes: &[u8], root: usize) -> Result<Vec<u8>> {
        let len = self.announce::<u8>(bytes.len(), root)?.check::<u8>(root)?;
        let mut all = if self.rank() == root { bytes.to_vec() } else { zeros(len)? };
        // SAFETY: the vector is unused until the blocking call has ended.
        self.broadcast_buffer(unsafe { all.buffer_mut()? }, root as u32).map(|()| all)
    }

    fn announce<T: Plain>(&self, count: usize, root: usize) -> Result<Label> {
        let mut label = [Label::of::<T>(count)];
        // SAFETY: the label is unused until the blocking call has ended.
        self.broadcast_buffer(unsafe { label.buffer_mut()? }, self.check_rank(root)?).map(|()| label[0])
    }

    /// Every rank's count, unless they have different types or one has refused.
    fn counts<T: Plain>(&self, count: usize) -> Result<Vec<usize>> {
        let mut labels = vec![Label::of::<T>(count); self.size()];
        let call = Call { in_place: true, ..Call::new(Kind::Allgather, size_of::<Label>()) };
        // SAFETY: the labels are unused until the blocking call has ended.
        self.engine().collective(&Collective::new(call, &[], &[unsafe { labels.buffer_mut()? }]))?;
        labels.iter().enumerate().map(|(rank, label)| label.check::<T>(rank)).collect()
    }

    /// Every rank's elements with their counts, at `root` or everywhere. Other ranks get neither.
    pub(crate) fn collect<D: Data + ?Sized>(
        &self,
        data: &D,
        root: Option<usize>,
    ) -> Result<(Vec<D::Elem>, Vec<usize>)> {
        // SAFETY: `data` is borrowed until the blocking call has ended.
        let (own, at) = (unsafe { data.buffer()? }, self.check_rank(root.unwrap_or(0))?);
        let mut counts = self.counts::<D::Elem>(count::<D::Elem>(&own))?;
        let even = counts.iter().all(|&count| count == counts[0]);
        let kind = match (root, even) {
            (Some(_), true) => Kind::Gather,
            (Some(_), false) => Kind::Gatherv,
            (None, true) => Kind::Allgather,
            (None, false) => Kind::Allgatherv,
        };
        if root.is_some_and(|root| root != self.rank()) {
            counts.clear();
        }
        let all = self.run_into(counts.iter().sum(), |all| {
            let all = if even || counts.is_empty() {
                Side::blocks(all, self.size())
            } else {
                Side::cut::<D::Elem>(&all, &counts)
            };
            self.run(kind, at, &Side::whole(own), &all)
        })?;
        Ok((all, counts))
    }

    /// The elements of all ranks, one rank's after another, at the root; elsewhere the vector is empty. Ranks may have
    /// any numbers of them.
    pub fn gather<D: Data + ?Sized>(&self, data: &D, root: usize) -> Result<Vec<D::Elem>> {
        self.collect(data, Some(root)).map(|(all, _)| all)
    }

    /// Like [`gather`](Self::gather), with the result on every rank.
    pub fn all_gather<D: Data + ?Sized>(&self, data: &D) -> Result<Vec<D::Elem>> {
        self.collect(data, None).map(|(all, _)| all)
    }

    /// The elements in each rank's equal part of a buffer, or [`Label::REFUSED`].
    fn equal_part<T>(&self, buffer: &Buffer) -> usize {
        let count = count::<T>(buffer);
        if count.is_multiple_of(self.size()) { count / self.size() } else { Label::REFUSED }
    }

    /// This rank's part of the root's elements, which are cut into equal parts. Other ranks' `data` is ignored.
    pub fn scatter<D: Data + ?Sized>(&self, data: &D, root: usize) -> Result<Vec<D::Elem>> {
        // SAFETY: `data` is borrowed until the blocking call has ended.
        let (all, at) = (unsafe { data.buffer()? }, self.check_rank(root)?);
        let own = if self.rank() == root { self.equal_part::<D::Elem>(&all) } else { 0 };
        let all = if self.rank() == root { Side::blocks(all, self.size()) } else { Side::NONE };
        self.run_into(self.counts::<D::Elem>(own)?[root], |own| self.run(Kind::Scatter, at, &all, &Side::whole(own)))
    }

    /// Cuts each rank's elements into equal parts, and gives rank `i` part `i` of each, in order of rank.
    pub fn all_to_all<D: Data + ?Sized>(&self, data: &D) -> Result<Vec<D::Elem>> {
        // SAFETY: `data` is borrowed until the blocking call has ended.
        let sent = unsafe { data.buffer()? };
        let parts = self.counts::<D::Elem>(self.equal_part::<D::Elem>(&sent))?;
        if let Some((rank, other)) = parts.iter().enumerate().find(|&(_, &part)| part != parts[0]) {
            let cause = format_args!("rank 0 has parts of {} elements, and rank {rank} of {other}", parts[0]);
            return Err(Error::new(ErrorKind::Length, cause));
        }
        self.run_into(parts[0] * self.size(), |all| {
            self.run(Kind::Alltoall, 0, &Side::blocks(sent, self.size()), &Side::blocks(all, self.size()))
        })
    }

    /// Sends `parts[i]` to rank `i`, and returns what each rank has sent here. Parts may have any lengths.
    pub fn all_to_all_parts<D: Data>(&self, parts: &[D]) -> Result<Vec<Vec<D::Elem>>> {
        self.counts::<D::Elem>(if parts.len() == self.size() { 0 } else { Label::REFUSED })?;
        // SAFETY: the parts are borrowed until the blocking call has ended.
        let sent = parts.iter().map(|part| unsafe { part.buffer() }).collect::<Result<Vec<_>>>()?;
        let counts: Vec<usize> = sent.iter().map(count::<D::Elem>).collect();
        let mut received = self.all_to_all(&counts)?.into_iter().map(zeros).collect::<Result<Vec<_>>>()?;
        // SAFETY: the vectors are unused until the blocking call has ended.
        let into = received.iter_mut().map(|part| unsafe { part.buffer_mut() }).collect::<Result<_>>()?;
        self.run(Kind::Alltoallv, 0, &Side::each(sent), &Side::each(into)).map(|()| received)
    }

    /// This rank's one of the root's `parts`, which may have any lengths. Other ranks' `parts` are ignored.
    pub fn scatter_parts<D: Data>(&self, parts: &[D], root: usize) -> Result<Vec<D::Elem>> {
        let (at, is_root) = (self.check_rank(root)?, self.rank() == root);
        self.counts::<D::Elem>(if !is_root || parts.len() == self.size() { 0 } else { Label::REFUSED })?;
        // SAFETY: the parts are borrowed until the blocking call has ended.
        let sent = parts.iter().filter(|_| is_root).map(|part| unsafe { part.buffer() }).collect::<Result<Vec<_>>>()?;
        let own = self.scatter(&sent.iter().map(count::<D::Elem>).collect::<Vec<_>>(), root)?;
        let sent = if is_root { Side::each(sent) } else { Side::NONE };
        self.run_into(own.iter().sum(), |own| self.run(Kind::Scatterv, at, &sent, &Side::whole(own)))
    }

    #[inline]
    fn run_reducing<T: Plain>(&self, collective: Collective, op: &impl Op<T>) -> Result<()> {
        // SAFETY: the call blocks, and the engine keeps nothing of it.
        Ok(unsafe { op::lend(op, |op| self.engine().collective(&collective.reducing(op, size_of::<T>()))) }?)
    }

    #[inline]
    fn reduce_in_place<D: DataMut + ?Sized>(&self, kind: Kind, data: &mut D, op: &impl Op<D::Elem>) -> Result<()> {
        // SAFETY: `data` is borrowed until the blocking call has ended.
        self.run_reducing(in_place(kind, 0, &[unsafe { data.buffer_mut()? }]), op)
    }

    /// Each element combined over all ranks, at the root; elsewhere the vector is empty.
    pub fn reduce<D: Data + ?Sized>(&self, data: &D, op: impl Op<D::Elem>, root: usize) -> Result<Vec<D::Elem>> {
        // SAFETY: `data` is borrowed until the blocking call has ended.
        let own = [unsafe { data.buffer()? }];
        let call = Call { root: Root::Rank(self.check_rank(root)?), ..Call::new(Kind::Reduce, own[0].len()) };
        let len = if self.rank() == root { count::<D::Elem>(&own[0]) } else { 0 };
        self.run_into(len, |result| self.run_reducing(Collective::new(call, &own, &[result]), &op))
    }

    /// Cuts the combination of all ranks' elements into equal parts, and returns this rank's.
    pub fn reduce_scatter<D: Data + ?Sized>(&self, data: &D, op: impl Op<D::Elem>) -> Result<Vec<D::Elem>> {
        // SAFETY: `data` is borrowed until the blocking call has ended.
        let own = [unsafe { data.buffer()? }];
        let (len, part) = (count::<D::Elem>(&own[0]), self.equal_part::<D::Elem>(&own[0]));
        ensure!(part != Label::REFUSED, Length, "{len} elements do not make {} equal parts", self.size());
        let call =
            Call { recv: Blocks::Same(part * size_of::<D::Elem>()), ..Call::new(Kind::ReduceScatter, own[0].len()) };
        self.run_into(part, |result| self.run_reducing(Collective::new(call, &own, &[result]), &op))
    }

    /// Replaces each element with its combination over all ranks. All get the same bits.
    #[inline]
    pub fn all_reduce<D: DataMut + ?Sized>(&self, data: &mut D, op: impl Op<D::Elem>) -> Result<()> {
        self.reduce_in_place(Kind::Allreduce, data, &op)
    }

    /// The combination of one value from each rank.
    #[inline]
    pub fn all_reduce_one<T: Plain>(&self, value: T, op: impl Op<T>) -> Result<T> {
        let mut data = [value];
        self.all_reduce(&mut data, op).map(|()| data[0])
    }

    /// Replaces each element with its combination over the ranks up to this one.
    pub fn scan<D: DataMut + ?Sized>(&self, data: &mut D, op: impl Op<D::Elem>) -> Result<()> {
        self.reduce_in_place(Kind::Scan, data, &op)
    }

    /// Replaces each element with its combination over the ranks before this one. Rank 0's stay as they are.
    pub fn exclusive_scan<D: DataMut + ?Sized>(&self, data: &mut D, op: impl Op<D::Elem>) -> Result<()> {
        self.reduce_in_place(Kind::Exscan, data, &op)
    }
}

pub(crate) fn count<T>(buffer: &Buffer) -> usize {
    buffer.len() / size_of::<T>()
}
