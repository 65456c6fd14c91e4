//! The rank's side of PMI-1: put, fence and get.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::time::{SystemTime, UNIX_EPOCH};

use crate::pmix::Pmix;
use crate::spawn::Parent;
use crate::survival::{self, Gone, Wireless};
use crate::wire::{self, Lines, Message, escape, unescape};
use crate::{Error, Ticket, discover, mapping};

/// A process's membership of its job. Hold one at a time.
#[derive(Debug)]
pub struct Boot {
    rank: u32,
    size: u32,
    job: String,
    appnum: u32,
    universe_size: Option<u32>,
    parent: Option<Parent>,
    survives: bool,
    /// The sizes of the launcher's buffers for a key and for a value.
    limits: [usize; 2],
    /// Escaped keys and values that need no question: our own, and those that came with a fence.
    known: BTreeMap<String, String>,
    link: Option<Link>,
    /// Takes the place of `link`.
    pmix: Option<Pmix>,
}

impl Boot {
    /// Joins the job that the environment names. A process that no launcher started is a job of one, and so is a
    /// child of a rank that has joined.
    pub fn from_env() -> Result<Boot, Error> {
        let mut boot = Boot {
            rank: 0,
            size: 1,
            job: String::new(),
            appnum: 0,
            universe_size: None,
            parent: None,
            survives: false,
            limits: [wire::KEY_MAX, wire::VALUE_MAX],
            known: BTreeMap::new(),
            link: None,
            pmix: None,
        };
        if discover::offers_pmix() {
            let pmix = Pmix::connect()?;
            (boot.rank, boot.size, boot.job) = (pmix.rank(), pmix.size, pmix.job());
            (boot.appnum, boot.universe_size) = (pmix.appnum().unwrap_or(0), pmix.universe_size());
            return Ok(Boot { pmix: Some(pmix), ..boot });
        }
        let Some(seat) = discover::seat()? else {
            return Ok(Boot { job: fresh_job_name(), ..boot });
        };
        (boot.rank, boot.size) = (seat.rank, seat.size);
        let native = seat.ticket.is_some();
        let mut link = Link { stream: &seat.stream, native, unsent: String::new(), received: Lines::default() };
        if let Some(ticket) = &seat.ticket {
            link.send("cmd=init pmi_version=1 pmi_subversion=1 striate=1")?;
            (boot.job, boot.appnum) = (ticket.job.clone(), ticket.appnum);
            (boot.universe_size, boot.parent) = (Some(ticket.universe_size), ticket.parent);
            boot.survives =
                std::env::var(Ticket::VARIABLE).is_ok_and(|text| Message(&text).field(survival::WORD).is_some());
        } else {
            boot.introduce(&mut link)?;
        }
        boot.link = Some(link);
        Ok(boot)
    }

    /// Asks another launcher for what `striate run` puts in its ticket.
    fn introduce(&mut self, link: &mut Link) -> Result<(), Error> {
        link.ask("cmd=init pmi_version=1 pmi_subversion=1", "response_to_init")?;
        let maxes = link.ask("cmd=get_maxes", "maxes")?;
        for (limit, name) in self.limits.iter_mut().zip(["keylen_max", "vallen_max"]) {
            *limit = Message(&maxes).number(name).unwrap_or(*limit);
        }
        self.appnum = Message(&link.ask("cmd=get_appnum", "appnum")?).number("appnum").unwrap_or(0);
        let universe = link.ask("cmd=get_universe_size", "universe_size")?;
        self.universe_size = Message(&universe).number("size").filter(|&size| size > 0);
        let reply = link.ask("cmd=get_my_kvsname", "my_kvsname")?;
        let Some(job) = Message(&reply).field("kvsname") else {
            return Err(Error::Reply { expected: "the job's name", reply });
        };
        self.job = job.into();
        Ok(())
    }

    /// This process's rank in the job.
    pub fn rank(&self) -> u32 {
        self.rank
    }

    /// How many ranks the job has.
    pub fn size(&self) -> u32 {
        self.size
    }

    /// A name that the job's ranks share, and no other running job has. Under Hydra it includes the host's name.
    pub fn job(&self) -> &str {
        &self.job
    }

    /// Which of the command line's programs this rank runs, from 0.
    pub fn appnum(&self) -> u32 {
        self.appnum
    }

    /// How many processes could usefully run, if the launcher says.
    pub fn universe_size(&self) -> Option<u32> {
        self.universe_size
    }

    /// Who spawned the job, if anybody did.
    pub fn parent(&self) -> Option<Parent> {
        self.parent
    }

    /// Whether the job goes on when a rank dies.
    pub fn survives(&self) -> bool {
        self.survives
    }

