//! Chooses each rank's CPUs, and keeps other jobs off them.
//!
//! A job claims a CPU by binding an abstract socket named after it. The kernel lets one process do so, and ends the
//! claim with the process, so there is no file to lock or to clean up.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

use serde::{Deserialize, Serialize};

use crate::text::count;
use crate::topology::{self, Level, Topology, groups};
use crate::{Result, refuse};

/// What the command line says about binding.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Binding {
    pub policy: Policy,
    /// Cores for each rank.
    pub width: Option<u32>,
    /// The CPUs to keep to.
    pub within: Option<Vec<usize>>,
    pub report: bool,
}

impl Binding {
    /// For a host without ranks.
    pub fn none() -> Binding {
        Binding { policy: Policy::None, ..Binding::default() }
    }
}

/// The value of `-bind-to`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Policy {
    /// Equal shares of all free cores.
    #[default]
    Shares,
    None,
    /// A number of groups for each rank.
    To(Level, Option<u32>),
    /// These CPUs for the ranks in turn.
    Listed(Vec<Vec<usize>>),
}

impl Policy {
    pub fn parse(text: &str) -> Result<Policy> {
        let lower = text.to_lowercase();
        let (name, detail) = lower.split_once(':').unwrap_or((&lower, ""));
        Ok(match (name, Level::parse(name)) {
            (_, Some(level)) if detail.starts_with(|c: char| c.is_ascii_digit()) => {
                Policy::To(level, Some(count("-bind-to", detail)?))
            }
            (_, Some(level)) => Policy::To(level, None),
            ("none" | "board" | "machine", _) => Policy::None,
            ("auto", _) => Policy::Shares,
            ("rr", _) => Policy::To(Level::Thread, None),
            ("user", _) => {
                match detail.split(',').map(|cpus| topology::parse_list(&cpus.replace('+', ","))).collect() {
                    Some(lists) => Policy::Listed(lists),
                    None => refuse!("-bind-to user needs CPUs such as user:0,1,2+3, not {text:?}"),
                }
            }
            _ => refuse!("-bind-to knows none, core, hwthread, l3cache, numa, socket and user:LIST, not {text:?}"),
        })
    }
}

/// Where a job's ranks run. Its claims end when it is dropped.
pub struct Placement<Claim = UnixDatagram> {
    /// Each rank's CPUs, or nothing if the ranks are unbound.
    pub ranks: Vec<Vec<usize>>,
    /// The CPUs that the job may use.
    pub usable: Vec<usize>,
    /// Whether a binding that was asked for had no room.
    pub denied: bool,
    _claims: Vec<Claim>,
}

/// Places `size` ranks of `threads` threads each on this host.
pub fn place(binding: &Binding, size: u32, threads: u32) -> Result<Placement> {
    let claim = |cpu| UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(format!("striate-cpu-{cpu}")).ok()?).ok();
    let host = Host { topology: &topology::of_this_host, cpus: topology::allowed(), claim: &claim };
    host.place(binding, size as usize, threads as usize)
}

struct Host<'a, Claim> {
    topology: Topology<'a>,
    cpus: Vec<usize>,
    claim: &'a dyn Fn(usize) -> Option<Claim>,
}

/// Each rank's CPUs, and the claims on them.
type Dealt<Claim> = (Vec<Vec<usize>>, Vec<Claim>);

