//! UPC's collectives.

use std::time::Duration;

use striate::op::Sum;
use striate::upc::{self, Flags, Synchrony};
use striate::{Any, Axis, Comm, DistArray, ErrorKind, Global, Result, section};

use crate::refused;

#[striate::test(ranks = [1, 2, 5])]
fn parts_are_relocated_as_in_upc(world: &Comm) -> Result<()> {
    let (p, me) = (world.size() as isize, world.rank() as isize);
    let blocks = |each: isize| DistArray::from_fn(world, [Axis::block((each * p) as usize).halo(1)], |Global([i])| i);
    let part = |array: &DistArray<isize, 1>| array.local().to_vec();
    let (wide, narrow, last) = (blocks(2 * p)?, blocks(2)?, 2 * p * (p - 1));
    for flags in [Flags::default(), Flags::MYSYNC, Flags::NOSYNC, Flags::new(Synchrony::NoSync, Synchrony::AllSync)] {
        let (mut two, mut many) = (blocks(2)?, blocks(2 * p)?);
        upc::broadcast(&mut two, wide.slice(section![last..last + 2;-1])?, flags)?;
        assert_eq!(part(&two), [last + 1, last]);
        upc::scatter(&mut two, wide.slice(last..)?, flags)?;
        assert_eq!(part(&two), [last + 2 * me, last + 2 * me + 1]);
        upc::gather(many.slice_mut(last..)?, &narrow, flags)?;
        assert_eq!(part(&many), if me == p - 1 { Vec::from_iter(0..2 * p) } else { part(&wide) });
        upc::gather_all(&mut many, &narrow, flags)?;
        assert_eq!(part(&many), Vec::from_iter(0..2 * p));
        upc::exchange(&mut many, &wide, flags)?;
        assert_eq!(part(&many), Vec::from_iter((0..p).flat_map(|from| [0, 1].map(|at| 2 * p * from + 2 * me + at))));
        upc::permute(&mut two, &narrow, &Vec::from_iter((1..=world.size()).map(|to| to % world.size())), flags)?;
        assert_eq!(part(&two), [0, 1].map(|at| 2 * ((me + p - 1) % p) + at));
        assert_eq!(upc::reduce(&narrow, Sum, flags)?, Some((0..2 * p).sum()));
        upc::prefix_reduce(&mut two, &narrow, Sum, flags)?;
        assert_eq!(part(&two), [(0..=2 * me).sum::<isize>(), (0..=2 * me + 1).sum()]);
    }
    Ok(())
}

#[striate::test(ranks = 3)]
fn parts_may_be_uneven_but_must_fit(world: &Comm) -> Result<()> {
    let flags = Flags::default();
    let source = DistArray::from_fn(world, [Axis::block_cyclic(4, 4).first_owner(1)], |Global([i])| i + 1)?;
    let mut target = DistArray::zeros(world, [Axis::block(4)])?;
    upc::scatter(&mut target, &source, flags)?;
    assert_eq!(target.as_slice(), [&[1, 2][..], &[3, 4], &[]][world.rank()]);
    refused(upc::broadcast(&mut target, &source, flags), ErrorKind::Length, &["needs 4", "[2, 2, 0]"]);
    refused(upc::gather(&mut target, &source, flags), ErrorKind::Argument, &["one rank"]);
    refused(upc::permute(&mut target, &source, &[0, 2, 2], flags), ErrorKind::Argument, &["permutation"]);
    Ok(())
}

#[striate::test(ranks = 2)]
fn allsync_holds_the_root_back_and_mysync_does_not(world: &Comm) -> Result<()> {
    let (source, mut target) =
        (DistArray::<u8, 1>::zeros(world, [Axis::whole(1)])?, DistArray::zeros(world, [Axis::block(2)])?);
    for (flags, root_may_leave) in [(Flags::MYSYNC, true), (Flags::default(), false)] {
        if world.rank() == 1 && root_may_leave {
            world.probe(0, 0)?;
        } else if world.rank() == 1 {
            std::thread::sleep(Duration::from_millis(100));
            assert_eq!(world.try_probe(Any, Any)?, None);
        }
        upc::broadcast(&mut target, &source, flags)?;
        if world.rank() == 0 { world.send_value("left", 1, 0)? } else { drop(world.receive_value::<String>(0, 0)?) }
    }
    Ok(())
}
