//! Point-to-point messages and requests: the arguments and results that their calls share.

pub mod buffered;
pub mod complete;
pub mod generalized;
pub mod partitioned;
pub mod probe;
pub mod request;
pub mod transfer;

use striate_engine::{self as engine, Completion, Pattern, Source};

use crate::prelude::*;

/// A rank of the group that the communicator sends to, or `None` for `MPI_PROC_NULL`.
#[inline(always)]
pub fn partner(comm: &engine::Comm, rank: Arg<i32>) -> Result<Option<u32>> {
    if rank.value == MPI_PROC_NULL { Ok(None) } else { rank.below(comm.partners().size(), MPI_ERR_RANK).map(Some) }
}

#[inline(always)]
fn send_tag(tag: Arg<i32>) -> Result<u32> {
    tag.nonnegative(MPI_ERR_TAG).map(|tag| tag as u32)
}

#[inline(always)]
fn pattern(comm: &engine::Comm, source: Arg<i32>, tag: Arg<i32>) -> Result<Pattern> {
    let source = match source.value {
        MPI_ANY_SOURCE => Source::Any,
        _ => partner(comm, source)?.map_or(Source::Null, Source::Rank),
    };
    Ok(Pattern { source, tag: if tag.value == MPI_ANY_TAG { None } else { Some(send_tag(tag)?) } })
}

impl From<engine::Status> for Status {
    #[inline(always)]
    fn from(status: engine::Status) -> Self {
        let source = match status.source {
            Source::Rank(rank) => rank as i32,
            Source::Any => MPI_ANY_SOURCE,
            Source::Null => MPI_PROC_NULL,
        };
        Self::new(source, status.tag.map_or(MPI_ANY_TAG, |tag| tag as i32), status.bytes as u64)
            .with_cancelled(status.cancelled)
    }
}

/// Stores the status of a completed operation, and returns its error for the handler of its own object.
#[inline(always)]
fn report(completion: Completion, status: &mut StatusOut) -> Result {
    status.set(completion.status.into());
    completion.error.map_or(Ok(()), |error| Err(Error::from(error).on(Target::labelled(completion.label))))
}
