//! The Fortran interfaces, their wrapper and their module files, with the programs of `tests/fortran`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use striate_tests::{C_FLAGS, Run, command, mpiexec, prefix, tool};
use tempfile::{TempDir, tempdir};

const FLAGS: [&str; 5] = ["-O1", "-g", "-Wall", "-Wno-unused-dummy-argument", "-Werror"];

fn source(name: &str) -> PathBuf {
    xtask::workspace().join("tests/fortran").join(name)
}

/// Builds `a.out` in `folder` from one of the programs.
fn build(folder: &TempDir, name: &str, flags: &[&str]) {
    let mut mpifort = tool("mpifort");
    mpifort.current_dir(folder).args(flags).args([name, "check.f90"].map(source)).run().success();
}

fn run(folder: &TempDir, ranks: u32) -> Command {
    let mut job = mpiexec(ranks);
    job.current_dir(folder).arg(folder.path().join("a.out"));
    job
}

/// The program builds without a warning, and passes its own checks.
#[track_caller]
fn passes(name: &str, flags: &[&str], ranks: u32) {
    let folder = tempdir().unwrap();
    build(&folder, name, &[&FLAGS, flags].concat());
    assert_eq!(run(&folder, ranks).run().success(), "ok\n");
}

#[test]
fn mpif_h_serves_old_programs() {
    // Its buffers differ in type from call to call, which is a warning.
    passes("header.f", &["-w"], 2);
}

#[test]
fn the_module_mpi_takes_sections() {
    passes("sections.F90", &[], 2);
}

#[test]
fn the_module_mpi_f08_takes_sections() {
    passes("sections.F90", &["-DF08"], 2);
}

#[test]
fn mpi_f08_has_typed_handles_and_callbacks() {
    passes("modern.F90", &[], 2);
}

#[test]
fn special_constants_are_known_in_a_program_at_a_fixed_address() {
    passes("modern.F90", &["-fno-pie", "-no-pie"], 2);
}

#[test]
fn spawned_processes_get_their_arguments() {
    passes("spawn.f90", &[], 1);
}

#[test]
fn c_and_fortran_share_attributes_and_profilers_see_each_call_once() {
    let folder = tempdir().unwrap();
    tool("mpicc").current_dir(&folder).args(C_FLAGS).arg("-c").arg(source("mixed.c")).run().success();
    build(&folder, "mixed.f90", &["mixed.o"]);
    assert_eq!(run(&folder, 2).run().success(), "ok\n");
}

#[test]
fn the_library_raises_no_floating_point_trap() {
    let folder = tempdir().unwrap();
    build(&folder, "traps.f90", &["-ffpe-trap=invalid,zero,overflow"]);
    for ranks in [1, 2, 3, 5] {
        assert_eq!(run(&folder, ranks).run().success(), "ok\n");
    }
}

#[test]
fn a_program_built_for_mpich_gets_our_libraries_in_place_of_those_in_its_rpath() {
    let folder = tempdir().unwrap();
    let in_folder = |program| {
        let mut command = command(program);
        command.current_dir(&folder);
        command
    };
    let include = format!("-I{}", prefix().join("include").display());
    let compile = ["-c", "-w", "-fallow-argument-mismatch", "-fsecond-underscore", &include];
    in_folder("gfortran").args(compile).args(["header.f", "check.f90"].map(source)).run().success();
    // A library with Debian's name, whose procedures do nothing.
    let wanted = in_folder("nm").args(["--undefined-only", "--format=just-symbols", "header.o"]).run().success();
    let stubs = wanted.lines().filter(|name| name.contains("mpi_")).map(|name| format!("void {name}(void) {{}}\n"));
    fs::write(folder.path().join("stubs.c"), stubs.collect::<String>()).unwrap();
    in_folder("cc")
        .args(["-shared", "stubs.c", "-Wl,-soname,libmpichfort.so.12", "-olibmpichfort.so.12"])
        .run()
        .success();
    let link = ["header.o", "check.o", "libmpichfort.so.12", "-Wl,--disable-new-dtags,-rpath,$ORIGIN,--export-dynamic"];
    in_folder("gfortran").args(link).run().success();
    assert_eq!(run(&folder, 2).run().success(), "ok\n");
}

