//! Finds a folder's traces, and puts their ranks on one axis and their clocks on one scale.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};
use striate_watch::RankList;

use striate_trace::{EXTENSION, Header, Reader};

use crate::Error;

/// Ranks of one host share a monotonic clock, unless their wall clocks say that it differs by more than this.
const SAME_CLOCK: u128 = 1_000_000_000;
/// Times are kept within this of zero, so that no difference overflows whatever a damaged file says.
const FARTHEST: i128 = 1 << 60;

pub struct Folder {
    /// In the order of their ranks.
    pub traces: Vec<Trace>,
    /// In the order in which they began.
    pub jobs: Vec<Job>,
}

/// A run of the axis, on which a rank's number is its *index*.
#[derive(serde::Serialize)]
pub struct Job {
    pub first: u64,
    pub size: u32,
}

pub struct Trace {
    path: PathBuf,
    pub header: Header,
    pub job: usize,
    pub index: u64,
    /// From this file's clock to the folder's.
    shift: i128,
}

impl Trace {
    pub fn open(&self) -> Result<Reader<BufReader<File>>, String> {
        open(&self.path)
    }

    /// Nanoseconds since the first trace began.
    pub fn time(&self, at: u64) -> i64 {
        (i128::from(at) + self.shift).clamp(-FARTHEST, FARTHEST) as i64
    }

    /// The index of a rank of the same job.
    pub fn index_of(&self, peer: u32) -> Option<u64> {
        let who = &self.header.who;
        (peer < who.size).then(|| self.index - u64::from(who.rank) + u64::from(peer))
    }
}

fn open(path: &Path) -> Result<Reader<BufReader<File>>, String> {
    Reader::new(BufReader::with_capacity(64 << 10, File::open(path).map_err(|error| error.to_string())?))
}

fn list(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|end| end == EXTENSION) && path.is_file());
    paths.sort();
    Ok(paths)
}

/// Whether a job has been recorded in a folder.
pub fn holds_traces(folder: &Path) -> bool {
    list(folder).is_ok_and(|paths| !paths.is_empty())
}

impl Folder {
    /// Reads the headers. What is left out is said in `notes`.
    pub fn open(path: &Path, notes: &mut Vec<String>) -> Result<Self, Error> {
        let (mut found, mut refused) = (Vec::new(), Vec::new());
        for file in list(path).map_err(|error| Error::Folder(path.into(), error))? {
            match open(&file) {
                Ok(reader) => found.push((file, reader.header().clone())),
                Err(cause) => refused.push((file, cause)),
            }
        }
        found.sort_by_key(|(_, header)| header.wall);
        let Some(start) = found.first().map(|(_, header)| header.wall) else {
            return Err(refused
                .pop()
                .map_or(Error::Empty(path.into()), |(file, cause)| Error::Unreadable(file, cause)));
        };
        let left_out =
            |(file, cause): (PathBuf, _)| format!("{:?} is left out: {cause}.", file.file_name().unwrap_or_default());
        notes.extend(refused.into_iter().map(left_out));

        let (mut folder, mut numbers, mut clocks) =
            (Self { traces: Vec::new(), jobs: Vec::new() }, BTreeMap::new(), BTreeMap::new());
        for (path, header) in found {
            let who = &header.who;
            let job = *numbers.entry((who.job, who.size)).or_insert_with(|| {
                folder.jobs.push(Job { first: folder.size(), size: who.size });
                folder.jobs.len() - 1
            });
            let own = i128::from(header.wall) - i128::from(start) - i128::from(header.began);
            let shift = clocks.entry(who.host.clone()).or_insert(own);
            if shift.abs_diff(own) > SAME_CLOCK {
                *shift = own;
            }
            let index = folder.jobs[job].first + u64::from(who.rank);
            folder.traces.push(Trace { path, header, job, index, shift: *shift });
        }
        folder.traces.sort_by_key(|trace| trace.index);
        let present = folder.traces.chunk_by(|a, b| a.index == b.index).count() as u64;
        if present < folder.size() {
            notes.push(format!("There is no trace of {} of the {} ranks.", folder.size() - present, folder.size()));
        }
        Ok(folder)
    }

    /// The ranks of all jobs.
    pub fn size(&self) -> u64 {
        self.jobs.last().map_or(0, |job| job.first + u64::from(job.size))
    }

    /// "rank 3", "ranks 0-2, 5", or with "of job 2" after it. The indices ascend.
    pub fn name(&self, indices: &[u64]) -> String {
        let job_of = |index: u64| self.jobs.partition_point(|job| job.first <= index) - 1;
        let names = indices.chunk_by(|&a, &b| job_of(a) == job_of(b)).map(|indices| {
            let job = job_of(indices[0]);
            let mut ranks: Vec<_> = indices.iter().map(|index| (index - self.jobs[job].first) as u32).collect();
            ranks.dedup();
            let ranks = RankList(&ranks).to_string();
            if job == 0 { ranks } else { format!("{ranks} of job {}", job + 1) }
        });
        names.collect::<Vec<_>>().join(" and ")
    }
}
