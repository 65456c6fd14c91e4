//! The target's side of one-sided access to private memory.
//!
//! Requests come on rings of their own. A thread that waits in the engine serves them; when there is none, the origin
//! wakes a helper thread, which touches nothing but windows. Those from the network are served by its thread instead.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use striate_fabric::{Delivery, LONGEST_BULK, Net, Sender};
use striate_layout::Layout;
use striate_shm::courier::{Courier, TRIAL};
use striate_shm::{Channel, Inbox, Name, spawn_deaf};

use super::action::Action;
use super::lock::{Gate, Waiter};
use super::order::{Errand, Order, SHAPES};
use crate::host::host;
use crate::mutex::hold;
use crate::network::{self, with_head};
use crate::p2p::Packet;
use crate::{Buffer, Error, ErrorKind, Result, device, jobs};

/// How long the helper stays awake after its last request.
const LINGER: Duration = Duration::from_micros(50);
/// Only an origin that waits wakes the helper, so this is how long an order that nobody flushes can lie.
const NAP: Duration = Duration::from_millis(100);

pub(super) struct Service {
    inbox: Inbox<Order>,
    origins: Vec<Origin>,
    callers: BTreeMap<Name, Caller>,
    /// By their contexts.
    windows: Windows,
    /// The origins on the network that wait for a window's lock, oldest first.
    waiters: Vec<Waiter>,
    /// Room for the result of a get from the network.
    result: Vec<u8>,
}

type Windows = FxHashMap<u64, Exposure>;

/// This process's part of a window.
struct Exposure {
    /// The addresses that may be touched, in order.
    ranges: Vec<Range<usize>>,
    gate: Gate,
}

/// What became of an order. The value is what it adds to the origin's tally of refusals.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u64)]
pub(super) enum Verdict {
    Done = 0,
    /// It leaves the window.
    Outside = 1,
    /// A failure, of which the origin may not know yet, has closed the window or left its lock held.
    Abandoned = 1 << 32,
}

/// An origin on the network.
#[derive(Default)]
struct Caller {
    origin: Origin,
    done: u64,
    refused: u64,
}

/// The layouts that one origin has shipped.
#[derive(Default)]
struct Origin {
    shapes: [Option<Layout>; SHAPES],
    arriving: Vec<u8>,
    /// Writes the answers.
    courier: Courier,
}

static SERVICE: Mutex<Option<Service>> = Mutex::new(None);
/// The number of windows in the service. While there is none, waits do not even try the lock.
static EXPOSED: AtomicUsize = AtomicUsize::new(0);

/// Holding this keeps every other accumulate out of this process's private windows.
pub(super) fn lock() -> MutexGuard<'static, Option<Service>> {
    hold(&SERVICE)
}

/// Begins to serve a window, which exposes nothing yet. The first one starts the helper.
pub(super) fn open(window: u64, gate: Gate) -> Result {
    let mut service = lock();
    if service.is_none() {
        spawn_deaf("striate-helper", help)?;
    }
    let inbox = || Inbox::new(&host().segment, host().job.rank, Channel::Service, jobs::directory);
    let service = service.get_or_insert_with(|| {
        let (origins, callers, windows, waiters, result) = Default::default();
        Service { inbox: inbox(), origins, callers, windows, waiters, result }
    });
    service.windows.insert(window, Exposure { ranges: Vec::new(), gate });
    EXPOSED.store(service.windows.len(), Ordering::Relaxed);
    Ok(())
}

pub(super) fn close(window: u64) {
    if let Some(service) = &mut *lock() {
        service.windows.remove(&window);
        EXPOSED.store(service.windows.len(), Ordering::Relaxed);
    }
}

/// Gives back the rings from origins that have ended, unless one has orders left. Says whether it did.
pub(crate) fn retire(origins: Range<u32>) -> Result<bool> {
    Ok(lock().as_mut().map_or(Ok(true), |service| service.inbox.retire(origins))?)
}

/// Changes or reads what an open window exposes. The ranges are kept in order.
pub(super) fn with_ranges<T>(window: u64, work: impl FnOnce(&mut Vec<Range<usize>>) -> T) -> T {
    work(&mut lock().as_mut().and_then(|service| service.windows.get_mut(&window)).expect("the window is open").ranges)
}

