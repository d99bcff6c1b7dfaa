//! Every op against an f64 reference. `harness.rs` explains the table.

#[path = "../common/mod.rs"]
mod common;
#[path = "../common/sliding.rs"]
mod sliding;

#[macro_use]
mod harness;

mod accuracy;
mod adamw;
mod arange;
mod arithmetic;
mod attention;
mod attention_edges;
mod attention_features;
mod attention_general;
#[path = "../common/attention.rs"]
mod attention_reference;
mod block_scale;
mod cat;
mod comparisons;
mod convolution;
mod convolution_boxes;
mod copy;
mod cross_entropy;
mod cumsum;
mod elementwise;
mod foreach;
mod formula;
mod fp8;
mod functions;
mod gated;
mod grouped_matmul;
mod index_select;
mod listing;
mod matmul;
mod nonzero;
mod norm;
mod patches;
mod pooling;
mod pooling_gradients;
mod random;
mod reduce;
mod rotary;
mod sample;
mod scaled_linear;
mod scatter;
mod softmax;
mod sort;
mod statistics;
mod strides;
mod truth;
mod unary;
mod unsigned;
mod vector_norm;
