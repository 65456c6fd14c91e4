//! Parallel files, with real ranks on a real file system.

use striate_tests::{Run, cases, command, compile, prefix};

cases!(data_goes_through_views, "file_views");
cases!(data_is_converted, "file_datareps");
cases!(failures_reach_every_rank, "file_errors");
cases!(pointers_modes_and_requests_work, "file_calls");

#[test]
fn a_disk_that_fills_up_is_an_error_and_no_signal() {
    let folder = tempfile::tempdir().unwrap();
    let on_small_disk = || {
        let mut shell = command("unshare");
        shell.args(["-rm", "sh", "-c", r#"mount -t tmpfs -o size=1m none "$TMPDIR" && exec "$@""#, "sh"]);
        shell.env("TMPDIR", folder.path());
        shell
    };
    if on_small_disk().arg("true").output().map_or(true, |out| !out.status.success()) {
        return eprintln!("a disk that fills up is not tested: it needs `unshare -rm`");
    }
    let mut job = on_small_disk();
    job.arg(prefix().join("bin/mpiexec")).args(["-n", "2"]).arg(compile("file_small_disk"));
    job.arg("strided_writes_to_a_small_disk_return_its_class").run().success();
}
