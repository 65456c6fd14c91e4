//! Collective operations. Each is described once, and that description serves its three forms.

/// Defines the blocking, the nonblocking and the persistent function of a collective from one body.
macro_rules! collective {
    (
        pub fn $blocking:ident, pub fn $nonblocking:ident, pub fn $persistent:ident;
        fn $name:ident($caller:ident $(, $parameter:ident: $type:ty)* $(,)?) $body:block
    ) => {
        #[inline(always)]
        #[allow(clippy::too_many_arguments, reason = "the standard's signature")]
        fn $name($caller: Caller $(, $parameter: $type)*) -> Result $body

        #[inline(always)]
        #[allow(clippy::too_many_arguments, reason = "the standard's signature")]
        pub fn $blocking($($parameter: $type,)* comm: &Comm) -> Result {
            $name(Caller { comm, mode: Mode::Blocking } $(, $parameter)*)
        }

        #[allow(clippy::too_many_arguments, reason = "the standard's signature")]
        pub fn $nonblocking($($parameter: $type,)* comm: &Comm, request: Out<RequestHandle>) -> Result {
            $name(Caller { comm, mode: Mode::Nonblocking(request) } $(, $parameter)*)
        }

        #[allow(clippy::too_many_arguments, reason = "the standard's signature")]
        pub fn $persistent(
            $($parameter: $type,)* comm: &Comm, _: crate::info::Hints, request: Out<RequestHandle>,
        ) -> Result {
            $name(Caller { comm, mode: Mode::Persistent(request) } $(, $parameter)*)
        }
    };
}

mod caller;
pub mod exchange;
pub mod neighbour;
pub mod op;
pub mod reduce;
pub mod rooted;
mod side;
mod user;

/// What the bodies of collectives need.
mod common {
    pub use striate_engine::coll::{Call, Kind, Root};

    pub use super::caller::{Caller, Mode};
    pub use super::side::{Even, Side, UNUSED, Uneven};
    pub use crate::comm::Comm;
    pub use crate::prelude::*;

    pub type Buf = Arg<Address>;
    pub type Count = Arg<i64>;
    pub type Ty = Arg<DatatypeHandle>;
    pub type Types<'a> = Array<'a, DatatypeHandle>;
}
