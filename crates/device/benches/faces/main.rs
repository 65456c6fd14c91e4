//! Times the packing of parts of a 3-D array on a device, beside the other ways to do it.
//!
//! Each way packs into a buffer on the device and waits for it. The ways take turns, and each one's best time counts.

mod driver;

use std::time::{Duration, Instant};

use striate_device::{Argument, Device, Memory, Region, Result};
use striate_layout::Layout;

use self::driver::{Driver, Shape};

/// Each way runs for about this long in each round.
const TURN: Duration = Duration::from_millis(30);
const ROUNDS: usize = 10;

fn shapes() -> Vec<(&'static str, Shape)> {
    let of = |element, side: usize, [z, y, x]: [usize; 3]| Shape { element, side: side + 2, counts: [x, y, z] };
    vec![
        ("fine face of 128^3 f64", of(8, 128, [128, 128, 1])),
        ("fine face of 256^3 f64", of(8, 256, [256, 256, 1])),
        ("fine face of 256^3 f32", of(4, 256, [256, 256, 1])),
        ("fine face of 512^3 u8", of(1, 512, [512, 512, 1])),
        ("3 fine faces of 256^3 f64", of(8, 256, [256, 256, 3])),
        ("coarse face of 256^3 f64", of(8, 256, [256, 1, 256])),
        ("128^3 of 256^3 f32", of(4, 256, [128, 128, 128])),
    ]
}

/// What a programmer would write for one shape: a work item for each element, and every number a constant.
fn by_hand(&Shape { element, side, counts: [x, y, z] }: &Shape) -> String {
    format!(
        "KERNEL void pack(GLOBAL u{bits} *to, GLOBAL const u{bits} *from) {{
            u32 i = (u32)ITEM;
            if (i < {}) to[i] = from[((i / {} + 1) * {side} + i / {x} % {y} + 1) * {side} + i % {x} + 1];
        }}",
        x * y * z,
        x * y,
        bits = 8 * element
    )
}

/// The seconds that each way takes: the library, a copy for each block, the driver's 3-D copy, a kernel by hand.
fn measure(device: &Device, driver: &Driver, shape: &Shape) -> Result<[f64; 4]> {
    let (&Shape { element, counts: [x, y, z], .. }, [row, plane]) = (shape, shape.pitches());
    let host: Vec<u8> = (0..plane * shape.side).map(|at| (at ^ at >> 8 ^ at >> 16) as u8).collect();
    let (array, packed) = (Memory::zeros(device, host.len())?, Memory::zeros(device, x * y * z * element)?);
    Region::run(&array, 0..host.len())?.upload(0, &host)?;
    let layout = Layout::run(x * element)?.repeated(y, row as isize)?.repeated(z, plane as isize)?;
    let mut wanted = vec![0; layout.size()];
    layout.cursor().pack(&host, shape.first(), &mut wanted)?;

    let kernel = device.compile(&(device.prelude().to_owned() + &by_hand(shape)), "pack")?;
    let (target, group) = (Region::run(&packed, 0..packed.len())?, kernel.footprint().group.min(256));
    let arguments = [Argument::Global(&packed), Argument::Global(&array)];
    let ways: [&dyn Fn() -> Result; 4] = [
        &|| Region::new(&array, shape.first() as isize, layout.clone())?.copy_to(0, (&target, 0), layout.size()),
        &|| {
            let mut done = 0;
            layout.for_each_run(0..layout.size(), |at, len| {
                driver.copy((&array, shape.first() + at as usize), (&packed, done), len);
                done += len;
            });
            device.finish()
        },
        &|| {
            driver.copy_box(&array, &packed, shape);
            device.finish()
        },
        &|| {
            // SAFETY: those are the kernel's arguments, and the shape lies within the array.
            unsafe { kernel.launch([(x * y * z).div_ceil(group), 1, 1], [group, 1, 1], &arguments) }
                .and(device.finish())
        },
    ];
    let mut best = [Duration::MAX; 4];
    for round in 0..ROUNDS {
        // A way that takes long is timed well enough in two rounds.
        for (way, best) in ways.iter().zip(&mut best).filter(|(_, best)| round < 2 || **best < TURN) {
            let mut got = vec![0; wanted.len()];
            target.upload(0, &got)?;
            way().and(target.download(0, &mut got))?;
            assert!(got == wanted, "a way packs the wrong bytes");
            let began = Instant::now();
            while began.elapsed() < TURN {
                let start = Instant::now();
                way()?;
                *best = start.elapsed().min(*best);
            }
        }
    }
    Ok(best.map(|time| time.as_secs_f64()))
}

fn main() -> std::result::Result<(), String> {
    let device = Device::open(0).map_err(|error| error.to_string())?;
    let driver = Driver::new(&device);
    println!("{device:?}; the last three columns are each way's time over Striate's\n");
    println!("| shape | block, bytes | Striate, µs | a copy for each block | `{}` | kernel by hand |", driver.name());
    println!("|---|---|---|---|---|---|");
    for (name, shape) in shapes() {
        let [own, others @ ..] = measure(&device, &driver, &shape).map_err(|error| error.to_string())?;
        let [blocks, boxed, by_hand] = others.map(|time| time / own);
        let block = shape.counts[0] * shape.element;
        println!("| {name} | {block} | {:.1} | {blocks:.1} | {boxed:.2} | {by_hand:.2} |", own * 1e6);
    }
    Ok(())
}
