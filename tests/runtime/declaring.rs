//! `#[op]`: what it checks, what it gives the body, and the functions that it writes.

use oparg::DataType::{F16, F32, F64, I32};
use oparg::{DataType, Device, ErrorKind, Geometry, ImplMode, OperandRef, Out, Planner, Result, ScalarRef, Tensor};
use oparg::{Error, TensorRef, op_attr, op_input, op_option, op_output, ops};

use crate::common::{assert_refused, execute, on_first_device_and_gpu};

fn blank(dtype: DataType, dims: &[usize]) -> Tensor {
    Tensor::without_storage(Geometry::contiguous(dtype, dims).unwrap())
}

fn null() -> Device {
    Device::new("null").unwrap()
}

/// Fails with what its body was given.
#[oparg::op]
fn names(
    _plan: &mut Planner,
    #[dims(n, 2 * n)] square: Option<TensorRef>,
    #[arg(dims(..batch, _, n), dtypes(F32, F16))] x: TensorRef,
    #[arg(dims(extra, 3), dtype(x))] first: Option<TensorRef>,
    #[dims(extra)] second: Option<TensorRef>,
    #[dims(.., n)] rest: Option<Vec<TensorRef>>,
) -> Result<()> {
    let given = [square.is_some(), first.is_some(), second.is_some(), rest.is_some()];
    Err(Error::invalid(format!("{batch:?} {n} {extra:?} {given:?}")))
}

#[test]
fn names_take_their_values_from_the_tensors_and_check_the_others() {
    let x = blank(F32, &[7, 6, 5, 4]);
    let call = |square: Option<&[usize]>, first: Option<&[usize]>, second: Option<&[usize]>| {
        let [square, first, second] = [square, first, second].map(|dims| dims.map(|dims| blank(F32, dims)));
        names_get_workspace_size(&null(), square.as_ref(), &x, first.as_ref(), second.as_ref(), None)
    };
    assert_refused(call(None, None, None), &["names: [7, 6] 4 None"]);
    assert_refused(call(Some(&[4, 8]), None, Some(&[9])), &["[7, 6] 4 Some(9)"]);
    assert_refused(
        call(Some(&[5, 10]), None, None),
        &["`square` must have dims [4, 8], but has [5, 10]", "[n, 2 * n]"],
    );
    assert_refused(call(None, Some(&[2, 3]), Some(&[9])), &["`second` must have dims [2], but has [9]"]);
    assert_refused(call(None, Some(&[2, 4]), None), &["`first` must have dims [2, 3], but has [2, 4]"]);
    assert_refused(call(None, Some(&[2]), None), &["`first` must have rank 2, as [extra, 3], but has dims [2]"]);

    let list = [&blank(I32, &[4]), &blank(I32, &[4, 5])];
    let result = names_get_workspace_size(&null(), None, &x, None, None, Some(&list));
    assert_refused(result, &["`rest[1]` must have dims [4, 4], but has [4, 5]"]);
    let result = names_get_workspace_size(&null(), None, &blank(F32, &[4]), None, None, None);
    assert_refused(result, &["`x` must have rank 2 or more, as [..batch, _, n], but has dims [4]"]);
}

#[test]
fn a_wrong_dtype_is_a_type_error_and_comes_before_wrong_dims() {
    let error = names_get_workspace_size(&null(), None, &blank(F64, &[]), None, None, None).unwrap_err();
    assert_eq!(error, Error::new(ErrorKind::WrongType, "names: `x` must be one of f32, f16, but is f64"));
    let (x, first) = (blank(F16, &[1, 1]), blank(F32, &[1, 3]));
    let result = names_get_workspace_size(&null(), None, &x, Some(&first), None, None);
    assert_refused(result, &["to match `x`: `first` must be f16, but is f32"]);
}

/// Fails with its attributes. See [`NAMES`], and `a[`b`]`.
#[oparg::op]
fn defaults(
    _plan: &mut Planner,
    mode: ImplMode,
    /// How many, over
    /// two lines.
    #[default(3)]
    count: usize,
    #[default(0.5)] scale: OperandRef,
    #[arg(keyword_only, default([1, -2]))] steps: Vec<i64>,
    #[default("up")] way: &str,
    #[default(I64)] dtype: DataType,
    #[default(f64::INFINITY)] most: f64,
    r#type: Option<bool>,
) -> Result<()> {
    Err(Error::invalid(format!("{mode:?} {count} {} {steps:?} {way} {dtype} {most} {type:?}", scale.dtype())))
}

#[test]
fn a_default_stands_for_what_is_left_out_or_absent() {
    let expected = ["defaults: Default 3 f64 [1, -2] up i64 inf None"];
    assert_refused(DEFAULTS.get_workspace_size(&null(), ()), &expected);
    assert_refused(DEFAULTS.get_workspace_size(&null(), (op_input!(None), op_attr!(None::<usize>))), &expected);
    assert_refused(DEFAULTS.get_workspace_size(&null(), op_option!(ImplMode::HighPrecision)), &["HighPrecision 3"]);
    let result = defaults_get_workspace_size(&null(), 4, 2, &[], "down", F16, 1.0, Some(true));
    assert_refused(result, &["Default 4 i32 [] down f16 1 Some(true)"]);
    assert_refused(DEFAULTS.get_workspace_size(&null(), op_attr!(-1)), &["attribute 0 (`count`)", "-1"]);
}

