//! Whether the bytes of a buffer have changed, and whether two buffers in flight share any.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::{Arc, LazyLock, Mutex};

use rustc_hash::{FxBuildHasher, FxHashSet};
use striate_layout::Layout;

use super::messages::Origin;
use crate::Buffer;
use crate::mutex::hold;

/// A new buffer is compared with so many of those in flight: the nearest that begin before its end.
const NEAREST: usize = 32;
/// A layout with more runs than this is not compared.
const MOST_RUNS: usize = 1 << 20;
/// So many layouts keep their sorted runs, and a thousand times as many pairs their verdicts.
const REMEMBERED: usize = 64;

/// For each word of a cache line, its sum and the sum of those sums.
type Sums = [[u64; 8]; 2];

#[inline(always)]
fn add_lines([mut plain, mut weighted]: Sums, bytes: &[u8]) -> Sums {
    let (lines, rest) = bytes.as_chunks::<64>();
    let mut last = [0; 64];
    last[..rest.len()].copy_from_slice(rest);
    let mut add_line = |line: &[u8; 64]| {
        for (lane, word) in line.as_chunks().0.iter().enumerate() {
            plain[lane] = plain[lane].wrapping_add(u64::from_ne_bytes(*word));
            weighted[lane] = weighted[lane].wrapping_add(plain[lane]);
        }
    };
    for line in lines {
        add_line(line);
    }
    add_line(&last);
    [plain, weighted]
}

fn add(sums: Sums, bytes: &[u8]) -> Sums {
    #[cfg(target_arch = "x86_64")]
    if striate_layout::Isa::active() != striate_layout::Isa::Portable {
        #[target_feature(enable = "avx2")]
        fn wide(sums: Sums, bytes: &[u8]) -> Sums {
            add_lines(sums, bytes)
        }
        // SAFETY: both other instruction sets have AVX2.
        return unsafe { wide(sums, bytes) };
    }
    add_lines(sums, bytes)
}

/// A sum of a buffer's first `len` bytes that any one changed word alters, and most reorderings too.
pub(super) fn checksum(buffer: &Buffer, len: usize) -> u64 {
    const STAGE: usize = 8192;
    let (len, mut stage) = (len.min(buffer.len()), [std::mem::MaybeUninit::<u8>::uninit(); STAGE]);
    let mut sums = Sums::default();
    for done in (0..len).step_by(STAGE) {
        let (step, stage) = (STAGE.min(len - done), stage.as_mut_ptr().cast());
        // SAFETY: the buffer is in flight, so it is readable; the stage is filled before it is read.
        unsafe {
            let first = buffer.contiguous().map(|first| first.add(done)).unwrap_or_else(|| {
                buffer.read(done, stage, step);
                stage
            });
            sums = add(sums, std::slice::from_raw_parts(first, step));
        }
    }
    FxBuildHasher.hash_one(sums)
}

/// The runs of a part of a layout's stream, in the order of their offsets.
pub(super) fn sorted_runs(layout: &Layout, part: Range<usize>) -> Vec<Range<isize>> {
    let mut runs = Vec::new();
    if layout.runs() <= MOST_RUNS {
        layout.for_each_run(part, |at, len| runs.push(at..at + len as isize));
        runs.sort_unstable_by_key(|run| run.start);
    }
    runs
}

/// The first bytes that two lists of sorted runs share, if the second is moved by `shift`.
pub(super) fn first_shared(mut one: &[Range<isize>], mut other: &[Range<isize>], shift: isize) -> Option<Range<isize>> {
    loop {
        let (here, there) =
            (one.first()?, other.first().map(|run| run.start.wrapping_add(shift)..run.end.wrapping_add(shift))?);
        let shared = here.start.max(there.start)..here.end.min(there.end);
        match () {
            () if !shared.is_empty() => return Some(shared),
            () if here.end <= there.end => one = &one[1..],
            () => other = &other[1..],
        }
    }
}

/// The sorted runs of a layout, under a number that no other has had.
type Shape = (u64, Arc<[Range<isize>]>);

struct Flight {
    origin: Arc<Origin>,
    address: isize,
    end: isize,
    shape: Shape,
    is_written: bool,
}

