//! Holds datatypes, rewrites, kernels and plans to the naive type map, on every instruction set.

#[path = "model/guarded.rs"]
mod guarded;
mod model;

use std::cell::RefCell;

use guarded::{Bench, Subject};
use model::{Modelled, datatypes};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use striate_layout::{Ascent, Constructor, Isa, Layout};

fn for_all<S: Strategy>(cases: u32, values: S, check: impl Fn(&mut Bench, S::Value)) {
    let config = Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let bench = RefCell::new(Bench::new());
    let outcome = TestRunner::new(config).run(&values, |value| {
        check(&mut bench.borrow_mut(), value);
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

fn subject(of: &Modelled) -> Subject {
    Subject::new(of.datatype.layout(), &of.bytes())
}

fn offsets(layout: &Layout) -> Vec<isize> {
    let mut bytes = Vec::new();
    layout.for_each_run(0..layout.size(), |at, len| bytes.extend(at..at + len as isize));
    bytes
}

/// Blocks of an offset and a length, under loops of a count and a stride, innermost first.
fn nest(blocks: &[(isize, usize)], loops: &[(usize, isize)]) -> Subject {
    let runs: Vec<_> = blocks.iter().map(|&(at, len)| (at, Layout::run(len).unwrap())).collect();
    let mut layout = Layout::concat(runs.iter().map(|(at, run)| (*at, run))).unwrap();
    let mut bytes: Vec<_> = blocks.iter().flat_map(|&(at, len)| at..at + len as isize).collect();
    for &(count, stride) in loops {
        layout = layout.repeated(count, stride).unwrap();
        bytes = (0..count as isize).flat_map(|turn| bytes.iter().map(move |at| at + turn * stride)).collect();
    }
    Subject::new(&layout, &bytes)
}

#[test]
fn datatypes_have_the_bytes_bounds_and_elements_of_their_type_maps() {
    for_all(3000, datatypes(), |_, model| {
        let (datatype, bytes) = (&model.datatype, model.bytes());
        assert_eq!(offsets(datatype.layout()), bytes);
        assert_eq!((datatype.lb(), datatype.ub()), model.bounds.unwrap_or_default());
        let (low, high) = (bytes.iter().min().map_or(0, |&at| at), bytes.iter().max().map_or(0, |at| at + 1));
        assert_eq!((datatype.true_lb(), datatype.true_extent(), datatype.size()), (low, high - low, bytes.len()));
        let sizes: Vec<_> = model.map.iter().chain(&model.map).map(|&(_, len)| len).collect();
        let listed = datatype.elements(2).flat_map(|(of, count)| std::iter::repeat_n(of.size(), count));
        assert_eq!(listed.collect::<Vec<_>>(), sizes);
        if let Some(&first) = sizes.first() {
            assert_eq!(datatype.uniform(), sizes.iter().all(|&len| len == first).then_some(first as u32));
        }
        let mut prefix = 0;
        for (elements, &len) in sizes.iter().enumerate() {
            assert_eq!((datatype.elements_in(prefix), datatype.bytes_in(elements)), (Some(elements), Some(prefix)));
            assert!(len == 1 || datatype.elements_in(prefix + 1).is_none());
            prefix += len;
        }
        for skipped in (0..=sizes.len()).step_by(sizes.len() / 7 + 1) {
            let rest =
                datatype.elements_after(2, skipped).flat_map(|(of, count)| std::iter::repeat_n(of.size(), count));
            assert_eq!(rest.collect::<Vec<_>>(), sizes[skipped..]);
        }
    });
}

#[test]
fn parts_rows_and_ascent_follow_the_type_map() {
    for_all(2000, (datatypes(), any::<usize>(), any::<usize>()), |_, (model, a, b)| {
        let (layout, mut bytes) = (model.datatype.layout(), model.bytes());
        let (a, b) = (a % (bytes.len() + 1), b % (bytes.len() + 1));
        assert_eq!(offsets(&layout.part(a.min(b)..a.max(b)).unwrap()), bytes[a.min(b)..a.max(b)]);
        assert_eq!(layout.ascent() == Ascent::Strict, bytes.is_sorted_by(|a, b| a < b));
        assert!(layout.ascent() == Ascent::None || bytes.iter().all(|&at| at >= bytes[0]));
        let mut in_rows = Vec::new();
        layout.for_each_row(|row| {
            let starts = (0..row.count as isize).map(|turn| row.at + turn * row.stride);
            in_rows.extend(starts.flat_map(|at| at..at + row.len as isize));
        });
        in_rows.sort_unstable();
        bytes.sort_unstable();
        assert_eq!(in_rows, bytes);
    });
}

#[test]
fn encoded_layouts_come_back_whole_and_damaged_ones_keep_true_bounds() {
    for_all(1000, (datatypes(), any::<usize>(), any::<u8>()), |_, (model, at, noise)| {
        let mut encoded = Vec::new();
        model.datatype.layout().encode(&mut encoded);
        assert_eq!(offsets(&Layout::decode(&encoded).unwrap()), model.bytes());
        let at = at % encoded.len();
        assert!(Layout::decode(&encoded[..at]).is_err());
        encoded[at] = noise;
        if let Some(damaged) = Layout::decode(&encoded).ok().filter(|layout| layout.size() < 1 << 20) {
            assert!(offsets(&damaged).iter().all(|at| damaged.bounds().contains(at)));
        }
    });
}

#[test]
fn each_rewrite_simplifies_and_keeps_the_order() {
    let grid: Vec<_> = (0..24).map(|i| (i / 6 * 100 + i % 6 * 10, 2)).collect();
    for (subject, simplified) in [
        (nest(&[(0, 0), (9, 4), (50, 0)], &[(1, 77)]), "at 0: 4 bytes"),
        (nest(&[(0, 4)], &[(0, 8), (5, 100)]), "at 0: 0 bytes"),
        (nest(&[(0, 4), (4, 3), (7, 1)], &[]), "at 0: 8 bytes"),
        (nest(&[(0, 4)], &[(3, 4), (5, 12)]), "at 0: 60 bytes"),
        (nest(&[(0, 4)], &[(6, 8), (5, 48)]), "at 0: 30 x (stride 8) 4 bytes"),
        (nest(&[(0, 4)], &[(2, 8), (50, 20)]), "at 0: 50 x (stride 20) 8 bytes in 2 blocks"),
        (nest(&Vec::from_iter((0..20).map(|i| (2 * i * i, 2))), &[]), "at 0: 40 bytes in 20 blocks"),
        (nest(&grid, &[]), "at 0: 4 x (stride 100) 6 x (stride 10) 2 bytes"),
        (nest(&[(0, 1), (2, 3), (10, 1), (12, 3)], &[]), "at 0: 2 x (stride 10) 4 bytes in 2 blocks"),
    ] {
        assert_eq!(format!("{:?}", subject.layout), simplified);
        assert!(offsets(&subject.layout).iter().map(|&at| at as usize).eq(subject.bytes));
    }
}

/// The tests that the one below runs again for each instruction set.
mod kernels {
    use super::*;

    #[test]
    fn the_forced_instruction_set_is_the_active_one() {
        assert_eq!(Some(Isa::active()), Isa::forced().unwrap().or(Isa::available().last()));
    }

    #[test]
    fn streams_stop_and_resume_at_every_byte() {
        for_all(400, (datatypes(), 1..97usize), |bench, (model, step)| {
            let subject = subject(&model);
            let size = subject.bytes.len();
            bench.check_stream(&subject, &[], 1);
            bench.check_stream(&subject, &(0..size).step_by(step).collect::<Vec<_>>(), 0);
            if size * subject.span < 1 << 17 {
                (0..=size).for_each(|split| bench.check_stream(&subject, &[split], split % 2));
            }
        });
    }

    #[test]
    fn every_block_length_moves_at_every_alignment() {
        let mut bench = Bench::new();
        for len in (1..=132).chain([191, 192, 256, 2048, 2049]) {
            let scattered: Vec<_> =
                (0..21).map(|i| ((i * i % 23 + 23 * (i % 2) + 46 * i) * len as isize, len)).collect();
            let listed = nest(&scattered, &[]);
            for gap in [1, 2, 3, 4, 8, len as isize, 61] {
                let strided = nest(&[(0, len)], &[(if len < 40 { 67 + gap as usize } else { 7 }, len as isize + gap)]);
                for place in 0..if gap == 4 { 128 } else { 2 } {
                    bench.check_stream(&strided, &[], place);
                    bench.check_plan(&strided, &strided, place);
                }
            }
            for place in 0..4 {
                bench.check_stream(&listed, &[], place);
                bench.check_plan(&listed, &listed, place);
            }
        }
    }

    #[test]
    fn records_move_with_any_fields() {
        let field = prop_oneof![
            (0..3isize, 1..6usize),
            (0..3isize, 1..4usize).prop_map(|(gap, len)| (4 * gap, 4 * len)),
            (1..9isize, 1..80usize)
        ];
        for_all(
            1500,
            (vec(field, 1..7), 0..3isize, 1..300usize, 0..128usize),
            |bench, (mut blocks, pad, count, place)| {
                let mut end = 0;
                for block in &mut blocks {
                    block.0 += end;
                    end = block.0 + block.1 as isize;
                }
                blocks.rotate_left(place % 2);
                let records = nest(&blocks, &[(count, end + 4 * pad)]);
                bench.check_stream(&records, &[place.min(records.bytes.len())], place % 4);
                bench.check_plan(&records, &records, place);
                bench.check_plan(&records, &nest(&blocks, &[(count, -end - 1)]), place);
            },
        );
    }

    #[test]
    fn listed_records_move_with_any_fields() {
        let fields = vec((0..9isize, prop_oneof![4..9usize, 8..26usize, 16..70usize]), 2..7);
        let slots = prop::sample::subsequence((0..60isize).collect::<Vec<_>>(), 17..50);
        for_all(600, (fields, slots, any::<bool>(), 0..4000usize), |bench, (mut fields, mut slots, sorted, split)| {
            let mut end = 0;
            for field in &mut fields {
                field.0 += end;
                end = field.0 + field.1 as isize;
            }
            if !sorted {
                slots.sort_by_key(|slot| slot * 37 % 61);
            }
            let record = nest(&fields, &[]);
            let layout = Layout::concat(slots.iter().map(|slot| (slot * end + fields[0].0, &record.layout))).unwrap();
            let bytes = |&(at, len): &(isize, usize)| at..at + len as isize;
            let placed = |slot: isize| fields.iter().flat_map(bytes).map(move |at| slot * end + at);
            let listed = Subject::new(&layout, &slots.iter().copied().flat_map(placed).collect::<Vec<_>>());
            bench.check_stream(&listed, &[split % listed.bytes.len()], split % 4);
            bench.check_plan(&listed, &listed, split % 128);
        });
    }

    #[test]
    fn arrays_copy_under_any_permutation_of_their_axes() {
        let side = || (Just(vec![0, 1, 2]).prop_shuffle(), vec((0..2usize, any::<bool>()), 3));
        let lens = prop::sample::select(vec![1usize, 2, 4, 8, 12, 16, 40]);
        for_all(
            400,
            (lens, (1..70usize, 1..40usize, 1..5usize), side(), side(), 0..4usize),
            |bench, (len, sizes, a, b, place)| {
                let array = |counts: [usize; 3], (axes, twists): (Vec<usize>, Vec<(usize, bool)>)| {
                    let (mut loops, mut stride) = ([(0, 0); 3], len as isize);
                    for (axis, (pad, reversed)) in axes.into_iter().zip(twists) {
                        loops[axis] = (counts[axis], if reversed { -stride } else { stride });
                        stride *= (counts[axis] + pad) as isize;
                    }
                    nest(&[(0, len)], &loops)
                };
                let from = array([sizes.0, sizes.1, sizes.2], a);
                let to = array(if place < 3 { [sizes.0, sizes.1, sizes.2] } else { [sizes.2, sizes.0, sizes.1] }, b);
                bench.check_stream(&from, &[from.bytes.len() / 3], place);
                bench.check_plan(&from, &to, place);
            },
        );
    }

    #[test]
    fn any_layout_copies_to_any_other() {
        for_all(600, (datatypes(), datatypes(), 0..4usize), |bench, (a, b, place)| {
            bench.check_plan(&subject(&a), &subject(&a), place);
            bench.check_plan(&subject(&a), &subject(&b), place);
            let (x, y) = (a.datatype.size(), b.datatype.size());
            if x * y < 20_000 && (a.extent().abs() + b.extent().abs()) as usize * (x + y) < 1 << 20 {
                let times = |of, count| subject(&Modelled::new(Constructor::Contiguous { count }, &[of]));
                bench.check_plan(&times(a, y), &times(b, x), place);
            }
        });
    }

    #[test]
    fn long_runs_copy_to_unlike_ones() {
        let (long, other, fine) =
            (nest(&[(0, 700)], &[(9, 800)]), nest(&[(0, 900)], &[(7, 901)]), nest(&[(0, 3)], &[(2100, 5)]));
        for (from, to) in [(&long, &other), (&other, &long), (&long, &fine), (&fine, &long)] {
            Bench::new().check_plan(from, to, 1);
        }
    }
}

#[test]
fn kernels_hold_on_the_other_instruction_sets() {
    for isa in Isa::available().filter(|&isa| isa != Isa::active()) {
        let mut again = std::process::Command::new(std::env::current_exe().unwrap());
        let output = again.arg("kernels::").env(Isa::VARIABLE, isa.name()).output().unwrap();
        let said = String::from_utf8_lossy(&output.stdout);
        assert!(output.status.success() && said.contains("every_alignment ... ok"), "{isa:?}: {said}");
    }
}
