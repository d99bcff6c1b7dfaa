//! The table through which a library offers its ops.

use std::cell::RefCell;
use std::ffi::{c_char, c_void};
use std::ptr::{from_ref, null};
use std::sync::OnceLock;

use oparg_core::OpArg;
use oparg_runtime::internal::{promising_workspace, take_untracked_faults};
use oparg_runtime::{Device, Op};
use oparg_tensor::{Error, ErrorKind, Result};

use crate::abi::{OpInfo, Shape, TABLE_VERSION, Table, Value};
use crate::executor::{self, Planned, destroy_executor, execute};
use crate::listing::lasting;
use crate::pointers::{items, text};
use crate::status::{Status, guard, last_error};
use crate::{communicators, declarations};

/// Makes a crate's `cdylib` a library of ops, which C can call and [`OpLibrary`](crate::OpLibrary) can load.
///
/// Give it the `static` ops. It defines the C functions `opargGetOpTable` and `CRATE_op_table`, so one binary can have
/// only one use of it.
///
/// ```
/// # use oparg_runtime::{Op, params};
/// static NOTHING: Op = Op::new("nothing", |_, _| Ok(())).params(params![input: Tensor]);
/// # use oparg_abi as oparg;
/// oparg::export_ops!(NOTHING);
/// ```
#[macro_export]
macro_rules! export_ops {
    ($($op:expr),+ $(,)?) => {
        // The first is for a loader. The second is for the linker, which may be given several such libraries.
        $crate::export_ops!(@entry "opargGetOpTable", $($op),+);
        $crate::export_ops!(@entry concat!(env!("CARGO_CRATE_NAME"), "_op_table"), $($op),+);
    };
    (@entry $symbol:expr, $($op:expr),+) => {
        const _: () = {
            #[unsafe(export_name = $symbol)]
            unsafe extern "C" fn entry(
                version: u32,
                error: *mut *const ::std::ffi::c_char,
            ) -> *const ::std::ffi::c_void {
                let ops = [$(&$op),+];
                // SAFETY: the entry point's contract is that of `op_table`.
                unsafe { $crate::internal::op_table(env!("CARGO_CRATE_NAME"), &ops, version, error) }
            }
        };
    };
}

static EXPORTED: OnceLock<(Table, Vec<&'static Op>)> = OnceLock::new();

/// The entry point of the library `name`.
///
/// # Safety
/// `error` is null or can be written.
pub unsafe fn op_table(name: &str, ops: &[&'static Op], version: u32, error: *mut *const c_char) -> *const c_void {
    let mut table = null::<c_void>();
    guard(|| {
        if ![TABLE_VERSION, declarations::VERSION, communicators::VERSION].contains(&version) {
            let reason =
                format!("`{name}` has version {TABLE_VERSION} of the op table, but version {version} was asked for");
            return Err(Error::new(ErrorKind::Unavailable, reason));
        }
        let (of_ops, _) = EXPORTED.get_or_init(|| (describe(name, ops), ops.into()));
        table = match version {
            TABLE_VERSION => from_ref(of_ops).cast(),
            declarations::VERSION => from_ref(&declarations::TABLE).cast(),
            _ => from_ref(&communicators::TABLE).cast(),
        };
        Ok(())
    });
    if table.is_null() && !error.is_null() {
        // SAFETY: the caller's promise.
        unsafe { error.write(last_error()) };
    }
    table
}

fn describe(name: &str, ops: &[&'static Op]) -> Table {
    let infos = ops.iter().map(|op| OpInfo::new(name, op)).collect::<Vec<_>>().leak();
    Table {
        version: TABLE_VERSION,
        name: lasting(name),
        op_count: infos.len(),
        ops: infos.as_ptr(),
        get_workspace_size,
        infer_outputs,
        execute,
        destroy_executor,
        check_faults,
        get_last_error: last_error,
    }
}

/// Opens a device without the lock that `Device::new` takes, or the search behind `auto`, on each call. The empty name
/// is the environment's device.
pub fn device_named(name: &str) -> Result<Device> {
    thread_local! {
        static KNOWN: RefCell<Vec<(String, Device)>> = const { RefCell::new(Vec::new()) };
    }
    let known = KNOWN.try_with(|known| known.borrow().iter().find(|known| known.0 == name).map(|known| known.1));
    if let Ok(Some(device)) = known {
        return Ok(device);
    }
    let device = if name.is_empty() { Device::from_env() } else { Device::new(name) }?;
    // The first use of a stream allocates, which phase two must not.
    // SAFETY: every device has the default stream.
    unsafe { device.wrap_stream_untracked(std::ptr::null_mut()) }?;
    _ = KNOWN.try_with(|known| known.borrow_mut().push((name.into(), device)));
    Ok(device)
}

/// # Safety
/// Each is null or a C string.
unsafe fn look_up(op: *const c_char, device: *const c_char) -> Result<(&'static Op, Device)> {
    // SAFETY: the caller's promise.
    let (name, device) = unsafe { (text(op, "op")?, text(device, "device")?) };
    Ok((exported_op(name)?, device_named(device)?))
}

pub(crate) fn exported_op(name: &str) -> Result<&'static Op> {
    let ops = EXPORTED.get().map_or(&[][..], |(_, ops)| ops);
    ops.iter().copied().find(|op| op.name() == name).ok_or_else(|| {
        let names: Vec<_> = ops.iter().map(|op| op.name()).collect();
        Error::invalid(format!("the library has no op {name:?}, only {}", names.join(", ")))
    })
}

fn refuse_handle(_: *const c_void, name: &str) -> Result<OpArg<'static>> {
    Err(Error::new(ErrorKind::WrongType, format!("`{name}` is a handle, which only liboparg can read")))
}

unsafe extern "C" fn get_workspace_size(
    device: *const c_char,
    op: *const c_char,
    values: *const Value,
    count: usize,
    workspace_size: *mut usize,
    executor: *mut *mut c_void,
) -> Status {
    // SAFETY: the caller keeps to `types.h`.
    guard(|| unsafe {
        Planned::deliver(workspace_size, executor.cast(), || {
            let (op, device) = look_up(op, device)?;
            executor::plan(op, device, items(values, count, "values")?, refuse_handle)
        })
    })
}

unsafe extern "C" fn infer_outputs(
    device: *const c_char,
    op: *const c_char,
    values: *const Value,
    count: usize,
    workspace_size: *mut usize,
    shapes: *mut Shape,
    shape_count: *mut usize,
) -> Status {
    // SAFETY: the caller keeps to `types.h`.
    guard(|| unsafe {
        let ((op, device), values) = (look_up(op, device)?, items(values, count, "values")?);
        let call = (op, device, values, refuse_handle as _);
        promising_workspace(|| executor::infer_outputs(call, workspace_size, shapes, shape_count))
    })
}

extern "C" fn check_faults() -> Status {
    guard(take_untracked_faults)
}
