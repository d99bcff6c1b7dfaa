//! Block scaling on a GPU in one launch, for matrices of the usual dtypes whose rows are whole vectors.

use oparg_core::{op_attr, op_input, op_output, op_workspace};
use oparg_runtime::{Fields, Grid, Kernel, Planner};
use oparg_tensor::DataType::{self, BF16, F8E8M0, F16, F32, U8, U32};
use oparg_tensor::{Result, TensorRef};

use crate::support::any_dtype::{self, NARROW_HEADER, memory_order, with_defines};
use crate::support::dtypes::largest;
use crate::support::rescale::{NOT_FINITE, ROUNDING_HEADER};
use crate::support::views::PACKED_HEADER;

const SOURCE: &str = include_str!("quantize.hip");
const HEADERS: &[(&str, &str)] = &[any_dtype::HEADERS[0], PACKED_HEADER, ROUNDING_HEADER, NARROW_HEADER];
static ROWS_KERNEL: Kernel = Kernel::hip("quantize_rows", SOURCE).headers(HEADERS).launch_early();
static COLUMNS_KERNEL: Kernel = Kernel::hip("quantize_columns", SOURCE).headers(HEADERS).launch_early();
static DEQUANTIZE_KERNEL: Kernel =
    Kernel::hip("dequantize", include_str!("dequantize.hip")).headers(HEADERS).launch_early();

/// The elements in a vector.
const WIDTH: usize = 8;
/// Likewise for quantizing along rows, where each thread has the work of a scale to pay for.
const ROW_WIDTH: usize = 16;
const THREADS: usize = 128;
/// The most threads that hold a block of a row, and the most vectors of each.
const MAX_THREADS: usize = 1024;
const MAX_ITEMS: usize = 2;

/// The operands of either op.
pub(super) struct Matrices {
    values: TensorRef,
    /// The quantized values.
    codes: TensorRef,
    scale: TensorRef,
    /// A block's rows and columns.
    block: [usize; 2],
}

impl Matrices {
    /// If a kernel takes them. `tensors` are the values, the codes and the scales, and `block` has a size for each dim.
    pub(super) fn to_quantize(plan: &Planner, tensors: [TensorRef; 3], block: &[usize]) -> Option<Self> {
        Self::new(plan, tensors, block).filter(|matrices| match matrices.block {
            [1, size] => {
                size.is_multiple_of(ROW_WIDTH)
                    && size <= MAX_THREADS * MAX_ITEMS * ROW_WIDTH
                    && matrices.has_vectors(ROW_WIDTH)
            }
            _ => true,
        })
    }

    /// Likewise.
    pub(super) fn to_dequantize(plan: &Planner, tensors: [TensorRef; 3], block: &[usize]) -> Option<Self> {
        Self::new(plan, tensors, block).filter(|matrices| match matrices.block {
            [_, 1] => matrices.scale.is_vectorizable(WIDTH),
            [_, size] => size.is_multiple_of(WIDTH),
        })
    }

    fn new(plan: &Planner, tensors: [TensorRef; 3], block: &[usize]) -> Option<Self> {
        let (warp, dims) = (plan.device().info().warp_size, tensors[0].dims());
        if warp == 1 || tensors[0].is_empty() || !are_usual(tensors) || plan.index_type(&tensors) != U32 {
            return None;
        }
        let order = memory_order(tensors[0]);
        let sizes: Vec<_> = order.iter().map(|&axis| (dims[axis], block[axis].min(dims[axis]))).collect();
        let block = match sizes[..] {
            [] => return None,
            [(_, columns)] => [1, columns],
            [ref outer @ .., (height, rows), (_, columns)] => {
                // The outer dims count as rows too, unless a block would then cross from one to the next.
                let can_merge = |&(dim, size): &(usize, usize)| dim == 1 || size == 1 && height.is_multiple_of(rows);
                outer.iter().all(can_merge).then_some([rows, columns])?
            }
        };
        let [values, codes, scale] = tensors.map(|tensor| {
            let ordered = tensor.permute(&order).ok()?;
            let columns = *ordered.dims().last()?;
            ordered.reshape(&[ordered.len() / columns, columns]).ok()
        });
        Some(Self { values: values?, codes: codes?, scale: scale?, block })
            .filter(|matrices| matrices.has_vectors(WIDTH))
    }

