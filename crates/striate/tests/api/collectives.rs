//! Collectives and communicators.

use striate::ndarray::Array2;
use striate::op::{BitXor, Max, Min, Op, Product, Sum};
use striate::{Comm, Complex, ErrorKind, Result};

use crate::model::compose;
use crate::refused;

#[striate::test(ranks = [1, 2, 5])]
fn data_moves_in_order_of_rank(world: &Comm) -> Result<()> {
    let (me, p, root) = (world.rank(), world.size(), world.size() / 2);
    let at_root = |all: Vec<usize>| if me == root { all } else { Vec::new() };
    let mut matrix = Array2::from_elem((3, 2), me);
    world.broadcast(&mut matrix.column_mut(1), root)?;
    assert_eq!(matrix.as_slice().unwrap(), [me, root].repeat(3));

    for len in [|_| 2, |rank| rank * 3000] {
        let all = Vec::from_iter((0..p).flat_map(|rank| vec![rank; len(rank)]));
        assert_eq!(world.all_gather(&vec![me; len(me)])?, all);
        assert_eq!(world.gather(&vec![me; len(me)], root)?, at_root(all));
    }
    assert_eq!(world.scatter(&at_root(Vec::from_iter(0..2 * p)), root)?, [2 * me, 2 * me + 1]);
    assert_eq!(
        world.all_to_all(&Vec::from_iter((0..p).map(|to| [me, to])))?,
        Vec::from_iter((0..p).map(|from| [from, me]))
    );
    let parts = Vec::from_iter((0..p).map(|to| vec![me; to]));
    assert_eq!(world.scatter_parts(&parts, root)?, vec![root; me]);
    assert_eq!(world.all_to_all_parts(&parts)?, Vec::from_iter((0..p).map(|from| vec![from; me])));

    let (mut name, names) = ("x".repeat(me), Vec::from_iter((0..p).map(|rank| "x".repeat(rank))));
    assert_eq!(world.all_gather_values(&name)?, names);
    assert_eq!(world.gather_values(&name, root)?, names[..if me == root { p } else { 0 }]);
    world.broadcast_value(&mut name, root)?;
    assert_eq!(name, names[root]);
    Ok(())
}

#[striate::test(ranks = [1, 2, 5])]
fn reductions_keep_the_order_of_ranks(world: &Comm) -> Result<()> {
    let (me, p) = (world.rank(), world.size());
    for len in [p, 5000 * p] {
        let of = |rank: usize| Vec::from_iter((0..len).map(|at| ((3 * rank + at) << 33 | 1 << 32 | (rank + 7)) as u64));
        let up_to =
            |end: usize| (0..end).map(of).reduce(|a, b| a.into_iter().zip(b).map(|(a, b)| compose(a, b)).collect());
        let (mut all, mut scanned, mut before, total) = (of(me), of(me), of(me), up_to(p).unwrap());
        world.all_reduce(&mut all, compose).and(world.scan(&mut scanned, compose))?;
        world.exclusive_scan(&mut before, compose)?;
        assert!(all == total && Some(scanned) == up_to(me + 1) && before == up_to(me).unwrap_or(of(0)));
        assert_eq!(world.reduce(&of(me), compose, p - 1)?, total[..if me == p - 1 { len } else { 0 }]);
        assert_eq!(world.reduce_scatter(&of(me), compose)?, total[me * len / p..][..len / p]);
    }
    assert_eq!(world.all_reduce_one(me as u8, BitXor)?, (0..p as u8).fold(0, |a, b| a ^ b));
    assert_eq!(world.all_reduce_one(Complex::new(0.0, 1.0), Product)?, Complex::<f64>::i().powu(p as u32));
    Ok(())
}

#[striate::test(ranks = 2)]
fn builtins_act_alike_in_kernels_and_on_single_values(world: &Comm) -> Result<()> {
    let same = |a: f64, b: f64| a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan();
    for (a, b) in [(0.0, -0.0), (-0.0, 0.0), (f64::NAN, 1.0), (1.0, f64::NAN), (2.0, -3.0)] {
        let own = [a, b][world.rank()];
        assert!(
            same(world.all_reduce_one(own, Min)?, Min.apply(a, b))
                && same(world.all_reduce_one(own, Max)?, Max.apply(a, b))
        );
    }
    assert_eq!((world.all_reduce_one(200u8, Sum)?, Sum.apply(200u8, 200)), (144, 144));
    Ok(())
}

#[striate::test(ranks = 4)]
fn nonblocking_collectives_run_on_split_communicators(world: &Comm) -> Result<()> {
    let half = world.split(world.rank() % 2, -(world.rank() as isize))?;
    assert_eq!(half.all_gather(&[world.rank()])?, [world.rank() % 2 + 2, world.rank() % 2]);
    let (barrier, sum) = (world.start_barrier()?, half.duplicate()?.start_all_reduce(vec![world.rank(); 9000], Sum)?);
    let (first, mut most, mut last) = (world.start_broadcast([world.rank()], 0)?, [world.rank()], [world.rank()]);
    striate::scope(|scope| {
        scope.all_reduce(world, &mut most, Max).and(scope.broadcast(&half, &mut last, 0)).map(drop)
    })?;
    assert_eq!((first.wait()?, most, last), ([0], [3], [world.rank() % 2 + 2]));
    assert_eq!(sum.wait()?, vec![2 * (world.rank() % 2) + 2; 9000]);
    barrier.wait()
}

#[striate::test(ranks = 3)]
fn ranks_that_disagree_get_errors_and_go_on(world: &Comm) -> Result<()> {
    let odd = world.rank() == 1;
    refused(
        if odd { world.gather(&[0i32], 0).map(drop) } else { world.gather(&[0f32], 0).map(drop) },
        ErrorKind::Type,
        &["i32", "f32"],
    );
    refused(world.scatter(&[0u8; 4], 2), ErrorKind::Length, &["rank 2"]);
    refused(world.all_to_all(&vec![0u8; 3 + 3 * usize::from(odd)]), ErrorKind::Length, &["rank 1 of 2"]);
    if odd {
        refused(world.broadcast(&mut [0u8; 3], 0), ErrorKind::Length, &["2 elements", "has 3"]);
    } else {
        world.broadcast(&mut [0u8; 2], 0)?;
    }
    assert_eq!(world.all_reduce_one(1, Sum)?, 3);
    Ok(())
}
