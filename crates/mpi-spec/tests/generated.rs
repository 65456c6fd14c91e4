//! Holds the generated header, the search for bodies and the page of coverage to their promises.

use std::fs;
use std::path::Path;
use std::process::Command;

use striate_mpi_spec::{Abi, Bodies, Form, c_header, coverage, functions};

const PROGRAM: &str = r#"
#include "mpi.h"
#if MPI_VERSION != 5
#error "the preprocessor cannot read the version"
#endif
int use(MPI_Request *requests, MPI_Count count) {
    int key;
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &key, MPI_BOTTOM);
    PMPI_Allreduce_c(MPI_IN_PLACE, &key, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    return MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}
"#;

#[test]
fn header_compiles_without_warnings_in_old_and_new_c() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("mpi.h"), c_header(Abi::Mpich)).unwrap();
    fs::write(folder.path().join("mpi_abi.h"), c_header(Abi::Standard)).unwrap();
    fs::write(folder.path().join("use.c"), PROGRAM).unwrap();
    for (standard, abi) in [("-std=c99", "-UMPI_ABI"), ("-std=c17", "-UMPI_ABI"), ("-std=c99", "-DMPI_ABI")] {
        let flags =
            [standard, abi, "-O2", "-Wall", "-Wextra", "-Wpedantic", "-Wstrict-prototypes", "-Werror", "-c", "use.c"];
        let output = Command::new("cc").args(flags).current_dir(&folder).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
}

#[test]
fn page_of_coverage_is_current() {
    let here = Path::new(env!("CARGO_MANIFEST_DIR"));
    let page = fs::read_to_string(here.join("../../docs/coverage.md")).unwrap().replace("\r\n", "\n");
    assert!(
        page == coverage(&Bodies::find(&here.join("../mpi/src")).unwrap()),
        "run `cargo run -p striate-mpi-spec --example coverage > docs/coverage.md`"
    );
}

fn find_in(module: &str) -> std::io::Result<Bodies> {
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("lib.rs"), "mod send;\n// mod absent;\n")?;
    fs::write(folder.path().join("send.rs"), module)?;
    fs::write(folder.path().join("undeclared.rs"), "pub fn mpi_recv() {}")?;
    Bodies::find(folder.path())
}

#[test]
fn a_body_serves_both_twins_unless_the_large_one_has_its_own() {
    let bodies =
        find_in("pub fn mpi_send(\n  form: Form) {}\npub use a as mpi_ssend;\npub fn mpi_ssend_c() {}").unwrap();
    let functions = functions();
    let body = |name, form| bodies.of(functions.iter().find(|function| function.name == name).unwrap(), form);
    assert_eq!(body("MPI_Send", Form::Large).unwrap().path, "crate::send::mpi_send");
    assert!(body("MPI_Send", Form::Int).unwrap().takes_form);
    assert_eq!(body("MPI_Ssend", Form::Int).unwrap().path, "crate::send::mpi_ssend");
    assert_eq!(body("MPI_Ssend", Form::Large).unwrap().path, "crate::send::mpi_ssend_c");
    assert_eq!(body("MPI_Recv", Form::Int), None);
}

#[test]
fn a_misspelt_or_doubled_body_is_an_error() {
    assert!(find_in("pub fn mpi_sned() {}").unwrap_err().to_string().contains("mpi_sned"));
    assert!(find_in("pub fn mpi_send() {}\npub use a as mpi_send;").unwrap_err().to_string().contains("second body"));
}
