//! The kernel for arrays of structs: two fields at a time, through a stretch of records that stays in cache.

use smallvec::SmallVec;

use super::mover::{BothEnds, Exact, Mover, prefetch, with_mover};
use super::strided::Grid;
use super::{Ends, Level, Way};
use crate::Isa;
use crate::blocks::Blocks;

/// The bytes of fields in one stretch of records.
const STRETCH: usize = 4096;
/// The longest field that is moved beside another.
const PAIRED: usize = 64;

#[derive(Clone, Copy)]
struct Field {
    ends: Ends,
    len: usize,
}

type PairKernel = unsafe fn(Field, Field, Level, Lookout);

/// Records of which a kernel fetches every other one as it goes.
#[derive(Clone, Copy)]
struct Lookout {
    first: *const u8,
    stride: isize,
}

/// Moves `row.count` records, in no particular order.
pub(super) unsafe fn move_records(isa: Isa, way: Way, ends: Ends, blocks: &Blocks, row: Level) {
    let mut pairs = SmallVec::<[(PairKernel, Field, Field); Blocks::RECORD / 2]>::new();
    let mut singles = SmallVec::<[Field; Blocks::RECORD]>::new();
    let mut waiting: Option<Field> = None;
    for (index, run) in blocks.iter().enumerate() {
        let field = Field { ends: way.place(ends, run.offset, blocks.start(index)), len: run.len };
        if field.len > PAIRED {
            singles.push(field);
        } else if let Some(first) = waiting.take() {
            pairs.push((pair_kernel(first.len, field.len), first, field));
        } else {
            waiting = Some(field);
        }
    }
    singles.extend(waiting);
    let stretch =
        if pairs.len() + singles.len() == 1 { row.count } else { (STRETCH / blocks.measures.size).clamp(8, 128) };
    let scattered =
        |ends: Ends, row: Level| if way == Way::Pack { (ends.from, row.from) } else { (ends.to.cast_const(), row.to) };
    for first in (0..row.count).step_by(stretch) {
        let inner = Level { count: stretch.min(row.count - first), ..row };
        let here = |field: Field| Field { ends: field.ends.turned(row, first), ..field };
        // SAFETY: each field of each record in the stretch is moved once, by a kernel for its length.
        unsafe {
            singles.iter().for_each(|&a| Grid { len: a.len, inner, outer: Level::ONCE }.move_runs(isa, here(a).ends));
            for (nth, &(kernel, a, b)) in pairs.iter().enumerate() {
                let (first, stride) = scattered(here(a).ends, row);
                // The first pass would take all the cache misses, so the last takes half of the next stretch's.
                let stride = if nth + 1 == pairs.len() && stretch < row.count { stride } else { 0 };
                let first = first.wrapping_offset(stride.wrapping_mul(stretch as isize));
                kernel(here(a), here(b), inner, Lookout { first, stride });
            }
        }
    }
}

/// For lengths from 1 to [`PAIRED`].
fn pair_kernel(first: usize, second: usize) -> PairKernel {
    /// Fewer classes than single blocks have, since there is a kernel for each pair of them.
    macro_rules! by_class {
        ($len:expr, $name:ident => $value:expr) => {
            with_mover!($len, $name => $value; 1 => Exact<1>, 2 => Exact<2>, 3 => BothEnds<2>, 4 => Exact<4>,
                5..8 => BothEnds<4>, 8 => Exact<8>, 9..=16 => BothEnds<8>, 17..=32 => BothEnds<16>, _ => BothEnds<32>)
        };
    }
    by_class!(first, A => by_class!(second, B => move_pairs::<A, B> as PairKernel))
}

unsafe fn move_pairs<A: Mover, B: Mover>(a: Field, b: Field, row: Level, lookout: Lookout) {
    let (from, to) =
        (b.ends.from.addr().wrapping_sub(a.ends.from.addr()), b.ends.to.addr().wrapping_sub(a.ends.to.addr()));
    let (mut at, mut ahead) = (a.ends, lookout.first);
    let mut record = || {
        // SAFETY: two fields of one record of the row.
        unsafe {
            A::block(at, a.len);
            B::block(at.step(from as isize, to as isize), b.len);
        }
        at = at.turned(row, 1).opaque();
    };
    for _ in 0..row.count / 2 {
        prefetch(ahead);
        ahead = ahead.wrapping_offset(lookout.stride.wrapping_mul(2));
        record();
        record();
    }
    if row.count % 2 == 1 {
        record();
    }
}
