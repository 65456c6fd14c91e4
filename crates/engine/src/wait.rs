//! Waits: makes progress, and between polls spins, yields and at last sleeps.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use striate_shm::Mailbox;

use crate::host::{Crowding, host};
use crate::rma::service;
use crate::state::{self, State};
use crate::{Error, Result};

/// Polls under one hold of the lock, while each finds work.
const BURST: usize = 32;
/// Spins between two looks at the clock.
const SPINS: u32 = 64;
const SPIN_FOR: Duration = Duration::from_micros(100);
const YIELD_FOR: Duration = Duration::from_millis(2);
/// Under a CPU quota, yielding costs as much as spinning.
const RATIONED_YIELD_FOR: Duration = Duration::from_micros(20);
/// Sleeps grow from the first to the longest; see [`striate_shm::Bell`] for why they end at all.
const FIRST_SLEEP: Duration = Duration::from_micros(500);
const LONGEST_SLEEP: Duration = Duration::from_millis(250);

enum Round<T> {
    Done(T),
    Busy,
    Idle,
}

#[inline(always)]
fn round<T>(check: &mut impl FnMut(&mut State) -> Option<T>) -> Result<Round<T>> {
    let mut locked = state::lock();
    let state = &mut *locked;
    let mut polls = 0;
    let outcome = loop {
        match check(state) {
            Some(value) => break Round::Done(value),
            None if polls < BURST && state.poll() => polls += 1,
            None => break if polls > 0 { Round::Busy } else { Round::Idle },
        }
    };
    if polls > 0 {
        state.wake_threads();
    } else if let Round::Idle = outcome {
        state.ready_ring();
    }
    if let Some(job) = state.errands.pop() {
        drop(locked);
        job.run_errand();
        return Ok(if let Round::Done(_) = outcome { outcome } else { Round::Busy });
    }
    match (&outcome, &state.fault) {
        (Round::Idle, Some(fault)) => Err(fault.clone()),
        _ => Ok(outcome),
    }
}

/// Makes progress until `check` gives a value. `awaited` says what for, should the wait fail.
#[inline(always)]
pub(crate) fn wait_for<T>(
    awaited: impl FnOnce() -> String,
    mut check: impl FnMut(&mut State) -> Option<T>,
) -> Result<T> {
    let (mut patience, _attention) = (Patience::default(), Attention::show(host().mailbox()));
    loop {
        match round(&mut check) {
            Ok(Round::Done(value)) => return Ok(value),
            Ok(Round::Busy) => patience.renew(),
            Ok(Round::Idle) => patience.idle(),
            Err(fault) => {
                return Err(Error::new(fault.kind(), format_args!("{fault}, while waiting for {}", awaited())));
            }
        }
    }
}

/// Makes the progress that needs no waiting, or less if `check` gives a value.
#[inline]
pub(crate) fn test<T>(mut check: impl FnMut(&mut State) -> Option<T>) -> Result<Option<T>> {
    Ok(match round(&mut check)? {
        Round::Done(value) => Some(value),
        Round::Busy => None,
        Round::Idle => {
            // The caller is probably in a loop, and what it waits for may need this core.
            if !service::serve() && host().crowding != Crowding::Roomy {
                std::thread::yield_now();
            }
            None
        }
    })
}

/// Tells peers, for as long as it lives, that a thread waits. With several threads it may wrongly say that none does,
/// which only costs peers a slower way.
struct Attention(&'static Mailbox);

impl Attention {
    #[inline(always)]
    fn show(mailbox: &'static Mailbox) -> Self {
        mailbox.attentive.store(true, Ordering::Relaxed);
        Self(mailbox)
    }
}

impl Drop for Attention {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.attentive.store(false, Ordering::Relaxed);
    }
}

/// How long a wait has been idle.
#[derive(Default)]
struct Patience {
    spins: u32,
    since: Option<Instant>,
    stage: Stage,
}

#[derive(Clone, Copy, Default)]
enum Stage {
    #[default]
    Spinning,
    Yielding,
    /// The bell is armed with this value, and one more poll has been made.
    Sleeping(u32, Duration),
}

impl Patience {
    #[inline(always)]
    fn renew(&mut self) {
        (self.spins, self.since, self.stage) = (0, None, Stage::Spinning);
    }

    #[inline(always)]
    fn idle(&mut self) {
        if service::serve() {
            self.renew();
        } else if self.spins > 0 {
            self.spins -= 1;
            std::hint::spin_loop();
        } else {
            self.escalate();
        }
    }

    #[inline(never)]
    fn escalate(&mut self) {
        let (host, crowding) = (host(), host().crowding);
        let bell = &host.mailbox().bell;
        let mut waited = || self.since.get_or_insert_with(Instant::now).elapsed();
        match self.stage {
            // Other threads of this process may share the core.
            Stage::Spinning if crowding == Crowding::Roomy && !state::is_threaded() && waited() < SPIN_FOR => {
                self.spins = SPINS
            }
            Stage::Spinning => {
                self.stage = Stage::Yielding;
                std::thread::yield_now();
            }
            Stage::Yielding
                if waited() < if crowding == Crowding::Rationed { RATIONED_YIELD_FOR } else { YIELD_FOR } =>
            {
                std::thread::yield_now();
            }
            Stage::Yielding => self.stage = Stage::Sleeping(bell.arm(), FIRST_SLEEP),
            Stage::Sleeping(armed, limit) => {
                host.mailbox().attentive.store(false, Ordering::Relaxed);
                bell.sleep(armed, limit);
                host.mailbox().attentive.store(true, Ordering::Relaxed);
                self.stage = Stage::Sleeping(bell.arm(), (limit * 4).min(LONGEST_SLEEP));
            }
        }
    }
}
