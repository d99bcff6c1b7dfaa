//! Ops by name: the built-in ones, and those of loaded libraries.

use std::collections::BTreeMap;
use std::ffi::{OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::ptr::null;
use std::sync::{LazyLock, PoisonError, RwLock, RwLockReadGuard};

use oparg::{Device, Error, MAX_RANK, MemoryFormat, Op, OpLibrary, Result, ops};
use oparg_abi::internal::{
    Handle, OpInfo, Planned, Shape, Status, Value, c_text, guard, infer_geometries, infer_outputs, items, out, plan,
    text,
};

use crate::arguments::resolve;
use crate::device::OpargDevice;
use crate::executor::OpargExecutor;

type OpargMemoryFormat = i32;
type OpargOpInfo = OpInfo;
type OpargShape = Shape;
type OpargValue = Value;

#[repr(C)]
struct OpargStridedShape {
    shape: Shape,
    strides: [i64; MAX_RANK],
}

/// By their numbers in C.
const MEMORY_FORMATS: [MemoryFormat; 2] = [MemoryFormat::Contiguous, MemoryFormat::Preserve];

/// The library of the built-in ops.
const BUILT_IN: &str = "oparg";

pub(crate) struct Registered {
    library: &'static str,
    pub op: &'static Op,
    info: OpInfo,
}

#[derive(Default)]
pub(crate) struct Registry {
    listed: Vec<&'static Registered>,
    pub by_name: BTreeMap<String, &'static Registered>,
}

fn names(library: &str, op: &Op) -> [String; 2] {
    [op.name().into(), format!("{library}.{}", op.name())]
}

impl Registry {
    fn add(&mut self, library: &'static str, ops: &[&'static Op]) {
        for &op in ops {
            let entry = &*Box::leak(Box::new(Registered { library, op, info: OpInfo::new(library, op) }));
            self.listed.push(entry);
            self.by_name.extend(names(library, op).map(|name| (name, entry)));
        }
    }

    /// Whether it succeeds never depends on which ops are built in, since a later release has more.
    fn load(&mut self, library: OpLibrary) -> Result<()> {
        let (own, ops) = (library.name(), library.ops());
        if self.listed.iter().any(|known| ops.first().is_some_and(|&op| std::ptr::eq(known.op, op))) {
            return Ok(());
        }
        for name in ops.iter().flat_map(|op| names(own, op)) {
            let is_reserved = name.split_once('.').is_some_and(|(library, _)| library == BUILT_IN);
            let loaded = self.by_name.get(&name).map(|known| known.library).filter(|&library| library != BUILT_IN);
            if let Some(owner) = is_reserved.then_some(BUILT_IN).or(loaded) {
                return Err(Error::invalid(format!("`{own}` has an op {name:?}, but that name belongs to `{owner}`")));
            }
        }
        self.add(own, ops);
        Ok(())
    }
}

static REGISTRY: LazyLock<RwLock<Registry>> = LazyLock::new(|| {
    let mut registry = Registry::default();
    registry.add(BUILT_IN, ops::ALL);
    RwLock::new(registry)
});

pub(crate) fn registry() -> RwLockReadGuard<'static, Registry> {
    REGISTRY.read().unwrap_or_else(PoisonError::into_inner)
}

fn find(name: &str) -> Result<&'static Registered> {
    let found = registry().by_name.get(name).copied();
    found.ok_or_else(|| Error::invalid(format!("there is no op {name:?}: opargGetOp lists those that there are")))
}

/// Registers the ops of a library made with `export_ops!`, for calls by name and for the custom-op nodes of graphs
/// that are created later. It stays loaded. Each op is named both "OP" and "LIBRARY.OP". It takes the short name from
/// any built-in op, which keeps "oparg.OP". If another loaded library has one of the names, none is registered.
#[unsafe(no_mangle)]
unsafe extern "C" fn opargLoadLibrary(path: *const c_char) -> Status {
    guard(|| {
        // SAFETY: the header's rules, and the caller trusts the file.
        let library = unsafe { OpLibrary::load(OsStr::from_bytes(c_text(path, "path")?.to_bytes())) }?;
        REGISTRY.write().unwrap_or_else(PoisonError::into_inner).load(library)
    })
}

