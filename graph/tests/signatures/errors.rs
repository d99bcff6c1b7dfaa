use oparg_graph::signature::{Layout, Op, Override, Quantization, ScalarSpec, Signature};
use oparg_tensor::DataType::F16;
use oparg_tensor::{Error, ErrorKind};

const GEMM: Op = Op::gemm("A", "B", "C");
const QUANTIZED: Override = Override::new("B").quantized(Quantization::new("s"));

#[track_caller]
fn refused(signature: Signature<'_, '_>, expected: &str) {
    let message = signature.dtype(F16).try_resolve().unwrap_err().to_string();
    assert!(message.contains(expected), "{message}");
}

fn numbered(count: usize) -> Vec<String> {
    (0..count).map(|index| format!("n{index}")).collect()
}

#[test]
fn names_must_not_be_empty() {
    refused(Signature::new(&[GEMM, Op::add("C", "", "D")]), "the rhs of op 1 (Add) has an empty one");
    refused(Signature::new(&[Op::relu("x", "")]), "the output of op 0 (Relu) has an empty one");
    refused(Signature::new(&[GEMM]).scalars(&[ScalarSpec::new("")]), "scalar 0 has an empty one");
    refused(Signature::new(&[GEMM]).overrides(&[QUANTIZED, Override::new("")]), "override 1 has an empty name");
}

#[test]
fn a_tensor_has_one_writer() {
    refused(Signature::new(&[GEMM, Op::relu("x", "C")]), "ops 0 and 1 both write tensor `C`");
}

#[test]
fn implied_layouts_must_agree() {
    refused(
        Signature::new(&[GEMM, Op::gemm("D", "C", "E")]),
        "conflicting layouts: tensor `C` is row-major, but the Gemm that writes `E` needs it column-major",
    );
    refused(
        Signature::new(&[GEMM, Op::add("C", "B", "D")]),
        "conflicting layouts: tensor `B` is column-major, but the Add that writes `D` needs it row-major",
    );
}

#[test]
fn scalars_are_declared_exactly_once() {
    let alpha = ScalarSpec::new("alpha");
    let scale = [Op::scale("x", "y", "beta")];
    refused(Signature::new(&scale).scalars(&[alpha]), "tensor `y` needs scalar `beta`, which is not declared");
    refused(Signature::new(&[GEMM]).scalars(&[alpha, alpha.dtype(F16)]), "scalar `alpha` is declared twice");
}

#[test]
fn a_tensor_has_one_override() {
    refused(Signature::new(&[GEMM]).overrides(&[QUANTIZED, Override::new("B").rank(3)]), "`B` has two overrides");
}

#[test]
fn a_quantization_needs_a_scale_name_and_a_group() {
    let with = |quantization| [Override::new("B").quantized(quantization)];
    let gemm = Signature::new(&[GEMM]);
    refused(gemm.overrides(&with(Quantization::new(""))), "`B` is quantized, but its scale tensor has an empty name");
    refused(gemm.overrides(&with(Quantization::new("s").group_size(0))), "at least 1, but that of tensor `B` is 0");
    refused(gemm.overrides(&with(Quantization::new("B"))), "must not be quantized itself");
}

#[test]
fn a_scale_tensor_must_fit_its_quantization_in_either_order() {
    let scales = Override::new("s");
    for (scales, expected) in [
        (scales.dtype(F16), "conflicting dtypes: scale tensor `s` is f16, but the quantization of `B` needs f32"),
        (scales.rank(1), "conflicting ranks: tensor `s` has rank 1, but the quantization of `B` needs rank 2"),
        (scales.layout(Layout::ColumnMajor), "conflicting layouts: tensor `s` is column-major"),
        (scales.quantized(Quantization::new("t")), "tensor `s` holds the scales of tensor `B`"),
    ] {
        refused(Signature::new(&[GEMM]).overrides(&[QUANTIZED, scales]), expected);
        refused(Signature::new(&[GEMM]).overrides(&[scales, QUANTIZED]), expected);
    }
}

#[test]
fn a_dtype_never_flows_along_an_edge() {
    let overrides = [Override::new("x").dtype(F16)];
    let error = Error::from(Signature::new(&[Op::relu("x", "y")]).overrides(&overrides).try_resolve().unwrap_err());
    assert_eq!(error.kind(), ErrorKind::InvalidArgument);
    assert!(error.to_string().starts_with("signature: tensor `y` has no dtype"), "{error}");
}

#[test]
fn cycles_are_told_from_ops_out_of_order() {
    refused(Signature::new(&[Op::relu("x", "x")]), "cycle, but tensor `x` depends on itself");
    refused(Signature::new(&[Op::relu("z", "x"), Op::relu("y", "z"), Op::relu("x", "y")]), "cycle, but tensor `z`");
    refused(Signature::new(&[Op::relu("C", "D"), GEMM]), "op 0 (Relu) reads tensor `C` before op 1 writes it");
    refused(Signature::new(&[GEMM, Op::relu("t", "s")]).overrides(&[QUANTIZED]), "reads tensor `s` before op 1");
}

#[test]
fn limits_are_reached_and_not_passed() {
    let names = numbered(100);
    let chain: Vec<_> = names.windows(2).map(|pair| Op::relu(&pair[0], &pair[1])).collect();
    let scalars: Vec<_> = names.iter().map(|name| ScalarSpec::new(name)).collect();
    let overrides: Vec<_> = names.iter().map(|name| Override::new(name).rank(8)).collect();

    let full = Signature::new(&chain[..32]).scalars(&scalars[..32]).overrides(&overrides[..64]).dtype(F16);
    let resolved = full.resolve();
    assert_eq!([resolved.ops().len(), resolved.scalars().len(), resolved.tensors().len()], [32, 32, 64]);

    refused(Signature::new(&chain[..33]), "limit is 32 ops, but there are 33: the first past it writes tensor `n33`");
    refused(full.scalars(&scalars[..33]), "the limit is 32 scalars, but there are 33: the first past it is `n32`");
    refused(full.overrides(&overrides), "the limit is 64 tensors, and tensor `n64` is past it");
    refused(full.overrides(&overrides[40..72]), "the limit is 64 tensors, and tensor `n71` is past it");
    refused(full.overrides(&[Override::new("n0").rank(9)]), "the limit is rank 8, but tensor `n0` has rank 9");
}

#[test]
fn long_names_are_cut_between_characters_and_the_rule_stays() {
    let (quantized, scales) = ("q".repeat(1000), "€".repeat(1000));
    let overrides = [Override::new(&quantized).quantized(Quantization::new(&scales)), Override::new(&scales).rank(3)];
    let (scales, quantized) = ("€".repeat(21), "q".repeat(64));
    let expected = format!("`{scales}...` has rank 3, but the quantization of `{quantized}...` needs rank 2");
    refused(Signature::new(&[]).overrides(&overrides), &expected);
}
