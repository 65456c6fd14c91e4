//! Jobs whose ranks die.

use striate::op::Sum;
use striate::{Any, Axis, Comm, DistArray, ErrorKind, Global, Result};

use crate::refused;

fn die_if(doomed: bool) {
    if doomed {
        std::process::exit(9);
    }
}

#[striate::test(ranks = 3, survive)]
fn calls_that_need_a_dead_rank_fail_and_others_do_not(world: &Comm) -> Result<()> {
    die_if(world.rank() == 1);
    refused(world.receive::<u8>(1, 0), ErrorKind::Failed, &["rank 1 has died"]);
    refused(world.send(&vec![0u8; 1 << 22], 1, 0), ErrorKind::Failed, &["rank 1 has died"]);
    refused(world.start_receive([0u8], Any, 5)?.wait(), ErrorKind::Failed, &["rank 1 has died"]);
    refused(world.all_reduce_one(1, Sum), ErrorKind::Failed, &["died"]);
    assert!(!world.agree(true)?);
    assert_eq!(world.acknowledge_failures()?, [1]);
    assert!(world.agree(true)? && !world.agree(world.rank() == 0)?);
    world.send(&[world.rank()], 2 - world.rank(), 0)?;
    assert_eq!(world.receive::<usize>(Any, 0)?.0, [2 - world.rank()]);
    Ok(())
}

#[striate::test(ranks = 3)]
fn a_revocation_calls_back_those_that_wait(world: &Comm) -> Result<()> {
    let comm = world.duplicate()?;
    if world.rank() == 0 {
        comm.revoke()?;
    }
    refused(comm.receive::<u8>(Any, 0), ErrorKind::Revoked, &["revoked"]);
    assert_eq!(comm.shrink()?.all_reduce_one(1, Sum)?, 3);
    Ok(())
}

#[striate::test(ranks = 5, survive)]
fn gathers_and_reductions_hold_exactly_the_survivors(world: &Comm) -> Result<()> {
    die_if(world.rank() == 1);
    let gathered = world.gather_survivors(&vec![world.rank(); world.rank() + 1], 2)?;
    let expected = [vec![0], vec![], vec![2; 3], vec![3; 4], vec![4; 5]];
    assert_eq!(
        (&gathered.value[..], &gathered.missing[..]),
        (&expected[..usize::from(world.rank() == 2) * 5], &[1][..])
    );
    // This one dies in the middle of the reduction.
    let add = |a: u64, b: u64| {
        die_if(world.rank() == 3);
        a + b
    };
    let sum = world.all_reduce_survivors(&[1u64 << world.rank()], add)?;
    assert_eq!(sum.value, [31 - sum.missing.iter().map(|rank| 1 << rank).sum::<u64>()]);
    die_if(world.rank() == 3);
    let sum = world.reduce_survivors(&[1u64 << world.rank()], Sum, 4)?;
    assert_eq!((sum.value, sum.missing), (if world.rank() == 4 { vec![21] } else { vec![] }, vec![1, 3]));
    refused(world.reduce_survivors(&[0u8], Sum, 3), ErrorKind::Failed, &["root"]);
    assert_eq!(world.all_gather_survivors(&[world.rank()])?.value.concat(), [0, 2, 4]);
    Ok(())
}

#[striate::test(ranks = 3, survive)]
fn replacements_outlive_all_of_the_first_ranks(world: &Comm) -> Result<()> {
    let (mut comm, mut generation) = (world.clone(), [0]);
    loop {
        comm.broadcast(&mut generation, 0)?;
        assert!(comm.agree(true)? && comm.size() == 3);
        if generation == [5] {
            assert!(striate::is_newcomer());
            return Ok(());
        }
        die_if(comm.rank() == 0);
        (comm, generation) = (comm.shrink()?.grow(1)?, [generation[0] + 1]);
    }
}

#[striate::test(ranks = 3, survive)]
fn an_array_keeps_its_own_part_after_a_death(world: &Comm) -> Result<()> {
    let blocks = DistArray::from_fn(world, [Axis::block(30)], |Global([i])| i as u32)?;
    let mut dealt = DistArray::from_fn(world, [Axis::cyclic(30)], |Global([i])| 100 + i as u32)?;
    assert!(world.agree(true)? || world.rank() != 1);
    die_if(world.rank() == 1);
    refused(dealt.assign(&blocks), ErrorKind::Failed, &["died"]);
    assert!(dealt.local().iter().copied().eq((100 + world.rank() as u32..130).step_by(3)));
    Ok(())
}
