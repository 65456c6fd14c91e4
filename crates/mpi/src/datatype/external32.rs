//! Converts packed data to and from `external32`: big-endian words of widths that the standard fixes.

use striate_layout::Datatype;

use super::Shape;
use super::predefined::{Predefined, Storage};

/// One number, or one part of a complex one.
#[derive(Clone, Copy)]
struct Word {
    native: usize,
    external: usize,
    signed: bool,
    /// Whether it is in the x87 format in memory, and so must become IEEE quadruple precision.
    x87: bool,
}

/// The runs of like words in a shape past its first `skipped` elements, each with how many there are.
fn words(Shape { count, datatype }: Shape<'_>, skipped: usize) -> impl Iterator<Item = (Word, usize)> {
    // A type of one kind of element is one run, however often its description repeats.
    let uniform = super::element(datatype).filter(|element| !matches!(element.storage, Storage::Pair(..)));
    let whole = uniform.map(|element| (element, count * datatype.size() - datatype.bytes_in(skipped).unwrap_or(0)));
    let parts = datatype.elements_after(if whole.is_some() { 0 } else { count }, skipped);
    let parts = parts.filter_map(|(basic, count)| Some((Predefined::of(basic.code()?), count * basic.size())));
    whole.into_iter().chain(parts).filter_map(|(element, bytes)| {
        let plain = |size| Word { native: size, external: size, signed: false, x87: false };
        let word = match element.storage {
            Storage::Words(_, size) => plain(size),
            Storage::Narrowed { size, external, signed } => Word { external, signed, ..plain(size) },
            Storage::LongDoubles(_) => Word { x87: cfg!(target_arch = "x86_64"), ..plain(16) },
            Storage::Pair(..) | Storage::LowerMarker | Storage::UpperMarker => return None,
        };
        Some((word, bytes / word.native))
    })
}

/// The size of one of a datatype in `external32`. It is never more than the size in memory.
pub fn size(datatype: &Datatype) -> usize {
    words(Shape { count: 1, datatype }, 0).map(|(word, count)| word.external * count).sum()
}

/// Converts packed elements of a shape, which follow its first `skipped`. An integer that is too wide keeps its low
/// bytes, as the standard says.
pub fn encode(shape: Shape, skipped: usize, native: &[u8], external: &mut [u8]) {
    convert(
        words(shape, skipped),
        native,
        external,
        |word| (word.native, word.external),
        |word, from, to| {
            let mut bytes = [0; 16];
            bytes[..from.len()].copy_from_slice(from);
            let value = u128::from_le_bytes(bytes);
            let value = if word.x87 { quadruple_from_x87(value) } else { value };
            to.copy_from_slice(&value.to_be_bytes()[16 - word.external..]);
        },
    );
}

/// The inverse of [`encode`].
pub fn decode(shape: Shape, skipped: usize, external: &[u8], native: &mut [u8]) {
    convert(
        words(shape, skipped),
        external,
        native,
        |word| (word.external, word.native),
        |word, from, to| {
            let mut bytes = [if word.signed && from[0] >= 0x80 { 0xff } else { 0 }; 16];
            bytes[16 - from.len()..].copy_from_slice(from);
            let value = u128::from_be_bytes(bytes);
            let value = if word.x87 { x87_from_quadruple(value) } else { value };
            to.copy_from_slice(&value.to_le_bytes()[..word.native]);
        },
    );
}

const _: () = assert!(cfg!(target_endian = "little"), "the conversions read memory as little-endian");

fn convert(
    words: impl Iterator<Item = (Word, usize)>,
    mut from: &[u8],
    mut to: &mut [u8],
    sizes: impl Fn(Word) -> (usize, usize),
    each: impl Fn(Word, &[u8], &mut [u8]),
) {
    for (word, count) in words {
        let (read, written) = sizes(word);
        let count = count.min(from.len() / read);
        let (source, target);
        (source, from) = from.split_at(count * read);
        (target, to) = to.split_at_mut(count * written);
        match (read, written) {
            _ if count == 0 => break,
            (1, 1) => target.copy_from_slice(source),
            (2, 2) => reverse(source, target, |word| u16::from_le_bytes(word).to_be_bytes()),
            (4, 4) => reverse(source, target, |word| u32::from_le_bytes(word).to_be_bytes()),
            (8, 8) => reverse(source, target, |word| u64::from_le_bytes(word).to_be_bytes()),
            _ => source
                .chunks_exact(read)
                .zip(target.chunks_exact_mut(written))
                .for_each(|(from, to)| each(word, from, to)),
        }
    }
}

/// The usual words, whose fixed width lets the loop be vectorised.
fn reverse<const N: usize>(from: &[u8], to: &mut [u8], each: impl Fn([u8; N]) -> [u8; N]) {
    from.as_chunks().0.iter().zip(to.as_chunks_mut().0).for_each(|(from, to)| *to = each(*from));
}

// Both formats have a sign and the same 15-bit exponent. Below them, x87 has an explicit leading bit and 63 bits of
// fraction; quadruple precision has 112 bits of fraction.
const DROPPED: u32 = 112 - 63;
const X87_FRACTION: u128 = (1 << 63) - 1;
const TOP_EXPONENT: u128 = 0x7fff;

fn quadruple_from_x87(bits: u128) -> u128 {
    (bits >> 64 & 0xffff) << 112 | (bits & X87_FRACTION) << DROPPED
}

fn x87_from_quadruple(bits: u128) -> u128 {
    let (sign, magnitude) = (bits >> 127, bits & u128::MAX >> 1);
    let kept = magnitude >> DROPPED;
    let rounded = if magnitude > TOP_EXPONENT << 112 {
        // A NaN must not lose its whole fraction.
        kept | 1 << 62
    } else {
        // To nearest, ties to even. A carry out of the fraction rightly raises the exponent.
        (magnitude + (1 << (DROPPED - 1)) - 1 + (kept & 1)) >> DROPPED
    };
    let exponent = rounded >> 63;
    sign << 79 | exponent << 64 | u128::from(exponent != 0) << 63 | rounded & X87_FRACTION
}

#[cfg(test)]
mod tests {
    use super::*;

    const ONE: u128 = 0x3fff << 112;

    #[test]
    fn x87_numbers_survive_a_round_trip() {
        let (one, tiny, infinity, nan) = (0x3fff_8000 << 48, 1, 0xffff_8000 << 48, 0x7fff_c000 << 48);
        assert_eq!(quadruple_from_x87(one), ONE);
        for bits in [0, one, one | 1, tiny, infinity, nan] {
            assert_eq!(x87_from_quadruple(quadruple_from_x87(bits)), bits);
        }
    }

    #[test]
    fn extra_precision_rounds_to_even_and_a_nan_stays_one() {
        let (one, half_step) = (x87_from_quadruple(ONE), 1 << (DROPPED - 1));
        assert_eq!(x87_from_quadruple(ONE + half_step), one);
        assert_eq!(x87_from_quadruple(ONE + 3 * half_step), one + 2);
        assert_eq!(x87_from_quadruple(ONE - 1), one);
        assert_ne!(x87_from_quadruple((TOP_EXPONENT << 112) + 1) & X87_FRACTION, 0);
    }
}