#[test]
fn the_static_has_the_parameters_and_the_documentation() {
    assert_eq!(
        format!("{DEFAULTS:?}"),
        "defaults(count: Int?, scale: TensorOrScalar?, *, steps: Ints?, way: Str?, dtype: DataType?, most: Float?, \
         type: Bool? => )"
    );
    assert_eq!(
        DEFAULTS.documentation(),
        "Fails with its attributes. See `names`, and `a[`b`]`.\n\n- `count`: How many, over\n  two lines."
    );
    assert_eq!(op!(|_, _| Ok(())).documentation(), "");
    assert!(PARTS.allows_in_place("whole", "x") && !PARTS.allows_in_place("first", "x"));
}

/// A copy of `x`, its first row if that is asked for, and copies of `list` as `dtype`.
#[oparg::op(in_place(whole = x))]
fn parts(
    plan: &mut Planner,
    #[dims(_, ..row)] x: TensorRef,
    list: Vec<TensorRef>,
    has_first: bool,
    dtype: DataType,
    #[arg(when(has_first), dims(..row), dtype(x))] first: Option<Out>,
    #[arg(like(list), dtype(dtype))] copies: Vec<Out>,
    #[arg(like(x), dtype(whole || x), dtypes(x, F64))] whole: Option<Out>,
) -> Result<()> {
    if let Some(first) = first {
        plan.copy(x.narrow(0, 0, 1)?.reshape(&row)?, first)?;
    }
    for (from, to) in list.into_iter().zip(copies).chain(whole.map(|whole| (x, whole))) {
        plan.call(&ops::COPY, (op_input!(from), op_output!(to)))?;
    }
    Ok(())
}

#[test]
fn one_call_tells_conditional_outputs_and_lists_apart() {
    on_first_device_and_gpu(|device, stream| {
        let x = device.tensor(&[2, 2], &[1f32, 2.0, 3.0, 4.0])?;
        let (first, copies, whole) = parts(stream, &x, &[&x, &x.narrow(0, 1, 1)?], true, I32)?;
        assert_eq!(first.unwrap().to_vec::<f32>()?, [1.0, 2.0]);
        assert_eq!(
            copies.iter().map(Tensor::to_vec::<i32>).collect::<Result<Vec<_>>>()?,
            [vec![1, 2, 3, 4], vec![3, 4]]
        );
        assert_eq!(whole.to_vec::<f32>()?, [1.0, 2.0, 3.0, 4.0]);

        let (first, copies, whole) = parts(stream, &x, &[], false, I32)?;
        assert!(first.is_none() && copies.is_empty() && whole.dims() == [2, 2]);
        Ok(())
    });
}

#[test]
fn given_outputs_are_checked_against_the_rules() {
    let x = blank(F32, &[2, 3]);
    let call = |has_first, first: Option<&Tensor>, copies: &[&Tensor], whole: Option<&Tensor>| {
        parts_get_workspace_size(&null(), &x, &[&x], has_first, F32, first, copies, whole)
    };
    assert!(call(true, None, &[&x], None).is_ok() && call(false, None, &[&x], Some(&blank(F64, &[2, 3]))).is_ok());
    assert_refused(call(false, Some(&blank(F32, &[3])), &[&x], None), &["`first` was given", "does not produce it"]);
    assert_refused(call(true, Some(&x), &[&x], None), &["`first` must have dims [3], but has [2, 3]"]);
    assert_refused(call(true, None, &[], None), &["`copies`", "a list of 1 tensors"]);
    assert_refused(
        call(true, None, &[&x], Some(&blank(F16, &[2, 3]))),
        &["`whole` must be one of f32, f64, but is f16"],
    );
}

#[oparg::op]
fn shrink(
    plan: &mut Planner,
    #[dims(n)] x: TensorRef,
    less: usize,
    by: usize,
    #[arg(dims((n - less) / by), dtype(x))] out: Out,
) -> Result<()> {
    plan.zero(out)
}

#[test]
fn a_rule_that_gives_no_size_is_an_error_and_no_panic() {
    let call =
        |less: usize, by: usize| SHRINK.get_workspace_size(&null(), (op_input!(blank(F32, &[6])), op_attr!(less, by)));
    assert_eq!(call(1, 2).unwrap().omitted_outputs()[0].1.dims(), [2]);
    assert_refused(call(7, 2), &["shrink: `out`: no tensor has dims [-1]"]);
    assert_refused(call(0, 0), &["no tensor has dims [undefined]"]);
    assert_refused(call(usize::MAX, 1), &["no tensor has dims [-9"]);
}

#[oparg::op]
fn scale(
    plan: &mut Planner,
    #[arg(dtypes(F32), contiguous)] x: TensorRef,
    #[default(10)] factor: ScalarRef,
    #[arg(like(x), contiguous)] out: Out,
) -> Result<()> {
    const SOURCE: &str = "__global__ void probe(const float* x, float factor, float* out, int n) {
        for (int i = 0; i < n; ++i) out[i] = x[i] * factor;
    }";
    probe!(plan, SOURCE, (op_input!(x, factor), op_output!(out), op_attr!(x.len())))
}

#[test]
fn contiguous_tensors_are_copied_in_and_back() {
    on_first_device_and_gpu(|device, stream| {
        let x = device.tensor(&[2, 3], &[1f32, 2.0, 3.0, 4.0, 5.0, 6.0])?.transpose(0, 1)?;
        let wide = device.zeros(F32, &[3, 3])?;
        execute(scale_get_workspace_size(device, &x, 2.into(), &wide.narrow(1, 1, 2)?), stream)?;
        assert_eq!(wide.to_vec::<f32>()?, [0.0, 2.0, 8.0, 0.0, 4.0, 10.0, 0.0, 6.0, 12.0]);
        assert_eq!(SCALE.run(stream, op_input!(x))?[0].to_vec::<f32>()?, [10.0, 40.0, 20.0, 50.0, 30.0, 60.0]);
        Ok(())
    });
}
