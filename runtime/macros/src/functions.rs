//! Writes the two Rust functions of an op: phase one, and both phases in one call.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, format_ident, quote};

use crate::declaration::{Declaration, Parameter};
use crate::hidden;
use crate::kinds::{Element, Group, type_name};

pub(crate) fn both(op: &Declaration) -> TokenStream {
    if !op.has_functions {
        return TokenStream::new();
    }
    let (phase_one, one_call) = (phase_one(op), one_call(op));
    quote!(#phase_one #one_call)
}

/// Whether a caller may give a tensor or a plain number for it.
fn takes_into(parameter: &Parameter) -> bool {
    let kind = &parameter.kind;
    kind.element == Element::Operand && !kind.is_list && !kind.is_option && parameter.attributes.rust.is_none()
}

/// Whether the Rust functions make an `Operand` of what they are given.
fn is_converted(parameter: &Parameter) -> bool {
    let Parameter { kind, attributes, .. } = parameter;
    let is_own_type = attributes.rust.as_ref().is_some_and(|chosen| type_name(chosen).as_deref() != Some("Option"));
    takes_into(parameter) || kind.element == Element::Operand && !kind.is_list && is_own_type
}

fn declare(parameter: &Parameter) -> TokenStream {
    let given = match &parameter.attributes.rust {
        Some(chosen) => chosen.to_token_stream(),
        None if takes_into(parameter) => quote!(impl ::std::convert::Into<::oparg::__op::Operand<'a>>),
        None => parameter.kind.given_type(),
    };
    let name = &parameter.name;
    quote!(#name: #given)
}

/// A function's head up to its result. `first` is the device or the stream, and `last` follows the attributes.
fn head(op: &Declaration, name: &Ident, summary: &str, first: TokenStream, last: &[TokenStream]) -> TokenStream {
    let given = op.parameters.iter().filter(|own| own.kind.group() != Group::Output && !own.attributes.is_left_out);
    let lifetime = given.clone().any(takes_into).then(|| quote!(<'a>));
    let (declared, visibility) = (given.map(declare), &op.function.vis);
    quote! {
        #[doc = #summary]
        #[allow(dead_code, clippy::too_many_arguments, clippy::type_complexity)]
        #visibility fn #name #lifetime(#first, #(#declared,)* #(#last),*)
    }
}

/// The groups of inputs and attributes, and then of these outputs.
fn groups<'p>(op: &Declaration, outputs: impl Iterator<Item = &'p Parameter>) -> TokenStream {
    let value = |parameter: &Parameter| {
        let name = &parameter.name;
        match &parameter.attributes.updates {
            Some(updates) => match (&updates.input, &updates.with) {
                (input, Some(with)) => quote!(#with.map(|_| #input)),
                (input, None) => quote!(#input),
            },
            None if parameter.attributes.is_left_out => quote!(None),
            None if is_converted(parameter) => quote!(::std::convert::Into::<::oparg::__op::Operand>::into(#name)),
            None => quote!(#name),
        }
    };
    let (inputs, attributes) = (op.group(Group::Input).map(value), op.group(Group::Attribute).map(value));
    let outputs = outputs.map(value);
    quote! {
        ::oparg::__op::op_input!(#(#inputs),*),
        ::oparg::__op::op_attr!(#(#attributes),*),
        ::oparg::__op::op_output!(#(#outputs),*)
    }
}

/// The outputs that a caller gives or gets back, which updated inputs are not.
fn results(op: &Declaration) -> Vec<&Parameter> {
    op.group(Group::Output)
        .filter(|output| output.attributes.updates.is_none() && !output.attributes.is_left_out)
        .collect()
}

fn phase_one(op: &Declaration) -> TokenStream {
    let (static_name, device) = (op.static_name(), hidden("device"));
    let mut summary = format!("Phase one of [`{static_name}`].");
    let mut outputs: Vec<_> = results(op).into_iter().map(declare).collect();
    let dynamic: Vec<_> = op.parameters.iter().filter(|output| output.attributes.is_dynamic).collect();
    let mut shapes = Vec::new();
    for output @ Parameter { name, index, .. } in &dynamic {
        let shape = hidden(&if dynamic.len() == 1 { "shape".into() } else { output.shape_name().to_string() });
        summary += &format!(
            "\n\n`{name}` has its largest size, and `{shape}` is an i64 tensor with an element for each of its dims. \
             After phase two, `Executor::output_view` gives the part that was filled."
        );
        outputs.push(quote!(#shape: &::oparg::__op::Tensor));
        shapes.push(quote!(::oparg::__op::op_outshape!(#shape, #index)));
    }
    let name = format_ident!("{}_get_workspace_size", op.name, span = static_name.span());
    let head = head(op, &name, &summary, quote!(#device: &::oparg::__op::Device), &outputs);
    let groups = groups(op, op.group(Group::Output));
    quote! {
        #head -> ::oparg::__op::Result<::oparg::__op::Executor> {
            #static_name.get_workspace_size(#device, (#groups, #(#shapes),*))
        }
    }
}

fn one_call(op: &Declaration) -> TokenStream {
    let (static_name, stream, made, results) = (op.static_name(), hidden("stream"), hidden("made"), results(op));
    let mut summary = format!("[`{static_name}`] in one call.");
    if let [first @ .., last] = &results[..]
        && !first.is_empty()
    {
        let first: Vec<_> = first.iter().map(|output| format!("`{}`", output.name)).collect();
        summary += &format!(" It returns {} and `{}`.", first.join(", "), last.name);
    }
    if results.iter().any(|output| output.attributes.is_dynamic) {
        summary += " It waits for the stream.";
    }
    let (types, values): (Vec<_>, Vec<_>) = results
        .iter()
        .map(|Parameter { kind, attributes, index, .. }| {
            let tensor = quote!(::oparg::__op::Tensor);
            match (kind.is_list, attributes.when.is_some()) {
                (true, _) => (quote!(::std::vec::Vec<#tensor>), quote!(#made.list(#index))),
                (false, true) => (quote!(::std::option::Option<#tensor>), quote!(#made.if_made(#index))),
                (false, false) => (tensor, quote!(#made.tensor(#index))),
            }
        })
        .unzip();
    let head = head(op, &op.function.sig.ident, &summary, quote!(#stream: &::oparg::__op::Stream), &[]);
    // A call leaves out only its last outputs. `Op::run` finds any updated input among those.
    let groups = groups(op, op.group(Group::Output).take_while(|output| output.attributes.updates.is_some()));
    quote! {
        #[allow(unused_mut, unused_parens, unused_variables)]
        #head -> ::oparg::__op::Result<(#(#types),*)> {
            let mut #made = ::oparg::__op::run(&#static_name, #stream, (#groups))?;
            ::std::result::Result::Ok((#(#values),*))
        }
    }
}
