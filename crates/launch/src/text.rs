//! Reads the numbers and the small files that a command line names.

use std::path::Path;

use crate::{Result, refuse};

/// The most ranks in a job on one host.
pub const MOST_RANKS: u32 = 65_536;

/// A count of ranks or cores; `what` names its place in an error.
pub fn count(what: &str, text: &str) -> Result<u32> {
    match text.trim().parse() {
        Ok(count @ 1..=MOST_RANKS) => Ok(count),
        _ => refuse!("{what} needs a number from 1 to {MOST_RANKS}, not {text:?}"),
    }
}

/// The lines of a file that say something, as (line number, words). Quotes join words, and `#` starts a comment.
pub fn lines_of(path: &Path) -> Result<Vec<(usize, Vec<String>)>> {
    let text = match std::fs::read_to_string(path) {
        Ok(text) => text,
        Err(error) => refuse!("cannot read {}: {error}", path.display()),
    };
    let mut lines = Vec::new();
    for (line, number) in text.trim_start_matches('\u{feff}').lines().zip(1..) {
        let Some(words) = words_of(line) else { refuse!("{}, line {number}: a quote is not closed", path.display()) };
        if !words.is_empty() {
            lines.push((number, words));
        }
    }
    Ok(lines)
}

fn words_of(line: &str) -> Option<Vec<String>> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    for letter in line.chars() {
        match (quote, letter) {
            (Some(open), _) if letter == open => quote = None,
            (None, '"' | '\'') => {
                quote = Some(letter);
                word.get_or_insert_default();
            }
            (None, '#') if word.is_none() => break,
            (None, _) if letter.is_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(letter),
        }
    }
    words.extend(word);
    quote.is_none().then_some(words)
}
