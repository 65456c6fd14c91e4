//! Joins layouts one after another.

use std::sync::Arc;

use crate::blocks::{Blocks, Run};
use crate::layout::{Body, Layout, Measures, Nest, Parts};
use crate::rewrite::{Runs, find_period, find_strides, merge_touching};
use crate::{Error, Result};

/// Small members dissolve into one list of runs and large ones are shared, so each costs a bounded amount.
#[derive(Default)]
pub(crate) struct Sequence {
    parts: Vec<(isize, Layout)>,
    /// What has come since the last part.
    runs: Runs,
    measures: Measures,
    /// The last member that has dissolved, if it has gaps.
    record: Option<Layout>,
}

impl Sequence {
    pub fn push_run(&mut self, offset: isize, len: usize) -> Result<()> {
        if len > 0 {
            self.measures = self.measures.then(Measures::of_run(offset, len)?)?;
            merge_touching(&mut self.runs, Run { offset, len });
        }
        Ok(())
    }

    pub fn push(&mut self, shift: isize, layout: &Layout) -> Result<()> {
        if layout.size() == 0 {
            return Ok(());
        }
        self.measures = self.measures.then(layout.0.measures.shifted(shift)?)?;
        if layout.runs() <= Blocks::RECORD {
            // Records that touch stay apart, so that all remain alike.
            let mut is_apart = self.record.as_ref().is_some_and(|record| record.same_as(layout));
            if !is_apart {
                self.record = (layout.runs() > 1).then(|| layout.clone());
            }
            layout.for_each_run(0..layout.size(), |at, len| match std::mem::take(&mut is_apart) {
                true => self.runs.push(Run { offset: shift + at, len }),
                false => merge_touching(&mut self.runs, Run { offset: shift + at, len }),
            });
        } else {
            self.close_runs()?;
            self.parts.push((shift, layout.clone()));
        }
        Ok(())
    }

    fn close_runs(&mut self) -> Result<()> {
        if !self.runs.is_empty() {
            self.parts.push((0, find_strides(&self.runs)?.finish()?));
            self.runs.clear();
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Nest> {
        if self.parts.is_empty() {
            return find_strides(&self.runs);
        }
        self.close_runs()?;
        let origin = |(shift, part): &(isize, Layout)| shift.wrapping_add(part.0.nest.offset);
        let (period, stride) = find_period(&self.parts, origin, |a, b| a.1.0.nest.same_shape(&b.1.0.nest))
            .unwrap_or((self.parts.len(), 0));
        let count = self.parts.len() / period;
        self.parts.truncate(period);
        let nest = match &self.parts[..] {
            [(shift, only)] => only.0.nest.clone().shifted(*shift)?,
            _ => Nest::around(0, Body::Parts(Arc::new(Parts::new(self.parts)?))),
        };
        let nest = nest.repeated(count, stride)?;
        // An origin that wrapped round would have given a false stride.
        let made = nest.measures()?;
        ((made.low, made.high) == (self.measures.low, self.measures.high)).then_some(nest).ok_or(Error::Overflow)
    }
}
