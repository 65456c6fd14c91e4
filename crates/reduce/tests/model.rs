//! Holds every kernel, on every instruction set, to a naive model.

use std::cmp::Ordering;

use half::f16;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use striate_layout::Isa;
use striate_reduce::{Kernel, Op, Scalar, Scalar::*};

fn kernels(op: Op, scalar: Scalar) -> Vec<Kernel> {
    Isa::available().filter_map(|isa| Kernel::with_isa(op, scalar, isa)).collect()
}

fn combined(kernel: &Kernel, left: &[u8], right: &[u8]) -> Vec<u8> {
    let mut out = vec![0xee; left.len()];
    kernel.combine(left, right, &mut out);
    out
}

fn members(scalar: Scalar) -> Vec<Scalar> {
    match scalar {
        ComplexF16 => vec![F16; 2],
        ComplexF32 | FloatFloat => vec![F32; 2],
        ComplexF64 | DoubleDouble => vec![F64; 2],
        ComplexF128 => vec![F128; 2],
        ComplexLongDouble => vec![LongDouble; 2],
        ShortInt => vec![I16, I32],
        IntInt => vec![I32; 2],
        LongInt => vec![I64, I32],
        FloatInt => vec![F32, I32],
        DoubleInt => vec![F64, I32],
        LongDoubleInt => vec![LongDouble, I32],
        single => vec![single],
    }
}

fn extended(value: f64) -> u128 {
    let bits = u128::from(value.to_bits());
    let exponent = match (bits >> 52) & 0x7ff {
        0 => return bits >> 63 << 79,
        0x7ff => 0x7fff,
        biased => biased + 16383 - 1023,
    };
    bits >> 63 << 79 | exponent << 64 | 1 << 63 | (bits & ((1 << 52) - 1)) << 11
}

/// The format has the sign and exponent of the extended one, and leaves out its integer bit.
fn quadruple(value: f64) -> u128 {
    let bits = extended(value);
    bits >> 64 << 112 | (bits & ((1 << 63) - 1)) << 49
}

fn encode(scalar: Scalar, values: [f64; 2]) -> Vec<u8> {
    let one = |(member, value): (Scalar, f64)| match member {
        F16 => f16::from_f64(value).to_le_bytes().to_vec(),
        F32 => (value as f32).to_le_bytes().to_vec(),
        F64 => value.to_le_bytes().to_vec(),
        F128 => quadruple(value).to_le_bytes().to_vec(),
        LongDouble => extended(value).to_le_bytes().to_vec(),
        integer => (value as i128).to_le_bytes()[..integer.size()].to_vec(),
    };
    members(scalar).into_iter().zip(values).flat_map(one).collect()
}

fn integer_model(op: Op, signed: bool, left: &[u8], right: &[u8]) -> Vec<u8> {
    let widen = |bytes: &[u8]| {
        let mut wide = [if signed && bytes[bytes.len() - 1] > 127 { 255 } else { 0 }; 16];
        wide[..bytes.len()].copy_from_slice(bytes);
        u128::from_le_bytes(wide)
    };
    let (a, b) = (widen(left), widen(right));
    let less = if signed { (a as i128) < b as i128 } else { a < b };
    let result = match op {
        Op::Sum => a.wrapping_add(b),
        Op::Prod => a.wrapping_mul(b),
        Op::Min | Op::Max if less == (op == Op::Min) => a,
        Op::Min | Op::Max | Op::Replace => b,
        Op::LogicalAnd => (a != 0 && b != 0).into(),
        Op::LogicalOr => (a != 0 || b != 0).into(),
        Op::LogicalXor => ((a == 0) != (b == 0)).into(),
        Op::BitAnd => a & b,
        Op::BitOr => a | b,
        Op::BitXor => a ^ b,
        Op::NoOp => a,
        Op::MinLoc | Op::MaxLoc => panic!("{op:?} is not defined on integers"),
    };
    result.to_le_bytes()[..left.len()].to_vec()
}

