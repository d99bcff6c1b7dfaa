//! The two phases, as liboparg and an op table both offer them.

use std::cell::RefCell;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::null_mut;

use oparg_core::MemoryFormat;
use oparg_runtime::internal::outline;
use oparg_runtime::{Device, Executor, Op, Repeatable, Stream, Workspace};
use oparg_tensor::{DataType, Error, Geometry, MAX_RANK, Result};

use crate::abi::{Shape, Value};
use crate::batching::with_stream;
use crate::handle::{Handle, Held};
use crate::pointers::{null, out};
use crate::status::{Status, guard};
use crate::values::{Call, Resolved};

/// How many destroyed executors a thread keeps the memory of.
const MAX_SPARE: usize = 1024;

type Memory = Box<MaybeUninit<Handle<Planned>>>;

thread_local! {
    static SPARE: RefCell<Vec<Memory>> = const { RefCell::new(Vec::new()) };
}

/// What an `opargExecutor` holds.
pub struct Planned {
    /// The op; `None` for a graph.
    pub op: Option<&'static Op>,
    device: Device,
    form: Form,
}

enum Form {
    Plain(Executor),
    Repeatable(Box<Repeatable>),
    /// Making it repeatable failed.
    Lost,
}

impl Held for Planned {
    const NAME: &'static str = "opargExecutor";

    #[inline]
    fn take_memory() -> Memory {
        SPARE.try_with(|spare| spare.borrow_mut().pop()).ok().flatten().unwrap_or_else(Box::new_uninit)
    }

    #[inline]
    fn return_memory(memory: Memory) {
        _ = SPARE.try_with(|spare| {
            let mut spare = spare.borrow_mut();
            if spare.len() < MAX_SPARE {
                spare.push(memory);
            }
        });
    }
}

