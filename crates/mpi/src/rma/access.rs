//! Put, get and the atomic operations, with and without a request.

use striate_engine::rma::{self, Flavor};
use striate_engine::{Buffer, RequestId};
use striate_reduce::{Kernel, Scalar};

use super::Win;
use crate::coll::op::{Op, kernel};
use crate::datatype::predefined::Family;
use crate::datatype::{Shape, Type, buffer, element};
use crate::p2p::{partner, request};
use crate::prelude::*;

/// The target of an access, or `None` for `MPI_PROC_NULL`.
#[inline(always)]
fn target(win: &Win, rank: Arg<i32>, disp: Arg<i64>, Shape { count, datatype }: Shape) -> Result<Option<rma::Target>> {
    if disp.value < 0 && win.flavor() != Flavor::Dynamic {
        return Err(disp.reject(MPI_ERR_DISP, "is negative"));
    }
    let typed = |rank| rma::Target::typed(rank, disp.value as isize, count, datatype);
    Ok(partner(win.comm(), rank)?.map(typed).transpose()?)
}

/// The kernel of an accumulate, all of whose `others` datatypes must consist of the same type as the target's.
fn accumulator(op: Arg<OpHandle>, shape: Shape, others: &[Arg<DatatypeHandle>]) -> Result<Kernel> {
    let Shape { count, datatype: target } = shape;
    let Op::Predefined(builtin, name) = *Op::get(op)? else {
        return Err(op.reject(MPI_ERR_OP, "is not a predefined operation"));
    };
    for &other in others {
        let datatype = Type::committed(other)?;
        let scalar = |of| element(of).map(|element| element.scalar);
        if count > 0 && datatype.size() > 0 && target.size() > 0 && scalar(datatype) != scalar(target) {
            return Err(
                other.reject(MPI_ERR_TYPE, "does not consist of the same predefined type as the target's datatype")
            );
        }
    }
    // Any kernel does nothing with no data, whatever its type.
    let idle = Kernel::new(builtin, Scalar::U8).filter(|_| count == 0 || target.size() == 0);
    idle.map_or_else(|| kernel(op.with(name), builtin, target), Ok)
}

/// Defines a call and its twin that gives a request. The twin completes the access locally before it returns.
macro_rules! accesses {
    ($(fn $name:ident | $twin:ident ($($parameter:ident: $type:ty),*; $rank:ident, $win:ident) $body:block)*) => {$(
        #[inline(always)]
        pub fn $name($($parameter: $type,)* $win: &Win) -> Result $body

        pub fn $twin($($parameter: $type,)* $win: &Win, request: Out<RequestHandle>) -> Result {
            let rank = partner($win.comm(), $rank)?;
            rank.map_or(Ok(()), |rank| $win.check_locked(Some(rank)))?;
            $name($($parameter,)* $win)?;
            rank.map_or(Ok(()), |rank| $win.flush(rank, true))?;
            request::reply(RequestId::SENT, request)
        }
    )*};
}

