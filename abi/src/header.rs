//! Writing C headers.

use oparg_runtime::internal::description;
use oparg_runtime::{Op, Param, ParamKind};
use oparg_tensor::{Error, Result};

use crate::listing::{Slot, slots};

const COLUMNS: usize = 120;

/// What a parameter must not be called in C or C++, or in the functions written here.
const TAKEN: &str = "alignas alignof and asm auto bitand bitor bool break case catch char class compl concept const \
    continue default delete do double else enum explicit export extern false float for friend goto if inline int long \
    mutable namespace new not nullptr operator or private protected public register requires restrict return short \
    signed sizeof static struct switch template this throw true try typedef typeid typename typeof union unsigned \
    using virtual void volatile while xor executor";

/// The functions of `library.h`, after their prefix. One more could take the name of someone's op.
const HELPERS: [&str; 6] = ["Table", "GetLastError", "GetWorkspaceSize", "Execute", "DestroyExecutor", "CheckFaults"];

/// The types that every header starts with.
pub const C_TYPES: &str = include_str!("types.h");

/// `layer_norm` as `LayerNorm`.
pub fn camel_case(name: &str) -> String {
    let capitalise = |word: &str| {
        let mut letters = word.chars();
        letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect::<String>()
    };
    name.split(['_', '.', '-', ':']).map(capitalise).collect()
}

/// The name of an argument in C.
pub fn c_name(slot: Slot) -> String {
    let name = slot.name();
    let name = name.trim_start_matches("r#");
    if TAKEN.split_whitespace().any(|taken| taken == name) { format!("{name}_") } else { name.into() }
}

/// `head`, the items with commas, and `tail`, in lines that fit. Lines after the first start with `indent`.
fn wrapped(head: &str, items: &[String], tail: &str, indent: &str) -> String {
    let mut text = String::from(head);
    for (index, item) in items.iter().enumerate() {
        let item = format!("{item}{}", if index + 1 == items.len() { tail } else { "," });
        if text.lines().last().map_or(0, str::len) + item.len() >= COLUMNS {
            text = text + "\n" + indent;
        } else if index != 0 {
            text.push(' ');
        }
        text += &item;
    }
    text + if items.is_empty() { tail } else { "" } + "\n"
}

/// A function's head, its parameters in brackets, and `end`.
pub fn c_declaration(head: &str, parameters: &[String], end: &str) -> String {
    wrapped(&format!("{head}("), parameters, &format!("){end}"), "    ")
}

/// A comment with the op as it is declared, and one with its documentation and its defaults.
pub fn c_comment(op: &Op) -> String {
    let signature = wrapped("/* ", &format!("{op:?}").split(", ").map(String::from).collect::<Vec<_>>(), " */", " * ");
    let description = description(op);
    let default = |(position, param): (usize, &Param)| {
        Some(format!("{} = {}", param.name(), description["parameters"][position].get("default")?))
    };
    let defaults: Vec<_> = op.parameters().iter().enumerate().filter_map(default).collect();
    let defaults = if defaults.is_empty() { String::new() } else { wrapped("\n\nDefaults: ", &defaults, ".", "") };
    match (op.documentation() + &defaults).trim() {
        "" => signature,
        text => format!("{signature}/* {} */\n", inert(text).replace('\n', "\n * ").replace(" * \n", " *\n")),
    }
}

/// An author's text, with nothing left in it that could end a C comment, start one, or join two lines.
fn inert(text: &str) -> String {
    let spaced = text.replace("*/", "* /").replace("/*", "/ *").replace("??", "? ? ").replace(['\r', '\0'], "");
    spaced.lines().map(|line| line.trim_end_matches(['\\', ' ', '\t'])).collect::<Vec<_>>().join("\n")
}

/// Names go into C source, so they must be nothing but names.
fn check_name(name: &str) -> Result<()> {
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "_.-:#".contains(letter);
    if name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_') && name.chars().all(is_allowed) {
        return Ok(());
    }
    Err(Error::invalid(format!("{name:?} cannot be a name in C")))
}

