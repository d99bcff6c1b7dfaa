//! A product with a fused epilogue, on the tile header. `docs/tiles.md` goes through its kernel.
//!
//! It prints its speed beside the built-in `linear`, for which a GPU's library makes the product alone.

use oparg::{Device, Grid, Kernel, Out, Planner, Platform, Result, TensorMap, TensorRef};
use oparg::{bf16, op, op_attr, op_input, op_output, ops};

static KERNEL: Kernel = Kernel::hip("linear_silu", include_str!("linear_silu.hip"));

/// A tensor map needs rows that start at multiples of 16 bytes. This gives a temporary that has them, unless `matrix` does.
fn aligned(plan: &mut Planner, matrix: TensorRef) -> Result<Option<TensorRef>> {
    let [rows, columns] = [matrix.dims()[0], matrix.dims()[1]];
    if matrix.is_vectorizable(8) {
        return Ok(None);
    }
    plan.temporary(matrix.dtype(), &[rows, columns.next_multiple_of(8)])?.narrow(1, 0, columns).map(Some)
}

/// `silu(x · weightᵀ + bias)`.
#[op]
fn linear_silu(
    plan: &mut Planner,
    #[arg(dims(m, k), dtypes(F16, BF16))] x: TensorRef,
    #[arg(dims(n, k), dtype(x))] weight: TensorRef,
    #[arg(dims(n), dtype(x), contiguous)] bias: TensorRef,
    #[arg(dims(m, n), dtype(x))] out: Out,
) -> Result<()> {
    let info = plan.device().info();
    let (depth, stages) = if info.max_shared_memory >= 210 << 10 { (64, 4) } else { (32, 2) };
    let blocks = info.multiprocessors.min(m.div_ceil(128) * n.div_ceil(256));
    let bytes = 2 * depth * (128 + stages * (128 + 256)) + 1024;
    let grid = Grid::new(blocks, 12 * info.warp_size).shared_memory(bytes);

    let map = |view, rows| TensorMap::new(view, &[rows, depth]).swizzle(2 * depth);
    let mut input = |view, rows| match aligned(plan, view)? {
        Some(copy) => plan.copy(view, copy).map(|()| map(copy, rows)),
        None => Ok(map(view, rows)),
    };
    let (xs, weights, staged) = (input(x, 128)?, input(weight, 256)?, aligned(plan, out)?);
    let results = map(staged.unwrap_or(out), 16);
    let arguments = (op_input!(xs, weights, bias), op_output!(results), op_attr!(m, n, k));
    // SAFETY: each box is one panel of its tile, and `bytes` holds the kernel's `Memory`.
    unsafe { plan.launch(KERNEL.instantiate((x.dtype(), depth, stages)), grid, arguments) }?;
    staged.map_or(Ok(()), |staged| plan.copy(staged, out))
}

fn main() -> Result<()> {
    const CALLS: usize = 10;
    const TURNS: usize = 11;
    let device = Device::from_env()?;
    let (stream, side) = (device.stream()?, if device.info().platform == Platform::Host { 64 } else { 4096 });
    let noise = |index: usize| (index as u32).wrapping_pow(2).wrapping_mul(2_654_435_761) as f32 / 2e9 - 1.0;
    let values: Vec<_> = (0..2 * side * side).map(|index| bf16::from_f32(noise(index))).collect();
    let both = device.tensor(&[2, side, side], &values)?;
    let (x, weight) = (both.select(0, 0)?, both.select(0, 1)?);
    let bias = x.select(0, 0)?;

    let seconds = |call: &dyn Fn() -> Result<oparg::Tensor>| {
        call()?;
        let start = stream.event()?;
        (0..CALLS).try_for_each(|_| call().map(drop))?;
        stream.event()?.elapsed_since(&start).map(|time| time.as_secs_f64() / CALLS as f64)
    };
    let mut turns = Vec::new();
    for _ in 0..TURNS {
        let ours = seconds(&|| linear_silu(&stream, &x, &weight, &bias))?;
        turns.push((seconds(&|| ops::linear(&stream, &x, &weight, None, None))? / ours, ours));
    }
    turns.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (speed, ours) = turns[TURNS / 2];
    println!("{side}³ on {}: {:.0} µs, {speed:.2}× the speed of `linear`", device.info().model, ours * 1e6);
    Ok(())
}

#[test]
fn it_matches_its_formula() {
    use oparg::testing::{Array, Check};

    let reference = |[x, weight, bias]: [&Array; 3]| {
        [Array::from_fn(&[x.dims[0], weight.dims[0]], |at| {
            let terms = (0..x.dims[1]).map(|k| x.at(&[at[0], k]) * weight.at(&[at[1], k]));
            let sum = terms.sum::<f64>() + bias.at(&at[1..]);
            sum / (1.0 + (-sum).exp())
        })]
    };
    Check::new(&LINEAR_SILU, reference)
        .dtypes(&[oparg::DataType::BF16])
        .shapes(&[&[130, 24, 40]])
        .dims("x", |shape| vec![shape[0], shape[2]])
        .dims("weight", |shape| shape[1..].into())
        .dims("bias", |shape| vec![shape[1]])
        .rounds(1)
        .run();
}
