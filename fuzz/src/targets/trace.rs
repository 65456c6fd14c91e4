//! A folder of traces, as far as each report on it.

use std::fs;

use striate_profile::Profile;
use striate_trace::{Identity, Place, Reader, Record, Recorder, Transfer};

/// Where one rank's file ends in an input, and the next one's begins.
const NEXT: &[u8] = b"striate trace\n";

fn recorded(rank: u32) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let who = Identity { job: 5, rank, size: 2, host: "<host>".into() };
    let mut recorder = Recorder::with_limit(folder.path(), &who, 1 << 16).unwrap();
    let at = striate_trace::now();
    recorder.site(0, "MPI_Send", Place::Source { file: "a\"b.rs", line: 3 });
    recorder.site(1, "MPI_Bcast", Place::Code { module: "/gone".as_ref(), offset: 77 });
    recorder.site(2, "MPI_Put", Place::Unknown);
    for (site, kind) in [(0, Transfer::Send), (1, Transfer::Receive), (2, Transfer::Get)] {
        recorder.enter(rank, site, at + u64::from(100 * site));
        recorder.transfer(rank, kind, Some(1 - rank), 4096);
        recorder.collective(rank, 9, site.into(), "ring", 64);
        recorder.leave(rank, at + u64::from(100 * site + 50), 20, Some(300));
    }
    recorder.traffic(1 - rank, 3, 192);
    drop(recorder);
    fs::read(fs::read_dir(folder.path()).unwrap().next().unwrap().unwrap().path()).unwrap()
}

pub fn seeds() -> Vec<Vec<u8>> {
    vec![recorded(0), [recorded(0), recorded(1)].concat()]
}

fn records(file: &[u8]) -> Vec<Record> {
    let mut reader = Reader::new(file).ok();
    std::iter::from_fn(|| reader.as_mut()?.read().ok()).collect()
}

pub fn check(input: &[u8]) -> bool {
    assert!(records(input).starts_with(&records(&input[..input.len() / 2])), "a file that is cut reads differently");
    if Reader::new(input).is_err() {
        return false;
    }
    let starts: Vec<_> = (0..input.len()).filter(|&at| input[at..].starts_with(NEXT)).chain([input.len()]).collect();
    let (folder, mut entered) = (tempfile::tempdir().unwrap(), 0);
    for (number, file) in starts.windows(2).map(|ends| &input[ends[0]..ends[1]]).enumerate() {
        fs::write(folder.path().join(format!("{number}.trace")), file).unwrap();
        entered += records(file).iter().filter(|record| matches!(record, Record::Enter { .. })).count();
    }
    let Ok(profile) = Profile::read(folder.path()) else { return false };
    assert!(profile.calls() <= entered as u64);
    assert!(!profile.text(20).contains(|c: char| c.is_control() && c != '\n'), "the text can command a terminal");
    let mut export = Vec::new();
    profile.write_perfetto(&mut export).unwrap();
    let export: serde_json::Value = serde_json::from_slice(&export).expect("the export is JSON");
    let slices = export["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] == "X");
    assert_eq!(slices.count() as u64, profile.calls());
    let page = profile.page();
    let data = page.split_once("application/json").and_then(|(_, rest)| rest.split_once('>')?.1.split_once('<'));
    serde_json::from_str::<serde_json::Value>(data.unwrap().0).expect("no name ends the page's data early");
    true
}
