//! Locks, as the queue of Mellor-Crummey and Scott: PEs get a lock in the order of asking, and each waits on its own
//! memory.
//!
//! A lock's first half is the last PE in the queue, on one PE that is its home. Its second half is each PE's own node.
//! PEs are counted from 1 there, so a lock that nobody wants is zero everywhere.

use std::sync::atomic::{AtomicU32, Ordering};

use striate_engine::flag;

use crate::atomic::{self, Change};
use crate::boundary::{Call, Ptr};
use crate::context::ContextHandle;
use crate::life::job;
use crate::order;
use crate::segment::Place;

/// In a node: a thread of this PE has the lock or is in its queue.
const CLAIMED: u32 = 1 << 31;
/// The PE before this one has passed the lock on.
const GRANTED: u32 = 1 << 30;
/// The PE after this one.
const NEXT: u32 = GRANTED - 1;

struct Lock {
    call: Call,
    address: Ptr<i64>,
    me: u32,
    tail: Place<'static>,
}

impl Lock {
    fn new(call: Call, address: Ptr<i64>) -> Self {
        let job = job(call);
        let place = |pe| atomic::words(call, "lock", address.cast(), 1, size_of::<i64>(), pe);
        // The locks of an array have different homes.
        let home = place(job.me).offset / size_of::<i64>() % job.size as usize;
        Self { call, address, me: job.me, tail: place(home as u32) }
    }

    /// Changes a PE's node at once, and gives what it was.
    fn change_node(&self, pe: u32, change: Change<u32>) -> u32 {
        let Place { segment, offset, .. } = self.tail;
        let Some(part) = segment.parts.get(pe as usize) else { self.damaged() };
        let node = Place { segment, part, pe, offset: offset + size_of::<u32>() };
        node.fetch(self.call, change)
    }

    fn damaged(&self) -> ! {
        self.call.fail(format_args!("lock = {:p} did not start as zero, or has been overwritten", self.address.0))
    }

    /// Waits until this PE's node meets a condition, and gives it.
    fn wait(&self, awaited: impl Fn() -> String, condition: impl Fn(u32) -> bool) -> u32 {
        // SAFETY: `new` has found an aligned `long` at the address.
        let node = unsafe { AtomicU32::from_ptr(self.address.0.cast::<u32>().add(1)) };
        let awaited = || format!("{} the lock at {:p}", awaited(), self.address.0);
        // Acquire: what the last holder wrote is read after this.
        self.call.need(flag::wait(awaited, || Some(node.load(Ordering::Acquire)).filter(|&node| condition(node))))
    }

    fn claim(&self) -> bool {
        self.change_node(self.me, Change::SetIf(0, CLAIMED)) == 0
    }
}

pub fn set(call: Call, address: Ptr<i64>) {
    let lock = Lock::new(call, address);
    while !lock.claim() {
        lock.wait(|| "this PE itself to clear".into(), |node| node == 0);
    }
    if let Some(before) = lock.tail.fetch(call, Change::Set(lock.me + 1)).checked_sub(1) {
        if before == lock.me || lock.change_node(before, Change::Or(lock.me + 1)) & CLAIMED == 0 {
            lock.damaged();
        }
        lock.wait(|| format!("PE {before} to clear"), |node| node & GRANTED != 0);
    }
}

pub fn test(call: Call, address: Ptr<i64>) -> i32 {
    let lock = Lock::new(call, address);
    if !lock.claim() {
        return 1;
    }
    let is_taken = lock.tail.fetch(call, Change::SetIf(0, lock.me + 1)) != 0;
    if is_taken {
        lock.change_node(lock.me, Change::Set(0));
    }
    is_taken.into()
}

pub fn clear(call: Call, address: Ptr<i64>) {
    let lock = Lock::new(call, address);
    let node = lock.change_node(lock.me, Change::Or(0));
    if node & CLAIMED == 0 {
        call.fail(format_args!("lock = {:p} is not held by this PE", address.0));
    }
    order::quiet(call, ContextHandle::DEFAULT);
    if node & NEXT != 0 || lock.tail.fetch(call, Change::SetIf(lock.me + 1, 0)) != lock.me + 1 {
        let next = lock.wait(|| "the next PE to join the queue of".into(), |node| node & NEXT != 0) & NEXT;
        lock.change_node(next - 1, Change::Or(GRANTED));
    }
    lock.change_node(lock.me, Change::Set(0));
}
