//! The layout: a nest of loops around a body of bytes.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;

use crate::blocks::Blocks;
use crate::kernel::{Shortcut, Window};
use crate::sequence::Sequence;
use crate::{Cursor, Error, Isa, Result, narrow};

/// Which bytes, in which order, relative to an origin. Cheap to clone.
///
/// The bytes in that order are the layout's *stream*; a position in it is what a [`Cursor`] holds.
#[derive(Clone)]
pub struct Layout(pub(crate) Arc<Node>);

/// A nest with what is known about it.
pub(crate) struct Node {
    pub nest: Nest,
    pub measures: Measures,
    /// No byte is named twice, so moves into the layout may go in any order. False when that is not evident.
    pub disjoint: bool,
    pub shortcut: Option<Shortcut>,
    /// The permutation for the innermost loop, made on first use.
    pub window: OnceLock<Option<Box<Window>>>,
    pub keepsake: Option<crate::Keepsake>,
}

/// Loops, innermost first, around a body.
#[derive(Clone)]
pub(crate) struct Nest {
    pub offset: isize,
    pub loops: SmallVec<[Loop; 3]>,
    pub body: Body,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Loop {
    pub count: usize,
    pub stride: isize,
}

#[derive(Clone)]
pub(crate) enum Body {
    /// That many contiguous bytes.
    Run(usize),
    Blocks(Arc<Blocks>),
    Parts(Arc<Parts>),
}

/// Layouts one after another, none of them empty.
pub(crate) struct Parts {
    pub list: Vec<Part>,
    pub measures: Measures,
}

pub(crate) struct Part {
    pub shift: isize,
    /// Where the part begins in the stream.
    pub start: usize,
    pub layout: Layout,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Measures {
    pub size: usize,
    /// The number of contiguous pieces in the description.
    pub runs: usize,
    pub low: isize,
    pub high: isize,
}

impl Measures {
    pub fn of_run(offset: isize, len: usize) -> Result<Self> {
        narrow(len as i128)?;
        Ok(Self { size: len, runs: usize::from(len > 0), low: offset, high: narrow(offset as i128 + len as i128)? })
    }

    pub fn shifted(self, by: isize) -> Result<Self> {
        Ok(Self { low: narrow(self.low as i128 + by as i128)?, high: narrow(self.high as i128 + by as i128)?, ..self })
    }

    pub fn repeated(self, Loop { count, stride }: Loop) -> Result<Self> {
        let size = narrow(self.size as i128 * narrow(count as i128)? as i128)? as usize;
        let reach = narrow((count as i128 - 1) * stride as i128)? as i128;
        let (low, high) = (narrow(self.low as i128 + reach.min(0))?, narrow(self.high as i128 + reach.max(0))?);
        narrow(high as i128 - low as i128)?;
        Ok(Self { size, runs: self.runs * count, low, high })
    }

    /// The measures of these bytes followed by others.
    pub fn then(self, next: Self) -> Result<Self> {
        if self.size == 0 {
            return Ok(next);
        }
        let size = narrow(self.size as i128 + next.size as i128)? as usize;
        let (low, high) = (self.low.min(next.low), self.high.max(next.high));
        narrow(high as i128 - low as i128)?;
        Ok(Self { size, runs: self.runs + next.runs, low, high })
    }

    pub fn span(self) -> usize {
        self.high.abs_diff(self.low)
    }
}

impl Body {
    #[inline]
    pub fn measures(&self) -> Measures {
        match self {
            &Self::Run(len) => Measures { size: len, runs: usize::from(len > 0), low: 0, high: len as isize },
            Self::Blocks(blocks) => blocks.measures,
            Self::Parts(parts) => parts.measures,
        }
    }

    /// Whether the two are evidently the same bytes in the same order.
    pub fn same_as(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Run(a), Self::Run(b)) => a == b,
            (Self::Blocks(a), Self::Blocks(b)) => Arc::ptr_eq(a, b) || a == b,
            (Self::Parts(a), Self::Parts(b)) => Arc::ptr_eq(a, b),
            _ => false,
        }
    }
}

impl Parts {
    pub fn new(pieces: impl IntoIterator<Item = (isize, Layout)>) -> Result<Self> {
        let mut parts = Self { list: Vec::new(), measures: Measures::default() };
        for (shift, layout) in pieces {
            let start = parts.measures.size;
            parts.measures = parts.measures.then(layout.0.measures.shifted(shift)?)?;
            parts.list.push(Part { shift, start, layout });
        }
        Ok(parts)
    }
}

impl Drop for Parts {
    /// Empties each descendant before it is dropped, so that depth costs no stack.
    fn drop(&mut self) {
        let mut pending = std::mem::take(&mut self.list);
        while let Some(part) = pending.pop() {
            if let Some(Node { nest: Nest { body: Body::Parts(parts), .. }, .. }) = Arc::into_inner(part.layout.0)
                && let Some(mut parts) = Arc::into_inner(parts)
            {
                pending.append(&mut parts.list);
            }
        }
    }
}

impl Nest {
    pub fn around(offset: isize, body: Body) -> Self {
        Self { offset, loops: SmallVec::new(), body }
    }

    pub fn empty() -> Self {
        Self::around(0, Body::Run(0))
    }

