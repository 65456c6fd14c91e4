//! The endpoint as its users see it: behind a lock, with a thread that stands in when nobody polls.

use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use rustix::event::{EventfdFlags, eventfd};
use striate_shm::Name;

use crate::choose::choose;
use crate::endpoint::Endpoint;
use crate::frame::{HEADER, Kind};
use crate::library::{Library, keeping_signal_handlers};
use crate::post::{Item, Post};
use crate::reads::Read;
use crate::{Address, Channel, Error, Options, Result, Sender, Station, Traffic, sys};

/// What another process needs in order to read some memory of this one.
#[derive(Clone, Copy, Debug)]
pub struct Permit {
    /// Where the memory begins.
    pub address: u64,
    /// The key that opens it.
    pub key: u64,
}

/// Something that has come in on a channel.
pub enum Delivery<'a> {
    /// A frame.
    Frame {
        /// Its sender.
        from: Sender,
        /// Its head.
        head: &'a [u8],
        /// Its bulk, which the reader may overwrite.
        bulk: &'a mut [u8],
    },
    /// The [read](Net::read) with this token has ended. It comes on [`Channel::Messages`].
    Read(u64),
}

/// This process's endpoint. Any thread may use it, but a channel has one reader at a time.
pub struct Net {
    /// Gone once it has been closed.
    post: Mutex<Option<Post>>,
    address: Address,
    description: String,
    warning: Option<String>,
    /// One bit for each channel that has something to read. It is a hint, which changes only under the lock.
    waiting: AtomicU64,
    /// Counts the callers' polls, roughly, and holds that count as of the last [`hand_over`](Self::hand_over).
    pub(crate) polls: AtomicU64,
    pub(crate) handed_over: AtomicU64,
    pub(crate) wake: OwnedFd,
    pub(crate) dismissed: AtomicBool,
}

