//! What a kernel does to one element. A `word` holds its bits, and every result has the bits of the host's.

use std::hint::black_box;

use striate_reduce::{Op, Scalar};

fn is_real(scalar: Scalar) -> bool {
    matches!(scalar, Scalar::F32 | Scalar::F64)
}

fn is_signed(scalar: Scalar) -> bool {
    matches!(scalar, Scalar::I8 | Scalar::I16 | Scalar::I32 | Scalar::I64)
}

pub(crate) fn can_compare(scalar: Scalar) -> bool {
    is_real(scalar) || is_signed(scalar) || matches!(scalar, Scalar::U8 | Scalar::U16 | Scalar::U32 | Scalar::U64)
}

/// Whether there is a kernel. Signed integers differ from unsigned ones only in their order.
pub(crate) fn can_combine(op: Op, scalar: Scalar) -> bool {
    can_compare(scalar)
        && match op {
            Op::Min | Op::Max => true,
            Op::Sum | Op::Prod => !is_signed(scalar),
            Op::MinLoc | Op::MaxLoc | Op::Replace | Op::NoOp => false,
            _ => !is_signed(scalar) && !is_real(scalar),
        }
}

/// The bits of a real type, those of its fraction, and the definitions of `MAGNITUDE` and `is_nan`.
fn real_format(scalar: Scalar) -> (usize, usize, String) {
    let (bits, fraction) = if scalar == Scalar::F32 { (32, 23) } else { (64, 52) };
    let magnitude = u64::MAX >> (65 - bits);
    let infinity = magnitude >> fraction << fraction;
    let text = format!(
        "#define MAGNITUDE ((word){magnitude:#x})\nFUNCTION int is_nan(word x) {{ return (x & MAGNITUDE) > {infinity:#x}; }}\n"
    );
    (bits, fraction, text)
}

fn combine_reals(op: Op, scalar: Scalar) -> (String, String) {
    let (bits, fraction, mut before) = real_format(scalar);
    if let Op::Min | Op::Max = op {
        // As on the host: the bits are sorted, and then turned so that all NaNs lie at the winning end.
        let (sign, order) = if op == Op::Min { ('+', '<') } else { ('-', '>') };
        let (nans, top) = ((1u64 << fraction) - 1, bits - 1);
        before += &format!(
            "FUNCTION i{bits} key(word x) {{ return (i{bits})((x ^ (x >> {top} ? MAGNITUDE : 0)) {sign} (word){nans:#x}); }}\n"
        );
        return (before, format!("key(r) {order} key(l) ? r : l"));
    }
    // Each make of processor has its own idea of which NaN results, so the host's is spelt out.
    let invalid = match scalar {
        Scalar::F32 => (black_box(f32::INFINITY) * black_box(0.0)).to_bits().into(),
        _ => (black_box(f64::INFINITY) * black_box(0.0)).to_bits(),
    };
    let (sign, quiet) = (if op == Op::Sum { '+' } else { '*' }, 1u64 << (fraction - 1));
    before += &format!("FUNCTION word tidy(word x) {{ return is_nan(x) ? (word){invalid:#x} : x; }}\n");
    let result = format!("tidy(BITS_{bits}(REAL_{bits}(l) {sign} REAL_{bits}(r)))");
    (before, format!("is_nan(l) ? l : is_nan(r) ? r | (word){quiet:#x} : {result}"))
}

/// Defines `combine`, for what [`can_combine`].
pub(super) fn combine(op: Op, scalar: Scalar) -> String {
    let cast = if is_signed(scalar) { format!("(i{})", 8 * scalar.size()) } else { String::new() };
    let plain = |expression: &str| (String::new(), expression.to_string());
    let (before, expression) = match op {
        _ if is_real(scalar) => combine_reals(op, scalar),
        Op::Sum => plain("l + r"),
        Op::Prod => plain(if scalar.size() < 4 { "(u32)l * r" } else { "l * r" }),
        Op::Min => plain(&format!("{cast}r < {cast}l ? r : l")),
        Op::Max => plain(&format!("{cast}r > {cast}l ? r : l")),
        Op::LogicalAnd => plain("l != 0 && r != 0"),
        Op::LogicalOr => plain("l != 0 || r != 0"),
        Op::LogicalXor => plain("(l != 0) != (r != 0)"),
        Op::BitAnd => plain("l & r"),
        Op::BitOr => plain("l | r"),
        Op::BitXor => plain("l ^ r"),
        Op::MinLoc | Op::MaxLoc | Op::Replace | Op::NoOp => unreachable!("{op:?} has no kernel"),
    };
    format!("{before}FUNCTION word combine(word l, word r) {{ return (word)({expression}); }}")
}

/// Defines `compare`, which gives 1 for less, 2 for equal, 4 for greater, and 8 if there is a NaN.
pub(super) fn compare(scalar: Scalar) -> String {
    let bits = 8 * scalar.size();
    let (before, key, unordered) = match scalar {
        _ if is_real(scalar) => (
            real_format(scalar).2,
            format!("i64 key(word x) {{ return x >> {} ? -(i64)(x & MAGNITUDE) : (i64)x; }}", bits - 1),
            "is_nan(l) || is_nan(r) ? 8 : ",
        ),
        _ if is_signed(scalar) => (String::new(), format!("i64 key(word x) {{ return (i{bits})x; }}"), ""),
        _ => (String::new(), "u64 key(word x) { return x; }".into(), ""),
    };
    let order = "key(l) < key(r) ? 1 : key(l) == key(r) ? 2 : 4";
    format!("{before}FUNCTION {key}\nFUNCTION u32 compare(word l, word r) {{ return {unordered}{order}; }}")
}
