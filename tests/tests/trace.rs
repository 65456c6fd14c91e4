//! `striate trace` on real jobs.

use std::fs;
use std::path::Path;
use std::process::Command;

use striate_tests::{Run, tool};

fn trace(folder: &Path) -> Command {
    let mut command = tool("striate");
    command.arg("trace").current_dir(folder);
    command
}

#[test]
fn what_cannot_be_traced_is_refused_and_leaves_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let refused =
        |words: &str, code, phrase| drop(trace(folder.path()).args(words.split(' ')).run().failure(code, &[phrase]));
    refused("-n 2 true", 1, "nothing was recorded");
    refused("-o a -oversubscribe no-such-program", 127, "cannot find the program");
    refused("--no-such-option true", 2, "--no-such-option");
    refused("--limit lots true", 2, "is not a size");
    refused(".", 1, "holds no trace");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
    fs::write(folder.path().join("old.trace"), "precious").unwrap();
    refused("-o . true", 1, "holds a trace already");
    refused(".", 1, "it is not a trace");
    assert_eq!(fs::read_to_string(folder.path().join("old.trace")).unwrap(), "precious");
}
