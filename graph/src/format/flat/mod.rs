//! hipDNN's FlatBuffers, in the layout of `schema/graph.fbs`.

mod reader;
mod value;
mod writer;

pub(crate) use self::reader::Reader;
pub(crate) use self::value::Flat;
pub(crate) use self::writer::{Encoded, Writer};
use super::names::{self, VALUE_TYPES};
use super::{Fault, Parsed, Within};
use crate::limits::MAX_NODES;
use crate::{Graph, GraphAttributes, Node, Operation, TensorAttributes, TensorValue};

/// Marks a `SerializedGraphAndPlan`. A bare graph has no identifier.
const CONTAINER_IDENTIFIER: &[u8] = b"HDGP";

pub(super) fn read(bytes: &[u8]) -> Parsed<Graph> {
    if bytes.get(4..8) != Some(CONTAINER_IDENTIFIER) {
        return Reader::run(bytes, Graph::read);
    }
    // The plan is an engine's own, so only the graph is read.
    Reader::run(bytes, |reader, at| {
        let blob = reader.table(at, 1)?.slot(0).ok_or_else(|| Fault::new("the container holds no graph"))?;
        reader.bytes(blob).and_then(|graph| Reader::run(graph, Graph::read)).at_key("graph_blob")
    })
}

pub(super) fn write(graph: &Graph) -> Parsed<Vec<u8>> {
    Writer::run(|writer| graph.write(writer))
}

impl Flat for Graph {
    fn read(reader: &mut Reader, at: usize) -> Parsed<Self> {
        let table = &reader.table(at, 9)?;
        Ok(Self {
            attributes: GraphAttributes {
                name: reader.field(table, 0, "name")?,
                compute_dtype: reader.field(table, 1, "compute_data_type")?,
                intermediate_dtype: reader.field(table, 2, "intermediate_data_type")?,
                io_dtype: reader.field(table, 3, "io_data_type")?,
            },
            tensors: reader.field(table, 4, "tensors")?,
            nodes: reader.field(table, 5, "nodes")?,
            preferred_engine_id: reader.field(table, 6, "preferred_engine_id")?,
            is_override_shape_enabled: reader.field(table, 7, "is_override_shape_enabled")?,
            min_required_engine_api_version: reader.field(table, 8, "min_required_engine_api_version")?,
        })
    }

    fn write(&self, writer: &mut Writer) -> Parsed<Encoded> {
        let slots = [
            self.attributes.name.write(writer)?,
            self.attributes.compute_dtype.write(writer).at_key("compute_data_type")?,
            self.attributes.intermediate_dtype.write(writer).at_key("intermediate_data_type")?,
            self.attributes.io_dtype.write(writer).at_key("io_data_type")?,
            self.tensors.write(writer).at_key("tensors")?,
            self.nodes.write(writer).at_key("nodes")?,
            self.preferred_engine_id.write(writer)?,
            self.is_override_shape_enabled.write(writer)?,
            self.min_required_engine_api_version.write(writer)?,
        ];
        writer.table(&slots)
    }
}

impl Flat for TensorAttributes {
    fn read(reader: &mut Reader, at: usize) -> Parsed<Self> {
        let table = &reader.table(at, 12)?;
        Ok(Self {
            uid: reader.field(table, 0, "uid")?,
            name: reader.field(table, 1, "name")?,
            dtype: reader.field(table, 2, "data_type")?,
            strides: reader.field(table, 3, "strides")?,
            dims: reader.field(table, 4, "dims")?,
            is_virtual: reader.field(table, 5, "virtual")?,
            value: reader.union(table, 6, "value", read_value)?,
            is_runtime_pass_by_value: reader.field(table, 8, "is_runtime_pass_by_value")?,
            ragged_offset: reader.field(table, 9, "ragged_offset_tensor_uid")?,
            ragged_offset_multiplier: reader.optional(table, 11, "ragged_offset_multiplier")?.unwrap_or(1),
            alignment: reader.optional(table, 10, "alignment")?.unwrap_or(Self::DEFAULT_ALIGNMENT),
        })
    }

