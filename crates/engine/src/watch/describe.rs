//! Works out what a sleeping thread waits for.
//!
//! A wait is a closure, so it cannot be asked. But while a thread is under inquiry, whatever its closure finds pending
//! is written down.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU32, Ordering};

use striate_watch::wait::{Envelope, Need, Wait};

use crate::p2p::Key;
use crate::request::{Heir, Recipe, Request, Role};
use crate::roster::{self, among};
use crate::state::State;

/// A list in a report has no more entries.
const MOST: usize = 4;
/// With more helpers than this, any rank may be one.
const MOST_HELPERS: usize = 256;

/// Something that a wait has found missing.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Awaited {
    Request(u32),
    Message(Key),
    /// The checker's verdict on a collective with this context.
    Verdict(u64),
}

static INQUIRIES: AtomicU32 = AtomicU32::new(0);

thread_local! {
    static NOTED: RefCell<std::mem::ManuallyDrop<Option<Vec<Awaited>>>> = const { RefCell::new(std::mem::ManuallyDrop::new(None)) };
}

/// Tells an inquiry, if there is one, that this thread still needs something.
#[inline(always)]
pub(crate) fn awaits(what: Awaited) {
    #[cold]
    fn note(what: Awaited) {
        NOTED.with_borrow_mut(|noted| noted.as_mut().map(|noted| noted.push(what)));
    }
    if INQUIRIES.load(Ordering::Relaxed) > 0 {
        note(what);
    }
}

/// Lasts for one round of a wait on this thread.
pub(super) struct Inquiry(());

impl Inquiry {
    pub fn open() -> Self {
        INQUIRIES.fetch_add(1, Ordering::Relaxed);
        NOTED.with_borrow_mut(|noted| **noted = Some(Vec::new()));
        Self(())
    }

    pub fn close(self) -> Vec<Awaited> {
        NOTED.with_borrow_mut(|noted| noted.take()).unwrap_or_default()
    }
}

impl Drop for Inquiry {
    fn drop(&mut self) {
        NOTED.with_borrow_mut(|noted| **noted = None);
        INQUIRIES.fetch_sub(1, Ordering::Relaxed);
    }
}

fn is_collective(key: Key) -> bool {
    key.context % 2 == 1 || key.context >> 62 != 0
}

/// The rank of the job that a pattern names, if that can be told.
fn source(key: Key) -> Option<u32> {
    let route = roster::find(key.context).filter(|_| key.source != Key::ANY && key.context >> 62 == 0)?;
    let ranks = route.group.size() + route.remote.as_ref().map_or(0, crate::Group::size);
    (key.source < ranks).then(|| route.resolve(key.source).0.0)
}

pub(super) fn envelope(key: Key, peer: Option<u32>) -> Envelope {
    Envelope { peer, tag: Some(key.tag).filter(|&tag| tag != Key::ANY), among: among(key.context) }
}

fn message(key: Key) -> Need {
    match source(key) {
        _ if is_collective(key) => Need::Collective(among(key.context)),
        None if key.source != Key::ANY => Need::Other(format!("a message {key} on a communicator that has been freed")),
        peer => Need::Message(envelope(key, peer)),
    }
}

impl Request {
    /// The receiver and the envelope of a send that waits to be matched.
    fn unmatched_send(&self) -> Option<(u32, Key)> {
        match self.role {
            Role::Send(peer) => Some((peer.0, self.key)),
            _ => self.probe.as_ref()?.held_send(),
        }
    }

    fn need(&self) -> Option<Need> {
        match (self.unmatched_send(), self.recipe.as_deref()) {
            (Some((_, key)), _) if is_collective(key) => Some(Need::Collective(among(key.context))),
            (Some((peer, key)), _) => Some(Need::Receiver(envelope(key, Some(peer)))),
            (_, Some(Recipe::Partitioned(_))) => Some(Need::Other("the partitions of a message".into())),
            _ if self.role == Role::Posted => Some(message(self.key)),
            _ if self.role == Role::External => {
                Some(Need::Other("a request that the program itself must complete".into()))
            }
            _ => None,
        }
    }

