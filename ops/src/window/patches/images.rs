//! Brings views to the two layouts that tiles can be copied from.

use oparg_runtime::Planner;
use oparg_tensor::{DataType, Result, TensorRef};

use super::Axis;
use crate::window::sliding::{USUAL_RANK, Window};

/// A smaller input does not repay a kernel that is compiled for its window.
const FEWEST_ELEMENTS: usize = 1 << 12;
/// Fewer innermost channels would leave most of a warp idle.
const FEWEST_CHANNELS: usize = 8;
/// A thread keeps a row of results for each row that its window spans.
const MAX_EXTENT_DOWN: usize = 13;

/// How views of `[batch, space…, channels]` are taken as `[images, rows, columns, channels]`.
#[derive(Clone, Copy)]
pub(crate) struct Images {
    /// Down and across.
    pub axes: [Axis; 2],
    /// Whether each image is one plane after another, with no gaps. Otherwise its channels are innermost.
    pub is_planar: bool,
    /// Whether the batch stands for the rows, as there are none.
    has_batch_as_rows: bool,
}

impl Images {
    /// In the layout of `leader`, if that and the window suit patches. The `views` start with the input.
    pub(crate) fn new(plan: &Planner, window: &Window, leader: TensorRef, views: &[TensorRef]) -> Option<Self> {
        let is_flat = |axis: usize| window.0[axis].taps == 1 && views.iter().all(|view| view.dims()[axis] == 1);
        let is_float = matches!(views[0].dtype(), DataType::F32 | DataType::F16 | DataType::BF16);
        let suits = plan.device().info().warp_size > 1 && is_float && views[0].len() >= FEWEST_ELEMENTS;
        if !suits || leader.rank() != USUAL_RANK || window.index_type(plan, views) != DataType::U32 {
            return None;
        }
        let axes = [Axis::new(&window.0[2])?, Axis::new(&window.0[3])?];
        if axes[0].extent() > MAX_EXTENT_DOWN {
            return None;
        }
        let in_layout = |is_planar: bool| Self { axes, is_planar, has_batch_as_rows: !is_planar && is_flat(2) };
        let is_plane = is_flat(1) && window.0[1].offset == 0;
        // A view of one pixel has both layouts, and then the others decide.
        let layouts = [false, true].map(in_layout).into_iter().filter(|images| is_plane && images.has_layout(leader));
        layouts.min_by_key(|images| views.iter().filter(|&&view| !images.has_layout(view)).count())
    }

    pub(super) fn has_layout(&self, view: TensorRef) -> bool {
        let (dims, strides) = (&view.dims()[2..], &view.strides()[2..]);
        if !self.is_planar {
            return strides[2] == 1 && dims[2] >= FEWEST_CHANNELS;
        }
        let planar = [dims[1], 1, dims[0] * dims[1]];
        (0..3).all(|axis| dims[axis] == 1 || strides[axis] == planar[axis])
    }

    /// For a view that has the layout.
    pub(crate) fn view(&self, view: TensorRef) -> Result<TensorRef> {
        let view = if self.has_batch_as_rows { view.transpose(0, 2)? } else { view };
        view.reshape(&[&view.dims()[..1], &view.dims()[2..]].concat())
    }

    /// For a view that is only read. It is copied first if it has another layout.
    pub(crate) fn input(&self, plan: &mut Planner, view: TensorRef) -> Result<TensorRef> {
        if self.has_layout(view) {
            return self.view(view);
        }
        let (order, back) = if self.is_planar { ([0, 4, 1, 2, 3], [0, 2, 3, 4, 1]) } else { (SAME, SAME) };
        let stored = view.permute(&order)?;
        let copy = plan.temporary(view.dtype(), stored.dims())?;
        plan.copy(stored, copy)?;
        self.view(copy.permute(&back)?)
    }
}

const SAME: [usize; USUAL_RANK] = [0, 1, 2, 3, 4];