impl Net {
    /// Opens an endpoint for the process `owner`. A peer that cannot be connected within `patience` is a fault.
    pub fn open(options: &Options, owner: Name, patience: Duration) -> Result<Self> {
        let (choice, endpoint) = keeping_signal_handlers(|| {
            let library = Library::load(&options.library)?;
            let choice = choose(&library, options)?;
            Endpoint::open(library, &choice, options.peers).map(|endpoint| (choice, endpoint))
        })?;
        let post = Post::new(endpoint, owner, patience, options.hears_of_deaths)?;
        let wake = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK);
        Ok(Self {
            address: post.address.clone(),
            post: Mutex::new(Some(post)),
            description: format!("{} on {}", choice.offer.provider, choice.offer.domain),
            warning: choice.warning,
            waiting: AtomicU64::new(0),
            polls: AtomicU64::new(0),
            handed_over: AtomicU64::new(0),
            wake: wake.map_err(|cause| Error(format!("cannot make a descriptor for the network: {cause}")))?,
            dismissed: AtomicBool::new(false),
        })
    }

    /// Where others reach this process.
    pub fn address(&self) -> &Address {
        &self.address
    }

    /// The provider and the interface.
    pub fn description(&self) -> &str {
        &self.description
    }

    /// What the user should know about the choice of these.
    pub fn warning(&self) -> Option<&str> {
        self.warning.as_deref()
    }

    pub(crate) fn with<T>(&self, work: impl FnOnce(&mut Post) -> T) -> Result<T> {
        let mut post = self.post.lock().unwrap_or_else(PoisonError::into_inner);
        let post = post.as_mut().ok_or_else(|| Error("the network is closed, since the process is exiting".into()))?;
        let outcome = work(post);
        let waiting = post.queues.iter().rev().fold(0, |bits, queue| bits << 1 | u64::from(!queue.is_empty()));
        self.waiting.store(waiting, Ordering::Relaxed);
        Ok(outcome)
    }

    /// The station at an address. The connection is made with the first frame.
    pub fn station(&self, address: &Address) -> Result<Station> {
        self.with(|post| post.station(address))?
    }

    /// Gives up on a process that has died. Frames to it are dropped from now on, and not reaching it is no fault.
    pub fn forget(&self, name: Name) {
        let _ = self.with(|post| post.forget(name));
    }

    /// Whether a station is that of such a process.
    pub fn has_forgotten(&self, station: Station) -> bool {
        self.with(|post| post.has_forgotten(station)).unwrap_or(false)
    }

    /// Sends a frame with a `head` of up to 200 bytes, if the station has room for it. `fill` must write the `len`
    /// bytes of its bulk, at most [`LONGEST_BULK`](crate::LONGEST_BULK).
    pub fn try_send(&self, to: Station, on: Channel, head: &[u8], len: usize, fill: impl FnOnce(*mut u8)) -> bool {
        let send = |post: &mut Post| post.has_room(to, on).then(|| post.send(to.0, Kind::On(on), head, len, fill));
        matches!(self.with(send), Ok(Some(())))
    }

    /// Sends a frame even if it must wait in memory. The caller bounds how many do.
    pub fn send(&self, to: Station, on: Channel, head: &[u8], bulk: &[u8]) {
        // SAFETY: the frame has room for the bulk.
        let fill = |place: *mut u8| unsafe { place.copy_from_nonoverlapping(bulk.as_ptr(), bulk.len()) };
        // If the network is closed, the next poll says so.
        let _ = self.with(|post| post.send(to.0, Kind::On(on), head, bulk.len(), fill));
    }

    /// Lets the provider work, and says whether anything happened.
    pub fn poll(&self) -> Result<bool> {
        self.polls.store(self.polls.load(Ordering::Relaxed) + 1, Ordering::Relaxed);
        self.with(|post| if post.progress_for_caller() { Ok(true) } else { post.check().map(|()| false) })?
    }

    /// Whether a channel seems to have something to read.
    #[inline]
    pub fn has_waiting(&self, channel: Channel) -> bool {
        self.waiting.load(Ordering::Relaxed) >> channel as u64 & 1 == 1
    }

    /// Gives the next thing that has come in on a channel to `take`, which may use the network.
    pub fn receive<T>(&self, channel: Channel, take: impl FnOnce(Delivery) -> T) -> Option<T> {
        let next = |post: &mut Post| {
            let mut item = post.queues[channel as usize].pop_front()?;
            let bytes = if let Item::Frame(_, frame) = &mut item { Some(post.bytes_of(frame)) } else { None };
            Some((item, bytes))
        };
        let (item, bytes) = self.has_waiting(channel).then(|| self.with(next).ok()?)??;
        let outcome = take(match (&item, bytes) {
            (&Item::Read(token), _) => Delivery::Read(token),
            (Item::Frame(from, frame), bytes) => {
                // SAFETY: the bytes are the frame's, which is out of the post until it is given back below.
                let (front, bulk) = unsafe { &mut *bytes? }.split_at_mut(frame.header.bulk_start());
                Delivery::Frame { from: *from, head: &front[HEADER..][..frame.header.head_len], bulk }
            }
        });
        let _ = self.with(|post| {
            post.traffic.read += u64::from(channel != Channel::Calls);
            if let Item::Frame(from, frame) = item {
                post.consume(from.station, channel, frame);
            }
        });
        Some(outcome)
    }

    /// Lets those who are given the permit read some memory, if the provider can do that.
    ///
    /// # Safety
    /// The memory stays readable until it is [withdrawn](Self::withdraw).
    pub unsafe fn expose(&self, first: *const u8, len: usize) -> Option<Permit> {
        let expose = |post: &mut Post| {
            // SAFETY: the caller's promise.
            let region = unsafe { post.endpoint.register(first, len, sys::REMOTE_READ) }.ok()?;
            let key = region.key();
            // A provider that caches registrations gives one key for one range, as often as it is asked.
            post.exposed.entry(key).or_default().push(region);
            Some(Permit { address: first.addr() as u64, key })
        };
        self.with(|post| (post.endpoint.longest_read > 0).then(|| expose(post))?).ok()?
    }

    /// Ends what [`expose`](Self::expose) began.
    pub fn withdraw(&self, permit: Permit) {
        let _ = self.with(|post| {
            let mut regions = post.exposed.remove(&permit.key).unwrap_or_default();
            regions.pop().into_iter().for_each(|region| post.endpoint.deregister(region));
            post.exposed.extend((!regions.is_empty()).then_some((permit.key, regions)));
        });
    }

    /// Starts to read the first `len` bytes, more than none, of what a station has exposed. Says whether it could.
    ///
    /// # Safety
    /// The bytes at `into` are writable and otherwise unused until [`Delivery::Read`] comes with the `token`.
    pub unsafe fn read(&self, from: Station, permit: Permit, into: *mut u8, len: usize, token: u64) -> bool {
        let start = |post: &mut Post| {
            // SAFETY: the caller's promise.
            post.reads.push(unsafe { Read::new(&mut post.endpoint, (from.0, permit), (into, len), token) }.ok()?);
            post.traffic.sent += 1;
            post.go_on_reading(post.reads.len() - 1);
            Some(())
        };
        matches!(self.with(|post| (post.endpoint.longest_read > 0).then(|| start(post))?), Ok(Some(())))
    }

    /// The counts so far. When those of all processes add up alike, nothing is in flight.
    pub fn traffic(&self) -> Traffic {
        self.with(|post| post.traffic).unwrap_or_default()
    }

    /// Waits, for at most `limit`, until the processes of other jobs have all that was sent to them. A connection that
    /// is closed may lose what it still holds, and no launcher's barrier reaches those processes.
    pub fn settle(&self, limit: Duration) {
        let (start, _) = (Instant::now(), self.with(Post::settle_up));
        while start.elapsed() < limit && self.poll().and_then(|_| self.with(|post| !post.is_settled())).unwrap_or(false)
        {
            std::thread::sleep(Duration::from_micros(200));
        }
    }

    /// Stops the thread, which must not be in libfabric while that is torn down at exit. If `close`, also the endpoint.
    pub fn dismiss(&self, close: bool) {
        self.dismissed.store(true, Ordering::Relaxed);
        let mut post = self.post.lock().unwrap_or_else(PoisonError::into_inner);
        post.take_if(|_| close).into_iter().for_each(Post::close);
    }
}
