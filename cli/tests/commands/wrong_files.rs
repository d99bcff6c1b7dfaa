//! A file of one kind where another is wanted.

use std::fs::{self, File};

use super::{Folder, PRODUCT, assert_contains};

const SAFETENSORS: &[u8] = include_bytes!("../../../examples/data/add_layer_norm.safetensors");

/// What `arguments` says of a file named `given`.
#[track_caller]
fn refusal(arguments: &str, contents: &[u8]) -> String {
    let folder = Folder::new(PRODUCT);
    fs::write(folder.0.path().join("given"), contents).unwrap();
    let text = folder.run(&arguments.split(' ').collect::<Vec<_>>(), 1);
    assert!(text.len() < 300 && text.lines().count() == 1, "{text}");
    text
}

#[test]
fn each_reader_says_what_a_foreign_file_is() {
    let files: [(&[u8], &str); 6] = [
        (b"PK\x03\x04\0\0\x08\x08\0\0\0\0\0\0", "`.pt` and `.npz`"),
        (b"\x93NUMPY\x01\0v\0{'descr': '<f4'", "`.npy`"),
        (b"\x80\x02\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19.", "pickle"),
        (b"\x1f\x8b\x08\0\0\0\0\0\0\x03", "unpack it"),
        (b"GGUF\x03\0\0\0\0\0\0\0", "GGUF"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ];
    for (contents, name) in files {
        assert_contains(&refusal("check given", contents), &[name, "given: it is not a hipDNN graph"]);
        assert_contains(&refusal("run in.json --inputs given", contents), &[name, "not a safetensors file"]);
        assert_contains(&refusal("bundle --list given", contents), &[name, "not a kernel bundle"]);
    }
    assert_contains(&refusal("run in.json --inputs given", files[0].0), &["save_file"]);
}

#[test]
fn a_graph_and_its_inputs_in_each_others_place_are_told_apart() {
    assert_contains(&refusal("run given", SAFETENSORS), &["but a safetensors file", "the graph's inputs"]);
    assert_contains(&refusal("run in.json --inputs given", PRODUCT.as_bytes()), &["but JSON text", "the graph"]);
    assert_contains(&refusal("run in.json --inputs given", &SAFETENSORS[..900]), &["not a whole safetensors file"]);

    let folder = Folder::new("");
    let path = folder.0.path().join("weights");
    fs::write(&path, SAFETENSORS).unwrap();
    File::options().write(true).open(path).unwrap().set_len(1 << 30).unwrap();
    assert_contains(&folder.run(&["check", "weights"], 1), &["but a safetensors file"]);
}

#[test]
fn json_in_the_place_of_a_path_is_not_repeated() {
    for json in [PRODUCT, r#"{"nodes": []}"#] {
        let text = Folder::new("").run(&["check", json], 1);
        assert_contains(&text, &["JSON text was given as a file's path", "bytes"]);
        assert!(!text.contains("nodes"), "{text}");
    }
}
