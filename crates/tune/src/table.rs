//! Choices that were measured beforehand, and the text that stores them.

use std::collections::BTreeMap;
use std::fmt;

use striate_schedule::{Algorithm, Call, Group, Kind};

use crate::{Key, Shape};

const MAGIC: &str = "striate-tuning";
const VERSION: &str = "1";

/// An algorithm, and the timings that it was chosen by.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Choice {
    /// The winner.
    pub algorithm: Algorithm,
    /// Nanoseconds a call, for each algorithm that was tried.
    pub timings: Vec<(Algorithm, u64)>,
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "use={}", self.algorithm)?;
        self.timings.iter().try_for_each(|(algorithm, time)| write!(f, " {algorithm}={time}ns"))
    }
}

/// The choices for one kind of machine. It prints as a tuning file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Table {
    machine: String,
    choices: BTreeMap<Key, Choice>,
}

/// Why a tuning file cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TableError {
    /// The first line is something else.
    #[error("it is not a tuning file: it does not start with \"{MAGIC} {VERSION}\"")]
    NotATable,
    /// Another release wrote it.
    #[error("it has format version {0:?}, and this release reads version {VERSION}")]
    Version(String),
    /// It was measured elsewhere.
    #[error("it was measured on {found:?}, and this machine is {expected:?}")]
    Machine {
        /// The machine that the file names.
        found: String,
        /// This machine.
        expected: String,
    },
    /// A line cannot be understood.
    #[error("line {0}: {1}")]
    Line(usize, String),
    /// The last line is missing.
    #[error("it is cut short: it does not finish with \"end\"")]
    Truncated,
}

/// A machine's name as it is stored: on one line, with single spaces and nothing that starts a comment.
fn tidy(machine: &str) -> String {
    machine.replace('#', " ").split_whitespace().collect::<Vec<_>>().join(" ")
}

impl Table {
    /// An empty table for the machine with this description.
    pub fn new(machine: &str) -> Table {
        Table { machine: tidy(machine), choices: BTreeMap::new() }
    }

    /// Adds a choice, or replaces one.
    pub fn insert(&mut self, key: Key, choice: Choice) {
        self.choices.insert(key, choice);
    }

    /// All choices, in the order of their keys.
    pub fn iter(&self) -> impl Iterator<Item = (&Key, &Choice)> {
        self.choices.iter()
    }

    /// The choice for `key`, or else for its plainest relative, provided that it serves the key's calls.
    pub fn get(&self, key: &Key, group: &Group) -> Option<&Choice> {
        let relatives = [*key, Key { any_order: key.any_order, ..key.plain() }, key.plain()];
        let mut choices = relatives.iter().filter_map(|relative| self.choices.get(relative));
        choices.find(|choice| choice.algorithm.serves(&key.largest_call(), group))
    }

    /// A hash of the choices, by which ranks find out whether they hold the same ones.
    pub fn digest(&self) -> u64 {
        let text = self.iter().flat_map(|(key, choice)| format!("{key} {}\n", choice.algorithm).into_bytes());
        text.fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
    }

    /// Reads a tuning file that must have been measured on `machine`.
    pub fn parse(text: &str, machine: &str) -> Result<Table, TableError> {
        let lines = text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r'));
        let lines = lines.map(|line| line.split('#').next().unwrap_or(""));
        let mut lines = (1..).zip(lines.map(tidy)).filter(|(_, line)| !line.is_empty());
        match lines.next().as_ref().and_then(|(_, line)| line.split_once(' ')) {
            Some((MAGIC, VERSION)) => {}
            Some((MAGIC, version)) => return Err(TableError::Version(version.into())),
            _ => return Err(TableError::NotATable),
        }
        let mut table = Table::new(machine);
        let (number, line) = lines.next().ok_or(TableError::Truncated)?;
        match line.strip_prefix("machine").map(str::trim) {
            Some(found) if found == table.machine => {}
            Some(found) => return Err(TableError::Machine { found: found.into(), expected: table.machine }),
            None => return Err(TableError::Line(number, "expected \"machine\" and its description".into())),
        }
        while let Some((number, line)) = lines.next() {
            if line == "end" {
                return lines
                    .next()
                    .map_or(Ok(table), |(number, _)| Err(TableError::Line(number, "text after \"end\"".into())));
            }
            let (key, choice) = parse_choice(&line).map_err(|problem| TableError::Line(number, problem))?;
            table.insert(key, choice);
        }
        Err(TableError::Truncated)
    }
}

fn parse_choice(line: &str) -> Result<(Key, Choice), String> {
    let line = line.replace(" =", "=").replace("= ", "=");
    let mut words = line.split(' ');
    let name = words.next().unwrap_or("");
    let kind = Kind::from_name(name).ok_or_else(|| format!("{name:?} is not an operation"))?;
    let algorithm = |name: &str| {
        let known = Algorithm::from_name(name).filter(|algorithm| Algorithm::for_kind(kind).contains(algorithm));
        known.ok_or_else(|| format!("{name:?} is not an algorithm of {kind}"))
    };
    let mut key = Key::new(&Call::new(kind, 0), &Group::new(0, 1), 1);
    let (mut bytes, mut ranks, mut chosen, mut timings) = (None, None, None, Vec::new());
    for word in words {
        let bad = |_| format!("{word:?} does not end in a whole number");
        match word.split_once('=') {
            Some(("bytes", value)) => bytes = Some(value.parse::<usize>().map_err(bad)?),
            Some(("ranks", value)) => ranks = Some(value.parse().map_err(bad)?),
            Some(("hosts", value)) => key.shape.hosts = value.parse().map_err(bad)?,
            Some(("per_core", value)) => key.shape.ranks_per_core = value.parse().map_err(bad)?,
            Some(("use", name)) => chosen = Some(algorithm(name)?),
            Some((name, time)) => timings.push((algorithm(name)?, time.trim_end_matches("ns").parse().map_err(bad)?)),
            None => {
                let mark = key.marks().into_iter().find(|(mark, _)| *mark == word);
                *mark.ok_or_else(|| format!("{word:?} is not understood"))?.1 = true;
            }
        }
    }
    key.bytes = bytes.filter(|bytes| bytes.is_power_of_two()).ok_or("bytes= must give a power of two")?;
    key.shape = Shape { ranks: ranks.ok_or("ranks= is missing")?, ..key.shape };
    Ok((key, Choice { algorithm: chosen.ok_or("use= is missing")?, timings }))
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{MAGIC} {VERSION}\nmachine {}", self.machine)?;
        writeln!(
            f,
            "# Each line has a class of calls, the algorithm to use for it, and the times that were measured."
        )?;
        self.iter().try_for_each(|(key, choice)| writeln!(f, "{key} {choice}"))?;
        writeln!(f, "end")
    }
}
