//! The tile header, on every kind of device.

use oparg::DataType::{self, BF16, F8E4M3, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz, F16, F32, I8, I32};
use oparg::testing::{Array, Check, Layout, Trial};
use oparg::{Device, ErrorKind, Grid, Instance, Kernel, Out, OwnedKernel, OwnedOp, Planner, Result, TensorRef};
use oparg::{op, op_input, op_output};
use oparg_testing::internal::{Choice, tries_everything};

use crate::child;
use crate::common::{assert_refused, devices, is_emulated, is_gpu, skip_for_missing_tool, with_amd_gpus};

const SOURCE: &str = include_str!("tiles.hip");
static PRODUCTS_KERNEL: Kernel = Kernel::hip("products", SOURCE);
static SUMMARIES_KERNEL: Kernel = Kernel::hip("summaries", SOURCE);

const FACTORS: &[DataType] = &[F16, BF16, I8, F8E4M3, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz, F32];
const FORMS: usize = 5;

fn sum_type(dtype: DataType) -> DataType {
    if dtype == I8 { I32 } else { F32 }
}

fn two_warps(plan: &Planner) -> Grid {
    Grid::new(1, 2 * plan.device().info().warp_size)
}

fn products_kernel(dtype: DataType, width: usize) -> Instance {
    PRODUCTS_KERNEL.instantiate((dtype, sum_type(dtype), width))
}

/// `a · b + 1`, in bands of 32 columns.
#[op]
fn products(
    plan: &mut Planner,
    #[dims(m, k)] a: TensorRef,
    #[dims(k, m)] a_turned: TensorRef,
    #[dims(k, n)] b: TensorRef,
    #[dims(n, k)] b_turned: TensorRef,
    #[arg(dims(FORMS, m, 32), dtype(sum_type(a.dtype())))] out: Out,
) -> Result<()> {
    let widest = 128 / a.dtype().bits();
    let is_in_vectors = [a, a_turned, b, b_turned].iter().all(|view| view.is_vectorizable(widest));
    let kernel = products_kernel(a.dtype(), if is_in_vectors { widest } else { 1 });
    // SAFETY: tiles stay within the views, which allow vectors of that width.
    unsafe { plan.launch(kernel, two_warps(plan), (op_input!(a, a_turned, b, b_turned), op_output!(out))) }
}

fn check_products(trial: &mut Trial) -> Result<()> {
    let &[m, n, k] = trial.shape else { panic!("a shape has three sizes") };
    // Every dtype holds these exactly.
    let [a, b] = [[m, k], [k, n]].map(|dims| Array::from_fn(&dims, |_| trial.random.below(9) as f64 - 4.0));
    let turned = |array: &Array| Array::from_fn(&[array.dims[1], array.dims[0]], |at| array.at(&[at[1], at[0]]));
    let given = [&a, &turned(&a), &b, &turned(&b)].map(|array| trial.input_from(trial.dtype, array));
    let out = trial.output(sum_type(trial.dtype), &[FORMS, m, 32]);
    trial.run(products_get_workspace_size(&trial.device, &given[0], &given[1], &given[2], &given[3], &out))?;
    let expected = Array::from_fn(out.dims(), |at| {
        let (row, column) = (at[1], at[0] % 3 * 32 + at[2]);
        1.0 + (0..k).filter(|_| column < n).map(|step| a.at(&[row, step]) * b.at(&[step, column])).sum::<f64>()
    });
    trial.expect_within(&out, &expected, 0.0);
    Ok(())
}

/// What the kernel of this name says.
#[op]
fn summaries(
    plan: &mut Planner,
    #[dims(m, n)] x: TensorRef,
    #[arg(dims(m, 1), dtype(F32))] row_sums: Out,
    #[arg(dims(2, n), dtype(F32))] column_maxima: Out,
    #[arg(dims(n, m), dtype(F32))] turned: Out,
) -> Result<()> {
    let arguments = (op_input!(x), op_output!(row_sums, column_maxima, turned));
    // SAFETY: tiles stay within the views.
    unsafe { plan.launch(SUMMARIES_KERNEL.instantiate(x.dtype()), two_warps(plan), arguments) }
}

