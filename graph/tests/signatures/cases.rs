use oparg_graph::signature::Layout::{Auto, ColumnMajor as Column, RowMajor as Row};
use oparg_graph::signature::{Layout, Op, OpKind, Override, Quantization, Resolved, ScalarSpec, Signature};
use oparg_tensor::DataType::{self, BF16, F16, F32, I4, I32};

const GEMM: Op = Op::gemm("A", "B", "C");
const BIAS_RELU: [Op; 3] = [GEMM, Op::add("C", "bias", "D"), Op::relu("D", "E")];
const INT4: Override = Override::new("B").dtype(I4).quantized(Quantization::new("scales").group_size(64));

const fn half<'a>(ops: &[Op<'a>], overrides: &[Override<'a>]) -> Resolved<'a> {
    Signature::new(ops).dtype(F16).overrides(overrides).resolve()
}

fn table<'a>(resolved: &Resolved<'a>) -> Vec<(&'a str, DataType, usize, Layout)> {
    resolved.tensors().iter().map(|tensor| (tensor.name, tensor.dtype, tensor.rank, tensor.layout)).collect()
}

fn names<'a>(resolved: &Resolved<'a>) -> Vec<&'a str> {
    resolved.tensors().iter().map(|tensor| tensor.name).collect()
}

fn ranks(resolved: &Resolved<'_>) -> Vec<usize> {
    resolved.tensors().iter().map(|tensor| tensor.rank).collect()
}

#[test]
fn a_gemm_is_row_column_row_of_the_default_dtype() {
    let plain = const { half(&[GEMM], &[]) };
    assert_eq!(table(&plain), [("A", F16, 2, Row), ("B", F16, 2, Column), ("C", F16, 2, Row)]);
    assert!(plain.scalars().is_empty());
    let other = const { Signature::new(&[Op::gemm("X", "W", "Y")]).dtype(BF16).resolve() };
    assert_eq!(table(&other), [("X", BF16, 2, Row), ("W", BF16, 2, Column), ("Y", BF16, 2, Row)]);
}

#[test]
fn an_override_changes_just_what_it_names() {
    let [a, b, c] = [("A", F16, 2, Row), ("B", F16, 2, Column), ("C", F16, 2, Row)];
    assert_eq!(table(&const { half(&[GEMM], &[Override::new("C").dtype(F32)]) }), [a, b, ("C", F32, 2, Row)]);
    assert_eq!(table(&const { half(&[GEMM], &[Override::new("A").rank(3)]) }), [("A", F16, 3, Row), b, c]);
    assert_eq!(table(&const { half(&[GEMM], &[Override::new("B").layout(Row)]) }), [a, ("B", F16, 2, Row), c]);
    let columns = const { half(&[GEMM], &[Override::new("A").layout(Column), Override::new("B").layout(Column)]) };
    assert_eq!(table(&columns), [("A", F16, 2, Column), b, c]);
    assert_eq!(table(&half(&[GEMM], &[Override::new("B").layout(Auto)])), [a, ("B", F16, 2, Auto), c]);
}

#[test]
fn overrides_do_not_spread() {
    let resolved = half(&BIAS_RELU, &[Override::new("D").dtype(F32).rank(3).layout(Column)]);
    let expected = [("C", F16, 2, Row), ("bias", F16, 2, Row), ("D", F32, 3, Column), ("E", F16, 2, Row)];
    assert_eq!(table(&resolved)[2..], expected);
}

#[test]
fn an_override_that_no_op_uses_is_appended() {
    let resolved = half(&[GEMM], &[Override::new("extra").rank(1), INT4, Override::new("last")]);
    assert_eq!(table(&resolved)[3..], [("extra", F16, 1, Auto), ("scales", F32, 2, Row), ("last", F16, 0, Auto)]);
}

#[test]
fn tensors_with_their_own_dtypes_need_no_default() {
    let overrides = [Override::new("x").dtype(F16), Override::new("y").dtype(F32)];
    let resolved = Signature::new(&[Op::relu("x", "y")]).overrides(&overrides).resolve();
    assert_eq!(table(&resolved), [("x", F16, 0, Auto), ("y", F32, 0, Auto)]);
}

#[test]
fn an_epilogue_takes_the_rank_and_layout_of_its_gemm() {
    const FUSED: Resolved = half(&BIAS_RELU, &[]);
    const { assert!(FUSED.tensor_index("bias") == 3 && FUSED.tensor("E").rank == 2) };
    assert_eq!(["A", "B", "C", "bias", "D", "E"].map(|name| FUSED.tensor_index(name)), [0, 1, 2, 3, 4, 5]);
    assert_eq!(table(&FUSED)[3..], [("bias", F16, 2, Row), ("D", F16, 2, Row), ("E", F16, 2, Row)]);
    assert_eq!(FUSED.ops(), BIAS_RELU);
}

#[test]
fn rank_and_layout_flow_backwards_through_a_chain() {
    let ops = [Op::gelu("w0", "w1"), Op::silu("w1", "w2"), Op::mul("w2", "mask", "B"), GEMM];
    assert_eq!(table(&half(&ops, &[]))[..5], ["w0", "w1", "w2", "mask", "B"].map(|name| (name, F16, 2, Column)));
}

#[test]
fn a_diamond_is_all_rank_two() {
    const OPS: [Op; 4] = [GEMM, Op::add("C", "b1", "D1"), Op::add("C", "b2", "D2"), Op::add("D1", "D2", "E")];
    assert_eq!(ranks(&const { half(&OPS, &[]) }), [2; 8]);
}

#[test]
fn what_nothing_implies_stays_unknown() {
    let resolved = const { half(&[Op::add("A", "B", "C")], &[]) };
    assert_eq!(table(&resolved), ["A", "B", "C"].map(|name| (name, F16, 0, Auto)));
}

