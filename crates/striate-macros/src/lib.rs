//! The macros of the `striate` crate, which exports and documents them.

mod plain;
mod test;

use proc_macro::TokenStream;
use syn::{Error, parse_macro_input};

/// Implements `Plain` for a struct whose fields are all `Plain`.
#[proc_macro_derive(Plain)]
pub fn derive_plain(item: TokenStream) -> TokenStream {
    plain::expand(parse_macro_input!(item)).unwrap_or_else(Error::into_compile_error).into()
}

/// Runs a test as a job of its own.
#[proc_macro_attribute]
pub fn test(arguments: TokenStream, item: TokenStream) -> TokenStream {
    test::expand(arguments.into(), parse_macro_input!(item)).unwrap_or_else(Error::into_compile_error).into()
}
