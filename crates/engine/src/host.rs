//! Joins and leaves the job, and holds what never changes in between.

use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock};

use striate_boot::Boot;
use striate_boot::spawn::Parent;
use striate_shm::{Cores, Handover, Mailbox, Name, RingSize, Segment, fetch_segment};

use crate::mutex::hold;
use crate::state::{self, State};
use crate::{Comm, Result, dynamic, p2p, settings, wait};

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

struct Life {
    /// Initialisations that have not been finalised.
    users: usize,
    /// Gone once the launcher has been told that this rank may exit.
    boot: Option<Boot>,
}

fn life() -> MutexGuard<'static, Life> {
    static LIFE: Mutex<Life> = Mutex::new(Life { users: 0, boot: None });
    hold(&LIFE)
}

#[inline(always)]
pub(crate) fn host() -> &'static Host {
    HOST.get().expect("the engine is initialised before it is used")
}

impl Host {
    fn join(boot: &mut Boot) -> Result<Self> {
        const KEY: &str = "striate-segment";
        let (rank, size) = (boot.rank(), boot.size());
        settings::check(rank == 0)?;
        let quota = if size > 1 || boot.parent().is_some() { striate_boot::cpu_quota() } else { None };
        let segment = if rank > 0 {
            boot.fence()?;
            fetch_segment(&boot.get(KEY)?)?
        } else {
            let segment = Segment::create(size)?;
            if size > 1 {
                let handover = Handover::listen()?;
                boot.put(KEY, handover.name())?;
                boot.fence()?;
                handover.serve(&segment)?;
            }
            segment
        };
        segment.join(rank, quota)?;
        let crowding = AtomicU8::new(Crowding::of(size, Cores::of([&segment].into_iter())) as u8);
        let job = JobInfo { rank, size, appnum: boot.appnum(), universe_size: boot.universe_size() };
        Ok(Self { job, segment, rings: p2p::ring_size(size), parent: boot.parent(), crowding })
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

    pub fn set_crowding(&self, crowding: Crowding) {
        self.crowding.store(crowding as u8, Ordering::Relaxed);
    }
}

/// Starts the engine, or counts one more user of it. The first call waits for the job's other ranks to make theirs.
pub fn init() -> Result {
    let mut life = life();
    if HOST.get().is_none() {
        let boot = match &mut life.boot {
            Some(boot) => boot,
            none => none.insert(Boot::from_env()?),
        };
        let joined = Host::join(boot)?;
        state::install(State::new(HOST.get_or_init(|| joined)));
        dynamic::meet_parent()?;
    }
    life.users += 1;
    Ok(())
}

/// Whether every [`init`] has been ended.
pub(crate) fn is_finalized() -> bool {
    life().users == 0
}

/// Ends one [`init`]. The last one waits for the job's other ranks, since they may still need this one's memory.
pub fn finalize() -> Result {
    let last = {
        let mut life = life();
        life.users = life.users.saturating_sub(1);
        life.users == 0
    };
    if last {
        Comm::of_engine().barrier()?;
        wait::wait_for(|| "messages to leave".into(), |state| (!state.owes_messages()).then_some(()))?;
        life().boot.take().map_or(Ok(()), |mut boot| boot.finalize())?;
    }
    Ok(())
}

/// Ends the whole job with `code`, and shows `message`. It works at any time, also before [`init`].
pub fn abort(code: i32, message: &str) -> ! {
    if let Some(boot) = &mut life().boot {
        boot.abort(code, message);
    }
    eprintln!("{message}");
    striate_boot::exit_at_once(striate_boot::abort_status(code))
}

/// This process's place in its job, once the engine has been started.
pub fn job() -> Option<JobInfo> {
    HOST.get().map(|host| host.job)
}

/// This process as a peer. The ranks of its own job come first in the table.
pub fn me() -> PeerId {
    PeerId(host().job.rank)
}
