//! Symmetric memory: ranges that every PE has, and the way from an address here to the same place elsewhere.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use striate_engine::flag::Doorbell;
use striate_engine::rma::{Extent, Flavor, Target, Window};
use striate_engine::{Comm, Result, watch};
use striate_reduce::Op;

use crate::boundary::{Address, Call};
use crate::order::Ledger;

/// The heap at least doubles with each segment while memory is plentiful, so this is never reached then.
const MOST: usize = 64;

/// A range of symmetric memory.
pub struct Segment {
    /// Its address here.
    pub start: usize,
    /// The bytes that may be accessed. Those of the heap grow with its highest allocation.
    pub used: AtomicUsize,
    pub parts: Box<[Part]>,
    /// Every PE maps every part and none is watched, so the processor's atomic instructions serve. All PEs agree on it,
    /// since those are not atomic against an accumulate.
    pub is_coherent: bool,
    pub window: Box<Window>,
}

/// One PE's part of a segment.
pub struct Part {
    /// Its address here, or null.
    pub mapped: *mut u8,
    /// Where it begins in the PE's part of the window.
    shift: usize,
    /// There is one for each PE whose heap this process maps.
    pub bell: Option<Doorbell>,
    pub in_flight: Ledger,
}

impl Segment {
    /// Allocates `size` bytes, collectively. Each PE sees its own at a multiple of `alignment`.
    pub fn allocate(world: &Comm, size: usize, alignment: usize) -> Result<Self> {
        let extent = Extent { address: 0, size: size + alignment, unit: 1 };
        // SAFETY: the memory is the library's own.
        let window = unsafe { Window::new(world, Flavor::Allocated, extent) }?;
        let own = window.extent(world.rank()).address;
        let shifts = world.allgather(&(own.next_multiple_of(alignment) - own).to_ne_bytes())?;
        let bell = |pe| window.is_mapped(pe).then(|| Doorbell::of(world.group().peer(pe)));
        let shifts = shifts.as_chunks().0.iter().map(|&shift| usize::from_ne_bytes(shift));
        let parts = shifts.zip(0..).map(|(shift, pe)| (shift, bell(pe))).collect();
        Self::new(window, 0, parts)
    }

    /// Exposes variables of the program, collectively.
    pub fn expose(world: &Comm, range: Range<usize>, heap: &Self) -> Result<Self> {
        let extent = Extent { address: range.start, size: range.len(), unit: 1 };
        // SAFETY: an executable's variables last as long as the process.
        let window = unsafe { Window::new(world, Flavor::Created, extent) }?;
        Self::new(window, range.len(), heap.parts.iter().map(|part| (0, part.bell)).collect())
    }

    fn new(window: Window, used: usize, parts: Vec<(usize, Option<Doorbell>)>) -> Result<Self> {
        window.lock_all(false)?;
        let part = |((shift, bell), pe)| {
            let address = if window.is_mapped(pe) { window.extent(pe).address + shift } else { 0 };
            Part { mapped: std::ptr::with_exposed_provenance_mut(address), shift, bell, in_flight: Ledger::default() }
        };
        let parts: Box<[Part]> = parts.into_iter().zip(0..).map(part).collect();
        let mut is_watched = [watch::is_on().into()];
        window.comm().allreduce_words(&mut is_watched, Op::Max)?;
        let is_coherent = is_watched == [0] && parts.iter().all(|part| !part.mapped.is_null());
        let start = parts[window.comm().rank() as usize].mapped.addr();
        Ok(Self { start, used: used.into(), parts, is_coherent, window: Box::new(window) })
    }

    /// Ends the segment, collectively.
    pub fn free(&self) -> Result {
        self.window.unlock_all().and_then(|()| self.window.free())
    }
}

/// A byte of one PE's symmetric memory.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub segment: &'a Segment,
    pub part: &'a Part,
    pub pe: u32,
    pub offset: usize,
}

impl Place<'_> {
    /// Its address, if loads and stores are the way to reach it.
    #[inline]
    pub fn direct(&self) -> Option<*mut u8> {
        (!self.part.mapped.is_null() && !watch::is_on()).then(|| self.part.mapped.wrapping_add(self.offset))
    }

    /// Its displacement in the window.
    pub fn displacement(&self) -> isize {
        (self.part.shift + self.offset) as isize
    }

    pub fn bytes(&self, len: usize) -> Target {
        Target::bytes(self.pe, self.displacement(), len)
    }

    /// Follows a change, for which the PE may be waiting.
    #[inline]
    pub fn wake(&self) {
        if let Some(bell) = self.part.bell {
            bell.ring();
        }
    }
}

