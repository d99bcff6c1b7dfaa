//! Products of quantized operands, on each of their kernels.

use oparg::DataType::{self, *};
use oparg::testing::{Array, Data, Layout, Trial, devices};
use oparg::{Device, ErrorKind, Geometry, Result, Tensor, ops};
use oparg_testing::internal::tries_everything;

use crate::common::{assert_refused, is_gpu, on_first_device_and_gpu, open_emulated, skip, skip_for_missing_tool};
use crate::harness::{Case, try_once};

cases! {
    scaled_linear: Case {
        dtypes: &[F32, F16, BF16],
        shapes: &[&[3, 21, 45], &[9, 5, 70], &[2, 9, 0], &[0, 4, 8]],
        rounds: 1,
        call: check_any_form,
    };
}

/// A size that spans its dim.
const ALL: usize = 1 << 20;

/// An operand's dtype, and the dtype and block of its scales.
type Side = (DataType, Option<(DataType, [usize; 2])>);

#[derive(Clone, Copy, Debug)]
struct Form {
    /// m, n and k.
    sizes: [usize; 3],
    /// Those of the input and the weight.
    batches: [&'static [usize]; 2],
    input: Side,
    weight: Side,
    out: DataType,
    /// A bias, and then ReLU.
    has_epilogue: bool,
    /// Whether the weight is column-major.
    is_turned: bool,
}

const fn form(sizes: [usize; 3], input: Side, weight: Side, out: DataType) -> Form {
    Form { sizes, batches: [&[], &[]], input, weight, out, has_epilogue: false, is_turned: false }
}

/// The codes, the scales, and the values that they stand for.
fn operand(trial: &mut Trial, (dtype, scaling): Side, dims: &[usize]) -> (Data, Option<Data>, Array) {
    let codes = match dtype {
        I8 | U8 | I4 => {
            let (count, signed) = (1usize << dtype.bits(), dtype != U8);
            let array = Array::from_fn(dims, |_| {
                trial.random.below(count) as f64 - if signed { count as f64 / 2.0 } else { 0.0 }
            });
            trial.input_from(dtype, &array)
        }
        _ => trial.input_of(dtype, dims),
    };
    let Some((scale_dtype, block)) = scaling else {
        let values = codes.array.clone();
        return (codes, None, values);
    };
    let blocked = |at: &[usize], divide: fn(usize, usize) -> usize| {
        let (batch, own) = at.split_at(at.len() - 2);
        [batch, &[divide(own[0], block[0]), divide(own[1], block[1])]].concat()
    };
    let size = if dtype.is_integer() { 0.03 } else { 1.0 };
    let scales = Array::from_fn(&blocked(dims, usize::div_ceil), |_| size * trial.random.between(0.3, 3.0));
    let scales = trial.input_from(scale_dtype, &scales);
    let values = Array::from_fn(dims, |at| codes.array.at(at) * scales.array.at(&blocked(at, |at, size| at / size)));
    (codes, Some(scales), values)
}

/// The matrix of a batch that broadcasting picks.
fn matrix<'a>(array: &'a Array, batch: &[usize]) -> &'a [f64] {
    let (own, size) = array.dims.split_at(array.dims.len() - 2);
    let places = own.iter().zip(&batch[batch.len() - own.len()..]);
    let number = places.fold(0, |number, (&dim, &at)| number * dim + at % dim);
    &array.values[number * size[0] * size[1]..]
}

