//! Tensors that share memory.

use oparg::{Scalar, TensorRef, Workspace, op_input, op_output, ops};

use crate::common::{Random, assert_refused, execute, on_first_device_and_gpu as on_devices};
use crate::support::{AXPY, axpy, counting, floats, read, steps};

#[test]
fn in_place_needs_no_temporary_only_where_the_op_allows_it() {
    on_devices(|device, stream| {
        let (x, y) = (floats(device, &[1.0, 2.0]), floats(device, &[10.0, 10.0]));
        let (allowed, copied) = (axpy(device, &x, &y, 1.0, &y)?, axpy(device, &x, &y, 1.0, &x)?);
        assert_eq!([steps(&allowed), steps(&copied)], [1, 2]);
        execute(Ok(allowed), stream)?;
        execute(Ok(copied), stream)?;
        assert_eq!([read(&x), read(&y)], [[12.0, 14.0], [11.0, 12.0]]);
        Ok(())
    });
}

#[test]
fn column_slices_of_one_buffer_are_apart() {
    on_devices(|device, stream| {
        let whole = counting(device, &[2, 6]);
        let [a, b, out] = [0, 2, 4].map(|start| whole.narrow(1, start, 2).unwrap());
        let executor = ops::add_get_workspace_size(device, &a, &b, 1.into(), &out)?;
        assert_eq!(executor.workspace_size(), 0);
        execute(Ok(executor), stream)?;
        assert_eq!(read(&out), [2.0, 4.0, 14.0, 16.0]);
        Ok(())
    });
}

#[test]
fn any_overlap_of_input_and_output_acts_as_if_the_input_were_read_first() {
    on_devices(|device, stream| {
        let mut random = Random::new(7);
        for _ in 0..300 {
            let whole = counting(device, &[80]);
            let mut view = || {
                let (strides, offset) = ([[3, 1], [1, 3], [8, 1], [8, 2], [16, 5]][random.below(5)], random.below(20));
                let places: Vec<_> =
                    (0..9).map(|index| offset + index / 3 * strides[0] + index % 3 * strides[1]).collect();
                (whole.as_strided(&[3, 3], &strides, offset).unwrap(), places)
            };
            let ((from, sources), (to, targets)) = (view(), view());
            let mut expected = read(&whole);
            targets.iter().zip(&sources).for_each(|(&target, &source)| expected[target] = source as f32);
            stream.copy(&from, &to)?;
            assert_eq!(read(&whole), expected, "from {from:?} to {to:?}");
        }
        Ok(())
    });
}

#[test]
fn foreign_tensors_alias_by_address() {
    on_devices(|device, stream| {
        let whole = counting(device, &[5]);
        // SAFETY: the range is inside `whole`, whose clone is the owner.
        let shifted =
            unsafe { device.wrap(whole.address().unwrap() + 4, *whole.narrow(0, 0, 4)?.geometry(), whole.clone()) }?;
        execute(axpy(device, &whole.narrow(0, 0, 4)?, &floats(device, &[0.0; 4]), 1.0, &shifted), stream)?;
        assert_eq!(read(&shifted), [0.0, 1.0, 2.0, 3.0]);
        Ok(())
    });
}

#[test]
fn a_nested_call_sees_aliases_of_the_outer_one() {
    static SHIFT: oparg::Op = oparg::Op::new("shift", |args, plan| {
        let input: TensorRef = args.input(0)?;
        let out = plan.output(0, input.dims(), input.dtype())?;
        plan.copy(input.narrow(0, 0, 3)?, out.narrow(0, 1, 3)?)
    })
    .params(oparg::params![input: Tensor => out: Tensor])
    .in_place(&[("out", "input")]);
    on_devices(|device, stream| {
        let tensor = counting(device, &[4]);
        assert_eq!(steps(&SHIFT.get_workspace_size(device, (op_input!(tensor), op_output!(tensor)))?), 2);
        SHIFT.run(stream, (op_input!(tensor), op_output!(tensor)))?;
        assert_eq!(read(&tensor), [0.0, 0.0, 1.0, 2.0]);
        Ok(())
    });
}

