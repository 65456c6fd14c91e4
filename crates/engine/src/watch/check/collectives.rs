//! Checks collectives: each member sends its arguments to the first, which compares them when it has all.
//!
//! A blocking call waits for the verdict. So a mistake is reported before it can do harm, and a program that counts on
//! a collective not to synchronise shows as a deadlock.

use std::sync::atomic::Ordering;
use std::time::Instant;

use rustc_hash::FxHashMap;
use striate_reduce::Op;
use striate_watch::Finding;
use striate_watch::meeting::{self, Blocks, Entry, Flow};

use super::{LONGEST_HOLD, Note};
use crate::coll::{self, Collective, Kind, Reduction, Root};
use crate::comm::ENGINE;
use crate::state::{self, State};
use crate::watch::call::{Known, current, data_of};
use crate::watch::findings::report;
use crate::watch::{Awaited, awaits, is_checking};
use crate::{Buffer, Comm, PeerId, Result, jobs, me, wait};

/// How a collective is called.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    Blocking,
    Nonblocking,
    Persistent,
}

/// A communicator's context, and the number of a collective on it.
type Meeting = (u64, u64);

/// A member's entry, and whether it waits for the verdict.
type Seat = (Entry, bool);

#[derive(Default)]
pub(super) struct Meetings {
    /// Those that this process judges: the members so far, and how many are missing.
    open: FxHashMap<Meeting, (Vec<Option<Seat>>, usize)>,
    /// Those whose verdicts threads here wait for.
    awaited: FxHashMap<Meeting, (&'static Known, Instant)>,
    /// The deadlocks that such threads have been let out of.
    suspicions: FxHashMap<Meeting, Finding>,
}

impl Meetings {
    pub fn on_verdict(&mut self, meeting: Meeting) {
        self.awaited.remove(&meeting);
        self.suspicions.remove(&meeting).inspect(report);
    }

    pub fn release(&mut self, context: u64, suspicion: Option<Finding>) {
        for (meeting, (site, _)) in self.awaited.extract_if(|meeting, _| meeting.0 == context) {
            site.is_excused.store(true, Ordering::Relaxed);
            self.suspicions.extend(suspicion.clone().map(|finding| (meeting, finding)));
        }
    }

