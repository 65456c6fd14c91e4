//! Waits: makes progress, and between polls spins, yields and at last sleeps.

use std::cell::Cell;
use std::os::fd::BorrowedFd;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use striate_shm::{Mailbox, local};

use crate::host::{Crowding, host};
use crate::request::task;
use crate::rma::service;
use crate::state::{self, State};
use crate::watch::hang::{self, Vigil};
use crate::{Error, Result, network, watch};

/// Polls under one hold of the lock, while each finds work.
const BURST: usize = 32;
/// Spins between two looks at the clock.
const SPINS: u32 = 64;
const SPIN_FOR: Duration = Duration::from_micros(100);
const YIELD_FOR: Duration = Duration::from_millis(2);
/// Under a CPU quota, yielding costs as much as spinning.
const RATIONED_YIELD_FOR: Duration = Duration::from_micros(20);
/// A yield that lasts this long has given a whole time slice to something that does not yield in turn.
const LOST_SLICE: Duration = Duration::from_millis(1);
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
    if !state.errands.is_empty() || task::any_woken() {
        let job = state.errands.pop();
        drop(locked);
        job.map_or_else(task::run_woken, |job| job.run_errand());
        return Ok(if let Round::Done(_) = outcome { outcome } else { Round::Busy });
    }
    match (&outcome, &state.fault) {
        (Round::Idle, Some(fault)) => Err(fault.clone()),
        _ => Ok(outcome),
    }
}

/// Makes progress until `check` gives a value. `awaited` says what for, should the wait fail.
#[inline(always)]
pub(crate) fn wait_for<T>(awaited: impl Fn() -> String, mut check: impl FnMut(&mut State) -> Option<T>) -> Result<T> {
    let (mut patience, _attention) = (Patience::default(), Attention::show(host().mailbox()));
    loop {
        match round(&mut check) {
            Ok(Round::Done(value)) => return Ok(value),
            Ok(Round::Busy) => patience.renew(),
            Ok(Round::Idle) if patience.idle() => patience.sleep(&awaited),
            Ok(Round::Idle) => {}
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
            if watch::is_checking() {
                state::lock().let_go_overdue();
            }
            // The caller is probably in a loop, and what it waits for may need this core.
            if !service::serve() && host().crowding() != Crowding::Roomy {
                std::thread::yield_now();
            }
            None
        }
    })
}

/// Makes progress until `look` finds something that does not come as a message, or `hope` fails. It looks at once
/// when there is something to read on the `socket`.
pub(crate) fn outside<T>(
    socket: Option<BorrowedFd>,
    hope: &dyn Fn() -> Result,
    mut look: impl FnMut() -> Option<T>,
) -> Result<T> {
    /// No bell wakes this wait, so it is the longest that a message lies unseen.
    const LONGEST_NAP: Duration = Duration::from_millis(10);
    let mut nap = Duration::ZERO;
    loop {
        if let Some(found) = look() {
            return Ok(found);
        }
        hope()?;
        let idle = matches!(round(&mut |_| None::<()>)?, Round::Idle) && !service::serve();
        nap = if idle { (nap * 2).clamp(SPIN_FOR, LONGEST_NAP) } else { Duration::ZERO };
        socket.map_or_else(|| std::thread::sleep(nap), |socket| _ = local::is_readable(socket, nap));
    }
}

/// Makes progress until there is something to read on a socket, or `hope` fails.
pub(crate) fn for_socket(socket: BorrowedFd, hope: &dyn Fn() -> Result) -> Result {
    outside(Some(socket), hope, || local::is_readable(socket, Duration::ZERO).then_some(()))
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
    /// Only a wait that is watched, or that has gone on for long, has one.
    record: Option<Box<Record>>,
}

#[derive(Default)]
struct Record {
    vigil: Option<Box<Vigil>>,
    /// The wait's own call, if the program is in none that is watched.
    _call: Option<watch::Call>,
}

