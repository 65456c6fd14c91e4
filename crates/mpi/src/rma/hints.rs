//! The standard's hints for a window. None would make one faster, so they are only remembered.

use striate_engine::rma::Flavor;

use crate::info::Hints;

const SWITCHES: [&str; 4] = ["no_locks", "same_size", "same_disp_unit", "alloc_shared_noncontig"];
const ORDERING: &str = "accumulate_ordering";
const ORDERS: [&str; 4] = ["rar", "raw", "war", "waw"];
const OPS: &str = "accumulate_ops";
const GRANULARITY: &str = "mpi_accumulate_granularity";

pub fn defaults(flavor: Flavor) -> Hints {
    let mut hints = Hints::of_memory_kinds();
    let applies = |key: &&str| flavor == Flavor::Shared || !key.starts_with("alloc_shared");
    SWITCHES.into_iter().filter(applies).for_each(|key| hints.set(key, "false"));
    hints.set(ORDERING, ORDERS.join(","));
    hints.set(OPS, "same_op_no_op");
    hints.set(GRANULARITY, "0");
    hints
}

/// Takes over those of the user's hints that are known and well formed.
pub fn note(hints: &mut Hints, given: &Hints) {
    for key in SWITCHES.into_iter().chain([ORDERING, OPS, GRANULARITY]) {
        let value = hints.get(key).and(given.get(key));
        let Some(value) = value.and_then(|value| str::from_utf8(value).ok()).map(str::trim) else { continue };
        let listed: Vec<_> = value.split(',').map(str::trim).collect();
        match (key, value) {
            (ORDERING, _) if listed.iter().all(|order| ORDERS.contains(order)) => {
                hints.set(key, ORDERS.into_iter().filter(|order| listed.contains(order)).collect::<Vec<_>>().join(","));
            }
            (ORDERING, "none") | (OPS, "same_op" | "same_op_no_op") => hints.set(key, value),
            (GRANULARITY, _) if value.parse::<u64>().is_ok() => hints.set(key, value),
            (_, "true" | "false") if SWITCHES.contains(&key) => hints.set(key, value),
            _ => {}
        }
    }
}
