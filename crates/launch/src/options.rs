//! Reads the launcher's command line, in the spellings of Hydra and of Open MPI.
//!
//! The grammar (long names behind one dash, options with two values, `:` between programs) is outside what the
//! common argument parsers read.

mod places;

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::binding::{Binding, Policy};
use crate::cluster::{Cluster, Named};
use crate::deal::Dealt;
use crate::reach::Reach;
use crate::text::{count, lines_of, variable};
use crate::topology::{self, Level};
use crate::{Result, refuse};

/// The text of `mpiexec --help`.
pub const HELP: &str = include_str!("help.txt");

/// What a command line asks for.
#[derive(Debug)]
pub enum Request {
    /// Run a job.
    Run(Box<Options>),
    /// Print [`HELP`].
    Help,
    /// Print the version.
    Version,
}

/// A job as its command line describes it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Options {
    pub(crate) apps: Vec<App>,
    pub(crate) environment: Environment,
    pub(crate) binding: Binding,
    pub(crate) label: bool,
    pub(crate) stdin_rank: Option<u32>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) universe_size: Option<u32>,
    pub(crate) no_redirect: bool,
    pub(crate) quiet: bool,
    pub(crate) notes: Vec<String>,
    /// The port and the family of whoever spawned the job, and so hears of its failure in the user's place.
    pub(crate) parent: Option<(u64, u64)>,
    /// Whether the job goes on when ranks die, and if it is a spawned one, where its launcher reports.
    pub(crate) survive: bool,
    pub(crate) elder: Option<String>,
    pub(crate) dealt: Dealt,
    /// Present if other hosts are named, whether or not they have ranks.
    pub(crate) reach: Option<Reach>,
}

/// One of the programs between colons.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct App {
    pub ranks: u32,
    /// The program and its arguments.
    pub command: Vec<OsString>,
    pub environment: Environment,
    pub folder: Option<OsString>,
    pub path: Option<OsString>,
}

impl App {
    pub fn folder(&self) -> Option<&Path> {
        self.folder.as_deref().map(Path::new)
    }
}

/// Changes to the environment that ranks inherit.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Environment {
    /// The only names to inherit, if not all.
    pub inherit: Option<Vec<String>>,
    pub set: Vec<(OsString, OsString)>,
}

impl Options {
    /// Gives the last program more arguments, in which a colon has no meaning.
    pub fn append_arguments(&mut self, arguments: impl IntoIterator<Item = OsString>) {
        if let Some(app) = self.apps.last_mut() {
            app.command.extend(arguments);
        }
    }

    /// How many ranks the job has.
    pub(crate) fn size(&self) -> u32 {
        self.apps.iter().fold(0, |sum, app| sum.saturating_add(app.ranks))
    }
}

impl Request {
    /// Reads the arguments that follow `mpiexec`. The job stays on this host unless they name others.
    pub fn parse(arguments: impl IntoIterator<Item = OsString>) -> Result<Request> {
        Self::read(arguments.into_iter().collect(), false)
    }

    /// The same, but if they name no host, the job takes those of `HYDRA_HOST_FILE` or of a Slurm allocation.
    pub fn parse_for_site(arguments: impl IntoIterator<Item = OsString>) -> Result<Request> {
        Self::read(arguments.into_iter().collect(), true)
    }

    fn read(words: VecDeque<OsString>, asks_site: bool) -> Result<Request> {
        let mut parser = Parser { words, cluster: Cluster { asks_site, ..Cluster::default() }, ..Parser::default() };
        parser.options.stdin_rank = Some(0);
        while let Some(word) = parser.words.pop_front() {
            if word == "--" {
                parser.program(None)?;
            } else if !word.as_bytes().starts_with(b"-") {
                parser.program(Some(word))?;
            } else if let Some(request) = parser.option(&word)? {
                return Ok(request);
            }
        }
        parser.finish().map(|options| Request::Run(Box::new(options)))
    }
}

#[derive(Default)]
struct Parser {
    words: VecDeque<OsString>,
    options: Options,
    /// The program whose options are being read. It has 0 ranks until something says how many.
    app: App,
    /// Whether options were read that no program has followed yet.
    dangling: bool,
    /// That program's hosts.
    named: Named,
    cluster: Cluster,
    timeout: Option<Option<Duration>>,
    files_read: u32,
    /// The option being read, as it was spelt.
    flag: String,
}

impl Parser {
    fn program(&mut self, first: Option<OsString>) -> Result<()> {
        let rest = std::iter::from_fn(|| self.words.pop_front());
        self.app.command = first.into_iter().chain(rest).take_while(|word| word != ":").collect();
        if self.app.command.is_empty() {
            refuse!("a program is missing before or after a colon");
        }
        self.options.apps.push(std::mem::take(&mut self.app));
        self.cluster.named.push(std::mem::take(&mut self.named));
        self.dangling = false;
        Ok(())
    }

