//! Finds a layout's next byte by address, in whatever order its stream visits them, without listing its runs.

use std::collections::HashMap;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::layout::{Body, Loop, Nest};

/// Only loops that overlap themselves many times over use this many steps up.
const STEPS: usize = 2_000_000;

/// The search has taken too long.
pub struct TooTangled;

pub struct Search<'a> {
    root: &'a Nest,
    /// The members of each list that has been met, by address.
    lists: HashMap<usize, Vec<Member<'a>>>,
    steps: usize,
}

struct Member<'a> {
    low: i128,
    /// The highest end of this member and all before it.
    reach: i128,
    /// `None` for a block.
    nest: Option<&'a Nest>,
    high: i128,
}

/// Loops around a body, turned so that they ascend, the finest first. Its lowest byte is always data.
#[derive(Clone)]
struct Region<'a> {
    low: i128,
    loops: SmallVec<[(i128, i128); 3]>,
    body: &'a Body,
}

impl<'a> Region<'a> {
    fn new(low: i128, nest: &'a Nest) -> Self {
        let turned = |&Loop { count, stride }| (count as i128, (stride as i128).abs());
        let mut loops: SmallVec<_> = nest.loops.iter().map(turned).filter(|&(_, stride)| stride > 0).collect();
        loops.sort_unstable_by_key(|&(_, stride): &(i128, i128)| stride);
        Self { low, loops, body: &nest.body }
    }

    fn high(&self) -> i128 {
        let reach: i128 = self.loops.iter().map(|(count, stride)| (count - 1) * stride).sum();
        self.low + reach + self.body.measures().span() as i128
    }
}

impl<'a> Search<'a> {
    pub fn new(root: &'a Nest) -> Self {
        Self { root, lists: HashMap::new(), steps: 0 }
    }

    /// The lowest byte of data that is not below `from`.
    pub fn next(&mut self, from: i128) -> Result<Option<i128>, TooTangled> {
        let Some(measures) = self.root.measures().ok().filter(|measures| measures.size > 0) else { return Ok(None) };
        let (mut pending, mut best) = (vec![Region::new(measures.low as i128, self.root)], i128::MAX);
        while let Some(mut region) = pending.pop().filter(|_| best > from) {
            self.steps += 1;
            if self.steps > STEPS {
                return Err(TooTangled);
            } else if region.low >= from {
                best = best.min(region.low);
            } else if region.high() <= from {
                continue;
            } else if let Some((count, stride)) = region.loops.pop() {
                // The last turn that begins below `from`. Those before it may reach that far too.
                let turn = ((from - 1 - region.low) / stride).min(count - 1);
                if turn + 1 < count {
                    best = best.min(region.low + (turn + 1) * stride);
                }
                if turn > 0 {
                    let loops = region.loops.iter().copied().chain([(turn, stride)]).collect();
                    pending.push(Region { loops, ..region.clone() });
                }
                pending.push(Region { low: region.low + turn * stride, ..region });
            } else if let Some(members) = members(&mut self.lists, region.body) {
                let within = from - region.low;
                let above = members.partition_point(|member| member.low < within);
                best = members.get(above).map_or(best, |member| best.min(region.low + member.low));
                for member in members[..above].iter().rev().take_while(|member| member.reach > within) {
                    self.steps += 1;
                    match member.nest {
                        Some(nest) => pending.push(Region::new(region.low + member.low, nest)),
                        None if member.high > within => return Ok(Some(from)),
                        None => {}
                    }
                }
            } else {
                best = from;
            }
        }
        Ok((best < i128::MAX).then_some(best))
    }
}

/// The members of a list, placed relative to its lowest byte. `None` for a run.
fn members<'a, 'b>(lists: &'b mut HashMap<usize, Vec<Member<'a>>>, body: &'a Body) -> Option<&'b [Member<'a>]> {
    let member = |low: i128, len: usize, nest| {
        let low = low - body.measures().low as i128;
        Member { low, reach: 0, nest, high: low + len as i128 }
    };
    let sorted = |mut members: Vec<Member<'a>>| {
        members.sort_unstable_by_key(|member| member.low);
        let mut reach = 0;
        for member in &mut members {
            reach = member.high.max(reach);
            member.reach = reach;
        }
        members
    };
    Some(match body {
        Body::Run(_) => return None,
        Body::Blocks(blocks) => lists
            .entry(Arc::as_ptr(blocks).addr())
            .or_insert_with(|| sorted(blocks.iter().map(|run| member(run.offset as i128, run.len, None)).collect())),
        Body::Parts(parts) => lists.entry(Arc::as_ptr(parts).addr()).or_insert_with(|| {
            let nodes = parts.list.iter().map(|part| (part.shift as i128, &*part.layout.0));
            let placed =
                nodes.map(|(at, node)| member(at + node.measures.low as i128, node.measures.span(), Some(&node.nest)));
            sorted(placed.collect())
        }),
    })
}
