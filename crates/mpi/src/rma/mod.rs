//! Windows: making and freeing them, and what is attached to them.

pub mod access;
pub mod epoch;
mod hints;

use std::ops::Deref;
use std::sync::Mutex;

use striate_engine::rma::{Extent, Flavor, Window};

use crate::attribute::{self, Attributes};
use crate::comm::Comm;
use crate::errors::handler::HandlerSlot;
use crate::info::Hints;
use crate::name::Name;
use crate::prelude::*;
use crate::{group, p2p};

/// The object behind a window's handle.
pub struct Win {
    window: Window,
    /// Its error handler.
    pub handler: HandlerSlot,
    name: Name,
    /// Its attributes, but for the predefined ones.
    pub attributes: Attributes<WinHandle>,
    hints: Mutex<Hints>,
    // The predefined attributes are pointers to these.
    size: i64,
    disp_unit: i32,
    flavor: i32,
}

impl Object for Win {
    type Handle = WinHandle;

    #[inline(always)]
    fn table() -> &'static Table<Self> {
        static TABLE: Table<Win> = Table::new();
        &TABLE
    }
}

impl Deref for Win {
    type Target = Window;

    #[inline(always)]
    fn deref(&self) -> &Window {
        &self.window
    }
}

impl Win {
    fn base(&self, rank: u32) -> Address {
        Address::of(std::ptr::with_exposed_provenance::<u8>(self.extent(rank).address))
    }

    fn dynamic<'a>(arg: Arg<WinHandle>) -> Result<&'a Self> {
        Some(Self::get(arg)?)
            .filter(|win| win.flavor() == Flavor::Dynamic)
            .ok_or_else(|| arg.reject(MPI_ERR_RMA_FLAVOR, "is not a dynamic window"))
    }
}

fn extent(base: Address, size: Arg<i64>, disp_unit: Arg<i64>) -> Result<Extent> {
    if disp_unit.value <= 0 {
        return Err(disp_unit.reject(MPI_ERR_DISP, "is not positive"));
    }
    Ok(Extent {
        address: base.bytes().expose_provenance(),
        size: size.nonnegative(MPI_ERR_SIZE)?,
        unit: disp_unit.value as usize,
    })
}

/// Makes a window, and gives the address of this process's part.
fn create(comm: Arg<CommHandle>, info: &Hints, flavor: Flavor, mine: Extent, place: Out<WinHandle>) -> Result<Address> {
    let comm = Comm::intra(comm)?;
    // SAFETY: MPI has the program keep a window's memory until it has freed the window.
    let window = unsafe { Window::new(comm, flavor, mine) }?;
    let mut hints = hints::defaults(flavor);
    hints::note(&mut hints, info);
    let flavor = match flavor {
        Flavor::Created => MPI_WIN_FLAVOR_CREATE,
        Flavor::Allocated => MPI_WIN_FLAVOR_ALLOCATE,
        Flavor::Shared => MPI_WIN_FLAVOR_SHARED,
        Flavor::Dynamic => MPI_WIN_FLAVOR_DYNAMIC,
    };
    let (handler, name, attributes) = Default::default();
    let (size, disp_unit) = (mine.size as i64, mine.unit.try_into().unwrap_or(MPI_UNDEFINED));
    place.set(Win { window, handler, name, attributes, hints: hints.into(), size, disp_unit, flavor }.register()?);
    let win = Win::get(place.get())?;
    win.comm().set_label(place.get().value.to_int() as u32);
    Ok(win.base(comm.rank()))
}

pub fn mpi_win_create(
    base: Arg<Address>,
    size: Arg<i64>,
    disp_unit: Arg<i64>,
    info: Hints,
    comm: Arg<CommHandle>,
    win: Out<WinHandle>,
) -> Result {
    if base.value == MPI_BOTTOM && size.value > 0 {
        return Err(base.reject(MPI_ERR_ARG, "cannot hold a window that is not empty"));
    }
    create(comm, &info, Flavor::Created, extent(base.value, size, disp_unit)?, win).map(drop)
}

pub fn mpi_win_allocate(
    size: Arg<i64>,
    disp_unit: Arg<i64>,
    info: Hints,
    comm: Arg<CommHandle>,
    baseptr: Out<Address>,
    win: Out<WinHandle>,
) -> Result {
    baseptr.reply(create(comm, &info, Flavor::Allocated, extent(MPI_BOTTOM, size, disp_unit)?, win)?)
}

pub fn mpi_win_allocate_shared(
    size: Arg<i64>,
    disp_unit: Arg<i64>,
    info: Hints,
    comm: Arg<CommHandle>,
    baseptr: Out<Address>,
    win: Out<WinHandle>,
) -> Result {
    baseptr.reply(create(comm, &info, Flavor::Shared, extent(MPI_BOTTOM, size, disp_unit)?, win)?)
}

