//! Messages between CUDA devices of one host, which never pass through the host's memory.
//!
//! A sender has a depot on its device, and its offer carries the ticket for that. A receiver that can map the depot asks
//! for parcels. The message then has a dock of two places: the sender packs into one while the receiver unpacks the other.

use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;

use super::Packet;
use crate::device::{Backend, Device, Memory, Region, Ticket};
use crate::mutex::hold;
use crate::request::Role;
use crate::state::State;
use crate::{Buffer, PeerId, Result};

const PARCEL: usize = 2 << 20;
/// The messages that one depot carries at a time. Any more go through the host, so none waits for another's receiver.
const DOCKS: usize = 8;
const DEPOT: usize = DOCKS * 2 * PARCEL;

/// It is never freed, since CUDA leaves it undefined what that does to a peer that has it mapped.
type Depot = (Ticket, Arc<Region>);

/// Each device's, or that it cannot have one.
static DEPOTS: Mutex<Vec<(Device, Option<Depot>)>> = Mutex::new(Vec::new());

/// A message that has a dock.
struct Shipment {
    depot: Arc<Region>,
    send: u32,
    receive: u32,
    packed: usize,
    emptied: usize,
    len: usize,
}

/// A peer's depot.
struct Foreign {
    ticket: Ticket,
    /// Where each device of this process that has tried has it, if it could map it.
    mappings: Vec<(Device, Option<Region>)>,
}

#[derive(Default)]
pub(crate) struct Parcels {
    /// By their docks, which are numbered through all depots.
    shipments: FxHashMap<usize, Shipment>,
    /// By their owners and their numbers there.
    foreign: FxHashMap<(PeerId, usize), Foreign>,
}

fn cuda_region(buffer: &Buffer) -> Option<(&Region, usize)> {
    buffer.region().filter(|(region, _)| region.device().backend() == Backend::Cuda)
}

/// The number of the depot that a buffer would go through, and the depot. It is made on first use.
#[cold]
pub(super) fn depot_for(buffer: &Buffer) -> Option<(usize, Depot)> {
    let (device, mut depots) = (cuda_region(buffer)?.0.device(), hold(&DEPOTS));
    let number = depots.iter().position(|(known, _)| known == device).unwrap_or_else(|| {
        let make = |memory: Memory| Ok((memory.export()?, Arc::new(Region::run(&memory, 0..DEPOT)?)));
        depots.push((device.clone(), Memory::zeros(device, DEPOT).and_then(make).ok()));
        depots.len() - 1
    });
    depots[number].1.clone().map(|depot| (number, depot))
}

/// Where in its depot a message's parcel lies.
fn place(dock: usize, position: usize) -> usize {
    (dock % DOCKS * 2 + position / PARCEL % 2) * PARCEL
}

impl Parcels {
    /// Notes the ticket that has come with an offer.
    pub(super) fn note(&mut self, peer: PeerId, depot: usize, ticket: &[u8]) {
        let Ok(ticket) = ticket.try_into().map(Ticket) else { return };
        if self.foreign.get(&(peer, depot)).is_none_or(|known| known.ticket != ticket) {
            self.foreign.insert((peer, depot), Foreign { ticket, mappings: Vec::new() });
        }
    }

    /// A peer's depot on the device of a buffer, if it can be mapped there.
    pub(super) fn mapping(&mut self, peer: PeerId, depot: usize, buffer: &Buffer) -> Option<&Region> {
        let (device, Foreign { ticket, mappings }) =
            (cuda_region(buffer)?.0.device(), self.foreign.get_mut(&(peer, depot))?);
        let at = mappings.iter().position(|(known, _)| known == device).unwrap_or_else(|| {
            // SAFETY: the ticket is a depot's, and its owner waits until each parcel has been unpacked.
            let memory = unsafe { Memory::import(device, *ticket, DEPOT) };
            mappings.push((device.clone(), memory.and_then(|memory| Region::run(&memory, 0..DEPOT)).ok()));
            mappings.len() - 1
        });
        mappings[at].1.as_ref()
    }
}

impl State {
    /// Acts on [`Packet::Fetch`].
    pub(super) fn on_fetch(&mut self, peer: PeerId, (send, receive): (u32, u32), len: usize) -> Result {
        let (number, (_, depot)) = depot_for(&self.requests[send].buffer).expect("the offer named a depot");
        let free = (number * DOCKS..(number + 1) * DOCKS).find(|dock| !self.parcels.shipments.contains_key(dock));
        let Some(dock) = free else { return self.on_accept(peer, (send, receive), len, 1, &[]) };
        self.requests[send].role = Role::Committed;
        self.parcels.shipments.insert(dock, Shipment { depot, send, receive, packed: 0, emptied: 0, len });
        self.ship(peer, dock).and_then(|()| self.ship(peer, dock))
    }

    /// Packs a dock's next parcel, if there is one.
    fn ship(&mut self, peer: PeerId, dock: usize) -> Result {
        let shipment = self.parcels.shipments.get_mut(&dock).expect("the dock is in use");
        let (position, len, receive) = (shipment.packed, PARCEL.min(shipment.len - shipment.packed), shipment.receive);
        if len == 0 {
            return Ok(());
        }
        let (region, start) = self.requests[shipment.send].buffer.region().expect("the buffer is on a device");
        region.copy_to(start + position, (&shipment.depot, place(dock, position)), len)?;
        shipment.packed += len;
        self.send_control(peer, Packet::Parcel { receive, dock, position, len }, Vec::new())
    }

    /// Acts on [`Packet::Parcel`].
    pub(super) fn on_parcel(&mut self, peer: PeerId, receive: u32, dock: usize, position: usize, len: usize) -> Result {
        if position == 0 && self.checker.is_some() {
            self.check_untouched(receive);
        }
        let buffer = &self.requests[receive].buffer;
        let depot = self.parcels.mapping(peer, dock / DOCKS, buffer).expect("the depot was mapped before the fetch");
        let (region, start) = buffer.region().expect("the buffer is on a device");
        depot.copy_to(place(dock, position), (region, start + position), len)?;
        self.send_control(peer, Packet::Emptied { dock, len }, Vec::new())?;
        self.count_down(receive, len);
        Ok(())
    }

    /// Acts on [`Packet::Emptied`]. A send is complete only now, so that its process does not leave with the depot.
    pub(super) fn on_emptied(&mut self, peer: PeerId, dock: usize, len: usize) -> Result {
        self.ship(peer, dock)?;
        let shipment = self.parcels.shipments.get_mut(&dock).expect("the dock is in use");
        let send = shipment.send;
        shipment.emptied += len;
        if shipment.emptied == shipment.len {
            self.parcels.shipments.remove(&dock);
        }
        self.count_down(send, len);
        Ok(())
    }
}
