//! All the rings that lead to one process, of which only the busy ones are polled.

use std::collections::HashMap;
use std::ops::Range;

use crate::ring::Card;
use crate::sync::{AtomicU64, Ordering};
use crate::{Channel, Mailbox, Name, Receiver, Result, Segment};

/// Gives the small number that a writer goes by in this process, and its mailbox.
pub type Directory = fn(Name) -> (u32, &'static Mailbox);

/// So many rings stay watched even when idle: the neighbours in a three-dimensional grid.
const ALWAYS_WATCHED: usize = 6;
/// The polls between two reviews of which rings are idle.
const REVIEW: u32 = 512;

#[derive(Clone, Copy, PartialEq)]
enum Attention {
    /// Polled; it had this many cells at the last review.
    Watched(Option<u64>),
    /// Its writer has been asked to knock, but may not have noticed yet, so it is polled until the next review.
    Cooling,
    Cold,
}

/// The reading ends of a process's rings on one channel. A ring keeps its index.
///
/// A poll costs the same however many peers are idle: the writer of a ring that is not watched knocks at the door.
/// Each review also looks into one cold ring, so that even a knock that was wrongly left out only delays a message.
pub struct Inbox<P> {
    segment: &'static Segment,
    door: &'static AtomicU64,
    directory: Directory,
    rings: Vec<Receiver<P>>,
    attention: Vec<Attention>,
    by_card: HashMap<Card, usize>,
    by_writer: Vec<Option<u32>>,
    watched: Vec<usize>,
    polls: u32,
}

impl<P: Copy> Inbox<P> {
    /// The inbox of rank `rank`. Its writers must use the same `P`.
    pub fn new(segment: &'static Segment, rank: u32, channel: Channel, directory: Directory) -> Self {
        let door = &segment.mailbox(rank).doors[channel as usize];
        let (rings, attention, watched) = (Vec::new(), Vec::new(), Vec::new());
        Self {
            segment,
            door,
            directory,
            rings,
            attention,
            by_card: HashMap::new(),
            by_writer: Vec::new(),
            watched,
            polls: 0,
        }
    }

    /// Brings the watched rings up to date. Call it once for each poll.
    #[inline(always)]
    pub fn attend(&mut self) -> Result<()> {
        self.polls = self.polls.wrapping_add(1);
        if self.polls.is_multiple_of(REVIEW) && self.rings.len() > ALWAYS_WATCHED {
            self.review();
        }
        if self.door.load(Ordering::Relaxed) == 0 { Ok(()) } else { self.answer() }
    }

    /// The indices of the rings to poll.
    #[inline(always)]
    pub fn watched(&self) -> &[usize] {
        &self.watched
    }

    /// The ring from a writer, once it has been answered.
    #[inline(always)]
    pub fn ring_from(&mut self, writer: u32) -> Option<&mut Receiver<P>> {
        self.rings.get_mut((*self.by_writer.get(writer as usize)?)? as usize)
    }

    /// A ring by its index.
    #[inline(always)]
    pub fn ring(&mut self, index: usize) -> &mut Receiver<P> {
        &mut self.rings[index]
    }

    /// Gives back the rings from writers that have ended, unless one has cells to read yet. Says whether it did.
    pub fn retire(&mut self, writers: Range<u32>) -> Result<bool> {
        self.answer()?;
        let Self { segment, rings, attention, by_card, watched, .. } = self;
        if by_card.values().any(|&index| writers.contains(&rings[index].writer()) && rings[index].is_ready()) {
            return Ok(false);
        }
        for (card, index) in
            by_card.extract_if(|_, index| writers.contains(&rings[*index].writer())).collect::<Vec<_>>()
        {
            rings[index].retire(segment, card);
            attention[index] = Attention::Cold;
        }
        watched.retain(|&index| attention[index] != Attention::Cold);
        Ok(true)
    }

    #[cold]
    fn answer(&mut self) -> Result<()> {
        // Acquire: pairs with each knock.
        let mut card = self.door.swap(0, Ordering::Acquire);
        while card != 0 {
            let index = *self.by_card.entry(Card(card)).or_insert(self.rings.len());
            if index == self.rings.len() {
                let ring = Receiver::open(self.segment, Card(card), self.directory)?;
                self.by_writer.resize(self.by_writer.len().max(ring.writer() as usize + 1), None);
                self.by_writer[ring.writer() as usize] = Some(index as u32);
                self.rings.push(ring);
                self.attention.push(Attention::Cold);
            }
            card = self.rings[index].answer();
            self.watch(index);
        }
        Ok(())
    }

    fn watch(&mut self, index: usize) {
        if std::mem::replace(&mut self.attention[index], Attention::Watched(None)) == Attention::Cold {
            self.watched.push(index);
        }
    }

    #[cold]
    fn review(&mut self) {
        let Self { rings, attention, watched, .. } = self;
        let mut spare = watched.iter().filter(|&&index| attention[index] != Attention::Cooling).count();
        watched.retain(|&index| {
            let ring = &rings[index];
            attention[index] = match attention[index] {
                Attention::Cooling if !ring.is_ready() => Attention::Cold,
                Attention::Watched(before) if before == Some(ring.read()) && spare > ALWAYS_WATCHED => {
                    spare -= 1;
                    ring.cool();
                    Attention::Cooling
                }
                _ => Attention::Watched(Some(ring.read())),
            };
            attention[index] != Attention::Cold
        });
        let sampled = (self.polls / REVIEW) as usize % self.rings.len();
        if self.rings[sampled].is_ready() {
            self.watch(sampled);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{RingSize, Sender};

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
}
