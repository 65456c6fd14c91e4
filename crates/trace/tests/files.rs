//! What a recorder writes reads back, whatever happens to the process or the file.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;

use striate_trace::{Ending, Identity, Origin, Place, Reader, Record, Recorder, Stamp, Stop, Transfer, parse_limit};

fn who() -> Identity {
    Identity { job: u64::MAX - 1, rank: 2, size: 3, host: "node".into() }
}

fn only_file(folder: &Path) -> Vec<u8> {
    let files: Vec<_> = fs::read_dir(folder).unwrap().collect();
    assert_eq!(files.len(), 1);
    fs::read(files[0].as_ref().unwrap().path()).unwrap()
}

fn read(bytes: &[u8]) -> (Vec<Record>, Ending) {
    let (mut reader, mut records) = (Reader::new(bytes).unwrap(), Vec::new());
    assert_eq!(reader.header().who, who());
    loop {
        match reader.read() {
            Ok(record) => records.push(record),
            Err(ending) => return (records, ending),
        }
    }
}

/// One record of each kind, with extreme values and a clock that steps back.
fn samples() -> Vec<Record> {
    let code = Origin::Code { module: "/no/such/program".into(), stamp: Stamp::default(), offset: 0x1234 };
    let kinds = [Transfer::Send, Transfer::Receive, Transfer::Put, Transfer::Get, Transfer::Atomic];
    let mut records = vec![
        Record::Site { id: 0, call: "MPI_Send".into(), origin: code },
        Record::Site { id: 1, call: "send".into(), origin: Origin::Source { file: "é.rs".into(), line: 7 } },
        Record::Site { id: u32::MAX, call: String::new(), origin: Origin::Unknown },
        Record::Enter { thread: 0, site: 0, at: 1000 },
        Record::Enter { thread: u32::MAX, site: 1, at: 990 },
        Record::Transfer { thread: 0, kind: Transfer::Receive, peer: None, bytes: u64::MAX },
        Record::Traffic { peer: 1, messages: 2, bytes: 300 },
        Record::Leave { thread: 0, at: u64::MAX, waited: 5, instructions: Some(0) },
        Record::Leave { thread: u32::MAX, at: 2000, waited: 0, instructions: None },
    ];
    records.extend(kinds.map(|kind| Record::Transfer { thread: 0, kind, peer: Some(u32::MAX), bytes: 128 }));
    records.extend(["ring", "tree", "ring"].map(|name| Record::Collective {
        thread: 0,
        context: 1 << 63,
        sequence: 4,
        algorithm: name.into(),
        bytes: 8,
    }));
    records
}

fn write(recorder: &mut Recorder, record: &Record) {
    match *record {
        Record::Site { id, ref call, ref origin } => {
            let place = match origin {
                Origin::Code { module, offset, .. } => Place::Code { module, offset: *offset },
                Origin::Source { file, line } => Place::Source { file, line: *line },
                Origin::Unknown => Place::Unknown,
            };
            recorder.site(id, call, place);
        }
        Record::Enter { thread, site, at } => recorder.enter(thread, site, at),
        Record::Leave { thread, at, waited, instructions } => recorder.leave(thread, at, waited, instructions),
        Record::Transfer { thread, kind, peer, bytes } => recorder.transfer(thread, kind, peer, bytes),
        Record::Collective { thread, context, sequence, ref algorithm, bytes } => {
            recorder.collective(thread, context, sequence, algorithm, bytes)
        }
        Record::Traffic { peer, messages, bytes } => recorder.traffic(peer, messages, bytes),
    }
}

/// Enough to fill several windows.
fn many() -> Vec<Record> {
    (0..200_000).map(|turn| Record::Enter { thread: turn % 3, site: turn, at: u64::from(turn) * 999 }).collect()
}

fn recorded(folder: &Path, limit: u64, records: &[Record]) -> Recorder {
    let mut recorder = Recorder::with_limit(folder, &who(), limit).unwrap();
    records.iter().for_each(|record| write(&mut recorder, record));
    recorder
}

#[test]
fn records_read_back() {
    for records in [samples(), many()] {
        let folder = tempfile::tempdir().unwrap();
        drop(recorded(folder.path(), u64::MAX, &records));
        let (read, ending) = read(&only_file(folder.path()));
        assert!(read == records && matches!(ending, Ending::Closed(_)), "{ending:?}");
    }
}

#[test]
fn a_stored_file_of_format_1_reads_whole() {
    let (records, ending) = read(include_bytes!("format-1.trace"));
    assert_eq!(records, samples());
    assert!(matches!(ending, Ending::Closed(_)));
}

