//! The bytes of a file that one access names, as a stream that can be searched by offset.

use std::ops::Range;

use striate_engine::{Buffer, Result};
use striate_layout::Layout;

/// A range of a layout's stream, whose origin is the start of the file. All its offsets fit an `i64`.
#[derive(Clone)]
pub struct Region {
    /// `None` for contiguous bytes.
    layout: Option<Layout>,
    /// In the layout's stream, or else in the file.
    start: usize,
    len: usize,
    /// Each byte lies above the one before. If not, bytes may repeat.
    pub ascends: bool,
}

impl Region {
    pub const EMPTY: Self = Self { layout: None, start: 0, len: 0, ascends: true };

    pub fn dense(offset: i128, len: usize) -> Option<Self> {
        let fits = offset >= 0 && offset + len as i128 <= i64::MAX.into();
        fits.then_some(Self { start: offset as usize, len, ..Self::EMPTY })
    }

    pub fn laid_out(layout: Layout, start: usize, len: usize, ascends: bool) -> Option<Self> {
        if layout.bounds().start < 0 {
            return None;
        }
        let region = Self { layout: Some(layout), start, len, ascends };
        match ascends.then(|| region.hull()) {
            Some(hull) if hull.end - hull.start == len as u64 => Self::dense(hull.start.into(), len),
            _ => Some(region),
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_dense(&self) -> bool {
        self.layout.is_none()
    }

    /// A range of the stream.
    pub fn part(&self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.len, "bytes {range:?} of a region of {}", self.len);
        Self { layout: self.layout.clone(), start: self.start + range.start, len: range.len(), ascends: self.ascends }
    }

    /// About how many contiguous pieces there are.
    pub fn runs(&self) -> usize {
        self.layout.as_ref().map_or(self.len.min(1), |layout| self.len.div_ceil(layout.size() / layout.runs()))
    }

    /// Gives the offset and the length of each contiguous piece, in order.
    pub fn for_each_run(&self, mut visit: impl FnMut(u64, usize)) {
        let Some(layout) = &self.layout else { return visit(self.start as u64, self.len) };
        let (mut start, mut pending) = (0, 0);
        layout.for_each_run(self.start..self.start + self.len, |at, len| {
            if at != start + pending as isize {
                if pending > 0 {
                    visit(start as u64, pending);
                }
                (start, pending) = (at, 0);
            }
            pending += len;
        });
        if pending > 0 {
            visit(start as u64, pending);
        }
    }

    /// The offset of a byte of the stream.
    pub fn offset_at(&self, position: usize) -> u64 {
        let mut offset = self.start + position;
        self.layout.as_ref().inspect(|layout| layout.for_each_run(offset..offset + 1, |at, _| offset = at as usize));
        offset as u64
    }

    /// From the lowest byte to one past the highest.
    pub fn hull(&self) -> Range<u64> {
        if self.len == 0 {
            return 0..0;
        } else if self.ascends {
            return self.offset_at(0)..self.offset_at(self.len - 1) + 1;
        }
        let (mut low, mut high) = (u64::MAX, 0);
        self.for_each_run(|at, len| (low, high) = (low.min(at), high.max(at + len as u64)));
        low..high
    }

    /// How many bytes of a stream that ascends lie below `offset`.
    pub fn bytes_below(&self, offset: u64) -> usize {
        if self.is_dense() {
            return offset.saturating_sub(self.start as u64).min(self.len as u64) as usize;
        }
        let (mut low, mut high) = (0, self.len);
        while low < high {
            let middle = low + (high - low) / 2;
            if self.offset_at(middle) < offset { low = middle + 1 } else { high = middle }
        }
        low
    }

    /// A layout of just these bytes.
    pub fn to_layout(&self) -> Result<Layout> {
        Ok(match &self.layout {
            None => Layout::run(self.len)?.shifted(self.start as isize)?,
            Some(layout) => layout.part(self.start..self.start + self.len)?,
        })
    }

    /// Copies the stream to `target`, out of `image`, which holds the file's bytes from `offset` on.
    ///
    /// # Panics
    /// If the image lacks some of the bytes.
    pub fn copy_from_image(&self, image: &[u8], offset: u64, target: &Buffer) {
        let hull = self.hull();
        assert!(self.len == 0 || hull.start >= offset && hull.end - offset <= image.len() as u64);
        let origin = image.as_ptr().wrapping_sub(offset as usize);
        // SAFETY: the part that is copied lies in the image, which is borrowed until the copy has ended.
        let source = unsafe {
            match &self.layout {
                None => Buffer::bytes(origin.wrapping_add(self.start), self.len),
                Some(layout) => Buffer::laid_out(origin, layout.clone()).part(self.start, self.len),
            }
        };
        source.copy_to(target);
    }
}
