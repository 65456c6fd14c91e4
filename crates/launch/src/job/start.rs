//! Takes one host's part of a job through its stages: prepare, start agents and ranks, wait, clean up.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;
use std::time::{Duration, Instant};

use super::survive::Survival;
use super::{Alarm, Job};
use crate::agent::Trunk;
use crate::binding::{self, Binding, Placement};
use crate::branch::{self, Phase};
use crate::family::Family;
use crate::input::Input;
use crate::links::Links;
use crate::options::Options;
use crate::output::Output;
use crate::plan::Plan;
use crate::program::Program;
use crate::rank::{self, Starter};
use crate::redirect::Redirect;
use crate::server::Server;
use crate::signals::Signals;
use crate::sink::Sinks;
use crate::topology::format_list;
use crate::tree::Tree;
use crate::{Result, Trying};

/// How long the processes that ranks left behind may go on printing.
const LINGER: Duration = Duration::from_secs(1);

/// Runs a job with the Striate that is installed at `prefix`, and gives the launcher's exit status.
///
/// It takes over the process's signals and children, so call it once, from the only thread. If a signal ends the
/// job, the same signal ends this process.
pub fn run(options: &Options, prefix: &Path) -> Result<u8> {
    let plan = Plan::new(options, prefix)?;
    let hosts = &options.dealt.hosts;
    let (here, below): (Vec<u32>, _) = (0..hosts.len() as u32).partition(|&index| hosts[index as usize].is_here);
    conduct(&plan, Post { host: here.first().copied(), below, variables: &plan.variables, trunk: None }, prefix)
}

/// A process's place in the tree of a job's launcher and agents.
pub struct Post<'a> {
    /// The host whose ranks it starts. The launcher may have none.
    pub host: Option<u32>,
    /// The hosts that it is to reach.
    pub below: Vec<u32>,
    /// What its ranks inherit.
    pub variables: &'a [(OsString, OsString)],
    pub trunk: Option<&'a mut Trunk>,
}

/// Runs a post's part of the job. Only the launcher's status means something.
pub fn conduct(plan: &Plan, Post { host, below, variables, trunk }: Post, prefix: &Path) -> Result<u8> {
    let (options, ranks) = (&plan.options, plan.ranks_on(host));
    let own_host = host.map(|index| &options.dealt.hosts[index as usize]);
    let file_limit = rank::reserve_files(
        ranks.len() as u32,
        options.reach.as_ref().map_or(0, |r| below.len().min(r.fanout as usize)),
    )?;
    let redirect = (!options.no_redirect).then(|| Redirect::new(prefix)).transpose()?.flatten();
    let mut programs = BTreeMap::new();
    for appnum in ranks.chunk_by(|a, b| a.1 == b.1).map(|run| run[0].1) {
        programs.insert(appnum, Program::new(&options.apps[appnum as usize], options, variables, redirect.as_ref())?);
    }
    let threads = programs.values().map(|program| program.threads).max().unwrap_or(1);
    let policy = own_host.and_then(|host| host.binding.as_ref()).unwrap_or(&options.binding.policy).clone();
    let binding = host.map_or_else(Binding::none, |_| Binding { policy, ..options.binding.clone() });
    let placement = binding::place(&binding, ranks.len() as u32, threads)?;

    let universe_size = options.universe_size.unwrap_or(options.size().max(placement.usable.len() as u32));
    let starter = Starter::new(plan, (host, trunk.is_some()), ranks.len(), universe_size, file_limit)
        .trying("prepare the job")?;
    let server = Server::new(&plan.name, universe_size, &ranks, starter.mapping());
    let reader = options.stdin_rank.map(|rank| options.dealt.of_rank[rank as usize]);
    let sinks = if trunk.is_some() { Ok(Sinks::of_launcher()) } else { Sinks::own(plan.screens, options.label) };
    let family = match (starter.elder(), options.elder.is_some() && trunk.is_none()) {
        (None, _) => Ok(Family::default()),
        (Some(address), true) => Family::call(address),
        (Some(address), false) => Family::listen(address),
    };
    let mut job = Job {
        plan,
        host: own_host.filter(|_| options.dealt.is_spread()).map(|host| &host.name[..]),
        signals: Signals::catch().trying("catch signals")?,
        links: Links::new(starter.address(), server).trying("serve the ranks")?,
        input: Input::new(trunk.is_some(), reader.map(|reader| Some(reader) == host)).trying("relay input")?,
        output: sinks.and_then(|sinks| Output::new(sinks, plan.screens, options.size())).trying("relay output")?,
        branches: Vec::new(),
        trunk,
        running: BTreeMap::new(),
        alarms: Vec::new(),
        survival: Survival::new(family.trying("link the launchers of spawned jobs")?),
        failure: None,
        late_failure: None,
        abandoned: false,
        is_finishing: false,
    };
    if let Some(limit) = options.timeout.filter(|_| job.trunk.is_none()) {
        job.set_alarm(limit, Alarm::Timeout(limit));
    }
    job.introduce(&ranks, &placement);

    job.report_birth();

    let tree = Tree::adopt();
    job.branches = branch::grow(plan, &below, job.trunk.as_ref().map(|trunk| trunk.channel.secret()))?;
    job.tick();
    if let Err(error) = job.start_ranks(&ranks, &starter, &mut programs, &placement) {
        job.dismiss_branches();
        drop(job);
        tree.kill(&[]);
        return Err(error);
    }

    job.run_until(|job| job.running.is_empty() && job.branches_are(Phase::Idle) && !job.survival.family.has_children());
    job.survival.family.disown();
    job.agree_to_finish();
    if job.failure.is_none() && job.survival.family.elder.is_none() {
        job.wait_at_most(LINGER, |job| !job.output.has_writers() || job.failure.is_some());
    }
    drop((starter, placement));
    // What a spawned job's ranks have left may be the launchers of their replacements.
    if (job.failure.is_some() || job.survival.any_death()) && job.survival.family.elder.is_none() {
        tree.kill(&job.branches.iter().filter_map(|branch| branch.shell).collect::<Vec<_>>());
    }
    Ok(job.finish())
}

