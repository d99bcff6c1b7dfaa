//! The tutorial's blocks make one file, so they cannot be doctests. `finished.rs` is that file.

mod finished;

fn blocks(language: &str) -> Vec<&'static str> {
    let fenced = include_str!("../../../docs/tutorial.md").split("```").skip(1).step_by(2);
    fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

#[test]
fn the_page_has_the_code_that_is_tested() {
    let mut code = blocks("rust").join("\n");
    for diff in blocks("diff") {
        let without = |mark| diff.split_inclusive('\n').filter(move |line| !line.starts_with(mark));
        let [before, after] = ['+', '-'].map(|mark| without(mark).map(|line| &line[1..]).collect::<String>());
        code = code.replacen(&before, &after, 1);
    }
    assert_eq!(code, include_str!("finished.rs"));
}
