//! The exchange that comes before all other frames between two endpoints. It does no I/O.
//!
//! When both ends connect at once, a provider may replace the connection and lose what it had accepted for the first;
//! libfabric's TCP providers do once an earlier peer has gone. So only greetings travel until one has been answered,
//! and they are repeated.

use std::time::{Duration, Instant};

use crate::frame::Kind;

const REPEAT_AFTER: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(crate) struct Greeting {
    is_answered: bool,
    owes_welcome: bool,
    last_hello: Option<Instant>,
}

impl Greeting {
    /// Whether other frames may leave.
    pub fn is_answered(&self) -> bool {
        self.is_answered
    }

    /// Takes note of any frame from the other end.
    pub fn hear(&mut self, kind: Kind) {
        *if kind == Kind::Hello { &mut self.owes_welcome } else { &mut self.is_answered } = true;
    }

    /// What to send now, given whether other frames wait.
    pub fn due(&self, has_frames: bool, now: Instant) -> Option<Kind> {
        let hails = has_frames && !self.is_answered && self.last_hello.is_none_or(|last| now >= last + REPEAT_AFTER);
        if self.owes_welcome { Some(Kind::Welcome) } else { hails.then_some(Kind::Hello) }
    }

    /// Takes note that the provider has accepted that.
    pub fn said(&mut self, kind: Kind, now: Instant) {
        match kind {
            Kind::Hello => self.last_hello = Some(now),
            _ => self.owes_welcome = false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_ends_are_answered_whichever_of_the_first_greetings_are_lost() {
        for lost in 0..64u32 {
            let (mut ends, mut now, mut count) = ([Greeting::default(), Greeting::default()], Instant::now(), 0);
            for from in (0..40).map(|turn| turn % 2) {
                if let Some(kind) = ends[from].due(true, now) {
                    ends[from].said(kind, now);
                    if lost >> count & 1 == 0 {
                        ends[1 - from].hear(kind);
                    }
                    count += 1;
                }
                now += REPEAT_AFTER / 2;
            }
            assert!(ends.iter().all(|end| end.is_answered() && end.due(true, now).is_none()), "{lost:b}");
        }
    }

    #[test]
    fn a_hello_is_no_answer_and_nobody_is_hailed_without_need() {
        let (mut end, now) = (Greeting::default(), Instant::now());
        assert_eq!(end.due(false, now), None);
        end.hear(Kind::Hello);
        assert_eq!((end.is_answered(), end.due(false, now)), (false, Some(Kind::Welcome)));
    }
}