#[test]
fn recording_stops_at_the_limit_with_a_note() {
    for limit in [4096, 100_001] {
        let folder = tempfile::tempdir().unwrap();
        drop(recorded(folder.path(), limit, &many()));
        let bytes = only_file(folder.path());
        assert!((limit - 100..=limit).contains(&(bytes.len() as u64)));
        let (records, ending) = read(&bytes);
        assert!(many().starts_with(&records));
        assert!(matches!(ending, Ending::Stopped(_, stop) if stop == Stop::Limit(limit)));
    }
}

/// Runs one test again in a process of its own, after a line of shell, and gives it a folder. In that process, gives
/// `None` once `many` are recorded there.
fn in_child(test: &str, wrapper: &[&str], script: &str) -> Option<(tempfile::TempDir, std::process::Output)> {
    if let Some(folder) = std::env::var_os("FOLDER") {
        std::mem::forget(recorded(folder.as_ref(), u64::MAX, &many()));
        return None;
    }
    let folder = tempfile::tempdir().unwrap();
    let mut command = Command::new("env");
    command.args(wrapper).args(["sh", "-c", script, "sh"]).arg(std::env::current_exe().unwrap()).arg(test);
    let output = command.env("FOLDER", folder.path()).output().unwrap();
    Some((folder, output))
}

#[test]
fn records_survive_a_kill() {
    let Some((folder, output)) = in_child("records_survive_a_kill", &[], r#"exec "$@""#) else {
        return rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::KILL).unwrap();
    };
    assert_eq!(output.status.signal(), Some(9));
    assert!(read(&only_file(folder.path())) == (many(), Ending::Unfinished));
}

#[test]
fn the_shells_file_limit_raises_no_signal() {
    let Some((folder, output)) = in_child("the_shells_file_limit", &[], r#"ulimit -f 200; exec "$@""#) else { return };
    assert!(output.status.success(), "{output:?}");
    assert!(matches!(read(&only_file(folder.path())).1, Ending::Stopped(_, Stop::Limit(_))));
}

#[test]
fn a_full_disk_stops_recording_with_a_note() {
    let script = r#"mount -t tmpfs -o size=300k none "$FOLDER" || exit 77; "$@" >&2 && cat "$FOLDER"/*"#;
    if !Command::new("unshare").args(["-rm", "true"]).status().is_ok_and(|status| status.success()) {
        return eprintln!("skipped: no mount namespace can be made");
    }
    let Some((_folder, output)) = in_child("a_full_disk", &["unshare", "-rm"], script) else { return };
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let (records, ending) = read(&output.stdout);
    assert!(records.len() > 10_000 && many().starts_with(&records));
    assert!(matches!(ending, Ending::Stopped(_, Stop::System(libc::ENOSPC))), "{ending:?}");
}

#[test]
fn a_cut_file_gives_the_records_before_the_cut() {
    let bytes = include_bytes!("format-1.trace");
    for len in (0..bytes.len()).filter(|&len| Reader::new(&bytes[..len]).is_ok()) {
        let (records, ending) = read(&bytes[..len]);
        assert!(samples().starts_with(&records));
        assert_eq!(ending, Ending::Unfinished);
    }
}

#[test]
fn foreign_bytes_are_named() {
    let mut bytes = include_bytes!("format-1.trace").to_vec();
    let header = (0..).find(|&len| Reader::new(&bytes[..len]).is_ok()).unwrap();
    bytes[header] = 200;
    assert_eq!(read(&bytes), (vec![], Ending::Damaged(header as u64)));
    bytes[15] = 2;
    assert!(Reader::new(&bytes[..]).err().unwrap().contains("format 2"));
    assert_eq!(Reader::new(&b"hello"[..]).err().unwrap(), "it is not a trace");
}

#[test]
fn a_second_recorder_leaves_the_first_file_alone() {
    let folder = tempfile::tempdir().unwrap();
    (0..2).for_each(|_| drop(recorded(folder.path(), u64::MAX, &samples())));
    let files = fs::read_dir(folder.path()).unwrap().map(|file| read(&fs::read(file.unwrap().path()).unwrap()).0);
    assert_eq!(files.collect::<Vec<_>>(), [samples(), samples()]);
}

#[test]
fn limits_are_read_as_people_write_them() {
    assert_eq!([" 4096", "500K", "64 MiB", "2g\r"].map(parse_limit), [4096, 500 << 10, 64 << 20, 2 << 30].map(Ok));
    assert!(["", "1K", "-5M", "1.5G", "99999999999G", "M"].iter().all(|text| parse_limit(text).is_err()));
}
