//! Makes `include/oparg.h` and `src/generated.rs` from the sources and the ops, and checks the copies that are kept.
//! With `OPARG_RENEW=1` it replaces them.

use std::fs;
use std::path::{Path, PathBuf};

use oparg::{DataType, Op, ParamKind, ops};
use oparg_abi::internal::{C_TYPES, Slot, c_comment, c_declaration, c_name, camel_case, slots};
use sha2::{Digest, Sha256};

fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(name)
}

fn read(name: &str) -> String {
    fs::read_to_string(path(name)).unwrap()
}

fn check(name: &str, expected: &str) {
    if std::env::var_os("OPARG_RENEW").is_some() {
        fs::write(path(name), expected).unwrap();
    }
    assert!(read(name) == expected, "{name} is stale: run scripts/renew");
}

/// A Rust type in C, ready for a name to follow.
fn c_type(rust: &str) -> String {
    match rust.split_once(' ') {
        Some(("*mut", pointee)) => format!("{}*", c_type(pointee)),
        Some(("*const", pointee)) if pointee.starts_with('*') => format!("{}const *", c_type(pointee)),
        Some(("*const", pointee)) => format!("const {}*", c_type(pointee)),
        _ => match rust {
            "c_void" => "void ".into(),
            "c_char" => "char ".into(),
            "usize" => "size_t ".into(),
            "u32" => "uint32_t ".into(),
            "i64" => "int64_t ".into(),
            "f64" => "double ".into(),
            "Status" => "opargStatus ".into(),
            _ => format!("oparg{} ", rust.strip_prefix("Oparg").unwrap_or_else(|| panic!("{rust} has no C type"))),
        },
    }
}

/// The exported functions of a source file, with their comments.
fn prototypes(source: &str) -> String {
    let (mut text, parts) = (String::new(), source.split("#[unsafe(no_mangle)]\n").collect::<Vec<_>>());
    for pair in parts.windows(2) {
        let mut comment: Vec<_> = pair[0].lines().rev().map_while(|line| line.strip_prefix("/// ")).collect();
        comment.reverse();
        if !comment.is_empty() {
            let comment = comment.join("\n * ");
            let is_full = comment.lines().last().is_some_and(|line| line.len() > 114);
            text += &format!("\n/* {comment}{} */\n", if is_full { "\n" } else { "" });
        }
        let signature = pair[1].split_once(" fn ").unwrap().1.split_once(" {").unwrap().0;
        let ((name, parameters), result) =
            signature.split_once(") -> ").map(|(head, result)| (head.split_once('(').unwrap(), result)).unwrap();
        let parameter =
            |(name, rust): (&str, &str)| format!("{}{}{}", c_type(rust), &name[..1], &camel_case(name)[1..]);
        let mut parameters: Vec<_> =
            parameters.split(',').filter_map(|text| text.trim().split_once(": ")).map(parameter).collect();
        if parameters.is_empty() {
            parameters.push("void".into());
        }
        text += &c_declaration(&format!("{}{name}", c_type(result)), &parameters, ";");
    }
    text
}

/// An argument's type in C, and in `typed.rs`.
fn types(slot: Slot) -> (&'static str, &'static str) {
    match (slot.param.kind(), slot.param.is_optional()) {
        (ParamKind::Tensor, _) => ("const opargTensor *", "Any"),
        (ParamKind::Tensors, _) => ("const opargTensorList *", "Any"),
        (ParamKind::Scalar, _) => ("const opargScalar *", "Any"),
        (ParamKind::TensorOrScalar, _) => ("const opargTensorOrScalar *", "Any"),
        (ParamKind::TensorsOrScalar, _) => ("const opargTensorListOrScalar *", "Any"),
        (ParamKind::Ints, _) => ("const opargIntArray *", "Any"),
        (ParamKind::Floats, _) => ("const opargFloatArray *", "Any"),
        (ParamKind::Int, false) => ("int64_t ", "Int"),
        (ParamKind::Int, true) => ("int64_t ", "IntOrDefault"),
        (ParamKind::Float, false) => ("double ", "Float"),
        (ParamKind::Float, true) => ("double ", "FloatOrDefault"),
        (ParamKind::Bool, _) => ("bool ", "Bool"),
        (ParamKind::Str, _) => ("const char *", "Str"),
        (ParamKind::DataType, _) => ("opargDataType ", "DataType"),
        _ => ("opargValue ", "Plain"),
    }
}

