//! Blocking collectives on plain slices, for the runtime's own agreements. But for the barrier, they need an
//! intracommunicator.

use striate_reduce::{Kernel, Op, Scalar};
use striate_schedule::{Call, Kind, Root};

use super::{Collective, Reduction};
use crate::{Buffer, Comm, Error, ErrorKind, Result};

impl Comm {
    /// Waits until all members have called it.
    pub fn barrier(&self) -> Result {
        self.collective(&Collective::new(Call::new(Kind::Barrier, 0), &[], &[]))
    }

    /// Gives every rank the root's `data`.
    pub fn bcast(&self, data: &mut [u8], root: u32) -> Result {
        let call = Call { root: Root::Rank(root), ..Call::new(Kind::Bcast, data.len()) };
        self.on_slice(Collective::new(call, &[], &[]), data)
    }

    /// Every rank's `own`, all of one length, in rank order.
    pub fn allgather(&self, own: &[u8]) -> Result<Vec<u8>> {
        let call = Call { in_place: true, ..Call::new(Kind::Allgather, own.len()) };
        let mut all = own.repeat(self.size() as usize);
        self.on_slice(Collective::new(call, &[], &[]), &mut all).map(|()| all)
    }

    /// Replaces `data`, which is whole elements, with its combination over all ranks.
    pub fn allreduce(&self, data: &mut [u8], kernel: Kernel) -> Result {
        let call = Call { in_place: true, ..Call::new(Kind::Allreduce, data.len()) };
        self.on_slice(Collective::new(call, &[], &[]).reducing(&Reduction::Kernel(kernel), kernel.unit()), data)
    }

    /// Replaces `words` with their combination over all ranks.
    pub fn allreduce_words(&self, words: &mut [u64], op: Op) -> Result {
        let undefined = || Error::new(ErrorKind::Argument, format_args!("{op:?} is not defined on integers"));
        let kernel = Kernel::new(op, Scalar::U64).ok_or_else(undefined)?;
        // SAFETY: the same memory, exclusively borrowed, and any bytes make valid words.
        self.allreduce(unsafe { std::slice::from_raw_parts_mut(words.as_mut_ptr().cast(), size_of_val(words)) }, kernel)
    }

    fn on_slice(&self, collective: Collective, data: &mut [u8]) -> Result {
        // SAFETY: `data` is exclusively borrowed until the blocking call has ended.
        let recv = [unsafe { Buffer::bytes(data.as_mut_ptr(), data.len()) }];
        self.collective(&Collective { recv: &recv, ..collective })
    }
}
