//! Running a test again in a process of its own, for what is read from the environment once.

use std::process::{Child, Command, Stdio};

const MARKER: &str = "OPARG_TEST_CHILD";

pub(crate) fn is_child() -> bool {
    std::env::var_os(MARKER).is_some()
}

/// A command that runs the calling test alone, with [`is_child`] true.
pub(crate) fn command() -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    // Under `scripts/with-hip` that file is the dynamic loader.
    command.args(std::env::var("OPARG_TEST_LOADER_OPTIONS").unwrap_or_default().lines());
    command.args(["--exact", std::thread::current().name().unwrap(), "--nocapture"]).env(MARKER, "1");
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

#[track_caller]
pub(crate) fn assert_passes(child: std::io::Result<Child>) {
    let output = child.unwrap().wait_with_output().unwrap();
    let [out, errors] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success() && out.contains(" 1 passed"), "the child gave {}:\n{out}{errors}", output.status);
}

/// The C++ compiler that the host device would use, as words separated by spaces.
pub(crate) fn system_compiler() -> String {
    let named = ["OPARG_CXX", "CXX"].into_iter().filter_map(|name| std::env::var(name).ok());
    named.chain(["c++".into()]).find(|command| !command.trim().is_empty()).unwrap()
}
