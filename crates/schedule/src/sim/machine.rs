//! Steps schedules and delivers their messages.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::{Fault, Report};
use crate::{Place, Schedule, Side, Span, Step};

/// The symbol of memory that nothing has written.
pub(super) const BLANK: u64 = 0;

pub(super) fn hash(one: u64, other: u64) -> u64 {
    let mixed = (one.rotate_left(23) ^ 0x2545_f491_4f6c_dd1d).wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(other);
    (mixed ^ (mixed >> 31)).wrapping_mul(0xbf58_476d_1ce4_e5b9) | 1
}

pub(super) fn combine(any_order: bool, left: u64, right: u64) -> u64 {
    if any_order { left.wrapping_add(right) } else { hash(left, right) }
}

/// One unit of memory, and whether pending transfers use it.
#[derive(Clone, Copy, Default)]
struct Cell {
    symbol: u64,
    read: bool,
    written: bool,
}

/// What a rank can have learned through chains of messages.
#[derive(Clone, Copy, Default)]
struct News {
    rounds: u32,
    late_entered: bool,
    late_done: bool,
}

impl News {
    fn learn(&mut self, other: News) {
        self.rounds = self.rounds.max(other.rounds);
        self.late_entered |= other.late_entered;
        self.late_done |= other.late_done;
    }
}

#[derive(Default)]
pub(super) struct Process {
    steps: Vec<Step>,
    /// Peers below `remote` are processes from `first_remote` on; the others, from `first_local` on.
    pub remote: usize,
    pub first_remote: usize,
    pub first_local: usize,
    /// Whether the receive buffers may not be written, as at the root of a broadcast.
    pub read_only: bool,
    send: Vec<Vec<Cell>>,
    recv: Vec<Vec<Cell>>,
    scratch: Vec<Cell>,
    unit: usize,
    next: usize,
    unfinished: usize,
    in_use: Vec<Span>,
    news: News,
    arriving: News,
    finished: bool,
}

impl Process {
    pub fn new(schedule: Schedule, unit: usize, send: Vec<Vec<u64>>, recv: Vec<Vec<u64>>) -> Process {
        let cells = |buffers: Vec<Vec<u64>>| {
            let cell = |symbol| Cell { symbol, ..Cell::default() };
            buffers.into_iter().map(|buffer| buffer.into_iter().map(cell).collect()).collect()
        };
        let scratch = vec![Cell::default(); schedule.scratch / unit];
        Process { steps: schedule.steps, send: cells(send), recv: cells(recv), scratch, unit, ..Process::default() }
    }

    pub fn received(&self) -> Vec<Vec<u64>> {
        self.recv.iter().map(|buffer| buffer.iter().map(|cell| cell.symbol).collect()).collect()
    }

    fn cells(&mut self, span: Span) -> Result<&mut [Cell], &'static str> {
        if span.len == 0 {
            return Ok(&mut []);
        }
        if !span.offset.is_multiple_of(self.unit) || !span.len.is_multiple_of(self.unit) {
            return Err("cuts an element");
        }
        let buffer = match span.place {
            Place::Send(index) => self.send.get_mut(index as usize),
            Place::Recv(index) => self.recv.get_mut(index as usize),
            Place::Scratch => Some(&mut self.scratch),
        };
        let range = span.offset / self.unit..(span.offset + span.len) / self.unit;
        buffer.and_then(|buffer| buffer.get_mut(range)).ok_or("is out of bounds")
    }

    fn load(&mut self, span: Span) -> Vec<u64> {
        self.cells(span).expect("spans are checked as steps start").iter().map(|cell| cell.symbol).collect()
    }

    fn store(&mut self, span: Span, symbols: Vec<u64>) {
        let cells = self.cells(span).expect("spans are checked as steps start");
        cells.iter_mut().zip(symbols).for_each(|(cell, symbol)| cell.symbol = symbol);
    }

    /// Checks a step's accesses; those of a transfer stay marked until the next wait.
    fn access(&mut self, reads: &[Span], write: Option<Span>, transfer: bool) -> Result<(), &'static str> {
        if let Some(write) = write.filter(|span| span.len > 0) {
            if matches!(write.place, Place::Send(_)) || self.read_only && write.place != Place::Scratch {
                return Err("writes to an input");
            }
            if self.cells(write)?.iter().any(|cell| cell.read || cell.written) {
                return Err("writes what a pending transfer uses");
            }
        }
        for &read in reads {
            if let Some(write) = write {
                let apart = read.place != write.place || read.offset.abs_diff(write.offset) >= write.len;
                if read.len != write.len || !(apart || read == write) {
                    return Err("has spans that differ in length or partly overlap");
                }
            }
            for cell in self.cells(read)? {
                if cell.written {
                    return Err("reads what a pending transfer writes");
                }
                cell.read |= transfer;
            }
        }
        if transfer {
            if let Some(write) = write {
                self.cells(write)?.iter_mut().for_each(|cell| cell.written = true);
            }
            self.in_use.extend(reads.iter().chain(&write));
            self.unfinished += 1;
        }
        Ok(())
    }

    fn end_wait(&mut self) {
        while let Some(span) = self.in_use.pop() {
            for cell in self.cells(span).expect("spans are checked as steps start") {
                (cell.read, cell.written) = (false, false);
            }
        }
        self.news.learn(self.arriving);
    }

    fn process_of(&self, peer: u32) -> usize {
        let peer = peer as usize;
        if peer < self.remote { self.first_remote + peer } else { self.first_local + peer - self.remote }
    }
}

