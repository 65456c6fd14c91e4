//! A queue from one process to another: cells of one cache line, each with an optional stretch of bulk bytes.
//!
//! One store, of the cell's stamp, publishes a cell and its bulk. The reader polls that very line, so a small message
//! costs one cache miss on each side.

use std::cell::UnsafeCell;
use std::mem::MaybeUninit;

use crate::courier::{Courier, TRIAL, prefetch};
use crate::sync::{AtomicU32, AtomicU64, Ordering, compiler_fence};
use crate::{Channel, Directory, Mailbox, Mapping, Name, Padded, Result, Segment};

const LINE: usize = 64;
/// The most bulk that a writer claims before it has something to write.
const CLAIMED: usize = 2 << 10;
/// How many cells ahead the writer claims lines.
const AHEAD: usize = 8;

/// The reader does not poll the ring, so the writer must knock.
const COLD: u32 = 0;
/// The ring is in the list at the reader's door.
const KNOCKED: u32 = 1;
const WATCHED: u32 = 2;

#[repr(C)]
struct Control {
    /// Written rarely, and read with every send.
    setup: Padded<Setup>,
    /// Written by the reader, and read by the writer only when it runs short.
    returns: Padded<Returns>,
}

#[repr(C)]
struct Setup {
    attention: AtomicU32,
    writer_rank: AtomicU32,
    writer_job: AtomicU64,
    /// The ring that knocked before this one.
    earlier: AtomicU64,
}

#[repr(C)]
struct Returns {
    cells: AtomicU64,
    bulk: AtomicU64,
    tally: AtomicU64,
}

#[repr(C, align(64))]
struct Cell<P> {
    /// The cell's number from 1, so that no earlier lap is mistaken for this one.
    stamp: AtomicU32,
    bulk: UnsafeCell<u32>,
    packet: UnsafeCell<MaybeUninit<P>>,
}

/// The capacity of a ring, which its writer chooses.
#[derive(Clone, Copy, Debug)]
pub struct RingSize {
    /// A power of two.
    pub cells: usize,
    /// Bytes, a power of two. One cell can have up to half.
    pub bulk: usize,
}

impl RingSize {
    /// The memory that one ring takes.
    pub fn bytes(self) -> usize {
        size_of::<Control>() + self.cells * LINE + self.bulk
    }
}

/// All that a reader needs to map a ring, in one word: its offset, which is whole pages, and below that its size.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Card(pub u64);

impl Card {
    const FIELD: u64 = 64;

    fn new(offset: u64, size: RingSize) -> Self {
        assert!(size.cells.is_power_of_two() && size.bulk.is_power_of_two());
        Self(offset + u64::from(size.cells.ilog2()) * Self::FIELD + u64::from(size.bulk.ilog2()))
    }

    fn offset(self) -> u64 {
        self.0 - self.0 % Self::FIELD.pow(2)
    }

    fn size(self) -> RingSize {
        RingSize { cells: 1 << (self.0 / Self::FIELD % Self::FIELD), bulk: 1 << (self.0 % Self::FIELD) }
    }
}

/// What both ends know: where the ring is, and how far they have come.
struct End<P> {
    mapping: Mapping,
    size: RingSize,
    cells: u64,
    bulk: u64,
    packets: std::marker::PhantomData<P>,
}

impl<P> End<P> {
    fn map(segment: &Segment, card: Card) -> Result<Self> {
        const { assert!(size_of::<Cell<P>>() == LINE, "a packet must fit a cache line") };
        let (offset, size) = (card.offset(), card.size());
        Ok(Self {
            mapping: segment.map(offset, size.bytes())?,
            size,
            cells: 0,
            bulk: 0,
            packets: std::marker::PhantomData,
        })
    }

    #[inline(always)]
    fn control(&self) -> &Control {
        // SAFETY: the mapping has the bulk and then the control block, which is all atomics.
        unsafe { &*self.mapping.base().add(self.size.bulk).cast() }
    }

