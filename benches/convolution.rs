//! The device time, in microseconds, of convolutions of the sizes in ResNet-50 and MobileNet. They are meant for a GPU.
//!
//! Arguments filter the layers by name. Each line states its layer in full, and `scripts/conv-peer.py` times the same
//! in PyTorch.

mod common;

use common::device_time::{Bench, is_wanted};
use oparg::DataType::{self, BF16, F32};
use oparg::{Result, ops};

const BATCH: usize = 32;

/// Its name, dtype and layout; then its input channels, output channels, groups, side, taps and stride.
type Layer = (&'static str, DataType, &'static str, [usize; 6]);

const LAYERS: &[Layer] = &[
    ("3x3_56", BF16, "nhwc", [64, 64, 1, 56, 3, 1]),
    ("3x3_14", BF16, "nhwc", [256, 256, 1, 14, 3, 1]),
    ("3x3_stride_2", BF16, "nhwc", [128, 128, 1, 56, 3, 2]),
    ("1x1", BF16, "nhwc", [512, 128, 1, 28, 1, 1]),
    ("3x3_f32", F32, "nchw", [128, 128, 1, 28, 3, 1]),
    ("depthwise", BF16, "nhwc", [144, 144, 144, 56, 3, 1]),
];

fn time(bench: &Bench, &(_, dtype, layout, sizes): &Layer, pass: &str) -> Result<f64> {
    let [channels, filters, groups, side, taps, stride] = sizes;
    let dims = [[BATCH, channels, side], [filters, channels / groups, taps], [BATCH, filters, side / stride]];
    let random = |[outer, channels, side]: [usize; 3]| match layout {
        "nhwc" => bench.random(dtype, &[outer, side, side, channels])?.permute(&[0, 3, 1, 2]),
        _ => bench.random(dtype, &[outer, channels, side, side]),
    };
    let elements = dims.iter().map(|[outer, channels, side]| outer * channels * side * side).sum();
    let device = &bench.device;
    let stride = &[stride];
    let padding = &[taps / 2];
    bench.time_call(dtype.bytes(elements), || {
        let x = &random(dims[0])?;
        let w = &random(dims[1])?;
        let y = &random(dims[2])?;
        match pass {
            "forward" => {
                ops::convolution_get_workspace_size(device, x, w, None, stride, padding, &[], groups, false, y)
            }
            "input" => ops::convolution_grad_input_get_workspace_size(
                device,
                x.dims(),
                w,
                y,
                stride,
                padding,
                &[],
                groups,
                false,
                x,
            ),
            _ => ops::convolution_grad_weight_get_workspace_size(
                device,
                x,
                w.dims(),
                y,
                stride,
                padding,
                &[],
                groups,
                false,
                w,
            ),
        }
    })
}

fn main() -> Result<()> {
    let bench = Bench::from_env()?;
    for layer @ (name, dtype, layout, sizes) in LAYERS.iter().filter(|layer| is_wanted(layer.0)) {
        let sizes = sizes.map(|size| size.to_string()).join(" ");
        for pass in ["forward", "input", "weight"] {
            println!("{name} {pass} {dtype} {layout} {BATCH} {sizes} {:.2}", time(&bench, layer, pass)? * 1e6);
        }
    }
    Ok(())
}
