//! Sorting, and the largest elements.

mod digits;
mod merging;
pub(crate) mod sorting;

ops! {
    ranks: SORT ARGSORT TOPK;
}