    #[inline(always)]
    fn cell(&self) -> &Cell<P> {
        self.cell_after(0)
    }

    #[inline(always)]
    fn cell_after(&self, others: usize) -> &Cell<P> {
        let index = (self.cells as usize + others) & (self.size.cells - 1);
        // SAFETY: the cells follow the control block, and all of a cell is atomic or in an `UnsafeCell`.
        unsafe { &*std::ptr::from_ref(self.control()).add(1).cast::<Cell<P>>().add(index) }
    }

    /// Where the next `len` bulk bytes are, and the position after them. They skip the end rather than wrap round it.
    #[inline(always)]
    fn stretch(&self, len: usize) -> (*mut u8, u64) {
        let (len, at) = (len.next_multiple_of(LINE), self.bulk as usize & (self.size.bulk - 1));
        let (at, skipped) = if at + len > self.size.bulk { (0, self.size.bulk - at) } else { (at, 0) };
        (self.mapping.base().wrapping_add(at), self.bulk + (skipped + len) as u64)
    }
}

/// The writing end of a ring of packets `P`, which are plain data of at most 56 bytes.
pub struct Sender<P> {
    end: End<P>,
    card: Card,
    reader: &'static Mailbox,
    channel: Channel,
    courier: Courier,
    /// The position in the bulk up to which lines have been claimed.
    claimed: u64,
    /// The reader's returns, as last seen.
    cells_read: u64,
    bulk_read: u64,
    tally: u64,
}

impl<P: Copy> Sender<P> {
    /// Makes a ring from the process `from` to rank `to` of the segment's job.
    pub fn open(segment: &'static Segment, from: Name, to: u32, channel: Channel, size: RingSize) -> Result<Self> {
        let card = Card::new(segment.allocate(size.bytes())?, size);
        let end = End::map(segment, card)?;
        end.control().setup.writer_job.store(from.job, Ordering::Relaxed);
        end.control().setup.writer_rank.store(from.rank, Ordering::Relaxed);
        Ok(Self {
            end,
            card,
            reader: segment.mailbox(to),
            channel,
            courier: Courier::default(),
            claimed: 0,
            cells_read: 0,
            bulk_read: 0,
            tally: 0,
        })
    }

