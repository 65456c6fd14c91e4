//! Keeps the schedules of a communicator's recent calls, so that a repeated call builds and allocates nothing.

use std::sync::Arc;

use striate_schedule::{Algorithm, Blocks, Call, Group, Kind, Neighbours, Refusal, Schedule, build};

use super::choose::{Chooser, SearchId};

/// The calls of one kind that are remembered.
const PER_KIND: usize = 16;

/// A call, with its own copy of the lists that it borrowed.
struct Remembered {
    /// Its lists are empty.
    head: Call<'static>,
    sizes: [Box<[usize]>; 2],
    edges: [Box<[Option<u32>]>; 2],
}

/// The sources or the destinations in a topology.
type Edges<'a> = &'a [Option<u32>];

/// Splits a call into what has a fixed size, and its lists.
#[inline(always)]
fn split<'a>(call: &Call<'a>) -> (Call<'static>, [&'a [usize]; 2], [Edges<'a>; 2]) {
    let parts = |blocks| match blocks {
        Blocks::Same(bytes) => (Blocks::Same(bytes), &[][..]),
        Blocks::Each(sizes) => (Blocks::Same(usize::MAX), sizes),
    };
    let ((send, send_sizes), (recv, recv_sizes)) = (parts(call.send), parts(call.recv));
    let Call { kind, root, in_place, unit, any_order, flags, .. } = *call;
    let neighbours = Neighbours { cartesian: call.neighbours.cartesian, ..Neighbours::default() };
    let head = Call { kind, root, in_place, send, recv, unit, any_order, flags, neighbours };
    (head, [send_sizes, recv_sizes], [call.neighbours.sources, call.neighbours.destinations])
}

impl Remembered {
    fn new(call: &Call) -> Self {
        let (head, sizes, edges) = split(call);
        Self { head, sizes: sizes.map(Into::into), edges: edges.map(Into::into) }
    }

    #[inline(always)]
    fn is(&self, call: &Call) -> bool {
        #[inline(always)]
        fn same<T: PartialEq>(kept: &[Box<[T]>; 2], given: [&[T]; 2]) -> bool {
            kept[0].iter().eq(given[0]) && kept[1].iter().eq(given[1])
        }
        let (head, sizes, edges) = split(call);
        self.head == head && same(&self.sizes, sizes) && same(&self.edges, edges)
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
        self.built.take_if(|built| built.0 != algorithm);
        match &mut self.built {
            Some((_, schedule)) => Ok(schedule),
            empty => Ok(&empty.insert((algorithm, Arc::new(build(call, group, algorithm)?))).1),
        }
    }
}

#[derive(Default)]
pub(super) struct Cache([Vec<Entry>; Kind::ALL.len()]);

impl Cache {
    /// The entry for a call. Each hit moves an entry one place towards the front, and a miss replaces the last.
    #[inline(always)]
    pub fn entry(&mut self, call: &Call, group: &Group, chooser: &mut Chooser) -> Result<&mut Entry, Refusal> {
        let entries = &mut self.0[call.kind as usize];
        match entries.iter().position(|entry| entry.call.is(call)) {
            Some(0) => Ok(&mut entries[0]),
            Some(place) => {
                entries.swap(place - 1, place);
                Ok(&mut entries[place - 1])
            }
            None => add(entries, call, group, chooser),
        }
    }
}

#[inline(never)]
fn add<'a>(
    entries: &'a mut Vec<Entry>,
    call: &Call,
    group: &Group,
    chooser: &mut Chooser,
) -> Result<&'a mut Entry, Refusal> {
    call.check(group)?;
    entries.truncate(PER_KIND - 1);
    let place = entries.len();
    entries.push(Entry { call: Remembered::new(call), search: chooser.search(call, group), built: None });
    Ok(&mut entries[place])
}
