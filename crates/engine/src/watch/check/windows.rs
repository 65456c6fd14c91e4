//! Checks one-sided accesses for conflicts. Each origin tells the target, which compares the last few.
//!
//! Two accesses conflict only where nothing can have ordered them: if one origin made both with no flush between them,
//! if they lie between the same fences or in one exposure, or if both follow the same collective and neither origin has
//! learnt anything of other ranks since.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use striate_layout::Layout;
use striate_reduce::Op;
use striate_watch::{Finding, Party, Severity, Site};

use super::Note;
use super::buffers::{first_shared, sorted_runs};
use crate::comm::digest;
use crate::rma::Window;
use crate::watch::call::current;
use crate::watch::findings::report;
use crate::watch::{Operation, is_checking};
use crate::{Result, me, state};

/// How many accesses a target remembers for each window.
const REMEMBERED: usize = 256;

/// What an access does to its bytes.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Effect {
    Put,
    Get,
    /// An accumulate that fetches nothing, with the place of its operation in [`Op::ALL`].
    Combine(u8),
    /// Another atomic update.
    Update,
    /// An atomic read.
    Load,
}

/// The epoch that an access is made in.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Era {
    /// After so many fences.
    Fence(u64),
    /// In the target's exposure with this number, which only the target knows.
    Exposure(u64),
    /// Under a shared lock, and after the collective with this digest.
    Shared(u64),
    /// None that others can be in at the same time for certain.
    Alone,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Access {
    /// A rank of the window.
    pub target: u32,
    pub effect: Effect,
    /// The offset of the layout's origin, or of the first byte, in the target's part.
    pub start: isize,
    pub len: usize,
    pub era: Era,
}

