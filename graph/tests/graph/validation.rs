use oparg_graph::node::*;
use oparg_graph::{Graph, GraphAttributes, Node, Operation, TensorAttributes, TensorValue, Uid};
use oparg_tensor::DataType::*;
use oparg_tensor::ErrorKind;

use crate::samples::samples;
use crate::support::assert_refused;

/// Tensor 0 goes through `length` negations. The last tensor is the output.
fn chain(length: i64) -> Graph {
    let mut graph = Graph::new(GraphAttributes::new().with_io_dtype(F16).with_intermediate_dtype(BF16));
    let tensor = |uid| TensorAttributes::new("t", &[2, 3]).with_uid(Uid(uid)).with_virtual(0 < uid && uid < length);
    graph.tensors = (0..=length).map(tensor).collect();
    graph.nodes = (0..length).map(|uid| negate(uid, uid + 1)).collect();
    graph
}

fn negate(from: i64, to: i64) -> Node {
    Node::new(Pointwise::new(PointwiseMode::Neg, Uid(from)).out_0(Uid(to))).with_name("neg")
}

#[track_caller]
fn refused_after(change: impl FnOnce(&mut Graph), parts: &[&str]) {
    let mut graph = chain(3);
    change(&mut graph);
    assert_refused(graph.validate(), parts);
}

/// Changes the sample of this node type, and expects a refusal that names the node.
#[track_caller]
fn refused_with<T: TryFrom<Operation> + Into<Operation>>(change: impl FnOnce(T) -> T, cause: &str) {
    let typed =
        samples().into_iter().find_map(|graph| Some((T::try_from(graph.nodes[0].operation.clone()).ok()?, graph)));
    let (node, graph) = typed.unwrap();
    let mut graph = graph.into_graph();
    graph.nodes[0].operation = change(node).into();
    assert_refused(graph.validate(), &["node 0 \"it\"", cause]);
}

#[test]
fn graph_dtypes_fill_only_what_is_unset() {
    let mut graph = chain(3);
    graph.tensors[2].dtype = Some(F64);
    graph.nodes[1].compute_dtype = Some(F64);
    let mut with_default = graph.clone();
    with_default.attributes = with_default.attributes.with_compute_dtype(F16);
    for (graph, default) in [(graph, F32), (with_default, F16)] {
        let graph = graph.validate().unwrap();
        assert_eq!(graph.tensors.iter().flat_map(|tensor| tensor.dtype).collect::<Vec<_>>(), [F16, BF16, F64, F16]);
        assert_eq!(graph.nodes.iter().flat_map(|node| node.compute_dtype).collect::<Vec<_>>(), [default, F64, default]);
    }
    assert!(Graph::default().validate().unwrap().nodes.is_empty());
}

#[test]
fn a_hundred_thousand_nodes_in_reverse_are_sorted() {
    let mut graph = chain(100_000);
    graph.nodes.reverse();
    let graph = graph.validate().unwrap();
    assert!((0..).zip(&graph.nodes).all(|(uid, node)| node.operation.inputs().eq([("in_0", Uid(uid))])));
    assert_eq!([0, 1, 100_000, -1].map(|uid| graph.writer(Uid(uid))), [None, Some(0), Some(99_999), None]);
}

#[test]
fn nodes_in_order_keep_it() {
    let mut graph = chain(3);
    graph.nodes = vec![negate(0, 2), negate(0, 1), negate(2, 3)];
    let operations = |graph: &Graph| graph.nodes.iter().map(|node| node.operation.clone()).collect::<Vec<_>>();
    assert_eq!(operations(&graph.clone().validate().unwrap()), operations(&graph));
}

#[test]
fn uids_and_cycles_are_checked() {
    refused_after(|graph| graph.tensors[3].uid = Uid(1), &["unique", "tensor 1 \"t\""]);
    refused_after(|graph| graph.tensors.iter_mut().for_each(|tensor| tensor.uid = Uid(i64::MIN)), &["unique"]);
    refused_after(|graph| graph.nodes[1] = negate(9, 2), &["node 1 \"neg\" (Pointwise)", "in_0 is uid 9"]);
    refused_after(|graph| graph.nodes[2] = negate(0, 1), &["node 2", "tensor 1", "already written by node 0"]);
    refused_after(|graph| drop(graph.nodes.remove(0)), &["node 0", "in_0 (tensor 1", "no node writes it"]);
    refused_after(|graph| graph.nodes[2] = negate(3, 3), &["cycle", "node 2", "reads tensor 3"]);
    refused_after(|graph| graph.nodes[0] = negate(2, 1), &["cycle", "node 0", "reads tensor 2", "node 1"]);

    let mut ring = chain(1000);
    ring.nodes[0] = negate(1000, 1);
    let message = ring.validate().unwrap_err().to_string();
    assert!(message.contains("994 more") && message.len() < 600, "{message}");
}

