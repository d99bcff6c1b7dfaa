use oparg::testing::{Array, Check, Trial};
use oparg::{DataType, PlanCache, Result, Scalar, Tensor, op_input, op_output, ops};

use crate::common::{Random, assert_refused, on_each_device, on_first_device_and_gpu};
use crate::foreach::tensors;
use crate::formula::planned;
use crate::harness::{Case, FLOATS};

cases! {
    adamw: Case { dtypes: FLOATS, shapes: &[&[4501], &[5, 32], &[]], rounds: 1, call: check_adamw };
}

#[derive(Clone, Copy)]
struct Settings {
    lr: f64,
    step: i32,
    betas: [f64; 2],
    eps: f64,
    weight_decay: f64,
}

/// The new parameter and moments, by the algorithm in the documentation of `torch.optim.AdamW`.
fn reference([param, grad, first, second]: [f64; 4], settings: Settings) -> [f64; 3] {
    let Settings { lr, step, betas: [beta1, beta2], eps, weight_decay } = settings;
    let (first, second) = (beta1 * first + (1.0 - beta1) * grad, beta2 * second + (1.0 - beta2) * grad * grad);
    let (first_hat, second_hat) = (first / (1.0 - beta1.powi(step)), second / (1.0 - beta2.powi(step)));
    [param * (1.0 - lr * weight_decay) - lr * first_hat / (second_hat.sqrt() + eps), first, second]
}

fn check_adamw(trial: &mut Trial) -> Result<()> {
    let shapes = [trial.shape, &[0], &[3]];
    let [params, grads, firsts] = [(); 3].map(|()| shapes.map(|dims| trial.input(dims)));
    let seconds = shapes.map(|dims| {
        let values = Array::from_fn(dims, |_| trial.random.between(0.0, 2.0));
        trial.input_from(trial.dtype, &values)
    });
    let settings = Settings { lr: 0.5, step: 3, betas: [0.8, 0.9], eps: 0.1, weight_decay: 0.3 };
    let Settings { lr, step, betas, eps, weight_decay } = settings;
    let lists = [&params, &grads, &firsts, &seconds];
    let [p, g, m, v] = lists.map(|list| tensors(list));
    let executor = trial.run(ops::adamw_get_workspace_size(
        &trial.device,
        &p,
        &g,
        &m,
        &v,
        lr.into(),
        step.into(),
        betas,
        eps,
        weight_decay,
    ))?;
    assert_eq!(executor.workspace_size(), 0);
    for (index, dims) in shapes.into_iter().enumerate() {
        for (which, list) in [&params, &firsts, &seconds].into_iter().enumerate() {
            let expected =
                Array::from_fn(dims, |at| reference(lists.map(|list| list[index].array.at(at)), settings)[which]);
            trial.expect(&list[index], &expected);
        }
    }
    Ok(())
}

#[test]
fn four_hundred_tensors_take_steps_with_new_rates_and_one_plan() {
    on_each_device(|device, stream| {
        let (mut random, len) =
            (Random::new(1), |index: usize| if index.is_multiple_of(97) { 8200 + index } else { index % 23 });
        let mut element =
            || [random.between(-1.0, 1.0) as f32 as f64, random.between(-1.0, 1.0) as f32 as f64, 0.0, 0.0];
        let mut states: Vec<Vec<_>> = (0..400).map(|index| (0..len(index)).map(|_| element()).collect()).collect();
        let lists = [0, 1, 2, 3].map(|which| {
            let values = |state: &[[f64; 4]]| state.iter().map(|element| element[which] as f32).collect::<Vec<_>>();
            states.iter().map(|state| device.tensor(&[state.len()], &values(state)).unwrap()).collect::<Vec<_>>()
        });
        let [p, g, m, v] = lists.each_ref().map(|list| list.iter().collect::<Vec<_>>());
        let (betas, eps, weight_decay, misses) = ([0.9, 0.999], 1e-8, 0.1, PlanCache::stats().misses);
        for (step, lr) in [(1, 0.1), (2, 0.05), (3, 0.2)] {
            ops::adamw(stream, &p, &g, &m, &v, lr.into(), step.into(), betas, eps, weight_decay)?;
            for element in states.iter_mut().flatten() {
                [element[0], element[2], element[3]] =
                    reference(*element, Settings { lr, step, betas, eps, weight_decay });
            }
        }
        assert_eq!(PlanCache::stats().misses, misses + 1);
        for (which, list) in lists.iter().enumerate() {
            for (index, (tensor, state)) in list.iter().zip(&states).enumerate() {
                let close = |(got, want): (f32, &[f64; 4])| (f64::from(got) - want[which]).abs() < 1e-6;
                assert!(tensor.to_vec()?.into_iter().zip(state).all(close), "tensor {index} of list {which}");
            }
        }
        Ok(())
    });
}

