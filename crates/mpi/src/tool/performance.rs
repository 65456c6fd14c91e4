//! Performance variables, each one `unsigned long long`. A level is always on; a total counts while it is started.

use striate_engine::counters::{COUNTERS, Counter};

use super::*;

/// What a handle stands for.
pub(super) struct Meter {
    counter: &'static Counter,
    /// What it had counted when it was last started or written.
    counted: u64,
    /// The counter's value then, if it is running.
    since: Option<u64>,
}

impl Meter {
    /// Gives its value, and makes that `next` if there is one.
    fn exchange(&mut self, next: Option<u64>) -> u64 {
        let now = self.counter.read();
        let value = self.counted.wrapping_add(self.since.map_or(0, |since| now.wrapping_sub(since)));
        if let Some(next) = next {
            (self.counted, self.since) = (next, self.since.and(Some(now)));
        }
        value
    }
}

fn class(counter: &Counter) -> i32 {
    if counter.accumulates { MPI_T_PVAR_CLASS_COUNTER } else { MPI_T_PVAR_CLASS_LEVEL }
}

fn with_session<T>(session: Address, work: impl FnOnce(&mut BTreeMap<usize, Meter>) -> Result<T>) -> Result<T> {
    work(Tools::get()?.sessions.get_mut(&number(session)).ok_or_else(|| refusal(MPI_T_ERR_INVALID_SESSION))?)
}

/// Works on one meter. If a level `fails` with some class, it must be a total.
fn with_meter(
    session: Address,
    handle: Address,
    fails: Option<Class>,
    work: impl FnOnce(&mut Meter) -> Result,
) -> Result {
    with_session(session, |meters| {
        let meter = meters.get_mut(&number(handle)).ok_or_else(|| refusal(MPI_T_ERR_INVALID_HANDLE))?;
        fails.filter(|_| !meter.counter.accumulates).map_or_else(|| work(meter), |class| Err(refusal(class)))
    })
}

/// Changes one total, or all of a session.
fn change(session: Address, handle: Address, fails: Class, change: impl Fn(&mut Meter)) -> Result {
    let change = |meter: &mut Meter| {
        change(meter);
        Ok(())
    };
    if handle != MPI_T_PVAR_ALL_HANDLES {
        return with_meter(session, handle, Some(fails), change);
    }
    with_session(session, |meters| meters.values_mut().filter(|meter| meter.counter.accumulates).try_for_each(change))
}

fn value(buf: Arg<Address>) -> Result<Out<u64>> {
    buf.pointing_to::<*mut u64, _>(<*mut u8>::cast)
}

pub fn mpi_t_pvar_get_num(num_pvar: Out<i32>) -> Result {
    count_of(COUNTERS, num_pvar)
}

pub fn mpi_t_pvar_get_index(name: Text, var_class: i32, pvar_index: Out<i32>) -> Result {
    index_of(COUNTERS, |counter| counter.name.as_bytes() == name.bytes() && class(counter) == var_class, pvar_index)
}

pub fn mpi_t_pvar_get_info(
    pvar_index: i32,
    name: OutText,
    name_len: Maybe<i32>,
    verbosity: Maybe<i32>,
    var_class: Maybe<i32>,
    datatype: Maybe<DatatypeHandle>,
    enumtype: Maybe<Address>,
    desc: OutText,
    desc_len: Maybe<i32>,
    bind: Maybe<i32>,
    readonly: Maybe<i32>,
    continuous: Maybe<i32>,
    atomic: Maybe<i32>,
) -> Result {
    let counter = item(COUNTERS, pvar_index)?;
    offer(verbosity, MPI_T_VERBOSITY_USER_BASIC);
    offer(var_class, class(counter));
    offer(datatype, MPI_UNSIGNED_LONG_LONG);
    offer(enumtype, MPI_T_ENUM_NULL);
    offer(bind, MPI_T_BIND_NO_OBJECT);
    offer(readonly, !counter.accumulates);
    offer(continuous, !counter.accumulates);
    offer(atomic, counter.accumulates);
    offer_text(name, name_len, counter.name)?;
    offer_text(desc, desc_len, counter.meaning)
}

pub fn mpi_t_pvar_session_create(session: Out<Address>) -> Result {
    let mut tools = Tools::get()?;
    let number = tools.issue(session);
    tools.sessions.insert(number, BTreeMap::new());
    Ok(())
}

pub fn mpi_t_pvar_session_free(session: Out<Address>) -> Result {
    Tools::get()?.sessions.remove(&number(session.get().value)).ok_or_else(|| refusal(MPI_T_ERR_INVALID_SESSION))?;
    session.reply(MPI_T_PVAR_SESSION_NULL)
}

pub fn mpi_t_pvar_handle_alloc(
    session: Address,
    pvar_index: i32,
    _object: Address,
    handle: Out<Address>,
    count: Out<i32>,
) -> Result {
    with_session(session, |_| Ok(()))?;
    let counter = item(COUNTERS, pvar_index)?;
    let (number, meter) =
        (Tools::get()?.issue(handle), Meter { counter, counted: 0, since: (!counter.accumulates).then_some(0) });
    with_session(session, |meters| Ok(meters.insert(number, meter)))?;
    count.reply(1)
}

pub fn mpi_t_pvar_handle_free(session: Address, handle: Out<Address>) -> Result {
    let freed = with_session(session, |meters| Ok(meters.remove(&number(handle.get().value))))?;
    freed.ok_or_else(|| refusal(MPI_T_ERR_INVALID_HANDLE))?;
    handle.reply(MPI_T_PVAR_HANDLE_NULL)
}

pub fn mpi_t_pvar_start(session: Address, handle: Address) -> Result {
    change(session, handle, MPI_T_ERR_PVAR_NO_STARTSTOP, |meter| {
        meter.since = meter.since.or(Some(meter.counter.read()))
    })
}

pub fn mpi_t_pvar_stop(session: Address, handle: Address) -> Result {
    change(session, handle, MPI_T_ERR_PVAR_NO_STARTSTOP, |meter| {
        (meter.counted, meter.since) = (meter.exchange(None), None)
    })
}

pub fn mpi_t_pvar_reset(session: Address, handle: Address) -> Result {
    change(session, handle, MPI_T_ERR_PVAR_NO_WRITE, |meter| _ = meter.exchange(Some(0)))
}

pub fn mpi_t_pvar_read(session: Address, handle: Address, buf: Arg<Address>) -> Result {
    with_meter(session, handle, None, |meter| value(buf)?.reply(meter.exchange(None)))
}

pub fn mpi_t_pvar_readreset(session: Address, handle: Address, buf: Arg<Address>) -> Result {
    with_meter(session, handle, Some(MPI_T_ERR_PVAR_NO_WRITE), |meter| value(buf)?.reply(meter.exchange(Some(0))))
}

pub fn mpi_t_pvar_write(session: Address, handle: Address, buf: Arg<Address>) -> Result {
    with_meter(session, handle, Some(MPI_T_ERR_PVAR_NO_WRITE), |meter| {
        value(buf).map(|written| _ = meter.exchange(Some(written.get().value)))
    })
}
