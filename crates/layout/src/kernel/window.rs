//! The kernel for fine strides: one vector holds several turns of the loop, and one permutation packs them.
#![cfg_attr(not(target_arch = "x86_64"), allow(dead_code, reason = "other processors never get a window"))]

use super::{Ends, Way};
use crate::Isa;
use crate::blocks::Run;
use crate::layout::{Body, Loop, Nest, Node};

/// Shorter rows do not repay making the tables.
const SHORTEST_ROW: usize = 64;
/// A window must replace at least this many single moves.
const FEWEST_MOVES: usize = 3;
/// So many windows can share one store, where stores cannot skip bytes.
const MOST_MERGED: usize = 4;

/// The vector instructions that serve a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Lanes {
    /// AVX2, which permutes bytes only within 16, and has no store that skips bytes: it only packs.
    Bytes16,
    /// AVX2 on four-byte words.
    Words32,
    /// AVX-512, whose loads and stores touch only chosen bytes.
    Bytes64,
}

impl Lanes {
    fn width(self) -> usize {
        match self {
            Self::Bytes16 => 16,
            Self::Words32 => 32,
            Self::Bytes64 => 64,
        }
    }
}

/// How to move several turns of a nest's innermost loop at once.
pub(crate) struct Window {
    lanes: Lanes,
    turns: usize,
    stride: usize,
    size: usize,
    /// Where the window begins, relative to the body.
    low: isize,
    /// For each packed lane the scattered one that fills it, and the other way round.
    gather: [u8; 64],
    scatter: [u8; 64],
    /// `gather`, for each of the windows that share a store. The lanes of the others have their sign bits set.
    shifted: [[u8; 32]; MOST_MERGED],
    merged: usize,
    /// The bytes of the window that are data.
    scattered: u64,
}

impl Window {
    #[inline]
    pub fn may_serve(row: Loop) -> bool {
        row.count >= SHORTEST_ROW && (1..=64).contains(&row.stride)
    }

    /// The window for rows of `count` turns of the node's innermost loop, if one helps.
    #[inline]
    pub fn of(node: &Node, isa: Isa, way: Way, count: usize) -> Option<&Self> {
        let stride = node.nest.loops.first()?.stride;
        if !(Self::may_serve(Loop { count, stride }) && (isa == Isa::Avx512 || isa == Isa::Avx2 && way == Way::Pack)) {
            return None;
        }
        let choices: &[Lanes] = if isa == Isa::Avx512 { &[Lanes::Bytes64] } else { &[Lanes::Words32, Lanes::Bytes16] };
        let make = || choices.iter().find_map(|&lanes| Self::new(&node.nest, lanes)).map(Box::new);
        node.window.get_or_init(make).as_deref().filter(|window| choices.contains(&window.lanes))
    }

    fn new(nest: &Nest, lanes: Lanes) -> Option<Self> {
        let (body, stride) = (nest.body.measures(), usize::try_from(nest.loops.first()?.stride).ok()?);
        let turns = lanes.width().checked_sub(body.span()).filter(|_| stride >= body.span())? / stride + 1;
        let runs: Vec<Run> = match &nest.body {
            Body::Blocks(blocks) if blocks.disjoint => blocks.iter().collect(),
            &Body::Run(len) => vec![Run { offset: 0, len }],
            _ => return None,
        };
        let lane = if lanes == Lanes::Words32 { 4 } else { 1 };
        let ragged = runs.iter().fold(stride, |bits, run| bits | run.offset.abs_diff(body.low) | run.len) % lane != 0;
        if ragged || turns * runs.len() < FEWEST_MOVES {
            return None;
        }
        let (gather, scatter, shifted) = ([0; 64], [0; 64], [[u8::MAX; 32]; MOST_MERGED]);
        let (size, low, merged) = (body.size, body.low, (lanes.width() / (turns * body.size)).min(MOST_MERGED));
        let mut window = Self { lanes, turns, stride, size, low, gather, scatter, shifted, merged, scattered: 0 };
        let bytes_of = |turn: usize| {
            runs.iter()
                .flat_map(move |run| (0..run.len).map(move |byte| turn * stride + run.offset.abs_diff(body.low) + byte))
        };
        for (packed, scattered) in (0..turns).flat_map(bytes_of).enumerate() {
            if packed % lane == 0 {
                window.gather[packed] = (scattered / lane) as u8;
            }
            window.scatter[scattered] = packed as u8;
            window.scattered |= 1 << scattered;
        }
        for (nth, table) in window.shifted.iter_mut().enumerate().take(if lanes == Lanes::Bytes64 { 0 } else { merged })
        {
            table[nth * turns * size..][..turns * size].copy_from_slice(&window.gather[..turns * size]);
        }
        Some(window)
    }

