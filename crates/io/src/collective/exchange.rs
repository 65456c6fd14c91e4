//! The two phases of an aggregated access: data moves between ranks and aggregators, and between those and the file.
//!
//! In each round, a rank sends a note to each aggregator in whose window it has bytes: the layout of just those bytes,
//! and the next round in which it has any. The data then travels as one message, straight between the rank's layout in
//! memory and that layout in the aggregator's buffer. So nobody holds more than a round's worth of another's view, and
//! rounds with nothing to do cost nothing. All take their rounds in rising order, which rules out a deadlock.

use std::ops::Range;

use striate_engine::{Buffer, FileFault, Mode, Pattern, RequestId, Result, Source};
use striate_layout::Layout;

use super::Share;
use super::coverage::Coverage;
use super::partition::Partition;
use crate::independent::room;
use crate::team::{Team, words_as_buffer};
use crate::transfer::Context;
use crate::{Direction, fault};

const NOTE: u32 = 0;
const DATA: u32 = 1;
/// The round of a piece that does not exist.
const NEVER: u64 = u64::MAX;
/// A note is two messages. The first has two words: the next round, and the length of the encoded layout.
const HEADER: usize = 2 * size_of::<u64>();

/// Where a rank's next bytes for one aggregator are.
#[derive(Clone, Copy)]
struct Next {
    round: u64,
    /// In the rank's stream.
    position: usize,
}

/// A rank's bytes in this aggregator's window.
struct Piece {
    rank: u32,
    layout: Layout,
}

struct Exchange<'a> {
    context: &'a Context,
    team: Team<'a>,
    partition: Partition,
    share: &'a Share,
    /// For each aggregator.
    outgoing: Vec<Next>,
    /// For each rank, the round of its next piece here.
    incoming: Vec<u64>,
    coverage: Coverage,
    /// The first failure of the file system. The rounds go on without it, so that nobody is left waiting.
    outcome: Result,
    /// The transfers of this round.
    requests: Vec<RequestId>,
    // Transfers point into these.
    image: Vec<u8>,
    notes: Vec<Vec<u8>>,
    headers: Vec<[u64; 2]>,
}

/// Moves this rank's share, and serves as an aggregator if it is one.
///
/// # Errors
/// The outer one is the engine's. The inner one is this aggregator's, and the other ranks have yet to hear of it.
pub async fn run(context: &Context, team: Team<'_>, partition: Partition, share: &Share) -> Result<Result> {
    let mut exchange = Exchange {
        context,
        team,
        partition,
        share,
        outgoing: Vec::new(),
        incoming: vec![NEVER; team.comm.size() as usize],
        coverage: Coverage::default(),
        outcome: Ok(()),
        requests: Vec::new(),
        image: Vec::new(),
        notes: Vec::new(),
        headers: Vec::new(),
    };
    match exchange.all_rounds().await {
        Ok(()) => Ok(exchange.outcome),
        Err(error) => {
            // Transfers may be left in flight.
            std::mem::forget(exchange);
            Err(error)
        }
    }
}

