//! When hipBLASLt is called, and with what. `matrix_library.cpp` takes its place, over the real HIP.

use std::ffi::{CStr, c_char};
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use oparg::DataType::{BF16, F16, F32, F64, U8};
use oparg::{Device, Geometry, ImplMode, Result, Stream, Tensor, Tuning, op_attr, op_input, op_option, op_output, ops};

use crate::capture::capture;
use crate::common::{execute, skip};
use crate::{child, emulated};

const VARIABLE: &str = "OPARG_HIPBLASLT_LIBRARY";

fn compile(source: &str, output: &Path, arguments: &[&str]) {
    let (file, compiler) = (output.with_extension("cpp"), child::system_compiler());
    fs::write(&file, source).unwrap();
    let mut words = compiler.split_whitespace();
    let mut build = Command::new(words.next().unwrap());
    let built = build.args(words).args(["-std=c++17", "-o"]).args([output, &file]).args(arguments).output().unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
}

/// Runs a test in a process that has not yet started the library.
fn with_library(test: impl FnOnce(&Device) -> Result<()>) {
    let Some(device) = emulated() else { return };
    if child::is_child() {
        return test(&device).unwrap();
    }
    let (folder, hip) = (tempfile::tempdir().unwrap(), env::var("OPARG_HIP_LIBRARY").unwrap());
    let library = folder.path().join("libhipblaslt.so");
    compile(include_str!("matrix_library.cpp"), &library, &["-shared", "-fPIC", &hip]);
    child::assert_passes(child::command().env(VARIABLE, library).spawn());
}

/// The calls since the last look whose text starts so.
fn take_calls(start: &str) -> Vec<String> {
    // SAFETY: the parent built the library, the type is right, and the text lasts until the next such call.
    let text = unsafe {
        let library = Box::leak(Box::new(libloading::Library::new(env::var_os(VARIABLE).unwrap()).unwrap()));
        CStr::from_ptr(library.get::<extern "C" fn() -> *const c_char>("take_calls").unwrap()())
    };
    text.to_str().unwrap().lines().filter(|line| line.starts_with(start)).map(String::from).collect()
}

/// A matrix of ones, whose square holds its side, and room for that.
fn square(device: &Device, side: usize) -> Result<[Tensor; 2]> {
    Ok([device.tensor(&[side, side], &vec![1f32; side * side])?, device.zeros(F32, &[side, side])?])
}

fn multiply(stream: &Stream, [x, out]: &[Tensor; 2]) -> Result<()> {
    execute(ops::matmul_get_workspace_size(stream.device(), x, x, out), stream)
}

#[test]
fn under_a_capture_or_on_a_full_gpu_our_own_kernel_serves_and_the_library_starts_later() {
    with_library(|device| {
        let (stream, captured, crowded, later) =
            (device.stream()?, square(device, 8)?, square(device, 12)?, square(device, 16)?);
        capture(&stream, || multiply(&stream, &captured))();
        assert_eq!(captured[1].to_vec::<f32>()?, [8.0; 64]);

        let block = || device.uninitialized(Geometry::contiguous(U8, &[16 << 20]).unwrap()).ok();
        let mut filling: Vec<_> = std::iter::from_fn(block).collect();
        filling.pop();
        device.release_cached_memory();
        multiply(&stream, &crowded)?;
        assert_eq!((crowded[1].to_vec::<f32>()?, take_calls("")), (vec![12.0; 144], Vec::new()));

        drop(filling);
        multiply(&stream, &later)?;
        assert_eq!(take_calls("Matmul").len(), 1);
        Ok(())
    });
}

#[test]
fn only_a_stream_with_a_handle_of_its_own_splits_k() {
    with_library(|device| {
        let (streams, [x, out]) = ([(); 5].map(|()| device.stream().unwrap()), square(device, 16)?);
        let executor = ops::matmul_get_workspace_size(device, &x, &x, &out)?;
        let workspace = device.alloc(executor.workspace_size())?;
        assert_eq!(take_calls("Create").len(), 4);
        for stream in streams.iter().chain([&streams[1]]) {
            executor.execute(&workspace, stream)?;
        }
        let _replay = capture(&streams[1], || executor.execute(&workspace, &streams[1]));
        // The handle, and whether the algorithm splits.
        assert_eq!(take_calls(""), ["1 1", "2 1", "3 1", "4 1", "1 0", "2 1", "1 0"].map(|it| format!("Matmul {it}")));
        Ok(())
    });
}

#[test]
fn tuning_finds_its_fastest_algorithm_and_nothing_else_asks_for_several() {
    with_library(|device| {
        let (stream, matrices, other_class) = (device.stream()?, square(device, 16)?, square(device, 32)?);
        multiply(&stream, &matrices)?;
        assert_eq!(take_calls("Several"), [""; 0]);

        let tuning = Tuning::start(None)?;
        multiply(&stream, &matrices)?;
        let [choice] = &tuning.finish()[..] else { panic!("there is one choice") };
        let labels: Vec<_> = choice.candidates.iter().map(|candidate| &*candidate.label).collect();
        assert_eq!(labels, ["Algorithm(1)", "Algorithm(1.1)", "Algorithm(1.3)"]);
        assert!(choice.outcome == Ok(2) && choice.to_string().contains("Matmul failed with status 7"), "{choice}");

        take_calls("");
        let executor = ops::matmul_get_workspace_size(device, &matrices[0], &matrices[0], &matrices[1])?;
        let workspace = device.alloc(executor.workspace_size())?;
        executor.execute(&workspace, &stream)?;
        assert_eq!(take_calls("Number"), ["Number 3"]);
        // Under a capture the winner has no handle of its own, so one that needs no workspace stands in.
        let _replay = capture(&stream, || executor.execute(&workspace, &stream));
        assert_eq!(take_calls(""), ["Matmul 1 0"]);
        multiply(&stream, &other_class)?;
        assert_eq!(take_calls("Several"), [""; 0]);
        Ok(())
    });
}

