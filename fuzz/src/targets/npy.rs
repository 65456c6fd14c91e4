//! The header of a `.npy` file.

#[path = "../../../crates/striate/src/array/npy/header.rs"]
mod header;

use header::Header;

pub fn seeds() -> Vec<Vec<u8>> {
    let of = |shape: &[usize]| Header { descr: "<f8".into(), fortran_order: shape.len() == 1, shape: shape.into() };
    let old = b"{u'shape': (2L, 3L), \"descr\": '|u1', 'fortran_order': False}\n";
    let second = [b"\x93NUMPY\x02\0", &(old.len() as u32).to_le_bytes()[..], old].concat();
    vec![of(&[]).to_bytes(), of(&[7]).to_bytes(), of(&[0, 3, 1 << 40]).to_bytes(), second]
}

pub fn check(input: &[u8]) -> bool {
    let Ok((header, len)) = Header::read(input) else { return false };
    assert!(Header::read(&input[..len - 1]).is_err());
    // Only the names of number types are ever written, and those have no quotes.
    if !header.descr.contains('\'') {
        let bytes = header.to_bytes();
        assert_eq!(Header::read(&bytes[..]), Ok((header, bytes.len())));
    }
    true
}
