//! Keeps the schedules of a communicator's recent calls, so that a repeated call builds and allocates nothing.

use std::sync::Arc;

use striate_schedule::{Algorithm, Blocks, Call, Group, Kind, Neighbours, Refusal, Root, Schedule, build};

use super::choose::{Chooser, SearchId};

/// The calls of one kind that are remembered.
const PER_KIND: usize = 16;

/// A call, with its own copy of the lists that it borrowed.
struct Remembered {
    head: [u64; 4],
    lists: Option<Box<Lists>>,
}

struct Lists {
    sizes: [Box<[usize]>; 2],
    edges: [Box<[Option<u32>]>; 2],
}

/// The bit of the first word of a [`head`] that says that the call has lists.
const HAS_LISTS: u64 = 1;

/// All of a call but its kind and its lists, in words that compare quickly.
#[inline(always)]
fn head(call: &Call) -> [u64; 4] {
    let Call { kind: _, root, in_place, send, recv, unit, any_order, flags, neighbours } = *call;
    let [send, recv] =
        [send, recv].map(|blocks| if let Blocks::Same(bytes) = blocks { bytes as u64 } else { u64::MAX });
    let has_lists = send.max(recv) == u64::MAX || neighbours.sources.len() + neighbours.destinations.len() > 0;
    let root = match root {
        Root::Rank(rank) => u64::from(rank) + 2,
        Root::Here => 1,
        Root::Beside => 0,
    };
    let marks = u64::from(has_lists) | u64::from(in_place) << 1 | u64::from(any_order) << 2;
    let marks = marks | u64::from(neighbours.cartesian) << 3 | (flags.entry as u64) << 8 | (flags.exit as u64) << 16;
    [root << 24 | marks, send, recv, unit as u64]
}

fn sizes<'a>(call: &Call<'a>) -> [&'a [usize]; 2] {
    [call.send, call.recv].map(|blocks| if let Blocks::Each(sizes) = blocks { sizes } else { &[] })
}

impl Lists {
    fn new(call: &Call) -> Self {
        let Neighbours { sources, destinations, .. } = call.neighbours;
        Self { sizes: sizes(call).map(Into::into), edges: [sources.into(), destinations.into()] }
    }

    #[inline(never)]
    fn are_those_of(&self, call: &Call) -> bool {
        let Neighbours { sources, destinations, .. } = call.neighbours;
        self.sizes.each_ref().map(|list| &**list) == sizes(call)
            && self.edges.each_ref().map(|list| &**list) == [sources, destinations]
    }
}

impl Remembered {
    fn new(call: &Call) -> Self {
        Self { head: head(call), lists: (head(call)[0] & HAS_LISTS != 0).then(|| Box::new(Lists::new(call))) }
    }

    #[inline(always)]
    fn is(&self, head: &[u64; 4], call: &Call) -> bool {
        let differences = (0..4).fold(0, |bits, word| bits | (self.head[word] ^ head[word]));
        differences == 0 && self.lists.as_ref().is_none_or(|lists| lists.are_those_of(call))
    }
}

/// What is known about one call.
pub(super) struct Entry {
    call: Remembered,
    pub search: SearchId,
    /// The schedule that it last ran.
    built: Option<(Algorithm, Arc<Schedule>)>,
}

impl Entry {
    #[inline(always)]
    pub fn schedule(&mut self, call: &Call, group: &Group, algorithm: Algorithm) -> Result<&Arc<Schedule>, Refusal> {
        if self.built.as_ref().is_none_or(|built| built.0 != algorithm) {
            self.rebuild(call, group, algorithm)?;
        }
        Ok(&self.built.as_ref().expect("the schedule was just built").1)
    }

    #[inline(never)]
    fn rebuild(&mut self, call: &Call, group: &Group, algorithm: Algorithm) -> Result<(), Refusal> {
        self.built = Some((algorithm, Arc::new(build(call, group, algorithm)?)));
        Ok(())
    }
}

#[derive(Default)]
pub(super) struct Cache([Vec<Entry>; Kind::ALL.len()]);

impl Cache {
    /// The entry for a call. Each hit moves an entry one place towards the front, and a miss replaces the last.
    #[inline(always)]
    pub fn entry(&mut self, call: &Call, group: &Group, chooser: &mut Chooser) -> Result<&mut Entry, Refusal> {
        let (entries, head) = (&mut self.0[call.kind as usize], head(call));
        if entries.first().is_some_and(|entry| entry.call.is(&head, call)) {
            return Ok(&mut entries[0]);
        }
        find_or_add(entries, call, group, chooser)
    }
}

#[inline(never)]
fn find_or_add<'a>(
    entries: &'a mut Vec<Entry>,
    call: &Call,
    group: &Group,
    chooser: &mut Chooser,
) -> Result<&'a mut Entry, Refusal> {
    let head = head(call);
    if let Some(before) = entries.iter().skip(1).position(|entry| entry.call.is(&head, call)) {
        entries.swap(before, before + 1);
        return Ok(&mut entries[before]);
    }
    call.check(group)?;
    entries.truncate(PER_KIND - 1);
    let place = entries.len();
    entries.push(Entry { call: Remembered::new(call), search: chooser.search(call, group), built: None });
    Ok(&mut entries[place])
}
