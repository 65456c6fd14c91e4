//! Tells of operations: in verbose lines, in counts and in the trace.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use striate_layout::Layout;
use striate_schedule::{Algorithm, Schedule, Step};
use striate_shm::Guarded;
use striate_trace::{Identity, Place, Recorder, Transfer, now};

use super::call::{Known, current};
use super::{COUNTS, SPEAKS, TRACES, has};
use crate::coll::Collective;
use crate::host::host;
use crate::settings::say;
use crate::{Buffer, Comm, Error, ErrorKind, PeerId, Result};

/// A kind of operation that is counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// A message that is sent.
    Send,
    /// A receive that is posted. Its bytes are those that it has room for.
    Receive,
    /// A write to a window.
    Put,
    /// A read of a window.
    Get,
    /// An accumulate or another atomic update.
    Atomic,
    /// A collective. Its bytes are those of this rank's buffers.
    Collective,
}

static TOTALS: [[AtomicU64; 2]; 6] = [const { [const { AtomicU64::new(0) }; 2] }; 6];
/// A mutex would wait for the stores of the message that has just been sent.
static RECORDER: Guarded<Option<Recorder>> = Guarded::new(None);

/// How many operations of a kind, and how many bytes, there have been while verbose lines or counting were on.
pub fn counts(operation: Operation) -> (u64, u64) {
    let [times, bytes] = &TOTALS[operation as usize];
    (times.load(Ordering::Relaxed), bytes.load(Ordering::Relaxed))
}

fn count(operation: Operation, bytes: usize) {
    if has(SPEAKS | COUNTS) {
        let [times, total] = &TOTALS[operation as usize];
        times.fetch_add(1, Ordering::Relaxed);
        total.fetch_add(bytes as u64, Ordering::Relaxed);
    }
}

#[inline(always)]
fn record(write: impl FnOnce(&mut Recorder)) {
    if has(TRACES) {
        RECORDER.lock().as_mut().map(write);
    }
}

pub(super) fn start_trace(folder: &Path) -> Result {
    let (host, name) = (host(), std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default());
    let who = Identity { job: host.segment.id(), rank: host.job.rank, size: host.job.size, host: name.trim().into() };
    let refusal = |cause| Error::new(ErrorKind::Startup, format_args!("cannot write a trace in {folder:?}: {cause}"));
    *RECORDER.lock() = Some(Recorder::create(folder, &who).map_err(refusal)?);
    Ok(())
}

pub(super) fn end_trace() {
    *RECORDER.lock() = None;
}

pub(super) fn declare(known: &Known) {
    let place = match &known.site.place {
        striate_watch::Place::Code(module, offset) => Place::Code { module, offset: *offset },
        striate_watch::Place::Source(file, line) => Place::Source { file, line: *line },
        striate_watch::Place::Unknown => Place::Unknown,
    };
    record(|recorder| recorder.site(known.id, &known.site.call, place));
}

#[inline(always)]
pub(super) fn enter(thread: u32, site: &Known) {
    record(|recorder| recorder.enter(thread, site.id, now()));
}

#[inline(always)]
pub(super) fn leave(thread: u32, waited: u64, instructions: Option<u64>) {
    record(|recorder| recorder.leave(thread, now(), waited, instructions));
}

fn speak(site: &Known, what: std::fmt::Arguments) {
    say(format_args!("rank {}: {}: {what}", host().job.rank, site.words()));
}

pub(super) fn shape(layout: Option<&Layout>) -> String {
    layout.map_or_else(|| "contiguous".into(), Layout::summary)
}

/// Tells of a transfer to or from one peer, or any. `how` gives the rest of its verbose line.
#[inline(always)]
pub(super) fn transfer(operation: Operation, peer: Option<PeerId>, bytes: usize, how: impl FnOnce() -> String) {
    let (kind, verb) = match operation {
        Operation::Send => (Transfer::Send, "send to"),
        Operation::Receive => (Transfer::Receive, "receive from"),
        Operation::Put => (Transfer::Put, "put to"),
        Operation::Get => (Transfer::Get, "get from"),
        Operation::Atomic | Operation::Collective => (Transfer::Atomic, "atomic at"),
    };
    count(operation, bytes);
    if has(TRACES) {
        let (thread, rank) = (current().0, peer.map(|peer| peer.0).filter(|&rank| rank < host().job.size));
        record(|recorder| recorder.transfer(thread, kind, rank, bytes as u64));
    }
    if has(SPEAKS) {
        let peer = peer.map_or("any rank".into(), |peer| format!("rank {}", peer.0));
        speak(current().1, format_args!("{verb} {peer}, {bytes} bytes, {}", how()));
    }
}

/// Tells of the collective with this number among its communicator's.
pub(super) fn collective(comm: &Comm, number: u64, collective: &Collective, algorithm: Algorithm, schedule: &Schedule) {
    let sides = [collective.send, collective.recv];
    let bytes = sides.iter().map(|side| side.iter().map(Buffer::len).sum()).max().unwrap_or(0);
    let ((thread, site), size) = (current(), host().job.size);
    count(Operation::Collective, bytes);
    record(|recorder| {
        // Communicators that one call has split off share a context.
        let first = comm.remote_group().into_iter().chain([comm.group()]).map(|group| group.peer(0).0).min();
        let context = comm.context() ^ u64::from(first.unwrap_or(0)) << 32;
        recorder.collective(thread, context, number, algorithm.name(), bytes as u64);
        for step in &schedule.steps {
            if let Step::Send { to, from } = *step
                && let (PeerId(peer), _) = comm.route.resolve(to)
                && peer < size
            {
                recorder.traffic(peer, 1, from.len as u64);
            }
        }
    });
    if has(SPEAKS) {
        let (kind, ranks) = (collective.call.kind, comm.size());
        let layout = shape(sides.into_iter().flatten().find_map(Buffer::layout));
        speak(
            site,
            format_args!("{kind} among {ranks} ranks, {bytes} bytes, layout: {layout}, algorithm: {algorithm}"),
        );
    }
}
