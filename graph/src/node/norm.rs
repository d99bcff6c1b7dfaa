use oparg_tensor::{Error, MAX_RANK, Result};

use super::describe::node;
use super::{NormPhase, Rules};
use crate::Uid;
use crate::tensor::Dims;
use crate::validate::{Class, Operands, Uids, together};

node! {
    /// Layer norm over the last dims: `y = scale (x - mean) / √(variance + epsilon) + bias`.
    Layernorm(x: Uid, scale: Uid, bias: Uid, epsilon: Uid) = 11, "LayernormAttributes", Tensors;
    x: Uid = Input, "The input.";
    scale: Uid = Input, "The normalised dims, alone or after ones.";
    bias: Uid = Input, "The normalised dims, alone or after ones.";
    epsilon: Uid = Input, "One element.";
    y: Uid = Output, "Like `x`.";
    normalized_dim_count: i64 = Setting, "How many dims are normalised. A builder takes it from `scale` if 0.";
    mean: Option<Uid> = Output, "The leading dims, alone or before ones.";
    inv_variance: Option<Uid> = Output, "`1 / √(variance + epsilon)`, shaped as `mean` is.";
    forward_phase: NormPhase = Setting.defaulted().numbered(), "Whether it is part of training.";
}

node! {
    /// The gradients of [`Layernorm`].
    LayernormBackward(dy: Uid, x: Uid, scale: Uid) = 20, "LayernormBackwardAttributes", Tensors;
    dy: Uid = Input, "Like `x`.";
    x: Uid = Input, "The forward input.";
    scale: Uid = Input, "The normalised dims, alone or after ones.";
    mean: Option<Uid> = Input, "The saved mean.";
    inv_variance: Option<Uid> = Input, "The saved `1 / √(variance + epsilon)`, given exactly when `mean` is.";
    epsilon: Option<Uid> = Input, "One element, to recompute the statistics if they are not given.";
    dx: Uid = Output, "Like `x`.";
    dscale: Uid = Output, "Like `scale`.";
    dbias: Uid = Output, "Like `scale`.";
    normalized_dim_count: i64 = Setting, "How many dims are normalised. A builder takes it from `scale` if 0.";
}

node! {
    /// RMS norm: `y = scale x / √(mean(x²) + epsilon) + bias`.
    RmsNorm(x: Uid, scale: Uid, epsilon: Uid) = 10, "RMSNormAttributes", Tensors;
    x: Uid = Input, "Of rank 2 or more.";
    scale: Uid = Input, "Of the same rank: ones, then the dims of `x` that are normalised. Dim 0 never is.";
    epsilon: Uid = Input, "One element.";
    y: Uid = Output, "Like `x`.";
    bias: Option<Uid> = Input.omitted(), "Like `scale`.";
    inv_rms: Option<Uid> = Output.omitted(), "Like `x`, with the normalised dims set to 1.";
    forward_phase: NormPhase = Setting.omitted(), "Whether it is part of training.";
}

node! {
    /// The gradients of [`RmsNorm`].
    RmsNormBackward(dy: Uid, x: Uid, scale: Uid, inv_rms: Uid) = 17, "RMSNormBackwardAttributes", Tensors;
    dy: Uid = Input, "Like `x`.";
    x: Uid = Input, "The forward input.";
    scale: Uid = Input, "The forward scale.";
    inv_rms: Uid = Input, "The saved `1 / √(mean(x²) + epsilon)`.";
    dx: Uid = Output, "Like `x`.";
    dscale: Uid = Output, "Like `scale`.";
    dbias: Option<Uid> = Output.omitted(), "Like `scale`.";
}

/// The dims of `x`, parted into the leading ones and those that are normalised.
struct Split {
    dims: Dims,
    leading: usize,
}

impl Split {
    fn of_layernorm(operands: &Operands, x: Uid, count: i64) -> Result<Self> {
        operands.all_floats()?;
        let dims = operands.dims(x);
        if !(1..=dims.len() as i64).contains(&count) {
            let rule = format!("has dims {dims:?}, so normalized_dim_count must be from 1 to {}", dims.len());
            return Err(operands.fault(x, format!("{rule}, but is {count}")));
        }
        Ok(Self { leading: dims.len() - count as usize, dims })
    }

