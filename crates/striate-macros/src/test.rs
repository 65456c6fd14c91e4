//! `#[striate::test]`.

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::parse::Parser;
use syn::{Error, Expr, ItemFn, Result};

/// Seconds after which a job is taken to hang.
const TIMEOUT: u64 = 300;

pub fn expand(arguments: TokenStream, mut body: ItemFn) -> Result<TokenStream> {
    let (mut ranks, mut timeout): (Option<Expr>, Expr) = (None, syn::parse_quote!(#TIMEOUT));
    let mut survive = false;
    let parser = syn::meta::parser(|meta| {
        if meta.path.is_ident("ranks") {
            ranks = Some(meta.value()?.parse()?);
        } else if meta.path.is_ident("timeout") {
            timeout = meta.value()?.parse()?;
        } else if meta.path.is_ident("survive") {
            survive = true;
        } else {
            return Err(meta.error("expected `ranks`, `timeout` or `survive`"));
        }
        Ok(())
    });
    parser.parse2(arguments)?;
    let ranks = ranks.ok_or_else(|| Error::new(Span::call_site(), "say how many ranks, as in `(ranks = 4)`"))?;
    if body.sig.inputs.len() != 1 {
        return Err(Error::new_spanned(&body.sig, "the test takes one argument, as in `(world: &striate::Comm)`"));
    }
    let (attributes, name) = (std::mem::take(&mut body.attrs), &body.sig.ident);
    Ok(quote! {
        #[::core::prelude::v1::test]
        #(#attributes)*
        fn #name() {
            #[used]
            #[unsafe(link_section = ".init_array")]
            static BEFORE_MAIN: extern "C" fn() = ::striate::__testing::launch_if_asked;
            #body
            let path = ::core::concat!(::core::module_path!(), "::", ::core::stringify!(#name));
            ::striate::__testing::test(path, #ranks, (#timeout, #survive), #name);
        }
    })
}
