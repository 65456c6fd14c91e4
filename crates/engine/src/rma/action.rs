//! What a one-sided operation does to a piece of its target, given the packed bytes that go with it.

use std::mem::MaybeUninit;

use serde::{Deserialize, Serialize};
use striate_reduce::{Kernel, Op, Scalar};

use crate::Buffer;
use crate::device::{Region, or_abort};

/// The staging buffer for a target that has gaps or whose old values are wanted.
const STAGE: usize = 4096;
/// The same, where a device has a part: each piece costs a launch.
const DEVICE_STAGE: usize = 1 << 20;

#[derive(Clone, Copy)]
pub(super) enum Action {
    Put,
    Get,
    /// A get during which no accumulate runs.
    Load,
    /// Combines the bytes into the target, and if `fetch` replaces them with the target's old ones.
    Accumulate {
        kernel: Kernel,
        fetch: bool,
    },
    /// The bytes are a new value and an expected one. The first is replaced with the target's old value.
    CompareAndSwap,
}

/// An action as another process can read it: a kernel holds the address of code.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Coded {
    Put,
    Get,
    Load,
    /// With the places of its operation and its scalar in their lists.
    Accumulate(u8, u8, bool),
    CompareAndSwap,
}

impl From<Action> for Coded {
    fn from(action: Action) -> Self {
        match action {
            Action::Put => Self::Put,
            Action::Get => Self::Get,
            Action::Load => Self::Load,
            Action::Accumulate { kernel, fetch } => Self::Accumulate(kernel.op() as u8, kernel.scalar() as u8, fetch),
            Action::CompareAndSwap => Self::CompareAndSwap,
        }
    }
}

impl TryFrom<Coded> for Action {
    type Error = ();

    fn try_from(coded: Coded) -> Result<Self, ()> {
        Ok(match coded {
            Coded::Put => Self::Put,
            Coded::Get => Self::Get,
            Coded::Load => Self::Load,
            Coded::Accumulate(op, scalar, fetch) => {
                let (&op, &scalar) = Op::ALL.get(usize::from(op)).zip(Scalar::ALL.get(usize::from(scalar))).ok_or(())?;
                Self::Accumulate { kernel: Kernel::new(op, scalar).ok_or(())?, fetch }
            }
            Coded::CompareAndSwap => Self::CompareAndSwap,
        })
    }
}

impl Action {
    /// How many bytes of the target go with so many packed ones.
    pub fn target_len(self, packed: usize) -> usize {
        if let Self::CompareAndSwap = self { packed / 2 } else { packed }
    }

    /// Carries out an atomic action on the target from `position` on. The caller keeps other accumulates away.
    pub fn apply(self, target: &Buffer, position: usize, packed: &mut [u8]) {
        if let Some((region, start)) = target.region() {
            return or_abort(self.apply_on_device(region, start + position, packed));
        }
        let mut stage = [MaybeUninit::<u8>::uninit(); STAGE];
        let (old, len) = (stage.as_mut_ptr().cast::<u8>(), self.target_len(packed.len()));
        // SAFETY: each pointer is used for no more than the length of its slice or of the stage, which is filled
        // before it is read; the buffer checks its own side.
        unsafe {
            match (self, target.part(position, len).contiguous()) {
                (Self::Put | Self::Get, _) => unreachable!("plain copies need no stage"),
                (Self::Load, _) => target.read(position, packed.as_mut_ptr(), len),
                (Self::Accumulate { kernel, fetch: false }, Some(first)) => {
                    kernel.apply(first, packed.as_ptr(), first, len)
                }
                (Self::Accumulate { kernel, fetch }, _) => {
                    let step = STAGE - STAGE % kernel.unit();
                    for (piece, position) in packed.chunks_mut(step).zip((position..).step_by(step)) {
                        let (new, len) = (piece.as_mut_ptr(), piece.len());
                        target.read(position, old, len);
                        kernel.apply(old, new, new, len);
                        target.write(position, new, len);
                        if fetch {
                            new.copy_from_nonoverlapping(old, len);
                        }
                    }
                }
                (Self::CompareAndSwap, _) => {
                    let (new, expected) = packed.split_at_mut(len);
                    assert!(len <= STAGE);
                    target.read(position, old, len);
                    if std::slice::from_raw_parts(old, len) == expected {
                        target.write(position, new.as_ptr(), len);
                    }
                    new.as_mut_ptr().copy_from_nonoverlapping(old, len);
                }
            }
        }
    }

    #[cold]
    fn apply_on_device(self, target: &Region, position: usize, packed: &mut [u8]) -> crate::device::Result {
        let mut old =
            vec![0; if let Self::Accumulate { fetch: false, .. } = self { 0 } else { self.target_len(packed.len()) }];
        target.download(position, &mut old)?;
        match self {
            Self::Put | Self::Get => unreachable!("plain copies need no stage"),
            Self::Accumulate { kernel, .. } if kernel.op() == Op::Replace => target.upload(position, packed)?,
            Self::Accumulate { kernel, .. } => target.combine_bytes(position, packed, &kernel, false)?,
            Self::CompareAndSwap if packed[old.len()..] == old => target.upload(position, &packed[..old.len()])?,
            Self::CompareAndSwap | Self::Load => {}
        }
        packed[..old.len()].copy_from_slice(&old);
        Ok(())
    }
}

/// An action with the origin's buffers: where its packed bytes come from, and where they go afterwards.
#[derive(Clone, Copy)]
pub(super) struct Operation<'a> {
    pub action: Action,
    pub source: Option<&'a Buffer>,
    pub result: Option<&'a Buffer>,
    /// The packed bytes in all.
    pub len: usize,
    /// No piece may cut a multiple of this many, since those are handled atomically.
    pub unit: usize,
}

impl Operation<'_> {
    /// Does all of it to a target in this process's address space.
    pub fn apply(self, target: &Buffer) {
        let Some(source) = self.source else {
            return self.result.into_iter().for_each(|result| target.copy_to(result));
        };
        if self.len > STAGE && target.region().or(self.result.and_then(Buffer::region)).is_some() {
            return self.apply_in_steps(source, target, &mut Box::new_uninit_slice(DEVICE_STAGE));
        }
        self.apply_in_steps(source, target, &mut [MaybeUninit::uninit(); STAGE]);
    }

    #[inline(always)]
    fn apply_in_steps(self, source: &Buffer, target: &Buffer, stage: &mut [MaybeUninit<u8>]) {
        let step = stage.len() - stage.len() % self.unit;
        for position in (0..self.len).step_by(step) {
            let (packed, len) = (stage.as_mut_ptr().cast::<u8>(), step.min(self.len - position));
            // SAFETY: the stage has room for `len` bytes, and is filled before it is read.
            unsafe {
                source.read(position, packed, len);
                self.action.apply(target, position, std::slice::from_raw_parts_mut(packed, len));
                self.result.inspect(|result| result.write(position, packed, self.action.target_len(len)));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kernel_survives_being_coded() {
        for kernel in Op::ALL.iter().flat_map(|&op| Scalar::ALL.iter().filter_map(move |&of| Kernel::new(op, of))) {
            let Ok(Action::Accumulate { kernel: same, .. }) =
                Coded::from(Action::Accumulate { kernel, fetch: true }).try_into()
            else {
                panic!("{:?} is lost", kernel.op());
            };
            assert_eq!((same.op(), same.scalar()), (kernel.op(), kernel.scalar()));
        }
    }
}
