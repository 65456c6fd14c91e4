//! Info objects: keys and values, in the order in which the keys came.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStringExt;
use std::sync::Mutex;

use crate::prelude::*;

/// The contents of an info object, by value. As a parameter it takes `MPI_INFO_NULL` for no hints.
#[derive(Clone, Default)]
pub struct Hints {
    entries: Vec<(Vec<u8>, Vec<u8>)>,
    /// Where each key is in `entries`.
    places: BTreeMap<Vec<u8>, usize>,
}

impl Hints {
    /// The value of a key.
    pub fn get(&self, key: impl AsRef<[u8]>) -> Option<&[u8]> {
        self.places.get(key.as_ref()).map(|&place| &self.entries[place].1[..])
    }

    /// Adds a key, or changes its value.
    pub fn set(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) {
        let (key, value) = (key.as_ref().to_owned(), value.as_ref().to_owned());
        match *self.places.entry(key.clone()).or_insert(self.entries.len()) {
            place if place == self.entries.len() => self.entries.push((key, value)),
            place => self.entries[place].1 = value,
        }
    }

    /// Makes an info object of these hints, for the user to free.
    pub fn reply(self, info: Out<InfoHandle>) -> Result {
        info.reply(Info(Mutex::new(self)).register()?)
    }

    /// The hint that names the kinds of memory that calls accept.
    pub fn of_memory_kinds() -> Self {
        let mut hints = Self::default();
        hints.set("mpi_memory_alloc_kinds", "mpi,system");
        hints
    }

    fn remove(&mut self, key: &[u8]) -> Option<()> {
        let removed = self.places.remove(key)?;
        self.entries.remove(removed);
        self.places.values_mut().filter(|place| **place > removed).for_each(|place| *place -= 1);
        Some(())
    }

    /// What is known of how the process was started.
    fn of_environment() -> Self {
        let mut hints = Self::default();
        let mut arguments = std::env::args_os().map(OsStringExt::into_vec);
        let system = rustix::system::uname();
        let known = [
            ("command", arguments.next()),
            ("argv", Some(arguments.collect::<Vec<_>>().join(&b' '))),
            ("host", Some(system.nodename().to_bytes().into())),
            ("arch", Some(system.machine().to_bytes().into())),
            ("wdir", std::env::current_dir().ok().map(|path| path.into_os_string().into_vec())),
        ];
        for (key, value) in known {
            if let Some(value) = value.filter(|value| (1..=MPI_MAX_INFO_VAL as usize).contains(&value.len())) {
                hints.set(key, value);
            }
        }
        hints
    }
}

impl FromArg<InfoHandle> for Hints {
    unsafe fn from_arg(arg: Arg<InfoHandle>) -> Result<Self> {
        Ok(if arg.value == MPI_INFO_NULL { Self::default() } else { hold(&Info::get(arg)?.0).clone() })
    }
}

/// An info object.
pub struct Info(Mutex<Hints>);

impl Object for Info {
    type Handle = InfoHandle;

    fn table() -> &'static Table<Self> {
        static TABLE: Table<Info> = Table::new();
        &TABLE
    }

    fn predefine(handle: InfoHandle) -> Result<Option<Self>> {
        Ok((handle == MPI_INFO_ENV).then(|| Self(Mutex::new(Hints::of_environment()))))
    }
}

fn checked(key: Text<'_>) -> Result<&[u8]> {
    match key.bytes().len() {
        0 => Err(key.reject(MPI_ERR_INFO_KEY, "is empty")),
        len if len > MPI_MAX_INFO_KEY as usize => Err(key.reject(MPI_ERR_INFO_KEY, "is longer than MPI_MAX_INFO_KEY")),
        _ => Ok(key.bytes()),
    }
}

pub fn mpi_info_create(info: Out<InfoHandle>) -> Result {
    Hints::default().reply(info)
}

pub fn mpi_info_create_env(_argc: i32, _argv: Array<*const u8>, info: Out<InfoHandle>) -> Result {
    Hints::of_environment().reply(info)
}

pub fn mpi_info_dup(info: &Info, newinfo: Out<InfoHandle>) -> Result {
    let hints = hold(&info.0).clone();
    hints.reply(newinfo)
}

pub fn mpi_info_free(info: Out<InfoHandle>) -> Result {
    let arg = info.get();
    if arg.value == MPI_INFO_ENV {
        return Err(arg.reject(MPI_ERR_INFO, "is MPI_INFO_ENV, which cannot be freed"));
    }
    Info::get(arg)?;
    Info::table().remove(arg.value);
    info.reply(MPI_INFO_NULL)
}

pub fn mpi_info_set(info: &Info, key: Text, value: Text) -> Result {
    let key = checked(key)?;
    if value.bytes().len() > MPI_MAX_INFO_VAL as usize {
        return Err(value.reject(MPI_ERR_INFO_VALUE, "is longer than MPI_MAX_INFO_VAL"));
    }
    hold(&info.0).set(key, value.bytes());
    Ok(())
}

pub fn mpi_info_delete(info: &Info, key: Text) -> Result {
    hold(&info.0).remove(checked(key)?).ok_or_else(|| key.reject(MPI_ERR_INFO_NOKEY, "is not in the info object"))
}

/// Gives a key's value to `found` if there is one, and tells the user which it was.
fn look_up(info: &Info, key: Text, flag: Out<i32>, found: impl FnOnce(&[u8]) -> Result) -> Result {
    flag.reply(hold(&info.0).get(checked(key)?).map(found).transpose()?.is_some())
}

pub fn mpi_info_get(info: &Info, key: Text, valuelen: Arg<i32>, value: OutText, flag: Out<i32>) -> Result {
    let capacity = valuelen.nonnegative(MPI_ERR_ARG)? + 1;
    look_up(info, key, flag, |found| value.set(found, capacity).map(drop))
}

pub fn mpi_info_get_string(info: &Info, key: Text, buflen: Out<i32>, value: OutText, flag: Out<i32>) -> Result {
    let capacity = buflen.get().nonnegative(MPI_ERR_ARG)?;
    look_up(info, key, flag, |found| {
        value.set(found, capacity)?;
        buflen.reply(found.len() as i32 + 1)
    })
}

pub fn mpi_info_get_valuelen(info: &Info, key: Text, valuelen: Out<i32>, flag: Out<i32>) -> Result {
    look_up(info, key, flag, |found| valuelen.reply(found.len() as i32))
}

pub fn mpi_info_get_nkeys(info: &Info, nkeys: Out<i32>) -> Result {
    nkeys.reply(hold(&info.0).entries.len() as i32)
}

pub fn mpi_info_get_nthkey(info: &Info, n: Arg<i32>, key: OutText) -> Result {
    let entries = &hold(&info.0).entries;
    let (name, _) = &entries[n.below(entries.len() as u32, MPI_ERR_ARG)? as usize];
    key.set(name, MPI_MAX_INFO_KEY as usize + 1).map(drop)
}