#[test]
fn a_gemm_output_can_be_the_next_lhs() {
    let resolved = const { half(&[GEMM, Op::gemm("C", "D", "E")], &[]) };
    assert_eq!(table(&resolved)[2..], [("C", F16, 2, Row), ("D", F16, 2, Column), ("E", F16, 2, Row)]);
}

#[test]
fn attention_has_six_matrices() {
    let resolved = const { half(&[Op::gemm("Q", "K", "S"), Op::softmax("S", "P"), Op::gemm("P", "V", "O")], &[]) };
    assert_eq!(names(&resolved), ["Q", "K", "S", "P", "V", "O"]);
    assert_eq!(ranks(&resolved), [2; 6]);
}

#[test]
fn scalars_keep_their_order_and_dtypes() {
    const TWO: Resolved =
        Signature::new(&[GEMM]).dtype(F16).scalars(&[ScalarSpec::new("alpha"), ScalarSpec::new("beta")]).resolve();
    assert_eq!(const { [TWO.scalar_index("alpha"), TWO.scalar_index("beta"), TWO.scalars().len()] }, [0, 1, 2]);
    assert_eq!(TWO.scalar("beta").dtype, F32);

    const SCALED: Resolved = Signature::new(&[GEMM, Op::scale("C", "D", "alpha")])
        .dtype(BF16)
        .scalars(&[ScalarSpec::new("alpha").dtype(F16)])
        .resolve();
    assert_eq!(names(&SCALED), ["A", "B", "C", "D"]);
    assert_eq!(SCALED.scalar("alpha").dtype, F16);
}

#[test]
fn a_quantized_tensor_appends_its_scales() {
    let alone = const { half(&[GEMM], &[INT4]) };
    assert_eq!(table(&alone), [("A", F16, 2, Row), ("B", I4, 2, Column), ("C", F16, 2, Row), ("scales", F32, 2, Row)]);
    let quantization = alone.tensor("B").quantization.unwrap();
    assert_eq!((quantization.scale, quantization.scale_dtype, quantization.group_size), ("scales", F32, 64));

    let fused = const { half(&BIAS_RELU, &[INT4]) };
    assert_eq!(names(&fused), ["A", "B", "C", "bias", "D", "E", "scales"]);
    assert_eq!(fused.tensor("A").dtype, F16);
    assert!(fused.tensors().iter().all(|tensor| tensor.quantization.is_some() == (tensor.name == "B")));
}

#[test]
fn two_tensors_can_share_scales_of_another_dtype() {
    let quantization = Quantization::new("s").scale_dtype(BF16);
    let resolved = half(&[GEMM], &["A", "B"].map(|name| Override::new(name).quantized(quantization)));
    assert_eq!(table(&resolved)[3..], [("s", BF16, 2, Row)]);
    assert_eq!(quantization.group_size, 128);
}

#[test]
fn three_summed_gemms_have_eleven_tensors() {
    const OPS: [Op; 5] =
        [GEMM, Op::gemm("D", "E", "F"), Op::gemm("G", "H", "I"), Op::add("C", "F", "J"), Op::add("J", "I", "K")];
    assert_eq!(ranks(&const { half(&OPS, &[]) }), [2; 11]);
}

#[test]
fn find_gives_none_for_an_unknown_name() {
    let resolved = Signature::new(&[GEMM]).dtype(F16).scalars(&[ScalarSpec::new("alpha")]).resolve();
    assert_eq!((resolved.find_tensor_index("C"), resolved.find_scalar_index("alpha")), (Some(2), Some(0)));
    assert_eq!(resolved.find_tensor("B").map(|tensor| tensor.layout), Some(Column));
    assert_eq!(resolved.find_scalar("alpha"), Some(ScalarSpec::new("alpha")));
    for name in ["", "a", "AB"] {
        assert_eq!((resolved.find_tensor(name), resolved.find_tensor_index(name)), (None, None));
        assert_eq!((resolved.find_scalar(name), resolved.find_scalar_index(name)), (None, None));
    }
}

#[test]
fn each_op_says_what_it_is() {
    for op in [Op::gemm, Op::add, Op::mul].map(|make| make("l", "r", "o")) {
        assert_eq!((op.is_binary(), op.is_unary(), op.inputs(), op.output()), (true, false, &["l", "r"][..], "o"));
    }
    let unary = [Op::relu, Op::gelu, Op::fast_gelu, Op::silu, Op::sigmoid, Op::softmax].map(|make| make("i", "o"));
    let scale = Op::scale("i", "o", "alpha");
    for op in unary.iter().chain([&scale]) {
        assert_eq!((op.is_binary(), op.is_unary(), op.inputs(), op.output()), (false, true, &["i"][..], "o"));
    }
    let kinds = [OpKind::Relu, OpKind::Gelu, OpKind::FastGelu, OpKind::Silu, OpKind::Sigmoid, OpKind::Softmax];
    assert_eq!(unary.map(|op| op.kind()), kinds);
    assert!(matches!(scale.kind(), OpKind::Scale { scalar: "alpha", .. }));
    assert!(matches!(GEMM.kind(), OpKind::Gemm { accumulator: F32, .. }));
    assert!(matches!(Op::gemm_with_accumulator("A", "B", "C", I32).kind(), OpKind::Gemm { accumulator: I32, .. }));
}

#[test]
fn names_made_at_run_time_resolve_alike() -> oparg_tensor::Result<()> {
    let [a, b, c] = ['A', 'B', 'C'].map(String::from);
    let resolved = Signature::new(&[Op::gemm(&a, &b, &c)]).dtype(F16).try_resolve()?;
    assert_eq!(resolved, const { half(&[GEMM], &[]) });
    Ok(())
}
