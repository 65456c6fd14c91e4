//! Collectives between the two groups of an intercommunicator. Peer 0 is the other group's leader.

use super::barrier::through_tree;
use super::bcast::down_tree;
use super::reduce::up_tree;
use super::reduce_scatter::Shares;
use crate::builder::{Builder, PASS, Team};
use crate::{Call, Kind, Root, Span};

const RADIX: u32 = 4;

pub(super) fn build(b: &mut Builder, call: &Call, local: Team, remote: u32) {
    let others = (0..remote).map(|step| (local.me + step) % remote);
    match (call.kind, call.root) {
        (kind, Root::Beside) if kind.is_rooted() => {}
        (Kind::Barrier, _) => through_tree(b, local, RADIX, |b| {
            b.signal(0);
            b.expect_signal(0);
        }),
        (Kind::Bcast, Root::Rank(root)) => {
            if local.me == 0 {
                b.recv(root, call.recv_block(0));
                b.wait();
            }
            down_tree(b, local, 0, RADIX, call.recv_block(0));
        }
        (Kind::Bcast, _) => b.send(0, call.recv_block(0)),
        (Kind::Gather | Kind::Gatherv, Root::Rank(root)) => b.send(root, call.send_block(0)),
        (Kind::Gather | Kind::Gatherv, _) => others.for_each(|peer| b.recv(peer, call.recv_block(peer))),
        (Kind::Scatter | Kind::Scatterv, Root::Rank(root)) => b.recv(root, call.recv_block(0)),
        (Kind::Scatter | Kind::Scatterv, _) => others.for_each(|peer| b.send(peer, call.send_block(peer))),
        (Kind::Reduce | Kind::Allreduce | Kind::ReduceScatter, _) => reduction(b, call, local),
        (kind, _) => {
            let personal = matches!(kind, Kind::Alltoall | Kind::Alltoallv);
            others.clone().for_each(|peer| b.send(peer, call.send_block(if personal { peer } else { 0 })));
            others.for_each(|peer| b.recv(peer, call.recv_block(peer)));
        }
    }
    b.wait();
}

fn reduction(b: &mut Builder, call: &Call, local: Team) {
    let shares = (call.kind == Kind::ReduceScatter).then(|| Shares::new(call, local));
    let bytes = shares.as_ref().map_or(call.send.size(0), |shares| shares.input.len);
    b.passes(bytes, call.unit, PASS, |b, offset, len| {
        let (input, output) = (call.input(bytes).part(offset, len), call.output(bytes).part(offset, len));
        // The leader sends its group's result to `to`, and meanwhile receives the other group's.
        let exchange = |b: &mut Builder, to: u32, theirs: Option<Span>| {
            let sum = (local.me == 0).then(|| b.scratch(len));
            up_tree(b, local, 0, RADIX, input, sum);
            if let Some(sum) = sum {
                b.send(to, sum);
                theirs.into_iter().for_each(|theirs| b.recv(0, theirs));
                b.wait();
            }
        };
        match (&shares, call.kind, call.root) {
            (Some(shares), ..) => {
                let held = (local.me == 0).then(|| b.scratch(len));
                exchange(b, 0, held);
                shares.deal(b, local, std::iter::once((0, input)), held);
            }
            (_, Kind::Reduce, Root::Rank(root)) => exchange(b, root, None),
            (_, Kind::Reduce, _) => b.recv(0, output),
            _ => {
                exchange(b, 0, Some(output));
                down_tree(b, local, 0, RADIX, output);
            }
        }
    });
}
