//! Makes communicators from others. Each function is collective over those that its description names.
//!
//! Communicators that one call makes for disjoint groups share a context, since no message passes between them.

mod agreement;
mod channel;

use self::agreement::{Agreement, Side};
pub(crate) use self::agreement::{Swap, unpack};
use self::channel::{Channel, Scope};
use crate::comm::{derived_context, digest};
use crate::topology::{Adjacency, Edge};
use crate::{Comm, Group, PeerId, Result, jobs, me};

fn members_channel(comm: &Comm) -> Channel {
    Channel::of_members(&comm.route)
}

/// An agreement of all of `comm`, in which each group's rank 0 leads and says the `words`.
fn agree_among(comm: &Comm, words: impl FnOnce() -> Result<Vec<u64>>) -> Result<Agreement> {
    let (channel, partner) = (&members_channel(comm), comm.remote_group().map(|remote| remote.peer(0)));
    let swap: Swap = &mut |words| channel.exchange(partner, words, partner);
    Side { channel, group: comm.group(), leader: 0, swap: partner.and(Some(swap)) }.agree(words)
}

/// The communicator of these groups, unless this process is outside the first or the second is empty.
fn if_member(context: u64, group: Group, remote: Option<Group>) -> Option<Comm> {
    let belongs = group.contains(me()) && remote.as_ref().is_none_or(|remote| remote.size() > 0);
    belongs.then(|| Comm::new(context, group, remote))
}

/// A communicator with the groups of `comm`, made by all its members.
pub fn duplicate(comm: &Comm) -> Result<Comm> {
    let context = agree_among(comm, || Ok(Vec::new()))?.context;
    Ok(Comm::new(context, comm.group().clone(), comm.remote_group().cloned()))
}

/// Like [`duplicate`], but waits for no one. All members pass the same `serial`, and never one twice for `comm`.
pub fn duplicate_at_once(comm: &Comm, serial: u64) -> Comm {
    let context = derived_context((comm.context(), serial));
    Comm::new(context, comm.group().clone(), comm.remote_group().cloned())
}

/// The communicator of the members of `comm` that give the same `color`, ordered by `key` and then by rank.
///
/// All members call it. There is none for no color, or for one that the other group of an intercommunicator lacks.
pub fn split(comm: &Comm, color: Option<u32>, key: i32) -> Result<Option<Comm>> {
    let word = u64::from(color.unwrap_or(u32::MAX)) << 32 | u64::from(key as u32);
    let words = members_channel(comm).gather(comm.group(), 0, vec![word])?;
    let Agreement { context, local, remote } = agree_among(comm, || Ok(words))?;
    let Some(color) = color else { return Ok(None) };
    let select = |group: &Group, words: &[u64]| {
        let mut ranks: Vec<u32> =
            (0..group.size()).filter(|&rank| words[rank as usize] >> 32 == color.into()).collect();
        ranks.sort_by_key(|&rank| words[rank as usize] as i32);
        group.include(ranks)
    };
    Ok(if_member(context, select(comm.group(), &local), comm.remote_group().map(|group| select(group, &remote))))
}

/// Like [`split`], with a color for each host among those that `take_part`.
pub fn split_by_host(comm: &Comm, take_part: bool, key: i32) -> Result<Option<Comm>> {
    let near = !jobs::has_far(comm.group()) && !comm.remote_group().is_some_and(jobs::has_far);
    let words = members_channel(comm).gather(comm.group(), 0, vec![near.into(), jobs::own_segment()])?;
    let Agreement { local, remote, .. } = agree_among(comm, || Ok(words))?;
    let members = || local.as_chunks().0.iter().chain(remote.as_chunks().0);
    // Jobs that meet through the network share no memory, even on one host.
    let mut hosts: Vec<u64> = members().map(|&[_, segment]| segment).collect();
    hosts.sort_unstable();
    let all_near = members().all(|&[near, _]| near == 1);
    let color = if all_near { 0 } else { hosts.partition_point(|&other| other < jobs::own_segment()) as u32 };
    split(comm, take_part.then_some(color), key)
}

/// The communicator of `group`, a part of the local group of `comm`, for those in it. All members of `comm` call it.
///
/// Members of an intracommunicator may give different groups, if these are disjoint.
pub fn create(comm: &Comm, group: &Group) -> Result<Option<Comm>> {
    let inter = comm.remote_group().is_some();
    let agreed = agree_among(comm, || if inter { jobs::describe(group, false) } else { Ok(Vec::new()) })?;
    Ok(if_member(agreed.context, group.clone(), inter.then(|| jobs::recognise(&agreed.remote, None)).transpose()?))
}

fn create_over(channel: &Channel, group: &Group) -> Result<Option<Comm>> {
    let agreed = group
        .contains(me())
        .then(|| Side { channel, group, leader: 0, swap: None }.agree(|| Ok(Vec::new())))
        .transpose()?;
    Ok(agreed.map(|agreed| Comm::new(agreed.context, group.clone(), None)))
}