impl Job<'_> {
    fn introduce(&mut self, ranks: &[(u32, u32)], placement: &Placement) {
        let (options, on) = (&self.plan.options, self.host.map_or(String::new(), |host| format!("on host {host}, ")));
        if !options.quiet {
            options.notes.iter().filter(|_| self.trunk.is_none()).for_each(|note| self.output.say(note));
            if placement.denied {
                let denial = "the ranks are not bound: too few cores are free for the binding that was asked for";
                self.output.say(format_args!("{on}{denial}"));
            }
        }
        for (nth, (rank, _)) in ranks.iter().enumerate().filter(|_| options.binding.report) {
            match placement.ranks.get(nth) {
                Some(cpus) => self.output.say(format_args!("{on}rank {rank} is bound to CPUs {}", format_list(cpus))),
                None => self.output.say(format_args!("{on}rank {rank} is not bound")),
            }
        }
    }

    fn start_ranks(
        &mut self,
        ranks: &[(u32, u32)],
        starter: &Starter,
        programs: &mut BTreeMap<u32, Program>,
        placement: &Placement,
    ) -> Result<()> {
        for (nth, &(rank, appnum)) in ranks.iter().enumerate() {
            let streams = self.output.connect(rank).trying(format_args!("start rank {rank}"))?;
            let stdin = self.input.for_rank.take_if(|_| self.plan.options.stdin_rank == Some(rank));
            let program = programs.get_mut(&appnum).expect("every program of this host was looked up");
            let (pid, socket) =
                starter.start((rank, appnum, nth), program, placement.ranks.get(nth), stdin, streams)?;
            self.running.insert(pid.as_raw_nonzero().get(), rank);
            self.links.add(rank, pid, socket).trying(format_args!("serve rank {rank}"))?;
            // Starting many ranks can take longer than other hosts wait for a sign of life.
            if self.host.is_some() {
                self.turn(Some(Instant::now()));
                if self.failure.is_some() {
                    break;
                }
            }
        }
        self.input.start().trying("forward standard input")
    }
}
