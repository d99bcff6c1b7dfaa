//! Layer norm, RMS norm and their gradients.

use oparg_core::{OpArg, op_input, op_output};
use oparg_ops::{ADD, LAYER_NORM_BACKWARD, NATIVE_LAYER_NORM, NATIVE_RMS_NORM, RMS_NORM_BACKWARD};
use oparg_tensor::{DataType, Result, TensorRef};

use super::operands::is_plain_float;
use super::{Lower, Lowering};
use crate::Uid;
use crate::node::{Layernorm, LayernormBackward, RmsNorm, RmsNormBackward};

/// The dims of a norm's tensors, as its ops take them.
struct Shapes {
    x: Vec<usize>,
    parameters: Vec<usize>,
    statistics: Vec<usize>,
}

impl Shapes {
    fn of_layernorm(cx: &Lowering, x: Uid, normalized: usize) -> Result<Self> {
        let x = cx.geometry(x)?.dims().to_vec();
        let (leading, parameters) = x.split_at(x.len() - normalized);
        Ok(Self { statistics: [leading, &vec![1; normalized]].concat(), parameters: parameters.to_vec(), x })
    }

    fn of_rms_norm(cx: &Lowering, x: Uid, scale: Uid) -> Result<Self> {
        let own = cx.geometry(x)?;
        let scale = cx.geometry(scale)?;
        let pairs = own.dims().iter().zip(scale.dims()).skip(1).rev();
        Self::of_layernorm(cx, x, pairs.take_while(|(own, scale)| own == scale).count())
    }
}

/// What both forward nodes have.
struct Forward {
    centered: bool,
    shapes: Shapes,
    x: Uid,
    scale: Uid,
    bias: Option<Uid>,
    epsilon: Uid,
    y: Uid,
    mean: Option<Uid>,
    inv_deviation: Option<Uid>,
}

/// A tensor to add to a norm's input, what the sum is rounded to, and where it goes.
type Residual = (TensorRef, DataType, Option<TensorRef>);

impl Forward {
    fn lower(&self, cx: &mut Lowering) -> Result<()> {
        let x = cx.leading_input(self.x)?;
        self.call(cx, x, None)
    }

    fn lower_after_add(&self, cx: &mut Lowering, a: Uid, b: Uid, keep_sum: bool) -> Result<()> {
        let a = cx.leading_input(a)?;
        let b = cx.read_as(b, cx.float_dtype(b)?)?;
        let dtype = cx.geometry(self.x)?.dtype();
        if is_plain_float(dtype) {
            let sum = keep_sum.then(|| cx.tensor(self.x)).transpose()?;
            return self.call(cx, a, Some((b, dtype, sum)));
        }
        // The norm's kernel cannot round to a float of one byte or less, so the sum goes through memory.
        let sum = cx.write_as(self.x, cx.compute)?;
        cx.plan.call(&ADD, (op_input!(a, b), op_output!(sum)))?;
        cx.finish_stage()?;
        self.lower(cx)
    }

    fn call(&self, cx: &mut Lowering, x: TensorRef, residual: Option<Residual>) -> Result<()> {
        let Shapes { x: dims, parameters, statistics } = &self.shapes;
        let (added, sum_dtype) = residual.map(|(added, dtype, _)| (added, dtype)).unzip();
        let is_double = [Some(x.dtype()), added.map(|added| added.dtype()), sum_dtype].contains(&Some(DataType::F64));
        let wide = if is_double { DataType::F64 } else { DataType::F32 };
        let scale = cx.float_input(self.scale, parameters)?;
        let bias = cx.float_input(self.bias, parameters)?;
        let inputs = [Some(x).into(), scale.into(), bias.into(), cx.coefficient(self.epsilon)?, added.into()];
        let attrs = [OpArg::new(parameters), OpArg::new(&sum_dtype)];

        let mut statistic = |uid: Option<Uid>| uid.map(|uid| cx.write_as(uid, wide)?.reshape(statistics)).transpose();
        let mean = statistic(self.mean)?;
        let rstd = statistic(self.inv_deviation)?;
        let y = cx.float_output(self.y, dims)?;
        let sum = residual.and_then(|(_, _, sum)| sum);
        if self.centered {
            cx.call(&NATIVE_LAYER_NORM, &inputs, &attrs, &[y, mean, rstd, sum])
        } else {
            cx.call(&NATIVE_RMS_NORM, &inputs, &attrs, &[y, rstd, sum])
        }
    }
}

