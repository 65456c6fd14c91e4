//! Put, get and the atomic operations.

use striate_layout::{Datatype, Layout, Plan};
use striate_reduce::{Kernel, Op};

use super::action::{Action, Operation};
use super::{Flavor, Window, link, service};
use crate::watch::check::windows::{Access, Effect};
use crate::{Buffer, Error, ErrorKind, Result, device, watch};

/// Bytes in a member's part of a window.
#[derive(Clone, Debug)]
pub struct Target {
    rank: u32,
    /// In the member's units.
    displacement: isize,
    /// `None` for `len` contiguous bytes at `offset`.
    layout: Option<Layout>,
    offset: isize,
    len: usize,
}

impl Target {
    /// A layout at a displacement.
    #[inline]
    pub fn laid_out(rank: u32, displacement: isize, layout: Layout) -> Self {
        let (offset, len) = (layout.dense(), layout.size());
        Self { rank, displacement, layout: offset.is_none().then_some(layout), offset: offset.unwrap_or(0), len }
    }

    /// `len` contiguous bytes at a displacement.
    #[inline]
    pub fn bytes(rank: u32, displacement: isize, len: usize) -> Self {
        Self { rank, displacement, layout: None, offset: 0, len }
    }

    /// `count` of a datatype at a displacement.
    #[inline(always)]
    pub fn typed(rank: u32, displacement: isize, count: usize, datatype: &Datatype) -> Result<Self> {
        match (datatype.dense(), count.checked_mul(datatype.size())) {
            (Some(offset), Some(len)) => Ok(Self { rank, displacement, layout: None, offset, len }),
            _ => Ok(Self::laid_out(rank, displacement, datatype.layout_of(count)?)),
        }
    }

    /// # Safety
    /// That of [`Buffer::bytes`], for the target's bytes with their origin at `address`.
    #[inline(always)]
    unsafe fn into_buffer(self, address: usize) -> Buffer {
        let origin = std::ptr::with_exposed_provenance(address);
        // SAFETY: the caller's promise.
        unsafe {
            match self.layout {
                None => Buffer::bytes(origin, self.len),
                Some(layout) => Buffer::laid_out(origin, layout),
            }
        }
    }
}

#[cold]
fn too_long(what: &str, len: usize, room: usize) -> Error {
    Error::new(ErrorKind::Argument, format_args!("{len} bytes do not fit the {what}, which has {room}"))
}

#[inline(always)]
fn fits(what: &str, len: usize, room: usize) -> Result {
    if len <= room { Ok(()) } else { Err(too_long(what, len, room)) }
}

/// A put or a get on this process's own part, which may be on a device.
#[cold]
fn copy_anywhere(operation: Operation, target: Buffer) -> Result {
    let target = target.recognised()?;
    operation.source.inspect(|source| source.copy_to(&target));
    operation.result.inspect(|result| target.copy_to(result));
    Ok(())
}

impl Window {
    /// Copies the origin's bytes to the target. The origin can be used again on return.
    #[inline(always)]
    pub fn put(&self, origin: &Buffer, target: Target) -> Result {
        fits("target", origin.len(), target.len)?;
        self.copy(
            Operation { action: Action::Put, source: Some(origin), result: None, len: origin.len(), unit: 1 },
            target,
        )
    }

    /// Copies the target's bytes to the origin, where they are after a flush or the end of the epoch.
    #[inline(always)]
    pub fn get(&self, origin: &Buffer, target: Target) -> Result {
        fits("origin", target.len, origin.len())?;
        self.copy(
            Operation { action: Action::Get, source: None, result: Some(origin), len: target.len, unit: 1 },
            target,
        )
    }

    /// Combines the origin's elements into the target's, each atomically, and puts the old ones in `result`.
    pub fn accumulate(&self, origin: &Buffer, result: Option<&Buffer>, target: Target, kernel: Kernel) -> Result {
        let (action, source, len) = match kernel.op() {
            Op::NoOp => (Action::Load, None, result.map_or(0, |_| target.len)),
            _ => (Action::Accumulate { kernel, fetch: result.is_some() }, Some(origin), origin.len()),
        };
        fits("target", len, target.len)?;
        fits("result", len, result.map_or(len, Buffer::len))?;
        if !len.is_multiple_of(kernel.unit()) {
            return Err(Error::new(
                ErrorKind::Argument,
                format_args!("{len} bytes are not whole elements of {}", kernel.unit()),
            ));
        }
        self.atomically(Operation { action, source, result, len, unit: kernel.unit() }, target)
    }

    /// Atomically replaces one element of up to 32 bytes with `new` if it is `expected`, and puts the old one in
    /// `result`.
    pub fn compare_and_swap(&self, new: &Buffer, expected: &Buffer, result: &Buffer, target: Target) -> Result {
        let (mut both, len) = ([0u8; 64], target.len);
        fits("element", len, new.len().min(expected.len()).min(result.len()).min(32))?;
        // SAFETY: the array outlives the buffer, since a source is not needed after its operation has been issued.
        let both = unsafe { Buffer::bytes(both.as_mut_ptr(), 2 * len) };
        new.copy_to(&both.part(0, len));
        expected.copy_to(&both.part(len, len));
        self.atomically(
            Operation {
                action: Action::CompareAndSwap,
                source: Some(&both),
                result: Some(result),
                len: 2 * len,
                unit: 2 * len,
            },
            target,
        )
    }

