//! The tile header's roles, queues, tensor maps and products of groups, on every kind of device.

use oparg::DataType::{self, BF16, F8E4M3, F8E5M2, F16, F32, I8, I32};
use oparg::testing::{Array, Layout, Trial};
use oparg::{Device, ErrorKind, Grid, Instance, Kernel, Out, Planner, Result, Tensor, TensorMap, TensorRef};
use oparg::{op, op_attr, op_input, op_output};
use oparg_testing::internal::{Choice, tries_everything};

use crate::child;
use crate::common::{assert_refused, is_emulated, is_gpu, skip_for_missing_tool, with_amd_gpus};

const SOURCE: &str = include_str!("pipelines.hip");
static PRODUCTS_KERNEL: Kernel = Kernel::hip("group_products", SOURCE);
static BOXES_KERNEL: Kernel = Kernel::hip("boxes", SOURCE);

fn sum_type(dtype: DataType) -> DataType {
    if dtype == I8 { I32 } else { F32 }
}

fn forms(dtype: DataType) -> usize {
    if dtype.bits() == 8 { 1 } else { 6 }
}

/// For a shared tile of these rows and columns.
fn map(view: TensorRef, rows: usize, columns: usize) -> TensorMap {
    let bytes = view.dtype().bytes(1 << columns.trailing_zeros()).min(128);
    let tile = [1, rows, bytes / view.dtype().bytes(1)];
    TensorMap::new(view, &tile[3 - view.rank()..]).swizzle(bytes)
}

fn products_kernel(dtype: DataType, depth: usize, columns: usize) -> Instance {
    PRODUCTS_KERNEL.instantiate((dtype, sum_type(dtype), depth, columns))
}

/// `a · b`, once for each form.
#[op]
fn group_products(
    plan: &mut Planner,
    #[dims(m, k)] a: TensorRef,
    #[dims(k, m)] a_turned: TensorRef,
    #[dims(k, n)] b: TensorRef,
    #[dims(n, k)] b_turned: TensorRef,
    depth: usize,
    #[arg(dims(forms(a.dtype()), m, n), dtype(sum_type(a.dtype())))] out: Out,
) -> Result<()> {
    let columns = n.next_multiple_of(32);
    let lefts = [map(a, 64, depth), map(a_turned, depth, 64)];
    let rights = [map(b, depth, columns), map(b_turned, columns, depth)];
    let bytes = a.dtype().bytes(4 * depth * (64 + columns)) + (9 << 10);
    let grid = Grid::new(1, 8 * plan.device().info().warp_size).shared_memory(bytes);
    let (results, steps) = (map(out, 64, 32), k.div_ceil(depth));
    let arguments = (op_input!(lefts[0], lefts[1], rights[0], rights[1]), op_output!(results), op_attr!(steps));
    // SAFETY: each box is a panel of its tile, and `bytes` holds them all.
    unsafe { plan.launch(products_kernel(a.dtype(), depth, columns), grid, arguments) }
}

fn check_products(trial: &mut Trial) -> Result<()> {
    let &[n, depth] = trial.shape else { panic!("a shape has two sizes") };
    let (m, k) = (48, 2 * depth + 16);
    // Every dtype holds these exactly.
    let [a, b] = [[m, k], [k, n]].map(|dims| Array::from_fn(&dims, |_| trial.random.below(9) as f64 - 4.0));
    let turned = |array: &Array| Array::from_fn(&[array.dims[1], array.dims[0]], |at| array.at(&[at[1], at[0]]));
    let [a_given, a_turned, b_given, b_turned] =
        [&a, &turned(&a), &b, &turned(&b)].map(|array| trial.input_from(trial.dtype, array));
    let (device, out) = (trial.device, trial.output(sum_type(trial.dtype), &[forms(trial.dtype), m, n]));
    trial.run(group_products_get_workspace_size(&device, &a_given, &a_turned, &b_given, &b_turned, depth, &out))?;
    let expected =
        Array::from_fn(out.dims(), |at| (0..k).map(|step| a.at(&[at[1], step]) * b.at(&[step, at[2]])).sum());
    trial.expect_within(&out, &expected, 0.0);
    Ok(())
}

