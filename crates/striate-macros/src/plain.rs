//! `#[derive(Plain)]`.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{Data, DeriveInput, Error, Result, parse_quote};

pub fn expand(DeriveInput { ident, mut generics, data, .. }: DeriveInput) -> Result<TokenStream> {
    let Data::Struct(data) = data else {
        return Err(Error::new_spanned(ident, "only a struct can be plain data; send other types with `send_value`"));
    };
    // These bounds are the whole proof of the unsafe impl.
    let types: Vec<_> = data.fields.iter().map(|field| &field.ty).collect();
    let bounds = &mut generics.make_where_clause().predicates;
    bounds.extend(types.iter().map(|ty| -> syn::WherePredicate { parse_quote!(#ty: ::striate::Plain) }));
    bounds.push(parse_quote!(Self: ::core::marker::Copy + ::core::marker::Send + ::core::marker::Sync + 'static));

    let members: Vec<_> = data.fields.members().collect();
    let names = members.iter().map(|member| member.to_token_stream().to_string());
    let (name, (parameters, arguments, bounds)) = (ident.to_string(), generics.split_for_impl());
    Ok(quote! {
        #[automatically_derived]
        unsafe impl #parameters ::striate::Plain for #ident #arguments #bounds {
            const SIGNATURE: ::striate::Signature = ::striate::Signature::new::<Self>(#name)
                #(.field::<#types>(#names, ::core::mem::offset_of!(Self, #members)))*;
        }
    })
}
