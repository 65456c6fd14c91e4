//! Creates a file on Lustre with the stripes that its hints ask for.

use std::fs::OpenOptions;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use crate::hints::{Hints, Key};

const SUPER_MAGIC: u32 = 0x0bd0_0bd0;
/// Keeps the new file from getting its folder's layout.
const DELAY_CREATE: i32 = libc::O_NOCTTY | libc::O_ASYNC;
const SET_STRIPE: rustix::ioctl::Opcode = rustix::ioctl::opcode::write::<libc::c_long>(b'f', 154);

/// Lustre's `lov_user_md_v1`. Zero asks for the default.
#[repr(C)]
struct Striping {
    magic: u32,
    pattern: u32,
    object: [u64; 2],
    stripe_size: u32,
    stripe_count: u16,
    first_target: u16,
}

/// Creates the file, if it is missing, on Lustre, and has striping hints. Says whether it did.
///
/// Stripes that Lustre refuses leave the file with its folder's.
pub fn create(path: &Path, hints: &Hints, permissions: u32) -> bool {
    let (size, count) = (hints.get(Key::StripeSize), hints.get(Key::StripeCount));
    let on_lustre = |folder| rustix::fs::statfs(folder).is_ok_and(|system| system.f_type as u32 == SUPER_MAGIC);
    if size.or(count).is_none() || !path.parent().is_some_and(on_lustre) {
        return false;
    }
    let created =
        OpenOptions::new().write(true).create_new(true).mode(permissions).custom_flags(DELAY_CREATE).open(path);
    let Ok(file) = created else { return false };
    let striping = Striping {
        magic: 0x0bd1_0bd0,
        pattern: 0,
        object: [0; 2],
        stripe_size: size.and_then(|size| size.try_into().ok()).unwrap_or(0),
        stripe_count: count.unwrap_or(0) as u16,
        first_target: u16::MAX,
    };
    // Some releases write the layout back, with a record of 24 bytes for each stripe that it has room for.
    let mut argument = Vec::with_capacity(2 + usize::from(striping.stripe_count));
    argument.push(striping);
    // SAFETY: the file is open on Lustre, and the argument is what this request reads, with room for what it writes.
    unsafe { libc::ioctl(file.as_raw_fd(), SET_STRIPE as _, argument.as_mut_ptr()) };
    true
}
