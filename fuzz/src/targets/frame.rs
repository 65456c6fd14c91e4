//! The header of a frame from the network, and the address in a greeting.

#[path = "../../../crates/fabric/src/frame.rs"]
#[allow(dead_code)]
mod format;

use format::{Channel, HEADER, Header, Kind, LONGEST_HEAD, Receipt};
use striate_fabric::Address;

pub fn seeds() -> Vec<Vec<u8>> {
    let address = [7, 3, 0x81, 1, 9, 4, 127, 0, 0, 1];
    let frame = |kind, head: &[u8]| {
        let receipt = Receipt { arrived: 5, consumed: [6, u32::MAX] };
        let header = Header { to: 1, from: 2, sequence: 3, receipt, kind, head_len: head.len() };
        [&header.encode()[..], head, &[0; 24]].concat()
    };
    vec![frame(Kind::Hello, &address), frame(Kind::On(Channel::Service), &[1; 200]), frame(Kind::Receipt, &[])]
}

pub fn check(input: &[u8]) -> bool {
    let Some(header) = Header::decode(input) else { return false };
    assert_eq!(header.encode(), input[..HEADER]);
    assert!(header.head_len <= LONGEST_HEAD && header.bulk_start().is_multiple_of(8));
    assert!((HEADER + header.head_len..=input.len()).contains(&header.bulk_start()));
    assert_eq!(Header::decode(&input[..header.bulk_start() - 1]), None);
    let rest = &input[HEADER..];
    for address in [Address::decode(rest), Address::parse(&String::from_utf8_lossy(rest))].into_iter().flatten() {
        assert!(address.encode().len() <= Address::LONGEST);
        assert_eq!(Address::parse(&address.to_string()), Some(address));
    }
    true
}
