//! The planner of every loaded op. It asks the library for the outputs and the workspace, and adds one step, which
//! runs the library's two phases. So a loaded op is cached, checked, recorded and kept alive like any other.

use std::collections::HashMap;
use std::ffi::{CString, c_void};
use std::ops::Range;
use std::ptr::{null, null_mut};

use oparg_core::{Group, ImplMode, Kind, OpArg, OpArgContext};
use oparg_runtime::internal::{is_same_view, planned_group, stand_in_address};
use oparg_runtime::{LibraryCall, Op, ParamKind, PlanArgs, Planner};
use oparg_tensor::internal::{VECTOR_ALIGNMENT, scalar_from_bits};
use oparg_tensor::{DataType, Error, Geometry, Result, Scalar, ScalarRef, TensorRef};
use smallvec::SmallVec;

use crate::abi::{IMPL_MODES, NO_DTYPE, Shape, TensorInfo, Value, ValueKind};
use crate::listing::{Slot, slots};
use crate::load::Loaded;
use crate::status::{Status, c_string};
use crate::values::dtype_of;

const INFER: Argument = Argument::Fixed(Value::of(ValueKind::INFER, 0));
const NONE: Argument = Argument::Fixed(Value::NONE);

/// How to make one value of a call. Tensors and scalars are by their places in [`Proxy`].
enum Argument {
    Fixed(Value),
    Ints(Vec<i64>),
    Floats(Vec<f64>),
    Bytes(ValueKind, Vec<u8>),
    Scalar(usize),
    Tensor(usize),
    Tensors(Range<usize>),
}

struct Proxy {
    library: Loaded,
    op: &'static Op,
    op_name: CString,
    device_name: CString,
    arguments: Vec<Argument>,
    /// Each with the group that says whether it is written. `None` is a hole.
    tensors: Vec<(Group, Option<TensorRef>)>,
    scalars: Vec<ScalarRef>,
}

pub(crate) fn plan(library: Loaded, args: &PlanArgs<'_>, plan: &mut Planner) -> Result<()> {
    let (op, _) = planned_group(args, Group::Input);
    let mut proxy = Proxy {
        library,
        op,
        op_name: c_string(op.name()),
        device_name: c_string(plan.device().name()),
        arguments: Vec::new(),
        tensors: Vec::new(),
        scalars: Vec::new(),
    };
    for slot in slots(op) {
        let argument = proxy.given(slot, args, plan)?;
        proxy.arguments.push(argument);
    }
    if args.impl_mode() != ImplMode::Default {
        let number = IMPL_MODES.iter().position(|&mode| mode == args.impl_mode()).unwrap_or(0);
        proxy.arguments.push(Argument::Fixed(Value::of(ValueKind::IMPL_MODE, number as u64)));
    }
    let (mut workspace_size, shapes) = proxy.infer(plan)?;
    if proxy.arguments.iter().any(Argument::is_inferred) {
        proxy.state_omitted(&shapes, plan)?;
        (workspace_size, _) = proxy.infer(plan)?;
    }
    // Whether it has any is known only to the library's own runtime.
    plan.note_side_effects();
    proxy.add_step(workspace_size, plan)
}

impl Argument {
    fn is_inferred(&self) -> bool {
        matches!(self, Self::Fixed(Value { kind: ValueKind::INFER, .. }))
    }

    fn attribute(kind: ParamKind, arg: &OpArg<'_>) -> Result<Self> {
        Ok(match kind {
            ParamKind::Int => {
                Self::Fixed(arg.get::<i64>().map(Value::number).or_else(|_| arg.get::<u64>().map(Value::number))?)
            }
            ParamKind::Float => Self::Fixed(Value::number(arg.get::<f64>()?)),
            ParamKind::Bool => Self::Fixed(Value::number(arg.get::<bool>()?)),
            ParamKind::Ints => Self::Ints(arg.get()?),
            ParamKind::Floats => Self::Floats(arg.get()?),
            ParamKind::Str => Self::Bytes(ValueKind::STRING, arg.get::<&str>()?.into()),
            ParamKind::Bytes => Self::Bytes(ValueKind::BYTES, arg.get::<&[u8]>()?.into()),
            _ => Self::Fixed(Value::dtype(arg.get::<DataType>()? as i32)),
        })
    }
}

/// The tensors of an argument that is a tensor or a list.
fn tensors_of(arg: &OpArg<'_>) -> Result<Vec<Option<TensorRef>>> {
    if arg.kind() == Kind::Tensor { Ok(vec![arg.get()?]) } else { arg.get() }
}

/// States an output that has these geometries' dims and dtypes.
fn state(plan: &mut Planner, index: usize, is_list: bool, like: &[Geometry]) -> Result<Vec<TensorRef>> {
    match like {
        [only] if !is_list => Ok(vec![plan.output(index, only.dims(), only.dtype())?]),
        _ => plan.output_list(index, like.iter().map(|like| (like.dims(), like.dtype()))),
    }
}

