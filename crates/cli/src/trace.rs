//! `striate trace`: records a job, or takes a folder that one was recorded in, and reports on it.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::{SignalsInfo, exfiltrator::WithRawSiginfo};
use striate_profile::{Profile, holds_traces};
use striate_trace::{FOLDER_VARIABLE, LIMIT_VARIABLE, parse_limit};

use crate::child;

/// The file for Perfetto is ten times as large as the trace, so beyond this it is written only on request.
const MOST_CALLS_EXPORTED: u64 = 1_000_000;

/// The options.
#[derive(clap::Args)]
#[command(
    override_usage = "striate trace [OPTIONS] [MPIEXEC'S OPTIONS] PROGRAM [ARGUMENTS]\n       striate trace [OPTIONS] FOLDER"
)]
pub struct Trace {
    /// The folder to record and report in [default: the FOLDER given, or a new striate-trace-N]
    #[arg(short, long, value_name = "FOLDER")]
    output: Option<PathBuf>,
    /// The most that a rank records, after which it goes on unrecorded [default: 256M]
    #[arg(long, env = LIMIT_VARIABLE, value_name = "SIZE", value_parser = parse_limit)]
    limit: Option<u64>,
    /// How many lines of each table to print
    #[arg(long, default_value_t = 15, value_name = "N")]
    top: usize,
    /// Export to Perfetto even if there are more than a million calls
    #[arg(long)]
    perfetto: bool,
    /// What mpiexec takes, or a folder that holds a trace
    #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true, value_name = "JOB")]
    words: Vec<OsString>,
}

impl Trace {
    /// Runs the command, and gives its exit status: the job's, unless that succeeded and the report did not.
    pub fn run(self) -> Result<u8> {
        if let [folder] = &self.words[..]
            && Path::new(folder).is_dir()
        {
            let folder = Path::new(folder);
            return self.report(folder, self.output.as_deref().unwrap_or(folder), &mut io::stdout()).map(|()| 0);
        }
        child::check(&self.words)?;
        let (folder, is_new) = self.prepare()?;
        let status = self.record(&folder)?;
        let reported = if holds_traces(&folder) {
            // Standard output is the program's.
            self.report(&folder, &folder, &mut io::stderr())
        } else {
            is_new.then(|| fs::remove_dir(&folder));
            Err(anyhow::anyhow!("nothing was recorded, since no rank started Striate's library"))
        };
        match reported {
            Err(error) if status != 0 => drop(writeln!(io::stderr(), "striate: {error:#}")),
            reported => reported?,
        }
        Ok(status)
    }

    /// The folder to record in, and whether it has just been made.
    fn prepare(&self) -> Result<(PathBuf, bool)> {
        if let Some(folder) = &self.output {
            ensure!(!holds_traces(folder), "{folder:?} holds a trace already; remove it, or name another folder");
            let is_new = !folder.exists();
            fs::create_dir_all(folder).with_context(|| format!("cannot make the folder {folder:?}"))?;
            tempfile::tempfile_in(folder).with_context(|| format!("cannot write in {folder:?}"))?;
            return Ok((folder.clone(), is_new));
        }
        let mut names = (1u64..).map(|number| PathBuf::from(format!("striate-trace-{number}")));
        loop {
            let folder = names.next().expect("the numbers do not end");
            match fs::create_dir(&folder) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                made => return made.map(|()| (folder, true)).context("cannot make a folder here; name one with -o"),
            }
        }
    }

    /// Runs the job, and outlives whatever signal ends it.
    fn record(&self, folder: &Path) -> Result<u8> {
        let mut words = vec!["-genv".into(), FOLDER_VARIABLE.into(), std::path::absolute(folder)?.into()];
        words.extend(
            self.limit.into_iter().flat_map(|bytes| ["-genv", LIMIT_VARIABLE, &bytes.to_string()].map(OsString::from)),
        );
        let passed_on =
            [SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2].into_iter().chain(heeds_hangup().then_some(SIGHUP));
        let mut signals = SignalsInfo::<WithRawSiginfo>::new(passed_on.chain([SIGCHLD]))?;
        let mut launcher =
            child::launcher(words.into_iter().chain(self.words.clone()))?.spawn().context("cannot start the job")?;
        let status = loop {
            if let Some(status) = launcher.try_wait()? {
                break status;
            }
            // What the terminal sends has reached the launcher too.
            let from_processes = signals.wait().filter(|signal| signal.si_code <= 0);
            for signal in from_processes.filter_map(|signal| Signal::from_named_raw(signal.si_signo)) {
                kill_process(Pid::from_child(&launcher), signal)?;
            }
        };
        for signal in [SIGINT, SIGTERM, SIGQUIT] {
            signal_hook::flag::register_conditional_default(signal, std::sync::Arc::new(true.into()))?;
        }
        Ok(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
    }

    fn report(&self, folder: &Path, output: &Path, out: &mut impl Write) -> Result<()> {
        let profile = Profile::read(folder)?;
        // The files are worth having even if nobody reads the text.
        let mut say = |text: &str| drop(out.write_all(text.as_bytes()));
        say(&profile.text(self.top));
        let [page, export] = ["profile.html", "perfetto.json"].map(|name| output.join(name));
        fs::create_dir_all(output).with_context(|| format!("cannot make the folder {output:?}"))?;
        replace(&page, |file| file.write_all(profile.page().as_bytes()))?;
        say(&format!("\nFor a browser:        {}\n", page.display()));
        if self.perfetto || profile.calls() <= MOST_CALLS_EXPORTED {
            replace(&export, |file| profile.write_perfetto(file))?;
            say(&format!("For ui.perfetto.dev:  {}\n", export.display()));
        } else {
            say(&format!(
                "For ui.perfetto.dev:  `striate trace --perfetto {folder:?}` exports the {} calls\n",
                profile.calls()
            ));
        }
        Ok(())
    }
}

/// Under `nohup` the signal is ignored, and a handler here would keep the launcher from inheriting that.
fn heeds_hangup() -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    ignored.is_none_or(|ignored| ignored & 1 << (SIGHUP - 1) == 0)
}

/// Writes a file whole or not at all.
fn replace(path: &Path, write: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) -> Result<()> {
    let new = path.with_extension(format!("{}.new", std::process::id()));
    let written =
        File::create(&new).map(BufWriter::new).and_then(|mut file| write(&mut file).and_then(|()| file.flush()));
    let renamed = written.and_then(|()| fs::rename(&new, path)).inspect_err(|_| drop(fs::remove_file(&new)));
    renamed.with_context(|| format!("cannot write {path:?}; -o names another folder"))
}
