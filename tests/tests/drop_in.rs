//! Programs that were linked to another MPI library, started by `mpiexec`.

use std::path::PathBuf;
use std::process::Command;

use striate_tests::{C_FLAGS, Run, command, mpiexec, prefix, source};
use tempfile::TempDir;

/// A folder with a stand-in for another library.
struct Elsewhere {
    folder: TempDir,
    library: PathBuf,
}

impl Elsewhere {
    fn new(soname: &str) -> Elsewhere {
        let folder = tempfile::tempdir().unwrap();
        let elsewhere = Elsewhere { library: folder.path().join(soname), folder };
        elsewhere.build(soname, &["-DOTHER_LIBRARY", "-shared", "-fPIC", &format!("-Wl,-soname,{soname}")]);
        elsewhere
    }

    fn build(&self, name: &str, flags: &[&str]) -> PathBuf {
        let output = self.folder.path().join(name);
        let mut cc = command("cc");
        cc.args(C_FLAGS).arg("-I").arg(prefix().join("include")).arg(source("drop_in")).args(flags);
        cc.arg("-o").arg(&output).run().success();
        output
    }

    /// A program that finds the library by an RPATH, which `LD_LIBRARY_PATH` cannot override.
    fn program(&self, flags: &[&str]) -> PathBuf {
        let rpath = format!("-Wl,--disable-new-dtags,-z,now,-rpath,{}", self.folder.path().display());
        self.build("program", &[flags, &[self.library.to_str().unwrap(), &rpath]].concat())
    }
}

#[track_caller]
fn assert_uses_striate(job: &mut Command) {
    let version = job.run().success();
    assert!(version.contains("Striate") && !version.contains("other library"), "{version}");
}

#[test]
fn a_program_linked_to_mpich_uses_striate() {
    for soname in ["libmpi.so.12", "libmpich.so.12"] {
        let elsewhere = Elsewhere::new(soname);
        let program = elsewhere.program(&[]);
        assert_eq!(mpiexec(1).arg("--no-redirect").arg(&program).run().success(), "the other library\n");
        assert_uses_striate(mpiexec(2).arg(&program));
        assert_uses_striate(mpiexec(1).args(["-launcher", "fork", "-host", "other"]).arg(&program));
        assert_uses_striate(mpiexec(2).args(["sh", "-c", r#"LD_LIBRARY_PATH="${0%/*}" "$0"; exit"#]).arg(&program));
    }
}

#[test]
fn a_program_that_opens_mpich_by_its_path_uses_striate() {
    let elsewhere = Elsewhere::new("libmpi.so.12");
    let program = elsewhere.build("program", &["-DOPENS", "-ldl"]);
    assert_eq!(command(&program).arg(&elsewhere.library).run().success(), "the other library\n");
    assert_uses_striate(mpiexec(2).arg(&program).arg(&elsewhere.library));
}

#[test]
fn libraries_with_like_names_are_left_alone() {
    for soname in ["libmpi.so.120", "libmpi_extra.so.12", "libmpi.so.400"] {
        let elsewhere = Elsewhere::new(soname);
        assert_eq!(mpiexec(1).arg(elsewhere.program(&[])).run().success(), "the other library\n");
    }
}

#[test]
fn a_preloaded_profiler_sees_the_calls_first() {
    let elsewhere = Elsewhere::new("libmpi.so.12");
    let profiler = elsewhere.build("profiler.so", &["-DPROFILER", "-shared", "-fPIC"]);
    let version = mpiexec(1).args(["-genv", "LD_PRELOAD"]).arg(profiler).arg(elsewhere.program(&[])).run().success();
    assert!(version.starts_with("profiled ") && version.contains("Striate"), "{version}");
}

#[test]
fn a_library_with_much_static_tls_loads_and_starts_once() {
    let elsewhere = Elsewhere::new("libmpi.so.12");
    let allocator = elsewhere.build("allocator.so", &["-DALLOCATOR", "-shared", "-fPIC"]);
    let program = elsewhere.program(&["-Wl,--no-as-needed", allocator.to_str().unwrap()]);
    let version = mpiexec(1).arg(program).env("GLIBC_TUNABLES", "glibc.malloc.arena_max=2").run().success();
    assert!(version.starts_with("allocator Striate"), "{version}");
}

#[test]
fn a_program_without_an_rpath_is_redirected_without_the_audit_library() {
    for soname in ["libmpi.so.12", "libmpich.so.12"] {
        let elsewhere = Elsewhere::new(soname);
        let runpath = format!("-Wl,--enable-new-dtags,-rpath,{}", elsewhere.folder.path().display());
        let program = elsewhere.build("program", &[elsewhere.library.to_str().unwrap(), &runpath]);
        assert_uses_striate(mpiexec(2).arg(&program).env("LD_LIBRARY_PATH", elsewhere.folder.path()));
        let loaded = mpiexec(1).args(["-genv", "LD_DEBUG", "files"]).arg(&program).run().stderr;
        assert!(loaded.contains(soname) && !loaded.contains("redirect.so"), "{loaded}");
    }
}

#[test]
fn address_sanitizer_builds_run() {
    let elsewhere = Elsewhere::new("libmpi.so.12");
    assert_uses_striate(mpiexec(2).arg(elsewhere.program(&["-fsanitize=address"])));
}

#[test]
fn a_program_linked_to_open_mpi_gets_one_message() {
    let elsewhere = Elsewhere::new("libmpi.so.40");
    let program = elsewhere.program(&[]);
    for wrapper in [&[][..], &["sh", "-c", r#""$0"; true"#]] {
        let outcome = mpiexec(4).args(wrapper).arg(&program).run().failure(1, &["linked to Open MPI"]);
        assert_eq!((outcome.stdout.as_str(), outcome.stderr.lines().count()), ("", 1));
    }
}

#[test]
fn a_tree_at_a_path_that_the_loader_cannot_list_still_redirects() {
    let elsewhere = Elsewhere::new("libmpi.so.12");
    let moved = elsewhere.folder.path().join("a:b");
    command("cp").arg("-a").arg(prefix()).arg(&moved).run().success();
    assert_uses_striate(command(moved.join("bin/mpiexec")).arg(elsewhere.program(&[])));
}
