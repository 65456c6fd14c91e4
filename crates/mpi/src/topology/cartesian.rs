//! Cartesian topologies.

use striate_engine::topology::{Axis, Cartesian, Topology, balanced_factors};

use super::{attach, attach_to_first, fill, find, map_to_first};
use crate::comm::Comm;
use crate::prelude::*;

fn grid_of<'a>(comm: Arg<CommHandle>) -> Result<(&'a Comm, &'a Cartesian)> {
    find(comm, "Cartesian", |topology| if let Topology::Cartesian(grid) = topology { Some(grid) } else { None })
}

fn describe(comm: &Comm, ndims: Arg<i32>, dims: Array<i32>, periods: Array<i32>) -> Result<Cartesian> {
    let ndims = ndims.nonnegative(MPI_ERR_DIMS)?;
    let mut size = 1;
    let axis = |(index, (&len, &periodic)): (usize, (&i32, &i32))| {
        size *= i64::from(len);
        if len < 1 {
            Err(dims.reject(index, len, MPI_ERR_DIMS, "is not positive"))
        } else if size > comm.size().into() {
            Err(dims.reject(index, len, MPI_ERR_ARG, format_args!("makes the grid exceed {} ranks", comm.size())))
        } else {
            Ok(Axis { len: len as u32, periodic: periodic != 0 })
        }
    };
    let axes = dims.slice(ndims)?.iter().zip(periods.slice(ndims)?).enumerate().map(axis);
    Ok(Cartesian { axes: axes.collect::<Result<_>>()? })
}

/// Checks that the user has room for a value for each axis.
fn room_for(grid: &Cartesian, maxdims: Arg<i32>) -> Result {
    match grid.axes.len() {
        ndims if maxdims.nonnegative(MPI_ERR_ARG)? < ndims => {
            Err(maxdims.reject(MPI_ERR_ARG, format_args!("is less than the grid's {ndims} dimensions")))
        }
        _ => Ok(()),
    }
}

pub fn mpi_dims_create(nnodes: Arg<i32>, ndims: Arg<i32>, dims: ArrayMut<i32>) -> Result {
    let (name, dims) = (dims.name(), dims.slice(ndims.nonnegative(MPI_ERR_DIMS)?)?);
    if nnodes.value < 1 {
        return Err(nnodes.reject(MPI_ERR_DIMS, "is not positive"));
    } else if let Some(index) = dims.iter().position(|&len| len < 0) {
        return Err(Error::new(MPI_ERR_DIMS, format_args!("{name}[{index}] = {} is negative", dims[index])));
    }
    let mut fixed = dims.iter().filter(|&&len| len > 0);
    let rest = fixed.try_fold(nnodes.value, |rest, &len| (rest % len == 0).then_some(rest / len));
    match (rest, dims.iter().filter(|&&len| len == 0).count()) {
        (Some(1), 0) => {}
        (Some(rest), free @ 1..) => {
            let places = dims.iter_mut().filter(|len| **len == 0);
            places.zip(balanced_factors(rest as u32, free)).for_each(|(len, factor)| *len = factor as i32);
        }
        _ => return Err(nnodes.reject(MPI_ERR_DIMS, format_args!("cannot be laid out as {name} = {dims:?}"))),
    }
    Ok(())
}

pub fn mpi_cart_create(
    comm_old: Arg<CommHandle>,
    ndims: Arg<i32>,
    dims: Array<i32>,
    periods: Array<i32>,
    _reorder: bool,
    comm_cart: Out<CommHandle>,
) -> Result {
    comm_cart.set(MPI_COMM_NULL);
    let comm = Comm::intra(comm_old)?;
    let grid = describe(comm, ndims, dims, periods)?;
    attach_to_first(comm, grid.size(), Topology::Cartesian(grid), comm_cart)
}

pub fn mpi_cart_map(comm: &Comm, ndims: Arg<i32>, dims: Array<i32>, periods: Array<i32>, newrank: Out<i32>) -> Result {
    map_to_first(comm, describe(comm, ndims, dims, periods)?.size(), newrank)
}

pub fn mpi_cart_sub(comm: Arg<CommHandle>, remain_dims: Array<i32>, newcomm: Out<CommHandle>) -> Result {
    let (comm, grid) = grid_of(comm)?;
    let keep: Vec<_> = remain_dims.slice(grid.axes.len())?.iter().map(|&keep| keep != 0).collect();
    let (slice, ranks) = grid.slice(comm.rank(), &keep);
    attach(comm, &comm.group().include(ranks), Topology::Cartesian(slice), newcomm)
}

pub fn mpi_cartdim_get(comm: Arg<CommHandle>, ndims: Out<i32>) -> Result {
    ndims.reply(grid_of(comm)?.1.axes.len() as i32)
}

pub fn mpi_cart_get(
    comm: Arg<CommHandle>,
    maxdims: Arg<i32>,
    dims: ArrayMut<i32>,
    periods: ArrayMut<i32>,
    coords: ArrayMut<i32>,
) -> Result {
    let (comm, grid) = grid_of(comm)?;
    room_for(grid, maxdims)?;
    fill(dims, maxdims, grid.axes.iter().map(|axis| axis.len))?;
    fill(periods, maxdims, grid.axes.iter().map(|axis| axis.periodic.into()))?;
    fill(coords, maxdims, grid.coordinates(comm.rank()).into_iter())
}

pub fn mpi_cart_coords(comm: Arg<CommHandle>, rank: Arg<i32>, maxdims: Arg<i32>, coords: ArrayMut<i32>) -> Result {
    let (comm, grid) = grid_of(comm)?;
    room_for(grid, maxdims)?;
    fill(coords, maxdims, grid.coordinates(rank.below(comm.size(), MPI_ERR_RANK)?).into_iter())
}

pub fn mpi_cart_rank(comm: Arg<CommHandle>, coords: Array<i32>, rank: Out<i32>) -> Result {
    let (_, grid) = grid_of(comm)?;
    let place = |(index, (axis, &at)): (usize, (&Axis, &i32))| {
        axis.place(at.into()).map_or_else(|| coords.below(index, at, axis.len, MPI_ERR_ARG), Ok)
    };
    let places = grid.axes.iter().zip(coords.slice(grid.axes.len())?).enumerate().map(place);
    rank.reply(grid.rank(places.collect::<Result<Vec<_>>>()?) as i32)
}

pub fn mpi_cart_shift(
    comm: Arg<CommHandle>,
    direction: Arg<i32>,
    disp: i64,
    source: Out<i32>,
    dest: Out<i32>,
) -> Result {
    let (comm, grid) = grid_of(comm)?;
    if grid.axes.is_empty() {
        return Err(direction.reject(MPI_ERR_TOPOLOGY, "is no axis: the grid has no dimensions"));
    }
    let axis = direction.below(grid.axes.len() as u32, MPI_ERR_ARG)? as usize;
    let neighbour = |step| grid.shift(comm.rank(), axis, step).map_or(MPI_PROC_NULL, |rank| rank as i32);
    source.set(neighbour(-disp));
    dest.reply(neighbour(disp))
}
