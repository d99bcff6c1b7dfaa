//! Ragged tensors, in attention and in other nodes.

use oparg::DataType::{F32, I32, I64};
use oparg::graph::node::PointwiseMode::Neg;
use oparg::graph::node::{Sdpa, SdpaBackward};
use oparg::graph::{Bindings, Graph, GraphBuilder, GraphInputs, Uid};
use oparg::testing::indices;
use oparg::{Result, Tensor};

use crate::attention::{plain, start, typed};
use crate::attention_features::finish;
use crate::attention_reference::Attention;
use crate::common::{Random, assert_refused, on_first_device_and_gpu};
use crate::support::compare;

/// What the memory of an output holds before a call.
const UNTOUCHED: f64 = 99.0;

/// How a tensor of `[3, heads, longest, columns]` lies in a vector.
#[derive(Clone, Copy)]
struct Layout {
    dims: [usize; 4],
    strides: [usize; 4],
    /// The first row and the rows of each sequence.
    rows: [[usize; 2]; 3],
}

impl Layout {
    const ROWS: usize = 11;

    fn by_token(dims: [usize; 4], rows: [[usize; 2]; 3]) -> Self {
        Self { dims, strides: [dims[1] * dims[2] * dims[3], dims[3], dims[1] * dims[3], 1], rows }
    }

    fn by_head(dims: [usize; 4], rows: [[usize; 2]; 3]) -> Self {
        Self { dims, strides: [1, Self::ROWS * dims[3], dims[3], 1], rows }
    }

    /// The offsets count rows.
    fn declare(&self, graph: &mut GraphBuilder, uid: Uid, offsets: Uid) -> Result<()> {
        let tensor = graph.tensor_mut(uid)?;
        tensor.strides = self.strides.map(|stride| stride as i64).into();
        (tensor.ragged_offset, tensor.ragged_offset_multiplier) = (Some(offsets), self.strides[2] as i64);
        Ok(())
    }

    fn memory(&self, padded: &[f64], spare: f64) -> Vec<f64> {
        let mut memory = vec![spare; Self::ROWS * self.dims[1] * self.dims[3]];
        for (at, &value) in indices(&self.dims).zip(padded).filter(|(at, _)| at[2] < self.rows[at[0]][1]) {
            memory[(self.rows[at[0]][0] + at[2]) * self.strides[2] + at[1] * self.strides[1] + at[3]] = value;
        }
        memory
    }
}

fn upload(device: &oparg::Device, values: &[f64]) -> Result<Tensor> {
    device.tensor(&[values.len()], &values.iter().map(|&value| value as f32).collect::<Vec<_>>())
}

