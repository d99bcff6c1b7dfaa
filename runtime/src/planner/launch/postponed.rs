//! Steps that wait for cold kernels, so that a plan's kernels compile side by side.
//!
//! A launch is checked and packed against its compiled kernel. So from the first kernel that is not loaded, each step is
//! only written down. When the op's planner has returned, the kernels are built and the steps are added in their order.
//! If anything fails, the call is planned again with [`ColdKernels::InTurn`], so that the planner gets the error at
//! the launch that caused it, and can try another way.

use std::sync::Arc;

use oparg_core::{Group, OpArg};
use oparg_tensor::Result;

use super::Passed;
use super::held::Held;
use crate::compile::Function;
use crate::planner::builders::{Builders, Failure};
use crate::{Instance, Planner};

/// What a planning run does about a kernel that is not loaded.
pub(crate) enum ColdKernels {
    /// It builds each where it meets it. Those listed have just failed, and are not tried again.
    InTurn(Vec<Failure>),
    /// It postpones the step. It becomes `InTurn` once it has postponed any, ready for a second run.
    SideBySide,
    /// It leaves out the steps, and lists their kernels. The plan must never run.
    Listed(Vec<Instance>),
}

type AddStep = dyn FnOnce(&mut Planner, &Passed<'_>) -> Result<()> + Send + Sync;

pub(in crate::planner) struct Postponed {
    kernel: Option<Instance>,
    arguments: Vec<(Group, Held)>,
    scope: Option<u32>,
    add: Box<AddStep>,
}

impl Planner {
    /// Whether the next step must wait, since an earlier one does.
    #[inline]
    pub(super) fn is_postponing(&self) -> bool {
        !self.postponed.is_empty()
    }

    /// The kernel, unless its launch is to be postponed.
    #[inline]
    pub(super) fn function_now(&self, instance: &Instance) -> Result<Option<Arc<Function>>> {
        match self.cold_kernels {
            ColdKernels::InTurn(_) => self.function(instance).map(Some),
            _ if self.is_postponing() => Ok(None),
            _ => Ok(self.device.0.compiler.loaded(instance)),
        }
    }

    /// The kernel, which it builds if it must.
    pub(super) fn function(&self, instance: &Instance) -> Result<Arc<Function>> {
        let compiler = &self.device.0.compiler;
        if let ColdKernels::InTurn(failures) = &self.cold_kernels
            && let Some(failure) = failures.iter().find(|own| compiler.probe(&own.instance) == compiler.probe(instance))
        {
            return Err(failure.error.clone());
        }
        compiler.function(instance, self.device.0)
    }

    /// Has `add` called with these arguments once `kernel` is built.
    #[cold]
    pub(super) fn postpone(
        &mut self,
        kernel: Option<Instance>,
        arguments: &[(Group, &OpArg<'_>)],
        add: impl FnOnce(&mut Planner, &Passed<'_>) -> Result<()> + Send + Sync + 'static,
    ) {
        let arguments = arguments.iter().map(|&(group, arg)| (group, Held::new(arg))).collect();
        self.postponed.push(Postponed { kernel, arguments, scope: self.scope, add: Box::new(add) });
        self.has_postponed = true;
    }

    /// Deals with the postponed steps, after the outermost op's planner has given `outcome`.
    #[cold]
    pub(in crate::planner) fn add_postponed(&mut self, outcome: Result<()>) -> Result<()> {
        let postponed = std::mem::take(&mut self.postponed);
        let kernels = postponed.iter().filter_map(|step| step.kernel.as_ref());
        let cold = kernels.filter(|kernel| self.device.0.compiler.loaded(kernel).is_none());
        if let ColdKernels::Listed(list) = &mut self.cold_kernels {
            list.extend(cold.cloned());
            return outcome;
        }
        self.cold_kernels = ColdKernels::InTurn(Vec::new());
        outcome?;
        let mut builders = Builders::default();
        cold.for_each(|kernel| builders.add(self.device, kernel));
        self.cold_kernels = ColdKernels::InTurn(builders.finish());
        for Postponed { arguments, scope, add, .. } in postponed {
            let lent = arguments.iter().map(|(_, held)| held.arg()).collect::<Result<Vec<_>>>()?;
            self.scope = scope;
            add(self, &arguments.iter().map(|&(group, _)| group).zip(&lent).collect())?;
        }
        Ok(())
    }
}
