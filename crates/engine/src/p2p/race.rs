//! Finds out whether long contiguous messages arrive sooner through the ring, or read by system call.
//!
//! The ring takes two copies, which overlap if the sender has nothing else to do. Reading takes one, and pins each page.
//! Which wins depends on the processor, and on whether the data has changed since the receiver last saw it, so now and
//! then a few messages go each way. They go in a row, since the first pays for the change.

use std::ops::Range;
use std::time::Instant;

/// The powers of two of the lengths that are raced. Longer messages outgrow the caches, and there the ring wins.
const CLASSES: Range<u32> = 15..23;
/// How many messages each way gets in a race.
const HEAT: u32 = 3;
/// From the start of one race to that of the next, in messages.
const PERIOD: u32 = 256;
/// After each message, the challenger is out unless its best time is below this share of the leader's.
const HURDLES: [f32; HEAT as usize] = [2.0, 1.2, 0.9];

/// The race among messages of like lengths.
#[derive(Clone, Copy, Default)]
struct Race {
    reading_leads: bool,
    /// The leader has the first heat, the challenger the second, and the leader all the rest.
    turn: u32,
    /// The least time for a byte in this race: the leader's, and the challenger's.
    best: [f32; 2],
}

impl Race {
    fn is_on(&self) -> bool {
        self.turn < 2 * HEAT
    }

    fn reads(&self) -> bool {
        self.reading_leads != (HEAT..2 * HEAT).contains(&self.turn)
    }

    fn pass(&mut self) {
        self.turn = (self.turn + 1) % PERIOD;
    }

    fn record(&mut self, time: f32) {
        let (runner, nth) = ((self.turn / HEAT) as usize, self.turn % HEAT);
        self.best[runner] = if nth == 0 { time } else { time.min(self.best[runner]) };
        self.turn += 1;
        if runner == 1 && self.best[1] >= HURDLES[nth as usize] * self.best[0] {
            self.turn = 2 * HEAT;
        } else if !self.is_on() {
            self.reading_leads = !self.reading_leads;
        }
    }
}

/// One receiver's races.
#[derive(Default)]
pub(crate) struct Races {
    classes: [Race; (CLASSES.end - CLASSES.start) as usize],
    /// The receive that is being timed, its length, and since when. A later one takes its place.
    timed: Option<(u32, usize, Instant)>,
}

impl Races {
    fn class(&mut self, len: usize) -> Option<&mut Race> {
        self.classes.get_mut(len.checked_ilog2()?.checked_sub(CLASSES.start)? as usize)
    }

    /// Whether a receive of `len` bytes, whose sender is waiting, should read them.
    pub fn enter(&mut self, receive: u32, len: usize) -> bool {
        let Some(race) = self.class(len) else { return false };
        let (reads, is_on) = (race.reads(), race.is_on());
        if !is_on {
            race.pass();
        }
        self.timed = is_on.then(|| (receive, len, Instant::now()));
        reads
    }

    /// Notes that a receive has its bytes up to `end`.
    #[inline]
    pub fn reach(&mut self, receive: u32, end: usize) {
        match &mut self.timed {
            &mut Some((timed, len, start)) if (timed, len) == (receive, end) => {
                self.timed = None;
                let time = start.elapsed().as_nanos() as f32 / len as f32;
                self.class(len).into_iter().for_each(|race| race.record(time));
            }
            // The time behind other messages does not count.
            Some((timed, _, start)) if *timed != receive => *start = Instant::now(),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of a period's messages are read, if the ring takes 1 and the first of some reads in a row takes longer.
    fn reads(race: &mut Race, [first, later]: [f32; 2]) -> u32 {
        let (mut count, mut is_warm) = (0, race.reading_leads);
        for _ in 0..PERIOD {
            let reads = race.reads();
            let time = if !reads { 1.0 } else { [first, later][usize::from(is_warm)] };
            if race.is_on() {
                race.record(time)
            } else {
                race.pass()
            }
            (count, is_warm) = (count + u32::from(reads), reads);
            if race.turn == 0 {
                break;
            }
        }
        count
    }

    #[test]
    fn the_faster_way_gets_nearly_all_messages_and_a_hopeless_one_gets_one() {
        let mut race = Race::default();
        assert_eq!(reads(&mut race, [3.0, 3.0]), 1);
        assert_eq!(reads(&mut race, [1.0, 0.95]), HEAT);
        assert_eq!(reads(&mut race, [1.5, 0.6]), PERIOD - HEAT);
        assert_eq!(reads(&mut race, [1.5, 0.6]), PERIOD - HEAT);
        assert_eq!(reads(&mut race, [3.0, 3.0]), HEAT);
        assert!(!race.reading_leads);
    }

    #[test]
    fn only_the_end_of_the_timed_receive_counts_and_other_lengths_take_the_ring() {
        let (mut races, len) = (Races::default(), 1 << 18);
        assert!(!races.enter(7, len));
        races.reach(7, len / 2);
        races.reach(8, len);
        assert_eq!(races.class(len).unwrap().turn, 0);
        races.reach(7, len);
        assert_eq!(races.class(len).unwrap().turn, 1);
        assert!([0, 100, 1 << 30].iter().all(|&len| !races.enter(7, len) && races.timed.is_none()));
    }
}
