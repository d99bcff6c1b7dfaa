//! `oparg tune`.

use std::fs;

use crate::{Folder, OPARG, PRODUCT, assert_contains};

const NORM: &str = include_str!("../../../examples/data/add_layer_norm.json");

#[test]
fn tune_shows_progress_and_a_table_and_its_file_serves_later_runs() {
    let folder = Folder::new(NORM);
    let arguments = ["tune", "in.json", "--device", "host", "--tuning", "winners.json"];
    let output = folder.command(OPARG, &arguments).output().unwrap();
    let [table, progress] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{output:?}");
    assert_contains(&progress, &["checking Share { width: 8, items: 0 }, 2 of 3", ": timing"]);
    assert_contains(&table, &["on host (CPU)", "`share` of ", " µs ", "1.00×  default", "are in winners.json"]);
    let winner = table.lines().find(|line| line.ends_with("winner")).unwrap().trim().split("  ").next().unwrap();
    assert_contains(&folder.read("winners.json"), &[winner]);
    assert_contains(&folder.run(&arguments, 0), &["nothing to tune"]);

    let explain = ["explain", "in.json", "--device", "host"];
    let tuned = folder.command(OPARG, &explain).env("OPARG_TUNING_FILE", "winners.json").output().unwrap();
    assert_contains(&String::from_utf8_lossy(&tuned.stdout), &["tuned: `share` of ", winner]);
    assert!(!folder.run(&explain, 0).contains("tuned"));
}

#[test]
fn tune_replaces_no_other_file_and_bundle_replaces_no_tuning_file() {
    let folder = Folder::new(PRODUCT);
    let refusal = folder.run(&["tune", "in.json", "--device", "host", "--tuning", "in.json"], 1);
    assert_contains(&refusal, &["in.json: it is not a tuning file"]);
    assert_eq!(folder.read("in.json"), PRODUCT);

    fs::write(folder.0.path().join("winners.json"), "{").unwrap();
    let bundle =
        |output| folder.run(&["bundle", "--arch", "sm_90", "in.json", "--tuning", "winners.json", "-o", output], 1);
    assert_contains(&bundle("winners.json"), &["would replace the tuning file"]);
    assert_contains(&bundle("out.bundle"), &["winners.json: the tuning file is damaged"]);
}
