//! The standard's environment variables.

use std::io::Write;

pub const VENDOR: &str = concat!("Striate ", env!("CARGO_PKG_VERSION"));

const HELP: &str = "\
SHMEM_VERSION         prints the library's version
SHMEM_INFO            prints this text
SHMEM_SYMMETRIC_SIZE  the bytes of heap to reserve at the start, such as 1.5G; the heap grows without it
SHMEM_DEBUG           reports each time that the heap grows";

/// A variable's name and value, under its own prefix or the deprecated one.
fn variable(name: &str) -> Option<(String, String)> {
    let read = |name: String| std::env::var_os(&name).map(|value| (name, value.to_string_lossy().into_owned()));
    read(format!("SHMEM_{name}")).or_else(|| read(format!("SMA_{name}")))
}

fn say(text: &str) {
    // Nothing can be done about a closed standard error.
    let _ = std::io::stderr().write_all(format!("{text}\n").as_bytes());
}

/// Prints what the variables ask for at the start.
pub fn introduce() {
    if variable("VERSION").or(variable("INFO")).is_some() {
        say(&format!("{VENDOR}, OpenSHMEM 1.6"));
    }
    variable("INFO").inspect(|_| say(HELP));
}

pub fn debug(message: std::fmt::Arguments) {
    variable("DEBUG").inspect(|_| say(&format!("striate: {message}")));
}

/// The least size of the heap's first segment.
pub fn symmetric_size() -> Result<usize, String> {
    let Some((name, value)) = variable("SYMMETRIC_SIZE") else { return Ok(0) };
    parse_size(&value)
        .ok_or_else(|| format!("{name} is {value:?}; it takes a number of bytes, with k, m, g or t after it"))
}

fn parse_size(text: &str) -> Option<usize> {
    let text = text.trim().to_ascii_lowercase();
    if text.is_empty() {
        return Some(0);
    }
    let (number, suffix) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    // What follows the multiplier is ignored, so "2GiB" is "2G".
    let power = suffix.trim_start().chars().next().map_or(Some(0), |letter| Some("kmgt".find(letter)? + 1))?;
    let bytes = (number.parse::<f64>().ok()? * (1u64 << (10 * power)) as f64).ceil();
    (bytes < isize::MAX as f64).then_some(bytes as usize)
}

#[cfg(test)]
mod tests {
    use super::parse_size;

    #[test]
    fn sizes_are_read_as_the_standard_says() {
        for (text, bytes) in [("20m", 20 << 20), ("3.1M", 3_250_586), (".5m", 1 << 19), ("20kk", 20 << 10), (" 7\r", 7)]
        {
            assert_eq!(parse_size(text), Some(bytes), "{text}");
        }
        assert!(["m", "-1", "2x", "1.2.3", "99999999t"].iter().all(|text| parse_size(text).is_none()));
    }
}
