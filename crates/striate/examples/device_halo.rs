//! Heat spreads through a periodic block that stays on each rank's device. Only the halos leave it.

use std::f32::consts::TAU;
use std::process::ExitCode;

use striate::device::{Argument, Comparison, DeviceArray};
use striate::op::Max;
use striate::{Axis, DistArray, Global, Stencil};

const SIDE: usize = 48;
const STEPS: i32 = 20;
const RATE: f32 = 0.125;

/// After the device's prelude this is both OpenCL C and CUDA C++.
const STEP: &str = "
KERNEL void advance(GLOBAL float *next, GLOBAL const float *u, u64 nx, u64 ny, u64 nz, float rate) {
    u64 row = nz + 2, plane = (ny + 2) * row;
    if (ITEM >= nx * ny * nz) return;
    u64 at = (ITEM / (ny * nz) + 1) * plane + (ITEM / nz % ny + 1) * row + ITEM % nz + 1;
    float around = u[at - plane] + u[at + plane] + u[at - row] + u[at + row] + u[at - 1] + u[at + 1];
    next[at] = u[at] + rate * (around - 6.0f * u[at]);
}";

fn main() -> ExitCode {
    striate::run(2, |world| {
        // A wave keeps its form, and fades by a known factor at each step.
        let angle = TAU / SIDE as f32;
        let wave = |Global([i, j, k]): Global<3>| (angle * (i + 2 * j + 3 * k) as f32 + 1.0).sin();
        let fading = 1.0 + RATE * ([1.0, 2.0, 3.0].map(|turns| 2.0 * (turns * angle).cos()).iter().sum::<f32>() - 6.0);

        // The ranks share the last axis, so the face between them is as fine-grained as a face can be.
        let whole = Axis::whole(SIDE).halo(1).periodic();
        let (device, axes) = (world.device()?, [whole, whole, Axis::block(SIDE).halo(1).periodic()]);
        let mut old = DeviceArray::from_host(&DistArray::from_fn(world, axes, wave)?, &device)?;
        let mut new = DeviceArray::zeros(world, &device, axes)?;

        let kernel = device.compile(&(device.prelude().to_owned() + STEP), "advance")?;
        let (shape, group, rate) = (old.local_shape(), kernel.footprint().group.min(64), RATE.to_ne_bytes());
        let (groups, [nx, ny, nz]) = (shape.iter().product::<usize>().div_ceil(group), shape.map(usize::to_ne_bytes));
        for _ in 0..STEPS {
            old.exchange_halos(Stencil::Star)?;
            let arrays = [&new, &old].map(|array| Argument::Global(array.part().memory()));
            let numbers = [&nx[..], &ny, &nz, &rate].map(Argument::Value);
            // SAFETY: those are the kernel's arguments, and both parts have that shape within their halos.
            unsafe { kernel.launch([groups, 1, 1], [group, 1, 1], &[&arrays[..], &numbers].concat())? };
            std::mem::swap(&mut old, &mut new);
        }

        assert_eq!(old.view().find(Comparison::Unordered, 0.0)?, None, "the solution holds a NaN");
        let mut result = old.to_host()?;
        result.view_mut().for_each_local(|index, u| *u = (*u - fading.powi(STEPS) * wave(index)).abs());
        let error = result.reduce(Max)?.expect("the block has points");
        assert!(error < 1e-4, "the solution is off by {error}");
        if world.rank() == 0 {
            println!(
                "{STEPS} steps on {} ranks with {device:?}: within {error:.1e} of the exact solution",
                world.size()
            );
        }
        Ok(())
    })
}
