//! Which of one cell's elements fill another cell's halo.

use crate::pairing::Piece;
use crate::{Dim, Overlap, View};

/// The halo along one axis, on which no process has more than one block.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Halo {
    /// How many indices it has on each side. It may reach past the next process, and round the axis many times.
    pub width: usize,
    /// Whether the axis goes on at its other end. If not, the halo beyond an end is left alone.
    pub periodic: bool,
}

/// The indices of `sender` that lie in the halo of `receiver`, where they are below zero or past its share.
fn ghosts(dim: &Dim, Halo { width, periodic }: Halo, sender: usize, receiver: usize) -> Vec<Piece> {
    let block = |process| (dim.offset(process) as isize, dim.share(process) as isize);
    let ((from, sent), (to, kept)) = (block(sender), block(receiver));
    let (extent, width) = (dim.extent() as isize, width as isize);
    let laps = if periodic { width / extent + 1 } else { 0 };
    let piece = |(low, high): (isize, isize), lap: isize| {
        let image = from + lap * extent;
        let (start, end) = (low.max(image), high.min(image + sent));
        (start < end).then(|| Piece::run([start - image, start - to], (end - start) as usize, [1; 2]))
    };
    let sides = [(to - width, to), (to + kept, to + kept + width)];
    sides.into_iter().flat_map(|side| (-laps..=laps).filter_map(move |lap| piece(side, lap))).collect()
}

/// What the cell `sender` of a whole array copies into the halo of `receiver`, in parts that have nothing in common.
/// Without `corners`, that is only the elements that lie outside the receiver's part along one axis.
pub fn halo_overlaps(array: &View, halos: &[Halo], corners: bool, sender: usize, receiver: usize) -> Vec<Overlap> {
    let occupied = |cell| array.coordinates(cell).filter(|_| !array.local_shape(cell).contains(&0));
    let Some((from, to)) = occupied(sender).zip(occupied(receiver)) else { return Vec::new() };
    let along = |axis: usize, outside: bool, inside: bool| {
        let dim = &array.dims[axis];
        let mut pieces = if outside { ghosts(dim, halos[axis], from[axis], to[axis]) } else { Vec::new() };
        pieces.extend((inside && from[axis] == to[axis]).then(|| Piece::run([0; 2], dim.share(to[axis]), [1; 2])));
        (!pieces.is_empty()).then_some(([axis; 2], pieces))
    };
    // Each element is counted for the first axis along which it is outside.
    let part = |first: usize| {
        let level = |axis| along(axis, axis == first || corners && axis > first, axis != first);
        Some(Overlap { fixed: Default::default(), levels: (0..halos.len()).map(level).collect::<Option<_>>()? })
    };
    (0..halos.len()).filter_map(part).collect()
}