fn check_summaries(trial: &mut Trial) -> Result<()> {
    let &[m, n] = trial.shape else { panic!("a shape has two sizes") };
    let x = trial.input(&[m, n]);
    let outputs = [[m, 1], [2, n], [n, m]].map(|dims| trial.output(F32, &dims));
    trial.run(summaries_get_workspace_size(&trial.device, &x, &outputs[0], &outputs[1], &outputs[2]))?;
    let value = |row: usize, column: usize| if row < m { x.array.at(&[row, column]) } else { 0.0 };
    let sum = |row| (0..n).map(|column| value(row, column)).sum::<f64>();
    let maximum = |warp: usize, column| (0..32).map(|row| value(32 * warp + row, column)).fold(f64::MIN, f64::max);
    trial.expect(&outputs[0], &Array::from_fn(&[m, 1], |at| sum(at[0])));
    trial.expect(&outputs[1], &Array::from_fn(&[2, n], |at| maximum(at[0], at[1])));
    let formula = |row, column| {
        if column + 9 < row % 32 * 3 || column + row % 32 >= 110 {
            return -7.0;
        }
        value(row, column) + 2.0 * sum(row) + 3.0 * maximum(row / 32, column) + (row % 32) as f64 + 0.5 * column as f64
    };
    trial.expect(&outputs[2], &Array::from_fn(&[n, m], |at| formula(at[1], at[0])));
    Ok(())
}

#[test]
fn every_form_and_type_of_product_is_right() -> Result<()> {
    for device in with_amd_gpus() {
        let dtypes = match device.name() {
            _ if tries_everything() || is_gpu(&device) && !is_emulated(&device) => FACTORS,
            "host" | "host-warp64" => &[I8],
            "emulated:gfx942" => &[BF16, I8, F8E4M3Fnuz, F32],
            _ => &[BF16, I8, F8E4M3],
        };
        for &dtype in dtypes {
            Choice { device, dtype, layout: Layout::Padded, shape: &[48, 80, 64], turn: 0 }.try_once(check_products)?;
        }
    }
    Ok(())
}

#[test]
fn products_take_any_size_and_strides() {
    let check =
        Check::with("products", check_products).dtypes(&[F16]).shapes(&[&[64, 96, 64], &[37, 67, 51], &[1, 1, 1]]);
    check.devices(&with_amd_gpus()).rounds(1).run();
}

#[test]
fn reductions_and_maps_are_right() {
    let check = Check::with("summaries", check_summaries).dtypes(&[BF16]).shapes(&[&[64, 96], &[37, 67]]);
    check.devices(&with_amd_gpus()).rounds(1).run();
}

/// The assembly of the products, unless the compiler is missing.
fn assembly(architecture: &str, dtype: DataType) -> Option<String> {
    let kernel = products_kernel(dtype, 128 / dtype.bits());
    match oparg_runtime::internal::compile_report(&kernel, architecture, true) {
        Err(error) if error.kind() == ErrorKind::Unavailable => {
            skip_for_missing_tool(&error.to_string());
            None
        }
        report => Some(report.unwrap().assembly),
    }
}

#[test]
fn each_gpu_gets_its_own_instructions() {
    let expected: &[(&str, DataType, &[&str])] = &[
        ("gfx942", BF16, &["v_mfma_f32_16x16x16_bf16", "global_load_dwordx4", "ds_read_b128"]),
        ("gfx942", F8E4M3Fnuz, &["v_mfma_f32_16x16x32_fp8_fp8"]),
        ("gfx1100", I8, &["v_wmma_i32_16x16x16_iu8"]),
        ("sm_90", F8E5M2, &["mma.sync.aligned.m16n8k32.row.col.f32.e5m2", "ldmatrix", "cp.async.cg"]),
        ("sm_80", F16, &["mma.sync.aligned.m16n8k16.row.col.f32.f16", "ldmatrix.sync.aligned.m8n8.x4.trans"]),
        ("gfx942", I8, &["v_mfma_i32_16x16x32_i8"]),
        ("gfx942", F32, &["v_mfma_f32_16x16x4_f32"]),
        ("gfx90a", I8, &["v_mfma_i32_16x16x16i8"]),
        ("gfx1100", BF16, &["v_wmma_f32_16x16x16_bf16"]),
        ("gfx1030", F16, &["v_fma"]),
        ("sm_80", I8, &["mma.sync.aligned.m16n8k32.row.col.s32.s8"]),
        ("sm_75", BF16, &["fma.rn.f32"]),
    ];
    for &(architecture, dtype, words) in &expected[..if tries_everything() { expected.len() } else { 5 }] {
        let Some(text) = assembly(architecture, dtype) else { continue };
        words.iter().for_each(|word| assert!(text.contains(word), "{architecture} has no `{word}` for {dtype}"));
    }
}

#[test]
fn mistakes_do_not_compile() -> Result<()> {
    let body = "__shared__ Shared<oparg::f16, 32, 64> wide; __shared__ Shared<oparg::bf16, 64, 32> other;
        Registers<float, 32, 32> sums; Registers<int, 32, 32> counts;
        add_product(sums, wide, wide);
        add_product(sums, wide, other);
        add_product(counts, wide, transposed(wide));
        map(oparg::Sum(), sums, Registers<float, 16, 32>());
        rows<24>(wide, 0);
        Registers<float, 16, 48> odd;";
    let source = format!("#include <oparg/tile.h>\nusing namespace oparg::tile;\n__global__ void wrong() {{ {body} }}");
    let kernel = OwnedKernel::hip("wrong", source);
    // SAFETY: it has no parameters, and does not compile.
    let op = OwnedOp::new("wrong", "x: Tensor => ", move |_, plan| unsafe {
        plan.launch(&kernel, Grid::new(1, 1), op_input!())
    })?;
    let device = Device::new("host")?;
    let rules = [
        "left factor m by k",
        "one type",
        "add up in float",
        "equally many rows",
        "divides the tile",
        "multiple of 32",
    ];
    assert_refused(op.get_workspace_size(&device, op_input!(device.zeros(F32, &[1])?)), &rules);
    Ok(())
}

