//! Writes the page: one file with its style, its script and a bounded amount of data.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::Profile;
use crate::collectives::{self, Series};
use crate::folder::Job;
use crate::matrix::Cell;
use crate::profile::{Cost, Totals};
use crate::replay::{Call, Event, replay};
use crate::sites::Site;
use crate::timeline::{Shares, Timeline};

const MOST_SITES: usize = 500;
const MOST_SERIES: usize = 30;
const MOST_NOTES: usize = 20;

/// All that the script knows. Times are nanoseconds from the start, and ranks are indices.
#[derive(Serialize)]
struct Data<'a> {
    title: String,
    scope: String,
    jobs: &'a [Job],
    duration: u64,
    totals: &'a Totals,
    notes: &'a [String],
    more_notes: usize,
    sites: BTreeMap<usize, &'a Site>,
    costs: &'a [Cost],
    all_sites: usize,
    group: u64,
    matrix: Vec<Cell>,
    timeline: Shares,
    collectives: Vec<Shown>,
}

/// A series of collectives, with its worst one rank by rank.
#[derive(Serialize)]
struct Shown {
    #[serde(flatten)]
    series: Series,
    ranks: u64,
    /// For each row of the matrix, the rank that entered last: its index, and when it entered and left.
    visits: BTreeMap<u64, (u64, i64, i64)>,
}

impl Profile {
    /// The page, in HTML. It needs no other file and no network.
    pub fn page(&self) -> String {
        let (mut shown, mut wanted) = (Vec::new(), BTreeMap::new());
        for series in self.collectives.series().into_iter().take(MOST_SERIES) {
            let Some((key, worst)) = self.collectives.worst(&series) else { continue };
            wanted.insert(key, shown.len());
            shown.push(Shown { series, ranks: worst.ranks, visits: BTreeMap::new() });
        }
        let timeline = self.look_closer(&wanted, &mut shown);
        let costs = &self.costs[..self.costs.len().min(MOST_SITES)];
        let sites = costs.iter().map(|cost| cost.site).chain(shown.iter().map(|each| each.series.site));
        let folder = std::path::absolute(&self.path).unwrap_or_default();
        let data = Data {
            title: folder.file_name().unwrap_or("trace".as_ref()).to_string_lossy().into(),
            scope: self.scope(),
            jobs: &self.folder.jobs,
            duration: self.span.end.abs_diff(self.span.start),
            totals: &self.totals,
            notes: &self.notes[..self.notes.len().min(MOST_NOTES)],
            more_notes: self.notes.len().saturating_sub(MOST_NOTES),
            sites: sites.map(|site| (site, &self.sites.list[site])).collect(),
            costs,
            all_sites: self.costs.len(),
            group: self.matrix.group,
            matrix: self.matrix.cells(),
            timeline: timeline.shares(),
            collectives: shown,
        };
        // Without this character, no name can end the element that holds the data.
        let data = serde_json::to_string(&data).expect("every key is a number").replace('<', "\\u003c");
        let script = [include_str!("common.js"), include_str!("tables.js"), include_str!("charts.js")].concat();
        format!(include_str!("page.html"), style = include_str!("style.css"), data = data, script = script)
    }

    /// Reads the traces again, now that their span and their worst collectives are known.
    fn look_closer(&self, wanted: &BTreeMap<collectives::Key, usize>, shown: &mut [Shown]) -> Timeline {
        let mut timeline = Timeline::new(self.folder.size(), self.span.clone());
        for trace in &self.folder.traces {
            let mut life = replay(
                trace,
                |call, origin| self.sites.find(call, origin),
                |event| {
                    let Event::Call(call) = event else { return };
                    timeline.add_call(trace.index, call);
                    for &at in call.collectives.iter().filter_map(|each| wanted.get(&collectives::key(trace, each))) {
                        let visit = (trace.index, call.entered - self.span.start, call.left - self.span.start);
                        let latest = shown[at].visits.entry(trace.index / self.matrix.group).or_insert(visit);
                        *latest = std::cmp::max_by_key(*latest, visit, |&(_, entered, _)| entered);
                    }
                },
            );
            for call in life.open {
                life.span.end = self.span.end;
                timeline.add_call(trace.index, &Call { left: self.span.end.max(call.entered), ..call });
            }
            timeline.add_life(trace.index, life.span);
        }
        timeline
    }
}
