//! The code that AMD GPUs get for the built-in ops, at the shapes of models.

use object::{Object, ObjectSection, ObjectSymbol};
use oparg::DataType::{BF16, Bool, F4E2M1, F8E4M3, F8E8M0, F16, F32, I32, I64};
use oparg::ops::{self, AttentionOptions};
use oparg::{Bundle, DataType, Geometry, Result, Scalar, Stream, Tensor};
use oparg_emulator::Disassembler;
use oparg_testing::internal::tries_everything;

use crate::emulated;

struct Code {
    /// With its template arguments.
    name: String,
    /// Whether any kernel in its file keeps a register in memory or in another's lanes.
    spills: bool,
    bytes: usize,
    assembly: String,
}

impl Code {
    /// From the seven fields of a bundle's entry.
    fn new([architecture, name, .., symbol, image]: [&[u8]; 7]) -> Self {
        let text = |bytes| str::from_utf8(bytes).unwrap();
        // The metadata is MessagePack, where a value follows its key and 0 is one byte.
        let is_ever_above_0 =
            |key: &str| image.windows(key.len() + 1).any(|at| at.starts_with(key.as_bytes()) && at[key.len()] != 0);
        let spills =
            [".sgpr_spill_count", ".vgpr_spill_count", ".private_segment_fixed_size"].into_iter().any(is_ever_above_0);

        let file = object::File::parse(image).unwrap();
        let symbol = file.symbol_by_name(text(symbol)).unwrap();
        let section = file.section_by_index(symbol.section_index().unwrap()).unwrap();
        let code = section.data_range(symbol.address(), symbol.size()).unwrap().unwrap();
        let comgr = std::env::var_os("OPARG_HSA_COMGR").unwrap();
        let assembly = Disassembler::new(text(architecture), comgr.as_ref()).unwrap().listing(code);
        Self { name: text(name).into(), spills, bytes: code.len(), assembly }
    }

    fn count(&self, words: &[&str]) -> usize {
        self.assembly.lines().filter(|line| words.iter().any(|word| line.contains(word))).count()
    }

    fn loads_16_bytes(&self) -> bool {
        self.count(&["global_load_dwordx4", "global_load_b128"]) > 0
    }
}

fn uses_matrix_cores(code: &Code) -> bool {
    code.count(&["v_mfma", "v_wmma"]) > 0 && code.loads_16_bytes()
}

/// Asserts a rule of the kernels whose names start so. There must be one.
#[track_caller]
fn assert_of(kernels: &[Code], start: &str, rule: impl Fn(&Code) -> bool) {
    let named: Vec<_> = kernels.iter().filter(|code| code.name.starts_with(start)).collect();
    let breaking: Vec<_> = named.iter().filter(|code| !rule(code)).map(|code| &code.name).collect();
    assert!(!named.is_empty() && breaking.is_empty(), "of {} `{start}`, these fail: {breaking:#?}", named.len());
}

/// Makes uninitialized tensors for some calls.
struct Calls<'s> {
    stream: &'s Stream,
    dtype: DataType,
}

impl Calls<'_> {
    fn of(&self, dtype: DataType, dims: &[usize]) -> Tensor {
        self.stream.device().uninitialized(Geometry::contiguous(dtype, dims).unwrap()).unwrap()
    }

    fn tensor(&self, dims: &[usize]) -> Tensor {
        self.of(self.dtype, dims)
    }

    /// The same images of 64 channels, with those first and last in memory.
    fn images(&self, side: usize) -> [Tensor; 2] {
        [self.tensor(&[8, 64, side, side]), self.tensor(&[8, side, side, 64]).permute(&[0, 3, 1, 2]).unwrap()]
    }
}

/// The kernels that some calls may need. None spills or loads by the slower `flat` instructions.
fn kernels(calls: impl Fn(&Calls) -> Result<()>) -> Vec<Code> {
    let all = [("gfx942", BF16), ("gfx942", F32), ("gfx90a", F16), ("gfx1100", F16)];
    let mut bundle = Bundle::new();
    for &(architecture, dtype) in &all[..if tries_everything() { 4 } else { 1 }] {
        bundle.add(architecture, |device| calls(&Calls { stream: &device.stream()?, dtype })).unwrap();
    }
    let file = bundle.to_bytes();
    let (mut body, mut kernels) = (&file[24..file.len() - 32], Vec::new());
    while !body.is_empty() {
        kernels.push(Code::new(std::array::from_fn(|_| {
            let length = usize::from_le_bytes(body.split_off(..8).unwrap().try_into().unwrap());
            body.split_off(..length).unwrap()
        })));
    }
    assert_of(&kernels, "", |code| !code.spills);
    assert_of(&kernels, "", |code| code.count(&["flat_load"]) == 0);
    kernels
}

