use oparg_core::{FromArg, Group, ImplMode, Kind, MemoryFormat, OpArg};
use oparg_tensor::{Error, ErrorKind, Geometry, Result, TensorRef};

use crate::Op;

/// An op's arguments as its planner sees them: attributes by value, and stand-ins for the rest.
///
/// Read tensors as [`TensorRef`], lists as `Vec<TensorRef>`, scalar inputs as `ScalarRef`, and
/// anything optional as an `Option`. Errors name the argument.
pub struct PlanArgs<'a> {
    pub(super) op: &'static Op,
    pub(super) args: &'a [OpArg<'a>],
    pub(super) starts: [u32; 8],
}

/// The op being planned, and its arguments in one group.
pub fn planned_group<'a>(args: &PlanArgs<'a>, group: Group) -> (&'static Op, &'a [OpArg<'a>]) {
    (args.op, args.group(group))
}

impl<'a> PlanArgs<'a> {
    #[inline]
    pub(super) fn group(&self, group: Group) -> &'a [OpArg<'a>] {
        &self.args[self.starts[group as usize] as usize..self.starts[group as usize + 1] as usize]
    }

    #[inline]
    fn get<T: FromArg<'a>>(&self, group: Group, index: usize) -> Result<T> {
        let Some(arg) = self.group(group).get(index) else { return self.left_out(group, index) };
        arg.get().map_err(|error| self.placed(group, index, error))
    }

    #[inline(never)]
    fn left_out<T: FromArg<'a>>(&self, group: Group, index: usize) -> Result<T> {
        self.check_declared(group, index)?;
        OpArg::absent(Kind::Tensor).get().map_err(|_| self.missing(group, index))
    }

    #[cold]
    fn placed(&self, group: Group, index: usize, error: Error) -> Error {
        error.context(format_args!("{group} {index} ({})", self.op.label(group, index, None)))
    }

    /// Or an index that is off by one would read as absent, and silently take the default.
    fn check_declared(&self, group: Group, index: usize) -> Result<()> {
        match self.op.count(group) {
            count if index < count => Ok(()),
            count => Err(Error::invalid(format!("the planner reads {group} {index}, but the op names only {count}"))),
        }
    }

    #[cold]
    fn missing(&self, group: Group, index: usize) -> Error {
        Error::new(ErrorKind::WrongType, format!("{group} {index} ({}) is missing", self.op.label(group, index, None)))
    }

    /// The input at `index`.
    #[inline]
    pub fn input<T: FromArg<'a>>(&self, index: usize) -> Result<T> {
        self.get(Group::Input, index)
    }

    /// What the input at `index` is, for one that may be of several kinds. `None` if it is absent.
    #[inline]
    pub fn input_kind(&self, index: usize) -> Option<Kind> {
        self.group(Group::Input).get(index).filter(|arg| !arg.is_absent()).map(OpArg::kind)
    }

    /// The attribute at `index`.
    #[inline]
    pub fn attr<T: FromArg<'a>>(&self, index: usize) -> Result<T> {
        self.get(Group::Attr, index)
    }

    /// The geometry of the output tensor at `index`, if the caller gave one. It is for ops whose
    /// result depends on it, as a cast's does; to write to an output, ask the [`Planner`](crate::Planner).
    pub fn given_output(&self, index: usize) -> Result<Option<Geometry>> {
        Ok(self.get::<Option<TensorRef>>(Group::Output, index)?.map(|output| *output.geometry()))
    }

    /// As [`PlanArgs::given_output`], for a list. It is empty if the caller gave none.
    pub fn given_output_list(&self, index: usize) -> Result<Vec<Geometry>> {
        let list = self.get::<Option<Vec<TensorRef>>>(Group::Output, index)?;
        Ok(list.iter().flatten().map(|output| *output.geometry()).collect())
    }

    /// The mode in `op_option!`, or the default.
    pub fn impl_mode(&self) -> ImplMode {
        self.option()
    }

    pub(super) fn memory_format(&self) -> MemoryFormat {
        self.option()
    }

    fn option<T: FromArg<'a> + Default>(&self) -> T {
        self.group(Group::Option).iter().find_map(|arg| arg.get().ok()).unwrap_or_default()
    }
}
