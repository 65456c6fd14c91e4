//! An installed MPI library that Striate is measured beside, or Striate itself.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use xtask::rig::{INTERFACE, LOGIN, Rig};

/// An installed tree with `bin/mpiexec`, `include` and `lib`.
pub struct Peer {
    pub prefix: PathBuf,
    kind: Kind,
}

#[derive(Clone, Copy)]
enum Kind {
    Striate,
    OpenMpi,
    /// MPICH, or one of its relatives.
    Hydra,
}

impl Peer {
    pub fn at(prefix: &Path) -> Result<Self> {
        let has = |program| prefix.join("bin").join(program).exists();
        ensure!(has("mpiexec"), "{} has no bin/mpiexec", prefix.display());
        let kinds = [("striate", Kind::Striate), ("ompi_info", Kind::OpenMpi), ("hydra_pmi_proxy", Kind::Hydra)];
        let known = kinds.into_iter().find(|(program, _)| has(program));
        let (_, kind) = known.with_context(|| format!("{} is not Striate, Open MPI or an MPICH", prefix.display()))?;
        Ok(Self { prefix: prefix.canonicalize()?, kind })
    }

    /// Builds `benchmarks/NAME.c` with the one compiler for all, since a packaged `mpicc` may name another that is not
    /// installed.
    pub fn compile(&self, name: &str, libraries: &[&str], program: &Path) -> Result<()> {
        self.compile_file(&Self::benchmark(name), libraries, program)
    }

    pub fn benchmark(name: &str) -> PathBuf {
        xtask::workspace().join(format!("benchmarks/{name}.c"))
    }

    pub fn compile_file(&self, source: &Path, libraries: &[&str], program: &Path) -> Result<()> {
        let (mut cc, lib) = (Command::new("cc"), self.prefix.join("lib"));
        cc.args(["-O2", "-Wall", "-Wextra", "-Werror", "-isystem"]).arg(self.prefix.join("include"));
        cc.arg(source).arg("-o").arg(program).arg("-L").arg(&lib);
        crate::run(cc.args(["-Xlinker", "-rpath", "-Xlinker"]).arg(&lib).args(libraries).arg("-lm"))
    }

    /// The start of a command line for a job that stays in this host's shared memory, and is ended after `seconds`.
    pub fn mpiexec(&self, ranks: u32, seconds: u32) -> Command {
        let mut command = Command::new(self.prefix.join("bin/mpiexec"));
        command.env("MPIEXEC_TIMEOUT", seconds.to_string()).env("UCX_TLS", "sm,self");
        command.args(
            match self.kind {
                Kind::Striate => "",
                Kind::OpenMpi => "--allow-run-as-root --oversubscribe --mca pml ob1 --mca btl self,sm --mca osc ^ucx",
                Kind::Hydra => "-iface lo -hosts 127.0.0.1 -launcher fork",
            }
            .split_whitespace(),
        );
        command.args(["-n", &ranks.to_string()]);
        command
    }

    /// The start of a command line for a job with one rank on each of a rig's first two nodes, over TCP.
    pub fn mpiexec_across(&self, rig: &Rig) -> Command {
        let mut command = rig.command(LOGIN, self.prefix.join("bin/mpiexec"));
        command.env("MPIEXEC_TIMEOUT", "600").envs([("UCX_TLS", "tcp,self"), ("UCX_NET_DEVICES", INTERFACE)]);
        command.args(
            match self.kind {
                Kind::Striate | Kind::Hydra => "-iface eth0 -hosts",
                Kind::OpenMpi => {
                    "--allow-run-as-root --bind-to none --mca pml ob1 --mca btl self,tcp --mca osc ^ucx --host"
                }
            }
            .split_whitespace(),
        );
        command.args(["node1,node2", "-n", "2"]);
        command
    }
}
