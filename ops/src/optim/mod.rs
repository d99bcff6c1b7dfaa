//! Optimisers' steps.

ops! {
    adamw: ADAMW;
}
