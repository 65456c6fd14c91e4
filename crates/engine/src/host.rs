//! Joins and leaves the job, and holds what never changes in between.

use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock};
use std::time::Duration;

use striate_boot::Boot;
use striate_boot::spawn::Parent;
use striate_shm::{Cores, Handover, Mailbox, Name, RingSize, Segment, fetch_segment};

use crate::comm::digest;
use crate::failure::news;
use crate::mutex::hold;
use crate::network::{self, Whereabouts};
use crate::state::{self, State};
use crate::{Comm, Result, dynamic, p2p, settings, wait, watch};

/// A process that this one can talk to: an index into its table of peers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct PeerId(pub u32);

/// This process's place in its job.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct JobInfo {
    /// This process's rank.
    pub rank: u32,
    /// The number of ranks.
    pub size: u32,
    /// Which of the command line's programs this rank runs.
    pub appnum: u32,
    /// How many processes could usefully run, if the launcher says.
    pub universe_size: Option<u32>,
}

pub(crate) struct Host {
    pub job: JobInfo,
    pub segment: Segment,
    pub rings: RingSize,
    pub parent: Option<Parent>,
    /// The number of each rank's host, if there are several.
    pub hosts: Option<Vec<u32>>,
    /// Every pair of ranks goes through the network.
    pub forced: bool,
    /// The job goes on when ranks die, and the launcher tells of them.
    pub survives: bool,
    /// How many ranks take turns on a core where that is worst, rounded up. It is the same on all of them.
    pub ranks_per_core: u32,
    /// Other hosts of the job are containers on this machine, and all their ranks outnumber its cores.
    machine_is_crowded: bool,
    crowding: AtomicU8,
}

/// Whether each rank can run all the time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Crowding {
    Roomy,
    /// Ranks outnumber cores: a rank that spins keeps another from running.
    SharedCores,
    /// Ranks outnumber the quota: a rank that is awake at all spends the others' time.
    Rationed,
}

impl Crowding {
    pub fn of(ranks: u32, cores: Cores) -> Self {
        match cores {
            Cores { allowed, quota } if quota < ranks.min(allowed) => Self::Rationed,
            Cores { allowed, .. } if allowed < ranks => Self::SharedCores,
            _ => Self::Roomy,
        }
    }
}

static HOST: OnceLock<Host> = OnceLock::new();

static USERS: AtomicUsize = AtomicUsize::new(0);

struct Life {
    /// Gone once the launcher has been told that this rank may exit.
    boot: Option<Boot>,
}

fn life() -> MutexGuard<'static, Life> {
    static LIFE: Mutex<Life> = Mutex::new(Life { boot: None });
    hold(&LIFE)
}

#[inline(always)]
pub(crate) fn host() -> &'static Host {
    HOST.get().expect("the engine is initialised before it is used")
}

pub(crate) fn is_joined() -> bool {
    HOST.get().is_some()
}

/// Gives the ranks of a host the segment that the `first` of them makes, unless that is `alone`. It has one fence.
fn share_segment(boot: &mut Boot, first: u32, make: impl FnOnce() -> Result<Segment>, alone: bool) -> Result<Segment> {
    let key = format!("striate-segment-{first}");
    if boot.rank() != first {
        boot.fence()?;
        return Ok(fetch_segment(&boot.get(&key)?)?);
    }
    let (segment, handover) = (make()?, (!alone).then(Handover::listen).transpose()?);
    handover.iter().try_for_each(|handover| boot.put(&key, handover.name()))?;
    if boot.size() > 1 {
        boot.fence()?;
    }
    handover.map_or(Ok(()), |handover| handover.serve(&segment))?;
    Ok(segment)
}