impl Proxy {
    fn add(&mut self, group: Group, is_list: bool, tensors: Vec<impl Into<Option<TensorRef>>>) -> Argument {
        let start = self.tensors.len();
        self.tensors.extend(tensors.into_iter().map(|tensor| (group, tensor.into())));
        if is_list { Argument::Tensors(start..self.tensors.len()) } else { Argument::Tensor(start) }
    }

    /// What the call gives for one slot. It states the outputs among that.
    fn given(&mut self, slot: Slot, args: &PlanArgs<'_>, plan: &mut Planner) -> Result<Argument> {
        let param = slot.param;
        let arg = match planned_group(args, param.group()).1.get(param.index()) {
            None if param.group() == Group::Output => return Ok(INFER),
            Some(arg) if !arg.is_absent() => arg,
            _ => return Ok(NONE),
        };
        if slot.is_shape {
            return Ok(self.add(Group::Output, false, vec![plan.output_shape(param.index())?]));
        }
        if param.group() == Group::Attr {
            return Argument::attribute(param.kind(), arg);
        }
        if arg.kind() == Kind::Scalar {
            self.scalars.push(arg.get()?);
            return Ok(Argument::Scalar(self.scalars.len() - 1));
        }
        let (is_list, tensors) = (arg.kind() == Kind::TensorList, tensors_of(arg)?);
        let Some(index) = slot.output(self.op) else { return Ok(self.add(Group::Input, is_list, tensors)) };
        let is_present =
            |group, index: usize| planned_group(args, group).1.get(index).is_some_and(|arg| !arg.is_absent());
        let with = param.__condition().map(|position| self.op.parameters()[position].index());
        if with.is_some_and(|with| !is_present(Group::Input, with)) && !is_present(Group::Output, index) {
            return Ok(self.add(Group::Input, is_list, tensors));
        }
        let tensors: Vec<TensorRef> = if is_list { arg.get()? } else { tensors.into_iter().flatten().collect() };
        let written = if planned_group(args, Group::Output).1.get(index).is_some_and(OpArg::is_absent) {
            tensors.iter().map(|tensor| plan.temporary(tensor.dtype(), tensor.dims())).collect()
        } else {
            state(plan, index, is_list, &tensors.iter().map(|tensor| *tensor.geometry()).collect::<Vec<_>>())
        }?;
        // The library takes an updated tensor once, so a caller who wants the result elsewhere needs a copy first.
        for (&from, &to) in tensors.iter().zip(&written) {
            if !is_same_view(plan, &from, &to) {
                plan.copy(from, to)?;
            }
        }
        Ok(self.add(Group::Output, is_list, written))
    }

    fn state_omitted(&mut self, shapes: &[Shape], plan: &mut Planner) -> Result<()> {
        for (position, Slot { param, is_shape }) in slots(self.op).enumerate() {
            if !self.arguments[position].is_inferred() {
                continue;
            }
            let geometry = |shape: &Shape| {
                Geometry::contiguous(dtype_of(shape.dtype)?, bytemuck::cast_slice(&shape.dims[..shape.rank]))
            };
            let own = shapes.iter().filter(|shape| shape.output as usize == param.index());
            let (own, is_list) = (own.map(geometry).collect::<Result<Vec<_>>>()?, param.kind() == ParamKind::Tensors);
            self.arguments[position] = match own[..] {
                [] if param.is_optional() => NONE,
                [] if !is_list => continue,
                _ if is_shape => self.add(Group::Output, false, vec![plan.output_shape(param.index())?]),
                _ => self.add(Group::Output, is_list, state(plan, param.index(), is_list, &own)?),
            };
        }
        Ok(())
    }

    /// Lends the values of a call with these addresses and scalars.
    fn with_values<R>(
        &self,
        address: impl Fn(usize) -> Result<*mut c_void>,
        scalar: impl Fn(usize) -> Result<Scalar>,
        work: impl FnOnce(&[Value]) -> Result<R>,
    ) -> Result<R> {
        let mut infos = SmallVec::<[TensorInfo; 16]>::new();
        for (index, (_, tensor)) in self.tensors.iter().enumerate() {
            let hole = TensorInfo { data: address(index)?, dtype: NO_DTYPE, rank: 0, dims: null(), strides: null() };
            infos.push(tensor.as_ref().map_or(hole, |tensor| TensorInfo::new(hole.data, tensor)));
        }
        let value = |argument: &Argument| {
            Ok(match argument {
                Argument::Fixed(value) => *value,
                Argument::Ints(list) => Value::at(ValueKind::INTS, list.as_ptr(), list.len()),
                Argument::Floats(list) => Value::at(ValueKind::FLOATS, list.as_ptr(), list.len()),
                Argument::Bytes(kind, bytes) => Value::at(*kind, bytes.as_ptr(), bytes.len()),
                Argument::Scalar(index) => Value::number(scalar(*index)?),
                Argument::Tensor(index) => Value::at(ValueKind::TENSOR, &raw const infos[*index], 0),
                Argument::Tensors(range) => Value::at(ValueKind::TENSORS, infos[range.start..].as_ptr(), range.len()),
            })
        };
        work(&self.arguments.iter().map(value).collect::<Result<SmallVec<[_; 16]>>>()?)
    }

