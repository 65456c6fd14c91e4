//! Tasks: futures that run as part of progress, outside the engine's lock, and each complete a request.

use std::collections::{BTreeMap, VecDeque};
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};

use super::{Heir, Phase, RequestId, Status};
use crate::host::host;
use crate::mutex::hold;
use crate::{Result, state};

type Work = Pin<Box<dyn Future<Output = Result<Status>> + Send>>;

struct Task {
    request: u32,
    /// Gone once it has ended.
    work: Mutex<Option<Work>>,
}

// Wakers run under the engine's lock, and on threads that never take it. So these have locks of their own, under which
// nothing else is taken.
static WOKEN: Mutex<VecDeque<Arc<Task>>> = Mutex::new(VecDeque::new());
/// Who awaits each request whose heir is [`Heir::Task`].
static WAITING: Mutex<BTreeMap<u32, Waker>> = Mutex::new(BTreeMap::new());
/// Whether `WOKEN` has any. It is a hint, which changes only under that lock.
static ANY_WOKEN: AtomicBool = AtomicBool::new(false);

impl Wake for Task {
    fn wake(self: Arc<Self>) {
        let mut woken = hold(&WOKEN);
        woken.push_back(self);
        ANY_WOKEN.store(true, Ordering::Relaxed);
        drop(woken);
        host().mailbox().bell.ring();
    }
}

impl Task {
    fn poll(self: &Arc<Self>) {
        let (waker, mut work) = (Waker::from(self.clone()), hold(&self.work));
        let polled = work.as_mut().map(|work| work.as_mut().poll(&mut Context::from_waker(&waker)));
        let Some(Poll::Ready(outcome)) = polled else { return };
        *work = None;
        let mut state = state::lock();
        match outcome {
            Ok(status) => state.requests[self.request].status = status,
            Err(error) => state.requests[self.request].error = Some(error),
        }
        state.complete(self.request);
        state.wake_threads();
    }
}

#[inline(always)]
pub(crate) fn any_woken() -> bool {
    ANY_WOKEN.load(Ordering::Relaxed)
}

/// Takes one woken task as far as it goes. The caller must not hold the engine's lock.
#[cold]
pub(crate) fn run_woken() {
    let mut woken = hold(&WOKEN);
    let task = woken.pop_front();
    ANY_WOKEN.store(!woken.is_empty(), Ordering::Relaxed);
    drop(woken);
    task.inspect(|task| task.poll());
}

/// Wakes the task that awaits a request.
#[cold]
pub(super) fn wake_heir(request: u32) {
    let waker = hold(&WAITING).remove(&request);
    waker.into_iter().for_each(Waker::wake);
}

impl RequestId {
    /// A request that has the outcome of `work`. The work begins at once, and goes on in any thread that waits or
    /// tests. It may start operations and await them with [`completed`](Self::completed), but must not wait.
    pub fn task(label: u32, work: impl Future<Output = Result<Status>> + Send + 'static) -> Result<Self> {
        let mut state = state::lock();
        let request = state.requests.add(label, Heir::Caller)?;
        let id = state.requests.id(request);
        drop(state);
        Arc::new(Task { request, work: Mutex::new(Some(Box::pin(work))) }).poll();
        Ok(id)
    }

    /// What [`wait`](Self::wait) is to a thread, for a [task](Self::task).
    pub async fn completed(self) -> Result<Status> {
        if self == Self::SENT {
            return Ok(Status::EMPTY);
        }
        let index = state::lock().index_of(self)?;
        let poll = |context: &mut Context| {
            let mut state = state::lock();
            if state.requests[index].probe.is_some() {
                state.drop_probe(index);
            }
            if state.requests[index].phase != Phase::Pending {
                return Poll::Ready(state.requests.take(index).into_result());
            }
            state.requests[index].heir = Heir::Task;
            hold(&WAITING).insert(index, context.waker().clone());
            Poll::Pending
        };
        std::future::poll_fn(poll).await
    }
}
