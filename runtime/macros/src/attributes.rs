//! The attributes on one parameter.

use proc_macro2::{Ident, TokenStream};
use quote::ToTokens;
use syn::parse::ParseStream;
use syn::punctuated::Punctuated;
use syn::{Attribute, BinOp, Error, Expr, Meta, Result, Token, Type};

use crate::kinds::{Element, Group, Kind};
use crate::patterns::Pattern;

const NAMES: &str = "`dims`, `dtype`, `dtypes`, `like`, `contiguous`, `default`, `keyword_only`, `when`, `dynamic`, \
    `updates`, `follows` and `rust`";

#[derive(Default)]
pub(crate) struct Attributes {
    pub dims: Option<Pattern>,
    /// The sides of `a || b || c`, of which the first that is present counts.
    pub dtype: Vec<Expr>,
    pub like: Vec<Expr>,
    pub dtypes: Vec<Expr>,
    pub default: Option<Expr>,
    pub when: Option<Expr>,
    pub follows: Option<Vec<Expr>>,
    pub updates: Option<Updates>,
    pub rust: Option<Type>,
    /// Whether the Rust functions leave it out, as `rust(None)` says.
    pub is_left_out: bool,
    pub is_contiguous: bool,
    pub is_keyword_only: bool,
    pub is_dynamic: bool,
    pub documentation: Vec<Expr>,
    /// Those that are the compiler's, such as `allow`.
    pub others: Vec<Attribute>,
    /// All that is inside the ones that a rule works out.
    pub rule_tokens: TokenStream,
}

pub(crate) struct Updates {
    pub input: Ident,
    /// The optional input without which nothing is written.
    pub with: Option<Ident>,
}

impl Attributes {
    pub(crate) fn parse(written: Vec<Attribute>, kind: &Kind) -> Result<Self> {
        let (mut attributes, mut seen) = (Self::default(), Vec::new());
        for attribute in written {
            let metas = match attribute.path().get_ident().map(Ident::to_string).as_deref() {
                Some("arg") => attribute.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated)?,
                Some("doc") => {
                    attributes.documentation.push(attribute.meta.require_name_value()?.value.clone());
                    continue;
                }
                Some("allow" | "expect" | "warn" | "deny") => {
                    attributes.others.push(attribute);
                    continue;
                }
                _ => Punctuated::from_iter([attribute.meta]),
            };
            for meta in metas {
                let name = meta.path().to_token_stream().to_string();
                if seen.contains(&name) {
                    return Err(Error::new_spanned(meta, format!("`{name}` is given twice")));
                }
                check_place(&name, &meta, kind)?;
                attributes.add(&name, &meta)?;
                seen.push(name);
            }
        }
        Ok(attributes)
    }

    fn add(&mut self, name: &str, meta: &Meta) -> Result<()> {
        let flag = || meta.require_path_only().map(|_| true);
        let one = || meta.require_list()?.parse_args::<Expr>();
        let several = || {
            let list = meta.require_list()?.parse_args_with(Punctuated::<Expr, Token![,]>::parse_terminated)?;
            Ok::<_, Error>(Vec::from_iter(list))
        };
        match name {
            "dims" => self.dims = Some(Pattern::new(several()?)?),
            "dtype" => self.dtype = alternatives(one()?),
            "like" => self.like = alternatives(one()?),
            "dtypes" => self.dtypes = several()?,
            "default" => self.default = Some(one()?),
            "when" => self.when = Some(one()?),
            "follows" => self.follows = Some(several()?),
            "updates" => self.updates = Some(meta.require_list()?.parse_args_with(Updates::parse)?),
            "rust" if meta.require_list()?.tokens.to_string() == "None" => self.is_left_out = true,
            "rust" => self.rust = Some(meta.require_list()?.parse_args()?),
            "contiguous" => self.is_contiguous = flag()?,
            "keyword_only" => self.is_keyword_only = flag()?,
            "dynamic" => self.is_dynamic = flag()?,
            _ => return Err(Error::new_spanned(meta.path(), format!("a parameter's attributes are {NAMES}"))),
        }
        if name == "dtypes" && self.dtypes.is_empty() {
            return Err(Error::new_spanned(meta, "`dtypes` needs at least one dtype"));
        }
        if ["dims", "dtype", "like", "dtypes", "when"].contains(&name) {
            self.rule_tokens.extend(meta.require_list()?.tokens.clone());
        }
        Ok(())
    }
}

/// Refuses an attribute on a parameter that it means nothing for.
fn check_place(name: &str, meta: &Meta, kind: &Kind) -> Result<()> {
    let is_output = kind.group() == Group::Output;
    let is_tensor_only = kind.element == Element::Tensor || kind.is_list && kind.element == Element::Operand;
    let rule = match name {
        "dims" | "dtype" | "dtypes" | "like" | "contiguous" if !kind.holds_tensors() => "is for tensors",
        "dims" if is_output && kind.is_list => "is for one output: give a list `like` a `Vec<TensorType>`",
        "when" | "dynamic" | "updates" | "follows" if !is_output => "is for an output, whose type is `Out`",
        "when" if !kind.is_option => "is for an output that may not be made: use `Option<Out>`",
        "dynamic" if kind.is_list || kind.is_option => "is for a plain `Out`",
        "keyword_only" if is_output => "is for inputs and attributes: Python takes every output by keyword",
        "default" if is_output || is_tensor_only => "is for scalars and attributes: use an `Option` for a tensor",
        "default" if kind.is_option => "takes the place of `Option`: use one or the other",
        _ => return Ok(()),
    };
    Err(Error::new_spanned(meta, format!("`{name}` {rule}")))
}

fn alternatives(expression: Expr) -> Vec<Expr> {
    match expression {
        Expr::Binary(either) if matches!(either.op, BinOp::Or(_)) => {
            [alternatives(*either.left), vec![*either.right]].concat()
        }
        only => vec![only],
    }
}

impl Updates {
    fn parse(tokens: ParseStream) -> Result<Self> {
        syn::custom_keyword!(with);
        let input = tokens.parse()?;
        if tokens.is_empty() {
            return Ok(Self { input, with: None });
        }
        tokens.parse::<Token![,]>()?;
        tokens.parse::<with>()?;
        tokens.parse::<Token![=]>()?;
        Ok(Self { input, with: Some(tokens.parse()?) })
    }
}
