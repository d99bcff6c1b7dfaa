//! Ops that pick and join elements.

ops! {
    cat: CAT;
    index_select: INDEX_SELECT EMBEDDING;
    nonzero: NONZERO MASKED_SELECT;
}
