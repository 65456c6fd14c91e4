//! Sets up every rank's call, and says from the definition of each collective what it must end with.

use std::ops::Range;

use super::machine::{BLANK, Machine, Process, combine, hash};
use super::{Fault, Report};
use crate::{Algorithm, Blocks, Call, Flags, Group, Hosts, Kind, Neighbours, Root, build};

/// One collective call on all of its ranks.
#[derive(Clone, Debug)]
pub struct Scenario {
    /// The operation. The neighbourhood forms run on a grid of `size` by 1 by 1, periodic in the first two dimensions.
    pub kind: Kind,
    /// The number of ranks; of an intercommunicator, those in the group that has the root.
    pub size: u32,
    /// The number of ranks in an intercommunicator's other group, or 0.
    pub remote: u32,
    /// The root.
    pub root: u32,
    /// Whether the ranks that may work in place do so.
    pub in_place: bool,
    /// The elements in a block. Where blocks may differ, they have from 0 to twice as many.
    pub count: usize,
    /// The bytes in an element. An element is one symbol, so large ones reach segments and passes cheaply.
    pub unit: usize,
    /// Whether a reduction may be reordered.
    pub any_order: bool,
    /// The synchronisation.
    pub flags: Flags,
    /// The placement.
    pub hosts: Option<Hosts>,
    /// The rank whose lateness the report describes.
    pub late: u32,
}

type Symbols = Vec<u64>;

/// One side of a call: a list of blocks, in one buffer or each in its own.
#[derive(Default)]
struct Buffers {
    blocks: Vec<Symbols>,
    separate: bool,
}

impl Buffers {
    fn one(block: Symbols) -> Buffers {
        Buffers { blocks: vec![block], separate: false }
    }

    fn sizes(&self, unit: usize) -> Vec<usize> {
        self.blocks.iter().map(|block| block.len() * unit).collect()
    }

    fn describe<'a>(&self, sizes: &'a [usize]) -> Blocks<'a> {
        if self.separate { Blocks::Each(sizes) } else { Blocks::Same(sizes.first().copied().unwrap_or(0)) }
    }

    fn memory(self) -> Vec<Symbols> {
        if self.separate { self.blocks } else { vec![self.blocks.concat()] }
    }
}

impl Scenario {
    /// A call with blocks of one eight-byte element, rooted at rank 0.
    pub fn new(kind: Kind, size: u32) -> Scenario {
        let (flags, hosts) = (Flags::default(), None);
        Scenario {
            kind,
            size,
            remote: 0,
            root: 0,
            in_place: false,
            count: 1,
            unit: 8,
            any_order: false,
            flags,
            hosts,
            late: 0,
        }
    }

    /// Runs the call with `algorithm`, and checks every rank's result.
    pub fn run(&self, algorithm: Algorithm) -> Result<Report, Fault> {
        let totals = [0, self.size].map(|member| self.total_for(member));
        let (mut processes, mut expected) = (Vec::new(), Vec::new());
        for me in 0..self.size + self.remote {
            let (send, result) = self.definition(me, &totals[usize::from(me >= self.size)]);
            processes.push(self.process(me, algorithm, send, &result)?);
            expected.push(result.memory());
        }
        let mut machine = Machine::new(processes, self.any_order, self.late as usize);
        let report = machine.run()?;
        for (rank, (process, expected)) in machine.processes.iter().zip(&expected).enumerate() {
            let got = process.received();
            // In place, the input can be longer than the result.
            if got.len() != expected.len() || got.iter().zip(expected).any(|(got, wanted)| !got.starts_with(wanted)) {
                return Err(Fault::Wrong(rank));
            }
        }
        Ok(report)
    }

    fn local(&self, me: u32) -> Range<u32> {
        if me < self.size { 0..self.size } else { self.size..self.size + self.remote }
    }

    /// The ranks that `me` exchanges data with.
    fn others(&self, me: u32) -> Range<u32> {
        self.local(if self.remote > 0 && me < self.size { self.size } else { 0 })
    }

    fn varied(&self, salt: u32) -> usize {
        (hash(salt.into(), 1) >> 20) as usize % (2 * self.count + 1)
    }

    /// What `from` has for `to`, or for anybody if `to` is `from`.
    fn block(&self, from: u32, to: u32) -> Symbols {
        let count = match self.kind {
            // Symmetric, as working in place requires.
            Kind::Gatherv | Kind::Scatterv | Kind::Allgatherv | Kind::Alltoallv => self.varied(from + to),
            _ => self.count,
        };
        (0..count).map(|index| hash(hash(from.into(), to.into()), index as u64)).collect()
    }

    /// The shares of a reduce-scatter, which add up alike in both groups.
    fn shares(&self, ranks: u32) -> Vec<usize> {
        let mut left = self.vector_len();
        let mut take = |rank| {
            let share = if rank + 1 == ranks { left } else { self.varied(rank).min(left) };
            left -= share;
            share
        };
        (0..ranks).map(&mut take).collect()
    }

    fn vector_len(&self) -> usize {
        if self.kind == Kind::ReduceScatter { self.count * self.size as usize } else { self.count }
    }

    fn vector(&self, ranks: Range<u32>) -> Symbols {
        (0..self.vector_len()).map(|index| self.element(ranks.clone(), index as u64)).collect()
    }

    fn element(&self, ranks: Range<u32>, index: u64) -> u64 {
        if ranks.len() == 1 {
            return hash(ranks.start.into(), index);
        }
        let middle = ranks.start + ranks.len().next_power_of_two() as u32 / 2;
        combine(self.any_order, self.element(ranks.start..middle, index), self.element(middle..ranks.end, index))
    }

