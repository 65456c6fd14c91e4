//! Views: which bytes of a file a process sees, as one stream.

use striate_engine::{Error, ErrorKind, FileFault, Result};
use striate_layout::{Ascent, Datatype};

use crate::fault;
use crate::region::Region;

/// A type that tiles a file from some displacement on, and the unit in which positions count.
#[derive(Clone)]
pub struct View {
    pub(crate) displacement: u64,
    unit: u64,
    tile: Datatype,
    /// The worse of the two types'.
    pub(crate) ascent: Ascent,
}

#[cold]
pub(crate) fn too_far() -> Error {
    Error::new(ErrorKind::Argument, "the position lies outside the offsets that a file can have")
}

impl Default for View {
    /// All bytes.
    fn default() -> Self {
        Self { displacement: 0, unit: 1, tile: Datatype::basic(0, 1, 1), ascent: Ascent::Strict }
    }
}

impl View {
    /// A view from the file's first byte. Both types describe the data as it is [stored](crate::stored_type).
    pub fn new(etype: &Datatype, filetype: Datatype) -> Result<Self> {
        let mut ascent = Ascent::Strict;
        for (name, datatype) in [("etype", etype), ("filetype", &filetype)] {
            ascent = ascent.min(datatype.layout().ascent());
            if datatype.true_lb() < 0 {
                return Err(fault(FileFault::Other, format_args!("the {name} has a negative displacement")));
            } else if ascent == Ascent::None {
                return Err(fault(FileFault::Other, format_args!("the displacements of the {name} decrease")));
            }
        }
        let (unit, size) = (etype.size().max(1), filetype.size());
        if !size.is_multiple_of(unit) {
            let cause = format_args!("the filetype's {size} bytes are not a whole number of etypes of {unit}");
            return Err(Error::new(ErrorKind::Argument, cause));
        }
        Ok(Self { displacement: 0, unit: unit as u64, tile: filetype, ascent })
    }

    /// How many etypes so many bytes are.
    pub(crate) fn etypes_in(&self, bytes: usize) -> Result<u64> {
        if !(bytes as u64).is_multiple_of(self.unit) {
            let cause = format_args!("{bytes} bytes are not a whole number of etypes of {}", self.unit);
            return Err(fault(FileFault::Other, cause));
        }
        Ok(bytes as u64 / self.unit)
    }

    /// The file's bytes for `len` bytes of the stream, from the etype `position` on. An empty view has none.
    #[inline]
    pub(crate) fn region(&self, position: u64, len: usize) -> Result<Region> {
        if len == 0 || self.tile.size() == 0 {
            return Ok(Region::EMPTY);
        }
        let start = i128::from(position) * i128::from(self.unit);
        let region = match self.tile.dense() {
            Some(offset) => Region::dense(i128::from(self.displacement) + offset as i128 + start, len),
            None => self.tiled_region(start, len),
        };
        region.ok_or_else(too_far)
    }

    fn tiled_region(&self, start: i128, len: usize) -> Option<Region> {
        let (size, extent) = (self.tile.size(), self.tile.extent());
        let (first, skipped) = (start / size as i128, (start % size as i128) as usize);
        let tiles = (skipped + len).div_ceil(size);
        let shift = first.checked_mul(extent as i128)?.checked_add(self.displacement.into())?;
        let layout = self.tile.layout_of(tiles).ok()?.shifted(shift.try_into().ok()?).ok()?;
        let ascends = self.ascent == Ascent::Strict && (tiles == 1 || extent >= self.tile.true_extent());
        Region::laid_out(layout, skipped, len, ascends)
    }

    /// The file's offset for the etype `position`.
    pub(crate) fn offset_of(&self, position: u64) -> Result<u64> {
        let region = self.region(position, 1)?;
        Ok(if region.len() == 0 { self.displacement } else { region.offset_at(0) })
    }

    /// The first etype that begins at or past the end of a file of this size.
    pub(crate) fn end(&self, size: u64) -> Result<u64> {
        let visible = size.saturating_sub(self.displacement);
        let tiles = u64::try_from(self.tile.extent()).ok().and_then(|extent| visible.checked_div(extent)).unwrap_or(0);
        let len = (tiles + 1).checked_mul(self.tile.size() as u64).filter(|&len| len <= i64::MAX as u64);
        let region = self.region(0, len.ok_or_else(too_far)? as usize)?;
        Ok((region.bytes_below(size) as u64).div_ceil(self.unit))
    }
}
