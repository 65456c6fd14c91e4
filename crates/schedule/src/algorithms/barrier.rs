//! Barriers.

use super::tree::Tree;
use crate::Algorithm;
use crate::builder::{Builder, Team, distances};

pub(super) fn build(b: &mut Builder, team: Team, algorithm: Algorithm) {
    match algorithm {
        Algorithm::Flat => {
            (1..team.size).for_each(|distance| b.signal(team.peer(team.ahead(distance))));
            (1..team.size).for_each(|distance| b.expect_signal(team.peer(team.behind(distance))));
            b.wait();
        }
        Algorithm::Bruck => {
            for distance in distances(team.size) {
                b.signal(team.peer(team.ahead(distance)));
                b.expect_signal(team.peer(team.behind(distance)));
                b.wait();
            }
        }
        _ => through_tree(b, team, algorithm.radix(team.size), |_| {}),
    }
}

/// Member 0 hears from all, does `at_top`, and releases them.
pub(super) fn through_tree(b: &mut Builder, team: Team, radix: u32, at_top: impl FnOnce(&mut Builder)) {
    let tree = Tree::new(team, 0, radix);
    tree.children().for_each(|child| b.expect_signal(child.peer));
    b.wait();
    match tree.parent {
        Some(parent) => {
            b.signal(parent);
            b.expect_signal(parent);
        }
        None => at_top(b),
    }
    b.wait();
    tree.children().for_each(|child| b.signal(child.peer));
    b.wait();
}
