//! The strides of outputs that are allocated under `MemoryFormat::Preserve`. Python's tests compare many with PyTorch's.

use oparg::{DataType, Geometry, MemoryFormat, Op, TensorRef, op_attr, op_input, op_option, ops, params};

use crate::common::on_first_device_and_gpu;

const PRESERVE: MemoryFormat = MemoryFormat::Preserve;

#[test]
fn a_convolution_keeps_channels_last_only_when_asked() {
    on_first_device_and_gpu(|device, stream| {
        let input = device.tensor(&[1, 1, 3, 2], &[1f32, 2.0, 3.0, 4.0, 5.0, 6.0])?.permute(&[0, 3, 1, 2])?;
        let weight = device.tensor(&[2, 2, 1, 2], &[1f32, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0])?;
        for (format, strides) in [(PRESERVE, [4, 1, 4, 2]), (MemoryFormat::Contiguous, [4, 2, 2, 1])] {
            let out = ops::CONVOLUTION.run(stream, (op_input!(input, weight), op_option!(format)))?.remove(0);
            assert_eq!((out.strides(), out.to_vec::<f32>()?), (&strides[..], vec![1.0, 3.0, 4.0, 6.0]));
        }
        Ok(())
    });
}

/// Casts `x`, and checks that a called op's temporary follows too.
static UNDECLARED: Op = Op::new("undeclared", |args, plan| {
    let x: TensorRef = args.input(0)?;
    let cast = plan.call(&ops::COPY, (op_input!(x), op_attr!(DataType::F64), op_option!(PRESERVE)))?[0];
    assert_eq!(cast.strides(), [1, 3]);
    let out = plan.output(0, x.dims(), DataType::F64)?;
    plan.copy(cast, out)
})
.params(params![x: Tensor => out: Tensor]);

#[test]
fn an_op_without_rules_follows_the_input_that_has_its_dims_and_leaves_no_gaps() {
    on_first_device_and_gpu(|device, stream| {
        let x = device.tensor(&[2, 4], &[1f32, 2.0, 3.0, 0.0, 4.0, 5.0, 6.0, 0.0])?.narrow(1, 0, 3)?.transpose(0, 1)?;
        let out = UNDECLARED.run(stream, (op_input!(x), op_option!(PRESERVE)))?.remove(0);
        assert_eq!(*out.geometry(), Geometry::strided(DataType::F64, &[3, 2], &[1, 3])?);
        assert_eq!(out.to_vec::<f64>()?, [1.0, 4.0, 2.0, 5.0, 3.0, 6.0]);
        Ok(())
    });
}
