//! Alltoalls.

use crate::builder::{Builder, SEGMENT, Team, distances};
use crate::{Algorithm, Call, Span};

pub(super) fn build(b: &mut Builder, call: &Call, team: Team, algorithm: Algorithm) {
    let outgoing = |member| if call.in_place { call.recv_block(member) } else { call.send_block(member) };
    match algorithm {
        Algorithm::Bruck => bruck(b, call, team, outgoing),
        Algorithm::Pairwise if call.in_place => swaps(b, call, team),
        Algorithm::Pairwise => {
            for distance in 1..team.size {
                let (to, from) = (team.ahead(distance), team.behind(distance));
                b.wait();
                b.send(team.peer(to), outgoing(to));
                b.recv(team.peer(from), call.recv_block(from));
            }
        }
        _ => {
            for to in (1..team.size).map(|distance| team.ahead(distance)) {
                let block = if call.in_place { b.scratch(outgoing(to).len) } else { outgoing(to) };
                b.copy(outgoing(to), block);
                b.send(team.peer(to), block);
            }
            for from in (1..team.size).map(|distance| team.behind(distance)) {
                b.recv(team.peer(from), call.recv_block(from));
            }
        }
    }
    b.copy(outgoing(team.me), call.recv_block(team.me));
    b.wait();
}

/// In round `k` the members whose numbers add up to `k` swap their blocks, a segment at a time.
fn swaps(b: &mut Builder, call: &Call, team: Team) {
    for partner in (0..team.size).map(|round| (round + team.size - team.me) % team.size) {
        let block = call.recv_block(partner);
        b.passes(if partner == team.me { 0 } else { block.len }, call.unit, 2 * SEGMENT, |b, offset, len| {
            let saved = b.scratch(len);
            b.copy(block.part(offset, len), saved);
            b.send(team.peer(partner), saved);
            b.recv(team.peer(partner), block.part(offset, len));
        });
    }
}

/// The block that has `k` members to go moves in the rounds whose distances are the bits of `k`.
fn bruck(b: &mut Builder, call: &Call, team: Team, outgoing: impl Fn(u32) -> Span) {
    let len = call.recv.size(0);
    let mut blocks: Vec<Span> = (0..team.size).map(|distance| outgoing(team.ahead(distance))).collect();
    let packed = b.scratch(team.size as usize / 2 * len);
    for distance in distances(team.size) {
        let moving = (0..team.size as usize).filter(|slot| slot & distance as usize != 0);
        let arrived = b.scratch(moving.clone().count() * len);
        for (index, slot) in moving.enumerate() {
            b.copy(blocks[slot], packed.part(index * len, len));
            blocks[slot] = arrived.part(index * len, len);
        }
        b.send(team.peer(team.ahead(distance)), packed.part(0, arrived.len));
        b.recv(team.peer(team.behind(distance)), arrived);
        b.wait();
    }
    (1..team.size).for_each(|distance| b.copy(blocks[distance as usize], call.recv_block(team.behind(distance))));
}
