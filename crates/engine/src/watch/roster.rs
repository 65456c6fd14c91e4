//! The communicators that exist, so that a report can say whom an envelope means.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Mutex;

use striate_watch::count;
use striate_watch::wait::Among;

use crate::comm::{ENGINE, Route, SELF, WORLD};
use crate::mutex::hold;

/// Each with the number of its listings.
static ROUTES: Mutex<BTreeMap<u64, (Route, u32)>> = Mutex::new(BTreeMap::new());

/// A communicator's place in the roster, until this is dropped.
pub(crate) struct Listing(u64);

impl Listing {
    pub fn new(route: &Route) -> Self {
        hold(&ROUTES).entry(route.context).or_insert_with(|| (route.clone(), 0)).1 += 1;
        Self(route.context)
    }
}

impl Drop for Listing {
    fn drop(&mut self) {
        if let Entry::Occupied(mut listed) = hold(&ROUTES).entry(self.0) {
            listed.get_mut().1 -= 1;
            if listed.get().1 == 0 {
                listed.remove();
            }
        }
    }
}

/// The communicator whose messages, collectives or agreements have this context.
pub(super) fn find(context: u64) -> Option<Route> {
    let (routes, is_agreement) = (hold(&ROUTES), context >> 62 != 0);
    let own =
        if is_agreement { (context ^ crate::host::host().segment.id() >> 2) & u64::MAX >> 2 } else { context & !1 };
    routes.get(&own).map(|(route, _)| route.clone())
}

impl Route {
    pub(super) fn name(&self) -> String {
        match (self.context, &self.remote) {
            (WORLD, _) => "MPI_COMM_WORLD".into(),
            (SELF, _) => "MPI_COMM_SELF".into(),
            (ENGINE, _) => "the job".into(),
            (_, Some(_)) => "an intercommunicator".into(),
            _ => format!("a communicator of {}", count(self.group.size().into(), "rank")),
        }
    }
}

pub(super) fn among(context: u64) -> Among {
    match find(context) {
        Some(route) => Among { context: route.context, name: route.name() },
        None if context == WORLD => Among { context, name: "MPI_COMM_WORLD".into() },
        None => Among { context, name: "a communicator".into() },
    }
}
