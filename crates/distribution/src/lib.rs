//! Block-cyclic distributions, and closed-form plans for copies between them.
//!
//! A [`Dim`] deals one axis out to processes, and a [`View`] is a strided section of an array of such axes. The
//! processes form a grid, whose *cells* are numbered in row-major order. An element's *position* is its number in the
//! row-major order of a view.
//!
//! The [`Overlap`] of two views at two cells is what one sends to the other in an assignment. Its size follows the
//! period of the two distributions, and not the number of elements.
//!
//! ```
//! use striate_distribution::{Dim, End, Overlap, Storage, View};
//!
//! let n = 1 << 40;
//! let (block, cyclic) = (View::new(vec![Dim::new(n, n / 4, 4, 0)?]), View::new(vec![Dim::new(n, 1, 4, 0)?]));
//! let overlap = Overlap::new((&block, 1), (&cyclic, 2)).expect("every block has elements for every cell");
//! let sent = overlap.layout(End::Source, &Storage::row_major(&[n / 4], 8))?;
//! assert_eq!(format!("{sent:?}"), format!("at 16: {} x (stride 32) 8 bytes", n / 16));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod dim;
mod halo;
mod order;
mod overlap;
mod pairing;
mod storage;
mod tile;
mod view;

pub use dim::{Dim, Span};
pub use halo::{Halo, halo_overlaps};
pub use order::{Row, Stretches};
pub use overlap::{End, Overlap};
pub use storage::Storage;
pub use tile::{Tile, tiles};
pub use view::View;

/// Why an axis cannot be dealt out as asked.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Blocks of no elements.
    #[error("the block size is 0")]
    NoBlock,
    /// The first block's owner is not among the processes, of which there may be none.
    #[error("the first block belongs to process {first}, and the axis has {procs}")]
    NoOwner {
        /// The owner of the first block.
        first: usize,
        /// The number of processes.
        procs: usize,
    },
    /// Indices would overflow.
    #[error("{extent} indices on {procs} processes are too many")]
    TooLarge {
        /// The number of indices.
        extent: usize,
        /// The number of processes.
        procs: usize,
    },
}

fn gcd(mut a: usize, mut b: usize) -> usize {
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a
}
