//! The checker. What ranks must compare, they send each other as notes among their messages.

mod buffers;
pub(crate) mod collectives;
pub(crate) mod messages;
pub(super) mod objects;
pub(crate) mod windows;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use striate_watch::meeting::Entry;
use striate_watch::{Finding, Party, Severity};

use self::collectives::Meetings;
use self::messages::{Label, Messages};
use self::windows::{Logs, Record};
use super::describe::{Awaited, envelope};
use super::{findings, is_checking};
use crate::p2p::{Key, Packet};
use crate::state::{self, State};
use crate::{Comm, PeerId, Result, me, network, wait};

/// A call that the checker has held back for so long goes on, since its partner may be polling for what follows it.
const LONGEST_HOLD: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(crate) struct Checker {
    messages: Messages,
    meetings: Meetings,
    logs: Logs,
    /// The pieces so far of each peer's next note.
    arriving: rustc_hash::FxHashMap<PeerId, Vec<u8>>,
}

#[derive(Serialize, Deserialize)]
enum Note {
    /// Of the next message with this envelope.
    Label(Key, Label),
    /// The send with this ticket has been matched.
    Matched(u64),
    /// A member's part in the collective with this context and number, for the member that judges it.
    Entry {
        meeting: (u64, u64),
        place: u32,
        members: u32,
        waits: bool,
        entry: Entry,
    },
    /// All members have made that call.
    Verdict((u64, u64)),
    Access(Record),
}

impl State {
    fn checker(&mut self) -> &mut Checker {
        self.checker.as_mut().expect("only the checker sends notes and makes probes")
    }

    /// Whether a peer takes notes. A rank of another job may not be checked.
    fn takes_notes(&self, peer: PeerId) -> bool {
        peer.0 < self.host.job.size
    }

    fn send_note(&mut self, peer: PeerId, note: &Note) -> Result {
        self.send_in_pieces(peer, &postcard::to_stdvec(note).unwrap_or_default(), |last| Packet::Note { last })
    }

    /// Acts on the packet `Note`.
    pub fn on_note(&mut self, peer: PeerId, last: bool, piece: &[u8]) -> Result {
        let Some(checker) = &mut self.checker else { return Ok(()) };
        if !last {
            checker.arriving.entry(peer).or_default().extend_from_slice(piece);
            return Ok(());
        }
        let whole = checker.arriving.remove(&peer).map(|earlier| [&earlier, piece].concat());
        match postcard::from_bytes(whole.as_deref().unwrap_or(piece)) {
            Ok(Note::Label(key, label)) => checker.messages.expect(key, peer, label),
            Ok(Note::Matched(ticket)) => self.on_matched(ticket),
            Ok(Note::Entry { meeting, place, members, waits, entry }) => {
                return self.on_entry(meeting, (place, members), waits, entry);
            }
            Ok(Note::Verdict(meeting)) => checker.meetings.on_verdict(meeting),
            Ok(Note::Access(record)) => checker.logs.add(record),
            Err(_) => {}
        }
        Ok(())
    }

    /// Lets a wait go on that is held back. The finding is reported if what it waited for then happens after all.
    pub(super) fn let_go(&mut self, awaited: &[Awaited], finding: Option<Finding>) {
        self.awaited_requests(awaited).into_iter().for_each(|send| self.release_send(send, true, finding.clone()));
        if let [Awaited::Verdict(context)] = *awaited {
            self.checker().meetings.release(context, finding);
        }
        self.wake_threads();
    }

    /// Lets all go on that has been held back for too long, and says whether there was any.
    #[cold]
    pub(crate) fn let_go_overdue(&mut self) -> bool {
        let any = self.checker.is_some() && self.release_overdue_sends() | self.checker().meetings.release_overdue();
        self.wake_threads();
        any
    }

    fn defer_leaks(&mut self) {
        for (_, request) in self.requests.held_by_caller() {
            findings::defer(&match (&request.probe, request.recipe.as_ref().and_then(|recipe| recipe.checked())) {
                (Some(probe), _) => {
                    let party = probe.origin.party("starts a request that is never completed");
                    let advice = "Complete it with MPI_Wait or MPI_Test before MPI_Finalize.";
                    Finding::new(Severity::Error, "leaked request", vec![party], advice)
                }
                (_, Some(origin)) => {
                    let party = origin.party("makes a persistent request that is never freed");
                    Finding::new(
                        Severity::Warning,
                        "leaked persistent request",
                        vec![party],
                        "Free it with MPI_Request_free.",
                    )
                }
                _ => continue,
            });
        }
        for (arrival, key, peer) in self.unmatched().collect::<Vec<_>>() {
            let Some(Label { site, data, .. }) = self.checker().messages.label_of(arrival) else { continue };
            let does = format!("sends {data} to {}, which never receives it", envelope(key, Some(me().0)));
            let advice = "Receive the message before MPI_Finalize, or do not send it; check its destination and tag.";
            findings::defer(&Finding::new(
                Severity::Error,
                "unreceived message",
                vec![Party::new(peer.0, &site, does)],
                advice,
            ));
        }
    }
}

/// Takes in the notes that were sent before a barrier.
pub(crate) fn catch_up() -> Result {
    if network::get().is_some() {
        // Frames from others than the barrier's partners may be a little behind.
        let since = std::time::Instant::now();
        wait::outside(None, &|| Ok(()), || (since.elapsed().as_millis() > 20).then_some(()))?;
    }
    let mut state = state::lock();
    // Notes are among the first cells of each ring, whatever its writer has gone on to.
    for _ in 0..1024 {
        state.inbox.review_all();
        if !state.poll() {
            break;
        }
    }
    state.wake_threads();
    Ok(())
}

/// Reports what the program has left behind. All ranks call it, after the barrier that ends the job.
pub(crate) fn finish(job: &Comm) -> Result {
    if !is_checking() {
        return Ok(());
    }
    wait::wait_for(|| "notes to leave".into(), |state| (!state.owes_messages()).then_some(()))?;
    job.barrier()?;
    catch_up()?;
    state::lock().defer_leaks();
    objects::defer_leaks();
    findings::sum_up(job)
}
