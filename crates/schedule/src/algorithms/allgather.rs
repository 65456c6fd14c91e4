//! Allgathers.

use super::bcast::down_tree;
use crate::builder::{Builder, Team, distances};
use crate::{Algorithm, Blocks, Call, Span};

pub(super) fn build(b: &mut Builder, call: &Call, team: Team, algorithm: Algorithm) {
    let block = |member| call.recv_block(member);
    let own = if call.in_place { block(team.me) } else { call.send_block(0) };
    match (algorithm, call.recv) {
        (Algorithm::Flat, _) => flat(b, team, own, block),
        (Algorithm::Ring, _) => ring(b, team, own, block),
        (_, Blocks::Each(lens)) => through_scratch(b, call, team, own, lens, algorithm),
        (_, Blocks::Same(len)) => {
            let run = |first: u32, end: u32| Span { len: (end - first) as usize * len, ..block(first) };
            b.copy(own, block(team.me));
            adjacent(b, team, algorithm, run);
        }
    }
}

/// The algorithms that send several blocks as one message. `run` gives the blocks of a range of members.
fn adjacent(b: &mut Builder, team: Team, algorithm: Algorithm, run: impl Fn(u32, u32) -> Span) {
    match algorithm {
        Algorithm::Bruck => bruck(b, team, run),
        Algorithm::Doubling => doubling(b, team, run),
        _ => {
            to_first(b, team, |member| run(member, member + 1));
            down_tree(b, team, 0, algorithm.radix(team.size), run(0, team.size));
        }
    }
}

/// Member 0 collects every member's block.
pub(super) fn to_first(b: &mut Builder, team: Team, block: impl Fn(u32) -> Span) {
    if team.me == 0 {
        (1..team.size).for_each(|member| b.recv(team.peer(member), block(member)));
    } else {
        b.send(team.peer(0), block(team.me));
    }
    b.wait();
}

pub(super) fn flat(b: &mut Builder, team: Team, own: Span, block: impl Fn(u32) -> Span) {
    (1..team.size).for_each(|distance| b.send(team.peer(team.ahead(distance)), own));
    (1..team.size).map(|distance| team.behind(distance)).for_each(|from| b.recv(team.peer(from), block(from)));
    b.copy(own, block(team.me));
    b.wait();
}

pub(super) fn ring(b: &mut Builder, team: Team, own: Span, block: impl Fn(u32) -> Span) {
    for round in 1..team.size {
        b.wait();
        b.send(team.peer(team.ahead(1)), if round == 1 { own } else { block(team.behind(round - 1)) });
        b.recv(team.peer(team.behind(1)), block(team.behind(round)));
    }
    b.copy(own, block(team.me));
    b.wait();
}

fn doubling(b: &mut Builder, team: Team, run: impl Fn(u32, u32) -> Span) {
    for distance in distances(team.size) {
        let (partner, mine) = (team.peer(team.me ^ distance), team.me / distance * distance);
        b.send(partner, run(mine, mine + distance));
        b.recv(partner, run(mine ^ distance, (mine ^ distance) + distance));
        b.wait();
    }
}

/// Blocks stay at their final places, so a run that wraps round goes as two messages and nothing is rotated.
fn bruck(b: &mut Builder, team: Team, run: impl Fn(u32, u32) -> Span) {
    let wrapped = |first: u32, count: u32| {
        [run(first, (first + count).min(team.size)), run(0, (first + count).saturating_sub(team.size))]
    };
    for distance in distances(team.size) {
        let count = distance.min(team.size - distance);
        let (to, from) = (team.behind(distance), team.ahead(distance));
        wrapped(team.me, count).into_iter().for_each(|span| b.send(team.peer(to), span));
        wrapped(from, count).into_iter().for_each(|span| b.recv(team.peer(from), span));
        b.wait();
    }
}

fn through_scratch(b: &mut Builder, call: &Call, team: Team, own: Span, lens: &[usize], algorithm: Algorithm) {
    let edges = edges(lens.iter().copied());
    let all = b.scratch(edges[team.size as usize]);
    let run = |first: u32, end: u32| all.part(edges[first as usize], edges[end as usize] - edges[first as usize]);
    b.copy(own, run(team.me, team.me + 1));
    adjacent(b, team, algorithm, run);
    (0..team.size).for_each(|member| b.copy(run(member, member + 1), call.recv_block(member)));
}

/// Where each of some adjacent blocks starts, and then where the last one ends.
pub(super) fn edges(lens: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut edges = vec![0];
    lens.for_each(|len| edges.push(edges[edges.len() - 1] + len));
    edges
}
