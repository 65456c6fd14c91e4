//! The plans of `striate.h`, which states each function's contract.

use std::fmt::Display;
use std::ops::Range;

use striate_distribution::{Dim, End, Overlap, Span, Storage, View};
use striate_engine::{self as engine, Buffer, Exchange, construct};
use striate_layout::Layout;
use striate_reduce::Op;

use crate::boundary::entry::{enter, take};
use crate::comm::Comm;
use crate::datatype::Type;
use crate::device::recognise;
use crate::prelude::*;

/// The words in a `striate_axis`.
const WORDS: usize = 9;
/// No array has more axes.
const MOST_AXES: u32 = 64;

/// `striate_axis`: what all ranks of a grid agree on, and then this rank's place and stride.
type Axis = [i64; WORDS];

struct Plan {
    comm: engine::Comm,
    /// The communicator that it was made on, whose handler hears of errors.
    parent: CommHandle,
    sends: Vec<(u32, Layout)>,
    receives: Vec<(u32, Layout)>,
    piece: Option<usize>,
}

/// One of the two arrays.
struct Side {
    view: View,
    /// The rank in each cell of the grid.
    ranks: Vec<u32>,
    /// This rank's cell, and its memory.
    own: Option<(usize, Storage)>,
}

fn invalid(cause: impl Display) -> Error {
    Error::new(MPI_ERR_ARG, cause)
}

/// The distribution and the section that an axis describes.
fn section(&[extent, block, procs, first, start, step, count, ..]: &Axis) -> std::result::Result<(Dim, Span), String> {
    let size = |name: &str, value: i64| usize::try_from(value).map_err(|_| format!("its {name}, {value}, is negative"));
    let (len, procs) = (size("extent", extent)?, size("number of processes", procs)?);
    let block = if block == 0 { len.div_ceil(procs.max(1)).max(1) } else { size("block size", block)? };
    let dim = Dim::new(len, block, procs, size("first owner", first)?).map_err(|cause| cause.to_string())?;
    if size("count", count)? == 0 {
        return Ok((dim, Span::new(0..0, 1)));
    }
    let ends = [start.into(), i128::from(start) + i128::from(count - 1) * i128::from(step)];
    if step == 0 || !ends.iter().all(|end| (0..extent.into()).contains(end)) {
        return Err(format!("{count} indices from {start} in steps of {step} are not distinct ones of its {extent}"));
    }
    Ok((dim, Span::new(ends[0].min(ends[1]) as usize..ends[0].max(ends[1]) as usize + 1, step as isize)))
}

/// A rank's memory, if its strides keep the elements of its part apart and within reach.
fn storage(axes: &[Axis], shape: &[usize], element: usize) -> Option<Storage> {
    let mut levels: Vec<_> = axes.iter().map(|&[.., stride]| stride.unsigned_abs() as usize).zip(shape).collect();
    levels.retain(|&(_, &len)| len > 1 && !shape.contains(&0));
    levels.sort_unstable();
    let outer = |span: usize, (stride, &len): (usize, &usize)| {
        stride.checked_mul(len - 1).filter(|_| stride >= span)?.checked_add(span)
    };
    let bytes = levels.into_iter().try_fold(1, outer)?.checked_mul(element)?;
    let strides = axes.iter().map(|&[.., stride]| (stride as isize).wrapping_mul(element as isize)).collect();
    (bytes <= isize::MAX as usize / 4).then_some(Storage { origin: 0, strides, element })
}

impl Side {
    /// Checks what every rank has said of an array, so that all of them find any fault.
    fn new<'a>(name: &str, all: impl Iterator<Item = &'a [Axis]>, me: u32, element: usize) -> Result<Self> {
        let is_member = |(_, axes): &(u32, &[Axis])| axes.iter().all(|&[.., place, _]| place >= 0);
        let members: Vec<_> = (0..).zip(all).filter(is_member).collect();
        let &(first, model) =
            members.first().ok_or_else(|| invalid(format_args!("no rank is in the {name}'s grid")))?;
        let parse =
            |(at, axis)| section(axis).map_err(|cause| invalid(format_args!("axis {at} of the {name}: {cause}")));
        let (dims, spans): (Vec<Dim>, Vec<Span>) = model.iter().enumerate().map(parse).collect::<Result<_>>()?;
        let cells = dims.iter().map(Dim::procs).fold(1, usize::saturating_mul);
        if cells != members.len() {
            return Err(invalid(format_args!("the {name}'s grid has {cells} places, and {} ranks", members.len())));
        }
        let mut view = View::new(dims);
        spans.into_iter().enumerate().for_each(|(axis, span)| view.restrict(axis, span));

        let (mut ranks, mut own) = (vec![None; cells], None);
        for (rank, axes) in members {
            let fault = |what: &str| invalid(format_args!("for the {name}, rank {rank} {what}"));
            if !axes.iter().zip(model).all(|(a, b)| a[..WORDS - 2] == b[..WORDS - 2]) {
                return Err(fault(&format!("describes another array or section than rank {first} does")));
            }
            let next = |cell, &[_, _, procs, .., place, _]: &Axis| {
                (place < procs).then(|| cell * procs as usize + place as usize)
            };
            let cell = axes.iter().try_fold(0, next).filter(|&cell| ranks[cell].replace(rank).is_none());
            let cell = cell.ok_or_else(|| fault("has a place outside the grid, or another rank's"))?;
            let shape = view.local_shape(cell);
            let storage = storage(axes, &shape, element)
                .ok_or_else(|| fault(&format!("has strides or a leading dimension unfit for its part of {shape:?}")))?;
            own = own.or((rank == me).then_some((cell, storage)));
        }
        Ok(Self { view, ranks: ranks.into_iter().flatten().collect(), own })
    }

    /// This rank's bytes for each rank of the other side, where this side is at `end`.
    fn layouts(&self, end: End, other: &Self) -> Result<Vec<(u32, Layout)>> {
        let Some((own, storage)) = &self.own else { return Ok(Vec::new()) };
        let layout = |(cell, &rank)| {
            let (here, there) = ((&self.view, *own), (&other.view, cell));
            let overlap = if end == End::Source { Overlap::new(here, there) } else { Overlap::new(there, here) }?;
            Some(overlap.layout(end, storage).map(|layout| (rank, layout)).map_err(Error::from))
        };
        other.ranks.iter().enumerate().filter_map(layout).collect()
    }
}