/// Like [`create`], but only the members of `group` call it. Concurrent calls differ in `tag`.
pub fn create_for_group(comm: &Comm, group: &Group, tag: u32) -> Result<Option<Comm>> {
    comm.check_open()?;
    create_over(&Channel::new(Scope::Subgroup, comm.context(), tag, group), group)
}

/// A channel that belongs to no communicator: no communicator's context is odd.
fn named_channel(scope: Scope, name: &[u8], group: &Group) -> Channel {
    Channel::new(scope, digest(name) >> 2 | 1, 0, group)
}

/// Like [`create_for_group`], with no parent. Concurrent calls differ in `name`.
pub fn create_named(group: &Group, name: &[u8]) -> Result<Option<Comm>> {
    create_over(&named_channel(Scope::Subgroup, name, group), group)
}

/// This process, and the leader of another group.
fn leaders(partner: Option<PeerId>) -> Group {
    Group::range(me(), 1).union(&partner.into_iter().collect())
}

fn connect_over(channel: &Channel, group: &Group, leader: u32, partner: Option<(&Channel, PeerId)>) -> Result<Comm> {
    let swap: Swap =
        &mut |words| partner.map_or(Ok(Vec::new()), |(bridge, peer)| bridge.exchange(Some(peer), words, Some(peer)));
    Side { channel, group, leader, swap: Some(swap) }.connect(false)
}

/// Like [`connect`], with a group of any jobs, whose leader this one's reaches by `swap`.
pub(crate) fn connect_by(local: &Comm, leader: u32, swap: Swap) -> Result<Comm> {
    jobs::sweep()?;
    Side { channel: &members_channel(local), group: local.group(), leader, swap: Some(swap) }.connect(true)
}

/// The intercommunicator between `local` and another group, made by the members of both.
///
/// Rank `leader` of `local` gives a communicator and the other leader's rank in it; other ranks give `None`.
pub fn connect(local: &Comm, leader: u32, bridge: Option<(&Comm, u32)>, tag: u32) -> Result<Comm> {
    let bridge = bridge.map(|(comm, rank)| {
        let partner = comm.partners().peer(rank);
        (Channel::new(Scope::Leaders, comm.context(), tag, &leaders(Some(partner))), partner)
    });
    connect_over(
        &members_channel(local),
        local.group(),
        leader,
        bridge.as_ref().map(|(channel, peer)| (channel, *peer)),
    )
}

/// Like [`connect`], with no parent. Only the leader needs to know the `partner` that leads the other group.
pub fn connect_named(group: &Group, leader: u32, partner: Option<PeerId>, name: &[u8]) -> Result<Comm> {
    let bridge = named_channel(Scope::Leaders, name, &leaders(partner));
    connect_over(&named_channel(Scope::Subgroup, name, group), group, leader, partner.map(|peer| (&bridge, peer)))
}

/// The intracommunicator of both groups of `comm`, made by all. A group that alone says `high` comes last.
///
/// # Panics
/// If `comm` is not an intercommunicator.
pub fn merge(comm: &Comm, high: bool) -> Result<Comm> {
    let (local, remote) = (comm.group(), comm.remote_group().expect("only an intercommunicator is merged"));
    let name = jobs::name(me());
    let agreed = agree_among(comm, || Ok(vec![high.into(), name.job, name.rank.into()]))?;
    let all = if agreed.local < agreed.remote { local.union(remote) } else { remote.union(local) };
    Ok(Comm::new(agreed.context, all, None))
}

/// Gives rank 0 of an intracommunicator the letters of all members, and the others none.
pub(crate) fn gather_letters(comm: &Comm, letter: &[u8]) -> Result<Vec<Vec<u8>>> {
    let word = |bytes: &[u8]| bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
    let words = [letter.len() as u64].into_iter().chain(letter.chunks(8).map(word)).collect();
    let mut all = members_channel(comm).gather(comm.group(), 0, words)?.into_iter().filter(|_| comm.rank() == 0);
    let next = || {
        let len = all.next()? as usize;
        Some(all.by_ref().take(len.div_ceil(8)).flat_map(u64::to_le_bytes).take(len).collect())
    };
    Ok(std::iter::from_fn(next).collect())
}

/// Tells both ends of each edge of a graph about it. All members call it, each with any edges and their sources.
pub fn distribute_edges(comm: &Comm, edges: impl Iterator<Item = (u32, Edge)>) -> Result<Adjacency> {
    let records =
        edges.flat_map(|(source, Edge { rank, weight })| [[source, rank, weight, 0], [rank, source, weight, 1]]);
    let records = records.map(|record| record.map(u64::from)).collect();
    let mut own = Adjacency::default();
    for [_, other, weight, ends_here] in members_channel(comm).route(comm.group(), records)? {
        let list = if ends_here == 1 { &mut own.sources } else { &mut own.destinations };
        list.push(Edge { rank: other as u32, weight: weight as u32 });
    }
    Ok(own)
}