    pub fn release_overdue(&mut self) -> bool {
        self.awaited.extract_if(|_, (_, since)| since.elapsed() > LONGEST_HOLD).count() > 0
    }
}

fn blocks(buffers: &[Buffer], sizes: coll::Blocks) -> Blocks {
    match (buffers, sizes) {
        ([], _) => Blocks::None,
        ([first, ..], coll::Blocks::Same(bytes)) => Blocks::Same(data_of(first, bytes, false)),
        (_, coll::Blocks::Each(sizes)) => {
            let each = sizes.iter().zip(buffers.iter().chain(std::iter::repeat(&buffers[0])));
            Blocks::Each(each.map(|(&bytes, buffer)| data_of(buffer, bytes, false)).collect())
        }
    }
}

fn reduction_name(reduction: &Reduction) -> String {
    let Reduction::Kernel(kernel) = reduction else { return "a user-defined operation".into() };
    let name = format!("{:?}", kernel.op()).replace("Logical", "L").replace("Bit", "B");
    format!("MPI_{}", if kernel.op() == Op::NoOp { "NO_OP".into() } else { name.to_uppercase() })
}

fn entry(comm: &Comm, Collective { call, send, recv, reduction, .. }: &Collective, form: Form) -> Entry {
    let (kind, either) = (call.kind, if send.is_empty() { *recv } else { *send });
    let (mut sent, received) = (blocks(send, call.send), blocks(recv, call.recv));
    let flow = match kind {
        _ if comm.remote_group().is_some() => Flow::None,
        Kind::Barrier => Flow::None,
        Kind::Gather | Kind::Gatherv => Flow::ToRoot,
        Kind::Scatter | Kind::Scatterv => Flow::FromRoot,
        Kind::Allgather | Kind::Allgatherv | Kind::Alltoall | Kind::Alltoallv => Flow::All,
        Kind::NeighbourAllgather | Kind::NeighbourAlltoall => Flow::Neighbours,
        _ => Flow::Alike,
    };
    match kind {
        Kind::Bcast | Kind::ReduceScatter => sent = blocks(either, call.recv),
        _ if flow == Flow::Alike => sent = blocks(either, call.send),
        Kind::Allgatherv if call.in_place => {
            sent = received.get(comm.rank() as usize).cloned().map_or(Blocks::None, Blocks::Same)
        }
        _ if flow == Flow::All && call.in_place => sent = received.clone(),
        _ => {}
    }
    Entry {
        rank: me().0,
        site: current().1.site.clone(),
        operation: format!("a {} {kind}", ["blocking", "nonblocking", "persistent"][form as usize]),
        flow,
        root: if let (Root::Rank(root), true) = (call.root, kind.is_rooted() && flow != Flow::None) {
            Some(root)
        } else {
            None
        },
        reduction: reduction.map(reduction_name),
        sides: [sent, if flow == Flow::Alike { Blocks::None } else { received }],
        neighbours: [call.neighbours.destinations.into(), call.neighbours.sources.into()],
    }
}

/// Has a member's call compared with the others', and if it is blocking waits for that.
pub(crate) fn enter(comm: &Comm, number: u64, collective: &Collective, form: Form) -> Result {
    let (local, remote) = (comm.group(), comm.remote_group());
    let members = local.size() + remote.map_or(0, crate::Group::size);
    if !is_checking()
        || members == 1
        || comm.context() == ENGINE
        || remote.into_iter().chain([local]).any(jobs::leaves_own)
    {
        return Ok(());
    }
    let (judge, place) = match remote.filter(|remote| remote.peer(0) < local.peer(0)) {
        Some(remote) => (remote.peer(0), remote.size() + comm.rank()),
        None => (local.peer(0), comm.rank()),
    };
    let (meeting, site, entry) = ((comm.context(), number), current().1, entry(comm, collective, form));
    let waits = form == Form::Blocking && !site.is_excused.load(Ordering::Relaxed);
    {
        let mut state = state::lock();
        state.checker().meetings.awaited.extend(waits.then(|| (meeting, (site, Instant::now()))));
        match judge == me() {
            true => state.on_entry(meeting, (place, members), waits, entry)?,
            false => state.send_note(judge, &Note::Entry { meeting, place, members, waits, entry })?,
        }
    }
    wait::wait_for(
        || "the other ranks".into(),
        |state| {
            awaits(Awaited::Verdict(meeting.0));
            // The collective itself reports what has kept the verdict from coming.
            if state.lapsed_member(&comm.route).is_some() || state.closure(meeting.0 + 1).is_some() {
                state.checker().meetings.awaited.remove(&meeting);
            }
            (!state.checker().meetings.awaited.contains_key(&meeting)).then_some(())
        },
    )
}

impl State {
    pub(super) fn on_entry(
        &mut self,
        meeting: Meeting,
        (place, members): (u32, u32),
        waits: bool,
        entry: Entry,
    ) -> Result {
        let open = &mut self.checker().meetings.open;
        let (entries, missing) =
            open.entry(meeting).or_insert_with(|| (vec![None; members as usize], members as usize));
        *missing -=
            entries.get_mut(place as usize).map_or(0, |seat| usize::from(seat.replace((entry, waits)).is_none()));
        let Some((entries, _)) = (*missing == 0).then(|| open.remove(&meeting)).flatten() else { return Ok(()) };
        let (entries, waiting): (Vec<_>, Vec<_>) = entries.into_iter().flatten().unzip();
        meeting::judge(&entries).inspect(report);
        for (entry, _) in entries.iter().zip(waiting).filter(|&(_, waits)| waits) {
            match PeerId(entry.rank) {
                peer if peer == me() => self.checker().meetings.on_verdict(meeting),
                peer => self.send_note(peer, &Note::Verdict(meeting))?,
            }
        }
        Ok(())
    }
}
