//! Adding a kernel launch to a plan.

pub(crate) mod collective;
mod fields;
mod grid;
mod held;
mod library;
mod occupancy;
mod packer;
pub(super) mod postponed;
mod staging;
mod structs;
mod tensor_map;
mod variables;

use std::sync::Arc;

use oparg_core::internal::{Value, value};
use oparg_core::{Arguments, Group, Kind, OpArg, OpArgContext};
use oparg_tensor::{DataType, Error, ErrorKind, Result};
use smallvec::SmallVec;

use self::fields::{Entry, Probe, downcast};
pub use self::fields::{Fields, Variables, with_field};
pub use self::grid::Grid;
pub use self::occupancy::Occupancy;
use self::packer::Packer;
pub use self::tensor_map::TensorMap;
use super::outputs::shape_pairs;
use crate::compile::Function;
use crate::driver::{Launch, Team};
use crate::plan::Action;
use crate::plan::coordinated::Coordinated;
use crate::{Instance, Planner};

/// The arguments that become parameters, in the order written.
type Passed<'c> = SmallVec<[(Group, &'c OpArg<'c>); 12]>;

impl Planner {
    /// Adds a launch. The arguments become the kernel's parameters in the order written, and are
    /// checked against the compiled kernel: see `docs/kernels.md`. While kernels are still to be compiled, the check
    /// waits until the planner has returned. If it then fails, the planner runs again and gets the error here.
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

    fn launch_context(&mut self, mut instance: Instance, grid: Grid, context: &OpArgContext<'_>) -> Result<()> {
        let mut passed = Passed::new();
        self.clear_and_collect(context, &mut passed)?;
        if grid.is_empty() {
            return Ok(());
        }
        let (mut variables, mut probe) = (Vec::new(), Probe::default());
        if passed.iter().any(|(_, arg)| matches!(value(arg), Value::ForKernel(..))) {
            variables = variables::take(&mut passed);
            let structs = (0..).zip(&passed).filter_map(|(index, &(_, arg))| Some((index, downcast::<Fields>(arg)?)));
            probe = Probe::new(&mut instance, structs, &variables)?;
        }
        match self.function_now(&instance)? {
            Some(function) => self.add_launch(function, &grid, &passed, &variables, &probe),
            None => {
                let variables: Vec<Entry> = variables.into_iter().cloned().collect();
                self.postpone(Some(instance.clone()), &passed, move |plan, passed| {
                    plan.add_launch(plan.function(&instance)?, &grid, passed, &Vec::from_iter(&variables), &probe)
                });
                Ok(())
            }
        }
    }

    fn add_launch(
        &mut self,
        function: Arc<Function>,
        grid: &Grid,
        passed: &Passed<'_>,
        variables: &[&Entry],
        probe: &Probe,
    ) -> Result<()> {
        let in_kernel = |error: Error| error.context(format_args!("kernel `{}`", function.name));
        let (launch, team) = grid.check(&function, self.device).map_err(in_kernel)?;
        check_count(&function, passed.len()).map_err(in_kernel)?;

        let (mut fields, mut variable_rows) = probe.read(&function)?;
        let mut packer = Packer::new(self, function.bytes);
        for (index, (parameter, &(group, arg))) in function.parameters.iter().zip(passed).enumerate() {
            let packed = match downcast::<Fields>(arg) {
                Some(given) => packer.pack_struct(parameter, given, &mut fields),
                None => packer.pack(parameter, group, arg),
            };
            packed.map_err(|error| in_kernel(invalid_launch(format!("parameter {index} ({parameter}): {error}"))))?;
        }
        if team == Team::default() && variables.is_empty() {
            packer.finish(Action::Launch(launch, function));
            return Ok(());
        }
        let copies = packer.pack_variables(&function, variables, &mut variable_rows).map_err(in_kernel)?;
        // A variable that is read back but not set carries a value from one launch to the next.
        let is_set = |variable| copies.iter().any(|copy| copy.variable == variable && !copy.is_read_back);
        let keeps_state = copies.iter().any(|copy| !is_set(copy.variable));
        let offsets = function.parameters.iter().map(|parameter| parameter.offset).collect();
        // An early start could read a variable before it is set.
        let launch = Launch { early: false, ..launch };
        packer.finish(Action::Coordinated(Box::new(Coordinated { launch, function, team, offsets, copies })));
        if keeps_state {
            self.note_side_effects();
        }
        Ok(())
    }

    /// Adds the steps that zero what the arguments ask to have zeroed, and collects the other arguments.
    fn clear_and_collect<'c>(&mut self, context: &'c OpArgContext<'_>, passed: &mut Passed<'c>) -> Result<()> {
        for pair in shape_pairs(context.group(Group::OutShape)) {
            pair?.1.expect_dtype(&[DataType::I64])?;
        }
        for (group, arg) in context.iter() {
            match (group, value(arg)) {
                (Group::Memset, Value::TensorRef(tensor)) => self.zero(**tensor)?,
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
        Ok(())
    }
}

fn invalid_launch(message: String) -> Error {
    Error::new(ErrorKind::InvalidLaunch, message)
}

fn check_count(function: &Function, given: usize) -> Result<()> {
    let taken = function.parameters.len();
    let detail = match function.parameters.get(given) {
        _ if taken == given => return Ok(()),
        Some(parameter) => format!("parameter {given} ({parameter}) has no argument"),
        None => format!("there is no parameter {taken}"),
    };
    Err(invalid_launch(format!("it takes {taken} parameters, but was given {given}: {detail}")))
}
