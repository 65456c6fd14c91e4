//! The measurements in Rust. Each checks what it has moved.

use std::hint::black_box;
use std::time::Instant;

use striate::op::{Max, Sum};
use striate::{Axis, Comm, DistArray, Global, Local, Plan, Result};

/// The bytes of the ping-pongs, as in `ping_pong.c`.
pub const SIZES: [usize; 4] = [8, 1 << 10, 64 << 10, 4 << 20];
const BUDGET: usize = 1 << 20;

pub fn median(mut numbers: Vec<f64>) -> f64 {
    numbers.sort_by(f64::total_cmp);
    numbers[numbers.len() / 2]
}

/// Prints the median time of the slowest rank, after one run that is not timed.
fn time(
    world: &Comm,
    name: impl std::fmt::Display,
    runs: usize,
    per: usize,
    mut work: impl FnMut() -> Result<()>,
) -> Result<()> {
    let timed = |_| {
        world.barrier()?;
        let start = Instant::now();
        work()?;
        world.all_reduce_one(start.elapsed().as_secs_f64() / per as f64, Max)
    };
    let times = (0..=runs).map(timed).collect::<Result<Vec<_>>>()?;
    if world.rank() == 0 {
        println!("{name} {}", median(times[1..].to_vec()));
    }
    Ok(())
}

/// Checks that each element is its index, and clears it.
fn take(array: &mut DistArray<f64, 1>) {
    array.view_mut().for_each_local(|Global([i]), x| assert_eq!(std::mem::take(x), i as f64));
}

pub fn redistribute(world: &Comm) -> Result<()> {
    let len = 1 << 24;
    let mut blocks = DistArray::from_fn(world, [Axis::block(len)], |Global([i])| i as f64)?;
    let (mut cyclic, mut back) =
        (DistArray::zeros(world, [Axis::cyclic(len)])?, DistArray::zeros(world, blocks.axes())?);
    time(world, "assign", 15, 1, || cyclic.assign(&blocks))?;
    time(world, "back", 15, 1, || back.assign(&cyclic))?;
    take(&mut cyclic);
    take(&mut back);
    time(world, "budgeted", 15, 1, || Plan::with_budget(&cyclic, &blocks, BUDGET)?.run(&mut cyclic, &blocks))?;
    take(&mut cyclic);
    // Every rank copies its own share, all at once.
    time(world, "memcpy", 15, 1, || {
        black_box(back.as_slice_mut()).copy_from_slice(blocks.as_slice());
        Ok(())
    })?;
    take(&mut back);
    let (Global([first]), step) = (cyclic.to_global(Local([0])), world.size());
    time(world, "gets", 1, 1, || {
        let mut places = cyclic.as_slice_mut().iter_mut().zip((first..).step_by(step));
        blocks.access(|all| places.try_for_each(|(place, i)| all.get_at(Global([i])).map(|x| *place = x)))
    })?;
    take(&mut cyclic);
    Ok(())
}

/// A field of `/proc/self/status`, in bytes.
fn memory(field: &str) -> usize {
    let status = std::fs::read_to_string("/proc/self/status").expect("the process has a status");
    let kib =
        status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().nth(1)?.parse::<usize>().ok());
    kib.expect("the status has the field") << 10
}

pub fn budget(world: &Comm) -> Result<()> {
    let len = (1 << 30) / size_of::<f64>();
    let mut blocks = DistArray::from_fn(world, [Axis::block(len)], |Global([i])| i as f64)?;
    let mut cyclic = DistArray::from_fn(world, [Axis::cyclic(len)], |_| -1.0)?;
    let before = memory("VmRSS") + memory("VmPTE");
    let report = |name: &str| {
        let added = world.all_reduce_one((memory("VmHWM") + memory("VmPTE")).saturating_sub(before), Max);
        added.map(|added| (world.rank() == 0).then(|| println!("{name} {added}")))
    };
    Plan::with_budget(&cyclic, &blocks, BUDGET)?.run(&mut cyclic, &blocks)?;
    report("plan")?;
    take(&mut cyclic);
    let sum = blocks.access(|all| {
        all.with_budget(BUDGET).stream(.., 0)?.try_fold(0.0, |sum, piece| Ok(sum + piece?.iter().sum::<f64>()))
    })?;
    report("stream")?;
    assert_eq!(Some(sum), blocks.reduce(Sum)?);
    Ok(())
}

pub fn ping_pong(world: &Comm) -> Result<()> {
    let (me, other) = (world.rank(), 1 - world.rank());
    for bytes in SIZES {
        let (out, mut back, trips) = (vec![me as u8 + 1; bytes], vec![0u8; bytes], (32 << 20) / (bytes + 2048));
        time(world, bytes, 15, 2 * trips, || {
            for _ in 0..trips {
                if me == 0 {
                    world.send(&out, other, 0)?;
                }
                world.receive_into(&mut back, other, 0)?;
                if me == 1 {
                    world.send(&out, other, 0)?;
                }
            }
            Ok(())
        })?;
        assert!(back.iter().all(|&byte| byte == other as u8 + 1));
    }
    Ok(())
}
