//! Copies between memory and a file, by one process on its own.

use striate_engine::{Buffer, Result};

use crate::Direction;
use crate::hints::{Hints, Key};
use crate::region::Region;
use crate::scatter::Scatter;
use crate::scratch::room;
use crate::store::Store;

/// Data with gaps in memory passes through a packed copy of this size.
const STAGE: usize = 256 << 10;
/// A system call costs as much as reading this many bytes in vain.
pub const CALL_IN_BYTES: usize = 8 << 10;

/// Copies all of `memory` to `region`, or from it. Gives the bytes copied: fewer only if a read met the file's end.
pub fn transfer(store: &Store, direction: Direction, region: &Region, memory: &Buffer, hints: &Hints) -> Result<usize> {
    match direction {
        _ if region.len() == 0 => Ok(0),
        Direction::Write => write(store, region, memory).map(|()| region.len()),
        Direction::Read if region.is_dense() => read_runs(store, region, memory, &mut Vec::new()),
        Direction::Read => read_strided(store, region, memory, hints),
    }
}

fn write(store: &Store, region: &Region, memory: &Buffer) -> Result {
    if region.is_dense() {
        store.reserve(region.hull());
    }
    if let Some(first) = memory.contiguous() {
        // SAFETY: the buffer's maker vouches that its bytes are readable and stay unchanged.
        return write_packed(store, region, unsafe { std::slice::from_raw_parts(first, region.len()) });
    }
    let mut stage = Vec::new();
    (0..region.len()).step_by(STAGE).try_for_each(|start| {
        let packed = room(&mut stage, STAGE.min(region.len() - start))?;
        // SAFETY: the stage is borrowed until the copy has ended.
        memory.part(start, packed.len()).copy_to(&unsafe { Buffer::bytes(packed.as_mut_ptr(), packed.len()) });
        write_packed(store, &region.part(start..start + packed.len()), packed)
    })
}

fn write_packed(store: &Store, region: &Region, mut packed: &[u8]) -> Result {
    if region.is_dense() {
        return store.write(packed, region.offset_at(0));
    }
    let (mut scatter, mut outcome) = (Scatter::new(store), Ok(()));
    region.for_each_run(|offset, len| {
        if let (Ok(()), Some(run)) = (&outcome, packed.split_off(..len)) {
            outcome = scatter.write(run, offset);
        }
    });
    outcome.and_then(|()| scatter.flush())
}

/// Reads each run by itself.
fn read_runs(store: &Store, region: &Region, memory: &Buffer, stage: &mut Vec<u8>) -> Result<usize> {
    if let Some(first) = memory.contiguous() {
        // SAFETY: the buffer's maker vouches that its bytes are writable and otherwise unused.
        return read_packed(store, region, unsafe { std::slice::from_raw_parts_mut(first, region.len()) });
    }
    in_steps(region.len(), |start| {
        let packed = room(stage, STAGE.min(region.len() - start))?;
        let read = read_packed(store, &region.part(start..start + packed.len()), packed)?;
        // SAFETY: the stage is borrowed until the copy has ended.
        unsafe { Buffer::bytes(packed.as_ptr(), read) }.copy_to(&memory.part(start, read));
        Ok((packed.len(), read))
    })
}

fn read_packed(store: &Store, region: &Region, packed: &mut [u8]) -> Result<usize> {
    let (mut outcome, mut position) = (Ok(0), 0);
    region.for_each_run(|offset, len| {
        if matches!(outcome, Ok(read) if read == position) {
            outcome = store.read(&mut packed[position..position + len], offset).map(|read| position + read);
        }
        position += len;
    });
    outcome
}

/// Calls `step` with the bytes read so far, until it reads fewer than it wanted or there are `len`.
fn in_steps(len: usize, mut step: impl FnMut(usize) -> Result<(usize, usize)>) -> Result<usize> {
    let mut done = 0;
    while done < len {
        let (wanted, read) = step(done)?;
        done += read;
        if read < wanted {
            break;
        }
    }
    Ok(done)
}

/// Sieves each stretch whose runs lie close: reads it with its gaps, and picks the runs out of that.
fn read_strided(store: &Store, region: &Region, memory: &Buffer, hints: &Hints) -> Result<usize> {
    let (sieve, mut scratch) = (hints.sieve_buffer(), Vec::new());
    in_steps(region.len(), |start| {
        let rest = region.part(start..region.len());
        let wanted = match rest.ascends {
            true => rest.part(0..sieve.min(rest.len())).bytes_below(rest.offset_at(0) + sieve as u64),
            false => sieve.div_ceil(8).min(rest.len()),
        };
        let (stretch, memory) = (rest.part(0..wanted), memory.part(start, wanted));
        let hull = stretch.hull();
        let span = (hull.end - hull.start) as usize;
        let pays = hints.switch(Key::Sieving).unwrap_or(span / CALL_IN_BYTES + 1 < stretch.runs());
        // Without memory for the sieve, the runs are read one by one.
        if pays
            && span <= sieve
            && let Ok(image) = room(&mut scratch, span)
        {
            let imaged = store.read(image, hull.start)?;
            if imaged == image.len() || stretch.ascends {
                let read = if imaged == image.len() { wanted } else { stretch.bytes_below(hull.start + imaged as u64) };
                stretch.part(0..read).copy_from_image(image, hull.start, &memory);
                return Ok((wanted, read));
            }
        }
        Ok((wanted, read_runs(store, &stretch, &memory, &mut scratch)?))
    })
}