/// A copy of the tree, and a folder for everything else.
fn moved() -> (TempDir, PathBuf) {
    let folder = tempdir().unwrap();
    let tree = folder.path().canonicalize().unwrap().join("my tree");
    command("cp").arg("-a").arg(prefix()).arg(&tree).run().success();
    (folder, tree)
}

/// What `hello.f90` prints on two ranks, where it finds its libraries unaided.
fn greeting(tree: &Path, program: &Path) -> String {
    let loaded = command(program).env("LD_TRACE_LOADED_OBJECTS", "1").run().success();
    assert!(loaded.contains(&format!("libmpifort.so.12 => {}/lib", tree.display())), "{loaded}");
    command(tree.join("bin/mpiexec")).args(["-n", "2"]).arg(program).run().success()
}

#[test]
fn modules_for_another_compiler_go_to_the_cache_and_leave_the_tree_alone() {
    let (folder, tree) = moved();
    let listing = || command("ls").args(["-lR", "--full-time"]).arg(&tree).run().success();
    let before = listing();
    let compiler = folder.path().join("other");
    let script = "#!/bin/sh\n[ \"$1\" = --version ] && echo Other Fortran 1.0 || exec gfortran \"$@\"\n";
    fs::write(folder.path().join("script"), script).unwrap();
    // A file that this process has written could still be open in a child that another test is starting.
    command("cp").arg(folder.path().join("script")).arg(&compiler).run().success();
    fs::set_permissions(&compiler, fs::Permissions::from_mode(0o755)).unwrap();
    let mpif90 = |cache: &Path| {
        let mut mpif90 = command(tree.join("bin/mpif90"));
        mpif90
            .current_dir(&folder)
            .env("MPICH_FC", "./other")
            .env("XDG_CACHE_HOME", cache)
            .arg(source("hello.f90"))
            .run()
    };
    mpif90(&compiler).failure(1, &["set XDG_CACHE_HOME"]);
    let cache = folder.path().join("cache");
    std::thread::scope(|jobs| drop([(); 2].map(|()| jobs.spawn(|| mpif90(&cache).success()))));
    assert_eq!(fs::read_dir(cache.join("striate/modules")).unwrap().count(), 1);
    assert_eq!(greeting(&tree, &folder.path().join("a.out")), "4 8 F\n");
    assert_eq!(listing(), before);
}

#[test]
fn a_missing_compiler_is_named() {
    tool("mpif77").env("MPICH_F77", "absent-fc").arg("a.f").run().failure(1, &["absent-fc", "MPICH_FC"]);
    tool("mpifort").env("MPICH_FC", prefix().join("bin/mpifort")).arg("a.f").run().failure(1, &["names this wrapper"]);
}

#[test]
fn pkg_config_and_cmake_find_the_fortran_interfaces() {
    let (folder, tree) = moved();
    let mut build = command("sh");
    build.args(["-c", r#"eval "gfortran \"\$0\" $(pkg-config --cflags --libs mpi-fort)""#]).arg(source("hello.f90"));
    build.current_dir(&folder).env("PKG_CONFIG_PATH", tree.join("lib/pkgconfig")).run().success();
    assert_eq!(greeting(&tree, &folder.path().join("a.out")), "4 8 T\n");

    let project = format!(
        "cmake_minimum_required(VERSION 3.10)\nproject(p Fortran)\nfind_package(MPI REQUIRED)\n\
         if(NOT (MPI_Fortran_HAVE_F77_HEADER AND MPI_Fortran_HAVE_F90_MODULE AND MPI_Fortran_HAVE_F08_MODULE))\n\
         message(FATAL_ERROR \"an interface is missing\")\nendif()\n\
         add_executable(hello \"{}\")\ntarget_link_libraries(hello MPI::MPI_Fortran)\n",
        source("hello.f90").display()
    );
    fs::write(folder.path().join("CMakeLists.txt"), project).unwrap();
    command("cmake").current_dir(&folder).args(["-S.", "-Bbuild"]).env("MPI_HOME", &tree).run().success();
    command("cmake").current_dir(&folder).args(["--build", "build"]).run().success();
    assert_eq!(greeting(&tree, &folder.path().join("build/hello")), "4 8 T\n");
}
