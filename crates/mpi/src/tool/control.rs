//! Control variables. A switch is an `int`, and any other setting a string.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use striate_engine::settings::{ALL, Kind, Setting};

use super::*;

/// The least room that a string is given.
const ROOM: usize = 256;

/// What a handle stands for.
#[derive(Clone, Copy)]
pub(super) struct Control {
    setting: &'static Setting,
    /// The elements in the caller's buffers.
    count: usize,
}

fn control(handle: Address) -> Result<Control> {
    Tools::get()?.controls.get(&number(handle)).copied().ok_or_else(|| refusal(MPI_T_ERR_INVALID_HANDLE))
}

pub fn mpi_t_cvar_get_num(num_cvar: Out<i32>) -> Result {
    count_of(ALL, num_cvar)
}

pub fn mpi_t_cvar_get_index(name: Text, cvar_index: Out<i32>) -> Result {
    index_of(ALL, |setting| setting.name.as_bytes() == name.bytes(), cvar_index)
}

pub fn mpi_t_cvar_get_info(
    cvar_index: i32,
    name: OutText,
    name_len: Maybe<i32>,
    verbosity: Maybe<i32>,
    datatype: Maybe<DatatypeHandle>,
    enumtype: Maybe<Address>,
    desc: OutText,
    desc_len: Maybe<i32>,
    bind: Maybe<i32>,
    scope: Maybe<i32>,
) -> Result {
    let setting = item(ALL, cvar_index)?;
    offer(verbosity, MPI_T_VERBOSITY_USER_BASIC);
    offer(datatype, if setting.kind == Kind::Text { MPI_CHAR } else { MPI_INT });
    offer(enumtype, MPI_T_ENUM_NULL);
    offer(bind, MPI_T_BIND_NO_OBJECT);
    offer(scope, if setting.settable { MPI_T_SCOPE_ALL_EQ } else { MPI_T_SCOPE_READONLY });
    offer_text(name, name_len, setting.name)?;
    offer_text(desc, desc_len, setting.meaning)
}

pub fn mpi_t_cvar_handle_alloc(cvar_index: i32, _object: Address, handle: Out<Address>, count: Out<i32>) -> Result {
    let setting = item(ALL, cvar_index)?;
    let elements = if setting.kind == Kind::Text { ROOM.max(setting.text().len() + 1) } else { 1 };
    let mut tools = Tools::get()?;
    let number = tools.issue(handle);
    tools.controls.insert(number, Control { setting, count: elements });
    count.reply(elements as i32)
}

pub fn mpi_t_cvar_handle_free(handle: Out<Address>) -> Result {
    Tools::get()?.controls.remove(&number(handle.get().value)).ok_or_else(|| refusal(MPI_T_ERR_INVALID_HANDLE))?;
    handle.reply(MPI_T_CVAR_HANDLE_NULL)
}

pub fn mpi_t_cvar_read(handle: Address, buf: Arg<Address>) -> Result {
    match control(handle)? {
        Control { setting: setting @ Setting { kind: Kind::Text, .. }, count } => {
            buf.pointing_to::<_, OutText>(<*mut u8>::cast::<u8>)?.set(setting.text().as_bytes(), count).map(drop)
        }
        Control { setting, .. } => {
            let number = setting.text().to_string_lossy().parse().or_else(|_| setting.is_on().map(i32::from))?;
            buf.pointing_to::<*mut i32, Out<i32>>(<*mut u8>::cast)?.reply(number)
        }
    }
}

pub fn mpi_t_cvar_write(handle: Address, buf: Arg<Address>) -> Result {
    let setting = Some(control(handle)?.setting).filter(|setting| setting.settable);
    let setting = setting.ok_or_else(|| refusal(MPI_T_ERR_CVAR_SET_NEVER))?;
    setting.set(match setting.kind {
        Kind::Text => OsStr::from_bytes(buf.pointing_to::<_, Text>(<*mut u8>::cast_const)?.bytes()).into(),
        Kind::Switch(_) => buf.pointing_to::<*mut i32, Out<i32>>(<*mut u8>::cast)?.get().value.to_string().into(),
    });
    Ok(())
}