/// With lengths, the sequences are out of order and have gaps between them.
#[test]
fn attention_takes_ragged_tensors_both_ways() -> Result<()> {
    let sizes = [3, 2, 1, 1, 4, 5, 3, 3];
    for has_lengths in [false, true] {
        let (queries, keys) = match has_lengths {
            false => ([[1, 4], [5, 0], [5, 2]], [[0, 3], [3, 2], [5, 5]]),
            true => ([[7, 4], [9, 0], [1, 2]], [[8, 3], [0, 2], [3, 5]]),
        };
        let dims = Attention::dims(sizes);
        let (by_query, by_key) = (Layout::by_token(dims[0], queries), Layout::by_token(dims[1], keys));
        let (by_value, by_row) = (Layout::by_head(dims[3], queries), Layout::by_head([3, 2, 4, 1], queries));
        let (mut graph, [q, k, v]) = start(F32, F32, sizes);
        let (d_o, stats) = (graph.input("do", &[3, 2, 4, 3]), graph.placeholder());
        let offsets =
            [typed(&mut graph, "query_offsets", I32, &[4, 1, 1, 1]), typed(&mut graph, "key_offsets", I64, &[4])];
        let lengths = ["queries", "keys"].map(|name| has_lengths.then(|| typed(&mut graph, name, I32, &[3, 1, 1, 1])));
        let node = Sdpa::new(q, k, v).seq_len_q(lengths[0]).seq_len_kv(lengths[1]).stats(stats);
        let o = graph.add(node.causal_mask_bottom_right(true))?.o;
        let node = SdpaBackward::new(q, k, v, o, d_o, stats).seq_len_q(lengths[0]).seq_len_kv(lengths[1]);
        let node = graph.add(node.causal_mask_bottom_right(true))?;
        let inputs = [(q, by_query, 0), (k, by_key, 1), (v, by_key, 1), (d_o, by_query, 0)];
        let outputs =
            [(o, by_value, 0), (stats, by_row, 0), (node.dq, by_query, 0), (node.dk, by_key, 1), (node.dv, by_key, 1)];
        for (uid, layout, side) in inputs.iter().chain(&outputs) {
            layout.declare(&mut graph, *uid, offsets[*side])?;
        }
        let named: Vec<_> = outputs.iter().map(|output| output.0).zip(["o", "stats", "dq", "dk", "dv"]).collect();
        let (op, _) = finish(graph, &named, &[])?;
        assert_eq!(Graph::from_bytes(&op.graph().to_flatbuffer()?)?, **op.graph());
        assert_eq!(Graph::from_bytes(op.graph().to_json()?.as_bytes())?, **op.graph());

        let mut random = Random::new(5);
        let padded =
            dims.map(|dims| Vec::from_iter(indices(&dims).map(|_| f64::from(random.between(-2.0, 2.0) as f32))));
        let live = (0..3).map(|entry| [queries[entry][1], keys[entry][1]]).collect();
        let reference = Attention { right: Some(0), bottom_right: true, lengths: live, ..plain(sizes) };
        let heads = [&padded[0][..], &padded[1], &padded[2]];
        let results = reference.forward(heads);
        let [dq, dk, dv, _] = reference.backward(heads, &results.out, &padded[3], &[1]);
        let expected = [results.out, results.logsumexp, dq, dk, dv];

        on_first_device_and_gpu(|device, stream| {
            let mut tensors = Vec::new();
            for ((uid, layout, _), padded) in inputs.iter().zip(&padded) {
                tensors.push((*uid, upload(device, &layout.memory(padded, f64::NAN))?));
            }
            for (uid, layout, _) in outputs {
                tensors.push((uid, upload(device, &layout.memory(&[], UNTOUCHED))?));
            }
            let starts = |rows: [[usize; 2]; 3]| [rows[0][0], rows[1][0], rows[2][0], rows[2][0] + rows[2][1]];
            tensors.push((offsets[0], device.tensor(&[4, 1, 1, 1], &starts(queries).map(|row| row as i32))?));
            tensors.push((offsets[1], device.tensor(&[4], &starts(keys).map(|row| row as i64))?));
            for (uid, rows) in lengths.into_iter().flatten().zip([queries, keys]) {
                tensors.push((uid, device.tensor(&[3, 1, 1, 1], &rows.map(|both| both[1] as i32))?));
            }
            op.run(stream, &tensors.iter().map(|(uid, tensor)| (*uid, tensor)).collect())?;
            for (((_, layout, _), (_, tensor)), padded) in outputs.iter().zip(&tensors[inputs.len()..]).zip(&expected) {
                let found: Vec<_> = tensor.to_vec::<f32>()?.into_iter().map(f64::from).collect();
                assert_eq!(compare(&found, &layout.memory(padded, UNTOUCHED), 1e-6), Ok(()));
            }
            op.run(stream, &GraphInputs::random(&op, 0, device)?.bindings())?;
            stream.synchronize()
        });
    }
    Ok(())
}

#[test]
fn other_nodes_see_zeros_for_what_a_sequence_lacks() -> Result<()> {
    let (mut graph, _) = start(F32, F32, [1; 8]);
    let (x, offsets) = (graph.input("x", &[2, 3, 2]), typed(&mut graph, "offsets", I32, &[3]));
    let [padded, ragged] = [(); 2].map(|()| graph.pointwise(Neg, &[x]).unwrap());
    for uid in [x, ragged] {
        graph.tensor_mut(uid)?.ragged_offset = Some(offsets);
    }
    let (op, _) = finish(graph, &[(padded, "padded"), (ragged, "ragged")], &[])?;
    on_first_device_and_gpu(|device, stream| {
        let x = device.tensor(&[2, 3, 2], &Vec::from_iter((1..=12).map(|value| value as f32)))?;
        let run = |x: &Tensor, offsets: [i32; 3]| {
            op.run(stream, &Bindings::new().bind("x", x).bind("offsets", &device.tensor(&[3], &offsets)?))
        };
        let outputs = run(&x, [2, 4, 8])?;
        assert_eq!(outputs[0].to_vec::<f32>()?, [-3.0, -4.0, 0.0, 0.0, 0.0, 0.0, -5.0, -6.0, -7.0, -8.0, 0.0, 0.0]);
        assert_eq!(outputs[1].to_vec::<f32>()?, [0.0, 0.0, -3.0, -4.0, -5.0, -6.0, -7.0, -8.0, 0.0, 0.0, 0.0, 0.0]);
        for (offsets, found) in [([0, 3, 6], "found 3"), ([0, 10, 14], "found 10"), ([4, 2, 6], "found 2")] {
            run(&x, offsets)?;
            assert_refused(stream.synchronize(), &["ragged offsets", found]);
        }
        assert_refused(run(&x.reshape(&[3, 4])?, [0; 3]), &["\"x\"", "ragged", "[2, 3, 2]", "[3, 4]"]);
        Ok(())
    });
    Ok(())
}
