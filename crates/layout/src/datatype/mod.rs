//! MPI's datatypes: a layout, with the bounds by which it repeats and the description that it came from.

mod array;
mod bounds;
mod construct;
mod signature;

use std::sync::Arc;

pub use self::array::{Distribution, Order};
use self::bounds::Bounds;
pub use self::signature::Elements;
use crate::{Layout, Result};

/// A datatype. It is immutable, ready for use as soon as it is built, and cheap to clone.
#[derive(Clone)]
pub struct Datatype(Arc<Inner>);

struct Inner {
    layout: Layout,
    /// The layout's, kept here to save a load on the path of every message.
    size: usize,
    /// The offset of the data, if any number of this type is contiguous.
    dense: Option<isize>,
    bounds: Bounds,
    alignment: usize,
    elements: usize,
    code: Option<u32>,
    /// The code of the named type that all the data consists of.
    uniform: Option<u32>,
    label: u64,
    constructor: Constructor,
    inputs: smallvec::SmallVec<[Datatype; 1]>,
}

/// How a datatype was made, and from which arguments; the datatypes among them are [`Datatype::inputs`].
///
/// A stride or displacement counts bytes in the forms that begin with `H` and in `Struct`, and extents in the rest.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "variants and fields are named as in the MPI standard")]
pub enum Constructor {
    Basic,
    Dup,
    Contiguous {
        count: usize,
    },
    Vector {
        count: usize,
        blocklength: usize,
        stride: isize,
    },
    Hvector {
        count: usize,
        blocklength: usize,
        stride: isize,
    },
    Indexed {
        blocklengths: Vec<usize>,
        displacements: Vec<isize>,
    },
    Hindexed {
        blocklengths: Vec<usize>,
        displacements: Vec<isize>,
    },
    IndexedBlock {
        blocklength: usize,
        displacements: Vec<isize>,
    },
    HindexedBlock {
        blocklength: usize,
        displacements: Vec<isize>,
    },
    Struct {
        blocklengths: Vec<usize>,
        displacements: Vec<isize>,
    },
    Subarray {
        sizes: Vec<usize>,
        subsizes: Vec<usize>,
        starts: Vec<usize>,
        order: Order,
    },
    Darray {
        size: usize,
        rank: usize,
        gsizes: Vec<usize>,
        distribs: Vec<Distribution>,
        psizes: Vec<usize>,
        order: Order,
    },
    Resized {
        lb: isize,
        extent: isize,
    },
}

impl Drop for Inner {
    /// Empties each descendant before it is dropped, so that depth costs no stack.
    fn drop(&mut self) {
        while let Some(input) = self.inputs.pop() {
            if let Some(mut inner) = Arc::into_inner(input.0) {
                self.inputs.append(&mut inner.inputs);
            }
        }
    }
}

impl Datatype {
    /// Where the bytes of one of this type are.
    #[inline]
    pub fn layout(&self) -> &Layout {
        &self.0.layout
    }

    /// Where the bytes of `count` of this type are.
    #[inline]
    pub fn layout_of(&self, count: usize) -> Result<Layout> {
        if count == 1 { Ok(self.0.layout.clone()) } else { self.0.layout.repeated(count, self.extent()) }
    }

    /// The bytes of data in one of this type.
    #[inline]
    pub fn size(&self) -> usize {
        self.0.size
    }

    /// The offset of the data, if any number of this type is contiguous.
    #[inline]
    pub fn dense(&self) -> Option<isize> {
        self.0.dense
    }

    /// The lower bound.
    #[inline]
    pub fn lb(&self) -> isize {
        self.0.bounds.lb()
    }

    /// The upper bound.
    #[inline]
    pub fn ub(&self) -> isize {
        self.0.bounds.ub()
    }

    /// The distance from one of this type to the next. It may be zero or negative.
    #[inline]
    pub fn extent(&self) -> isize {
        self.ub() - self.lb()
    }

    /// The offset of the lowest byte of data.
    #[inline]
    pub fn true_lb(&self) -> isize {
        self.0.layout.bounds().start
    }

    /// The distance from the lowest byte of data to one past the highest.
    #[inline]
    pub fn true_extent(&self) -> isize {
        self.0.layout.bounds().end - self.true_lb()
    }

    /// The envelope and the contents, but for the datatypes.
    pub fn constructor(&self) -> &Constructor {
        &self.0.constructor
    }

    /// The datatypes that the constructor was given.
    pub fn inputs(&self) -> &[Self] {
        &self.0.inputs
    }

    /// The code that [`basic`](Self::basic) or [`named`](Self::named) gave this very type.
    #[inline]
    pub fn code(&self) -> Option<u32> {
        self.0.code
    }

    /// The code of the one named type that all the data consists of, if there is such.
    #[inline]
    pub fn uniform(&self) -> Option<u32> {
        self.0.uniform
    }

    /// Makes a type that was just built a named one, as the value-and-index pairs are.
    #[must_use]
    pub fn named(self, code: u32) -> Self {
        self.changed(|inner| (inner.code, inner.uniform) = (Some(code), Some(code)))
    }

    /// Attaches a number, whose meaning is the caller's, to a type that was just built.
    #[must_use]
    pub fn labelled(self, label: u64) -> Self {
        self.changed(|inner| inner.label = label)
    }

    /// The number from [`labelled`](Self::labelled), or zero.
    pub fn label(&self) -> u64 {
        self.0.label
    }

    /// Changes the type in place, or a copy of it if it is shared.
    fn changed(mut self, change: impl FnOnce(&mut Inner)) -> Self {
        if Arc::get_mut(&mut self.0).is_none() {
            let Inner { layout, constructor, inputs, .. } = &*self.0;
            let (layout, constructor, inputs) = (layout.clone(), constructor.clone(), inputs.clone());
            self.0 = Arc::new(Inner { layout, constructor, inputs, ..*self.0 });
        }
        Arc::get_mut(&mut self.0).map(change);
        self
    }
}

impl std::fmt::Debug for Datatype {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?}, bounds {}..{}", self.0.layout, self.lb(), self.ub())
    }
}
