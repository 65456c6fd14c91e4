//! A host file, as far as the plan of a job on its hosts. Nothing is started, and no name is looked up.

use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;

use rustix::fs::{MemfdFlags, memfd_create};
use striate_launch::{Error, Request};

pub fn seeds() -> Vec<Vec<u8>> {
    super::texts(&[
        "# two racks\na:2 user=me\nyou@b port=2222 cpu=3\nlocalhost max-slots=4\n",
        "// old\nr[1-2]n[08-10,3] slots = 2 max_slots=8 /* x\n*/ c SLOTS=\"2\" cores=8\n",
        "[fd00::3]:2 binding=user:0,1+2-3\n192.0.2.1 4 binding=core:2\nx, y\nhead slots=0\n",
    ])
}

/// The job that a file gives, or the message that refuses it.
fn plan(text: &[u8]) -> Result<String, String> {
    let mut file = File::from(memfd_create("hosts", MemfdFlags::CLOEXEC).unwrap());
    file.write_all(text).unwrap();
    let path = format!("/proc/self/fd/{}", file.as_raw_fd());
    match Request::parse(["-n", "5", "-launcher-exec", "/bin/false", "-f", &path, "true"].map(Into::into)) {
        Ok(request) => Ok(format!("{request:?}")),
        Err(Error::Usage(message)) => Err(message.replace(&path, "FILE")),
        Err(other) => panic!("a file's text caused this: {other}"),
    }
}

pub fn check(input: &[u8]) -> bool {
    let outcome = plan(input);
    if let Err(message) = &outcome {
        assert!(!message.contains(char::is_control), "{message:?} can command a terminal");
    }
    if let Some(text) = std::str::from_utf8(input).ok().filter(|text| !text.contains('\r')) {
        assert!(plan(super::saved_on_windows(text).as_bytes()) == outcome, "it depends on how the file is saved");
    }
    outcome.is_ok()
}
