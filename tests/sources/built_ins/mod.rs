//! Each built-in that the manual lists, against a reference in Rust.

mod atomics;
mod formats;
mod halves;
mod integers;
mod library;
mod math;
mod table;
mod warps;

use self::table::Table;

fn tables() -> Vec<Table> {
    vec![
        atomics::table(),
        halves::table(&halves::HALF),
        halves::table(&halves::BFLOAT),
        halves::fp8_table(),
        integers::table(),
        library::table(),
        math::functions(),
        math::conversions(),
        warps::warps(32),
        warps::groups(32),
    ]
}

/// The names that a pattern such as `__shfl{,_up}{,_sync}` stands for.
fn expand(pattern: &str) -> Vec<String> {
    let Some((start, (choices, end))) =
        pattern.split_once('{').and_then(|(start, rest)| Some((start, rest.split_once('}')?)))
    else {
        return vec![pattern.into()];
    };
    choices.split(',').flat_map(|choice| expand(&format!("{start}{choice}{end}"))).collect()
}

#[test]
fn every_built_in_of_the_manual_is_tested() {
    let code: String = tables().iter().map(Table::source).collect();
    let words: Vec<_> = code.split(|character: char| !character.is_alphanumeric() && character != '_').collect();
    let (_, listing) = include_str!("../../../docs/dialect.md").split_once("## Built-ins").unwrap();
    let rows = listing.lines().filter(|line| line.starts_with('|'));
    let names: Vec<_> = rows.flat_map(|row| row.split('`').skip(1).step_by(2)).flat_map(expand).collect();
    let untested: Vec<_> = names.iter().filter(|name| !words.contains(&name.as_str())).collect();
    assert!(names.len() > 500 && untested.is_empty(), "of {} names, these are not tested: {untested:?}", names.len());
}