#[derive(Default)]
struct Airspace {
    /// By their lowest addresses, and a serial number.
    flights: BTreeMap<(isize, u64), Flight>,
    serial: u64,
    shapes: Vec<(Layout, Shape)>,
    /// Pairs of shapes, and how far apart, that share no byte.
    apart: FxHashSet<(u64, u64, isize)>,
}

static AIRSPACE: LazyLock<Mutex<Airspace>> = LazyLock::new(Mutex::default);

/// A buffer that is in flight until this is dropped.
pub(super) struct InFlight((isize, u64));

impl Drop for InFlight {
    fn drop(&mut self) {
        hold(&AIRSPACE).flights.remove(&self.0);
    }
}

/// An operation in flight that shares bytes with a new one: whether it writes them, and how many there are in a row.
pub(super) type Clash = (Arc<Origin>, bool, usize);

impl Airspace {
    fn shape(&mut self, buffer: &Buffer) -> Shape {
        if buffer.region().is_some() {
            // Its origin is not an address of its bytes.
            return (0, Arc::new([]));
        }
        let Some(layout) = buffer.layout() else { return (0, Arc::from_iter(Some(0..buffer.len() as isize))) };
        if let Some((_, shape)) =
            self.shapes.iter().find(|(known, _)| known.size() == layout.size() && known.same_as(layout))
        {
            return shape.clone();
        }
        let shape = (self.serial, sorted_runs(layout, 0..layout.size()).into());
        self.shapes.truncate(REMEMBERED - 1);
        self.shapes.insert(0, (layout.clone(), shape));
        self.shapes[0].1.clone()
    }
}

/// Enters a whole buffer that an operation reads or writes, and gives any operation that it must not share bytes with.
pub(super) fn take_off(buffer: &Buffer, origin: &Arc<Origin>, is_written: bool) -> (InFlight, Option<Clash>) {
    let airspace = &mut *hold(&AIRSPACE);
    airspace.serial += 1;
    let (address, shape) = (buffer.origin().addr() as isize, airspace.shape(buffer));
    let bounds = buffer.layout().map_or(0..buffer.len() as isize, Layout::bounds);
    let (start, end) = (address.wrapping_add(bounds.start), address.wrapping_add(bounds.end));
    let Airspace { flights, apart, serial, .. } = airspace;
    if apart.len() > 1000 * REMEMBERED {
        apart.clear();
    }
    let rivals = flights.range(..(end, 0)).rev().take(NEAREST).map(|(_, other)| other);
    let clash = rivals.filter(|other| other.end > start && (is_written || other.is_written)).find_map(|other| {
        let pair = (shape.0, other.shape.0, other.address.wrapping_sub(address));
        let shared = (!apart.contains(&pair)).then(|| first_shared(&shape.1, &other.shape.1, pair.2))?;
        apart.extend((shared.is_none() && pair.0 != 0 && pair.1 != 0).then_some(pair));
        Some((other.origin.clone(), other.is_written, shared?.len()))
    });
    flights.insert((start, *serial), Flight { origin: origin.clone(), address, end, shape, is_written });
    (InFlight((start, *serial)), clash)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_checksum_sees_every_byte_and_a_swap() {
        let mut bytes: Vec<u8> = (0..251).cycle().take(9000).collect();
        // SAFETY: the buffer is used only while the slice is borrowed.
        let sum = |bytes: &[u8]| checksum(&unsafe { Buffer::bytes(bytes.as_ptr(), bytes.len()) }, usize::MAX);
        let before = sum(&bytes);
        for at in (0..9000).step_by(7) {
            bytes[at] ^= 1;
            assert_ne!(sum(&bytes), before, "{at}");
            bytes[at] ^= 1;
        }
        bytes.swap(0, 64);
        assert_ne!(sum(&bytes), before);
    }

    #[test]
    fn interleaved_runs_share_nothing_until_they_touch() {
        let even: Vec<_> = (0..50).map(|at| 16 * at..16 * at + 8).collect();
        assert_eq!(first_shared(&even, &even, 8), None);
        assert_eq!(first_shared(&even, &even, 9), Some(16..17));
        assert_eq!(first_shared(&even, &even, -784), Some(0..8));
    }
}
