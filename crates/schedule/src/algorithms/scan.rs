//! Inclusive and exclusive scans.

use super::fold::{Operand, together};
use crate::builder::{Builder, PASS, SEGMENT, Team, distances};
use crate::{Algorithm, Call, Kind, Side, Span};

pub(super) fn build(b: &mut Builder, call: &Call, team: Team, algorithm: Algorithm) {
    let (bytes, inclusive) = (call.send.size(0), call.kind == Kind::Scan);
    let limit = if algorithm == Algorithm::Pipeline { SEGMENT } else { PASS };
    b.passes(bytes, call.unit, limit, |b, offset, len| {
        let (input, output) = (call.input(bytes).part(offset, len), call.output(bytes).part(offset, len));
        match algorithm {
            Algorithm::Flat => flat(b, team, input, output, inclusive),
            Algorithm::Fan => fan(b, team, input, output),
            Algorithm::Pipeline => chain(b, team, input, output, inclusive),
            _ => doubling(b, team, input, output, inclusive),
        }
        // The algorithms leave their last sends pending, so that this copy overlaps them.
        if inclusive && team.me == 0 {
            b.copy(input, output);
        }
    });
}

fn flat(b: &mut Builder, team: Team, input: Span, output: Span, inclusive: bool) {
    (team.me + 1..team.size).for_each(|member| b.send(team.peer(member), input));
    if team.me > 0 {
        let earlier = (0..team.me).map(|member| Operand::From(team.peer(member)));
        let operands: Vec<_> = earlier.chain(inclusive.then_some(Operand::Here(input))).collect();
        together(b, &operands, output, input == output && team.me + 1 < team.size);
    }
}

fn fan(b: &mut Builder, team: Team, input: Span, output: Span) {
    let mut prefix = input;
    for distance in distances(team.size) {
        if team.me & distance != 0 {
            b.wait();
            b.recv_reduce(team.peer(team.me / distance * distance - 1), Side::Left, prefix, output);
            b.wait();
            prefix = output;
        } else if (team.me + 1).is_multiple_of(distance) {
            // The last rank of the next subtree has the most to pass on, so it goes first.
            let next = team.me + 1..team.size.min(team.me + 1 + distance);
            next.rev().for_each(|member| b.send(team.peer(member), prefix));
        }
    }
}

fn chain(b: &mut Builder, team: Team, input: Span, output: Span, inclusive: bool) {
    let last = team.me + 1 == team.size;
    let mut total = input;
    if team.me > 0 && inclusive {
        b.recv_reduce(team.peer(team.me - 1), Side::Left, input, output);
        b.wait();
        total = output;
    } else if team.me > 0 && last {
        b.recv(team.peer(team.me - 1), output);
    } else if team.me > 0 {
        total = b.scratch(input.len);
        let own = if input == output { total } else { input };
        b.copy(input, own);
        b.recv(team.peer(team.me - 1), output);
        b.wait();
        b.reduce(output, own, total);
    }
    if !last {
        b.send(team.peer(team.me + 1), total);
    }
}

/// Partners swap the totals of their subtrees, and the right one adds the left one's to its prefix.
fn doubling(b: &mut Builder, team: Team, input: Span, output: Span, inclusive: bool) {
    let (mut total, mut prefix) = (input, inclusive.then_some(input));
    let mut places = None;
    for distance in distances(team.size).filter(|distance| team.me ^ distance < team.size) {
        let (partner, is_right) = (team.peer(team.me ^ distance), team.me & distance != 0);
        // The joint total matters only if some rank comes after both subtrees.
        if (team.me | (2 * distance - 1)) + 1 >= team.size {
            b.wait();
            match prefix {
                _ if !is_right => b.send(partner, total),
                Some(prefix) => b.recv_reduce(partner, Side::Left, prefix, output),
                None => b.recv(partner, output),
            }
            if is_right {
                b.wait();
                prefix = Some(output);
            }
            continue;
        }
        let (arrived, joint) = *places.get_or_insert_with(|| (b.scratch(input.len), b.scratch(input.len)));
        b.send(partner, total);
        b.recv(partner, arrived);
        b.wait();
        if is_right {
            b.reduce(arrived, total, joint);
            match prefix.replace(output) {
                Some(prefix) => b.reduce(arrived, prefix, output),
                None => b.copy(arrived, output),
            }
        } else {
            b.reduce(total, arrived, joint);
        }
        total = joint;
    }
}