impl<Claim> Host<'_, Claim> {
    fn place(mut self, binding: &Binding, size: usize, threads: usize) -> Result<Placement<Claim>> {
        if let Some(within) = &binding.within {
            self.check_allowed(within)?;
            self.cpus = within.clone();
        }
        let width = binding.width.map(|width| width as usize);
        let dealt = match (&binding.policy, width) {
            (Policy::None, _) => None,
            // A lone rank gains nothing from being bound.
            (Policy::Shares, None) if size == 1 => None,
            (Policy::Shares, None) => self.deal_cores(size, threads, usize::MAX),
            (Policy::Shares, Some(width)) => self.deal_cores(size, width, size * width),
            (&Policy::To(level @ (Level::Core | Level::Thread), each), _) => {
                let width = each.map(|each| each as usize).or(width).unwrap_or(threads);
                match level {
                    Level::Core => self.deal_cores(size, width, size * width),
                    _ => self.deal(self.threads(&self.cores()), size, width, size * width),
                }
            }
            // These groups are wide enough for the kernel to keep jobs apart inside them.
            (&Policy::To(level, _), _) => {
                let groups = groups(self.topology, level, &self.cpus);
                let of_rank = |rank| groups.get(rank * groups.len() / size).cloned();
                (0..size).map(of_rank).collect::<Option<_>>().map(|ranks| (ranks, Vec::new()))
            }
            (Policy::Listed(lists), _) => {
                lists.iter().try_for_each(|cpus| self.check_allowed(cpus))?;
                let claims = lists.iter().take(size).flatten().filter_map(|&cpu| (self.claim)(cpu)).collect();
                Some((lists.iter().cycle().take(size).cloned().collect(), claims))
            }
        };
        let asked = matches!((&binding.policy, width), (Policy::To(..), _) | (Policy::Shares, Some(_)));
        let denied = asked && dealt.is_none();
        let (mut ranks, claims) = dealt.unwrap_or_default();
        if ranks.is_empty() && binding.within.is_some() {
            ranks = vec![self.cpus.clone(); size];
        }
        Ok(Placement { ranks, usable: self.cpus, denied, _claims: claims })
    }

    fn check_allowed(&self, cpus: &[usize]) -> Result<()> {
        match cpus.iter().find(|cpu| !self.cpus.contains(cpu)) {
            Some(cpu) => refuse!("CPU {cpu} is not among those allowed here ({})", topology::format_list(&self.cpus)),
            None => Ok(()),
        }
    }

    /// The cores, socket by socket, so that neighbouring ranks share memory and caches.
    fn cores(&self) -> Vec<Vec<usize>> {
        let sockets = groups(self.topology, Level::Socket, &self.cpus);
        sockets.iter().flat_map(|socket| groups(self.topology, Level::Core, socket)).collect()
    }

    /// The hardware threads: the first of every core before any second.
    fn threads(&self, cores: &[Vec<usize>]) -> Vec<Vec<usize>> {
        let most = cores.iter().map(Vec::len).max().unwrap_or(0);
        (0..most).flat_map(|nth| cores.iter().filter_map(move |core| Some(vec![*core.get(nth)?]))).collect()
    }

    /// Deals whole cores if enough are free, and else hardware threads.
    fn deal_cores(&self, size: usize, least: usize, most: usize) -> Option<Dealt<Claim>> {
        if size * least > self.cpus.len() {
            return None;
        }
        let cores = self.cores();
        let threads = self.threads(&cores);
        self.deal(cores, size, least, most).or_else(|| self.deal(threads, size, least, most))
    }

    /// Claims up to `most` free units, and shares them equally if that gives each rank `least`.
    fn deal(&self, units: Vec<Vec<usize>>, size: usize, least: usize, most: usize) -> Option<Dealt<Claim>> {
        let claimed = |unit: Vec<usize>| {
            let claims: Vec<Claim> = unit.iter().map(|&cpu| (self.claim)(cpu)).collect::<Option<_>>()?;
            Some((unit, claims))
        };
        let free: Vec<_> = units.into_iter().filter_map(claimed).take(most).collect();
        let share = free.len() / size;
        if share < least {
            return None;
        }
        let (units, claims): (Vec<_>, Vec<_>) = free.into_iter().take(share * size).unzip();
        Some((units.chunks(share).map(<[_]>::concat).collect(), claims.into_iter().flatten().collect()))
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::rc::{Rc, Weak};

    use super::*;

    /// Two sockets that take CPU numbers in turn, four cores, and CPU `n + 4` as the twin of `n`.
    #[derive(Default)]
    struct Machine {
        claims: RefCell<[Weak<()>; 8]>,
    }

    impl Machine {
        fn place(&self, binding: &Binding, size: usize, threads: usize) -> Placement<Rc<()>> {
            let topology = |level, cpu: usize| {
                let period = if level == Level::Core { 4 } else { 2 };
                (0..8).filter(|other| other % period == cpu % period).collect()
            };
            let claim = |cpu: usize| {
                let (slot, claim) = (&mut self.claims.borrow_mut()[cpu], Rc::new(()));
                (slot.strong_count() == 0).then(|| *slot = Rc::downgrade(&claim)).map(|()| claim)
            };
            Host { topology: &topology, cpus: (0..8).collect(), claim: &claim }.place(binding, size, threads).unwrap()
        }
    }

    fn shown<Claim>(placement: &Placement<Claim>) -> String {
        placement.ranks.iter().map(|cpus| topology::format_list(cpus)).collect::<Vec<_>>().join(" ")
    }

    fn to(policy: &str) -> Binding {
        Binding { policy: Policy::parse(policy).unwrap(), ..Binding::default() }
    }

    #[test]
    fn each_policy_places_ranks_on_an_idle_host() {
        for (policy, size, threads, expected) in [
            ("auto", 1, 1, ""),
            ("auto", 2, 1, "0,2,4,6 1,3,5,7"),
            ("auto", 3, 1, "0,4 2,6 1,5"),
            ("auto", 5, 1, "0 2 1 3 4"),
            ("auto", 9, 1, ""),
            ("auto", 2, 5, ""),
            ("core", 2, 1, "0,4 2,6"),
            ("core", 1, 2, "0,2,4,6"),
            ("core:2", 1, 1, "0,2,4,6"),
            ("hwthread", 3, 1, "0 2 1"),
            ("socket", 3, 1, "0,2,4,6 0,2,4,6 1,3,5,7"),
            ("user:7,0+1", 3, 1, "7 0-1 7"),
            ("none", 2, 1, ""),
        ] {
            assert_eq!(shown(&Machine::default().place(&to(policy), size, threads)), expected, "{policy} for {size}");
        }
    }

    #[test]
    fn later_jobs_take_what_is_free_or_stay_unbound() {
        let machine = Machine::default();
        let first = machine.place(&to("core"), 2, 1);
        let second = machine.place(&to("auto"), 2, 1);
        assert_eq!(shown(&second), "1,5 3,7");
        let third = machine.place(&to("core"), 1, 1);
        assert!(third.ranks.is_empty() && third.denied);
        drop(first);
        assert_eq!(shown(&machine.place(&to("core"), 1, 1)), "0,4");
    }

    #[test]
    fn a_crowded_job_still_keeps_to_its_cpu_set() {
        let binding = Binding { within: Some(vec![2, 3]), ..Binding::default() };
        assert_eq!(shown(&Machine::default().place(&binding, 2, 1)), "2 3");
        assert_eq!(shown(&Machine::default().place(&binding, 3, 1)), "2-3 2-3 2-3");
    }
}
