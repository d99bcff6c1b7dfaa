//! Batch norm in inference and in training, and its gradients.

use oparg_core::OpArg;
use oparg_ops::{BATCH_NORM, BATCH_NORM_BACKWARD};
use oparg_tensor::Result;

use super::{Lower, Lowering};
use crate::Uid;
use crate::node::{Batchnorm, BatchnormBackward, BatchnormInference, BatchnormInferenceVariance};
use crate::run::support::unsupported;

/// The tensors of a forward node, in the order of the op's arguments.
struct Forward {
    x: Uid,
    /// The running mean and variance, the scale and the bias.
    parameters: [Option<Uid>; 4],
    momentum: Option<Uid>,
    /// Without it, the running variance is `1 / √(variance + epsilon)`.
    epsilon: Option<Uid>,
    y: Uid,
    /// In training, the two saved statistics and the two running ones.
    statistics: Option<[Option<Uid>; 4]>,
}

impl Forward {
    fn inference(x: Uid, parameters: [Uid; 4], epsilon: Option<Uid>, y: Uid) -> Self {
        Self { x, parameters: parameters.map(Some), momentum: None, epsilon, y, statistics: None }
    }

    fn lower(self, cx: &mut Lowering) -> Result<()> {
        let x = cx.leading_input(self.x)?;
        let mut inputs = vec![Some(x).into()];
        let channels = [x.dims()[1]];
        for parameter in self.parameters {
            inputs.push(cx.float_input(parameter, &channels)?.into());
        }
        inputs.extend([cx.coefficient(self.momentum)?, cx.coefficient(self.epsilon)?]);
        let mut outputs = vec![cx.float_output(self.y, x.dims())?];
        for statistic in self.statistics.into_iter().flatten() {
            outputs.push(cx.float_output(statistic, &channels)?);
        }
        let training = self.statistics.is_some();
        let is_rstd = self.epsilon.is_none();
        cx.call(&BATCH_NORM, &inputs, &[OpArg::new(&training), OpArg::new(&is_rstd)], &outputs)
    }
}

fn refuse_peers(peer_stats: &[Uid]) -> Result<()> {
    if peer_stats.is_empty() { Ok(()) } else { Err(unsupported("peer statistics (`peer_stats`)")) }
}

impl Lower for BatchnormInference {
    fn lower(&self, cx: &mut Lowering) -> Result<()> {
        Forward::inference(self.x, [self.mean, self.inv_variance, self.scale, self.bias], None, self.y).lower(cx)
    }
}

impl Lower for BatchnormInferenceVariance {
    fn lower(&self, cx: &mut Lowering) -> Result<()> {
        let parameters = [self.mean, self.variance, self.scale, self.bias];
        Forward::inference(self.x, parameters, Some(self.epsilon), self.y).lower(cx)
    }
}

impl Lower for Batchnorm {
    fn check(&self) -> Result<()> {
        refuse_peers(&self.peer_stats)
    }

    fn lower(&self, cx: &mut Lowering) -> Result<()> {
        // Running statistics are updated only where all four are given.
        let running = self.next_running_mean.and(self.prev_running_mean.zip(self.prev_running_variance)).unzip();
        Forward {
            x: self.x,
            parameters: [running.0, running.1, Some(self.scale), Some(self.bias)],
            momentum: self.momentum,
            epsilon: Some(self.epsilon),
            y: self.y,
            statistics: Some([self.mean, self.inv_variance, self.next_running_mean, self.next_running_variance]),
        }
        .lower(cx)
    }
}

impl Lower for BatchnormBackward {
    fn check(&self) -> Result<()> {
        refuse_peers(&self.peer_stats)
    }

    fn lower(&self, cx: &mut Lowering) -> Result<()> {
        let x = cx.leading_input(self.x)?;
        let channels = [x.dims()[1]];
        // The node has no epsilon, and the op's default is the one that it implies.
        let inputs = [
            cx.float_input(self.dy, x.dims())?,
            Some(x),
            cx.float_input(self.scale, &channels)?,
            cx.float_input(self.mean, &channels)?,
            cx.float_input(self.inv_variance, &channels)?,
        ];
        let outputs = cx.gradients(self.dx, self.dscale, Some(self.dbias), &channels)?;
        cx.call(&BATCH_NORM_BACKWARD, &inputs.map(Into::into), &[], &outputs)
    }
}
