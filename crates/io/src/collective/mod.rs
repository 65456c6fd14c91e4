//! Collective accesses: decides whether aggregating pays, and has all ranks end with the same outcome.

mod coverage;
mod exchange;
mod partition;

use std::ops::Range;

use striate_engine::{Buffer, Result};

use self::partition::Partition;
use crate::Direction;
use crate::hints::Key;
use crate::region::Region;
use crate::team::Team;
use crate::transfer::Context;

/// Runs this long are written or read as fast by their owners as by aggregators.
const LONG_RUN: u64 = 64 << 10;

/// One rank's bytes in the file and in memory.
pub type Share = (Region, Buffer);

/// What the ranks want between them.
struct Survey {
    hull: Range<u64>,
    bytes: u64,
    runs: u64,
    /// How many ranks have data.
    ranks: u64,
    /// Whether one rank's hull reaches into another's.
    interleaved: bool,
    /// Whether any rank has another pass to make.
    more: bool,
}

impl Survey {
    async fn take(team: Team<'_>, region: &Region, more: bool) -> Result<Self> {
        let hull = region.hull();
        let mut all =
            team.gather([hull.start, hull.end, region.len() as u64, region.runs() as u64, more.into()]).await?;
        let more = all.iter().any(|&[.., more]| more == 1);
        all.retain(|&[start, end, ..]| start < end);
        all.sort_unstable();
        let sum = |field: usize| all.iter().fold(0, |sum: u64, words| sum.saturating_add(words[field]));
        Ok(Self {
            hull: all.first().map_or(0, |first| first[0])..all.iter().map(|words| words[1]).max().unwrap_or(0),
            bytes: sum(2),
            runs: sum(3),
            ranks: all.len() as u64,
            interleaved: !all.is_sorted_by(|a, b| a[1] <= b[0]),
            more,
        })
    }

    /// Whether aggregators would make fewer and larger accesses than the ranks themselves.
    fn favours_aggregation(&self, context: &Context) -> bool {
        let mean_run = self.bytes / self.runs.max(1);
        // Writers that share a stripe take its lock from each other.
        let contested = context.hints.get(Key::StripeSize).filter(|_| context.direction == Direction::Write);
        contested.is_some_and(|stripe| self.ranks > 1 && mean_run < stripe)
            || self.interleaved && self.runs > self.ranks && mean_run < LONG_RUN
    }
}

/// Moves one share of each rank. Gives the bytes moved, and whether any rank said that it has `more` shares.
///
/// If a rank has no share, or fails, all do.
pub async fn pass(context: &Context, team: Team<'_>, share: Result<Share>, more: bool) -> Result<(usize, bool)> {
    let wish = context.hints.aggregation(context.direction);
    // A region that doubles back cannot be cut by offset, and stays with its rank.
    let offered =
        share.as_ref().ok().filter(|(region, _)| wish != Some(false) && context.store.regular && region.ascends);
    let survey = Survey::take(team, offered.map_or(&Region::EMPTY, |(region, _)| region), more).await?;
    let mut aggregated = Ok(None);
    if survey.ranks > 0 && wish.unwrap_or_else(|| survey.favours_aggregation(context)) {
        let partition = Partition::new(survey.hull.clone(), team.comm.size(), &context.hints);
        if context.direction == Direction::Write && team.comm.rank() == 0 && survey.bytes == partition.span() {
            context.store.reserve(survey.hull);
        }
        let own = offered.map(|share| within_file(context, share)).transpose();
        let taking_part = own.clone().ok().flatten().unwrap_or((Region::EMPTY, Buffer::EMPTY));
        let served = exchange::run(context, team, partition, &taking_part).await?;
        aggregated = served.and(own).map(|own| own.map(|(region, _)| region.len()));
    }
    let by_itself = || {
        let (region, memory) = share?;
        let _locked = context.store.lock(|| region.hull(), context.direction, false)?;
        context.copy(&region, &memory)
    };
    let moved = aggregated.transpose().unwrap_or_else(by_itself);
    Ok((team.agree(moved).await?, survey.more))
}

/// Aggregators do not tell where the file ends, so a read asks them for no more than it has.
fn within_file(context: &Context, (region, memory): &Share) -> Result<Share> {
    let len = match context.direction {
        Direction::Read => region.bytes_below(context.store.size()?),
        Direction::Write => region.len(),
    };
    Ok((region.part(0..len), memory.part(0, len)))
}
