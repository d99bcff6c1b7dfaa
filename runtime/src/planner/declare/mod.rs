//! What `#[op]` declares beyond an op's parameters: its documentation, its defaults, and the rules of its shapes.

pub(crate) mod checks;
pub(crate) mod dim;
pub(crate) mod notes;
pub(crate) mod rules;
pub(crate) mod stand_ins;
pub(crate) mod tensor_type;
mod values;

use std::panic::RefUnwindSafe;

use oparg_tensor::{Result, TensorRef};
use serde_json::{Value, json};

use self::notes::Notes;
use self::rules::Rules;
use super::Op;

/// Marks a parameter of an `#[op]` function as an output. It is a stand-in that kernels may write.
pub type Out = TensorRef;

/// An op's declaration, here or in a loaded library. Both answers are JSON, which `docs/architecture.md` describes,
/// since they cross between releases and into Python.
pub trait Declaration: Sync + RefUnwindSafe {
    /// Its documentation, and what is known of each parameter.
    fn description(&self, op: &Op) -> Value;

    /// The dims and dtypes of the outputs, for arguments whose sizes may be symbols.
    fn apply_rules(&self, op: &Op, arguments: &Value) -> Result<Value>;
}

/// What `#[op]` writes.
pub struct Declared {
    /// The doc comments, as rustdoc gets them.
    pub documentation: &'static str,
    /// Adds defaults and dtypes.
    pub notes: fn(&mut Notes),
    /// Checks the inputs and states the outputs.
    pub rules: fn(&mut Rules<'_>) -> Result<()>,
}

impl Declaration for Declared {
    fn description(&self, op: &Op) -> Value {
        let mut notes = Notes::new(op);
        (self.notes)(&mut notes);
        json!({ "documentation": notes::plain_text(self.documentation), "parameters": notes.into_json() })
    }

    fn apply_rules(&self, op: &Op, arguments: &Value) -> Result<Value> {
        let mut rules = Rules::traced(op, arguments);
        let (applied, steps) = dim::record_steps(|| (self.rules)(&mut rules));
        applied.map_err(|error| error.context(op.name))?;
        Ok(json!({ "steps": steps, "outputs": rules.outputs_as_json() }))
    }
}

impl Op {
    /// The documentation of an op that `#[op]` declared, as Markdown without rustdoc's links. Any other op has none.
    pub fn documentation(&self) -> String {
        description(self)["documentation"].as_str().unwrap_or_default().into()
    }
}

/// As [`Declaration::description`]. It is null for an op that has no declaration.
pub fn description(op: &Op) -> Value {
    op.declaration.map_or(Value::Null, |declaration| declaration.description(op))
}

/// As [`Declaration::apply_rules`]. It is null for an op that has no declaration.
pub fn apply_rules(op: &Op, arguments: &Value) -> Result<Value> {
    op.declaration.map_or(Ok(Value::Null), |declaration| declaration.apply_rules(op, arguments))
}
