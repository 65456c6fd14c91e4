//! Runs cargo and the C compiler to make the binaries of an installed tree.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::{target_dir, workspace};

/// How to build.
pub struct Build {
    profile: String,
    /// A script that runs the C compiler on another C library than the host's.
    foreign_cc: Option<PathBuf>,
}

impl Build {
    /// In a cargo profile, for the host's C library.
    pub fn new(profile: &str) -> Self {
        Self { profile: profile.into(), foreign_cc: None }
    }

    /// The cargo profile.
    pub fn profile(&self) -> &str {
        &self.profile
    }

    /// For the C library under `sysroot`, so that the result runs wherever that release or a later one is installed.
    pub fn against(self, sysroot: &Path) -> Result<Self> {
        let root = sysroot.canonicalize().with_context(|| format!("cannot open {}", sysroot.display()))?;
        let folders = ["usr/lib64".into(), format!("usr/lib/{}-linux-gnu", std::env::consts::ARCH), "usr/lib".into()];
        let folder = folders.into_iter().find(|folder: &String| root.join(folder).join("crt1.o").exists());
        let folder = folder.with_context(|| format!("{} is no sysroot: it has no usr/lib64/crt1.o", root.display()))?;
        let root = root.to_str().context("the sysroot's path is not UTF-8")?.replace('\'', r"'\''");
        // The host's libgcc_s may name symbols that the sysroot lacks.
        let text = format!(
            "#!/bin/sh\nroot='{root}'\n\
             exec ${{CC:-cc}} --sysroot=\"$root\" -B\"$root/{folder}\" -L\"$root/{folder}\" \
             -Wl,--allow-shlib-undefined \"$@\"\n"
        );
        // Cargo links again only if the linker's name changes.
        let script = target_dir().join(format!("cc-{:x}", <sha2::Sha256 as sha2::Digest>::digest(&text)));
        fs::create_dir_all(target_dir())?;
        fs::write(&script, text)?;
        fs::set_permissions(&script, Permissions::from_mode(0o755))?;
        Ok(Self { foreign_cc: Some(script), ..self })
    }

    /// Builds shared libraries and dynamically linked programs side by side, and gives their paths. Each is a package and its file.
    pub(crate) fn dynamic<const N: usize>(&self, wanted: [(&str, &str); N]) -> Result<[PathBuf; N]> {
        let mut cargo = self.cargo("build");
        cargo.args(wanted.iter().flat_map(|&(package, _)| ["--package", package]));
        products(&mut cargo, wanted.map(|(_, file)| file))
    }

    /// Builds the command, and gives its path.
    ///
    /// It is linked statically where the C library allows. That takes a fifth off a short job, keeps an
    /// `LD_PRELOAD` that is meant for the ranks out of the launcher, and needs no sysroot.
    pub(crate) fn command(&self) -> Result<PathBuf> {
        let archive = Command::new("cc").arg("-print-file-name=libc.a").output();
        let is_static = archive.is_ok_and(|found| found.stdout.starts_with(b"/"));
        let mut cargo = self.cargo("rustc");
        cargo.args(["--package=striate-cli", "--bin=striate"]);
        if is_static {
            cargo.args(["--", "-Ctarget-feature=+crt-static"]);
            cargo.args(self.foreign_cc.iter().map(|_| "-Clinker=cc"));
        }
        products(&mut cargo, ["striate"]).map(|[command]| command)
    }

    fn cargo(&self, task: &str) -> Command {
        let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
        cargo.current_dir(workspace()).stderr(Stdio::inherit());
        cargo.args([task, "--profile", &self.profile, "--message-format=json-render-diagnostics"]);
        if let Some(linker) = &self.foreign_cc {
            cargo.arg("--config").arg(format!("target.'cfg(unix)'.linker={}", Value::from(linker.to_string_lossy())));
        }
        cargo
    }

    /// Compiles a C file of the workspace, with the compiler of `CC`.
    fn compile(&self, source: &str, flags: impl FnOnce(&mut Command) -> &mut Command, output: &Path) -> Result<()> {
        let compiler = std::env::var("CC").unwrap_or_default();
        let mut words = compiler.split_whitespace();
        let program = words.next().unwrap_or("cc");
        let mut command = Command::new(self.foreign_cc.as_deref().unwrap_or(Path::new(program)));
        command.args(words.filter(|_| self.foreign_cc.is_none()));
        command.args(["-Wall", "-Wextra", "-Werror", "-s", "-o"]).arg(output).arg(workspace().join(source));
        let status = flags(&mut command)
            .status()
            .with_context(|| format!("cannot run the C compiler {program:?}; install one, or name it in CC"))?;
        ensure!(status.success(), "{program} could not build {}", output.display());
        Ok(())
    }

    /// Compiles the loader's audit library. It links nothing, since each library in it would load twice in every rank.
    pub(crate) fn redirector(&self, output: &Path) -> Result<()> {
        const FLAGS: &str = "-Os -shared -fPIC -nostdlib -ffreestanding -fno-stack-protector \
                             -fno-asynchronous-unwind-tables -Wl,-z,defs -Wl,-z,noseparate-code -Wl,-z,norelro";
        self.compile("crates/launch/audit/redirect.c", |cc| cc.args(FLAGS.split_whitespace()), output)
    }

    /// Compiles the program of `striate bench` for its place in the tree at `prefix`.
    pub(crate) fn benchmark(&self, prefix: &Path, output: &Path) -> Result<()> {
        let (include, library) = (prefix.join("include"), prefix.join("lib/libmpi.so.12"));
        let flags = ["-O3", "-Wl,-rpath,$ORIGIN/..", "-I"];
        self.compile("benchmarks/bench.c", |cc| cc.args(flags).arg(include).arg(library), output)
    }
}

/// Runs a build, and finds the files of these names among what it made.
fn products<const N: usize>(cargo: &mut Command, names: [&str; N]) -> Result<[PathBuf; N]> {
    let output = cargo.output().context("cannot run cargo")?;
    ensure!(output.status.success(), "cargo could not build {}", names.join(" and "));
    let built: Vec<_> = (String::from_utf8_lossy(&output.stdout).lines())
        .filter_map(|line| serde_json::from_str::<Value>(line).ok()?["filenames"].as_array().cloned())
        .flatten()
        .filter_map(|file| file.as_str().map(PathBuf::from))
        .collect();
    let found = names.map(|name| built.iter().find(|file| file.ends_with(name)).cloned());
    ensure!(found.iter().all(Option::is_some), "cargo did not name all of {}", names.join(" and "));
    Ok(found.map(Option::unwrap_or_default))
}
