//! The one kernel behind every elementwise op.

use oparg_core::{Arguments, Group, Kind, OpArg, OpArgContext};
use oparg_runtime::{Kernel, Planner};
use oparg_tensor::{DataType, Error, MAX_RANK, Result, TensorRef};
use smallvec::SmallVec;

pub(crate) const HEADERS: &[(&str, &str)] =
    &[("formulas.h", include_str!("formulas.h")), ("activations.h", include_str!("activations.h"))];
const OWN_HEADERS: &[(&str, &str)] =
    &[HEADERS[0], HEADERS[1], ("functions.h", include_str!("functions.h")), ("role.h", ROLE_HEADER)];

static KERNEL: Kernel = Kernel::hip("elementwise", include_str!("elementwise.hip")).headers(OWN_HEADERS).launch_early();

super::shared_enum! {
    ROLE_HEADER =
    /// How the kernel reaches an operand. Those that it reads come first.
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
}

/// With more operands than this, a thread has enough loads in flight from one item.
const FEW_OPERANDS: usize = 8;
const MAX_HELD_ELEMENTS: usize = 96;

fn operand(role: Role, dtype: DataType) -> u32 {
    role as u32 * 256 + dtype as u32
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
    arguments.with_context(|context| {
        let [inputs, axes, outputs] = [Group::Input, Group::Attr, Group::Output].map(|group| context.group(group));
        if inputs.len() + axes.len() + outputs.len() != context.len() {
            return Err(Error::invalid("an elementwise launch takes only inputs, axes and outputs"));
        }
        let mut walk = Walk::default();
        for index in 0..outputs.len().max(1) {
            walk.views.push(context.get(Group::Output, index)?);
        }
        walk.complete(plan, inputs, axes)?;
        // SAFETY: the caller's promise.
        unsafe { launch(plan, code, compute, inputs, &walk) }
    })
}

/// [`elementwise`] for a built-in op's code, which must be arithmetic on `x` and `y` alone.
pub(crate) fn launch_code<'a>(
    plan: &mut Planner,
    code: &str,
    compute: DataType,
    inputs: impl Iterator<Item = OpArg<'a>>,
    outputs: &'a [TensorRef],
) -> Result<()> {
    let mut given = SmallVec::<[OpArg<'a>; 8]>::new();
    inputs.for_each(|input| given.push(input));
    let mut walk = Walk::default();
    walk.views.extend_from_slice(outputs);
    walk.complete(plan, &given, &[])?;
    // SAFETY: `code` is made of this crate's constants, which are plain arithmetic.
    unsafe { launch(plan, code, compute, &given, &walk) }
}

/// # Safety
/// As for [`elementwise`].
unsafe fn launch(plan: &mut Planner, code: &str, compute: DataType, given: &[OpArg<'_>], walk: &Walk) -> Result<()> {
    let width = vector_width(walk.tensors());
    let last = walk.views[0].rank() - 1;
    // High ranks are rare, so they share one kernel.
    let rank = if last < 4 { last + 1 } else { MAX_RANK };
    let padded_strides = |view: &TensorRef| [&[0; MAX_RANK][last + 1..rank], view.strides()].concat();
    let axis_steps: Vec<_> = walk.views[walk.tensor_count..].iter().map(padded_strides).collect();
    let (outputs, inputs) = walk.tensors().split_at(walk.is_shared.len());

    let mut operands = SmallVec::<[u32; 8]>::new();
    let mut arguments = OpArgContext::default();
    let mut inputs = inputs.iter();
    for &given in given {
        let view = if given.kind() == Kind::Scalar { None } else { inputs.next() };
        operands.push(match view {
            Some(view) if width > 1 && view.strides()[last] == 0 => operand(Role::Broadcast, view.dtype()),
            Some(view) => operand(Role::Input, view.dtype()),
            None => operand(Role::Scalar, compute),
        });
        arguments.push(Group::Input, view.map_or(given, OpArg::new))?;
    }
    for steps in &axis_steps {
        operands.push(operand(Role::Axis, compute));
        arguments.push(Group::Attr, OpArg::new(&steps[..]))?;
    }
    for (view, &is_shared) in outputs.iter().zip(&walk.is_shared) {
        operands.push(operand(if is_shared { Role::Shared } else { Role::Output }, view.dtype()));
        arguments.push(Group::Output, OpArg::new(view))?;
    }

    // Without vectors, a GPU thread takes several elements, to keep enough loads in flight.
    let is_gpu = plan.device().info().warp_size > 1;
    let items = if width == 1 && is_gpu && walk.tensor_count <= FEW_OPERANDS { 4 } else { 1 };
    let kernel = KERNEL.instantiate((compute, width, items, rank, plan.index_type(&walk.views), &operands[..]));
    let grid = plan.grid_for(walk.views[0].len().div_ceil(width * items));
    // SAFETY: all views have equal dims and are aligned for `width`; the caller vouches for `code`.
    unsafe { plan.launch(kernel.define("ELEMENT_CODE", code), grid, &arguments) }
}

/// The operands of a launch as views of equal dims, at the lowest rank that pairs up the same elements.
#[derive(Default)]
struct Walk {
    /// The outputs, then the input tensors, and then one view for each axis.
    views: SmallVec<[TensorRef; 4]>,
    tensor_count: usize,
    /// For each output, whether it is smaller than the largest.
    is_shared: SmallVec<[bool; 8]>,
}

impl Walk {
    /// It starts with the outputs alone, of which there is at least one.
    fn complete(&mut self, plan: &mut Planner, inputs: &[OpArg<'_>], axes: &[OpArg<'_>]) -> Result<()> {
        let Self { views, tensor_count, is_shared } = self;
        let output_count = views.len();
        let size = |index: usize| (views[index].len(), views[index].rank());
        let largest =
            (1..output_count).fold(0, |largest, index| if size(index) > size(largest) { index } else { largest });
        is_shared.extend((0..output_count).map(|index| index != largest && size(index).0 != size(largest).0));
        for input in inputs.iter().filter(|input| input.kind() != Kind::Scalar) {
            views.push(input.get()?);
        }
        for index in (0..views.len()).filter(|&index| index != largest) {
            if !views[index].dims().iter().eq(views[largest].dims()) {
                views[index] = views[index].broadcast_to(views[largest].dims())?;
            }
        }
        if let Some(packed) = views.iter().find(|view| view.dtype().bits() < 8) {
            return Err(Error::invalid(format!("{packed} is {}, but elements must be whole bytes", packed.dtype())));
        }
        *tensor_count = views.len();
        for axis in axes {
            views.push(counting_along(plan, &views[largest], views[largest].axis(axis.get()?)?)?);
        }
        // The first view decides the order of the walk, so a whole output takes that place meanwhile.
        match is_shared.iter().position(|shared| !shared).unwrap_or(0) {
            0 => TensorRef::coalesce(views),
            whole => {
                views.swap(0, whole);
                TensorRef::coalesce(views).inspect(|()| views.swap(0, whole))
            }
        }
    }

    fn tensors(&self) -> &[TensorRef] {
        &self.views[..self.tensor_count]
    }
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
    let (narrowest, widest) = (sizes.clone().min().unwrap_or(1), sizes.max().unwrap_or(1));
    let width = (16 / narrowest).min(32 / widest);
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
