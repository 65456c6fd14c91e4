//! Gathers and scatters.

use std::ops::Range;

use super::tree::Tree;
use crate::builder::{Builder, Team};
use crate::{Algorithm, Call, Span};

/// Where the blocks of `members` lie in `held`, which has one for each member of the caller's subtree.
fn blocks_of(tree: &Tree, held: Span, members: &Range<u32>) -> Span {
    let block = held.len / tree.members.len();
    held.part((members.start - tree.members.start) as usize * block, members.len() * block)
}

/// The blocks of `members` in the root's buffer. Only blocks of one size travel together, and those are adjacent.
fn run_of(first: Span, members: &Range<u32>) -> Span {
    Span { len: first.len * members.len(), ..first }
}

pub(super) fn gather(b: &mut Builder, call: &Call, team: Team, root: u32, algorithm: Algorithm) {
    let tree = Tree::new(team, root, algorithm.radix(team.size));
    let own = call.send_block(0);
    match tree.parent {
        None => {
            for child in tree.children() {
                b.recv(child.peer, run_of(call.recv_block(child.members.start), &child.members));
            }
            if !call.in_place {
                b.copy(own, call.recv_block(root));
            }
        }
        Some(parent) if tree.levels.is_empty() => b.send(parent, own),
        Some(parent) => {
            let held = b.scratch(own.len * tree.members.len());
            tree.children().for_each(|child| b.recv(child.peer, blocks_of(&tree, held, &child.members)));
            b.copy(own, held);
            b.wait();
            b.send(parent, held);
        }
    }
    b.wait();
}

pub(super) fn scatter(b: &mut Builder, call: &Call, team: Team, root: u32, algorithm: Algorithm) {
    let tree = Tree::new(team, root, algorithm.radix(team.size));
    let own = call.recv_block(0);
    match tree.parent {
        None => {
            for child in tree.children() {
                b.send(child.peer, run_of(call.send_block(child.members.start), &child.members));
            }
            if !call.in_place {
                b.copy(call.send_block(root), own);
            }
        }
        Some(parent) if tree.levels.is_empty() => b.recv(parent, own),
        Some(parent) => {
            let held = b.scratch(own.len * tree.members.len());
            b.recv(parent, held);
            b.wait();
            tree.children().for_each(|child| b.send(child.peer, blocks_of(&tree, held, &child.members)));
            b.copy(held, own);
        }
    }
    b.wait();
}