impl Exchange<'_> {
    async fn all_rounds(&mut self) -> Result {
        for aggregator in 0..self.partition.aggregators {
            self.outgoing.push(self.next_for(aggregator, 0));
            self.incoming[self.partition.rank_of(aggregator) as usize] = self.outgoing[aggregator as usize].round;
        }
        self.team.transpose(&mut self.incoming).await?;
        loop {
            let rounds = self.outgoing.iter().map(|next| next.round).chain(self.incoming.iter().copied());
            let Some(round) = rounds.min().filter(|&round| round != NEVER) else { return Ok(()) };
            let own = self.offer(round)?;
            let pieces = self.take_notes(round).await?;
            self.serve(own, &pieces).await?;
            self.notes.clear();
        }
    }

    /// This rank's first bytes for an aggregator, from `position` of its stream on.
    fn next_for(&self, aggregator: u32, mut position: usize) -> Next {
        let region = &self.share.0;
        while position < region.len() {
            let offset = region.offset_at(position);
            match self.partition.locate(offset) {
                (owner, round) if owner == aggregator => return Next { round, position },
                _ => position = region.bytes_below(self.partition.next_owned(aggregator, offset)),
            }
        }
        Next { round: NEVER, position }
    }

    fn send(&mut self, buffer: &Buffer, rank: u32, tag: u32) -> Result {
        self.team.comm.isend(buffer, Some(rank), tag, Mode::Standard).map(|send| self.requests.push(send))
    }

    fn receive(&self, buffer: &Buffer, rank: u32, tag: u32) -> Result<RequestId> {
        self.team.comm.irecv(buffer, Pattern { source: Source::Rank(rank), tag: Some(tag) })
    }

    /// Starts to send a piece's data, or to receive it.
    fn transfer(&mut self, buffer: &Buffer, rank: u32, sends: bool) -> Result {
        if sends {
            return self.send(buffer, rank, DATA);
        }
        self.receive(buffer, rank, DATA).map(|receive| self.requests.push(receive))
    }

    async fn finish(team: Team<'_>, requests: &mut Vec<RequestId>) -> Result {
        for request in requests.drain(..) {
            team.finish(request).await?;
        }
        Ok(())
    }

    /// Starts this rank's transfers with other aggregators. Gives its bytes in its own window, in the file and in memory.
    fn offer(&mut self, round: u64) -> Result<Option<(Layout, Buffer)>> {
        let ((region, memory), me, mut own) = (self.share, self.team.comm.rank(), None);
        for aggregator in 0..self.partition.aggregators {
            let Next { round: due, position } = self.outgoing[aggregator as usize];
            if due != round {
                continue;
            }
            let end = region.bytes_below(self.partition.window(aggregator, round).end);
            let (layout, data) = (region.part(position..end).to_layout()?, memory.part(position, end - position));
            let (rank, next) = (self.partition.rank_of(aggregator), self.next_for(aggregator, end));
            self.outgoing[aggregator as usize] = next;
            if rank == me {
                (self.incoming[me as usize], own) = (next.round, Some((layout, data)));
                continue;
            }
            let mut note = vec![0; HEADER];
            layout.encode(&mut note);
            let len = note.len() - HEADER;
            note[..HEADER].copy_from_slice([next.round, len as u64].map(u64::to_ne_bytes).as_flattened());
            // SAFETY: the note is kept, unchanged, until the round's transfers are done.
            let whole = unsafe { Buffer::bytes(note.as_ptr(), note.len()) };
            self.notes.push(note);
            self.send(&whole.part(0, HEADER), rank, NOTE)?;
            self.send(&whole.part(HEADER, len), rank, NOTE)?;
            self.transfer(&data, rank, self.context.direction == Direction::Write)?;
        }
        Ok(own)
    }

    /// The other ranks' pieces in this aggregator's window.
    async fn take_notes(&mut self, round: u64) -> Result<Vec<Piece>> {
        let ranks: Vec<_> = (0..self.team.comm.size()).filter(|&rank| self.incoming[rank as usize] == round).collect();
        let (first_note, mut receives) = (self.notes.len(), Vec::new());
        self.headers.resize(ranks.len(), [0; 2]);
        // SAFETY: the headers are left alone until they have been received.
        let headers = unsafe { words_as_buffer(self.headers.as_flattened_mut()) };
        for (index, &rank) in ranks.iter().enumerate() {
            receives.push(self.receive(&headers.part(index * HEADER, HEADER), rank, NOTE)?);
        }
        Self::finish(self.team, &mut receives).await?;
        for (index, &rank) in ranks.iter().enumerate() {
            let [next, len] = self.headers[index];
            let mut note = vec![0; len as usize];
            // SAFETY: the note is kept, and left alone until it has been received.
            let buffer = unsafe { Buffer::bytes(note.as_mut_ptr(), note.len()) };
            self.notes.push(note);
            self.incoming[rank as usize] = next;
            receives.push(self.receive(&buffer, rank, NOTE)?);
        }
        Self::finish(self.team, &mut receives).await?;
        let notes = ranks.into_iter().zip(&self.notes[first_note..]);
        notes.map(|(rank, note)| Ok(Piece { rank, layout: Layout::decode(note)? })).collect()
    }

    /// Moves the pieces between their ranks and the file, and ends the round.
    async fn serve(&mut self, own: Option<(Layout, Buffer)>, pieces: &[Piece]) -> Result {
        let layouts = || own.iter().map(|(layout, _)| layout).chain(pieces.iter().map(|piece| &piece.layout));
        let hull = layouts().map(Layout::bounds).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(0..0);
        let (reads, bytes) = (self.context.direction == Direction::Read, hull.start as u64..hull.end as u64);
        room(&mut self.image, hull.len());
        if reads && self.outcome.is_ok() {
            self.outcome = self.read(bytes.clone());
        }
        if let (false, Some((layout, memory))) = (reads, &own) {
            memory.copy_to(&self.in_image(layout, hull.start));
        }
        for Piece { rank, layout } in pieces {
            let buffer = self.in_image(layout, hull.start);
            self.transfer(&buffer, *rank, reads)?;
        }
        if !reads {
            self.coverage.clear(hull.len());
            layouts().for_each(|layout| self.coverage.add(layout, hull.start));
        } else if let Some((layout, memory)) = &own {
            self.in_image(layout, hull.start).copy_to(memory);
        }
        Self::finish(self.team, &mut self.requests).await?;
        if !reads && self.outcome.is_ok() {
            self.outcome = self.write(bytes);
        }
        Ok(())
    }

    /// A layout's bytes in the image, which holds the file from the offset `base` on.
    fn in_image(&mut self, layout: &Layout, base: isize) -> Buffer {
        assert!(layout.bounds().start >= base && layout.bounds().end.abs_diff(base) <= self.image.len());
        // SAFETY: the bytes lie in the image, which is left alone until the round's transfers are done. The engine
        // runs one transfer at a time, so pieces that overlap only overwrite each other.
        unsafe { Buffer::laid_out(self.image.as_mut_ptr().wrapping_offset(-base), layout.clone()) }
    }

    fn read(&mut self, bytes: Range<u64>) -> Result {
        let (store, image) = (&self.context.store, &mut self.image[..(bytes.end - bytes.start) as usize]);
        let _locked = store.lock(|| bytes.clone(), Direction::Read, false)?;
        if store.read(image, bytes.start)? < image.len() {
            return Err(fault(
                FileFault::Other,
                format_args!("the file shrank below {} bytes while being read", bytes.end),
            ));
        }
        Ok(())
    }

    /// Writes what the ranks have sent, and not the holes between.
    fn write(&self, bytes: Range<u64>) -> Result {
        let store = &self.context.store;
        let _locked = store.lock(|| bytes.clone(), Direction::Write, false)?;
        self.coverage
            .stretches()
            .try_for_each(|named| store.write(&self.image[named.clone()], bytes.start + named.start as u64))
    }
}
