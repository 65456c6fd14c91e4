//! The messages with which ranks agree on a new communicator, kept apart from all others.

use crate::comm::{Route, digest};
use crate::p2p::{self, Key};
use crate::request::Heir;
use crate::state::{self, State};
use crate::{Buffer, Error, Group, Mode, PeerId, Result, jobs, me};

/// Who takes part in an agreement. It makes the top bits of the channel's context, which no communicator's has.
#[derive(Clone, Copy)]
pub enum Scope {
    /// Every member of the parent, in the order of its collectives.
    Members = 1,
    /// Some members of the parent, told apart by a tag.
    Subgroup = 2,
    /// The leaders of two groups, told apart by a tag.
    Leaders = 3,
}

/// Carries lists of words between any peers, in order.
pub struct Channel {
    context: u64,
    tag: u32,
    /// Those whose death ends its use. The context here is one that is closed then, so that no later agreement takes
    /// a message that a failed one has left.
    members: Route,
}

impl Channel {
    /// The channel of all members of a communicator, which fails with its collectives.
    pub fn of_members(route: &Route) -> Self {
        let members = Route { context: route.context + 1, ..route.clone() };
        Self { context: (Scope::Members as u64) << 62 | route.context, tag: 0, members }
    }

    /// A channel for a `group` alone, which belongs to the communicator with `context`.
    pub fn new(scope: Scope, context: u64, tag: u32, group: &Group) -> Self {
        let context = (scope as u64) << 62 | context;
        // The groups before and after a death may use one tag.
        let mut names: Vec<_> = group.peers().map(jobs::name).map(|name| (name.job, name.rank)).collect();
        names.sort_unstable();
        let tag = (digest((tag, names)) >> 33) as u32;
        let members = Route { context: context ^ u64::from(tag) << 30, rank: 0, group: group.clone(), remote: None };
        Self { context, tag, members }
    }

    /// Fails if the channel is closed, or closes it for an error or since it would wait for a group with a dead member.
    fn review(&self, state: &mut State, failed: Option<&Error>, awaited: Option<Key>) -> Result {
        let is_blocked = |state: &mut State| awaited.is_some_and(|key| !state.has_message(key));
        state.review_collective((self.members.context, &self.members), failed, is_blocked)?.map_or(Ok(()), Err)
    }

    pub fn check_open(&self) -> Result {
        self.review(&mut state::lock(), None, None)
    }

    /// It names the sender itself and not its rank, so that overlapping groups never mistake each other's messages.
    fn envelope(&self, sender: PeerId) -> Key {
        let name = jobs::name(sender);
        Key { context: self.context ^ name.job >> 2, source: name.rank, tag: self.tag }
    }

    /// Sends to one peer and receives from one, either or both.
    pub fn exchange(&self, to: Option<PeerId>, words: &[u64], from: Option<PeerId>) -> Result<Vec<u64>> {
        // SAFETY: the send is waited for below, whatever becomes of the receive.
        let (out, key) = (unsafe { Buffer::bytes(words.as_ptr().cast(), size_of_val(words)) }, self.envelope(me()));
        self.check_open()?;
        let send = to.map(|peer| state::lock().send(peer, key, &out, Mode::Standard, 0, Heir::Caller)).transpose()?;
        let received = from.map_or(Ok(Vec::new()), |peer| self.receive(peer));
        // The living need not suffer because the dead did not get their copy.
        send.and_then(|send| send.finish().err()).filter(|error| !error.is_failure()).map_or(received, Err)
    }

    fn receive(&self, from: PeerId) -> Result<Vec<u64>> {
        self.take(from).or_else(|error| self.review(&mut state::lock(), Some(&error), None).and(Err(error)))
    }

    fn take(&self, from: PeerId) -> Result<Vec<u64>> {
        let key = self.envelope(from);
        let (message, status) = p2p::claim(key, from, |state| self.review(state, None, Some(key)).err())?;
        let mut words = vec![0; status.bytes / size_of::<u64>()];
        // SAFETY: the words are unused until the receive has been waited for.
        let into = unsafe { Buffer::bytes(words.as_mut_ptr().cast(), size_of_val(&words[..])) };
        message.receive(into)?.wait()?.into_result().map(|_| words)
    }

    /// Gives every member of `group` the words of its rank `root`.
    pub fn broadcast(&self, group: &Group, root: u32, mut words: Vec<u64>) -> Result<Vec<u64>> {
        let (parent, children) = binomial_tree(group, root);
        if let Some(parent) = parent {
            words = self.receive(parent)?;
        }
        children.into_iter().rev().try_for_each(|child| self.exchange(Some(child), &words, None).map(drop))?;
        Ok(words)
    }

    /// Gives rank `root` of `group` the words of all members, in order of rank from itself on.
    pub fn gather(&self, group: &Group, root: u32, mut words: Vec<u64>) -> Result<Vec<u64>> {
        let (parent, children) = binomial_tree(group, root);
        for child in children {
            words.extend(self.receive(child)?);
        }
        self.exchange(parent, &words, None).map(|_| words)
    }

    /// Takes each record to the rank of `group` that its first word names, in a logarithmic number of hops.
    pub fn route<const N: usize>(&self, group: &Group, mut records: Vec<[u64; N]>) -> Result<Vec<[u64; N]>> {
        let (rank, size) = (u64::from(own_rank(group)), u64::from(group.size()));
        let ahead = |by: u64| Some(group.peer(((rank + by) % size) as u32));
        for hop in (0..).map(|bit| 1 << bit).take_while(|&hop| hop < size) {
            let leaving: Vec<_> =
                records.extract_if(.., |record| ((record[0] + size - rank) % size) & hop != 0).collect();
            records.extend(self.exchange(ahead(hop), leaving.as_flattened(), ahead(size - hop))?.as_chunks().0);
        }
        Ok(records)
    }
}

fn own_rank(group: &Group) -> u32 {
    group.rank_of(me()).expect("only members take part in an agreement")
}

/// This process's parent and its children, nearest first.
fn binomial_tree(group: &Group, root: u32) -> (Option<PeerId>, Vec<PeerId>) {
    let size = group.size();
    let place = (own_rank(group) + size - root) % size;
    let peer = |place: u32| group.peer((place + root) % size);
    let children = (0..place.trailing_zeros()).map(|bit| place + (1 << bit)).take_while(|&child| child < size);
    ((place > 0).then(|| peer(place & (place - 1))), children.map(peer).collect())
}
