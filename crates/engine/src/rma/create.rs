//! Makes a window: which members share memory, and where each part lies.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU32};

use striate_shm::Note;

use super::epoch::Access;
use super::lock::Locks;
use super::{Extent, Flavor, PAGE, Window, service};
use crate::host::host;
use crate::network::{self, Whereabouts};
use crate::{Comm, Error, ErrorKind, Result, fresh_context, jobs};

/// Every member's words.
fn exchange<const N: usize>(comm: &Comm, mine: [u64; N]) -> Result<Vec<[u64; N]>> {
    let all = comm.allgather(mine.map(u64::to_ne_bytes).as_flattened())?;
    Ok(all.as_chunks::<8>().0.as_chunks::<N>().0.iter().map(|words| words.map(u64::from_ne_bytes)).collect())
}

/// Gives every member an error if any has one, and else every member's word.
fn agree(comm: &Comm, mine: Result<u64>) -> Result<Vec<u64>> {
    let all = exchange(comm, [u64::from(mine.is_err()), *mine.as_ref().unwrap_or(&0)])?;
    match all.iter().position(|&[failed, _]| failed != 0) {
        Some(rank) => {
            mine.and(Err(Error::new(ErrorKind::Resource, format_args!("rank {rank} has no room for the window"))))
        }
        None => Ok(all.into_iter().map(|[_, word]| word).collect()),
    }
}

/// Gives members of several jobs each other's addresses, since some may have met only through shared memory.
fn introduce(comm: &Comm) -> Result {
    let net = network::open_late();
    let own = net.as_ref().map_or([0; size_of::<Note>()], |net| Whereabouts::own(net).note());
    for (peer, note) in comm.group().peers().zip(comm.allgather(&own)?.as_chunks().0) {
        let (segment, rank) = jobs::home(peer);
        segment.set_note(rank, note);
    }
    agree(comm, net.map(|_| 0)).map(drop)
}

/// Which members share memory with this one, unless all do, given each one's segment and whether it has far peers.
fn neighbourhood(comm: &Comm, flavor: Flavor, places: &[[u64; 2]]) -> Result<Option<Vec<bool>>> {
    let own = jobs::own_segment();
    let together = places.iter().all(|&[segment, _]| segment == own);
    if places.iter().all(|&[_, has_far]| has_far == 0) || flavor == Flavor::Shared && together {
        return Ok(None);
    } else if flavor == Flavor::Shared {
        let advice = "the ranks of a shared window must be on one host; split the communicator by MPI_COMM_TYPE_SHARED";
        return Err(Error::new(ErrorKind::Argument, advice));
    } else if jobs::leaves_own(comm.group()) {
        introduce(comm)?;
    }
    let is_near = |(&[segment, _], rank): (&[u64; 2], u32)| rank == comm.rank() || segment == own && !host().forced;
    Ok(Some(places.iter().zip(0..).map(is_near).collect()))
}

impl Window {
    /// Makes a window, collectively over an intracommunicator. `mine.address` counts only for [`Flavor::Created`].
    ///
    /// # Safety
    /// The memory of a created window stays readable and writable until the window is freed.
    pub unsafe fn new(comm: &Comm, flavor: Flavor, mine: Extent) -> Result<Self> {
        let [address, size, unit] = [mine.address, mine.size, mine.unit].map(|number| number as u64);
        let has_far = jobs::has_far(comm.group()).into();
        let words = exchange(comm, [address, size, unit, fresh_context(), jobs::own_segment(), has_far])?;
        let comm = Comm::new(words[0][3], comm.group().clone(), None);
        comm.set_internal();
        let near = neighbourhood(&comm, flavor, &words.iter().map(|words| [words[4], words[5]]).collect::<Vec<_>>())?;
        let is_near = |rank: &usize| near.as_ref().is_none_or(|near| near[*rank]);
        let extent = |words: &[u64; 6]| Extent { address: words[0] as _, size: words[1] as _, unit: words[2] as _ };
        let mut extents: Vec<_> = words.iter().map(extent).collect();
        let mapped = || (0..words.len()).filter(|rank| flavor.is_allocated() && is_near(rank));
        let mut len = (extents.len() * size_of::<Locks>()).next_multiple_of(PAGE);
        for rank in mapped() {
            let Extent { address, size, .. } = &mut extents[rank];
            *address = len;
            len = len.saturating_add(if flavor == Flavor::Shared { *size } else { size.next_multiple_of(PAGE) });
        }
        let first = (0..words.len()).find(is_near).expect("a member is near to itself") as u32;
        let segment = jobs::home(comm.group().peer(first)).0;
        let reserved = if comm.rank() == first { segment.allocate(len).map_err(Error::from) } else { Ok(0) };
        let offset = agree(&comm, reserved)?[first as usize];
        let made = segment.map(offset, len).map_err(Error::from).and_then(|shared| {
            mapped().for_each(|rank| extents[rank].address += shared.base().expose_provenance());
            let window = Self {
                access: extents.iter().map(|_| Access::default()).collect(),
                all_mapped: flavor.is_allocated() && near.is_none(),
                comm: comm.share(),
                flavor,
                extents,
                shared,
                allocation: (first, segment, offset, len),
                near: near.clone(),
                open: AtomicU32::new(0),
                fenced: AtomicBool::new(false),
                locked_all: AtomicBool::new(false),
                cohorts: Mutex::default(),
                polls: AtomicU32::new(0),
            };
            window.expose().map(|()| window)
        });
        let own_address = made.as_ref().map(|window| window.extent(comm.rank()).address as u64).map_err(Error::clone);
        let (addresses, mut window) = (agree(&comm, own_address)?, made?);
        for rank in (0..words.len()).filter(|rank| !is_near(rank)) {
            window.extents[rank].address = addresses[rank] as usize;
        }
        Ok(window)
    }

    /// Has the service serve this member's part, unless all members have it mapped.
    fn expose(&self) -> Result {
        if !self.all_mapped {
            // SAFETY: dropping the window closes it in the service.
            service::open(self.comm.context(), unsafe { self.gate() })?;
        }
        if !self.all_mapped && self.flavor != Flavor::Dynamic {
            let Extent { address, size, .. } = self.extent(self.comm.rank());
            service::with_ranges(self.comm.context(), |ranges| ranges.push(address..address.saturating_add(size)));
        }
        Ok(())
    }
}