    fn write(&self, writer: &mut Writer) -> Parsed<Encoded> {
        let slots = [
            self.uid.write(writer)?,
            self.name.write(writer)?,
            self.dtype.write(writer).at_key("data_type")?,
            self.strides.write(writer)?,
            self.dims.write(writer)?,
            self.is_virtual.write(writer)?,
            self.value.map_or(Encoded::Absent, |value| Encoded::Byte(names::value_type(value) as u8 + 1)),
            self.value.map_or(Ok(Encoded::Absent), |value| write_value(writer, value))?,
            self.is_runtime_pass_by_value.write(writer)?,
            self.ragged_offset.write(writer)?,
            self.alignment.write(writer)?,
            Some(self.ragged_offset_multiplier).filter(|&by| by != 1).write(writer)?,
        ];
        writer.table(&slots)
    }
}

fn read_value(reader: &mut Reader, tag: u8, at: usize) -> Parsed<TensorValue> {
    let unknown = || Fault::newer(format_args!("the unknown value type {tag}"));
    let (zero, _) = VALUE_TYPES.get(usize::from(tag) - 1).ok_or_else(unknown)?;
    let at = reader.follow(at)?;
    match zero {
        TensorValue::F32(_) => Flat::read(reader, at).map(TensorValue::F32),
        TensorValue::F16(_) => Flat::read(reader, at).map(TensorValue::F16),
        TensorValue::BF16(_) => Flat::read(reader, at).map(TensorValue::BF16),
        TensorValue::Byte(_) => Flat::read(reader, at).map(TensorValue::Byte),
        TensorValue::I32(_) => Flat::read(reader, at).map(TensorValue::I32),
        TensorValue::F64(_) => Flat::read(reader, at).map(TensorValue::F64),
        TensorValue::I64(_) => Flat::read(reader, at).map(TensorValue::I64),
        TensorValue::Bool(_) => Flat::read(reader, at).map(TensorValue::Bool),
    }
}

fn write_value(writer: &mut Writer, value: TensorValue) -> Parsed<Encoded> {
    let scalar = match value {
        TensorValue::F32(value) | TensorValue::F16(value) | TensorValue::BF16(value) => value.write(writer),
        TensorValue::Byte(value) => value.write(writer),
        TensorValue::I32(value) => value.write(writer),
        TensorValue::F64(value) => value.write(writer),
        TensorValue::I64(value) => value.write(writer),
        TensorValue::Bool(value) => value.write(writer),
    }?;
    Ok(writer.boxed(scalar))
}

impl Flat for Node {
    const MAX_COUNT: usize = MAX_NODES;

    fn read(reader: &mut Reader, at: usize) -> Parsed<Self> {
        let table = &reader.table(at, 4)?;
        let operation = reader.union(table, 2, "attributes", read_operation)?;
        Ok(Self {
            name: reader.field(table, 0, "name")?,
            compute_dtype: reader.field(table, 1, "compute_data_type")?,
            operation: operation.ok_or_else(|| Fault::new("the node has no type"))?,
        })
    }

    fn write(&self, writer: &mut Writer) -> Parsed<Encoded> {
        let fields = self.operation.fields().map(|(field, value)| value.store_flat(writer).at_key(field.key));
        let fields = fields.collect::<Parsed<Vec<_>>>()?;
        let slots = [
            self.name.write(writer)?,
            self.compute_dtype.write(writer).at_key("compute_data_type")?,
            Encoded::Byte(self.operation.description().tag),
            writer.table(&fields)?,
        ];
        writer.table(&slots)
    }
}

fn read_operation(reader: &mut Reader, tag: u8, at: usize) -> Parsed<Operation> {
    let mut operation = names::operation_by_tag(tag)?;
    reader.reserve(size_of_val(operation.rules()))?;
    let known = operation.description().fields.len();
    let newer = operation.description().newer;
    let table = reader.table(at, known + newer.len())?;
    if let Some((key, _)) = newer.iter().zip(known..).find(|&(_, slot)| table.slot(slot).is_some()) {
        return Err(Fault::newer("this tensor")).at_key(key);
    }
    for (slot, (field, value)) in operation.fields_mut().enumerate() {
        table.slot(slot).map_or(Ok(()), |at| value.load_flat(reader, at)).at_key(field.key)?;
    }
    Ok(operation)
}
