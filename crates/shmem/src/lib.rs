//! The C interface of OpenSHMEM 1.6. `libmpi` exports it beside MPI's, so a process has one engine for both.
//!
//! Symmetric memory is a short list of [segments](segment), each a window of the engine. Where this process maps the
//! target, a body loads and stores; else it goes through the window, and [`order`] remembers what is in flight.
//!
//! `routines.txt` in `striate-shmem-spec` says which body serves which routine. Bodies rest on the caller's side of the
//! standard's contract: a local pointer that is not null is valid for what the routine reads or writes, and nothing is
//! destroyed or finalised while another thread uses it. The standard has no way to return an error from most routines,
//! so bad arguments end the job through [`Call::fail`](boundary::Call::fail).
#![allow(clippy::too_many_arguments, reason = "bodies have the standard's parameters")]

mod arena;
mod atomic;
mod boundary;
mod coll;
mod context;
mod flags;
mod handles;
mod heap;
mod image;
mod life;
mod lock;
#[macro_use]
mod long_double;
mod order;
mod query;
mod rma;
mod segment;
mod settings;
mod signal;
mod strided;
mod team;

#[allow(non_snake_case, unused_variables, clippy::all)]
mod entry_points {
    use std::ffi::c_char;

    use striate_engine::coll::Kind::{Allreduce, Exscan, Scan};
    use striate_reduce::Op::{BitAnd, BitOr, BitXor, Max, Min, Prod, Sum};
    use striate_reduce::Scalar::{self, *};

    use crate::atomic::Change::*;
    use crate::boundary::{Address, Call, Ptr};
    use crate::coll::AtRoot;
    use crate::context::ContextHandle;
    use crate::flags::Wanted::{Each, One};
    use crate::flags::{Flags, NOT_EQUAL};
    use crate::rma::Arrival;
    use crate::team::{TeamConfig, TeamHandle};
    use crate::{atomic, coll, context, heap, life, lock, order, query, rma, signal, strided, team};

    const CHAR: Scalar = if c_char::MIN == 0 { U8 } else { I8 };
    const LONG_DOUBLE: Scalar = if cfg!(target_arch = "x86_64") { LongDouble } else { F128 };

    include!(concat!(env!("OUT_DIR"), "/entry_points.rs"));
}
