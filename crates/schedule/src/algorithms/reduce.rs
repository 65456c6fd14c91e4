//! Reductions to a root.

use super::fold::{Operand, in_turn, together};
use super::halving::Halving;
use super::tree::{Branch, Tree};
use crate::builder::{Builder, PASS, SEGMENT, Team};
use crate::{Algorithm, Call, Span};

/// A rank receives from all its children at once if their data fits this many bytes.
const TOGETHER_LIMIT: usize = 128 << 10;

pub(super) fn build(b: &mut Builder, call: &Call, team: Team, root: u32, algorithm: Algorithm) {
    let bytes = call.send.size(0);
    let limit = if algorithm == Algorithm::Pipeline { SEGMENT } else { PASS };
    b.passes(bytes, call.unit, limit, |b, offset, len| {
        let input = call.input(bytes).part(offset, len);
        let output = (team.me == root).then(|| call.output(bytes).part(offset, len));
        if algorithm == Algorithm::Halving && team.size > 1 {
            halve_and_gather(b, team, root, input, output, call.unit);
        } else {
            up_tree(b, team, root, algorithm.radix(team.size), input, output);
        }
    });
}

/// Leaves the result in the root's `output`. Other members may offer one as working space.
pub(super) fn up_tree(b: &mut Builder, team: Team, root: u32, radix: u32, input: Span, output: Option<Span>) {
    let tree = Tree::new(team, root, radix);
    b.scope(|b| {
        let (mut partial, mut work) = (input, output);
        for level in &tree.levels {
            let into = *work.get_or_insert_with(|| b.scratch(input.len));
            let operand = |branch: &Branch| match branch.peer {
                peer if peer == tree.own_peer => Operand::Here(partial),
                peer => Operand::From(peer),
            };
            let operands: Vec<_> = level.iter().map(operand).collect();
            if operands.len() * input.len <= TOGETHER_LIMIT {
                together(b, &operands, into, false);
            } else {
                in_turn(b, &operands, into);
            }
            partial = into;
        }
        match (tree.parent, output) {
            (Some(parent), _) => b.send(parent, partial),
            (None, Some(output)) => b.copy(partial, output),
            (None, None) => unreachable!("the root of a reduction has an output"),
        }
    });
}

fn halve_and_gather(b: &mut Builder, team: Team, root: u32, input: Span, output: Option<Span>, unit: usize) {
    let halving = Halving::new(team, unit);
    match (halving.reduce(b, input, output), output) {
        (_, Some(output)) => {
            let owners = halving.pieces(output).filter(|&(owner, _)| owner != root);
            owners.for_each(|(owner, piece)| b.recv(team.peer(owner), piece));
        }
        (Some(piece), None) => b.send(team.peer(root), piece),
        (None, None) => {}
    }
}
