//! Reductions whose result is shared out.
//!
//! In place, a rank's share goes to the front of its input. No byte moves towards the back, so a pass overwrites
//! only input that it or an earlier pass has used.

use super::allgather::edges;
use super::fold::{Operand, together};
use super::halving::Halving;
use super::reduce::up_tree;
use crate::builder::{Builder, PASS, Team};
use crate::{Algorithm, Call, Side, Span};

/// Where each member's share lies in the vector.
pub(super) struct Shares {
    edges: Vec<usize>,
    pub input: Span,
    output: Span,
}

impl Shares {
    pub fn new(call: &Call, team: Team) -> Shares {
        let edges = edges((0..team.size).map(|member| call.recv.size(member)));
        Shares { input: call.input(edges[team.size as usize]), output: call.output(call.recv.size(team.me)), edges }
    }

    fn of(&self, member: u32) -> Span {
        let (start, end) = (self.edges[member as usize], self.edges[member as usize + 1]);
        self.input.part(start, end - start)
    }

    /// Hands out results. `owners` lists who has which piece of the input reduced; the caller's is in `held`.
    pub fn deal(&self, b: &mut Builder, team: Team, owners: impl Iterator<Item = (u32, Span)>, held: Option<Span>) {
        // Where two spans of the input meet: the offset in each, and the length.
        let overlap = |one: Span, other: Span| {
            let start = one.offset.max(other.offset);
            let end = (one.offset + one.len).min(other.offset + other.len);
            (start < end).then(|| (start - one.offset, start - other.offset, end - start))
        };
        for (owner, piece) in owners {
            if let Some(held) = held.filter(|_| owner == team.me) {
                for member in (1..=team.size).map(|distance| team.ahead(distance)) {
                    match overlap(piece, self.of(member)) {
                        Some((from, to, len)) if member == owner => {
                            b.copy(held.part(from, len), self.output.part(to, len));
                        }
                        Some((from, _, len)) => b.send(team.peer(member), held.part(from, len)),
                        None => {}
                    }
                }
            } else if let Some((_, to, len)) = overlap(piece, self.of(team.me)) {
                b.recv(team.peer(owner), self.output.part(to, len));
            }
        }
        b.wait();
    }
}

pub(super) fn build(b: &mut Builder, call: &Call, team: Team, algorithm: Algorithm) {
    let shares = Shares::new(call, team);
    match algorithm {
        _ if team.size == 1 => b.copy(shares.input, shares.output),
        Algorithm::Flat | Algorithm::Pairwise => share_by_share(b, call, team, &shares, algorithm),
        _ => b.passes(shares.input.len, call.unit, PASS, |b, offset, len| {
            let input = shares.input.part(offset, len);
            if algorithm == Algorithm::Halving {
                let halving = Halving::new(team, call.unit);
                let held = halving.reduce(b, input, None);
                shares.deal(b, team, halving.pieces(input), held);
            } else {
                let held = (team.me == 0).then(|| b.scratch(len));
                up_tree(b, team, 0, algorithm.radix(team.size), input, held);
                shares.deal(b, team, std::iter::once((0, input)), held);
            }
        }),
    }
}

/// Each pass takes the same stretch of every share, so that all members have work.
fn share_by_share(b: &mut Builder, call: &Call, team: Team, shares: &Shares, algorithm: Algorithm) {
    let longest = (0..team.size).map(|member| shares.of(member).len).max().unwrap_or(0);
    let limit = if algorithm == Algorithm::Flat { PASS / team.size as usize } else { PASS };
    b.passes(longest, call.unit, limit, |b, offset, len| {
        let stretch = |span: Span| span.part(offset.min(span.len), len.min(span.len.saturating_sub(offset)));
        let (block, output) = (|member| stretch(shares.of(member)), stretch(shares.output));
        let into = if call.in_place { b.scratch(output.len) } else { output };
        if algorithm == Algorithm::Flat {
            flat(b, team, block, into, false);
        } else {
            for distance in 1..team.size {
                let with = if distance == 1 { block(team.me) } else { into };
                b.send(team.peer(team.ahead(distance)), block(team.ahead(distance)));
                b.recv_reduce(team.peer(team.behind(distance)), Side::Left, with, into);
                b.wait();
            }
        }
        b.copy(into, output);
    });
}

/// Sends every member its `block`, and combines what arrives. `busy` says that `into` is among the blocks sent.
pub(super) fn flat(b: &mut Builder, team: Team, block: impl Fn(u32) -> Span, into: Span, busy: bool) {
    (1..team.size).map(|distance| team.ahead(distance)).for_each(|to| b.send(team.peer(to), block(to)));
    let operand =
        |member| if member == team.me { Operand::Here(block(member)) } else { Operand::From(team.peer(member)) };
    together(b, &(0..team.size).map(operand).collect::<Vec<_>>(), into, busy);
}
