//! The one kernel behind every elementwise op.

use oparg_core::{Arguments, Group, Kind, OpArg, OpArgContext};
use oparg_runtime::{Kernel, Planner};
use oparg_tensor::{DataType, Error, MAX_RANK, Result, TensorRef};
use smallvec::SmallVec;

pub(crate) const HEADERS: &[(&str, &str)] =
    &[("formulas.h", include_str!("formulas.h")), ("activations.h", include_str!("activations.h"))];

static KERNEL: Kernel = Kernel::hip("elementwise", include_str!("elementwise.hip")).headers(HEADERS).launch_early();

/// How the kernel reaches an operand. The numbers are those in `elementwise.hip`.
#[derive(Clone, Copy)]
enum Role {
    Input,
    /// An input with one value for each row.
    Broadcast,
    Scalar,
    /// The index along an axis.
    Axis,
    Output,
    /// An output whose elements each stand for several positions.
    Shared,
}

/// With more operands than this, a thread has enough loads in flight from one item.
const FEW_OPERANDS: usize = 8;
const MAX_HELD_ELEMENTS: usize = 96;

fn operand(role: Role, dtype: DataType) -> u32 {
    (role as u32) << 8 | dtype as u32
}

/// Adds a launch that runs `code` for each element of the outputs.
///
/// `code` is C++ statements on one line, such as `y[0] = x[0] + x[2] * x[1];`. The array `x` holds
/// the inputs, tensors and scalars alike, and `y` the outputs. Both have the type `T`, which is
/// `compute`. Each attribute is an axis, and adds the element's index along it to the end of `x`.
///
/// Tensors may have any dtypes and strides, and are broadcast to the dims of the largest output. An
/// element of a smaller output is written at the first position that it is broadcast to.
///
/// # Safety
/// `code` must touch no memory but its own variables, `x` and `y`. An output may overlap an input
/// only as the very same view, and only if it is not broadcast.
#[inline]
pub unsafe fn elementwise<'a>(
    plan: &mut Planner,
    code: &str,
    compute: DataType,
    arguments: impl Arguments<'a>,
) -> Result<()> {
    // SAFETY: the caller's promise.
    arguments.with_context(|context| unsafe { launch(plan, code, compute, context) })
}

unsafe fn launch(plan: &mut Planner, code: &str, compute: DataType, context: &OpArgContext<'_>) -> Result<()> {
    let (inputs, axes) = (context.group(Group::Input), context.group(Group::Attr));
    let outputs = context.group(Group::Output).len();
    if inputs.len() + axes.len() + outputs != context.len() {
        return Err(Error::invalid("an elementwise launch takes only inputs, axes and outputs"));
    }
    let mut lead: TensorRef = context.get(Group::Output, 0)?;
    let mut views = SmallVec::<[TensorRef; 4]>::from_slice(&[lead]);
    for index in 1..outputs {
        views.push(context.get(Group::Output, index)?);
        lead = std::cmp::max_by_key(views[index], lead, |view| (view.len(), view.rank()));
    }
    let is_shared: SmallVec<[bool; 8]> = views.iter().map(|view| view.len() != lead.len()).collect();
    for view in views.iter_mut().filter(|_| outputs > 1) {
        *view = view.broadcast_to(lead.dims())?;
    }
    for input in inputs.iter().filter(|input| input.kind() != Kind::Scalar) {
        views.push(input.get::<TensorRef>()?.broadcast_to(lead.dims())?);
    }
    if let Some(packed) = views.iter().find(|view| view.dtype().bits() < 8) {
        return Err(Error::invalid(format!("{packed} is {}, but elements must be whole bytes", packed.dtype())));
    }
    let tensors = views.len();
    for axis in axes {
        views.push(counting_along(plan, &lead, lead.axis(axis.get()?)?)?);
    }
    // The first view decides the order of the walk.
    let walked = is_shared.iter().position(|shared| !shared).unwrap_or(0);
    views.swap(0, walked);
    TensorRef::coalesce(&mut views)?;
    views.swap(0, walked);

    let (last, len, width) = (views[0].rank() - 1, views[0].len(), vector_width(&views[..tensors]));
    let rank = if last < 4 { last + 1 } else { MAX_RANK };
    let padded = |view: &TensorRef| [&[0; MAX_RANK][last + 1..rank], view.strides()].concat();
    let steps: Vec<_> = views[tensors..].iter().map(padded).collect();
    let (written, mut read) = (&views[..outputs], views[outputs..].iter());
    let (mut operands, mut launched) = (SmallVec::<[u32; 8]>::new(), OpArgContext::default());
    for input in inputs {
        let view = if input.kind() == Kind::Scalar { None } else { read.next() };
        operands.push(match view {
            Some(view) if width > 1 && view.strides()[last] == 0 => operand(Role::Broadcast, view.dtype()),
            Some(view) => operand(Role::Input, view.dtype()),
            None => operand(Role::Scalar, compute),
        });
        launched.push(Group::Input, view.map_or(*input, OpArg::new))?;
    }
    for steps in &steps {
        operands.push(operand(Role::Axis, compute));
        launched.push(Group::Attr, OpArg::new(&steps[..]))?;
    }
    for (view, shared) in written.iter().zip(is_shared) {
        operands.push(operand(if shared { Role::Shared } else { Role::Output }, view.dtype()));
        launched.push(Group::Output, OpArg::new(view))?;
    }

    // Without vectors, a GPU thread takes several elements, to keep enough loads in flight.
    let items = if width == 1 && plan.device().info().warp_size > 1 && tensors <= FEW_OPERANDS { 4 } else { 1 };
    let kernel = KERNEL
        .instantiate((compute, width, items, rank, plan.index_type(&views), &operands[..]))
        .define("ELEMENT_CODE", code);
    // SAFETY: all views have equal dims and are aligned for `width`; the caller vouches for `code`.
    unsafe { plan.launch(kernel, plan.grid_for(len.div_ceil(width * items)), &launched) }
}