    fn total_for(&self, me: u32) -> Symbols {
        if self.kind.reduces() { self.vector(self.others(me)) } else { Vec::new() }
    }

    fn edges(&self, me: u32) -> [Option<u32>; 6] {
        [Some((me + self.size - 1) % self.size), Some((me + 1) % self.size), Some(me), Some(me), None, None]
    }

    /// What `me` puts in, and what it must get out.
    fn definition(&self, me: u32, total: &Symbols) -> (Buffers, Buffers) {
        let separate = matches!(self.kind, Kind::Gatherv | Kind::Scatterv | Kind::Allgatherv | Kind::Alltoallv);
        let each = |block: &dyn Fn(u32) -> Symbols| Buffers { blocks: self.others(me).map(block).collect(), separate };
        let (root, none) = (self.root, Buffers::default);
        let (is_root, serves_root) = (me == root, self.others(root).contains(&me));
        let when = |applies: bool, block: Symbols| if applies { Buffers::one(block) } else { none() };
        let own = || Buffers::one(self.vector(me..me + 1));
        match self.kind {
            Kind::Barrier => (none(), none()),
            Kind::Bcast => (none(), when(is_root || serves_root, self.block(root, root))),
            Kind::Gather | Kind::Gatherv => {
                let result = if is_root { each(&|from| self.block(from, root)) } else { none() };
                (when(serves_root, self.block(me, root)), result)
            }
            Kind::Scatter | Kind::Scatterv => {
                let input = if is_root { each(&|to| self.block(root, to)) } else { none() };
                (input, when(serves_root && !(is_root && self.in_place), self.block(root, me)))
            }
            Kind::Allgather | Kind::Allgatherv => {
                (Buffers::one(self.block(me, me)), each(&|from| self.block(from, from)))
            }
            Kind::Alltoall | Kind::Alltoallv => (each(&|to| self.block(me, to)), each(&|from| self.block(from, me))),
            Kind::Reduce => (own(), when(is_root, total.clone())),
            Kind::Allreduce => (own(), Buffers::one(total.clone())),
            Kind::ReduceScatter => {
                let (shares, rank) = (self.shares(self.local(me).len() as u32), (me - self.local(me).start) as usize);
                let start: usize = shares[..rank].iter().sum();
                (own(), Buffers::one(total[start..start + shares[rank]].to_vec()))
            }
            Kind::Scan => (own(), Buffers::one(self.vector(0..me + 1))),
            Kind::Exscan if me == 0 => (own(), none()),
            Kind::Exscan => (own(), Buffers::one(self.vector(0..me))),
            Kind::NeighbourAllgather | Kind::NeighbourAlltoall => {
                let slots = if self.kind == Kind::NeighbourAlltoall { 6 } else { 1 };
                let arriving = |(slot, from): (u32, Option<u32>)| {
                    from.map_or(vec![BLANK; self.count], |from| self.block(from, (slot ^ 1) % slots))
                };
                let input = Buffers { blocks: (0..slots).map(|slot| self.block(me, slot)).collect(), separate };
                (input, Buffers { blocks: (0..).zip(self.edges(me)).map(arriving).collect(), separate })
            }
        }
    }

    fn process(&self, me: u32, algorithm: Algorithm, mut send: Buffers, result: &Buffers) -> Result<Process, Fault> {
        let (local, others, kind) = (self.local(me), self.others(me), self.kind);
        let remote = if self.remote > 0 { others.len() as u32 } else { 0 };
        let group = Group { rank: me - local.start, size: local.len() as u32, remote, hosts: self.hosts.as_ref() };
        let root = match me {
            _ if self.remote == 0 || me >= self.size => Root::Rank(self.root),
            _ if me == self.root => Root::Here,
            _ => Root::Beside,
        };
        let in_place = self.in_place && (me == self.root || !kind.is_rooted());
        let blank = result.blocks.iter().map(|block| vec![BLANK; block.len()]).collect();
        let mut recv = Buffers { blocks: blank, separate: result.separate };
        let (send_sizes, mut recv_sizes) = (send.sizes(self.unit), recv.sizes(self.unit));
        let (send_blocks, edges) = (send.describe(&send_sizes), self.edges(me));
        let recv_blocks = if kind == Kind::ReduceScatter {
            recv_sizes = self.shares(group.size).into_iter().map(|share| share * self.unit).collect();
            Blocks::Each(&recv_sizes)
        } else {
            recv.describe(&recv_sizes)
        };
        let read_only = kind == Kind::Bcast && me == self.root;
        match kind {
            _ if read_only => recv.blocks.clone_from(&result.blocks),
            Kind::Gather | Kind::Gatherv | Kind::Allgather | Kind::Allgatherv if in_place && remote == 0 => {
                recv.blocks[me as usize] = send.blocks.remove(0);
            }
            Kind::Alltoall | Kind::Alltoallv if in_place => recv = std::mem::take(&mut send),
            _ if in_place && kind.reduces() => recv = std::mem::take(&mut send),
            _ => {}
        }
        let call = Call {
            kind,
            root,
            in_place,
            send: send_blocks,
            recv: recv_blocks,
            unit: self.unit,
            any_order: self.any_order,
            flags: self.flags,
            neighbours: Neighbours { sources: &edges, destinations: &edges, cartesian: true },
        };
        let mut process = Process::new(build(&call, &group, algorithm)?, self.unit, send.memory(), recv.memory());
        (process.remote, process.read_only) = (remote as usize, read_only);
        (process.first_remote, process.first_local) = (others.start as usize, local.start as usize);
        Ok(process)
    }
}
