//! Explanations are true to the naive type map, and short for any layout.

#[allow(dead_code)]
mod model;

use std::collections::BTreeSet;

use proptest::test_runner::{Config, RngSeed, TestRunner};
use striate_layout::{Isa, Layout};

fn nest(blocks: &[(isize, usize)], loops: &[(usize, isize)]) -> Layout {
    let runs: Vec<_> = blocks.iter().map(|&(at, len)| (at, Layout::run(len).unwrap())).collect();
    let body = Layout::concat(runs.iter().map(|(at, run)| (*at, run))).unwrap();
    loops.iter().fold(body, |inner, &(count, stride)| inner.repeated(count, stride).unwrap())
}

/// Checks every cell of the picture, and that no byte is left out unless the picture says so.
fn check_picture(text: &str, bytes: &BTreeSet<isize>) {
    let mut lines = text.lines().skip_while(|line| !line.starts_with("bytes"));
    let number_after = |line: &str, mark| line.split_once(mark)?.1.split(' ').next()?.parse::<isize>().ok();
    let Some(mut cell) = number_after(lines.next().unwrap(), "# is ") else { return assert!(bytes.is_empty()) };
    let mut drawn = 0;
    for line in lines.filter(|line| !line.ends_with("of gap)")) {
        if let Some(coarse) = number_after(line, "+ is ") {
            (cell, drawn) = (coarse, 0);
            continue;
        }
        let (start, cells) = line.trim().split_once("  ").unwrap();
        for (column, mark) in (0..).zip(cells.chars()) {
            let at = start.parse::<isize>().unwrap() + column * cell;
            let held = bytes.range(at..at + cell).count() as isize;
            assert!(matches!((mark, held), ('.', 0) | ('+', 1..)) || (mark, held) == ('#', cell), "at {at} in\n{text}");
            drawn += held;
        }
    }
    assert_eq!(drawn, bytes.len() as isize, "in\n{text}");
}

#[test]
fn pictures_show_the_bytes_of_the_type_map() {
    let config = Config { cases: 1500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let outcome = TestRunner::new(config).run(&(model::datatypes(), 0..4isize), |(model, count)| {
        let one = model.bytes();
        let extent = model.extent();
        let bytes = (0..count).flat_map(|turn| one.iter().map(move |at| at + turn * extent));
        check_picture(&model.datatype.explain(count as usize).unwrap(), &bytes.collect());
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

#[test]
fn summaries_name_the_loops_from_the_outside() {
    let summary = |blocks, loops| nest(blocks, loops).summary();
    assert_eq!(summary(&[(8, 16)], &[(128, 1024)]), "128 x 16 B, stride 1024");
    assert_eq!(summary(&[(0, 8)], &[(64, 528), (32, -40000)]), "32 x 64 x 8 B, strides -40000, 528");
    assert_eq!(summary(&[(0, 8)], &[(100, 8)]), "800 B, contiguous");
    assert_eq!(summary(&[(0, 1), (8, 8)], &[(100, 24)]), "100 x 9 B in 2 blocks, stride 24");
    assert_eq!(summary(&[], &[]), "empty");
}

#[test]
fn each_kernel_is_named_for_its_shape() {
    let fine = if Isa::active() == Isa::Portable { "strided (" } else { "window (" };
    let irregular: Vec<_> = (0..40).map(|index| (index * index * 16, 8)).collect();
    let records: Vec<_> = irregular.iter().flat_map(|&(at, _)| [(4 * at, 8), (4 * at + 16, 40)]).collect();
    for (layout, kernel) in [
        (nest(&[(0, 800)], &[]), "none is needed"),
        (nest(&[(0, 16)], &[(128, 1024)]), "strided ("),
        (nest(&[(0, 8)], &[(100, 800), (100, 8)]), "strided in strips"),
        (nest(&[(0, 4), (8, 80)], &[(100, 96)]), "record ("),
        (nest(&irregular, &[]), "listed (blocks of one length"),
        (nest(&[(0, 4), (8, 80)], &[]), "listed (blocks of several"),
        (nest(&records, &[]), "script ("),
        (nest(&[(0, 4)], &[(1000, 8)]), fine),
    ] {
        assert!(layout.explain().contains(kernel), "{kernel} in\n{}", layout.explain());
    }
}

#[test]
fn huge_deep_and_tangled_layouts_get_short_explanations() {
    let column = nest(&[(0, 4)], &[(17, 12)]);
    let deep =
        (0..20_000).fold(column.clone(), |all, turn| Layout::concat([(0, &all), (turn * 300, &column)]).unwrap());
    let many_loops: Vec<_> = (0..22).map(|depth| (5, 6isize.pow(depth) * 2)).collect();
    let listed: Vec<_> = (0..200_000).map(|index| (index * 7919 % 200_003 * 8, 1 + index as usize % 3)).collect();
    for layout in [
        nest(&[(0, 1)], &[(1 << 30, 1 << 31), (1 << 29, 2)]),
        nest(&[(0, 1)], &[(1 << 30, 4), (1 << 30, 6)]),
        nest(&[(isize::MIN + 1, 1)], &[(1 << 40, 0)]),
        nest(&[(0, 1)], &many_loops),
        nest(&listed, &[]),
        deep,
    ] {
        let text = layout.explain();
        assert!(text.len() < 4096 && layout.summary().len() < 200, "{text}");
    }
}
