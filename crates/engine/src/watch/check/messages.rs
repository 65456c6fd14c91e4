//! Checks messages: their types, their buffers, and whether a program counts on their being buffered.
//!
//! A label with the sender's call and types goes before each message. A standard send is held back until its receiver
//! says that it has matched it, as if it were synchronous, although its data travels as usual.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use striate_watch::{Data, Finding, Party, Severity, Site, count};

use super::buffers::{InFlight, checksum, take_off};
use super::{LONGEST_HOLD, Note};
use crate::coll::Collective;
use crate::p2p::Key;
use crate::request::{Heir, Request};
use crate::state::State;
use crate::watch::call::{Known, current, data_of, symbols};
use crate::watch::describe::envelope;
use crate::watch::findings::report;
use crate::{Buffer, Error, Mode, PeerId, Phase, RequestId, Result, me};

/// Only so many bytes of a receive's buffer are watched: programs name more room than they have.
const WATCHED_ROOM: usize = 2048;

/// The call that has described a transfer.
pub(crate) struct Origin {
    known: &'static Known,
    data: Data,
}

impl Origin {
    pub fn new(buffer: &Buffer) -> Arc<Self> {
        Arc::new(Self { known: current().1, data: data_of(buffer, buffer.len(), true) })
    }

    pub fn party(&self, does: impl Into<String>) -> Party {
        Party::new(me().0, &self.known.site, does)
    }
}

/// What a sender says of its next message.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Label {
    pub site: Site,
    pub data: Data,
    /// What to send back once the message is matched, if the sender waits for that.
    ticket: Option<u64>,
}

/// A send that waits to be matched.
struct Hold {
    peer: PeerId,
    key: Key,
    ticket: u64,
    /// All its data has left, so nothing else keeps it from being complete.
    is_sent: bool,
}

/// A buffer that must stay as it is, and the sum of so many of its bytes.
struct Sealed {
    buffer: Buffer,
    len: usize,
    sum: u64,
}

impl Sealed {
    fn new(buffer: &Buffer, len: usize) -> Self {
        Self { buffer: buffer.clone(), len, sum: checksum(buffer, len) }
    }
}

/// What the checker keeps with a request, until the program has completed or freed it.
pub(crate) struct Probe {
    pub origin: Arc<Origin>,
    /// The request's own, in whose place it has [`Heir::Checker`].
    pub heir: Heir,
    receives: bool,
    hold: Option<Hold>,
    sealed: Vec<Sealed>,
    _in_flight: Option<InFlight>,
}

impl Probe {
    /// The receiver and the envelope of a send that is complete but for being held back.
    pub fn held_send(&self) -> Option<(u32, Key)> {
        self.hold.as_ref().filter(|hold| hold.is_sent).map(|hold| (hold.peer.0, hold.key))
    }

    /// Looks whether the buffers are as they were.
    pub fn verify(&self) {
        if self.sealed.iter().any(|Sealed { buffer, len, sum }| checksum(buffer, *len) != *sum) {
            let Origin { data, .. } = &*self.origin;
            let does = match (self.receives, data.bytes) {
                (true, _) => format!("receives {data} into a buffer that is written to before the request is complete"),
                (false, 0) => "reads a buffer that changes before the request is complete".into(),
                (false, _) => format!("sends {data} from a buffer that changes before the request is complete"),
            };
            let advice =
                "Leave the buffer alone until MPI_Wait or MPI_Test has completed the request, or use another buffer.";
            report(&Finding::new(Severity::Error, "buffer changed in flight", vec![self.origin.party(does)], advice));
        }
    }
}

#[derive(Default)]
pub(super) struct Messages {
    /// The labels whose messages are yet to come, and their senders.
    expected: FxHashMap<Key, (PeerId, Label)>,
    /// Those of messages that wait for a receive.
    kept: FxHashMap<u32, (PeerId, Label)>,
    /// The one that is about to be matched, if it is among those.
    matching: Option<Option<(PeerId, Label)>>,
    tickets: u64,
    /// By their tickets, the requests that are held back, and since when.
    held: BTreeMap<u64, (u32, Instant)>,
    /// The deadlocks that sends have been let out of.
    suspicions: FxHashMap<u64, Finding>,
}

impl Messages {
    pub fn expect(&mut self, key: Key, from: PeerId, label: Label) {
        self.expected.insert(key, (from, label));
    }

