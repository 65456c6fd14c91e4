//! Tells an address of device memory from the host's, for interfaces that pass only addresses.
//!
//! CUDA's are recognised once the program has loaded the driver; this never loads it. An OpenCL buffer has no address,
//! so it is given an [`Alias`].

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::path::Path;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering};
use std::sync::{LazyLock, Mutex};

use crate::{Error, Memory, Result, cuda, hold};

/// Addresses may be CUDA's, or it has not been decided yet that none is.
const CUDA: u8 = 1;
const ALIASED: u8 = 2;

/// Relaxed loads suffice: a thread that has an alias's address has synchronised with the one that made it.
static SUSPECTS: AtomicU8 = AtomicU8::new(CUDA);
static ALIASES: Mutex<BTreeMap<usize, Memory>> = Mutex::new(BTreeMap::new());

/// Whether [`locate`] may find anything. Where there is no GPU, it is false from the first `locate` on.
#[inline(always)]
pub fn may_be_in_use() -> bool {
    SUSPECTS.load(Ordering::Relaxed) != 0
}

/// Whether addresses of CUDA memory are recognised: as `STRIATE_CUDA` says, or else if there is an NVIDIA driver.
pub fn recognises_cuda() -> Result<bool> {
    static DECISION: LazyLock<Result<bool>> = LazyLock::new(|| {
        let setting = std::env::var_os("STRIATE_CUDA").unwrap_or_default();
        let has_driver =
            || ["/dev/nvidiactl", "/proc/driver/nvidia", "/dev/dxg"].iter().any(|it| Path::new(it).exists());
        let decision = match setting.to_string_lossy().trim().to_ascii_lowercase().as_str() {
            "on" | "1" | "yes" | "true" => true,
            "off" | "0" | "no" | "false" => false,
            "" | "auto" => has_driver() || cuda_is_loaded(),
            _ => return Err(Error::Argument(format!("STRIATE_CUDA is {setting:?}, and must be on, off or auto"))),
        };
        if !decision {
            SUSPECTS.fetch_and(!CUDA, Ordering::Relaxed);
        }
        Ok(decision)
    });
    DECISION.clone()
}

/// CUDA's runtime loads the driver at its first call, often after `MPI_Init`. So this looks again whenever the
/// process has loaded any library.
fn cuda_is_loaded() -> bool {
    const FOUND: u64 = u64::MAX;
    /// How many libraries had been loaded at the last look in vain.
    static LOOKED_AT: AtomicU64 = AtomicU64::new(0);
    unsafe extern "C" fn count(first: *mut libc::dl_phdr_info, _: usize, loads: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid entry, and the caller a place for a number.
        unsafe { loads.cast::<u64>().write((*first).dlpi_adds) };
        1
    }
    // Acquire and release hand over the driver's table.
    let (before, mut loads) = (LOOKED_AT.load(Ordering::Acquire), 0u64);
    if before == FOUND {
        return true;
    }
    // SAFETY: the callback writes only `loads`.
    unsafe { libc::dl_iterate_phdr(Some(count), (&raw mut loads).cast()) };
    let found = loads != before && cuda::is_loaded();
    if loads != before {
        LOOKED_AT.fetch_max(if found { FOUND } else { loads }, Ordering::Release);
    }
    found
}

/// The device memory that holds an address, and the offset there; or `None` for the host's.
///
/// # Safety
/// CUDA memory is not freed while the result is in use.
pub unsafe fn locate(address: usize) -> Result<Option<(Memory, usize)>> {
    let suspects = SUSPECTS.load(Ordering::Relaxed);
    if suspects & ALIASED != 0
        && let Some((first, memory)) = hold(&ALIASES).range(..=address).next_back()
        && address - first <= memory.len()
    {
        return Ok(Some((memory.clone(), address - first)));
    }
    let may_be_cuda = suspects & CUDA != 0 && recognises_cuda()? && cuda_is_loaded();
    // SAFETY: the caller's promise.
    if may_be_cuda { unsafe { Memory::of_cuda_allocation(address) } } else { Ok(None) }
}

/// Addresses that stand for a buffer for as long as this lives. No memory is behind them, so a load from one faults.
#[derive(Debug)]
pub struct Alias {
    first: usize,
    /// With the address just past the end, which must be nobody else's.
    len: usize,
}

impl Alias {
    /// Reserves as many addresses as the buffer has bytes.
    pub fn new(memory: &Memory) -> Result<Self> {
        let (len, flags) = (memory.len() + 1, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE);
        // SAFETY: a new mapping disturbs nothing.
        let first = unsafe { libc::mmap(std::ptr::null_mut(), len, libc::PROT_NONE, flags, -1, 0) };
        if first == libc::MAP_FAILED {
            return Err(Error::Driver(format!(
                "there are no addresses for {memory:?}: {}",
                std::io::Error::last_os_error()
            )));
        }
        let (first, mut aliases) = (first.expose_provenance(), hold(&ALIASES));
        aliases.insert(first, memory.clone());
        SUSPECTS.fetch_or(ALIASED, Ordering::Relaxed);
        Ok(Self { first, len })
    }

    /// The address of the buffer's first byte.
    pub fn address(&self) -> usize {
        self.first
    }
}

impl Drop for Alias {
    fn drop(&mut self) {
        let mut aliases = hold(&ALIASES);
        aliases.remove(&self.first);
        if aliases.is_empty() {
            SUSPECTS.fetch_and(!ALIASED, Ordering::Relaxed);
        }
        // SAFETY: the mapping is this value's own.
        unsafe { libc::munmap(std::ptr::with_exposed_provenance_mut(self.first), self.len) };
    }
}
