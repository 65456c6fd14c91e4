//! Reads a line of the user's.

use std::time::Duration;

use crate::Ranks;

/// The commands, for people.
pub const HELP: &str = "\
A command goes to the ranks in focus, or to a set in brackets before it: [0,2-3] print x
  focus RANKS|all     Choose the ranks that later commands go to
  continue, run       Resume them. Like next, step and finish, it waits until they stop, unless it ends with &
  wait [SECONDS]      Wait until they have all stopped or ended, or one crashes
  interrupt           Stop them, as Ctrl-C does
  backtrace [whole]   Stop them, and show where they are as one tree; `whole` goes on inside Striate (also bt, where)
  ranks               Show which ones run
  quit                End a job that was started here, or let an attached one go on
Any other command is gdb's. Like answers are merged.
";

/// These would make gdb read the lines that follow, or take the terminal.
const BLOCKS: [&str; 9] =
    ["commands", "define", "document", "if", "while", "pi", "python-interactive", "tui", "layout"];

#[derive(Debug, PartialEq, Eq)]
pub enum Command {
    Nothing,
    /// With the line's set, or with all ranks.
    Focus,
    Wait(Option<Duration>),
    Interrupt,
    Backtrace {
        whole: bool,
    },
    Ranks,
    Help,
    Quit,
    Gdb {
        text: String,
        waits: bool,
    },
}

#[derive(Debug, PartialEq, Eq)]
pub enum Target {
    Focus,
    All,
    Some(Ranks),
}

fn target(text: &str) -> Result<Target, String> {
    if text.trim() == "all" { Ok(Target::All) } else { text.parse().map(Target::Some) }
}

/// Reads a time in seconds.
///
/// # Errors
/// A phrase for the user.
pub fn seconds(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().filter(|seconds| (0.0..1e9).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or_else(|| format!("{text:?} is not a number of seconds"))
}

pub fn parse(line: &str) -> Result<(Target, Command), String> {
    let line = line.trim_start_matches('\u{feff}').trim();
    let (ranks, line) = match line.strip_prefix('[').map(|rest| rest.split_once(']')) {
        Some(None) => return Err("a set of ranks lacks its ]".into()),
        Some(Some((set, ""))) => return Ok((target(set)?, Command::Focus)),
        Some(Some((set, rest))) => (target(set)?, rest.trim_start()),
        None => (Target::Focus, line),
    };
    let (line, waits) = line.strip_suffix('&').map_or((line, true), |rest| (rest.trim_end(), false));
    let (word, rest) =
        line.split_once(char::is_whitespace).map_or((line, ""), |(word, rest)| (word, rest.trim_start()));
    let command = match (word, rest) {
        _ if line.is_empty() || line.starts_with('#') => Command::Nothing,
        ("focus", set) => return Ok((target(set.trim_matches(['[', ']']))?, Command::Focus)),
        ("wait", "") => Command::Wait(None),
        ("wait", time) => Command::Wait(Some(seconds(time)?)),
        ("interrupt", "") => Command::Interrupt,
        ("backtrace" | "bt" | "where", "" | "whole") => Command::Backtrace { whole: !rest.is_empty() },
        ("ranks", "") => Command::Ranks,
        ("help" | "h", "") => Command::Help,
        ("quit" | "qui" | "q" | "exit", _) => Command::Quit,
        ("run" | "r" | "continue" | "cont" | "c", "") => Command::Gdb { text: "continue".into(), waits },
        ("run" | "ru" | "r" | "start" | "starti", _) => {
            return Err("the ranks have been started already, with their arguments; `continue` resumes them".into());
        }
        _ if BLOCKS.contains(&word) || matches!(line, "python" | "py") => {
            return Err(format!(
                "`{word}` cannot be used at this prompt; a file for `source` may have blocks of lines"
            ));
        }
        _ => Command::Gdb { text: line.into(), waits },
    };
    Ok((ranks, command))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_set_comes_before_a_command() {
        let some = |set: &str| Target::Some(set.parse().unwrap());
        let gdb = |text: &str, waits| Command::Gdb { text: text.into(), waits };
        assert_eq!(parse("\u{feff} [0, 2]print a[1]\r"), Ok((some("0,2"), gdb("print a[1]", true))));
        assert_eq!(parse("[all]\tc&"), Ok((Target::All, gdb("continue", false))));
        assert_eq!(parse("bt full"), Ok((Target::Focus, gdb("bt full", true))));
        assert_eq!([parse("[1-2] "), parse("focus  1-2")], [0; 2].map(|_| Ok((some("1-2"), Command::Focus))));
        assert!(
            ["[1 print x", "focus", "wait soon", "wait -1", "run x", "commands 2"]
                .iter()
                .all(|line| parse(line).is_err())
        );
    }
}