/// Returns the plan, as text.
fn check(trial: &mut Trial, form: Form) -> Result<String> {
    let Form { sizes: [m, n, k], batches, .. } = form;
    let (input, input_scale, left) = operand(trial, form.input, &[batches[0], &[m, k]].concat());
    let layout = trial.layout;
    trial.layout = if form.is_turned { Layout::Reversed } else { layout };
    let (weight, weight_scale, right) = operand(trial, form.weight, &[batches[1], &[n, k]].concat());
    trial.layout = layout;
    let bias = form.has_epilogue.then(|| trial.input_of(form.out, &[n]));
    let batch = match batches {
        [own, []] | [[], own] => own.to_vec(),
        [first, second] => first.iter().zip(second).map(|(&first, &second)| first.max(second)).collect(),
    };
    let out = trial.output(form.out, &[&batch[..], &[m, n]].concat());
    let [input_block, weight_block] = [form.input, form.weight].map(|(_, scaling)| scaling.map(|(_, block)| block));
    let executor = ops::scaled_linear_get_workspace_size(
        &trial.device,
        &input,
        &weight,
        input_scale.as_deref(),
        weight_scale.as_deref(),
        bias.as_deref(),
        input_block.as_ref().map(|block| &block[..]),
        weight_block.as_ref().map(|block| &block[..]),
        None,
        form.has_epilogue.then_some("relu"),
        None,
        &out,
    );
    let executor = trial.run(executor)?;
    let expected = Array::from_fn(out.dims(), |at| {
        let (batch, place) = at.split_at(batch.len());
        let (row, column) = (&matrix(&left, batch)[place[0] * k..][..k], &matrix(&right, batch)[place[1] * k..][..k]);
        let sum: f64 = row.iter().zip(column).map(|(a, b)| a * b).sum();
        bias.as_ref().map_or(sum, |bias| (sum + bias.array.values[place[1]]).max(0.0))
    });
    trial.expect(&out, &expected);
    Ok(format!("{executor:?}"))
}

/// Odd sizes and every layout. The trial's dtype is the bias's and the result's.
fn check_any_form(trial: &mut Trial) -> Result<()> {
    let sides: [[Side; 2]; 6] = [
        [(F8E4M3, Some((F32, [ALL, ALL]))), (F8E5M2, Some((F32, [1, ALL])))],
        [(F16, None), (I4, Some((F16, [1, 32])))],
        [(F4E2M1, Some((F8E4M3, [1, 16]))), (F6E3M2, Some((F8E8M0, [3, 7])))],
        [(I8, Some((BF16, [2, 64]))), (U8, Some((F32, [16, 32])))],
        [(F32, None), (F8E4M3Fnuz, Some((F8E8M0, [1, 32])))],
        [(F8E5M2Fnuz, Some((F32, [1, 5]))), (BF16, None)],
    ];
    let batches: [[&[usize]; 2]; 5] = [[&[], &[]], [&[2], &[]], [&[2, 1], &[1, 3]], [&[], &[2]], [&[2], &[2]]];
    let [input, weight] = sides[trial.turn % sides.len()];
    let plain = form(trial.shape.try_into().unwrap(), input, weight, trial.dtype);
    check(trial, Form { batches: batches[trial.turn % batches.len()], has_epilogue: true, ..plain }).map(drop)
}

const TENSOR: Option<(DataType, [usize; 2])> = Some((F32, [ALL, ALL]));
const ROWS: Option<(DataType, [usize; 2])> = Some((F32, [1, ALL]));