#[test]
fn on_rdna_it_gets_halves_but_not_f32() {
    with_library(|_| {
        let device = Device::new("hip:1")?;
        let (stream, floats, halves) = (device.stream()?, square(&device, 16)?, device.zeros(F16, &[16, 16])?);
        multiply(&stream, &floats)?;
        assert_eq!((floats[1].to_vec::<f32>()?, take_calls("")), (vec![16.0; 256], Vec::new()));
        ops::matmul(&stream, &halves, &halves)?;
        assert_eq!(take_calls("Matmul").len(), 1);
        Ok(())
    });
}

/// Each line with the words after its first worked out against hipBLASLt's own header.
fn evaluated(lines: &[&str], root: &str) -> Vec<String> {
    let print = |line: &&str| {
        let (name, expressions) = line.split_once(' ').unwrap();
        let numbers: String = expressions.split(' ').map(|it| format!(r#" << " " << (long long)({it})"#)).collect();
        format!("std::cout << {name:?}{numbers} << std::endl;\n")
    };
    let statements: String = lines.iter().map(print).collect();
    let source = format!(
        "#include <iostream>\n#include <hipblaslt/hipblaslt.h>\nusing Result = hipblasLtMatmulHeuristicResult_t;\n\
         int main() {{ {statements} }}"
    );
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("numbers");
    compile(&source, &program, &["-D__HIP_PLATFORM_AMD__", "-isystem", &format!("{root}/usr/include")]);
    String::from_utf8(Command::new(program).output().unwrap().stdout).unwrap().lines().map(String::from).collect()
}

#[test]
fn its_constants_are_those_of_its_header() {
    let Ok(root) = env::var("OPARG_ROCM7") else { return skip("OPARG_ROCM7 is not set") };
    with_library(|device| {
        for (dtype, activation) in [(F16, "gelu_tanh"), (F32, "relu")] {
            let tensor = |dims: &[usize]| device.zeros(dtype, dims);
            let inputs = op_input!(tensor(&[8, 16])?, tensor(&[24, 16])?, tensor(&[24])?);
            ops::LINEAR
                .get_workspace_size(device, (inputs, op_attr!(activation), op_option!(ImplMode::HighPerformance)))?;
        }
        for dtype in [BF16, F64] {
            let (x, out) = (device.zeros(dtype, &[3, 8, 8])?, device.zeros(dtype, &[3, 8, 8])?);
            ops::MATMUL.get_workspace_size(device, (op_input!(x, x), op_output!(out)))?;
        }
        let expected = [
            "Operation HIPBLAS_COMPUTE_32F HIP_R_32F",
            "Operation HIPBLAS_COMPUTE_32F_FAST_TF32 HIP_R_32F",
            "Operation HIPBLAS_COMPUTE_64F HIP_R_64F",
            "OperationSet HIPBLASLT_MATMUL_DESC_TRANSA sizeof(hipblasOperation_t) HIPBLAS_OP_T",
            "OperationSet HIPBLASLT_MATMUL_DESC_TRANSA sizeof(hipblasOperation_t) HIPBLAS_OP_N",
            "OperationSet HIPBLASLT_MATMUL_DESC_TRANSB sizeof(hipblasOperation_t) HIPBLAS_OP_N",
            "OperationSet HIPBLASLT_MATMUL_DESC_BIAS_POINTER sizeof(void*) 4112",
            "OperationSet HIPBLASLT_MATMUL_DESC_EPILOGUE sizeof(hipblasLtEpilogue_t) HIPBLASLT_EPILOGUE_DEFAULT",
            "OperationSet HIPBLASLT_MATMUL_DESC_EPILOGUE sizeof(hipblasLtEpilogue_t) HIPBLASLT_EPILOGUE_RELU_BIAS",
            "OperationSet HIPBLASLT_MATMUL_DESC_EPILOGUE sizeof(hipblasLtEpilogue_t) HIPBLASLT_EPILOGUE_GELU_BIAS",
            "Layout HIP_R_16F 16 24 16",
            "Layout HIP_R_32F 16 8 16",
            "Layout HIP_R_16BF 8 8 8",
            "Layout HIP_R_64F 8 8 8",
            "LayoutSet HIPBLASLT_MATRIX_LAYOUT_BATCH_COUNT 4 3",
            "LayoutSet HIPBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET 8 64",
            "PreferenceSet HIPBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES 8 32<<20",
            "Result offsetof(Result,workspaceSize) offsetof(Result,state) sizeof(Result)",
        ];
        let calls = [take_calls(""), vec!["Result 24 32 56".into()]].concat();
        for (line, numbers) in expected.iter().zip(evaluated(&expected, &root)) {
            assert!(calls.contains(&numbers), "`{line}` is `{numbers}`, but the calls were {calls:#?}");
        }
        Ok(())
    });
}
