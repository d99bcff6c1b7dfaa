//! Headers in memory and on disk.

use std::fs;
use std::path::Path;

use oparg::{Device, Grid, OwnedKernel, Platform};

use crate::portable::assert_doubles_everywhere;
use crate::support::{counting, op_of, run};

const KERNEL: &str = "__global__ void k(const float* x, float* out) { out[threadIdx.x] = gain * x[threadIdx.x]; }";

pub(crate) fn write(folder: &Path, name: &str, text: &str) {
    let path = folder.join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

#[test]
fn a_header_finds_its_neighbours_by_relative_names() {
    let kernel = OwnedKernel::hip("k", format!("#include \"./lib/outer.h\"\n#include \"one.h\"\n{KERNEL}"))
        .header("lib/outer.h", "#include \"deep/inner.h\"\n#include \"../one.h\"\nconstexpr float gain = one + part;")
        .header("lib/deep/inner.h", "  #  include \"part.h\" // beside it")
        .header("lib/deep/part.h", "constexpr float part = 1;")
        .header("part.h", "#error the neighbour comes first")
        .header("one.h", "#pragma once\nconstexpr float one = 1;");
    assert_doubles_everywhere(&op_of(&kernel, Grid::new(1, 64), 64));
}

#[test]
fn an_edited_header_on_disk_gives_a_new_kernel() {
    let folder = tempfile::Builder::new().prefix("with a space ").tempdir().unwrap();
    let path = folder.path().to_str().unwrap();
    write(folder.path(), "lib/outer.h", "#include \"inner.h\"");
    let (direct, computed) = ("#include <lib/outer.h>", "#define HEADER <lib/outer.h>\n#include HEADER");
    let declare = |include| OwnedKernel::hip("k", format!("{include}\n{KERNEL}"));
    for gain in [3.0, 2.0] {
        write(folder.path(), "lib/inner.h", &format!("constexpr float gain = {gain};"));
        let kernels = [
            declare(direct).include_folder(path),
            declare(direct).flag(Platform::Host, format!("-I{path}")),
            declare(direct).flag(Platform::Host, "-isystem").flag(Platform::Host, path),
            declare(computed).include_folder(path),
        ];
        for kernel in &kernels {
            let out = run(&op_of(kernel, Grid::new(1, 64), 64), &Device::new("host").unwrap(), &counting());
            assert_eq!(out.unwrap()[1], gain);
        }
    }
    assert_doubles_everywhere(&op_of(&declare(direct).include_folder(path), Grid::new(1, 64), 64));
}
