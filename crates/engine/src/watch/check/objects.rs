//! Remembers where the program has made and freed its objects.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Mutex;

use striate_watch::{Finding, Party, Severity};

use crate::me;
use crate::mutex::hold;
use crate::watch::call::{Known, current, implicit_call};
use crate::watch::findings;

/// A kind of object, and its handle.
type Object = (&'static str, i32);

const MOST_FREED: usize = 4096;

static LIVE: Mutex<BTreeMap<Object, &Known>> = Mutex::new(BTreeMap::new());
static FREED: Mutex<VecDeque<(Object, &Known)>> = Mutex::new(VecDeque::new());

/// Tells the checker that the present call has made an object, which the program should free unless it is `permanent`
/// for a call of that name.
#[cold]
pub fn created(noun: &'static str, handle: i32, permanent: fn(&str) -> bool) {
    let (_call, (_, site)) = (implicit_call(), current());
    hold(&LIVE).extend((!permanent(&site.site.call)).then_some(((noun, handle), site)));
}

/// Tells the checker that the present call has freed an object.
#[cold]
pub fn freed(noun: &'static str, handle: i32) {
    let (_call, (_, site), mut freed) = (implicit_call(), current(), hold(&FREED));
    hold(&LIVE).remove(&(noun, handle));
    freed.truncate(MOST_FREED);
    freed.push_front(((noun, handle), site));
}

/// The call that has freed an object, if the checker remembers.
#[cold]
pub fn where_freed(noun: &'static str, handle: i32) -> Option<&'static str> {
    hold(&FREED).iter().find(|(object, _)| *object == (noun, handle)).map(|(_, site)| site.words())
}

pub(super) fn defer_leaks() {
    for ((noun, _), known) in std::mem::take(&mut *hold(&LIVE)) {
        let party = Party::new(me().0, &known.site, format!("makes a {noun} that is never freed"));
        let advice = "Free it once it is no longer needed.";
        findings::defer(&Finding::new(Severity::Warning, &format!("leaked {noun}"), vec![party], advice));
    }
}
