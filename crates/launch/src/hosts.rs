//! Names hosts, and reads lists of them such as `me@node[01-04]:8,localhost`.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::binding::Policy;
use crate::text::{MOST_RANKS, count};
use crate::{Result, refuse};

/// As in the DNS.
const LONGEST_NAME: usize = 255;

/// A machine, and how to log in to it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Host {
    pub name: String,
    /// Whether the launcher itself runs there.
    pub is_here: bool,
    pub user: Option<String>,
    pub port: Option<u16>,
    /// Replaces the job's `-bind-to` there.
    pub binding: Option<Policy>,
}

/// A host as a list or a file mentions it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Entry {
    pub host: Host,
    /// How many ranks it takes in its turn, if it says.
    pub slots: Option<u32>,
    /// How many ranks it takes at most.
    pub most: Option<u32>,
}

impl Host {
    pub fn named(name: &str) -> Host {
        Host { name: name.into(), is_here: is_this_host(name, &own_name()), ..Host::default() }
    }

    pub fn here() -> Host {
        Host { name: own_name(), is_here: true, ..Host::default() }
    }

    /// What all mentions of one host have in common.
    pub fn identity(&self) -> Option<(String, Option<u16>)> {
        (!self.is_here).then(|| (self.name.to_lowercase(), self.port))
    }
}

fn own_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// The entries of a list with commas.
pub fn list(text: &str) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for item in items(text) {
        entries.extend(mention(item)?);
        check_length(entries.len())?;
    }
    if entries.is_empty() {
        refuse!("the list of hosts is empty");
    }
    Ok(entries)
}

pub fn check_length(hosts: usize) -> Result<()> {
    if hosts > MOST_RANKS as usize {
        refuse!("a job can name at most {MOST_RANKS} hosts");
    }
    Ok(())
}

/// Splits at the commas that lie outside brackets.
fn items(text: &str) -> impl Iterator<Item = &str> {
    let mut in_brackets = false;
    let separates = move |letter| {
        in_brackets = letter == '[' || (in_brackets && letter != ']');
        letter == ',' && !in_brackets
    };
    text.split(separates).map(str::trim).filter(|item| !item.is_empty())
}

/// `[USER@]NAME[:SLOTS]`, where the name may be an address or hold ranges.
fn mention(item: &str) -> Result<Vec<Entry>> {
    let (user, rest) = item.rsplit_once('@').map_or((None, item), |(user, rest)| (Some(user), rest));
    let address = |text: &str| text.trim_matches(['[', ']']).parse::<IpAddr>().ok();
    let (pattern, slots) = match rest.rsplit_once(':') {
        Some((name, slots)) if address(rest).is_none() => {
            (name, Some(self::slots(&format!("the host {}", name.escape_debug()), slots)?))
        }
        _ => (rest, None),
    };
    let names = match address(pattern) {
        Some(address) => vec![address.to_string()],
        None => expand(pattern)?.into_iter().map(|name| checked("host", &name)).collect::<Result<_>>()?,
    };
    let user = user.map(|user| checked("user", user)).transpose()?;
    let entry = |name: String| Entry { host: Host { user: user.clone(), ..Host::named(&name) }, slots, most: None };
    Ok(names.into_iter().map(entry).collect())
}

/// A count of slots, which may be 0 for a host that is to stay free.
pub fn slots(what: &str, text: &str) -> Result<u32> {
    if text.trim() == "0" { Ok(0) } else { count(what, text) }
}

/// A name that a remote shell cannot take for an option or a command.
pub fn checked(kind: &str, name: &str) -> Result<String> {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "._-".contains(letter);
    if name.is_empty() || name.starts_with('-') || !name.chars().all(is_plain) {
        refuse!("{name:?} is not the name of a {kind}");
    }
    check_name_length(kind, name, name.len()).map(|()| name.into())
}

fn check_name_length(kind: &str, text: &str, length: usize) -> Result<()> {
    if length > LONGEST_NAME {
        refuse!("the name of the {kind} {:?}... is longer than {LONGEST_NAME} bytes", format!("{text:.20}"));
    }
    Ok(())
}

