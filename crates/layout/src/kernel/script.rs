//! The kernel for index lists of structs: each record is a fixed number of moves of one width.

use std::ops::Range;

use super::{Ends, Way};
use crate::blocks::Blocks;

const MOST_MOVES: usize = 16;

/// How to move one record of a list that has many alike.
#[derive(PartialEq, Eq)]
pub(crate) struct Script {
    /// The blocks in a record.
    fields: usize,
    size: usize,
    width: usize,
    /// From the record's first block and from its start in the stream. A field's last move may overlap the one before.
    moves: Vec<(isize, usize)>,
}

impl Script {
    /// The script for a long list of uneven blocks, if it repeats a few fields that are neither tiny nor long.
    pub fn of(blocks: &Blocks) -> Option<Self> {
        let count = blocks.len();
        if blocks.starts.is_none() || blocks.shortest < 4 || count <= 2 * Blocks::RECORD {
            return None;
        }
        let field = |index: usize, fields: usize| {
            (blocks.offsets[index].wrapping_sub(blocks.offsets[index - index % fields]), blocks.get(index).len)
        };
        let repeats = |&fields: &usize| (fields..count).all(|at| field(at, fields) == field(at - fields, fields));
        let fields = (2..=MOST_MOVES).filter(|&fields| count.is_multiple_of(fields)).find(repeats)?;
        let width = 1 << blocks.shortest.min(16).ilog2();
        let moves_of = |index| {
            let ((offset, len), start) = (field(index, fields), blocks.start(index));
            let places = (0..len).step_by(width).map(move |at| at.min(len - width));
            places.map(move |at| (offset.wrapping_add(at as isize), start + at))
        };
        let moves: Vec<_> = (0..fields).flat_map(moves_of).take(MOST_MOVES + 1).collect();
        (moves.len() <= MOST_MOVES).then(|| Self { fields, size: blocks.start(fields), width, moves })
    }

    /// The blocks of the whole records among these.
    pub(super) fn whole(&self, indices: &Range<usize>) -> Option<Range<usize>> {
        let whole = indices.start.next_multiple_of(self.fields)..indices.end - indices.end % self.fields;
        (whole.start < whole.end).then_some(whole)
    }

    /// Moves the records whose blocks have these offsets, in order.
    pub(super) unsafe fn run(&self, way: Way, ends: Ends, offsets: &[isize]) {
        macro_rules! kernel {
            ($($count:literal)*) => {
                match (self.width, self.moves.len()) {
                    $((4, ..=$count) => Self::records::<4, $count>,
                    (8, ..=$count) => Self::records::<8, $count>,
                    (_, ..=$count) => Self::records::<16, $count>,)*
                    _ => unreachable!("a script is short"),
                }
            };
        }
        // SAFETY: the module's contract, and the kernel has the script's width.
        unsafe { kernel!(3 4 5 6 7 8 10 12 16)(self, way, ends, offsets) }
    }

    unsafe fn records<const WIDTH: usize, const MOVES: usize>(&self, way: Way, ends: Ends, offsets: &[isize]) {
        let (gathers, scatters) = (way != Way::Unpack, way != Way::Pack);
        let pick = |offset: isize, start: usize| {
            (if gathers { offset } else { start as isize }, if scatters { offset } else { start as isize })
        };
        // Spare moves repeat the last.
        let moves: [_; MOVES] = std::array::from_fn(|nth| self.moves[nth.min(self.moves.len() - 1)]);
        let (moves, size) = (moves.map(|(offset, start)| pick(offset, start)), self.size);
        for (nth, record) in offsets.chunks_exact(self.fields).enumerate() {
            let (from, to) = pick(record[0], nth * size);
            let record = ends.step(from, to).opaque();
            // SAFETY: each move lies within one block of the record.
            moves.iter().for_each(|&(from, to)| unsafe { record.step(from, to).copy(WIDTH) });
        }
    }
}
