//! The callbacks that C calls by value and Fortran by reference: those of generalized requests and representations.
//!
//! Reduction functions and error handlers take references in both languages, and are passed on as they are. Attributes
//! have functions of their own in the C library.

use crate::argument::Ref;
use crate::c;
use crate::shims::is_null_conversion;

/// Calls the Fortran subroutine at a [`Ref`] with these references and an `ierror`, and gives that.
macro_rules! call {
    ($function:expr, $($argument:expr),*) => {{
        let mut code = c::MPI_SUCCESS;
        let function: unsafe extern "C" fn($(call!(@type $argument),)* &mut i32) = std::mem::transmute($function);
        function($($argument,)* &mut code);
        code
    }};
    (@type $argument:expr) => { Ref };
}

struct Request {
    query: Ref,
    free: Ref,
    cancel: Ref,
    /// The program's own variable, as in other libraries: callbacks are known to leave results in it.
    state: Ref,
}

unsafe extern "C" fn query(request: &Request, status: Ref) -> i32 {
    // SAFETY: the program registered the subroutine with this interface.
    unsafe { call!(request.query, request.state, status) }
}

unsafe extern "C" fn free(request: Box<Request>) -> i32 {
    // SAFETY: as above. The library calls it once, and last.
    unsafe { call!(request.free, request.state) }
}

unsafe extern "C" fn cancel(request: &Request, mut complete: i32) -> i32 {
    // SAFETY: as above.
    unsafe { call!(request.cancel, request.state, Ref::to(&raw mut complete)) }
}

/// Lets `register` give a state to the C library, and frees the state if that fails.
fn lend<T>(state: T, register: impl FnOnce(Ref) -> i32) -> i32 {
    let state = Box::into_raw(Box::new(state));
    let code = register(Ref::to(state));
    if code != c::MPI_SUCCESS {
        // SAFETY: it is the box from above, which the library has not kept.
        drop(unsafe { Box::from_raw(state) });
    }
    code
}

pub unsafe fn mpi_grequest_start<const P: bool>(
    query_fn: Ref,
    free_fn: Ref,
    cancel_fn: Ref,
    state: Ref,
    request: Ref,
) -> i32 {
    let start = if P { c::PMPI_Grequest_start } else { c::MPI_Grequest_start };
    let [query, free, cancel] = [query as *const (), free as _, cancel as _].map(Ref::to);
    let callbacks = Request { query: query_fn, free: free_fn, cancel: cancel_fn, state };
    // SAFETY: the three functions take this state.
    lend(callbacks, |state| unsafe { start(query, free, cancel, state, request) })
}

/// A representation, which lasts as long as the process.
struct Representation {
    /// For reading and for writing.
    conversions: [Ref; 2],
    extent: Ref,
    state: i64,
}

unsafe extern "C" fn convert<Count, const WHICH: usize>(
    userbuf: Ref,
    mut datatype: i32,
    mut count: Count,
    filebuf: Ref,
    mut position: i64,
    representation: &Representation,
) -> i32 {
    let Representation { conversions, mut state, .. } = *representation;
    let (datatype, count) = (Ref::to(&raw mut datatype), Ref::to(&raw mut count));
    let (position, state) = (Ref::to(&raw mut position), Ref::to(&raw mut state));
    // SAFETY: the program registered the subroutine with this interface.
    unsafe { call!(conversions[WHICH], userbuf, datatype, count, filebuf, position, state) }
}

unsafe extern "C" fn extent(mut datatype: i32, extent: Ref, representation: &Representation) -> i32 {
    let mut state = representation.state;
    // SAFETY: as above.
    unsafe { call!(representation.extent, Ref::to(&raw mut datatype), extent, Ref::to(&raw mut state)) }
}

macro_rules! registrations {
    ($($name:ident: $count:ty, $plain:ident, $profiled:ident;)*) => {$(
        pub unsafe fn $name<const P: bool>(datarep: Ref, read: Ref, write: Ref, extent_fn: Ref, state: i64) -> i32 {
            let register = if P { c::$profiled } else { c::$plain };
            let proxy = |own, proxy| if is_null_conversion(own) { c::MPI_CONVERSION_FN_NULL } else { Ref::to(proxy) };
            let proxies = (proxy(read, convert::<$count, 0> as *const ()), proxy(write, convert::<$count, 1> as _));
            let callbacks = Representation { conversions: [read, write], extent: extent_fn, state };
            // SAFETY: the three functions take this state.
            lend(callbacks, |state| unsafe { register(datarep, proxies.0, proxies.1, Ref::to(extent as *const ()), state) })
        }
    )*};
}

registrations! {
    mpi_register_datarep: i32, MPI_Register_datarep, PMPI_Register_datarep;
    mpi_register_datarep_c: i64, MPI_Register_datarep_c, PMPI_Register_datarep_c;
}
