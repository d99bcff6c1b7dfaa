//! Products in uneven groups, and their gradient.

use oparg::DataType::{self, BF16, F16, F32, I32, I64};
use oparg::testing::{Array, Data, Layout, Trial, devices};
use oparg::{Device, ErrorKind, Result, ops};
use oparg_testing::internal::tries_everything;

use crate::common::{assert_refused, is_gpu, on_first_device_and_gpu, skip_for_missing_tool};
use crate::harness::{Case, FLOATS, try_once};

// A shape is the rows, k, n, and the experts.
cases! {
    grouped_matmul: Case {
        dtypes: FLOATS,
        shapes: &[&[75, 19, 35, 3], &[9, 41, 133, 2], &[4, 0, 3, 2], &[0, 5, 3, 1]],
        rounds: 1,
        call: |trial| check_product(trial, Form::in_turn(trial)),
    };
    grouped_matmul_grad_weight: Case {
        dtypes: FLOATS,
        shapes: &[&[75, 19, 35, 3], &[9, 67, 5, 2], &[4, 0, 3, 2], &[0, 5, 3, 1]],
        rounds: 1,
        call: |trial| check_gradient(trial, Form::in_turn(trial)),
    };
}

#[derive(Clone, Copy)]
struct Form {
    shape: [usize; 4],
    are_starts: bool,
    gathers: bool,
    scatters: bool,
    out: DataType,
    /// Whether the weight, or its gradient, is a transposed view.
    is_turned: bool,
}

impl Form {
    fn new(shape: [usize; 4], out: DataType) -> Self {
        Self { shape, are_starts: false, gathers: false, scatters: false, out, is_turned: false }
    }

    fn in_turn(trial: &Trial) -> Self {
        let plain = Self::new(trial.shape.try_into().unwrap(), trial.dtype);
        let turn = trial.turn;
        Self { are_starts: turn % 2 == 1, gathers: turn % 3 == 1, scatters: turn % 5 == 2, ..plain }
    }
}

/// Random offsets with an empty group among them, and the group of each row.
fn offsets(trial: &mut Trial, rows: usize, count: usize, are_starts: bool) -> (Data, Vec<Option<usize>>) {
    let mut offsets: Vec<_> = (0..count).map(|_| trial.random.below(rows + 1)).collect();
    if count > 2 {
        offsets[0] = offsets[1];
    }
    offsets.sort_unstable();
    let group_of = |row: usize| match are_starts {
        true => offsets.iter().rposition(|&start| start <= row),
        false => offsets.iter().position(|&end| row < end),
    };
    let array = Array::from_fn(&[count], |at| offsets[at[0]] as f64);
    (trial.input_from(if are_starts { I32 } else { I64 }, &array), (0..rows).map(group_of).collect())
}

fn check_product(trial: &mut Trial, form: Form) -> Result<()> {
    let [rows, k, n, experts] = form.shape;
    let (offsets, groups) = offsets(trial, rows, 2 * experts, form.are_starts);
    let tokens = if form.gathers { rows / 2 + 1 } else { rows };
    let input = trial.input(&[tokens, k]);
    let weight = trial.input(&if form.is_turned { [experts, n, k] } else { [experts, k, n] });
    let sources: Vec<_> = (0..rows).map(|row| if form.gathers { trial.random.below(tokens) } else { row }).collect();
    let mut targets: Vec<_> = (0..rows).collect();
    (1..rows).filter(|_| form.scatters).for_each(|row| targets.swap(row, trial.random.below(row + 1)));
    // The index of a row in no group is never used.
    let mut index = |rows: &[usize]| {
        trial.input_from(I32, &Array::from_fn(&[rows.len()], |at| groups[at[0]].map_or(-1.0, |_| rows[at[0]] as f64)))
    };
    let (input_index, out_index) = (form.gathers.then(|| index(&sources)), form.scatters.then(|| index(&targets)));
    let out = trial.output(form.out, &[rows, n]);
    let matrices = if form.is_turned { weight.transpose(1, 2)? } else { weight.tensor.clone() };
    trial.run(ops::grouped_matmul_get_workspace_size(
        &trial.device,
        &input,
        &matrices,
        &offsets,
        input_index.as_deref(),
        out_index.as_deref(),
        form.are_starts,
        &out,
    ))?;
    let mut expected = Array::from_fn(&[rows, n], |_| 0.0);
    for (row, group) in groups.iter().enumerate().filter_map(|(row, group)| Some((row, (*group)?))) {
        let (own, matrix) = (&input.array.values[sources[row] * k..], &weight.array.values[group % experts * k * n..]);
        for column in 0..n {
            let factor = |term: usize| matrix[if form.is_turned { column * k + term } else { term * n + column }];
            expected.values[targets[row] * n + column] = (0..k).map(|term| own[term] * factor(term)).sum();
        }
    }
    trial.expect(&out, &expected);
    Ok(())
}

