use oparg::testing::{Array, Data, Trial};
use oparg::{DataType, PlanCache, Result, Scalar, Tensor, ops};

use crate::common::{assert_refused, devices, execute, on_each_device, on_first_device_and_gpu};
use crate::formula::{assert_holds, case, planned, shared_dims};
use crate::harness::NUMBERS_AND_BOOL;

cases! {
    foreach_add: case(NUMBERS_AND_BOOL, check_foreach_add);
}

pub(crate) fn tensors(list: &[Data]) -> Vec<&Tensor> {
    list.iter().map(|data| &data.tensor).collect()
}

fn check_foreach_add(trial: &mut Trial) -> Result<()> {
    let (dims, dtype) = (shared_dims(trial), trial.dtype);
    // The long one takes several blocks, and ends in part of a vector.
    let shapes = [dims, &[0], if dims.contains(&0) { dims } else { &[9001] }];
    let [input, other] = [(); 2].map(|()| shapes.map(|dims| trial.input(dims)));
    let (out, alpha) =
        (shapes.map(|dims| trial.output(dtype, dims)), Scalar::from(if dtype == DataType::Bool { 1 } else { 3 }));
    trial.run(ops::foreach_add_get_workspace_size(
        &trial.device,
        &tensors(&input),
        &tensors(&other),
        alpha,
        &tensors(&out),
    ))?;
    for ((input, other), out) in input.iter().zip(&other).zip(&out) {
        let expected = Array::from_fn(out.dims(), |at| input.array.at(at) + alpha.to_f64() * other.array.at(at));
        trial.expect(out, &expected.rounded(dtype));
    }
    Ok(())
}

#[test]
fn four_hundred_tensors_are_updated_in_place_with_one_plan() {
    on_each_device(|device, stream| {
        // Slices of one buffer, at every alignment, with a gap after each.
        let buffer = device.tensor(&[400, 51], &(0..400 * 51).collect::<Vec<i32>>())?;
        let list = (0..400).map(|row| buffer.select(0, row)?.narrow(0, 0, row % 50)).collect::<Result<Vec<_>>>()?;
        let (list, misses): (Vec<_>, _) = (list.iter().collect(), PlanCache::stats().misses);
        for other in [100_000, 20_000] {
            let executor = ops::foreach_add_scalar_get_workspace_size(device, &list, other.into(), &list)?;
            assert_eq!(executor.workspace_size(), 0);
            execute(Ok(executor), stream)?;
        }
        assert_eq!(PlanCache::stats().misses, misses + 1);
        let expected: Vec<_> = (0..400 * 51).map(|at| if at % 51 < at / 51 % 50 { at + 120_000 } else { at }).collect();
        assert_holds(&buffer, &expected);
        Ok(())
    });
}

#[test]
fn each_entry_promotes_and_broadcasts_by_itself() {
    on_first_device_and_gpu(|device, stream| {
        let (ints, floats) = (device.tensor(&[2], &[1, 2])?, device.tensor(&[2], &[0.5f32, 1.5])?);
        let sums =
            ops::foreach_add(stream, &[&ints, &ints, &floats], &[&ints, &floats, &floats.narrow(0, 0, 1)?], 2.into())?;
        assert_holds(&sums[0], &[3, 6]);
        assert_holds(&sums[1], &[2f32, 5.0]);
        assert_holds(&sums[2], &[1.5f32, 2.5]);
        assert_holds(&ops::foreach_add_scalar(stream, &[&ints], 0.5.into())?[0], &[1.5f32, 2.5]);
        assert!(ops::foreach_add(stream, &[], &[], 1.into())?.is_empty());
        Ok(())
    });
}

#[test]
fn errors_name_the_list_and_the_element() {
    let (ints, bytes) = (&planned(DataType::I32, &[2]), &planned(DataType::F8E4M3, &[2]));
    let plan = |input: &[&Tensor], other: &[&Tensor], alpha: Scalar| {
        ops::foreach_add_get_workspace_size(&devices()[0], input, other, alpha, &[ints])
    };
    assert_refused(plan(&[ints], &[ints, ints], 1.into()), &["foreach_add", "`other` must have 1", "has 2"]);
    assert_refused(plan(&[ints], &[bytes], 1.into()), &["`other[0]` must be one of", "f8e4m3"]);
    assert_refused(plan(&[ints], &[ints], 0.5.into()), &["`alpha` must be an integer"]);
}