#[test]
fn overlaps_in_long_lists_are_found_whatever_the_order_of_addresses() {
    let op = op!([a: Tensors => out: Tensors], |args, plan| {
        let inputs: Vec<TensorRef> = args.input(0)?;
        let outputs = plan.output_list(0, inputs.iter().map(|input| (input.dims(), input.dtype())))?;
        inputs.into_iter().zip(outputs).try_for_each(|(input, output)| plan.copy(input, output))
    });
    on_devices(|device, stream| {
        let mut random = Random::new(3);
        for _ in 0..60 {
            let whole = counting(device, &[24, 4]);
            let sources: Vec<_> = (0..6).map(|_| random.below(24)).collect();
            let mut targets: Vec<_> = (0..24).collect();
            (0..6).for_each(|index| targets.swap(index, index + random.below(24 - index)));
            let rows = |indices: &[usize]| indices.iter().map(|&row| whole.select(0, row).unwrap()).collect::<Vec<_>>();
            op.run(stream, (op_input!(rows(&sources)), op_output!(rows(&targets[..6]))))?;
            for (output, source) in rows(&targets[..6]).iter().zip(sources) {
                assert_eq!(read(output)[0], 4.0 * source as f32);
            }
            assert_refused(
                op.run(stream, (op_input!(rows(&[0; 6])), op_output!(rows(&[9, 2, 3, 4, 9, 6])))),
                &["`out[0]` and `out[4]`"],
            );
        }
        Ok(())
    });
}

#[test]
fn many_columns_of_one_matrix_are_read_before_they_are_written_and_can_be_rebound() {
    const WIDTH: usize = 100;
    on_devices(|device, stream| {
        let columns = |matrix: &oparg::Tensor| (0..WIDTH).map(|at| matrix.select(1, at).unwrap()).collect::<Vec<_>>();
        let [first, second] = [(); 2].map(|()| counting(device, &[3, WIDTH]));
        let before = read(&first);
        // Each column gets the next one plus a half.
        let expected: Vec<_> = (0..3 * WIDTH).map(|at| before[at / WIDTH * WIDTH + (at + 1) % WIDTH] + 0.5).collect();
        let mut outputs = columns(&first);
        let inputs = [&outputs[1..], &outputs[..1]].concat();
        let plan = |outputs: &[oparg::Tensor]| {
            ops::FOREACH_ADD.get_workspace_size(device, (op_input!(inputs, Scalar::from(0.5)), op_output!(outputs)))
        };
        let executor = plan(&outputs)?;
        let workspace = device.alloc(executor.workspace_size())?;
        let mut recording = stream.record(|stream| executor.execute(&workspace, stream))?;
        recording.replay(stream)?;
        assert_eq!(read(&first), expected);

        recording.rebind(&outputs.iter().zip(&columns(&second)).collect::<Vec<_>>())?;
        recording.replay(stream)?;
        assert_eq!([read(&first), read(&second)], [&expected[..]; 2]);

        outputs[70] = outputs[7].clone();
        assert_refused(plan(&outputs), &["`out[7]` and `out[70]`"]);
        Ok(())
    });
}

#[test]
fn outputs_that_overlap_themselves_or_the_workspace_are_refused() {
    on_devices(|device, stream| {
        let (cell, whole) = (floats(device, &[5.0]), counting(device, &[2, 64]));
        let repeated = cell.broadcast_to(&[3])?;
        assert_refused(axpy(device, &repeated, &repeated, 1.0, &repeated), &["`out`", "must not share memory"]);
        assert_refused(repeated.write(&[1f32, 2.0, 3.0]), &["must not share memory"]);
        assert_eq!(read(&cell), [5.0]);

        let (x, y) = (whole.select(1, 0)?, floats(device, &[0.0; 2]));
        let executor = AXPY.get_workspace_size(device, (op_input!(x, y, Scalar::from(1)), op_output!(y)))?;
        assert_refused(executor.execute(&Workspace::from_tensor(&whole)?, stream), &["workspace overlaps `x`"]);
        Ok(())
    });
}
