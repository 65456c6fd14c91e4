//! Prints the checker's findings, each once, and sums them up when the job ends.
//!
//! A finding is printed at once, since the mistake may soon crash the program. Like ones are only counted.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use serde::{Deserialize, Serialize};
use striate_watch::{Finding, Party, RankList, Severity, count};

use super::call::symbols;
use crate::host::host;
use crate::mutex::hold;
use crate::settings::say;
use crate::{Comm, Result, construct};

/// A finding, and all like it.
#[derive(Serialize, Deserialize)]
struct Tally {
    finding: Finding,
    times: u64,
    /// The ranks of its first party, in all of them.
    ranks: Vec<u32>,
    /// It waits for the end of the job, when all like it can be shown together.
    is_deferred: bool,
}

static TALLIES: Mutex<BTreeMap<u64, Tally>> = Mutex::new(BTreeMap::new());
static FAILED: AtomicBool = AtomicBool::new(false);

/// The status that this process must exit with, if the checker has found an error.
pub(crate) fn exit_status() -> Option<u8> {
    FAILED.load(Ordering::Relaxed).then_some(1)
}

pub(super) fn print(finding: &Finding) {
    // Nothing can be done about a closed standard error.
    let _ = std::io::stderr().write_all(finding.report(&mut symbols()).as_bytes());
}

pub(super) fn end_job(finding: &Finding) -> ! {
    print(finding);
    crate::abort(1, "the job cannot go on after the error above")
}

fn add(tallies: &mut BTreeMap<u64, Tally>, new: Tally) -> bool {
    match tallies.entry(new.finding.key()) {
        std::collections::btree_map::Entry::Vacant(place) => {
            place.insert(new);
            return true;
        }
        std::collections::btree_map::Entry::Occupied(mut place) => {
            let tally = place.get_mut();
            tally.times += new.times;
            tally.ranks.extend(new.ranks);
            tally.ranks.sort_unstable();
            tally.ranks.dedup();
        }
    }
    false
}

fn tally(finding: &Finding, is_deferred: bool) -> bool {
    let ranks = finding.parties.first().map(|party| party.ranks.clone()).unwrap_or_default();
    FAILED.fetch_or(finding.severity != Severity::Warning, Ordering::Relaxed);
    add(&mut hold(&TALLIES), Tally { finding: finding.clone(), times: 1, ranks, is_deferred })
}

/// Prints a finding, unless this host has printed one like it.
#[cold]
pub(super) fn report(finding: &Finding) {
    let is_first = tally(finding, false) && host().segment.claims().claim(finding.key());
    match finding.severity {
        Severity::Fatal if is_first => end_job(finding),
        // The first is ending the job, and this process must not cut it short.
        Severity::Fatal => {
            std::thread::sleep(std::time::Duration::from_secs(5));
            end_job(finding)
        }
        _ if is_first => print(finding),
        _ => {}
    }
}

/// Keeps a finding for [`sum_up`].
pub(super) fn defer(finding: &Finding) {
    tally(finding, true);
}

/// Has rank 0 print what has been deferred, and how often the rest arose. All ranks call it.
pub(super) fn sum_up(job: &Comm) -> Result {
    let own: Vec<_> = std::mem::take(&mut *hold(&TALLIES)).into_values().collect();
    let mut all = BTreeMap::new();
    for letter in construct::gather_letters(job, &postcard::to_stdvec(&own).unwrap_or_default())? {
        postcard::from_bytes::<Vec<_>>(&letter).into_iter().flatten().for_each(|tally| _ = add(&mut all, tally));
    }
    let mut all: Vec<_> = all.into_values().collect();
    all.sort_by_key(|tally| {
        (tally.is_deferred, tally.finding.severity == Severity::Warning, tally.ranks.first().copied())
    });
    for Tally { finding, times, ranks, is_deferred } in &mut all {
        match finding.parties.first_mut() {
            Some(Party { ranks: shown, .. }) if *is_deferred => {
                let (first, more) = (std::mem::replace(shown, ranks.clone()), *times > 1);
                finding.details.extend(
                    more.then(|| format!("That happens {times} times; the values are those of {}.", RankList(&first))),
                );
                print(finding);
            }
            Some(Party { site: Some(site), .. }) if *times > 1 => {
                say(format_args!(
                    "the report on {} stands for {times} like it, on {}",
                    site.describe(&mut symbols()),
                    RankList(ranks)
                ));
            }
            _ => {}
        }
    }
    let errors = all.iter().filter(|tally| tally.finding.severity != Severity::Warning).count() as u64;
    if errors > 0 {
        FAILED.store(true, Ordering::Relaxed);
        say(format_args!("the checker found {}", count(errors, "error")));
    }
    Ok(())
}
