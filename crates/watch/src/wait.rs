//! What a blocked rank waits for, and the report on all of them.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Finding, Party, Severity, Site, Stack, Symbols, count};

/// A communicator.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Among {
    /// What tells it from others.
    pub context: u64,
    /// `MPI_COMM_WORLD`, or a description.
    pub name: String,
}

/// An envelope or a pattern. `None` is a wildcard.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Envelope {
    /// The other end, as a rank of the job. Those past its size are of other jobs.
    pub peer: Option<u32>,
    /// The tag.
    pub tag: Option<u32>,
    /// The communicator.
    pub among: Among,
}

impl Envelope {
    /// `rank 1` or `any rank`.
    pub fn peer_words(&self) -> String {
        self.peer.map_or("any rank".into(), |peer| format!("rank {peer}"))
    }

    fn tag_words(&self) -> String {
        self.tag.map_or("any tag".into(), |tag| format!("tag {tag}"))
    }
}

impl fmt::Display for Envelope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} with {} on {}", self.peer_words(), self.tag_words(), self.among.name)
    }
}

/// One thing that is yet to happen.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Need {
    /// A message must come.
    Message(Envelope),
    /// A message must be received.
    Receiver(Envelope),
    /// The other members must make a collective call.
    Collective(Among),
    /// Something else, in words.
    Other(String),
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Message(from) => write!(f, "a message from {from}"),
            Self::Receiver(to) => {
                write!(f, "{} to receive its message with {} on {}", to.peer_words(), to.tag_words(), to.among.name)
            }
            Self::Collective(among) => write!(f, "the other ranks of {}", among.name),
            Self::Other(words) => f.write_str(words),
        }
    }
}

/// A rank that is asleep in a call.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wait {
    /// The way to the call.
    pub stack: Stack,
    /// What would end it.
    pub needs: Vec<Need>,
    /// Some of the rank's other operations in flight.
    pub pending: Vec<Need>,
    /// Some of the messages that have come and that no receive has matched.
    pub unmatched: Vec<Envelope>,
    /// The only ranks that could wake it, or `None` if any might.
    pub helpers: Option<Vec<u32>>,
    /// Why the wait might end although no other rank moves.
    pub doubt: Option<String>,
    /// Only the checker holds it back: the library would have buffered the data.
    pub is_held: bool,
    /// The frames that it has sent through the network, less those that it has read.
    pub surplus: i64,
}

/// What is known of a rank.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sighting {
    /// Its rank in the job.
    pub rank: u32,
    /// Changes with each wait, and whenever anything has moved.
    pub epoch: u64,
    /// How often it has looked for work in vain.
    pub looks: u64,
    /// Its wait, if it is blocked.
    pub wait: Option<Wait>,
}

/// How a message that has come differs from one that is awaited, if it is in one thing only.
fn near_miss(rank: u32, wanted: &Envelope, (receiver, sent): (u32, &Envelope)) -> Option<String> {
    let admits = |pattern: Option<u32>, value| pattern.is_none() || pattern == value;
    let (sender, tag) = (sent.peer_words(), sent.tag_words());
    let same =
        [receiver == rank, admits(wanted.peer, sent.peer), admits(wanted.tag, sent.tag), wanted.among == sent.among];
    Some(match same {
        [true, true, false, true] => format!("{sender} sent {tag}; rank {rank} waits for {}", wanted.tag_words()),
        [true, false, true, true] => {
            format!("{sender} sent {tag}; rank {rank} waits for it from {}", wanted.peer_words())
        }
        [false, true, true, true] => format!("{sender} sent {tag} to rank {receiver}; rank {rank} waits for it"),
        [true, true, true, false] => {
            format!(
                "{sender} sent {tag} on {}; rank {rank} waits for it on another, {}",
                sent.among.name, wanted.among.name
            )
        }
        _ => return None,
    })
}

fn blocked(sightings: &[Sighting]) -> impl Iterator<Item = (u32, &Wait)> + Clone {
    sightings.iter().filter_map(|sighting| Some((sighting.rank, sighting.wait.as_ref()?)))
}

