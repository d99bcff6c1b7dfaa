//! Arguments as a rule sees them, read from a planner's stand-ins or from a tracer's JSON.

use oparg_core::internal::{Value as Planned, value};
use oparg_core::{OpArg, OperandRef};
use oparg_tensor::internal::Label;
use oparg_tensor::{DataType, Error, ErrorKind, Result};
use serde_json::Value;

use super::dim::Dim;
use super::tensor_type::TensorType;
use crate::Communicator;
use crate::device::communicator::handles;

/// Both functions take an argument that is present.
pub trait RuleValue<'a>: Sized {
    fn planned(arg: &OpArg<'a>, label: Label) -> Result<Self>;
    fn traced(json: &'a Value, label: Label) -> Result<Self>;
}

fn expect<T>(read: Option<T>, json: &Value) -> Result<T> {
    read.ok_or_else(|| Error::new(ErrorKind::WrongType, format!("it cannot be {json}")))
}

fn dtype_named(json: &Value) -> Result<DataType> {
    expect(DataType::ALL.iter().copied().find(|dtype| json.as_str() == Some(dtype.name())), json)
}

/// One value is a list of one, as in a call from Python.
fn traced_list<'a, T: RuleValue<'a>>(json: &'a Value, label: Label) -> Result<Vec<T>> {
    let Some(list) = json.as_array() else { return Ok(vec![T::traced(json, label)?]) };
    (0..).zip(list).map(|(at, element)| T::traced(element, Label(label.0, Some(at)))).collect()
}

impl RuleValue<'_> for TensorType {
    #[inline]
    fn planned(arg: &OpArg<'_>, label: Label) -> Result<Self> {
        match value(arg) {
            Planned::TensorRef(tensor) => Ok(Self::of(tensor, label)),
            _ => arg.get::<OperandRef>().map(|scalar| Self::scalar(scalar.dtype(), label)),
        }
    }

    fn traced(json: &Value, label: Label) -> Result<Self> {
        let dtype = dtype_named(&json["dtype"])?;
        match json.get("dims") {
            Some(dims) => Ok(Self::new(dtype, &traced_list(dims, label)?)?.named(label)),
            None => Ok(Self::scalar(dtype, label)),
        }
    }
}

impl RuleValue<'_> for Vec<TensorType> {
    fn planned(arg: &OpArg<'_>, _: Label) -> Result<Self> {
        Ok(arg.get::<Vec<OperandRef>>()?.into_iter().map(TensorType::from).collect())
    }

    fn traced(json: &Value, label: Label) -> Result<Self> {
        traced_list(json, label)
    }
}

/// Each is a type, how to read it from an argument, and how from JSON.
macro_rules! rule_values {
    ($($rust:ty: |$arg:ident| $planned:expr, |$json:ident, $label:pat_param| $traced:expr;)*) => {$(
        impl<'a> RuleValue<'a> for $rust {
            fn planned($arg: &OpArg<'a>, _: Label) -> Result<Self> {
                $planned
            }

            fn traced($json: &'a Value, $label: Label) -> Result<Self> {
                $traced
            }
        }
    )*};
}

rule_values! {
    Dim: |arg| arg.get::<usize>().map(Dim::from), |json, _| {
        expect(Dim::from_json(json).filter(|dim| dim.size().is_some()), json)
    };
    Vec<Dim>: |arg| Ok(arg.get::<Vec<usize>>()?.into_iter().map(Dim::from).collect()), |json, label| {
        traced_list(json, label)
    };
    // JSON has no number for an infinity, which therefore comes as text.
    f64: |arg| arg.get(), |json, _| expect(json.as_f64().or_else(|| json.as_str()?.parse().ok()), json);
    Vec<f64>: |arg| arg.get(), |json, label| traced_list(json, label);
    bool: |arg| arg.get(), |json, _| expect(json.as_bool(), json);
    &'a str: |arg| arg.get(), |json, _| expect(json.as_str(), json);
    &'a [u8]: |arg| arg.get(), |json, _| expect(json.as_str().map(str::as_bytes), json);
    DataType: |arg| arg.get(), |json, _| dtype_named(json);
    Communicator: |arg| arg.get(), |json, label| handles::find(i64::traced(json, label)?);
}

/// A symbol that is given for one of these is fixed at its value.
macro_rules! integers {
    ($($rust:ty),*) => {$(
        rule_values! {
            $rust: |arg| arg.get(), |json, _| expect(expect(Dim::from_json(json), json)?.value()?.try_into().ok(), json);
            Vec<$rust>: |arg| arg.get(), |json, label| traced_list(json, label);
        }
    )*};
}

integers!(i8, i16, i32, i64, isize, u8, u16, u32, u64);
