//! Types that are very deep, very long or too large.

use striate_layout::{Constructor, Datatype, Error, Layout, Order, Plan};

fn byte() -> Datatype {
    Datatype::basic(0, 1, 1)
}

fn pair(displacements: [isize; 2], types: [&Datatype; 2]) -> Datatype {
    let constructor = Constructor::Struct { blocklengths: vec![1, 1], displacements: displacements.to_vec() };
    Datatype::new(constructor, types.map(Datatype::clone)).unwrap()
}

fn encoded(layout: &Layout) -> Vec<u8> {
    let mut bytes = Vec::new();
    layout.encode(&mut bytes);
    bytes
}

#[test]
fn a_type_nested_100_000_deep_is_built_used_and_freed_on_a_small_stack() {
    let work = || {
        let place = |level: usize| 3 * level + level * level % 7 % 2;
        let mut deep = byte();
        for level in 1..=100_000 {
            deep = pair([0, place(level) as isize], [&deep.derive(Constructor::Dup).unwrap(), &byte()]);
        }
        let data: Vec<u8> = (0..251).cycle().take(300_002).collect();
        let expected: Vec<_> = (0..=100_000).map(|level| data[place(level)]).collect();
        let shipped = Layout::decode(&encoded(deep.layout())).unwrap();
        let (mut copy, mut packed) = (vec![0; data.len()], vec![0; deep.size()]);
        Plan::new(deep.layout(), &shipped).copy(&data, 0, &mut copy, 0).unwrap();
        let mut cursor = shipped.cursor();
        packed.chunks_mut(9999).for_each(|chunk| assert_eq!(cursor.pack(&copy, 0, chunk), Ok(chunk.len())));
        assert!(packed == expected);
        assert_eq!((deep.elements_in(5), deep.elements(1).count()), (Some(5), 100_001));
    };
    std::thread::Builder::new().stack_size(128 << 10).spawn(work).unwrap().join().unwrap();
}

#[test]
fn two_billion_blocks_take_no_more_room_than_ten() {
    let vector =
        |count| Datatype::basic(0, 8, 8).derive(Constructor::Vector { count, blocklength: 1, stride: 3 }).unwrap();
    let long = vector(2_000_000_000);
    assert_eq!((long.size(), long.extent()), (16_000_000_000, 47_999_999_984));
    assert_eq!(encoded(long.layout()).len(), encoded(vector(10).layout()).len());
    let mut last = Vec::new();
    long.layout().for_each_run(long.size() - 11..long.size(), |at, len| last.push((at, len)));
    assert_eq!(last, [(47_999_999_957, 3), (47_999_999_976, 8)]);
}

#[test]
fn shared_members_are_not_multiplied_out() {
    let mut doubled = byte();
    for _ in 0..40 {
        let reach = doubled.extent();
        doubled = pair([0, reach + 1], [&doubled, &pair([0, reach + 2], [&doubled, &byte()])]);
    }
    assert_eq!(doubled.size(), (1 << 41) - 1);
    let bytes = encoded(doubled.layout());
    assert!(bytes.len() < 20_000);
    assert_eq!(Layout::decode(&bytes).unwrap().bounds(), doubled.layout().bounds());
}

#[test]
fn overflow_and_contradictions_are_errors() {
    let huge = byte().derive(Constructor::Contiguous { count: 1 << 62 }).unwrap();
    for constructor in [
        Constructor::Contiguous { count: 2 },
        Constructor::Hvector { count: 4, blocklength: 1, stride: 0 },
        Constructor::Vector { count: 2, blocklength: 1, stride: -2 },
        Constructor::HindexedBlock { blocklength: 1, displacements: vec![isize::MAX] },
        Constructor::Resized { lb: 1, extent: isize::MAX },
    ] {
        assert_eq!(huge.derive(constructor).unwrap_err(), Error::Overflow);
    }
    let outside = Constructor::Subarray { sizes: vec![4], subsizes: vec![3], starts: vec![2], order: Order::C };
    let said = byte().derive(outside).unwrap_err().to_string();
    assert_eq!(said, "in dimension 0, start 2 and subsize 3 go past size 4");
    let packed = Layout::run(4).unwrap().cursor().pack(&[0; 4], 1, &mut [0; 4]);
    assert_eq!(packed, Err(Error::OutOfBounds { low: 1, high: 5, len: 4 }));
}

#[test]
fn markers_set_the_bounds_of_a_struct() {
    let marked = pair(
        [-3, 0],
        [&Datatype::lower_marker(1), &pair([0, 6], [&Datatype::basic(0, 4, 4), &Datatype::upper_marker(2)])],
    );
    let twice = marked.derive(Constructor::Contiguous { count: 2 }).unwrap();
    assert_eq!((twice.lb(), twice.ub(), twice.size(), twice.uniform()), (-3, 15, 8, Some(0)));
}
