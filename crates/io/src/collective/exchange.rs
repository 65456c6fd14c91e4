//! The two phases of an aggregated access: data moves between ranks and aggregators, and between those and the file.
//!
//! In each round, a rank sends a note to each aggregator in whose window it has bytes: the layout of just those bytes,
//! and the next round in which it has any. The data then travels as one message, straight between the rank's layout in
//! memory and that layout in the aggregator's buffer. So nobody holds more than a round's worth of another's view, and
//! rounds with nothing to do cost nothing. All take their rounds in rising order, which rules out a deadlock.
//!
//! A rank makes its offer one round ahead. Writes to one file take turns in the kernel, and so one aggregator can
//! fill its buffer while another writes.

use std::ops::Range;

use striate_engine::{Buffer, FileFault, Mode, Pattern, RequestId, Result, Source};
use striate_layout::Layout;

use super::Share;
use super::coverage::Coverage;
use super::partition::Partition;
use crate::independent::CALL_IN_BYTES;
use crate::scatter::Scatter;
use crate::scratch::room;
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

/// What this rank has started for one round with its own data.
#[derive(Default)]
struct Offer {
    /// Its bytes in its own window: in the file, and in memory.
    own: Option<(Layout, Buffer)>,
    transfers: Vec<RequestId>,
    notes: Vec<Vec<u8>>,
}

/// It owns all the memory that transfers point into, other than the share's.
struct Exchange<'a> {
    context: &'a Context,
    team: Team<'a>,
    partition: Partition,
    share: &'a Share,
    /// For each aggregator.
    outgoing: Vec<Next>,
    /// For each rank, the round of its next piece here.
    incoming: Vec<u64>,
    /// This round's, and the next one's.
    offers: [Offer; 2],
    /// The notes that have come for this round.
    headers: Vec<[u64; 2]>,
    encoded: Vec<u8>,
    /// The bytes of the file that this round's pieces span.
    image: Vec<u8>,
    coverage: Coverage,
    /// The first failure of the file system or of memory. The rounds go on without it, so that nobody is left waiting.
    outcome: Result,
}

