//! Exchanges along the edges of a topology.

use crate::builder::Builder;
use crate::{Call, Kind, Neighbours};

pub(super) fn build(b: &mut Builder, call: &Call, me: u32) {
    let Neighbours { sources, destinations, cartesian } = call.neighbours;
    let (mut kept, mut returning) = (Vec::new(), Vec::new());
    for (slot, &to) in (0..).zip(destinations) {
        let block = call.send_block(if call.kind == Kind::NeighbourAllgather { 0 } else { slot });
        match to {
            Some(to) if to == me => kept.push(block),
            Some(to) => b.send(to, block),
            None => {}
        }
    }
    // On a ring of one or two, both neighbours are one rank, and its first message is the one from above.
    for slot in (0..sources.len()).map(|slot| (slot ^ usize::from(cartesian)).min(sources.len() - 1)) {
        match sources[slot] {
            Some(from) if from == me => returning.push(call.recv_block(slot as u32)),
            Some(from) => b.recv(from, call.recv_block(slot as u32)),
            None => {}
        }
    }
    kept.into_iter().zip(returning).for_each(|(from, into)| b.copy(from, into));
    b.wait();
}