/// The bytes that an access touches: `len` of them, from `below` bytes before its address.
#[derive(Clone, Copy)]
pub struct Reach {
    pub address: Address,
    pub below: usize,
    pub len: usize,
}

impl Reach {
    #[inline]
    pub fn new(address: Address, len: usize) -> Self {
        Self { address, below: 0, len }
    }

    #[inline]
    fn lies_in(&self, start: usize, size: usize) -> bool {
        let offset = self.address.addr().wrapping_sub(self.below).wrapping_sub(start);
        offset < size && self.len <= size - offset
    }
}

/// All symmetric memory. Segments are only added, so finding one takes no lock.
pub struct Memory {
    segments: [OnceLock<Segment>; MOST],
    /// Read-only parts of the executable. They are the same on every PE, so a get reads this one's.
    pub constants: Vec<Range<usize>>,
    /// Whether all PEs run one executable.
    pub is_one_program: bool,
    pub in_flight: Ledger,
}

impl Memory {
    pub fn new(constants: Vec<Range<usize>>, is_one_program: bool) -> Self {
        Self { segments: [const { OnceLock::new() }; MOST], constants, is_one_program, in_flight: Ledger::default() }
    }

    #[inline]
    pub fn segments(&self) -> impl Iterator<Item = &Segment> {
        self.segments.iter().map_while(OnceLock::get)
    }

    pub fn is_full(&self) -> bool {
        self.segments().count() == MOST
    }

    /// Adds a segment, for which there is room, and gives its index. One thread does so at a time.
    pub fn add(&self, segment: Segment) -> usize {
        let index = self.segments().count();
        self.segments[index].get_or_init(|| segment);
        index
    }

    pub fn segment(&self, index: usize) -> &Segment {
        self.segments[index].get().expect("the index came from `add`")
    }

    /// Where an access lies on a PE, if all of it is in one segment.
    #[inline]
    pub fn find(&self, reach: Reach, pe: u32) -> Option<Place<'_>> {
        let segment = self.segments().find(|each| reach.lies_in(each.start, each.used.load(Ordering::Relaxed)))?;
        let offset = reach.address.addr() - segment.start;
        Some(Place { segment, part: &segment.parts[pe as usize], pe, offset })
    }

    /// Like [`find`](Self::find), for the argument `name`, which must be symmetric.
    #[inline]
    pub fn place(&self, call: Call, name: &str, reach: Reach, pe: u32) -> Place<'_> {
        self.find(reach, pe).unwrap_or_else(|| self.refuse(call, name, reach.address, reach.below, reach.len))
    }

    /// Like [`place`](Self::place), for an argument that is only read. There is none for a constant.
    #[inline]
    pub fn source(&self, call: Call, reach: Reach, pe: u32) -> Option<Place<'_>> {
        let found = self.find(reach, pe);
        if found.is_none() && !self.is_constant(reach) {
            self.refuse(call, "source", reach.address, reach.below, reach.len);
        }
        found
    }

    #[inline]
    pub fn is_constant(&self, reach: Reach) -> bool {
        self.constants.iter().any(|range| reach.lies_in(range.start, range.len()))
    }

    /// The reach comes in registers, so that the callers need not put it in memory.
    #[cold]
    fn refuse(&self, call: Call, name: &str, address: Address, below: usize, len: usize) -> ! {
        let first = Reach::new(address, 1);
        let cause = match self.find(first, 0) {
            Some(Place { segment, offset, .. }) => format!(
                "the access leaves its symmetric segment: it covers bytes {}..{} of the {} in use in {}",
                offset as i128 - below as i128,
                offset as i128 - below as i128 + len as i128,
                segment.used.load(Ordering::Relaxed),
                if segment.window.flavor() == Flavor::Created { "static data" } else { "the heap" },
            ),
            None if self.is_constant(first) => "it is constant data, and the access changes it or leaves it".into(),
            None if self.is_one_program => {
                "it is not symmetric: it is neither from shmem_malloc nor a global or static variable of the executable"
                    .into()
            }
            None => "it is not symmetric: it is not from shmem_malloc, and the PEs run different executables".into(),
        };
        call.fail(format_args!("{name} = {:p}: {cause}", address.0))
    }
}
