//! Writes the function that checks an op's inputs and works out its outputs, from the attributes alone.
//!
//! It sees `TensorType`s and `Dim`s, so the same code serves a planner and a tracer.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::Expr;
use syn::spanned::Spanned;

use crate::declaration::{Declaration, DimName, Parameter, find_word};
use crate::hidden;
use crate::kinds::{Element, Group};

/// The function `__rules`. It returns the values of the dims' names, in order.
pub(crate) fn function(op: &Declaration) -> TokenStream {
    let rules = hidden("rules");
    let needed =
        op.parameters.iter().filter(|own| !own.attributes.rule_tokens.is_empty() || op.is_in_a_rule(&own.name));
    let reads = needed.map(read);
    // A wrong dtype is reported before wrong dims.
    let dtype_checks = op.group(Group::Input).map(check_dtype);
    let bindings = op.dim_names.iter().map(|name| bind(op, name));
    let dims_checks = op.group(Group::Input).map(check_dims);
    let outputs = op.group(Group::Output).map(state);
    let names = op.dim_names.iter().map(|dim| &dim.name);
    let types = op.dim_names.iter().map(|dim| dim_type(dim, quote!(::oparg::__op::Dim)));
    quote! {
        #[allow(unused_imports, unused_parens, unused_variables, clippy::type_complexity)]
        fn __rules(#rules: &mut ::oparg::__op::Rules<'_>) -> ::oparg::__op::Result<(#(#types,)*)> {
            use ::oparg::__op::DataType::*;
            #(#reads)*
            #(#dtype_checks)*
            #(#bindings)*
            #(#dims_checks)*
            #(#outputs)*
            ::std::result::Result::Ok((#(#names,)*))
        }
    }
}

/// The type of a name, if each of its dims has the type `one`.
pub(crate) fn dim_type(dim: &DimName, one: TokenStream) -> TokenStream {
    let present = if dim.is_spread { quote!(::std::vec::Vec<#one>) } else { one };
    if dim.is_option { quote!(::std::option::Option<#present>) } else { present }
}

/// The function `__notes`, which says what the documentation needs beyond the parameters' kinds.
pub(crate) fn notes(op: &Declaration) -> TokenStream {
    let notes = hidden("notes");
    let names = || op.parameters.iter().map(|own| &own.name).chain(op.dim_names.iter().map(|dim| &dim.name));
    let statements = op.parameters.iter().map(|parameter| {
        let Parameter { position, attributes, .. } = parameter;
        let default = default_value(parameter).map(|value| quote!(#notes.default(#position, &#value);));
        let listed = &attributes.dtypes;
        let is_constant = !listed.is_empty() && names().all(|name| find_word(&quote!(#(#listed)*), name).is_none());
        let dtypes = is_constant.then(|| dtype_set(listed)).map(|set| quote!(#notes.dtypes(#position, &#set);));
        let conditional = attributes.when.as_ref().map(|_| quote!(#notes.conditional(#position);));
        quote!(#default #dtypes #conditional)
    });
    quote! {
        #[allow(unused_imports, unused_parens, unused_variables)]
        fn __notes(#notes: &mut ::oparg::__op::Notes) {
            use ::oparg::__op::DataType::*;
            #(#statements)*
        }
    }
}

/// A parameter's default: a `Scalar` for an input, and else of the attribute's own type.
pub(crate) fn default_value(parameter: &Parameter) -> Option<TokenStream> {
    let (default, element) = (parameter.attributes.default.as_ref()?, parameter.kind.given_element());
    Some(match parameter.kind.group() {
        Group::Input => quote_spanned!(default.span()=> ::oparg::__op::Scalar::from(#default)),
        _ if parameter.kind.is_list => quote_spanned!(default.span()=> <[#element]>::to_vec(&#default)),
        _ => quote_spanned!(default.span()=> ::std::convert::identity::<#element>(#default)),
    })
}

/// Until it is stated, an output's name stands for what the caller gave.
fn read(parameter: &Parameter) -> TokenStream {
    let (Parameter { name, kind, position, .. }, rules) = (parameter, hidden("rules"));
    let present = kind.rule_type();
    let given = quote!(#rules.optional::<#present>(#position)?);
    let value = match default_value(parameter) {
        Some(default) if kind.is_list && kind.element == Element::Size => {
            quote!(#given.unwrap_or_else(|| #default.into_iter().map(::oparg::__op::Dim::from).collect()))
        }
        Some(default) if kind.group() == Group::Input => quote!(#given.unwrap_or(#rules.scalar(#position, #default))),
        Some(default) => quote!(#given.unwrap_or_else(|| ::std::convert::Into::into(#default))),
        None if kind.is_option || kind.group() == Group::Output => given,
        None => quote!(#rules.required::<#present>(#position)?),
    };
    quote!(let #name = #value;)
}

fn dtype_set(listed: &[Expr]) -> TokenStream {
    let set = hidden("set");
    let additions = listed.iter().map(|item| quote_spanned!(item.span()=> #set.add(&(#item));));
    quote!({
        let mut #set = ::oparg::__op::DataTypeSet::default();
        #(#additions)*
        #set
    })
}

/// The first of `sides` that is present, as `T`. The last must always be.
fn first_present(sides: &[Expr], wanted: TokenStream) -> Option<TokenStream> {
    let (last, others) = sides.split_last()?;
    let last = quote_spanned!(last.span()=> ::oparg::__op::Has::<#wanted>::get(&(#last)));
    Some(others.iter().rfold(last, |otherwise, side| {
        let (side, found) =
            (quote_spanned!(side.span()=> ::oparg::__op::if_present::<#wanted>(&(#side))), hidden("found"));
        quote!(match #side {
            ::std::option::Option::Some(#found) => #found,
            ::std::option::Option::None => #otherwise,
        })
    }))
}

fn like(parameter: &Parameter) -> Option<TokenStream> {
    first_present(&parameter.attributes.like, parameter.kind.rule_type())
}

fn dtype(parameter: &Parameter) -> Option<TokenStream> {
    first_present(&parameter.attributes.dtype, quote!(::oparg::__op::DataTypeSource))
}

fn check_dtype(parameter: &Parameter) -> TokenStream {
    let (name, listed) = (&parameter.name, &parameter.attributes.dtypes);
    let set = (!listed.is_empty()).then(|| dtype_set(listed)).into_iter();
    let dtype = dtype(parameter).filter(|_| parameter.kind.group() == Group::Input).into_iter();
    quote! {
        #(::oparg::__op::expect_dtypes(&#name, &#set)?;)*
        #(::oparg::__op::expect_dtype(&#name, #dtype)?;)*
    }
}

fn bind(op: &Declaration, dim: &DimName) -> TokenStream {
    let method = if dim.is_spread { quote!(several) } else { quote!(one) };
    let values = dim.sources.iter().flat_map(|&(position, part)| {
        let Parameter { name, attributes, .. } = &op.parameters[position];
        let form = attributes.dims.as_ref()?.form();
        Some(match dim.is_option {
            true => quote!(#name.map(|tensor| #form.#method(&tensor, #part)).transpose()?),
            false => quote!(#form.#method(&#name, #part)?),
        })
    });
    let (name, value) = (&dim.name, values.reduce(|first, second| quote!(#first.or(#second))));
    quote!(let #name = #value;)
}

fn check_dims(parameter: &Parameter) -> TokenStream {
    let Parameter { name, kind, position, attributes, .. } = parameter;
    let (rules, like) = (hidden("rules"), like(parameter));
    let like = like.map(|like| match kind.is_list {
        true => {
            let lead = attributes.like.last().map(ToTokens::to_token_stream).unwrap_or_default().to_string();
            quote!(#rules.expect_like_list(#position, &#name, #lead, &#like)?;)
        }
        false => quote!(::oparg::__op::expect_like(&#name, &#like)?;),
    });
    let dims = attributes.dims.as_ref().map(|pattern| {
        let (form, parts) = (pattern.form(), pattern.parts());
        quote!(#form.expect(&#name, #parts)?;)
    });
    quote!(#like #dims)
}

fn state(output: &Parameter) -> TokenStream {
    let (Parameter { name, kind, position, attributes, .. }, rules) = (output, hidden("rules"));
    let option = |value: Option<TokenStream>| match value {
        Some(value) => quote!(::std::option::Option::Some(#value)),
        None => quote!(::std::option::Option::None),
    };
    let (like, dtype) = (option(like(output)), option(dtype(output)));
    let stated = if kind.is_list {
        quote!(#rules.state_list(#position, #like, #dtype))
    } else {
        let dims = option(attributes.dims.as_ref().map(|pattern| pattern.parts()));
        quote!(#rules.state(#position, #like, #dims, #dtype)?)
    };
    let value = match (&attributes.when, attributes.updates.as_ref().and_then(|updates| updates.with.as_ref())) {
        (Some(when), _) => {
            quote!(if #when { ::std::option::Option::Some(#stated) } else { ::std::option::Option::None })
        }
        (None, Some(with)) => quote!(#rules.is_written_with(#position, &#with)?.then_some(#stated)),
        (None, None) => stated,
    };
    let check = check_dtype(output);
    quote!(let #name = #value; #check)
}