/// Runs these statements in one warp of `host-warp32`, on a 16 by 32 `x` of ones and an `out` like it.
fn run_statements(statements: &str) -> Result<Vec<f32>> {
    let source = format!(
        "#include <oparg/tile.h>
        using namespace oparg::tile;
        __global__ void probe(oparg::View<const float, 2> x, oparg::View<float, 2> out) {{
            __shared__ Shared<float, 16, 32> shared;
            {statements}
        }}"
    );
    let kernel = OwnedKernel::hip("probe", source);
    let op = OwnedOp::new("probe", "x: Tensor => out: Tensor", move |args, plan| {
        let x: TensorRef = args.input(0)?;
        let out = plan.output(0, x.dims(), x.dtype())?;
        // SAFETY: tiles stay within the views.
        unsafe { plan.launch(&kernel, Grid::new(1, 32), (op_input!(x), op_output!(out))) }
    })?;
    let device = Device::new("host-warp32")?;
    op.run(&device.stream()?, op_input!(device.tensor(&[16, 32], &[1f32; 512])?))?[0].to_vec()
}

#[test]
fn a_tile_that_is_read_before_its_copy_is_finished_holds_nan() -> Result<()> {
    let read = "store(matrix(out), load<float, 16, 32>(shared));";
    let start =
        "finish_copies(start_copy<1>(shared, matrix<4>(x))); const auto copy = start_copy<1>(shared, matrix<4>(x));";
    assert_eq!(run_statements(&format!("{start} finish_copies(copy); {read}"))?, [1.0; 512]);
    assert!(run_statements(&format!("{start} __syncthreads(); {read}"))?.iter().all(|value| value.is_nan()));
    Ok(())
}

#[test]
fn a_ring_of_tiles_keeps_copies_in_flight() -> Result<()> {
    const SOURCE: &str = "#include <oparg/tile.h>
        using namespace oparg::tile;
        __global__ void add_tiles(oparg::View<const float, 2> x, oparg::View<float, 2> out) {
            __shared__ Shared<float, 16, 32> ring[3];
            Registers<float, 16, 32> sums;
            for (int step = 0; step < x.dims[0] / 16 + 2; ++step) {
                finish_copies<2>(start_copy<1>(ring[step % 3], matrix<4>(x).from(16 * step, 0)));
                if (step >= 2) sums = map(oparg::Sum(), sums, load<float, 16, 32>(ring[(step - 2) % 3]));
                __syncthreads();
            }
            finish_copies();
            store(matrix(out), sums);
        }";
    static KERNEL: Kernel = Kernel::hip("add_tiles", SOURCE);
    let op = OwnedOp::new("add_tiles", "x: Tensor => out: Tensor", |args, plan| {
        let (x, out): (TensorRef, _) = (args.input(0)?, plan.output(0, &[16, 32], F32)?);
        let grid = Grid::new(1, plan.device().info().warp_size);
        // SAFETY: tiles stay within the views, and `x` has aligned rows.
        unsafe { plan.launch(&KERNEL, grid, (op_input!(x), op_output!(out))) }
    })?;
    let values: Vec<_> = (0..7 * 512).map(|at| at as f32).collect();
    let expected: Vec<f32> = (0..512).map(|at| values.iter().skip(at).step_by(512).sum()).collect();
    for device in devices() {
        let sums = op.run(&device.stream()?, op_input!(device.tensor(&[7 * 16, 32], &values)?))?;
        assert_eq!(sums[0].to_vec::<f32>()?, expected, "on {device}");
    }
    Ok(())
}

#[test]
fn a_broken_promise_stops_the_process_and_says_which() -> Result<()> {
    const STATEMENTS: &str = "OPARG_TEST_STATEMENTS";
    if child::is_child() {
        return run_statements(&std::env::var(STATEMENTS).unwrap()).map(drop);
    }
    for (statements, reason) in [
        ("finish_copies(start_copy<2>(shared, matrix(x)));", "the warps that `start_copy` was told of"),
        ("finish_copies(start_copy<1>(shared, matrix<4>(x).from(0, 2)));", "aligned vectors of its width"),
    ] {
        let output = child::command().env(STATEMENTS, statements).output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && errors.contains(reason), "{errors}");
    }
    Ok(())
}
