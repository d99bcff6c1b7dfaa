//! The types that a parameter can have, and what each is to the runtime, to a caller and to a rule.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{Error, GenericArgument, PathArguments, Result, Type};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Group {
    Input,
    Attribute,
    Output,
}

/// One value of a parameter, or one element if it is a list.
#[derive(Clone, PartialEq)]
pub(crate) enum Element {
    Tensor,
    Scalar,
    Operand,
    Out,
    /// `usize`, which a rule sees as a `Dim`.
    Size,
    /// Any other integer, by the name of its type.
    Integer(String),
    Float,
    Bool,
    Text,
    Bytes,
    DataType,
    /// It goes as its handle, which is an integer.
    Communicator,
}

#[derive(Clone)]
pub(crate) struct Kind {
    pub element: Element,
    pub is_list: bool,
    pub is_option: bool,
}

const TYPES: &str = "an op's parameter is `TensorRef`, `ScalarRef`, `OperandRef`, `Out`, an integer, `f64`, `bool`, \
    `&str`, `&[u8]`, `DataType` or `Communicator`; a `Vec` of tensors, operands, outputs, integers or `f64`; or an \
    `Option` of any of those";

/// The last name in a type's path, looking through references.
pub(crate) fn type_name(written: &Type) -> Option<String> {
    match written {
        Type::Group(group) => type_name(&group.elem),
        Type::Reference(reference) => Some(format!("&{}", type_name(&reference.elem)?)),
        Type::Slice(slice) => Some(format!("[{}]", type_name(&slice.elem)?)),
        Type::Path(path) => Some(path.path.segments.last()?.ident.to_string()),
        _ => None,
    }
}

/// `T` and true if the type is `wrapper<T>`, and else the type itself and false.
fn strip<'t>(wrapper: &str, written: &'t Type) -> (&'t Type, bool) {
    if let Type::Group(group) = written {
        return strip(wrapper, &group.elem);
    }
    if let Type::Path(path) = written
        && let Some(last) = path.path.segments.last().filter(|last| last.ident == wrapper)
        && let PathArguments::AngleBracketed(arguments) = &last.arguments
        && let Some(GenericArgument::Type(inner)) = arguments.args.first()
    {
        return (inner, true);
    }
    (written, false)
}

impl Kind {
    pub(crate) fn of(written: &Type) -> Result<Self> {
        let (present, is_option) = strip("Option", written);
        let (element, is_list) = strip("Vec", present);
        let refuse = |message| Err(Error::new_spanned(written, message));
        let element = match (type_name(element).unwrap_or_default().as_str(), is_list) {
            ("TensorRef", _) => Element::Tensor,
            ("OperandRef", _) => Element::Operand,
            ("Out", _) => Element::Out,
            ("usize", _) => Element::Size,
            (name @ ("i32" | "i64" | "u32" | "u64"), _) => Element::Integer(name.into()),
            (name @ ("i8" | "i16" | "isize" | "u8" | "u16"), false) => Element::Integer(name.into()),
            ("f64", _) => Element::Float,
            ("ScalarRef", false) => Element::Scalar,
            ("bool", false) => Element::Bool,
            ("&str", false) => Element::Text,
            ("&[u8]", false) => Element::Bytes,
            ("DataType", false) => Element::DataType,
            ("Communicator", false) => Element::Communicator,
            ("Tensor" | "&Tensor", _) => return refuse("a planner sees stand-ins: use `TensorRef`, or `Out`"),
            ("Scalar", _) => return refuse("a planner sees stand-ins: use `ScalarRef`"),
            ("f32", _) => return refuse("use `f64` for an attribute, or `ScalarRef` for what changes between calls"),
            _ => return refuse(TYPES),
        };
        Ok(Self { element, is_list, is_option })
    }

    pub(crate) fn group(&self) -> Group {
        match self.element {
            Element::Tensor | Element::Scalar | Element::Operand => Group::Input,
            Element::Out => Group::Output,
            _ => Group::Attribute,
        }
    }

    pub(crate) fn holds_tensors(&self) -> bool {
        matches!(self.element, Element::Tensor | Element::Operand | Element::Out)
    }

    /// Its variant of `ParamKind`.
    pub(crate) fn param_kind(&self) -> TokenStream {
        match (&self.element, self.is_list) {
            (Element::Tensor | Element::Out, false) => quote!(Tensor),
            (Element::Tensor | Element::Out, true) => quote!(Tensors),
            (Element::Scalar, _) => quote!(Scalar),
            (Element::Operand, false) => quote!(TensorOrScalar),
            (Element::Operand, true) => quote!(TensorsOrScalar),
            (Element::Size | Element::Integer(_), false) => quote!(Int),
            (Element::Size | Element::Integer(_), true) => quote!(Ints),
            (Element::Float, false) => quote!(Float),
            (Element::Float, true) => quote!(Floats),
            (Element::Bool, _) => quote!(Bool),
            (Element::Text, _) => quote!(Str),
            (Element::Bytes, _) => quote!(Bytes),
            (Element::DataType, _) => quote!(DataType),
            (Element::Communicator, _) => quote!(Int),
        }
    }

    /// The type of one element as a Rust caller gives it.
    pub(crate) fn given_element(&self) -> TokenStream {
        match &self.element {
            Element::Operand if !self.is_list => quote!(::oparg::__op::Operand<'_>),
            Element::Tensor | Element::Operand | Element::Out => quote!(&::oparg::__op::Tensor),
            Element::Scalar => quote!(::oparg::__op::Scalar),
            Element::Size => quote!(usize),
            Element::Integer(name) => quote::format_ident!("{name}").into_token_stream(),
            Element::Float => quote!(f64),
            Element::Bool => quote!(bool),
            Element::Text => quote!(&str),
            Element::Bytes => quote!(&[u8]),
            Element::DataType => quote!(::oparg::__op::DataType),
            Element::Communicator => quote!(&::oparg::__op::Communicator),
        }
    }

    /// Its type in the Rust functions.
    pub(crate) fn given_type(&self) -> TokenStream {
        let element = self.given_element();
        self.optional(if self.is_list { quote!(&[#element]) } else { element })
    }

    /// Its type in a rule, if it is present.
    pub(crate) fn rule_type(&self) -> TokenStream {
        let element = match self.element {
            _ if self.group() != Group::Attribute => quote!(::oparg::__op::TensorType),
            Element::Size => quote!(::oparg::__op::Dim),
            Element::Communicator => quote!(::oparg::__op::Communicator),
            _ => self.given_element(),
        };
        if self.is_list { quote!(::std::vec::Vec<#element>) } else { element }
    }

    pub(crate) fn optional(&self, present: TokenStream) -> TokenStream {
        if self.is_option { quote!(::std::option::Option<#present>) } else { present }
    }
}
