//! Vector instructions that reach memory: the `global`, `flat`, `scratch`, `buffer` and `ds` families.

mod address;
mod atomics;
mod exchange;
mod transfer;

use std::sync::atomic::{Ordering, fence};

use super::{Action, simply};
use crate::syntax::Syntax;

pub(super) fn bind(space: &str, name: &str, syntax: &Syntax<'_>) -> Option<Action> {
    let is_for_caches = ["wb", "inv", "gl0_inv", "gl1_inv"].iter().any(|start| name.starts_with(start));
    if is_for_caches {
        return simply(|_| fence(Ordering::SeqCst));
    }
    match (space, name.split_once('_')?) {
        (_, ("atomic", operation)) => atomics::bind(space, operation, syntax),
        ("ds", ("read", "b64_tr_b16")) => exchange::transposed(transfer::bind(space, "b64", false, syntax)?, syntax),
        (_, ("load" | "read", kind)) => transfer::bind(space, kind, false, syntax),
        (_, ("store" | "write", kind)) => transfer::bind(space, kind, true, syntax),
        ("ds", ("read2" | "read2st64", _)) => transfer::bind_two(name, false, syntax),
        ("ds", ("write2" | "write2st64", _)) => transfer::bind_two(name, true, syntax),
        ("ds", ("bpermute" | "permute" | "swizzle" | "gws", _)) => exchange::bind(name, syntax),
        ("ds", _) => atomics::bind(space, name, syntax),
        _ => None,
    }
}