    pub fn label_of(&self, arrival: u32) -> Option<Label> {
        self.kept.get(&arrival).map(|(_, label)| label.clone())
    }
}

fn enter(buffer: &Buffer, origin: &Arc<Origin>, receives: bool) -> Option<InFlight> {
    let (in_flight, clash) = (!buffer.is_empty()).then(|| take_off(buffer, origin, receives))?;
    if let Some((other, other_receives, bytes)) = clash {
        let verb = |receives, data: &Data| {
            if receives { format!("receives {data} into") } else { format!("sends {data} from") }
        };
        let parties = vec![
            origin.party(format!("{} a buffer that is in use", verb(receives, &origin.data))),
            other.party(format!("{} it, and is still pending", verb(other_receives, &other.data))),
        ];
        let title = if receives && other_receives {
            "pending receives share a buffer"
        } else {
            "a pending send and receive share a buffer"
        };
        let advice = "Give each a buffer of its own, or complete the first before the second starts.";
        let finding = Finding::new(Severity::Error, title, parties, advice);
        report(&finding.because(format_args!("They overlap in at least {}.", count(bytes as u64, "byte"))));
    }
    Some(in_flight)
}

impl State {
    fn attach_probe(&mut self, index: u32, origin: Arc<Origin>, buffer: &Buffer, receives: bool) -> &mut Probe {
        let (request, _in_flight) = (&mut self.requests[index], enter(buffer, &origin, receives));
        let len = if receives { WATCHED_ROOM } else { usize::MAX };
        let sealed = Vec::from_iter(origin.known.is_nonblocking.then(|| Sealed::new(buffer, len)));
        let heir = std::mem::replace(&mut request.heir, Heir::Checker);
        request.probe.insert(Box::new(Probe { origin, heir, receives, hold: None, sealed, _in_flight }))
    }

    /// Checks a send that is about to start.
    pub fn probe_send(
        &mut self,
        send: u32,
        peer: PeerId,
        (key, buffer): (Key, &Buffer),
        mode: Mode,
        origin: Arc<Origin>,
    ) -> Result {
        let is_held =
            mode == Mode::Standard && self.takes_notes(peer) && !origin.known.is_excused.load(Ordering::Relaxed);
        let messages = &mut self.checker().messages;
        messages.tickets += 1;
        let ticket = is_held.then_some(messages.tickets);
        messages.held.extend(ticket.map(|ticket| (ticket, (send, Instant::now()))));
        let label = Label { site: origin.known.site.clone(), data: origin.data.clone(), ticket };
        self.attach_probe(send, origin, buffer, false).hold =
            ticket.map(|ticket| Hold { peer, key, ticket, is_sent: false });
        if self.takes_notes(peer) { self.send_note(peer, &Note::Label(key, label)) } else { Ok(()) }
    }

    /// Checks a receive, whose buffer is set, that is about to start.
    pub fn probe_receive(&mut self, receive: u32, origin: Arc<Origin>) {
        self.attach_probe(receive, origin, &self.requests[receive].buffer.clone(), true);
    }

    /// Checks a nonblocking collective that has started.
    pub fn probe_collective(&mut self, id: RequestId, origin: Arc<Origin>, collective: &Collective) {
        let Some(index) = self.requests.find(id) else { return };
        let sealed = collective.send.iter().map(|buffer| Sealed::new(buffer, usize::MAX)).collect();
        let probe = Probe { origin, heir: Heir::Caller, receives: false, hold: None, sealed, _in_flight: None };
        self.requests[index].probe = Some(Box::new(probe));
    }

    /// Moves a message's label along with it into the unexpected queue.
    #[cold]
    pub fn keep_label(&mut self, key: Key, arrival: u32) {
        let messages = &mut self.checker().messages;
        match messages.expected.remove(&key) {
            Some(label) => messages.kept.insert(arrival, label),
            None => messages.kept.remove(&arrival),
        };
    }

    /// Says that the next match is that of a message from the unexpected queue.
    #[cold]
    pub fn recall_label(&mut self, arrival: u32) {
        let messages = &mut self.checker().messages;
        messages.matching = Some(messages.kept.remove(&arrival));
    }

    /// Checks a receive whose buffer the engine has not written yet.
    #[cold]
    pub fn check_untouched(&mut self, receive: u32) {
        self.requests[receive].probe.iter().for_each(|probe| probe.verify());
    }

