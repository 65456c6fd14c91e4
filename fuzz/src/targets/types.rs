//! An expression for a datatype, as far as the text that `striate explain` prints.

#[path = "../../../crates/cli/src/explain/build.rs"]
#[allow(dead_code)]
mod build;
#[path = "../../../crates/cli/src/explain/syntax.rs"]
mod syntax;

use striate_layout::{Datatype, Layout};

pub fn seeds() -> Vec<Vec<u8>> {
    super::texts(&[
        "vector(4, 2, 8, double)",
        "MPI_Type_create_hvector(66*66, 1, -24, contiguous(3, dup(f32)));",
        "resized(struct([1, 2, 1], {0, 8, 40}, [char, double_int, ub]), -8, 64)",
        "indexed([2, 1], [9, 0], hindexed([1, 3], [0, 7], indexed_block(2, [5, 1, 9], hindexed_block(1, [3], u8))))",
        "subarray([10, 20, 30], [2, 3, 4], [1, 0, 5], fortran, int)",
        "darray(6, 4, [1_000, 77, 5], [block, cyclic(3), none], [2, 3, 1], c, complex)",
        "vector(4611686018427387903, 1, 2, hvector(1, 1, 9223372036854775807, byte))",
    ])
}

fn read(text: &str) -> syntax::Result<Datatype> {
    syntax::parse(text).and_then(|term| build::datatype(&term))
}

pub fn check(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let datatype = match read(&text) {
        Ok(datatype) => datatype,
        Err(fault) => {
            let shown = fault.shown_in(&text);
            assert!(shown.lines().count() == 3 && shown.len() < 1000 + text.len(), "{shown}");
            return false;
        }
    };
    let (layout, mut shipped) = (datatype.layout(), Vec::new());
    let spaced = read(&text.replace(',', " ,\r\n").replace('(', " ( ")).ok().expect("spaces do not matter");
    assert_eq!((spaced.size(), spaced.lb(), spaced.ub()), (datatype.size(), datatype.lb(), datatype.ub()));
    assert_eq!(layout.size(), datatype.size());
    layout.encode(&mut shipped);
    let shipped = Layout::decode(&shipped).expect("every layout can be shipped");
    assert_eq!((shipped.size(), shipped.bounds()), (layout.size(), layout.bounds()));
    let last = super::layout::offsets(layout, layout.size().saturating_sub(200)..layout.size());
    assert!(last.iter().all(|at| layout.bounds().contains(at)));
    assert!(datatype.explain(1).expect("one of a type fits").lines().count() < 50);
    if let Ok(several) = datatype.layout_of(3) {
        assert_eq!(several.size(), 3 * layout.size());
    }
    true
}
