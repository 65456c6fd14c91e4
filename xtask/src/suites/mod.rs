//! Runs other projects' test suites against an installed Striate, and prints the counts.

mod abi;
mod applications;
mod benchmarks;
mod clusters;
mod fetch;
mod fortran;
mod instructions;
mod kills;
mod mpi4py;
mod mpich;
mod report;
mod shmem4py;
mod slurm;
mod soak;
mod wheel;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};

use report::{Excuses, Outcome, Report};

/// One suite, or a part that can run alone.
#[derive(Clone, Copy)]
pub enum Suite {
    /// A folder of MPICH's test suite.
    Mpich(&'static str),
    /// mpi4py's tests, on so many ranks.
    Mpi4py(u32),
    /// mpi4py's tests, built for the standard ABI.
    Mpi4pyAbi,
    /// shmem4py's tests, on so many ranks, and with this value of `STRIATE_TRANSPORT`.
    Shmem4py(u32, &'static str),
    /// ScaLAPACK's testers, on so many ranks.
    Scalapack(u32),
    /// A Fortran program that restarts from a parallel HDF5 file.
    Restart,
    /// Fortran programs that were built for MPICH.
    PrebuiltFortran,
    /// Both ABIs, beside MPICH's.
    Abi,
    /// The wheel, in a new environment.
    Wheel,
    /// The Intel MPI Benchmarks.
    Imb,
    /// NetPIPE's integrity check.
    Netpipe,
    /// A program on parallel HDF5.
    H5py,
    /// A program on PETSc.
    Petsc,
    /// One job on so many hosts, with so many ranks on each.
    ManyHosts(u32, usize),
    /// Jobs under MPICH's launcher.
    Hydra,
    /// Jobs under Open MPI's launcher.
    OpenMpi,
    /// So many jobs whose ranks are killed, on one host or across several.
    Kills(u32, bool),
    /// Jobs under Slurm.
    Slurm,
    /// The instructions of a small message.
    Instructions,
    /// Mixed traffic for a long time.
    Soak,
}

impl Suite {
    /// The suites that `names` stand for; all of them if there is no name.
    pub fn select(names: &[String]) -> Result<Vec<Self>> {
        let mpich = mpich::FOLDERS.iter().chain(mpich::FORTRAN_FOLDERS).map(|folder| Self::Mpich(folder));
        let all: Vec<Self> = mpich
            .chain([2, 4, 8].map(Self::Scalapack))
            .chain([Self::Restart, Self::PrebuiltFortran])
            .chain([1, 2, 3, 5].map(Self::Mpi4py))
            .chain(["auto", "fabric"].into_iter().flat_map(|way| [1, 2, 4].map(|ranks| Self::Shmem4py(ranks, way))))
            .chain([Self::Mpi4pyAbi, Self::Abi, Self::Wheel, Self::Imb, Self::Netpipe, Self::H5py, Self::Petsc])
            .chain([Self::Kills(900, false), Self::Kills(100, true)])
            .chain([Self::ManyHosts(5, 2), Self::ManyHosts(16, 16), Self::Hydra, Self::OpenMpi, Self::Slurm])
            .chain([Self::Instructions, Self::Soak])
            .collect();
        if names.is_empty() {
            return Ok(all);
        }
        let mut chosen = Vec::new();
        for name in names {
            let before = chosen.len();
            chosen.extend(all.iter().filter(|suite| !name.is_empty() && Path::new(&suite.name()).starts_with(name)));
            if chosen.len() == before {
                let known: Vec<String> = all.iter().map(|suite| suite.name()).collect();
                bail!("there is no suite {name:?}; there are: {}", known.join(", "));
            }
        }
        Ok(chosen)
    }

    fn name(self) -> String {
        match self {
            Self::Mpich(folder) => format!("mpich/{folder}"),
            Self::Mpi4py(ranks) => format!("mpi4py/{ranks}"),
            Self::Mpi4pyAbi => "mpi4py/abi".into(),
            Self::Shmem4py(ranks, transport) => format!("shmem4py/{transport}/{ranks}"),
            Self::Scalapack(ranks) => format!("scalapack/{ranks}"),
            Self::Restart => "restart".into(),
            Self::PrebuiltFortran => "prebuilt-fortran".into(),
            Self::Abi => "abi".into(),
            Self::Wheel => "wheel".into(),
            Self::Imb => "imb".into(),
            Self::Netpipe => "netpipe".into(),
            Self::H5py => "h5py".into(),
            Self::Petsc => "petsc".into(),
            Self::ManyHosts(hosts, each) => format!("many-hosts/{}", hosts as usize * each),
            Self::Hydra => "launchers/hydra".into(),
            Self::OpenMpi => "launchers/open-mpi".into(),
            Self::Kills(_, across) => format!("kills/{}", if across { "hosts" } else { "one-host" }),
            Self::Slurm => "slurm".into(),
            Self::Instructions => "instructions".into(),
            Self::Soak => "soak".into(),
        }
    }

    fn run(self, site: &Site) -> Result<Vec<Outcome>> {
        match self {
            Self::Mpich(folder) => mpich::run(site, folder),
            Self::Mpi4py(ranks) => mpi4py::run(site, ranks, false),
            Self::Mpi4pyAbi => mpi4py::run(site, 2, true),
            Self::Shmem4py(ranks, transport) => shmem4py::run(site, ranks, transport),
            Self::Scalapack(ranks) => fortran::scalapack(site, ranks),
            Self::Restart => fortran::restart(site),
            Self::PrebuiltFortran => fortran::prebuilt(site),
            Self::Abi => abi::run(site),
            Self::Wheel => wheel::run(site),
            Self::Imb => benchmarks::imb(site),
            Self::Netpipe => benchmarks::netpipe(site),
            Self::H5py => applications::h5py(site),
            Self::Petsc => applications::petsc(site),
            Self::ManyHosts(hosts, each) => clusters::many_hosts(site, hosts, each),
            Self::Hydra => clusters::hydra(site),
            Self::OpenMpi => clusters::open_mpi(site),
            Self::Kills(runs, across) => kills::run(site, runs, across),
            Self::Slurm => slurm::run(site),
            Self::Instructions => instructions::run(site),
            Self::Soak => soak::run(site),
        }
    }
}

/// Runs `suites` against the tree at `prefix`, and fails if a test fails without an excuse.
pub fn run(suites: &[Suite], prefix: &Path) -> Result<()> {
    let excuses = Excuses::parse(include_str!("excuses.txt"))?;
    let site = Site::open(prefix)?;
    let mut failed = Vec::new();
    for suite in suites {
        let (name, start) = (suite.name(), Instant::now());
        let passed = match suite.run(&site) {
            Ok(outcomes) => {
                let report = Report::new(&name, &outcomes, &excuses);
                println!("{report}, in {} s", start.elapsed().as_secs());
                report.passed()
            }
            Err(error) => {
                println!("{name}: could not run: {error:#}");
                false
            }
        };
        if !passed {
            failed.push(name);
        }
    }
    ensure!(failed.is_empty(), "failed: {}; the logs are under {}", failed.join(", "), site.cache.display());
    Ok(())
}

/// The Striate under test, and the folder where suites are kept between runs.
struct Site {
    prefix: PathBuf,
    cache: PathBuf,
    _lock: File,
}

impl Site {
    fn open(prefix: &Path) -> Result<Self> {
        ensure!(
            prefix.join("bin/mpiexec").exists(),
            "{} has no bin/mpiexec; `cargo xtask install` makes such a tree",
            prefix.display()
        );
        let variable = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let cache = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
        let cache = cache.context("set HOME or XDG_CACHE_HOME to say where suites may be kept")?.join("striate-suites");
        fs::create_dir_all(&cache).with_context(|| format!("cannot create {}", cache.display()))?;
        let lock = File::create(cache.join("lock"))?;
        lock.try_lock().with_context(|| format!("another run is using {}", cache.display()))?;
        Ok(Self { prefix: prefix.canonicalize()?, cache, _lock: lock })
    }

    /// The cache's folder `name`, which `fill` fills unless it has succeeded there before.
    fn cached(&self, name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
        let folder = self.cache.join(name);
        if !folder.join("ready").exists() {
            eprintln!("Setting up {}", folder.display());
            fill(&self.scratch(name)?)?;
            fs::write(folder.join("ready"), "")?;
        }
        Ok(folder)
    }

    /// The cache's folder `name`, emptied.
    fn scratch(&self, name: &str) -> Result<PathBuf> {
        let folder = self.cache.join(name);
        if folder.exists() {
            fs::remove_dir_all(&folder).with_context(|| format!("cannot empty {}", folder.display()))?;
        }
        fs::create_dir_all(&folder)?;
        Ok(folder)
    }

    /// The start of a command line for a job that is ended after `seconds`.
    fn mpiexec(&self, ranks: u32, seconds: u32) -> Command {
        let mut command = Command::new(self.prefix.join("bin/mpiexec"));
        command.args(["-n", &ranks.to_string()]).env("MPIEXEC_TIMEOUT", seconds.to_string());
        command
    }

    /// Fails unless `job` loads the library under test and no other MPI: most suites come linked to another one.
    fn check_library(&self, job: &mut Command) -> Result<()> {
        let traces = self.scratch("loader")?;
        job.env("LD_DEBUG", "libs").env("LD_DEBUG_OUTPUT", traces.join("trace")).output()?;
        let mut found = false;
        for trace in fs::read_dir(&traces)? {
            for line in String::from_utf8_lossy(&fs::read(trace?.path())?).lines() {
                let Some((_, library)) = line.split_once("calling init: ") else { continue };
                if library.contains("/libmpi.so")
                    || library.contains("/libmpi_abi.so")
                    || library.contains("/libmpich.so")
                {
                    let ours = Path::new(library).canonicalize()?.starts_with(&self.prefix);
                    ensure!(ours, "{job:?} loads {library}, which is not under {}", self.prefix.display());
                    found = true;
                }
            }
        }
        ensure!(found, "{job:?} loads no MPI library");
        Ok(())
    }
}

/// Runs `command` to its end: whether it succeeded, and what it printed, with a last line on how it failed.
fn capture(command: &mut Command) -> Result<(bool, String)> {
    let output = command.output().with_context(|| format!("cannot run {:?}", command.get_program()))?;
    let mut text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    if !output.status.success() {
        text += &format!("\n({})", output.status);
    }
    Ok((output.status.success(), text))
}

/// Runs a step of a suite's preparation, silently unless it fails.
fn step(command: &mut Command) -> Result<()> {
    let (succeeded, text) = capture(command)?;
    ensure!(succeeded, "{command:?} failed:\n{}", report::tail(&text, 20));
    Ok(())
}
