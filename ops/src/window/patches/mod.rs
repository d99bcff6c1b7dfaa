//! Windows over one or two dims of each channel by itself, for depthwise convolution and pooling.
//!
//! A block copies a *tile* of the images to shared memory, and each of its threads takes a *patch* of one channel's
//! outputs. The window is known when the kernel is compiled. `patches.h` and `staging.h` are the kernels' side.

mod axis;
mod choice;
mod cost;
mod images;
pub(super) mod pooling;
mod tiling;

pub(super) use axis::Axis;
pub(super) use images::Images;
pub(super) use tiling::{Job, Tiling};

use crate::support::divisor;
use crate::support::views::PACKED_HEADER;

/// One list for all the kernels on patches.
pub(super) const HEADERS: &[(&str, &str)] = &[
    divisor::HEADER,
    PACKED_HEADER,
    ("staging.h", include_str!("staging.h")),
    ("patches.h", include_str!("patches.h")),
    ("depthwise.h", include_str!("../convolution/depthwise.h")),
];
