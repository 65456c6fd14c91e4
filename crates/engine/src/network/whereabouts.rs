//! Where a rank is, as the ranks of other hosts are told.

use std::os::unix::fs::MetadataExt;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use striate_boot::Boot;
use striate_fabric::{Address, Net};
use striate_shm::{Note, Segment};

use crate::comm::digest;
use crate::{Error, ErrorKind, Result};

#[derive(Serialize, Deserialize)]
pub(crate) struct Whereabouts {
    /// The running kernel and its number of cores. Containers that pass for several hosts may share them.
    machine: u64,
    cores: u32,
    pub address: Address,
}

const _: () = assert!(Address::LONGEST + 15 < size_of::<Note>());

fn machine() -> u64 {
    digest(std::fs::read("/proc/sys/kernel/random/boot_id").or_else(|_| std::fs::read("/etc/hostname")).ok())
}

/// A number, never zero, that processes share if they can pass shared memory to each other.
pub(crate) fn island() -> u64 {
    digest((machine(), std::fs::metadata("/proc/self/ns/net").map(|namespace| namespace.ino()).ok())) | 1
}

fn key(rank: u32) -> String {
    format!("striate-at-{rank}")
}

impl Whereabouts {
    pub fn own(net: &Net) -> Self {
        let online = std::fs::read_to_string("/proc/stat").unwrap_or_default();
        let cores = online.lines().skip(1).take_while(|line| line.starts_with("cpu")).count().max(1) as u32;
        Self { machine: machine(), cores, address: net.address().clone() }
    }

    pub fn note(&self) -> Note {
        let mut note = [0; size_of::<Note>()];
        postcard::to_slice(self, &mut note).expect("an address fits a note");
        note
    }

    pub fn read(note: &Note) -> Option<Self> {
        postcard::from_bytes(note).ok().filter(|read: &Self| Address::decode(&read.address.encode()).is_some())
    }

    /// Tells the launcher, for the other ranks to [fetch](Self::fetch) after a fence.
    pub fn publish(&self, boot: &mut Boot) -> Result {
        Ok(boot.put(&key(boot.rank()), &format!("{:x}-{:x}-{}", self.machine, self.cores, self.address))?)
    }

    /// Gets a rank's from the launcher, and writes them into the host's segment.
    pub fn fetch(boot: &mut Boot, segment: &Segment, rank: u32) -> Result {
        let text = boot.get(&key(rank))?;
        let parse = || {
            let mut parts = text.split('-');
            let mut number = || u64::from_str_radix(parts.next()?, 16).ok();
            Some(Self { machine: number()?, cores: number()? as u32, address: Address::parse(parts.next()?)? })
        };
        let foreign = || Error::new(ErrorKind::Startup, format_args!("rank {rank} uses another release of Striate"));
        segment.set_note(rank, &parse().ok_or_else(foreign)?.note());
        Ok(())
    }

    /// How many of a job's ranks take turns on a core, rounded up: on the machine of `rank`, and on the fullest.
    pub fn ranks_per_core(segment: &Segment, rank: u32) -> [u32; 2] {
        let (mut machines, mut own) = (FxHashMap::<u64, (u32, u32)>::default(), None);
        for at in (0..segment.ranks()).filter_map(|rank| Self::read(&segment.note(rank))) {
            machines.entry(at.machine).or_insert((0, at.cores)).0 += 1;
            own = own.or((at.address.owner().rank == rank).then_some(at.machine));
        }
        let per_core = |&(ranks, cores): &(u32, u32)| ranks.div_ceil(cores.max(1));
        [own.map(|own| per_core(&machines[&own])), machines.values().map(per_core).max()].map(|most| most.unwrap_or(1))
    }
}