/// Operands in whole vectors, which the fast kernels take. Each form is another kernel, so the usual ones come first.
const ALIGNED: &[Form] = &[
    Form { has_epilogue: true, ..form([3, 40, 1184], (BF16, None), (I4, Some((BF16, [1, 128]))), BF16) },
    Form { has_epilogue: true, ..form([70, 40, 400], (F8E4M3, Some((F32, [1, 128]))), (F8E4M3, ROWS), BF16) },
    Form { has_epilogue: true, ..form([3, 70, 1152], (BF16, None), (I4, Some((BF16, [1, 128]))), BF16) },
    form([13, 300, 256], (F16, None), (I4, Some((F32, [2, 32]))), F16),
    form([1, 33, 640], (BF16, None), (I8, ROWS), BF16),
    form([8, 70, 384], (F16, None), (F8E4M3, Some((F32, [32, 128]))), F32),
    form([2, 40, 256], (BF16, None), (F4E2M1, Some((F8E8M0, [1, 32]))), BF16),
    form([6, 40, 128], (F16, None), (U8, None), F16),
    Form { batches: [&[2], &[2]], ..form([5, 40, 512], (F16, None), (I4, Some((F16, [1, 64]))), F16) },
    form([20, 72, 320], (F16, None), (I4, Some((F32, [1, 32]))), F16),
    form([16, 40, 8192], (F16, None), (I4, Some((F16, [1, 64]))), F32),
    form([1, 33, 16416], (BF16, None), (I8, ROWS), BF16),
    form([9, 130, 272], (F16, None), (U8, Some((F16, [1, 128]))), F16),
    form([70, 70, 288], (F4E2M1, Some((F8E8M0, [1, 32]))), (F4E2M1, Some((F8E8M0, [1, 32]))), F32),
    form([5, 70, 288], (BF16, None), (F4E2M1, Some((F8E8M0, [1, 32]))), BF16),
    form([33, 70, 160], (I8, ROWS), (I4, Some((F16, [1, 64]))), F16),
    form([90, 7, 160], (I4, Some((F32, [1, 96]))), (BF16, None), BF16),
    form([7, 70, 272], (BF16, None), (F8E4M3, Some((F32, [32, 128]))), BF16),
    form([40, 35, 144], (F8E5M2, TENSOR), (F8E4M3, TENSOR), F16),
    form([17, 35, 144], (F8E4M3Fnuz, ROWS), (F8E4M3Fnuz, ROWS), F32),
    form([17, 35, 144], (F8E4M3, ROWS), (F8E4M3, ROWS), F32),
    form([17, 35, 144], (I8, None), (I8, None), I32),
    form([17, 36, 144], (I8, None), (I8, None), I32),
    form([17, 35, 160], (U8, None), (I4, None), I32),
    form([1, 200, 528], (F8E4M3, TENSOR), (F8E4M3, TENSOR), BF16),
    form([130, 136, 272], (F8E5M2, ROWS), (F8E5M2, Some((F32, [128, 128]))), F16),
    form([66, 72, 160], (F8E4M3, Some((F8E8M0, [1, 32]))), (F8E4M3, Some((F8E8M0, [1, 32]))), BF16),
    form([66, 72, 400], (I8, ROWS), (I8, ROWS), F32),
    form([66, 72, 400], (I8, ROWS), (I8, Some((F16, [1, 64]))), F16),
    Form { batches: [&[3], &[]], ..form([2, 40, 160], (I8, Some((F32, [2, 32]))), (I8, ROWS), BF16) },
    Form { batches: [&[], &[2]], ..form([5, 40, 160], (F8E4M3, ROWS), (F8E4M3, ROWS), BF16) },
    Form { batches: [&[2], &[2]], ..form([5, 40, 160], (F16, None), (I4, Some((F16, [1, 32]))), F16) },
];

/// Enough tiles that the widest schedules are taken, and that some blocks take two.
const LARGE: &[Form] = &[
    Form { is_turned: true, ..form([512, 512, 48], (I8, ROWS), (I8, TENSOR), F16) },
    form([1, 14336, 1152], (BF16, None), (I4, Some((BF16, [1, 128]))), BF16),
    form([5, 40003, 1280], (BF16, None), (I4, Some((BF16, [1, 32]))), BF16),
    form([16, 4096, 7168], (F16, None), (I4, Some((F16, [1, 128]))), F16),
    Form { has_epilogue: true, ..form([1100, 7400, 144], (F8E4M3, ROWS), (F8E4M3, ROWS), BF16) },
    form([1100, 3600, 144], (F8E4M3, Some((F32, [1, 128]))), (F8E4M3, Some((F32, [128, 128]))), BF16),
];

fn check_on(device: &Device, layout: Layout, forms: &[Form]) -> Result<()> {
    forms.iter().try_for_each(|&form| {
        println!("{form:?} on {device}");
        try_once(device, form.out, layout, |trial| {
            let plan = check(trial, form)?;
            assert!(form.is_turned || !plan.contains("multiply_any_codes"), "{plan}");
            Ok(())
        })
    })
}

#[test]
fn aligned_operands_match_the_reference() -> Result<()> {
    for device in devices().iter().filter(|device| device.info().warp_size > 1) {
        if is_gpu(device) || tries_everything() {
            check_on(device, Layout::Contiguous, ALIGNED)?;
            check_on(device, Layout::Padded, &ALIGNED[1..2])?;
        } else if device.info().warp_size == 32 {
            check_on(device, Layout::Contiguous, &ALIGNED[..3])?;
        }
    }
    Ok(())
}

#[test]
fn many_unaligned_rows_match_the_reference() -> Result<()> {
    let tall = form([67, 70, 37], (F8E4M3, Some((F32, [2, 32]))), (I4, ROWS), F16);
    let tall = Form { has_epilogue: true, ..tall };
    let is_tried = |device: &&Device| is_gpu(device) || tries_everything() || device.info().warp_size != 32;
    for device in devices().iter().filter(is_tried) {
        try_once(device, F16, Layout::Reversed, |trial| check(trial, tall).map(drop))?;
    }
    Ok(())
}