    /// The reader's mailbox.
    #[inline]
    pub fn reader(&self) -> &'static Mailbox {
        self.reader
    }

    /// Looks how far the reader has come. Until then, bulk bytes that it has written back stay as they are.
    #[inline]
    pub fn refresh(&mut self) {
        let Returns { cells, bulk, tally } = &*self.end.control().returns;
        // Acquire: the reader is done with what it returns. It stores `bulk` last, so all freed bulk belongs to
        // cells that are counted.
        self.bulk_read = bulk.load(Ordering::Acquire);
        self.cells_read = cells.load(Ordering::Acquire);
        self.tally = tally.load(Ordering::Relaxed);
    }

    /// How many cells have been published.
    #[inline]
    pub fn published(&self) -> u64 {
        self.end.cells
    }

    /// How many cells had been read at the last refresh.
    #[inline]
    pub fn read(&self) -> u64 {
        self.cells_read
    }

    /// The reader's [`Receiver::add_to_tally`] at the last refresh.
    #[inline]
    pub fn tally(&self) -> u64 {
        self.tally
    }

    /// The place for the next cell's `bulk` bytes, if by the last refresh there is room for them and for the cell.
    #[inline(always)]
    pub fn room(&self, bulk: usize) -> Option<*mut u8> {
        debug_assert!(bulk <= self.end.size.bulk / 2);
        if self.end.cells - self.cells_read >= self.end.size.cells as u64 {
            return None;
        }
        let (place, after) = self.end.stretch(bulk);
        (bulk == 0 || after - self.bulk_read <= self.end.size.bulk as u64).then_some(place)
    }

    /// Like [`room`](Self::room), but refreshes if there seems to be none.
    #[inline(always)]
    pub fn find_room(&mut self, bulk: usize) -> Option<*mut u8> {
        self.room(bulk).or_else(|| {
            self.refresh();
            self.room(bulk)
        })
    }

    /// The courier for the next cell's `bulk` bytes, none of which may have been written yet.
    #[inline(always)]
    pub fn courier(&mut self, bulk: usize) -> &Courier {
        if self.courier.wants_trial(bulk)
            && CLAIMED + TRIAL <= self.end.size.bulk / 2
            && let Some(spare) = self.room(CLAIMED + TRIAL)
        {
            // SAFETY: the ring grants the bytes, and they hold nothing yet.
            unsafe { self.courier.trial(spare.add(CLAIMED)) }
        }
        if self.end.bulk + bulk as u64 <= self.claimed { &Courier::PLAIN } else { &self.courier }
    }

    /// Takes a few more lines of the next `len` bulk bytes away from the reader, so that writing them will not have to.
    /// It is for a writer with nothing better to do, and says whether there are more to take.
    #[inline]
    pub fn claim_ahead(&mut self, len: usize) -> bool {
        const STEP: usize = 8 * LINE;
        self.claimed = self.claimed.max(self.end.bulk);
        prefetch::<true>(self.end.mapping.base().wrapping_add(self.claimed as usize & (self.end.size.bulk - 1)), STEP);
        self.claimed += STEP as u64;
        self.claimed < self.end.bulk + len.min(CLAIMED) as u64
    }

    /// Asks for the next cell's line, so that it comes while the bulk is being written.
    #[inline(always)]
    pub fn expect_cell(&self) {
        prefetch::<true>(std::ptr::from_ref(self.end.cell()).cast(), 1);
    }

    /// Publishes a packet with the `bulk` bytes that were put in place. It does not ring a bell.
    ///
    /// # Safety
    /// [`room`](Self::room) has granted `bulk` bytes since the last cell was published.
    #[inline(always)]
    pub unsafe fn publish(&mut self, packet: P, bulk: usize) {
        // SAFETY: the caller's promise, and the packet is written.
        unsafe { self.publish_with(bulk, |place| _ = place.write(packet)) }
    }

    /// Like [`publish`](Self::publish), with the packet built in place. A load that overlaps several recent stores waits
    /// for them to commit, and they may be in line behind a store to the ring, so copying a packet can cost a miss.
    ///
    /// # Safety
    /// That of [`publish`](Self::publish), and `write` initialises the packet.
    #[inline(always)]
    pub unsafe fn publish_with(&mut self, bulk: usize, write: impl FnOnce(&mut MaybeUninit<P>)) {
        let cell = self.end.cell();
        // SAFETY: there is room, so the reader is done with this cell and will not look inside before it is stamped.
        unsafe {
            write(&mut *cell.packet.get());
            cell.bulk.get().write(bulk as u32);
        }
        // Release: publishes the packet and the bulk.
        cell.stamp.store((self.end.cells + 1) as u32, Ordering::Release);
        self.end.cells += 1;
        if bulk > 0 {
            self.end.bulk = self.end.stretch(bulk).1;
        }
        // Stores commit in order, so without this a burst of messages would take its cache misses one by one.
        prefetch::<true>(std::ptr::from_ref(self.end.cell_after(AHEAD)).cast(), 1);
        // No fence here; `Inbox` makes up for a stale look.
        compiler_fence(Ordering::SeqCst);
        if self.end.control().setup.attention.load(Ordering::Acquire) == COLD {
            self.knock();
        }
    }

    #[cold]
    fn knock(&self) {
        let (setup, door) = (&self.end.control().setup, &self.reader.doors[self.channel as usize]);
        setup.attention.store(KNOCKED, Ordering::Relaxed);
        // Release: the reader that takes the list sees this ring's setup and link.
        let _ = door.fetch_update(Ordering::Release, Ordering::Relaxed, |earlier| {
            setup.earlier.store(earlier, Ordering::Relaxed);
            Some(self.card.0)
        });
    }
}

