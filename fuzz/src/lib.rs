//! What must hold of each parser, whatever its input. `cargo xtask fuzz` searches for an input that breaks it.

mod meter;
mod targets;

pub use targets::TARGETS;

/// One parser.
pub struct Target {
    /// What `cargo xtask fuzz` calls it.
    pub name: &'static str,
    /// Makes good inputs, from which the search starts.
    pub seeds: fn() -> Vec<Vec<u8>>,
    /// Panics unless the parser's properties hold for an input, and says whether the parser accepted it.
    properties: fn(&[u8]) -> bool,
    /// The mebibytes that the shortest input may take.
    room: usize,
}

/// The memory that each byte of input may add, which includes the model that the result is held to.
const ROOM_PER_BYTE: usize = 4 << 10;
/// Seconds on a processor. No input comes near this unless the work is out of proportion to its length.
const MOST_SECONDS: f64 = 10.0;

impl Target {
    /// Says whether the parser accepts an input.
    ///
    /// # Panics
    /// If a property does not hold, or the input takes too much time or memory.
    pub fn check(&self, input: &[u8]) -> bool {
        let (accepted, cost) = meter::measure(|| (self.properties)(input));
        assert!(cost.bytes <= (self.room << 20) + ROOM_PER_BYTE * input.len(), "it took {} bytes", cost.bytes);
        assert!(cost.seconds <= MOST_SECONDS, "it took {} s", cost.seconds);
        accepted
    }
}