/// Whether every byte of an access lies in exposed memory. In a dynamic window it may span several ranges.
pub(super) fn exposes(ranges: &[Range<usize>], address: usize, layout: Option<&Layout>, part: Range<usize>) -> bool {
    let holds = |at: isize, len: usize| {
        let mut start = address.wrapping_add_signed(at);
        let Some(end) = start.checked_add(len) else { return false };
        for range in &ranges[ranges.partition_point(|range| range.end <= start)..] {
            if start >= end || range.start > start {
                break;
            }
            start = range.end;
        }
        start >= end
    };
    match layout {
        None => holds(part.start as isize, part.len()),
        Some(layout) if part.end > layout.size() => false,
        Some(layout) if holds(layout.bounds().start, layout.bounds().len()) => true,
        Some(layout) => {
            let mut all = true;
            layout.for_each_run(part, |at, len| all &= holds(at, len));
            all
        }
    }
}

impl Service {
    /// Serves one request from each busy origin, and says whether there was any.
    fn poll(&mut self) -> Result<bool> {
        self.inbox.attend()?;
        let mut served = false;
        for at in 0..self.inbox.watched().len() {
            let index = self.inbox.watched()[at];
            let Some((&order, bulk)) = self.inbox.ring(index).peek() else { continue };
            if index >= self.origins.len() {
                self.origins.resize_with(index + 1, Origin::default);
            }
            // SAFETY: the bulk is this side's until the ring advances.
            let verdict = self.origins[index].obey(&self.windows, order, unsafe { &mut *bulk }, true)?;
            let ring = self.inbox.ring(index);
            if verdict != Verdict::Done {
                ring.add_to_tally(verdict as u64);
            }
            ring.advance(bulk.len());
            ring.mailbox().bell.ring();
            served = true;
        }
        network::get().map_or(Ok(served), |net| Ok(self.poll_network(net)? | served))
    }

    #[inline(never)]
    fn poll_network(&mut self, net: &'static Net) -> Result<bool> {
        let take = |delivery: Delivery| match delivery {
            Delivery::Frame { from, head, bulk } => {
                self.run_errand(net, from, postcard::from_bytes(head).map_err(|_| network::garbled(from.name))?, bulk)
            }
            Delivery::Read(_) => Ok(()),
        };
        let served = net.receive(striate_fabric::Channel::Service, take).transpose()?.is_some();
        let (windows, waiting) = (&self.windows, self.waiters.len());
        self.waiters.retain(|waiter| windows.get(&waiter.window).is_some_and(|open| !open.gate.admit(net, waiter)));
        Ok(served || self.waiters.len() < waiting)
    }

    fn run_errand(&mut self, net: &Net, from: Sender, errand: Errand, bulk: &mut [u8]) -> Result {
        let caller = self.callers.entry(from.name).or_default();
        let result = match errand {
            Errand::Order { len, wanted, .. } if len > LONGEST_BULK || wanted > len => {
                return Err(network::garbled(from.name));
            }
            Errand::Order { order, len, wanted } => {
                self.result.resize(self.result.len().max(len), 0);
                let packed = if bulk.len() == len { bulk } else { &mut self.result[..len] };
                let verdict = caller.origin.obey(&self.windows, order, packed, false)?;
                (caller.done, caller.refused) = (caller.done + 1, caller.refused + verdict as u64);
                (wanted > 0).then_some(&packed[..if verdict == Verdict::Done { wanted } else { 0 }])
            }
            Errand::Flush => Some(&[][..]),
            Errand::Lock { window, exclusive, request } => {
                let waiter = Waiter { window, exclusive, station: from.station, request };
                self.waiters.extend(self.windows.get(&window).map(|open| open.gate.enqueue(waiter)));
                None
            }
            Errand::Unlock { window, exclusive } => {
                self.windows.get(&window).inspect(|open| open.gate.leave(exclusive));
                None
            }
        };
        if let Some(result) = result {
            let answer = Packet::Answer { done: caller.done, refused: caller.refused };
            with_head(&answer, |head| net.send(from.station, striate_fabric::Channel::Messages, head, result));
        }
        Ok(())
    }
}

