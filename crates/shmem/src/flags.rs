//! Waits for this PE's symmetric integers to meet a condition, and tests whether they do.

use std::cmp::Ordering::{self, Equal, Greater, Less};
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicU16, AtomicU32, AtomicU64};

use striate_engine::{flag, watch};
use striate_reduce::Scalar;

use crate::atomic::{self, Change};
use crate::boundary::{Address, Call, Ptr};
use crate::life::job;
use crate::segment::Place;

pub const NOT_EQUAL: i32 = 2;
/// What each `SHMEM_CMP_` constant, from 1 on, is called and accepts.
const COMPARISONS: [(&str, [Ordering; 2]); 6] = [
    ("==", [Equal, Equal]),
    ("!=", [Less, Greater]),
    (">", [Greater, Greater]),
    (">=", [Greater, Equal]),
    ("<", [Less, Less]),
    ("<=", [Less, Equal]),
];

/// What the flags are compared with.
#[derive(Clone, Copy)]
pub enum Wanted {
    One(u64),
    Each(Address),
}

/// An array of integers, with a condition on each.
pub struct Flags {
    call: Call,
    first: Address,
    count: usize,
    /// There is none for no flags.
    place: Option<Place<'static>>,
    /// Null, or for each flag whether it is left out.
    excluded: Ptr<i32>,
    comparison: usize,
    wanted: Wanted,
    scalar: Scalar,
}

impl Flags {
    pub fn new(
        call: Call,
        first: Address,
        count: usize,
        excluded: Ptr<i32>,
        comparison: i32,
        wanted: Wanted,
        scalar: Scalar,
    ) -> Self {
        if !(1..=COMPARISONS.len() as i32).contains(&comparison) {
            call.fail(format_args!("cmp = {comparison} is not a SHMEM_CMP_ constant"));
        }
        if let (Wanted::Each(values), 1..) = (wanted, count) {
            values.given(call, "cmp_values");
        }
        let place = (count > 0).then(|| atomic::words(call, "ivar", first, count, scalar.size(), job(call).me));
        Self { call, first, count, place, excluded, comparison: comparison as usize - 1, wanted, scalar }
    }

    pub fn one(call: Call, flag: Address, comparison: i32, value: u64, scalar: Scalar) -> Self {
        Self::new(call, flag, 1, Ptr::NULL, comparison, Wanted::One(value), scalar)
    }

    /// The number that the bits of an integer stand for.
    fn number(&self, bits: u64) -> i128 {
        match self.scalar {
            Scalar::I16 => (bits as i16).into(),
            Scalar::I32 => (bits as i32).into(),
            Scalar::I64 => (bits as i64).into(),
            _ => bits.into(),
        }
    }

    /// The bits of an element of the flags or of the wanted values.
    fn load(&self, array: Address, index: usize) -> u64 {
        // SAFETY: both arrays are aligned and have `count` elements: `new` has checked the one, and the other is the
        // crate's contract. Acquire: the data that a flag announces is read after it.
        unsafe {
            match self.scalar.size() {
                2 => (*array.0.cast::<AtomicU16>().add(index)).load(Acquire).into(),
                4 => (*array.0.cast::<AtomicU32>().add(index)).load(Acquire).into(),
                _ => (*array.0.cast::<AtomicU64>().add(index)).load(Acquire),
            }
        }
    }

    fn wanted(&self, index: usize) -> i128 {
        self.number(match self.wanted {
            Wanted::One(bits) => bits,
            Wanted::Each(values) => self.load(values, index),
        })
    }

    fn is_included(&self, index: usize) -> bool {
        self.excluded.0.is_null() || self.excluded.read(self.call, "status", index) == 0
    }

    /// The flag's bits, if they meet its condition.
    fn met(&self, index: usize) -> Option<u64> {
        let bits = self.load(self.first, index);
        COMPARISONS[self.comparison].1.contains(&self.number(bits).cmp(&self.wanted(index))).then_some(bits)
    }

    fn is_ready(&self, index: usize) -> bool {
        self.is_included(index) && self.met(index).is_some()
    }

