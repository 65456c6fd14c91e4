//! Which basic types a message consists of, and whether two sides agree in that.

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::count;

/// A basic type.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Basic {
    /// Its name in the interface.
    pub name: Cow<'static, str>,
    /// Its size in bytes, which is not zero.
    pub size: u32,
    /// The same for types that are stored alike on this machine; `None` for one that matches any bytes.
    pub storage: Option<u32>,
}

/// A pattern of basic types, each with how many follow each other, that repeats for as long as the data goes on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signature {
    runs: Vec<(Basic, u64)>,
    /// The pattern is longer than the runs, and nothing is known of what follows them.
    cut: bool,
}

/// So many bytes, of which the types may be known.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Data {
    /// How many there are.
    pub bytes: u64,
    /// An empty one matches any.
    pub signature: Signature,
}

/// The first place where two signatures differ.
#[derive(Debug, PartialEq, Eq)]
pub struct Difference<'a> {
    /// The number of the basic element, from 0.
    pub element: u64,
    /// Its type on each side.
    pub types: [&'a str; 2],
    /// The types are stored alike here, and so are all others that differ.
    pub is_harmless: bool,
}

impl Signature {
    /// Longer patterns are compared only this far.
    const MOST_RUNS: usize = 256;

    /// The signature of one repeat of a pattern.
    pub fn new(pattern: impl IntoIterator<Item = (Basic, u64)>) -> Self {
        let (mut runs, mut pattern) = (Vec::<(Basic, u64)>::new(), pattern.into_iter());
        for (basic, more) in pattern.by_ref().take(Self::MOST_RUNS) {
            match runs.last_mut() {
                Some((last, count)) if *last == basic => *count += more,
                _ => runs.push((basic, more)),
            }
        }
        Self { runs, cut: pattern.next().is_some() }
    }

    /// Each run's type and bytes, for as long as they are known.
    fn stream(&self) -> impl Iterator<Item = (&Basic, u64)> {
        let endless = self.runs.len() == 1 && !self.cut;
        let bytes =
            move |basic: &Basic, count: u64| if endless { u64::MAX } else { count.saturating_mul(basic.size.into()) };
        let runs = self.runs.iter().map(move |(basic, count)| (basic, bytes(basic, *count)));
        runs.cycle().take(if self.cut { self.runs.len() } else { 4 * Self::MOST_RUNS })
    }

    /// Compares the first `bytes` of two streams.
    pub fn compare<'a>(&'a self, other: &'a Self, bytes: u64) -> Option<Difference<'a>> {
        if self == other {
            return None;
        }
        let (mut streams, mut harmless) = ([self.stream(), other.stream()], None);
        let (mut runs, mut left, mut element) = ([streams[0].next()?, streams[1].next()?], bytes, 0);
        while left > 0 {
            let [(one, _), (two, _)] = runs;
            if one.name != two.name && one.storage.is_some() && two.storage.is_some() {
                let is_harmless = (one.storage, one.size) == (two.storage, two.size);
                let difference = Difference { element, types: [&one.name, &two.name], is_harmless };
                if !is_harmless {
                    return Some(difference);
                }
                harmless.get_or_insert(difference);
            }
            let step = left.min(runs[0].1).min(runs[1].1);
            (left, element) = (left - step, element + step / u64::from(one.size.max(1)));
            for (run, stream) in runs.iter_mut().zip(&mut streams) {
                run.1 -= step;
                if run.1 == 0 {
                    let Some(next) = stream.next() else { return harmless };
                    *run = next;
                }
            }
        }
        harmless
    }
}

impl fmt::Display for Difference<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (element, [one, other]) = (self.element, self.types);
        write!(f, "Element {element} is {one} on the first side and {other} on the second.")?;
        f.write_str(if self.is_harmless { " They are stored alike here, but need not be elsewhere." } else { "" })
    }
}

impl fmt::Display for Data {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 4;
        let Signature { runs, cut } = &self.signature;
        let period =
            runs.iter().map(|(basic, count)| count.saturating_mul(basic.size.into())).fold(0, u64::saturating_add);
        let mut shown: Vec<_> =
            runs.iter().take(SHOWN).map(|(basic, count)| format!("{count} {}", basic.name)).collect();
        shown.extend((runs.len() > SHOWN).then(|| "...".into()));
        match &runs[..] {
            [] => f.write_str(&count(self.bytes, "byte")),
            [(basic, _)] if !cut => write!(f, "{} {}", self.bytes / u64::from(basic.size.max(1)), basic.name),
            _ if *cut => write!(f, "{} of {{{}}}", count(self.bytes, "byte"), shown.join(", ")),
            _ => write!(f, "{} x {{{}}}", self.bytes / period.max(1), shown.join(", ")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each letter is one element: `i` and `j` are stored alike, `d` is twice as long, and `b` matches anything.
    fn of(letters: &str) -> Signature {
        Signature::new(letters.chars().map(|letter| {
            let (size, storage) = match letter {
                'b' => (1, None),
                'd' => (8, Some(2)),
                'f' => (4, Some(1)),
                _ => (4, Some(0)),
            };
            (Basic { name: letter.to_string().into(), size, storage }, 1)
        }))
    }

    fn verdict(one: &str, other: &str, bytes: u64) -> Option<(u64, bool)> {
        of(one).compare(&of(other), bytes).map(|difference| (difference.element, difference.is_harmless))
    }

    #[test]
    fn patterns_agree_however_they_are_cut_into_repeats() {
        assert_eq!(verdict("id", "idid", 1 << 40), None);
        assert_eq!(verdict("i", "iii", 1 << 40), None);
        assert_eq!(verdict("b", "idf", 1 << 40), None);
        assert_eq!(verdict("bbbbd", "fd", 24), None);
        assert_eq!(verdict("", "d", 8), None);
    }

    #[test]
    fn only_the_bytes_that_were_sent_are_compared() {
        assert_eq!(verdict("i", "iid", 8), None);
        assert_eq!(verdict("i", "iid", 12), Some((2, false)));
        assert_eq!(verdict("idi", "id", 24), Some((3, false)));
    }

    #[test]
    fn a_harmless_difference_does_not_hide_a_later_one() {
        assert_eq!(verdict("id", "jd", 120), Some((0, true)));
        assert_eq!(verdict("ii", "jf", 8), Some((1, false)));
    }

    #[test]
    fn nothing_is_said_of_what_follows_a_cut() {
        let long = "id".repeat(200);
        assert_eq!(verdict(&format!("{long}f"), &format!("{long}i"), 1 << 20), None);
        assert_eq!(verdict(&format!("f{long}"), &format!("i{long}"), 1 << 20), Some((0, false)));
    }
}
