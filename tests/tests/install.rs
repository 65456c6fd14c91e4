//! The installed tree: its compiler wrappers, its pkg-config files, and that it works wherever it is moved.

use std::fs;
use std::path::{Path, PathBuf};

use striate_tests::{C_FLAGS, Run, command, mpiexec, prefix, source, tool};
use tempfile::TempDir;

/// A copy of the tree in a folder called `name`.
fn moved(name: &str) -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let tree = folder.path().canonicalize().unwrap().join(name);
    command("cp").arg("-a").arg(prefix()).arg(&tree).run().success();
    (folder, tree)
}

/// The program finds the tree's library with no launcher and no variable, and runs as a job.
#[track_caller]
fn assert_runs_from(tree: &Path, program: &Path) {
    let loaded = command(program).env("LD_TRACE_LOADED_OBJECTS", "1").run().success();
    assert!(loaded.contains(&format!("libmpi.so.12 => {}/lib", tree.display())), "{loaded}");
    let output = command(tree.join("bin/mpiexec")).args(["-n", "2"]).arg(program).arg("counts").run().success();
    assert_eq!(output, "2 ranks\n");
}

#[test]
fn a_moved_tree_compiles_links_and_runs() {
    let (folder, tree) = moved("it's here, \"now\"");
    let mpicc = || {
        let mut mpicc = command(tree.join("bin/mpicc"));
        mpicc.current_dir(&folder);
        mpicc
    };
    mpicc().args(C_FLAGS).arg("-c").arg(source("ranks")).run().success();
    mpicc().args(["ranks.o", "-o", "direct"]).run().success();
    assert_runs_from(&tree, &folder.path().join("direct"));

    let shown = mpicc().args(["-show", "ranks.o", "-o", "from $show"]).run().success();
    command("sh").current_dir(&folder).args(["-c", &shown]).run().success();
    assert_runs_from(&tree, &folder.path().join("from $show"));
}

#[test]
fn the_wrappers_show_the_compiler_that_they_would_run() {
    let shown = |name, flags: &[&str]| {
        tool(name).envs([("MPICH_CC", "ccache  my-cc"), ("MPICH_CXX", "my-c++")]).args(flags).run().success()
    };
    for (name, flags, start, links) in [
        ("mpicc", &["-show"][..], "ccache my-cc -I", true),
        ("mpicc", &["-show", "-c", "a.c"], "ccache my-cc -I", false),
        ("mpicc", &["-compile-info"], "ccache my-cc -I", false),
        ("mpicc", &["-cc=other", "-link_info"], "other -I", true),
        ("mpicxx", &["-show"], "my-c++ -I", true),
        ("mpicc", &["--showme:link"], "-L", true),
    ] {
        let line = shown(name, flags);
        assert!(line.starts_with(start) && line.contains("-lmpi") == links, "{name} {flags:?}: {line}");
    }
    tool("mpicc").arg("-v").run().success();
}

#[test]
fn a_wrong_compiler_is_named() {
    tool("mpicc").env("MPICH_CC", "absent-cc").arg("a.c").run().failure(1, &["absent-cc", "MPICH_CC"]);
    tool("mpicc").env("MPICH_CC", prefix().join("bin/mpicc")).arg("a.c").run().failure(1, &["names this wrapper"]);
}

#[test]
fn mpicxx_builds_cxx() {
    let folder = tempfile::tempdir().unwrap();
    let text = "#include <mpi.h>\n#include <iostream>\n\
        int main() { int n; MPI_Init(0, 0); MPI_Comm_size(MPI_COMM_WORLD, &n); std::cout << n << '\\n'; MPI_Finalize(); }\n";
    fs::write(folder.path().join("a.cc"), text).unwrap();
    tool("mpicxx").current_dir(&folder).args(C_FLAGS).arg("a.cc").run().success();
    assert_eq!(mpiexec(2).arg(folder.path().join("a.out")).run().success(), "2\n2\n");
}

#[test]
fn pkg_config_describes_a_moved_tree() {
    let (folder, tree) = moved("moved");
    let mut build = command("sh");
    build.args(["-c", r#"cc "$0" $(pkg-config --cflags --libs mpich)"#]).arg(source("ranks"));
    build.current_dir(&folder).env("PKG_CONFIG_PATH", tree.join("lib/pkgconfig")).run().success();
    assert_runs_from(&tree, &folder.path().join("a.out"));
}

#[test]
fn cmake_finds_a_moved_tree() {
    let (folder, tree) = moved("my tree");
    let project = format!(
        "cmake_minimum_required(VERSION 3.10)\nproject(p C)\nfind_package(MPI REQUIRED)\n\
         add_executable(ranks \"{}\")\ntarget_link_libraries(ranks MPI::MPI_C)\n",
        source("ranks").display()
    );
    fs::write(folder.path().join("CMakeLists.txt"), project).unwrap();
    command("cmake").current_dir(&folder).args(["-S.", "-Bbuild"]).env("MPI_HOME", &tree).run().success();
    command("cmake").current_dir(&folder).args(["--build", "build"]).run().success();
    assert_runs_from(&tree, &folder.path().join("build/ranks"));
}

#[test]
fn the_halo_example_checks_its_result() {
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("halo");
    let example = xtask::workspace().join("examples/halo.c");
    tool("mpicc").args(C_FLAGS).arg(example).arg("-o").arg(&program).run().success();
    for ranks in [1, 3, 4] {
        assert!(mpiexec(ranks).arg(&program).arg("12").run().success().ends_with("every ghost cell is correct\n"));
    }
}

#[test]
fn the_command_starts_jobs_when_it_is_installed_alone_but_not_from_a_damaged_tree() {
    let (_folder, tree) = moved("alone");
    let job = || command(tree.join("bin/striate")).args(["run", "-n", "2", "echo", "up"]).run();
    fs::remove_file(tree.join("lib/striate/redirect.so")).unwrap();
    job().failure(1, &["redirect.so", "the tree is damaged"]);
    fs::remove_dir_all(tree.join("lib")).unwrap();
    assert_eq!(job().success(), "up\nup\n");
}
