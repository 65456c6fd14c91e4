//! Numbers in sentences.

use std::fmt;

/// Ranks in ascending order, shown as `rank 3` or `ranks 0-2, 5`.
pub struct RankList<'a>(pub &'a [u32]);

impl fmt::Display for RankList<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MOST_RUNS: usize = 12;
        f.write_str(if self.0.len() == 1 { "rank " } else { "ranks " })?;
        let mut runs = self.0.chunk_by(|one, next| one + 1 == *next);
        for (run, index) in runs.by_ref().take(MOST_RUNS).zip(0..) {
            write!(f, "{}{}", if index > 0 { ", " } else { "" }, run[0])?;
            run[1..].last().map_or(Ok(()), |last| write!(f, "-{last}"))?;
        }
        match runs.map(<[u32]>::len).sum() {
            0usize => Ok(()),
            more => write!(f, " and {more} more"),
        }
    }
}

/// `1 byte`, `2 bytes`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_are_shown_in_runs_and_a_long_list_is_cut() {
        assert_eq!(RankList(&[3]).to_string(), "rank 3");
        assert_eq!(RankList(&[0, 1, 2, 5]).to_string(), "ranks 0-2, 5");
        assert!(RankList(&Vec::from_iter((0..100).step_by(2))).to_string().ends_with("20, 22 and 38 more"));
    }
}
