//! How the members of one group, or of two, come to know the same things.

use striate_shm::Note;

use super::channel::Channel;
use crate::network::{self, Whereabouts};
use crate::{Comm, Error, ErrorKind, Group, Result, fresh_context, jobs, me};

/// Sends words to the other group's leader, and gives those that it sent.
pub(crate) type Swap<'a> = &'a mut dyn FnMut(&[u64]) -> Result<Vec<u64>>;

/// One group's side of an agreement.
pub(super) struct Side<'a> {
    pub channel: &'a Channel,
    pub group: &'a Group,
    pub leader: u32,
    /// The way to the other group, if there is one. Only the leader's is used.
    pub swap: Option<Swap<'a>>,
}

/// What has been agreed on.
pub(super) struct Agreement {
    pub context: u64,
    /// What the leader of this process's group said.
    pub local: Vec<u64>,
    /// What the other leader said.
    pub remote: Vec<u64>,
}

/// The kinds of error that keep their kind on the way to other members.
const KINDS: [ErrorKind; 6] = {
    use ErrorKind::*;
    [Resource, Argument, Port, Spawn, Failed, Revoked]
};

/// The words and then a zero, or the error's text and then its kind from one.
fn pack(outcome: Result<Vec<u64>>) -> Vec<u64> {
    let (mut words, last) = match outcome {
        Ok(words) => (words, 0),
        Err(error) => {
            let kind = KINDS.iter().position(|&kind| kind == error.kind()).unwrap_or(0);
            (error.to_string().chars().map(u64::from).collect(), kind as u64 + 1)
        }
    };
    words.push(last);
    words
}

/// The inverse of [`pack`].
pub(crate) fn unpack(mut words: Vec<u64>) -> Result<Vec<u64>> {
    match words.pop() {
        Some(0) => Ok(words),
        kind => {
            let kind = kind.and_then(|kind| KINDS.get(kind as usize - 1)).unwrap_or(&KINDS[0]);
            Err(Error::new(*kind, words.iter().filter_map(|&word| char::from_u32(word as u32)).collect::<String>()))
        }
    }
}

fn another_call() -> Error {
    Error::new(ErrorKind::Argument, "the other group's leader is making another call")
}

impl Side<'_> {
    /// The leader picks a context, swaps its `words` with any other leader, and tells all. So it does with an error.
    pub fn agree(&mut self, words: impl FnOnce() -> Result<Vec<u64>>) -> Result<Agreement> {
        let own = (self.group.peer(self.leader) == me())
            .then(|| pack(self.lead(self.channel.check_open().and_then(|()| words()))));
        let told = self.channel.broadcast(self.group, self.leader, own.clone().unwrap_or_default());
        // The other leader may go on to another round. This one meets its group's failure there, and passes it on.
        let mut message = unpack(told.or_else(|error| own.filter(|_| error.is_failure()).ok_or(error))?)?;
        let remote = message.split_off(2 + message[1] as usize);
        Ok(Agreement { context: message[0], local: message.split_off(2), remote })
    }

    fn lead(&mut self, words: Result<Vec<u64>>) -> Result<Vec<u64>> {
        let message = words.map(|words| [vec![fresh_context(), words.len() as u64], words].concat());
        let Some(swap) = &mut self.swap else { return message };
        let theirs = swap(&pack(message.clone())).and_then(unpack);
        let (mut message, theirs) = (message?, theirs?);
        let [context, _, words @ ..] = &theirs[..] else {
            return Err(another_call());
        };
        message[0] = message[0].min(*context);
        message.extend(words);
        Ok(message)
    }

    /// Opens the network, and gives the notes on where the other group's members are. The inner error is this
    /// process's alone.
    fn swap_whereabouts(&mut self) -> Result<Result<Vec<Note>>> {
        let net = network::open_late();
        let note = net.as_ref().map_or([0; size_of::<Note>()], |net| Whereabouts::own(net).note());
        let words = note.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
        let words = self.channel.gather(self.group, self.leader, words);
        let bytes: Vec<u8> = self.agree(|| words)?.remote.into_iter().flat_map(u64::to_le_bytes).collect();
        Ok(net.map(|_| bytes.as_chunks().0.to_vec()))
    }

    /// Makes the intercommunicator with the other group, which may have jobs that this one has never met.
    pub fn connect(mut self, to_strangers: bool) -> Result<Comm> {
        let (group, leader) = (self.group, self.leader);
        let networked = self.channel.gather(group, leader, network::get().map(|_| 1).into_iter().collect());
        let island = networked.map(|networked| if networked.is_empty() { network::island() } else { 0 });
        let agreed = self.agree(|| Ok([vec![island?], jobs::describe(group, to_strangers)?].concat()))?;
        let ([own_island, ours @ ..], [other_island, theirs @ ..]) = (&agreed.local[..], &agreed.remote[..]) else {
            return Err(another_call());
        };
        let near = *own_island != 0 && own_island == other_island || jobs::are_own([ours, theirs]);
        let notes = if near { None } else { Some(self.swap_whereabouts()?) };
        let mut remote = notes.transpose().and_then(|notes| jobs::recognise(theirs, notes.as_deref()));
        if remote.as_ref().map_or(true, |remote| jobs::leaves_own(remote) || jobs::leaves_own(group)) {
            // Nobody may write to another job, or end, before all have attached it.
            let failures = self.channel.gather(group, leader, remote.is_err().then_some(1).into_iter().collect());
            let verdict = self.agree(|| failures)?;
            if !(verdict.local.is_empty() && verdict.remote.is_empty()) {
                remote = remote.and(Err(Error::new(ErrorKind::Resource, "a process could not reach the other jobs")));
            }
        }
        match remote? {
            remote if remote.peers().any(|peer| group.contains(peer)) => {
                Err(Error::new(ErrorKind::Argument, "the local and the remote group overlap"))
            }
            remote => Ok(Comm::new(agreed.context, group.clone(), Some(remote))),
        }
    }
}
