//! Moves a vector from blocks to a cyclic distribution, and back reversed under a memory budget.

use std::process::ExitCode;
use std::time::Instant;

use striate::{Axis, DistArray, Global, Plan, section};

const LEN: usize = 1 << 22;
const RUNS: u32 = 10;

fn main() -> ExitCode {
    striate::run(4, |world| {
        let mut blocks = DistArray::from_fn(world, [Axis::block(LEN)], |Global([i])| i as f64)?;
        let mut cyclic = DistArray::zeros(world, [Axis::cyclic(LEN)])?;

        let plan = Plan::new(&cyclic, &blocks)?;
        plan.run(&mut cyclic, &blocks)?;
        let start = Instant::now();
        (0..RUNS).try_for_each(|_| plan.run(&mut cyclic, &blocks))?;
        let time = start.elapsed() / RUNS;
        assert!(cyclic.local().iter().copied().eq((world.rank()..LEN).step_by(world.size()).map(|i| i as f64)));

        Plan::with_budget(&blocks, cyclic.slice(section![..;-1])?, 1 << 20)?.run(&mut blocks, &cyclic)?;
        blocks.view().for_each_local(|Global([i]), &x| assert_eq!(x, (LEN - 1 - i as usize) as f64));

        world.barrier()?;
        if world.rank() == 0 {
            println!("{LEN} doubles on {} ranks, block to cyclic in {time:.1?}: all in place", world.size());
        }
        Ok(())
    })
}