impl Access {
    pub fn operation(&self) -> Operation {
        match self.effect {
            Effect::Put => Operation::Put,
            Effect::Get => Operation::Get,
            _ => Operation::Atomic,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    window: u64,
    rank: u32,
    site: Site,
    access: Access,
    /// How many times the origin had completed its accesses.
    flushes: u64,
    /// Empty for contiguous bytes.
    layout: Vec<u8>,
    /// Whether different atomic operations may meet, as everywhere but in MPI.
    mixes_atomics: bool,
}

struct Logged {
    record: Record,
    layout: Option<Layout>,
    bounds: Range<isize>,
}

#[derive(Default)]
struct Log {
    accesses: VecDeque<Logged>,
    exposures: u64,
}

#[derive(Default)]
pub(super) struct Logs(FxHashMap<u64, Log>);

/// The digest of the last collective, while this process has learnt nothing since; else zero.
static ERA: AtomicU64 = AtomicU64::new(0);
static FLUSHES: AtomicU64 = AtomicU64::new(0);

pub(crate) fn begin_era(context: u64, number: u64) {
    // Only MPI tells of all its calls.
    let is_told = current().1.site.call.starts_with("MPI_") && !state::is_threaded();
    ERA.store(if is_told { digest((context, number)) } else { 0 }, Ordering::Relaxed);
}

pub(crate) fn forget_era() {
    ERA.store(0, Ordering::Relaxed);
}

/// The era of an access under a shared lock.
pub(crate) fn shared_era() -> Era {
    Some(ERA.load(Ordering::Relaxed)).filter(|&era| era != 0).map_or(Era::Alone, Era::Shared)
}

/// Notes that this process's accesses so far are ordered before its next.
#[inline(always)]
pub fn order_accesses() {
    if is_checking() {
        FLUSHES.fetch_add(1, Ordering::Relaxed);
    }
}

/// Notes that this process exposes its part of a window anew, or with `end` never again.
pub(crate) fn turn_page(window: &Window, end: bool) -> Result {
    if is_checking() {
        end.then(super::catch_up).transpose()?;
        let mut state = state::lock();
        let logs = &mut state.checker().logs.0;
        logs.entry(window.comm().context()).or_default().exposures += 1;
        logs.retain(|&context, _| !end || context != window.comm().context());
    }
    Ok(())
}

pub(crate) fn announce(window: &Window, access: Access, layout: Option<&Layout>) -> Result {
    let (peer, site, mut encoded) = (window.comm().group().peer(access.target), current().1.site.clone(), Vec::new());
    layout.inspect(|layout| layout.encode(&mut encoded));
    if !matches!(access.effect, Effect::Put | Effect::Combine(_)) {
        forget_era();
    }
    let (flushes, mixes_atomics) = (FLUSHES.load(Ordering::Relaxed), !site.call.starts_with("MPI_"));
    let record =
        Record { window: window.comm().context(), rank: me().0, site, access, flushes, layout: encoded, mixes_atomics };
    let mut state = state::lock();
    match () {
        () if peer == me() => state.checker().logs.add(record),
        // A target that is busy elsewhere is told no more than its ring holds.
        () if state.takes_notes(peer) && !state.backlog.contains(&peer) => {
            state.send_note(peer, &Note::Access(record))?
        }
        () => {}
    }
    Ok(())
}

impl Logged {
    fn is_unordered_with(&self, other: &Self) -> bool {
        let (one, other) = (&self.record, &other.record);
        let same_era = one.access.era == other.access.era && one.access.era != Era::Alone;
        let unordered = if one.rank == other.rank { one.flushes == other.flushes } else { same_era };
        unordered
            && match (one.access.effect, other.access.effect) {
                (Effect::Get | Effect::Load, Effect::Get | Effect::Load) => false,
                (Effect::Put | Effect::Get, _) | (_, Effect::Put | Effect::Get) => true,
                (Effect::Combine(first), Effect::Combine(second)) => {
                    first != second && one.rank != other.rank && !one.mixes_atomics
                }
                _ => false,
            }
    }

    fn runs(&self) -> Vec<Range<isize>> {
        let len = self.record.access.len;
        self.layout.as_ref().map_or_else(
            || Vec::from_iter(Some(0..len as isize)),
            |layout| sorted_runs(layout, 0..len.min(layout.size())),
        )
    }

    fn party(&self) -> Party {
        let verb = match self.record.access.effect {
            Effect::Put => "writes".into(),
            Effect::Get | Effect::Load => "reads".into(),
            Effect::Combine(op) => format!("accumulates ({:?}) into", Op::ALL[usize::from(op) % Op::ALL.len()]),
            Effect::Update => "updates".into(),
        };
        let (Range { start, end }, len) = (&self.bounds, self.record.access.len);
        let place = if self.layout.is_some() {
            format!("{len} bytes within {start}..{end}")
        } else {
            format!("bytes {start}..{end}")
        };
        Party::new(self.record.rank, &self.record.site, format!("{verb} {place} of rank {}'s window", me().0))
    }
}

impl Logs {
    pub fn add(&mut self, mut record: Record) {
        let log = self.0.entry(record.window).or_default();
        if let Era::Exposure(number) = &mut record.access.era {
            *number = log.exposures;
        }
        let (start, layout) =
            (record.access.start, (!record.layout.is_empty()).then(|| Layout::decode(&record.layout).ok()).flatten());
        let bounds = layout.as_ref().map_or(0..record.access.len as isize, Layout::bounds);
        let new = Logged { bounds: start.wrapping_add(bounds.start)..start.wrapping_add(bounds.end), layout, record };
        let meets = |old: &&Logged| {
            old.bounds.start < new.bounds.end && new.bounds.start < old.bounds.end && old.is_unordered_with(&new)
        };
        let mut runs = None;
        let shared = |old: &Logged| {
            first_shared(
                runs.get_or_insert_with(|| new.runs()),
                &old.runs(),
                old.record.access.start.wrapping_sub(start),
            )
        };
        // Comparing layouts run by run takes time, so a few must do.
        if let Some((old, bytes)) = log.accesses.iter().rev().filter(meets).take(8).find_map({
            let mut shared = shared;
            move |old| Some((old, shared(old)?))
        }) {
            let advice = "Separate them with a fence, a flush or an exclusive lock, or make both accumulates with the same operation.";
            let finding =
                Finding::new(Severity::Error, "conflicting remote accesses", vec![old.party(), new.party()], advice);
            let (first, end) = (start + bytes.start, start + bytes.end);
            report(&finding.because(format_args!("Nothing orders them, and both touch bytes {first}..{end}.")));
        }
        if log.accesses.len() == REMEMBERED {
            log.accesses.pop_front();
        }
        log.accesses.push_back(new);
    }
}
