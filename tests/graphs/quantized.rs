//! Dequantize nodes that join the matmul which reads them.

use oparg::DataType::{self, BF16, F8E4M3, F8E8M0, F16, F32, I4, I8, I32};
use oparg::graph::node::BlockScaleDequantize;
use oparg::graph::node::PointwiseMode::{Add, ReluFwd};
use oparg::graph::signature::{Op, Override, Quantization, Signature, SignatureOp};
use oparg::graph::{Bindings, GraphBuilder, GraphOp, RunOptions, TensorAttributes, Uid};
use oparg::{Device, Geometry, Result, Tensor};

use crate::matmul::product;
use crate::norm::{builder, tensor};
use crate::support::check;

fn stages(op: &GraphOp) -> usize {
    op.to_string().lines().count()
}

#[test]
fn both_factors_a_bias_and_an_activation_are_one_stage() -> Result<()> {
    let mut graph = builder(F32, F32);
    let (a, a_scale) = (tensor(&mut graph, "a", &[2, 5, 40], F8E4M3), tensor(&mut graph, "a_scale", &[1, 5, 2], F16));
    let (b, b_scale) = (tensor(&mut graph, "b", &[1, 40, 6], I8), tensor(&mut graph, "b_scale", &[1, 3, 2], I8));
    let a = graph.add(BlockScaleDequantize::new(a, a_scale, &[2, 1, 32]))?.y;
    let b = graph.add(BlockScaleDequantize::new(b, b_scale, &[16, 4]).is_negative_scale(true))?.y;
    let (c, bias) = (graph.matmul(a, b)?, graph.input("bias", &[6]));
    let biased = graph.pointwise(Add, &[c, bias])?;
    let y = graph.pointwise(ReluFwd, &[biased])?;
    graph.output(y, "y")?;
    let op = check(graph.finish()?, |given| {
        let a: Vec<_> = (0..400).map(|at| given["a"][at] * given["a_scale"][at / 40 % 5 * 2 + at % 40 / 32]).collect();
        let b: Vec<_> = (0..240).map(|at| given["b"][at] / given["b_scale"][at / 96 * 2 + at % 6 / 4].exp2()).collect();
        let sums = product(&a, &b, 40).into_iter().zip(given["bias"].iter().cycle());
        vec![("y", sums.map(|(sum, bias)| (sum + bias).max(0.0)).collect())]
    });
    assert_eq!(stages(&op), 1, "{op}");
    Ok(())
}

#[test]
fn a_weight_is_stored_only_if_more_than_matmuls_need_it() -> Result<()> {
    for (is_output, expected_stages) in [(false, 2), (true, 3)] {
        let mut graph = builder(F32, F32);
        let (codes, scale) = (tensor(&mut graph, "codes", &[8, 8], I8), graph.input("scale", &[1, 8]));
        let (x, weight) = (graph.input("x", &[3, 8]), graph.add(BlockScaleDequantize::new(codes, scale, &[8, 1]))?.y);
        let hidden = graph.matmul(x, weight)?;
        let y = graph.matmul(hidden, weight)?;
        graph.output(y, "y")?;
        graph.output(weight, "weight")?.is_virtual = !is_output;
        let op = check(graph.finish()?, |given| {
            let weight: Vec<_> = (0..64).map(|at| given["codes"][at] * given["scale"][at % 8]).collect();
            vec![("y", product(&product(&given["x"], &weight, 8), &weight, 8)), ("weight", weight)]
        });
        assert_eq!(stages(&op), expected_stages, "{op}");
    }
    Ok(())
}

const SIZE: i64 = 2048;

/// A factor of `dims`, which is dequantized if it has a block.
fn factor(graph: &mut GraphBuilder, dims: [i64; 2], dtype: DataType, block: Option<[i32; 2]>) -> Result<Uid> {
    let codes = graph.tensor(TensorAttributes::new("", &dims).with_dtype(dtype));
    let Some(block) = block else { return Ok(codes) };
    let scale = tensor(graph, "", &[0, 1].map(|axis| dims[axis] / i64::from(block[axis])), F8E8M0);
    Ok(graph.add(BlockScaleDequantize::new(codes, scale, &block))?.y)
}

#[test]
fn the_workspace_holds_no_dequantized_matrix() -> Result<()> {
    let host = Device::new("host")?;
    let forms = [
        (F8E4M3, Some([1, 32]), F8E4M3, Some([32, 1]), F32),
        (BF16, None, I4, Some([128, 1]), F32),
        (F8E4M3, None, F8E4M3, None, F32),
        (I8, None, I8, None, I32),
    ];
    for (a, a_block, b, b_block, sums) in forms {
        let mut graph = builder(sums, sums);
        let (a, b) = (factor(&mut graph, [4, SIZE], a, a_block)?, factor(&mut graph, [SIZE, SIZE], b, b_block)?);
        let c = graph.matmul(a, b)?;
        graph.output(c, "c")?;
        let op = GraphOp::new(graph.finish()?, &RunOptions::default())?;
        let ports = op.inputs().iter().chain(op.outputs());
        let tensors: Vec<_> = ports.map(|port| (port.uid, Tensor::without_storage(port.geometry))).collect();
        let bindings = tensors.iter().map(|(uid, tensor)| (*uid, tensor)).collect();
        assert_eq!(op.get_workspace_size(&host, &bindings)?.workspace_size(), 0, "{op}");
    }

    let size = SIZE as usize;
    let absent = |dtype, dims: [usize; 2]| Geometry::contiguous(dtype, &dims).map(Tensor::without_storage);
    let (b, scale, c) =
        (absent(I4, [size, size])?.transpose(0, 1)?, absent(F32, [size / 128, size])?, absent(F32, [4, size])?);
    for dtype in [F16, I8] {
        let weight = Override::new("B").dtype(I4).quantized(Quantization::new("scale"));
        let overrides = [weight, Override::new("A").dtype(dtype)];
        let ops = [Op::gemm("A", "B", "C")];
        let op =
            SignatureOp::new(&Signature::new(&ops).dtype(F32).overrides(&overrides).resolve(), &RunOptions::default())?;
        let a = absent(dtype, [4, size])?;
        let bindings = Bindings::new().bind("A", &a).bind("B", &b).bind("scale", &scale).bind("C", &c);
        assert_eq!(op.get_workspace_size(&host, &bindings)?.workspace_size(), 0);
    }
    Ok(())
}
