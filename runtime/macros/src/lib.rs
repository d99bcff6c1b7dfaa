//! The `#[op]` attribute. Use it through the `oparg` crate, which documents it.
//!
//! What it writes names only `::oparg::__op`, so that the runtime behind it may change.

mod attributes;
mod declaration;
mod functions;
mod kinds;
mod patterns;
mod planner;
mod rules;

use proc_macro::TokenStream;
use proc_macro2::{Ident, Span};

use crate::declaration::Declaration;

#[expect(missing_docs, reason = "rustdoc would add these to the ones on the facade's re-export")]
#[proc_macro_attribute]
pub fn op(options: TokenStream, function: TokenStream) -> TokenStream {
    match Declaration::parse(options.into(), function.into()) {
        Ok(op) => [planner::op_static(&op), functions::both(&op)].into_iter().collect(),
        Err(error) => error.into_compile_error(),
    }
    .into()
}

/// A variable that the author's code cannot see or shadow.
fn hidden(name: &str) -> Ident {
    Ident::new(name, Span::mixed_site())
}
