//! Watches a program: the checker, verbose lines, traces and hang reports.
//!
//! Each operation looks at one flag, and takes a way of its own through here if that is set. Hang reports need no flag,
//! since they begin only when a wait has slept for a while.

mod call;
pub(crate) mod check;
mod describe;
mod findings;
pub(crate) mod hang;
mod observe;
mod operations;

use std::sync::atomic::{AtomicU8, Ordering};

pub use striate_watch::{Basic, Signature};

pub use self::call::{Call, call, caller, note_type};
pub(crate) use self::call::{add_waiting, implicit_call};
pub use self::check::objects::{created, freed, where_freed};
pub use self::check::windows::order_accesses;
pub(crate) use self::describe::{Awaited, awaits};
pub(crate) use self::findings::exit_status;
pub use self::hang::{Chore, promise_one_caller};
pub use self::observe::{Operation, counts};
pub(crate) use self::operations::Checked;
use crate::settings::{CHECK, HANG_REPORT, TRACE, VERBOSE};
use crate::{Result, exit, state};

const CHECKS: u8 = 1;
const SPEAKS: u8 = 2;
const TRACES: u8 = 4;
const COUNTS: u8 = 8;

static MODES: AtomicU8 = AtomicU8::new(0);

#[inline(always)]
fn has(modes: u8) -> bool {
    MODES.load(Ordering::Relaxed) & modes != 0
}

fn switch(mode: u8, on: bool) -> bool {
    let before = if on { MODES.fetch_or(mode, Ordering::Relaxed) } else { MODES.fetch_and(!mode, Ordering::Relaxed) };
    before & mode != 0
}

/// Whether anything watches the operations.
#[inline(always)]
pub fn is_on() -> bool {
    has(u8::MAX)
}

/// Whether the checker does.
#[inline(always)]
pub fn is_checking() -> bool {
    has(CHECKS)
}

/// Starts or stops the verbose lines of this process, unless the settings forbid them. Says whether they were on.
pub fn set_verbose(on: bool) -> bool {
    let is_forbidden = || !VERBOSE.text().is_empty() && !VERBOSE.is_on().unwrap_or(false);
    switch(SPEAKS, on && !is_forbidden())
}

/// Starts or stops counting operations without a word. Says whether that was on.
pub fn set_counting(on: bool) -> bool {
    switch(COUNTS, on)
}

/// Follows the settings, as the engine starts.
pub(crate) fn start() -> Result {
    hang::enable(HANG_REPORT.is_on()?);
    if VERBOSE.text().to_string_lossy().trim().eq_ignore_ascii_case("count") {
        switch(COUNTS, true);
    } else if VERBOSE.is_on().map_err(|_| VERBOSE.refusal("on, off or count"))? {
        switch(SPEAKS, true);
    }
    if CHECK.is_on()? {
        state::lock().checker = Some(Box::default());
        switch(CHECKS, true);
        exit::arm();
    }
    if !TRACE.text().is_empty() {
        observe::start_trace(TRACE.text().as_ref())?;
        switch(TRACES, true);
        exit::arm();
    }
    Ok(())
}

/// Closes the trace.
pub(crate) fn at_exit() {
    if switch(TRACES, false) {
        observe::end_trace();
    }
}
