//! Which rank runs on which host, in the notation of PMI's `PMI_process_mapping`.
//!
//! `(vector,(0,2,4),(2,1,1))` puts four ranks on each of two hosts from host 0, then one on host 2. The blocks repeat
//! until all ranks are placed.

use std::collections::HashMap;
use std::fmt::Write;
use std::hash::Hash;

/// The key under which PMI servers keep the mapping.
pub const KEY: &str = "PMI_process_mapping";

/// The host of each of `size` ranks, or `None` if `text` is no mapping.
pub fn parse(text: &str, size: u32) -> Option<Vec<u32>> {
    let text: String = text.split_whitespace().collect();
    let block = |block: &str| {
        let numbers: Vec<u32> = block.split(',').map(|number| number.parse().ok()).collect::<Option<_>>()?;
        let [first, hosts, each] = numbers.try_into().ok()?;
        Some((first..first.checked_add(hosts)?, each as usize))
    };
    let blocks = text.strip_prefix("(vector,(")?.strip_suffix("))")?.split("),(").map(block);
    let mut blocks: Vec<_> = blocks.collect::<Option<_>>()?;
    blocks.retain(|(hosts, each)| !hosts.is_empty() && *each > 0);
    let places =
        blocks.iter().cycle().flat_map(|(hosts, each)| hosts.clone().flat_map(|h| std::iter::repeat_n(h, *each)));
    Some(places.take(size as usize).collect()).filter(|_| !blocks.is_empty())
}

/// Writes the host of each rank as a mapping.
pub fn format(hosts: &[u32]) -> String {
    let mut blocks: Vec<(u32, u32, usize)> = Vec::new();
    for run in hosts[..period(hosts)].chunk_by(|a, b| a == b) {
        match blocks.last_mut() {
            Some((first, count, each)) if *first + *count == run[0] && *each == run.len() => *count += 1,
            _ => blocks.push((run[0], 1, run.len())),
        }
    }
    let mut text = String::from("(vector");
    for (first, count, each) in blocks {
        let _ = write!(text, ",({first},{count},{each})");
    }
    text + ")"
}

/// The length of the shortest prefix that `hosts` repeats, from its longest border. One host is left whole, since
/// that is how other readers expect it.
fn period(hosts: &[u32]) -> usize {
    let mut borders = vec![0; hosts.len()];
    for at in 1..hosts.len() {
        let mut border = borders[at - 1];
        while border > 0 && hosts[at] != hosts[border] {
            border = borders[border - 1];
        }
        borders[at] = border + usize::from(hosts[at] == hosts[border]);
    }
    match hosts.len() - borders.last().unwrap_or(&0) {
        1 => hosts.len(),
        period => period,
    }
}

/// Numbers the hosts from 0 in order of first appearance. Gives `None` if there is only one.
pub(crate) fn renumber<Name: Eq + Hash>(names: impl IntoIterator<Item = Name>) -> Option<Vec<u32>> {
    let mut numbers = HashMap::new();
    let number = |name| {
        let next = numbers.len() as u32;
        *numbers.entry(name).or_insert(next)
    };
    let hosts = names.into_iter().map(number).collect();
    (numbers.len() > 1).then_some(hosts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_repeat_until_all_ranks_are_placed() {
        assert_eq!(parse("(vector,(0,2,2),(2,1,1))", 7).unwrap(), [0, 0, 1, 1, 2, 0, 0]);
        assert_eq!(parse("(vector, (1,1,1), (0,4000000000,0))", 2).unwrap(), [1, 1]);
        for bad in ["", "(vector)", "(vector,(0,0,1))", "(vector,(0,1))", "(vector,(4294967295,2,1))"] {
            assert_eq!(parse(bad, 2), None, "{bad}");
        }
    }

    #[test]
    fn every_placement_of_a_few_ranks_survives() {
        for size in 1..=7 {
            for number in 0..3u32.pow(size) {
                let hosts: Vec<u32> = (0..size).map(|rank| number / 3u32.pow(rank) % 3).collect();
                assert_eq!(parse(&format(&hosts), size).unwrap(), hosts);
            }
        }
    }

    #[test]
    fn regular_placements_stay_short() {
        let of = |host: fn(u32) -> u32| format(&(0..6000).map(host).collect::<Vec<_>>());
        assert_eq!(of(|_| 0), "(vector,(0,1,6000))");
        assert_eq!(of(|rank| rank / 6), "(vector,(0,1000,6))");
        assert_eq!(of(|rank| rank % 7), "(vector,(0,7,1))");
    }

    #[test]
    fn hosts_are_numbered_as_they_appear() {
        assert_eq!(renumber([7, 3, 7, 0]).unwrap(), [0, 1, 0, 2]);
        assert_eq!(renumber([5, 5]), None);
    }
}