    /// Moves the first turns of a row of `count`, and returns how many.
    pub unsafe fn run(&self, way: Way, ends: Ends, count: usize) -> usize {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: the module's contract; `of` gives only windows whose lanes the instruction set and the way allow.
        unsafe {
            match (self.lanes, self.merged) {
                (Lanes::Bytes64, _) => x86::masked(self, way, ends, count),
                (_, 1) => x86::overlapping::<1>(self, ends, count),
                (_, 2) => x86::overlapping::<2>(self, ends, count),
                (_, 3) => x86::overlapping::<3>(self, ends, count),
                _ => x86::overlapping::<MOST_MERGED>(self, ends, count),
            }
        }
        #[cfg(not(target_arch = "x86_64"))]
        {
            let _ = (way, ends, count);
            0
        }
    }

    /// Calls `window` at each of `windows` steps of so many `turns`, and returns the turns done.
    #[inline(always)]
    fn sweep(&self, way: Way, ends: Ends, windows: usize, turns: usize, window: impl Fn(Ends)) -> usize {
        let (scattered, packed) = ((turns * self.stride) as isize, turns * self.size);
        let mut at = way.place(ends, self.low, 0);
        let mut step = || {
            window(at);
            at = way.place(at, scattered, packed);
        };
        for _ in 0..windows / 4 {
            for _ in 0..4 {
                step();
            }
        }
        for _ in 0..windows % 4 {
            step();
        }
        windows * turns
    }

    /// With `V`, whose loads and stores touch only the bytes in their masks.
    #[inline(always)]
    unsafe fn run_masked<V: Masked>(&self, way: Way, ends: Ends, count: usize) -> usize {
        let (windows, scattered, packed) =
            (count / self.turns, self.scattered, u64::MAX >> (64 - self.turns * self.size));
        // SAFETY: the masks hold just the bytes of whole turns of the row.
        unsafe {
            let table = |table: &[u8; 64]| V::load(table.as_ptr(), u64::MAX);
            let (gather, scatter) = (table(&self.gather), table(&self.scatter));
            let turns = self.turns;
            match way {
                Way::Pack => self.sweep(way, ends, windows, turns, |at| {
                    V::load(at.from, scattered).permute(gather).store(at.to, packed)
                }),
                Way::Unpack => self.sweep(way, ends, windows, turns, |at| {
                    V::load(at.from, packed).permute(scatter).store(at.to, scattered)
                }),
                Way::Mirror => {
                    self.sweep(way, ends, windows, turns, |at| V::load(at.from, scattered).store(at.to, scattered))
                }
            }
        }
    }
}

/// A vector of 64 bytes with masked access. Tests run a model of it on processors without AVX-512.
trait Masked: Copy {
    unsafe fn load(from: *const u8, mask: u64) -> Self;
    unsafe fn permute(self, indices: Self) -> Self;
    unsafe fn store(self, to: *mut u8, mask: u64);
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use super::{Ends, Lanes, Masked, Way, Window};

    impl Masked for __m512i {
        #[inline(always)]
        unsafe fn load(from: *const u8, mask: u64) -> Self {
            // SAFETY: the caller has AVX-512 and vouches for the bytes in the mask.
            unsafe { _mm512_maskz_loadu_epi8(mask, from.cast()) }
        }

        #[inline(always)]
        unsafe fn permute(self, indices: Self) -> Self {
            // SAFETY: the caller has AVX-512.
            unsafe { _mm512_permutexvar_epi8(indices, self) }
        }

        #[inline(always)]
        unsafe fn store(self, to: *mut u8, mask: u64) {
            // SAFETY: the caller has AVX-512 and vouches for the bytes in the mask.
            unsafe { _mm512_mask_storeu_epi8(to.cast(), mask, self) }
        }
    }

    #[target_feature(enable = "avx512f,avx512bw,avx512vbmi")]
    pub unsafe fn masked(window: &Window, way: Way, ends: Ends, count: usize) -> usize {
        // SAFETY: the module's contract.
        unsafe { window.run_masked::<__m512i>(way, ends, count) }
    }