#[test]
fn pointwise_and_indexing() {
    let Some(_) = emulated() else { return };
    kernels(|calls| {
        let (stream, x) = (calls.stream, &calls.tensor(&[512, 4096]));
        ops::add(stream, x, &calls.tensor(&[4096]), Scalar::from(1))?;
        ops::gelu(stream, x, "none")?;
        ops::copy(stream, &x.transpose(0, 1)?, F32)?;
        ops::cat(stream, &[x, x], 1)?;
        ops::embedding(stream, &calls.of(I64, &[64]), x)?;
        ops::masked_select(stream, x, &calls.of(Bool, x.dims()))?;
        ops::nonzero(stream, x)?;
        let [a, b, c, d] = [(); 4].map(|()| calls.tensor(&[4096]));
        ops::adamw(stream, &[&a], &[&b], &[&c], &[&d], Scalar::from(0.1), Scalar::from(1), [0.9, 0.99], 1e-8, 0.1)?;
        let angles = &calls.tensor(&[128, 64]);
        ops::rotary_embedding(stream, &calls.tensor(&[2, 8, 128, 128]), angles, angles, false).map(drop)
    });
}

#[test]
fn rounding_to_bf16_takes_no_branch() {
    let Some(_) = emulated() else { return };
    let branches = [BF16, F16].map(|dtype| {
        let kernels = kernels(|calls| ops::copy(calls.stream, &calls.of(F32, &[4096]), dtype).map(drop));
        kernels.iter().map(|code| code.count(&["s_cbranch", "saveexec"])).sum::<usize>()
    });
    // An f16 is rounded by one instruction.
    assert!(branches[0] <= branches[1], "{branches:?}");
}

#[test]
fn reductions() {
    let Some(_) = emulated() else { return };
    let kernels = kernels(|calls| {
        let (stream, x, weight) = (calls.stream, &calls.tensor(&[512, 4096]), &calls.tensor(&[4096]));
        ops::sum(stream, x, &[1], false)?;
        ops::sum(stream, x, &[0], false)?;
        ops::argmax(stream, x, Some(1), false)?;
        ops::softmax(stream, x, 1)?;
        ops::softmax(stream, &calls.tensor(&[64, 50257]), 1)?;
        ops::native_layer_norm(stream, x, &[4096], Some(weight), Some(weight), 1e-5)?;
        ops::add_rms_norm(stream, x, x, &[4096], Some(weight), 1e-5).map(drop)
    });
    for name in ["reduce_rows", "softmax<", "normalize"] {
        assert_of(&kernels, name, |code| code.count(&["_dpp"]) >= 4 && code.count(&["ds_bpermute", "ds_swizzle"]) == 0);
    }
}

#[test]
fn statistics() {
    let Some(_) = emulated() else { return };
    let kernels = kernels(|calls| {
        for x in &calls.images(56) {
            let (mean, rstd) = ops::batch_norm(calls.stream, x, None, None, None, true, 0.1, 1e-5)?.1.unwrap();
            ops::batch_norm(calls.stream, x, Some((&mean, &rstd)), None, None, false, 0.1, 1e-5)?;
            ops::batch_norm_backward(calls.stream, x, x, None, Some((&mean, &rstd)), 1e-5)?;
        }
        let (x, each_row) = (&calls.tensor(&[512, 4096]), &calls.of(F32, &[512, 1]));
        ops::layer_norm_backward(calls.stream, x, x, &[4096], Some((each_row, each_row)), None, 1e-5).map(drop)
    });
    for name in ["normalize_groups", "differentiate_rows"] {
        assert_of(&kernels, name, Code::loads_16_bytes);
    }
}

#[test]
fn quantization() {
    let Some(_) = emulated() else { return };
    let kernels = kernels(|calls| {
        let x = &calls.tensor(&[512, 4096]);
        ops::block_quantize(calls.stream, x, 32, 1, F4E2M1, F8E8M0)?;
        ops::block_quantize(calls.stream, x, 128, 0, F8E4M3, F32)?;
        // Blocks that are not whole vectors take the kernels for any dtype.
        ops::block_quantize(calls.stream, x, 20, 1, F4E2M1, F8E8M0)?;
        let (codes, scales) = (calls.of(F8E4M3, x.dims()), calls.of(F32, &[4, 32]));
        ops::block_dequantize(calls.stream, &codes, &scales, &[128, 128], false, calls.dtype).map(drop)
    });
    // Half of the instruction cache of an MI300.
    assert_of(&kernels, "rescale", |code| code.bytes < 32 << 10);
}

