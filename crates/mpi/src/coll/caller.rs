//! Hands a checked collective to the engine, in the form in which it was called.

use std::sync::Arc;

use striate_engine::RequestId;
use striate_engine::coll::{Collective, Reduction};

use super::common::*;
use super::op::Bound;

/// The form of a call, and where its request goes.
#[derive(Clone, Copy)]
pub enum Mode {
    /// It returns when it is complete.
    Blocking,
    /// It starts at once.
    Nonblocking(Out<RequestHandle>),
    /// It starts with each `MPI_Start`.
    Persistent(Out<RequestHandle>),
}

/// The arguments that all collectives have.
#[derive(Clone, Copy)]
pub struct Caller<'a> {
    /// The communicator.
    pub comm: &'a Comm,
    /// The form.
    pub mode: Mode,
}

impl Caller<'_> {
    /// How many ranks this one exchanges blocks with.
    #[inline(always)]
    pub fn peers(self) -> usize {
        self.comm.partners().size() as usize
    }

    /// Checks a root.
    #[inline(always)]
    pub fn root(self, root: Arg<i32>) -> Result<Root> {
        match root.value {
            MPI_ROOT if self.comm.remote_group().is_some() => Ok(Root::Here),
            MPI_PROC_NULL if self.comm.remote_group().is_some() => Ok(Root::Beside),
            _ => root.below(self.comm.partners().size(), MPI_ERR_ROOT).map(Root::Rank),
        }
    }

    /// Whether this rank is the root.
    #[inline(always)]
    pub fn is_root(self, root: Root) -> bool {
        root == if self.comm.remote_group().is_some() { Root::Here } else { Root::Rank(self.comm.rank()) }
    }

    /// Whether a send buffer asks for the call to be in place.
    #[inline(always)]
    pub fn in_place(self, sendbuf: Buf) -> Result<bool> {
        if sendbuf.value == MPI_IN_PLACE && self.comm.remote_group().is_some() {
            return Err(sendbuf.reject(MPI_ERR_BUFFER, "is not allowed on an intercommunicator"));
        }
        Ok(sendbuf.value == MPI_IN_PLACE)
    }

    /// Refuses an intercommunicator.
    #[inline(always)]
    pub fn intra(self) -> Result<Self> {
        self.comm.remote_group().map_or(Ok(self), |_| Err(Error::new(MPI_ERR_COMM, "comm is an intercommunicator")))
    }

    /// Makes the call. One that only moves data takes its sizes from its sides; a reduction has them already.
    #[inline(always)]
    pub fn run(self, call: Call, send: &impl Side, recv: &impl Side, op: Option<Bound>) -> Result {
        let ((send, sent), (recv, received)) = (send.parts(), recv.parts());
        let (reduction, unit) = match op {
            None => return self.launch(&Collective::new(Call { send: sent, recv: received, ..call }, send, recv)),
            Some(Bound::Kernel(kernel)) => (Reduction::Kernel(kernel), kernel.unit()),
            Some(Bound::User(user)) => {
                let user = if matches!(self.mode, Mode::Blocking) { user } else { user.outliving_call()? };
                let unit = user.unit();
                (Reduction::User(Arc::new(move |left, right| user.apply(left, right))), unit)
            }
        };
        self.launch(&Collective::new(call, send, recv).reducing(&reduction, unit))
    }

    #[inline(always)]
    fn launch(self, collective: &Collective) -> Result {
        match self.mode {
            Mode::Blocking => Ok(self.comm.collective(collective)?),
            Mode::Nonblocking(place) => place.reply(handle(self.comm.start_collective(collective)?)),
            Mode::Persistent(place) => place.reply(handle(self.comm.persistent_collective(collective)?)),
        }
    }
}

fn handle(request: RequestId) -> RequestHandle {
    RequestHandle::from_id(request.bits())
}
