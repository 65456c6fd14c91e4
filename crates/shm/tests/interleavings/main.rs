//! The rings and the locks, from their own source files, under every interleaving and every reordering that loom
//! models. The data that they guard is shadowed by loom's cells, which fail on any access that is not ordered.
#![allow(dead_code, reason = "the crate's files are compiled whole")]

#[path = "../../src/guarded.rs"]
mod guarded;
#[path = "../../src/inbox.rs"]
mod inbox;
#[path = "../../src/mailbox.rs"]
mod mailbox;
mod memory;
#[path = "../../src/ring.rs"]
mod ring;
#[path = "../../src/shared_lock.rs"]
mod shared_lock;
#[path = "../../src/slate.rs"]
mod slate;
mod sync;

use std::rc::Rc;

use loom::cell::Cell;
use loom::thread::{spawn, yield_now};
use striate_shm::{Bell, Name, Padded, Result};

use crate::guarded::Guarded;
use crate::inbox::{Directory, Inbox};
use crate::mailbox::{Channel, Mailbox};
use crate::memory::{Mapping, Segment, courier, remote};
use crate::ring::{Receiver, RingSize, Sender};
use crate::shared_lock::{LockKind, SharedLock};
use crate::slate::Slate;

/// Two cells and two lines of bulk, so that the third message reuses both.
const SIZE: RingSize = RingSize { cells: 2, bulk: 128 };

fn explore(preemptions: usize, execution: impl Fn() + Send + Sync + 'static) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(preemptions);
    model.check(move || {
        sync::fill_pool();
        Segment::current().clear();
        execution();
    });
}

fn until<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    loop {
        match attempt() {
            Some(value) => return value,
            None => yield_now(),
        }
    }
}

fn inbox() -> Inbox<u32> {
    Inbox::new(Segment::current(), 0, Channel::Messages, |writer| (writer.rank, Segment::current().mailbox(0)))
}

/// Sends the numbers below `count`, each of which it also leaves in the shadow of its place in the ring.
fn write(rank: u32, count: u32, bulk: usize) -> Rc<[Cell<u32>; 2]> {
    let shadow = Rc::new([u32::MAX; 2].map(Cell::new));
    let places = shadow.clone();
    spawn(move || {
        let mut ring = Sender::open(Segment::current(), Name { job: 0, rank }, 0, Channel::Messages, SIZE).unwrap();
        for number in 0..count {
            until(|| ring.find_room(bulk));
            places[number as usize % 2].set(number);
            // SAFETY: the ring has just granted the room.
            unsafe { ring.publish(number, bulk) };
        }
    });
    shadow
}

/// Takes the next cell from any writer, checks it against its shadow, and gives the writer and the number.
fn read(inbox: &mut Inbox<u32>, shadows: &[Rc<[Cell<u32>; 2]>]) -> (u32, u32) {
    let index = until(|| {
        inbox.attend().unwrap();
        inbox.watched().to_vec().into_iter().find(|&index| inbox.ring(index).is_ready())
    });
    let ring = inbox.ring(index);
    let (&number, bulk) = ring.peek().unwrap();
    assert_eq!(shadows[ring.writer() as usize][number as usize % 2].get(), number);
    ring.advance(bulk.len());
    (ring.writer(), number)
}

#[test]
fn a_ring_that_wraps_hands_each_place_back_and_forth_in_order() {
    for bulk in [0, 64] {
        explore(3, move || {
            let (mut inbox, shadows) = (inbox(), [write(0, 3, bulk)]);
            (0..3).for_each(|number| assert_eq!(read(&mut inbox, &shadows), (0, number)));
        });
    }
}

#[test]
fn no_knock_is_lost_when_two_writers_come_at_once() {
    explore(2, || {
        let (mut inbox, shadows) = (inbox(), [write(0, 1, 0), write(1, 1, 0)]);
        assert_eq!(read(&mut inbox, &shadows).0 + read(&mut inbox, &shadows).0, 1);
    });
}

#[test]
fn a_post_is_overwritten_only_after_all_have_read_it() {
    explore(3, || {
        let offset = Segment::current().allocate(Slate::bytes(2)).unwrap();
        let shadows = Rc::new([(); 2].map(|()| [u32::MAX; 2].map(Cell::new)));
        let take_part = move |me: u32| {
            // SAFETY: the bytes have been allocated, and each member joins once.
            let mut slate = unsafe { Slate::join(Segment::current(), offset, 2, me) }.unwrap();
            for round in 0..3 {
                slate.post(0, |_| shadows[me as usize][round as usize % 2].set(round));
                until(|| slate.missing().is_none().then_some(()));
                assert_eq!(shadows[1 - me as usize][round as usize % 2].get(), round);
            }
        };
        let other = take_part.clone();
        let second = spawn(move || other(1));
        take_part(0);
        second.join().unwrap();
    });
}

#[test]
fn the_biased_lock_excludes_its_owner_while_a_second_thread_takes_it_over() {
    explore(4, || {
        let counter = Rc::new(Guarded::new(Cell::new(0)));
        let count = |counter: &Guarded<Cell<u32>>| {
            let guard = counter.lock();
            guard.set(guard.get() + 1);
        };
        count(&counter);
        let shared = counter.clone();
        let second = spawn(move || count(&shared));
        (0..2).for_each(|_| count(&counter));
        second.join().unwrap();
        assert_eq!(counter.lock().get(), 4);
    });
}

#[test]
fn a_window_lock_excludes_writers_and_wakes_whoever_sleeps_on_it() {
    for kind in [LockKind::Shared, LockKind::Exclusive] {
        explore(4, move || {
            let shared = Rc::new((SharedLock::default(), Cell::new(0), loom::sync::Notify::new()));
            let (lock, value, bell) = &*shared;
            assert!(lock.try_take(LockKind::Exclusive));
            let other = shared.clone();
            // If it sleeps and is not woken, loom reports a deadlock.
            let waiter = spawn(move || {
                let (lock, value, bell) = &*other;
                lock.while_waiting(|| {
                    while !lock.try_take(kind) {
                        bell.wait();
                    }
                });
                assert_eq!(value.get(), 1);
                assert!(!lock.give_back(kind));
            });
            value.set(1);
            if lock.give_back(LockKind::Exclusive) {
                bell.notify();
            }
            waiter.join().unwrap();
        });
    }
}
