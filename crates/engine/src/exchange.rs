//! A sparse exchange whose ranks all know beforehand what they send to whom, and what they receive.

use crate::coll::run::copy_beside_transfers;
use crate::{Buffer, Comm, Mode, Pattern, Result, Source, state};

/// One rank's part in an exchange. Each side names a rank at most once, and both ends of a pair agree on its length.
#[derive(Clone, Copy)]
pub struct Exchange<'a> {
    /// What goes to each rank.
    pub sends: &'a [(u32, Buffer)],
    /// What comes from each rank. None of it is among the bytes that are sent.
    pub receives: &'a [(u32, Buffer)],
    /// The tag of the messages.
    pub tag: u32,
    /// The most bytes in one message, which then also waits for its receive. The same on all ranks, and not zero.
    pub piece: Option<usize>,
}

/// The pieces that begin at `start`, of those buffers that are so long.
fn pieces(side: &[(u32, Buffer)], start: usize, piece: usize) -> impl Iterator<Item = (u32, Buffer)> {
    let long_enough = side.iter().filter(move |(_, buffer)| buffer.len() > start);
    long_enough.map(move |(rank, buffer)| (*rank, buffer.part(start, piece.min(buffer.len() - start))))
}

impl Comm {
    /// Sends and receives, and waits for both. What a rank has for itself is copied.
    pub fn exchange(&self, &Exchange { sends, receives, tag, piece }: &Exchange) -> Result {
        let mode = if piece.is_some() { Mode::Synchronous } else { Mode::Standard };
        let longest = sends.iter().chain(receives).map(|(_, buffer)| buffer.len()).max().unwrap_or(0);
        let (piece, is_mine) = (piece.unwrap_or(usize::MAX), |(rank, _): &(u32, Buffer)| *rank == self.rank());
        let mut requests = Vec::with_capacity(sends.len() + receives.len());
        // Transfers that have begun refer to the caller's memory, so after a failure nothing may move again.
        let stop = |fault: crate::Error| state::lock().fault.insert(fault).clone();
        let mut outcome = Ok(());
        for start in (0..longest).step_by(piece) {
            for (rank, buffer) in pieces(receives, start, piece).filter(|each| !is_mine(each)) {
                let pattern = Pattern { source: Source::Rank(rank), tag: Some(tag) };
                requests.push(self.irecv(&buffer, pattern).map_err(stop)?);
            }
            for (rank, buffer) in pieces(sends, start, piece).filter(|each| !is_mine(each)) {
                requests.push(self.isend(&buffer, Some(rank), tag, mode).map_err(stop)?);
            }
            let own = |side| pieces(side, start, piece).find(is_mine);
            if let Some(((_, from), (_, into))) = own(sends).zip(own(receives)) {
                copy_beside_transfers(&mut state::lock(), &from, &into);
            }
            outcome = requests.drain(..).fold(outcome, |outcome, request| outcome.and(request.finish()));
        }
        outcome
    }
}
