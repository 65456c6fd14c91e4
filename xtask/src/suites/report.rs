//! Sorts the outcomes of a suite's tests into counts, with the help of the list of excuses.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Context, Result};

/// What the library says of a function that it exports without a body.
const NOT_BUILT: &str = "this version of Striate does not provide the function";

/// How one run of a test ended.
#[derive(Debug, PartialEq)]
pub struct Outcome {
    /// The test's name, then, after a space, whatever tells its runs apart.
    pub test: String,
    pub verdict: Verdict,
}

/// What a suite made of a test. A later kind is worse.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Passed,
    /// With the suite's reason.
    Skipped(String),
    /// With the test's output.
    Failed(String),
}

/// The reasons why tests may fail, by `SUITE/TEST`.
pub struct Excuses<'a>(BTreeMap<&'a str, &'a str>);

impl<'a> Excuses<'a> {
    pub fn parse(text: &'a str) -> Result<Self> {
        let lines = text.lines().map(|line| line.trim_start_matches('\u{feff}').trim());
        let entries = lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(|line| {
            let (test, reason) =
                line.split_once([' ', '\t']).with_context(|| format!("{line} is excused without a reason"))?;
            Ok((test, reason.trim()))
        });
        Ok(Self(entries.collect::<Result<_>>()?))
    }

    fn reason(&self, suite: &str, test: &str) -> Option<&'a str> {
        // What follows "mpi4py/" is a number of ranks, which an excuse does not depend on.
        let suite = if suite.starts_with("mpi4py/") { "mpi4py" } else { suite };
        self.0.get(format!("{suite}/{}", test.split(' ').next()?).as_str()).copied()
    }
}

/// A suite's counts, and a note on everything that did not pass.
#[derive(Default)]
pub struct Report {
    suite: String,
    passed: usize,
    failures: Vec<String>,
    /// How many tests each reason covers.
    excused: BTreeMap<String, usize>,
    not_built: BTreeMap<String, usize>,
    skipped: BTreeMap<String, usize>,
}

impl Report {
    pub fn new(suite: &str, outcomes: &[Outcome], excuses: &Excuses) -> Self {
        let mut report = Self { suite: suite.into(), ..Self::default() };
        for Outcome { test, verdict } in outcomes {
            match verdict {
                Verdict::Passed => report.passed += 1,
                Verdict::Skipped(reason) => *report.skipped.entry(reason.clone()).or_default() += 1,
                Verdict::Failed(output) => {
                    if let Some(reason) = excuses.reason(suite, test) {
                        *report.excused.entry(format!("{test}: {reason}")).or_default() += 1;
                    } else if let Some(function) = missing_function(output) {
                        *report.not_built.entry(function.into()).or_default() += 1;
                    } else {
                        report.failures.push(format!("{test}\n{}", tail(output, 8)));
                    }
                }
            }
        }
        report
    }

    /// Whether the suite had tests, and none of them failed.
    pub fn passed(&self) -> bool {
        self.failures.is_empty() && self.passed + self.excused.len() + self.not_built.len() + self.skipped.len() > 0
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut counts = format!("{} passed, {} failed", self.passed, self.failures.len());
        for (kind, reasons) in [("excused", &self.excused), ("not built", &self.not_built), ("skipped", &self.skipped)]
        {
            counts += &format!(", {} {kind}", reasons.values().sum::<usize>());
            for (reason, count) in reasons {
                writeln!(out, "  {kind} ({count}): {reason}")?;
            }
        }
        for failure in &self.failures {
            writeln!(out, "  FAILED {failure}")?;
        }
        write!(out, "{}: {counts}", self.suite)
    }
}

/// The function that `output` says is not built.
fn missing_function(output: &str) -> Option<&str> {
    let (before, _) = output.split_once(NOT_BUILT)?;
    before[before.rfind("MPI")?..].split([':', ' ']).next()
}

/// The last `count` lines of `text` that are not blank, indented.
pub fn tail(text: &str, count: usize) -> String {
    let lines: Vec<&str> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    let last = lines[lines.len().saturating_sub(count)..].iter().map(|line| format!("      {line}"));
    last.collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn report(failures: &[(&str, &str)]) -> Report {
        let outcome =
            |&(test, text): &(&str, &str)| Outcome { test: test.into(), verdict: Verdict::Failed(text.into()) };
        let outcomes: Vec<Outcome> = failures.iter().map(outcome).collect();
        Report::new("mpich/coll", &outcomes, &Excuses::parse("# note\r\n\r\nmpich/coll/a  internals\r\n").unwrap())
    }

    #[test]
    fn only_an_excuse_or_a_missing_function_keeps_a_failure_from_failing_the_suite() {
        let kept_apart = report(&[("a 4", "wrong"), ("b 2", &format!("rank 0: MPI_File_open: {NOT_BUILT}"))]);
        assert!(kept_apart.passed());
        assert!(kept_apart.to_string().ends_with("0 passed, 0 failed, 1 excused, 1 not built, 0 skipped"));
        assert!(kept_apart.to_string().contains("not built (1): MPI_File_open\n"));
        assert!(!report(&[("a 4", "wrong"), ("ab 4", "wrong")]).passed());
    }

    #[test]
    fn a_suite_without_tests_fails() {
        assert!(!report(&[]).passed());
    }

    #[test]
    fn every_excuse_needs_a_reason() {
        assert!(Excuses::parse("mpich/coll/a \n").is_err());
        assert!(Excuses::parse(include_str!("excuses.txt")).is_ok());
    }
}
