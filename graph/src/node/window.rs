//! The nodes that slide a window over space: convolutions and pooling.

use oparg_tensor::{DataType, Error, MAX_RANK, Result};

use super::describe::node;
use super::{ConvMode, PaddingMode, ResampleMode, Rules};
use crate::Uid;
use crate::tensor::Dims;
use crate::validate::{Class, Operands};

/// A convolution node: three tensors, then the settings that all three directions share.
macro_rules! convolution {
    ($(#[$doc:meta])* $name:ident($a:ident, $b:ident) -> $result:ident = $tag:literal, $table:literal,
     forward($x:ident, $w:ident, $y:ident), $a_doc:literal, $b_doc:literal, $result_doc:literal) => {
        node! {
            $(#[$doc])*
            $name($a: Uid, $b: Uid) = $tag, $table, SettingsIn("parameters");
            $a: Uid = Input, $a_doc;
            $b: Uid = Input, $b_doc;
            $result: Uid = Output, $result_doc;
            pre_padding: Vec<i64> = Setting, "Zeros before each spatial dim. A builder takes none if empty.";
            post_padding: Vec<i64> = Setting, "Zeros after each spatial dim. A builder takes none if empty.";
            stride: Vec<i64> = Setting, "The filter's step. A builder takes ones if empty.";
            dilation: Vec<i64> = Setting, "The distance between the filter's taps. A builder takes ones if empty.";
            conv_mode: ConvMode = Setting, "Whether the filter is flipped. A builder does not flip it if unset.";
        }

        impl Rules for $name {
            fn check(&self, operands: &mut Operands) -> Result<()> {
                if self.conv_mode == ConvMode::Unset {
                    return Err(Error::invalid("its conv_mode is unset"));
                }
                operands.product_dtypes(self.$a, self.$b, self.$result)?;
                let rank = operands.with_rank(self.$a, 3..=MAX_RANK)?.len();
                operands.with_rank(self.$b, rank..=rank)?;
                let slide = Slide::new(rank - 2, &self.pre_padding, &self.post_padding, &self.stride, &self.dilation)?;
                slide.check_convolution(operands, self.$x, self.$w, self.$y)
            }

            fn complete(&mut self, operands: &Operands) {
                let spatial = operands.dims(self.$a).len().saturating_sub(2);
                fill_empty([&mut self.pre_padding, &mut self.post_padding], &vec![0; spatial]);
                fill_empty([&mut self.stride, &mut self.dilation], &vec![1; spatial]);
                if self.conv_mode == ConvMode::Unset {
                    self.conv_mode = ConvMode::CrossCorrelation;
                }
            }
        }
    };
}

convolution! {
    /// A convolution of any spatial rank. Its number of groups is `x`'s channels over `w`'s.
    ConvolutionFwd(x, w) -> y = 5, "ConvolutionFwdAttributes", forward(x, w, y),
    "`[N, C, space…]`.", "`[K, C / groups, taps…]`.", "`[N, K, space…]`."
}

convolution! {
    /// The gradient of [`ConvolutionFwd`] for its input.
    ConvolutionBwd(dy, w) -> dx = 6, "ConvolutionBwdAttributes", forward(dx, w, dy),
    "`[N, K, space…]`.", "`[K, C / groups, taps…]`.",
    "`[N, C, space…]`. A builder infers the smallest that fits, with one group."
}

convolution! {
    /// The gradient of [`ConvolutionFwd`] for its filter.
    ConvolutionWrw(x, dy) -> dw = 7, "ConvolutionWrwAttributes", forward(x, dw, dy),
    "`[N, C, space…]`.", "`[N, K, space…]`.",
    "`[K, C / groups, taps…]`. A builder infers the largest that fits, with one group."
}

node! {
    /// Max or average pooling.
    ResampleFwd(resample_mode: ResampleMode, x: Uid, window: &[i64]) = 19, "ResampleFwdAttributes", Flat;
    x: Uid = Input, "`[N, C, space…]`, of rank 4 or 5.";
    y: Uid = Output, "`[N, C, space…]`.";
    index: Option<Uid> = Output.omitted(), "Each maximum's row-major offset in space, or -1 for padding, as `i32`.";
    pre_padding: Vec<i64> = Setting, "Padding before each spatial dim. A builder takes none if empty.";
    post_padding: Vec<i64> = Setting, "Padding after each spatial dim. A builder takes none if empty.";
    stride: Vec<i64> = Setting, "The window's step. A builder takes its size if empty.";
    window: Vec<i64> = Setting, "The window's size.";
    resample_mode: ResampleMode = Setting, "What it computes.";
    padding_mode: PaddingMode = Setting, "What the padding holds. A builder keeps it out of maxima if unset.";
    generate_index: Option<bool> = Setting.omitted(), "If true, `index` must be given.";
}

node! {
    /// The gradient of [`ResampleFwd`], which has the same settings.
    ResampleBwd(resample_mode: ResampleMode, dy: Uid, window: &[i64]) = 21, "ResampleBwdAttributes", Flat;
    dy: Uid = Input, "`[N, C, space…]`, of rank 3 to 5.";
    dx: Uid = Output, "`[N, C, space…]`. A builder infers the smallest that fits.";
    index: Option<Uid> = Input.omitted(), "The forward node's, as any integers. Only maxpool reads it, and needs it.";
    pre_padding: Vec<i64> = Setting, "Padding before each spatial dim. A builder takes none if empty.";
    post_padding: Vec<i64> = Setting, "Padding after each spatial dim. A builder takes none if empty.";
    stride: Vec<i64> = Setting, "The window's step. A builder takes its size if empty.";
    window: Vec<i64> = Setting, "The window's size.";
    resample_mode: ResampleMode = Setting, "What the forward node computes.";
    padding_mode: PaddingMode = Setting, "What the padding holds. It changes no gradient.";
}

impl Rules for ResampleFwd {
    fn check(&self, operands: &mut Operands) -> Result<()> {
        match (self.resample_mode, self.index) {
            (ResampleMode::Unset, _) => return Err(Error::invalid("its resample_mode is unset")),
            (ResampleMode::MaxPool, None) if self.generate_index == Some(true) => {
                return Err(Error::invalid("generate_index is true, but there is no index tensor"));
            }
            (ResampleMode::MaxPool, _) | (_, None) => {}
            (mode, Some(index)) => return Err(operands.fault(index, format!("is for maxpool, but the mode is {mode}"))),
        }
        operands.computes_in(Class::Number)?;
        operands.dtype([self.x, self.y], Class::Number)?;
        operands.suggest_dtype(self.index, DataType::I32);
        operands.dtype(self.index, Class::Only(DataType::I32))?;

        let x = operands.with_rank(self.x, 4..=5)?;
        let slide = Slide::pooling(x.len() - 2, [&self.pre_padding, &self.post_padding], &self.stride, &self.window)?;
        let y = slide.output(operands, self.x, x[1], &self.window)?;
        operands.shape_like([Some(self.y), self.index], &y, Some(self.x))
    }

    fn complete(&mut self, _operands: &Operands) {
        complete_pooling([&mut self.pre_padding, &mut self.post_padding], &mut self.stride, &self.window);
        self.padding_mode = usual_padding(self.padding_mode, self.resample_mode);
        self.generate_index = self.generate_index.or(self.index.map(|_| true));
    }
}

impl Rules for ResampleBwd {
    fn check(&self, operands: &mut Operands) -> Result<()> {
        match (self.resample_mode, self.index) {
            (ResampleMode::Unset, _) => return Err(Error::invalid("its resample_mode is unset")),
            (ResampleMode::MaxPool, None) => return Err(Error::invalid("the mode maxpool needs an index tensor")),
            _ => {}
        }
        operands.computes_in(Class::Float)?;
        operands.dtype([self.dy, self.dx], Class::Float)?;
        operands.dtype(self.index, Class::Integer)?;

        let dy = operands.with_rank(self.dy, 3..=5)?;
        let slide = Slide::pooling(dy.len() - 2, [&self.pre_padding, &self.post_padding], &self.stride, &self.window)?;
        operands.suggest_dims(self.dx, &slide.smallest_input([dy[0], dy[1]], &dy[2..], &self.window), Some(self.dy));
        let dx = operands.with_rank(self.dx, dy.len()..=dy.len())?;
        let pooled = slide.output(operands, self.dx, dx[1], &self.window)?;
        operands.shape([Some(self.dy), self.index], &pooled)
    }

    fn complete(&mut self, _operands: &Operands) {
        complete_pooling([&mut self.pre_padding, &mut self.post_padding], &mut self.stride, &self.window);
        self.padding_mode = usual_padding(self.padding_mode, self.resample_mode);
    }
}

fn complete_pooling(paddings: [&mut Vec<i64>; 2], stride: &mut Vec<i64>, window: &[i64]) {
    fill_empty(paddings, &vec![0; window.len()]);
    fill_empty([stride], window);
}

fn usual_padding(given: PaddingMode, mode: ResampleMode) -> PaddingMode {
    match (given, mode) {
        (PaddingMode::Unset, ResampleMode::MaxPool) => PaddingMode::NegInf,
        (PaddingMode::Unset, _) => PaddingMode::Zero,
        _ => given,
    }
}

fn fill_empty<const N: usize>(lists: [&mut Vec<i64>; N], values: &[i64]) {
    lists.into_iter().filter(|list| list.is_empty()).for_each(|list| list.extend(values));
}

fn check_list(name: &str, list: &[i64], spatial: usize, least: i64) -> Result<()> {
    if list.len() != spatial {
        let count = list.len();
        return Err(Error::invalid(format!(
            "{name} needs an entry for each of {spatial} spatial dims, but has {count}"
        )));
    }
    if list.iter().any(|entry| !(least..=i32::MAX.into()).contains(entry)) {
        return Err(Error::invalid(format!("{name} must be from {least} to {}, but is {list:?}", i32::MAX)));
    }
    Ok(())
}

/// How a window moves along each spatial dim. `i128` holds any product of a dim and a setting.
struct Slide(Vec<Step>);

struct Step {
    padding: i128,
    stride: i128,
    dilation: i128,
}

impl Slide {
    fn new(spatial: usize, pre: &[i64], post: &[i64], stride: &[i64], dilation: &[i64]) -> Result<Self> {
        check_list("pre_padding", pre, spatial, 0)?;
        check_list("post_padding", post, spatial, 0)?;
        check_list("stride", stride, spatial, 1)?;
        check_list("dilation", dilation, spatial, 1)?;
        let step = |axis: usize| Step {
            padding: (pre[axis] + post[axis]).into(),
            stride: stride[axis].into(),
            dilation: dilation[axis].into(),
        };
        Ok(Self((0..spatial).map(step).collect()))
    }

    fn pooling(spatial: usize, [pre, post]: [&[i64]; 2], stride: &[i64], window: &[i64]) -> Result<Self> {
        check_list("window", window, spatial, 1)?;
        if window.iter().copied().try_fold(1, i64::checked_mul).is_none() {
            return Err(Error::invalid(format!("window must hold fewer than 2^63 elements, but is {window:?}")));
        }
        Self::new(spatial, pre, post, stride, &[1; 3][..spatial])
    }

    /// `leading`, then one size for each spatial dim, made from the sizes that `a` and `b` have there.
    fn dims(&self, leading: [i64; 2], a: &[i64], b: &[i64], size: impl Fn(&Step, i128, i128) -> i128) -> Dims {
        let sizes = self.0.iter().zip(a.iter().zip(b)).map(|(step, (&a, &b))| size(step, a.into(), b.into()));
        leading.into_iter().chain(sizes.map(|size| size.clamp(0, i64::MAX.into()) as i64)).collect()
    }

    fn smallest_input(&self, leading: [i64; 2], output: &[i64], window: &[i64]) -> Dims {
        self.dims(leading, output, window, |step, size, taps| {
            ((size - 1) * step.stride + step.dilation * (taps - 1) + 1 - step.padding).max(1)
        })
    }

    fn output(&self, operands: &Operands, x: Uid, channels: i64, window: &[i64]) -> Result<Dims> {
        let input = operands.dims(x);
        let output = self.dims([input[0], channels], &input[2..], window, |step, size, taps| {
            (size + step.padding - step.dilation * (taps - 1) - 1).div_euclid(step.stride) + 1
        });
        if output.contains(&0) {
            return Err(operands.fault(x, format!("has dims {input:?}: too small, padded, for the window {window:?}")));
        }
        Ok(output)
    }

    /// Takes the tensors in their forward roles. The one that the node writes may have no dims yet.
    fn check_convolution(&self, operands: &mut Operands, x: Uid, w: Uid, y: Uid) -> Result<()> {
        let input = operands.dims(x);
        let filter = operands.dims(w);
        let output = operands.dims(y);
        if input.is_empty() {
            let dims = self.smallest_input([output[0], filter[1]], &output[2..], &filter[2..]);
            operands.suggest_dims(x, &dims, Some(y));
        } else if filter.is_empty() {
            let dims = self.dims([output[1], input[1]], &input[2..], &output[2..], |step, from, to| {
                ((from + step.padding - (to - 1) * step.stride - 1) / step.dilation + 1).max(1)
            });
            operands.suggest_dims(w, &dims, Some(x));
        }

        let rank = self.0.len() + 2;
        let input = operands.with_rank(x, rank..=rank)?;
        let filter = operands.with_rank(w, rank..=rank)?;
        if input[1] % filter[1] != 0 {
            return Err(operands.clash(x, w, "the filter's channels (dim 1) must divide the input's"));
        }
        let groups = input[1] / filter[1];
        if filter[0] % groups != 0 {
            return Err(operands.clash(x, w, format!("the {groups} groups must divide the filters (dim 0)")));
        }
        let output = self.output(operands, x, filter[0], &filter[2..])?;
        operands.shape_like(y, &output, Some(x))
    }
}