    fn of_rms_norm(operands: &Operands, x: Uid, scale: Uid) -> Result<Self> {
        operands.all_floats()?;
        let dims = operands.with_rank(x, 2..=MAX_RANK)?;
        let scale_dims = operands.with_rank(scale, dims.len()..=dims.len())?;
        match (1..dims.len()).rev().take_while(|&axis| dims[axis] == scale_dims[axis]).last() {
            Some(leading) => Ok(Self { dims, leading }),
            None => Err(operands.clash(x, scale, "the last dims must be equal")),
        }
    }

    fn parameters(&self) -> Dims {
        self.dims.iter().enumerate().map(|(axis, &dim)| if axis < self.leading { 1 } else { dim }).collect()
    }

    fn statistics(&self) -> Dims {
        self.dims.iter().enumerate().map(|(axis, &dim)| if axis < self.leading { dim } else { 1 }).collect()
    }

    /// Layer norm's parameters and statistics may leave out their ones.
    fn check_layernorm(&self, operands: &mut Operands, parameters: impl Uids, statistics: impl Uids) -> Result<()> {
        let (leading, trailing) = self.dims.split_at(self.leading);
        operands.shape_among(parameters, &[&self.parameters(), trailing], None)?;
        operands.statistic(statistics, &[&self.statistics(), if leading.is_empty() { &[1] } else { leading }])
    }
}

fn complete_dim_count(count: &mut i64, x: &[i64], scale: &[i64]) {
    if *count == 0 {
        let padding = if scale.len() < x.len() { 0 } else { scale.iter().take_while(|&&dim| dim == 1).count() };
        *count = (scale.len() - padding).max(1) as i64;
    }
}

impl Rules for Layernorm {
    fn check(&self, operands: &mut Operands) -> Result<()> {
        let split = Split::of_layernorm(operands, self.x, self.normalized_dim_count)?;
        split.check_layernorm(operands, [self.scale, self.bias], [self.mean, self.inv_variance])?;
        operands.scalar(self.epsilon, Class::Float)?;
        operands.shape_like(self.y, &split.dims, Some(self.x))
    }

    fn complete(&mut self, operands: &Operands) {
        complete_dim_count(&mut self.normalized_dim_count, &operands.dims(self.x), &operands.dims(self.scale));
    }
}

impl Rules for LayernormBackward {
    fn check(&self, operands: &mut Operands) -> Result<()> {
        let split = Split::of_layernorm(operands, self.x, self.normalized_dim_count)?;
        together(self.mean, self.inv_variance, "mean and inv_variance")?;
        if self.mean.is_none() && self.epsilon.is_none() {
            return Err(Error::invalid("it needs either mean and inv_variance, or epsilon to recompute them"));
        }
        operands.suggest_dims([self.dscale, self.dbias], &operands.dims(self.scale), None);
        split.check_layernorm(operands, [self.scale, self.dscale, self.dbias], [self.mean, self.inv_variance])?;
        operands.scalar(self.epsilon, Class::Float)?;
        operands.shape_like([self.dy, self.dx], &split.dims, Some(self.x))
    }

    fn complete(&mut self, operands: &Operands) {
        complete_dim_count(&mut self.normalized_dim_count, &operands.dims(self.x), &operands.dims(self.scale));
    }
}

impl Rules for RmsNorm {
    fn check(&self, operands: &mut Operands) -> Result<()> {
        let split = Split::of_rms_norm(operands, self.x, self.scale)?;
        operands.shape([Some(self.scale), self.bias], &split.parameters())?;
        operands.scalar(self.epsilon, Class::Float)?;
        operands.statistic(self.inv_rms, &[&split.statistics()])?;
        operands.shape_like(self.y, &split.dims, Some(self.x))
    }
}

impl Rules for RmsNormBackward {
    fn check(&self, operands: &mut Operands) -> Result<()> {
        let split = Split::of_rms_norm(operands, self.x, self.scale)?;
        operands.shape([Some(self.scale), Some(self.dscale), self.dbias], &split.parameters())?;
        operands.statistic(self.inv_rms, &[&split.statistics()])?;
        operands.shape_like([self.dy, self.dx], &split.dims, Some(self.x))
    }
}