impl Plan {
    fn new(source: &[Axis], target: &[Axis], element: DatatypeHandle, parent: CommHandle) -> Result<*mut Self> {
        let comm = construct::duplicate(Comm::intra(Arg { value: parent, name: &"comm" })?)?;
        let element = Arg { value: element, name: &"element" };
        let datatype = Type::committed(element)?;
        let (axes, size) = (source.len(), datatype.size());
        if size == 0 || datatype.dense() != Some(0) || datatype.extent() != size as isize {
            return Err(element.reject(MPI_ERR_TYPE, "is empty or has gaps"));
        }
        let [a, b] = [axes as u64, size as u64];
        let mut most = [a, b, !a, !b];
        comm.allreduce_words(&mut most, Op::Max)?;
        if [most[0], most[1]] != [!most[2], !most[3]] {
            return Err(invalid("the ranks differ in the number of axes, or in the size of an element"));
        }
        let mine: Vec<u8> = source.iter().chain(target).flatten().flat_map(|word| word.to_ne_bytes()).collect();
        let words: Vec<i64> = comm.allgather(&mine)?.as_chunks().0.iter().copied().map(i64::from_ne_bytes).collect();
        let side =
            |name, end| Side::new(name, words.as_chunks().0.chunks(axes).skip(end).step_by(2), comm.rank(), size);
        let (source, target) = (side("source", 0)?, side("target", 1)?);
        let (from, to) = (source.view.shape(), target.view.shape());
        if from != to {
            return Err(invalid(format_args!("the source's section has the counts {from:?}, and the target's {to:?}")));
        }
        let (sends, receives) = (source.layouts(End::Source, &target)?, target.layouts(End::Target, &source)?);
        Ok(Box::into_raw(Box::new(Self { comm, parent, sends, receives, piece: None })))
    }

    /// # Safety
    /// The pointers are those of this rank's local arrays.
    unsafe fn execute(&self, source: *const u8, target: *mut u8) -> Result {
        let side = |layouts: &[(u32, Layout)], origin: *const u8, name: ArgName| {
            let bounds =
                layouts.iter().map(|(_, layout)| layout.bounds()).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
            if origin.is_null() && bounds.is_some() {
                return Err(null_pointer(name));
            }
            // SAFETY: the layouts name elements of the local array, which the caller lends for the call.
            let buffer = |layout: &Layout| recognise(unsafe { Buffer::laid_out(origin, layout.clone()) }, name);
            let buffers =
                layouts.iter().map(|(rank, layout)| Ok((*rank, buffer(layout)?))).collect::<Result<Vec<_>>>()?;
            let Range { start, end } = bounds.unwrap_or(0..0);
            Ok((buffers, origin.wrapping_offset(start)..origin.wrapping_offset(end)))
        };
        let ((mut sends, read), (receives, written)) =
            (side(&self.sends, source, &"source")?, side(&self.receives, target, &"target")?);
        let mut staged = Vec::new();
        for (_, buffer) in sends.iter_mut().filter(|_| read.start < written.end && written.start < read.end) {
            let copy = buffer.to_vec()?;
            // SAFETY: the copy is kept until the exchange has ended.
            *buffer = unsafe { Buffer::bytes(copy.as_ptr(), copy.len()) };
            staged.push(copy);
        }
        Ok(self.comm.exchange(&Exchange { sends: &sends, receives: &receives, tag: 0, piece: self.piece })?)
    }
}

