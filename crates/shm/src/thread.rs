//! Starts a thread that the program's signals never reach.

use std::mem::MaybeUninit;
use std::thread::{Builder, JoinHandle};

use crate::{Result, failed};

/// Starts a thread with all signals blocked.
pub fn spawn_deaf(name: &str, work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each set is filled before it is read. The new thread inherits the mask, and this one gets its own back.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        let thread = Builder::new().name(name.into()).spawn(work);
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut());
        thread.map_err(failed(format_args!("start the thread {name}")))
    }
}