/// The reading end of a ring.
pub struct Receiver<P> {
    end: End<P>,
    writer: u32,
    mailbox: &'static Mailbox,
    tally: u64,
}

impl<P: Copy> Receiver<P> {
    pub(crate) fn open(segment: &Segment, card: Card, directory: Directory) -> Result<Self> {
        let end = End::map(segment, card)?;
        let Setup { writer_job, writer_rank, .. } = &*end.control().setup;
        let (writer, mailbox) =
            directory(Name { job: writer_job.load(Ordering::Relaxed), rank: writer_rank.load(Ordering::Relaxed) });
        Ok(Self { end, writer, mailbox, tally: 0 })
    }

    /// Gives back the memory of a ring whose writer has ended. It stays empty from then on.
    pub(crate) fn retire(&mut self, segment: &Segment, card: Card) {
        self.end.mapping.blank();
        self.end.cells = 0;
        segment.release(card.offset(), card.size().bytes());
    }

    /// The writer's mailbox.
    #[inline]
    pub fn mailbox(&self) -> &'static Mailbox {
        self.mailbox
    }

    /// The number that the writer goes by.
    #[inline]
    pub fn writer(&self) -> u32 {
        self.writer
    }

    /// Asks for the lines where the next cell's bulk would be if it had `len` bytes, so that they come with the cell's.
    #[inline(always)]
    pub fn expect_bulk(&self, len: usize) {
        prefetch::<false>(self.end.stretch(len).0, len);
    }

    /// Whether there is a packet to read.
    #[inline(always)]
    pub fn is_ready(&self) -> bool {
        // Acquire: pairs with `publish`.
        self.end.cell().stamp.load(Ordering::Acquire) == (self.end.cells + 1) as u32
    }

    /// The next packet and its bulk bytes, which are the reader's to read and write until [`advance`](Self::advance).
    #[inline(always)]
    pub fn peek(&self) -> Option<(&P, *mut [u8])> {
        let cell = self.end.cell();
        self.is_ready().then(|| {
            // SAFETY: the cell is published, and the writer leaves it alone until it is returned.
            let (packet, bulk) = unsafe { ((*cell.packet.get()).assume_init_ref(), cell.bulk.get().read() as usize) };
            (packet, std::ptr::slice_from_raw_parts_mut(self.end.stretch(bulk).0, bulk))
        })
    }

    /// Returns the cell that [`peek`](Self::peek) showed, which had `bulk` bytes, to the writer.
    #[inline(always)]
    pub fn advance(&mut self, bulk: usize) {
        self.end.cells += 1;
        // Release: this side's reads and writes come before the writer's next.
        self.end.control().returns.cells.store(self.end.cells, Ordering::Release);
        if bulk > 0 {
            self.end.bulk = self.end.stretch(bulk).1;
            self.end.control().returns.bulk.store(self.end.bulk, Ordering::Release);
        }
    }

    /// Adds to a count that the writer can see, and whose meaning is the protocol's.
    #[inline]
    pub fn add_to_tally(&mut self, amount: u64) {
        self.tally += amount;
        self.end.control().returns.tally.store(self.tally, Ordering::Relaxed);
    }

    /// How many cells have been read.
    #[inline]
    pub fn read(&self) -> u64 {
        self.end.cells
    }

    /// Takes the ring out of the list at the door, and returns the card of the one that knocked before it.
    pub(crate) fn answer(&self) -> u64 {
        let setup = &self.end.control().setup;
        let earlier = setup.earlier.load(Ordering::Relaxed);
        setup.attention.store(WATCHED, Ordering::Relaxed);
        earlier
    }

    /// Asks the writer to knock from now on, unless it just has.
    pub(crate) fn cool(&self) {
        // Release: the link was read before the writer can write it again.
        let _ =
            self.end.control().setup.attention.compare_exchange(WATCHED, COLD, Ordering::Release, Ordering::Relaxed);
    }
}
