//! Hears of deaths from the launcher, on a thread that never takes the engine's lock.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use striate_boot::survival::{Bulletin, Wireless};
use striate_shm::spawn_deaf;

use super::GRACE;
use crate::comm::digest;
use crate::host::host;
use crate::mutex::hold;
use crate::{Result, jobs};

/// Between two looks at connected jobs, which may have launchers of their own.
const ROUND: Duration = Duration::from_millis(500);

/// Some ranks of a job are gone.
pub(crate) struct Notice {
    pub job: u64,
    pub ranks: Range<u32>,
    /// Else they have finalised.
    pub have_died: bool,
    pub heard: Instant,
}

static NOTICES: Mutex<Vec<Notice>> = Mutex::new(Vec::new());
/// A poll has something to do about failures. It is lowered only under the lock of the notices.
static DUE: AtomicBool = AtomicBool::new(false);
static ANY_DEATH: AtomicBool = AtomicBool::new(false);
static RELEASED: AtomicBool = AtomicBool::new(false);

#[inline(always)]
pub(crate) fn is_due() -> bool {
    DUE.load(Ordering::Relaxed)
}

/// Has the next poll attend to failures.
pub(super) fn make_due() {
    DUE.store(true, Ordering::Relaxed);
}

/// Whether a death has been heard of, even if no poll has come since.
#[inline(always)]
pub(crate) fn any_death() -> bool {
    ANY_DEATH.load(Ordering::Relaxed)
}

/// Whether the launcher's last fence has ended.
pub(crate) fn is_released() -> bool {
    RELEASED.load(Ordering::Acquire)
}

pub(super) fn take() -> Vec<Notice> {
    let mut notices = hold(&NOTICES);
    DUE.store(false, Ordering::Relaxed);
    std::mem::take(&mut notices)
}

pub(crate) fn post(job: u64, ranks: Range<u32>, have_died: bool) {
    ANY_DEATH.fetch_or(have_died, Ordering::Relaxed);
    let mut notices = hold(&NOTICES);
    notices.push(Notice { job, ranks, have_died, heard: Instant::now() });
    make_due();
}

/// Starts the thread.
pub(crate) fn listen(mut wireless: Wireless) -> Result {
    let listen = move || {
        let mut limit = ROUND;
        while let Ok(bulletin) = wireless.next(limit) {
            match &bulletin {
                Some(Bulletin::Gone(gone)) => post(digest(gone.job.as_str()), gone.ranks.clone(), gone.have_died),
                Some(Bulletin::FenceEnded) => RELEASED.store(true, Ordering::Release),
                None => jobs::mourn_abandoned(),
            }
            if bulletin.is_some() || is_due() {
                host().mailbox().bell.ring();
            }
            // A sleeper must also see the end of the grace.
            limit = if bulletin.is_some() { GRACE } else { ROUND };
        }
    };
    Ok(spawn_deaf("striate-news", listen).map(drop)?)
}
