//! `striate agent`: runs one host's part of a job, for a launcher at the other end of its standard input and output.

use std::io;
use std::os::fd::AsFd;
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::event::{Timespec, poll};

use crate::channel::{Channel, Fault, VERSION};
use crate::failure::Failure;
use crate::job::{self, Post};
use crate::protocol::{Down, Up};
use crate::reach::PATIENCE;
use crate::{Result, Trying, refuse};

/// An agent's connection to whoever started it.
pub struct Trunk {
    pub channel: Channel,
    /// Messages that have been read and not yet acted on.
    pub unread: Vec<Down>,
    /// Messages of output that have not been acknowledged.
    pub outputs_in_flight: u32,
    pub in_fence: bool,
    /// Whether the launcher has been suspended, and so sends no sign of life.
    pub is_resting: bool,
    pub is_lost: bool,
}

/// Serves one job with the Striate that is installed at `prefix`. What happens to the job is told to the launcher.
pub fn run_agent(prefix: &Path) -> Result<u8> {
    let ends = io::stdin()
        .as_fd()
        .try_clone_to_owned()
        .and_then(|reader| Channel::to_launcher(reader, io::stdout().as_fd().try_clone_to_owned()?));
    let mut channel = ends.trying("listen to the launcher")?;
    let mut unread = first_messages(&mut channel)?;
    let Down::Start(plan, host, below) = unread.remove(0) else { refuse!("the launcher did not describe a job") };
    let mut trunk = Trunk { channel, unread, outputs_in_flight: 0, in_fence: false, is_resting: false, is_lost: false };
    let post = Post { host: Some(host), below, variables: &plan.variables_for_agent(), trunk: Some(&mut trunk) };
    if let Err(error) = plan.enter_folder().and_then(|()| job::conduct(&plan, post, prefix)) {
        let failure = Failure::Unstarted { status: error.status(), cause: error.to_string() };
        trunk.channel.send(&Up::Failed(failure.on(&plan.options.dealt.hosts[host as usize].name)));
    }
    trunk.channel.send(&Up::Done);
    // Some remote shells drop what is still on its way when the command exits, so the launcher hangs up first.
    let (end, channel) = (Instant::now() + PATIENCE, &mut trunk.channel);
    while !trunk.is_lost && channel.is_open() && wait(channel, end) {
        channel.flush();
        let _ = channel.receive::<Down>();
    }
    Ok(0)
}

fn first_messages(channel: &mut Channel) -> Result<Vec<Down>> {
    let end = Instant::now() + PATIENCE;
    while channel.is_open() && wait(channel, end) {
        match channel.receive() {
            Ok(messages) if messages.is_empty() => {}
            Ok(messages) => return Ok(messages),
            Err(Fault::Version(theirs)) => refuse!("the launcher is Striate {theirs}, and this is {VERSION}"),
            Err(Fault::Garbled) => refuse!("the launcher sent a message that makes no sense"),
        }
    }
    refuse!("no launcher described a job; `striate agent` is only for `striate run` to start")
}

/// Sleeps until the channel has work. Says whether `end` is still ahead.
fn wait(channel: &Channel, end: Instant) -> bool {
    let (mut interests, left) = (Vec::new(), end.saturating_duration_since(Instant::now()));
    channel.interests(&mut interests);
    let _ = poll(&mut interests, Timespec::try_from(left).ok().as_ref());
    left > Duration::ZERO
}
