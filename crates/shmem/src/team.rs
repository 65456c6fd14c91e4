//! Teams and active sets, each of which is a communicator.

use std::sync::Arc;

use striate_engine::{Comm, Group, construct, hold};

use crate::boundary::{Call, Ptr};
use crate::context;
use crate::handles::{CAPACITY, Table};
use crate::life::job;

/// The one bit of a configuration's mask.
const NUM_CONTEXTS: i64 = 1;

pub struct Team {
    pub comm: Comm,
    config: TeamConfig,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct TeamConfig {
    num_contexts: i32,
}

static TEAMS: Table<Team> = Table::new();

impl Team {
    pub fn new(comm: Comm) -> Self {
        Self { comm, config: TeamConfig::default() }
    }

    /// The number in the world of a member. A job's own ranks are the first of a process's peers.
    pub fn world_pe(&self, pe: i32) -> Option<u32> {
        ((pe as u32) < self.comm.size()).then(|| self.comm.group().peer(pe as u32).0)
    }

    /// Makes the team of some of these PEs, collectively. PEs may give different groups if those are disjoint.
    fn subteam(&self, call: Call, group: &Group, config: TeamConfig) -> TeamHandle {
        let Some(comm) = call.need(construct::create(&self.comm, group)) else { return TeamHandle::INVALID };
        let handle = TEAMS.insert(Self { comm, config });
        TeamHandle(handle.unwrap_or_else(|| call.fail(format_args!("a PE can be in {CAPACITY} teams at once"))))
    }
}

impl TeamConfig {
    fn read(call: Call, config: Ptr<Self>, mask: i64) -> Option<Self> {
        match mask {
            0 => Some(Self::default()),
            NUM_CONTEXTS => Some(config.read(call, "config", 0)).filter(|config| config.num_contexts >= 0),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
#[repr(transparent)]
pub struct TeamHandle(usize);

impl TeamHandle {
    pub const INVALID: Self = Self(0);
    pub const WORLD: Self = Self(1);
    const SHARED: Self = Self(2);

    /// The team, unless this is `SHMEM_TEAM_INVALID`.
    #[inline]
    pub fn get(self, call: Call) -> Option<&'static Team> {
        match self {
            Self::INVALID => None,
            Self::WORLD => Some(&job(call).world),
            Self::SHARED => Some(&job(call).shared),
            _ => TEAMS.get(self.0).or_else(|| call.fail("team is not a team, or has been destroyed")),
        }
    }

    /// The communicator for a collective.
    #[inline]
    pub fn comm(self, call: Call) -> &'static Comm {
        &self.get(call).unwrap_or_else(|| call.fail("team is SHMEM_TEAM_INVALID")).comm
    }
}

pub fn my_pe(call: Call, team: TeamHandle) -> i32 {
    team.get(call).map_or(-1, |team| team.comm.rank() as i32)
}

pub fn n_pes(call: Call, team: TeamHandle) -> i32 {
    team.get(call).map_or(-1, |team| team.comm.size() as i32)
}

pub fn get_config(call: Call, team: TeamHandle, mask: i64, config: Ptr<TeamConfig>) -> i32 {
    match (team.get(call), mask) {
        (Some(_), 0) => {}
        (Some(team), NUM_CONTEXTS) if !config.0.is_null() => config.reply(call, "config", team.config),
        _ => return 1,
    }
    0
}

pub fn translate_pe(call: Call, from: TeamHandle, pe: i32, to: TeamHandle) -> i32 {
    let translate = |(from, to): (&Team, &Team)| to.comm.group().rank_of(striate_engine::PeerId(from.world_pe(pe)?));
    from.get(call).zip(to.get(call)).and_then(translate).map_or(-1, |pe| pe as i32)
}

/// `size` members of `parent`, if they all exist and differ.
fn progression(parent: &Group, start: i64, stride: i64, size: i64) -> Option<Group> {
    let exists = |pe: i64| (0..i64::from(parent.size())).contains(&pe);
    let is_sound = size > 0 && exists(start) && exists(start + stride * (size - 1)) && (stride != 0 || size == 1);
    is_sound.then(|| parent.include((0..size).map(|index| (start + stride * index) as u32)))
}

pub fn split_strided(
    call: Call,
    parent: TeamHandle,
    start: i32,
    stride: i32,
    size: i32,
    config: Ptr<TeamConfig>,
    mask: i64,
    team: Ptr<TeamHandle>,
) -> i32 {
    let made = parent.get(call).and_then(|parent| {
        let group = progression(parent.comm.group(), start.into(), stride.into(), size.into())?;
        Some(parent.subteam(call, &group, TeamConfig::read(call, config, mask)?))
    });
    team.reply(call, "new_team", made.unwrap_or(TeamHandle::INVALID));
    made.is_none().into()
}

pub fn split_2d(
    call: Call,
    parent: TeamHandle,
    width: i32,
    row_config: Ptr<TeamConfig>,
    row_mask: i64,
    row: Ptr<TeamHandle>,
    column_config: Ptr<TeamConfig>,
    column_mask: i64,
    column: Ptr<TeamHandle>,
) -> i32 {
    let made = parent.get(call).filter(|_| width > 0).and_then(|parent| {
        let configs =
            [TeamConfig::read(call, row_config, row_mask)?, TeamConfig::read(call, column_config, column_mask)?];
        let (all, me, width) = (parent.comm.group(), parent.comm.rank(), width as u32);
        let row = all.include((me - me % width..all.size()).take(width as usize));
        let column = all.include((me % width..all.size()).step_by(width as usize));
        Some([parent.subteam(call, &row, configs[0]), parent.subteam(call, &column, configs[1])])
    });
    let teams = made.unwrap_or([TeamHandle::INVALID; 2]);
    row.reply(call, "xaxis_team", teams[0]);
    column.reply(call, "yaxis_team", teams[1]);
    made.is_none().into()
}

pub fn destroy(call: Call, team: TeamHandle) {
    if team == TeamHandle::WORLD || team == TeamHandle::SHARED {
        call.fail("a predefined team cannot be destroyed");
    }
    if team.get(call).is_some() {
        context::destroy_those_of(call, team);
        TEAMS.remove(team.0);
    }
}

pub fn destroy_all() {
    TEAMS.remove_if(|_| true);
}

/// The communicator of an active set, which its members make when they first use it.
pub fn active_set(call: Call, start: i32, log_stride: i32, size: i32) -> Arc<Comm> {
    let job = job(call);
    let key = [start, if size == 1 { 0 } else { log_stride }, size].map(|number| number as u32);
    if let Some(comm) = hold(&job.active_sets).get(&key) {
        return comm.clone();
    }
    let refuse = |cause: &str| -> ! {
        call.fail(format_args!(
            "the active set of PE_start = {start}, logPE_stride = {log_stride}, PE_size = {size} {cause}"
        ))
    };
    let group = (key[1] < 31).then(|| progression(job.world.comm.group(), start.into(), 1 << key[1], size.into()));
    let group = group.flatten().unwrap_or_else(|| refuse(&format!("does not fit the job's {} PEs", job.size)));
    let made = call.need(construct::create_named(&group, format!("OpenSHMEM active set {key:?}").as_bytes()));
    let comm = Arc::new(made.unwrap_or_else(|| refuse(&format!("does not hold the caller, PE {}", job.me))));
    hold(&job.active_sets).insert(key, comm.clone());
    comm
}