#[test]
fn large_products_match_the_reference() -> Result<()> {
    if !devices().iter().any(is_gpu) {
        skip("large products need a GPU");
    }
    for device in devices().iter().filter(|device| is_gpu(device)) {
        check_on(device, Layout::Contiguous, LARGE)?;
    }
    Ok(())
}

#[test]
fn aligned_operands_are_right_on_amd() -> Result<()> {
    let (targets, count) =
        if tries_everything() { (&["gfx942", "gfx1100"][..], ALIGNED.len()) } else { (&["gfx942"][..], 1) };
    let mut emulated = targets.iter().filter_map(|target| open_emulated(target));
    emulated.try_for_each(|device| check_on(&device, Layout::Contiguous, &ALIGNED[..count]))
}

#[test]
fn a_models_products_compile_for_hopper_and_store_no_weights() -> Result<()> {
    let (n, k, device) = (6144, 4096, Device::new("null:sm_90")?);
    let absent = |dtype, dims: &[usize]| Geometry::contiguous(dtype, dims).map(Tensor::without_storage);
    for (m, input, weight, groups) in [(8, BF16, I4, k / 128), (4096, F8E4M3, F8E4M3, 1)] {
        let (x, w, out) = (absent(input, &[m, k])?, absent(weight, &[n, k])?, absent(BF16, &[m, n])?);
        let scale = absent(F32, &[n, groups])?;
        match ops::scaled_linear_get_workspace_size(
            &device,
            &x,
            &w,
            None,
            Some(&scale),
            None,
            None,
            None,
            None,
            None,
            None,
            &out,
        ) {
            Err(error) if error.kind() == ErrorKind::Unavailable => skip_for_missing_tool(&error.to_string()),
            planned => assert!(planned?.workspace_size() <= n * k / 8),
        }
    }
    Ok(())
}

#[test]
fn scales_may_be_single_or_vectors_and_the_input_a_vector() {
    on_first_device_and_gpu(|device, stream| {
        let (x, w) = (device.tensor(&[2], &[1i8, -2])?, device.tensor(&[3, 2], &[1i8, 1, 0, 2, 3, 0])?);
        let (single, rows) = (device.tensor(&[], &[0.5f32])?, device.tensor(&[3], &[1f32, 2.0, 4.0])?);
        let bias = device.zeros(F32, &[3])?;
        let y = ops::scaled_linear(
            stream,
            &x,
            &w,
            Some(&single),
            Some(&rows),
            Some(&bias),
            None,
            None,
            None,
            Some("relu"),
            None,
        )?;
        assert_eq!((y.dims(), y.to_vec::<f32>()?), (&[3][..], vec![0.0, 0.0, 6.0]));
        Ok(())
    });
}

#[test]
fn refuses_scales_that_do_not_fit() {
    on_first_device_and_gpu(|device, stream| {
        let (x, w) = (device.zeros(F16, &[2, 10])?, device.zeros(I8, &[3, 10])?);
        let call = |dims: &[usize], block: Option<&[usize]>, dtype| {
            ops::scaled_linear(
                stream,
                &x,
                &w,
                None,
                Some(&device.zeros(F32, dims)?),
                None,
                None,
                block,
                None,
                None,
                dtype,
            )
        };
        assert_refused(call(&[5], None, None), &["`weight_scale`", "[5]", "one scale for each row"]);
        assert_refused(call(&[3, 3], None, None), &["`weight_scale`", "evenly", "`weight_block_size`"]);
        assert_refused(call(&[3, 3], Some(&[5]), None), &["[3, 2]", "`weight_block_size` is [5]"]);
        assert_refused(call(&[3, 2], Some(&[0]), None), &["`weight_block_size`", "positive", "[0]"]);
        assert_refused(call(&[2, 3, 2], None, None), &["`weight_scale`", "batch dims"]);
        assert_refused(call(&[3, 2], None, Some(I32)), &["i32", "`input` is f16"]);
        let short = w.narrow(1, 0, 9)?;
        assert_refused(
            ops::scaled_linear(stream, &x, &short, None, None, None, None, None, None, None, None),
            &["last dims", "[3, 9]"],
        );
        Ok(())
    });
}
