//! `striate explain`, and the same from C.

use striate_tests::{Outcome, Run, cases, command, compile, tool};

cases!(a_program_explains_its_types, "explain");

fn explain(arguments: &[&str]) -> Outcome {
    tool("striate").arg("explain").args(arguments).env("STRIATE_ISA", "portable").run()
}

#[test]
fn the_manuals_examples_print_what_it_shows() {
    let manual = include_str!("../../docs/datatypes.md");
    let examples: Vec<_> = manual.split("```console\n$ striate explain '").skip(1).collect();
    assert!(examples.len() >= 2);
    for example in examples {
        let (expression, shown) = example.split_once("```").unwrap().0.split_once("'\n").unwrap();
        let outcome = explain(&[expression]);
        assert_eq!((outcome.stdout + &outcome.stderr).replace("portable", "avx2"), shown);
    }
}

#[test]
fn every_constructor_gives_its_layout_and_extent() {
    for (expression, layout, extent) in [
        ("contiguous(3*2, i16)", "12 B, contiguous", 12),
        ("hvector(5, 1, -16, int)", "5 x 4 B, stride -16", 68),
        ("indexed([1, 2], [0, 4], int)", "12 B in 2 blocks", 24),
        ("hindexed({1, 2}, {0, 6}, int)", "12 B in 2 blocks", 14),
        ("indexed_block(2, [1, 5, 9, 13, 17], float)", "5 x 8 B, stride 16, from byte 4", 72),
        ("hindexed_block(1, [0, 9, 18, 27, 36,], byte)", "5 x 1 B, stride 9", 37),
        ("struct([1, 1], [0, 8], [double, char])", "9 B, contiguous", 16),
        ("subarray([6, 10], [5, 2], [1, 3], c, char)", "5 x 2 B, stride 10, from byte 13", 60),
        ("subarray([10, 6], [2, 5], [3, 1], MPI_ORDER_FORTRAN, char)", "5 x 2 B, stride 10, from byte 13", 60),
        ("darray(2, 1, [20], [cyclic(2)], [2], c, int)", "5 x 8 B, stride 16, from byte 8", 80),
        ("darray(2, 1, [4, 5], [block, none], [2, 1], c, u8)", "10 B, contiguous, from byte 10", 20),
        ("contiguous(9, resized(vector(9, 1, 9, f64), 0, 8))", "9 x 9 x 8 B, strides 8, 72", 72),
        ("\u{feff} MPI_Type_dup (\r\n\tMPI_Type_create_hvector(5,1,8,MPI_INT));\r\n", "5 x 4 B, stride 8", 36),
    ] {
        let text = explain(&[expression]).success();
        assert!(text.contains(&format!("  {layout}\n")) && text.contains(&format!(", extent {extent} B")), "{text}");
    }
}

#[test]
fn predefined_types_are_those_of_the_library() {
    let listing = command(compile("explain")).arg("predefined_types").env("STRIATE_ISA", "portable").run().success();
    assert_eq!(listing.split_terminator('\x0c').count(), 19);
    for (name, text) in listing.split_terminator('\x0c').map(|entry| entry.split_once('\n').unwrap()) {
        assert_eq!(explain(&["--count", "2", name]).success(), text, "{name}");
    }
}

#[test]
fn errors_point_at_their_place() {
    let deep = "dup(".repeat(10_000);
    for (expression, message, place) in [
        ("vector(4, 2, 8, duoble)", "is it double?", "duoble"),
        ("dup(vector(4, 2, int))", "that is 4, not 3", "vector"),
        ("vector(-4, 2, 8, int)", "cannot be negative", "-4"),
        ("vector(4, 2.5, 8, int)", "not a whole number", "2.5"),
        ("vector(4 2, 8, int)", "expected ',' or ')', and found '2'", "2"),
        ("vector(4, 2, 8, int", "and found the end", ""),
        ("dup(é)", "found 'é'", "é"),
        ("indexed([1, 2], [0], int)", "has length 1, and the first has length 2", "[0]"),
        ("dup(subarray([4], [3], [2], c, int))", "go past size 4", "subarray([4], [3], [2], c, int)"),
        ("contiguous(99999999999999999999, int)", "does not fit 64 bits", "99999999999999999999"),
        ("hvector(3, 1, 9223372036854775807, int)", "overflows", "hvector(3, 1, 9223372036854775807, int)"),
        (&deep, "nested more than 200 deep", "d"),
    ] {
        let stderr = explain(&[expression]).failure(1, &[message]).stderr;
        let [_, line, marks] = stderr.lines().collect::<Vec<_>>()[..] else { panic!("{stderr}") };
        let marked: String = line.chars().zip(marks.chars()).filter(|pair| pair.1 == '^').map(|pair| pair.0).collect();
        assert_eq!(marked, place, "{stderr}");
    }
}