    #[inline(always)]
    fn copy(&self, operation: Operation, target: Target) -> Result {
        let Some(address) = self.locate(&target, operation.len)? else { return Ok(()) };
        if watch::is_on() {
            self.watch(operation, &target, address)?;
        }
        if !self.is_mapped(target.rank) {
            return self.copy_remotely(operation, target, address);
        }
        // SAFETY: `locate` has found the bytes inside the window, whose memory lives as long as it does.
        let target = unsafe { target.into_buffer(address) };
        if !self.flavor.is_allocated() && device::may_be_in_use() {
            return copy_anywhere(operation, target);
        }
        operation.source.inspect(|source| source.copy_to(&target));
        operation.result.inspect(|result| target.copy_to(result));
        Ok(())
    }

    /// Sends the bytes in the order that suits both layouts.
    fn copy_remotely(&self, operation: Operation, target: Target, address: usize) -> Result {
        let peer = self.comm.group().peer(target.rank);
        let origin = operation.source.or(operation.result).filter(|origin| origin.grain() > 1);
        let reordered = origin.zip(target.layout.as_ref()).and_then(|(origin, theirs)| {
            let (mine, theirs) = match operation.action {
                Action::Put => Plan::new(origin.whole_layout()?, theirs).reordered()?,
                _ => Plan::new(theirs, origin.whole_layout()?).reordered().map(|(theirs, mine)| (mine, theirs))?,
            };
            // SAFETY: a plan reorders the bytes of the layouts that it was given.
            Some((unsafe { origin.reordered(mine) }, theirs))
        });
        let Some((origin, theirs)) = &reordered else {
            return link::issue(peer, self.comm.context(), address, target.layout.as_ref(), operation);
        };
        let operation = Operation {
            source: operation.source.and(Some(origin)),
            result: operation.result.and(Some(origin)),
            ..operation
        };
        link::issue(peer, self.comm.context(), address, Some(theirs), operation)
    }

    fn atomically(&self, operation: Operation, target: Target) -> Result {
        let Some(address) = self.locate(&target, operation.len)? else { return Ok(()) };
        if watch::is_on() {
            self.watch(operation, &target, address)?;
        }
        let rank = target.rank;
        if !self.is_mapped(rank) {
            return link::issue(
                self.comm.group().peer(rank),
                self.comm.context(),
                address,
                target.layout.as_ref(),
                operation,
            );
        }
        // SAFETY: `locate` has found the bytes inside the window, whose memory lives as long as it does.
        let target = unsafe { target.into_buffer(address) };
        if self.flavor.is_allocated() {
            return self.exclusively(rank, || operation.apply(&target));
        }
        let target = if device::may_be_in_use() { target.recognised()? } else { target };
        let _service = service::lock();
        operation.apply(&target);
        Ok(())
    }

    #[cold]
    fn watch(
        &self,
        Operation { action, source, result, len, .. }: Operation,
        target: &Target,
        address: usize,
    ) -> Result {
        let effect = match action {
            Action::Put => Effect::Put,
            Action::Get => Effect::Get,
            Action::Load => Effect::Load,
            Action::Accumulate { kernel, fetch: false } if kernel.op() != Op::Replace => {
                Effect::Combine(kernel.op() as u8)
            }
            Action::Accumulate { .. } | Action::CompareAndSwap => Effect::Update,
        };
        let (start, era) = (address.wrapping_sub(self.extent(target.rank).address) as isize, self.era(target.rank));
        let access = Access { target: target.rank, effect, start, len: action.target_len(len), era };
        self.watch_access(access, source.or(result), target.layout.as_ref())
    }

    /// Checks the epoch and the bounds, and gives the address of the target's layout or bytes, unless `len` is zero.
    #[inline(always)]
    fn locate(&self, target: &Target, len: usize) -> Result<Option<usize>> {
        self.check_access(target.rank)?;
        if len == 0 {
            return Ok(None);
        }
        let extent = self.extent(target.rank);
        let start = target.displacement as i128 * extent.unit as i128 + target.offset as i128;
        let (low, high) = target
            .layout
            .as_ref()
            .map_or((0, target.len as i128), |layout| (layout.bounds().start as i128, layout.bounds().end as i128));
        let address = extent.address.wrapping_add(start as usize);
        let inside = match self.flavor {
            // Another process checks its own attachments.
            Flavor::Dynamic => {
                let attached =
                    |ranges: &mut Vec<_>| service::exposes(ranges, address, target.layout.as_ref(), 0..target.len);
                !self.is_mapped(target.rank) || service::with_ranges(self.comm.context(), attached)
            }
            _ => start + low >= 0 && start + high <= extent.size as i128,
        };
        if inside { Ok(Some(address)) } else { Err(self.outside(target.rank, start + low, start + high)) }
    }

    #[cold]
    fn outside(&self, rank: u32, low: i128, high: i128) -> Error {
        let cause = match self.flavor {
            Flavor::Dynamic => format!("addresses {low:#x}..{high:#x} are not attached at rank {rank}"),
            _ => {
                format!("bytes {low}..{high} lie outside the {} bytes of rank {rank}'s window", self.extent(rank).size)
            }
        };
        Error::new(ErrorKind::Range, cause)
    }
}
