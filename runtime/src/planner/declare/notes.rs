//! What the manual, the C header and Python say of an op.
#![expect(missing_docs, reason = "only what `#[op]` writes names these")]

use oparg_tensor::{DataType, Scalar};
use serde_json::{Map, Value};

use super::checks::DataTypeSet;
use crate::planner::Op;

/// An object for each parameter.
pub struct Notes(Vec<Map<String, Value>>);

impl Notes {
    pub(super) fn new(op: &Op) -> Self {
        let conditions = op.parameters().iter().map(|param| param.__condition());
        Self(
            conditions
                .map(|with| with.map(|with| ("updated_with".into(), with.into())).into_iter().collect())
                .collect(),
        )
    }

    pub fn default(&mut self, position: usize, value: &impl DefaultValue) {
        self.0[position].insert("default".into(), value.to_json());
    }

    pub fn dtypes(&mut self, position: usize, allowed: &DataTypeSet) {
        self.0[position].insert("dtypes".into(), allowed.distinct().iter().map(DefaultValue::to_json).collect());
    }

    /// Says that some calls do not make this output.
    pub fn conditional(&mut self, position: usize) {
        self.0[position].insert("is_conditional".into(), true.into());
    }

    pub(super) fn into_json(self) -> Value {
        self.0.into()
    }
}

pub trait DefaultValue {
    fn to_json(&self) -> Value;
}

macro_rules! plain_defaults {
    ($($rust:ty),*) => {$(
        impl DefaultValue for $rust {
            fn to_json(&self) -> Value {
                (*self).into()
            }
        }
    )*};
}

plain_defaults!(bool, i8, i16, i32, i64, isize, u8, u16, u32, u64, usize, &str, &[u8]);

/// JSON has no number for an infinity or a NaN, which are therefore text.
impl DefaultValue for f64 {
    fn to_json(&self) -> Value {
        if self.is_finite() { (*self).into() } else { self.to_string().into() }
    }
}

impl DefaultValue for Scalar {
    fn to_json(&self) -> Value {
        match self.get::<i64>() {
            Ok(truth) if self.dtype() == DataType::Bool => (truth != 0).into(),
            Ok(integer) => integer.into(),
            Err(_) => self.to_f64().to_json(),
        }
    }
}

impl DefaultValue for DataType {
    fn to_json(&self) -> Value {
        self.name().into()
    }
}

impl<T: DefaultValue> DefaultValue for Vec<T> {
    fn to_json(&self) -> Value {
        self.iter().map(T::to_json).collect()
    }
}

/// Doc comments for readers outside Rust: a link to an item becomes its name, and one to an op's static the op's name.
pub(super) fn plain_text(comments: &str) -> String {
    let lines: Vec<_> = comments.lines().map(|line| line.strip_prefix(' ').unwrap_or(line)).collect();
    let joined = lines.join("\n");
    let (mut text, mut rest) = (String::new(), joined.as_str());
    while let Some((before, link)) = rest.split_once("[`")
        && let Some((item, after)) = link.split_once("`]")
    {
        // An odd number of backticks puts the bracket inside code, and a link to a page stays a link.
        if (text.matches('`').count() + before.matches('`').count()) % 2 == 1
            || item.contains('`')
            || after.starts_with("(http")
        {
            text += &rest[..before.len() + 2];
            rest = link;
            continue;
        }
        let is_static = !item.contains(char::is_lowercase);
        text += &format!("{before}`{}`", if is_static { item.to_lowercase() } else { item.into() });
        rest = after.strip_prefix('(').and_then(|target| target.split_once(')')).map_or(after, |(_, after)| after);
    }
    (text + rest).trim().into()
}
