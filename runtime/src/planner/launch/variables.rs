//! Setting a kernel's `__constant__` and `__device__` variables for a launch.

use oparg_core::internal::{Value, value};
use oparg_core::{Group, OpArg};
use oparg_tensor::internal::origin;
use oparg_tensor::{Error, Result, TensorRef};

use super::fields::{Entry, Rows, downcast};
use super::packer::{Packer, can_point_to};
use super::{Passed, Variables, invalid_launch};
use crate::compile::signature::{Member, Pointee, Type};
use crate::compile::{Function, MAX_PARAMETER_BYTES};
use crate::driver::Room;
use crate::lock;
use crate::plan::coordinated::VariableCopy;

/// Takes the variables out of a launch's arguments, which leaves its parameters.
pub(super) fn take<'c>(passed: &mut Passed<'c>) -> Vec<&'c Entry> {
    let mut entries = Vec::new();
    passed.retain(|(_, arg)| downcast::<Variables>(arg).map(|given| entries.extend(&given.0.entries)).is_none());
    entries
}

/// A value that is staged, and then copied to its variable.
struct Staged<'e> {
    entry: &'e Entry,
    member: Member,
    /// In the staged bytes.
    offset: usize,
    /// Its place among the copies.
    copy: usize,
}

fn in_variable(entry: &Entry, member: &Member, error: Error) -> Error {
    invalid_launch(format!("variable `{}` ({member}): {error}", entry.path))
}

/// The tensor whose contents go to a variable or come from it, if that is what an argument means.
fn contents(member: &Member, arg: &OpArg<'_>) -> Result<Option<TensorRef>> {
    let (pointee, tensor) = match (member.element.ty, *value(arg)) {
        (Type::Number(dtype), Value::TensorRef(tensor)) => (Pointee::Of(dtype), tensor),
        (Type::Struct, Value::TensorRef(tensor)) => {
            (Pointee::Struct { size: member.element.size, holds: None }, tensor)
        }
        _ => return Ok(None),
    };
    if !can_point_to(pointee, tensor.dtype()) && !origin(tensor).waived.pointee {
        return Err(Error::invalid(format!("{tensor} holds {}", tensor.dtype())));
    }
    if !tensor.is_contiguous() || tensor.dtype().bytes(tensor.len()) > member.size() {
        return Err(Error::invalid(format!(
            "{tensor} must be contiguous and fit in it, but is {:?}",
            tensor.geometry()
        )));
    }
    Ok(Some(*tensor))
}

impl Packer<'_> {
    /// Appends an address for each copy to the step's buffer.
    pub(super) fn pack_variables(
        &mut self,
        function: &Function,
        entries: &[&Entry],
        rows: &mut Rows,
    ) -> Result<Vec<VariableCopy>> {
        let (mut copies, mut staged, mut staged_bytes) = (Vec::new(), Vec::new(), 0);
        for &entry in entries {
            let named = |error: Error| invalid_launch(format!("variable `{}`: {error}", entry.path));
            let member = rows.take(entry).map_err(named)?;
            let (arg, refuse) = (entry.arg().map_err(named)?, |error| in_variable(entry, &member, error));
            if member.constant {
                return Err(refuse(Error::invalid("it is const")));
            }
            let tensor = contents(&member, &arg).map_err(refuse)?;
            let bytes = match (tensor, *value(&arg)) {
                (Some(tensor), _) => tensor.dtype().bytes(tensor.len()),
                (_, Value::Numbers(_, dtype, list)) if member.count != 0 && !list.0.is_empty() => {
                    member.size().min(list.iter(dtype).len() * member.element.size)
                }
                _ => member.size(),
            };
            if bytes == 0 {
                continue;
            }
            let whole = function.variable(rows.next - 1, entry.split_variable().0).map_err(named)?;
            let (variable, at) = (whole + member.element.offset as u64, self.room_for_address()?);
            if let Some(tensor) = &tensor {
                self.address(at, entry.group, tensor).map_err(refuse)?;
            } else {
                staged.push(Staged { entry, member, offset: staged_bytes, copy: copies.len() });
                staged_bytes += bytes.next_multiple_of(8);
            }
            let is_read = matches!(entry.group, Group::Input | Group::Attr);
            copies.push(VariableCopy { variable, at, bytes, is_read_back: tensor.is_some() && !is_read });
        }
        if !staged.is_empty() {
            self.stage_variables(&staged, staged_bytes, &copies)?;
        }
        let (device, mut turn) = (self.planner.device, lock(&function.turn));
        if !copies.is_empty() && turn.is_none() {
            *turn = Some((device.0.with_room(|| device.driver().create_event(false))?, false));
        }
        Ok(copies)
    }

    fn stage_variables(&mut self, staged: &[Staged<'_>], bytes: usize, copies: &[VariableCopy]) -> Result<()> {
        let temporary = self.stage(bytes, |packer| {
            staged.iter().try_for_each(|Staged { entry, member, offset, .. }| {
                let packed = packer.pack_member(*offset, member, entry.group, &entry.arg()?);
                packed.map_err(|error| in_variable(entry, member, error))
            })
        })?;
        staged.iter().try_for_each(|own| {
            let copy = &copies[own.copy];
            self.address(copy.at, Group::Input, &temporary.narrow(0, own.offset / 8, copy.bytes.div_ceil(8))?)
        })
    }

    fn room_for_address(&mut self) -> Result<usize> {
        let at = self.bytes.len().next_multiple_of(8);
        if at + 8 > MAX_PARAMETER_BYTES {
            let message = format!("its parameters, and 8 bytes for each variable, pass {MAX_PARAMETER_BYTES} bytes");
            return Err(invalid_launch(message));
        }
        self.bytes.resize(at + 8, 0);
        Ok(at)
    }
}
