//! Sorting, and the largest elements.

pub(crate) mod merging;

ops! {
    ranks: SORT ARGSORT TOPK;
}
