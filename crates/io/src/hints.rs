//! The hints that steer a file's accesses. One that is unknown or malformed is ignored, as the standard says.

use striate_engine::Result;

use crate::Direction;
use crate::team::Team;

/// It stays in a core's second-level cache between the copy and the system call.
const BUFFER: u64 = 256 << 10;
/// An aggregator's buffer has at least so much for each rank, lest the messages that fill it get short.
const BUFFER_PER_RANK: u64 = 32 << 10;
/// Neither that nor a long stripe makes it larger than this.
const LARGEST_DEFAULT: u64 = 16 << 20;
const LARGEST_BUFFER: u64 = 1 << 30;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Key {
    Aggregation,
    AggregatedReads,
    AggregatedWrites,
    AggregatorBuffer,
    Aggregators,
    Sieving,
    SieveBuffer,
    StripeSize,
    StripeCount,
    Permissions,
}

#[derive(Clone, Copy)]
enum Syntax {
    /// One of these words for off, on and automatic.
    Switch([&'static str; 3]),
    /// A positive number. A larger one than this counts as this.
    Number(u64),
    Octal,
}

const ROMIO_SWITCH: Syntax = Syntax::Switch(["disable", "enable", "automatic"]);

/// In the order of [`Key`].
const KEYS: [(&str, Syntax); 10] = [
    ("collective_buffering", Syntax::Switch(["false", "true", "automatic"])),
    ("romio_cb_read", ROMIO_SWITCH),
    ("romio_cb_write", ROMIO_SWITCH),
    ("cb_buffer_size", Syntax::Number(LARGEST_BUFFER)),
    ("cb_nodes", Syntax::Number(u32::MAX as u64)),
    ("romio_ds_read", ROMIO_SWITCH),
    ("ind_rd_buffer_size", Syntax::Number(LARGEST_BUFFER)),
    ("striping_unit", Syntax::Number(1 << 32)),
    ("striping_factor", Syntax::Number(u16::MAX as u64)),
    ("file_perm", Syntax::Octal),
];

const UNSET: u64 = u64::MAX;
const AUTOMATIC: u64 = 2;

/// A set of hints, which is empty by default.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hints([u64; KEYS.len()]);

impl Default for Hints {
    fn default() -> Self {
        Self([UNSET; _])
    }
}

impl Syntax {
    fn parse(self, text: &str) -> Option<u64> {
        match self {
            Self::Switch(words) => words.iter().position(|word| word.eq_ignore_ascii_case(text)).map(|at| at as u64),
            Self::Number(most) => text.parse().ok().filter(|&number| number > 0).map(|number| most.min(number)),
            Self::Octal => u64::from_str_radix(text, 8).ok().filter(|&bits| bits <= 0o7777),
        }
    }

    fn show(self, value: u64) -> String {
        match self {
            Self::Switch(words) => words[value as usize].into(),
            Self::Number(_) => value.to_string(),
            Self::Octal => format!("{value:04o}"),
        }
    }
}

impl Hints {
    /// The hints among the values that `look_up` has for their keys.
    pub fn parse<'a>(look_up: impl Fn(&str) -> Option<&'a [u8]>) -> Self {
        Self(KEYS.map(|(key, syntax)| {
            look_up(key).and_then(|value| syntax.parse(str::from_utf8(value).ok()?.trim())).unwrap_or(UNSET)
        }))
    }

    /// Each hint's key and value.
    pub fn pairs(self) -> impl Iterator<Item = (&'static str, String)> {
        let given = KEYS.into_iter().zip(self.0).filter(|&(_, value)| value != UNSET);
        given.map(|((key, syntax), value)| (key, syntax.show(value)))
    }

    pub(crate) fn get(&self, key: Key) -> Option<u64> {
        Some(self.0[key as usize]).filter(|&value| value != UNSET)
    }

    /// These hints, with `value` for `key` unless they have one.
    pub(crate) fn or(mut self, key: Key, value: Option<u64>) -> Self {
        self.0[key as usize] = self.get(key).or(value).unwrap_or(UNSET);
        self
    }

    /// These hints, and the older ones that they do not replace.
    pub(crate) fn over(self, older: Self) -> Self {
        Self(std::array::from_fn(|at| if self.0[at] == UNSET { older.0[at] } else { self.0[at] }))
    }

    /// Rank 0's hints. Ranks that differed would disagree on who does what in a collective access.
    pub(crate) async fn shared(mut self, team: Team<'_>) -> Result<Self> {
        team.broadcast(&mut self.0, 0).await.map(|()| self)
    }

    /// These hints with the defaults spelled out, for a file that so many ranks have open.
    pub(crate) fn in_force(self, ranks: u32) -> Self {
        self.or(Key::AggregatorBuffer, Some(self.aggregator_buffer(ranks)))
            .or(Key::SieveBuffer, Some(self.sieve_buffer() as u64))
            .or(Key::Aggregators, Some(ranks.into()))
            .or(Key::AggregatedReads, Some(AUTOMATIC))
            .or(Key::AggregatedWrites, Some(AUTOMATIC))
            .or(Key::Sieving, Some(AUTOMATIC))
    }

    /// On or off; `None` leaves the choice to the library.
    pub(crate) fn switch(&self, key: Key) -> Option<bool> {
        self.get(key).filter(|&value| value != AUTOMATIC).map(|value| value == 1)
    }

    pub(crate) fn aggregation(&self, direction: Direction) -> Option<bool> {
        let key = if direction == Direction::Read { Key::AggregatedReads } else { Key::AggregatedWrites };
        // The standard's hint says whether aggregation may help, so only its "false" binds.
        self.switch(key).or(self.switch(Key::Aggregation).filter(|&on| !on))
    }

    pub(crate) fn aggregator_buffer(&self, ranks: u32) -> u64 {
        let unstriped = BUFFER.max(BUFFER_PER_RANK * u64::from(ranks).next_power_of_two());
        self.get(Key::AggregatorBuffer).unwrap_or(self.get(Key::StripeSize).unwrap_or(unstriped).min(LARGEST_DEFAULT))
    }

    pub(crate) fn sieve_buffer(&self) -> usize {
        self.get(Key::SieveBuffer).unwrap_or(BUFFER) as usize
    }
}
