//! Joins the ranks' parts of each collective, to find how far apart they arrived and who came last.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::folder::Trace;
use crate::replay::{Call, Collective};

/// Only this many are joined, which takes about 60 MB.
pub const MOST: usize = 400_000;

/// Job, context and sequence.
pub type Key = (usize, u64, u64);

pub fn key(trace: &Trace, collective: &Collective) -> Key {
    (trace.job, collective.context, collective.sequence)
}

/// One collective on all its ranks.
pub struct Meeting {
    /// Where its lowest rank called it.
    pub site: usize,
    pub algorithm: Rc<str>,
    /// The most that a rank gave.
    pub bytes: u64,
    pub ranks: u64,
    pub first_in: i64,
    pub last_in: i64,
    /// The index of the rank that entered last.
    pub latest: u64,
}

impl Meeting {
    pub fn spread(&self) -> u64 {
        self.last_in.abs_diff(self.first_in)
    }
}

/// The collectives of one site that used one algorithm.
#[derive(Serialize)]
pub struct Series {
    pub site: usize,
    pub algorithm: String,
    pub count: u64,
    pub bytes: u128,
    /// The sum of the times from the first rank's entry to the last's.
    pub spread: u128,
    /// The index of the rank that the others waited for longest in all, and how often it was last.
    pub latest: u64,
    pub times_last: u64,
}

#[derive(Default)]
pub struct Collectives {
    meetings: FxHashMap<Key, Meeting>,
    pub overflowed: bool,
}

impl Collectives {
    pub fn add(&mut self, trace: &Trace, call: &Call) {
        for collective in &call.collectives {
            let key = key(trace, collective);
            if self.meetings.len() == MOST && !self.meetings.contains_key(&key) {
                self.overflowed = true;
                continue;
            }
            let meeting = self.meetings.entry(key).or_insert_with(|| Meeting {
                site: call.site,
                algorithm: collective.algorithm.clone(),
                bytes: 0,
                ranks: 0,
                first_in: call.entered,
                last_in: call.entered,
                latest: trace.index,
            });
            (meeting.ranks, meeting.bytes) = (meeting.ranks + 1, meeting.bytes.max(collective.bytes));
            meeting.first_in = meeting.first_in.min(call.entered);
            if call.entered > meeting.last_in {
                (meeting.last_in, meeting.latest) = (call.entered, trace.index);
            }
        }
    }

    /// Those whose ranks arrived farthest apart come first.
    pub fn series(&self) -> Vec<Series> {
        let mut sorted: Vec<_> = self.meetings.values().collect();
        sorted.sort_unstable_by(|a, b| (a.site, &a.algorithm).cmp(&(b.site, &b.algorithm)));
        let groups = sorted.chunk_by(|a, b| (a.site, &a.algorithm) == (b.site, &b.algorithm));
        let mut series: Vec<_> = groups.map(Self::sum).collect();
        series.sort_by_key(|each| Reverse(each.spread));
        series
    }

    fn sum(meetings: &[&Meeting]) -> Series {
        let mut delays = BTreeMap::<u64, (u128, u64)>::new();
        for meeting in meetings {
            let (delay, times) = delays.entry(meeting.latest).or_default();
            (*delay, *times) = (*delay + u128::from(meeting.spread()), *times + 1);
        }
        let (&latest, &(_, times_last)) = delays.iter().max_by_key(|&(_, delay)| delay).expect("a group is not empty");
        Series {
            site: meetings[0].site,
            algorithm: meetings[0].algorithm.to_string(),
            count: meetings.len() as u64,
            bytes: meetings.iter().map(|meeting| u128::from(meeting.bytes)).sum(),
            spread: delays.values().map(|(delay, _)| delay).sum(),
            latest,
            times_last,
        }
    }

    /// The meeting of a series whose ranks arrived farthest apart.
    pub fn worst(&self, series: &Series) -> Option<(Key, &Meeting)> {
        let members =
            self.meetings.iter().filter(|(_, each)| each.site == series.site && *each.algorithm == series.algorithm);
        members.map(|(&key, meeting)| (key, meeting)).max_by_key(|&(key, meeting)| (meeting.spread(), Reverse(key)))
    }
}