#[test]
fn each_tensor_is_checked() {
    let input = |change: fn(&mut TensorAttributes), cause| {
        refused_after(|graph| change(&mut graph.tensors[0]), &["node 0 \"neg\"", "in_0 (tensor 0 \"t\")", cause]);
    };
    input(|x| x.dims = vec![], "rank must be from 1 to 8");
    input(|x| x.dims = vec![1; 9], "but is 9");
    input(|x| x.strides = vec![1], "need 2 strides");
    input(|x| x.dims[0] = 0, "must be positive");
    input(|x| x.dims[0] = i64::MIN, "must be positive");
    input(|x| x.strides[0] = -3, "must not be negative");
    input(|x| x.dims = vec![1 << 32, 1 << 32], "2^56");
    input(|x| x.strides = vec![i64::MAX; 2], "2^56");
    input(|x| x.alignment = 24, "power of two");
    input(|x| x.alignment = i64::MIN, "power of two");
    input(|x| x.value = Some(1.0f32.into()), "one element");
    input(|x| x.is_runtime_pass_by_value = true, "one element");
    input(|x| (x.dtype, x.value) = (Some(F32), Some(TensorValue::I32(1))), "it is f32");
    input(|x| x.ragged_offset = Some(Uid(9)), "ragged offset is uid 9");
    input(|x| x.ragged_offset = Some(Uid(0)), "ragged themselves");
    input(|x| x.ragged_offset = Some(Uid(3)), "input of the graph");
    refused_after(|graph| graph.attributes = GraphAttributes::new(), &["tensor 0", "dtype is unset"]);
    refused_after(|graph| graph.tensors[3].strides = vec![0, 1], &["out_0 (tensor 3", "overlaps itself"]);
    refused_after(|graph| graph.tensors[3] = TensorAttributes::constant("", 1).with_uid(Uid(3)), &["nor an output"]);
}

#[test]
fn ragged_offsets_are_inputs() {
    let mut graph = chain(1);
    graph.tensors.push(TensorAttributes::new("unused", &[1]).with_uid(Uid(6)));
    graph.tensors.push(TensorAttributes::new("offsets", &[3]).with_uid(Uid(7)));
    graph.tensors[0].ragged_offset = Some(Uid(7));
    assert_refused(graph.clone().validate(), &["\"offsets\"", "integer type"]);
    graph.tensors[3].dtype = Some(I64);
    assert_eq!(graph.validate().unwrap().inputs().map(|input| input.uid.0).collect::<Vec<_>>(), [0, 7]);
}

#[test]
fn any_tensor_of_any_node_type_is_refused_with_wrong_dims_or_dtype() {
    for sample in samples().into_iter().filter(|sample| sample.nodes[0].operation.kind() != "CustomOp") {
        let kind = sample.nodes[0].operation.kind();
        for (position, tensor) in sample.tensors.iter().enumerate() {
            let changed = |tensor: TensorAttributes| {
                let mut graph = sample.clone().into_graph();
                graph.tensors[position] = tensor;
                graph.validate()
            };
            let dims: Vec<_> = tensor.dims.iter().map(|dim| dim + 11).collect();
            let resized = TensorAttributes::new("", &dims).with_uid(tensor.uid).with_dtype(tensor.dtype.unwrap());
            assert_refused(changed(resized), &["node 0 \"it\"", kind, "(tensor "]);
            // These two convert whatever they are given.
            if !["Pointwise", "Reduction"].contains(&kind) {
                let outcome = changed(tensor.clone().with_dtype(Bool));
                assert_eq!(outcome.as_ref().map_err(|error| error.kind()).err(), Some(ErrorKind::WrongType), "{kind}");
                assert_refused(outcome, &[kind, &format!("(tensor {}", tensor.uid), "but is bool"]);
            }
        }
        let mut graph = sample.into_graph();
        graph.nodes[0].compute_dtype = Some(Bool);
        assert_refused(graph.validate(), &[kind, "compute type"]);
    }
}

