//! The limit on the size of a rank's file.

/// The variable that sets the limit, in the form that [`parse_limit`] reads.
pub const LIMIT_VARIABLE: &str = "STRIATE_TRACE_LIMIT";
/// The limit where none is set, in bytes.
pub const DEFAULT_LIMIT: u64 = 256 << 20;
const LEAST: u64 = 4 << 10;

/// Reads a size such as `65536`, `500K`, `64 MiB` or `2g`. The units are powers of 1024.
///
/// # Errors
/// A phrase for the user.
pub fn parse_limit(text: &str) -> Result<u64, String> {
    let lower = text.trim().to_ascii_lowercase();
    let (digits, unit) = lower.split_at(lower.find(|c: char| !c.is_ascii_digit()).unwrap_or(lower.len()));
    let shift = match unit.trim_start() {
        "" | "b" => Some(0),
        "k" | "kb" | "kib" => Some(10),
        "m" | "mb" | "mib" => Some(20),
        "g" | "gb" | "gib" => Some(30),
        _ => None,
    };
    let bytes = shift.and_then(|shift| digits.parse::<u64>().ok()?.checked_mul(1 << shift));
    bytes.filter(|&bytes| bytes >= LEAST).ok_or_else(|| format!("{text:?} is not a size of 4K or more, such as 64M"))
}

/// The limit that the environment sets.
pub fn from_environment() -> Result<u64, String> {
    match std::env::var_os(LIMIT_VARIABLE).unwrap_or_default().to_string_lossy().trim() {
        "" => Ok(DEFAULT_LIMIT),
        text => parse_limit(text).map_err(|cause| format!("{LIMIT_VARIABLE}: {cause}")),
    }
}
