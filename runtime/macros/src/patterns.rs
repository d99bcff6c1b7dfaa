//! What is inside `#[dims(…)]`.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Error, Expr, RangeLimits, Result};

/// `_`, `n + 1`, `..` or `..batch`.
pub(crate) struct Part {
    /// `None` takes any.
    pub value: Option<Expr>,
    /// Whether it stands for any number of dims.
    pub is_spread: bool,
    pub written: Expr,
}

pub(crate) struct Pattern(pub Vec<Part>);

/// The variable that an expression is, if it is no more than that. A capital marks a constant.
pub(crate) fn variable(expression: &Expr) -> Option<&Ident> {
    match expression {
        Expr::Group(group) => variable(&group.expr),
        Expr::Path(path) => path.path.get_ident().filter(|name| !name.to_string().starts_with(char::is_uppercase)),
        _ => None,
    }
}

impl Pattern {
    pub(crate) fn new(parts: Vec<Expr>) -> Result<Self> {
        let part = |written: Expr| {
            let (value, is_spread) = match &written {
                Expr::Infer(_) => (None, false),
                Expr::Range(range) if range.start.is_none() && matches!(range.limits, RangeLimits::HalfOpen(_)) => {
                    (range.end.as_deref().cloned(), true)
                }
                Expr::Range(_) => return Err(Error::new_spanned(written, "several dims are `..` or `..name`")),
                value => (Some(value.clone()), false),
            };
            Ok(Part { value, is_spread, written })
        };
        parts.into_iter().map(part).collect::<Result<_>>().map(Self)
    }

    /// An input's dims can be matched in only one way.
    pub(crate) fn check_for_input(&self) -> Result<()> {
        match self.0.iter().filter(|part| part.is_spread).nth(1) {
            Some(second) => Err(Error::new_spanned(&second.written, "an input's dims may have only one `..`")),
            None => Ok(()),
        }
    }

    pub(crate) fn check_for_output(&self) -> Result<()> {
        const RULE: &str = "an output needs every dim: name them in an input's `dims`, as in `n` or `..batch`";
        match self.0.iter().find(|part| part.value.is_none()) {
            Some(unnamed) => Err(Error::new_spanned(&unnamed.written, RULE)),
            None => Ok(()),
        }
    }

    /// A `Form`: what an input's rank must be, and how errors show the pattern.
    pub(crate) fn form(&self) -> TokenStream {
        let show = |part: &Part| match (&part.value, part.is_spread) {
            // A call of a function would tell a caller nothing.
            (Some(value), true) => format!("..{}", variable(value).to_token_stream()),
            _ => part.written.to_token_stream().to_string(),
        };
        let text = format!("[{}]", self.0.iter().map(show).collect::<Vec<_>>().join(", "));
        let spread = match self.0.iter().position(|part| part.is_spread) {
            Some(at) => quote!(::std::option::Option::Some(#at)),
            None => quote!(::std::option::Option::None),
        };
        let parts = self.0.len();
        quote!(::oparg::__op::Form { text: #text, parts: #parts, spread: #spread })
    }

    /// A slice of `Part`s.
    pub(crate) fn parts(&self) -> TokenStream {
        let parts = self.0.iter().map(|part| match (&part.value, part.is_spread) {
            (None, _) => quote!(::oparg::__op::Part::Any),
            (Some(value), false) => quote_spanned!(value.span()=> ::oparg::__op::OneDim::part(&(#value))),
            (Some(value), true) => quote_spanned!(value.span()=> ::oparg::__op::SeveralDims::part(&(#value))),
        });
        quote!(&[#(#parts),*])
    }
}