/// The header of a library of ops: inline functions over its table.
pub(crate) fn for_library(name: &str, ops: &[&Op]) -> Result<String> {
    let params = ops.iter().flat_map(|op| op.parameters()).map(|param| param.name());
    ops.iter().map(|op| op.name()).chain(params).chain([name]).try_for_each(check_name)?;
    let mut prefix = camel_case(name);
    if prefix.starts_with("Oparg") {
        // Any name that starts with `oparg` may become one of liboparg's.
        prefix.insert_str(0, "lib");
    }
    prefix.get_mut(..1).into_iter().for_each(str::make_ascii_lowercase);
    let functions = ops.iter().map(|op| two_phases(&prefix, op)).collect::<String>();
    // The functions go in last, since their comments may hold anything.
    let parts = [
        ("@TYPES@", C_TYPES),
        ("@GUARD@", &name.to_uppercase()),
        ("@CRATE@", name),
        ("@PREFIX@", &prefix),
        ("@OPS@", &functions),
    ];
    Ok(parts.into_iter().fold(include_str!("library.h").into(), |text, (mark, part)| text.replace(mark, part)))
}

/// An argument's declaration, and the expression that makes its value.
fn argument(slot: Slot) -> (String, String) {
    let name = c_name(slot);
    let (c_type, maker, default) = match slot.param.__typed_kind() {
        ParamKind::Tensor => ("const opargTensorInfo *", "opargTensorValue", None),
        ParamKind::Int => ("int64_t ", "opargIntValue", Some("OPARG_DEFAULT_INT")),
        ParamKind::Float => ("double ", "opargFloatValue", Some("OPARG_DEFAULT_FLOAT")),
        ParamKind::Bool => ("bool ", "opargBoolValue", None),
        ParamKind::Str => ("const char *", "opargStringValue", None),
        ParamKind::DataType => ("opargDataType ", "opargDataTypeValue", None),
        _ => return (format!("opargValue {name}"), name),
    };
    let unless =
        default.filter(|_| slot.param.is_optional()).map(|default| format!("{name} == {default} ? opargNoValue() : "));
    (format!("{c_type}{name}"), format!("{}{maker}({name})", unless.unwrap_or_default()))
}

fn two_phases(prefix: &str, op: &Op) -> String {
    let own = camel_case(op.name());
    let head = format!("static inline opargStatus {prefix}{own}");
    let (mut parameters, mut values): (Vec<_>, Vec<_>) = slots(op).map(argument).unzip();
    let (name, count) = (op.name(), values.len());
    parameters.insert(0, "const char *deviceName".into());
    parameters.extend(["size_t *workspaceSize".into(), "opargExecutor **executor".into()]);
    if values.is_empty() {
        // C has no empty arrays.
        values.push("opargNoValue()".into());
    }
    let mut text = format!("\n{}", c_comment(op));
    text += &c_declaration(&format!("{head}GetWorkspaceSize"), &parameters, " {");
    text += &wrapped("    const opargValue opargValues[] = {", &values, "};", "        ");
    text += &format!("    return {prefix}GetWorkspaceSize(deviceName, \"{name}\", opargValues, {count}, ");
    text += "workspaceSize, executor);\n}\n";
    let phase_two = ["void *workspace", "size_t workspaceSize", "opargExecutor *executor", "void *stream"];
    let head = if HELPERS.contains(&&own[..]) { head + "_" } else { head };
    text += &c_declaration(&head, &phase_two.map(String::from), " {");
    text + &format!("    return {prefix}Execute(workspace, workspaceSize, executor, stream);\n}}\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn documentation_cannot_leave_its_comment() {
        assert_eq!(inert("a */ int x; /*/ *\\\n/ ???/"), "a * / int x; / * / *\n/ ? ? ?/");
    }

    #[test]
    fn an_op_takes_no_name_of_liboparg_or_of_a_helper() -> Result<()> {
        let [norm, execute] = ["norm", "execute"].map(|name| Op::new(name, |_, _| Ok(())));
        let header = for_library("oparg_layer", &[&norm, &execute])?;
        assert!(header.contains(" libOpargLayerNorm(") && !header.contains("opargLayerNorm"));
        assert_eq!(header.matches("opargStatus libOpargLayerExecute(").count(), 1);
        assert!(header.contains(" libOpargLayerExecute_(") && header.contains("LayerExecuteGetWorkspaceSize("));
        Ok(())
    }
}
