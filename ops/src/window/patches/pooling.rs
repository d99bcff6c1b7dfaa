//! Pooling in patches. Each function says whether the call suited it.

use oparg_core::{ByValue, op_attr, op_input, op_output};
use oparg_runtime::{Kernel, Planner};
use oparg_tensor::{Result, TensorRef};

use super::{HEADERS, Images, Job, Tiling};
use crate::window::sliding::Window;

const SOURCE: &str = include_str!("pooling.hip");
static MAX: Kernel = Kernel::hip("max_pool_patches", SOURCE).headers(HEADERS).launch_early();
static MAX_INDEXED: Kernel = Kernel::hip("max_pool_patches_indexed", SOURCE).headers(HEADERS).launch_early();
static AVG: Kernel = Kernel::hip("avg_pool_patches", SOURCE).headers(HEADERS).launch_early();

fn tiling(
    plan: &mut Planner,
    window: &Window,
    [input, out]: [TensorRef; 2],
    indices: Option<TensorRef>,
) -> Result<Option<Tiling>> {
    let views = [input, out, indices.unwrap_or(out)];
    let suits = |images: &Images| images.axes.iter().all(|axis| axis.dilation == 1) && images.has_layout(views[2]);
    let Some(images) = Images::new(plan, window, out, &views).filter(suits) else { return Ok(None) };
    let indices = indices.map(|indices| images.view(indices)).transpose()?;
    let (Images { axes, is_planar, .. }, input, output) = (images, images.input(plan, input)?, images.view(out)?);
    Tiling::choose(plan, Job { axes, is_planar, input, output, reads_output: false, indices, weights: 0 })
}

pub(crate) fn try_max(
    plan: &mut Planner,
    window: &Window,
    views: [TensorRef; 2],
    indices: Option<TensorRef>,
) -> Result<bool> {
    let Some(tiling) = tiling(plan, window, views, indices)? else { return Ok(false) };
    let (Job { input, output, indices, .. }, grid) = (tiling.job, tiling.grid());
    if let Some(indices) = indices {
        let kernel = tiling.with_defines(MAX_INDEXED.instantiate((input.dtype(), indices.dtype())));
        let attrs = op_attr!(tiling.argument(), if views[0].dims()[2] == 1 { 0 } else { input.dims()[2] });
        // SAFETY: tiles are clipped to the views, which have the layout and the vectors that the tiling was made for.
        unsafe { plan.launch(kernel, grid, (op_input!(input), op_output!(output, indices), attrs)) }?;
    } else {
        let kernel = tiling.with_defines(MAX.instantiate(input.dtype()));
        // SAFETY: as above.
        unsafe { plan.launch(kernel, grid, (op_input!(input), op_output!(output), op_attr!(tiling.argument()))) }?;
    }
    Ok(true)
}

pub(crate) fn try_avg(
    plan: &mut Planner,
    window: &Window,
    views: [TensorRef; 2],
    counts_padding: bool,
    divisor: Option<i64>,
) -> Result<bool> {
    let Some(tiling) = tiling(plan, window, views, None)? else { return Ok(false) };
    let Job { input, output, .. } = tiling.job;
    // The first place that counts along a dim, and how many do.
    let [rows, columns] = [1, 2].map(|axis| {
        let (slide, size) = (window.0[axis + 1], input.dims()[axis] as i64);
        let span = if counts_padding { [slide.offset, size - slide.offset + slide.padding_after] } else { [0, size] };
        ByValue(span.map(|number| number as i32))
    });
    let kernel = tiling.with_defines(AVG.instantiate((input.dtype(), output.dtype())));
    let attrs = op_attr!(tiling.argument(), rows, columns, divisor.unwrap_or(0) as f64);
    // SAFETY: tiles are clipped to the views, which have the layout and the vectors that the tiling was made for.
    unsafe { plan.launch(kernel, tiling.grid(), (op_input!(input), op_output!(output), attrs)) }?;
    Ok(true)
}
