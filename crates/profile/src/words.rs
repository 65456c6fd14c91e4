//! Numbers as people read them.

/// Three digits in the largest unit that leaves one before the point. The first unit has no fractions.
fn scaled(value: u128, step: f64, units: &[&str]) -> String {
    let (mut value, mut unit) = (value as f64, 0);
    while value >= 999.5 && unit + 1 < units.len() {
        (value, unit) = (value / step, unit + 1);
    }
    let decimals = if unit == 0 { 0 } else { usize::from(value < 99.95) + usize::from(value < 9.995) };
    format!("{value:.decimals$}{}", units[unit])
}

pub fn time(nanoseconds: u128) -> String {
    scaled(nanoseconds, 1000.0, &[" ns", " us", " ms", " s"])
}

pub fn bytes(bytes: u128) -> String {
    scaled(bytes, 1024.0, &[" B", " KiB", " MiB", " GiB", " TiB"])
}

/// Exactly, in groups of three digits.
pub fn count(count: u128) -> String {
    if count < 1000 { count.to_string() } else { format!("{},{:03}", self::count(count / 1000), count % 1000) }
}

pub fn percent(part: u128, whole: u128) -> String {
    format!("{:.0}%", 100.0 * part as f64 / whole.max(1) as f64)
}

pub fn plural(count: u64, thing: &str) -> String {
    format!("{} {thing}{}", self::count(count.into()), if count == 1 { "" } else { "s" })
}
