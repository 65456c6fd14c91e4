//! How an array is distributed: as the user asks, and as it then lies on the ranks.

use striate_distribution::{Dim, Halo, Storage, View};
use striate_engine::topology::balanced_factors;

use crate::error::ensure;
use crate::{Error, ErrorKind, Result};

/// One dimension of a [`DistArray`](crate::DistArray): its indices, and how they are dealt out.
///
/// The ranks form a grid in row-major order, with a side for each axis. Axes that do not say [`over`](Self::over) how
/// many ranks share what is left, as evenly as they can. Ranks beyond the grid have no elements.
///
/// ```
/// use striate::Axis;
///
/// let rows = Axis::block(100).starting_at(1).halo(2).periodic();
/// let columns = Axis::block_cyclic(1000, 64).over(4);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Axis {
    len: usize,
    pub(super) lower: isize,
    block: Option<usize>,
    ranks: Option<usize>,
    first_owner: usize,
    halo: Halo,
}

impl Axis {
    /// `len` indices in one block for each rank. Blocks have `len / ranks` rounded up, so the last ones may be short or
    /// empty.
    pub const fn block(len: usize) -> Self {
        Self { len, lower: 0, block: None, ranks: None, first_owner: 0, halo: Halo { width: 0, periodic: false } }
    }

    /// `len` indices, dealt out one by one.
    pub const fn cyclic(len: usize) -> Self {
        Self::block_cyclic(len, 1)
    }

    /// `len` indices, dealt out `block` at a time.
    pub const fn block_cyclic(len: usize, block: usize) -> Self {
        Self { block: Some(block), ..Self::block(len) }
    }

    /// `len` indices that are not distributed.
    pub const fn whole(len: usize) -> Self {
        Self::block(len).over(1)
    }

    /// Numbers the indices from `lower`, and not from 0.
    #[must_use]
    pub const fn starting_at(self, lower: isize) -> Self {
        Self { lower, ..self }
    }

    /// Gives the grid so many ranks along this axis.
    #[must_use]
    pub const fn over(self, ranks: usize) -> Self {
        Self { ranks: Some(ranks), ..self }
    }

    /// Deals the first block to this place along the grid's side, and not to place 0.
    #[must_use]
    pub const fn first_owner(self, first_owner: usize) -> Self {
        Self { first_owner, ..self }
    }

    /// Gives each rank room for copies of `width` indices on either side of its own. No rank may have two blocks of
    /// this axis.
    #[must_use]
    pub const fn halo(self, width: usize) -> Self {
        Self { halo: Halo { width, ..self.halo }, ..self }
    }

    /// Fills the halo beyond each end of the axis from its other end.
    #[must_use]
    pub const fn periodic(self) -> Self {
        Self { halo: Halo { periodic: true, ..self.halo }, ..self }
    }

    fn deal(&self, number: usize, ranks: usize) -> Result<Dim> {
        let Self { len, lower, halo: Halo { width, .. }, .. } = *self;
        let block = self.block.unwrap_or(len.div_ceil(ranks).max(1));
        let dim = Dim::new(len, block, ranks, self.first_owner)
            .map_err(|cause| Error::new(ErrorKind::Argument, format_args!("axis {number}: {cause}")))?;
        ensure!(width == 0 || dim.cycle() >= len, Argument, "axis {number} has a halo, and several blocks on a rank");
        let fits = lower.checked_sub_unsigned(width).and(lower.checked_add_unsigned(len.saturating_add(width)));
        ensure!(fits.is_some(), Argument, "the indices of axis {number} overflow");
        Ok(dim)
    }
}

/// Where an array's elements lie on every rank.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Geometry {
    pub whole: View,
    pub halos: Vec<Halo>,
    element: usize,
}

impl Geometry {
    pub fn new(axes: &[Axis], ranks: usize, element: usize) -> Result<Self> {
        let given = axes.iter().filter_map(|axis| axis.ranks).fold(1, usize::saturating_mul);
        ensure!((1..=ranks).contains(&given), Argument, "the axes are over {given} ranks, and there are {ranks}");
        let open = axes.iter().filter(|axis| axis.ranks.is_none()).count();
        let mut sides = if open > 0 { balanced_factors((ranks / given) as u32, open) } else { Vec::new() }.into_iter();
        let mut side = |axis: &Axis| axis.ranks.unwrap_or_else(|| sides.next().map_or(1, |side| side as usize));
        let dims =
            axes.iter().enumerate().map(|(number, axis)| axis.deal(number, side(axis))).collect::<Result<_>>()?;

        // This bounds every position, offset and stride, with halos and also if an axis is empty.
        let padded = |axis: &Axis| axis.halo.width.saturating_mul(2).saturating_add(axis.len).max(1);
        let bytes = axes.iter().map(padded).fold(element, usize::saturating_mul);
        let shape: Vec<usize> = axes.iter().map(|axis| axis.len).collect();
        ensure!(bytes <= isize::MAX as usize / 4, Resource, "an array of shape {shape:?} is too large");
        Ok(Self { whole: View::new(dims), halos: axes.iter().map(|axis| axis.halo).collect(), element })
    }

    /// The shape of a rank's part with its halos.
    pub fn padded(&self, rank: usize) -> Vec<usize> {
        self.whole.local_shape(rank).into_iter().zip(&self.halos).map(|(len, halo)| len + 2 * halo.width).collect()
    }

    pub fn storage(&self, rank: usize) -> Storage {
        let storage = Storage::row_major(&self.padded(rank), self.element);
        let widths: Vec<usize> = self.halos.iter().map(|halo| halo.width).collect();
        Storage { origin: storage.offset(&widths), ..storage }
    }
}