    fn value(&mut self) -> Result<OsString> {
        let Some(word) = self.words.pop_front() else { refuse!("{} needs a value", self.flag) };
        Ok(word)
    }

    fn text(&mut self) -> Result<String> {
        Ok(self.value()?.to_string_lossy().into_owned())
    }

    fn count(&mut self) -> Result<u32> {
        let text = self.text()?;
        count(&self.flag, &text)
    }

    /// `NAME VALUE` or `NAME=VALUE`.
    fn assignment(&mut self) -> Result<(OsString, OsString)> {
        let word = self.value()?;
        let pair = match split_assignment(&word) {
            Some(pair) => pair,
            None => (word, self.value()?),
        };
        if pair.0.is_empty() {
            refuse!("{} needs the name of a variable", self.flag);
        }
        Ok(pair)
    }

    fn names(&mut self) -> Result<Option<Vec<String>>> {
        Ok(Some(self.text()?.split(',').map(|name| name.trim().to_owned()).collect()))
    }

    /// Skips an option that would change something in its own launcher, and says so.
    fn ignore(&mut self, values: usize) -> Result<()> {
        let mut spelt = self.flag.clone();
        for _ in 0..values {
            spelt = format!("{spelt} {}", self.text()?);
        }
        self.options.notes.push(format!("ignoring {spelt}, which has no meaning for Striate"));
        Ok(())
    }

    fn option(&mut self, word: &OsStr) -> Result<Option<Request>> {
        let (flag, attached) = split_assignment(word).map_or((word.into(), None), |(flag, value)| (flag, Some(value)));
        self.flag = flag.to_string_lossy().into_owned();
        let unread = self.words.len();
        let has_attached = attached.map(|value| self.words.push_front(value)).is_some();
        self.dangling = true;
        let name = self.flag.trim_start_matches('-').to_owned();
        match name.as_str() {
            "h" | "help" => return Ok(Some(Request::Help)),
            "V" | "version" | "info" => return Ok(Some(Request::Version)),
            "configfile" | "app" => return self.read_programs().map(|()| None),
            name if self.host_setting(name)? => {}
            name => self.setting(name)?,
        }
        if has_attached && self.words.len() > unread {
            refuse!("{} takes no value", self.flag);
        }
        Ok(None)
    }

    fn setting(&mut self, name: &str) -> Result<()> {
        match name {
            "n" | "np" | "c" => self.app.ranks = self.count()?,
            "usize" => self.options.universe_size = self.universe_size()?,

            "env" => self.assignment().map(|pair| self.app.environment.set.push(pair))?,
            "genv" => self.assignment().map(|pair| self.options.environment.set.push(pair))?,
            "x" => self.export()?,
            "envall" => self.app.environment.inherit = None,
            "genvall" => self.options.environment.inherit = None,
            "envnone" => self.app.environment.inherit = Some(Vec::new()),
            "genvnone" => self.options.environment.inherit = Some(Vec::new()),
            "envlist" => self.app.environment.inherit = self.names()?,
            "genvlist" => self.options.environment.inherit = self.names()?,
            "wdir" | "wd" | "gwdir" => self.app.folder = Some(self.value()?),
            "path" => self.app.path = Some(self.value()?),
            "no-redirect" => self.options.no_redirect = true,

            "bind-to" | "binding" => self.options.binding.policy = Policy::parse(&self.text()?)?,
            "bind-to-none" | "bind-to-core" | "bind-to-socket" => {
                self.options.binding.policy = Policy::parse(&name["bind-to-".len()..])?;
            }
            "map-by" => self.map_by()?,
            "cpus-per-rank" | "cpus-per-proc" => self.options.binding.width = Some(self.count()?),
            "cpu-set" | "cpu-list" => {
                let list = self.text()?;
                let Some(cpus) = topology::parse_list(&list) else {
                    refuse!("{} needs a list of CPUs such as 0-3,8, not {list:?}", self.flag)
                };
                self.options.binding.within = Some(cpus);
            }
            "report-bindings" | "display-map" | "print-rank-map" => self.options.binding.report = true,

            "l" | "prepend-rank" | "tag-output" => self.options.label = true,
            "output" => match self.text()? {
                how if how.to_lowercase().starts_with("tag") => self.options.label = true,
                how => refuse!("{} knows only \"tag\", not {how:?}", self.flag),
            },
            "stdin" | "s" => {
                self.options.stdin_rank = match self.text()?.as_str() {
                    "none" => None,
                    rank if rank.parse::<u32>().is_ok() => rank.parse().ok(),
                    other => refuse!("{} needs a rank or \"none\", not {other:?}", self.flag),
                }
            }
            "timeout" => self.timeout = Some(self.text().and_then(|text| seconds(&self.flag, &text))?),
            "q" | "quiet" => self.options.quiet = true,

            "survive" | "disable-auto-cleanup" | "enable-recovery" => self.options.survive = true,
            "with-ft" => match self.text()?.to_lowercase().as_str() {
                "ulfm" | "mpi" => self.options.survive = true,
                other => refuse!("{} knows only \"ulfm\", not {other:?}", self.flag),
            },
            "check" => self.set_for_ranks("STRIATE_CHECK", "1"),
            "verbose-comm" => self.set_for_ranks("STRIATE_VERBOSE", "1"),
            "no-hang-report" => self.set_for_ranks("STRIATE_HANG_REPORT", "off"),

            // These ask for what Striate does anyway.
            "oversubscribe"
            | "allow-run-as-root"
            | "use-hwthread-cpus"
            | "enable-auto-cleanup"
            | "noprefix"
            | "byslot"
            | "bycore"
            | "disable-x"
            | "enable-x"
            | "disable-hostname-propagation" => {}
            "rmk" | "demux" | "localhost" => {
                self.value()?;
            }
            "mca" | "gmca" | "omca" | "prtemca" | "pmixmca" => self.ignore(2)?,
            "prefix" | "rank-by" | "membind" | "display" | "tune" => self.ignore(1)?,
            "v" | "verbose" | "nooversubscribe" | "print-all-exitcodes" | "display-allocation" => self.ignore(0)?,
            _ => match name.strip_prefix("np").or(name.strip_prefix('n')).filter(|n| n.parse::<u64>().is_ok()) {
                Some(ranks) => self.app.ranks = count("-n", ranks)?,
                None => refuse!("unknown option {}; --help lists the options", self.flag),
            },
        }
        Ok(())
    }

