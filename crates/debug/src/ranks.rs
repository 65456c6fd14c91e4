//! Sets of ranks, as people write them: `0-3,8`.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

/// No set that is typed has more members.
const MOST: u32 = 1 << 20;

/// A set of ranks.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ranks(pub(crate) BTreeSet<u32>);

impl Ranks {
    pub(crate) fn iter(&self) -> impl Iterator<Item = u32> {
        self.0.iter().copied()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn filter(&self, wanted: impl Fn(u32) -> bool) -> Self {
        self.iter().filter(|&rank| wanted(rank)).collect()
    }
}

impl FromIterator<u32> for Ranks {
    fn from_iter<I: IntoIterator<Item = u32>>(ranks: I) -> Self {
        Self(ranks.into_iter().collect())
    }
}

impl FromStr for Ranks {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let run = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            let (first, last) = (first.trim().parse::<u32>().ok()?, last.trim().parse().ok()?);
            (first <= last && last < MOST).then_some(first..=last)
        };
        let runs: Option<Vec<_>> = text.split(',').map(run).collect();
        Ok(runs
            .ok_or_else(|| format!("{text:?} is not a set of ranks, such as 0-3,8"))?
            .into_iter()
            .flatten()
            .collect())
    }
}

impl fmt::Display for Ranks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ranks = Vec::from_iter(self.iter());
        let runs = ranks.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        });
        f.write_str(&Vec::from_iter(runs).join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sets_are_read_loosely_and_written_shortly() {
        assert_eq!(" 8, 2 - 3,0-2 ,5".parse::<Ranks>().unwrap().to_string(), "0-3,5,8");
        assert!(["", "3-1", "a", "1,,2", "-1", "0-4000000000"].iter().all(|text| text.parse::<Ranks>().is_err()));
    }
}
