//! The thread that keeps the network moving while no caller polls it.
//!
//! To sleep on the provider's descriptor all the time would cost a switch of threads for every frame. So while callers
//! poll, it only looks now and then whether they still do.

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::Ordering;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, epoll, poll};

use crate::{Channel, Net, Result};

/// Between two looks at the callers; twice this is the longest that frames lie unseen.
const NAP: Duration = Duration::from_millis(2);
/// Sleeps that the descriptor should end have a limit all the same, which grows from the first to the longest.
const FIRST_SLEEP: Duration = Duration::from_micros(200);
const LONGEST_SLEEP: Duration = Duration::from_millis(100);
/// A descriptor that ends so many sleeps in a row for nothing is taken to be stuck.
const FALSE_ALARMS: u32 = 2;

/// Becomes readable at each new event of a descriptor, even if that never stops being readable. The TCP provider of
/// libfabric 1.17 and 1.18.0 leaves its own so, from the first completion on.
struct Edges(OwnedFd);

impl Edges {
    fn of(descriptor: BorrowedFd) -> Option<Self> {
        let edges = epoll::create(epoll::CreateFlags::CLOEXEC).ok()?;
        let flags = epoll::EventFlags::IN | epoll::EventFlags::ET;
        epoll::add(&edges, descriptor, epoll::EventData::new_u64(0), flags).ok().map(|()| Self(edges))
    }

    fn clear(&self) {
        // An edge that stays only costs one more look.
        let _ = epoll::wait(&self.0, &mut [MaybeUninit::uninit()], Some(&Timespec::default()));
    }
}

impl Net {
    /// Starts the thread. It calls `attend` whenever something has happened, and says whether a sleeper may care.
    pub fn hire_watchman(&'static self, attend: fn(bool)) -> Result {
        Ok(striate_shm::spawn_deaf("striate-network", move || drop(self.keep_watch(attend))).map(drop)?)
    }

    /// Tells the thread that the caller is about to sleep.
    pub fn hand_over(&self) {
        self.handed_over.store(self.polls.load(Ordering::Relaxed), Ordering::Relaxed);
        // The counter is full only if the thread has many wake-ups to see already.
        let _ = rustix::io::write(&self.wake, &1u64.to_ne_bytes());
    }

    /// Says whether `on` is readable.
    fn sleep(&self, on: Option<BorrowedFd>, limit: Duration) -> bool {
        let mut watched =
            [self.wake.as_fd(), on.unwrap_or(self.wake.as_fd())].map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
        // Every way out means the same: look again.
        let _ = poll(&mut watched, Timespec::try_from(limit).ok().as_ref());
        if !watched[0].revents().is_empty() {
            let _ = rustix::io::read(&self.wake, &mut [0; 8]);
        }
        on.is_some() && !watched[1].revents().is_empty()
    }

    fn keep_watch(&self, attend: fn(bool)) -> Result {
        let (mut seen, mut limit) = (0, FIRST_SLEEP);
        let (mut alarms, mut edges) = (0, None::<Edges>);
        while !self.dismissed.load(Ordering::Relaxed) {
            let polls = self.polls.load(Ordering::Relaxed);
            if std::mem::replace(&mut seen, polls) != polls && self.handed_over.load(Ordering::Relaxed) != polls {
                // Callers that are never idle would leave these lying.
                if self.has_waiting(Channel::Service) {
                    attend(true);
                }
                // To follow the edges would slow every frame of theirs.
                (limit, edges) = (FIRST_SLEEP, None);
                self.sleep(None, NAP);
                continue;
            }
            let (moved, may_sleep, descriptor, needs_polling) = self.with(|post| {
                if self.dismissed.load(Ordering::Relaxed) {
                    return (false, false, None, false);
                }
                let moved = post.progress();
                (moved, !moved && post.endpoint.may_sleep(), post.endpoint.wait, post.needs_polling())
            })?;
            if moved || self.has_waiting(Channel::Service) || self.has_waiting(Channel::Calls) {
                attend(moved);
            }
            (limit, alarms) = if moved { (FIRST_SLEEP, 0) } else { ((limit * 2).min(LONGEST_SLEEP), alarms) };
            if may_sleep {
                // SAFETY: the descriptor is the provider's until the process exits, and is only polled.
                let on = descriptor.map(|descriptor| unsafe { BorrowedFd::borrow_raw(descriptor) });
                edges = edges.or_else(|| on.filter(|_| alarms >= FALSE_ALARMS).and_then(Edges::of));
                let on = edges.as_ref().map(|edges| edges.0.as_fd()).or(on);
                let rang = self.sleep(on, if on.is_none() || needs_polling { limit.min(NAP) } else { limit });
                alarms = if rang { alarms.saturating_add(1) } else { 0 };
                edges.iter().filter(|_| rang).for_each(Edges::clear);
            } else if !moved && limit > NAP {
                // Some providers keep saying that they have work while they wait for a peer.
                self.sleep(None, FIRST_SLEEP);
            }
        }
        Ok(())
    }
}
