//! Values by name, for the fields of a struct or a kernel's variables, and asking the compiler where those are.

use std::any::Any;
use std::fmt::Write;

use oparg_core::internal::{Keep, Lend, Space, Value, kind, value};
use oparg_core::{ArgValue, Group, Kind, OpArg};
use oparg_tensor::{Error, Result};

use super::held::Held;
use super::{TensorMap, invalid_launch};
use crate::Instance;
use crate::compile::Function;
use crate::compile::kernel::Code;
use crate::compile::scan::is_identifier;
use crate::compile::signature::Member;

/// A struct for a kernel, given field by field. Pass it in `op_attr!`, to a struct or to a pointer to one.
///
/// A name may be a path, such as `shape.rows` or `layers[2].bias`. A field takes what a parameter of its type would,
/// an array takes a list, and a nested struct takes `Fields`. Fields that are not given are zero.
#[derive(Clone, Debug, Default)]
pub struct Fields {
    pub(super) entries: Vec<Entry>,
}

/// Values for a kernel's `__constant__` and `__device__` variables. Pass it in `op_attr!`; it is not a parameter.
///
/// They are set before each launch. A tensor gives its address to a pointer, and its contents to any other variable;
/// as an output, it gets the variable's contents after the launch.
#[derive(Clone, Debug)]
pub struct Variables(pub Fields);

#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub path: String,
    pub group: Group,
    value: Held,
}

/// What an argument holds, if that is a `T` for a kernel.
#[inline]
pub(super) fn downcast<'a, T: Any>(arg: &OpArg<'a>) -> Option<&'a T> {
    if let Value::ForKernel(_, held) = *value(arg) { held.downcast_ref() } else { None }
}

/// Lets types be arguments of a launch, each in the groups that hold its kind.
macro_rules! kernel_arguments {
    ($($rust:ty: $kind:ident,)*) => {$(
        impl Lend for $rust {
            type Kind = kind::$kind;

            fn lend(&self) -> Value<'_> {
                Value::ForKernel(Kind::$kind, self)
            }
        }

        impl<'r: 'a, 'a> Keep<'r, 'a> for $rust {
            fn keep(&'r self, _: &Space<'a>) -> Value<'a> {
                self.lend()
            }
        }
    )*};
}

kernel_arguments! {
    Fields: Bytes,
    Variables: Bytes,
    TensorMap: Tensor,
}

impl Fields {
    /// With every field zero.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives a field what `op_input!` would pass: a tensor or a list that the kernel reads, or a scalar input.
    #[must_use]
    pub fn input(self, name: &str, value: impl ArgValue) -> Self {
        self.with(name, Group::Input, OpArg::new(&value))
    }

    /// Gives a field what `op_output!` would pass.
    #[must_use]
    pub fn output(self, name: &str, value: impl ArgValue) -> Self {
        self.with(name, Group::Output, OpArg::new(&value))
    }

    /// Gives a field what `op_workspace!` would pass.
    #[must_use]
    pub fn workspace(self, name: &str, value: impl ArgValue) -> Self {
        self.with(name, Group::Workspace, OpArg::new(&value))
    }

    /// Gives a field what `op_attr!` would pass: a number, a list of them, bytes, or the `Fields` of a nested struct.
    #[must_use]
    pub fn attr(self, name: &str, value: impl ArgValue) -> Self {
        self.with(name, Group::Attr, OpArg::new(&value))
    }

    fn with(mut self, name: &str, group: Group, arg: OpArg<'_>) -> Self {
        if let Some(nested) = downcast::<Self>(&arg) {
            let inside = |entry: &Entry| Entry { path: format!("{name}.{}", entry.path), ..entry.clone() };
            self.entries.extend(nested.entries.iter().map(inside));
            return self;
        }
        self.entries.push(Entry { path: name.into(), group, value: Held::new(&arg) });
        self
    }
}

/// Gives a field a value whose group is known only at run time.
pub fn with_field(fields: Fields, name: &str, group: Group, value: OpArg<'_>) -> Fields {
    fields.with(name, group, value)
}

impl Entry {
    pub(super) fn arg(&self) -> Result<OpArg<'_>> {
        self.value.arg()
    }

    /// A variable's name, and the rest of the path.
    pub(super) fn split_variable(&self) -> (&str, &str) {
        self.path.split_at(self.path.find(['.', '[']).unwrap_or(self.path.len()))
    }
}

