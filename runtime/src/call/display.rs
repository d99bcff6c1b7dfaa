//! A plan as text: its steps with their arguments, and the map of its workspace.

use std::fmt::{self, Display, Formatter};

use oparg_tensor::DataType;

use super::KeyedPlan;
use crate::Executor;
use crate::compile::signature::{Parameter, Type};
use crate::plan::Place;
use crate::plan::annotations::Operand;
use crate::plan::bindings::Bindings;
use crate::plan::{Derived, Source, Step};

/// Shows any winners of tuning, each step with the ops that made it, its kernel, grid and arguments, and then the
/// workspace's map. The text is for people, and may change.
impl Display for Executor {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let plan = &*self.plan;
        let (op, device, steps) = (plan.key.op.name, plan.key.device, plan.steps.len());
        let plural = if steps == 1 { "" } else { "s" };
        write!(f, "{op} on {device}: {steps} step{plural}, {} bytes of workspace", plan.workspace_size)?;
        for choice in plan.made_choices().iter().filter(|choice| choice.winner.is_some()) {
            write!(f, "\ntuned: `{}` of {} is {}", choice.subject.choice, choice.subject.op, choice.taken())?;
        }
        (0..steps).try_for_each(|index| write!(f, "\n{}", plan.step_in_full(index, &self.bindings)))?;
        plan.write_workspace_map(f)
    }
}

impl KeyedPlan {
    pub(crate) fn step_in_full(&self, index: usize, bindings: &Bindings) -> impl Display {
        fmt::from_fn(move |f| {
            let step = &self.steps[index];
            write!(f, "step {index}: {}\n  {step:?}", self.lineage(step).join(" > "))?;
            let mut operands = self.operands(step).peekable();
            for (number, parameter) in step.parameters().iter().enumerate() {
                let mut tensors = 0;
                while let Some(operand) = operands.next_if(|operand| operand.at < parameter.offset + parameter.size) {
                    write!(f, "\n  {number:>3}  ")?;
                    self.write_operand(f, &operand)?;
                    tensors += 1;
                }
                if tensors == 0 {
                    write!(f, "\n  {number:>3}  ")?;
                    self.write_value(f, step, parameter, bindings)?;
                }
            }
            operands.try_for_each(|operand| {
                f.write_str("\n  variable  ")?;
                self.write_operand(f, &operand)
            })
        })
    }

    fn write_operand(&self, f: &mut Formatter<'_>, operand: &Operand) -> fmt::Result {
        let Operand { label, group, view, base, offset, .. } = *operand;
        write!(f, "{group} {label}: {view}")?;
        let name = self.base_name(base);
        if offset != 0 {
            write!(f, ", from byte {offset} of {name}")?;
        } else if name != label.to_string() {
            write!(f, ", in {name}")?;
        }
        match base {
            Place::Temporary(index) => write!(f, " at offset {}", self.temporaries[index as usize].offset),
            _ => Ok(()),
        }
    }

    /// A parameter that holds no address.
    fn write_value(
        &self,
        f: &mut Formatter<'_>,
        step: &Step,
        parameter: &Parameter,
        bindings: &Bindings,
    ) -> fmt::Result {
        /// A struct can take kilobytes.
        const MAX_SHOWN: usize = 64;
        let Parameter { offset: at, size, ty } = *parameter;
        let scalar = step.patches.iter().find(|patch| patch.source == Source::Scalar && usize::from(patch.at) == at);
        if let Some(index) = scalar.map(|patch| patch.index as usize) {
            let value = bindings.scalars[index];
            return write!(f, "{}: {} = {value}", self.scalar_name(index), value.dtype());
        }
        match ty {
            Type::Number(dtype) => write!(f, "constant: {dtype} = {}", step.constant(at, dtype)),
            Type::Array { element, capacity } => {
                let len = step.constant(at + element.bytes(capacity).next_multiple_of(4), DataType::I32).to_f64();
                let values =
                    (0..len as usize).map(|index| step.constant(at + element.bytes(index), element).to_string());
                write!(f, "constants: {element} = [{}]", values.collect::<Vec<_>>().join(", "))
            }
            Type::Pointer(_) | Type::Table(_) | Type::View { .. } | Type::TensorList { .. } => f.write_str("absent"),
            Type::Unknown if step.action.launch().is_none() => f.write_str("absent"),
            Type::TensorMap { .. } | Type::Struct | Type::Unknown => {
                write!(f, "constant: {size} bytes =")?;
                for chunk in step.bytes[at..][..size.min(MAX_SHOWN)].chunks(4) {
                    f.write_str(" ")?;
                    chunk.iter().try_for_each(|byte| write!(f, "{byte:02x}"))?;
                }
                if size > MAX_SHOWN { f.write_str(" …") } else { Ok(()) }
            }
        }
    }

    fn scalar_name(&self, index: usize) -> String {
        match index.checked_sub(self.scalar_inputs).map(|derived| &self.derived[derived]) {
            Some(Derived::Converted { from, .. }) => self.scalar_name(*from),
            Some(Derived::Constant(_)) => "constant".into(),
            Some(Derived::Computed { .. }) => "derived scalar".into(),
            None => {
                let input = self.key.arguments().find(|argument| argument.scalar == Some(index));
                let input = input.expect("each scalar input is in the key");
                format!("scalar {}", self.key.op.label(input.group, input.index, None))
            }
        }
    }

    fn write_workspace_map(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.workspace_size == 0 {
            return Ok(());
        }
        write!(f, "\nworkspace map:\n  {:>9}  {:>12}  {:>12}  {:<10}  holds", "temporary", "offset", "bytes", "steps")?;
        for (index, temporary) in self.temporaries.iter().enumerate() {
            let (Some((first, last)), Some(geometry)) =
                (temporary.steps, self.base_geometry(Place::Temporary(index as u32)))
            else {
                continue;
            };
            let (offset, bytes) = (temporary.offset, temporary.bytes);
            write!(f, "\n  {index:>9}  {offset:>12}  {bytes:>12}  {:<10}  {geometry}", format!("{first} to {last}"))?;
        }
        Ok(())
    }
}
