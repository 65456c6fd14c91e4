//! The PMI-1 wire format: lines of `name=value` words, of which `cmd` says what the line is.
//!
//! A client that adds `striate=1` to its `init` speaks a dialect with fewer round trips. The server then does not
//! acknowledge `init`, `put` or `finalize`, and may send `cmd=shared key=K value=V` lines before `barrier_out`.
//! `cmd=end_job` is like `cmd=abort`, with a status that may be zero.
//! A new connection to `striate run` opens with `cmd=seat rank=R`; one byte answers, 1 if the rank was free.

use std::fmt::Write;

/// The size of a buffer that holds any key, its terminator included.
pub const KEY_MAX: usize = 64;
/// The size of a buffer that holds any value, its terminator included.
pub const VALUE_MAX: usize = 1024;
/// The longest line that either side accepts.
pub const LINE_MAX: usize = 64 * 1024;

/// One line, without its newline.
#[derive(Clone, Copy, Debug)]
pub struct Message<'a>(pub &'a str);

impl<'a> Message<'a> {
    /// The value of the word called `name`.
    pub fn field(self, name: &str) -> Option<&'a str> {
        self.0.split_ascii_whitespace().find_map(|word| word.strip_prefix(name)?.strip_prefix('='))
    }

    /// The value of the word called `name`, as a number.
    pub fn number<T: std::str::FromStr>(self, name: &str) -> Option<T> {
        self.field(name)?.parse().ok()
    }

    /// What the line asks or answers; empty if it does not say.
    pub fn command(self) -> &'a str {
        self.field("cmd").unwrap_or("")
    }

    /// Whether the line reports no failure.
    pub fn succeeded(self) -> bool {
        self.field("rc").is_none_or(|code| code == "0")
    }
}

/// Gathers bytes as they arrive, and hands out whole lines.
#[derive(Debug, Default)]
pub struct Lines {
    bytes: Vec<u8>,
    taken: usize,
}

impl Lines {
    /// Adds what was read.
    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes.drain(..std::mem::take(&mut self.taken));
        self.bytes.extend_from_slice(bytes);
    }

    /// Takes the next whole line.
    pub fn pop(&mut self) -> Option<String> {
        let rest = &self.bytes[self.taken..];
        let length = rest.iter().position(|&byte| byte == b'\n')?;
        self.taken += length + 1;
        Some(String::from_utf8_lossy(&rest[..length]).into_owned())
    }

    /// Whether more is waiting than any line may hold. Ask when [`Lines::pop`] has nothing.
    pub fn overflowed(&self) -> bool {
        self.bytes.len() - self.taken > LINE_MAX
    }
}

/// Turns any text into one non-empty word that every PMI server carries unchanged.
pub fn escape(text: &str) -> String {
    if text.is_empty() {
        return "%".into();
    }
    let mut word = String::with_capacity(text.len());
    for byte in text.bytes() {
        if byte.is_ascii_graphic() && !b"%=;\\".contains(&byte) {
            word.push(byte.into());
        } else {
            let _ = write!(word, "%{byte:02x}");
        }
    }
    word
}

/// Undoes [`escape`]. A `%` that starts no escape stands for itself.
pub fn unescape(word: &str) -> String {
    if word == "%" {
        return String::new();
    }
    let digit = |at: usize| char::from(*word.as_bytes().get(at)?).to_digit(16);
    let mut bytes = Vec::with_capacity(word.len());
    let mut at = 0;
    while let Some(&byte) = word.as_bytes().get(at) {
        if let (b'%', Some(high), Some(low)) = (byte, digit(at + 1), digit(at + 2)) {
            bytes.push((high * 16 + low) as u8);
            at += 3;
        } else {
            bytes.push(byte);
            at += 1;
        }
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_survives_as_one_word() {
        for text in ["", "%", "%41", "a b=c;d\\", "line\r\nbreak", "größe\0", "plain"] {
            let line = format!("cmd=put value={} rc=0", escape(text));
            assert_eq!(unescape(Message(&line).field("value").unwrap()), text);
        }
        assert_eq!(unescape("100%zz%4"), "100%zz%4");
    }

    #[test]
    fn a_field_is_found_by_its_whole_name() {
        let message = Message("cmd=maxes  keylen_max=64 key=a=b rc=-1\r");
        assert_eq!(message.command(), "maxes");
        assert_eq!(message.field("key"), Some("a=b"));
        assert_eq!(message.number("keylen_max"), Some(64));
        assert_eq!(message.field("max"), None);
        assert!(!message.succeeded());
    }

    #[test]
    fn lines_are_whole_wherever_the_stream_is_cut() {
        let stream = b"cmd=a\ncmd=bb x=1\n\ncmd=";
        for cut in 0..stream.len() {
            let (mut lines, mut seen) = (Lines::default(), Vec::new());
            for part in [&stream[..cut], &stream[cut..]] {
                lines.push(part);
                seen.extend(std::iter::from_fn(|| lines.pop()));
            }
            assert_eq!(seen, ["cmd=a", "cmd=bb x=1", ""]);
        }
    }
}