    /// Packs with whole vectors, `MERGED` windows to a store. Each store's tail is overwritten by the next, so the last
    /// turns are left over.
    #[target_feature(enable = "avx2")]
    pub unsafe fn overlapping<const MERGED: usize>(window: &Window, ends: Ends, count: usize) -> usize {
        let (turns, step) = (MERGED * window.turns, window.turns * window.stride);
        let needed = window.lanes.width().div_ceil(window.size).max(turns + 1);
        let stores = count.checked_sub(needed).map_or(0, |spare| spare / turns + 1);
        // SAFETY: the turns from the last store on fill a whole vector when packed. One more turn follows its last
        // window, which ends before that turn does.
        unsafe {
            if window.lanes == Lanes::Words32 {
                let tables: [_; MERGED] =
                    std::array::from_fn(|nth| _mm256_loadu_si256(window.shifted[nth].as_ptr().cast()));
                window.sweep(Way::Pack, ends, stores, turns, |at| {
                    let words =
                        |nth| _mm256_permutevar8x32_ps(_mm256_loadu_ps(at.from.add(nth * step).cast()), tables[nth]);
                    let merge = |all, nth| _mm256_blendv_ps(words(nth), all, _mm256_castsi256_ps(tables[nth]));
                    _mm256_storeu_ps(at.to.cast(), (1..MERGED).fold(words(0), merge));
                })
            } else {
                let tables: [_; MERGED] =
                    std::array::from_fn(|nth| _mm_loadu_si128(window.shifted[nth].as_ptr().cast()));
                window.sweep(Way::Pack, ends, stores, turns, |at| {
                    let bytes = |nth| _mm_shuffle_epi8(_mm_loadu_si128(at.from.add(nth * step).cast()), tables[nth]);
                    _mm_storeu_si128(
                        at.to.cast(),
                        (1..MERGED).fold(bytes(0), |all, nth| _mm_or_si128(all, bytes(nth))),
                    );
                })
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Layout;

    impl Masked for [u8; 64] {
        unsafe fn load(from: *const u8, mask: u64) -> Self {
            // SAFETY: the caller vouches for the bytes in the mask.
            std::array::from_fn(|lane| if mask >> lane & 1 == 1 { unsafe { *from.add(lane) } } else { 0 })
        }

        unsafe fn permute(self, indices: Self) -> Self {
            indices.map(|index| self[usize::from(index % 64)])
        }

        unsafe fn store(self, to: *mut u8, mask: u64) {
            // SAFETY: the caller vouches for the bytes in the mask.
            (0..64).filter(|lane| mask >> lane & 1 == 1).for_each(|lane| unsafe { *to.add(lane) = self[lane] });
        }
    }

    #[test]
    fn masked_windows_move_exactly_their_turns_in_every_way() {
        let run = |len| Layout::run(len).unwrap();
        let record = Layout::concat([(9, &run(3)), (0, &run(1)), (4, &run(2))]).unwrap();
        let mut tried = 0;
        for body in (1..=20).map(run).chain([record]) {
            for stride in body.bounds().end + 1..=40 {
                let layout = body.repeated(70, stride).unwrap();
                let Some(window) = Window::new(&layout.0.nest, Lanes::Bytes64) else { continue };
                let mut places = Vec::new();
                layout.for_each_run(0..layout.size(), |at, len| places.extend((at as usize..).take(len)));
                let source: Vec<u8> = (0..70 * stride).map(|byte| (byte % 251) as u8).collect();
                for way in [Way::Pack, Way::Unpack, Way::Mirror] {
                    let (mut got, mut expected) = (vec![255; source.len()], vec![255; source.len()]);
                    let ends = Ends { from: source.as_ptr(), to: got.as_mut_ptr() };
                    let ends = way.place(ends, layout.0.nest.offset, 0);
                    // SAFETY: both vectors hold the whole layout, and the model needs no instruction set.
                    let done = unsafe { window.run_masked::<[u8; 64]>(way, ends, 70) };
                    assert!(done > 70 - window.turns);
                    for (packed, &place) in places.iter().enumerate().take(done * body.size()) {
                        expected[if way == Way::Pack { packed } else { place }] =
                            source[if way == Way::Unpack { packed } else { place }];
                    }
                    assert_eq!(got, expected, "{layout:?}");
                    tried += 1;
                }
            }
        }
        assert!(tried > 600);
    }
}