    fn is_awaited(&self, index: usize) -> bool {
        self.is_included(index) && self.met(index).is_none()
    }

    fn describe(&self, how_many: &str) -> String {
        let index = (0..self.count).find(|&index| self.is_awaited(index)).unwrap_or(0);
        let (sign, wanted) = (COMPARISONS[self.comparison].0, self.wanted(index));
        let (first, now) = (self.first.0, self.number(self.load(self.first, index)));
        match self.count {
            1 => format!("the variable at {first:p}, which is {now}, to be {sign} {wanted}"),
            count => {
                format!("{how_many} of {count} variables at {first:p}: number {index} is {now}, not {sign} {wanted}")
            }
        }
    }

    fn wait<T>(&self, how_many: &str, mut look: impl FnMut() -> Option<T>) -> T {
        let found = look().unwrap_or_else(|| self.call.need(flag::wait(|| self.describe(how_many), look)));
        self.settle();
        found
    }

    fn test<T>(&self, mut look: impl FnMut() -> Option<T>) -> Option<T> {
        look().or_else(|| self.call.need(flag::test(look))).inspect(|_| self.settle())
    }

    /// A thread that serves a window may store a word twice. The program must not reset a flag in between, so this
    /// takes the lock that the thread holds.
    fn settle(&self) {
        // The flag may say that a target has seen this PE's puts.
        watch::order_accesses();
        if let Some(place) = self.place.filter(|place| !place.segment.is_coherent && !watch::is_on()) {
            Place { offset: 0, ..place }.fetch_through_window::<u32>(self.call, Change::Keep);
        }
    }

    pub fn wait_all(&self) {
        let mut next = 0;
        self.wait("all", || {
            next = (next..self.count).find(|&index| self.is_awaited(index)).unwrap_or(self.count);
            (next == self.count).then_some(())
        });
    }

    /// Waits for the one flag, and gives the value that met the condition.
    pub fn wait_for_value(&self) -> u64 {
        self.wait("all", || self.met(0))
    }

    pub fn test_all(&self) -> i32 {
        self.test(|| (!(0..self.count).any(|index| self.is_awaited(index))).then_some(())).is_some().into()
    }

    fn is_empty(&self) -> bool {
        !(0..self.count).any(|index| self.is_included(index))
    }

    /// A search for one flag. Searches begin at scattered places, so that repeated calls find every flag that is ready.
    fn any(&self) -> impl FnMut() -> Option<usize> {
        static TURN: AtomicU64 = AtomicU64::new(0);
        let turn = TURN.load(Relaxed).wrapping_add(0x9e37_79b9_7f4a_7c15);
        TURN.store(turn, Relaxed);
        let start = ((u128::from(turn) * self.count as u128) >> 64) as usize;
        move || (start..self.count).chain(0..start).find(|&index| self.is_ready(index))
    }

    pub fn wait_any(&self) -> usize {
        if self.is_empty() { usize::MAX } else { self.wait("any", self.any()) }
    }

    pub fn test_any(&self) -> usize {
        self.test(self.any()).unwrap_or(usize::MAX)
    }

    /// A search that lists all flags that are ready.
    fn some(&self, indices: Ptr<usize>) -> impl FnMut() -> Option<usize> {
        if self.count > 0 {
            indices.given(self.call, "indices");
        }
        move || {
            let ready = (0..self.count).filter(|&index| self.is_ready(index)).enumerate();
            let list = |(at, index)| Ptr(indices.0.wrapping_add(at)).reply(self.call, "indices", index);
            Some(ready.map(list).fold(0, |listed, ()| listed + 1)).filter(|&listed| listed > 0)
        }
    }

    pub fn wait_some(&self, indices: Ptr<usize>) -> usize {
        if self.is_empty() { 0 } else { self.wait("some", self.some(indices)) }
    }

    pub fn test_some(&self, indices: Ptr<usize>) -> usize {
        self.test(self.some(indices)).unwrap_or(0)
    }
}
