//! Each type of field in JSON.

use oparg_tensor::DataType;
use serde_json::Value;
use serde_json::value::RawValue;

use super::syntax::{array, mismatch, string};
use crate::Uid;
use crate::format::names::{self, DTYPES};
use crate::format::{Fault, Parsed, check_size};
use crate::limits::{self, MAX_FILE_BYTES, MAX_TENSORS};
use crate::node::modes::Mode;
use crate::text::quoted;

pub(crate) trait Json: Sized {
    /// Whether its key may be missing or null.
    const NULLABLE: bool = false;
    /// How long a list of these may be.
    const MAX_COUNT: usize = MAX_TENSORS;

    /// Reads a value that is not null.
    fn from_json(raw: &RawValue) -> Parsed<Self>;
    fn to_json(&self) -> Parsed<String>;

    /// As [`to_json`](Self::to_json), but an enum gives its number.
    fn to_numbered_json(&self) -> Parsed<String> {
        self.to_json()
    }
}

/// As [`Json::from_json`], but it knows a template's placeholder for what it is.
pub(crate) fn parse<T: Json>(raw: &RawValue) -> Parsed<T> {
    T::from_json(raw).map_err(|fault| match string(raw) {
        Ok(text) if text.starts_with("${") => {
            Fault::new(format!("{} is a placeholder: the file is a template, not a graph", quoted(&text)))
        }
        _ => fault,
    })
}

/// A string that needs no escapes.
pub(super) fn word(text: &str) -> String {
    ["\"", text, "\""].concat()
}

/// Some writers put `.0` after every number. Past 2^53 such a number may have been rounded, so it is refused.
fn integer(text: &str) -> Option<i64> {
    let whole = |number: &f64| number.fract() == 0.0 && number.abs() < (1u64 << 53) as f64;
    text.parse().ok().or_else(|| text.parse().ok().filter(whole).map(|number| number as i64))
}

macro_rules! integers {
    ($($type:ty, $max_count:expr;)*) => {$(
        impl Json for $type {
            const MAX_COUNT: usize = $max_count;

            fn from_json(raw: &RawValue) -> Parsed<Self> {
                let wrong = || mismatch(format_args!("an integer from {} to {}", Self::MIN, Self::MAX), raw);
                integer(raw.get()).and_then(|number| Self::try_from(number).ok()).ok_or_else(wrong)
            }

            fn to_json(&self) -> Parsed<String> {
                Ok(self.to_string())
            }
        }
    )*};
}

integers! {
    u8, MAX_FILE_BYTES;
    i32, MAX_TENSORS;
    u32, MAX_TENSORS;
    i64, MAX_TENSORS;
}

// JSON's numbers are finite, so the others are strings. A NaN that is not the usual one shows its bits.
macro_rules! floats {
    ($($type:ident, $bits:ty;)*) => {$(
        impl Json for $type {
            fn from_json(raw: &RawValue) -> Parsed<Self> {
                let finite = || raw.get().parse::<f64>().ok().map(|wide| wide as Self).filter(|n| n.is_finite());
                let spelled = |text: &str| match text.strip_prefix("NaN(0x").and_then(|rest| rest.strip_suffix(')')) {
                    Some(hex) => <$bits>::from_str_radix(hex, 16).ok().map(Self::from_bits),
                    None if text.contains(|c: char| c.is_ascii_digit()) => None,
                    None => text.parse().ok(),
                };
                let number = string(raw).map_or_else(|_| finite(), |text| spelled(&text).filter(|n| !n.is_finite()));
                number.ok_or_else(|| mismatch(concat!("a number that fits ", stringify!($type)), raw))
            }

            fn to_json(&self) -> Parsed<String> {
                let value: Value = match *self {
                    Self::INFINITY => "Infinity".into(),
                    Self::NEG_INFINITY => "-Infinity".into(),
                    nan if nan.to_bits() == Self::NAN.to_bits() => "NaN".into(),
                    nan if nan.is_nan() => format!("NaN({:#x})", nan.to_bits()).into(),
                    number => f64::from(number).into(),
                };
                Ok(value.to_string())
            }
        }
    )*};
}

floats! {
    f32, u32;
    f64, u64;
}

impl Json for bool {
    fn from_json(raw: &RawValue) -> Parsed<Self> {
        raw.get().parse().map_err(|_| mismatch("true or false", raw))
    }

    fn to_json(&self) -> Parsed<String> {
        Ok(self.to_string())
    }
}

impl Json for String {
    fn from_json(raw: &RawValue) -> Parsed<Self> {
        string(raw).map(Into::into)
    }

    fn to_json(&self) -> Parsed<String> {
        Ok(Value::from(self.as_str()).to_string())
    }
}

impl Json for Uid {
    fn from_json(raw: &RawValue) -> Parsed<Self> {
        i64::from_json(raw).map(Self)
    }

    fn to_json(&self) -> Parsed<String> {
        self.0.to_json()
    }
}

impl<T: Mode> Json for T {
    fn from_json(raw: &RawValue) -> Parsed<Self> {
        match integer(raw.get()) {
            Some(number) => names::by_number(T::VARIANTS, number),
            None => names::by_name(T::VARIANTS, &string(raw)?),
        }
    }

    fn to_json(&self) -> Parsed<String> {
        Ok(word(self.spelling()))
    }

    fn to_numbered_json(&self) -> Parsed<String> {
        self.number().to_json()
    }
}

impl Json for Option<DataType> {
    const NULLABLE: bool = true;

    fn from_json(raw: &RawValue) -> Parsed<Self> {
        names::by_name(DTYPES, &string(raw)?)
    }

    fn to_json(&self) -> Parsed<String> {
        Ok(word(DTYPES[names::dtype_number(*self)?].1[0]))
    }
}

impl<T: Json> Json for Option<T> {
    const NULLABLE: bool = true;

    fn from_json(raw: &RawValue) -> Parsed<Self> {
        T::from_json(raw).map(Some)
    }

    fn to_json(&self) -> Parsed<String> {
        self.as_ref().map_or_else(|| Ok("null".into()), T::to_json)
    }
}

impl<T: Json> Json for Vec<T> {
    fn from_json(raw: &RawValue) -> Parsed<Self> {
        array(raw, T::MAX_COUNT, parse)
    }

    fn to_json(&self) -> Parsed<String> {
        limits::check(self.len(), T::MAX_COUNT, "entries")?;
        let mut text = String::from("[");
        for (index, element) in self.iter().enumerate() {
            text.extend([if index == 0 { "" } else { ", " }, &element.to_json()?]);
            check_size(text.len())?;
        }
        Ok(text + "]")
    }
}
