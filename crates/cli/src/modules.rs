//! Finds or builds the Fortran module files for a compiler. Their format changes with its version.
//!
//! The installed tree has their source, and the files for the compiler that was there when it was installed. Those for
//! any other go to the user's cache, since the tree may be read-only.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

/// The file in the tree that says what its module files were built from.
const STAMP: &str = "lib/striate/modules.stamp";
/// The first gfortran whose descriptors `libmpifort` can read.
const WITH_DESCRIPTORS: u32 = 9;
/// The first gfortran that refuses two calls of one external procedure with buffers of different types.
const WITH_STRICT_CALLS: u32 = 10;

/// The modules for one compiler, which `F` invokes.
pub struct Modules<'a, F> {
    prefix: &'a Path,
    compiler: F,
    /// What the compiler says that it is.
    identity: String,
}

impl<'a, F: Fn() -> Command> Modules<'a, F> {
    /// Asks the compiler what it is.
    pub fn new(prefix: &'a Path, compiler: F) -> Result<Self> {
        let output = compiler().arg("--version").env("LC_ALL", "C").stdin(Stdio::null()).output()?;
        ensure!(output.status.success(), "--version failed: {}", String::from_utf8_lossy(&output.stderr).trim());
        Ok(Self { prefix, compiler, identity: String::from_utf8_lossy(&output.stdout).into() })
    }

    /// The options with which programs that include `mpif.h` compile, as they do with MPICH's wrapper.
    pub fn flags(&self) -> &'static [&'static str] {
        if gfortran_version(&self.identity) >= Some(WITH_STRICT_CALLS) { &["-fallow-argument-mismatch"] } else { &[] }
    }

    /// The folder with the module files, unless those beside `mpif.h` will do.
    pub fn folder(&self) -> Result<Option<PathBuf>> {
        let key = self.key()?;
        if self.is_installed(&key) {
            return Ok(None);
        }
        let variable = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let cache = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
        let advice = "set XDG_CACHE_HOME to a folder where the Fortran modules for this compiler can be kept";
        let cache = cache.context(advice)?.join("striate/modules");
        let folder = cache.join(key);
        if !folder.exists() {
            fs::create_dir_all(&cache).with_context(|| format!("cannot create {} ({advice})", cache.display()))?;
            // The jobs of a parallel make may all get here. The folder appears whole, from whichever is first.
            let moved = fs::rename(self.build(&cache)?.path(), &folder);
            if !folder.exists() {
                moved.with_context(|| format!("cannot create {}", folder.display()))?;
            }
        }
        Ok(Some(folder))
    }

    /// Puts the module files beside `mpif.h`, where a build that does not use the wrapper finds them.
    pub fn install(&self) -> Result<()> {
        let (key, include) = (self.key()?, self.prefix.join("include"));
        if !self.is_installed(&key) {
            let built = self.build(&include)?;
            for file in fs::read_dir(&built)? {
                let name = file?.file_name();
                fs::rename(built.path().join(&name), include.join(name))?;
            }
            fs::write(self.prefix.join(STAMP), key)?;
        }
        Ok(())
    }

    fn is_installed(&self, key: &str) -> bool {
        fs::read(self.prefix.join(STAMP)).is_ok_and(|stamp| stamp == key.as_bytes())
            && self.prefix.join("include/mpi.mod").exists()
    }

    fn source(&self) -> PathBuf {
        let dialect = if gfortran_version(&self.identity) >= Some(WITH_DESCRIPTORS) { "gfortran" } else { "portable" };
        self.prefix.join(format!("lib/striate/modules-{dialect}.f90"))
    }

    /// A name that changes with the compiler, the options in its command, and the source.
    fn key(&self) -> Result<String> {
        let source = fs::read(self.source()).with_context(|| format!("cannot read {}", self.source().display()))?;
        let mut hasher = DefaultHasher::new();
        (&self.identity, (self.compiler)().get_args().collect::<Vec<_>>(), source).hash(&mut hasher);
        Ok(format!("{:016x}", hasher.finish()))
    }

    /// A new folder in `parent`, with the module files and nothing else.
    fn build(&self, parent: &Path) -> Result<TempDir> {
        let folder = tempfile::tempdir_in(parent).with_context(|| format!("cannot write in {}", parent.display()))?;
        let output = (self.compiler)().arg("-c").arg(self.source()).current_dir(&folder).output()?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        let complaint = complaint.lines().take(20).collect::<Vec<_>>().join("\n");
        ensure!(output.status.success(), "the compiler cannot build {}:\n{complaint}", self.source().display());
        fs::remove_file(folder.path().join(self.source().with_extension("o").file_name().unwrap_or_default()))?;
        Ok(folder)
    }
}

/// The major version in a first line such as `GNU Fortran (Debian 12.2.0-14) 12.2.0`.
fn gfortran_version(identity: &str) -> Option<u32> {
    let (_, version) = identity.lines().next()?.strip_prefix("GNU Fortran (")?.split_once(") ")?;
    version.split('.').next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::gfortran_version;

    #[test]
    fn gfortran_is_known_by_the_version_behind_its_vendor() {
        assert_eq!(gfortran_version("GNU Fortran (Debian 12.2.0-14+deb12u1) 12.2.0\nCopyright (C) 2022"), Some(12));
        assert_eq!(gfortran_version("GNU Fortran (GCC) 8.5.0 20210514 (Red Hat 8.5.0-20)"), Some(8));
        assert_eq!(gfortran_version("Debian flang-new version 19.1.7 (3~deb12u1)"), None);
    }
}
