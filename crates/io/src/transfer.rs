//! Carries out an access whose place in the file is known: alone, or as one rank's part in a collective one.

use std::sync::Arc;

use striate_engine::{Buffer, Result};

use crate::Direction;
use crate::collective::{self, Share};
use crate::data::{Conversion, Data};
use crate::hints::Hints;
use crate::independent;
use crate::region::Region;
use crate::scratch::room;
use crate::store::Store;
use crate::team::{Team, block_on};

/// Converted data is moved in passes of this many bytes.
const PASS: usize = 4 << 20;

/// What an access needs of its file. Later calls on the file do not change it.
pub struct Context {
    pub store: Arc<Store>,
    pub direction: Direction,
    pub hints: Hints,
    pub atomic: bool,
}

/// What is to be moved. A region is as long as its data, or empty.
pub struct Work {
    pub region: Region,
    pub data: Data,
}

impl Context {
    /// Gives the bytes of memory that were read or filled.
    #[inline]
    pub fn alone(&self, Work { region, data }: &Work) -> Result<usize> {
        let _locked = self.store.lock(|| region.hull(), self.direction, self.atomic)?;
        match data {
            Data::Plain(memory) => self.copy(region, memory),
            Data::Converted(conversion) => block_on(self.convert(None, region, conversion)),
        }
    }

    /// Like [`alone`](Self::alone), with all ranks. One that has no work takes part, and makes the others fail too.
    pub async fn together(&self, team: Team<'_>, work: Result<Work>) -> Result<usize> {
        match work {
            // An aggregator would mix the ranks' bytes, where each rank's must land as a whole.
            work if self.atomic => team.agree(work.and_then(|work| self.alone(&work))).await,
            Ok(Work { region, data: Data::Converted(conversion) }) => {
                self.convert(Some(team), &region, &conversion).await
            }
            Ok(Work { region, data: Data::Plain(memory) }) => self.last_pass(team, Ok((region, memory))).await,
            Err(error) => self.last_pass(team, Err(error)).await,
        }
    }

    /// Copies with no other rank's help and no lock.
    pub fn copy(&self, region: &Region, memory: &Buffer) -> Result<usize> {
        independent::transfer(&self.store, self.direction, region, memory, &self.hints)
    }

    /// Makes this rank's last pass, and then serves the other ranks until they have made theirs.
    async fn last_pass(&self, team: Team<'_>, share: Result<Share>) -> Result<usize> {
        let (moved, mut more) = collective::pass(self, team, share, false).await?;
        while more {
            (_, more) = collective::pass(self, team, Ok((Region::EMPTY, Buffer::EMPTY)), false).await?;
        }
        Ok(moved)
    }

    async fn convert(&self, team: Option<Team<'_>>, region: &Region, conversion: &Conversion) -> Result<usize> {
        let (mut stage, mut done, mut outcome) = (Vec::new(), 0, Ok(()));
        while let Some(start) = Some(conversion.stored_bytes(done)).filter(|&start| start < region.len()) {
            let end = conversion.elements_within(start + PASS).max(done + 1);
            let bytes = room(&mut stage, conversion.stored_bytes(end) - start)?;
            if self.direction == Direction::Write {
                outcome = (conversion.convert)(done..end, bytes);
            }
            if outcome.is_err() {
                break;
            }
            // SAFETY: the stage is left alone until the pass has ended.
            let memory = unsafe { Buffer::bytes(bytes.as_mut_ptr(), bytes.len()) };
            let part = region.part(start..start + bytes.len());
            let moved = match team {
                Some(team) => collective::pass(self, team, Ok((part, memory)), true).await?.0,
                None => self.copy(&part, &memory)?,
            };
            // The end of the file may cut an element, which then does not count.
            let reached = conversion.elements_within(start + moved);
            if self.direction == Direction::Read && reached > done {
                outcome = (conversion.convert)(done..reached, &mut bytes[..conversion.stored_bytes(reached) - start]);
            }
            done = reached;
            if reached < end || outcome.is_err() {
                break;
            }
        }
        match team {
            Some(team) => self.last_pass(team, outcome.map(|()| (Region::EMPTY, Buffer::EMPTY))).await.map(drop)?,
            None => outcome?,
        }
        Ok(conversion.native_bytes(done))
    }
}
