//! Compares what the members of a communicator have passed to one collective call.

use serde::{Deserialize, Serialize};

use crate::{Data, Finding, Party, Severity, Site};

/// Who sends to whom.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Flow {
    /// Nobody, or nobody whose data can be compared.
    None,
    /// All members have the same data, as in a broadcast or a reduction.
    Alike,
    /// Each member sends to the root.
    ToRoot,
    /// The root sends to each member.
    FromRoot,
    /// Each member sends to each.
    All,
    /// Each member sends to its destinations.
    Neighbours,
}

/// The blocks on one side of a call.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Blocks {
    /// The side is not significant here.
    #[default]
    None,
    /// One for all.
    Same(Data),
    /// One for each member, or for each neighbour.
    Each(Vec<Data>),
}

impl Blocks {
    /// The block with this index.
    pub fn get(&self, index: usize) -> Option<&Data> {
        match self {
            Self::None => None,
            Self::Same(data) => Some(data),
            Self::Each(each) => each.get(index),
        }
    }
}

/// One member's call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    /// Its rank in the job.
    pub rank: u32,
    /// The call.
    pub site: Site,
    /// The operation and its form, as words: `a nonblocking gather`.
    pub operation: String,
    /// How its blocks pair up.
    pub flow: Flow,
    /// The root, as a rank of the communicator.
    pub root: Option<u32>,
    /// The name of the reduction.
    pub reduction: Option<String>,
    /// What it sends, and what it receives. With [`Flow::Alike`], only the first is used.
    pub sides: [Blocks; 2],
    /// Its destinations and its sources, as ranks of the communicator.
    pub neighbours: [Vec<Option<u32>>; 2],
}

const ALIKE_CALLS: &str = "All ranks of a communicator must make the same collective calls on it, in the same order.";

/// A finding if `what` is not the same in all entries.
fn unanimous<T: PartialEq>(
    entries: &[Entry],
    what: impl Fn(&Entry) -> T,
    does: impl Fn(&Entry) -> String,
    [title, advice]: [&str; 2],
) -> Option<Finding> {
    let first = what(entries.first()?);
    entries.iter().any(|entry| what(entry) != first).then(|| {
        let mut parties = Party::merge(entries.iter().map(|entry| Party::new(entry.rank, &entry.site, does(entry))));
        parties.iter_mut().for_each(|party| party.ranks.sort_unstable());
        Finding::new(Severity::Fatal, title, parties, advice)
    })
}

/// Two blocks that must agree: the member, the side and the index of each.
type Pair = [(usize, usize, usize); 2];

/// The one place of `member` in a list of neighbours.
fn only_edge(list: &[Option<u32>], member: usize) -> Option<usize> {
    let mut places = (0..list.len()).filter(|&at| list[at] == Some(member as u32));
    places.next().filter(|_| places.next().is_none())
}

fn pairs(entries: &[Entry]) -> Box<dyn Iterator<Item = Pair> + '_> {
    let (all, root) = (0..entries.len(), entries[0].root.unwrap_or(0) as usize);
    let passed = |from, to| [(from, 0, to), (to, 1, from)];
    let is_even = entries.iter().flat_map(|entry| &entry.sides).all(|side| !matches!(side, Blocks::Each(_)));
    match entries[0].flow {
        Flow::None => Box::new(std::iter::empty()),
        Flow::Alike => {
            let blocks = if let Blocks::Each(each) = &entries[root].sides[0] { each.len() } else { 1 };
            Box::new(all.flat_map(move |other| (0..blocks).map(move |at| [(root, 0, at), (other, 0, at)])))
        }
        Flow::ToRoot => Box::new(all.map(move |from| passed(from, root))),
        Flow::FromRoot => Box::new(all.map(move |to| passed(root, to))),
        Flow::All if is_even => Box::new(all.flat_map(move |other| [passed(0, other), passed(other, 0)])),
        Flow::All => Box::new(all.clone().flat_map(move |from| all.clone().map(move |to| passed(from, to)))),
        Flow::Neighbours => Box::new(all.flat_map(move |from| {
            entries[from].neighbours[0].iter().flatten().filter_map(move |&to| {
                let (to, out) = (to as usize, only_edge(&entries[from].neighbours[0], to as usize)?);
                Some([(from, 0, out), (to, 1, only_edge(&entries.get(to)?.neighbours[1], from)?)])
            })
        })),
    }
}

fn compare_pair(entries: &[Entry], pair: Pair) -> Option<Finding> {
    let [one, other] =
        pair.map(|(member, side, index)| Some((&entries[member], entries[member].sides[side].get(index)?)));
    let ((from, sent), (to, room)) = one.zip(other)?;
    let difference = sent.signature.compare(&room.signature, sent.bytes.min(room.bytes));
    if sent.bytes == room.bytes && difference.is_none() {
        return None;
    }
    let does = match from.flow {
        Flow::Alike => [format!("passes {sent}"), format!("passes {room}")],
        _ => [format!("sends {sent} to rank {}", to.rank), format!("expects {room} from rank {}", from.rank)],
    };
    let parties =
        [from, to].into_iter().zip(does).map(|(entry, does)| Party::new(entry.rank, &entry.site, does)).collect();
    // Sizes choose the algorithm, and only with a root does spare room leave that choice alone.
    let has_room = sent.bytes < room.bytes && matches!(from.flow, Flow::ToRoot | Flow::FromRoot);
    let severity = match &difference {
        _ if sent.bytes != room.bytes && !has_room => Severity::Fatal,
        Some(difference) if difference.is_harmless && !has_room => Severity::Warning,
        _ => Severity::Error,
    };
    let title =
        format!("ranks disagree on the {} of a collective", if difference.is_some() { "types" } else { "counts" });
    let advice = "Make the counts and datatypes match: in a collective, exactly what is sent must be received.";
    let finding = Finding::new(severity, &title, parties, advice);
    Some(match difference {
        Some(difference) => finding.because(difference),
        None => finding
            .because(format_args!("That is {} bytes on the first side and {} on the second.", sent.bytes, room.bytes)),
    })
}

/// The worst disagreement among the calls of all members, which are in the order of their ranks in the communicator.
pub fn judge(entries: &[Entry]) -> Option<Finding> {
    let root = |entry: &Entry| format!("has root {}", entry.root.unwrap_or(0));
    let reduction = |entry: &Entry| format!("reduces with {}", entry.reduction.as_deref().unwrap_or("nothing"));
    let calls = ["ranks disagree on a collective call, or on the order of calls", ALIKE_CALLS];
    let roots = ["ranks disagree on the root of a collective", "Pass the same root on all ranks."];
    let reductions = ["ranks disagree on the operation of a reduction", "Pass the same operation on all ranks."];
    // The other group of an intercommunicator has ranks that reduce nothing.
    let reducers: Vec<_> = entries.iter().filter(|entry| entry.reduction.is_some()).cloned().collect();
    unanimous(entries, |entry| entry.operation.clone(), |entry| format!("makes {}", entry.operation), calls)
        .or_else(|| unanimous(entries, |entry| entry.root, root, roots))
        .or_else(|| unanimous(&reducers, |entry| entry.reduction.clone(), reduction, reductions))
        .or_else(|| {
            let findings = pairs(entries).filter_map(|pair| compare_pair(entries, pair));
            findings.take(64).min_by_key(|finding| std::cmp::Reverse(finding.severity as u8))
        })
}
