//! Names the kernels that pack and unpack a whole layout, by asking what the dispatcher asks, in its order.

use std::collections::BTreeSet;

use crate::kernel::{self, Level, Levels, Way, Window};
use crate::layout::{Body, Loop, Node};
use crate::{Isa, Layout};

pub fn describe(layout: &Layout) -> String {
    if layout.dense().is_some() {
        return "none is needed".into();
    }
    let (isa, nodes) = (Isa::active(), layout.nodes());
    let [pack, unpack] = [Way::Pack, Way::Unpack].map(|way| {
        // Only a whole layout takes its shortcut; its parts are reached by a walk.
        let whole = layout.0.shortcut.map(|_| STRIDED);
        let names: BTreeSet<_> = nodes.iter().filter_map(|node| whole.or_else(|| of(node, isa, way))).collect();
        Vec::from_iter(names).join(",\nand ")
    });
    let ways = if pack == unpack { pack } else { format!("to pack, {pack}\nto unpack, {unpack}") };
    format!("{ways}\ninstruction set: {}", isa.name())
}

const STRIDED: &str = "strided (equal blocks under loops)";

fn of(node: &Node, isa: Isa, way: Way) -> Option<&'static str> {
    let (loops, any_order) = (&node.nest.loops, way == Way::Pack || node.disjoint);
    let row = loops.first().map_or(1, |row| row.count);
    Some(match &node.nest.body {
        Body::Parts(_) => return None,
        _ if Window::of(node, isa, way, row).is_some() => "window (one permutation moves several blocks)",
        Body::Blocks(blocks) if kernel::moves_as_records(blocks, row, any_order) => "record (two fields at a time)",
        Body::Blocks(blocks) if blocks.script.is_some() => "script (listed records, each a few moves of one width)",
        Body::Blocks(blocks) if blocks.starts.is_none() => "listed (blocks of one length)",
        Body::Blocks(_) => "listed (blocks of several lengths)",
        Body::Run(_) if loops.is_empty() => "a plain copy",
        &Body::Run(len) if any_order && kernel::bring_forward_transposed(&mut levels(len, loops, way)) => {
            "strided in strips (a transposition)"
        }
        Body::Run(_) => STRIDED,
    })
}

fn levels(len: usize, loops: &[Loop], way: Way) -> Levels {
    let level = |unit: &mut usize, &Loop { count, stride }: &Loop| {
        let packed = std::mem::replace(unit, *unit * count) as isize;
        let (from, to) = if way == Way::Pack { (stride, packed) } else { (packed, stride) };
        Some(Level { count, from, to })
    };
    loops.iter().scan(len, level).collect()
}