fn two_phases(op: &Op) -> String {
    let head = format!("opargStatus oparg{}", camel_case(op.name()));
    let mut parameters: Vec<_> = slots(op).map(|slot| format!("{}{}", types(slot).0, c_name(slot))).collect();
    parameters.extend(["size_t *workspaceSize".into(), "opargExecutor **executor".into()]);
    let phase_two = ["void *workspace", "size_t workspaceSize", "opargExecutor *executor", "void *stream"];
    format!(
        "\n{}{}{}",
        c_comment(op),
        c_declaration(&format!("{head}GetWorkspaceSize"), &parameters, ";"),
        c_declaration(&head, &phase_two.map(String::from), ";")
    )
}

#[test]
fn the_header_is_current() {
    let section = |file: &str| {
        let source = read(&format!("src/{file}.rs"));
        let title = source.lines().next().unwrap().trim_start_matches("//! ").trim_end_matches('.');
        format!(
            "{}{}",
            if file == "lib" { String::new() } else { format!("\n/* ---- {title} ---- */\n") },
            prototypes(&source)
        )
    };
    let files =
        ["lib", "device", "arguments", "executor", "calls", "graph", "batching", "tuning", "warm_up", "communicators"];
    let functions = files.map(section).concat();
    let typed: String = ops::ALL.iter().map(|op| two_phases(op)).collect();
    let header = read("src/oparg.h.in").replace("@TYPES@", C_TYPES).replace("@FUNCTIONS@", &functions);
    check("include/oparg.h", &header.replace("@OPS@", &typed));
}

#[test]
fn every_op_has_its_two_functions() {
    let entry = |op: &&Op| {
        let (name, function) = (op.name().to_uppercase(), format!("oparg{}", camel_case(op.name())));
        let arguments: Vec<_> = slots(op).map(|slot| format!("r#{}: {}", c_name(slot), types(slot).1)).collect();
        c_declaration(&format!("{name} {function} {function}GetWorkspaceSize"), &arguments, ";")
    };
    let entries: String = ops::ALL.iter().map(entry).collect();
    let note = "//! Made by `tests/generated.rs`: each op, the names of its C functions, and their arguments.";
    check("src/generated.rs", &format!("{note}\n\ncrate::typed::typed_ops! {{\n{entries}}}\n"));
}

/// A header that was generated by an earlier release would hide a change. Comments and spacing are free.
#[test]
fn the_first_block_of_types_is_frozen() {
    let block = C_TYPES.split_once("#ifndef OPARG_TYPES_V1").unwrap().1.split_once("#endif").unwrap().0;
    let code = block.split("/*").map(|part| part.split_once("*/").map_or(part, |(_, code)| code));
    assert_eq!(
        format!("{:x}", Sha256::digest(code.flat_map(str::split_whitespace).collect::<String>())),
        "ac52a48fbbf4ef6e3e2e3fa5befa13cfc8aacc93e39ed60d5f497e7548ab455c",
        "leave this block of abi/src/types.h as it was, and add a new one with its own guard"
    );
}

#[test]
fn every_dtype_has_its_constant() {
    for &dtype in DataType::ALL {
        let constant = format!(" OPARG_{} = {},", dtype.name().to_uppercase(), dtype as i32);
        assert!(C_TYPES.contains(&constant), "add{constant} to a new block of abi/src/types.h");
    }
}

#[test]
fn the_pkg_config_file_has_the_version() {
    assert!(read("oparg.pc").contains(concat!("\nVersion: ", env!("CARGO_PKG_VERSION"), "\n")));
}
