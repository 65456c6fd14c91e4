//! `striate tune`: times the collective algorithms in jobs of this same program, and writes a tuning file.

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use striate_engine::Comm;
use striate_engine::coll::measure::{KINDS, Probe};
use striate_engine::coll::{FILE_VARIABLE, Kind, load, machine};
use striate_launch::Request;
use striate_tune::Table;

#[derive(clap::Args)]
pub struct Tune {
    /// A number of ranks to measure; may be repeated [default: one for each core, and at least 2]
    #[arg(short = 'n', long, value_delimiter = ',', value_parser = clap::value_parser!(u32).range(2..))]
    ranks: Vec<u32>,
    /// The file to write; what it says about other calls is kept
    #[arg(short, long, env = FILE_VARIABLE, default_value = "striate.tuning")]
    output: PathBuf,
    /// The largest block to measure
    #[arg(long, default_value_t = 1 << 20, value_parser = clap::value_parser!(u64).range(8..=1 << 30))]
    max_bytes: u64,
    /// The operations to measure, such as allreduce,bcast [default: all]
    #[arg(long, value_delimiter = ',', value_parser = operation)]
    only: Vec<Kind>,
    /// This process is one of the ranks that measure.
    #[arg(long, hide = true)]
    as_rank: bool,
}

fn operation(name: &str) -> Result<Kind, String> {
    let known = Kind::from_name(name).filter(|kind| KINDS.contains(kind));
    known.ok_or_else(|| format!("use one of {}", KINDS.map(Kind::name).join(", ")))
}

impl Tune {
    /// Runs the command, and gives its exit status.
    pub fn run(mut self, prefix: &Path) -> Result<u8> {
        if self.as_rank {
            return self.measure().map(|()| 0);
        }
        let transport = std::env::var("STRIATE_TRANSPORT").unwrap_or_default();
        ensure!(
            !transport.trim().eq_ignore_ascii_case("fabric"),
            "`striate tune` measures shared memory; unset STRIATE_TRANSPORT. Jobs tune themselves on the network"
        );
        // Finds out at once whether the results could be kept.
        self.save(&self.table()?)?;
        if self.ranks.is_empty() {
            self.ranks.push(std::thread::available_parallelism().map_or(2, |cores| cores.get().max(2) as u32));
        }
        for ranks in &self.ranks {
            let mut words: Vec<OsString> = vec!["-n".into(), ranks.to_string().into(), std::env::current_exe()?.into()];
            words.extend(std::env::args_os().skip(1).chain(["--as-rank".into()]));
            let Request::Run(options) = Request::parse(words)? else { unreachable!("the words name a program") };
            match striate_launch::run(&options, prefix)? {
                0 => {}
                status => return Ok(status),
            }
        }
        crate::print(format!("Wrote {:?}. Set {FILE_VARIABLE} to that path to use it.\n", self.output).as_bytes())
    }

    fn table(&self) -> Result<Table> {
        if std::fs::metadata(&self.output).map_or(true, |file| file.is_file() && file.len() == 0) {
            return Ok(Table::new(&machine()));
        }
        load(&self.output).map_err(|cause| anyhow!("cannot add to {:?}: {cause}; remove it or use -o", self.output))
    }

    /// Replaces the file in one step, so that neither a reader nor an interruption finds half of it.
    fn save(&self, table: &Table) -> Result<()> {
        let path = self.output.canonicalize().unwrap_or_else(|_| self.output.clone());
        let mut new = path.clone().into_os_string();
        new.push(format!(".{}.new", std::process::id()));
        let saved = std::fs::write(&new, table.to_string()).and_then(|()| std::fs::rename(&new, &path));
        saved.inspect_err(|_| drop(std::fs::remove_file(&new))).with_context(|| format!("cannot write {path:?}"))
    }

    fn measure(&self) -> Result<()> {
        striate_engine::init()?;
        let (world, mut table) = (Comm::world(), self.table()?);
        let kinds = if self.only.is_empty() { &KINDS[..] } else { &self.only };
        for (done, &kind) in kinds.iter().enumerate() {
            if world.rank() == 0 {
                let _ = writeln!(std::io::stderr(), "{} ranks: {kind} ({} of {})", world.size(), done + 1, kinds.len());
            }
            let largest = if kind == Kind::Barrier { 3 } else { self.max_bytes.ilog2() };
            for bytes in (3..=largest).map(|power| 1 << power) {
                for any_order in [false, true].into_iter().filter(|&any_order| kind.reduces() || !any_order) {
                    let probe = Probe::new(&world, kind, bytes, any_order)?;
                    if probe.algorithms().len() > 1 {
                        table.insert(probe.key(), probe.best()?);
                    }
                }
            }
            if world.rank() == 0 {
                self.save(&table)?;
            }
        }
        Ok(striate_engine::finalize()?)
    }
}