fn near_misses(sightings: &[Sighting]) -> Vec<String> {
    const MOST: usize = 8;
    let unmatched = blocked(sightings).flat_map(|(rank, wait)| wait.unmatched.iter().map(move |sent| (rank, sent)));
    // Each is compared with every wait, so in a large job a few must do.
    let unmatched: Vec<_> = unmatched.take(256).collect();
    let mut misses = Vec::new();
    for (rank, wait) in blocked(sightings) {
        for need in wait.needs.iter().chain(&wait.pending) {
            let Need::Message(wanted) = need else { continue };
            let here_first = unmatched.iter().filter(|sent| sent.0 == rank).chain(&unmatched);
            misses.extend(here_first.into_iter().find_map(|&sent| near_miss(rank, wanted, sent)));
        }
    }
    misses.dedup();
    misses.into_iter().take(MOST).map(|miss| format!("Near miss: {miss}.")).collect()
}

fn waits_for(wait: &Wait) -> String {
    let words = |needs: &[Need], between| needs.iter().map(Need::to_string).collect::<Vec<_>>().join(between);
    match &wait.pending[..] {
        [] => format!("waits for {}", words(&wait.needs, ", or ")),
        pending => format!("waits for {}; also pending: {}", words(&wait.needs, ", or "), words(pending, ", and ")),
    }
}

/// Who waits for whom, as the body of a finding.
pub fn describe(sightings: &[Sighting], symbols: &mut Symbols) -> Finding {
    let mut sites = Vec::<(&Stack, Site)>::new();
    let parties = sightings.iter().map(|Sighting { rank, wait, .. }| match wait {
        None => Party { ranks: vec![*rank], site: None, does: "not blocked; computing, polling or stopped".into() },
        Some(wait) => {
            let known = sites.iter().position(|(stack, _)| **stack == wait.stack).unwrap_or_else(|| {
                sites.push((&wait.stack, wait.stack.site(symbols).0));
                sites.len() - 1
            });
            Party::new(*rank, &sites[known].1, waits_for(wait))
        }
    });
    let mut finding = Finding::new(Severity::Fatal, "deadlock", Party::merge(parties), "");
    finding.details = near_misses(sightings);
    let needs = || blocked(sightings).flat_map(|(_, wait)| &wait.needs);
    let has_ended = finding.parties.iter().flat_map(|party| &party.site).any(|site| site.call.ends_with("inalize"));
    finding.advice = String::from(match () {
        () if !finding.details.is_empty() => "Make the source, destination, tag and communicator agree on both sides.",
        () if has_ended => {
            "Some ranks have finished while others still count on them. If they have failed, have them abort the job."
        }
        () if needs().any(|need| matches!(need, Need::Collective(_))) => {
            "Have all ranks of a communicator make the same collective calls in the same order, and start the messages that others wait for before them."
        }
        () if needs().any(|need| matches!(need, Need::Receiver(_))) => {
            "Post the receive first with MPI_Irecv, or use MPI_Sendrecv or MPI_Isend."
        }
        () if needs().any(|need| matches!(need, Need::Message(_))) => {
            "Have one side send first, or start the receive with MPI_Irecv before the send."
        }
        () => "Have some rank do what the others wait for before it waits itself.",
    });
    finding
}

/// Why some blocked ranks might go on all the same.
pub fn doubt(sightings: &[Sighting]) -> Option<String> {
    let own = blocked(sightings).find_map(|(rank, wait)| Some(format!("rank {rank} {}", wait.doubt.as_ref()?)));
    own.or_else(|| match blocked(sightings).map(|(_, wait)| wait.surplus).sum::<i64>() {
        0 => None,
        frames => Some(format!("the network has yet to deliver {}", count(frames.unsigned_abs(), "frame"))),
    })
}

/// Whether the ranks of an `earlier` look have been blocked ever since, and have each made sure that nothing has come.
pub fn are_stuck(earlier: &[Sighting], later: &[Sighting]) -> bool {
    /// The first may have begun before the earlier look, and the second may have found work done by another thread.
    const LOOKS: u64 = 3;
    are_same(earlier, later) && earlier.iter().zip(later).all(|(earlier, later)| later.looks >= earlier.looks + LOOKS)
}

/// Whether two looks show the same ranks in the same waits.
pub fn are_same(earlier: &[Sighting], later: &[Sighting]) -> bool {
    let identity = |sighting: &Sighting| (sighting.rank, sighting.epoch);
    earlier.iter().map(identity).eq(later.iter().map(identity))
}