/// The names that a pattern such as `rack[1-2]-n[08-10,12]` stands for.
fn expand(pattern: &str) -> Result<Vec<String>> {
    let (mut brackets, mut rest, mut total, mut length) = (Vec::new(), pattern, 1, 0);
    while let Some((before, after)) = rest.split_once('[') {
        let Some((ranges, after)) = after.split_once(']') else { refuse!("a bracket is not closed in {pattern:?}") };
        let mut numbers = Vec::new();
        for range in ranges.split(',').map(str::trim) {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let bounds = first.parse::<u32>().ok().zip(last.parse::<u32>().ok()).filter(|(from, to)| from <= to);
            let Some((from, to)) = bounds else { refuse!("{range:?} in {pattern:?} is not a range such as 01-16") };
            check_length((numbers.len() + (to - from) as usize + 1) * total)?;
            numbers.extend((from..=to).map(|number| format!("{number:0width$}", width = first.len().min(63))));
        }
        length += before.len() + numbers.iter().map(String::len).max().unwrap_or(0);
        check_name_length("host", pattern, length)?;
        (total, rest) = (total * numbers.len(), after);
        brackets.push((before, numbers));
    }
    check_name_length("host", pattern, length + rest.len())?;
    let name = |index: usize| {
        let (mut name, mut step) = (String::new(), total);
        for (before, numbers) in &brackets {
            step /= numbers.len();
            name.extend([before, &numbers[index / step % numbers.len()][..]]);
        }
        name + rest
    };
    Ok((0..total).map(name).collect())
}

/// Judges by the name alone: asking a name server could take longer than the job.
fn is_this_host(host: &str, own_name: &str) -> bool {
    if let Ok(address) = host.parse::<IpAddr>() {
        return address.is_loopback();
    }
    let is_short_for = |short: &str, long: &str| long.split('.').next().unwrap_or(long).eq_ignore_ascii_case(short);
    is_short_for("localhost", host)
        || host.eq_ignore_ascii_case(own_name)
        || is_short_for(host, own_name)
        || is_short_for(own_name, host)
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    /// Entries in the form `USER@NAME#PORT:SLOTS/MOST`, with only the parts that they have.
    pub fn shown(entries: &[Entry]) -> String {
        let part = |mark: char, number: Option<u32>| number.map_or(String::new(), |number| format!("{mark}{number}"));
        let show = |Entry { host, slots, most }: &Entry| {
            let user = host.user.as_ref().map_or(String::new(), |user| format!("{user}@"));
            [user, host.name.clone(), part('#', host.port.map(Into::into)), part(':', *slots), part('/', *most)]
                .concat()
        };
        entries.iter().map(show).collect::<Vec<_>>().join(" ")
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
    fn a_list_holds_names_addresses_users_and_ranges() {
        for (text, expected) in [
            ("a, b:2,", "a b:2"),
            ("me@n[08-10,3]:4,x", "me@n08:4 me@n09:4 me@n10:4 me@n3:4 x"),
            ("r[1-2]n[1,2]-ib", "r1n1-ib r1n2-ib r2n1-ib r2n2-ib"),
            ("fd00::2,[fd00::3]:2,192.0.2.1:0", "fd00::2 fd00::3:2 192.0.2.1:0"),
        ] {
            assert_eq!(shown(&list(text).unwrap()), expected);
        }
    }

    #[test]
    fn a_wrong_list_names_its_fault() {
        for (text, fault) in [
            (" , ", "empty"),
            ("-oProxyCommand", "not the name of a host"),
            ("a;b", "not the name of a host"),
            ("-l@a", "not the name of a user"),
            ("a:two", "\"two\""),
            ("n[1-", "not closed"),
            ("n[3-1]", "\"3-1\""),
            ("n[1-999]m[1-4000000000]", "at most 65536 hosts"),
            ("a\x1b[2J:x", "the host a\\u{1b}[2J needs"),
            (&format!("n[1-65536]{}", "x".repeat(1 << 20)), "longer than 255 bytes"),
            (&"[1]".repeat(256), "longer than 255 bytes"),
            (&format!("{}@n[1-65536]", "u".repeat(256)), "the name of the user"),
        ] {
            let error = list(text).unwrap_err().to_string();
            assert!(error.contains(fault), "{text}: {error}");
        }
    }
}
