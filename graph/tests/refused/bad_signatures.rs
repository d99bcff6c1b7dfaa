use oparg_graph::signature::{Op, Override, Quantization, Resolved, ScalarSpec, Signature};
use oparg_tensor::DataType::F16;

const fn half<'lists>(ops: &'lists [Op<'static>]) -> Signature<'lists, 'static> {
    Signature::new(ops).dtype(F16)
}

const GEMM: Op = Op::gemm("A", "B", "C");
const ALPHA: ScalarSpec = ScalarSpec::new("alpha");
const B: Override = Override::new("B");
const S: Override = Override::new("scales");
const SCALES: Quantization = Quantization::new("scales");

const _: Resolved = half(&[Op::gemm("A", "", "C")]).resolve();
const _: Resolved = half(&[GEMM, Op::relu("X", "C")]).resolve();
const _: Resolved = half(&[GEMM, Op::gemm("D", "C", "E")]).resolve();
const _: Resolved = half(&[GEMM]).overrides(&[B.quantized(SCALES), S.rank(3)]).resolve();
const _: Resolved = half(&[GEMM, Op::scale("C", "D", "alpha")]).resolve();
const _: Resolved = half(&[GEMM]).scalars(&[ALPHA, ALPHA]).resolve();
const _: Resolved = half(&[GEMM]).overrides(&[Override::new("")]).resolve();
const _: Resolved = half(&[GEMM]).overrides(&[B.quantized(Quantization::new(""))]).resolve();
const _: Resolved = half(&[GEMM]).overrides(&[B.quantized(SCALES), S.dtype(F16)]).resolve();
const _: Resolved = Signature::new(&[GEMM]).resolve();
const _: Resolved = half(&[GEMM; 33]).resolve();
const _: Resolved = half(&[GEMM, Op::relu("C", "A")]).resolve();
const _: Resolved = half(&[Op::relu("C", "D"), GEMM]).resolve();
const _: Resolved = half(&[GEMM]).overrides(&[B, B]).resolve();
const _: Resolved = half(&[GEMM]).overrides(&[B.quantized(SCALES.group_size(0))]).resolve();

const _: usize = half(&[GEMM]).resolve().tensor_index("bias");
const _: usize = half(&[GEMM]).resolve().scalar_index("alpha");

fn main() {}
