//! The reports on traces that are written through the recorder, so that every figure is known.

mod browser;
mod figures;

use std::path::Path;

use striate_trace::{Identity, Place, Recorder, Transfer, now};

const MS: u64 = 1_000_000;
const ROUNDS: u64 = 10;

fn recorder(folder: &Path, job: u64, rank: u32, size: u32) -> Recorder {
    Recorder::with_limit(folder, &Identity { job, rank, size, host: "node".into() }, u64::MAX).unwrap()
}

/// Ten rounds of 10 ms. Each rank sends 1 KiB for each of its number and one more to the next in 1 ms, and joins a sum
/// that ends 9 ms into the round. Rank 2 enters that at 8 ms, and the others at 2 ms.
fn ring(folder: &Path, size: u32, file: &str) {
    // Traces close at the present time, so the rounds lie before that.
    let start = now() - ROUNDS * 10 * MS;
    for rank in 0..size {
        let mut trace = recorder(folder, 7, rank, size);
        // Ranks meet sites in different orders.
        let (send, sum) = (rank % 2, 1 - rank % 2);
        trace.site(send, "MPI_Send", Place::Source { file, line: 10 });
        trace.site(sum, "MPI_Allreduce", Place::Source { file, line: 20 });
        for round in 0..ROUNDS {
            let (at, arrival) = (start + round * 10 * MS, if rank == 2 { 8 * MS } else { 2 * MS });
            trace.enter(0, send, at);
            trace.transfer(0, Transfer::Send, Some((rank + 1) % size), 1024 * u64::from(rank + 1));
            trace.leave(0, at + MS, 0, Some(500));
            trace.enter(0, sum, at + arrival);
            trace.collective(0, 42, round, "doubling", 8);
            trace.traffic(rank ^ 1, 1, 8);
            trace.leave(0, at + 9 * MS, 8 * MS - arrival, None);
        }
    }
}
