//! Reductions whose result goes to every rank.

use super::fold::{Operand, together};
use super::halving::Halving;
use super::{allgather, bcast, reduce, reduce_scatter};
use crate::builder::{Builder, PASS, Team, distances, share};
use crate::{Algorithm, Call, Side, Span};

/// In recursive doubling, a rank of a short right half sends to at most this many of the left one.
const MOST_COPIES: u32 = 4;

pub(super) fn build(b: &mut Builder, call: &Call, team: Team, algorithm: Algorithm) {
    let (bytes, unit) = (call.send.size(0), call.unit);
    b.passes(bytes, unit, PASS, |b, offset, len| {
        let (input, output) = (call.input(bytes).part(offset, len), call.output(bytes).part(offset, len));
        let piece = |whole, member| share(whole, unit, member, team.size);
        match algorithm {
            _ if team.size == 1 => b.copy(input, output),
            Algorithm::Flat => reduce_scatter::flat(b, team, |_| input, output, input == output),
            Algorithm::Doubling => doubling(b, team, input, output),
            Algorithm::Halving => {
                let halving = Halving::new(team, unit);
                halving.reduce(b, input, Some(output));
                halving.spread(b, output);
            }
            Algorithm::Direct => {
                reduce_scatter::flat(b, team, |member| piece(input, member), piece(output, team.me), false);
                allgather::flat(b, team, piece(output, team.me), |member| piece(output, member));
            }
            Algorithm::Ring => {
                for round in 1..team.size {
                    let (sent, arriving) = (team.behind(round), team.behind(round + 1));
                    b.send(team.peer(team.ahead(1)), piece(if round == 1 { input } else { output }, sent));
                    let from = team.peer(team.behind(1));
                    b.recv_reduce(from, Side::Left, piece(input, arriving), piece(output, arriving));
                    b.wait();
                }
                allgather::ring(b, team, piece(output, team.me), |member| piece(output, member));
            }
            _ => {
                reduce::up_tree(b, team, 0, algorithm.radix(team.size), input, Some(output));
                bcast::down_tree(b, team, 0, algorithm.radix(team.size), output);
            }
        }
    });
}

/// Each round joins two halves of an aligned range. A short right half serves the whole left one.
pub(super) fn doubling(b: &mut Builder, team: Team, input: Span, output: Span) {
    let start_of = |distance: u32| team.me / (2 * distance) * (2 * distance);
    let rounds: Vec<u32> = distances(team.size).filter(|&distance| start_of(distance) + distance < team.size).collect();
    // A value is sent while the next is made, so they alternate between two places and end in the output.
    let spare = b.scratch(if rounds.len() > 1 { input.len } else { 0 });
    let mut value = input;
    for (round, &distance) in rounds.iter().enumerate() {
        let into = if (rounds.len() - round) % 2 == 1 { output } else { spare };
        let (start, middle) = (start_of(distance), start_of(distance) + distance);
        let right = distance.min(team.size - middle);
        let served = if distance <= MOST_COPIES * right { distance } else { right };
        if team.me >= middle {
            let partner = team.me - distance;
            (partner..start + served).step_by(right as usize).for_each(|member| b.send(team.peer(member), value));
            together(b, &[Operand::From(team.peer(partner)), Operand::Here(value)], into, into == value);
        } else {
            let class = (team.me - start) % right;
            let (partner, sends) = (team.peer(middle + class), team.me < start + right);
            if sends {
                b.send(partner, value);
            }
            if team.me < start + served {
                together(b, &[Operand::Here(value), Operand::From(partner)], into, sends && into == value);
            }
            if served < distance {
                bcast::down_tree(b, team.every(right, start + class, middle), 0, 2, into);
            }
        }
        value = into;
    }
    b.copy(value, output);
}
