//! Numbers the call sites of all ranks. The same call on the same line is one site, whatever its address.

use std::collections::HashMap;

use serde::Serialize;
use striate_trace::Origin;

use crate::places::{Name, Places};

#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub struct Site {
    pub call: String,
    #[serde(flatten)]
    pub name: Name,
}

impl std::fmt::Display for Site {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} at {}", self.call, self.name.place)
    }
}

pub struct Sites {
    pub list: Vec<Site>,
    by_origin: HashMap<(String, Origin), usize>,
    by_name: HashMap<Site, usize>,
}

impl Sites {
    /// Stands for a site that a file uses and never defines.
    pub const UNKNOWN: usize = 0;

    pub fn new() -> Self {
        let name = Name { place: "an unknown place".into(), function: None };
        Self { list: vec![Site { call: "a call".into(), name }], by_origin: HashMap::new(), by_name: HashMap::new() }
    }

    pub fn add(&mut self, call: String, origin: Origin, places: &mut Places) -> usize {
        *self.by_origin.entry((call, origin)).or_insert_with_key(|(call, origin)| {
            let site = Site { call: call.clone(), name: places.name(origin) };
            *self.by_name.entry(site).or_insert_with_key(|site| {
                self.list.push(site.clone());
                self.list.len() - 1
            })
        })
    }

    /// The number that [`add`](Self::add) gave. A job that still runs may have new sites by now.
    pub fn find(&self, call: String, origin: Origin) -> usize {
        self.by_origin.get(&(call, origin)).copied().unwrap_or(Self::UNKNOWN)
    }
}
