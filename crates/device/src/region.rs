//! A layout over a device's memory, and how it is put to a kernel.

use std::collections::VecDeque;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

use smallvec::{SmallVec, smallvec};
use striate_layout::{Core, Layout, Plan};

use crate::driver::{Place, Raw};
use crate::generate::{Class, Kind, Level, Side, WIDEST, Work};
use crate::memory::Block;
use crate::stage::Flow;
use crate::{Device, Error, Memory, Result, Traversal, hold};

/// More loops than this go into the table, since each takes room among a kernel's arguments.
const MOST_LOOPS: usize = 6;
/// So many layouts keep their tables on a device, and as many the answer to whether they overlap themselves.
const REMEMBERED: usize = 128;
/// The work items in a group that takes [`Traversal::Words`], where the device allows it.
const GROUP: usize = 256;
/// The words in a span: enough to be worth a processor's thread, and few enough that a search ends soon.
const SPAN: Range<usize> = 4096..65536;

struct Table {
    block: Block,
    /// Its offsets and lengths, or-ed together.
    bits: usize,
}

/// What has been found out about a device's recent layouts, the latest first.
#[derive(Default)]
pub(crate) struct Studies {
    tables: VecDeque<(Layout, Arc<Table>)>,
    overlaps: VecDeque<(Layout, bool)>,
}

fn recall<T: Clone>(
    known: &mut VecDeque<(Layout, T)>,
    layout: &Layout,
    serves: impl Fn(&Layout) -> bool,
    study: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let found = known.iter().position(|(other, _)| serves(other)).and_then(|at| known.remove(at));
    let result = found.map_or_else(study, |(_, result)| Ok(result))?;
    known.truncate(REMEMBERED - 1);
    known.push_front((layout.clone(), result.clone()));
    Ok(result)
}

fn is_deep(layout: &Layout) -> bool {
    layout.loops().count() > MOST_LOOPS
}

fn table_for(device: &Device, layout: &Layout) -> Result<Arc<Table>> {
    let (port, deep) = (&device.0.port, is_deep(layout));
    let serves =
        |other: &Layout| if deep { other.same_as(layout) } else { !is_deep(other) && other.shares_core(layout) };
    recall(&mut hold(&device.0.studies).tables, layout, serves, || {
        let (words, bits) = if deep { layout.tree() } else { layout.table() };
        let block = Block::new(port, size_of_val(&words[..]))?;
        // SAFETY: the buffer is as long as the words, which are kept until the copy is done.
        unsafe { port.upload(words.as_ptr().cast(), (block.handle, 0), block.len).and(port.finish())? };
        Ok(Arc::new(Table { block, bits }))
    })
}

/// A stream of bytes on a device, as a layout names them.
///
/// Its methods wait for their work, and for what was on the device's queue before. They panic if a position lies past
/// the end of a stream.
pub struct Region {
    memory: Memory,
    origin: isize,
    layout: Layout,
    table: Option<Arc<Table>>,
    /// The address and all offsets and lengths, or-ed together. A word is as wide as this is aligned.
    bits: usize,
    overlaps_itself: OnceLock<bool>,
    pub(crate) flows: Mutex<Vec<Flow>>,
}

/// One end of a kernel's work: a position in a region, or a place in a buffer that holds packed bytes.
#[derive(Clone, Copy)]
pub(crate) enum End<'a> {
    Scattered(&'a Region, usize),
    Packed(Place, usize),
}

