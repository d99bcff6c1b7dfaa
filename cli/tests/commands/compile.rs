//! `oparg compile`.

use std::fs;
use std::io::Write;

use super::{Folder, OPARG, assert_contains};

const SOURCE: &str = r#"#include <hip/hip_runtime.h>
#include "parts/tile.h"
#include <gain.h>
#warning mind the gap
namespace ops {
template <class Real> __global__ void reverse(const Real* x, Real* out, int count) {
    __shared__ Real tile[TILE];
    volatile Real spare[100];
    spare[count] = x[threadIdx.x];
    tile[threadIdx.x] = spare[count / 2];
    __syncthreads();
    out[threadIdx.x] = gain * tile[count - threadIdx.x];
}
}
"#;

fn folder(source: &str) -> Folder {
    let folder = Folder::new("");
    let files =
        [("k.hip", source), ("parts/tile.h", "#define TILE (2 * HALF)"), ("more/gain.h", "const int gain = 2;")];
    for (name, text) in files {
        let path = folder.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    folder
}

/// The exit code, the output and the errors. `None` if the compiler is missing.
fn compile(folder: &Folder, options: &str) -> Option<(i32, String, String)> {
    let common = ["compile", "k.hip", "--kernel", "ops::reverse<double>", "-I", "more", "-D", "HALF=32"];
    let output = folder.command(OPARG, &common).args(options.split(' ')).output().unwrap();
    let [out, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    if errors.contains("compiler is missing") || errors.contains("did not run") {
        let is_optional = options.contains("gfx") && options.contains("--toolkit");
        assert!(is_optional || std::env::var_os("OPARG_REQUIRE_TOOLS").is_none(), "{errors}");
        // Past the test runner's capture, so that it shows.
        let _ = writeln!(std::io::stderr(), "SKIPPED oparg compile {options}: {errors}");
        return None;
    }
    Some((output.status.code().unwrap(), out, errors))
}

#[test]
fn it_prints_warnings_parameters_resources_and_assembly() {
    let cases = [
        ("--arch gfx942", "s_barrier"),
        ("--arch sm_90", "bar.sync"),
        ("--arch gfx942 --toolkit", "s_barrier"),
        ("--arch sm_90 --toolkit", "bar.sync"),
    ];
    for (options, instruction) in cases {
        let source = if options.contains("gfx") { SOURCE.into() } else { SOURCE.replace("hip/hip", "cuda") };
        let Some((code, out, errors)) = compile(&folder(&source), &format!("{options} --assembly")) else { continue };
        assert_eq!(code, 0, "{errors}");
        assert_contains(&errors, &["k.hip", "mind the gap"]);
        assert_contains(
            &out,
            &["0  const f64* (8 bytes)", "2  i32 (4 bytes)", "shared memory: 512 bytes", instruction],
        );
        let number = |label| out.split_once(label).unwrap().1.split(' ').next().unwrap().parse::<usize>().unwrap();
        assert!(number("registers: ") > 0 && number("spills and stack: ") >= 800, "{out}");
    }
}

#[test]
fn bad_input_exits_with_1_and_bad_usage_with_2() {
    let folder = folder(&SOURCE.replace("gain *", "loss *"));
    if let Some((code, out, errors)) = compile(&folder, "--arch sm_90") {
        assert_eq!((code, out.as_str()), (1, ""));
        assert_contains(&errors, &["k.hip(12)", "loss"]);
    }
    let run = |arguments: &str, code| folder.run(&arguments.split(' ').collect::<Vec<_>>(), code);
    assert_contains(&run("compile absent.hip --kernel k --arch sm_90", 1), &["absent.hip", "cannot read"]);
    assert_contains(&run("compile k.hip --kernel k --arch gfx1", 1), &["\"gfx1\"", "gfx942"]);
    assert_contains(&run("compile k.hip --kernel k;k --arch sm_90", 1), &["identifier"]);
    assert_contains(&run("compile k.hip --kernel k --arch sm_90 -D a-b=1", 1), &["\"a-b\""]);
    assert_contains(&run("compile k.hip --kernel k --arch sm_90 -I absent", 1), &["\"absent\""]);
    assert_contains(&run("compile k.hip --arch sm_90", 2), &["--kernel"]);
}
