//! hipDNN's knobs: the settings that an engine offers, and the choices made for them. They have no JSON form.

mod flat;

use oparg_tensor::{Error, ErrorKind, Result};

use crate::format::flat::{Flat, Reader, Writer};
use crate::text::quoted;

/// A knob's value.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum KnobValue {
    /// An integer.
    Int(i64),
    /// A real number.
    Float(f64),
    /// Text.
    String(String),
}

/// The values that a knob takes.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum KnobConstraint {
    /// Integers: those listed, or if none is, a range.
    #[non_exhaustive]
    Int {
        /// The least.
        min: i64,
        /// The greatest.
        max: i64,
        /// The distance between neighbours, counted from `min`.
        step: i64,
        /// The list.
        valid_values: Vec<i64>,
    },
    /// A range of real numbers.
    #[non_exhaustive]
    Float {
        /// The least.
        min: f64,
        /// The greatest.
        max: f64,
    },
    /// Strings: those listed, or if none is, any that are short enough.
    #[non_exhaustive]
    String {
        /// The most bytes, or 0 for no limit.
        max_length: i32,
        /// The list.
        valid_values: Vec<String>,
    },
}

impl KnobConstraint {
    /// Makes a [`KnobConstraint::Int`].
    pub fn int(min: i64, max: i64, step: i64, valid_values: Vec<i64>) -> Self {
        Self::Int { min, max, step, valid_values }
    }

    /// Makes a [`KnobConstraint::Float`].
    pub fn float(min: f64, max: f64) -> Self {
        Self::Float { min, max }
    }

    /// Makes a [`KnobConstraint::String`].
    pub fn string(max_length: i32, valid_values: Vec<String>) -> Self {
        Self::String { max_length, valid_values }
    }

    fn allows(&self, value: &KnobValue) -> bool {
        match (self, value) {
            (&Self::Int { min, max, step, ref valid_values }, KnobValue::Int(value)) if valid_values.is_empty() => {
                (min..=max).contains(value) && value.abs_diff(min) % step.unsigned_abs().max(1) == 0
            }
            (Self::Int { valid_values, .. }, KnobValue::Int(value)) => valid_values.contains(value),
            (&Self::Float { min, max }, KnobValue::Float(value)) => (min..=max).contains(value),
            (Self::String { max_length, valid_values }, KnobValue::String(value)) if valid_values.is_empty() => {
                *max_length <= 0 || value.len() <= *max_length as usize
            }
            (Self::String { valid_values, .. }, KnobValue::String(value)) => valid_values.contains(value),
            _ => false,
        }
    }
}

/// A setting that an engine offers.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Knob {
    /// Its name, which a file may leave out.
    pub id: Option<String>,
    /// What it does.
    pub description: Option<String>,
    /// Its value where none is chosen.
    pub default_value: KnobValue,
    /// The values that it takes, if not all of its type.
    pub constraint: Option<KnobConstraint>,
    /// Whether it is on its way out.
    pub deprecated: bool,
}

impl Knob {
    /// With no description or constraint.
    pub fn new(id: impl Into<String>, default_value: KnobValue) -> Self {
        Self { id: Some(id.into()), description: None, default_value, constraint: None, deprecated: false }
    }

    /// Checks that `value` has the default's type and meets the constraint.
    pub fn check(&self, value: &KnobValue) -> Result<()> {
        let (kind, rule) = match &self.constraint {
            _ if std::mem::discriminant(value) != std::mem::discriminant(&self.default_value) => {
                (ErrorKind::WrongType, format!("have the type of {:?}", self.default_value))
            }
            Some(constraint) if !constraint.allows(value) => {
                (ErrorKind::InvalidArgument, format!("meet {constraint:?}"))
            }
            _ => return Ok(()),
        };
        let id = quoted(self.id.as_deref().unwrap_or_default());
        Err(Error::new(kind, format!("the knob {id} must {rule}, but is {value:?}")))
    }
}

/// The value chosen for a knob.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct KnobSetting {
    /// The knob's name, which a file may leave out.
    pub id: Option<String>,
    /// The choice, which a file may leave out.
    pub value: Option<KnobValue>,
}

impl KnobSetting {
    /// Chooses `value` for the knob `id`.
    pub fn new(id: impl Into<String>, value: KnobValue) -> Self {
        Self { id: Some(id.into()), value: Some(value) }
    }
}

/// An engine, and the choices for its knobs.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct EngineConfig {
    /// Which engine.
    pub engine_id: i64,
    /// The choices.
    pub knobs: Vec<KnobSetting>,
}

impl EngineConfig {
    /// With these choices.
    pub fn new(engine_id: i64, knobs: Vec<KnobSetting>) -> Self {
        Self { engine_id, knobs }
    }
}

macro_rules! roots {
    ($($type:ty),*) => {$(
        impl $type {
            /// Reads a FlatBuffer that has this type for its root.
            pub fn from_flatbuffer(bytes: &[u8]) -> Result<Self> {
                Ok(Reader::run(bytes, Self::read)?)
            }

            /// As a FlatBuffer. It fails only past the limits.
            pub fn to_flatbuffer(&self) -> Result<Vec<u8>> {
                Ok(Writer::run(|writer| self.write(writer))?)
            }
        }
    )*};
}

roots!(Knob, KnobSetting, EngineConfig);
