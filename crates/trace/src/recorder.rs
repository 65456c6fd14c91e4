//! Writes a rank's trace.

use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use crate::format::{self, EXTENSION, LONGEST_NUMBER, LONGEST_TEXT, MAGIC, VERSION, tag};
use crate::window::{Window, room_for};
use crate::{Identity, Place, Stamp, Stop, Transfer, limit, now};

/// Room that is always kept for the record that ends the file.
const LAST_RECORD: usize = 1 + 3 * LONGEST_NUMBER;

/// Appends records to one rank's file.
///
/// No method fails: at the limit or on a full disk, recording stops with a note in the file. **Drop it when the rank
/// is done**, since a file that was not closed reads as that of a rank that died.
pub struct Recorder {
    window: Window,
    open: bool,
    time: u64,
    algorithms: Vec<Box<str>>,
    process: u32,
}

impl Recorder {
    /// Starts a new file in `folder`, which is made if need be, with the limit that the environment sets.
    pub fn create(folder: &Path, who: &Identity) -> io::Result<Self> {
        let limit = limit::from_environment().map_err(|cause| io::Error::new(io::ErrorKind::InvalidInput, cause))?;
        Self::with_limit(folder, who, limit)
    }

    /// Like [`create`](Self::create), for a file of at most `limit` bytes.
    pub fn with_limit(folder: &Path, who: &Identity, limit: u64) -> io::Result<Self> {
        let (path, file) = new_file(folder, who)?;
        let (mut window, host) = (Window::new(file, limit), cut(who.host.as_bytes()));
        if let Err(stop) = window.advance(room_for(MAGIC.len() + 7, &[host]) + LAST_RECORD) {
            let _ = fs::remove_file(path);
            return Err(match stop {
                Stop::Limit(_) => io::ErrorKind::FileTooLarge.into(),
                Stop::System(errno) => io::Error::from_raw_os_error(errno),
            });
        }
        MAGIC.iter().for_each(|&byte| window.append(byte, [], &[]));
        let (process, time) = (std::process::id(), now());
        let wall = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as u64);
        let numbers = [VERSION, who.job, who.rank.into(), who.size.into(), process.into(), time, wall];
        window.append(tag::HEADER, numbers, &[host]);
        Ok(Self { window, open: true, time, algorithms: Vec::new(), process })
    }

    /// Says which call at which place `id` stands for. Once, before its first use.
    pub fn site(&mut self, id: u32, call: &str, place: Place) {
        let (id, call) = (id.into(), cut(call.as_bytes()));
        match place {
            Place::Code { module, offset } => {
                let module = std::path::absolute(module).unwrap_or_else(|_| module.into());
                let Stamp { len, modified } = Stamp::of(&module);
                self.append(tag::SITE_IN_CODE, [id, offset, len, modified], &[call, cut(module.as_os_str().as_bytes())])
            }
            Place::Source { file, line } => {
                self.append(tag::SITE_IN_SOURCE, [id, line.into()], &[call, cut(file.as_bytes())])
            }
            Place::Unknown => self.append(tag::SITE, [id], &[call]),
        }
    }

    /// A thread enters a call at a time that [`now`] gave. Calls may nest.
    #[inline]
    pub fn enter(&mut self, thread: u32, site: u32, at: u64) {
        let step = self.step_to(at);
        self.append(tag::ENTER, [thread.into(), site.into(), step], &[]);
    }

    /// A thread leaves its innermost call, in which it waited for so many nanoseconds and ran so many instructions.
    #[inline]
    pub fn leave(&mut self, thread: u32, at: u64, waited: u64, instructions: Option<u64>) {
        let step = self.step_to(at);
        let instructions = instructions.map_or(0, |count| count.saturating_add(1));
        self.append(tag::LEAVE, [thread.into(), step, waited, instructions], &[]);
    }

    /// A thread's open call moves data. `peer` is a rank of the job.
    #[inline]
    pub fn transfer(&mut self, thread: u32, kind: Transfer, peer: Option<u32>, bytes: u64) {
        let peer = peer.map_or(0, |peer| u64::from(peer) + 1);
        self.append(tag::TRANSFER + kind as u8, [thread.into(), peer, bytes], &[]);
    }

    /// A thread's open call takes part in a collective, which all its ranks know by `context` and `sequence`.
    pub fn collective(&mut self, thread: u32, context: u64, sequence: u64, algorithm: &str, bytes: u64) {
        let index = self.algorithms.iter().position(|known| **known == *algorithm).unwrap_or_else(|| {
            self.append(tag::ALGORITHM, [], &[cut(algorithm.as_bytes())]);
            self.algorithms.push(algorithm.into());
            self.algorithms.len() - 1
        });
        self.append(tag::COLLECTIVE, [thread.into(), context, sequence, index as u64, bytes], &[]);
    }

    /// Adds to the matrix what collectives have sent to a rank of the job.
    #[inline]
    pub fn traffic(&mut self, peer: u32, messages: u64, bytes: u64) {
        self.append(tag::TRAFFIC, [peer.into(), messages, bytes], &[]);
    }

    #[inline(always)]
    fn step_to(&mut self, at: u64) -> u64 {
        format::step(std::mem::replace(&mut self.time, at), at)
    }

    #[inline(always)]
    fn append<const N: usize>(&mut self, tag: u8, numbers: [u64; N], texts: &[&[u8]]) {
        let wanted = room_for(N, texts) + LAST_RECORD;
        if self.window.room() < wanted {
            self.make_room(wanted);
        }
        self.window.append(tag, numbers, texts);
    }

    #[cold]
    fn make_room(&mut self, wanted: usize) {
        if self.is_writer()
            && let Err(stop) = self.window.advance(wanted)
        {
            let [cause, value] = stop.to_numbers();
            self.close(tag::STOP, [now(), cause, value]);
        }
    }

    /// A forked child that cut the file would make its parent's next store a bus error.
    fn is_writer(&self) -> bool {
        self.open && self.process == std::process::id()
    }

    fn close<const N: usize>(&mut self, tag: u8, numbers: [u64; N]) {
        self.window.append(tag, numbers, &[]);
        self.window.close();
        self.open = false;
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        if self.is_writer() {
            self.close(tag::END, [now()]);
        }
    }
}

fn cut(text: &[u8]) -> &[u8] {
    &text[..text.len().min(LONGEST_TEXT)]
}

/// Never opens a file that exists: a process that starts the library again gets one more.
fn new_file(folder: &Path, who: &Identity) -> io::Result<(PathBuf, File)> {
    fs::create_dir_all(folder)?;
    let mut turn = 0;
    loop {
        let again = if turn == 0 { String::new() } else { format!("-{turn}") };
        let path = folder.join(format!("{:016x}-{}{again}.{EXTENSION}", who.job, who.rank));
        match File::create_new(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => turn += 1,
            outcome => return outcome.map(|file| (path, file)),
        }
    }
}
