//! Verbose communication: a line for each operation, and counts of them.

use striate_engine::watch;
pub use striate_engine::watch::Operation;

/// While this lives, each operation of this rank prints a line to standard error, with its source line, peer, bytes,
/// layout and protocol. Source lines need debug information.
///
/// ```
/// # fn main() -> std::process::ExitCode { striate::run(2, |world| {
/// use striate::{Operation, Verbose};
///
/// let verbose = Verbose::start();
/// match world.rank() {
///     0 => world.send(&[1.0, 2.0], 1, 7)?,
///     _ => drop(world.receive::<f64>(0, 7)?),
/// }
/// let sends = if world.rank() == 0 { (1, 16) } else { (0, 0) };
/// assert_eq!(verbose.counts(Operation::Send), sends);
/// # Ok(()) }) }
/// ```
#[derive(Debug)]
#[must_use = "the lines stop when it is dropped"]
pub struct Verbose {
    /// Whether lines, and counting, were on before.
    before: [bool; 2],
    start: [(u64, u64); KINDS.len()],
}

const KINDS: [Operation; 6] =
    [Operation::Send, Operation::Receive, Operation::Put, Operation::Get, Operation::Atomic, Operation::Collective];

impl Verbose {
    /// Starts the lines and the counts.
    pub fn start() -> Self {
        Self { before: [watch::set_verbose(true), watch::set_counting(true)], start: KINDS.map(watch::counts) }
    }

    /// Starts only the counts.
    pub fn counting() -> Self {
        let verbose = Self::start();
        watch::set_verbose(verbose.before[0]);
        verbose
    }

    /// How many operations of a kind this rank has made since the start, and their bytes.
    pub fn counts(&self, operation: Operation) -> (u64, u64) {
        let ((times, bytes), start) = (watch::counts(operation), self.start[operation as usize]);
        (times - start.0, bytes - start.1)
    }
}

impl Drop for Verbose {
    fn drop(&mut self) {
        watch::set_verbose(self.before[0]);
        watch::set_counting(self.before[1]);
    }
}
