//! Reduce-scatter by recursive halving, on any number of ranks, in the standard bracketing.
//!
//! The ranks form blocks whose sizes are the bits of their number, largest first. Each block halves the vector among
//! its members, adds in what the next smaller block made, and hands the sum to the next larger one. The largest block
//! ends with the result.

use crate::builder::{Builder, Team, distances, share};
use crate::{Side, Span};

pub(super) struct Halving<'a> {
    team: Team<'a>,
    unit: usize,
    /// The first member of the caller's block.
    start: u32,
    width: u32,
}

impl<'a> Halving<'a> {
    /// For a team of two or more.
    pub fn new(team: Team<'a>, unit: usize) -> Halving<'a> {
        let width = 1 << (team.me ^ team.size).ilog2();
        Halving { team, unit, start: team.me / width * width, width }
    }

    /// What `member` holds of `whole` once halved among `width` members: its lowest bit picked the first half.
    fn piece(&self, whole: Span, member: u32, width: u32) -> Span {
        share(whole, self.unit, member.reverse_bits().checked_shr(32 - width.ilog2()).unwrap_or(0), width)
    }

    /// The members that end with the result, each with its piece of `whole`.
    pub fn pieces(&self, whole: Span) -> impl Iterator<Item = (u32, Span)> {
        let width = 1 << self.team.size.ilog2();
        (0..width).map(move |member| (member, self.piece(whole, member, width)))
    }

    /// The peer in the next smaller block whose piece contains the caller's.
    fn smaller(&self) -> Option<u32> {
        let first = self.start + self.width;
        let width = 1 << (self.team.size - first).checked_ilog2()?;
        Some(self.team.peer(first + self.team.me % width))
    }

    /// The peers in the next larger block whose pieces of `whole` make up the caller's.
    fn larger(&self, whole: Span) -> impl Iterator<Item = (u32, Span)> {
        let width = self.start & self.start.wrapping_neg();
        let members = (self.team.me - width..self.start).step_by(self.width as usize);
        members.map(move |member| (self.team.peer(member), self.piece(whole, member, width)))
    }

    /// Returns the caller's piece of the result, if it has one: at its place in `work`, or else in new scratch space.
    pub fn reduce(&self, b: &mut Builder, input: Span, work: Option<Span>) -> Option<Span> {
        let me = self.team.me;
        let first = self.piece(input, me, self.width.min(2));
        let kept = match work {
            _ if self.width == 1 => input,
            Some(work) => self.piece(work, me, 2),
            None => b.scratch(first.len),
        };
        let in_kept = |piece: Span| kept.part(piece.offset - first.offset, piece.len);
        for distance in distances(self.width) {
            let current = |piece| if distance == 1 { piece } else { in_kept(piece) };
            let (partner, mine) = (me ^ distance, self.piece(input, me, 2 * distance));
            let side = if partner < me { Side::Left } else { Side::Right };
            b.send(self.team.peer(partner), current(self.piece(input, partner, 2 * distance)));
            b.recv_reduce(self.team.peer(partner), side, current(mine), in_kept(mine));
            b.wait();
        }
        let mine = in_kept(self.piece(input, me, self.width));
        if let Some(peer) = self.smaller() {
            b.recv_reduce(peer, Side::Right, mine, mine);
            b.wait();
        }
        self.larger(input).for_each(|(peer, piece)| b.send(peer, in_kept(piece)));
        b.wait();
        (self.start == 0).then_some(mine)
    }

    /// Runs the halving backwards, so that the pieces in `output` reach every member.
    pub fn spread(&self, b: &mut Builder, output: Span) {
        let me = self.team.me;
        self.larger(output).for_each(|(peer, piece)| b.recv(peer, piece));
        b.wait();
        if let Some(peer) = self.smaller() {
            b.send(peer, self.piece(output, me, self.width));
        }
        for distance in distances(self.width).rev() {
            let partner = me ^ distance;
            b.send(self.team.peer(partner), self.piece(output, me, 2 * distance));
            b.recv(self.team.peer(partner), self.piece(output, partner, 2 * distance));
            b.wait();
        }
    }
}
