//! Rings between real threads.

use crate::inbox::{ALWAYS_WATCHED, REVIEW};
use crate::*;

const SIZE: RingSize = RingSize { cells: 8, bulk: 1024 };

fn segment() -> &'static Segment {
    Box::leak(Box::new(Segment::create(1).unwrap()))
}

fn directory(writer: Name) -> (u32, &'static Mailbox) {
    static ELSEWHERE: std::sync::LazyLock<&Segment> = std::sync::LazyLock::new(segment);
    (writer.rank, ELSEWHERE.mailbox(0))
}

fn open(segment: &'static Segment, rank: u32) -> Sender<u64> {
    Sender::open(segment, Name { job: 0, rank }, 0, Channel::Messages, SIZE).unwrap()
}

fn send(sender: &mut Sender<u64>, value: u64, bulk: usize) {
    let place =
        std::iter::repeat_with(|| sender.find_room(bulk)).inspect(|_| std::thread::yield_now()).flatten().next();
    // SAFETY: the ring has just granted that many bytes.
    unsafe {
        place.unwrap().write_bytes(value as u8, bulk);
        sender.publish(value, bulk);
    }
}

/// One poll: the writer and the value of each cell found.
fn poll(inbox: &mut Inbox<u64>) -> Vec<(u32, u64)> {
    inbox.attend().unwrap();
    let watched = inbox.watched().to_vec();
    let take = |index| {
        let ring = inbox.ring(index);
        let (&value, bulk) = ring.peek()?;
        // SAFETY: the bulk is this side's until it advances.
        assert!(unsafe { &*bulk }.iter().all(|&byte| byte == value as u8));
        ring.advance(bulk.len());
        Some((ring.writer(), value))
    };
    watched.into_iter().filter_map(take).collect()
}

#[test]
fn cells_and_bulk_of_many_writers_arrive_whole_and_in_order() {
    let segment = segment();
    let mut inbox = Inbox::new(segment, 0, Channel::Messages, directory);
    std::thread::scope(|scope| {
        for writer in 0..10 {
            scope.spawn(move || {
                let mut sender = open(segment, writer);
                (0..300).for_each(|value| send(&mut sender, value, (value * value % 513) as usize));
            });
        }
        let mut next = [0; 10];
        while next != [300; 10] {
            for (writer, value) in poll(&mut inbox) {
                assert_eq!(value, next[writer as usize]);
                next[writer as usize] += 1;
            }
            std::thread::yield_now();
        }
    });
}

#[test]
fn a_ring_is_retired_only_once_it_has_been_read() {
    let segment = segment();
    let mut inbox = Inbox::new(segment, 0, Channel::Messages, directory);
    (0..3).for_each(|writer| send(&mut open(segment, writer), 7, 100));
    assert!(!inbox.retire(1..3).unwrap());
    assert_eq!(poll(&mut inbox).len(), 3);
    assert!(inbox.retire(1..3).unwrap());
    assert_eq!(inbox.watched().len(), 1);
    assert!(!inbox.ring_from(2).unwrap().is_ready());
}

#[test]
fn idle_rings_leave_the_poll_and_come_back_with_their_next_cell() {
    let segment = segment();
    let mut inbox = Inbox::new(segment, 0, Channel::Messages, directory);
    let mut senders: Vec<_> = (0..200).map(|writer| open(segment, writer)).collect();
    for round in 0..3 {
        senders.iter_mut().for_each(|sender| send(sender, round, 0));
        assert_eq!(poll(&mut inbox).len(), 200);
        assert!((0..4 * REVIEW).all(|_| poll(&mut inbox).is_empty()));
        assert_eq!(inbox.watched().len(), ALWAYS_WATCHED);
    }
}