/// How many ops are registered.
#[unsafe(no_mangle)]
unsafe extern "C" fn opargGetOpCount(count: *mut usize) -> Status {
    // SAFETY: the header's rules.
    guard(|| unsafe { out(count, registry().listed.len(), "count") }.map(drop))
}

/// The op at `index`, with its parameters.
#[unsafe(no_mangle)]
unsafe extern "C" fn opargGetOp(index: usize, info: *mut *const OpargOpInfo) -> Status {
    guard(|| {
        // SAFETY: the header's rules.
        let (info, listed) = (unsafe { out(info, null(), "info") }?, &registry().listed);
        let refuse = || Error::invalid(format!("`index` must be under {}, but is {index}", listed.len()));
        *info = &listed.get(index).ok_or_else(refuse)?.info;
        Ok(())
    })
}

/// The op of this name, such as "layer_norm", "oparg.layer_norm" or "my_ops.axpy".
#[unsafe(no_mangle)]
unsafe extern "C" fn opargFindOp(op: *const c_char, info: *mut *const OpargOpInfo) -> Status {
    // SAFETY: the header's rules.
    guard(|| unsafe {
        let info = out(info, null(), "info")?;
        *info = &find(text(op, "op")?)?.info;
        Ok(())
    })
}

/// # Safety
/// The header's rules.
unsafe fn look_up(op: *const c_char, device: *const OpargDevice) -> Result<(&'static Op, Device)> {
    // SAFETY: the caller's promise.
    unsafe { Ok((find(text(op, "op")?)?.op, Handle::get(device, "device")?.device)) }
}

/// Phase one of any registered op, with a value for each of its parameters. Phase two is opargExecute.
#[unsafe(no_mangle)]
unsafe extern "C" fn opargGetWorkspaceSize(
    device: *const OpargDevice,
    op: *const c_char,
    values: *const OpargValue,
    count: usize,
    workspace_size: *mut usize,
    executor: *mut *mut OpargExecutor,
) -> Status {
    // SAFETY: the header's rules.
    guard(|| unsafe {
        Planned::deliver(workspace_size, executor, || {
            let (op, device) = look_up(op, device)?;
            plan(op, device, items(values, count, "values")?, resolve)
        })
    })
}

/// The shapes of the outputs that are given as opargInferValue(), with lists flattened, and the workspace size. An
/// opargTensorInfo may have NULL data here. `*shapeCount` goes in as the room in `shapes`, and comes out as how many
/// there are, which may be more.
#[unsafe(no_mangle)]
unsafe extern "C" fn opargInferOutputs(
    device: *const OpargDevice,
    op: *const c_char,
    values: *const OpargValue,
    count: usize,
    workspace_size: *mut usize,
    shapes: *mut OpargShape,
    shape_count: *mut usize,
) -> Status {
    // SAFETY: the header's rules.
    guard(|| unsafe {
        let ((op, device), values) = (look_up(op, device)?, items(values, count, "values")?);
        infer_outputs((op, device, values, resolve), workspace_size, shapes, shape_count)
    })
}

/// As opargInferOutputs, with the strides that `format` gives each output. The workspace size is for those strides.
#[unsafe(no_mangle)]
unsafe extern "C" fn opargInferStridedOutputs(
    device: *const OpargDevice,
    op: *const c_char,
    values: *const OpargValue,
    count: usize,
    format: OpargMemoryFormat,
    workspace_size: *mut usize,
    shapes: *mut OpargStridedShape,
    shape_count: *mut usize,
) -> Status {
    // SAFETY: the header's rules.
    guard(|| unsafe {
        let ((op, device), values) = (look_up(op, device)?, items(values, count, "values")?);
        let known = MEMORY_FORMATS.get(format as usize);
        let format = known.ok_or_else(|| Error::invalid(format!("{format} is no memory format")))?;
        let describe = |shape, strides| OpargStridedShape { shape, strides };
        infer_geometries((op, device, values, resolve), *format, workspace_size, shapes, shape_count, describe)
    })
}
