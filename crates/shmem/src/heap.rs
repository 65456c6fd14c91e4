//! The symmetric heap, which gains a segment whenever a block fits none.

use std::sync::atomic::Ordering;

use striate_engine::{Comm, Error, ErrorKind, Result, hold};
use striate_reduce::Op;

use crate::arena::{Arena, GRAIN};
use crate::boundary::{Address, Call, Ptr};
use crate::life::{Job, job};
use crate::segment::{Memory, Segment};
use crate::settings;

/// A segment's pages take memory only once they are touched, so the first can be generous.
const FIRST: usize = 64 << 20;
/// Where the system refuses that, this much must do.
const LEAST: usize = 1 << 20;
/// Any segment serves alignments up to this; a greater one needs a segment of its own.
const ALIGNMENT: usize = 1 << 16;
/// No system maps more, and below it no sum here overflows.
const TOO_LARGE: usize = 1 << 56;
/// The pages of a block this large go back to the system when it is freed.
const RETURNED: usize = 32 << 20;

#[derive(Default)]
pub struct Heap {
    chunks: Vec<Chunk>,
    size: usize,
}

struct Chunk {
    segment: usize,
    alignment: usize,
    arena: Arena,
}

/// A block in use.
#[derive(Clone, Copy)]
struct Block {
    chunk: usize,
    offset: usize,
    len: usize,
}

impl Heap {
    /// Makes the heap, collectively.
    pub fn new(world: &Comm, memory: &Memory, size: usize) -> Result<Self> {
        let mut heap = Self::default();
        heap.grow(world, memory, size, ALIGNMENT).map(|()| heap)
    }

    /// Adds a segment with room for a block, collectively. It fails on all PEs or on none.
    fn grow(&mut self, world: &Comm, memory: &Memory, len: usize, alignment: usize) -> Result {
        if len.max(alignment) >= TOO_LARGE || memory.is_full() {
            return Err(Error::new(ErrorKind::Resource, format_args!("the heap cannot grow by {len} bytes")));
        }
        let (needed, alignment) = (len.max(1).next_multiple_of(LEAST), alignment.max(ALIGNMENT));
        let mut size = needed.max(self.size).max(FIRST);
        let segment = loop {
            match Segment::allocate(world, size, alignment) {
                Err(error) if error.kind() == ErrorKind::Resource && size > needed => size = needed.max(size / 4),
                outcome => break outcome?,
            }
        };
        self.size += size;
        self.chunks.push(Chunk { segment: memory.add(segment), alignment, arena: Arena::new(size / GRAIN * GRAIN) });
        if world.rank() == 0 {
            settings::debug(format_args!("the symmetric heap has grown to {} bytes", self.size));
        }
        Ok(())
    }

    fn fit(&mut self, len: usize, alignment: usize) -> Option<Block> {
        let suitable = self.chunks.iter_mut().enumerate().filter(|(_, chunk)| chunk.alignment >= alignment);
        let mut offers =
            suitable.map(|(chunk, each)| Some(Block { chunk, offset: each.arena.allocate(len, alignment)?, len }));
        offers.find_map(|offer| offer)
    }

    fn allocate(&mut self, call: Call, job: &Job, len: usize, alignment: usize) -> Option<Address> {
        let block = self.fit(len, alignment).or_else(|| {
            match self.grow(&job.world.comm, &job.memory, len, alignment) {
                Err(error) if error.kind() == ErrorKind::Resource => return None,
                outcome => call.need(outcome),
            }
            self.fit(len, alignment)
        })?;
        Some(self.open(job, block))
    }

    /// Lets accesses reach a block, and gives its address.
    fn open(&self, job: &Job, block: Block) -> Address {
        let segment = job.memory.segment(self.chunks[block.chunk].segment);
        segment.used.fetch_max(block.offset + block.len, Ordering::Relaxed);
        Ptr(std::ptr::with_exposed_provenance_mut(segment.start + block.offset))
    }

