//! Draws which bytes of memory a layout names.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use super::search::{Search, TooTangled};
use crate::Layout;
use crate::layout::Body;

const COLUMNS: i128 = 64;
const ROWS: usize = 16;

/// The bytes in `frame`, which holds all of the layout's.
pub fn draw(layout: &Layout, frame: Range<i128>) -> String {
    if layout.size() == 0 {
        return "none".into();
    }
    let (unit, len) = (common_unit(layout, &frame), frame.end - frame.start);
    // A cell is all data or all gap. Where there is room it is no larger than a common element.
    let fine = gcd(unit, 8);
    let cell = if len / fine <= COLUMNS * ROWS as i128 { fine } else { unit };
    // Rows that follow a stride show a piece of an array as a rectangle.
    let strides = layout.0.nest.loops.iter().map(|each| (each.stride as i128).abs());
    let period = strides.filter(|stride| (8..=COLUMNS + 16).contains(&(stride / cell))).max();
    let mut picture = Picture { search: Search::new(&layout.0.nest), cell, period, frame };
    picture.lines().map_or_else(|TooTangled| "they overlap too often to be drawn".into(), |lines| lines.join("\n"))
}

struct Picture<'a> {
    search: Search<'a>,
    cell: i128,
    period: Option<i128>,
    frame: Range<i128>,
}

impl Picture<'_> {
    fn lines(&mut self) -> Result<Vec<String>, TooTangled> {
        let (Range { start, end }, row) = (self.frame.clone(), self.period.unwrap_or(COLUMNS * self.cell));
        let (fits, width) = (end - start <= row * ROWS as i128, start.to_string().len().max(end.to_string().len()));
        let (mut lines, mut at) = (vec![format!("# is {} B of data, and . of gap", self.cell)], start);
        while at < end && lines.len() <= ROWS {
            let gap = self.search.next(at)?.unwrap_or(end) - at;
            if fits || gap < row {
                lines.push(format!("{at:width$}  {}", self.cells(at..end.min(at + row), self.cell, '#')?));
                at += row;
            } else {
                let skipped = self.period.map_or(gap, |row| gap / row * row);
                lines.push(format!("{:width$}  ({skipped} B of gap)", ""));
                at += skipped;
            }
        }
        if at < end {
            let cell = (end - start + COLUMNS - 1) / COLUMNS;
            lines.push(format!("and so on to {end}. In the whole, + is {cell} B with some data:"));
            lines.push(format!("{start:width$}  {}", self.cells(start..end, cell, '+')?));
        }
        Ok(lines)
    }

    fn cells(&mut self, range: Range<i128>, cell: i128, mark: char) -> Result<String, TooTangled> {
        let starts = (0..).map(|column| range.start + column * cell).take_while(|&at| at < range.end);
        starts
            .map(|at| Ok(if self.search.next(at)?.is_some_and(|data| data < at + cell) { mark } else { '.' }))
            .collect()
    }
}

/// A number of bytes that divides the distance from the frame's start to every edge between data and gap.
fn common_unit(layout: &Layout, frame: &Range<i128>) -> i128 {
    let mut unit = gcd(frame.end - frame.start, layout.bounds().start as i128 - frame.start);
    let mut seen = HashSet::new();
    for node in layout.nodes() {
        let low = node.nest.body.measures().low as i128;
        let mut add = |distance| unit = gcd(unit, distance);
        node.nest.loops.iter().for_each(|each| add(each.stride as i128));
        match &node.nest.body {
            &Body::Run(len) => add(len as i128),
            Body::Blocks(blocks) if seen.insert(Arc::as_ptr(blocks).addr()) => {
                blocks.iter().for_each(|run| add(gcd(run.offset as i128 - low, run.len as i128)));
            }
            Body::Parts(parts) if seen.insert(Arc::as_ptr(parts).addr()) => {
                parts.list.iter().for_each(|part| add(part.shift as i128 + part.layout.bounds().start as i128 - low));
            }
            _ => {}
        }
    }
    unit
}

fn gcd(mut a: i128, mut b: i128) -> i128 {
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a.abs()
}