impl Planned {
    /// Runs phase one, and gives C its two results.
    ///
    /// # Safety
    /// Both pointers are null or can be written.
    #[inline]
    pub unsafe fn deliver(
        workspace_size: *mut usize,
        executor: *mut *mut Handle<Self>,
        phase_one: impl FnOnce() -> Result<(Option<&'static Op>, Device, Executor)>,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        let (handle, size) =
            unsafe { (out(executor, null_mut(), "executor")?, out(workspace_size, 0, "workspaceSize")?) };
        let (op, device, executor) = phase_one()?;
        *size = executor.workspace_size();
        *handle = Handle::create(Self { op, device, form: Form::Plain(executor) });
        Ok(())
    }

    /// Makes it repeatable, unless it is. A failure leaves it fit only to be destroyed.
    pub fn make_repeatable(&mut self) -> Result<()> {
        self.form = match std::mem::replace(&mut self.form, Form::Lost) {
            Form::Plain(executor) => Form::Repeatable(Box::new(executor.into_repeatable()?)),
            Form::Lost => return Err(lost()),
            repeatable @ Form::Repeatable(_) => repeatable,
        };
        Ok(())
    }

    /// Itself, if it was made repeatable.
    #[inline]
    pub fn repeatable(&mut self) -> Result<&mut Repeatable> {
        match &mut self.form {
            Form::Repeatable(repeatable) => Ok(repeatable),
            Form::Plain(_) => Err(Error::invalid("the executor is not repeatable: call opargMakeRepeatable first")),
            Form::Lost => Err(lost()),
        }
    }

    /// Phase two.
    ///
    /// # Safety
    /// As for [`execute`].
    #[inline]
    pub unsafe fn execute(&mut self, workspace: *mut c_void, given: usize, stream: *mut c_void) -> Result<()> {
        let needed = match &self.form {
            Form::Plain(executor) => executor.workspace_size(),
            Form::Repeatable(repeatable) => repeatable.workspace_size(),
            Form::Lost => 0,
        };
        // SAFETY: the caller's promise.
        let workspace = unsafe { self.workspace(workspace, given.min(needed)) }?;
        let execute = |stream: &Stream| match &mut self.form {
            Form::Plain(executor) => executor.execute(&workspace, stream),
            Form::Repeatable(repeatable) => repeatable.execute(&workspace, stream),
            Form::Lost => Err(lost()),
        };
        // SAFETY: the caller's promise.
        unsafe { with_stream(self.device, stream, execute) }
    }

    /// # Safety
    /// The bytes are as `Device::wrap_untracked` needs.
    #[inline]
    unsafe fn workspace(&self, start: *mut c_void, bytes: usize) -> Result<Workspace> {
        if bytes == 0 {
            return Ok(Workspace::default());
        }
        if start.is_null() {
            return Err(null("workspace"));
        }
        let geometry = Geometry::contiguous(DataType::U8, &[bytes])?;
        // SAFETY: the caller's promise.
        Workspace::from_tensor(&unsafe { self.device.wrap_untracked(start.expose_provenance() as u64, geometry) }?)
    }
}

#[cold]
fn lost() -> Error {
    Error::invalid("the executor could not be made repeatable, and can now only be destroyed")
}

/// Phase one, in the form that [`Planned::deliver`] takes.
///
/// # Safety
/// Every value is what `types.h` says of its kind, and `resolve` can be given those that are handles.
#[inline]
pub unsafe fn plan(
    op: &'static Op,
    device: Device,
    values: &[Value],
    resolve: Resolved,
) -> Result<(Option<&'static Op>, Device, Executor)> {
    let call = Call { op, device, values, resolve, only_shapes: false, memory_format: MemoryFormat::default() };
    // SAFETY: the caller's promise.
    Ok((Some(op), device, unsafe { call.with_context(|context| op.get_workspace_size(&device, context)) }?))
}

/// Plans without looking at scalar values, and writes the workspace size and the shapes of the outputs that are left
/// out. `count` goes in as the room in `shapes`, and comes out as how many there are.
///
/// # Safety
/// As for [`plan`]. The pointers are null or can be read and written.
pub unsafe fn infer_outputs(
    call: (&'static Op, Device, &[Value], Resolved),
    workspace_size: *mut usize,
    shapes: *mut Shape,
    count: *mut usize,
) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe { infer_geometries(call, MemoryFormat::default(), workspace_size, shapes, count, |shape, _| shape) }
}

/// As [`infer_outputs`], where `describe` makes what is written of each output from its shape and its strides.
///
/// # Safety
/// As for [`infer_outputs`].
pub unsafe fn infer_geometries<T>(
    (op, device, values, resolve): (&'static Op, Device, &[Value], Resolved),
    memory_format: MemoryFormat,
    workspace_size: *mut usize,
    shapes: *mut T,
    count: *mut usize,
    describe: fn(Shape, [i64; MAX_RANK]) -> T,
) -> Result<()> {
    let call = Call { op, device, values, resolve, only_shapes: true, memory_format };
    // SAFETY: the caller's promise.
    unsafe {
        let count = count.as_mut().ok_or_else(|| null("shapeCount"))?;
        let (room, size) = (std::mem::take(count), out(workspace_size, 0, "workspaceSize")?);
        let executor = call.with_context(|context| outline(op, device, context))?;
        let outputs = executor.omitted_outputs();
        for (index, output) in outputs.iter().enumerate().take(room) {
            out(shapes.wrapping_add(index), describe(shape_of(output), padded(output.1.strides())), "shapes")?;
        }
        (*size, *count) = (executor.workspace_size(), outputs.len());
    }
    Ok(())
}

fn padded(sizes: &[usize]) -> [i64; MAX_RANK] {
    std::array::from_fn(|axis| sizes.get(axis).map_or(0, |&size| size as i64))
}

fn shape_of(&(index, geometry): &(usize, Geometry)) -> Shape {
    Shape { output: index as i32, dtype: geometry.dtype() as i32, rank: geometry.rank(), dims: padded(geometry.dims()) }
}

/// Phase two.
///
/// # Safety
/// `executor` is as [`Handle::get_mut`] needs. The stream is one of its device. The workspace, and the memory of the
/// tensors, is that device's and stays valid until the work is done.
pub unsafe extern "C" fn execute(
    workspace: *mut c_void,
    workspace_size: usize,
    executor: *mut c_void,
    stream: *mut c_void,
) -> Status {
    // SAFETY: the caller's promise.
    guard(|| unsafe {
        Handle::<Planned>::get_mut(executor.cast(), "executor")?.execute(workspace, workspace_size, stream)
    })
}

/// Destroys an executor. Work that it queued goes on.
///
/// # Safety
/// As for [`Handle::destroy`].
pub unsafe extern "C" fn destroy_executor(executor: *mut c_void) -> Status {
    // SAFETY: the caller's promise.
    guard(|| unsafe { Handle::<Planned>::destroy(executor.cast(), "executor") })
}
