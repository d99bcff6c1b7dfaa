//! Adding a library call to a plan.

use oparg_core::internal::{Value, value};
use oparg_core::{Arguments, Kind, OpArgContext};
use oparg_tensor::{Error, Result};

use super::Passed;
use super::packer::{Packer, constant};
use crate::Planner;
use crate::compile::MAX_PARAMETER_BYTES;
use crate::plan::Action;
use crate::plan::library::{Callback, Library, LibraryCall, parameter};

impl Planner {
    /// Adds a step that runs `callback` on each execution, with the device current. Its arguments are
    /// tensors, scalars and numbers. `name` is for messages.
    ///
    /// # Safety
    /// As for [`Planner::launch`]. On a GPU the callback must only queue work on the given stream,
    /// in a way that can be captured: a recording calls it once and replays that work. It must not
    /// call oparg.
    pub unsafe fn library_call<'a>(
        &mut self,
        name: &'static str,
        arguments: impl Arguments<'a>,
        callback: impl Fn(&LibraryCall<'_>) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        let add = |planner: &mut Self, context: &OpArgContext<'_>| {
            let (mut passed, callback) = (Passed::new(), Box::new(callback));
            planner.clear_and_collect(context, &mut passed)?;
            if !planner.is_postponing() {
                return planner.add_library_call(name, &passed, callback);
            }
            planner.postpone(None, &passed, move |planner, passed| planner.add_library_call(name, passed, callback));
            Ok(())
        };
        let added = arguments.with_context(|context| self.atomically(|planner| add(planner, context)));
        added.map_err(|error| error.context(format_args!("library call `{name}`")))
    }

    fn add_library_call(&mut self, name: &'static str, passed: &Passed<'_>, callback: Box<Callback>) -> Result<()> {
        if 8 * passed.len() > MAX_PARAMETER_BYTES {
            let (count, limit) = (passed.len(), MAX_PARAMETER_BYTES / 8);
            return Err(Error::invalid(format!("it has {count} arguments, over the limit of {limit}")));
        }
        let (mut packer, mut dtypes) = (Packer::new(self, 8 * passed.len()), Vec::new());
        for (index, &(group, arg)) in passed.iter().enumerate() {
            let refuse =
                || Error::invalid(format!("argument {index} is of the kind {}, not a tensor or a number", arg.kind()));
            let dtype = match *value(arg) {
                _ if arg.kind() == Kind::Tensor => None,
                Value::ScalarRef(scalar) => Some(scalar.dtype()),
                other => Some(constant(other).ok_or_else(refuse)?.dtype()),
            };
            packer.pack(&parameter(index, dtype), group, arg)?;
            dtypes.push(dtype);
        }
        packer.finish(Action::Library(Box::new(Library { name, dtypes, callback })));
        Ok(())
    }
}
