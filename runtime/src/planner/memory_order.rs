//! The strides of an output that is allocated under `MemoryFormat::Preserve`.

use std::cmp::Ordering;

use oparg_core::{Group, MemoryFormat, OperandRef};
use oparg_tensor::internal::origin;
use oparg_tensor::{DataType, Geometry, Layout, MAX_RANK, Result, TensorRef};
use smallvec::SmallVec;

use super::{PlanArgs, Planner};

/// What the next outputs take their order of dims from.
#[derive(Default)]
pub struct Order {
    tensors: Vec<TensorRef>,
    layout: Option<Layout>,
    /// If not, `tensors` are all the inputs, and only those with an output's own dims count.
    is_declared: bool,
}

/// What `#[follows(…)]` takes.
#[diagnostic::on_unimplemented(message = "an output cannot follow `{Self}`", note = "it follows tensors or a `Layout`")]
pub trait Followed {
    /// Adds itself to what is followed.
    fn add_to(&self, order: &mut Order);
}

impl Followed for TensorRef {
    fn add_to(&self, order: &mut Order) {
        order.tensors.push(*self);
    }
}

impl Followed for OperandRef {
    fn add_to(&self, order: &mut Order) {
        self.tensor().add_to(order);
    }
}

impl Followed for Layout {
    fn add_to(&self, order: &mut Order) {
        order.layout = Some(*self);
    }
}

impl<T: Followed> Followed for Option<T> {
    fn add_to(&self, order: &mut Order) {
        self.iter().for_each(|followed| followed.add_to(order));
    }
}

impl<T: Followed> Followed for Vec<T> {
    fn add_to(&self, order: &mut Order) {
        self.iter().for_each(|followed| followed.add_to(order));
    }
}

impl Planner {
    /// Has the outputs that are stated next follow these, if the call asks for that.
    pub(super) fn follow(&mut self, followed: &[&dyn Followed]) {
        if let Some(order) = &mut self.frame.order {
            *order = Order { is_declared: true, ..Order::default() };
            followed.iter().for_each(|followed| followed.add_to(order));
        }
    }
}

impl Order {
    /// `None` unless the call asks for its inputs' order.
    pub(super) fn of(args: &PlanArgs<'_>) -> Option<Self> {
        if args.memory_format() != MemoryFormat::Preserve {
            return None;
        }
        let mut order = Self::default();
        for input in args.group(Group::Input) {
            input.get::<TensorRef>().ok().add_to(&mut order);
            input.get::<Vec<Option<TensorRef>>>().ok().add_to(&mut order);
        }
        Some(order)
    }

    /// A dense geometry for an output, or for one `element` of a list, which follows the same element of other lists.
    pub(super) fn geometry(&self, dtype: DataType, dims: &[usize], element: Option<usize>) -> Result<Geometry> {
        let contiguous = Geometry::contiguous(dtype, dims)?;
        if let Some(layout) = self.layout {
            return Geometry::with_layout(dtype, dims, layout);
        }
        let counts = |tensor: &&TensorRef| {
            let is_other_element = element.zip(origin(tensor).label.1).is_some_and(|(own, its)| own != its as usize);
            !is_other_element && if self.is_declared { tensor.rank() <= dims.len() } else { tensor.dims() == dims }
        };
        let followed: SmallVec<[_; 4]> = self.tensors.iter().filter(counts).collect();
        let is_alike = |tensor: &&TensorRef| tensor.dims() == dims && tensor.strides() == followed[0].strides();
        if followed.iter().all(|tensor| tensor.dims() == dims && tensor.is_contiguous()) {
            return Ok(contiguous);
        }
        if followed.iter().all(is_alike) && followed[0].is_dense() {
            return Geometry::strided(dtype, dims, followed[0].strides());
        }
        let (mut strides, mut stride) = ([0; MAX_RANK], 1);
        for axis in innermost_first(dims, &followed) {
            strides[axis] = stride;
            stride *= dims[axis].max(1);
        }
        Geometry::strided(dtype, dims, &strides[..dims.len()])
    }
}

/// The order of axes that PyTorch gives an elementwise result. Two axes are placed by the first tensor that tells them
/// apart. That is no total order, so the result depends on this being an insertion sort.
fn innermost_first(dims: &[usize], followed: &[&TensorRef]) -> SmallVec<[usize; MAX_RANK]> {
    // It is `None` along an axis that the tensor is broadcast on.
    let stride = |tensor: &TensorRef, axis: usize| {
        let own = (axis + tensor.rank()).checked_sub(dims.len())?;
        Some(tensor.strides()[own]).filter(|&stride| stride != 0 && (tensor.dims()[own] != 1 || dims[axis] == 1))
    };
    let compare = |inner: usize, outer: usize| {
        followed.iter().find_map(|tensor| match stride(tensor, inner)?.cmp(&stride(tensor, outer)?) {
            Ordering::Equal => (dims[inner] > dims[outer]).then_some(Ordering::Greater),
            order => Some(order),
        })
    };
    let mut axes: SmallVec<[_; MAX_RANK]> = (0..dims.len()).rev().collect();
    for next in 1..axes.len() {
        let mut moving = next;
        for earlier in (0..next).rev() {
            match compare(axes[earlier], axes[moving]) {
                Some(Ordering::Greater) => axes.swap(earlier, std::mem::replace(&mut moving, earlier)),
                Some(_) => break,
                None => {}
            }
        }
    }
    axes
}
