//! hipDNN-style graphs, their files, descriptors and signatures. Use them through `oparg::graph`.
