//! Tests the API as programs use it, each test as jobs of real processes.

#![deny(unsafe_code)]

mod arrays;
mod collectives;
mod failures;
mod files;
mod halos;
mod jobs;
mod messages;
mod model;
mod properties;
mod remote;
mod upc;

use striate::{ErrorKind, Result};

/// Asserts that a call has failed with a kind of error, whose message has all these words.
#[track_caller]
fn refused<T>(outcome: Result<T>, kind: ErrorKind, words: &[&str]) {
    let error = outcome.err().expect("the call should have failed");
    assert!(error.kind() == kind && words.iter().all(|word| error.to_string().contains(word)), "{error:?}");
}
