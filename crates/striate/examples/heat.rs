//! Heat spreads over a periodic plate. The halos travel while each rank updates the inside of its part.

use std::f64::consts::TAU;
use std::process::ExitCode;

use striate::ndarray::{ArrayView2, ArrayViewMut2, Zip, s};
use striate::op::Max;
use striate::{Axis, DistArray, Global, Stencil};

const SIDE: usize = 256;
const STEPS: i32 = 200;
const RATE: f64 = 0.2;

/// One step for `new`, given the old values with a rim of one around them.
fn advance(new: ArrayViewMut2<f64>, old: ArrayView2<f64>) {
    Zip::from(new).and(old.windows((3, 3))).for_each(|new, u| {
        *new = u[[1, 1]] + RATE * (u[[0, 1]] + u[[2, 1]] + u[[1, 0]] + u[[1, 2]] - 4.0 * u[[1, 1]]);
    });
}

fn main() -> ExitCode {
    striate::run(4, |world| {
        // A wave keeps its form, and fades by a known factor at each step.
        let angle = TAU / SIDE as f64;
        let wave = |Global([i, j]): Global<2>| (3.0 * angle * i as f64 + 1.0).sin() * (5.0 * angle * j as f64).cos();
        let fading = 1.0 + RATE * (2.0 * (3.0 * angle).cos() + 2.0 * (5.0 * angle).cos() - 4.0);

        let axes = [Axis::block(SIDE).halo(1).periodic(); 2];
        let (mut old, mut new) = (DistArray::from_fn(world, axes, wave)?, DistArray::zeros(world, axes)?);
        let [rows, columns] = old.local_shape();
        for _ in 0..STEPS {
            old.start_halo_exchange(Stencil::Star)?;
            if rows > 2 && columns > 2 {
                advance(new.local_mut().slice_mut(s![1..rows - 1, 1..columns - 1]), old.local());
            }
            old.finish_halo_exchange()?;
            if rows > 0 && columns > 0 {
                for [edge, around] in [
                    [s![..1, ..], s![..3, ..]],
                    [s![-1.., ..], s![-3.., ..]],
                    [s![.., ..1], s![.., ..3]],
                    [s![.., -1..], s![.., -3..]],
                ] {
                    advance(new.local_mut().slice_mut(edge), old.with_halos().slice(around));
                }
            }
            std::mem::swap(&mut old, &mut new);
        }

        old.view_mut().for_each_local(|index, u| *u = (*u - fading.powi(STEPS) * wave(index)).abs());
        let error = old.reduce(Max)?.expect("the plate has points");
        assert!(error < 1e-12, "the solution is off by {error}");
        if world.rank() == 0 {
            println!("{STEPS} steps on a grid of {:?} ranks: within {error:.1e} of the exact solution", old.grid());
        }
        Ok(())
    })
}
