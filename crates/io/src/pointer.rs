//! The file pointer that all ranks share. It lives in a window, so it needs no file and nobody to serve it.

use std::sync::atomic::{AtomicU64, Ordering};

use striate_engine::rma::{Extent, Flavor, Target, Window};
use striate_engine::{Comm, Result};
use striate_layout::Layout;
use striate_reduce::{Kernel, Op, Scalar};

use crate::team::words_as_buffer;

/// A position in etypes, which begins at zero.
pub enum SharedPointer {
    Alone(AtomicU64),
    /// The first word of rank 0.
    InWindow(Box<Window>),
}

impl SharedPointer {
    /// Collective.
    pub fn new(comm: &Comm) -> Result<Self> {
        if comm.size() == 1 {
            return Ok(Self::Alone(AtomicU64::new(0)));
        }
        let own = Extent { address: 0, size: if comm.rank() == 0 { size_of::<u64>() } else { 0 }, unit: 1 };
        // SAFETY: the library allocates the memory.
        let window = unsafe { Window::new(comm, Flavor::Allocated, own) }?;
        window.lock(0, None)?;
        Ok(Self::InWindow(Box::new(window)))
    }

    /// Moves it on, and gives where it was.
    pub fn advance(&self, by: u64) -> Result<u64> {
        match self {
            // The calls that order the ranks' accesses order these too.
            Self::Alone(position) => Ok(position.fetch_add(by, Ordering::Relaxed)),
            Self::InWindow(window) => {
                let sum = Kernel::new(Op::Sum, Scalar::U64).expect("integers have a sum");
                let (mut by, mut before) = ([by], [0]);
                // SAFETY: both words are left alone until the flush has ended.
                let (operand, result) = unsafe { (words_as_buffer(&mut by), words_as_buffer(&mut before)) };
                window.accumulate(
                    &operand,
                    Some(&result),
                    Target::laid_out(0, 0, Layout::run(size_of::<u64>())?),
                    sum,
                )?;
                window.flush(0, false).map(|()| before[0])
            }
        }
    }

    pub fn get(&self) -> Result<u64> {
        self.advance(0)
    }

    /// For one rank to call, while the others wait.
    pub fn set(&self, position: u64) -> Result {
        self.advance(position.wrapping_sub(self.get()?)).map(drop)
    }

    /// Collective.
    pub fn free(&self) -> Result {
        match self {
            Self::Alone(_) => Ok(()),
            Self::InWindow(window) => window.unlock(0).and_then(|()| window.free()),
        }
    }
}
