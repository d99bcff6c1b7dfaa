//! Knobs in the layout of `schema/knob.fbs`.

use super::{EngineConfig, Knob, KnobConstraint, KnobSetting, KnobValue};
use crate::format::flat::{Encoded, Flat, Reader, Writer};
use crate::format::{Fault, Parsed};

/// The two slots of a union.
type Union = [Encoded; 2];

fn read_value(reader: &mut Reader, tag: u8, at: usize) -> Parsed<KnobValue> {
    let table = &reader.table(at, 1)?;
    match tag {
        1 => reader.field(table, 0, "value").map(KnobValue::Int),
        2 => reader.field(table, 0, "value").map(KnobValue::Float),
        3 => reader.field(table, 0, "value").map(KnobValue::String),
        _ => Err(Fault::newer(format_args!("the unknown value type {tag}"))),
    }
}

fn write_value(writer: &mut Writer, value: Option<&KnobValue>) -> Parsed<Union> {
    let (tag, slot) = match value {
        None => return Ok([Encoded::Absent; 2]),
        Some(KnobValue::Int(value)) => (1, value.write(writer)?),
        Some(KnobValue::Float(value)) => (2, value.write(writer)?),
        Some(KnobValue::String(value)) => (3, value.write(writer)?),
    };
    Ok([Encoded::Byte(tag), writer.table(&[slot])?])
}

fn read_constraint(reader: &mut Reader, tag: u8, at: usize) -> Parsed<KnobConstraint> {
    let table = &reader.table(at, 4)?;
    Ok(match tag {
        1 => KnobConstraint::Int {
            min: reader.field(table, 0, "min_value")?,
            max: reader.field(table, 1, "max_value")?,
            step: reader.optional(table, 2, "step")?.unwrap_or(1),
            valid_values: reader.field(table, 3, "valid_values")?,
        },
        2 => KnobConstraint::Float {
            min: reader.field(table, 0, "min_value")?,
            max: reader.field(table, 1, "max_value")?,
        },
        3 => KnobConstraint::String {
            max_length: reader.field(table, 0, "max_length")?,
            valid_values: reader.field(table, 1, "valid_values")?,
        },
        _ => return Err(Fault::newer(format_args!("the unknown constraint type {tag}"))),
    })
}

fn write_constraint(writer: &mut Writer, constraint: Option<&KnobConstraint>) -> Parsed<Union> {
    let (tag, slots) = match constraint {
        None => return Ok([Encoded::Absent; 2]),
        Some(KnobConstraint::Int { min, max, step, valid_values }) => {
            (1, vec![min.write(writer)?, max.write(writer)?, step.write(writer)?, valid_values.write(writer)?])
        }
        Some(KnobConstraint::Float { min, max }) => (2, vec![min.write(writer)?, max.write(writer)?]),
        Some(KnobConstraint::String { max_length, valid_values }) => {
            (3, vec![max_length.write(writer)?, valid_values.write(writer)?])
        }
    };
    Ok([Encoded::Byte(tag), writer.table(&slots)?])
}

impl Flat for Knob {
    fn read(reader: &mut Reader, at: usize) -> Parsed<Self> {
        let table = &reader.table(at, 7)?;
        let default_value = reader.union(table, 2, "default_value", read_value)?;
        Ok(Self {
            id: reader.field(table, 0, "knob_id")?,
            description: reader.field(table, 1, "description")?,
            default_value: default_value.ok_or_else(|| Fault::new("the knob has no default_value"))?,
            constraint: reader.union(table, 4, "constraint", read_constraint)?,
            deprecated: reader.field(table, 6, "deprecated")?,
        })
    }

    fn write(&self, writer: &mut Writer) -> Parsed<Encoded> {
        let slots = [
            &[self.id.write(writer)?, self.description.write(writer)?][..],
            &write_value(writer, Some(&self.default_value))?,
            &write_constraint(writer, self.constraint.as_ref())?,
            &[self.deprecated.write(writer)?],
        ];
        writer.table(&slots.concat())
    }
}

impl Flat for KnobSetting {
    fn read(reader: &mut Reader, at: usize) -> Parsed<Self> {
        let table = &reader.table(at, 3)?;
        Ok(Self { id: reader.field(table, 0, "knob_id")?, value: reader.union(table, 1, "value", read_value)? })
    }

    fn write(&self, writer: &mut Writer) -> Parsed<Encoded> {
        let id = self.id.write(writer)?;
        let [tag, value] = write_value(writer, self.value.as_ref())?;
        writer.table(&[id, tag, value])
    }
}

impl Flat for EngineConfig {
    fn read(reader: &mut Reader, at: usize) -> Parsed<Self> {
        let table = &reader.table(at, 2)?;
        Ok(Self { engine_id: reader.field(table, 0, "engine_id")?, knobs: reader.field(table, 1, "knobs")? })
    }

    fn write(&self, writer: &mut Writer) -> Parsed<Encoded> {
        let slots = [self.engine_id.write(writer)?, self.knobs.write(writer)?];
        writer.table(&slots)
    }
}