    fn parent(&self) -> Option<u32> {
        match self.probe.as_ref().filter(|_| self.heir == Heir::Checker).map_or(self.heir, |probe| probe.heir) {
            Heir::Parent(parent) | Heir::StatusTo(parent) | Heir::Partitioned(parent) => Some(parent),
            _ => None,
        }
    }
}

impl State {
    /// The pending requests that the `awaited` ones are, or consist of.
    pub(super) fn awaited_requests(&self, awaited: &[Awaited]) -> Vec<u32> {
        let indices =
            awaited.iter().filter_map(|each| if let Awaited::Request(index) = each { Some(*index) } else { None });
        let indices: rustc_hash::FxHashSet<u32> = indices.collect();
        let is_awaited = |&(index, request): &(u32, &Request)| match request.parent() {
            Some(parent) if indices.contains(&parent) => !matches!(request.heir, Heir::Partitioned(_)),
            _ => indices.contains(&index),
        };
        self.requests.pending().filter(is_awaited).map(|(index, _)| index).collect()
    }

    /// The ranks that could end a wait for these requests, or move anything on that this process does for others.
    fn helpers(&self, awaited: &[Awaited], requests: &[u32]) -> Option<Vec<u32>> {
        let mut helpers = Vec::new();
        for each in awaited {
            match *each {
                Awaited::Request(_) => {}
                Awaited::Message(key) => helpers.push(source(key)?),
                Awaited::Verdict(context) => {
                    let route = roster::find(context)?;
                    helpers.extend(
                        route.remote.iter().chain([&route.group]).flat_map(crate::Group::peers).map(|peer| peer.0),
                    );
                }
            }
        }
        let parents: rustc_hash::FxHashSet<_> =
            self.requests.pending().filter_map(|(_, request)| request.parent()).collect();
        for (index, request) in self.requests.pending().filter(|(index, _)| !parents.contains(index)) {
            if requests.binary_search(&index).is_ok() || request.parent().is_some() || request.heir == Heir::Task {
                let posted = || source(request.key).filter(|_| request.role == Role::Posted);
                helpers.push(request.unmatched_send().map(|(peer, _)| peer).or_else(posted)?);
            }
        }
        helpers.sort_unstable();
        helpers.dedup();
        Some(helpers).filter(|helpers| (1..=MOST_HELPERS).contains(&helpers.len()) && !awaited.is_empty())
    }

    /// All but the stack and the doubts of a wait that has found these things missing, or else has these `words`.
    pub(super) fn describe_wait(&mut self, awaited: &[Awaited], words: String) -> Wait {
        let requests = self.awaited_requests(awaited);
        let others = awaited.iter().filter_map(|each| match *each {
            Awaited::Request(_) => None,
            Awaited::Message(key) => Some(message(key)),
            Awaited::Verdict(context) => Some(Need::Collective(among(context))),
        });
        let distinct = |all: &mut dyn Iterator<Item = Need>| {
            let mut needs: Vec<_> = all.take(4 * MOST).collect();
            needs.dedup();
            needs.into_iter().take(MOST).collect::<Vec<_>>()
        };
        let mut needs = distinct(&mut requests.iter().filter_map(|&index| self.requests[index].need()).chain(others));
        let rest = self
            .requests
            .pending()
            .filter(|(index, request)| requests.binary_search(index).is_err() && request.parent().is_none());
        let mut pending = distinct(&mut rest.filter_map(|(_, request)| request.need()));
        // A request with several parts needs all of them, and only a wait for any request has alternatives.
        if awaited.len() == 1 && needs.len() > 1 {
            pending.splice(0..0, needs.split_off(1));
        }
        let is_held = requests
            .iter()
            .any(|&index| self.requests[index].probe.as_ref().is_some_and(|probe| probe.held_send().is_some()))
            || matches!(awaited, [Awaited::Verdict(_)]);
        let unmatched = self.unmatched().filter(|&(_, key, _)| !is_collective(key)).take(2 * MOST);
        Wait {
            unmatched: unmatched.map(|(_, key, peer)| envelope(key, Some(peer.0))).collect(),
            helpers: self.helpers(awaited, &requests),
            needs: if needs.is_empty() { vec![Need::Other(words)] } else { needs },
            pending,
            is_held,
            ..Wait::default()
        }
    }
}
