//! Which global indices a slice takes.

use std::ops::{Bound, Range, RangeBounds, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};

use striate_distribution::{Span, View};

use crate::Result;
use crate::error::ensure;

/// Makes a [`Section`] from a subscript for each axis, in global indices.
///
/// | subscript | takes |
/// |---|---|
/// | `2..9`, `2..=8`, `2..`, `..9`, `..` | a range |
/// | `2..9;3` | every third index of it: 2, 5, 8 |
/// | `2..9;-2` | every second, from its end: 8, 6, 4, 2 |
/// | `4` | one index, and the slice does not have this axis |
///
/// A negative index is just that, as axes may have negative lower bounds. It does not count from the end.
#[macro_export]
macro_rules! section {
    ($($indices:expr $(; $step:expr)?),* $(,)?) => {
        <$crate::Section as ::core::iter::FromIterator<$crate::Subscript>>::from_iter([
            $($crate::Subscript::from($indices)$(.step($step))?),*
        ])
    };
}

/// What a [`Section`] takes of one axis. It is made from a range or an index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Subscript {
    start: Option<i128>,
    end: Option<i128>,
    step: isize,
    single: bool,
}

impl Subscript {
    /// Takes every `step`th index, from the end if `step` is negative.
    #[must_use]
    pub const fn step(self, step: isize) -> Self {
        Self { step, ..self }
    }

    fn of<I: Copy>(range: impl RangeBounds<I>, widen: fn(I) -> i128) -> Self {
        let bound = |bound: Bound<&I>, included: i128| match bound {
            Bound::Included(&index) => Some(widen(index) + included),
            Bound::Excluded(&index) => Some(widen(index)),
            Bound::Unbounded => None,
        };
        Self { start: bound(range.start_bound(), 0), end: bound(range.end_bound(), 1), step: 1, single: false }
    }
}

impl From<RangeFull> for Subscript {
    fn from(_: RangeFull) -> Self {
        Self { start: None, end: None, step: 1, single: false }
    }
}

macro_rules! subscripts {
    ($($index:ty),*) => {$(
        impl From<$index> for Subscript {
            fn from(index: $index) -> Self {
                Self { single: true, ..Self::from(index..=index) }
            }
        }
        subscripts!($index: Range, RangeInclusive, RangeFrom, RangeTo, RangeToInclusive);
    )*};
    ($index:ty: $($range:ident),*) => {$(
        impl From<$range<$index>> for Subscript {
            fn from(range: $range<$index>) -> Self {
                Self::of(range, |index: $index| index as i128)
            }
        }
    )*};
}

subscripts!(isize, usize, i32, i64);

/// Subscripts for the first axes of an array; the others are taken whole. [`section!`] makes one, and so does one
/// range or index, or an iterator of subscripts.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Section(Vec<Subscript>);

impl<S: Into<Subscript>> From<S> for Section {
    fn from(subscript: S) -> Self {
        Self(vec![subscript.into()])
    }
}

impl From<&Section> for Section {
    fn from(section: &Section) -> Self {
        section.clone()
    }
}

impl FromIterator<Subscript> for Section {
    fn from_iter<I: IntoIterator<Item = Subscript>>(subscripts: I) -> Self {
        Self(subscripts.into_iter().collect())
    }
}

impl Section {
    /// The section of a whole array whose axes begin at `lower`.
    pub(super) fn of(&self, whole: &View, lower: &[isize]) -> Result<View> {
        let (mut view, given) = (whole.clone(), self.0.len());
        ensure!(
            given <= lower.len(),
            Argument,
            "the section has {given} subscripts, and the array {} axes",
            lower.len()
        );
        for (axis, &Subscript { start, end, step, single }) in self.0.iter().enumerate() {
            let lower = lower[axis] as i128;
            let upper = lower + whole.dims()[axis].extent() as i128;
            let (start, end) = (start.unwrap_or(lower), end.unwrap_or(upper));
            ensure!(step != 0, Argument, "the step along axis {axis} is 0");
            let inside = (lower..=upper).contains(&start) && (lower..=upper).contains(&end);
            ensure!(inside, Bounds, "{start}..{end} is outside axis {axis}, which has {lower}..{upper}");
            ensure!(
                start <= end,
                Argument,
                "{start}..{end} runs backwards; to reverse a range, give it a negative step"
            );
            let range = (start - lower) as usize..(end - lower) as usize;
            if single {
                view.fix(axis, range.start);
            } else {
                view.restrict(axis, Span::new(range, step));
            }
        }
        Ok(view)
    }
}
