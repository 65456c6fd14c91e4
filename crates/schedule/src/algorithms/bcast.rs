//! Broadcasts. None writes to the root's buffer, which may be read-only.

use super::tree::Tree;
use crate::builder::{Builder, SEGMENT, Team, cuts, share};
use crate::{Algorithm, Call, Span};

pub(super) fn build(b: &mut Builder, call: &Call, team: Team, root: u32, algorithm: Algorithm) {
    let data = call.recv_block(0);
    match algorithm {
        Algorithm::Pipeline => chain(b, team, root, data, call.unit),
        Algorithm::Ring => scatter_and_ring(b, team, root, data, call.unit),
        _ => down_tree(b, team, root, algorithm.radix(team.size), data),
    }
}

pub(super) fn down_tree(b: &mut Builder, team: Team, root: u32, radix: u32, data: Span) {
    let tree = Tree::new(team, root, radix);
    if let Some(parent) = tree.parent {
        b.recv(parent, data);
        b.wait();
    }
    tree.children().for_each(|child| b.send(child.peer, data));
    b.wait();
}

fn chain(b: &mut Builder, team: Team, root: u32, data: Span, unit: usize) {
    for (offset, len) in cuts(data.len, unit, SEGMENT) {
        if team.me != root {
            b.recv(team.peer(team.behind(1)), data.part(offset, len));
            b.wait();
        }
        if team.ahead(1) != root {
            b.send(team.peer(team.ahead(1)), data.part(offset, len));
        }
    }
    b.wait();
}

/// The root deals the data out to the others, who pass their shares round a ring of their own.
fn scatter_and_ring(b: &mut Builder, team: Team, root: u32, data: Span, unit: usize) {
    let others = team.size - 1;
    let peer = |index: u32| team.peer((root + 1 + index % others) % team.size);
    let piece = |index: u32| share(data, unit, index % others, others);
    if team.me == root {
        (0..others).for_each(|index| b.send(peer(index), piece(index)));
        return b.wait();
    }
    let me = team.behind(root + 1) + others;
    b.recv(team.peer(root), piece(me));
    b.wait();
    for round in 1..others {
        b.send(peer(me + 1), piece(me + 1 - round));
        b.recv(peer(me - 1), piece(me - round));
        b.wait();
    }
}
