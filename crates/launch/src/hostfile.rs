//! Reads host files, in the forms of Hydra (`node:4 user=me`) and of Open MPI (`me@node slots=4 max_slots=8`).

use std::path::Path;

use crate::binding::Policy;
use crate::hosts::{self, Entry, Host};
use crate::text::{count, text_of};
use crate::{Error, Result, refuse};

/// On one line. Each of its hosts gets a copy of the list.
const MOST_BOUND_CPUS: usize = 1 << 20;

/// The file's entries, in order.
pub fn read(path: &Path) -> Result<Vec<Entry>> {
    match parse(&text_of(path)?) {
        Ok(entries) if entries.is_empty() => refuse!("{} names no host", path.display()),
        Ok(entries) => Ok(entries),
        Err((number, error)) => refuse!("{}, line {number}: {error}", path.display()),
    }
}

fn parse(text: &str) -> Result<Vec<Entry>, (usize, Error)> {
    let (mut entries, mut comment_from) = (Vec::new(), None);
    for (line, number) in text.lines().flat_map(|line| line.split('\r')).zip(1..) {
        let line = without_comments(line, number, &mut comment_from);
        entries.extend(entries_of(&line).map_err(|error| (number, error))?);
        hosts::check_length(entries.len()).map_err(|error| (number, error))?;
    }
    comment_from.map_or(Ok(entries), |number| Err((number, Error::Usage("a comment is not closed".into()))))
}

/// Drops what follows `#` or `//`, and what lies between `/*` and `*/`. `open` is the line of an unclosed `/*`.
fn without_comments(mut rest: &str, number: usize, open: &mut Option<usize>) -> String {
    let mut kept = String::new();
    loop {
        if open.is_some() {
            let Some((_, after)) = rest.split_once("*/") else { return kept };
            (*open, rest) = (None, after);
        }
        let starts_comment = |at: &usize| ["#", "//", "/*"].iter().any(|mark| rest[*at..].starts_with(mark));
        let start = rest.char_indices().map(|(at, _)| at).find(starts_comment).unwrap_or(rest.len());
        kept.extend([&rest[..start], " "]);
        let Some(after) = rest[start..].strip_prefix("/*") else { return kept };
        (*open, rest) = (Some(number), after);
    }
}

fn entries_of(line: &str) -> Result<Vec<Entry>> {
    let mut line = line.replace(['"', '\''], "").split_whitespace().collect::<Vec<_>>().join(" ");
    for (spaced, tight) in [(" =", "="), ("= ", "="), (" :", ":"), (": ", ":"), (" ,", ","), (", ", ",")] {
        line = line.replace(spaced, tight);
    }
    let mut words = line.split_whitespace();
    let Some(names) = words.next() else { return Ok(Vec::new()) };
    let mut entries = hosts::list(names)?;
    // A resolver would take the 4 of `node,4` for an address.
    if let Some(entry) = entries.iter().find(|entry| entry.host.name.parse::<u32>().is_ok()) {
        refuse!("{:?} is not the name of a host; a count is written NAME:COUNT", entry.host.name);
    }
    // The settings are read once, however many hosts they are for.
    let (mut common, has_counts) = (Entry::default(), entries.iter().any(|entry| entry.slots.is_some()));
    words.try_for_each(|word| apply(word, &mut common, has_counts))?;
    if let Some(Policy::Listed(lists)) = &common.host.binding
        && lists.iter().map(Vec::len).sum::<usize>() * entries.len() > MOST_BOUND_CPUS
    {
        refuse!("the binding lists more than {MOST_BOUND_CPUS} CPUs on all hosts together; use -bind-to");
    }
    let Host { user, port, binding, .. } = common.host;
    for entry in &mut entries {
        let host = &mut entry.host;
        // Another port of this host may lead to a container or through a tunnel.
        host.is_here &= port.is_none_or(|port| port == 22);
        (host.user, host.port, host.binding) = (user.clone().or(host.user.take()), port, binding.clone());
        (entry.slots, entry.most) = (common.slots.or(entry.slots).or(common.most), common.most);
        if let Some((slots, most)) = entry.slots.zip(entry.most).filter(|(slots, most)| slots > most) {
            refuse!("{slots} slots are more than max_slots={most}");
        }
    }
    Ok(entries)
}

