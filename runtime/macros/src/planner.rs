//! Writes the op's static: its parameters, and a planner that applies the rules and then runs the author's body.

use proc_macro2::{Ident, TokenStream};
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{ItemFn, Visibility, parse_quote};

use crate::declaration::{Argument, Declaration, Parameter};
use crate::kinds::{Element, Group};
use crate::patterns::variable;
use crate::{hidden, rules};

pub(crate) fn op_static(op: &Declaration) -> TokenStream {
    let (name, static_name, visibility) = (&op.name, op.static_name(), &op.function.vis);
    let lines = documentation(op);
    let (body, planner, rules, notes) = (body(op), planner(op), rules::function(op), rules::notes(op));
    let params = op.parameters.iter().map(|parameter| param(op, parameter));
    let in_place = op.in_place.iter().flat_map(|(output, input)| {
        let (output, input) = (op.parameter(output)?.public_name(), input.unraw().to_string());
        Some(quote!((#output, #input)))
    });
    quote! {
        #(#[doc = #lines])*
        #visibility static #static_name: ::oparg::__op::Op = {
            #body
            #planner
            #rules
            #notes
            ::oparg::__op::Op::new(#name, __plan)
                .params(&const {
                    let mut list = [#(#params),*];
                    ::oparg::__op::Param::__number(&mut list);
                    list
                })
                .in_place(&[#(#in_place),*])
                .__declared(&::oparg::__op::Declared {
                    documentation: ::std::concat!(#(#lines, "\n"),*),
                    notes: __notes,
                    rules: |rules| __rules(rules).map(::std::mem::drop),
                })
        };
    }
}

/// The function's documentation, and then a list of what its parameters' says.
fn documentation(op: &Declaration) -> Vec<TokenStream> {
    let own = op.documentation.iter().filter_map(|attribute| attribute.meta.require_name_value().ok());
    let mut lines: Vec<_> = own.map(|line| &line.value).map(|line| quote!(#line)).collect();
    let documented = op.parameters.iter().filter(|parameter| !parameter.attributes.documentation.is_empty());
    for (count, parameter) in documented.enumerate() {
        lines.extend((count == 0).then(|| quote!("")));
        for (number, line) in parameter.attributes.documentation.iter().enumerate() {
            let start = if number == 0 { format!(" - `{}`:", parameter.public_name()) } else { "  ".into() };
            lines.push(quote!(::std::concat!(#start, #line)));
        }
    }
    lines
}

fn param(op: &Declaration, parameter: &Parameter) -> TokenStream {
    let Parameter { kind, attributes, .. } = parameter;
    let (name, param_kind) = (parameter.public_name(), kind.param_kind());
    let is_optional = kind.is_option || attributes.default.is_some();
    let (is_keyword_only, is_dynamic) = (attributes.is_keyword_only, attributes.is_dynamic);
    let role = match kind.group() {
        Group::Output => quote!(__output(#is_dynamic)),
        _ => quote!(__keyword_only(#is_keyword_only)),
    };
    let with = attributes.updates.as_ref().and_then(|updates| op.parameter(updates.with.as_ref()?));
    let with = with.map(|with| with.position).into_iter();
    let is_typed_as_tensor = kind.element == Element::Operand
        && attributes.rust.as_ref().is_some_and(|rust| quote!(#rust).to_string() == "& Tensor");
    quote! {
        ::oparg::__op::Param::__new(#name, ::oparg::__op::ParamKind::#param_kind, #is_optional)
            .#role #(.__updated_with(#with))* .__typed_as_tensor(#is_typed_as_tensor)
    }
}

fn dynamic_outputs(op: &Declaration) -> impl Iterator<Item = &Parameter> {
    op.parameters.iter().filter(|parameter| parameter.attributes.is_dynamic)
}

/// The author's function, which also takes the dims' names and the tensors for dynamic shapes.
fn body(op: &Declaration) -> ItemFn {
    let mut body = op.function.clone();
    body.vis = Visibility::Inherited;
    body.sig.ident = Ident::new("__body", body.sig.ident.span());
    body.attrs.push(parse_quote!(#[allow(clippy::too_many_arguments)]));
    for dim in &op.dim_names {
        let (name, sizes) = (&dim.name, rules::dim_type(dim, quote!(usize)));
        body.sig.inputs.push(parse_quote!(#[allow(unused_variables)] #name: #sizes));
    }
    for name in dynamic_outputs(op).map(Parameter::shape_name) {
        body.sig.inputs.push(parse_quote!(#name: ::oparg::__op::TensorRef));
    }
    body
}

fn planner(op: &Declaration) -> TokenStream {
    let (args, plan, rules, dims) = (hidden("args"), hidden("plan"), hidden("rules"), hidden("dims"));
    let (outputs, given): (Vec<_>, Vec<_>) = op.parameters.iter().partition(|own| own.kind.group() == Group::Output);
    let reads = given.iter().map(|parameter| read(parameter));
    let statements = outputs.iter().map(|output| state(op, output));
    let copies =
        given.iter().chain(&outputs).filter(|own| own.attributes.is_contiguous).map(|own| make_contiguous(own));
    let arguments = op.arguments.iter().map(|argument| match argument {
        Argument::Parameter(name) => quote!(#name),
        Argument::ImplMode => quote!(#args.impl_mode()),
        Argument::PlanArgs => quote!(#args),
    });
    let dim_numbers = (0..op.dim_names.len()).map(syn::Index::from);
    let (shape_names, shape_indices): (Vec<_>, Vec<_>) =
        dynamic_outputs(op).map(|output| (hidden(&output.shape_name().to_string()), output.index)).unzip();
    // An error in the result's type then points at the author's.
    let body = quote_spanned!(op.function.sig.output.span()=> __body);
    let arguments =
        quote!(#plan, #(#arguments,)* #(::oparg::__op::Sizes::sizes(#dims.#dim_numbers),)* #(#shape_names),*);
    let call = quote_spanned!(op.function.sig.output.span()=> #body(#arguments));
    quote! {
        #[allow(unused_imports, unused_mut, unused_variables)]
        fn __plan(
            #args: &::oparg::__op::PlanArgs<'_>,
            #plan: &mut ::oparg::__op::Planner,
        ) -> ::oparg::__op::Result<()> {
            use ::oparg::__op::DataType::*;
            let mut #rules = ::oparg::__op::Rules::planned(#args);
            let #dims = __rules(&mut #rules)?;
            #(#reads)*
            #(#statements)*
            #(let #shape_names = #plan.output_shape(#shape_indices)?;)*
            #(#copies)*
            #call
        }
    }
}

fn read(parameter: &Parameter) -> TokenStream {
    let (Parameter { name, kind, index, .. }, args, plan) = (parameter, hidden("args"), hidden("plan"));
    let element = match kind.element {
        Element::Tensor => quote!(::oparg::__op::TensorRef),
        Element::Scalar => quote!(::oparg::__op::ScalarRef),
        Element::Operand => quote!(::oparg::__op::OperandRef),
        Element::Communicator => quote!(::oparg::__op::Communicator),
        _ => kind.given_element(),
    };
    let present = if kind.is_list { quote!(::std::vec::Vec<#element>) } else { element };
    let method = if kind.group() == Group::Input { quote!(input) } else { quote!(attr) };
    let Some(default) = rules::default_value(parameter) else {
        let written = kind.optional(present);
        return quote!(let mut #name = #args.#method::<#written>(#index)?;);
    };
    let (label, given) = (parameter.public_name(), hidden("given"));
    let default = match kind.group() {
        Group::Input => quote!(::std::convert::From::from(::oparg::__op::constant(#plan, #default, #label))),
        _ => default,
    };
    quote! {
        let mut #name = match #args.#method::<::std::option::Option<#present>>(#index)? {
            ::std::option::Option::Some(#given) => #given,
            ::std::option::Option::None => #default,
        };
    }
}

fn state(op: &Declaration, output: &Parameter) -> TokenStream {
    let (Parameter { name, kind, position, attributes, .. }, plan, rules) = (output, hidden("plan"), hidden("rules"));
    // An output that is like an input follows that input, unless it says otherwise.
    let is_input = |name: &&Ident| op.group(Group::Input).any(|input| input.name == **name);
    let like = attributes.like.last().and_then(variable).filter(is_input);
    let followed: Vec<_> = match &attributes.follows {
        Some(listed) => listed.iter().map(|item| quote_spanned!(item.span()=> &(#item))).collect(),
        None => like.map(|input| quote!(&#input)).into_iter().collect(),
    };
    let method = if kind.is_list { quote!(output_list) } else { quote!(output) };
    let stated = quote!(#rules.#method(#plan, #position, &[#(#followed),*])?);
    match attributes.updates.as_ref().and_then(|updates| updates.with.as_ref()) {
        Some(with) => quote!(let mut #name = #stated.filter(|_| #with.is_some());),
        None if kind.is_option => quote!(let mut #name = #stated;),
        None => quote!(let mut #name = #stated.expect("the rules state every output that is no `Option`");),
    }
}

fn make_contiguous(parameter: &Parameter) -> TokenStream {
    let (name, plan) = (&parameter.name, hidden("plan"));
    match (parameter.kind.group(), &parameter.attributes.updates) {
        (Group::Output, Some(updates)) => {
            let input = &updates.input;
            quote!(::oparg::__op::contiguous_updated(#plan, &#input, &mut #name)?;)
        }
        (Group::Output, None) => quote!(::oparg::__op::contiguous_outputs(#plan, &mut #name)?;),
        _ => quote!(::oparg::__op::contiguous_inputs(#plan, &mut #name)?;),
    }
}
