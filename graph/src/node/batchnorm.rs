use oparg_tensor::{Error, MAX_RANK, Result};

use super::Rules;
use super::describe::node;
use crate::Uid;
use crate::tensor::Dims;
use crate::validate::{Class, Operands, together};

node! {
    /// Batch norm with given statistics: `y = scale (x - mean) inv_variance + bias`.
    BatchnormInference(x: Uid, mean: Uid, inv_variance: Uid, scale: Uid, bias: Uid)
        = 1, "BatchnormInferenceAttributes", Tensors;
    x: Uid = Input, "`[N, C, …]`.";
    mean: Uid = Input, "`[1, C, 1, …]`.";
    inv_variance: Uid = Input, "`1 / √(variance + epsilon)`, for each channel.";
    scale: Uid = Input, "For each channel.";
    bias: Uid = Input, "For each channel.";
    y: Uid = Output, "Like `x`.";
}

node! {
    /// Batch norm with given statistics: `y = scale (x - mean) / √(variance + epsilon) + bias`.
    BatchnormInferenceVariance(x: Uid, mean: Uid, variance: Uid, scale: Uid, bias: Uid, epsilon: Uid)
        = 8, "BatchnormInferenceAttributesVarianceExt", Tensors;
    x: Uid = Input, "`[N, C, …]`.";
    mean: Uid = Input, "`[1, C, 1, …]`.";
    variance: Uid = Input, "For each channel.";
    scale: Uid = Input, "For each channel.";
    bias: Uid = Input, "For each channel.";
    y: Uid = Output, "Like `x`.";
    epsilon: Uid = Input, "One element.";
}

node! {
    /// Batch norm with the batch's own mean and biased variance, as in training.
    Batchnorm(x: Uid, scale: Uid, bias: Uid, epsilon: Uid) = 4, "BatchnormAttributes", Tensors;
    x: Uid = Input, "`[N, C, …]`.";
    scale: Uid = Input, "`[1, C, 1, …]`.";
    bias: Uid = Input, "For each channel.";
    epsilon: Uid = Input, "One element.";
    peer_stats: Vec<Uid> = Input.defaulted(), "Statistics shared with other devices.";
    prev_running_mean: Option<Uid> = Input, "The running mean so far.";
    prev_running_variance: Option<Uid> = Input, "The running variance so far.";
    momentum: Option<Uid> = Input, "This batch's weight in the running statistics: one element.";
    y: Uid = Output, "Like `x`.";
    mean: Option<Uid> = Output, "The batch's mean.";
    inv_variance: Option<Uid> = Output, "The batch's `1 / √(variance + epsilon)`.";
    next_running_mean: Option<Uid> = Output, "The updated running mean.";
    next_running_variance: Option<Uid> = Output, "The running variance, updated with the unbiased variance.";
}

node! {
    /// The gradients of [`Batchnorm`].
    BatchnormBackward(dy: Uid, x: Uid, scale: Uid) = 3, "BatchnormBackwardAttributes", Tensors;
    dy: Uid = Input, "Like `x`.";
    x: Uid = Input, "`[N, C, …]`.";
    mean: Option<Uid> = Input, "The saved mean. Without it, both statistics are recomputed with epsilon 1e-5.";
    inv_variance: Option<Uid> = Input, "The saved `1 / √(variance + epsilon)`, given exactly when `mean` is.";
    scale: Uid = Input, "`[1, C, 1, …]`.";
    peer_stats: Vec<Uid> = Input.defaulted(), "Statistics shared with other devices.";
    dx: Uid = Output, "Like `x`.";
    dscale: Uid = Output, "For each channel.";
    dbias: Uid = Output, "For each channel.";
}

/// Checks what all four share, and gives the dims of a tensor with one value for each channel.
fn check_channels(operands: &mut Operands, x: Uid, like_x: &[Uid], per_channel: &[Uid]) -> Result<Dims> {
    operands.all_floats()?;
    let dims = operands.with_rank(x, 2..=MAX_RANK)?;
    let mut channels = Dims::from_elem(1, dims.len());
    channels[1] = dims[1];
    operands.shape(per_channel, &channels)?;
    operands.shape_like(like_x, &dims, Some(x))?;
    Ok(channels)
}

impl Rules for BatchnormInference {
    fn check(&self, operands: &mut Operands) -> Result<()> {
        check_channels(operands, self.x, &[self.y], &[self.mean, self.inv_variance, self.scale, self.bias]).map(drop)
    }
}

impl Rules for BatchnormInferenceVariance {
    fn check(&self, operands: &mut Operands) -> Result<()> {
        check_channels(operands, self.x, &[self.y], &[self.mean, self.variance, self.scale, self.bias])?;
        operands.scalar(self.epsilon, Class::Float)
    }
}

impl Rules for Batchnorm {
    fn check(&self, operands: &mut Operands) -> Result<()> {
        let channels = check_channels(operands, self.x, &[self.y], &[self.scale, self.bias])?;
        operands.scalar([Some(self.epsilon), self.momentum], Class::Float)?;
        let next = [self.next_running_mean, self.next_running_variance];
        let running = [self.prev_running_mean, self.prev_running_variance, next[0], next[1]];
        if next != [None; 2] && (running.contains(&None) || self.momentum.is_none()) {
            return Err(Error::invalid("running statistics need momentum and all four prev_ and next_running tensors"));
        }
        operands.statistic([self.mean, self.inv_variance], &[&channels])?;
        operands.statistic(running, &[&channels])
    }
}

impl Rules for BatchnormBackward {
    fn check(&self, operands: &mut Operands) -> Result<()> {
        let channels = check_channels(operands, self.x, &[self.dy, self.dx], &[self.scale, self.dscale, self.dbias])?;
        together(self.mean, self.inv_variance, "mean and inv_variance")?;
        operands.statistic([self.mean, self.inv_variance], &[&channels])
    }
}
