//! What several families of ops share.

pub(crate) mod any_dtype;
pub(crate) mod block_product;
pub(crate) mod coefficient;
pub(crate) mod divisor;
pub(crate) mod dtypes;
pub(crate) mod elementwise;
pub(crate) mod entries;
pub(crate) mod lists;
pub(crate) mod philox;
pub(crate) mod rescale;
pub(crate) mod rows;
pub(crate) mod sums;
pub(crate) mod views;

pub(crate) const PREFETCH_HEADER: (&str, &str) = ("prefetch.h", include_str!("prefetch.h"));
pub(crate) const SCAN_HEADER: (&str, &str) = ("scan.h", include_str!("scan.h"));
pub(crate) const WALK_HEADER: (&str, &str) = ("walk.h", include_str!("walk.h"));

/// Declares an enum, and a header with the same enum for kernels.
macro_rules! shared_enum {
    ($header:ident = $(#[$doc:meta])* $vis:vis enum $name:ident { $($(#[$own_doc:meta])* $variant:ident,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy)]
        $vis enum $name { $($(#[$own_doc])* $variant,)* }

        $vis const $header: &str = concat!("enum ", stringify!($name), " { ", $(stringify!($variant), ", ",)* "};");
    };
}
pub(crate) use shared_enum;
