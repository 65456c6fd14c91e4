//! Halos and ghosts.

use fastrand::Rng;
use striate::op::Sum;
use striate::{Axis, Comm, DistArray, ErrorKind, Ghosts, Global, Local, Result, Stencil, Traffic};

use crate::refused;

#[striate::test(ranks = [1, 2, 4, 6])]
fn halos_of_any_width_hold_what_they_stand_for(world: &Comm) -> Result<()> {
    let mut rng = Rng::with_seed(world.size() as u64);
    let value = |[i, j, k]: [isize; 3]| 1 + 10_000 * i + 100 * j + k;
    for round in 0..40 {
        let drawn = [(); 3].map(|()| (rng.usize(1..8), rng.usize(..4), rng.bool()));
        let plain = |(len, width, _)| Axis::block(len).halo(width);
        let axes = drawn.map(|axis| if axis.2 { plain(axis).periodic() } else { plain(axis) });
        let (mut a, stencil) =
            (DistArray::from_fn(world, axes, |index| value(index.0))?, [Stencil::Star, Stencil::Box][round % 2]);
        let before = Traffic::now();
        if round % 4 < 2 {
            a.exchange_halos(stencil)?;
        } else {
            a.start_halo_exchange(stencil)?;
            refused(a.start_halo_exchange(stencil), ErrorKind::Argument, &["not been finished"]);
            a.local_mut().map_inplace(|x| *x = -*x);
            a.finish_halo_exchange()?;
            a.local_mut().map_inplace(|x| *x = -*x);
        }
        let traffic = Traffic::now() - before;
        assert!(traffic.messages <= world.size() as u64 && traffic.collective_messages == 0);
        if a.local().is_empty() {
            continue;
        }
        let (Global(corner), part) = (a.to_global(Local([0; 3])), a.local_shape());
        for (index, &found) in a.with_halos().indexed_iter() {
            let local = [0, 1, 2].map(|axis| <[usize; 3]>::from(index)[axis] as isize - drawn[axis].1 as isize);
            let global = [0, 1, 2].map(|axis| corner[axis] + local[axis]);
            let outside = (0..3).filter(|&axis| !(0..part[axis] as isize).contains(&local[axis])).count();
            let exists = (0..3).all(|axis| drawn[axis].2 || (0..drawn[axis].0 as isize).contains(&global[axis]));
            let filled = exists && (outside < 2 || stencil == Stencil::Box);
            let wrapped = [0, 1, 2].map(|axis| global[axis].rem_euclid(drawn[axis].0 as isize));
            assert_eq!(found, if filled { value(wrapped) } else { 0 }, "{drawn:?} at {global:?}");
        }
    }
    Ok(())
}

#[striate::test(ranks = [1, 5])]
fn ghosts_follow_their_owners_and_add_back(world: &Comm) -> Result<()> {
    let len = |rank: usize| 3 + 20 * rank;
    let wanted = |rank: usize| {
        let mut rng = Rng::with_seed(rank as u64);
        Vec::from_iter(
            (0..(rank + 4) % 5 * 30)
                .map(|_| rng.usize(..world.size()))
                .collect::<Vec<_>>()
                .into_iter()
                .map(|owner| (owner, rng.usize(..len(owner)))),
        )
    };
    let (own, mut owned) =
        (wanted(world.rank()), Vec::from_iter((0..len(world.rank())).map(|index| 1000 * world.rank() + index)));
    let mut plan = Ghosts::new(world, owned.len(), own.iter().copied())?;
    let (mut ghosts, mut later) = (vec![0; plan.count()], vec![0; plan.count()]);
    plan.exchange(&owned, &mut ghosts)?;
    assert!(own.iter().map(|(owner, index)| 1000 * owner + index).eq(ghosts.iter().copied()));
    plan.start_exchange(&owned)?;
    owned.fill(0);
    plan.finish_exchange(&mut later)?;
    assert_eq!(later, ghosts);

    plan.accumulate(&vec![1; plan.count()], &mut owned, Sum)?;
    let all: Vec<_> = (0..world.size()).flat_map(wanted).collect();
    assert!(
        (0..owned.len()).map(|index| all.iter().filter(|&&ghost| ghost == (world.rank(), index)).count()).eq(owned)
    );
    refused(
        Ghosts::<u8>::new(world, 2, (world.rank() == 0).then_some((0, 2))),
        ErrorKind::Bounds,
        &["rank 0", "element 2"],
    );

    let a = DistArray::from_fn(world, [Axis::block(9).halo(1), Axis::cyclic(4)], |Global([i, j])| 10 * i + j)?;
    let mut ghosts = [0; 2];
    a.ghosts([Global([8, 3]), Global([2, 0])])?.exchange(a.as_slice(), &mut ghosts)?;
    assert_eq!(ghosts, [83, 20]);
    Ok(())
}
