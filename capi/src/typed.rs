//! The two functions of each built-in op. `generated.rs` lists them.

use std::ffi::{CStr, c_char, c_void};

use oparg::{Error, ErrorKind, Op, Result};
use oparg_abi::internal::{Handle, Planned, Status, Value, ValueKind, guard, plan};

use crate::arguments::{device_of, resolve};
use crate::executor::OpargExecutor;

const DEFAULT_INT: i64 = i64::MIN;
const DEFAULT_FLOAT: f64 = -1.2345e308;

/// An argument as C passes it.
pub(crate) trait Argument {
    /// # Safety
    /// The header's rules.
    unsafe fn value(self) -> Value;
}

macro_rules! arguments {
    ($($name:ident($c_type:ty) = |$given:ident| $value:expr;)*) => {$(
        #[repr(transparent)]
        #[allow(dead_code, reason = "which of them are used depends on the ops")]
        pub(crate) struct $name($c_type);

        impl Argument for $name {
            #[inline]
            unsafe fn value(self) -> Value {
                let $given = self.0;
                $value
            }
        }
    )*};
}

arguments! {
    Any(*const c_void) = |handle| if handle.is_null() { Value::NONE } else { Value::at(ValueKind::HANDLE, handle, 0) };
    Int(i64) = |int| Value::number(int);
    IntOrDefault(i64) = |int| if int == DEFAULT_INT { Value::NONE } else { Value::number(int) };
    Float(f64) = |float| Value::number(float);
    FloatOrDefault(f64) = |float| if float == DEFAULT_FLOAT { Value::NONE } else { Value::number(float) };
    Bool(u8) = |byte| Value::number(byte != 0);
    DataType(i32) = |dtype| Value::dtype(dtype);
    Str(*const c_char) = |text| match text.is_null() {
        true => Value::NONE,
        // SAFETY: the caller's promise.
        false => Value::at(ValueKind::STRING, text, unsafe { CStr::from_ptr(text) }.count_bytes()),
    };
    Plain(Value) = |value| value;
}

/// # Safety
/// The header's rules.
pub(crate) unsafe fn phase_one(
    op: &'static Op,
    values: &[Value],
    workspace_size: *mut usize,
    executor: *mut *mut OpargExecutor,
) -> Status {
    let handles = values.iter().filter(|value| value.kind == ValueKind::HANDLE).map(Value::pointer);
    // SAFETY: the caller's promise.
    guard(|| unsafe { Planned::deliver(workspace_size, executor, || plan(op, device_of(handles)?, values, resolve)) })
}

/// # Safety
/// The header's rules.
pub(crate) unsafe fn phase_two(
    op: &Op,
    workspace: *mut c_void,
    workspace_size: usize,
    executor: *mut OpargExecutor,
    stream: *mut c_void,
) -> Status {
    // SAFETY: the caller's promise.
    guard(|| unsafe {
        let planned = Handle::get_mut(executor, "executor")?;
        if !planned.op.is_some_and(|own| std::ptr::eq(own, op)) {
            return refuse_other(op, planned);
        }
        planned.execute(workspace, workspace_size, stream)
    })
}

#[cold]
fn refuse_other(op: &Op, planned: &Planned) -> Result<()> {
    let other = planned.op.map_or("a graph".into(), |other| format!("`{}`", other.name()));
    Err(Error::new(ErrorKind::WrongType, format!("{}: the executor was planned for {other}", op.name())))
}

macro_rules! typed_ops {
    ($($op:ident $phase_two:ident $phase_one:ident($($name:ident: $argument:ident),*);)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $phase_one(
            $($name: $crate::typed::$argument,)*
            workspace_size: *mut usize,
            executor: *mut *mut $crate::executor::OpargExecutor,
        ) -> oparg_abi::internal::Status {
            // SAFETY: the header's rules.
            unsafe {
                let values = [$($crate::typed::Argument::value($name)),*];
                $crate::typed::phase_one(&oparg::ops::$op, &values, workspace_size, executor)
            }
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $phase_two(
            workspace: *mut std::ffi::c_void,
            workspace_size: usize,
            executor: *mut $crate::executor::OpargExecutor,
            stream: *mut std::ffi::c_void,
        ) -> oparg_abi::internal::Status {
            // SAFETY: the header's rules.
            unsafe { $crate::typed::phase_two(&oparg::ops::$op, workspace, workspace_size, executor, stream) }
        }
    )*};
}

pub(crate) use typed_ops;
