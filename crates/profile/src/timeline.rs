//! How ranks spent each stretch of the run, on a grid of bounded size.

use std::ops::Range;

use serde::Serialize;

use crate::replay::Call;

const MOST_ROWS: u64 = 128;
const COLUMNS: usize = 320;

pub struct Timeline {
    span: Range<i64>,
    /// The ranks in a row.
    group: u64,
    /// Columns' worth of time that was recorded, that was spent in calls, and that was spent waiting in them.
    rows: Vec<[[f64; 3]; COLUMNS]>,
}

/// For each row and column, the percentages of time in calls and waiting, if anything was recorded.
#[derive(Serialize)]
pub struct Shares {
    group: u64,
    rows: Vec<Vec<Option<[u8; 2]>>>,
}

impl Timeline {
    pub fn new(ranks: u64, span: Range<i64>) -> Self {
        let group = ranks.div_ceil(MOST_ROWS);
        Self { span, group, rows: vec![[[0.0; 3]; COLUMNS]; ranks.div_ceil(group) as usize] }
    }

    pub fn add_life(&mut self, index: u64, span: Range<i64>) {
        self.paint(index, span, [1.0, 0.0, 0.0]);
    }

    pub fn add_call(&mut self, index: u64, call: &Call) {
        if !call.is_nested {
            self.paint(index, call.entered..call.left, [0.0, 1.0, call.waited as f64 / call.time().max(1) as f64]);
        }
    }

    fn paint(&mut self, index: u64, span: Range<i64>, weights: [f64; 3]) {
        let scale = COLUMNS as f64 / (self.span.end - self.span.start).max(1) as f64;
        let [from, to] = [span.start, span.end].map(|at| (at - self.span.start) as f64 * scale);
        let columns = self.rows[(index / self.group) as usize].iter_mut().enumerate();
        for (column, sums) in columns.take(to.ceil() as usize).skip(from as usize) {
            let covered = to.min(column as f64 + 1.0) - from.max(column as f64);
            *sums = std::array::from_fn(|kind| sums[kind] + covered * weights[kind]);
        }
    }

    pub fn shares(&self) -> Shares {
        // Threads of one rank can be in calls at the same time.
        let cell = |&[recorded, inside, waiting]: &[f64; 3]| {
            (recorded > 0.0).then(|| [inside, waiting].map(|part| (100.0 * part / recorded.max(inside)).round() as u8))
        };
        Shares { group: self.group, rows: self.rows.iter().map(|row| row.iter().map(cell).collect()).collect() }
    }
}
