//! Safe messages, collectives, strided remote access and distributed arrays, on Striate's engine.
//!
//! ```
//! use striate::op::Sum;
//! use striate::{Axis, DistArray, Global, section};
//!
//! // This starts three copies of the program, unless a launcher has started it.
//! fn main() -> std::process::ExitCode {
//!     striate::run(3, |world| {
//!         let blocks = DistArray::from_fn(world, [Axis::block(100)], |Global([i])| i as f64)?;
//!         let mut dealt = DistArray::zeros(world, [Axis::cyclic(50)])?;
//!         dealt.assign(blocks.slice(section![..;-2])?)?;
//!         assert_eq!(dealt.reduce(Sum)?, Some(2500.0));
//!         Ok(())
//!     })
//! }
//! ```
//!
//! | for | see |
//! |---|---|
//! | starting | [`run`], [`Job`], [`test`](macro@test) |
//! | messages and collectives | [`Comm`], [`Data`], [`Plain`], [`op`] |
//! | not waiting for them | [`Request`], [`scope`] |
//! | get, put and atomics | [`Window`], [`Selection`] |
//! | distributed arrays | [`DistArray`], [`Axis`], [`section!`], [`Plan`], [`upc`] |
//! | data on a GPU | [`device`] |
//! | unstructured meshes | [`Ghosts`] |
//! | ranks that die | [`run_surviving`], [`Comm::shrink`], [`Comm::gather_survivors`] |
//! | seeing how data is laid out | [`explain`] |
//! | C libraries that use MPI | `MpiComm`, with the feature `mpi` |
//!
//! A *collective* call is made by all ranks of a communicator, in the same order on each, and by one thread at a time.
//! A program that breaks that rule may hang, or get an error or wrong values, but its behaviour stays defined.

mod array;
mod collective;
mod comm;
mod data;
pub mod device;
mod error;
mod failure;
mod ghosts;
mod job;
mod message;
#[cfg(feature = "mpi")]
mod mpi;
pub mod op;
mod plain;
mod remote;
mod request;
mod routes;
mod scope;
mod selection;
mod testing;
mod traffic;
pub mod upc;
mod value;
mod verbose;
mod window;

pub use ndarray;
pub use num_complex::Complex;
/// Every field must be [`Plain`](trait@Plain) itself. The struct needs no `repr`, and may have padding.
pub use striate_macros::Plain;
/// The test takes the world's [`Comm`], and returns `()` or a `Result`. A panic or an error on any rank fails it with
/// that rank's message. Tests may run in parallel, and `#[should_panic]` and `#[ignore]` work as usual.
///
/// | argument | meaning |
/// |---|---|
/// | `ranks = 4`, `ranks = 1..=7`, `ranks = [2, 5]` | The size of the job, or of each of several jobs. |
/// | `timeout = 60` | The seconds after which a job fails. The default is 300. |
/// | `survive` | The job goes on when ranks die, and passes if those that are left do. |
///
/// ```
/// #[striate::test(ranks = 4)]
/// fn ranks_add_up(world: &striate::Comm) -> striate::Result<()> {
///     assert_eq!(world.all_reduce_one(world.rank(), striate::op::Sum)?, 6);
///     Ok(())
/// }
/// ```
pub use striate_macros::test;

pub use self::array::{
    Axis, Dims, DistArray, Global, Local, Number, Plan, RemoteArray, Section, Slice, SliceMut, Stencil, Subscript,
};
pub use self::comm::Comm;
pub use self::data::{Data, DataMut, explain};
pub use self::error::{Error, ErrorKind, Result};
pub use self::failure::{Partial, is_newcomer};
pub use self::ghosts::Ghosts;
pub use self::job::{Job, run, run_surviving};
pub use self::message::{Any, Envelope, Source, Tag};
#[cfg(feature = "mpi")]
pub use self::mpi::MpiComm;
pub use self::plain::{Plain, Signature};
pub use self::remote::{Pieces, Remote};
pub use self::request::Request;
pub use self::scope::{Scope, scope};
pub use self::selection::{Selected, Selection};
pub use self::traffic::Traffic;
pub use self::verbose::{Operation, Verbose};
pub use self::window::Window;

/// What `#[striate::test]` expands to. It is no part of the API.
#[doc(hidden)]
pub mod __testing {
    pub use crate::testing::{launch_if_asked, test};
}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/rust.md")]
struct Guide;

/// Keeps other crates from implementing a trait.
mod sealed {
    pub trait Sealed {}
}
