//! A thread that makes long nonblocking accesses while the program computes. It never calls the engine, whose lock
//! therefore stays with the program's thread.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, LazyLock, Mutex};
use std::task::{Poll, Waker};

use striate_engine::watch::Chore;
use striate_engine::{FileFault, Result, hold};

use crate::fault;

type Job = Box<dyn FnOnce() + Send>;

/// `None` if the thread could not be started.
static JOBS: LazyLock<Option<Sender<Job>>> = LazyLock::new(|| {
    let (sender, jobs) = channel::<Job>();
    striate_shm::spawn_deaf("striate-files", move || jobs.into_iter().for_each(|job| job())).ok().map(|_| sender)
});

/// The outcome of `access`, which runs on the thread if there is one, and else here.
pub async fn run(access: impl FnOnce() -> Result<usize> + Send + 'static) -> Result<usize> {
    let slot = Arc::new(Mutex::new((None, Waker::noop().clone())));
    let (filled, chore) = (slot.clone(), Chore::begin());
    let job: Job = Box::new(move || {
        let panicked = |_| Err(fault(FileFault::Other, "a fault in Striate ended the access"));
        let outcome = catch_unwind(AssertUnwindSafe(access)).unwrap_or_else(panicked);
        let mut slot = hold(&filled);
        slot.0 = Some(outcome);
        slot.1.wake_by_ref();
        drop(chore);
    });
    match &*JOBS {
        Some(jobs) => jobs.send(job).unwrap_or_else(|refused| (refused.0)()),
        None => job(),
    }
    std::future::poll_fn(|context| {
        let mut slot = hold(&slot);
        slot.1.clone_from(context.waker());
        slot.0.take().map_or(Poll::Pending, Poll::Ready)
    })
    .await
}