impl End<'_> {
    pub fn bits(self) -> usize {
        match self {
            Self::Scattered(region, position) => region.bits | position,
            Self::Packed((_, offset), bits) => bits | offset,
        }
    }

    fn side(self, width: usize) -> Side {
        let level = |kind, count, stride| Level { kind, count, stride };
        let (region, position) = match self {
            Self::Scattered(region, position) => (region, position),
            Self::Packed((buffer, offset), _) => {
                return Side {
                    buffer,
                    table: 0,
                    origin: offset as isize,
                    first: 0,
                    levels: smallvec![level(Kind::Run, 0, 0)],
                };
            }
        };
        let (layout, deep) = (&region.layout, is_deep(&region.layout));
        let run = |len: usize| (len > width).then(|| level(Kind::Run, len / width, 0));
        let mut levels: SmallVec<[Level; 4]> = match layout.core() {
            _ if deep => smallvec![level(Kind::Tree, layout.size() / width, 0)],
            Core::Run(len) => run(len).into_iter().collect(),
            Core::Even { len, count } => run(len).into_iter().chain([level(Kind::List, count, 0)]).collect(),
            Core::Tree(size) => smallvec![level(Kind::Tree, size / width, 0)],
        };
        levels.extend(layout.loops().filter(|_| !deep).map(|(count, stride)| level(Kind::Stride, count, stride)));
        Side {
            buffer: region.memory.block.handle,
            table: region.table.as_ref().map_or(0, |table| table.block.handle),
            origin: region.origin + layout.offset(),
            first: position / width,
            levels,
        }
    }
}

/// One launch of a generated kernel.
pub(crate) struct Task<'a> {
    pub work: Work,
    /// The bytes in a word. Both ends and the length are aligned to it.
    pub width: usize,
    pub ends: [End<'a>; 2],
    pub len: usize,
    pub flag: u64,
    pub value: u64,
    /// The target names some byte twice, so one work item does all, in order.
    pub in_order: bool,
}

impl<'a> Task<'a> {
    /// A copy between ends that are not both packed.
    fn copy(from: End<'a>, to: End<'a>, len: usize) -> Self {
        let width = 1 << (from.bits() | to.bits() | len | WIDEST).trailing_zeros();
        let (ends, flag) = if let End::Packed(..) = from { ([to, from], 1) } else { ([from, to], 0) };
        let in_order = matches!(to, End::Scattered(region, _) if region.overlaps_itself());
        Self { work: Work::Copy, width, ends, len, flag, value: 0, in_order }
    }

    fn class(&self, device: &Device) -> (Class, [Side; 2]) {
        let sides = self.ends.map(|end| end.side(self.width));
        let traversal = if self.in_order { Traversal::Spans } else { device.0.traversal };
        (Class { work: self.work, width: self.width, traversal, sides: sides.each_ref().map(Side::kinds) }, sides)
    }

    /// # Safety
    /// Both ends are on the device, and have `len` bytes from their positions on.
    pub unsafe fn launch(&self, device: &Device) -> Result {
        let (class, sides) = self.class(device);
        let (count, units) = (self.len / self.width, device.limits().units.max(1));
        let span = if self.in_order { count } else { (count / (4 * units)).clamp(SPAN.start, SPAN.end) };
        let (groups, group) = match (class.traversal, self.work) {
            (Traversal::Spans, _) => (count.div_ceil(span), 1),
            // No more groups than run at once, so that a match keeps the rest of the words from being looked at.
            (_, Work::Find(_)) => (count.div_ceil(GROUP).min(8 * units), GROUP),
            _ => (count.div_ceil(GROUP), GROUP),
        };
        let head = [count as u64, span as u64, self.flag, self.value].map(u64::to_ne_bytes);
        let numbers = sides.each_ref().map(Side::numbers);
        let mut arguments: SmallVec<[Raw; 32]> = head.iter().map(|bytes| Raw::Bytes(bytes)).collect();
        sides.iter().zip(&numbers).for_each(|(side, numbers)| arguments.extend(side.arguments(numbers)));
        // SAFETY: the arguments are the class's. The kernel touches only whole words of both streams, and a region's
        // stream lies within its buffer.
        unsafe { device.generated(&class)?.launch_to_fit(groups, group, &arguments) }
    }
}

/// Adds a copy to a device's queue.
///
/// # Safety
/// As for [`Task::launch`].
pub(crate) unsafe fn enqueue_copy(device: &Device, from: End, to: End, len: usize) -> Result {
    // SAFETY: the caller's promise.
    unsafe {
        match (from, to) {
            (End::Packed(from, _), End::Packed(to, _)) => device.0.port.copy(from, to, len),
            _ => Task::copy(from, to, len).launch(device),
        }
    }
}

