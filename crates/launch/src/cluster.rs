//! Turns what a command line and the environment say about hosts into a job's counts, places and way to reach them.

use std::collections::HashMap;
use std::path::Path;

use crate::deal::{Dealt, Pool, Rules};
use crate::hosts::{Entry, Host};
use crate::options::Options;
use crate::reach::{Reach, Wishes};
use crate::text::{MOST_RANKS, Variables};
use crate::{Result, hostfile, refuse, slurm};

/// The hosts that the options before one program name.
#[derive(Default)]
pub struct Named {
    pub list: Option<Vec<Entry>>,
    pub file: Option<Vec<Entry>>,
}

/// The options about hosts.
#[derive(Default)]
pub struct Cluster {
    /// For each program. The first also holds for those that name none.
    pub named: Vec<Named>,
    pub rules: Rules,
    pub wishes: Wishes,
    /// Whether hosts may come from an allocation or a variable.
    pub asks_site: bool,
}

impl Named {
    /// With both, the list picks the hosts and the file describes them.
    fn entries(self) -> Option<Vec<Entry>> {
        let Named { list: Some(list), file: Some(file) } = self else { return self.list.or(self.file) };
        let described: HashMap<_, _> = file.iter().map(|entry| (entry.host.name.to_lowercase(), entry)).collect();
        let pick = |picked: Entry| match described.get(&picked.host.name.to_lowercase()) {
            Some(&entry) => Entry { slots: picked.slots.or(entry.slots), ..entry.clone() },
            None => picked,
        };
        Some(list.into_iter().map(pick).collect())
    }
}

impl Cluster {
    /// Gives a count to each program that has none, and each rank a host.
    pub fn settle(self, options: &mut Options, variable: Variables) -> Result<()> {
        let mut own: Vec<_> = self.named.into_iter().map(Named::entries).collect();
        let common = match (own.first_mut().and_then(Option::take), variable("HYDRA_HOST_FILE")) {
            (Some(entries), _) => Some(entries),
            _ if !self.asks_site => None,
            (None, Some(path)) => Some(hostfile::read(Path::new(&path))?),
            (None, None) => slurm::allocation(variable)?,
        };
        let others = || common.iter().chain(own.iter().flatten()).flatten().map(|e| &e.host).filter(|h| !h.is_here);
        if others().next().is_some() {
            let accounts = others().filter(|host| host.user.is_some() || host.port.is_some()).cloned().collect();
            options.reach = Some(Reach::new(self.wishes, accounts, variable)?);
        }
        let common = Pool::new(common.unwrap_or_else(only_here), self.rules);
        let implied = if options.apps.len() == 1 { common.slots().max(1) } else { 1 };
        options.apps.iter_mut().filter(|app| app.ranks == 0).for_each(|app| app.ranks = implied);
        if options.size() > MOST_RANKS {
            refuse!("a job has at most {MOST_RANKS} ranks, not {}", options.size());
        }
        if options.reach.is_some() {
            options.universe_size.get_or_insert(common.slots().max(options.size()));
        }
        let own = own.into_iter().map(|entries| Some(Pool::new(entries?, self.rules)));
        options.dealt = Dealt::new(common, options.apps.iter().map(|app| app.ranks).zip(own))?;
        Ok(())
    }
}

/// The hosts of a job that names none.
pub fn only_here() -> Vec<Entry> {
    vec![Entry { host: Host::here(), ..Entry::default() }]
}

#[cfg(test)]
mod tests {
    use std::ffi::OsString;

    use crate::Request;

    /// The host of each rank. `FILE` stands for a host file.
    fn places(line: &str) -> String {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "a slots=1 max_slots=1\nb slots=2 max_slots=3\nc slots=0\n").unwrap();
        let words = line.split(' ').map(|word| if word == "FILE" { file.path().into() } else { OsString::from(word) });
        match Request::parse(words) {
            Ok(Request::Run(options)) => {
                let hosts = options.dealt.of_rank.iter().map(|&index| &options.dealt.hosts[index as usize]);
                hosts.map(|host| if host.is_here { "." } else { &host.name }).collect()
            }
            other => other.unwrap_err().to_string(),
        }
    }

    #[test]
    fn ranks_fill_each_host_in_turn_and_start_again() {
        for (line, expected) in [
            ("-n 2 x", ".."),
            ("-hosts a,b x", "ab"),
            ("-hosts a,b -n 5 x", "ababa"),
            ("-hosts a:2,b:3 -n 7 x", "aabbbaa"),
            ("-hosts a,b,A x", "aba"),
            ("-hosts a,b,a:5 -ppn 2 x", "aabb"),
            ("-hosts a,b --map-by ppr:2:node -n 3 x", "aab"),
            ("-hosts a:3,b:1,c:2 --map-by node x", "abcaca"),
            ("-hosts localhost,a,127.0.0.1 x", ".a."),
            ("-f FILE x", "abb"),
            ("-machinefile FILE -n 4 x", "abbb"),
            ("-H b --hostfile FILE x", "bb"),
            ("-f FILE -n 5 x", "the hosts' slots and max_slots leave room for only 4 ranks"),
        ] {
            assert_eq!(places(line), expected, "{line}");
        }
    }

    #[test]
    fn a_later_program_goes_on_dealing_or_names_its_own_hosts() {
        assert_eq!(places("-hosts a:2,b:2 -n 1 x : -n 2 -host c y : -n 2 z"), "accab");
        assert_eq!(places("x : -host c y"), ".c");
    }
}
