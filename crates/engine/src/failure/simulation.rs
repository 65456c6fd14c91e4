//! Runs the engines of several ranks in one thread, in a seeded order, with a death at each step in turn.
//!
//! A step is one cell from one ring, one operation of a rank's program, or one piece of news. The program exchanges
//! messages of every protocol, agrees, shrinks, and sends once more among the survivors. The dead may have had their last
//! cells lost, as on a network.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::mem::ManuallyDrop;
use std::sync::atomic::Ordering;
use std::time::Instant;

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use striate_shm::{Channel, Inbox, Mailbox, Name, Segment};

use super::agree::Urn;
use super::consensus::Ballot;
use crate::comm::Route;
use crate::host::Host;
use crate::p2p::{self, Key};
use crate::request::{Heir, Partner};
use crate::roster::Listing;
use crate::state::State;
use crate::{Buffer, Group, Mode, PeerId, Phase, RequestId};

const CONTEXT: u64 = 1000;
/// Inline, eager, eager in pieces, and by rendezvous.
const LENGTHS: [usize; 5] = [0, 8, 1000, 7000, 40_000];

thread_local!(static SEGMENT: Cell<Option<&'static Segment>> = const { Cell::new(None) });

fn directory(writer: Name) -> (u32, &'static Mailbox) {
    (writer.rank, SEGMENT.get().expect("a simulation is running").mailbox(writer.rank))
}

#[derive(Clone, Copy, Debug)]
struct Letter {
    context: u64,
    from: u32,
    to: u32,
    tag: u32,
    len: usize,
    mode: Mode,
    /// How its receive names it.
    pattern: (u32, u32),
}

fn contents(tag: u32, len: usize) -> Vec<u8> {
    let mut bytes = vec![tag as u8 + 1; len];
    bytes.iter_mut().step_by(509).zip(0..).for_each(|(byte, at): (_, u32)| *byte ^= (at as u8) << 5);
    bytes
}

/// A send or a receive in flight.
struct Transfer {
    request: u32,
    letter: Letter,
    receives: bool,
    bytes: Vec<u8>,
}

struct Rank {
    state: State,
    /// The transfers that are yet to start, last first.
    script: Vec<(Letter, bool)>,
    transfers: Vec<Transfer>,
    /// The buffers of sends that are over, which have been spoilt.
    spent: Vec<Vec<u8>>,
    agreement: Option<(u32, Urn)>,
    decisions: Vec<Ballot>,
    /// The deaths that it has yet to hear of.
    unheard: Vec<u32>,
    is_dead: bool,
}

struct World {
    random: TestRng,
    ranks: Vec<Rank>,
    route: Route,
    /// A receive from any source fails for any death, and its sender then needs a revocation.
    revokes: bool,
    any_death: bool,
}

impl World {
    fn below(&mut self, end: usize) -> usize {
        self.random.next_u32() as usize % end
    }

    fn write_scripts(&mut self) {
        let size = self.ranks.len();
        for tag in 0..3 * size as u32 {
            let [from, to] = [(); 2].map(|()| self.below(size) as u32);
            let mode = if self.below(4) == 0 { Mode::Synchronous } else { Mode::Standard };
            let patterns = [(from, tag), (from, Key::ANY), (Key::ANY, tag)];
            let pattern = patterns[self.below(if self.revokes { 3 } else { 2 })];
            let letter =
                Letter { context: CONTEXT, from, to, tag, len: LENGTHS[self.below(LENGTHS.len())], mode, pattern };
            self.ranks[from as usize].script.insert(0, (letter, false));
            self.ranks[to as usize].script.insert(0, (letter, true));
        }
    }

    fn kill(&mut self, victim: usize) {
        if !std::mem::replace(&mut self.ranks[victim].is_dead, true) {
            self.ranks.iter_mut().for_each(|rank| rank.unheard.push(victim as u32));
            self.any_death = true;
        }
    }

    /// Takes a rank's step of one kind, and says whether there was any to take.
    fn step(&mut self, at: usize, kind: usize) -> bool {
        let (loses_cells, is_attentive) = (self.below(2) == 0, self.below(2) == 0);
        let Rank { state, unheard, is_dead, .. } = &mut self.ranks[at];
        // That decides whether receivers read its offers themselves.
        state.host.mailbox().attentive.store(is_attentive, Ordering::Relaxed);
        match kind {
            _ if *is_dead => false,
            0 => self.go_on(at),
            1 => state.send_backlog().unwrap() | state.clear_litter().unwrap(),
            2 => {
                (unheard.pop().map(PeerId))
                    .map(|peer| {
                        if loses_cells {
                            state.mark_dead(peer, Instant::now())
                        } else {
                            state.bury(peer, Instant::now())
                        }
                    })
                    .is_some_and(|buried| buried.is_ok())
            }
            peer => state.receive_cell_from(PeerId(peer as u32 - 3)).unwrap(),
        }
    }

    /// The program.
    fn go_on(&mut self, at: usize) -> bool {
        let rank = &mut self.ranks[at];
        let is_done = |request: u32| rank.state.requests[request].phase == Phase::Done;
        if let Some(done) = rank.transfers.iter().position(|transfer| is_done(transfer.request)) {
            let transfer = rank.transfers.remove(done);
            self.conclude(at, transfer);
        } else if let Some((request, urn)) = rank.agreement.take_if(|(request, _)| is_done(*request)) {
            rank.state.requests.remove(request);
            rank.decisions.push(urn.get().unwrap().clone());
            if let [_, shrunk] = &rank.decisions[..] {
                let living: Vec<_> =
                    self.route.group.peers().map(|peer| peer.0).filter(|peer| !shrunk.gone.contains(peer)).collect();
                let pairs = living.iter().zip(living.iter().cycle().skip(1));
                let (context, len, mode) = (shrunk.context, LENGTHS[4], Mode::Standard);
                for letter in
                    pairs.map(|(&from, &to)| Letter { context, from, to, tag: from, len, mode, pattern: (from, from) })
                {
                    let ends =
                        [(letter.from, false), (letter.to, true)].into_iter().filter(|&(end, _)| end == at as u32);
                    rank.script.extend(ends.map(|(_, receives)| (letter, receives)));
                }
            }
        } else if let Some((letter, receives)) = rank.script.pop() {
            rank.start(letter, receives);
        } else if rank.transfers.is_empty() && rank.agreement.is_none() && rank.decisions.len() < 2 {
            let [gone, acknowledged] = Default::default();
            let ballot = Ballot { flags: [!(1 << at); 2], context: CONTEXT + 2 + 2 * at as u64, gone, acknowledged };
            let meeting = ((CONTEXT, rank.decisions.len() as u64), self.route.group.clone());
            rank.agreement = Some(rank.state.join_agreement(meeting, ballot, 0).unwrap());
        } else {
            return false;
        }
        true
    }

    fn conclude(&mut self, at: usize, Transfer { request, letter, receives, mut bytes }: Transfer) {
        let are_alive = [letter.from, letter.to].iter().all(|&end| !self.ranks[end as usize].is_dead);
        let rank = &mut self.ranks[at];
        match rank.state.requests.take(request).into_result() {
            Ok(status) if receives => {
                // If an earlier receive has failed, a wildcard rightly takes that one's message.
                let tag = status.tag.unwrap();
                assert!(self.revokes && self.any_death || (tag, status.bytes) == (letter.tag, letter.len));
                assert!(bytes[..status.bytes] == contents(tag, status.bytes), "message {tag} has wrong bytes");
            }
            Ok(_) => {}
            Err(error) => {
                let may_be_revoked = self.revokes && letter.context == CONTEXT;
                assert!(error.is_failure() && self.any_death && (may_be_revoked || !are_alive), "{error}");
                if may_be_revoked {
                    rank.state.revoke(&self.route).unwrap();
                }
            }
        }
        bytes.fill(0xEE);
        rank.spent.push(bytes);
    }

    /// Each living rank's number of decisions and its open transfers.
    fn waits(&self) -> impl std::fmt::Debug {
        let open = |rank: &Rank| {
            rank.transfers.iter().map(|transfer| (transfer.letter, transfer.receives)).collect::<Vec<_>>()
        };
        let living = self.ranks.iter().enumerate().filter(|(_, rank)| !rank.is_dead);
        living.map(|(at, rank)| (at, rank.decisions.len(), open(rank))).collect::<Vec<_>>()
    }

    fn check_end(&self) {
        let dead: BTreeSet<_> = (0..).zip(&self.ranks).filter(|(_, rank)| rank.is_dead).map(|(at, _)| at).collect();
        let agreed = &self.ranks.iter().find(|rank| !rank.is_dead).unwrap().decisions;
        for rank in &self.ranks {
            assert!(agreed.starts_with(&rank.decisions), "the decisions differ");
            assert!(rank.spent.iter().flatten().all(|&byte| byte == 0xEE), "a buffer was written after its request");
            let is_done = rank.decisions.len() == 2 && rank.script.is_empty() && rank.transfers.is_empty();
            assert!(rank.is_dead || is_done, "a rank hangs; the living wait for {:?}", self.waits());
        }
        for ballot in agreed {
            let mut counted = (0..self.ranks.len() as u32).filter(|rank| !ballot.gone.contains(rank));
            assert!(ballot.gone.is_subset(&dead) && counted.all(|rank| ballot.flags[0] >> rank & 1 == 0));
        }
    }
}

impl Rank {
    fn start(&mut self, letter: Letter, receives: bool) {
        let Letter { context, from, to, tag, len, mode, pattern } = letter;
        let mut bytes = if receives { vec![0; LENGTHS[4]] } else { contents(tag, len) };
        // SAFETY: the vector is kept to the end of the simulation.
        let buffer = unsafe { Buffer::bytes(bytes.as_mut_ptr(), bytes.len()) };
        let partner = if pattern.0 == Key::ANY { Partner::Any } else { Partner::Peer(PeerId(from)) };
        let id = match receives {
            true => self.state.receive(
                Key { context, source: pattern.0, tag: pattern.1 },
                partner,
                &buffer,
                0,
                Heir::Caller,
            ),
            false => self.state.send(PeerId(to), Key { context, source: from, tag }, &buffer, mode, 0, Heir::Caller),
        };
        if let Some(id) = Some(id.unwrap()).filter(|&id| id != RequestId::SENT) {
            self.transfers.push(Transfer { request: self.state.index_of(id).unwrap(), letter, receives, bytes });
        }
    }
}

/// Runs one job, in which ranks die after these numbers of steps, and gives how many steps it took.
fn simulate(seed: u8, deaths: &[(usize, usize)]) -> usize {
    let size = 3 + u32::from(seed % 3);
    let segment = Segment::create_part(1, size, 1).unwrap();
    (0..size).for_each(|rank| segment.join(rank, None).unwrap());
    // SAFETY: the copies are never dropped, and are not used once the segment has been.
    let host =
        |rank| ManuallyDrop::new(Host::simulated(unsafe { std::ptr::read(&segment) }, rank, p2p::ring_size(256)));
    let hosts: Vec<_> = (0..size).map(host).collect();
    let rank = |host: &ManuallyDrop<Host>| {
        // SAFETY: the hosts outlive the world.
        let host: &'static Host = unsafe { &*std::ptr::from_ref(&**host) };
        SEGMENT.set(Some(&host.segment));
        let state =
            State { inbox: Inbox::new(&host.segment, host.job.rank, Channel::Messages, directory), ..State::new(host) };
        let (script, transfers, spent, agreement, decisions, unheard) = Default::default();
        Rank { state, script, transfers, spent, agreement, decisions, unheard, is_dead: false }
    };
    let route = Route { context: CONTEXT, rank: 0, group: Group::range(PeerId(0), size), remote: None };
    let (_listing, random) = (Listing::new(&route), TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]));
    let mut world =
        World { random, ranks: hosts.iter().map(rank).collect(), route, revokes: seed % 2 == 1, any_death: false };
    world.write_scripts();

    let (size, kinds) = (size as usize, 3 + size as usize);
    let mut steps = 0;
    loop {
        deaths.iter().filter(|(when, _)| *when == steps).for_each(|(_, victim)| world.kill(victim % size));
        // A stride that is prime to the number of choices tries each. Some are put off for long.
        let (first, stride) = (world.below(size * kinds), [1, 11, 13][world.below(3)]);
        let mut choices = (0..size * kinds).map(|nth| (first + nth * stride) % (size * kinds));
        if !choices.any(|choice| world.step(choice / kinds, choice % kinds)) {
            world.check_end();
            return steps;
        }
        steps += 1;
    }
}

#[test]
fn survivors_end_with_right_bytes_and_one_decision_whenever_ranks_die() {
    let seeds = std::env::var("STRIATE_TEST_SEEDS").map_or(6, |seeds| seeds.parse().expect("up to 255 seeds"));
    for seed in 0..seeds {
        for step in 0..simulate(seed, &[]) {
            // The leader dies, and soon the next one; or any one rank does.
            for deaths in [&[(step, 0), (step + step % 17, 1)][..], &[(step, step + usize::from(seed))]] {
                let run = std::panic::catch_unwind(|| simulate(seed, deaths));
                assert!(run.is_ok(), "with seed {seed} and deaths {deaths:?}");
            }
        }
    }
}