#[test]
fn products() {
    let Some(_) = emulated() else { return };
    let kernels = kernels(|calls| {
        let (stream, weight) = (calls.stream, &calls.tensor(&[4096, 4096]));
        for rows in [1, 8, 512] {
            ops::matmul(stream, &calls.tensor(&[rows, 4096]), weight)?;
            ops::linear(stream, &calls.tensor(&[rows, 4096]), weight, None, None)?;
        }
        ops::linear(stream, &calls.tensor(&[1, 768]), &calls.tensor(&[768, 768]), None, None)?;
        let floats = &calls.of(F32, &[512, 512]);
        ops::matmul(stream, floats, floats).map(drop)
    });
    for name in ["tiles", "dots", "strips"] {
        assert_of(&kernels, name, Code::loads_16_bytes);
    }
    for name in ["multiply_on_cores", "multiply_few_rows"] {
        assert_of(&kernels, name, uses_matrix_cores);
    }
}

#[test]
fn quantized_and_grouped_products() {
    let Some(_) = emulated() else { return };
    let kernels = kernels(|calls| {
        let (stream, half) = (calls.stream, if calls.dtype == F32 { BF16 } else { calls.dtype });
        let (x, codes) = (&calls.of(half, &[512, 4096]), &calls.of(DataType::I4, &[4096, 4096]));
        let scale = calls.of(half, &[4096, 32]);
        for &rows in &[8, 512][..if tries_everything() { 2 } else { 1 }] {
            ops::scaled_linear(
                stream,
                &x.narrow(0, 0, rows)?,
                codes,
                None,
                Some(&scale),
                None,
                None,
                None,
                None,
                None,
                None,
            )?;
        }
        let (weight, offsets) = (calls.of(half, &[8, 4096, 1024]), calls.of(DataType::I32, &[8]));
        ops::grouped_matmul(stream, x, &weight, &offsets, None, None, false).map(drop)
    });
    for name in ["multiply_streamed", "multiply_groups_on_cores"] {
        assert_of(&kernels, name, uses_matrix_cores);
    }
}

#[test]
fn windows() {
    let Some(_) = emulated() else { return };
    let kernels = kernels(|calls| {
        let (stream, depthwise) = (calls.stream, &calls.tensor(&[64, 1, 3, 3]));
        for layout in 0..2 {
            let ([x, same, half], device) =
                (&[56, 56, 28].map(|side| calls.images(side)[layout].clone()), stream.device());
            ops::max_pool_get_workspace_size(device, x, &[3], &[2], &[1], &[1], false, false, half, None)?;
            ops::avg_pool_get_workspace_size(device, x, &[2], &[2], &[0], false, true, None, half)?;
            ops::convolution_get_workspace_size(device, x, depthwise, None, &[1], &[1], &[1], 64, false, same)?;
            ops::convolution_grad_weight(stream, x, depthwise.dims(), x, &[1], &[1], &[1], 64, false)?;
            ops::convolution_grad_input(
                stream,
                x.dims(),
                &calls.tensor(&[64, 1, 7, 7]),
                x,
                &[1],
                &[3],
                &[1],
                64,
                false,
            )?;
        }
        let ([x, _], dense) = (&calls.images(56), &calls.tensor(&[64, 64, 3, 3]));
        ops::convolution_grad_weight(stream, x, dense.dims(), x, &[1], &[1], &[1], 1, false)?;
        ops::convolution_grad_input(stream, x.dims(), dense, x, &[1], &[1], &[1], 1, false).map(drop)
    });
    for name in ["max_pool", "avg_pool", "depthwise", "sum_depthwise_filter", "correlate"] {
        assert_of(&kernels, name, Code::loads_16_bytes);
    }
    for name in ["correlate_on_cores", "sum_filter_on_cores"] {
        assert_of(&kernels, name, uses_matrix_cores);
    }
}

#[test]
fn attention() {
    let Some(_) = emulated() else { return };
    let kernels = kernels(|calls| {
        let (stream, options) = (calls.stream, &AttentionOptions::default());
        for size in if tries_everything() { &[64, 128, 256][..] } else { &[128] } {
            let x = &calls.tensor(&[8, 32, 512, *size]);
            let (out, logsumexp) = ops::attention(stream, x, x, x, options)?;
            ops::attention_backward(stream, x, x, x, x, &out, &logsumexp, options)?;
            let (queries, cache) = (&calls.tensor(&[2, 32, 8, *size]), &calls.tensor(&[2, 8, 4096, *size]));
            let query = queries.narrow(2, 0, 1)?;
            for (query, positions) in [(&query, 4096), (&query.narrow(1, 0, 8)?, 128), (queries, 4096)] {
                let cache = &cache.narrow(2, 0, positions)?;
                ops::decode_attention(stream, query, cache, cache, &calls.of(I32, &[2]), None, None, None)?;
            }
        }
        Ok(())
    });
    for name in ["attend_on_cores", "decode_on_cores", "differentiate_on_cores"] {
        assert_of(&kernels, name, uses_matrix_cores);
    }
}