fn touches_data(step: &Step) -> bool {
    !matches!(
        step,
        Step::Wait | Step::Send { from: Span { len: 0, .. }, .. } | Step::Recv { into: Span { len: 0, .. }, .. }
    )
}

pub(super) struct Machine {
    pub processes: Vec<Process>,
    any_order: bool,
    late: usize,
    /// The index of the late rank's last step on data.
    late_last: Option<usize>,
    /// For each sender and receiver, the sends or the receives that have no match yet.
    unmatched: FxHashMap<(usize, usize), VecDeque<(Step, News)>>,
    ready: Vec<usize>,
    report: Report,
}

impl Machine {
    pub fn new(mut processes: Vec<Process>, any_order: bool, late: usize) -> Machine {
        processes[late].news.late_entered = true;
        let scratch = processes.iter().map(|process| process.scratch.len() * process.unit).max().unwrap_or(0);
        Machine {
            late_last: processes[late].steps.iter().rposition(touches_data),
            ready: (0..processes.len()).collect(),
            unmatched: FxHashMap::default(),
            report: Report { scratch, ..Report::default() },
            processes,
            any_order,
            late,
        }
    }

    pub fn run(&mut self) -> Result<Report, Fault> {
        while let Some(rank) = self.ready.pop() {
            self.advance(rank)?;
        }
        for (rank, process) in self.processes.iter().enumerate() {
            if !process.finished {
                return Err(Fault::Deadlock(rank));
            }
            self.report.rounds = self.report.rounds.max(process.news.rounds);
            self.report.left_before_entry += u32::from(!process.news.late_entered);
            self.report.left_before_done += u32::from(!process.news.late_done);
        }
        Ok(self.report)
    }

    fn advance(&mut self, rank: usize) -> Result<(), Fault> {
        while !self.processes[rank].finished {
            let process = &mut self.processes[rank];
            let step = process.steps.get(process.next).copied().unwrap_or(Step::Wait);
            if step == Step::Wait {
                if process.unfinished > 0 {
                    break;
                }
                process.end_wait();
                process.finished = process.next == process.steps.len();
            }
            if rank == self.late && process.in_use.is_empty() && Some(process.next) > self.late_last {
                process.news.late_done = true;
            }
            process.next += 1;
            self.report.touched_early |= touches_data(&step) && !process.news.late_entered;
            self.start(rank, step).map_err(|problem| Fault::Step(rank, step, problem))?;
        }
        Ok(())
    }

