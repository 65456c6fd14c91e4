//! Collectives in which only one leader for each host uses the network.

use super::bcast::down_tree;
use super::reduce::up_tree;
use super::{allgather, allreduce, barrier};
use crate::builder::{Builder, PASS, Team};
use crate::{Algorithm, Call, Hosts, Kind};

const RADIX: u32 = 4;

pub(super) fn build(b: &mut Builder, call: &Call, all: Team, hosts: &Hosts, root: u32) {
    let root = if call.kind.is_rooted() { root } else { 0 };
    let (host, root_host) = (hosts.of[all.me as usize], hosts.of[root as usize]);
    let mut leader_list: Vec<u32> = hosts.members.iter().map(|members| members[0]).collect();
    leader_list[root_host as usize] = root;
    let leaders = Team::listed(&leader_list, all.me);
    let member = |peer| Team::listed(&hosts.members[host as usize], peer).expect("a rank is on its own host");
    let (local, leader) = (member(all.me), member(leader_list[host as usize]).me);
    let bcast = |b: &mut Builder, data| {
        if let Some(leaders) = leaders {
            down_tree(b, leaders, root_host, 2, data);
        }
        down_tree(b, local, leader, RADIX, data);
    };
    match call.kind {
        Kind::Barrier => barrier::through_tree(b, local, RADIX, |b| {
            leaders.into_iter().for_each(|leaders| barrier::build(b, leaders, Algorithm::Bruck));
        }),
        Kind::Bcast => bcast(b, call.recv_block(0)),
        Kind::Allgather => {
            if !call.in_place {
                b.copy(call.send_block(0), call.recv_block(all.me));
            }
            allgather::to_first(b, local, |member| call.recv_block(local.peer(member)));
            leaders.into_iter().for_each(|leaders| ring_of_hosts(b, call, leaders, hosts));
            down_tree(b, local, leader, RADIX, call.output(call.recv.total(all.size)));
        }
        _ => b.passes(call.send.size(0), call.unit, PASS, |b, offset, len| {
            let bytes = call.send.size(0);
            let (input, output) = (call.input(bytes).part(offset, len), call.output(bytes).part(offset, len));
            if call.kind == Kind::Reduce {
                let sum = leaders.map(|_| if all.me == root { output } else { b.scratch(len) });
                up_tree(b, local, leader, RADIX, input, sum);
                if let (Some(leaders), Some(sum)) = (leaders, sum) {
                    up_tree(b, leaders, root_host, 2, sum, Some(sum));
                }
            } else if call.any_order {
                up_tree(b, local, leader, RADIX, input, Some(output));
                leaders.into_iter().for_each(|leaders| allreduce::doubling(b, leaders, output, output));
                down_tree(b, local, leader, RADIX, output);
            } else {
                // The bracketing may not follow the placement, so only the way down does.
                up_tree(b, all, root, RADIX, input, Some(output));
                bcast(b, output);
            }
        }),
    }
}

/// Passes each host's blocks round the leaders, with those of consecutive ranks in one message.
fn ring_of_hosts(b: &mut Builder, call: &Call, leaders: Team, hosts: &Hosts) {
    let runs = |host: u32| {
        hosts.members[host as usize].chunk_by(|one, next| one + 1 == *next).map(|run| {
            let first = call.recv_block(run[0]);
            crate::Span { len: first.len * run.len(), ..first }
        })
    };
    for round in 1..leaders.size {
        runs(leaders.behind(round - 1)).for_each(|run| b.send(leaders.peer(leaders.ahead(1)), run));
        runs(leaders.behind(round)).for_each(|run| b.recv(leaders.peer(leaders.behind(1)), run));
        b.wait();
    }
}
