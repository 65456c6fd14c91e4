//! Runs the wrong programs of `tests/c/mistakes_*.c`, and their corrected twins.

use std::process::Command;

use crate::{Outcome, Run, command, compile, source};

/// One wrong program.
pub struct Mistake {
    /// Its name.
    pub name: String,
    /// The size of its job.
    pub ranks: u32,
    /// What its report must say. The first phrase is its title, if it has one.
    pub phrases: Vec<String>,
    /// The places that it must name.
    places: Vec<String>,
    file: &'static str,
}

/// The mistakes of a file whose names contain `STRIATE_TEST_CASE`.
pub fn mistakes(file: &'static str) -> Vec<Mistake> {
    let (text, wanted) =
        (std::fs::read_to_string(source(file)).unwrap(), std::env::var("STRIATE_TEST_CASE").unwrap_or_default());
    let read = |line: &str| {
        let [name, ranks, first, phrases] = line.splitn(4, ' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
        let body = text.lines().zip(1..).skip(first.parse().unwrap()).take_while(|(line, _)| *line != "}");
        let marked = body.filter(|(line, _)| line.ends_with("/* here */"));
        let places: Vec<_> = marked.map(|(_, number)| format!("{file}.c:{number}")).collect();
        assert!(!places.is_empty(), "{name} marks no line");
        Mistake {
            name: name.into(),
            ranks: ranks.parse().unwrap(),
            phrases: phrases.split('|').map(Into::into).collect(),
            places,
            file,
        }
    };
    command(compile(file)).run().success().lines().map(read).filter(|mistake| mistake.name.contains(&wanted)).collect()
}

impl Mistake {
    fn run(&self, mut job: Command, form: &str) -> Outcome {
        job.arg(compile(self.file)).args([&self.name, form]).run()
    }

    /// What is amiss in the report on the wrong form, or on the twin, if `launcher` starts them.
    pub fn complaint(&self, launcher: impl Fn(u32) -> Command) -> Option<String> {
        let (wrong, right) = (self.run(launcher(self.ranks), "wrong"), self.run(launcher(self.ranks), "right"));
        let is_warning = self.phrases[0].starts_with("warning");
        let missing: Vec<_> = self
            .phrases
            .iter()
            .chain(&self.places)
            .map(String::as_str)
            .chain(["Fix: "])
            .filter(|words| !wrong.stderr.contains(words))
            .collect();
        if !missing.is_empty() || wrong.code.is_none_or(|code| (code == 0) != is_warning) {
            return Some(format!("{} lacks {missing:?}: {wrong}", self.name));
        }
        (right.code != Some(0) || !right.stderr.is_empty()).then(|| format!("the twin of {}: {right}", self.name))
    }
}

/// Panics if any of the mistakes has a [complaint](Mistake::complaint).
pub fn assert_reported(mistakes: impl IntoIterator<Item = Mistake>, launcher: impl Fn(u32) -> Command) {
    let complaints: Vec<_> = mistakes.into_iter().filter_map(|mistake| mistake.complaint(&launcher)).collect();
    assert!(complaints.is_empty(), "{} failed:\n\n{}", complaints.len(), complaints.join("\n"));
}