    fn set_for_ranks(&mut self, name: &str, value: impl Into<OsString>) {
        self.options.environment.set.push((name.into(), value.into()));
    }

    /// Open MPI's `-x`. Before the first program it holds for all of them.
    fn export(&mut self) -> Result<()> {
        let word = self.value()?;
        let pair = split_assignment(&word).or_else(|| Some((word.clone(), std::env::var_os(&word)?)));
        let first = self.options.apps.is_empty();
        let environment = if first { &mut self.options.environment } else { &mut self.app.environment };
        environment.set.extend(pair);
        Ok(())
    }

    fn universe_size(&mut self) -> Result<Option<u32>> {
        let text = self.text()?;
        if matches!(text.as_str(), "SYSTEM" | "INFINITE") { Ok(None) } else { count(&self.flag, &text).map(Some) }
    }

    /// `WHAT[:MODIFIER]...` or `ppr:N:WHAT[:MODIFIER]...`. Ranks always fill a host in order.
    fn map_by(&mut self) -> Result<()> {
        let how = self.text()?.to_lowercase();
        let parts: Vec<&str> = how.split([':', ',']).collect();
        let is_host = |what: &str| matches!(what, "" | "node" | "slot" | "board" | "machine");
        match parts[..] {
            ["ppr", ranks, what, ..] if is_host(what) || Level::parse(what).is_some() => {
                let places = Level::parse(what).map_or(1, topology::count);
                self.cluster.rules.per_host = Some(count("ppr", ranks)?.saturating_mul(places));
            }
            [what, ..] if is_host(what) || Level::parse(what).is_some() => self.cluster.rules.by_host = what == "node",
            _ => refuse!("{} does not know {how:?}; try core, socket, node:PE=2 or ppr:2:socket", self.flag),
        }
        if let Some(width) = parts.iter().find_map(|part| part.strip_prefix("pe=")) {
            self.options.binding.width = Some(count("PE", width)?);
        }
        Ok(())
    }

    /// Puts a file's lines in place of the option, as if colons joined them.
    fn read_programs(&mut self) -> Result<()> {
        let path = PathBuf::from(self.value()?);
        self.files_read += 1;
        if self.files_read > 1 {
            refuse!("{} can be given only once", self.flag);
        }
        let later = std::mem::take(&mut self.words);
        for (_, mut words) in lines_of(&path)? {
            words.pop_if(|word| word == ":");
            self.words.extend(words.into_iter().chain([":".into()]).map(OsString::from));
        }
        self.words = later.into_iter().chain(std::mem::take(&mut self.words)).collect();
        Ok(())
    }