impl Origin {
    /// Carries out an order, unless it leaves its window. The bulk is aligned to a cache line if it is `in_ring`.
    #[inline(always)]
    fn obey(&mut self, windows: &Windows, order: Order, bulk: &mut [u8], in_ring: bool) -> Result<Verdict> {
        let origin = self;
        match order {
            Order::Shape { slot, last } => {
                origin.arriving.extend_from_slice(bulk);
                if last {
                    origin.shapes[usize::from(slot) % SHAPES] =
                        Some(Layout::decode(&std::mem::take(&mut origin.arriving))?);
                }
            }
            Order::Access { action, shape, window, address, position } => {
                let action =
                    Action::try_from(action).map_err(|()| Error::new(ErrorKind::Argument, "an unknown operation"))?;
                let layout = shape.and_then(|slot| origin.shapes[usize::from(slot) % SHAPES].as_ref());
                let len = action.target_len(bulk.len());
                let part = position..position.saturating_add(len);
                let Some(open) = windows.get(&window) else { return Ok(Verdict::Abandoned) };
                if !exposes(&open.ranges, address, layout, part) {
                    return Ok(Verdict::Outside);
                }
                let (courier, origin) = (&mut origin.courier, std::ptr::with_exposed_provenance(address));
                // SAFETY: the part that is touched lies in memory that the program has given to the window.
                let target = unsafe {
                    layout.map_or_else(
                        || Buffer::bytes(origin, position + len),
                        |layout| Buffer::laid_out(origin, layout.clone()),
                    )
                };
                let (target, position) = match device::may_be_in_use() {
                    false => (target, position),
                    true => match target.part(position, len).recognised() {
                        Err(outside) if outside.kind() == ErrorKind::Buffer => return Ok(Verdict::Outside),
                        part => (part?, 0),
                    },
                };
                match action {
                    // SAFETY: the bulk is `len` bytes long.
                    Action::Put => unsafe { target.write_from_ring(position, bulk.as_ptr(), len) },
                    // SAFETY: as above.
                    Action::Get if !in_ring => unsafe { target.read(position, bulk.as_mut_ptr(), len) },
                    // SAFETY: as above.
                    Action::Get => unsafe {
                        if courier.wants_trial(len) && len >= TRIAL {
                            courier.trial(bulk.as_mut_ptr());
                        }
                        target.read_to_ring(position, bulk.as_mut_ptr(), len, courier);
                    },
                    _ if open.gate.atomically(|| action.apply(&target, position, bulk)) => {}
                    _ => return Ok(Verdict::Abandoned),
                }
            }
        }
        Ok(Verdict::Done)
    }
}

fn poll(service: &mut Option<Service>) -> bool {
    // No call is there to return the error from, and the origin would wait for ever.
    let give_up = |cause| crate::abort(1, &format!("rank {} cannot serve its windows: {cause}", host().job.rank));
    let served = service.as_mut().is_some_and(|service| service.poll().unwrap_or_else(give_up));
    if served {
        // Another thread may sleep until a word in a window changes.
        crate::flag::Doorbell::own().ring();
    }
    served
}

/// Serves requests, unless another thread is at it, and says whether there were any.
#[inline(always)]
pub(crate) fn serve() -> bool {
    EXPOSED.load(Ordering::Relaxed) > 0 && SERVICE.try_lock().is_ok_and(|mut service| poll(&mut service))
}

/// Like [`serve`], but waits for any other thread that is at it.
pub(crate) fn serve_surely() -> bool {
    poll(&mut lock())
}

fn help() {
    let mailbox = host().mailbox();
    loop {
        let armed = mailbox.helper.arm();
        if !poll(&mut lock()) {
            mailbox.helper.sleep(armed, NAP);
            continue;
        }
        // Disarms the bell, so that origins do not pay for ringing it.
        mailbox.helper.ring();
        let mut last_request = Instant::now();
        // A thread that waits in the engine serves with no switch of context, so the helper leaves the work to it.
        while last_request.elapsed() < LINGER && !mailbox.attentive.load(Ordering::Relaxed) {
            if poll(&mut lock()) {
                last_request = Instant::now();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_order_for_a_closed_window_is_abandoned_and_not_out_of_range() {
        let order = Order::Access { action: Action::Put.into(), shape: None, window: 7, address: 64, position: 0 };
        let verdict = Origin::default().obey(&Windows::default(), order, &mut [0; 8], false);
        assert_eq!(verdict.unwrap(), Verdict::Abandoned);
    }
}
