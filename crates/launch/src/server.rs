//! The launcher's side of PMI-1, as a state machine with no I/O.

use std::collections::BTreeMap;
use std::fmt::Write;

use serde::{Deserialize, Serialize};
use striate_boot::mapping;
use striate_boot::wire::{KEY_MAX, Message, VALUE_MAX, unescape};

use crate::failure::Failure;

/// A fence carries what was put before it, up to this much, so that ranks need not ask. It fits a socket's buffer.
const MOST_SHARED_BYTES: usize = 64 * 1024;

/// How far a rank has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    Started,
    Initialized,
    Finalized,
}

/// Keys and their values.
pub type Puts = BTreeMap<String, String>;
/// A rank that has exited without failing, and how far it had come.
pub type Absence = (u32, Stage);

struct Client {
    appnum: u32,
    stage: Stage,
    /// Whether it speaks the dialect of [`striate_boot::wire`].
    native: bool,
    in_fence: bool,
    is_dead: bool,
}

/// One host's ranks, their fence, and a copy of the whole job's keys.
pub struct Server {
    job: String,
    universe_size: u32,
    clients: BTreeMap<u32, Client>,
    values: Puts,
    /// What was put since the last fence, here and on the hosts below.
    fresh: Puts,
    in_fence: usize,
    dead: usize,
    /// A rank of any host that can join no fence.
    absent: Option<Absence>,
    /// Whether any rank has initialised.
    uses_mpi: bool,
}

impl Server {
    /// `ranks` has each rank of this host with the index of its program, and `hosts` is the job's [`mapping`].
    pub fn new(job: &str, universe_size: u32, ranks: &[(u32, u32)], hosts: &str) -> Server {
        let client = |&(rank, appnum)| {
            (rank, Client { appnum, stage: Stage::Started, native: false, in_fence: false, is_dead: false })
        };
        Server {
            job: job.into(),
            universe_size,
            clients: ranks.iter().map(client).collect(),
            // MPICH asks for this key, and does without it.
            values: (hosts.len() < VALUE_MAX).then(|| (mapping::KEY.into(), hosts.into())).into_iter().collect(),
            fresh: Puts::new(),
            in_fence: 0,
            dead: 0,
            absent: None,
            uses_mpi: false,
        }
    }

    pub fn stage(&self, rank: u32) -> Stage {
        self.clients[&rank].stage
    }

    /// Acts on a line from `rank`, and passes each reply to `send` with the rank that it is for.
    pub fn handle(&mut self, rank: u32, line: &str, send: &mut dyn FnMut(u32, &str)) -> Result<(), Failure> {
        let message = Message(line);
        let client = self.clients.get_mut(&rank).expect("only ranks of this host are connected");
        let refusal = |problem: &str| Failure::Protocol { rank, problem: format!("{problem}: {line:.200}") };
        let field = |name| message.field(name).ok_or_else(|| refusal("sent an incomplete PMI request"));
        let (reply, is_acknowledgement) = match message.command() {
            "init" if message.field("pmi_version") != Some("1") => {
                ("response_to_init pmi_version=1 pmi_subversion=1 rc=-1".into(), false)
            }
            "init" if client.stage == Stage::Initialized => return Err(Failure::Vanished { rank }),
            "init" => {
                (client.stage, client.native) = (Stage::Initialized, message.field("striate") == Some("1"));
                self.uses_mpi = true;
                ("response_to_init pmi_version=1 pmi_subversion=1 rc=0".into(), true)
            }
            "get_maxes" => (format!("maxes kvsname_max=256 keylen_max={KEY_MAX} vallen_max={VALUE_MAX} rc=0"), false),
            "get_appnum" => (format!("appnum appnum={} rc=0", client.appnum), false),
            "get_my_kvsname" => (format!("my_kvsname kvsname={} rc=0", self.job), false),
            "get_universe_size" => (format!("universe_size size={} rc=0", self.universe_size), false),
            "put" => {
                let (key, value) = (field("key")?, field("value")?);
                self.fresh.insert(key.into(), value.into());
                self.values.insert(key.into(), value.into());
                ("put_result rc=0".into(), true)
            }
            "get" => match self.values.get(field("key")?) {
                Some(value) => (format!("get_result rc=0 value={value}"), false),
                None => ("get_result rc=-1 msg=no_such_key value=unknown".into(), false),
            },
            "barrier_in" if client.in_fence => return Err(refusal("entered one PMI fence twice")),
            "barrier_in" => {
                client.in_fence = true;
                self.in_fence += 1;
                return Ok(());
            }
            "finalize" => {
                client.stage = Stage::Finalized;
                ("finalize_ack rc=0".into(), true)
            }
            "abort" => {
                let (code, text) = (message.number("exitcode").unwrap_or(1), message.field("message"));
                return Err(Failure::Aborted { rank, code, message: text.map(unescape).unwrap_or_default() });
            }
            "end_job" => return Err(Failure::Ended { rank, status: message.number("exitcode").unwrap_or(1) }),
            "linked_to_open_mpi" => return Err(Failure::OpenMpi { rank }),
            _ if line.trim().is_empty() => return Ok(()),
            _ => return Err(refusal("sent a PMI request that this launcher does not serve")),
        };
        if !(is_acknowledgement && client.native) {
            send(rank, &format!("cmd={reply}\n"));
        }
        Ok(())
    }

    /// Whether all living ranks of this host are in a fence.
    pub fn is_fenced(&self) -> bool {
        self.in_fence + self.dead == self.clients.len()
    }

