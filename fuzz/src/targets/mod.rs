//! The list of targets. A parser that its crate does not export is compiled here again, from its own file.

mod frame;
mod hosts;
mod layout;
mod npy;
mod pmi;
mod trace;
mod tuning;
mod types;

use crate::Target;

/// Every target.
pub const TARGETS: &[Target] = &[
    Target { name: "frame", seeds: frame::seeds, properties: frame::check, room: 1 },
    Target { name: "hosts", seeds: hosts::seeds, properties: hosts::check, room: 256 },
    Target { name: "layout", seeds: layout::seeds, properties: layout::check, room: 4 },
    Target { name: "npy", seeds: npy::seeds, properties: npy::check, room: 2 },
    Target { name: "pmi", seeds: pmi::seeds, properties: pmi::check, room: 1 },
    Target { name: "trace", seeds: trace::seeds, properties: trace::check, room: 8 },
    Target { name: "tuning", seeds: tuning::seeds, properties: tuning::check, room: 1 },
    Target { name: "types", seeds: types::seeds, properties: types::check, room: 64 },
];

fn texts(texts: &[&str]) -> Vec<Vec<u8>> {
    texts.iter().map(|text| text.as_bytes().into()).collect()
}

/// A text as an editor on Windows saves it.
fn saved_on_windows(text: &str) -> String {
    format!("\u{feff}{}", text.lines().map(|line| format!("{line}\r\n")).collect::<String>())
}
