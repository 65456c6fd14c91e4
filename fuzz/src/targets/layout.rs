//! A layout that a peer has shipped. Its bounds are all that stands between it and memory outside a window.

use std::ops::Range;

use striate_layout::{Layout, Plan};

/// The most bytes of a stream, and the widest bounds, that are visited in full.
const MOST: usize = 1 << 12;
const WIDEST: usize = 1 << 16;
/// Bytes on both sides of the bounds, which no copy may change.
const MARGIN: usize = 128;

/// The encoding is words, and most are small. So that a change of one byte is a change of one word, a byte of input
/// stands for a word, and this byte says that the next eight are one.
const WHOLE: u8 = 0x80;

pub fn widen(mut input: &[u8]) -> Vec<u8> {
    let mut words = Vec::new();
    while let Some((&byte, rest)) = input.split_first() {
        let word;
        (word, input) = match rest.split_first_chunk() {
            Some((word, rest)) if byte == WHOLE => (*word, rest),
            _ => (i64::from(byte as i8).to_le_bytes(), rest),
        };
        words.extend(word);
    }
    words
}

fn encoded(layout: &Layout) -> Vec<u8> {
    let mut bytes = Vec::new();
    layout.encode(&mut bytes);
    bytes
}

pub fn seeds() -> Vec<Vec<u8>> {
    let make = || {
        let (one, four) = (Layout::run(1)?, Layout::run(4)?);
        let column = four.repeated(20, 12)?;
        let record = Layout::concat([(0, &four), (7, &one), (-9, &four)])?;
        let list = Layout::concat((0..20).map(|at| (at * at % 97, &one)))?;
        let parts = Layout::concat([(0, &column), (5, &list), (-100, &record.repeated(9, 24)?)])?;
        let nested = Layout::concat([(0, &parts), (3, &column), (90, &parts)])?.repeated(2, -70)?;
        let (transposed, huge) = (four.repeated(16, 64)?.repeated(16, 4)?, record.repeated(1 << 40, 1 << 20)?);
        striate_layout::Result::Ok([Layout::run(0)?, column, record, list, parts, nested, transposed, huge])
    };
    let narrow = |word: &[u8; 8]| match i8::try_from(i64::from_le_bytes(*word)) {
        Ok(small) if small as u8 != WHOLE => vec![small as u8],
        _ => [&[WHOLE], &word[..]].concat(),
    };
    make().unwrap().iter().map(|layout| encoded(layout).as_chunks().0.iter().flat_map(narrow).collect()).collect()
}

/// The offset of each byte in a part of the stream.
pub fn offsets(layout: &Layout, part: Range<usize>) -> Vec<isize> {
    let mut offsets = Vec::new();
    layout.for_each_run(part.clone(), |at, len| offsets.extend(at..at + len as isize));
    assert_eq!(offsets.len(), part.len());
    offsets
}

pub fn check(input: &[u8]) -> bool {
    let Ok(layout) = Layout::decode(&widen(input)) else { return false };
    let again = Layout::decode(&encoded(&layout)).expect("what was encoded can be decoded");
    assert_eq!((again.size(), again.bounds()), (layout.size(), layout.bounds()));
    let (size, bounds) = (layout.size(), layout.bounds());
    let stretch = |start: usize| start..size.min(start + if size > MOST { MOST / 16 } else { MOST });
    for part in [0, size / 3, size / 2, size.saturating_sub(MOST / 16)].map(stretch) {
        let touched = offsets(&layout, part.clone());
        assert!(touched.iter().all(|at| bounds.contains(at)), "{layout:?} leaves {bounds:?}");
        assert_eq!(touched, offsets(&again, part.clone()));
        if let Ok(piece) = layout.part(part.clone()) {
            assert_eq!(touched, offsets(&piece, 0..piece.size()));
        }
        if size > 0 && bounds.len() <= WIDEST {
            copies_touch_only(&layout, part.start, &touched);
        }
    }
    if (1..=MOST).contains(&size) {
        let mut touched = offsets(&layout, 0..size);
        touched.sort_unstable();
        assert_eq!(touched[0]..touched[size - 1] + 1, bounds);
        assert!(!layout.is_disjoint() || touched.is_sorted_by(|a, b| a < b), "{layout:?} names a byte twice");
    }
    true
}

/// Holds the kernels to the list of offsets, from `position` on in the stream.
fn copies_touch_only(layout: &Layout, position: usize, touched: &[isize]) {
    let low = layout.bounds().start;
    let Some(layout) = low.checked_neg().and_then(|by| layout.shifted(by).ok()) else { return };
    let places = || touched.iter().map(|at| MARGIN + at.abs_diff(low));
    let data: Vec<u8> = (0..touched.len()).map(|at| (at % 251) as u8 + 1).collect();
    let blank = vec![0; layout.bounds().len() + 2 * MARGIN];
    let (mut expected, mut memory, mut packed) = (blank.clone(), blank.clone(), vec![0; data.len()]);
    places().zip(&data).for_each(|(at, &byte)| expected[at] = byte);
    let mut cursor = layout.cursor();
    cursor.seek(position);
    assert_eq!(cursor.clone().unpack(&mut memory, MARGIN, &data), Ok(data.len()));
    assert!(memory == expected, "unpacking {layout:?}");
    assert_eq!(cursor.pack(&memory, MARGIN, &mut packed), Ok(data.len()));
    assert!(places().map(|at| memory[at]).eq(packed), "packing {layout:?}");
    if touched.len() == layout.size() {
        let mut copy = blank;
        Plan::new(&layout, &layout).copy(&memory, MARGIN, &mut copy, MARGIN).unwrap();
        assert!(copy == expected, "copying {layout:?}");
    }
}
