//! Writes kernels, in a subset of C that a few macros make both OpenCL C and CUDA C++.
//!
//! A kernel is made for a *class*: the work, the width of a word, and the kinds of the levels of each layout. Counts
//! and strides are its arguments, so a program's many shapes share a few kernels, and each compiles once.

mod element;

use std::fmt::Write;

use smallvec::{SmallVec, smallvec};
use striate_reduce::{Op, Scalar};

pub(crate) use self::element::{can_combine, can_compare};
use crate::driver::{Handle, Raw};
use crate::{Backend, Traversal};

/// The name of every generated kernel.
pub(crate) const NAME: &str = "striate";
/// The widest word, in bytes.
pub(crate) const WIDEST: usize = 16;

/// How the turns of a level become offsets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    /// Words that touch. Only the innermost level is such.
    Run,
    Stride,
    /// Offsets from the table.
    List,
    /// Words of the tree in the table. Only the innermost level is such.
    Tree,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Level {
    pub kind: Kind,
    pub count: usize,
    pub stride: isize,
}

/// A stream of words in a buffer, as a kernel is told of it.
#[derive(Clone, Debug)]
pub(crate) struct Side {
    pub buffer: Handle,
    pub table: Handle,
    /// In bytes.
    pub origin: isize,
    /// The position of the first word.
    pub first: usize,
    /// Innermost first, and at least one.
    pub levels: SmallVec<[Level; 4]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Work {
    /// `b = a`, or with a flag `a = b`; so packing and unpacking share a kernel.
    Copy,
    /// `b = b op a`, or with a flag `b = a op b`.
    Combine(Op, Scalar),
    /// Lowers the `u32` at `b` to the first position at which `a` stands to a value as the flag says.
    Find(Scalar),
}

type Kinds = SmallVec<[Kind; 8]>;

/// All that a kernel's source depends on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Class {
    pub work: Work,
    pub width: usize,
    pub traversal: Traversal,
    pub sides: [Kinds; 2],
}

pub(crate) fn prelude(backend: Backend) -> &'static str {
    match backend {
        Backend::Cuda => include_str!("cuda.h"),
        Backend::OpenCl => include_str!("opencl.h"),
    }
}

fn has_table(mut kinds: impl Iterator<Item = Kind>) -> bool {
    kinds.any(|kind| matches!(kind, Kind::List | Kind::Tree))
}

/// The parameters for a side, in the order of [`Side::arguments`].
fn parameters(side: char, kinds: &[Kind]) -> String {
    let mut text = format!("GLOBAL u8 *{side}_buffer");
    if has_table(kinds.iter().copied()) {
        write!(text, ", GLOBAL const i64 *{side}_table").unwrap();
    }
    write!(text, ", i64 {side}_origin, u64 {side}_first").unwrap();
    for (depth, &kind) in kinds.iter().enumerate() {
        if depth + 1 < kinds.len() {
            write!(text, ", u64 {side}_count{depth}, u64 {side}_inverse{depth}").unwrap();
        }
        if kind == Kind::Stride {
            write!(text, ", i64 {side}_stride{depth}").unwrap();
        }
    }
    text
}

impl Side {
    pub fn kinds(&self) -> Kinds {
        self.levels.iter().map(|level| level.kind).collect()
    }

    /// The values for [`parameters`] that are not buffers.
    pub fn numbers(&self) -> SmallVec<[[u8; 8]; 12]> {
        let mut numbers: SmallVec<[usize; 12]> = smallvec![self.origin as usize, self.first];
        for (depth, level) in self.levels.iter().enumerate() {
            if depth + 1 < self.levels.len() {
                numbers.extend([level.count, usize::MAX / level.count]);
            }
            numbers.extend((level.kind == Kind::Stride).then_some(level.stride as usize));
        }
        numbers.into_iter().map(usize::to_ne_bytes).collect()
    }

    pub fn arguments<'a>(&self, numbers: &'a [[u8; 8]]) -> impl Iterator<Item = Raw<'a>> {
        let table = has_table(self.levels.iter().map(|level| level.kind)).then_some(self.table);
        [self.buffer].into_iter().chain(table).map(Raw::Buffer).chain(numbers.iter().map(|bytes| Raw::Bytes(bytes)))
    }
}

/// Statements that find word `i` of a side, and lower `n` to the words that follow it at even steps.
fn locate(side: char, kinds: &[Kind]) -> String {
    let step = if kinds[0] == Kind::Stride { format!("{side}_stride0") } else { "sizeof(word)".into() };
    let mut text = format!("i64 {side} = {side}_origin, {side}_step = {step};\np = {side}_first + i;\n");
    for (depth, kind) in kinds.iter().enumerate() {
        let is_outermost = depth + 1 == kinds.len();
        text += &match is_outermost {
            true => "turn = p;\n".into(),
            false => format!("turn = divide(&p, {side}_count{depth}, {side}_inverse{depth});\n"),
        };
        text += &match kind {
            Kind::Run => format!("{side} += (i64)(turn * sizeof(word));\n"),
            Kind::Stride => format!("{side} += (i64)turn * {side}_stride{depth};\n"),
            Kind::List => format!("{side} += {side}_table[turn];\n"),
            Kind::Tree => format!("turn = descend({side}_table, turn * sizeof(word), &{side});\n"),
        };
        text += &match kind {
            _ if depth > 0 => continue,
            Kind::List => "n = 1;\n".into(),
            Kind::Tree => "n = least(n, turn / sizeof(word));\n".into(),
            _ if is_outermost => continue,
            _ => format!("n = least(n, {side}_count0 - turn);\n"),
        };
    }
    text
}

