//! Every op against an f64 reference. `harness.rs` explains the table.

#[path = "../common/mod.rs"]
mod common;

mod array;
#[macro_use]
mod harness;
mod trial;

mod adamw;

mod arithmetic;

mod comparisons;

mod elementwise;

mod foreach;

mod formula;

mod fp8;

mod unary;

mod attention;
mod attention_edges;

mod cat;

mod copy;

mod index_select;

mod matmul;

mod nonzero;

mod norm;

mod reduce;

mod rotary;

mod softmax;
