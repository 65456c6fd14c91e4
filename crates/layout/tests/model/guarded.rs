//! Memory between two pages that fault, and checks of each kind of copy inside it.

use rustix::mm::{MapFlags, MprotectFlags, ProtFlags, mmap_anonymous, mprotect, munmap};
use striate_layout::{Layout, Plan};

const ROOM: usize = 4 << 20;
const CANARY: u8 = 0xff;

struct Guarded(*mut u8);

impl Guarded {
    fn new() -> Self {
        let page = rustix::param::page_size();
        // SAFETY: a new private mapping, of which all but the first and last page becomes accessible.
        unsafe {
            let all = mmap_anonymous(std::ptr::null_mut(), ROOM + 2 * page, ProtFlags::empty(), MapFlags::PRIVATE);
            let inner = all.unwrap().byte_add(page);
            mprotect(inner, ROOM, MprotectFlags::READ | MprotectFlags::WRITE).unwrap();
            Self(inner.cast())
        }
    }

    /// `len` bytes at a place: even ones count from the lower guard and odd ones from the upper.
    fn slice(&mut self, len: usize, place: usize) -> &mut [u8] {
        // SAFETY: the accessible part of the mapping, borrowed from its owner.
        let all = unsafe { std::slice::from_raw_parts_mut(self.0, ROOM) };
        let start = if place.is_multiple_of(2) { place / 2 } else { ROOM - len - place / 2 };
        &mut all[start..start + len]
    }
}

impl Drop for Guarded {
    fn drop(&mut self) {
        let page = rustix::param::page_size();
        // SAFETY: the mapping that `new` made, no longer borrowed.
        unsafe { munmap(self.0.sub(page).cast(), ROOM + 2 * page).unwrap() }
    }
}

/// A layout moved to begin at zero, with the offset of each byte of its stream.
pub struct Subject {
    pub layout: Layout,
    pub bytes: Vec<usize>,
    pub span: usize,
}

impl Subject {
    pub fn new(layout: &Layout, bytes: &[isize]) -> Self {
        let low = bytes.iter().copied().min().unwrap_or(0);
        let bytes: Vec<_> = bytes.iter().map(|at| (at - low) as usize).collect();
        Self { layout: layout.shifted(-low).unwrap(), span: bytes.iter().max().map_or(0, |at| at + 1), bytes }
    }
}

/// A source and a target.
pub struct Bench(Guarded, Guarded);

impl Bench {
    pub fn new() -> Self {
        Self(Guarded::new(), Guarded::new())
    }

    /// Runs a copy, and holds every byte of the target, gaps included, to the `moves` made one by one.
    fn check(
        &mut self,
        what: impl Fn() -> String,
        (source_len, target_len, place): (usize, usize, usize),
        moves: impl Iterator<Item = (usize, usize)>,
        copy: impl FnOnce(&[u8], &mut [u8]),
    ) {
        let (source, target) = (self.0.slice(source_len, place), self.1.slice(target_len, place));
        source.iter_mut().zip((0..251).cycle()).for_each(|(byte, value)| *byte = value);
        target.fill(CANARY);
        let mut expected = target.to_vec();
        moves.for_each(|(from, to)| expected[to] = source[from]);
        copy(source, target);
        assert!(*target == expected, "{} at place {place}", what());
    }

    /// Packs and unpacks the stream in pieces that end at `splits`.
    pub fn check_stream(&mut self, Subject { layout, bytes, span }: &Subject, splits: &[usize], place: usize) {
        let starts = std::iter::once(0).chain(splits.iter().copied());
        let pieces = starts.zip(splits.iter().copied().chain([bytes.len()]));
        let what = |way: &str| format!("{way} {layout:?} split at {splits:?}");
        // Backwards, so that a piece which wrote past its end would spoil the next.
        self.check(
            || what("packing"),
            (*span, bytes.len(), place),
            bytes.iter().copied().zip(0..),
            |data, packed| {
                for (from, to) in pieces.clone().collect::<Vec<_>>().into_iter().rev() {
                    let mut cursor = layout.cursor();
                    cursor.seek(from);
                    assert_eq!(cursor.pack(data, 0, &mut packed[from..to]), Ok(to - from));
                }
            },
        );
        self.check(
            || what("unpacking"),
            (bytes.len(), *span, place),
            bytes.iter().copied().enumerate(),
            |packed, data| {
                let mut cursor = layout.cursor();
                pieces.for_each(|(from, to)| assert_eq!(cursor.unpack(data, 0, &packed[from..to]), Ok(to - from)));
            },
        );
    }

    /// Copies one layout to another, as planned and as reordered.
    pub fn check_plan(&mut self, from: &Subject, to: &Subject, place: usize) {
        let what = || format!("copying {:?} to {:?}", from.layout, to.layout);
        let moves = from.bytes.iter().copied().zip(to.bytes.iter().copied());
        let (plan, sizes) = (Plan::new(&from.layout, &to.layout), (from.span, to.span, place));
        self.check(what, sizes, moves.clone(), |source, target| plan.copy(source, 0, target, 0).unwrap());
        if let Some((from, to)) = plan.reordered() {
            self.check(what, sizes, moves, |source, target| {
                let mut packed = vec![0; from.size()];
                from.cursor().pack(source, 0, &mut packed).unwrap();
                to.cursor().unpack(target, 0, &packed).unwrap();
            });
        }
    }
}
