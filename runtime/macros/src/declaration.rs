//! The author's function, read and checked.

use proc_macro2::{Ident, TokenStream, TokenTree};
use quote::format_ident;
use syn::ext::IdentExt;
use syn::parse::Parser;
use syn::{Attribute, Error, Expr, FnArg, ItemFn, LitBool, Pat, PatType, Result, ReturnType, Token, parse_quote};

use crate::attributes::Attributes;
use crate::kinds::{Element, Group, Kind, type_name};
use crate::patterns::variable;

pub(crate) struct Declaration {
    /// Its name in errors, C and Python.
    pub name: String,
    /// The function with neither its documentation nor our attributes.
    pub function: ItemFn,
    pub documentation: Vec<Attribute>,
    /// What the function takes after its planner.
    pub arguments: Vec<Argument>,
    pub parameters: Vec<Parameter>,
    pub dim_names: Vec<DimName>,
    /// Pairs of an output and an input.
    pub in_place: Vec<(Ident, Ident)>,
    pub has_functions: bool,
}

pub(crate) enum Argument {
    Parameter(Ident),
    ImplMode,
    PlanArgs,
}

pub(crate) struct Parameter {
    pub name: Ident,
    pub kind: Kind,
    pub attributes: Attributes,
    /// Among all parameters.
    pub position: usize,
    /// Among those of its group.
    pub index: usize,
}

/// A name that an input's `dims` gives to one dim or several.
pub(crate) struct DimName {
    pub name: Ident,
    pub is_spread: bool,
    /// Whether only optional tensors have it.
    pub is_option: bool,
    /// The tensors that give it its value: each one's position, and the part of its pattern.
    pub sources: Vec<(usize, usize)>,
}

impl Parameter {
    /// What callers know it as. An output that updates an input has that input's name.
    pub(crate) fn public_name(&self) -> String {
        self.attributes.updates.as_ref().map_or(&self.name, |updates| &updates.input).unraw().to_string()
    }

    /// The variable that holds the tensor for a dynamic output's shape.
    pub(crate) fn shape_name(&self) -> Ident {
        format_ident!("{}_shape", self.name, span = self.name.span())
    }
}

/// Where `tokens` have the word `name`.
pub(crate) fn find_word(tokens: &TokenStream, name: &Ident) -> Option<Ident> {
    tokens.clone().into_iter().find_map(|token| match token {
        TokenTree::Ident(word) => (word == *name).then_some(word),
        TokenTree::Group(group) => find_word(&group.stream(), name),
        _ => None,
    })
}