/// Each array that a path indexes, with the index. The compiler is asked about those too, since it checks no bounds.
fn arrays_in(path: &str) -> impl Iterator<Item = (&str, Option<usize>)> {
    path.match_indices('[').map(|(at, _)| {
        let digits = path[at + 1..].split_once(']').map(|(digits, _)| digits);
        // C++ would read a number with a leading zero as octal.
        (&path[..at], digits.and_then(|text| text.parse().ok().filter(|index: &usize| index.to_string() == text)))
    })
}

/// Whether it is names joined by `.`, each with any indices. Nothing else may reach the source.
fn is_path(path: &str) -> bool {
    let is_step = |step: &str| {
        let mut parts = step.split('[');
        parts.next().is_some_and(is_identifier)
            && parts.all(|index| index.find(']') == Some(index.len().wrapping_sub(1)))
    };
    path.split('.').all(is_step) && arrays_in(path).all(|(_, index)| index.is_some())
}

/// Which tables of `oparg/signature.h` a launch has asked for.
#[derive(Default)]
pub(super) struct Probe {
    has_fields: bool,
    has_variables: bool,
}

/// The rows of one of those tables that are still to be read.
#[derive(Default)]
pub(super) struct Rows {
    rows: Vec<Member>,
    /// The number of the next one.
    pub next: usize,
}

impl Probe {
    /// Has the compiler describe the fields of these parameters, and these variables.
    pub(super) fn new<'f>(
        instance: &mut Instance,
        structs: impl Iterator<Item = (usize, &'f Fields)>,
        variables: &[&Entry],
    ) -> Result<Self> {
        let (mut fields, mut named) = (String::new(), String::new());
        let ask = |list: &mut String, macro_start: String, path: String, entry: &Entry| {
            if !is_path(&path) {
                let given = &entry.path;
                return Err(invalid_launch(format!("{given:?} is no name, or path such as `layers[2].bias`")));
            }
            for part in arrays_in(&path).map(|(array, _)| array).chain([&*path]) {
                let _ = write!(list, "{macro_start}, {part}) ");
            }
            Ok(())
        };
        for (number, given) in structs {
            for entry in &given.entries {
                ask(&mut fields, format!("OPARG_FIELD({number}"), format!("whole.{}", entry.path), entry)?;
            }
        }
        for entry in variables {
            let (name, rest) = entry.split_variable();
            let path = if name.split("::").all(is_identifier) { format!("whole{rest}") } else { String::new() };
            ask(&mut named, format!("OPARG_VARIABLE({name}"), path, entry)?;
        }
        let probe = Self { has_fields: !fields.is_empty(), has_variables: !named.is_empty() };
        if (probe.has_fields || probe.has_variables) && matches!(instance.kernel.code, Code::Ready(_)) {
            return Err(invalid_launch(format!("the ready binary `{instance}` has no names for fields or variables")));
        }
        if probe.has_fields {
            instance.variant.add_define("OPARG_FIELDS", &fields);
        }
        if probe.has_variables {
            instance.variant.add_define("OPARG_VARIABLES", &named);
        }
        Ok(probe)
    }

    /// The fields and the variables, as the compiler found them.
    #[inline]
    pub(super) fn read(&self, function: &Function) -> Result<(Rows, Rows)> {
        let read = |is_asked: bool, table| match is_asked {
            true => function.members(table).map(|rows| Rows { rows, next: 0 }),
            false => Ok(Rows::default()),
        };
        Ok((read(self.has_fields, "oparg_fields")?, read(self.has_variables, "oparg_variables")?))
    }
}

impl Rows {
    /// Where the next entry goes.
    pub(super) fn take(&mut self, entry: &Entry) -> Result<Member> {
        let mut take = || {
            self.next += 1;
            self.rows.get(self.next - 1).copied().ok_or_else(|| Error::invalid("the binary does not describe it"))
        };
        for (array, index) in arrays_in(&entry.path) {
            let length = take()?.outermost;
            if index >= Some(length) {
                return Err(Error::invalid(format!("`{array}` has {length} elements")));
            }
        }
        take()
    }
}
