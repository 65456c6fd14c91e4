//! Arrays: their indices, their limits, and cases too large for the model.

use striate::ErrorKind::*;
use striate::op::{Commutative, Max, Min, Sum};
use striate::{Axis, Comm, DistArray, Global, Local, Plan, Result, section};

use crate::refused;

#[striate::test(ranks = [1, 3])]
fn overlapping_slices_are_copied_as_if_through_a_temporary(world: &Comm) -> Result<()> {
    for axis in [Axis::block(8), Axis::cyclic(8)] {
        let mut a = DistArray::from_fn(world, [axis], |Global([i])| i)?;
        a.copy_within(0..7, 1..8)?;
        assert_eq!(a.access(|all| all.get(..))?.as_slice(), Some(&[0, 0, 1, 2, 3, 4, 5, 6][..]));
    }
    Ok(())
}

#[striate::test(ranks = 6)]
fn global_and_local_indices_map_to_each_other(world: &Comm) -> Result<()> {
    let axes = [Axis::block(7).starting_at(-3).halo(1), Axis::block_cyclic(9, 2).starting_at(1)];
    let mut a = DistArray::from_fn(world, axes, |Global(index)| index)?;
    assert_eq!((a.grid(), a.shape(), a.lower()), ([3, 2], [7, 9], Global([-3, 1])));
    assert_eq!(a.locate(Global([0, 7]))?, (3, Local([0, 2])));
    for ((i, j), &index) in a.local().indexed_iter() {
        assert_eq!(
            (a.to_global(Local([i, j])), a.locate(Global(index))?),
            (Global(index), (world.rank(), Local([i, j])))
        );
        assert_eq!((a[Local([i, j])], a.get(Global(index)), a.with_halos()[[i + 1, j]]), (index, Some(&index), index));
    }
    assert_eq!(a.get_mut(Global([0, 7])).is_some(), world.rank() == 3);
    let many = DistArray::from_fn(world, [Axis::cyclic(2); 8], |Global(index)| index.iter().sum::<isize>())?;
    assert_eq!((many.local().ndim(), many.reduce(Sum)?), (8, Some(4 << 8)));
    Ok(())
}

#[striate::test(ranks = 2)]
fn wrong_arrays_and_slices_are_refused_with_their_cause(world: &Comm) -> Result<()> {
    let make = |axis| DistArray::<u8, 1>::zeros(world, [axis]);
    refused(make(Axis::block_cyclic(4, 0)), Argument, &["axis 0", "block size"]);
    refused(make(Axis::block(4).over(3)), Argument, &["over 3 ranks", "are 2"]);
    refused(make(Axis::cyclic(4).halo(1)), Argument, &["halo"]);
    refused(make(Axis::block(4).starting_at(isize::MAX)), Argument, &["overflow"]);
    refused(make(Axis::block(1 << 55)), Resource, &[]);
    refused(DistArray::<u8, 2>::zeros(world, [Axis::block(1 << 40); 2]), Resource, &["too large"]);
    refused(make(Axis::block(4 + world.rank())), Disagreement, &["DistArray::zeros"]);

    let (mut a, b) = (make(Axis::block(8).starting_at(1))?, make(Axis::cyclic(8))?);
    refused(a.slice(0..4), Bounds, &["0..4", "1..9"]);
    refused(a.slice(9), Bounds, &["1..9"]);
    refused(a.slice(section![..;0]), Argument, &["step"]);
    refused(a.slice(section![.., ..]), Argument, &["2 subscripts"]);
    refused(a.assign(b.slice(1..)?), Length, &["[7]", "[8]"]);
    refused(a.slice_mut(1..5)?.assign(b.slice(world.rank()..world.rank() + 4)?), Disagreement, &["assign"]);
    refused(Plan::new(&b, &b)?.run(&mut a, &b), Argument, &["target"]);
    refused(a.assign(&DistArray::zeros(&world.split(world.rank(), 0)?, b.axes())?), Argument, &["different ranks"]);
    a.assign(&b)
}

#[striate::test(ranks = [2, 5])]
fn long_arrays_survive_every_way_of_copying(world: &Comm) -> Result<()> {
    let n = 700;
    let deals = [Axis::block(n), Axis::cyclic(n), Axis::block_cyclic(n, 7), Axis::block_cyclic(n, 96), Axis::whole(n)];
    let mut last = DistArray::from_fn(world, [deals[0], deals[4]], |Global([i, j])| (1000 * i + j) as u32)?;
    for (turn, (rows, columns)) in [(4, 0), (4, 1), (4, 0), (2, 3), (1, 2), (3, 1), (0, 4)].into_iter().enumerate() {
        let mut next = DistArray::zeros(world, [deals[rows], deals[columns]])?;
        next.assign(&last)?;
        next.view().for_each_local(|Global([i, j]), &x| assert_eq!(x as isize, 1000 * i + j, "turn {turn}"));
        last.assign(next.t())?;
        last.view().for_each_local(|Global([j, i]), &x| assert_eq!(x as isize, 1000 * i + j, "turn {turn}"));
        last = next;
    }
    assert_eq!((last.reduce(Min)?, last.reduce(Max)?), (Some(0), Some(699_699)));
    assert_eq!(last.slice(section![3, ..10])?.reduce(Commutative(|a, b| a + b))?, Some(30_045));
    Ok(())
}

#[striate::test(ranks = 4)]
fn ranks_stop_searching_once_an_earlier_match_is_known(world: &Comm) -> Result<()> {
    for (axis, most) in [(Axis::block(1 << 20), 5000), (Axis::cyclic(1 << 20), 1250)] {
        let (a, mut tried) = (DistArray::from_fn(world, [axis], |Global([i])| i)?, 0);
        let found = a.find(|&i| {
            tried += 1;
            i == 3999
        });
        assert_eq!(found?, Some(Global([3999])));
        assert!(tried <= most + 32, "{tried}");
    }
    Ok(())
}

/// A field of `/proc/self/status`, in bytes.
fn memory(field: &str) -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    line.trim_matches([':', '\t', ' ', 'k', 'B']).parse::<usize>().unwrap() << 10
}

#[striate::test(ranks = 2)]
fn a_budget_bounds_the_memory_of_a_transfer(world: &Comm) -> Result<()> {
    let (n, budget) = (8 << 20, 1 << 20);
    let mut a = DistArray::from_fn(world, [Axis::block(n)], |Global([i])| i)?;
    let mut b = DistArray::from_fn(world, [Axis::cyclic(n)], |_| 1)?;
    let before = memory("VmRSS");
    Plan::with_budget(&b, &a, budget)?.run(&mut b, &a)?;
    Plan::with_budget(a.slice(1..)?, a.slice(..n - 1)?, budget)?.run_within(&mut a)?;
    let sum = b.access(|all| {
        all.with_budget(budget).stream(.., 0)?.try_fold(0, |sum, piece| Ok(sum + piece?.iter().sum::<isize>()))
    })?;
    let added = memory("VmHWM") - before;
    assert!(added < 8 << 20, "{added} bytes");
    assert_eq!((sum, a.reduce(Sum)?), ((0..n as isize).sum(), Some((0..n as isize - 1).sum())));
    drop(a);
    assert!(memory("VmRSS") < before - (16 << 20));
    Ok(())
}