fn numeric_model(op: Op, a: [f64; 2], b: [f64; 2], complex: bool) -> [f64; 2] {
    match (op, a[0].total_cmp(&b[0])) {
        (Op::Sum, _) => [a[0] + b[0], a[1] + b[1]],
        (Op::Prod, _) if complex => [a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]],
        (Op::Prod, _) => [a[0] * b[0], 0.0],
        (Op::LogicalAnd, _) => [f64::from(a[0] != 0.0 && b[0] != 0.0), 0.0],
        (Op::LogicalOr, _) => [f64::from(a[0] != 0.0 || b[0] != 0.0), 0.0],
        (Op::LogicalXor, _) => [f64::from((a[0] == 0.0) != (b[0] == 0.0)), 0.0],
        (Op::MinLoc | Op::MaxLoc, Ordering::Equal) => [a[0], a[1].min(b[1])],
        (Op::Min | Op::MinLoc, Ordering::Less) | (Op::Max | Op::MaxLoc, Ordering::Greater) | (Op::NoOp, _) => a,
        _ => b,
    }
}

/// Bytes with many zeros, NaNs and equal neighbours.
fn awkward() -> impl Strategy<Value = Vec<u8>> {
    let run = (prop_oneof![Just(0u8), Just(0xff), Just(0x7f), Just(0x80), any::<u8>()], 1..9usize);
    prop::collection::vec(run, 400).prop_map(|runs| runs.into_iter().flat_map(|(byte, n)| vec![byte; n]).collect())
}

proptest! {
    #![proptest_config(Config { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn integers_match_the_model(left in awkward(), right in awkward(), bytes in 0..300usize) {
        for scalar in [I8, I16, I32, I64, I128, U8, U16, U32, U64, U128, Bool] {
            let (unit, signed) = (scalar.size(), matches!(scalar, I8 | I16 | I32 | I64 | I128));
            let (left, right) = (&left[..bytes / unit * unit], &right[..bytes / unit * unit]);
            for kernel in Op::ALL.into_iter().flat_map(|op| kernels(op, scalar)) {
                let pairs = left.chunks(unit).zip(right.chunks(unit));
                let expected: Vec<u8> = pairs.flat_map(|(a, b)| integer_model(kernel.op(), signed, a, b)).collect();
                prop_assert_eq!(combined(&kernel, left, right), expected, "{:?}", kernel);
            }
        }
    }

    #[test]
    fn reals_complexes_and_pairs_match_the_model(values in prop::collection::vec([-9..9, -9..9, -9..9, -9..9], 0..40)) {
        let left: Vec<_> = values.iter().map(|v| [f64::from(v[0]), f64::from(v[1])]).collect();
        let right: Vec<_> = values.iter().map(|v| [f64::from(v[2]), f64::from(v[3])]).collect();
        for &scalar in Scalar::ALL.iter().skip_while(|&&scalar| scalar != F16) {
            let packed = |values: &[[f64; 2]]| values.iter().flat_map(|&v| encode(scalar, v)).collect::<Vec<_>>();
            for kernel in Op::ALL.into_iter().flat_map(|op| kernels(op, scalar)) {
                let model = |(&a, &b)| numeric_model(kernel.op(), a, b, members(scalar).len() == 2);
                let expected: Vec<_> = left.iter().zip(&right).map(model).collect();
                prop_assert_eq!(combined(&kernel, &packed(&left), &packed(&right)), packed(&expected), "{:?}", kernel);
            }
        }
    }

    #[test]
    fn bits_do_not_depend_on_isa_position_alignment_or_aliasing(
        left in awkward(), right in awkward(), bytes in 0..300usize, skew in 0..64usize,
    ) {
        for (op, &scalar) in Op::ALL.into_iter().flat_map(|op| Scalar::ALL.iter().map(move |scalar| (op, scalar))) {
            let Some(portable) = Kernel::with_isa(op, scalar, Isa::Portable) else { continue };
            let range = skew..skew + bytes / scalar.size() * scalar.size();
            let (a, b) = (&left[range.clone()], &right[range.clone()]);
            let pairs = a.chunks(scalar.size()).zip(b.chunks(scalar.size()));
            let expected: Vec<u8> = pairs.flat_map(|(a, b)| combined(&portable, a, b)).collect();
            for kernel in kernels(op, scalar) {
                let (mut onto_left, mut onto_right) = (left.clone(), right.clone());
                kernel.accumulate(&mut onto_left[range.clone()], b);
                kernel.accumulate_right(a, &mut onto_right[range.clone()]);
                for (got, before) in [(onto_left, &left), (onto_right, &right)] {
                    let whole = [&before[..skew], &expected, &before[range.end..]].concat();
                    prop_assert!(got == whole, "{:?}", kernel);
                }
            }
        }
    }

    #[test]
    fn exact_kernels_ignore_order_and_brackets(a in awkward(), b in awkward(), c in awkward()) {
        let all = Op::ALL.into_iter().flat_map(|op| Scalar::ALL.iter().filter_map(move |&s| Kernel::new(op, s)));
        for kernel in all.filter(|kernel| kernel.exact() && kernel.commutative()) {
            let [a, b, c] = [&a, &b, &c].map(|bytes| &bytes[..400 / kernel.unit() * kernel.unit()]);
            let one = combined(&kernel, &combined(&kernel, a, b), c);
            prop_assert_eq!(one, combined(&kernel, &combined(&kernel, c, b), a), "{:?}", kernel);
        }
    }
}

