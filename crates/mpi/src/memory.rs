//! Memory that the program asks the library for.

use std::alloc::{Layout, alloc, dealloc};
use std::collections::BTreeMap;
use std::sync::Mutex;

use crate::info::Hints;
use crate::prelude::*;

/// A cache line, so that copies to and from the memory split none.
const ALIGNMENT: usize = 64;

/// Every live allocation by its address, so that freeing anything else is an error and not a crash.
static ALLOCATIONS: Mutex<BTreeMap<usize, Layout>> = Mutex::new(BTreeMap::new());

pub fn mpi_alloc_mem(size: Arg<i64>, info: Hints, baseptr: Out<Address>) -> Result {
    let hint = info.get("mpi_minimum_memory_alignment").and_then(|text| str::from_utf8(text).ok()?.trim().parse().ok());
    let alignment = hint.filter(|&alignment: &usize| alignment.is_power_of_two()).unwrap_or(0).max(ALIGNMENT);
    let refused = || size.reject(MPI_ERR_NO_MEM, "is more memory than is available");
    let layout = Layout::from_size_align(size.nonnegative(MPI_ERR_ARG)?.max(1), alignment).map_err(|_| refused())?;
    // SAFETY: the size is not zero.
    let base = Some(unsafe { alloc(layout) }).filter(|base| !base.is_null()).ok_or_else(refused)?;
    hold(&ALLOCATIONS).insert(base.addr(), layout);
    baseptr.reply(Address::of(base))
}

pub fn mpi_free_mem(base: Arg<Address>) -> Result {
    match hold(&ALLOCATIONS).remove(&base.value.bytes().addr()) {
        // SAFETY: `mpi_alloc_mem` allocated this address with this layout, and it has not been freed since.
        Some(layout) => unsafe { dealloc(base.value.bytes(), layout) },
        None if base.value == MPI_BOTTOM => {}
        None => return Err(base.reject(MPI_ERR_BASE, "is not from MPI_Alloc_mem, or was freed before")),
    }
    Ok(())
}
