//! Prefix sums of a block-cyclic vector, and a linear recurrence solved with an operation that does not commute.

use std::process::ExitCode;

use striate::op::Sum;
use striate::{Axis, DistArray, Global, Plain};

const LEN: usize = 1_000_000;

/// The map from `x` to `factor * x + term`, modulo 2⁶⁴.
#[derive(Clone, Copy, Plain)]
struct Affine {
    factor: u64,
    term: u64,
}

impl Affine {
    fn apply(self, x: u64) -> u64 {
        self.factor.wrapping_mul(x).wrapping_add(self.term)
    }

    fn then(self, next: Self) -> Self {
        Self { factor: next.factor.wrapping_mul(self.factor), term: next.apply(self.term) }
    }
}

fn main() -> ExitCode {
    striate::run(4, |world| {
        let axis = Axis::block_cyclic(LEN, 100).starting_at(1);
        let mut sums = DistArray::from_fn(world, [axis], |Global([i])| i)?;
        sums.prefix_reduce(Sum)?;
        sums.view().for_each_local(|Global([i]), &sum| assert_eq!(sum, i * (i + 1) / 2));
        let passed = sums.find(|&sum| sum > 1_000_000_000)?;
        assert_eq!(passed, Some(Global([44_721])));

        let step = |i: isize| Affine { factor: 2 * i as u64 + 1, term: i as u64 };
        let mut maps = DistArray::from_fn(world, [axis], |Global([i])| step(i))?;
        maps.prefix_reduce(Affine::then)?;
        let mut x = 1;
        for i in 1..=LEN as isize {
            x = step(i).apply(x);
            assert!(maps.get(Global([i])).is_none_or(|map| map.apply(1) == x), "term {i} is wrong");
        }

        world.barrier()?;
        if world.rank() == 0 {
            println!("{LEN} prefix sums and terms of a recurrence on {} ranks: all as in sequence", world.size());
        }
        Ok(())
    })
}
