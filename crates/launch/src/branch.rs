//! Starts one agent through a remote shell, and tells what has become of it.

use std::os::fd::OwnedFd;
use std::process::Stdio;

use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::process::{self, Pid, Signal, WaitStatus};

use crate::channel::{self, Channel, Fault, VERSION, keep_last, unblock};
use crate::failure::Failure;
use crate::family::Wards;
use crate::plan::Plan;
use crate::protocol::{Down, Up};
use crate::reach::Reach;
use crate::signals::describe;
use crate::{Result, Trying, spawn};

/// How much of the end of a remote shell's standard error is kept, and how many lines of that are shown.
const COMPLAINTS_KEPT: usize = 2048;
const LINES_SHOWN: usize = 4;

/// How far an agent and those below it have come.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Phase {
    Running,
    /// Their ranks have ended.
    Idle,
    /// They have finished, or are lost.
    Done,
}

/// An agent that this process has started, with all the hosts that it reaches.
pub struct Branch {
    pub channel: Channel,
    pub phase: Phase,
    /// The indices of the hosts, the agent's own first.
    pub hosts: Vec<u32>,
    pub in_fence: bool,
    pub wards: Wards,
    /// Messages of output that have not been acknowledged.
    pub outputs_owed: u32,
    name: String,
    /// The remote shell, until it has been reaped.
    pub shell: Option<Pid>,
    program: String,
    stderr: Option<OwnedFd>,
    complaints: Vec<u8>,
    /// Whether the last tick found the connection closed.
    was_closed: bool,
}

/// Starts the agents for `hosts`: a few directly, and the rest through those.
pub fn grow(plan: &Plan, hosts: &[u32], secret: Option<&str>) -> Result<Vec<Branch>> {
    let Some(reach) = plan.options.reach.as_ref().filter(|_| !hosts.is_empty()) else { return Ok(Vec::new()) };
    let secret = secret.map_or_else(channel::fresh_secret, |secret| Ok(secret.into())).trying("make a secret")?;
    let count = hosts.len().min(reach.fanout as usize);
    let share = |nth| &hosts[nth * hosts.len() / count..(nth + 1) * hosts.len() / count];
    (0..count).map(|nth| Branch::start(plan, reach, share(nth), &secret)).collect()
}

impl Branch {
    fn start(plan: &Plan, reach: &Reach, hosts: &[u32], secret: &str) -> Result<Branch> {
        let host = &plan.options.dealt.hosts[hosts[0] as usize];
        let mut command = reach.command(host, &plan.striate, &plan.variables);
        let program = command.get_program().to_string_lossy().into_owned();
        let what = format!("run {program} to reach host {}", host.name);
        let pipe = || pipe_with(PipeFlags::CLOEXEC).trying(&what);
        let (stdin, stdout, stderr) = (pipe()?, pipe()?, pipe()?);
        let mut channel = Channel::to_agent(stdout.0, stdin.1, secret).trying(&what)?;
        channel.send(&Down::Start(Box::new(plan.clone()), hosts[0], hosts[1..].into()));
        unblock(&stderr.0).trying(&what)?;
        command.stdin(Stdio::from(stdin.0)).stdout(Stdio::from(stdout.1)).stderr(Stdio::from(stderr.1));
        Ok(Branch {
            shell: Some(spawn::helper(&mut command).trying(&what)?),
            channel,
            phase: Phase::Running,
            hosts: hosts.into(),
            in_fence: false,
            wards: Wards::default(),
            outputs_owed: 0,
            name: host.name.clone(),
            program,
            stderr: Some(stderr.0),
            complaints: Vec::new(),
            was_closed: false,
        })
    }

    /// Adds what [`Branch::receive`] waits for.
    pub fn interests<'a>(&'a self, list: &mut Vec<PollFd<'a>>) {
        self.channel.interests(list);
        list.extend(self.stderr.iter().map(|stderr| PollFd::new(stderr, PollFlags::IN)));
    }

    /// What the agent has said. One that cannot be understood is given up, and says that it has failed.
    pub fn receive(&mut self) -> Vec<Up> {
        self.read_complaints();
        let was_greeted = self.channel.is_greeted();
        let received = self.channel.receive();
        if self.channel.is_greeted() && !was_greeted {
            // What the login printed explains no later failure.
            self.complaints.clear();
        }
        match received {
            _ if self.phase == Phase::Done => Vec::new(),
            Ok(messages) => messages,
            Err(Fault::Garbled) => vec![Up::Failed(self.lose("its agent sent a message that makes no sense".into()))],
            Err(Fault::Version(theirs)) => {
                self.dismiss();
                vec![Up::Failed(Failure::Version { host: self.name.clone(), theirs, ours: VERSION.into() })]
            }
        }
    }

    fn read_complaints(&mut self) {
        let mut bytes = Vec::with_capacity(64 * 1024);
        match self.stderr.as_ref().map(|stderr| rustix::io::read(stderr, rustix::buffer::spare_capacity(&mut bytes))) {
            Some(Ok(1..)) => self.complaints.extend(bytes),
            Some(Err(Errno::AGAIN | Errno::INTR)) => {}
            _ => self.stderr = None,
        }
        keep_last(&mut self.complaints, COMPLAINTS_KEPT);
    }

    /// Sends a sign of life, and gives up an agent that has sent none for `patience` seconds.
    pub fn tick(&mut self, patience: f64) -> Option<Failure> {
        // A remote shell that closes its output is about to exit, and its status says more.
        let stays_closed = std::mem::replace(&mut self.was_closed, !self.channel.is_open());
        match self.channel.tick() {
            _ if self.phase == Phase::Done => None,
            true => Some(self.lose(format!("no answer for {patience} s"))),
            false => stays_closed.then(|| self.lose("the connection was closed".into())),
        }
    }

    /// What the end of the remote shell means. Ask after a last [`Branch::receive`].
    pub fn blame(&mut self, status: WaitStatus) -> Option<Failure> {
        let how = match status.terminating_signal() {
            Some(signal) => format!("was killed by {}", describe(signal)),
            None => format!("exited with status {}", status.exit_status().unwrap_or(1)),
        };
        (self.phase != Phase::Done).then(|| self.lose(format!("{} {how}", self.program)))
    }

    fn lose(&mut self, mut cause: String) -> Failure {
        self.dismiss();
        let was_reached = self.channel.is_greeted();
        let said =
            if self.complaints.is_empty() && !was_reached { self.channel.noise() } else { self.complaints.clone() };
        let said = String::from_utf8_lossy(&said);
        let lines: Vec<&str> = said.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        if !lines.is_empty() {
            let last = lines[lines.len().saturating_sub(LINES_SHOWN)..].join(" / ").replace(char::is_control, " ");
            cause = format!("{cause}, after: {last}");
        }
        Failure::Lost { host: self.name.clone(), was_reached, cause }
    }

    /// Stops waiting for the agent. If it lives, it finds its input closed and ends its ranks.
    pub fn dismiss(&mut self) {
        self.phase = Phase::Done;
        self.channel.hang_up();
        // `srun` needs the chance to cancel its step.
        self.signal_shell(Signal::TERM);
    }

    fn signal_shell(&self, signal: Signal) {
        if let Some(shell) = self.shell {
            let _ = process::kill_process_group(shell, signal);
        }
    }
}

impl Drop for Branch {
    fn drop(&mut self) {
        self.signal_shell(Signal::KILL);
    }
}