fn apply(word: &str, entry: &mut Entry, has_counts: bool) -> Result<()> {
    let (key, value) = match word.split_once('=') {
        Some(pair) => pair,
        None if !has_counts && entry.slots.is_none() && word.parse::<u64>().is_ok() => ("slots", word),
        None => refuse!("{word:?} is not a setting such as slots=4; each host needs a line of its own"),
    };
    match key.to_lowercase().replace('-', "_").as_str() {
        "slots" | "cpu" | "count" => entry.slots = Some(hosts::slots(key, value)?),
        "max_slots" | "slots_max" | "max_cpu" | "cpu_max" | "max_count" | "count_max" => {
            entry.most = Some(count(key, value)?);
        }
        "user" | "username" | "user_name" => entry.host.user = Some(hosts::checked("user", value)?),
        "port" => match value.parse() {
            Ok(port @ 1..) => entry.host.port = Some(port),
            _ => refuse!("port needs a number from 1 to 65535, not {value:?}"),
        },
        "binding" => entry.host.binding = Some(Policy::parse(value)?),
        // Each host finds these out for itself.
        "boards" | "sockets" | "sockets_per_board" | "cores" | "cores_per_socket" | "ifhn" => {}
        _ => refuse!("{key:?} is not a setting; there are slots, max_slots, user, port and binding"),
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hosts::tests::shown;

    fn read_text(text: &str) -> Result<Vec<Entry>> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        read(file.path())
    }

    #[test]
    fn a_file_reads_as_people_write_and_save_it() {
        for (text, expected) in [
            ("\u{feff}# hosts\r\n\r\na:2# bob's\r\n\tb  slots = 3 max_slots=9\r\nc", "a:2 b:3/9 c"),
            ("a : 2\rb 4\r", "a:2 b:4"),
            ("a:2 user=me\nyou@b port=2222 cpu=3\nc max-slots=4", "me@a:2 you@b#2222:3 c:4/4"),
            ("// old\na /* slots=9\nb\n*/ c SLOTS=\"2\" /* x */ cores=8", "a c:2"),
            ("n[1-2] slots=2\nx, y\nhead slots=0", "n1:2 n2:2 x y head:0"),
        ] {
            assert_eq!(shown(&read_text(text).unwrap()), expected);
        }
        let entries = read_text("a:2 binding=user:0,1").unwrap();
        assert_eq!(entries[0].host.binding, Some(Policy::Listed(vec![vec![0], vec![1]])));
    }

    #[test]
    fn many_settings_for_many_hosts_are_read_once_and_a_longer_file_is_refused() {
        let entries = read_text(&format!("n[1-65536]{} port=2", " user=me".repeat(100_000))).unwrap();
        assert_eq!((entries.len(), shown(&entries[65535..])), (65536, "me@n65536#2".into()));
        assert!(read_text(&"\n".repeat((16 << 20) + 1)).unwrap_err().to_string().contains("larger than 16 MiB"));
    }

    #[test]
    fn a_bad_line_gets_its_number_and_the_cause() {
        for (line, cause) in [
            ("b:many", "\"many\""),
            ("b slot=4", "\"slot\" is not a setting"),
            ("b c", "a line of its own"),
            ("b,4", "NAME:COUNT"),
            ("slots=4", "not the name of a host"),
            ("b slots=4 max_slots=2", "more than max_slots=2"),
            ("b port=0", "port"),
            ("/* b", "not closed"),
            ("b:2 4", "a line of its own"),
            ("n[1-2000] binding=user:0-1023", "more than 1048576 CPUs"),
        ] {
            let error = read_text(&format!("a\r\n\r\n{line}\nz\n")).unwrap_err().to_string();
            assert!(error.contains("line 3: ") && error.contains(cause), "{error}");
        }
        assert!(read_text("# none\n").unwrap_err().to_string().contains("names no host"));
    }
}
