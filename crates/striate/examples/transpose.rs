//! Transposes a matrix from blocks of rows into a block-cyclic grid, and then a square of it in place.

use std::process::ExitCode;

use striate::{Axis, DistArray, Global, Plan, section};

const ROWS: usize = 1500;
const COLUMNS: usize = 1000;

fn main() -> ExitCode {
    striate::run(4, |world| {
        let entry = |i: isize, j: isize| (i * 10_000 + j) as f64;
        let a = DistArray::from_fn(world, [Axis::block(ROWS), Axis::whole(COLUMNS)], |Global([i, j])| entry(i, j))?;
        let mut b = DistArray::zeros(world, [Axis::block_cyclic(COLUMNS, 64), Axis::block_cyclic(ROWS, 64)])?;
        b.assign(a.t())?;
        b.view().for_each_local(|Global([i, j]), &x| assert_eq!(x, entry(j, i)));

        let square = b.slice(section![.., ..COLUMNS])?;
        Plan::new(&square, square.clone().t())?.run_within(&mut b)?;
        let expected = |i, j| if j < COLUMNS as isize { entry(i, j) } else { entry(j, i) };
        b.view().for_each_local(|Global([i, j]), &x| assert_eq!(x, expected(i, j)));

        world.barrier()?;
        if world.rank() == 0 {
            println!("{ROWS} x {COLUMNS} transposed onto a grid of {:?} ranks: all in place", b.grid());
        }
        Ok(())
    })
}
