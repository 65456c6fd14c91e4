//! Reads host lists and host files, which may name only this host.

use std::net::IpAddr;
use std::path::Path;

use crate::text::{count, lines_of};
use crate::{Error, Result, refuse};

/// The slots in a list such as `localhost:4,localhost`.
pub fn slots_in_list(list: &str) -> Result<u32> {
    let entries = list.split(',').map(str::trim).filter(|entry| !entry.is_empty());
    match entries.map(slots_of).try_fold(0u32, |sum, slots| slots.map(|slots| sum.saturating_add(slots)))? {
        0 => refuse!("the list of hosts is empty"),
        slots => Ok(slots),
    }
}

/// The slots in a file of lines such as `localhost:4` or `localhost slots=4`.
pub fn slots_in_file(path: &Path) -> Result<u32> {
    let mut total = 0u32;
    for (number, words) in lines_of(path)? {
        let line = words.join(" ");
        let line = line.split('#').next().unwrap_or_default();
        let line = line.replace(" =", "=").replace("= ", "=").replace(" :", ":").replace(": ", ":");
        let mut words = line.split(' ');
        let slots = slots_of(words.next().unwrap_or_default()).and_then(|slots| {
            words.find_map(|word| word.strip_prefix("slots=")).map_or(Ok(slots), |text| count("slots", text))
        });
        total =
            total.saturating_add(slots.map_err(|e| Error::Usage(format!("{}, line {number}: {e}", path.display())))?);
    }
    if total == 0 {
        refuse!("{} names no host", path.display());
    }
    Ok(total)
}

fn slots_of(entry: &str) -> Result<u32> {
    let (host, slots) = match entry.rsplit_once(':') {
        Some((host, slots)) if entry.parse::<IpAddr>().is_err() => (host, count(&format!("the host {host}"), slots)?),
        _ => (entry, 1),
    };
    if !is_this_host(host, &rustix::system::uname().nodename().to_string_lossy()) {
        refuse!("cannot start ranks on {host:?}: Striate runs a job on one host, and that is not this one");
    }
    Ok(slots)
}

/// Judges by the name alone: asking a name server could take longer than the job.
fn is_this_host(host: &str, own_name: &str) -> bool {
    if let Ok(address) = host.trim_matches(['[', ']']).parse::<IpAddr>() {
        return address.is_loopback();
    }
    let is_short_for = |short: &str, long: &str| long.split('.').next().unwrap_or(long).eq_ignore_ascii_case(short);
    is_short_for("localhost", host)
        || host.eq_ignore_ascii_case(own_name)
        || is_short_for(host, own_name)
        || is_short_for(own_name, host)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn slots(text: &str) -> Result<u32> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        slots_in_file(file.path())
    }

    #[test]
    fn this_host_has_several_names() {
        for name in ["localhost", "127.0.0.1", "::1", "NODE7", "node7.cluster.test"] {
            assert!(is_this_host(name, "node7.cluster.test"), "{name}");
        }
        for name in ["node70", "node7.other.test", "192.0.2.1", ""] {
            assert!(!is_this_host(name, "node7.cluster.test"), "{name}");
        }
    }

    #[test]
    fn a_host_file_reads_as_people_save_it() {
        let text = "\u{feff}# hosts\r\n\r\nlocalhost:2# two\r\n\t127.0.0.1  slots = 3 max_slots=9\r\nlocalhost";
        assert_eq!(slots(text).unwrap(), 6);
    }

    #[test]
    fn a_bad_line_gets_its_number() {
        let error = slots("localhost\n\nlocalhost:many\n").unwrap_err().to_string();
        assert!(error.contains("line 3") && error.contains("\"many\""), "{error}");
    }
}
