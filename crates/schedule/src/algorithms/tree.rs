//! One rank's place in a tree over aligned ranges of ranks.
//!
//! A range is held by the root if it contains the root, and else by its lowest rank. So whatever the root, a subtree
//! is a run of consecutive ranks: its blocks are adjacent, and its operands are bracketed in the standard way.

use std::ops::Range;

use crate::builder::Team;

/// A range of members and the peer that holds it.
pub(super) struct Branch {
    pub peer: u32,
    pub members: Range<u32>,
}

pub(super) struct Tree {
    /// From the leaves up, the branches that the caller joins, its own among them, in rank order.
    pub levels: Vec<Vec<Branch>>,
    pub parent: Option<u32>,
    /// All that the caller holds in the end.
    pub members: Range<u32>,
    pub own_peer: u32,
}

impl Tree {
    pub fn new(team: Team, root: u32, radix: u32) -> Tree {
        let holder = |members: &Range<u32>| if members.contains(&root) { root } else { members.start };
        let own_peer = team.peer(team.me);
        let mut tree = Tree { levels: Vec::new(), parent: None, members: team.me..team.me + 1, own_peer };
        let mut width = 1u32;
        while width < team.size {
            let wider = width.saturating_mul(radix);
            let start = team.me / wider * wider;
            let joined = start..start.saturating_add(wider).min(team.size);
            if holder(&joined) != team.me {
                tree.parent = Some(team.peer(holder(&joined)));
                break;
            }
            let ranges = joined.clone().step_by(width as usize).map(|start| start..(start + width).min(joined.end));
            let level: Vec<_> = ranges.map(|members| Branch { peer: team.peer(holder(&members)), members }).collect();
            if level.len() > 1 {
                tree.levels.push(level);
            }
            (tree.members, width) = (joined, wider);
        }
        tree
    }

    /// The children, those with the largest subtrees first.
    pub fn children(&self) -> impl Iterator<Item = &Branch> {
        self.levels.iter().rev().flatten().filter(|branch| branch.peer != self.own_peer)
    }
}