    /// Checks a receive that has just been matched, and whose buffer is yet to be written.
    #[cold]
    pub fn check_match(&mut self, receive: u32, key: Key) {
        let messages = &mut self.checker().messages;
        let label = messages.matching.take().unwrap_or_else(|| messages.expected.remove(&key));
        self.check_untouched(receive);
        let request = &mut self.requests[receive];
        let Some((peer, Label { site, data: sent, ticket })) = label else { return };
        if let Some(Probe { origin, .. }) = request.probe.as_deref() {
            let room = &origin.data;
            if let Some(difference) = sent.signature.compare(&room.signature, sent.bytes.min(room.bytes)) {
                let parties = vec![
                    Party::new(peer.0, &site, format!("sends {sent} to {}", envelope(key, Some(me().0)))),
                    origin.party(format!("receives it as {room}")),
                ];
                let severity = if difference.is_harmless { Severity::Warning } else { Severity::Error };
                let advice = "Use the same basic types, in the same order, on both sides.";
                report(&Finding::new(severity, "the types of a message differ", parties, advice).because(difference));
            }
            if let Some(error) = &mut request.error {
                let (rank, to) = (peer.0, origin.known.words());
                let from = site.describe(&mut symbols());
                let both = format_args!("{error}: rank {rank} sends {sent} in {from}, and {to} has room for {room}");
                *error = Error::new(error.kind(), both);
            }
        }
        if let Some(Err(fault)) = ticket.map(|ticket| self.send_note(peer, &Note::Matched(ticket))) {
            self.fault = Some(fault);
        }
    }

    /// Is told of a request that would now be complete, and says whether it may be.
    #[cold]
    pub fn may_complete(&mut self, index: u32) -> bool {
        let request = &mut self.requests[index];
        let probe = request.probe.as_mut().expect("the checker is the heir only of requests with a probe");
        if let Some(hold) = probe.hold.as_mut().filter(|_| !request.status.cancelled) {
            hold.is_sent = true;
            return false;
        }
        if probe.receives && probe.origin.known.is_nonblocking {
            probe.sealed = vec![Sealed::new(&request.buffer, WATCHED_ROOM.min(request.status.bytes))];
        }
        request.heir = probe.heir;
        self.release_send(index, false, None);
        true
    }

    /// Stops holding a request back, if it is. With `excuse`, its call site is not held back again.
    pub fn release_send(&mut self, send: u32, excuse: bool, suspicion: Option<Finding>) {
        let Some(probe) = &mut self.requests[send].probe else { return };
        let Some(Hold { ticket, is_sent, .. }) = probe.hold.take() else { return };
        probe.origin.known.is_excused.fetch_or(excuse, Ordering::Relaxed);
        let messages = &mut self.checker().messages;
        messages.held.remove(&ticket);
        messages.suspicions.extend(suspicion.map(|finding| (ticket, finding)));
        if is_sent {
            self.complete(send);
        }
    }

    /// Stops checking a request that the program has freed, or has been told is complete.
    #[cold]
    pub fn drop_probe(&mut self, index: u32) {
        let Request { probe, phase, .. } = &self.requests[index];
        probe.iter().filter(|probe| !probe.receives || *phase == Phase::Done).for_each(|probe| probe.verify());
        self.release_send(index, false, None);
        let request = &mut self.requests[index];
        if let Some(probe) = request.probe.take().filter(|_| request.heir == Heir::Checker) {
            request.heir = probe.heir;
        }
    }

    pub(super) fn on_matched(&mut self, ticket: u64) {
        let messages = &mut self.checker().messages;
        messages.suspicions.remove(&ticket).inspect(report);
        if let Some(&(send, _)) = messages.held.get(&ticket) {
            self.release_send(send, false, None);
        }
    }

    pub(super) fn release_overdue_sends(&mut self) -> bool {
        let held = self.checker().messages.held.values();
        let overdue: Vec<_> =
            held.take_while(|(_, since)| since.elapsed() > LONGEST_HOLD).map(|&(send, _)| send).collect();
        let any = overdue.iter().any(|&send| self.requests[send].phase == Phase::Pending);
        overdue.into_iter().for_each(|send| self.release_send(send, true, None));
        any
    }
}
