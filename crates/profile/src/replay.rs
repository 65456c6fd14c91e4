//! Puts a rank's records together again as calls and as data that went between ranks.

use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use striate_trace::{Ending, Origin, Record, Transfer};

use crate::folder::Trace;
use crate::sites::Sites;

#[derive(Default)]
pub struct Call {
    pub site: usize,
    pub thread: u32,
    /// Whether another call of the thread is around it.
    pub is_nested: bool,
    pub entered: i64,
    /// Never before `entered`.
    pub left: i64,
    /// Never more than the call took.
    pub waited: u64,
    pub instructions: Option<u64>,
    pub bytes: u64,
    /// The first transfer, and how many there were.
    pub transfer: Option<(Transfer, Option<u32>)>,
    pub transfers: u64,
    pub collectives: Vec<Collective>,
}

pub struct Collective {
    pub context: u64,
    pub sequence: u64,
    pub algorithm: Rc<str>,
    pub bytes: u64,
}

/// Data that went from one index to another.
pub struct Flow {
    pub layer: Layer,
    pub from: u64,
    pub to: u64,
    pub messages: u64,
    pub bytes: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Layer {
    Messages,
    Collectives,
    Windows,
}

pub enum Event<'a> {
    /// A call has returned.
    Call(&'a Call),
    Flow(Flow),
}

/// How a trace ends.
pub struct Life {
    /// From its first time to its last.
    pub span: Range<i64>,
    pub ending: Ending,
    /// The calls that a rank which did not finish was in, by thread and the outermost first.
    pub open: Vec<Call>,
    /// The site of the last call that returned.
    pub last: Option<usize>,
}

impl Call {
    pub fn time(&self) -> u64 {
        self.left.abs_diff(self.entered)
    }
}

/// Reads a trace through. `number` gives each site the number that calls then carry.
pub fn replay(trace: &Trace, mut number: impl FnMut(String, Origin) -> usize, mut visit: impl FnMut(Event)) -> Life {
    let began = trace.time(trace.header.began);
    let mut life = Life { span: began..began, ending: Ending::Damaged(0), open: Vec::new(), last: None };
    let Ok(mut reader) = trace.open() else { return life };
    let (mut sites, mut threads) = (FxHashMap::default(), FxHashMap::<u32, Vec<Call>>::default());
    let mut time = |at| {
        let at = trace.time(at);
        life.span = life.span.start.min(at)..life.span.end.max(at);
        at
    };
    life.ending = loop {
        match reader.read() {
            Err(ending) => break ending,
            Ok(Record::Site { id, call, origin }) => drop(sites.insert(id, number(call, origin))),
            Ok(Record::Enter { thread, site, at }) => {
                let (open, at) = (threads.entry(thread).or_default(), time(at));
                let site = sites.get(&site).copied().unwrap_or(Sites::UNKNOWN);
                open.push(Call { site, thread, is_nested: !open.is_empty(), entered: at, left: at, ..Call::default() });
            }
            Ok(Record::Leave { thread, at, waited, instructions }) => {
                let Some(mut call) = threads.get_mut(&thread).and_then(Vec::pop) else { continue };
                call.left = time(at).max(call.entered);
                (call.waited, call.instructions) = (waited.min(call.time()), instructions);
                life.last = Some(call.site);
                visit(Event::Call(&call));
            }
            Ok(Record::Transfer { thread, kind, peer, bytes }) => {
                if let Some(call) = threads.get_mut(&thread).and_then(|open| open.last_mut()) {
                    (call.bytes, call.transfers) = (call.bytes.saturating_add(bytes), call.transfers + 1);
                    call.transfer.get_or_insert((kind, peer));
                }
                let Some(peer) = peer.and_then(|peer| trace.index_of(peer)) else { continue };
                let (layer, from, to) = match kind {
                    // Its sender has counted it.
                    Transfer::Receive => continue,
                    Transfer::Send => (Layer::Messages, trace.index, peer),
                    Transfer::Put | Transfer::Atomic => (Layer::Windows, trace.index, peer),
                    Transfer::Get => (Layer::Windows, peer, trace.index),
                };
                visit(Event::Flow(Flow { layer, from, to, messages: 1, bytes }));
            }
            Ok(Record::Collective { thread, context, sequence, algorithm, bytes }) => {
                if let Some(call) = threads.get_mut(&thread).and_then(|open| open.last_mut()) {
                    call.bytes = call.bytes.saturating_add(bytes);
                    call.collectives.push(Collective { context, sequence, algorithm, bytes });
                }
            }
            Ok(Record::Traffic { peer, messages, bytes }) => {
                if let Some(to) = trace.index_of(peer) {
                    visit(Event::Flow(Flow { layer: Layer::Collectives, from: trace.index, to, messages, bytes }));
                }
            }
        }
    };
    match life.ending {
        Ending::Closed(at) => {
            // The call that ends the library closes the trace from inside.
            let end = time(at);
            for call in threads.values_mut().flatten() {
                call.left = end.max(call.entered);
                visit(Event::Call(call));
            }
        }
        Ending::Stopped(at, _) => drop(time(at)),
        Ending::Unfinished => life.open = threads.into_values().flatten().collect(),
        Ending::Damaged(_) => {}
    }
    life.open.sort_by_key(|call| call.thread);
    life
}
