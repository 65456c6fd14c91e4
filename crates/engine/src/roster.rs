//! The communicators that exist, so that a report can say whom an envelope means, and a death whom it concerns.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Mutex;

use striate_watch::count;
use striate_watch::wait::Among;

use crate::comm::{ENGINE, Route, SELF, WORLD};
use crate::mutex::hold;

struct Listed {
    route: Route,
    listings: u32,
    is_internal: bool,
    /// How many of its first dead members the program has acknowledged.
    acknowledged: u32,
}

static ROUTES: Mutex<BTreeMap<u64, Listed>> = Mutex::new(BTreeMap::new());

/// A communicator's place in the roster, until this is dropped.
pub(crate) struct Listing(u64);

impl Listing {
    pub fn new(route: &Route) -> Self {
        let new = || Listed { route: route.clone(), listings: 0, is_internal: false, acknowledged: 0 };
        hold(&ROUTES).entry(route.context).or_insert_with(new).listings += 1;
        Self(route.context)
    }
}

impl Drop for Listing {
    fn drop(&mut self) {
        if let Entry::Occupied(mut listed) = hold(&ROUTES).entry(self.0) {
            listed.get_mut().listings -= 1;
            if listed.get().listings == 0 {
                listed.remove();
            }
        }
    }
}

pub(crate) fn set_internal(context: u64) {
    hold(&ROUTES).entry(context).and_modify(|listed| listed.is_internal = true);
}

/// The communicators that only the library uses.
pub(crate) fn internal() -> Vec<Route> {
    hold(&ROUTES).values().filter(|listed| listed.is_internal).map(|listed| listed.route.clone()).collect()
}

/// Raises the number of acknowledged deaths to at least `count`, and gives it.
pub(crate) fn acknowledge(context: u64, count: u32) -> u32 {
    hold(&ROUTES).get_mut(&context).map_or(count, |listed| {
        listed.acknowledged = listed.acknowledged.max(count);
        listed.acknowledged
    })
}

pub(crate) fn acknowledged(context: u64) -> u32 {
    acknowledge(context, 0)
}

/// The communicator whose messages, collectives or agreements have this context.
pub(crate) fn find(context: u64) -> Option<Route> {
    let (routes, is_agreement) = (hold(&ROUTES), context >> 62 != 0);
    let own =
        if is_agreement { (context ^ crate::host::host().segment.id() >> 2) & u64::MAX >> 2 } else { context & !1 };
    routes.get(&own).map(|listed| listed.route.clone())
}

impl Route {
    pub(crate) fn name(&self) -> String {
        match (self.context, &self.remote) {
            (WORLD, _) => "MPI_COMM_WORLD".into(),
            (SELF, _) => "MPI_COMM_SELF".into(),
            (ENGINE, _) => "the job".into(),
            (_, Some(_)) => "an intercommunicator".into(),
            _ => format!("a communicator of {}", count(self.group.size().into(), "rank")),
        }
    }
}

pub(crate) fn among(context: u64) -> Among {
    match find(context) {
        Some(route) => Among { context: route.context, name: route.name() },
        None if context == WORLD => Among { context, name: "MPI_COMM_WORLD".into() },
        None => Among { context, name: "a communicator".into() },
    }
}