#[test]
fn products_do_not_mix_floats_and_integers() {
    let with = |dtypes: [_; 3]| {
        let mut graph = samples().swap_remove(8).into_graph();
        graph.tensors.iter_mut().zip(dtypes).for_each(|(tensor, dtype)| tensor.dtype = Some(dtype));
        graph.validate()
    };
    with([I8, I8, I32]).unwrap();
    with([F8E4M3, BF16, F32]).unwrap();
    assert_refused(with([F32, I32, F32]), &["to match a", "b (tensor 2) must be a floating-point type"]);
    assert_refused(with([I8, F32, F32]), &["b (tensor 2) must be an integer type"]);
}

#[test]
fn settings_are_checked() {
    use PointwiseMode::{Abs, BinarySelect, GenIndex, Unset};
    refused_with(|node: Pointwise| node.operation(Unset), "operation is unset");
    refused_with(|node: Pointwise| node.operation(Abs), "abs takes one input, but in_1 is set");
    refused_with(|node: Pointwise| node.operation(BinarySelect), "three inputs, but in_2 is missing");
    refused_with(|node: Pointwise| node.operation(GenIndex).in_1(None), "needs an axis");
    refused_with(|node: Pointwise| node.operation(GenIndex).in_1(None).axis(3), "no axis 3");
    refused_with(|node: Batchnorm| node.momentum(None), "running statistics need momentum");
    refused_with(|node: BatchnormBackward| node.mean(None), "both or neither");
    refused_with(|node: ConvolutionFwd| node.conv_mode(ConvMode::Unset), "conv_mode is unset");
    refused_with(|node: ConvolutionFwd| node.stride([1]), "stride needs an entry for each of 2");
    refused_with(|node: ConvolutionBwd| node.stride([0, 1]), "stride must be from 1");
    refused_with(|node: ConvolutionWrw| node.pre_padding([i64::MAX, 0]), "pre_padding must be from 0");
    refused_with(|node: ConvolutionFwd| node.dilation([i32::MAX.into(), 1]), "too small");
    refused_with(|node: Layernorm| node.normalized_dim_count(5), "from 1 to 4, but is 5");
    refused_with(|node: LayernormBackward| node.epsilon(None), "or epsilon");
    refused_with(|node: Sdpa| node.causal_mask_bottom_right(true), "cannot both be true");
    refused_with(|node: Sdpa| node.left_bound(-2), "left_bound must be -1 or more");
    refused_with(|node: Sdpa| node.padding_mask(true), "neither seq_len_q nor seq_len_kv");
    refused_with(|node: Sdpa| node.attn_scale_value(0.5), "cannot both be given");
    refused_with(|node: SdpaBackward| node.attn_scale_value(f32::NAN), "must be finite, but is NaN");
    refused_with(|node: Sdpa| node.stats(None), "no stats tensor");
    refused_with(|node: SdpaBackward| node.dropout_probability(f32::NAN), "from 0 to 1");
    refused_with(|node: BlockScaleQuantize| node.axis(-1), "no axis -1");
    refused_with(|node: BlockScaleQuantize| node.block_size(0), "must be positive");
    refused_with(|node: BlockScaleDequantize| node.block_size([1; 5]), "has 5 entries");
    refused_with(|node: CustomOp| node.id(""), "custom_op_id is empty");
    refused_with(|node: Reduction| node.mode(ReductionMode::Unset), "mode is unset");
    refused_with(|node: ResampleFwd| node.resample_mode(ResampleMode::AvgPoolIncludePadding), "is for maxpool");
    refused_with(|node: ResampleFwd| node.window([2, 0]), "window must be from 1");
    refused_with(|node: ResampleBwd| node.index(None), "maxpool needs an index");
    refused_with(|node: ResampleBwd| node.stride([1, 1]), "must have dims [2, 4, 7, 10]");
    refused_with(|node: MoeGroupedMatmul| node.token_ks(None), "scatter needs a token_ks");
    refused_with(|node: MoeGroupedMatmul| node.mode(MoeGroupedMatmulMode::Gather), "gather takes no token_ks");
    refused_with(|node: MoeGroupedMatmul| node.top_k(4), "from 1 to the 3 experts, but is 4");
}
