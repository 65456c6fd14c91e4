//! Holds every closed form to a model that goes through the elements one by one.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use striate_distribution::{Dim, End, Halo, Overlap, Span, Storage, Stretches, View, halo_overlaps};
use striate_layout::Layout;

/// A block size, a number of processes, a first owner, a step, and the indices before and after a section.
type Axis = (usize, usize, usize, isize, usize, usize);

fn axis() -> impl Strategy<Value = Axis> {
    let step = prop_oneof![Just(1), Just(-1), 2..10isize, -9..-1isize];
    (prop_oneof![1..4usize, 1..13usize, 1..400usize], 1..5usize, 0..4usize, step, 0..7usize, 0..7usize)
}

fn shape() -> impl Strategy<Value = Vec<usize>> {
    prop_oneof![vec(0..400usize, 1), vec(0..24usize, 2), vec(0..7usize, 3), Just(vec![])]
}

/// A view of some shape: the axes in use are rotated, and one more may be fixed.
fn view(shape: &[usize], axes: &[Axis], rotation: usize, with_fixed: bool) -> View {
    let mut counts = shape.to_vec();
    counts.rotate_right(rotation % shape.len().max(1));
    counts.extend(with_fixed.then_some(1));
    let reach = |count: usize, step: isize| (count * step.unsigned_abs()).saturating_sub(step.unsigned_abs() - 1);
    let dim = |(&count, &(block, procs, first, step, before, after)): (&usize, &Axis)| {
        Dim::new(before + reach(count, step) + after, block, procs, first % procs).unwrap()
    };
    let mut view = View::new(counts.iter().zip(axes).map(dim).collect());
    for (axis, (&count, &(.., step, before, _))) in counts.iter().zip(axes).enumerate() {
        view.restrict(axis, Span::new(before..before + reach(count, step), step));
    }
    if with_fixed {
        view.fix(shape.len(), axes[shape.len()].4);
    }
    let order: Vec<usize> = (0..shape.len()).map(|axis| (axis + rotation) % shape.len()).collect();
    let view = view.permuted(&order).unwrap();
    assert_eq!(view.shape(), shape);
    view
}

fn view_of(shape: Vec<usize>) -> impl Strategy<Value = View> {
    (vec(axis(), 4), 0..3usize, any::<bool>()).prop_map(move |(axes, turn, fixed)| view(&shape, &axes, turn, fixed))
}

fn storage(view: &View, cell: usize) -> Storage {
    Storage::row_major(&view.local_shape(cell), 1)
}

/// An index's cell and local index, found by counting.
fn locate(view: &View, index: &[usize]) -> (usize, Vec<usize>) {
    let cell = view.dims().iter().zip(index).fold(0, |cell, (dim, &at)| cell * dim.procs() + dim.owner(at));
    let before = |(dim, &at): (&Dim, &usize)| (0..at).filter(|&other| dim.owner(other) == dim.owner(at)).count();
    (cell, view.dims().iter().zip(index).map(before).collect())
}

/// The cell and the offset of each position.
fn places(view: &View) -> Vec<(usize, isize)> {
    let place = |(cell, local): (usize, Vec<usize>)| (cell, storage(view, cell).offset(&local));
    (0..view.len()).map(|position| place(locate(view, &view.index(position)))).collect()
}

fn offsets(layout: &Layout) -> Vec<isize> {
    let mut all = Vec::new();
    layout.for_each_run(0..layout.size(), |at, len| all.extend(at..at + len as isize));
    all
}