pub fn mpi_win_create_dynamic(info: Hints, comm: Arg<CommHandle>, win: Out<WinHandle>) -> Result {
    create(comm, &info, Flavor::Dynamic, Extent { address: 0, size: 0, unit: 1 }, win).map(drop)
}

pub fn mpi_win_attach(win: Arg<WinHandle>, base: Address, size: Arg<i64>) -> Result {
    let (win, size) = (Win::dynamic(win)?, size.nonnegative(MPI_ERR_SIZE)?);
    // SAFETY: MPI has the program keep the memory until it has detached it or freed the window.
    unsafe { win.attach(base.bytes().expose_provenance(), size) }.map_err(|error| Error::new(MPI_ERR_RMA_ATTACH, error))
}

pub fn mpi_win_detach(win: Arg<WinHandle>, base: Address) -> Result {
    Ok(Win::dynamic(win)?.detach(base.bytes().addr())?)
}

pub fn mpi_win_free(win: Out<WinHandle>) -> Result {
    let (handle, found) = (win.get().value, Win::get(win.get())?);
    found.attributes.clear(handle).and_then(|()| Ok(found.free()?)).map_err(|error| error.on(handle))?;
    Win::table().remove(handle);
    win.reply(MPI_WIN_NULL)
}

pub fn mpi_win_shared_query(
    win: Arg<WinHandle>,
    rank: Arg<i32>,
    size: OutCount,
    disp_unit: OutCount,
    baseptr: Out<Address>,
) -> Result {
    let found = Win::get(win)?;
    if found.flavor() == Flavor::Dynamic {
        return Err(win.reject(MPI_ERR_RMA_FLAVOR, "is a dynamic window"));
    }
    let first_with_memory = || (0..found.comm().size()).find(|&rank| found.extent(rank).size > 0).unwrap_or(0);
    let rank = p2p::partner(found.comm(), rank)?.unwrap_or_else(first_with_memory);
    let bytes = if found.is_mapped(rank) { found.extent(rank).size } else { 0 };
    // Programs written for MPICH tell a part without memory by its null address.
    baseptr.set(if bytes > 0 { found.base(rank) } else { MPI_BOTTOM });
    size.set(bytes as i64);
    disp_unit.set_exact(found.extent(rank).unit as i64)
}

pub fn mpi_win_get_group(win: &Win, place: Out<GroupHandle>) -> Result {
    group::reply(win.comm().group().clone(), place)
}

pub fn mpi_win_set_info(win: &Win, info: Hints) -> Result {
    hints::note(&mut hold(&win.hints), &info);
    Ok(())
}

pub fn mpi_win_get_info(win: &Win, info_used: Out<InfoHandle>) -> Result {
    hold(&win.hints).clone().reply(info_used)
}

pub fn mpi_win_set_name(win: &Win, win_name: Text) -> Result {
    win.name.set(win_name)
}

pub fn mpi_win_get_name(win: Arg<WinHandle>, win_name: OutText, resultlen: Out<i32>) -> Result {
    match win.value {
        MPI_WIN_NULL => Name::new(WinHandle::NULL_NAME).reply(win_name, resultlen),
        _ => Win::get(win)?.name.reply(win_name, resultlen),
    }
}

pub fn mpi_win_set_attr(win: Arg<WinHandle>, keyval: Arg<i32>, value: Address) -> Result {
    Win::get(win)?.attributes.set(win.value, keyval, value)
}

pub fn mpi_win_get_attr(win: &Win, keyval: Arg<i32>, value: Out<Address>, flag: Out<i32>) -> Result {
    static MODEL: i32 = MPI_WIN_UNIFIED;
    let predefined = match keyval.value {
        MPI_WIN_BASE => win.base(win.comm().rank()),
        MPI_WIN_SIZE => Address::of(&win.size),
        MPI_WIN_DISP_UNIT => Address::of(&win.disp_unit),
        MPI_WIN_CREATE_FLAVOR => Address::of(&win.flavor),
        MPI_WIN_MODEL => Address::of(&MODEL),
        _ => return win.attributes.get(keyval, value, flag),
    };
    attribute::reply(Some(predefined), value, flag)
}

pub fn mpi_win_delete_attr(win: Arg<WinHandle>, keyval: Arg<i32>) -> Result {
    Win::get(win)?.attributes.delete(win.value, keyval)
}

pub fn mpi_win_set_errhandler(win: Arg<WinHandle>, errhandler: Arg<ErrhandlerHandle>) -> Result {
    Win::get(win)?.handler.set(win.value, errhandler)
}

pub fn mpi_win_get_errhandler(win: &Win, errhandler: Out<ErrhandlerHandle>) -> Result {
    win.handler.reply(errhandler)
}

pub fn mpi_win_call_errhandler(win: Arg<WinHandle>, errorcode: i32) -> Result {
    Win::get(win)?.handler.call(win.value, errorcode)
}