    /// Ends the start of such a job, with a fence, and gives the way to hear of deaths. The only fence that may follow is
    /// the [last](Self::enter_last_fence), and no get.
    pub fn tune_in(&mut self) -> Result<Option<Wireless>, Error> {
        if !self.survives {
            return Ok(None);
        }
        self.put(survival::JOINED, "1")?;
        self.fence()?;
        Ok(self
            .link
            .as_mut()
            .map(|link| Wireless { stream: link.stream, received: std::mem::take(&mut link.received) }))
    }

    /// Enters the fence that ends such a job. It does not wait.
    pub fn enter_last_fence(&mut self) -> Result<(), Error> {
        self.put(survival::LEAVING, "1")?;
        self.link.as_mut().map_or(Ok(()), |link| link.send("cmd=barrier_in"))
    }

    /// For each rank the index of its host, numbered from 0 in order of first appearance; `None` if all share one.
    ///
    /// Every rank must call it at the same point: under a launcher that does not know, it takes a fence.
    pub fn hosts(&mut self) -> Result<Option<Vec<u32>>, Error> {
        match self.pmix.as_ref().map(Pmix::hosts) {
            _ if self.size == 1 => return Ok(None),
            Some(Some(hosts)) => return Ok(mapping::renumber(hosts)),
            Some(None) => return self.compare_host_names(),
            None => {}
        }
        let Some(seat) = discover::seat()? else { return Ok(None) };
        let text = match (&seat.ticket, &seat.mapping) {
            (Some(_), None) => return Ok(None),
            (Some(_), Some(text)) => text.clone(),
            (None, _) => match self.get(mapping::KEY) {
                Err(Error::Missing(_)) => String::new(),
                answer => answer?,
            },
        };
        match mapping::parse(&text, self.size) {
            Some(hosts) => Ok(mapping::renumber(hosts)),
            // Launchers leave out a mapping that is too long.
            None => self.compare_host_names(),
        }
    }

    fn compare_host_names(&mut self) -> Result<Option<Vec<u32>>, Error> {
        let key = |rank| format!("striate-host-name-{rank}");
        self.put(&key(self.rank), std::fs::read_to_string("/proc/sys/kernel/hostname")?.trim())?;
        self.fence()?;
        Ok(mapping::renumber((0..self.size).map(|rank| self.get(&key(rank))).collect::<Result<Vec<_>, _>>()?))
    }

    /// Publishes a value, which every rank can get after the next fence. Put each key once in a job.
    ///
    /// Any text will do, up to 63 bytes in a key and 1023 in a value; a byte that PMI cannot carry counts as three.
    /// Under PMIx, a key is found fastest if it ends in the rank that puts it.
    pub fn put(&mut self, key: &str, value: &str) -> Result<(), Error> {
        let (name, value) = (escape(key), escape(value));
        for ((part, length), size) in [("name", name.len()), ("value", value.len())].into_iter().zip(self.limits) {
            if length >= size {
                return Err(Error::TooLong { part, key: key.into(), length, limit: size.saturating_sub(1) });
            }
        }
        if let Some(link) = &mut self.link {
            let request = format!("cmd=put kvsname={} key={name} value={value}", self.job);
            if link.native {
                link.queue(&request);
            } else {
                link.ask(&request, "put_result")?;
            }
        }
        self.pmix.iter_mut().for_each(|pmix| pmix.put(&name, &value));
        self.known.insert(name, value);
        Ok(())
    }

    /// Waits until every rank has called it, and makes what they put visible.
    pub fn fence(&mut self) -> Result<(), Error> {
        if let Some(pmix) = &mut self.pmix {
            self.known.clear();
            return pmix.fence();
        }
        let Some(link) = &mut self.link else { return Ok(()) };
        // The launcher answers for earlier keys, so none is stale if a rank has put it again.
        self.known.clear();
        link.send("cmd=barrier_in")?;
        loop {
            let line = link.receive()?;
            let message = Message(&line);
            match (message.command(), message.field("key"), message.field("value")) {
                ("shared", Some(key), Some(value)) => self.known.insert(key.into(), value.into()),
                _ => return expect(line, "barrier_out").map(drop),
            };
        }
    }

    /// The value that some rank put before the last fence.
    pub fn get(&mut self, key: &str) -> Result<String, Error> {
        let name = escape(key);
        if let Some(pmix) = &mut self.pmix {
            let last_number = key.rsplit(|letter: char| !letter.is_ascii_digit()).next().and_then(|n| n.parse().ok());
            pmix.search(&name, last_number, &mut self.known)?;
        }
        if let Some(value) = self.known.get(&name) {
            return Ok(unescape(value));
        }
        let missing = || Error::Missing(key.into());
        let link = self.link.as_mut().ok_or_else(missing)?;
        link.send(&format!("cmd=get kvsname={} key={name}", self.job))?;
        let reply = link.receive()?;
        if !Message(&reply).succeeded() {
            return Err(missing());
        }
        Message(&expect(reply, "get_result")?).field("value").map(unescape).ok_or_else(missing)
    }

