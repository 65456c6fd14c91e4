//! Who sent how much to whom. Among many ranks, neighbours share a row and a column.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::replay::{Flow, Layer};

const MOST_SIDE: u64 = 256;

pub struct Matrix {
    /// The ranks in a row or a column.
    pub group: u64,
    /// Messages and bytes.
    cells: BTreeMap<(Layer, u8, u8), [u128; 2]>,
}

/// Layer, row, column, messages and bytes.
#[derive(Serialize)]
pub struct Cell(u8, u8, u8, u128, u128);

impl Matrix {
    pub fn new(ranks: u64) -> Self {
        Self { group: ranks.div_ceil(MOST_SIDE), cells: BTreeMap::new() }
    }

    pub fn add(&mut self, Flow { layer, from, to, messages, bytes }: Flow) {
        let cell = self.cells.entry((layer, (from / self.group) as u8, (to / self.group) as u8)).or_default();
        *cell = [cell[0] + u128::from(messages), cell[1] + u128::from(bytes)];
    }

    pub fn bytes(&self) -> u128 {
        self.cells.values().map(|[_, bytes]| bytes).sum()
    }

    pub fn cells(&self) -> Vec<Cell> {
        self.cells
            .iter()
            .map(|(&(layer, from, to), &[messages, bytes])| Cell(layer as u8, from, to, messages, bytes))
            .collect()
    }
}