    fn block_at(&self, call: Call, job: &Job, address: Address) -> Block {
        let found = self.chunks.iter().enumerate().find_map(|(chunk, each)| {
            let offset = address.addr().wrapping_sub(job.memory.segment(each.segment).start);
            Some(Block { chunk, offset, len: each.arena.len_of(offset)? })
        });
        found.unwrap_or_else(|| {
            call.fail(format_args!("ptr = {:p} is not a block of the symmetric heap, or has been freed", address.0))
        })
    }

    fn free(&mut self, block: Block, address: Address) {
        self.chunks[block.chunk].arena.free(block.offset);
        discard(address, block.len);
    }
}

/// Gives the whole pages of a large block back to the system, and says which bytes now read as zeros.
fn discard(block: Address, len: usize) -> std::ops::Range<usize> {
    // No page is larger than the alignment.
    let first = block.addr().next_multiple_of(ALIGNMENT) - block.addr();
    let whole = len.saturating_sub(first) / ALIGNMENT * ALIGNMENT;
    // SAFETY: the pages lie inside a block of the heap, whose contents are not wanted.
    let gone = len >= RETURNED && unsafe { libc::madvise(block.0.add(first).cast(), whole, libc::MADV_REMOVE) } == 0;
    if gone { first..first + whole } else { 0..0 }
}

/// Serves as the barrier of a routine, and ends the job unless all PEs have given the same arguments.
fn agree(call: Call, job: &Job, block: Option<Block>, len: usize, alignment: usize) {
    job.memory.complete(call);
    let block = block.map_or(u64::MAX, |block| (block.chunk * TOO_LARGE + block.offset) as u64);
    let own = [len as u64, alignment as u64, block];
    let mut extremes = [own, own.map(|word| !word)];
    call.need(job.world.comm.allreduce_words(extremes.as_flattened_mut(), Op::Max));
    let (most, least) = (extremes[0], extremes[1].map(|word| !word));
    if most[2] != least[2] {
        call.fail("the PEs have given different blocks, or are in different routines");
    }
    if let Some((index, name)) = ["sizes", "alignments"].into_iter().enumerate().find(|&(at, _)| most[at] != least[at])
    {
        call.fail(format_args!("the PEs have given different {name}, from {} to {}", least[index], most[index]));
    }
}

pub fn malloc(call: Call, len: usize) -> Address {
    align(call, GRAIN, len)
}

pub fn align(call: Call, alignment: usize, len: usize) -> Address {
    let job = job(call);
    if len == 0 {
        return Address::NULL;
    }
    if !alignment.is_power_of_two() {
        call.fail(format_args!("alignment = {alignment} is not a power of two"));
    }
    agree(call, job, None, len, alignment);
    hold(&job.heap).allocate(call, job, len, alignment).unwrap_or(Address::NULL)
}

pub fn calloc(call: Call, count: usize, size: usize) -> Address {
    let len = count.saturating_mul(size);
    let block = malloc(call, len);
    if !block.0.is_null() {
        let zeros = discard(block, len);
        // SAFETY: both ranges lie in the new block.
        unsafe {
            block.0.write_bytes(0, zeros.start);
            block.0.add(zeros.end).write_bytes(0, len - zeros.end);
        }
        call.need(job(call).world.comm.barrier());
    }
    block
}

pub fn realloc(call: Call, old: Address, len: usize) -> Address {
    if old.0.is_null() {
        return malloc(call, len);
    } else if len == 0 {
        free(call, old);
        return Address::NULL;
    }
    let job = job(call);
    let mut heap = hold(&job.heap);
    let block = heap.block_at(call, job, old);
    agree(call, job, Some(block), len, GRAIN);
    if heap.chunks[block.chunk].arena.resize(block.offset, len) {
        return heap.open(job, Block { len, ..block });
    }
    let Some(new) = heap.allocate(call, job, len, GRAIN) else { return Address::NULL };
    // SAFETY: the two blocks are apart, and the new one is the longer.
    unsafe { new.0.copy_from_nonoverlapping(old.0, block.len) };
    heap.free(block, old);
    call.need(job.world.comm.barrier());
    new
}

pub fn free(call: Call, address: Address) {
    if !address.0.is_null() {
        let job = job(call);
        let mut heap = hold(&job.heap);
        let block = heap.block_at(call, job, address);
        agree(call, job, Some(block), 0, GRAIN);
        heap.free(block, address);
    }
}