    /// Tells the launcher that this rank may now exit. It waits for no other rank.
    pub fn finalize(&mut self) -> Result<(), Error> {
        match self.link.take() {
            Some(mut link) if link.native => link.send("cmd=finalize"),
            Some(mut link) => link.ask("cmd=finalize", "finalize_ack").map(drop),
            None => self.pmix.take().map_or(Ok(()), Pmix::finalize),
        }
    }

    /// Ends the whole job with the status [`abort_status`]`(code)`. `message` is shown once, on standard error.
    pub fn abort(&mut self, code: i32, message: &str) -> ! {
        flush_stdout();
        let message = message.trim_end();
        let shown = self.link.as_mut().filter(|link| link.native).is_some_and(|link| {
            let start: String = message.chars().take(wire::LINE_MAX / 16).collect();
            link.send(&format!("cmd=abort exitcode={code} message={}", escape(&start))).is_ok()
        });
        if !shown {
            let colon = if message.is_empty() { "" } else { ": " };
            let line = format!("striate: rank {} aborted with code {code}{colon}{message}\n", self.rank);
            let _ = io::stderr().write_all(line.as_bytes());
            self.end_job(abort_status(code));
        }
        exit_at_once(abort_status(code))
    }

    /// Ends the whole job with `status`, which may be success.
    pub fn end_job(&mut self, status: u8) -> ! {
        flush_stdout();
        if let Some(link) = &mut self.link {
            let _ = link.send(&format!("cmd={} exitcode={status}", if link.native { "end_job" } else { "abort" }));
        }
        self.pmix.iter().for_each(|pmix| pmix.abort(status));
        exit_at_once(status)
    }
}

/// Writes out what the C library holds of standard output.
pub fn flush_stdout() {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
    }
    // SAFETY: `stdout` is the C library's own stream, which is valid for the life of the process.
    unsafe { libc::fflush(stdout) };
}

/// Ends the process from any thread. Exit handlers are skipped, because they might call MPI or be running already.
pub fn exit_at_once(status: u8) -> ! {
    flush_stdout();
    // SAFETY: `_exit` has no precondition.
    unsafe { libc::_exit(status.into()) }
}

/// The exit status of a job that was aborted with `code`: its low byte, but never success.
pub fn abort_status(code: i32) -> u8 {
    (code as u8).max(1)
}

/// A job name that is unique on this host, even among containers that share a network but not process ids.
pub fn fresh_job_name() -> String {
    let nanoseconds = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos();
    format!("striate-{}-{nanoseconds:x}", std::process::id())
}

#[derive(Debug)]
struct Link {
    stream: &'static UnixStream,
    /// Whether the launcher speaks the dialect of [`wire`]. Others get one request at a time.
    native: bool,
    unsent: String,
    received: Lines,
}

impl Link {
    fn queue(&mut self, request: &str) {
        self.unsent.extend([request, "\n"]);
    }

    fn send(&mut self, request: &str) -> Result<(), Error> {
        self.queue(request);
        let unsent = std::mem::take(&mut self.unsent);
        let mut rest = unsent.as_bytes();
        while !rest.is_empty() {
            // SAFETY: the pointer and the length are those of a live slice.
            let sent =
                unsafe { libc::send(self.stream.as_raw_fd(), rest.as_ptr().cast(), rest.len(), libc::MSG_NOSIGNAL) };
            match usize::try_from(sent) {
                Ok(sent) => rest = &rest[sent..],
                Err(_) => retry_if_interrupted(io::Error::last_os_error())?,
            }
        }
        Ok(())
    }

    fn receive(&mut self) -> Result<String, Error> {
        let mut buffer = [0; 4096];
        loop {
            // News may be left from the program that a wrapper ran before this one.
            if let Some(line) = std::iter::from_fn(|| self.received.pop()).find(|line| Gone::parse(line).is_none()) {
                return Ok(line);
            }
            if self.received.overflowed() {
                return Err(io::Error::other("it sent a line without an end").into());
            }
            match self.stream.read(&mut buffer) {
                Ok(0) => return Err(io::Error::other("it hung up").into()),
                Ok(length) => self.received.push(&buffer[..length]),
                Err(error) => retry_if_interrupted(error)?,
            }
        }
    }

    fn ask(&mut self, request: &str, expected: &'static str) -> Result<String, Error> {
        self.send(request)?;
        expect(self.receive()?, expected)
    }
}

fn retry_if_interrupted(error: io::Error) -> io::Result<()> {
    if error.kind() == io::ErrorKind::Interrupted { Ok(()) } else { Err(error) }
}

fn expect(reply: String, expected: &'static str) -> Result<String, Error> {
    let message = Message(&reply);
    if message.command() == expected && message.succeeded() { Ok(reply) } else { Err(Error::Reply { expected, reply }) }
}