/// Opens the endpoint, and gives the host's segment with this rank's share of the job's addresses in it.
fn share_addresses(boot: &mut Boot, hosts: Option<&[u32]>) -> Result<Segment> {
    let (rank, size, job) = (boot.rank(), boot.size(), digest(boot.job()));
    let is_local = |other: &u32| hosts.is_none_or(|hosts| hosts[*other as usize] == hosts[rank as usize]);
    let local: Vec<u32> = (0..size).filter(is_local).collect();
    Whereabouts::own(network::open(Name { job, rank }, size, hosts.is_none(), boot.survives())?).publish(boot)?;
    let make = || Ok(Segment::create_part(job, size, local.len() as u32)?);
    let segment = share_segment(boot, local[0], make, local.len() == 1)?;
    let mut share = (local.partition_point(|&other| other < rank) as u32..size).step_by(local.len());
    share.try_for_each(|other| Whereabouts::fetch(boot, &segment, other))?;
    Ok(segment)
}

impl Host {
    fn join(boot: &mut Boot) -> Result<Self> {
        let (rank, size) = (boot.rank(), boot.size());
        settings::check(rank == 0)?;
        let quota = if size > 1 || boot.parent().is_some() { striate_boot::cpu_quota() } else { None };
        let (hosts, forced) = (boot.hosts()?, network::is_forced()?);
        let (job, survives) = (digest(boot.job()), boot.survives());
        let segment = match forced || hosts.is_some() {
            true => share_addresses(boot, hosts.as_deref())?,
            // The launcher's notices give the job's name.
            false if survives => share_segment(boot, 0, move || Ok(Segment::create_part(job, size, size)?), size == 1)?,
            false => share_segment(boot, 0, || Ok(Segment::create(size)?), size == 1)?,
        };
        segment.join(rank, quota)?;
        let cores = Cores::of([&segment].into_iter());
        let [on_machine, ranks_per_core] = match hosts {
            Some(_) => Whereabouts::ranks_per_core(&segment, rank),
            None => [1, size.div_ceil(cores.allowed.min(cores.quota).max(1))],
        };
        let host = Self {
            job: JobInfo { rank, size, appnum: boot.appnum(), universe_size: boot.universe_size() },
            rings: p2p::ring_size(segment.present()),
            parent: boot.parent(),
            segment,
            hosts,
            forced,
            survives,
            ranks_per_core,
            machine_is_crowded: on_machine > 1,
            crowding: AtomicU8::new(0),
        };
        host.set_crowding(Crowding::of(host.segment.present(), cores));
        Ok(host)
    }

    /// A rank of a job whose ranks are all in this process.
    #[cfg(test)]
    pub fn simulated(segment: Segment, rank: u32, rings: RingSize) -> Self {
        let job = JobInfo { rank, size: segment.ranks(), appnum: 0, universe_size: None };
        let (parent, hosts, forced, machine_is_crowded, crowding) = Default::default();
        Self {
            job,
            segment,
            rings,
            parent,
            hosts,
            forced,
            survives: true,
            ranks_per_core: 1,
            machine_is_crowded,
            crowding,
        }
    }

    /// The number of a rank's host within the job.
    pub fn host_of(&self, rank: u32) -> u32 {
        self.hosts.as_ref().map_or(0, |hosts| hosts[rank as usize])
    }

    /// Whether a rank of this job is reached through the network.
    pub fn is_far(&self, rank: u32) -> bool {
        rank != self.job.rank && (self.forced || self.host_of(rank) != self.host_of(self.job.rank))
    }

    /// The first rank of each other host.
    pub fn other_hosts(&self) -> impl Iterator<Item = u32> {
        let mut next = 0;
        let firsts = (0..self.job.size).filter(move |&rank| (self.host_of(rank) == next).then(|| next += 1).is_some());
        firsts.filter(|&rank| self.host_of(rank) != self.host_of(self.job.rank))
    }

    #[inline]
    pub fn mailbox(&self) -> &Mailbox {
        self.segment.mailbox(self.job.rank)
    }

    pub fn name(&self) -> Name {
        Name { job: self.segment.id(), rank: self.job.rank }
    }