    fn start(&mut self, rank: usize, step: Step) -> Result<(), &'static str> {
        let (process, any_order) = (&mut self.processes[rank], self.any_order);
        let pair = match step {
            Step::Wait => return Ok(()),
            Step::Copy { from, into } => {
                process.access(&[from], Some(into), false)?;
                let symbols = process.load(from);
                process.store(into, symbols);
                return Ok(());
            }
            Step::Reduce { left, right, into } => {
                process.access(&[left, right], Some(into), false)?;
                let symbols = combined(any_order, process.load(left), process.load(right));
                process.store(into, symbols);
                return Ok(());
            }
            Step::Send { to, from } => process.access(&[from], None, true).map(|()| (rank, process.process_of(to)))?,
            Step::Recv { from, into } => {
                process.access(&[], Some(into), true).map(|()| (process.process_of(from), rank))?
            }
            Step::RecvReduce { from, with, into, .. } => {
                process.access(&[with], Some(into), true).map(|()| (process.process_of(from), rank))?
            }
        };
        if pair.0 == pair.1 {
            return Err("is a message to the rank itself");
        }
        let (is_send, news) = (|step: &Step| matches!(step, Step::Send { .. }), process.news);
        let queue = self.unmatched.entry(pair).or_default();
        match queue.front().copied() {
            Some((other, other_news)) if is_send(&other) != is_send(&step) => {
                queue.pop_front();
                if queue.is_empty() {
                    self.unmatched.remove(&pair);
                }
                if is_send(&step) {
                    self.deliver(pair, step, other, news)
                } else {
                    self.deliver(pair, other, step, other_news)
                }
            }
            _ => {
                queue.push_back((step, news));
                Ok(())
            }
        }
    }

    fn deliver(&mut self, pair: (usize, usize), send: Step, recv: Step, news: News) -> Result<(), &'static str> {
        let (Step::Send { from, .. }, Step::Recv { into, .. } | Step::RecvReduce { into, .. }) = (send, recv) else {
            unreachable!("only a send and a receive match")
        };
        if from.len != into.len {
            return Err("matches a message of another length");
        }
        let mut symbols = self.processes[pair.0].load(from);
        let receiver = &mut self.processes[pair.1];
        if let Step::RecvReduce { with, incoming, .. } = recv {
            symbols = match incoming {
                Side::Left => combined(self.any_order, symbols, receiver.load(with)),
                Side::Right => combined(self.any_order, receiver.load(with), symbols),
            };
        }
        receiver.store(into, symbols);
        receiver.arriving.learn(News { rounds: news.rounds + 1, ..news });
        self.report.messages += 1;
        for rank in [pair.0, pair.1] {
            self.processes[rank].unfinished -= 1;
            if self.processes[rank].unfinished == 0 {
                self.ready.push(rank);
            }
        }
        Ok(())
    }
}

fn combined(any_order: bool, mut left: Vec<u64>, right: Vec<u64>) -> Vec<u64> {
    left.iter_mut().zip(right).for_each(|(left, right)| *left = combine(any_order, *left, right));
    left
}

#[cfg(test)]
mod tests {
    use super::*;

    const OUT: Span = Span { place: Place::Recv(0), offset: 0, len: 1 };
    const IN: Span = Span { place: Place::Send(0), offset: 0, len: 1 };

    fn run(steps: impl Fn(u32) -> Vec<Step>) -> Result<Report, Fault> {
        let process = |peer| Process::new(Schedule { steps: steps(peer), scratch: 0 }, 1, vec![vec![1]], vec![vec![2]]);
        Machine::new(vec![process(1), process(0)], false, 0).run()
    }

    #[test]
    fn a_schedule_that_needs_buffering_deadlocks() {
        let exchange = |peer| vec![Step::Send { to: peer, from: IN }, Step::Wait, Step::Recv { from: peer, into: OUT }];
        assert_eq!(run(exchange), Err(Fault::Deadlock(0)));
    }

    #[test]
    fn conflicts_with_pending_transfers_are_faults() {
        let (send, recv) = (|to| Step::Send { to, from: OUT }, |from| Step::Recv { from, into: OUT });
        assert!(matches!(run(|peer| vec![send(peer), recv(peer)]), Err(Fault::Step(_, Step::Recv { .. }, _))));
        assert!(matches!(run(|peer| vec![recv(peer), send(peer)]), Err(Fault::Step(_, Step::Send { .. }, _))));
        assert!(matches!(run(|_| vec![Step::Copy { from: OUT, into: IN }]), Err(Fault::Step(..))));
    }

    #[test]
    fn symbols_tell_order_and_brackets_apart() {
        let [a, b, c] = [1, 2, 3].map(|leaf| hash(leaf, 0));
        assert_ne!(hash(a, b), hash(b, a));
        assert_ne!(hash(hash(a, b), c), hash(a, hash(b, c)));
    }
}