/// Moves this rank's share, and serves as an aggregator if it is one.
///
/// # Errors
/// The outer one is the engine's. The inner one is this aggregator's, and the other ranks have yet to hear of it.
pub async fn run(context: &Context, team: Team<'_>, partition: Partition, share: &Share) -> Result<Result> {
    let (outgoing, offers, headers, encoded, image, coverage) = Default::default();
    let (incoming, outcome) = (vec![NEVER; team.comm.size() as usize], Ok(()));
    let mut exchange = Exchange {
        context,
        team,
        partition,
        share,
        outgoing,
        incoming,
        offers,
        headers,
        encoded,
        image,
        coverage,
        outcome,
    };
    match exchange.all_rounds().await {
        Ok(()) => Ok(exchange.outcome),
        Err(error) if error.is_failure() => {
            let transfers: Vec<_> = exchange.offers.iter_mut().flat_map(|offer| offer.transfers.drain(..)).collect();
            team.finish_all(transfers).await.and(Err(error))
        }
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
            let first = self.next_for(aggregator, 0);
            self.outgoing.push(first);
            self.incoming[self.partition.rank_of(aggregator) as usize] = first.round;
        }
        self.team.transpose(&mut self.incoming).await?;
        let mut next = self.offer()?;
        while let Some(round) = next {
            self.offers.swap(0, 1);
            let pieces = self.take_notes(round).await?;
            next = self.offer()?;
            self.serve(&pieces).await?;
            self.team.finish_all(std::mem::take(&mut self.offers[0].transfers)).await?;
            self.offers[0].notes.clear();
        }
        Ok(())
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

    fn send(&self, buffer: &Buffer, rank: u32, tag: u32) -> Result<RequestId> {
        self.team.comm.isend(buffer, Some(rank), tag, Mode::Standard)
    }

    fn receive(&self, buffer: &Buffer, rank: u32, tag: u32) -> Result<RequestId> {
        self.team.comm.irecv(buffer, Pattern { source: Source::Rank(rank), tag: Some(tag) })
    }

    /// Finds the next round in which this rank has anything to do, and starts its transfers with other aggregators.
    fn offer(&mut self) -> Result<Option<u64>> {
        let rounds = self.outgoing.iter().map(|next| next.round).chain(self.incoming.iter().copied());
        let Some(round) = rounds.min().filter(|&round| round != NEVER) else { return Ok(None) };
        let ((region, memory), me) = (self.share, self.team.comm.rank());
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
                (self.incoming[me as usize], self.offers[1].own) = (next.round, Some((layout, data)));
                continue;
            }
            let mut note = vec![0; HEADER];
            layout.encode(&mut note);
            let len = note.len() - HEADER;
            note[..HEADER].copy_from_slice([next.round, len as u64].map(u64::to_ne_bytes).as_flattened());
            // SAFETY: the note is kept, unchanged, until the offer's transfers are done.
            let whole = unsafe { Buffer::bytes(note.as_ptr(), note.len()) };
            self.offers[1].notes.push(note);
            let transfers = [
                self.send(&whole.part(0, HEADER), rank, NOTE)?,
                self.send(&whole.part(HEADER, len), rank, NOTE)?,
                match self.context.direction {
                    Direction::Read => self.receive(&data, rank, DATA)?,
                    Direction::Write => self.send(&data, rank, DATA)?,
                },
            ];
            self.offers[1].transfers.extend(transfers);
        }
        Ok(Some(round))
    }

    /// The other ranks' pieces in this aggregator's window.
    async fn take_notes(&mut self, round: u64) -> Result<Vec<Piece>> {
        let ranks: Vec<_> = (0..self.team.comm.size()).filter(|&rank| self.incoming[rank as usize] == round).collect();
        self.headers.resize(ranks.len(), [0; 2]);
        // SAFETY: the headers are left alone until they have been received.
        let headers = unsafe { words_as_buffer(self.headers.as_flattened_mut()) };
        self.receive_each(&ranks, &headers, ranks.iter().map(|_| HEADER)).await?;
        let lens: Vec<_> = self.headers.iter().map(|&[_, len]| len as usize).collect();
        let encoded = room(&mut self.encoded, lens.iter().sum())?;
        // SAFETY: likewise.
        let encoded = unsafe { Buffer::bytes(encoded.as_mut_ptr(), encoded.len()) };
        self.receive_each(&ranks, &encoded, lens.into_iter()).await?;
        let (mut rest, mut pieces) = (&self.encoded[..], Vec::new());
        for (rank, &[next, len]) in ranks.into_iter().zip(&self.headers) {
            let note;
            (note, rest) = rest.split_at(len as usize);
            self.incoming[rank as usize] = next;
            pieces.push(Piece { rank, layout: Layout::decode(note)? });
        }
        Ok(pieces)
    }

    /// Receives a message of a note from each rank, one after another into `buffer`.
    async fn receive_each(&self, ranks: &[u32], buffer: &Buffer, lens: impl Iterator<Item = usize>) -> Result {
        let (mut start, mut receives) = (0, Vec::new());
        for (&rank, len) in ranks.iter().zip(lens) {
            receives.push(self.receive(&buffer.part(start, len), rank, NOTE)?);
            start += len;
        }
        self.team.finish_all(receives).await
    }

    /// Moves this round's pieces between their ranks and the file.
    async fn serve(&mut self, pieces: &[Piece]) -> Result {
        let (own, mut transfers) = (self.offers[0].own.take(), Vec::new());
        let layouts = || own.iter().map(|(layout, _)| layout).chain(pieces.iter().map(|piece| &piece.layout));
        let hull = layouts().map(Layout::bounds).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
        let Some(hull) = hull else { return Ok(()) };
        let bytes = hull.start as u64..hull.end as u64;
        if let Err(cause) = room(&mut self.image, hull.len()).map(drop).and_then(|()| self.coverage.reserve(hull.len()))
        {
            self.outcome = self.outcome.clone().and(Err(cause));
            return self.pass_over(pieces).await;
        }
        if self.context.direction == Direction::Read {
            self.outcome = self.outcome.clone().and_then(|()| self.read(bytes, layouts()));
            for Piece { rank, layout } in pieces {
                let piece = self.in_image(layout, hull.start);
                transfers.push(self.send(&piece, *rank, DATA)?);
            }
            own.inspect(|(layout, memory)| self.in_image(layout, hull.start).copy_to(memory));
            return self.team.finish_all(transfers).await;
        }
        own.iter().for_each(|(layout, memory)| memory.copy_to(&self.in_image(layout, hull.start)));
        for Piece { rank, layout } in pieces {
            let piece = self.in_image(layout, hull.start);
            transfers.push(self.receive(&piece, *rank, DATA)?);
        }
        self.coverage.reset(bytes.clone(), layouts());
        self.team.finish_all(transfers).await?;
        self.outcome = self.outcome.clone().and_then(|()| self.write(bytes));
        Ok(())
    }

    /// Completes the ranks' transfers when there is no memory for the image. All their bytes share one place.
    async fn pass_over(&mut self, pieces: &[Piece]) -> Result {
        let (place, mut transfers) = (room(&mut self.image, 1)?.as_mut_ptr(), Vec::new());
        for Piece { rank, layout } in pieces {
            // SAFETY: the byte is the image's, which is left alone until the round's transfers are done.
            let piece = unsafe { Buffer::laid_out(place, Layout::run(1)?.repeated(layout.size(), 0)?) };
            let start = if self.context.direction == Direction::Read { Self::send } else { Self::receive };
            transfers.push(start(self, &piece, *rank, DATA)?);
        }
        self.team.finish_all(transfers).await
    }

    /// A layout's bytes in the image, which holds the file from the offset `base` on.
    fn in_image(&mut self, layout: &Layout, base: isize) -> Buffer {
        assert!(layout.bounds().start >= base && layout.bounds().end.abs_diff(base) <= self.image.len());
        // SAFETY: the bytes lie in the image, which is left alone until the round's transfers are done. The engine
        // runs one transfer at a time, so pieces that overlap only overwrite each other.
        unsafe { Buffer::laid_out(self.image.as_mut_ptr().wrapping_offset(-base), layout.clone()) }
    }

    /// Reads the whole span, or only what the ranks want if the holes would cost more than the calls.
    fn read<'a>(&mut self, bytes: Range<u64>, layouts: impl Iterator<Item = &'a Layout> + Clone) -> Result {
        let (store, image) = (&self.context.store, &mut self.image[..(bytes.end - bytes.start) as usize]);
        let cost_by_runs: usize = layouts.clone().map(|layout| layout.size() + layout.runs() * CALL_IN_BYTES).sum();
        let (_locked, span) = (store.lock(|| bytes.clone(), Direction::Read, false)?, image.len());
        let mut read = |part: Range<usize>| {
            if store.read(&mut image[part.clone()], bytes.start + part.start as u64)? < part.len() {
                return Err(fault(FileFault::Other, "the file shrank while it was being read"));
            }
            Ok(())
        };
        if span <= cost_by_runs {
            return read(0..span);
        }
        self.coverage.reset(bytes.clone(), layouts);
        self.coverage.stretches().try_for_each(read)
    }

    /// Writes what the ranks have sent, and not the holes between.
    fn write(&self, bytes: Range<u64>) -> Result {
        let store = &self.context.store;
        let _locked = store.lock(|| bytes.clone(), Direction::Write, false)?;
        let mut scatter = Scatter::new(store);
        for named in self.coverage.stretches() {
            scatter.write(&self.image[named.clone()], bytes.start + named.start as u64)?;
        }
        scatter.flush()
    }
}
