//! A mistake that the checker has found, and its wording.

use std::fmt::Write;
use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};

use crate::{RankList, Site, Symbols};

/// How bad a finding is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Severity {
    /// The job still succeeds.
    Warning,
    /// The job goes on, and fails when it ends.
    Error,
    /// The job cannot go on.
    Fatal,
}

/// Some ranks, and what they do in one call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Party {
    /// Ranks of the job, ascending.
    pub ranks: Vec<u32>,
    /// The call, unless they are in none.
    pub site: Option<Site>,
    /// What it does, in words that follow its name.
    pub does: String,
}

impl Party {
    /// One rank in a call.
    pub fn new(rank: u32, site: &Site, does: impl Into<String>) -> Self {
        Self { ranks: vec![rank], site: Some(site.clone()), does: does.into() }
    }

    /// Merges those that do the same, in the order of their first ranks.
    pub fn merge(parties: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let (mut merged, mut places) = (Vec::<Self>::new(), rustc_hash::FxHashMap::default());
        for party in parties {
            let at = *places.entry((party.site.clone(), party.does.clone())).or_insert(merged.len());
            match merged.get_mut(at) {
                Some(like) => like.ranks.extend(party.ranks),
                None => merged.push(party),
            }
        }
        merged
    }
}

/// One mistake.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    /// How bad it is.
    pub severity: Severity,
    /// Its kind, in a few words.
    pub title: String,
    /// Who takes part.
    pub parties: Vec<Party>,
    /// Sentences that explain it.
    pub details: Vec<String>,
    /// What to change.
    pub advice: String,
}

impl Finding {
    /// A finding with no details.
    pub fn new(severity: Severity, title: &str, parties: Vec<Party>, advice: &str) -> Self {
        Self { severity, title: title.into(), parties, details: Vec::new(), advice: advice.into() }
    }

    /// The same, with one more sentence.
    #[must_use]
    pub fn because(mut self, detail: impl ToString) -> Self {
        self.details.push(detail.to_string());
        self
    }

    /// A number that is the same for the same mistake in the same calls, whichever ranks make it.
    pub fn key(&self) -> u64 {
        let mut sites: Vec<_> = self.parties.iter().map(|party| FxBuildHasher.hash_one(&party.site)).collect();
        sites.sort_unstable();
        sites.dedup();
        FxBuildHasher.hash_one((&self.title, sites))
    }

    /// The whole report, in lines.
    pub fn report(&self, symbols: &mut Symbols) -> String {
        let label = if self.severity == Severity::Warning { "warning" } else { "error" };
        format!("striate: {label}: {}\n{}", self.title, self.body(symbols))
    }

    /// The report without its first line.
    pub fn body(&self, symbols: &mut Symbols) -> String {
        const MOST_PARTIES: usize = 24;
        let mut text = String::new();
        let mut line = |line: String| _ = writeln!(text, "  {line}");
        for Party { ranks, site, does } in self.parties.iter().take(MOST_PARTIES) {
            let site = site.as_ref().map(|site| site.describe(symbols) + " ").unwrap_or_default();
            line(format!("{}: {site}{does}", RankList(ranks)));
        }
        let mut rest: Vec<_> = self.parties.iter().skip(MOST_PARTIES).flat_map(|party| party.ranks.clone()).collect();
        rest.sort_unstable();
        if !rest.is_empty() {
            line(format!("{}: not shown", RankList(&rest)));
        }
        self.details.iter().cloned().for_each(&mut line);
        if !self.advice.is_empty() {
            line(format!("Fix: {}", self.advice));
        }
        text
    }
}
