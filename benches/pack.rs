//! Making and dropping a context, beside a bare stack array and a `Vec` of enums.

mod common;

use std::hint::black_box;

use common::packing::{self, Values};

type Pack = fn(&Values);

fn main() {
    let mut criterion = common::criterion();
    let values = &Values::default();
    let sizes: [(_, [Pack; 3]); 2] = [
        ("pack6", [packing::stack6, packing::pack6, packing::vec6]),
        ("pack18", [packing::stack18, packing::pack18, packing::vec18]),
    ];
    for (title, ways) in sizes {
        let named = ["stack array", "oparg", "Vec of enums"].into_iter().zip(ways);
        let contenders = named.map(|(name, pack)| common::contender(name, move || pack(black_box(values))));
        common::compare(&mut criterion, title, 20_000, contenders.collect());
    }
}
