//! All the rings that lead to one process, of which only the busy ones are polled.

use std::collections::HashMap;
use std::ops::Range;

use crate::ring::Card;
use crate::sync::{AtomicU64, Ordering};
use crate::{Channel, Mailbox, Name, Receiver, Result, Segment};

/// Gives the small number that a writer goes by in this process, and its mailbox.
pub type Directory = fn(Name) -> (u32, &'static Mailbox);

/// So many rings stay watched even when idle: the neighbours in a three-dimensional grid.
pub(crate) const ALWAYS_WATCHED: usize = 6;
/// The polls between two reviews of which rings are idle.
pub(crate) const REVIEW: u32 = 512;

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

    /// The index of that ring.
    pub fn index_of(&self, writer: u32) -> Option<usize> {
        Some((*self.by_writer.get(writer as usize)?)? as usize)
    }

    /// A ring by its index.
    #[inline(always)]
    pub fn ring(&mut self, index: usize) -> &mut Receiver<P> {
        &mut self.rings[index]
    }

    /// How many cells have been read in all.
    pub fn cells_read(&self) -> u64 {
        self.rings.iter().map(Receiver::read).sum()
    }

    /// Watches every ring that has a cell, knocked or not, and says whether any has or any writer is at the door.
    pub fn review_all(&mut self) -> bool {
        let ready: Vec<_> = (0..self.rings.len()).filter(|&index| self.rings[index].is_ready()).collect();
        ready.iter().for_each(|&index| self.watch(index));
        !ready.is_empty() || self.door.load(Ordering::Relaxed) != 0
    }

    /// The number that the writer of a ring goes by.
    pub fn writer(&self, index: usize) -> u32 {
        self.rings[index].writer()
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
