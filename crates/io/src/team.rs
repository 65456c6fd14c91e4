//! The collectives of a file's ranks, written once for blocking calls and for tasks.

use std::pin::pin;
use std::task::{Context, Poll, Waker};

use striate_engine::coll::{Call, Collective, Kind, Reduction, Root};
use striate_engine::{Buffer, Comm, Error, ErrorKind, FileFault, RequestId, Result};
use striate_reduce::{Kernel, Op, Scalar};

/// The kinds of error that keep their identity on the way to another rank. The first stands for the rest.
const KINDS: [ErrorKind; 16] = {
    use {ErrorKind::*, FileFault::*};
    [
        File(Other),
        File(Missing),
        File(Exists),
        File(BadName),
        File(Denied),
        File(ReadOnly),
        File(InUse),
        File(Full),
        File(Quota),
        File(Mode),
        File(NotSame),
        File(Unsupported),
        File(Conversion),
        Argument,
        Resource,
        Failed,
    ]
};

/// An error's message is cut to so many words.
const MESSAGE_WORDS: usize = 56;

/// The ranks of a file, as one call reaches them.
#[derive(Clone, Copy)]
pub struct Team<'a> {
    pub comm: &'a Comm,
    /// Whether awaiting waits in the engine, and so never suspends.
    blocks: bool,
}

/// Runs a future that awaits nothing but a [blocking](Team::blocking) team.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(value) => value,
        Poll::Pending => unreachable!("a blocking team never suspends"),
    }
}

/// # Safety
/// That of [`Buffer::bytes`].
pub unsafe fn words_as_buffer(words: &mut [u64]) -> Buffer {
    // SAFETY: the caller's promise; any bytes make valid words.
    unsafe { Buffer::bytes(words.as_mut_ptr().cast(), size_of_val(words)) }
}

impl<'a> Team<'a> {
    pub fn blocking(comm: &'a Comm) -> Self {
        Self { comm, blocks: true }
    }

    /// For a task, which must have the communicator to itself.
    pub fn suspending(comm: &'a Comm) -> Self {
        Self { comm, blocks: false }
    }

    /// After a death it still waits for the rest, which would else go on using their buffers.
    pub async fn finish_all(self, requests: impl IntoIterator<Item = RequestId>) -> Result {
        let mut outcome = Ok(());
        for request in requests {
            match if self.blocks { request.finish() } else { request.completed().await.map(drop) } {
                Err(error) if !error.is_failure() => return Err(error),
                finished => outcome = outcome.and(finished),
            }
        }
        outcome
    }

    async fn run(self, collective: Collective<'_>, words: &mut [u64]) -> Result {
        // SAFETY: the words are borrowed until the collective has ended, and the engine runs each task to its end.
        let recv = [unsafe { words_as_buffer(words) }];
        let collective = Collective { recv: &recv, ..collective };
        if self.blocks {
            return self.comm.collective(&collective);
        }
        self.finish_all([self.comm.start_collective(&collective)?]).await
    }

    fn in_place(kind: Kind, words: usize) -> Collective<'static> {
        Collective::new(Call { in_place: true, ..Call::new(kind, words * size_of::<u64>()) }, &[], &[])
    }

    pub async fn broadcast(self, words: &mut [u64], root: u32) -> Result {
        let call = Call { root: Root::Rank(root), ..Call::new(Kind::Bcast, size_of_val(words)) };
        self.run(Collective::new(call, &[], &[]), words).await
    }

    /// Every rank's words.
    pub async fn gather<const N: usize>(self, own: [u64; N]) -> Result<Vec<[u64; N]>> {
        let mut all = vec![own; self.comm.size() as usize];
        self.run(Self::in_place(Kind::Allgather, N), all.as_flattened_mut()).await.map(|()| all)
    }

    /// Replaces the word for each rank with that rank's word for this one.
    pub async fn transpose(self, words: &mut [u64]) -> Result {
        self.run(Self::in_place(Kind::Alltoall, 1), words).await
    }

    /// Fails on every rank if it has failed on any, and else gives the largest of each of the ranks' words.
    ///
    /// A rank that failed keeps its own error. The others get that of the lowest such rank.
    pub async fn agree_on_largest<const N: usize>(self, own: Result<[u64; N]>) -> Result<[u64; N]> {
        let mut words = vec![own.as_ref().map_or(u64::from(self.comm.size() - self.comm.rank()), |_| 0)];
        words.extend(own.as_ref().unwrap_or(&[0; N]));
        let largest = Reduction::Kernel(Kernel::new(Op::Max, Scalar::U64).expect("integers have a maximum"));
        self.run(Self::in_place(Kind::Allreduce, N + 1).reducing(&largest, size_of::<u64>()), &mut words).await?;
        if words[0] == 0 {
            return Ok(std::array::from_fn(|at| words[1 + at]));
        }
        let failed = self.comm.size() - words[0] as u32;
        let mut report = own.as_ref().map_or_else(encode, |_| [0; _]);
        self.broadcast(&mut report, failed).await?;
        own.and(Err(decode(&report, failed)))
    }

    /// Fails on every rank if it has failed on any. No rank leaves before all have entered.
    pub async fn agree<T>(self, own: Result<T>) -> Result<T> {
        self.agree_on_largest(own.as_ref().map(|_| []).map_err(Error::clone)).await.and(own)
    }

    /// Like [`agree`](Self::agree), and fails if the ranks' values of the argument `name` differ.
    pub async fn agree_on_same(self, name: &str, own: Result<u64>) -> Result<u64> {
        match self.agree_on_largest(own.map(|value| [value, !value])).await? {
            [largest, not_least] if largest == !not_least => Ok(largest),
            _ => Err(crate::fault(FileFault::NotSame, format_args!("the ranks give different values for {name}"))),
        }
    }
}

fn encode(error: &Error) -> [u64; 1 + MESSAGE_WORDS] {
    let mut text = error.to_string().into_bytes();
    text.resize(MESSAGE_WORDS * size_of::<u64>(), 0);
    let kind = KINDS.iter().position(|&kind| kind == error.kind()).unwrap_or(0) as u64;
    std::array::from_fn(|at| at.checked_sub(1).map_or(kind, |at| u64::from_le_bytes(text.as_chunks().0[at])))
}

fn decode([kind, text @ ..]: &[u64; 1 + MESSAGE_WORDS], rank: u32) -> Error {
    let text: Vec<u8> = text.iter().flat_map(|word| word.to_le_bytes()).take_while(|&byte| byte != 0).collect();
    Error::new(KINDS[*kind as usize], format_args!("on rank {rank}: {}", String::from_utf8_lossy(&text)))
}
