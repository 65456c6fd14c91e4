//! Deals the bytes of a collective access to aggregators, in windows that each fit a buffer.
//!
//! The bytes are cut into units, which go to the aggregators in turn. On a striped file a unit is a stripe, so that no
//! two aggregators share one. Otherwise each aggregator has one long unit. Its windows are numbered by *round*.

use std::ops::Range;

use crate::hints::{Hints, Key};

#[derive(Clone, Debug)]
pub struct Partition {
    hull: Range<u64>,
    /// Where the first unit begins.
    base: u64,
    unit: u64,
    window: u64,
    windows_per_unit: u64,
    pub aggregators: u32,
    ranks: u32,
}

impl Partition {
    /// The same on all ranks. The hull is not empty.
    pub fn new(hull: Range<u64>, ranks: u32, hints: &Hints) -> Self {
        let (stripe, window) = (hints.get(Key::StripeSize), hints.aggregator_buffer(ranks));
        let grain = stripe.unwrap_or(window);
        let base = hull.start - hull.start % grain;
        let grains = (hull.end - base).div_ceil(grain);
        let most = hints.get(Key::Aggregators).unwrap_or(u64::MAX).min(ranks.into()).min(grains);
        // Then each aggregator keeps to a few servers, or each server to a few aggregators.
        let suits = |&count: &u64| {
            hints
                .get(Key::StripeCount)
                .is_none_or(|servers| count.is_multiple_of(servers) || servers.is_multiple_of(count))
        };
        let aggregators = (1..=most).rev().find(suits).unwrap_or(1);
        let unit = stripe.unwrap_or(grains.div_ceil(aggregators) * window);
        Self {
            hull,
            base,
            unit,
            window,
            windows_per_unit: unit.div_ceil(window),
            aggregators: aggregators as u32,
            ranks,
        }
    }

    /// The length of the hull.
    pub fn span(&self) -> u64 {
        self.hull.end - self.hull.start
    }

    /// Aggregators are spread evenly over the ranks.
    pub fn rank_of(&self, aggregator: u32) -> u32 {
        (u64::from(aggregator) * u64::from(self.ranks) / u64::from(self.aggregators)) as u32
    }

    /// The aggregator and the round of a byte.
    pub fn locate(&self, offset: u64) -> (u32, u64) {
        let (unit, within, count) = ((offset - self.base) / self.unit, (offset - self.base) % self.unit, self.count());
        ((unit % count) as u32, unit / count * self.windows_per_unit + within / self.window)
    }

    /// The bytes of a window that [`locate`](Self::locate) has named.
    pub fn window(&self, aggregator: u32, round: u64) -> Range<u64> {
        let unit = self.base + (round / self.windows_per_unit * self.count() + u64::from(aggregator)) * self.unit;
        let start = round % self.windows_per_unit * self.window;
        (unit + start).max(self.hull.start)..(unit + self.unit.min(start + self.window)).min(self.hull.end)
    }

    /// The first byte from `offset` on that belongs to an aggregator. It may lie past the hull.
    pub fn next_owned(&self, aggregator: u32, offset: u64) -> u64 {
        let unit = (offset - self.base) / self.unit;
        let ahead = (u64::from(aggregator) + self.count() - unit % self.count()) % self.count();
        offset.max((unit + ahead).saturating_mul(self.unit).saturating_add(self.base))
    }

    fn count(&self) -> u64 {
        self.aggregators.into()
    }
}

#[cfg(test)]
mod tests {
    use proptest::option::of;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn each_byte_is_in_one_window_that_fits_the_buffer_and_a_stripe(
            (start, len, ranks) in (0..500u64, 1..500u64, 1..9u32),
            (buffer, stripe, servers, nodes) in (1..60u64, of(1..90u64), of(1..7u64), of(1..9u64)),
        ) {
            let hints = Hints::default().or(Key::AggregatorBuffer, Some(buffer)).or(Key::StripeSize, stripe);
            let hints = hints.or(Key::StripeCount, servers).or(Key::Aggregators, nodes);
            let partition = Partition::new(start..start + len, ranks, &hints);
            let all = 0..partition.aggregators;
            prop_assert!(all.clone().map(|each| partition.rank_of(each)).chain([ranks]).is_sorted_by(|a, b| a < b));
            prop_assert!(nodes.is_none_or(|nodes| partition.count() <= nodes));
            let mut last_round = vec![0; all.len()];
            for offset in start..start + len {
                let (aggregator, round) = partition.locate(offset);
                let window = partition.window(aggregator, round);
                prop_assert!(window.contains(&offset) && window.end - window.start <= buffer);
                prop_assert!(window.clone().all(|at| partition.locate(at) == (aggregator, round)));
                prop_assert!(stripe.is_none_or(|stripe| window.start / stripe == (window.end - 1) / stripe));
                prop_assert!(round >= std::mem::replace(&mut last_round[aggregator as usize], round));
                for each in all.clone() {
                    let next = (offset..).find(|&at| partition.locate(at).0 == each);
                    prop_assert_eq!(Some(partition.next_owned(each, offset)), next);
                }
            }
        }
    }
}