impl Layernorm {
    fn forward(&self, cx: &Lowering) -> Result<Forward> {
        let Self { x, scale, bias, epsilon, y, mean, inv_variance: inv_deviation, .. } = *self;
        let shapes = Shapes::of_layernorm(cx, x, self.normalized_dim_count as usize)?;
        Ok(Forward { centered: true, shapes, x, scale, bias: Some(bias), epsilon, y, mean, inv_deviation })
    }

    /// The node with `x = a + b`, in one kernel. It writes `x` only if `keep_sum`.
    pub(crate) fn lower_after_add(&self, cx: &mut Lowering, a: Uid, b: Uid, keep_sum: bool) -> Result<()> {
        self.forward(cx)?.lower_after_add(cx, a, b, keep_sum)
    }
}

impl RmsNorm {
    fn forward(&self, cx: &Lowering) -> Result<Forward> {
        let Self { x, scale, bias, epsilon, y, inv_rms: inv_deviation, .. } = *self;
        let shapes = Shapes::of_rms_norm(cx, x, scale)?;
        Ok(Forward { centered: false, shapes, x, scale, bias, epsilon, y, mean: None, inv_deviation })
    }

    /// As [`Layernorm::lower_after_add`].
    pub(crate) fn lower_after_add(&self, cx: &mut Lowering, a: Uid, b: Uid, keep_sum: bool) -> Result<()> {
        self.forward(cx)?.lower_after_add(cx, a, b, keep_sum)
    }
}

// `forward_phase` changes no result: a statistic is written whenever the node names a tensor for it.
impl Lower for Layernorm {
    fn lower(&self, cx: &mut Lowering) -> Result<()> {
        self.forward(cx)?.lower(cx)
    }
}

impl Lower for RmsNorm {
    fn lower(&self, cx: &mut Lowering) -> Result<()> {
        self.forward(cx)?.lower(cx)
    }
}

impl Lower for LayernormBackward {
    fn lower(&self, cx: &mut Lowering) -> Result<()> {
        let Shapes { x, parameters, statistics } =
            Shapes::of_layernorm(cx, self.x, self.normalized_dim_count as usize)?;
        let inputs = [
            cx.float_input(self.dy, &x)?.into(),
            Some(cx.leading_input(self.x)?).into(),
            cx.float_input(self.mean, &statistics)?.into(),
            cx.float_input(self.inv_variance, &statistics)?.into(),
            cx.float_input(self.scale, &parameters)?.into(),
            cx.coefficient(self.epsilon)?,
        ];
        let outputs = cx.gradients(self.dx, self.dscale, Some(self.dbias), &parameters)?;
        cx.call(&LAYER_NORM_BACKWARD, &inputs, &[OpArg::new(&parameters)], &outputs)
    }
}

impl Lower for RmsNormBackward {
    fn lower(&self, cx: &mut Lowering) -> Result<()> {
        let Shapes { x, parameters, statistics } = Shapes::of_rms_norm(cx, self.x, self.scale)?;
        let inputs = [
            cx.float_input(self.dy, &x)?.into(),
            Some(cx.leading_input(self.x)?).into(),
            cx.float_input(self.inv_rms, &statistics)?.into(),
            cx.float_input(self.scale, &parameters)?.into(),
        ];
        let outputs = cx.gradients(self.dx, self.dscale, self.dbias, &parameters)?;
        cx.call(&RMS_NORM_BACKWARD, &inputs, &[OpArg::new(&parameters)], &outputs)
    }
}
