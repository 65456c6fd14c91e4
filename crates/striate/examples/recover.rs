//! Diffusion along a rod, on four ranks of which one is killed. The others go on from its neighbour's copy of its
//! cells, and reach the same bits as a run in which nothing goes wrong.

use std::ops::Range;
use std::process::{Command, ExitCode};

use striate::{Comm, Result};

const CELLS: usize = 4000;
const STEPS: usize = 400;
const SAVE_EVERY: usize = 50;
/// Who is killed, and in which step.
const VICTIM: (usize, usize) = (2, 230);

/// The index of a first cell, and the cells from there on.
type Piece = (usize, Vec<f64>);

/// What a rank remembers of one step: its own cells, and those of the rank before it.
struct Checkpoint {
    step: usize,
    pieces: [Piece; 2],
}

fn share(comm: &Comm, rank: usize) -> Range<usize> {
    CELLS * rank / comm.size()..CELLS * (rank + 1) / comm.size()
}

/// One step, between the cells beyond both ends.
fn diffuse(cells: &[f64], [before, after]: [f64; 2]) -> Vec<f64> {
    [&[before], cells, &[after]]
        .concat()
        .windows(3)
        .map(|near| 0.25 * near[0] + 0.5 * near[1] + 0.25 * near[2])
        .collect()
}

/// Takes the rod from a step to the end, and gives all of it. The rod is a ring.
fn solve(
    comm: &Comm,
    (start, rod): (usize, &[f64]),
    saved: &mut Option<Checkpoint>,
    is_victim: bool,
) -> Result<Vec<f64>> {
    let (left, right) = ((comm.rank() + comm.size() - 1) % comm.size(), (comm.rank() + 1) % comm.size());
    let mut cells = rod[share(comm, comm.rank())].to_vec();
    for step in (start..STEPS).step_by(SAVE_EVERY) {
        let (mut copy, before) = (vec![0.0; share(comm, left).len()], cells.clone());
        let outcome = comm.send_receive((&cells, right), (&mut copy, left), 0).and_then(|_| {
            for step in step..step + SAVE_EVERY {
                if is_victim && step == VICTIM.1 {
                    let _ = Command::new("sh").args(["-c", "kill -9 $PPID"]).status();
                }
                let mut ends = [[0.0]; 2];
                comm.send_receive((&cells[cells.len() - 1..], right), (&mut ends[0], left), 1)?;
                comm.send_receive((&cells[..1], left), (&mut ends[1], right), 2)?;
                cells = diffuse(&cells, [ends[0][0], ends[1][0]]);
            }
            Ok(())
        });
        // Other ranks may be waiting for this one.
        if outcome.is_err() {
            comm.revoke()?;
        }
        // A checkpoint counts only if all ranks have it.
        if !comm.agree(outcome.is_ok())? {
            return Ok(Vec::new());
        }
        let pieces = [(share(comm, comm.rank()).start, before), (share(comm, left).start, copy)];
        *saved = Some(Checkpoint { step, pieces });
    }
    comm.all_gather(&cells)
}

fn main() -> ExitCode {
    striate::run_surviving(4, |world| {
        let first: Vec<f64> = (0..CELLS).map(|cell| (cell * cell % 101) as f64).collect();
        let (mut comm, mut saved, mut step, mut rod) = (world.clone(), None, 0, first.clone());
        let answer = loop {
            let answer = solve(&comm, (step, &rod), &mut saved, world.rank() == VICTIM.0)?;
            if !answer.is_empty() {
                break answer;
            }
            let dead = comm.failed()?;
            comm = comm.shrink()?;
            if let Some(checkpoint) = &saved {
                (step, rod) = (checkpoint.step, vec![f64::NAN; CELLS]);
                for (start, cells) in comm.all_gather_values(&checkpoint.pieces)?.into_iter().flatten() {
                    rod[start..][..cells.len()].copy_from_slice(&cells);
                }
            }
            if comm.rank() == 0 {
                println!("ranks {dead:?} have died; {} go on from step {step}", comm.size());
            }
        };

        let alone = (0..STEPS).fold(first, |rod, _| diffuse(&rod, [rod[CELLS - 1], rod[0]]));
        assert!(answer == alone && (comm.size() < world.size() || world.size() <= VICTIM.0));
        if comm.rank() == 0 {
            println!("{STEPS} steps: the same bits as with no death");
        }
        Ok(())
    })
}
