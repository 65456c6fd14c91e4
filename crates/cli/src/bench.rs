//! `striate bench`: runs the installed benchmark as a job.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use clap::ValueEnum;
use striate_launch::Request;

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    /// Latency and bandwidth between the first rank and the last
    Messages,
    /// Scattered data from real codes, beside hand-written loops
    Shapes,
    /// Barrier, broadcast, allreduce, allgather and alltoall on all ranks
    Collectives,
}

#[derive(clap::Args)]
pub struct Bench {
    /// What to measure [default: all]
    #[arg(value_enum)]
    parts: Vec<Part>,
    /// How many ranks to start
    #[arg(short = 'n', long, default_value_t = 2, value_parser = clap::value_parser!(u32).range(2..))]
    ranks: u32,
    /// How long each trial lasts; longer ones are steadier
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(0..=10_000))]
    milliseconds: u32,
    /// Options of mpiexec, such as -hosts a,b
    #[arg(last = true)]
    options: Vec<OsString>,
}

impl Bench {
    /// Runs the command, and gives its exit status.
    pub fn run(self, prefix: &Path) -> Result<u8> {
        let program = prefix.join("lib/striate/bench");
        ensure!(program.exists(), "{} is missing; `cargo xtask install` and the wheel have it", program.display());
        let mut words = [vec!["-n".into(), self.ranks.to_string().into()], self.options].concat();
        words.extend([program.into(), "--milliseconds".into(), self.milliseconds.to_string().into()]);
        words.extend(self.parts.iter().filter_map(Part::to_possible_value).map(|part| part.get_name().into()));
        let Request::Run(options) = Request::parse_for_site(words)? else { bail!("those options start no job") };
        Ok(striate_launch::run(&options, prefix)?)
    }
}