    pub fn is_empty(&self) -> bool {
        matches!(self.body, Body::Run(0))
    }

    pub fn shifted(mut self, by: isize) -> Result<Self> {
        if !self.is_empty() {
            self.offset = self.offset.checked_add(by).ok_or(Error::Overflow)?;
        }
        Ok(self)
    }

    pub fn measures(&self) -> Result<Measures> {
        self.loops.iter().try_fold(self.body.measures(), |so_far, &next| so_far.repeated(next))?.shifted(self.offset)
    }

    /// Whether the two are evidently the same but for their offsets.
    pub fn same_shape(&self, other: &Self) -> bool {
        self.loops == other.loops && self.body.same_as(&other.body)
    }

    /// The span of the loops around `inner` bytes, if each loop steps over all that the finer ones cover.
    fn disjoint_span(&self, inner: usize) -> Option<usize> {
        let mut loops = SmallVec::<[Loop; 3]>::from_slice(&self.loops);
        loops.sort_unstable_by_key(|each| each.stride.unsigned_abs());
        loops.iter().try_fold(inner, |span, each| {
            let stride = each.stride.unsigned_abs();
            (stride >= span).then(|| span + (each.count - 1) * stride)
        })
    }

    fn is_disjoint(&self) -> bool {
        match &self.body {
            Body::Run(len) => self.disjoint_span(*len).is_some(),
            // Either whole repeats lie apart (an array of structs), or whole fields do (a struct of arrays).
            Body::Blocks(blocks) => {
                blocks.disjoint && self.disjoint_span(blocks.measures.span()).is_some()
                    || self.disjoint_span(blocks.longest).is_some_and(|span| blocks.lie_apart(|_| span))
            }
            Body::Parts(_) => false,
        }
    }

    pub fn finish(self) -> Result<Layout> {
        let measures = self.measures()?;
        Ok(Layout(Arc::new(Node {
            disjoint: self.is_disjoint(),
            shortcut: Shortcut::new(&self, Isa::active()),
            nest: self,
            measures,
            window: OnceLock::new(),
            keepsake: None,
        })))
    }
}

impl Layout {
    /// `len` contiguous bytes from the origin.
    pub fn run(len: usize) -> Result<Self> {
        Measures::of_run(0, len)?;
        Nest::around(0, Body::Run(len)).finish()
    }

    /// This layout `count` times, each `stride` bytes after the one before.
    pub fn repeated(&self, count: usize, stride: isize) -> Result<Self> {
        self.0.nest.clone().repeated(count, stride)?.finish()
    }

    /// This layout `by` bytes further from the origin.
    pub fn shifted(&self, by: isize) -> Result<Self> {
        self.0.nest.clone().shifted(by)?.finish()
    }

    /// Layouts one after another, each shifted by its offset.
    pub fn concat<'a>(parts: impl IntoIterator<Item = (isize, &'a Self)>) -> Result<Self> {
        let mut sequence = Sequence::default();
        for (shift, part) in parts {
            sequence.push(shift, part)?;
        }
        sequence.finish()?.finish()
    }

    /// The length of the stream in bytes.
    #[inline]
    pub fn size(&self) -> usize {
        self.0.measures.size
    }

    /// From the lowest byte to one past the highest; `0..0` when empty.
    #[inline]
    pub fn bounds(&self) -> Range<isize> {
        self.0.measures.low..self.0.measures.high
    }

    /// The offset of the stream, if it lies in memory just as it is.
    #[inline]
    pub fn dense(&self) -> Option<isize> {
        (self.0.measures.runs <= 1).then_some(self.0.nest.offset)
    }

    /// The number of contiguous pieces that [`for_each_run`](Self::for_each_run) visits in the whole stream.
    #[inline]
    pub fn runs(&self) -> usize {
        self.0.measures.runs
    }

    /// Whether it evidently names no byte twice.
    #[inline]
    pub fn is_disjoint(&self) -> bool {
        self.0.disjoint
    }

    /// Whether the two are evidently the same bytes in the same order. Layouts built differently may not be
    /// recognised, even if they are.
    #[inline]
    pub fn same_as(&self, other: &Self) -> bool {
        let (a, b) = (&self.0.nest, &other.0.nest);
        Arc::ptr_eq(&self.0, &other.0) || a.offset == b.offset && a.same_shape(b)
    }

    /// A cursor at the start of the stream.
    pub fn cursor(&self) -> Cursor<'_> {
        Cursor::new(self)
    }
}

/// The simplified form, outermost loop first: `at 8: 128 x (stride 1072) 8 bytes`.
impl std::fmt::Debug for Layout {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let nest = &self.0.nest;
        write!(f, "at {}: ", nest.offset)?;
        nest.loops.iter().rev().try_for_each(|each| write!(f, "{} x (stride {}) ", each.count, each.stride))?;
        match &nest.body {
            Body::Run(len) => write!(f, "{len} bytes"),
            Body::Blocks(blocks) => write!(f, "{} bytes in {} blocks", blocks.measures.size, blocks.len()),
            Body::Parts(parts) => write!(f, "{} bytes in {} parts", parts.measures.size, parts.list.len()),
        }
    }
}