impl Drop for Patience {
    #[inline(always)]
    fn drop(&mut self) {
        if self.record.is_some() {
            self.end_idleness();
        }
    }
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
        if self.record.is_some() {
            self.end_idleness();
        }
        (self.spins, self.since, self.stage) = (0, None, Stage::Spinning);
    }

    #[cold]
    fn end_idleness(&mut self) {
        self.record.iter_mut().flat_map(|record| &mut record.vigil).for_each(|vigil| vigil.stir());
        if let Some(since) = self.since.filter(|_| watch::is_on()) {
            watch::add_waiting(since.elapsed().as_nanos() as u64);
        }
    }

    /// Lets a little time pass, or says that it is time to [`sleep`](Self::sleep).
    #[inline(always)]
    fn idle(&mut self) -> bool {
        if service::serve() {
            self.renew();
        } else if self.spins > 0 {
            self.spins -= 1;
            std::hint::spin_loop();
        } else {
            return self.escalate();
        }
        false
    }

    #[cold]
    fn sleep(&mut self, awaited: &dyn Fn() -> String) {
        let (Stage::Sleeping(armed, limit), Some(since)) = (self.stage, self.since) else { return };
        let (mailbox, waited, record) = (host().mailbox(), since.elapsed(), self.record.get_or_insert_default());
        record.vigil = record.vigil.take().or_else(|| Vigil::begin(waited));
        if record.vigil.as_mut().is_some_and(|vigil| vigil.look(awaited)) {
            return self.renew();
        }
        mailbox.attentive.store(false, Ordering::Relaxed);
        network::get().inspect(|net| net.hand_over());
        mailbox.bell.sleep(armed, limit.min(hang::longest_sleep(waited)));
        mailbox.attentive.store(true, Ordering::Relaxed);
        record.vigil.iter_mut().for_each(|vigil| vigil.wake());
        self.stage = Stage::Sleeping(mailbox.bell.arm(), (limit * 4).min(LONGEST_SLEEP));
    }

    #[inline(never)]
    fn escalate(&mut self) -> bool {
        let host = host();
        let bell = &host.mailbox().bell;
        if watch::is_on() && self.record.is_none() {
            self.record = Some(Box::new(Record { vigil: None, _call: watch::implicit_call() }));
        }
        let now = Instant::now();
        let waited = now - *self.since.get_or_insert(now);
        let yield_for = if host.crowding() == Crowding::Rationed { RATIONED_YIELD_FOR } else { YIELD_FOR };
        match self.stage {
            Stage::Spinning if host.may_spin() && waited < SPIN_FOR => self.spins = SPINS,
            Stage::Spinning | Stage::Yielding if waited < yield_for && yield_unless_costly(now) => {
                self.stage = Stage::Yielding
            }
            Stage::Spinning | Stage::Yielding => self.stage = Stage::Sleeping(bell.arm(), FIRST_SLEEP),
            Stage::Sleeping(..) => return true,
        }
        false
    }
}

/// Yields the core, unless that has lately lost whole time slices to a busy program. A sleeper fares better then,
/// since it gets the core back as soon as it is woken. Finding out again takes at most a twentieth of the time.
fn yield_unless_costly(now: Instant) -> bool {
    thread_local! {
        /// One bit for each of the last yields, set if it lost a slice; and when yielding may resume.
        static HISTORY: Cell<(u8, Option<Instant>)> = const { Cell::new((0, None)) };
    }
    let (losses, resume) = HISTORY.get();
    if resume.is_some_and(|resume| now < resume) {
        return false;
    }
    std::thread::yield_now();
    let took = now.elapsed();
    let losses = losses << 1 | u8::from(took >= LOST_SLICE);
    HISTORY.set((losses, (losses & 1 == 1 && losses.count_ones() > 2).then(|| now + (20 * took).min(LONGEST_SLEEP))));
    true
}
