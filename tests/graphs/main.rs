//! Running graphs and signatures.

#[path = "../common/mod.rs"]
mod common;
#[path = "../common/sliding.rs"]
mod sliding;

mod attention;
mod attention_features;
#[path = "../common/attention.rs"]
mod attention_reference;
mod batchnorm;
mod block_scale;
mod calls;
mod cases;
mod experts;
mod fusion;
mod matmul;
mod norm;
mod pointwise;
mod quantized;
mod ragged;
mod reduction;
mod signatures;
mod window;

mod support;
