//! Windows.

use striate::op::{Max, Sum};
use striate::{Comm, ErrorKind, Result, Selection, Traffic, Window};

use crate::refused;

#[striate::test(ranks = [1, 3])]
fn each_end_has_its_own_strides_and_counts(world: &Comm) -> Result<()> {
    let (me, next) = (world.rank(), (world.rank() + 1) % world.size());
    let mut window = Window::zeros(world, 1000 + me)?;
    window.iter_mut().enumerate().for_each(|(at, x)| *x = 10_000 * me + at);
    let (there, here) =
        (Selection::strided(907, &[(4, -300), (3, 20), (2, 3)]), Selection::strided(1, &[(2, 50), (12, 4)]));
    let places = Vec::from_iter((0..24).map(|at| 907 - at / 6 * 300 + at / 2 % 3 * 20 + at % 2 * 3));
    let expected = Vec::from_iter(places.iter().map(|place| 10_000 * next + place));
    let (mut early, values) = ([0; 24], Vec::from_iter(0..24));
    window.access(|remote| {
        for (remote, pieces) in [(remote, 1), (remote.with_budget(48), 4)] {
            let (mut local, before) = ([0; 100], Traffic::now());
            remote.get(next, &there, &mut here.of_mut(&mut local)?)?;
            assert!((0..24).map(|at| local[1 + at / 12 * 50 + at % 12 * 4]).eq(expected.iter().copied()));
            assert_eq!(local.iter().sum::<usize>(), expected.iter().sum::<usize>());
            assert_eq!((Traffic::now() - before).copies, if next == me { 0 } else { pieces });
        }
        for selection in [&there, &Selection::indices(places.iter().copied())] {
            for first in 0..=24 {
                let pieces = remote.with_budget(40).stream(next, selection, first)?.collect::<Result<Vec<_>>>()?;
                assert!(pieces.concat() == expected[first..] && pieces.len() == (24 - first).div_ceil(5));
            }
        }
        assert_eq!(remote.start_get(next, &there, &mut early)?.wait()?[..], expected);
        Ok(())
    })?;
    window.access(|remote| remote.with_budget(1).start_put(next, &there, &values).map(drop))?;
    assert!(
        (0..window.len())
            .all(|at| window[at] == places.iter().position(|&place| place == at).unwrap_or(10_000 * me + at))
    );
    Ok(())
}

#[striate::test(ranks = 2)]
fn nothing_outside_a_part_is_touched(world: &Comm) -> Result<()> {
    let mut window = Window::<u32>::zeros(world, 10 * world.rank())?;
    window.access(|remote| {
        let put = |rank, selection| remote.put(rank, &selection, &[1, 1]);
        refused(put(1, Selection::range(9..11)), ErrorKind::Bounds, &["element 10", "are 10"]);
        refused(put(0, Selection::range(0..2)), ErrorKind::Bounds, &["are 0"]);
        refused(put(1, Selection::strided(1, &[(2, -2)])), ErrorKind::Bounds, &["element -1"]);
        refused(put(1, Selection::strided(0, &[(2, isize::MIN)])), ErrorKind::Bounds, &[]);
        refused(put(1, Selection::indices([0, 1 << 62])), ErrorKind::Bounds, &["overflows"]);
        refused(put(1, Selection::range(0..3)), ErrorKind::Length, &["3 elements", "has 2"]);
        refused(put(2, Selection::range(0..2)), ErrorKind::Argument, &["no rank 2"]);
        refused(remote.load(1, 10), ErrorKind::Bounds, &["element 10"]);
        refused(remote.stream(1, &Selection::range(0..4), 5), ErrorKind::Bounds, &["element 5"]);
        Ok(())
    })?;
    assert!(window.iter().all(|&x| x == 0));
    refused(Window::<u64>::zeros(world, usize::MAX * world.rank()), ErrorKind::Resource, &[]);
    Ok(())
}

#[striate::test(ranks = 4)]
fn atomics_lose_no_update(world: &Comm) -> Result<()> {
    let (mut window, rounds) = (Window::<u64>::zeros(world, 6)?, 200);
    let tickets = window.access(|remote| {
        let round = |_| {
            remote.accumulate(0, &Selection::indices([1, 2, 1]), &[1, 5, 2], Sum)?;
            remote.accumulate(0, &Selection::range(5..6), &[world.rank() as u64], Max)?;
            while remote.compare_and_swap(0, 3, 0, 1)? != 0 {}
            remote.swap(0, 4, remote.load(0, 4)? + 1)?;
            assert_eq!(remote.swap(0, 3, 0)?, 1);
            remote.fetch_op(0, 0, 1, Sum)
        };
        (0..rounds).map(round).collect::<Result<Vec<_>>>()
    })?;
    let (mut all, total) = (world.all_gather(&tickets)?, 4 * rounds);
    all.sort_unstable();
    assert!(all.into_iter().eq(0..total));
    assert_eq!(*window, if world.rank() == 0 { [total, 3 * total, 5 * total, 0, total, 3] } else { [0; 6] });
    Ok(())
}