/// A view like `like` whose offsets are the indices along `axis`. No step uses it, so it takes no memory.
#[cold]
fn counting_along(plan: &mut Planner, like: &TensorRef, axis: usize) -> Result<TensorRef> {
    let mut dims = vec![1; like.rank()];
    dims[axis] = like.dims()[axis];
    plan.temporary(DataType::U8, &dims)?.broadcast_to(like.dims())
}

/// The most elements that a thread can move at once: 16 bytes of the narrowest dtype, if all allow it.
fn vector_width(views: &[TensorRef]) -> usize {
    let sizes = views.iter().map(|view| view.dtype().bytes(1));
    let width = sizes
        .map(|size| 32 / size)
        .min()
        .unwrap_or(1)
        .min(views.iter().map(|view| 16 / view.dtype().bytes(1)).max().unwrap_or(1));
    // Every operand's vector is held in registers at once.
    let width = width.min(1 << (MAX_HELD_ELEMENTS / views.len()).max(1).ilog2());
    let fits = |view: &TensorRef| match *view.strides() {
        [.., 0] => true,
        // A single row may end in part of a vector.
        [stride] => stride == 1 && view.alignment() >= view.dtype().bytes(width).min(16),
        _ => view.is_vectorizable(width),
    };
    if views.iter().all(fits) { width } else { 1 }
}

/// The dims that all of `tensors` broadcast to, by NumPy's rule.
pub(crate) fn broadcast_dims(tensors: &[TensorRef]) -> Result<SmallVec<[usize; MAX_RANK]>> {
    let rank = tensors.iter().map(|tensor| tensor.rank()).max().unwrap_or(0);
    let mut dims = SmallVec::from_elem(1, rank);
    for tensor in tensors {
        for (dim, &own) in dims.iter_mut().rev().zip(tensor.dims().iter().rev()).filter(|(_, own)| **own != 1) {
            if *dim != 1 && *dim != own {
                let all: Vec<_> = tensors.iter().map(|tensor| format!("{tensor} {:?}", tensor.dims())).collect();
                return Err(Error::invalid(format!(
                    "dims must be equal or 1, counted from the end, to broadcast: {}",
                    all.join(", ")
                )));
            }
            *dim = own;
        }
    }
    Ok(dims)
}
