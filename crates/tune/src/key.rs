//! The class of calls that share one choice.

use std::fmt;

use striate_schedule::{Algorithm, Call, Flags, Group, Hosts, Kind, Root, Synchrony, ranked};

/// What matters about a communicator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Shape {
    /// Its size.
    pub ranks: u32,
    /// The hosts that it spans.
    pub hosts: u32,
    /// The job's ranks for each core, rounded up.
    pub ranks_per_core: u32,
}

/// Everything that steers a choice. Each part is the same on all ranks of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    /// The communicator.
    pub shape: Shape,
    /// The operation.
    pub kind: Kind,
    /// Whether a reduction's operands may be reordered.
    pub any_order: bool,
    /// Whether an alltoall works in place. In other operations, programs do so on some ranks only.
    pub in_place: bool,
    /// Whether there is a root other than rank 0.
    pub later_root: bool,
    /// Whether entry is `AllSync`; the weaker flags allow the same algorithms.
    pub fenced_entry: bool,
    /// Whether exit is `AllSync`.
    pub fenced_exit: bool,
    /// The size class: a power of two that is at least the block size, and less than twice it.
    pub bytes: usize,
}

impl Key {
    /// The key of a checked call.
    pub fn new(call: &Call, group: &Group, ranks_per_core: u32) -> Key {
        let kind = call.kind;
        Key {
            shape: Shape { ranks: group.size, hosts: group.hosts.map_or(1, Hosts::count), ranks_per_core },
            kind,
            any_order: kind.reduces() && call.any_order,
            in_place: matches!(kind, Kind::Alltoall | Kind::Alltoallv) && call.in_place,
            later_root: kind.is_rooted() && call.root != Root::Rank(0),
            fenced_entry: call.flags.entry == Synchrony::AllSync,
            fenced_exit: call.flags.exit == Synchrony::AllSync,
            bytes: call.common_bytes(group).checked_next_power_of_two().unwrap_or(1 << (usize::BITS - 1)),
        }
    }

    /// The largest call with this key. An algorithm that serves it serves them all.
    pub fn largest_call(&self) -> Call<'static> {
        let synchrony = |fenced| if fenced { Synchrony::AllSync } else { Synchrony::MySync };
        Call {
            root: Root::Rank(self.later_root.into()),
            in_place: self.in_place,
            any_order: self.any_order,
            flags: Flags { entry: synchrony(self.fenced_entry), exit: synchrony(self.fenced_exit) },
            ..Call::new(self.kind, self.bytes)
        }
    }

    /// The algorithms that serve this key, with their estimates in nanoseconds, cheapest first.
    pub fn ranked(&self, group: &Group) -> Vec<(Algorithm, f64)> {
        ranked(&self.largest_call(), group, self.shape.ranks_per_core)
    }

    /// The same key with no variation that a table is unlikely to list.
    pub(crate) fn plain(&self) -> Key {
        Key { any_order: false, in_place: false, later_root: false, fenced_entry: false, fenced_exit: false, ..*self }
    }

    /// Each yes-or-no part, with the word that stands for it.
    pub(crate) fn marks(&mut self) -> [(&'static str, &mut bool); 5] {
        [
            ("any_order", &mut self.any_order),
            ("in_place", &mut self.in_place),
            ("later_root", &mut self.later_root),
            ("entry_allsync", &mut self.fenced_entry),
            ("exit_allsync", &mut self.fenced_exit),
        ]
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Shape { ranks, hosts, ranks_per_core } = self.shape;
        write!(f, "{} bytes={} ranks={ranks} hosts={hosts} per_core={ranks_per_core}", self.kind, self.bytes)?;
        { *self }.marks().into_iter().filter(|(_, set)| **set).try_for_each(|(word, _)| write!(f, " {word}"))
    }
}
