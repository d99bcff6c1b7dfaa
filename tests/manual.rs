//! Makes each op's entry in `docs/ops.md` from its declaration, and checks the copy that is kept. With `OPARG_RENEW=1`
//! it replaces that.

use std::fs;
use std::path::Path;

use oparg::{Group, Op, ops};
use oparg_runtime::internal::description;
use serde_json::Value;

/// All of the page after this is generated.
const START: &str = "## Every op\n";

/// What the page calls these sets of dtypes.
const SETS: [(&str, &[&str]); 4] = [
    ("floats", &["f32", "f16", "bf16", "f64"]),
    ("integers", &["i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64"]),
    ("fp8", &["f8e4m3", "f8e5m2", "f8e4m3fnuz", "f8e5m2fnuz", "f8e8m0"]),
    ("packed floats", &["f6e2m3", "f6e3m2", "f4e2m1"]),
];

fn dtype_list(dtypes: &[Value]) -> String {
    let mut rest: Vec<_> = dtypes.iter().filter_map(Value::as_str).collect();
    let mut names = Vec::new();
    for (name, members) in SETS {
        if members.iter().all(|member| rest.contains(member)) {
            rest.retain(|dtype| !members.contains(dtype));
            names.push(name);
        }
    }
    [names, rest].concat().join(", ")
}

/// As the op's `Debug`, with defaults.
fn signature(op: &Op, notes: &Value) -> String {
    let (mut given, mut outputs) = (Vec::new(), Vec::new());
    for (position, param) in op.parameters().iter().enumerate() {
        if param.is_keyword_only() && !given.contains(&"*".to_string()) {
            given.push("*".into());
        }
        let text = match notes[position].get("default") {
            Some(default) => format!("{}: {:?} = {default}", param.name(), param.kind()),
            None => param.to_string(),
        };
        if param.group() == Group::Output { &mut outputs } else { &mut given }.push(text);
    }
    format!("`{}({} => {})`", op.name(), given.join(", "), outputs.join(", "))
}

/// Which dtypes its parameters take, and which outputs may be in the place of which inputs.
fn constraints(op: &Op, notes: &Value) -> String {
    let mut groups = Vec::<(Vec<String>, String)>::new();
    for (position, param) in op.parameters().iter().enumerate() {
        let Some(dtypes) = notes[position]["dtypes"].as_array().map(|dtypes| dtype_list(dtypes)) else { continue };
        match groups.iter_mut().find(|(_, known)| *known == dtypes) {
            Some((names, _)) => names.push(format!("`{}`", param.name())),
            None => groups.push((vec![format!("`{}`", param.name())], dtypes)),
        }
    }
    let mut text: String = groups.iter().map(|(names, dtypes)| format!("- {}: {dtypes}\n", names.join(", "))).collect();
    let in_group = |group| op.parameters().iter().filter(move |param| param.group() == group && !param.is_updated());
    for output in in_group(Group::Output).map(|output| output.name()) {
        let inputs = in_group(Group::Input).filter(|input| op.allows_in_place(output, input.name()));
        let inputs: Vec<_> = inputs.map(|input| format!("`{}`", input.name())).collect();
        if !inputs.is_empty() {
            text += &format!("- in place: `{output}` may be {}\n", inputs.join(" or "));
        }
    }
    text
}

fn entry(op: &Op) -> String {
    let notes = &description(op)["parameters"];
    let parts = [format!("### {}", op.name()), signature(op, notes), op.documentation(), constraints(op, notes)];
    format!("\n{}\n", parts.join("\n\n").trim_end())
}

#[test]
fn the_manual_has_the_entry_of_every_op() {
    // It is built in, since the tests also run where the sources are not.
    let page = include_str!("../docs/ops.md");
    let written = page.split_once(START).expect("the page has the heading").0;
    let links: Vec<_> = ops::ALL.iter().map(|op| format!("[{0}](#{0})", op.name())).collect();
    let index: Vec<_> = links.chunks(5).map(|line| line.join(" ")).collect();
    let entries: String = ops::ALL.iter().map(|op| entry(op)).collect();
    let note = "<!-- `scripts/renew` writes the rest of this page from the ops' declarations. -->";
    let expected = format!("{written}{START}\n{note}\n\n{}\n{entries}", index.join("\n"));
    if std::env::var_os("OPARG_RENEW").is_some() {
        return fs::write(Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/ops.md"), expected).unwrap();
    }
    assert!(page == expected, "docs/ops.md is stale: run scripts/renew");
}
