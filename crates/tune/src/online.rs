//! The online tuner for one key on one rank.
//!
//! What a call runs depends only on how many calls came before it and, in the end, on sums that all ranks share. So
//! ranks cannot disagree, whatever each of them measured.

use striate_schedule::Algorithm;

use crate::Choice;

/// At most this many algorithms are tried.
const MOST_CANDIDATES: usize = 6;
/// An algorithm is not tried if it is estimated to be this many times slower than the default.
const HOPELESS: f64 = 2.0;
/// Each candidate runs in this many bursts, taking turns with the others. The median burst counts.
const BURSTS: usize = 5;
/// Nanoseconds that a burst should last, for the skew between ranks at its start not to matter.
const BURST: f64 = 30e3;
/// Trials wait until their estimated cost is this part of the time spent in the key's calls, plus [`GRACE`].
const BUDGET: f64 = 0.02;
/// Nanoseconds that even the shortest run takes besides.
const GRACE: f64 = 1e6;
/// A candidate must take less than this part of the default's time to replace it.
const MARGIN: f64 = 0.95;

/// What to do for one call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    /// Run this algorithm.
    Run(Algorithm),
    /// Run this algorithm, and pass its time to [`Tuning::record`].
    Time(Algorithm),
    /// Run this algorithm. The trials are over: at some later point that is the same on all ranks, sum
    /// [`Tuning::scores`] over them and pass the sums to [`Tuning::conclude`].
    Share(Algorithm),
}

/// The search for one key's best algorithm. Every call with the key takes one [`Tuning::turn`], on every rank.
#[derive(Clone, Debug)]
pub struct Tuning {
    /// The default comes first.
    candidates: Vec<Algorithm>,
    /// For each candidate, the nanoseconds of each burst.
    bursts: Vec<[u64; BURSTS]>,
    /// The calls in a burst. The first one is not timed: it meets cold caches and the last algorithm's stragglers.
    burst: u64,
    first_trial: u64,
    calls: u64,
    winner: Option<Algorithm>,
}

impl Tuning {
    /// A search among `ranked` algorithms with their estimates in nanoseconds, cheapest first.
    ///
    /// # Panics
    /// If there is none.
    pub fn new(ranked: &[(Algorithm, f64)]) -> Tuning {
        let (default, cheapest) = (ranked[0].0, ranked[0].1.max(1.0));
        let hopeful = ranked.iter().take(MOST_CANDIDATES).take_while(|(_, cost)| *cost <= HOPELESS * cheapest);
        let burst = ((BURST / cheapest) as u64).clamp(if cheapest < 50e3 { 9 } else { 3 }, 65);
        // An estimate that is equal to the default's is still likely to be a tenth off.
        let excess: f64 = hopeful.clone().skip(1).map(|(_, cost)| cost - 0.9 * cheapest).sum();
        let waste = excess * (BURSTS as u64 * burst) as f64;
        let candidates: Vec<_> = hopeful.map(|&(algorithm, _)| algorithm).collect();
        Tuning {
            bursts: vec![[0; BURSTS]; candidates.len()],
            winner: (candidates.len() == 1).then_some(default),
            first_trial: ((waste / BUDGET - GRACE) / cheapest).max(1.0) as u64,
            calls: 0,
            burst,
            candidates,
        }
    }

    /// The algorithm that all further calls run, once it is known.
    pub fn winner(&self) -> Option<Algorithm> {
        self.winner
    }

    /// The best algorithm as far as is known, for a call that takes no turn.
    pub fn current(&self) -> Algorithm {
        self.winner.unwrap_or(self.candidates[0])
    }

    /// The candidate and the burst of the trial call with this number.
    fn slot(&self, trial: u64) -> (usize, usize) {
        let burst = (trial / self.burst) as usize;
        (burst % self.candidates.len(), burst / self.candidates.len())
    }

    /// Counts a call, and says what it is to do.
    #[inline]
    pub fn turn(&mut self) -> Turn {
        let call = self.calls;
        self.calls += 1;
        if self.winner.is_some() || call < self.first_trial {
            return Turn::Run(self.current());
        }
        let trial = call - self.first_trial;
        match trial.checked_sub((self.candidates.len() * BURSTS) as u64 * self.burst) {
            None if trial.is_multiple_of(self.burst) => Turn::Run(self.candidates[self.slot(trial).0]),
            None => Turn::Time(self.candidates[self.slot(trial).0]),
            Some(0) => Turn::Share(self.current()),
            Some(_) => Turn::Run(self.current()),
        }
    }

    /// Notes how long the call took whose turn was [`Turn::Time`].
    pub fn record(&mut self, nanoseconds: u64) {
        let (candidate, burst) = self.slot(self.calls - 1 - self.first_trial);
        let total = &mut self.bursts[candidate][burst];
        *total = total.saturating_add(nanoseconds);
    }

    /// This rank's nanoseconds a call for each candidate, small enough to be summed over any number of ranks.
    pub fn scores(&self) -> Vec<u64> {
        let median = |&(mut bursts): &[u64; BURSTS]| {
            bursts.sort_unstable();
            (bursts[BURSTS / 2] / (self.burst - 1)).min(1 << 40)
        };
        self.bursts.iter().map(median).collect()
    }

    /// Picks the winner from the scores summed over `ranks` ranks.
    pub fn conclude(&mut self, sums: &[u64], ranks: u32) -> Choice {
        let handicapped = |&index: &usize| if index == 0 { (sums[0] as f64 * MARGIN) as u64 } else { sums[index] };
        let best = (0..self.candidates.len()).min_by_key(handicapped).unwrap_or(0);
        self.winner = Some(self.candidates[best]);
        let timings = self.candidates.iter().zip(sums).map(|(&algorithm, sum)| (algorithm, sum / u64::from(ranks)));
        Choice { algorithm: self.candidates[best], timings: timings.collect() }
    }
}