    /// Lets fences do without a rank, and says whether that is new.
    pub fn bury(&mut self, rank: u32) -> bool {
        let client = self.clients.get_mut(&rank).expect("only ranks of this host are buried");
        self.in_fence -= usize::from(std::mem::take(&mut client.in_fence));
        self.dead += usize::from(!client.is_dead);
        !std::mem::replace(&mut client.is_dead, true)
    }

    /// Adds what other hosts have put.
    pub fn gather(&mut self, puts: Puts) {
        self.fresh.extend(puts);
    }

    /// What was put and gathered since the last fence.
    pub fn take_puts(&mut self) -> Puts {
        std::mem::take(&mut self.fresh)
    }

    /// Ends the fence, given what all hosts have put before it.
    pub fn release(&mut self, puts: Puts, send: &mut dyn FnMut(u32, &str)) {
        const RELEASE: &str = "cmd=barrier_out rc=0\n";
        let mut with_values = String::new();
        for (key, value) in puts {
            if with_values.len() + "cmd=shared key= value=\n".len() + key.len() + value.len() <= MOST_SHARED_BYTES {
                let _ = writeln!(with_values, "cmd=shared key={key} value={value}");
            }
            self.values.insert(key, value);
        }
        with_values += RELEASE;
        for (&rank, client) in &mut self.clients {
            client.in_fence = false;
            send(rank, if client.native { &with_values } else { RELEASE });
        }
        self.in_fence = 0;
    }

    /// Notes that a rank has gone, and says whether that changes what [`Server::check_absence`] may find.
    pub fn note_absence(&mut self, absence: Absence) -> bool {
        let is_news = self.absent.is_none_or(|(_, known)| known != Stage::Started && absence.1 == Stage::Started);
        if is_news {
            self.absent = Some(absence);
        }
        is_news
    }

    /// Fails if a rank is gone that a fence needs, or that never came to `MPI_Init` though another did.
    pub fn check_absence(&self) -> Result<(), Failure> {
        match self.absent {
            Some((rank, stage)) if self.in_fence > 0 || (self.uses_mpi && stage == Stage::Started) => {
                Err(Failure::Absent { rank, stage })
            }
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NATIVE: &str = "cmd=init pmi_version=1 pmi_subversion=1 striate=1";
    const PLAIN: &str = "cmd=init pmi_version=1 pmi_subversion=1";

    fn two_ranks() -> Server {
        Server::new("job", 2, &[(0, 0), (1, 1)], "(vector,(0,1,2))")
    }

    /// What each of two ranks receives.
    fn play(server: &mut Server, lines: &[(u32, &str)]) -> Result<[String; 2], Failure> {
        let mut received = [String::new(), String::new()];
        for (rank, line) in lines {
            let send = &mut |to, reply: &str| received[to as usize] += reply;
            server.handle(*rank, line, send)?;
            if server.is_fenced() {
                let puts = server.take_puts();
                server.release(puts, send);
            }
            server.check_absence()?;
        }
        Ok(received)
    }

    #[test]
    fn only_a_native_client_gets_values_with_the_fence() {
        let server = &mut two_ranks();
        let [native, plain] =
            play(server, &[(0, NATIVE), (1, PLAIN), (1, "cmd=put key=k value=v"), (0, "cmd=barrier_in")]).unwrap();
        assert_eq!(native, "");
        assert!(plain.ends_with("cmd=put_result rc=0\n"));
        let [native, plain] = play(server, &[(1, "cmd=barrier_in"), (1, "cmd=get key=k")]).unwrap();
        assert_eq!(native, "cmd=shared key=k value=v\ncmd=barrier_out rc=0\n");
        assert_eq!(plain, "cmd=barrier_out rc=0\ncmd=get_result rc=0 value=v\n");
    }

    #[test]
    fn values_past_what_a_fence_carries_can_be_asked_for() {
        let server = &mut two_ranks();
        play(server, &[(0, NATIVE), (1, NATIVE)]).unwrap();
        for key in 0..200 {
            play(server, &[(0, &format!("cmd=put key={key} value={key:01000}"))]).unwrap();
        }
        let [release, _] = play(server, &[(0, "cmd=barrier_in"), (1, "cmd=barrier_in")]).unwrap();
        assert!(release.len() < MOST_SHARED_BYTES + 100 && !release.contains("key=199"));
        assert!(play(server, &[(1, "cmd=get key=199")]).unwrap()[1].ends_with("0199\n"));
    }

    #[test]
    fn a_fence_fails_whether_a_rank_left_before_or_during_it() {
        let (before, during) = (&mut two_ranks(), &mut two_ranks());
        assert!(before.note_absence((1, Stage::Finalized)) && !before.note_absence((0, Stage::Finalized)));
        assert!(matches!(play(before, &[(0, "cmd=barrier_in")]), Err(Failure::Absent { rank: 1, .. })));
        play(during, &[(0, "cmd=barrier_in")]).unwrap();
        during.note_absence((1, Stage::Started));
        assert!(matches!(during.check_absence(), Err(Failure::Absent { rank: 1, .. })));
    }

    #[test]
    fn nonsense_is_blamed_on_its_sender() {
        for line in ["hello", "cmd=put key=k", "cmd=get", "mcmd=spawn"] {
            assert!(matches!(play(&mut two_ranks(), &[(1, line)]), Err(Failure::Protocol { rank: 1, .. })), "{line}");
        }
    }
}
