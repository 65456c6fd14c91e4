//! Adds up a folder's calls by site, and notes how each rank's trace ended.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::Serialize;
use striate_trace::{Ending, Stop};

use crate::collectives::{self, Collectives};
use crate::folder::Folder;
use crate::matrix::Matrix;
use crate::places::Places;
use crate::replay::{Call, Event, Life, replay};
use crate::sites::Sites;
use crate::{Error, words};

/// What the traces in a folder add up to.
pub struct Profile {
    pub(crate) path: PathBuf,
    pub(crate) folder: Folder,
    pub(crate) sites: Sites,
    /// The sites that were called, the longest time first.
    pub(crate) costs: Vec<Cost>,
    pub(crate) totals: Totals,
    pub(crate) span: Range<i64>,
    pub(crate) matrix: Matrix,
    pub(crate) collectives: Collectives,
    /// What a reader must know to trust the rest.
    pub(crate) notes: Vec<String>,
}

/// One site on all ranks. Its time includes that of calls made inside it.
#[derive(Clone, Default, Serialize)]
pub struct Cost {
    pub site: usize,
    pub calls: u64,
    pub bytes: u128,
    pub time: u128,
    pub waiting: u128,
    pub instructions: Option<u128>,
    /// The most time that one rank spent here, and its index.
    pub most: u128,
    pub slowest: u64,
}

/// Sums over ranks, in which no time counts twice.
#[derive(Default, Serialize)]
pub struct Totals {
    pub calls: u64,
    pub recorded: u128,
    pub inside: u128,
    pub waiting: u128,
}

impl Cost {
    fn add(&mut self, call: &Call) {
        self.calls += 1;
        self.bytes += u128::from(call.bytes);
        self.time += u128::from(call.time());
        self.waiting += u128::from(call.waited);
        if let Some(count) = call.instructions {
            *self.instructions.get_or_insert(0) += u128::from(count);
        }
    }
}

impl Totals {
    fn add(&mut self, call: &Call) {
        self.calls += 1;
        if !call.is_nested {
            self.inside += u128::from(call.time());
            self.waiting += u128::from(call.waited);
        }
    }
}

impl Profile {
    /// Reads a folder, and stores in it the lines of the calls.
    ///
    /// # Errors
    /// If not one trace can be read. Lesser faults become notes in the profile.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let mut notes = Vec::new();
        let (folder, mut places, mut sites) = (Folder::open(path, &mut notes)?, Places::of(path), Sites::new());
        let (mut matrix, mut collectives) = (Matrix::new(folder.size()), Collectives::default());
        let (mut costs, mut totals, mut span) = (Vec::<Cost>::new(), Totals::default(), 0..0);
        let mut fates = BTreeMap::<String, Vec<u64>>::new();
        for trace in &folder.traces {
            let before: Vec<_> = costs.iter().map(|cost| cost.time).collect();
            let life = replay(
                trace,
                |call, origin| sites.add(call, origin, &mut places),
                |event| match event {
                    Event::Flow(flow) => matrix.add(flow),
                    Event::Call(call) => {
                        costs.resize(costs.len().max(call.site + 1), Cost::default());
                        costs[call.site].add(call);
                        totals.add(call);
                        collectives.add(trace, call);
                    }
                },
            );
            for (site, cost) in costs.iter_mut().enumerate() {
                let own = cost.time - before.get(site).unwrap_or(&0);
                cost.site = site;
                if own > cost.most {
                    (cost.most, cost.slowest) = (own, trace.index);
                }
            }
            totals.recorded += u128::from(life.span.end.abs_diff(life.span.start));
            span = life.span.start.min(span.start)..life.span.end.max(span.end);
            if let Some(fate) = fate(&life, &sites) {
                fates.entry(fate).or_default().push(trace.index);
            }
        }
        let mut fates = Vec::from_iter(fates);
        // The ranks that differ from the rest are the ones to look at.
        fates.sort_by_key(|(_, indices)| (indices.len(), indices[0]));
        notes.extend(fates.iter().map(|(fate, indices)| format!("R{} {fate}.", &folder.name(indices)[1..])));
        if collectives.overflowed {
            let most = words::count(collectives::MOST as u128);
            notes.push(format!("The table of collectives covers only {most} of them."));
        }
        places.close(&mut notes);
        costs.retain(|cost| cost.calls > 0);
        costs.sort_by_key(|cost| Reverse(cost.time));
        Ok(Self { path: path.into(), folder, sites, costs, totals, span, matrix, collectives, notes })
    }

    /// How many calls were recorded on all ranks.
    pub fn calls(&self) -> u64 {
        self.totals.calls
    }
}

/// What to say of a rank whose trace does not end as it should.
fn fate(life: &Life, sites: &Sites) -> Option<String> {
    Some(match life.ending {
        Ending::Closed(_) => return None,
        Ending::Stopped(_, Stop::Limit(bytes)) => {
            format!("stopped recording at the limit of {}, and went on", words::bytes(bytes.into()))
        }
        Ending::Stopped(_, Stop::System(errno)) => {
            format!("stopped recording, and went on: {}", io::Error::from_raw_os_error(errno))
        }
        Ending::Damaged(position) => format!("left a file that cannot be read from byte {position} on"),
        Ending::Unfinished => {
            let innermost = life.open.chunk_by(|a, b| a.thread == b.thread).filter_map(|calls| calls.last());
            let inside: Vec<_> = innermost.take(8).map(|call| sites.list[call.site].to_string()).collect();
            match life.last {
                _ if !inside.is_empty() => format!("did not finish: last seen inside {}", inside.join(", and ")),
                Some(site) => format!("did not finish: last seen after {}", sites.list[site]),
                None => "did not finish, and completed no call".into(),
            }
        }
    })
}