fn check_gradient(trial: &mut Trial, form: Form) -> Result<()> {
    let [rows, k, n, experts] = form.shape;
    let (offsets, groups) = offsets(trial, rows, experts, form.are_starts);
    // A row in no group must not reach any sum, even as a factor of 0.
    let mut factors = |columns: usize| {
        let array =
            Array::from_fn(&[rows, columns], |at| groups[at[0]].map_or(f64::NAN, |_| trial.random.between(-2.0, 2.0)));
        trial.input_from(trial.dtype, &array)
    };
    let (input, grad_out) = (factors(k), factors(n));
    let out = trial.output(form.out, &if form.is_turned { [experts, n, k] } else { [experts, k, n] });
    let matrices = if form.is_turned { out.transpose(1, 2)? } else { out.tensor.clone() };
    let device = trial.device;
    trial.run(ops::grouped_matmul_grad_weight_get_workspace_size(
        &device,
        &input,
        &grad_out,
        &offsets,
        form.are_starts,
        &matrices,
    ))?;
    let expected = Array::from_fn(out.dims(), |at| {
        let (term, column) = if form.is_turned { (at[2], at[1]) } else { (at[1], at[2]) };
        let own = (0..rows).filter(|&row| groups[row] == Some(at[0]));
        own.map(|row| input.array.values[row * k + term] * grad_out.array.values[row * n + column]).sum()
    });
    trial.expect(&out, &expected);
    Ok(())
}

type Call = fn(&mut Trial, Form) -> Result<()>;

/// Halves in whole vectors, which Hopper's kernel takes. Each form is another kernel, so the usual ones come first.
fn aligned() -> [(Call, DataType, Form); 8] {
    [
        (check_product, BF16, Form { is_turned: true, ..Form::new([300, 72, 40, 2], BF16) }),
        (check_gradient, BF16, Form::new([300, 40, 72, 3], BF16)),
        (check_product, F16, Form { are_starts: true, gathers: true, ..Form::new([200, 136, 488, 2], F16) }),
        (check_product, BF16, Form { scatters: true, is_turned: true, ..Form::new([150, 64, 256, 3], F32) }),
        (check_product, BF16, Form::new([170, 24, 136, 90], BF16)),
        (check_product, BF16, Form::new([1, 8, 8, 1], BF16)),
        (check_gradient, F16, Form { are_starts: true, is_turned: true, ..Form::new([400, 232, 136, 3], F32) }),
        (check_gradient, BF16, Form::new([200, 8, 16, 140], BF16)),
    ]
}

#[test]
fn aligned_halves_match_the_reference() -> Result<()> {
    for device in devices().iter().filter(|device| device.info().warp_size > 1) {
        let count = if is_gpu(device) || tries_everything() {
            usize::MAX
        } else {
            2 * usize::from(device.info().warp_size == 32)
        };
        for (call, dtype, form) in aligned().into_iter().take(count) {
            try_once(device, dtype, Layout::Padded, |trial| call(trial, form))?;
        }
    }
    Ok(())
}

#[test]
fn aligned_halves_compile_for_hopper() -> Result<()> {
    for (call, dtype, form) in aligned().into_iter().take(if tries_everything() { usize::MAX } else { 2 }) {
        match try_once(&Device::new("null:sm_90")?, dtype, Layout::Contiguous, |trial| call(trial, form)) {
            Err(error) if error.kind() == ErrorKind::Unavailable => skip_for_missing_tool(&error.to_string()),
            result => result?,
        }
    }
    Ok(())
}

#[test]
fn bad_offsets_and_indices_are_reported_and_never_followed() {
    on_first_device_and_gpu(|device, stream| {
        let (input, weight) = (device.tensor(&[3, 1], &[1f32, 2.0, 3.0])?, device.tensor(&[2, 1, 1], &[10f32, 100.0])?);
        for (offsets, bad) in [([2, 1], 1), ([-1, 3], -1), ([1, 4], 4), ([0, 1i64 << 32], 1i64 << 32)] {
            let offsets = device.tensor(&[2], &offsets)?;
            let out = ops::grouped_matmul(stream, &input, &weight, &offsets, None, None, false)?;
            assert_refused(stream.synchronize(), &["grouped_matmul", "`offsets`", &format!("found {bad}")]);
            assert_eq!(out.to_vec::<f32>()?, [0.0; 3]);
            let out = ops::grouped_matmul_grad_weight(stream, &input, &input, &offsets, false)?;
            assert_refused(stream.synchronize(), &["grouped_matmul_grad_weight", "`offsets`"]);
            assert_eq!(out.to_vec::<f32>()?, [0.0; 2]);
        }
        let offsets = device.tensor(&[2], &[1i64, 3])?;
        let cases = [
            (true, [2, 3, 0], "`input_index` must", [30.0, 0.0, 100.0]),
            (false, [1, -1, 0], "`out_index` must", [300.0, 10.0, 0.0]),
            (false, [2, 0, 2], "the same `out_index`", [200.0, 0.0, 300.0]),
        ];
        for (gathers, index, rule, expected) in cases {
            let index = device.tensor::<i32>(&[3], &index)?;
            let (input_index, out_index) = (gathers.then_some(&index), (!gathers).then_some(&index));
            let out = ops::grouped_matmul(stream, &input, &weight, &offsets, input_index, out_index, false)?;
            assert_refused(stream.synchronize(), &["grouped_matmul", rule]);
            assert_eq!(out.to_vec::<f32>()?, expected);
        }
        let three = device.zeros(I32, &[3])?;
        assert_refused(
            ops::grouped_matmul(stream, &input, &weight, &three, None, None, false),
            &["`offsets`", "multiple", "is 3"],
        );
        Ok(())
    });
}
