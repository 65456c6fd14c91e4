//! Gives a test several hosts, where the machine allows.

use std::io::Write;
use std::process::Command;

pub use xtask::rig::{INTERFACE, LOGIN, Rig};

/// A rig with so many nodes. Where none can be made it says that the test is skipped, or fails it if
/// `STRIATE_TEST_HOSTS` is `required`.
pub fn with_nodes(nodes: u32) -> Option<Rig> {
    if let Err(reason) = Rig::check_machine() {
        assert!(std::env::var_os("STRIATE_TEST_HOSTS").is_none_or(|value| value != "required"), "{reason:#}");
        // The harness hides what `eprintln!` prints in a test that passes.
        let test = std::thread::current().name().unwrap_or_default().to_owned();
        let _ = writeln!(std::io::stderr(), "\n*** NOT TESTED: {test}: {reason:#} ***");
        return None;
    }
    Some(Rig::new(nodes).unwrap_or_else(|error| panic!("{error:#}")))
}

/// `mpiexec` on the login host, with `each` ranks on every node. The caller adds a program.
pub fn mpiexec(rig: &Rig, each: u32) -> Command {
    let mut command = rig.command(LOGIN, crate::prefix().join("bin/mpiexec"));
    // The nodes have the same cores, and cannot see each other's claims on them.
    command.args(["-hosts", &rig.nodes().join(","), "-ppn", &each.to_string(), "-bind-to", "none"]);
    command.env_remove("MPIEXEC_TIMEOUT");
    command
}