fn moves(overlap: &Overlap, from: &Storage, to: &Storage) -> Vec<(isize, isize)> {
    let end = |end, storage| offsets(&overlap.layout(end, storage).unwrap());
    let (from, to) = (end(End::Source, from), end(End::Target, to));
    assert_eq!((from.len(), to.len()), (overlap.elements(), overlap.elements()));
    from.into_iter().zip(to).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 600, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Default::default() })]

    #[test]
    fn an_axis_is_dealt_out_in_turn(extent in 0..90usize, (block, procs, first, ..) in axis()) {
        let dim = Dim::new(extent, block, procs, first % procs).unwrap();
        let mut dealt = vec![0; procs];
        for index in 0..extent {
            let owner = (first + index / block) % procs;
            prop_assert_eq!((dim.owner(index), dim.local(index), dim.global(owner, dealt[owner])), (owner, dealt[owner], index));
            dealt[owner] += 1;
        }
        prop_assert_eq!((0..procs).map(|process| dim.share(process)).collect::<Vec<_>>(), dealt);
    }

    #[test]
    fn overlaps_move_each_element_once_and_in_order(
        (source, target) in shape().prop_flat_map(|shape| (view_of(shape.clone()), view_of(shape))),
    ) {
        let mut model = BTreeMap::<_, Vec<_>>::new();
        for ((sender, from), (receiver, to)) in places(&source).into_iter().zip(places(&target)) {
            model.entry((sender, receiver)).or_default().push((from, to));
        }
        for sender in 0..=source.cells() {
            for receiver in 0..=target.cells() {
                let (from, to) = (storage(&source, sender), storage(&target, receiver));
                let overlap = Overlap::new((&source, sender), (&target, receiver));
                let mut expected = model.remove(&(sender, receiver));
                prop_assert_eq!(&overlap.as_ref().map(|overlap| moves(overlap, &from, &to)), &expected);
                if let Some((overlap, expected)) = overlap.zip(expected.as_mut()) {
                    let mut nested: Vec<_> = overlap.into_nests().iter().flat_map(|nest| moves(nest, &from, &to)).collect();
                    nested.sort_unstable();
                    expected.sort_unstable();
                    prop_assert_eq!(&nested, expected);
                }
            }
        }
    }

    #[test]
    fn rows_and_ranges_of_positions_find_a_cells_elements(view in shape().prop_flat_map(view_of), ends: [usize; 2]) {
        let (places, [one, other]) = (places(&view), ends.map(|end| end % (view.len() + 1)));
        let range = one.min(other)..one.max(other);
        for cell in 0..=view.cells() {
            let own: Vec<_> = (0..).zip(&places).filter(|(_, place)| place.0 == cell).map(|(at, place)| (at, place.1)).collect();
            let mut visited = Vec::new();
            view.for_each_row(cell, |row| {
                let (first, stride) = row.place(&storage(&view, cell));
                visited.extend((0..row.len).map(|turn| (row.position + turn * row.pace, first + turn as isize * stride)));
                ControlFlow::Continue(())
            });
            prop_assert_eq!((&visited, view.share(cell)), (&own, own.len()));

            let [stored, packed] = view.gather(cell, &storage(&view, cell), range.clone()).unwrap().map(|end| offsets(&end));
            let gathered = packed.into_iter().map(|at| range.start + at as usize).zip(stored);
            prop_assert!(gathered.eq(own.into_iter().filter(|(position, _)| range.contains(position))));
        }
    }

    #[test]
    fn stretches_are_consecutive_and_keep_the_order(view in shape().prop_flat_map(view_of), cells in 1..9usize) {
        prop_assume!(!view.is_empty());
        let (stretches, mut found) = (Stretches::of(&view), vec![(0, 0); view.len()]);
        for cell in 0..view.cells() {
            let (storage, room) = stretches.storage(cell, 1);
            view.for_each_row(cell, |row| {
                let (first, stride) = stretches.place(&row, &storage);
                for turn in 0..row.len {
                    found[row.position + turn * row.pace] = (cell, first + turn as isize * stride);
                    assert!((0..room as isize).contains(&(first + turn as isize * stride)));
                }
                ControlFlow::Continue(())
            });
        }
        found.dedup();
        let place = |(cell, local): (usize, Vec<usize>)| (cell, stretches.storage(cell, 1).0.offset(&local));
        let coarse = &stretches.view;
        prop_assert!((0..coarse.len()).map(|position| place(locate(coarse, &coarse.index(position)))).eq(found));

        let line = View::in_order(&view.shape(), cells);
        prop_assert!(line.cells() <= cells && places(&line).is_sorted());
    }

    #[test]
    fn views_that_meet_are_known_to(extent in 1..30usize, spans in vec((0..30usize, 0..30usize, axis()), 2)) {
        let [a, b] = [0, 1].map(|which| {
            let (start, end, (.., step, _, _)) = spans[which];
            let mut view = View::undistributed(&[extent]);
            view.restrict(0, Span::new(start % extent..end % (extent + 1), step));
            view
        });
        let common = (0..a.len()).find_map(|i| Some((i, (0..b.len()).find(|&j| a.index(i) == b.index(j))?)));
        prop_assert!(common.is_none() || a.may_meet(&b));
        if let Some(((in_a, in_b), order)) = common.zip(a.shift_from(&b)) {
            prop_assert_eq!(in_a.cmp(&in_b), order);
        }
    }

    #[test]
    fn halos_are_filled_from_their_owners(axes in vec((1..9usize, 1..4usize, 0..5usize, any::<bool>()), 1..4), corners: bool) {
        let dim = |&(extent, procs, ..): &(usize, usize, usize, bool)| Dim::new(extent, extent.div_ceil(procs), procs, procs - 1);
        let array = View::new(axes.iter().map(dim).collect::<Result<_, _>>().unwrap());
        let halos: Vec<Halo> = axes.iter().map(|&(.., width, periodic)| Halo { width, periodic }).collect();
        for receiver in (0..array.cells()).filter(|&cell| array.share(cell) > 0) {
            let (shape, at) = (array.local_shape(receiver), array.coordinates(receiver).unwrap());
            let padded: Vec<usize> = shape.iter().zip(&halos).map(|(len, halo)| len + 2 * halo.width).collect();
            let mut to = Storage::row_major(&padded, 1);
            to.origin = to.offset(&halos.iter().map(|halo| halo.width).collect::<Vec<_>>());
            let mut filled = Vec::new();
            for sender in 0..array.cells() {
                for overlap in halo_overlaps(&array, &halos, corners, sender, receiver) {
                    filled.extend(moves(&overlap, &storage(&array, sender), &to).into_iter().map(|(from, to)| (to, sender, from)));
                }
            }
            filled.sort_unstable();

            let all = View::undistributed(&padded);
            let source = |position: usize| {
                let (mut outside, mut index) = (0, Vec::new());
                for (axis, place) in all.index(position).into_iter().enumerate() {
                    let (dim, local) = (array.dims()[axis], place as isize - halos[axis].width as isize);
                    let (global, extent) = (dim.global(at[axis], 0) as isize + local, dim.extent() as isize);
                    outside += usize::from(!(0..shape[axis] as isize).contains(&local));
                    index.push((halos[axis].periodic || (0..extent).contains(&global)).then(|| global.rem_euclid(extent) as usize)?);
                }
                let (sender, local) = locate(&array, &index);
                (outside == 1 || corners && outside > 1).then(|| (position as isize, sender, storage(&array, sender).offset(&local)))
            };
            prop_assert_eq!(filled, (0..all.len()).filter_map(source).collect::<Vec<_>>());
        }
    }
}

#[test]
fn planning_does_not_depend_on_the_number_of_elements() {
    let n = 1 << 50;
    for (from, to, step) in [(n / 7, 1, 1), (1, n / 3, -1), (64, 100, 3), (n / 7, 1000, -5), (3, 5, 1001)] {
        let [source, target] = [(from, 7, step), (to, 3, 1)].map(|(block, procs, stride): (_, _, isize)| {
            let mut view = View::new(vec![Dim::new(n, block, procs, 0).unwrap()]);
            view.restrict(0, Span::new(5..5 + (n / 2048) * stride.unsigned_abs(), stride));
            view
        });
        let pairs = (0..7).flat_map(|sender| (0..3).map(move |receiver| (sender, receiver)));
        let overlaps = pairs.filter_map(|(sender, receiver)| Overlap::new((&source, sender), (&target, receiver)));
        let bytes = overlaps.map(|overlap| overlap.layout(End::Target, &storage(&target, 0)).unwrap().size());
        assert_eq!(bytes.sum::<usize>(), n / 2048);
    }
}
