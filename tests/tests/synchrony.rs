//! The engine's synchronisation flags, which MPI does not offer, with a rank that comes late.
//!
//! The test starts itself as a job.

use std::time::Duration;

use striate_engine::coll::{Call, Collective, Flags, Kind, Root, Synchrony};
use striate_engine::{Buffer, Comm, Mode, Pattern, Result, Source};
use striate_tests::{Run, mpiexec};

const NAME: &str = "only_all_sync_makes_ranks_wait_for_a_late_one";
const LATE: u32 = 2;

/// Rank 0 broadcasts, and ranks 0 and 1 tell the late rank when they have left.
fn broadcast(world: &Comm, flags: Flags) -> Result {
    let from = |rank| Pattern { source: Source::Rank(rank), tag: None };
    let hear_both = || (0..LATE).try_for_each(|rank| world.recv(&Buffer::EMPTY, from(rank)).map(drop));
    let holds_back = flags.entry == Synchrony::AllSync || flags.exit == Synchrony::AllSync;
    if world.rank() == LATE && holds_back {
        std::thread::sleep(Duration::from_millis(30));
        assert!(
            world.probe(from(0), false)?.or(world.probe(from(1), false)?).is_none(),
            "a rank left early: {flags:?}"
        );
    } else if world.rank() == LATE {
        // This would never return if the others waited.
        hear_both()?;
    }
    let mut value = [if world.rank() == 0 { 7u8 } else { 0 }];
    // SAFETY: the value outlives the blocking call.
    let data = [unsafe { Buffer::bytes(value.as_mut_ptr(), 1) }];
    world.collective(&Collective::new(
        Call { root: Root::Rank(0), flags, ..Call::new(Kind::Bcast, 1) },
        &data,
        &data,
    ))?;
    assert_eq!(value, [7]);
    match world.rank() {
        LATE if holds_back => hear_both()?,
        LATE => {}
        _ => world.send(&Buffer::EMPTY, Some(LATE), 0, Mode::Standard)?,
    }
    world.barrier()
}

#[test]
fn only_all_sync_makes_ranks_wait_for_a_late_one() -> Result {
    if std::env::var_os("STRIATE_TEST_RANK").is_none() {
        let mut job = mpiexec(3);
        job.arg(std::env::current_exe().unwrap()).args(["--exact", NAME]).env("STRIATE_TEST_RANK", "1");
        assert_eq!(job.run().success().matches("1 passed").count(), 3);
        return Ok(());
    }
    striate_engine::init()?;
    let (world, all) = (Comm::world(), [Synchrony::NoSync, Synchrony::MySync, Synchrony::AllSync]);
    all.iter().try_for_each(|&entry| all.iter().try_for_each(|&exit| broadcast(&world, Flags { entry, exit })))?;
    striate_engine::finalize()
}