#[test]
fn absent_attributes_are_the_defaults_and_absent_outputs_are_the_inputs() {
    on_first_device_and_gpu(|device, stream| {
        let state = [2.0, 1e-8, 1e-8, 1e-16];
        let [p, g, m, v] = state.map(|value: f64| [device.tensor(&[1], &[value]).unwrap()]);
        let outputs = ops::ADAMW.run(stream, op_input!(&p, &g, &m, &v, Scalar::from(0.5), Scalar::from(2)))?;
        let expected =
            reference(state, Settings { lr: 0.5, step: 2, betas: [0.9, 0.999], eps: 1e-8, weight_decay: 0.01 });
        assert_eq!((outputs.len(), p[0].to_vec::<f64>()?[0]), (3, outputs[0].to_vec::<f64>()?[0]));
        for (output, want) in outputs.iter().zip(expected) {
            assert!((output.to_vec::<f64>()?[0] / want - 1.0).abs() < 1e-12);
        }
        Ok(())
    });
}

#[test]
fn errors_name_the_argument_and_the_rule() {
    on_first_device_and_gpu(|device, _| {
        let [p, g, m, v] = [(); 4].map(|()| planned(DataType::F32, &[2]));
        let plan = |grads: &[&Tensor], lr: f64, step: i32, beta: f64, eps: f64| {
            ops::adamw_get_workspace_size(
                device,
                &[&p],
                grads,
                &[&m],
                &[&v],
                lr.into(),
                step.into(),
                [0.9, beta],
                eps,
                0.0,
            )
        };
        assert_refused(plan(&[], 0.1, 1, 0.9, 0.0), &["adamw", "`grads` must have 1", "has 0"]);
        assert_refused(plan(&[&planned(DataType::F32, &[3])], 0.1, 1, 0.9, 0.0), &["`grads[0]`", "`params[0]`", "[3]"]);
        assert_refused(plan(&[&planned(DataType::F16, &[2])], 0.1, 1, 0.9, 0.0), &["`grads[0]` must be f32", "f16"]);
        assert_refused(plan(&[&g], -0.1, 1, 0.9, 0.0), &["`lr` must be at least 0", "-0.1"]);
        assert_refused(plan(&[&g], 0.1, 0, 0.9, 0.0), &["`step` must be at least 1", "is 0"]);
        assert_refused(plan(&[&g], 0.1, 1, 1.0, 0.0), &["`betas`", "[0.9, 1.0]"]);
        assert_refused(plan(&[&g], 0.1, 1, 0.9, f64::NAN), &["`eps`", "NaN"]);
        Ok(())
    });
}

/// Half parameters beside f32 moments, where `lr` and `step` are tensors.
#[test]
fn mixed_dtypes_and_rates_in_tensors_match_the_reference() {
    let call = |trial: &mut Trial| {
        let (dims, wide) = (trial.shape, DataType::F32);
        let values = [0; 2].map(|_| Array::from_fn(dims, |_| trial.random.between(0.0, 2.0)));
        let lists = [
            trial.input(dims),
            trial.input(dims),
            trial.input_from(wide, &values[0]),
            trial.input_from(wide, &values[1]),
        ];
        let settings = Settings { lr: 0.5, step: 3, betas: [0.9, 0.999], eps: 1e-8, weight_decay: 0.01 };
        let (lr, step) = (trial.device.tensor(&[], &[0.5f32])?, trial.device.tensor(&[1], &[3i64])?);
        let [p, g, m, v] = lists.each_ref().map(|tensor| [&**tensor]);
        trial.run(
            ops::ADAMW.get_workspace_size(&trial.device, (op_input!(p, g, m, v, lr, step), op_output!(p, m, v))),
        )?;
        for (which, tensor) in [&lists[0], &lists[2], &lists[3]].into_iter().enumerate() {
            let old = |at: &[usize]| lists.each_ref().map(|list| list.array.at(at));
            trial.expect(tensor, &Array::from_fn(dims, |at| reference(old(at), settings)[which]));
        }
        Ok(())
    };
    Check::with("adamw", call).dtypes(&[DataType::BF16]).shapes(&[&[4501], &[5, 32]]).rounds(1).run();
}

#[test]
fn a_bad_step_in_a_tensor_is_reported_and_moves_no_parameter() {
    on_first_device_and_gpu(|device, stream| {
        let [p, g, m, v] = [(); 4].map(|()| [device.tensor(&[1], &[1f32]).unwrap()]);
        let stepped = ops::ADAMW.run(stream, op_input!(p, g, m, v, Scalar::from(0.5), device.tensor(&[], &[0f32])?));
        assert_refused(stepped.and_then(|_| stream.synchronize()), &["adamw", "`step` at least 1"]);
        assert_eq!(p[0].to_vec::<f32>()?, [1.0]);
        Ok(())
    });
}
