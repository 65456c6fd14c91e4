//! `striate debug`: starts a job with each rank held for its debugger, or attaches to one that runs.

use std::ffi::OsString;
use std::fs::File;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use striate_debug::{Gate, Ranks, Settings};
use striate_launch::Request;

use crate::child;

/// The options.
#[derive(clap::Args)]
#[command(after_help = striate_debug::HELP)]
#[command(
    override_usage = "striate debug [OPTIONS] [MPIEXEC'S OPTIONS] PROGRAM [ARGUMENTS]\n       striate debug [OPTIONS] --attach PID"
)]
pub struct Debug {
    /// Attach to the running job of this launcher
    #[arg(long, value_name = "PID", conflicts_with_all = ["words", "input"])]
    attach: Option<i32>,
    /// Debug only these ranks, such as 0-3,8; the others run freely
    #[arg(long, value_name = "SET")]
    ranks: Option<Ranks>,
    /// A file for the job's standard input [default: none]
    #[arg(long, value_name = "FILE")]
    input: Option<PathBuf>,
    /// After one rank has stopped, how long to wait for the next before the prompt returns
    #[arg(long, value_name = "SECONDS", default_value = "2", value_parser = striate_debug::seconds)]
    patience: Duration,
    /// The debugger
    #[arg(long, value_name = "PROGRAM", default_value = "gdb")]
    gdb: OsString,
    /// What mpiexec takes
    #[arg(required_unless_present = "attach", trailing_var_arg = true, allow_hyphen_values = true, value_name = "JOB")]
    words: Vec<OsString>,
}

impl Debug {
    /// Runs the command, and gives its exit status.
    pub fn run(self) -> Result<u8> {
        let settings = Settings { gdb: self.gdb, only: self.ranks, patience: self.patience };
        if let Some(launcher) = self.attach {
            return striate_debug::attach(&settings, launcher);
        }
        child::check(&self.words)?;
        let input =
            self.input.map(|path| File::open(&path).with_context(|| format!("cannot read {path:?}"))).transpose()?;
        let gate = Gate::new()?;
        let wrapper = [std::env::current_exe()?.into(), "hold".into(), gate.name().into()];
        // The library would end a job that is deadlocked, and the user wants to look at it.
        let mut launcher =
            child::launcher(["--no-hang-report".into()].into_iter().chain(wrapped(&self.words, &wrapper)?))?;
        striate_debug::launch(&settings, gate, launcher.stdin(input.map_or(Stdio::null(), Stdio::from)))
    }
}

/// Puts `wrapper` before each program among `mpiexec`'s arguments.
fn wrapped(words: &[OsString], wrapper: &[OsString]) -> Result<Vec<OsString>> {
    // Only the launcher knows which options take values. Where it would take `--help` for an option, a program may begin.
    let is_between_options =
        |at| matches!(Request::parse([&words[..at], &["--help".into()]].concat()), Ok(Request::Help));
    let (mut all, mut in_program) = (Vec::new(), false);
    for (at, word) in words.iter().enumerate() {
        let option = word.to_str().and_then(|word| word.strip_prefix('-')).map(|name| name.trim_start_matches('-'));
        if in_program {
            in_program = word != ":";
        } else if is_between_options(at) {
            let name = option.map(|option| option.split('=').next().unwrap_or(option));
            ensure!(
                !matches!(name, Some("configfile" | "app" | "path")),
                "{word:?} cannot be used here; name each program by its path"
            );
            in_program = word == "--" || !word.as_encoded_bytes().starts_with(b"-");
            all.extend(in_program.then_some(wrapper).into_iter().flatten().cloned());
            if word == "--" {
                continue;
            }
        }
        all.push(word.clone());
    }
    Ok(all)
}

/// In a new rank: the wrapper, with the gate's name and the program's command line.
pub fn hold(words: &[OsString]) -> Result<u8> {
    let [gate, program, arguments @ ..] = words else { bail!("only `striate debug` runs this command") };
    match striate_debug::hold(gate, program, arguments)? {}
}