impl Region {
    /// A layout whose origin is at an offset in some memory. It is refused if any of its bytes lies outside.
    pub fn new(memory: &Memory, origin: isize, layout: Layout) -> Result<Self> {
        let [low, high] = [layout.bounds().start, layout.bounds().end].map(|bound| origin as i128 + bound as i128);
        if layout.size() > 0 && (low < 0 || high > memory.len() as i128) {
            return Err(Error::Bounds(format!(
                "the layout covers bytes {low}..{high}, outside a buffer of {memory:?}"
            )));
        }
        let needs_table = is_deep(&layout) || !matches!(layout.core(), Core::Run(_));
        let table = needs_table.then(|| table_for(&memory.device, &layout)).transpose()?;
        let (Core::Run(len) | Core::Even { len, .. } | Core::Tree(len)) = layout.core();
        let bits = memory.block.bits | origin.wrapping_add(layout.offset()) as usize | len;
        let bits = layout.loops().fold(bits, |bits, (_, stride)| bits | stride as usize);
        let bits = bits | table.as_ref().map_or(0, |table| table.bits);
        let (overlaps_itself, flows) = Default::default();
        Ok(Self { memory: memory.clone(), origin, layout, table, bits, overlaps_itself, flows })
    }

    /// Contiguous bytes.
    pub fn run(memory: &Memory, bytes: Range<usize>) -> Result<Self> {
        Self::new(memory, isize::try_from(bytes.start).unwrap_or(isize::MAX), Layout::run(bytes.len())?)
    }

    /// Compiles the kernel that packs and unpacks it, so that a missing compiler shows before a transfer begins.
    pub fn prepare(&self) -> Result {
        let End::Scattered(..) = self.end(0, 0) else { return Ok(()) };
        let task = Task::copy(self.end(0, 0), End::Packed((0, 0), 0), self.len());
        self.device().generated(&task.class(self.device()).0).map(drop)
    }

    /// The device that it is on.
    pub fn device(&self) -> &Device {
        &self.memory.device
    }

    /// Its layout.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The length of the stream in bytes.
    pub fn len(&self) -> usize {
        self.layout.size()
    }

    /// Whether the stream has no bytes.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The end for `len` bytes from a position on.
    pub(crate) fn end(&self, position: usize, len: usize) -> End<'_> {
        assert!(len <= self.len() && position <= self.len() - len, "a transfer leaves its region");
        let block = &self.memory.block;
        match self.layout.dense() {
            Some(offset) => {
                End::Packed((block.handle, self.origin.wrapping_add(offset) as usize + position), block.bits)
            }
            None => End::Scattered(self, position),
        }
    }

    pub(crate) fn overlaps_itself(&self) -> bool {
        let layout = &self.layout;
        let study = || {
            let known = &mut hold(&self.device().0.studies).overlaps;
            recall(known, layout, |other| other.same_as(layout), || Ok(layout.overlaps_itself())) == Ok(true)
        };
        !layout.is_disjoint() && *self.overlaps_itself.get_or_init(study)
    }

    /// Copies `len` bytes of the stream, from `position` on, to a position in another that shares no byte with them.
    /// On one device that is one launch. Where the target names a byte twice, the later one stays.
    pub fn copy_to(&self, position: usize, (target, place): (&Self, usize), len: usize) -> Result {
        let (device, from, to) = (self.device(), self.end(position, len), target.end(place, len));
        if len == 0 {
            return Ok(());
        } else if device != target.device() {
            return self.read(position..position + len, position, len, |done, bytes, piece| {
                // SAFETY: the bytes are readable for the call.
                unsafe { target.write_bytes(place..place + len, place + done, bytes, piece) }
            });
        }
        let is_whole = len == self.len() && len == target.len();
        // SAFETY: both ends are on the device and long enough, and a plan only reorders the bytes of its layouts.
        unsafe {
            match is_whole.then(|| Plan::new(&self.layout, &target.layout).reordered()).flatten() {
                None => enqueue_copy(device, from, to, len)?,
                Some((mine, theirs)) => {
                    let from = Self::new(&self.memory, self.origin, mine)?;
                    let to = Self::new(&target.memory, target.origin, theirs)?;
                    enqueue_copy(device, from.end(0, len), to.end(0, len), len)?;
                }
            }
        }
        device.finish()
    }
}

impl fmt::Debug for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} from byte {} of {:?}", self.layout, self.origin, self.memory)
    }
}
