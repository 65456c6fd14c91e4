//! A layout as plain numbers, for code that walks it somewhere else, such as a kernel on a device.

use std::collections::HashMap;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use crate::Ascent;
use crate::layout::{Body, Layout, Nest};

/// Anything that a layout can keep alive.
pub type Keepsake = Box<dyn Send + Sync + UnwindSafe + RefUnwindSafe>;

/// What a layout's loops go around.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Core {
    /// So many contiguous bytes.
    Run(usize),
    /// Blocks of one length. The [table](Layout::table) lists their offsets.
    Even {
        /// The length of each.
        len: usize,
        /// How many there are.
        count: usize,
    },
    /// So many bytes of any other form. The [table](Layout::table) holds a tree, whose root is at index 1.
    ///
    /// | node | words |
    /// |---|---|
    /// | a loop | 0, the bytes in one turn, the stride, the child |
    /// | a list | its length `n`, where each member begins in the stream and where the last ends, `n` offsets, `n` children |
    ///
    /// A child is the index of a node, or 0 for contiguous bytes.
    Tree(usize),
}

fn address(body: &Body) -> usize {
    match body {
        Body::Run(_) => 0,
        Body::Blocks(blocks) => Arc::as_ptr(blocks).addr(),
        Body::Parts(parts) => Arc::as_ptr(parts).addr(),
    }
}

#[derive(Default)]
struct Tabulator<'a> {
    words: Vec<i64>,
    /// All offsets and lengths, or-ed together.
    bits: usize,
    /// The index of each body's node, by its address, so that one which is shared is written once.
    nodes: HashMap<usize, usize>,
    /// The bodies whose nodes have room and are not filled in yet.
    pending: Vec<(&'a Body, usize)>,
}

impl<'a> Tabulator<'a> {
    fn body(&mut self, body: &'a Body) -> usize {
        let members = match body {
            Body::Run(_) => return 0,
            Body::Blocks(blocks) => blocks.len(),
            Body::Parts(parts) => parts.list.len(),
        };
        *self.nodes.entry(address(body)).or_insert_with(|| {
            let node = self.words.len();
            self.words.resize(node + 3 * members + 2, 0);
            (self.words[node], self.words[node + 1 + members]) = (members as i64, body.measures().size as i64);
            self.pending.push((body, node));
            node
        })
    }

    fn nest(&mut self, nest: &'a Nest) -> usize {
        let (mut child, mut unit) = (self.body(&nest.body), nest.body.measures().size);
        for each in &nest.loops {
            self.bits |= unit | each.stride as usize;
            self.words.extend([0, unit as i64, each.stride as i64, child as i64]);
            (child, unit) = (self.words.len() - 4, unit * each.count);
        }
        child
    }

    fn member(&mut self, node: usize, index: usize, (start, offset, child): (usize, isize, usize)) {
        let members = self.words[node] as usize;
        self.bits |= start | offset as usize | self.words[node + 1 + members] as usize;
        self.words[node + 1 + index] = start as i64;
        self.words[node + 2 + members + index] = offset as i64;
        self.words[node + 2 + 2 * members + index] = child as i64;
    }

    fn finish(mut self) -> (Vec<i64>, usize) {
        while let Some((body, node)) = self.pending.pop() {
            match body {
                Body::Run(_) => {}
                Body::Blocks(blocks) => {
                    (0..blocks.len()).for_each(|at| self.member(node, at, (blocks.start(at), blocks.offsets[at], 0)))
                }
                Body::Parts(parts) => {
                    for (at, part) in parts.list.iter().enumerate() {
                        let nest = &part.layout.0.nest;
                        let child = self.nest(nest);
                        self.member(node, at, (part.start, part.shift.wrapping_add(nest.offset), child));
                    }
                }
            }
        }
        (self.words, self.bits)
    }
}

impl Layout {
    /// The offset of the first turn of the loops.
    pub fn offset(&self) -> isize {
        self.0.nest.offset
    }

    /// The count and the stride of each loop, innermost first.
    pub fn loops(&self) -> impl Iterator<Item = (usize, isize)> {
        self.0.nest.loops.iter().map(|each| (each.count, each.stride))
    }

    /// What the loops go around.
    pub fn core(&self) -> Core {
        match &self.0.nest.body {
            &Body::Run(len) => Core::Run(len),
            Body::Blocks(blocks) if blocks.starts.is_none() => Core::Even { len: blocks.longest, count: blocks.len() },
            body => Core::Tree(body.measures().size),
        }
    }

    /// Whether the two evidently have the same [`core`](Self::core) and table.
    pub fn shares_core(&self, other: &Self) -> bool {
        self.0.nest.body.same_as(&other.0.nest.body)
    }

    /// The words that describe the [`core`](Self::core), and all the offsets and lengths among them or-ed together.
    /// Their number follows the description.
    pub fn table(&self) -> (Vec<i64>, usize) {
        match &self.0.nest.body {
            Body::Run(_) => (Vec::new(), 0),
            Body::Blocks(blocks) if blocks.starts.is_none() => {
                let bits = blocks.offsets.iter().fold(0, |bits, &offset| bits | offset as usize);
                (blocks.offsets.iter().map(|&offset| offset as i64).collect(), bits)
            }
            body => {
                let mut tabulator = Tabulator { words: vec![0], ..Tabulator::default() };
                tabulator.body(body);
                tabulator.finish()
            }
        }
    }

    /// Like [`table`](Self::table), but always a [tree](Core::Tree), which has the loops too.
    pub fn tree(&self) -> (Vec<i64>, usize) {
        let mut tabulator = Tabulator { words: vec![0, 1, 0, self.size() as i64, 0, 0], ..Tabulator::default() };
        let child = tabulator.nest(&self.0.nest);
        tabulator.member(1, 0, (0, 0, child));
        tabulator.finish()
    }

    /// Whether it names some byte twice. Unless the description settles that, it takes time for each run, and up to
    /// one bit of memory for each byte within the bounds.
    pub fn overlaps_itself(&self) -> bool {
        let bounds = self.bounds();
        if self.is_disjoint() || self.ascent() == Ascent::Strict {
            return false;
        } else if self.size() > bounds.len() {
            return true;
        }
        let (mut named, mut twice) = (vec![0u64; bounds.len().div_ceil(64)], 0);
        self.for_each_run(0..self.size(), |at, len| {
            let (mut at, end) = (at.abs_diff(bounds.start), at.abs_diff(bounds.start) + len);
            while at < end {
                let bits = (64 - at % 64).min(end - at);
                let mask = (u64::MAX >> (64 - bits)) << (at % 64);
                twice |= named[at / 64] & mask;
                named[at / 64] |= mask;
                at += bits;
            }
        });
        twice != 0
    }

    /// The same layout, which keeps a value alive for as long as it or a clone of it lives.
    #[must_use]
    pub fn keeping(&self, keepsake: Keepsake) -> Self {
        let mut layout = self.0.nest.clone().finish().expect("the nest has been measured before");
        Arc::get_mut(&mut layout.0).expect("the layout is new").keepsake = Some(keepsake);
        layout
    }
}
