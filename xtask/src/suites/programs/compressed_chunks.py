"""Writes a 3-D field collectively into compressed HDF5 chunks that ranks share, and reads it back in other slabs."""

import os

import h5py
import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

EDGE = 160
CHUNKS = (32, 48, 48)
PATH = "field.h5"

comm = MPI.COMM_WORLD
Box = tuple[slice, slice, slice]


def slab(axis: int) -> Box:
    """This rank's share of the field, when that is cut along one axis."""
    box = [slice(0, EDGE)] * 3
    box[axis] = slice(EDGE * comm.rank // comm.size, EDGE * (comm.rank + 1) // comm.size)
    return box[0], box[1], box[2]


def field(box: Box) -> NDArray[np.float64]:
    """Each element holds its own index."""
    i, j, k = np.ogrid[box]
    return np.asarray((i * EDGE + j) * EDGE + k, dtype=np.float64)


def main() -> None:
    with h5py.File(PATH, "w", driver="mpio", comm=comm) as file:
        packed = file.create_dataset("packed", (EDGE,) * 3, "f8", chunks=CHUNKS, compression="gzip", shuffle=True)
        plain = file.create_dataset("plain", (EDGE,) * 3, "f8")
        for dataset in (packed, plain):
            with dataset.collective:
                dataset[slab(2)] = field(slab(2))
    with h5py.File(PATH, "r", driver="mpio", comm=comm) as file:
        for dataset in (file["packed"], file["plain"]):
            with dataset.collective:
                assert np.array_equal(dataset[slab(1)], field(slab(1))), f"{dataset.name} has wrong values"
    comm.Barrier()
    if comm.rank == 0:
        with h5py.File(PATH, "r") as file:
            packed = file["packed"]
            assert packed.id.get_storage_size() < packed.nbytes / 2, "the chunks are not compressed"
            assert np.array_equal(packed[...], field((slice(0, EDGE),) * 3)), "a serial reader sees wrong values"
        os.remove(PATH)
        print(f"right on {comm.size} ranks")


main()
