//! Fills an array's halos.

use striate_distribution::{End, halo_overlaps};
use striate_layout::Layout;

use super::{DistArray, Geometry};
use crate::error::ensure;
use crate::routes::{Routes, Started, side, unpack};
use crate::{Comm, Error, ErrorKind, Plain, Result};

/// Which elements of a halo are filled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Stencil {
    /// Those beside a face of the part, as a five-point stencil needs.
    Star,
    /// Those at its edges and corners too, as a nine-point stencil needs.
    Box,
}

pub(super) struct Halos<T> {
    /// For each stencil, made on first use.
    routes: [Option<Routes>; 2],
    started: Option<(Stencil, Started<T>)>,
}

impl<T> Default for Halos<T> {
    fn default() -> Self {
        Self { routes: [None, None], started: None }
    }
}

/// This rank's part in filling the halos of an array.
pub(super) fn plan_halos(comm: &Comm, geometry: &Geometry, stencil: Stencil) -> Result<Routes> {
    let (own, storage) = (comm.rank(), geometry.storage(comm.rank()));
    let bytes = |sender, receiver, end| {
        let overlaps = halo_overlaps(&geometry.whole, &geometry.halos, stencil == Stencil::Box, sender, receiver);
        let parts = overlaps.iter().map(|part| part.layout(end, &storage)).collect::<Result<Vec<_>, _>>()?;
        Ok(Some(Layout::concat(parts.iter().map(|part| (0, part)))?))
    };
    Ok(Routes {
        sends: side(comm, |rank| bytes(own, rank, End::Source))?,
        receives: side(comm, |rank| bytes(rank, own, End::Target))?,
    })
}

/// Halos. The calls are collective, but wait only for neighbours, and send one message to each. The halo beyond the end
/// of an axis that is not periodic keeps its values, and so does that of a rank with no elements.
impl<T: Plain, const N: usize> DistArray<T, N> {
    /// Takes the routes for a stencil, which the caller puts back.
    fn halo_routes(&mut self, stencil: Stencil) -> Result<Routes> {
        self.halos.routes[stencil as usize].take().map_or_else(|| plan_halos(&self.comm, &self.geometry, stencil), Ok)
    }

    fn with_routes<R>(&mut self, stencil: Stencil, body: impl FnOnce(&mut Self, &Routes) -> Result<R>) -> Result<R> {
        ensure!(self.halos.started.is_none(), Argument, "the last exchange of halos has not been finished");
        let routes = self.halo_routes(stencil)?;
        let outcome = body(self, &routes);
        self.halos.routes[stencil as usize] = Some(routes);
        outcome
    }

    /// Fills the halos with copies of the elements that they stand for.
    pub fn exchange_halos(&mut self, stencil: Stencil) -> Result<()> {
        self.with_routes(stencil, |array, routes| {
            let elements = std::ptr::from_mut(&mut array.window[..]);
            // SAFETY: the window is borrowed. Only the rank's own elements are sent, and only its halos are received.
            unsafe { routes.run_raw(&array.private, elements, elements, None) }
        })
    }

    /// Starts to [exchange](Self::exchange_halos) the values that the elements have now. The array can be read and
    /// written meanwhile; its halos change only in [`finish_halo_exchange`](Self::finish_halo_exchange).
    pub fn start_halo_exchange(&mut self, stencil: Stencil) -> Result<()> {
        let started = self.with_routes(stencil, |array, Routes { sends, receives }| {
            Started::new(&array.private, sends, receives, &array.window)
        })?;
        self.halos.started = Some((stencil, started));
        Ok(())
    }

    /// Waits for the exchange that has been started, and fills the halos.
    pub fn finish_halo_exchange(&mut self) -> Result<()> {
        let none = || Error::new(ErrorKind::Argument, "no exchange of halos has been started");
        let (stencil, started) = self.halos.started.take().ok_or_else(none)?;
        self.with_routes(stencil, |array, routes| {
            started.finish(&routes.receives, |got, at| unpack(got, &mut array.window, at))
        })
    }
}
