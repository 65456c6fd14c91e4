//! `.npy` files.

use std::fs;
use std::path::{Path, PathBuf};

use fastrand::Rng;
use striate::ErrorKind::*;
use striate::{Axis, Comm, Complex, DistArray, Global, Result};

use crate::model::{Modelled, shape};
use crate::refused;

/// Runs `body` with a folder that all ranks share.
fn in_folder(world: &Comm, body: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let folder = (world.rank() == 0).then(|| tempfile::tempdir().unwrap());
    let mut path = folder.as_ref().map_or(PathBuf::new(), |folder| folder.path().into());
    world.broadcast_value(&mut path, 0)?;
    body(&path).and_then(|()| world.barrier())
}

fn write(world: &Comm, path: &Path, dictionary: &str, data: &[u8]) -> Result<()> {
    world.barrier()?;
    if world.rank() == 0 {
        let len = (dictionary.len() as u32).to_le_bytes();
        fs::write(path, [b"\x93NUMPY\x02\x00", &len[..], dictionary.as_bytes(), data].concat()).unwrap();
    }
    world.barrier()
}

#[striate::test(ranks = [1, 4])]
fn a_file_has_the_elements_in_order_under_any_distribution(world: &Comm) -> Result<()> {
    let mut rng = Rng::with_seed(7);
    in_folder(world, |folder| {
        let path = folder.join("a.npy");
        for round in 0..12 {
            let lens = if round == 0 { vec![90, 70] } else { shape(&mut rng, 2) };
            let (a, cut) = Modelled::<3>::with_cut(world, &mut rng, &lens);
            a.slice(&cut).save(&path)?;
            let (bytes, values) = (fs::read(&path).unwrap(), a.read(&cut));
            let header = format!("{{'descr': '<u8', 'fortran_order': False, 'shape': ({}, {}), }}", lens[0], lens[1]);
            assert_eq!(bytes[..128], [b"\x93NUMPY\x01\x00\x76\x00", format!("{header:117}\n").as_bytes()].concat());
            assert!(bytes[128..].iter().copied().eq(values.iter().flat_map(|value| value.to_le_bytes())));

            let fewer = world.split(usize::from(world.rank() == 0), 0)?;
            let b =
                DistArray::<u64, 2>::load(&fewer, &path, |[m, n]| [Axis::block(m).halo(1), Axis::block_cyclic(n, 3)])?;
            assert_eq!(b.shape()[..], lens);
            b.view().for_each_local(|Global([i, j]), x| assert_eq!(*x, values[i as usize * lens[1] + j as usize]));
        }
        assert_eq!(fs::read_dir(folder).unwrap().count(), 1);
        Ok(())
    })
}

#[striate::test(ranks = 2)]
fn a_file_of_several_rounds_reads_back(world: &Comm) -> Result<()> {
    in_folder(world, |folder| {
        let path = folder.join("long.npy");
        DistArray::from_fn(world, [Axis::cyclic(1_300_001)], |Global([i])| i as f64)?.save(&path)?;
        let back = DistArray::<f64, 1>::load(world, &path, |shape| shape.map(Axis::block))?;
        back.view().for_each_local(|Global([i]), &x| assert_eq!(x, i as f64));
        Ok(())
    })
}

#[striate::test(ranks = 3)]
fn other_orders_load_and_wrong_files_are_refused_everywhere(world: &Comm) -> Result<()> {
    in_folder(world, |folder| {
        let path = folder.join("a.npy");
        let load = || DistArray::<Complex<f32>, 2>::load(world, &path, |shape| shape.map(Axis::cyclic));
        refused(load(), Io, &["a.npy", "No such file"]);
        let data: Vec<u8> = (0..12).flat_map(|number| (number as f32).to_be_bytes()).collect();
        write(world, &path, "{'descr': '>c8', 'fortran_order': True, 'shape': (2, 3)}", &data)?;
        let a = load()?;
        a.view().for_each_local(|Global([i, j]), &x| {
            assert_eq!([x.re, x.im], [0, 1].map(|at| (4 * j + 2 * i + at) as f32))
        });

        for (descr, shape, kind, words) in [
            ("<f8", "2, 3", Type, ["<f8", "Complex<f32>"]),
            ("<c8", "6,", Length, ["[6]", "2 axes"]),
            ("<c8", "4000000000, 4000000000", Format, ["cut short", "has 48"]),
        ] {
            write(world, &path, &format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': ({shape})}}"), &data)?;
            refused(load(), kind, &words);
        }
        refused(a.save(folder.join("absent/a.npy")), Io, &["absent/a.npy"]);
        refused(a.save(folder), Io, &["regular file"]);
        Ok(())
    })
}
