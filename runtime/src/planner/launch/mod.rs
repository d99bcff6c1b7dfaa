//! Adding a kernel launch to a plan.

use oparg_core::internal::{Value, value};
use oparg_core::{Arguments, Group, Kind, OpArg, OpArgContext};
use oparg_tensor::{DataType, Error, ErrorKind, Result};
use smallvec::SmallVec;

use super::outputs::shape_pairs;
use super::parameters::Packer;
use super::{Grid, Planner};
use crate::Instance;
use crate::plan::Action;

/// The arguments that become parameters, in the order written.
pub(super) type Passed<'c> = SmallVec<[(Group, &'c OpArg<'c>); 12]>;

impl Planner {
    /// Adds a launch. The arguments become the kernel's parameters in the order written, and are
    /// checked against the compiled kernel: see `docs/kernels.md`.
    ///
    /// # Safety
    /// For every call with this key and any contents of its tensors, the kernel must stay inside the
    /// views that it is given, write only to outputs and workspace, and have no data race. That holds
    /// for temporaries too, even once a step has written them: a caller may share a workspace between streams.
    #[inline]
    pub unsafe fn launch<'a>(
        &mut self,
        kernel: impl Into<Instance>,
        grid: Grid,
        arguments: impl Arguments<'a>,
    ) -> Result<()> {
        arguments.with_context(|context| self.atomically(|plan| plan.launch_context(kernel.into(), grid, context)))
    }

    fn launch_context(&mut self, instance: Instance, grid: Grid, context: &OpArgContext<'_>) -> Result<()> {
        let passed = self.clear_and_collect(context)?;
        if grid.is_empty() {
            return Ok(());
        }
        let function = self.device.0.compiler.function(&instance, self.device.0)?;
        let in_kernel = |error: Error| error.context(format_args!("kernel `{}`", function.name));
        let launch = grid.check(&function, self.device.info()).map_err(in_kernel)?;

        let (taken, given) = (function.parameters.len(), passed.len());
        if taken != given {
            let detail = match function.parameters.get(given) {
                Some(parameter) => format!("parameter {given} ({parameter}) has no argument"),
                None => format!("there is no parameter {taken}"),
            };
            return Err(in_kernel(Error::new(
                ErrorKind::InvalidLaunch,
                format!("it takes {taken} parameters, but was given {given}: {detail}"),
            )));
        }
        let mut packer = Packer::new(self, function.bytes);
        for (index, (parameter, &(group, arg))) in function.parameters.iter().zip(&passed).enumerate() {
            packer.pack(parameter, group, arg).map_err(|error| {
                in_kernel(Error::new(ErrorKind::InvalidLaunch, format!("parameter {index} ({parameter}): {error}")))
            })?;
        }
        packer.finish(Action::Launch(launch, function));
        Ok(())
    }

    /// Adds the steps that zero what the arguments ask to have zeroed, and returns the other arguments.
    pub(super) fn clear_and_collect<'c>(&mut self, context: &'c OpArgContext<'_>) -> Result<Passed<'c>> {
        for pair in shape_pairs(context.group(Group::OutShape)) {
            pair?.1.expect_dtype(&[DataType::I64])?;
        }
        let mut passed = Passed::new();
        for (group, arg) in context.iter() {
            match (group, *value(arg)) {
                (Group::Memset, Value::TensorRef(tensor)) => self.zero(*tensor)?,
                (Group::Memset, Value::TensorRefs(list)) | (_, Value::ZeroedRefs(list)) => {
                    list.iter().flatten().try_for_each(|tensor| self.zero(*tensor))?
                }
                (Group::Memset, Value::Absent(_))
                | (_, Value::Absent(Kind::MemsetWorkspace))
                | (Group::OutShape, Value::Number(..)) => {}
                (_, Value::Tensor(_) | Value::Tensors(_) | Value::ZeroedTensors(_)) => {
                    return Err(Error::new(
                        ErrorKind::WrongType,
                        "a planner may pass only stand-ins, not real tensors",
                    ));
                }
                _ => passed.push((group, arg)),
            }
        }
        Ok(passed)
    }
}