    fn has_vectors(&self, width: usize) -> bool {
        self.values.is_vectorizable(width) && self.codes.is_vectorizable(width)
    }

    pub(super) fn quantize(self, plan: &mut Planner) -> Result<()> {
        let Self { values, codes, scale, block: [block_rows, block_columns] } = self;
        let types = (values.dtype(), codes.dtype() as i32, scale.dtype());
        let grid_for = |threads: usize| Grid::new(threads.div_ceil(THREADS), THREADS);
        let (kernel, grid) = if block_rows > 1 {
            let batch = if block_rows > 4 * WIDTH { 8 } else { 4 };
            let kernel = COLUMNS_KERNEL.instantiate((types, WIDTH, batch)).define("MAX_THREADS", THREADS);
            (kernel, Grid::new(scale.dims()[0] * scale.dims()[1].div_ceil(THREADS), THREADS))
        } else {
            let (warp, vectors) = (plan.device().info().warp_size, block_columns / ROW_WIDTH);
            let items = if vectors <= warp { 1 } else { MAX_ITEMS };
            let (lanes, grid) = match vectors.div_ceil(items) {
                few if few <= warp => (few.next_power_of_two(), grid_for(scale.len() * few.next_power_of_two())),
                many => (0, Grid::new(scale.len(), many.next_multiple_of(warp))),
            };
            (ROWS_KERNEL.instantiate((types, ROW_WIDTH, items, lanes)).define("MAX_THREADS", MAX_THREADS), grid)
        };
        let (fault, bytes) = (plan.fault(NOT_FINITE)?, codes.reinterpret(U8)?);
        let attrs = op_attr!(block_rows * block_columns, range(codes.dtype(), scale.dtype()));
        let arguments = (op_input!(values), op_output!(bytes, scale), op_workspace!(fault), attrs);
        // SAFETY: `scale` has an element for each block. A thread takes whole aligned vectors, even of a short block.
        unsafe { plan.launch(with_defines(kernel), grid, arguments) }
    }

    pub(super) fn dequantize(self, plan: &mut Planner) -> Result<()> {
        let Self { values, codes, scale, block: [block_rows, block_columns] } = self;
        let (items, scale_width) = (4, if block_columns == 1 { WIDTH } else { 1 });
        let types = (codes.dtype() as i32, scale.dtype(), values.dtype());
        let kernel = DEQUANTIZE_KERNEL.instantiate((types, WIDTH, items, scale_width)).define("MAX_THREADS", THREADS);
        let grid = Grid::new(values.len().div_ceil(WIDTH * items * THREADS), THREADS);
        let attrs = op_attr!(block_rows, block_columns.div_ceil(WIDTH));
        let arguments = (op_input!(codes.reinterpret(U8)?, scale), op_output!(values), attrs);
        // SAFETY: the rows are whole aligned vectors, and `scale` has an element for each block.
        unsafe { plan.launch(with_defines(kernel), grid, arguments) }
    }
}

fn are_usual(tensors: [TensorRef; 3]) -> bool {
    let [values, codes, scale] = tensors.map(|tensor| tensor.dtype());
    matches!(values, F16 | BF16 | F32)
        && matches!(codes.bits(), 4 | 8)
        && codes != F8E8M0
        && scale.is_float()
        && matches!(scale.bits(), 8..=32)
}

/// The kernel's `Range`.
fn range(codes: DataType, scale: DataType) -> Fields {
    let lowest = match codes {
        U8 => 0.0,
        _ if codes.is_float() => -largest(codes),
        _ => -largest(codes) - 1.0,
    };
    Fields::new().attr("lowest", lowest).attr("largest", largest(codes)).attr("largest_scale", largest(scale))
}