#[test]
fn extremes_keep_nans_and_order_zeros() {
    for scalar in [F16, F32, F64, F128, LongDouble] {
        let of = |value| encode(scalar, [value, 0.0]).repeat(37);
        for (op, zero) in [(Op::Min, -0.0), (Op::Max, 0.0)] {
            for kernel in kernels(op, scalar) {
                assert_eq!(combined(&kernel, &of(0.0), &of(-0.0)), of(zero));
                for nan in [f64::NAN, -f64::NAN] {
                    assert_eq!(combined(&kernel, &of(f64::INFINITY), &of(nan)), of(nan));
                    assert_eq!(combined(&kernel, &of(nan), &of(f64::NEG_INFINITY)), of(nan));
                }
            }
        }
    }
}

#[test]
fn zeros_of_either_sign_tie_on_the_index() {
    for op in [Op::MinLoc, Op::MaxLoc] {
        for zero in [0.0, -0.0] {
            let (first, second) = (encode(DoubleInt, [zero, 1.0]), encode(DoubleInt, [-zero, 2.0]));
            assert_eq!(combined(&Kernel::new(op, DoubleInt).unwrap(), &second, &first), first);
        }
    }
}

#[test]
fn each_type_has_the_operations_of_its_class() {
    for (scalar, defined) in [(I32, 12), (U8, 12), (Bool, 5), (F64, 9), (ComplexF32, 4), (DoubleInt, 4)] {
        assert_eq!(Op::ALL.into_iter().filter_map(|op| Kernel::new(op, scalar)).count(), defined, "{scalar:?}");
    }
}

#[cfg(target_arch = "x86_64")]
#[test]
fn long_double_keeps_64_bits() {
    let [one, tiny] = [1.0, 2f64.powi(-63)].map(|value| extended(value).to_le_bytes());
    let sum = combined(&Kernel::new(Op::Sum, LongDouble).unwrap(), &one, &tiny);
    assert_eq!(sum, (extended(1.0) + 1).to_le_bytes());
}

#[test]
fn quadruple_precision_keeps_113_bits() {
    let [one, tiny] = [1.0, 2f64.powi(-112)].map(|value| quadruple(value).to_le_bytes());
    let sum = combined(&Kernel::new(Op::Sum, F128).unwrap(), &one, &tiny);
    assert_eq!(sum, (quadruple(1.0) + 1).to_le_bytes());
    assert_eq!(combined(&Kernel::new(Op::Prod, F128).unwrap(), &sum, &sum), (quadruple(1.0) + 2).to_le_bytes());
}

#[test]
fn no_lane_raises_an_exception_that_the_data_does_not() {
    unsafe extern "C" {
        safe fn feclearexcept(which: i32) -> i32;
        safe fn fetestexcept(which: i32) -> i32;
    }
    const INVALID: i32 = 1;
    let raises = |kernel: &Kernel, left: &[u8], right: &[u8]| {
        feclearexcept(INVALID);
        std::hint::black_box(combined(kernel, left, right));
        fetestexcept(INVALID) != 0
    };
    let inf = f64::INFINITY;
    for count in 1..40 {
        let of = |scalar, value| encode(scalar, value).repeat(count);
        for scalar in [F32, F64, ComplexF32, ComplexF64] {
            for kernel in kernels(Op::Prod, scalar) {
                assert!(!raises(&kernel, &of(scalar, [inf, 1.0]), &of(scalar, [inf, 1.0])), "{kernel:?}");
                assert!(raises(&kernel, &of(scalar, [inf, 1.0]), &of(scalar, [0.0, 1.0])), "{kernel:?}");
            }
            for kernel in [Op::Sum, Op::Min, Op::Max].into_iter().flat_map(|op| kernels(op, scalar)) {
                assert!(!raises(&kernel, &of(scalar, [f64::NAN, 1.0]), &of(scalar, [1.0, 1.0])), "{kernel:?}");
            }
        }
    }
}