    fn finish(mut self) -> Result<Options> {
        let mut options = self.options;
        // A host takes with it those that are reached through it.
        self.cluster.wishes.fanout = self.cluster.wishes.fanout.or(options.survive.then_some(u32::MAX));
        if options.apps.is_empty() || self.dangling {
            refuse!("no program to run; try: mpiexec -n 4 ./program");
        }
        let folder = options.apps[0].folder.clone();
        for app in &mut options.apps {
            app.folder = app.folder.take().or(folder.clone());
        }
        if let Some(text) = variable("MPIEXEC_UNIVERSE_SIZE") {
            options.universe_size = options.universe_size.or(Some(count("MPIEXEC_UNIVERSE_SIZE", &text)?));
        }
        self.cluster.settle(&mut options, &variable)?;
        let size = options.size();
        if let Some(rank) = options.stdin_rank.filter(|&rank| rank >= size) {
            refuse!("--stdin names rank {rank}, and the last rank is {}", size - 1);
        }
        options.timeout = match (self.timeout, std::env::var_os("MPIEXEC_TIMEOUT")) {
            (Some(timeout), _) => timeout,
            (None, Some(text)) if !text.is_empty() => seconds("MPIEXEC_TIMEOUT", &text.to_string_lossy())?,
            _ => None,
        };
        Ok(options)
    }
}

fn split_assignment(word: &OsStr) -> Option<(OsString, OsString)> {
    let bytes = word.as_bytes();
    let at = bytes.iter().position(|&byte| byte == b'=')?;
    Some((OsStr::from_bytes(&bytes[..at]).into(), OsStr::from_bytes(&bytes[at + 1..]).into()))
}

/// A time limit. Zero and less mean none, as they do for Hydra.
fn seconds(what: &str, text: &str) -> Result<Option<Duration>> {
    match text.trim().parse::<f64>() {
        Ok(seconds) if !seconds.is_nan() => Ok((seconds > 0.0).then(|| Duration::from_secs_f64(seconds.min(1e9)))),
        _ => refuse!("{what} needs a number of seconds, not {text:?}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<Options> {
        match Request::parse(line.split_whitespace().map(OsString::from))? {
            Request::Run(options) => Ok(*options),
            other => panic!("{line} asks for {other:?}"),
        }
    }

    #[test]
    fn a_count_has_many_spellings() {
        for flags in [
            "-n 3",
            "-np 3",
            "--np=3",
            "-n3",
            "-ppn 3",
            "-H localhost:3",
            "-hosts localhost,127.0.0.1:2",
            "--map-by ppr:3:node",
            "--oversubscribe --allow-run-as-root --mca btl self -genvall -launcher fork -host localhost -n 3 --",
        ] {
            let options = parse(&format!("{flags} prog")).unwrap();
            assert_eq!((options.size(), &options.apps[0].command[..]), (3, &["prog".into()][..]), "{flags}");
        }
    }

    #[test]
    fn what_follows_the_program_is_its_own() {
        let options = parse("-n 2 a -n 5 --help : -env K -v b").unwrap();
        assert_eq!(options.apps[0].command, ["a", "-n", "5", "--help"]);
        assert_eq!(options.apps[1].environment.set, [("K".into(), "-v".into())]);
        assert_eq!(options.size(), 3);
    }

    #[test]
    fn some_options_only_set_a_variable() {
        let options = parse("--check --verbose-comm --no-hang-report -iface ib0 a").unwrap();
        let set = options.environment.set.iter().map(|(name, value)| format!("{}={}", name.display(), value.display()));
        let expected = ["STRIATE_CHECK=1", "STRIATE_VERBOSE=1", "STRIATE_HANG_REPORT=off", "STRIATE_INTERFACE=ib0"];
        assert_eq!(set.collect::<Vec<_>>(), expected);
    }

    #[test]
    fn a_wrong_line_names_its_fault() {
        for (line, fault) in [
            ("", "no program"),
            ("-n 2", "no program"),
            ("a : -n 2", "no program"),
            ("a : : b", "colon"),
            ("-n", "-n needs a value"),
            ("-n 0 a", "not \"0\""),
            ("-n a", "not \"a\""),
            ("-n 65536 a : b", "at most 65536"),
            ("--frob a", "unknown option --frob"),
            ("--tag-output=a b", "takes no value"),
            ("--timeout soon a", "\"soon\""),
            ("-bind-to moon a", "\"moon\""),
            ("--map-by ppr:2 a", "\"ppr:2\""),
            ("--cpu-set 3-1 a", "\"3-1\""),
            ("--stdin 1 a", "rank 1"),
            ("-host b -launcher lsf a", "not \"lsf\""),
            ("--host-timeout 0 a", "at least 1"),
        ] {
            let error = parse(line).unwrap_err().to_string();
            assert!(error.contains(fault), "{line}: {error}");
        }
    }

    #[test]
    fn a_file_lists_programs() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "\u{feff}-n 2 a 'x y' \"\" :\r\n\r\n# none\r\n-n 1 b # last").unwrap();
        let options = parse(&format!("-configfile {} -l", file.path().display())).unwrap();
        assert_eq!(options.apps[0].command, ["a", "x y", ""]);
        assert_eq!(options.apps[1].command, ["b"]);
        assert!(options.label);
    }
}
