//! Reads what the ranks on a host show of their waits, from inside their job or from outside.

use std::fs;
use std::os::unix::fs::MetadataExt;

use striate_shm::Segment;

use crate::wait::{self, Sighting, Wait};
use crate::{Symbols, count};

/// What a rank on this host shows.
pub fn sight(segment: &Segment, rank: u32) -> Sighting {
    let (epoch, looks, notice) = segment.board(rank).read();
    Sighting { rank, epoch, looks, wait: notice.and_then(|bytes| postcard::from_bytes(&bytes).ok()) }
}

/// Shows a wait, or as much of it as fits.
pub fn show(segment: &Segment, rank: u32, wait: &Wait) {
    let fits = |wait: &Wait| postcard::to_stdvec(wait).is_ok_and(|bytes| segment.board(rank).post(&bytes));
    let needs = wait.needs.iter().take(1).cloned().collect();
    if !fits(wait) {
        fits(&Wait {
            needs,
            doubt: wait.doubt.clone(),
            is_held: wait.is_held,
            surplus: wait.surplus,
            ..Wait::default()
        });
    }
}

/// What all ranks on this host show.
pub fn sight_all(segment: &Segment) -> Vec<Sighting> {
    segment.local_ranks().map(|rank| sight(segment, rank)).collect()
}

/// A job that runs on this host.
pub struct Job {
    segment: Segment,
    inode: u64,
    /// Its processes here, and those of any job that is connected to it.
    pub processes: Vec<u32>,
}

/// A process's parent.
fn parent(process: u32) -> Option<u32> {
    let status = fs::read_to_string(format!("/proc/{process}/stat")).ok()?;
    status.rsplit_once(')')?.1.split_whitespace().nth(1)?.parse().ok()
}

impl Job {
    /// All jobs whose processes this one may look into.
    pub fn all() -> Vec<Self> {
        let mut jobs = Vec::<Self>::new();
        let number = |entry: fs::DirEntry| entry.file_name().to_str()?.parse::<u32>().ok();
        for process in fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(number) {
            let files =
                fs::read_dir(format!("/proc/{process}/fd")).into_iter().flatten().flatten().map(|file| file.path());
            let is_segment = |to: std::path::PathBuf| to.to_string_lossy().starts_with("/memfd:striate ");
            for path in files.filter(|path| process != std::process::id() && fs::read_link(path).is_ok_and(is_segment))
            {
                let Ok(inode) = fs::metadata(&path).map(|file| file.ino()) else { continue };
                match jobs.iter_mut().find(|job| job.inode == inode) {
                    Some(job) => job.processes.push(process),
                    None => jobs.extend(Segment::inspect(&path).ok().map(|segment| Self {
                        segment,
                        inode,
                        processes: vec![process],
                    })),
                }
            }
        }
        jobs
    }

    /// Whether a process is one of its ranks, or one that they descend from, such as their launcher.
    pub fn involves(&self, process: u32) -> bool {
        let line = |&rank: &u32| std::iter::successors(Some(rank), |&child| parent(child).filter(|&parent| parent > 0));
        self.processes.iter().flat_map(line).any(|ancestor| ancestor == process)
    }

    /// Whether any of its ranks here has been asleep in a call for a while.
    pub fn has_blocked(&self) -> bool {
        self.segment.local_ranks().any(|rank| self.segment.board(rank).is_posted())
    }

    /// Who waits for whom, in lines that follow a heading.
    pub fn report(&self) -> String {
        let (sightings, symbols) = (sight_all(&self.segment), &mut Symbols::default());
        let mut finding = wait::describe(&sightings, symbols);
        finding.advice.clear();
        match self.segment.ranks() - self.segment.present() {
            0 => finding.body(symbols),
            more => {
                finding.because(format_args!("Not shown: {} on other hosts.", count(more.into(), "rank"))).body(symbols)
            }
        }
    }

    /// The program of one of its processes, and how many ranks it has.
    pub fn title(&self) -> String {
        let name = fs::read_to_string(format!("/proc/{}/comm", self.processes[0])).unwrap_or_default();
        format!("{}, {}", name.trim().escape_debug(), count(self.segment.ranks().into(), "rank"))
    }

    /// The process that started its first process here.
    pub fn launcher(&self) -> Option<u32> {
        parent(self.processes[0])
    }
}