    /// It changes as other jobs come and go, so it may steer only what ranks need not agree on.
    #[inline(always)]
    pub fn crowding(&self) -> Crowding {
        match self.crowding.load(Ordering::Relaxed) {
            0 => Crowding::Roomy,
            1 => Crowding::SharedCores,
            _ => Crowding::Rationed,
        }
    }

    /// Whether a waiting thread may keep its core. Other threads of this process may need it too.
    #[inline(always)]
    pub fn may_spin(&self) -> bool {
        self.crowding() == Crowding::Roomy && !crate::state::is_threaded()
    }

    pub fn set_crowding(&self, crowding: Crowding) {
        let crowding = match crowding {
            Crowding::Roomy if self.machine_is_crowded => Crowding::SharedCores,
            crowding => crowding,
        };
        self.crowding.store(crowding as u8, Ordering::Relaxed);
    }
}

/// Starts the engine, or counts one more user of it. The first call waits for the job's other ranks to make theirs.
pub fn init() -> Result {
    static STARTING: Mutex<()> = Mutex::new(());
    let (_alone, mut life) = (hold(&STARTING), life());
    if HOST.get().is_none() {
        let boot = match &mut life.boot {
            Some(boot) => boot,
            none => none.insert(Boot::from_env()?),
        };
        let joined = Host::join(boot)?;
        state::install(State::new(HOST.get_or_init(|| joined)));
        watch::start()?;
        boot.tune_in()?.map_or(Ok(()), news::listen)?;
        // A spawned job that cannot meet its parent ends, which takes this lock.
        drop(life);
        dynamic::meet_parent()?;
    }
    USERS.fetch_add(1, Ordering::Relaxed);
    Ok(())
}

/// Whether every [`init`] has been ended.
pub(crate) fn is_finalized() -> bool {
    users() == 0
}

/// How many calls of [`init`] have not been ended.
pub(crate) fn users() -> usize {
    USERS.load(Ordering::Relaxed)
}

/// Ends one [`init`]. The last one waits for the job's other ranks, since they may still need this one's memory.
pub fn finalize() -> Result {
    if USERS.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |users| users.checked_sub(1)).unwrap_or(1) == 1 {
        let job = Comm::of_engine();
        // After a death, the launcher's fence takes the place of the barrier.
        let met = job.barrier().and_then(|()| watch::check::finish(&job));
        met.or_else(|error| if error.is_failure() { Ok(()) } else { Err(error) })?;
        wait::wait_for(|| "messages to leave".into(), |state| (!state.owes_messages()).then_some(()))?;
        if host().survives && life().boot.as_mut().map(Boot::enter_last_fence).transpose()?.is_some() {
            wait::outside(None, &|| Ok(()), || news::is_released().then_some(()))?;
        }
        host().mailbox().has_finished.store(true, Ordering::Relaxed);
        let boot = life().boot.take();
        boot.map_or(Ok(()), leave)?;
    }
    Ok(())
}

fn leave(mut boot: Boot) -> Result {
    if let Some(net) = network::get() {
        // A process that exits takes with it what its connections still hold.
        net.settle(Duration::from_secs(2));
        net.hand_over();
    }
    if (host().forced || host().hosts.is_some()) && !host().survives {
        boot.fence()?;
    }
    Ok(boot.finalize()?)
}

/// Ends the whole job with `code`, and shows `message`. It works at any time, also before [`init`].
pub fn abort(code: i32, message: &str) -> ! {
    if let Some(boot) = &mut life().boot {
        boot.abort(code, message);
    }
    eprintln!("{message}");
    striate_boot::exit_at_once(striate_boot::abort_status(code))
}

/// Ends the whole job with `status`, which may be success.
pub fn end_job(status: u8) -> ! {
    life().boot.as_mut().map_or_else(|| striate_boot::exit_at_once(status), |boot| boot.end_job(status))
}

/// This process's place in its job, once the engine has been started.
pub fn job() -> Option<JobInfo> {
    HOST.get().map(|host| host.job)
}

/// This process as a peer. The ranks of its own job come first in the table.
pub fn me() -> PeerId {
    PeerId(host().job.rank)
}