accesses! {
    fn put | rput(
        origin_addr: Arg<Address>, origin_count: Arg<i64>, origin_datatype: Arg<DatatypeHandle>,
        rank: Arg<i32>, disp: Arg<i64>, count: Arg<i64>, datatype: Arg<DatatypeHandle>; rank, win
    ) {
        let origin = buffer(origin_addr, origin_count, origin_datatype)?;
        let Some(target) = target(win, rank, disp, Shape::new(count, datatype)?)? else { return Ok(()) };
        Ok(win.put(&origin, target)?)
    }

    fn get | rget(
        origin_addr: Arg<Address>, origin_count: Arg<i64>, origin_datatype: Arg<DatatypeHandle>,
        rank: Arg<i32>, disp: Arg<i64>, count: Arg<i64>, datatype: Arg<DatatypeHandle>; rank, win
    ) {
        let origin = buffer(origin_addr, origin_count, origin_datatype)?;
        let Some(target) = target(win, rank, disp, Shape::new(count, datatype)?)? else { return Ok(()) };
        Ok(win.get(&origin, target)?)
    }

    fn accumulate | raccumulate(
        origin_addr: Arg<Address>, origin_count: Arg<i64>, origin_datatype: Arg<DatatypeHandle>,
        rank: Arg<i32>, disp: Arg<i64>, count: Arg<i64>, datatype: Arg<DatatypeHandle>, op: Arg<OpHandle>; rank, win
    ) {
        let (origin, shape) = (buffer(origin_addr, origin_count, origin_datatype)?, Shape::new(count, datatype)?);
        if op.value == MPI_NO_OP {
            return Err(op.with("MPI_NO_OP").reject(MPI_ERR_OP, "is only for calls that fetch"));
        }
        let kernel = accumulator(op, shape, &[origin_datatype])?;
        let Some(target) = target(win, rank, disp, shape)? else { return Ok(()) };
        Ok(win.accumulate(&origin, None, target, kernel)?)
    }

    fn get_accumulate | rget_accumulate(
        origin_addr: Arg<Address>, origin_count: Arg<i64>, origin_datatype: Arg<DatatypeHandle>,
        result_addr: Arg<Address>, result_count: Arg<i64>, result_datatype: Arg<DatatypeHandle>,
        rank: Arg<i32>, disp: Arg<i64>, count: Arg<i64>, datatype: Arg<DatatypeHandle>, op: Arg<OpHandle>; rank, win
    ) {
        let (result, shape) = (buffer(result_addr, result_count, result_datatype)?, Shape::new(count, datatype)?);
        let (origin, others) = match op.value {
            MPI_NO_OP => (Buffer::EMPTY, [result_datatype; 2]),
            _ => (buffer(origin_addr, origin_count, origin_datatype)?, [origin_datatype, result_datatype]),
        };
        let kernel = accumulator(op, shape, &others)?;
        let Some(target) = target(win, rank, disp, shape)? else { return Ok(()) };
        Ok(win.accumulate(&origin, Some(&result), target, kernel)?)
    }
}

pub use {accumulate as mpi_accumulate, get_accumulate as mpi_get_accumulate};
pub use {get as mpi_get, put as mpi_put, rget as mpi_rget, rput as mpi_rput};
pub use {raccumulate as mpi_raccumulate, rget_accumulate as mpi_rget_accumulate};

/// The count of a call that takes one element of a predefined type.
fn one_of(datatype: Arg<DatatypeHandle>) -> Result<Arg<i64>> {
    Type::committed(datatype)?
        .code()
        .map(|_| datatype.with(1))
        .ok_or_else(|| datatype.reject(MPI_ERR_TYPE, "is not predefined"))
}

pub fn mpi_fetch_and_op(
    origin_addr: Arg<Address>,
    result_addr: Arg<Address>,
    datatype: Arg<DatatypeHandle>,
    rank: Arg<i32>,
    disp: Arg<i64>,
    op: Arg<OpHandle>,
    win: &Win,
) -> Result {
    let one = one_of(datatype)?;
    get_accumulate(origin_addr, one, datatype, result_addr, one, datatype, rank, disp, one, datatype, op, win)
}

pub fn mpi_compare_and_swap(
    origin_addr: Arg<Address>,
    compare_addr: Arg<Address>,
    result_addr: Arg<Address>,
    datatype: Arg<DatatypeHandle>,
    rank: Arg<i32>,
    disp: Arg<i64>,
    win: &Win,
) -> Result {
    let family = element(Type::committed(datatype)?).map(|element| element.family);
    if matches!(family, Some(Family::Real | Family::Complex | Family::Pair)) {
        return Err(datatype.reject(MPI_ERR_TYPE, "is not an integer, a truth value or a byte"));
    }
    let (one, element) = (one_of(datatype)?, |address| buffer(address, datatype.with(1), datatype));
    let (new, expected, result) = (element(origin_addr)?, element(compare_addr)?, element(result_addr)?);
    let Some(target) = target(win, rank, disp, Shape::new(one, datatype)?)? else { return Ok(()) };
    Ok(win.compare_and_swap(&new, &expected, &result, target)?)
}
