//! Answers questions about the library, the PEs and addresses.

use crate::boundary::{Address, Call, Ptr};
use crate::life::{job, running};
use crate::segment::Reach;
use crate::settings::VENDOR;
use crate::team::TeamHandle;

pub const THREAD_MULTIPLE: i32 = 3;

pub fn initialized(call: Call, initialized: Ptr<i32>) {
    initialized.reply(call, "initialized", running().is_some().into());
}

pub fn thread_level(call: Call, provided: Ptr<i32>) {
    provided.reply(call, "provided", THREAD_MULTIPLE);
}

#[inline]
pub fn my_pe(call: Call) -> i32 {
    job(call).me as i32
}

#[inline]
pub fn n_pes(call: Call) -> i32 {
    job(call).size as i32
}

pub fn pe_accessible(call: Call, pe: i32) -> i32 {
    ((pe as u32) < job(call).size).into()
}

pub fn addr_accessible(call: Call, address: Address, pe: i32) -> i32 {
    let (memory, reach) = (&job(call).memory, Reach::new(address, 1));
    (pe_accessible(call, pe) == 1 && (memory.find(reach, pe as u32).is_some() || memory.is_constant(reach))).into()
}

pub fn ptr(call: Call, team: TeamHandle, address: Address, pe: i32) -> Address {
    let (job, reach) = (job(call), Reach::new(address, 1));
    let Some(pe) = team.get(call).and_then(|team| team.world_pe(pe)) else { return Address::NULL };
    match job.memory.find(reach, pe) {
        Some(place) if !place.part.mapped.is_null() => Ptr(place.part.mapped.wrapping_add(place.offset)),
        None if pe == job.me && job.memory.is_constant(reach) => address,
        _ => Address::NULL,
    }
}

pub fn version(call: Call, major: Ptr<i32>, minor: Ptr<i32>) {
    major.reply(call, "major", 1);
    minor.reply(call, "minor", 6);
}

pub fn name(call: Call, name: Address) {
    let mut text = [0; VENDOR.len() + 1];
    text[..VENDOR.len()].copy_from_slice(VENDOR.as_bytes());
    name.cast().reply(call, "name", text);
}
