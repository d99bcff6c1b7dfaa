//! Checks each field that is given against the compiled struct, and writes it.

use oparg_core::internal::{Value, value};
use oparg_core::{Group, OpArg};
use oparg_tensor::{Error, Result};

use super::Fields;
use super::fields::Rows;
use super::packer::{Packer, check_size};
use crate::compile::signature::{Member, Parameter, Pointee, Target, Type};

impl Packer<'_> {
    pub(super) fn pack_struct(&mut self, parameter: &Parameter, given: &Fields, rows: &mut Rows) -> Result<()> {
        match parameter.ty {
            Type::Struct => self.pack_fields(parameter.offset, parameter.size, given, rows),
            Type::Pointer(Target { pointee: Pointee::Struct { size, .. }, .. }) => {
                self.stage_at(parameter.offset, size, |staged| staged.pack_fields(0, size, given, rows))
            }
            _ => Err(Error::invalid("it cannot take `Fields`")),
        }
    }

    fn pack_fields(&mut self, start: usize, size: usize, given: &Fields, rows: &mut Rows) -> Result<()> {
        let mut written: Vec<(&str, usize, usize)> = Vec::new();
        for entry in &given.entries {
            let path = &entry.path;
            let member = rows.take(entry).map_err(|error| error.context(format_args!("field `{path}`")))?;
            let (first, end) = (member.element.offset, member.element.offset + member.size());
            if end > size {
                return Err(Error::invalid(format!("field `{path}` lies outside the struct")));
            }
            if let Some((other, ..)) = written.iter().find(|&&(_, from, to)| from < end && first < to) {
                return Err(Error::invalid(format!("fields `{other}` and `{path}` are both given, but share bytes")));
            }
            written.push((path, first, end));
            let packed = entry.arg().and_then(|arg| self.pack_member(start + first, &member, entry.group, &arg));
            packed.map_err(|error| error.context(format_args!("field `{path}` ({member})")))?;
        }
        Ok(())
    }

    pub(super) fn pack_member(&mut self, at: usize, member: &Member, group: Group, arg: &OpArg<'_>) -> Result<()> {
        let element = |index: usize| Parameter { offset: at + index * member.element.size, ..member.element };
        let check_length = |length: usize| match length <= member.count {
            true => Ok(()),
            false => Err(Error::invalid(format!("the list has {length} elements"))),
        };
        match (member.element.ty, *value(arg)) {
            _ if member.count == 0 => self.pack(&element(0), group, arg),
            (_, Value::Absent(_)) => Ok(()),
            (Type::Number(dtype), Value::Numbers(_, given, list)) => {
                check_length(list.iter(given).len())?;
                self.numbers(at, dtype, given, list)
            }
            (_, Value::TensorRefs(list)) => {
                check_length(list.iter().len())?;
                let mut present = list.iter().enumerate().filter_map(|(index, tensor)| Some((index, tensor?)));
                present.try_for_each(|(index, tensor)| self.pack(&element(index), group, &OpArg::new(tensor)))
            }
            (_, Value::Bytes(bytes)) => {
                check_size(bytes.len(), member.size())?;
                self.bytes[at..][..bytes.len()].copy_from_slice(bytes);
                Ok(())
            }
            _ => Err(Error::invalid(format!("it cannot take the {} given: name an element", arg.kind()))),
        }
    }
}
