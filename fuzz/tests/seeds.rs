//! Each target on its seeds, and on a few hundred seeded changes to them.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};
use striate_fuzz::TARGETS;

#[test]
fn every_seed_is_accepted() {
    for target in TARGETS {
        for (number, seed) in (target.seeds)().iter().enumerate() {
            assert!(target.check(seed), "{} refuses seed {number}", target.name);
        }
    }
}

#[test]
fn the_properties_hold_of_damaged_seeds() {
    for target in TARGETS {
        let changes = prop::collection::vec((any::<Index>(), any::<u8>(), 0..3), 1..4);
        let config = Config { cases: 300, rng_seed: RngSeed::Fixed(9), failure_persistence: None, ..Config::default() };
        let outcome = TestRunner::new(config).run(&(select((target.seeds)()), changes), |(mut input, changes)| {
            for (place, byte, how) in changes {
                let at = place.index(input.len());
                match how {
                    0 => input[at] = byte,
                    1 => input.insert(at, input[usize::from(byte) % input.len()]),
                    _ => input.truncate(at + 1),
                }
            }
            target.check(&input);
            Ok(())
        });
        outcome.unwrap_or_else(|failure| panic!("{}: {failure}", target.name));
    }
}