/// Repeats the work on a whole run of side `a` for the runs that follow at even steps, which saves locating each.
fn by_rows(levels: usize, body: &str) -> String {
    let left = match levels {
        2 => "count",
        _ => "(p = a_first + i, divide(&p, a_count0, a_inverse0), a_count1 - divide(&p, a_count1, a_inverse1))",
    };
    format!(
        "for (u64 rows = n == a_count0 ? {left} : 1;; i += n, a += a_stride1, b += n * sizeof(word)) {{\n\
         {body}\nif (--rows == 0 || end - i < 2 * n) break;\n}}"
    )
}

impl Class {
    fn steps_by_rows(&self) -> bool {
        let [from, to] = &self.sides;
        let is_copy_in_spans = self.work == Work::Copy && self.traversal == Traversal::Spans;
        is_copy_in_spans && from.starts_with(&[Kind::Run, Kind::Stride]) && to[..] == [Kind::Run]
    }

    /// The kernel, whose first arguments are the words in all, those in a span, a flag and a value.
    pub fn source(&self, backend: Backend) -> String {
        let word = if self.width == WIDEST { "uint4".into() } else { format!("u{}", 8 * self.width) };
        let (a, b) =
            ("*(GLOBAL word *)(a_buffer + a + (i64)k * a_step)", "*(GLOBAL word *)(b_buffer + b + (i64)k * b_step)");
        // With a word for each work item, the compiler must see that a row is one word.
        let (row, outer, inner) = match self.traversal {
            Traversal::Words => ("const u64 k = 0;", "i = ITEM; i < count; i += ITEMS", "{\nu64 n = 1, p, turn;"),
            Traversal::Spans => (
                "for (u64 k = 0; k < n; k++)",
                "start = ITEM * span; start < count; start += ITEMS * span",
                "for (u64 i = start, end = least(count, start + span), n, p, turn; i < end; i += n) {\nn = end - i;",
            ),
        };
        let (functions, before, body) = match self.work {
            Work::Copy => (String::new(), "", format!("if (flag) {{ {row} {a} = {b}; }} else {{ {row} {b} = {a}; }}")),
            Work::Combine(op, scalar) => {
                (element::combine(op, scalar), "", format!("{row} {b} = flag ? combine({a}, {b}) : combine({b}, {a});"))
            }
            // A work item leaves as soon as any has matched before its own place. None waits for another.
            Work::Find(scalar) => (
                element::compare(scalar),
                "volatile GLOBAL u32 *found = (volatile GLOBAL u32 *)b_buffer;\nif (*found < i) return;\n",
                format!("{row} if (compare({a}, (word)value) & flag) {{ ATOMIC_MIN(found, (u32)(i + k)); return; }}"),
            ),
        };
        let [from, to] = &self.sides;
        let body = if self.steps_by_rows() { by_rows(from.len(), &body) } else { body };
        format!(
            "{}{}typedef {word} word;\n{functions}\n\
             KERNEL void {NAME}(u64 count, u64 span, u64 flag, u64 value,\n{},\n{}) {{\n\
             for (u64 {outer}) {inner}\n{before}{}{}{body}\n}}\n}}\n",
            prelude(backend),
            include_str!("shared.h"),
            parameters('a', from),
            parameters('b', to),
            locate('a', from),
            locate('b', to),
        )
    }
}

/// Sources that between them hold everything that the generator can write, for a compiler to try.
pub fn samples(backend: Backend) -> Vec<String> {
    use Kind::*;
    let shapes: [&[Kind]; 6] =
        [&[Run], &[Stride], &[Run, Stride, Stride], &[List], &[Run, List, Stride], &[Tree, Stride]];
    let copies = (0..=WIDEST.ilog2()).flat_map(|power| [(Work::Copy, 1 << power); 6]);
    let scalars = || Scalar::ALL.iter().copied();
    let combinations =
        scalars().flat_map(|scalar| Op::ALL.map(|op| (op, scalar))).filter(|&(op, of)| can_combine(op, of));
    let combinations = combinations.map(|(op, scalar)| (Work::Combine(op, scalar), scalar.size()));
    let searches = scalars().filter(|&scalar| can_compare(scalar)).map(|scalar| (Work::Find(scalar), scalar.size()));
    let class = |(at, (work, width)): (usize, _)| {
        let traversal = [Traversal::Words, Traversal::Spans][at / 6 % 2];
        Class { work, width, traversal, sides: [shapes[at % 6].into(), shapes[at / 5 % 6].into()] }.source(backend)
    };
    copies.chain(combinations).chain(searches).enumerate().map(class).collect()
}