    /// Made-up addresses with the alignments and overlaps of every real call, so that the library's key is the same.
    fn addresses(&self, plan: &Planner) -> Vec<usize> {
        let mut addresses = Vec::new();
        let mut of_views = HashMap::new();
        let mut next = VECTOR_ALIGNMENT;
        for (_, tensor) in &self.tensors {
            let offset = tensor.map_or(0, |tensor| tensor.alignment() % VECTOR_ALIGNMENT);
            addresses.push(tensor.as_ref().map_or(next, |tensor| {
                let view = (stand_in_address(plan, tensor), tensor.dtype(), tensor.dims(), tensor.strides());
                *of_views.entry(view).or_insert(next + offset)
            }));
            let bytes = tensor.map_or(0, |tensor| tensor.dtype().bytes(tensor.span()));
            next = (next + (offset + bytes).next_multiple_of(VECTOR_ALIGNMENT)).min(1 << 63);
        }
        addresses
    }

    /// The workspace size, and the shapes of the outputs that are left out.
    fn infer(&self, plan: &Planner) -> Result<(usize, Vec<Shape>)> {
        let addresses = self.addresses(plan);
        let address = |index: usize| Ok(std::ptr::without_provenance_mut(addresses[index]));
        let scalar = |index: usize| Ok(scalar_from_bits(self.scalars[index].dtype(), 0));
        self.with_values(address, scalar, |values| {
            let (mut size, mut shapes) = (0, vec![Shape::default(); self.arguments.len()]);
            loop {
                let (device, op, mut count) = (self.device_name.as_ptr(), self.op_name.as_ptr(), shapes.len());
                let (infer, room) = (self.library.table.infer_outputs, shapes.as_mut_ptr());
                // SAFETY: every pointer is valid, but for the tensors' memory, which planning does not touch.
                self.check(unsafe { infer(device, op, values.as_ptr(), values.len(), &mut size, room, &mut count) })?;
                let had_room = count <= shapes.len();
                shapes.resize(count, Shape::default());
                if had_room {
                    return Ok((size, shapes));
                }
            }
        })
    }

    fn add_step(self, workspace_size: usize, plan: &mut Planner) -> Result<()> {
        let workspace = (workspace_size != 0).then(|| plan.temporary(DataType::U8, &[workspace_size])).transpose()?;
        let (tensors, scalars, mut context) = (self.tensors.clone(), self.scalars.clone(), OpArgContext::default());
        tensors.iter().try_for_each(|(group, tensor)| context.push(*group, OpArg::new(tensor)))?;
        scalars.iter().try_for_each(|scalar| context.push(Group::Input, OpArg::new(scalar)))?;
        context.push(Group::Workspace, OpArg::new(&workspace))?;
        // SAFETY: the library checks the call as this runtime would, writes only its outputs and workspace, and only
        // launches. It has a runtime of its own, so this one is not entered again.
        unsafe { plan.library_call(self.library.name, &context, move |call| self.run(call, workspace_size)) }
    }

    fn run(&self, call: &LibraryCall<'_>, workspace_size: usize) -> Result<()> {
        let (table, first_scalar) = (self.library.table, self.tensors.len());
        let workspace = call.address(first_scalar + self.scalars.len())?;
        let (device, op) = (self.device_name.as_ptr(), self.op_name.as_ptr());
        let (mut size, mut executor) = (0, null_mut());
        self.with_values(
            |index| call.address(index),
            |index| call.scalar(first_scalar + index),
            // SAFETY: the step's memory and stream are valid, and the executor is destroyed once.
            |values| unsafe {
                self.check((table.get_workspace_size)(
                    device,
                    op,
                    values.as_ptr(),
                    values.len(),
                    &mut size,
                    &mut executor,
                ))?;
                let executed = self.check((table.execute)(workspace, workspace_size, executor, call.stream()));
                (table.destroy_executor)(executor);
                executed
            },
        )
    }

    /// Drops the op's name from the library's message, since this runtime adds it again.
    fn check(&self, status: Status) -> Result<()> {
        self.library.check(status).map_err(|error| {
            let message = error.to_string();
            Error::new(error.kind(), message.strip_prefix(&format!("{}: ", self.op.name())).unwrap_or(&message))
        })
    }
}
