//! Descriptions of scattered data, and fast copies between them.
//!
//! A [`Layout`] says which bytes, in which order. A [`Datatype`] builds one from MPI's type constructors, and adds
//! bounds and a signature. Both take memory in proportion to their description, never to their element count.
//!
//! ```
//! use striate_layout::Layout;
//!
//! // The second column of a 3 x 4 matrix of bytes.
//! let matrix: Vec<u8> = (0..12).collect();
//! let column = Layout::run(1)?.repeated(3, 4)?.shifted(1)?;
//! let mut packed = [0; 3];
//! column.cursor().pack(&matrix, 0, &mut packed)?;
//! assert_eq!(packed, [1, 5, 9]);
//! # Ok::<(), striate_layout::Error>(())
//! ```

mod blocks;
mod cursor;
mod datatype;
mod explain;
mod isa;
mod kernel;
mod layout;
mod outline;
mod pack;
mod part;
mod plan;
mod rewrite;
mod sequence;
mod walk;
mod wire;

pub use cursor::Cursor;
pub use datatype::{Constructor, Datatype, Distribution, Elements, Order};
pub use isa::Isa;
pub use kernel::{copy_bytes, prefetch};
pub use layout::Layout;
pub use outline::{Core, Keepsake};
pub use part::{Ascent, Row};
pub use plan::{Plan, copy_range, copy_strided};

/// Why a layout or a datatype could not be built or used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A size, bound or offset does not fit an `isize`.
    #[error("a size or an offset overflows {} bits", isize::BITS)]
    Overflow,
    /// A constructor's arguments contradict each other.
    #[error("{0}")]
    Argument(String),
    /// A layout reaches outside the slice that it was applied to.
    #[error("the layout covers bytes {low}..{high}, outside a buffer of {len} bytes")]
    OutOfBounds {
        /// The lowest byte covered.
        low: i128,
        /// One past the highest byte covered.
        high: i128,
        /// The length of the slice.
        len: usize,
    },
    /// Bytes given to [`Layout::decode`] did not come from [`Layout::encode`].
    #[error("the encoded layout is damaged")]
    Damaged,
}

/// The result of building or using a layout.
pub type Result<T> = std::result::Result<T, Error>;

/// Narrows a wide intermediate value, so that overflow is checked once at the end of a formula.
fn narrow(value: i128) -> Result<isize> {
    isize::try_from(value).map_err(|_| Error::Overflow)
}
