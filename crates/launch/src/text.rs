//! Reads the numbers and the small files that a command line names.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::{Result, refuse};

/// The most ranks in a job.
pub const MOST_RANKS: u32 = 65_536;
const LARGEST_FILE: u64 = 16 << 20;

/// Looks a variable up. An empty one counts as unset.
pub type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

/// The [`Variables`] of this process.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// A count of ranks or cores; `what` names its place in an error.
pub fn count(what: &str, text: &str) -> Result<u32> {
    match text.trim().parse() {
        Ok(count @ 1..=MOST_RANKS) => Ok(count),
        _ => refuse!("{what} needs a number from 1 to {MOST_RANKS}, not {text:?}"),
    }
}

/// A file's text, without a byte order mark.
pub fn text_of(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    if let Err(error) = File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes)) {
        refuse!("cannot read {}: {error}", path.display());
    }
    match String::from_utf8(bytes) {
        Ok(text) if text.len() as u64 > LARGEST_FILE => refuse!("{} is larger than 16 MiB", path.display()),
        Ok(text) => Ok(text.trim_start_matches('\u{feff}').into()),
        Err(error) => {
            let good = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            let number = good.split(|&byte| byte == b'\n').count();
            refuse!("{}, line {number}: the text is not UTF-8; save the file in that encoding", path.display())
        }
    }
}

/// The lines of a file that say something, as (line number, words).
pub fn lines_of(path: &Path) -> Result<Vec<(usize, Vec<String>)>> {
    let mut lines = Vec::new();
    for (line, number) in text_of(path)?.lines().zip(1..) {
        let Some(words) = words_of(line) else { refuse!("{}, line {number}: a quote is not closed", path.display()) };
        if !words.is_empty() {
            lines.push((number, words));
        }
    }
    Ok(lines)
}

/// Quotes join words, and `#` starts a comment. Gives `None` if a quote is not closed.
pub fn words_of(line: &str) -> Option<Vec<String>> {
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