/// The rows and the columns of a submatrix, whose first element has indices from 1.
///
/// # Safety
/// The pointers are null, or have a descriptor and a grid.
unsafe fn submatrix(
    name: &str,
    desc: *const i32,
    grid: *const i32,
    first: [i32; 2],
    counts: [i32; 2],
) -> Result<[Axis; 2]> {
    // SAFETY: the caller's promise.
    let (desc, grid): (Array<i32>, Array<i32>) = unsafe { (take(desc, &"a descriptor")?, take(grid, &"a grid")?) };
    let grid = grid.slice(4)?;
    if grid[2] < 0 || grid[3] < 0 {
        return Ok([[-1; WORDS]; 2]);
    }
    let desc = desc.slice(9)?;
    if desc[0] != 1 || desc[4] < 1 || desc[5] < 1 {
        return Err(invalid(format_args!("{name} = {desc:?} is not the descriptor of a dense matrix")));
    }
    Ok([0, 1].map(|at| {
        let (start, stride) = (first[at].saturating_sub(1), [1, desc[8]][at]);
        [desc[2 + at], desc[4 + at], grid[at], desc[6 + at], start, 1, counts[at], grid[2 + at], stride].map(i64::from)
    }))
}

/// Runs the body of a function on a plan.
///
/// # Safety
/// `plan` is null, or one that has not been freed and that no other call is using.
unsafe fn with_plan(call: &'static str, plan: *mut Plan, body: impl FnOnce(&mut Plan) -> Result) -> i32 {
    // SAFETY: the caller's promise.
    let plan = unsafe { plan.as_mut() };
    let target = plan.as_ref().map_or(Target::Process, |plan| plan.parent.into());
    enter(call, || target, || body(plan.ok_or_else(|| null_pointer(&"plan"))?))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn striate_plan_create(
    axes: i32,
    source: *const Axis,
    target: *const Axis,
    element: DatatypeHandle,
    comm: CommHandle,
    plan: *mut *mut Plan,
) -> i32 {
    let body = || {
        let axes = Arg { value: axes, name: &"axes" };
        if !(1..=MOST_AXES as i32).contains(&axes.value) {
            return Err(axes.reject(MPI_ERR_DIMS, format_args!("is outside the range 1 to {MOST_AXES}")));
        }
        // SAFETY: the header's contract.
        let (source, target, plan): (Array<_>, Array<_>, Out<_>) =
            unsafe { (take(source, &"source")?, take(target, &"target")?, take(plan, &"plan")?) };
        plan.reply(Plan::new(source.slice(axes.value as usize)?, target.slice(axes.value as usize)?, element, comm)?)
    };
    enter("striate_plan_create", || comm.into(), body)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn striate_plan_create_scalapack(
    transpose: i32,
    m: i32,
    n: i32,
    ia: i32,
    ja: i32,
    desca: *const i32,
    grida: *const i32,
    ib: i32,
    jb: i32,
    descb: *const i32,
    gridb: *const i32,
    element: DatatypeHandle,
    comm: CommHandle,
    plan: *mut *mut Plan,
) -> i32 {
    let body = || {
        let counts = if transpose == 0 { [m, n] } else { [n, m] };
        // SAFETY: the header's contract.
        let (mut a, mut b, plan): (_, _, Out<_>) = unsafe {
            let a = submatrix("desca", desca, grida, [ia, ja], counts)?;
            (a, submatrix("descb", descb, gridb, [ib, jb], [m, n])?, take(plan, &"plan")?)
        };
        // Elements travel in the order of the target's memory, in which columns are outermost.
        b.reverse();
        if transpose == 0 {
            a.reverse();
        }
        plan.reply(Plan::new(&a, &b, element, comm)?)
    };
    enter("striate_plan_create_scalapack", || comm.into(), body)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn striate_plan_set_budget(plan: *mut Plan, bytes: i64) -> i32 {
    let body = |plan: &mut Plan| {
        let bytes = Arg { value: bytes, name: &"bytes" }.nonnegative(MPI_ERR_ARG)?;
        let mut least = [if bytes == 0 { u64::MAX } else { bytes as u64 }];
        plan.comm.allreduce_words(&mut least, Op::Min)?;
        plan.piece = (least[0] < u64::MAX).then_some(least[0] as usize);
        Ok(())
    };
    // SAFETY: the header's contract.
    unsafe { with_plan("striate_plan_set_budget", plan, body) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn striate_plan_execute(plan: *mut Plan, source: *const u8, target: *mut u8) -> i32 {
    // SAFETY: the header's contract.
    unsafe { with_plan("striate_plan_execute", plan, |plan| plan.execute(source, target)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn striate_plan_free(plan: *mut *mut Plan) -> i32 {
    let body = || {
        // SAFETY: the header's contract.
        let place: Out<_> = unsafe { take(plan, &"plan")? };
        let plan = std::ptr::NonNull::new(place.get().value).ok_or_else(|| null_pointer(&"*plan"))?;
        // SAFETY: `Plan::new` has made the box, and the caller gives it up.
        drop(unsafe { Box::from_raw(plan.as_ptr()) });
        place.reply(std::ptr::null_mut())
    };
    enter("striate_plan_free", || Target::Process, body)
}