#[test]
fn every_form_and_type_of_a_groups_product_is_right() -> Result<()> {
    // The columns and the depth, which give panels of each width.
    let all: &[(DataType, [usize; 2])] = &[
        (BF16, [80, 32]),
        (I8, [32, 64]),
        (F16, [128, 64]),
        (BF16, [256, 64]),
        (F16, [160, 96]),
        (BF16, [192, 64]),
        (F16, [224, 32]),
        (F8E4M3, [64, 128]),
        (F8E5M2, [128, 32]),
        (F32, [32, 32]),
    ];
    for device in with_amd_gpus() {
        let is_thorough = tries_everything() || is_gpu(&device) && !is_emulated(&device);
        for (dtype, shape) in &all[..if is_thorough { all.len() } else { 2 }] {
            if dtype.bytes(4 * shape[1] * (64 + shape[0])) + (10 << 10) <= device.info().max_shared_memory {
                let choice = Choice { device, dtype: *dtype, layout: Layout::Contiguous, shape, turn: 0 };
                choice.try_once(check_products)?;
            }
        }
    }
    Ok(())
}

/// Every other row of each of 4 images from row -1 on, and 32 columns from `left` on, plus `shifts`.
#[op]
fn boxes(
    plan: &mut Planner,
    x: TensorRef,
    shifts: TensorRef,
    left: i64,
    swizzle: usize,
    #[arg(dims(61, 28), dtype(F32))] out: Out,
) -> Result<()> {
    let tile = &[4, 32, 32][3 - x.rank()..];
    let x = TensorMap::new(x, tile).steps(&[1, 2, 1][3 - x.rank()..]).swizzle(swizzle);
    let (shifts, results) = (TensorMap::new(shifts, &[32]), map(out, 16, 32));
    let grid = Grid::new(1, 12 * plan.device().info().warp_size).shared_memory(20 << 10);
    // SAFETY: each box fills its tile.
    unsafe { plan.launch(&BOXES_KERNEL, grid, (op_input!(x, shifts), op_output!(results), op_attr!(left))) }
}

fn counting(device: &Device, dims: &[usize]) -> Result<Tensor> {
    device.tensor(dims, &(0..dims.iter().product()).map(|at: usize| at as f32).collect::<Vec<_>>())
}

#[test]
fn a_box_takes_steps_and_reads_zeros_outside_its_view() -> Result<()> {
    for device in with_amd_gpus() {
        let (x, shifts) = (counting(&device, &[3, 20, 24])?.narrow(2, 0, 22)?, counting(&device, &[30])?);
        let out = boxes(&device.stream()?, &x, &shifts, -4, 128)?;
        let expected = (0..61 * 28).map(|at| {
            let (image, row, column) = (at / 28 / 16, at / 28 % 16 * 2 - 1, at % 28 - 4);
            let is_inside = image < 3 && (0..20).contains(&row) && (0..22).contains(&column);
            (at % 28 + if is_inside { (image * 20 + row) * 24 + column } else { 0 }) as f32
        });
        assert_eq!(out.to_vec::<f32>()?, expected.collect::<Vec<_>>(), "on {device}");
    }
    Ok(())
}

#[test]
fn a_map_of_another_dtype_or_rank_is_refused() -> Result<()> {
    let device = Device::new("host")?;
    let call = |x: Tensor| boxes(&device.stream()?, &x, &counting(&device, &[32])?, 0, 128);
    assert_refused(call(device.zeros(I32, &[3, 20, 24])?), &["tile::TensorMap<const f32, 3>", "holds i32"]);
    assert_refused(call(device.zeros(F32, &[20, 24])?), &["tile::TensorMap<const f32, 3>", "has rank 2"]);
    Ok(())
}

#[test]
fn a_box_that_hopper_would_misread_stops_the_process_and_says_why() -> Result<()> {
    const MISTAKE: &str = "OPARG_TEST_MISTAKE";
    if child::is_child() {
        let device = Device::new("host")?;
        let (left, swizzle) = if std::env::var(MISTAKE).unwrap() == "swizzle" { (0, 0) } else { (1, 128) };
        let (x, shifts) = (counting(&device, &[3, 20, 24])?, counting(&device, &[32])?);
        return boxes(&device.stream()?, &x, &shifts, left, swizzle)?.to_vec::<f32>().map(drop);
    }
    for mistake in ["swizzle", "a multiple of 16 bytes"] {
        let output = child::command().env(MISTAKE, mistake).output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && errors.contains(mistake), "{errors}");
    }
    Ok(())
}

#[test]
fn hopper_gets_its_own_instructions() {
    match oparg_runtime::internal::compile_report(&products_kernel(BF16, 64, 128), "sm_90", true) {
        Err(error) if error.kind() == ErrorKind::Unavailable => skip_for_missing_tool(&error.to_string()),
        report => {
            let text = report.unwrap().assembly;
            for word in ["wgmma.mma_async.sync.aligned.m64n128k16.f32.bf16", "cp.async.bulk.tensor.3d.global"] {
                assert!(text.contains(word), "there is no `{word}`");
            }
        }
    }
}