impl Declaration {
    pub(crate) fn parse(options: TokenStream, item: TokenStream) -> Result<Self> {
        let mut function: ItemFn = syn::parse2(item)?;
        check_signature(&function)?;
        let documentation = function.attrs.extract_if(.., |attribute| attribute.path().is_ident("doc")).collect();
        let mut op = Self {
            // As in `where_`, a last underscore only keeps the function's name from being a keyword.
            name: function.sig.ident.unraw().to_string().trim_end_matches('_').into(),
            function: function.clone(),
            documentation,
            arguments: Vec::new(),
            parameters: Vec::new(),
            dim_names: Vec::new(),
            in_place: Vec::new(),
            has_functions: true,
        };
        for argument in function.sig.inputs.iter_mut().skip(1) {
            if let FnArg::Typed(argument) = argument {
                op.add_argument(argument)?;
            }
        }
        op.find_dim_names()?;
        op.parameters.iter().try_for_each(|parameter| op.check_output(parameter))?;
        op.read_options(options)?;
        // What only a rule needs is of no use to the body.
        for (written, argument) in function.sig.inputs.iter_mut().skip(1).zip(&op.arguments) {
            if let (FnArg::Typed(written), Argument::Parameter(name)) = (written, argument)
                && op.is_in_a_rule(name)
            {
                written.attrs.push(parse_quote!(#[allow(unused_variables)]));
            }
        }
        Ok(Self { function, ..op })
    }

    pub(crate) fn static_name(&self) -> Ident {
        Ident::new(&self.name.to_uppercase(), self.function.sig.ident.span())
    }

    pub(crate) fn group(&self, group: Group) -> impl Iterator<Item = &Parameter> + Clone {
        self.parameters.iter().filter(move |parameter| parameter.kind.group() == group)
    }

    pub(crate) fn parameter(&self, name: &Ident) -> Option<&Parameter> {
        self.parameters.iter().find(|parameter| parameter.name == *name)
    }

    pub(crate) fn is_in_a_rule(&self, name: &Ident) -> bool {
        self.parameters.iter().any(|parameter| find_word(&parameter.attributes.rule_tokens, name).is_some())
    }

    fn add_argument(&mut self, argument: &mut PatType) -> Result<()> {
        match type_name(&argument.ty).as_deref() {
            Some("ImplMode") => self.arguments.push(Argument::ImplMode),
            Some("&PlanArgs") => self.arguments.push(Argument::PlanArgs),
            _ => self.add_parameter(argument)?,
        }
        Ok(())
    }

    fn add_parameter(&mut self, argument: &mut PatType) -> Result<()> {
        let Pat::Ident(pattern) = &*argument.pat else {
            return Err(Error::new_spanned(&argument.pat, "a parameter needs a plain name, for errors, C and Python"));
        };
        let (name, kind) = (pattern.ident.clone(), Kind::of(&argument.ty)?);
        if self.parameter(&name).is_some() {
            return Err(Error::new_spanned(&name, format!("there are two parameters named `{name}`")));
        }
        if kind.group() != Group::Output && self.group(Group::Output).next().is_some() {
            return Err(Error::new_spanned(name, "inputs and attributes go before the outputs"));
        }
        let mut attributes = Attributes::parse(std::mem::take(&mut argument.attrs), &kind)?;
        argument.attrs = std::mem::take(&mut attributes.others);
        if attributes.is_left_out && !kind.is_option && attributes.default.is_none() {
            return Err(Error::new_spanned(name, "only what is optional can be left out of the Rust functions"));
        }
        if let Some(updates) = &attributes.updates {
            let input = &updates.input;
            attributes.like = vec![parse_quote!(#input)];
            attributes.rule_tokens.extend([input].into_iter().chain(&updates.with).cloned().map(TokenTree::from));
        }
        let (position, index) = (self.parameters.len(), self.group(kind.group()).count());
        self.arguments.push(Argument::Parameter(name.clone()));
        self.parameters.push(Parameter { name, kind, attributes, position, index });
        Ok(())
    }

    /// A name takes its value from the first tensor that must be present, or else from the first that is.
    fn find_dim_names(&mut self) -> Result<()> {
        let mut inputs: Vec<_> = self.group(Group::Input).collect();
        inputs.sort_by_key(|input| input.kind.is_option);
        let mut names = Vec::<DimName>::new();
        for input in inputs {
            let Some(pattern) = &input.attributes.dims else { continue };
            pattern.check_for_input()?;
            let is_one_tensor = input.kind.element == Element::Tensor && !input.kind.is_list;
            for (at, part) in pattern.0.iter().enumerate().filter(|_| is_one_tensor) {
                let name = part.value.as_ref().and_then(variable).filter(|name| self.parameter(name).is_none());
                let Some(name) = name else { continue };
                let (is_spread, source) = (part.is_spread, (input.position, at));
                match names.iter_mut().find(|known| known.name == *name) {
                    Some(known) if known.is_spread != is_spread => {
                        return Err(Error::new_spanned(name, format!("`{name}` names both one dim and several")));
                    }
                    Some(known) if known.is_option => known.sources.push(source),
                    Some(_) => {}
                    None => {
                        let is_option = input.kind.is_option;
                        names.push(DimName { name: name.clone(), is_spread, is_option, sources: vec![source] });
                    }
                }
            }
        }
        self.dim_names = names;
        Ok(())
    }

    fn check_output(&self, output: &Parameter) -> Result<()> {
        let Parameter { name, kind, attributes, .. } = output;
        if kind.group() != Group::Output {
            return Ok(());
        }
        if attributes.like.is_empty() && (attributes.dims.is_none() || attributes.dtype.is_empty()) {
            let rule = "an output needs `#[like(tensor)]`, or both `#[dims(…)]` and `#[dtype(…)]`";
            return Err(Error::new_spanned(name, rule));
        }
        for pattern in attributes.dims.iter() {
            pattern.check_for_output()?;
            let is_optional = |name: &&Ident| self.dim_names.iter().any(|dim| dim.is_option && dim.name == **name);
            let mut values = pattern.0.iter().filter_map(|part| part.value.as_ref());
            if let Some(name) = values.find_map(|value: &Expr| variable(value).filter(is_optional)) {
                return Err(Error::new_spanned(
                    name,
                    format!("only optional tensors have `{name}`, so it may be absent"),
                ));
            }
        }
        let Some(updates) = &attributes.updates else { return Ok(()) };
        let input = &self.input(&updates.input)?.kind;
        if input.element != Element::Tensor || input.is_list != kind.is_list || input.is_option {
            let rule = "an `Out` updates a `TensorRef`, and a `Vec<Out>` a `Vec<TensorRef>`";
            return Err(Error::new_spanned(&updates.input, rule));
        }
        match &updates.with {
            Some(with) if !self.input(with)?.kind.is_option || !kind.is_option => {
                Err(Error::new_spanned(with, "`with` names an optional input, and the output is then an `Option` too"))
            }
            _ => Ok(()),
        }
    }

    fn input(&self, name: &Ident) -> Result<&Parameter> {
        self.in_group(name, Group::Input, "inputs")
    }

    fn in_group(&self, name: &Ident, group: Group, what: &str) -> Result<&Parameter> {
        self.group(group).find(|parameter| parameter.name == *name).ok_or_else(|| {
            let names: Vec<_> = self.group(group).map(|parameter| format!("`{}`", parameter.name)).collect();
            Error::new_spanned(name, format!("`{name}` is not among the op's {what}: {}", names.join(", ")))
        })
    }

    fn read_options(&mut self, options: TokenStream) -> Result<()> {
        let parser = syn::meta::parser(|option| {
            if option.path.is_ident("functions") {
                self.has_functions = option.value()?.parse::<LitBool>()?.value;
                return Ok(());
            }
            if !option.path.is_ident("in_place") {
                return Err(option.error("the options are `in_place(output = input)` and `functions = false`"));
            }
            option.parse_nested_meta(|pair| {
                let (output, inputs) = (pair.path.require_ident()?, pair.value()?);
                self.in_group(output, Group::Output, "outputs")?;
                loop {
                    let input = inputs.parse()?;
                    if !self.input(&input)?.kind.holds_tensors() {
                        return Err(Error::new_spanned(input, "only a tensor can share an output's memory"));
                    }
                    self.in_place.push((output.clone(), input));
                    if inputs.parse::<Option<Token![|]>>()?.is_none() {
                        return Ok(());
                    }
                }
            })
        });
        parser.parse2(options)
    }
}

fn check_signature(function: &ItemFn) -> Result<()> {
    let signature = &function.sig;
    let takes_planner =
        |first: &FnArg| matches!(first, FnArg::Typed(first) if type_name(&first.ty).as_deref() == Some("&Planner"));
    if !signature.generics.params.is_empty() {
        return Err(Error::new_spanned(&signature.generics, "an op has no generics: its planner reads the dtypes"));
    }
    if signature.constness.is_some() || signature.asyncness.is_some() || signature.unsafety.is_some() {
        return Err(Error::new_spanned(signature, "an op is a plain `fn`: put `unsafe` around its launches"));
    }
    if !signature.inputs.first().is_some_and(takes_planner) {
        return Err(Error::new(signature.paren_token.span.join(), "an op's first parameter is `plan: &mut Planner`"));
    }
    if matches!(signature.output, ReturnType::Default) {
        return Err(Error::new_spanned(&signature.ident, "an op returns `Result<()>`"));
    }
    Ok(())
}
