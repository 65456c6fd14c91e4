//! Reductions and searches, beside the host's.

use striate_device::{Comparison, Region};
use striate_layout::Layout;
use striate_reduce::{Kernel, Op, Scalar};

use crate::{cases, contents, device, filled, noise};

const EDGES: [f64; 12] =
    [0.0, -0.0, 1.0, -1.5, 1e-40, 5e-324, f64::MAX, f64::INFINITY, f64::NEG_INFINITY, f64::NAN, -f64::NAN, 3e38];

/// Elements of which, for real numbers, the first meet every edge case of the other operand's.
fn operand(scalar: Scalar, is_left: bool) -> Vec<u8> {
    let mut bytes = noise(300 * scalar.size(), is_left.into());
    for (at, element) in bytes.chunks_mut(scalar.size()).enumerate().take(14 * 14) {
        let (edge, signalling) = (EDGES.get(if is_left { at / 14 } else { at % 14 }), at as u32 + 1);
        match (scalar, edge) {
            (Scalar::F32, Some(&edge)) => element.copy_from_slice(&(edge as f32).to_ne_bytes()),
            (Scalar::F64, Some(edge)) => element.copy_from_slice(&edge.to_ne_bytes()),
            (Scalar::F32, None) => element.copy_from_slice(&(0x7f80_0000 | signalling).to_ne_bytes()),
            (Scalar::F64, None) => element.copy_from_slice(&(0xfff << 52 | u64::from(signalling)).to_ne_bytes()),
            (_, Some(0.0)) => element.fill(0),
            _ => {}
        }
    }
    bytes
}

/// Every third element of a buffer, from byte `lead` on.
fn spread(packed: &[u8], unit: usize, lead: usize) -> (striate_device::Memory, Region) {
    let layout = Layout::run(unit).unwrap().repeated(packed.len() / unit, 3 * unit as isize).unwrap();
    let mut bytes = vec![7; lead + layout.bounds().len()];
    packed
        .chunks(unit)
        .enumerate()
        .for_each(|(at, element)| bytes[lead + 3 * at * unit..][..unit].copy_from_slice(element));
    let memory = filled(&device(), &bytes);
    let region = Region::new(&memory, lead as isize, layout).unwrap();
    (memory, region)
}

fn combines_as_the_host_does(kernel: Kernel, lead: usize) {
    let (left, right, unit) = (operand(kernel.scalar(), true), operand(kernel.scalar(), false), kernel.unit());
    let mut wanted = left.clone();
    kernel.accumulate(&mut wanted, &right);
    let wanted = contents(&spread(&wanted, unit, lead).0);

    let (memory, target) = spread(&left, unit, lead);
    target.combine_bytes(0, &right, &kernel, false).unwrap();
    assert!(contents(&memory) == wanted, "{:?} of {:?} from the host", kernel.op(), kernel.scalar());

    let (memory, target) = spread(&right, unit, lead);
    let other = Region::run(&filled(&device(), &left), 0..left.len()).unwrap();
    target.combine(0, (&other, 0), left.len(), &kernel, true).unwrap();
    assert!(contents(&memory) == wanted, "{:?} of {:?} on the device", kernel.op(), kernel.scalar());
}

#[test]
fn reductions_give_the_bits_that_the_host_gives() {
    use Scalar::*;
    let few =
        [(Op::Sum, F64), (Op::Prod, F32), (Op::Min, F32), (Op::Max, F64), (Op::Min, I16), (Op::MaxLoc, DoubleInt)];
    let all = Scalar::ALL.iter().flat_map(|&scalar| Op::ALL.map(|op| (op, scalar)));
    let chosen = all.filter(|pair| cases(&device(), 0, 1) == 1 || few.contains(pair));
    // Few of the wide types have a kernel on the device, and the rest go one way.
    let chosen = chosen.filter(|&(op, scalar)| scalar.size() <= 8 || op == Op::Sum || op == Op::MaxLoc);
    chosen.filter_map(|(op, scalar)| Kernel::new(op, scalar)).for_each(|kernel| combines_as_the_host_does(kernel, 0));
}

#[test]
fn misaligned_elements_are_combined_too() {
    combines_as_the_host_does(Kernel::new(Op::Sum, Scalar::F64).unwrap(), 4);
}

#[test]
fn find_gives_the_first_match_or_none() {
    use Comparison::*;
    let mut reals: Vec<f32> = (0..9000).map(|at| (at % 4500) as f32 - 7.0).collect();
    (reals[6000], reals[8999]) = (f32::NAN, 1e9);
    let (_, region) = spread(&reals.iter().flat_map(|real| real.to_ne_bytes()).collect::<Vec<_>>(), 4, 0);
    type Test = fn(f32, f32) -> bool;
    let tests: [(_, Test); 7] = [
        (Less, |a, b| a < b),
        (Equal, |a, b| a == b),
        (LessOrEqual, |a, b| a <= b),
        (Greater, |a, b| a > b),
        (GreaterOrEqual, |a, b| a >= b),
        (NotEqual, |a, b| a != b),
        (Unordered, |a, b| a.is_nan() || b.is_nan()),
    ];
    for (comparison, holds) in tests {
        for value in [-7.0, -0.0, 4492.0, f32::NAN] {
            let found = region.find(Scalar::F32, comparison, &f32::to_ne_bytes(value)).unwrap();
            assert_eq!(found, reals.iter().position(|&real| holds(real, value)), "{comparison:?} {value}");
        }
    }
    let (_, bytes) = spread(&[3, 200, 100, 200, 9], 1, 0);
    assert_eq!(bytes.find(Scalar::I8, Less, &[0]), Ok(Some(1)));
    assert_eq!(bytes.find(Scalar::U8, Less, &[3]), Ok(None));
    assert!(bytes.find(Scalar::U16, Less, &[0, 0]).unwrap_err().to_string().contains("aligned"));
    assert_eq!(Region::run(&filled(&device(), &[]), 0..0).unwrap().find(Scalar::U8, Equal, &[0]), Ok(None));
}

/// `tools` counts the instructions that these two take.
#[test]
fn one_search_matches_early() {
    assert_eq!(search_zeros(Comparison::Equal), Some(0));
}

#[test]
fn one_search_matches_nothing() {
    assert_eq!(search_zeros(Comparison::NotEqual), None);
}

fn search_zeros(comparison: Comparison) -> Option<usize> {
    Region::run(&filled(&device(), &[0; 40_000]), 0..40_000).unwrap().find(Scalar::I8, comparison, &[0]).unwrap()
}
