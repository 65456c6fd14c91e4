//! Holds assignment, reductions and searches to a sequential model, and counts their messages.

use std::collections::BTreeMap;

use fastrand::Rng;
use striate::op::Sum;
use striate::{Comm, Plan, Traffic};

use crate::model::{Cut, Modelled, Shape, compose, shape, step};

const ROUNDS: usize = 40;

/// Runs each case on fresh random numbers, some number of times.
fn for_seeds(world: &Comm, cases: &[fn(&Comm, &mut Rng)]) {
    for (seed, case) in (world.size() as u64 * 1000..).zip(cases.iter().cycle()).take(ROUNDS * cases.len()) {
        if world.rank() == 0 {
            println!("seed {seed}");
        }
        case(world, &mut Rng::with_seed(seed));
    }
}

/// The traffic of a call on this rank.
fn traffic<R>(call: impl FnOnce() -> striate::Result<R>) -> (R, Traffic) {
    let before = Traffic::now();
    (call().unwrap(), Traffic::now() - before)
}

/// Asserts that so many small collectives explain the messages. In each, a rank sends at most one to every other, and
/// the tuner may add two agreements of its own.
#[track_caller]
fn assert_collectives(world: &Comm, traffic: Traffic, calls: usize) {
    assert!(traffic.collective_messages as usize <= (calls + 2) * (world.size() - 1), "{traffic:?} in {calls} calls");
}

/// How many elements pass between each two different ranks.
fn pairs<const N: usize, const M: usize>(
    from: (&Modelled<N>, &Cut),
    to: (&Modelled<M>, &Cut),
) -> BTreeMap<(usize, usize), usize> {
    let mut pairs = BTreeMap::new();
    for (source, target) in from.1.indices.iter().zip(&to.1.indices) {
        *pairs.entry((from.0.owners[source], to.0.owners[target])).or_default() += 1;
    }
    pairs.retain(|(sender, receiver), _| sender != receiver);
    pairs
}

fn assignment<const N: usize, const M: usize>(world: &Comm, rng: &mut Rng) {
    let axes = N.min(M) - usize::from(rng.usize(..6) == 0);
    let lens = shape(rng, axes);
    let ((mut a, to), (mut b, from)) =
        (Modelled::<N>::with_cut(world, rng, &lens), Modelled::<M>::with_cut(world, rng, &lens));
    let pairs = pairs((&b, &from), (&a, &to));

    let ((), direct) = traffic(|| a.slice_mut(&to).assign(b.slice(&from)));
    a.write(&to, b.read(&from));
    a.check();
    assert_eq!((world.all_reduce_one(direct.copies, Sum).unwrap(), direct.messages), (pairs.len() as u64, 0));
    assert_collectives(world, direct, 2);

    let piece = rng.usize(1..60);
    let plan = Plan::with_budget(a.slice(&to), b.slice(&from), 8 * piece + rng.usize(..8)).unwrap();
    for _ in 0..2 {
        b.values.map_inplace(|value| *value = value.rotate_left(1));
        b.array.view_mut().for_each_local(|_, value| *value = value.rotate_left(1));
        let ((), budgeted) = traffic(|| plan.run(&mut a.array, &b.array));
        a.write(&to, b.read(&from));
        a.check();
        let own = pairs.iter().filter(|((sender, _), _)| *sender == world.rank());
        assert_eq!((budgeted.messages, budgeted.copies), (own.map(|(_, len)| len.div_ceil(piece) as u64).sum(), 0));
    }
    b.check();
}

fn assignment_within<const N: usize>(world: &Comm, rng: &mut Rng) {
    let side = [0, 60, 10, 6][N];
    let mut a = Modelled::new(world, rng, [side; N]);
    for budget in [None, Some(rng.usize(1..200))] {
        let is_shift = rng.bool();
        let along = |_| {
            let steps = [step(rng), step(rng)];
            (rng.usize(1..=side / steps[0].abs().max(steps[1].abs()) as usize), steps)
        };
        let (spans, mut placement): (Vec<_>, Vec<_>) = ((0..N).map(along).collect(), (0..N).collect());
        let shape = |end: usize| spans.iter().map(|&(len, steps)| (len, steps[end])).collect::<Shape>();
        let to = a.cut(rng, &shape(0), &placement);
        placement.rotate_left(if is_shift { 0 } else { rng.usize(..N) });
        let from = a.cut(rng, &shape(usize::from(!is_shift)), &placement);
        let (target, source) = (a.slice(&to), a.slice(&from));
        let plan =
            budget.map_or_else(|| Plan::new(&target, &source), |bytes| Plan::with_budget(&target, &source, bytes));
        let ((), traffic) = traffic(|| plan?.run_within(&mut a.array));
        a.write(&to, a.read(&from));
        a.check();
        let expected = budget.map_or(pairs((&a, &from), (&a, &to)).len(), |_| 0);
        assert_eq!(world.all_reduce_one(traffic.copies, Sum).unwrap(), expected as u64);
    }
}

