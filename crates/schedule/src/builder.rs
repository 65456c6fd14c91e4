//! Writes down steps, hands out scratch space, and numbers the ranks of a subgroup.

use crate::{Place, Schedule, Side, Span, Step};

/// A long reduction runs in passes over at most this many bytes, which bounds its scratch space.
pub(crate) const PASS: usize = 4 << 20;
/// The size of a pipeline's segments.
pub(crate) const SEGMENT: usize = 128 << 10;

const EMPTY: Span = Span { place: Place::Scratch, offset: 0, len: 0 };

/// A schedule in the making. Steps on no data are dropped, as both ends of a message know its size.
///
/// Each algorithm starts and ends with no transfer pending, so they can follow each other.
#[derive(Default)]
pub(crate) struct Builder {
    schedule: Schedule,
    used: usize,
    pending: bool,
}

impl Builder {
    fn start(&mut self, step: Step) {
        self.pending = true;
        self.schedule.steps.push(step);
    }

    pub fn send(&mut self, to: u32, from: Span) {
        if from.len > 0 {
            self.start(Step::Send { to, from });
        }
    }

    pub fn recv(&mut self, from: u32, into: Span) {
        if into.len > 0 {
            self.start(Step::Recv { from, into });
        }
    }

    pub fn recv_reduce(&mut self, from: u32, incoming: Side, with: Span, into: Span) {
        if into.len > 0 {
            self.start(Step::RecvReduce { from, with, into, incoming });
        }
    }

    pub fn signal(&mut self, to: u32) {
        self.start(Step::Send { to, from: EMPTY });
    }

    pub fn expect_signal(&mut self, from: u32) {
        self.start(Step::Recv { from, into: EMPTY });
    }

    pub fn copy(&mut self, from: Span, into: Span) {
        let len = from.len.min(into.len);
        if len > 0 && from != into {
            self.schedule.steps.push(Step::Copy { from: from.part(0, len), into: into.part(0, len) });
        }
    }

    pub fn reduce(&mut self, left: Span, right: Span, into: Span) {
        if into.len > 0 {
            self.schedule.steps.push(Step::Reduce { left, right, into });
        }
    }

    pub fn wait(&mut self) {
        if std::mem::take(&mut self.pending) {
            self.schedule.steps.push(Step::Wait);
        }
    }

    /// Scratch space that lasts until the enclosing [`Builder::scope`] ends.
    pub fn scratch(&mut self, len: usize) -> Span {
        let span = Span { place: Place::Scratch, offset: self.used, len };
        self.used += len;
        self.schedule.scratch = self.schedule.scratch.max(self.used);
        span
    }

    /// Runs `body`, waits for its transfers, and takes back its scratch space.
    pub fn scope(&mut self, body: impl FnOnce(&mut Builder)) {
        let used = self.used;
        body(self);
        self.wait();
        self.used = used;
    }

    /// Runs `body` in a scope for each of the [`cuts`], with its offset and length.
    pub fn passes(&mut self, len: usize, unit: usize, limit: usize, mut body: impl FnMut(&mut Builder, usize, usize)) {
        for (offset, len) in cuts(len, unit, limit) {
            self.scope(|b| body(b, offset, len));
        }
    }

    pub fn finish(mut self) -> Schedule {
        if self.schedule.steps.last() == Some(&Step::Wait) {
            self.schedule.steps.pop();
        }
        self.schedule
    }
}

/// Cuts `len` bytes into runs of as many units as fit `limit`, and at least one.
pub(crate) fn cuts(len: usize, unit: usize, limit: usize) -> impl Iterator<Item = (usize, usize)> {
    let step = (limit / unit).max(1) * unit;
    (0..len).step_by(step).map(move |offset| (offset, step.min(len - offset)))
}

/// Share `index` of `whole`, cut into `count` at multiples of `unit`. Twice the count cuts each share in two.
pub(crate) fn share(whole: Span, unit: usize, index: u32, count: u32) -> Span {
    let edge = |index: u32| ((whole.len / unit) as u128 * u128::from(index) / u128::from(count)) as usize * unit;
    whole.part(edge(index), edge(index + 1) - edge(index))
}

/// The powers of two below `size`.
pub(crate) fn distances(size: u32) -> impl DoubleEndedIterator<Item = u32> + Clone {
    (0..size.next_power_of_two().ilog2()).map(|bit| 1 << bit)
}

/// Ranks that run an algorithm together, numbered from 0.
#[derive(Clone, Copy)]
pub(crate) struct Team<'a> {
    pub me: u32,
    pub size: u32,
    first: u32,
    stride: u32,
    list: Option<&'a [u32]>,
}

impl<'a> Team<'a> {
    /// The `size` peers from `first` on.
    pub fn range(me: u32, size: u32, first: u32) -> Team<'a> {
        Team { me, size, first, stride: 1, list: None }
    }

    /// The peers in `list`, if `peer` is among them.
    pub fn listed(list: &'a [u32], peer: u32) -> Option<Team<'a>> {
        let me = list.iter().position(|&member| member == peer)? as u32;
        Some(Team { me, size: list.len() as u32, first: 0, stride: 1, list: Some(list) })
    }

    /// Every `stride`th member of `first..end`, among whom is the caller.
    pub fn every(self, stride: u32, first: u32, end: u32) -> Team<'a> {
        Team {
            me: (self.me - first) / stride,
            size: (end - first).div_ceil(stride),
            first: self.first + first * self.stride,
            stride: self.stride * stride,
            list: self.list,
        }
    }

    /// The peer that is member `index`.
    pub fn peer(&self, index: u32) -> u32 {
        let at = self.first + index * self.stride;
        self.list.map_or(at, |list| list[at as usize])
    }

    /// The member `distance` after the caller, round the ring.
    pub fn ahead(&self, distance: u32) -> u32 {
        (self.me + distance) % self.size
    }

    /// The member `distance` before the caller, round the ring.
    pub fn behind(&self, distance: u32) -> u32 {
        (self.me + self.size - distance % self.size) % self.size
    }
}