#[striate::test(ranks = 1..=7)]
fn assignment_matches_the_model_with_one_transfer_for_each_pair(world: &Comm) {
    for_seeds(
        world,
        &[assignment::<1, 1>, assignment::<2, 2>, assignment::<3, 3>, assignment::<1, 2>, assignment::<3, 2>],
    );
}

#[striate::test(ranks = 1..=7)]
fn assignment_within_an_array_acts_as_if_through_a_temporary(world: &Comm) {
    for_seeds(world, &[assignment_within::<1>, assignment_within::<2>, assignment_within::<3>]);
}

fn random_cut<const N: usize>(world: &Comm, rng: &mut Rng) -> (Modelled<N>, Cut) {
    let axes = N - usize::from(rng.usize(..4) == 0);
    let lens = shape(rng, axes);
    Modelled::with_cut(world, rng, &lens)
}

fn reductions<const N: usize>(world: &Comm, rng: &mut Rng) {
    let (mut a, cut) = random_cut::<N>(world, rng);
    let (values, others) = (a.read(&cut), world.size() as u64 - 1);

    let (sum, commuting) = traffic(|| a.slice(&cut).reduce(Sum));
    assert_eq!((sum, commuting.messages), (values.iter().copied().reduce(u64::wrapping_add), 0));
    assert_collectives(world, commuting, 1);

    let (composed, ordered) = traffic(|| a.slice(&cut).reduce(compose));
    assert_eq!(composed, values.iter().copied().reduce(compose));
    assert!(ordered.messages <= others && ordered.copies == 0, "{ordered:?}");
    assert_collectives(world, ordered, 1);

    let ((), prefix) = traffic(|| a.slice_mut(&cut).prefix_reduce(compose));
    let next =
        |so_far: &mut Option<u64>, &value| Some(*so_far.insert(so_far.map_or(value, |so_far| compose(so_far, value))));
    a.write(&cut, values.iter().scan(None, next));
    a.check();
    // The totals go out as in a reduction, and come back the same way.
    let all = |traffic: Traffic| world.all_reduce_one(traffic.messages, Sum).unwrap();
    assert_eq!(all(prefix), 2 * all(ordered));
    assert_collectives(world, prefix, 1);
}

#[striate::test(ranks = 1..=7)]
fn reductions_and_prefixes_keep_the_global_order(world: &Comm) {
    for_seeds(world, &[reductions::<1>, reductions::<1>, reductions::<2>, reductions::<3>]);
}

fn search<const N: usize>(world: &Comm, rng: &mut Rng) {
    let (a, cut) = random_cut::<N>(world, rng);
    for rarity in [2, 40, 400, u64::MAX] {
        let matches = |value: &u64| value.is_multiple_of(rarity);
        let (found, traffic) = traffic(|| a.slice(&cut).find(matches));
        assert_eq!(found, a.read(&cut).iter().position(matches).map(|position| a.global(&cut.indices[position])));
        assert_eq!((traffic.messages, traffic.copies), (0, 0));
        assert_collectives(world, traffic, cut.indices.len() / 32 + 1);
    }
}

#[striate::test(ranks = 1..=7)]
fn find_gives_the_first_match(world: &Comm) {
    for_seeds(world, &[search::<1>, search::<2>, search::<3>]);
}

fn remote_sections<const N: usize>(world: &Comm, rng: &mut Rng) {
    let side = [0, 90, 12, 6][N];
    let mut a = Modelled::new(world, rng, [side; N]);
    let along = |step: isize| (side / step.unsigned_abs() / 2 + 1, step);
    let shape: Shape = (0..N).map(|_| along(step(rng))).collect();
    let cut = a.cut(rng, &shape, &Vec::from_iter(0..N));
    let (values, budget, writer) = (a.read(&cut), rng.usize(8..300), rng.usize(..world.size()));
    let (first, globals) =
        (rng.usize(..=values.len()), Vec::from_iter(cut.indices.iter().map(|index| a.global(index))));
    let section = &cut.section;
    let mut copy = (a.array.access(|all| {
        let pieces = all.with_budget(budget).stream(section, first)?.collect::<striate::Result<Vec<_>>>()?;
        assert!(pieces.concat() == values[first..] && pieces.iter().all(|piece| 8 * piece.len() <= budget));
        assert_eq!((&all.get_each(&globals)?, all.get_at(globals[0])?), (&values, values[0]));
        assert_eq!(all.with_budget(budget).get(section)?, all.get(section)?);
        all.get(section)
    }))
    .unwrap();
    assert!(copy.iter().eq(&values));
    copy.invert_axis(striate::ndarray::Axis(0));
    a.array
        .access(|all| if world.rank() == writer { all.with_budget(budget).put(section, &copy) } else { Ok(()) })
        .unwrap();
    a.write(&cut, copy);
    a.check();
}

#[striate::test(ranks = [1, 3, 6])]
fn remote_sections_match_the_model_from_any_offset(world: &Comm) {
    for_seeds(world, &[remote_sections::<1>, remote_sections::<2>, remote_sections::<3>]);
}
