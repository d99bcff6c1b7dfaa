//! The one form that every product is brought to, and the choice of what computes it.

use oparg_core::{ImplMode, op_input, op_output};
use oparg_runtime::{Capability, Planner, Platform};
use oparg_tensor::{DataType, Error, Result, TensorRef};

use super::blaslt::Library;
use super::{cores, cpu, few_rows, kernels, vendor};
use crate::support::block_product::takes_tiles;
use crate::support::dtypes::compute_type;
use crate::{ADD, elementwise};

/// The longest k that a library sums in f32 at once, since it may add the terms one after another.
const HOST_SPAN: usize = 1 << 13;
const GPU_SPAN: usize = 1 << 17;
/// Spans grow rather than pass this number, since each adds steps to the plan.
const MAX_SPANS: usize = 4096;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Activation {
    None,
    Relu,
    Gelu,
    GeluTanh,
    Silu,
}

impl Activation {
    pub(super) fn named(name: Option<&str>) -> Result<Self> {
        match name {
            None => Ok(Self::None),
            Some("relu") => Ok(Self::Relu),
            Some("gelu") => Ok(Self::Gelu),
            Some("gelu_tanh") => Ok(Self::GeluTanh),
            Some("silu") => Ok(Self::Silu),
            Some(other) => Err(Error::invalid(format!(
                "`activation` must be one of relu, gelu, gelu_tanh, silu, but is {other:?}"
            ))),
        }
    }

    /// The function in `activations.h`, for a result of this dtype.
    pub(super) fn function(self, dtype: DataType) -> &'static str {
        match self {
            Self::None => "",
            Self::Relu => "relu",
            Self::Gelu if dtype.bits() == 16 => "gelu_erf<true>",
            Self::Gelu => "gelu_erf<false>",
            Self::GeluTanh => "gelu_tanh",
            Self::Silu => "silu",
        }
    }
}

/// `out[b, i, j] = activation(Σ left[b, i, ..] * right[b, j, ..] + bias[b, i, j])`. `out` is not empty.
#[derive(Clone, Copy)]
pub(super) struct Product {
    /// `[batch, m, k]`
    pub left: TensorRef,
    /// `[batch, n, k]`
    pub right: TensorRef,
    /// `[batch, m, n]`, by broadcasting.
    pub bias: Option<TensorRef>,
    pub activation: Activation,
    /// `[batch, m, n]`. With no bias or activation, it may have the dtype that the sums are kept in.
    pub out: TensorRef,
    pub mode: ImplMode,
}

impl Product {
    /// The batch, m, n and k.
    pub(super) fn sizes(&self) -> [usize; 4] {
        let out = self.out.dims();
        [out[0], out[1], out[2], self.left.dims()[2]]
    }

    pub(super) fn plan(self, plan: &mut Planner) -> Result<()> {
        if self.left.is_empty() {
            plan.zero(self.out)?;
            return self.finish(plan, self.out);
        }
        let product = self.folded().unwrap_or(self);
        let (k, is_host) = (self.sizes()[3], plan.device().info().warp_size == 1);
        let span = k.div_ceil(MAX_SPANS).next_multiple_of(if is_host { HOST_SPAN } else { GPU_SPAN });
        let is_ours = !product.prefers_library(plan)? || is_host && kernels::suits_few_rows(&product.widest()?);
        if k <= span || is_ours || self.left.dtype() == DataType::F64 {
            product.plan_whole(plan)
        } else {
            product.plan_in_spans(plan, span)
        }
    }

    fn prefers_library(&self, plan: &Planner) -> Result<bool> {
        // For f32 on RDNA, hipBLASLt has only a kernel of 8 × 8 tiles.
        if self.left.dtype() == DataType::F32 && plan.device().info().supports(Capability::Wmma) {
            return Ok(false);
        }
        let widest = self.widest()?;
        let is_ours =
            few_rows::beats_libraries(plan.device().info(), &widest) || kernels::beat_libraries(plan, &widest);
        Ok(self.widens() || !is_ours)
    }

    /// Tuning may choose the other way wherever a kernel of ours is made for the product.
    fn takes_library(&self, plan: &mut Planner) -> Result<bool> {
        let prefers = self.prefers_library(plan)?;
        let has_rival = self.left.dtype().bits() == 16 || kernels::suits_few_rows(&self.widest()?);
        let is_open = has_rival && plan.device().info().platform != Platform::Host && self.sizes()[3] <= GPU_SPAN;
        if is_open { plan.choose("library", &[prefers, !prefers]) } else { Ok(prefers) }
    }

    /// Multiplies one span of k at a time, and adds the results in f64.
    fn plan_in_spans(&self, plan: &mut Planner, span: usize) -> Result<()> {
        let (k, dims) = (self.sizes()[3], self.out.dims());
        let (total, sums) = (plan.temporary(DataType::F64, dims)?, plan.temporary(DataType::F32, dims)?);
        plan.zero(total)?;
        for first in (0..k).step_by(span) {
            let len = span.min(k - first);
            let (left, right) = (self.left.narrow(2, first, len)?, self.right.narrow(2, first, len)?);
            Self { left, right, bias: None, activation: Activation::None, out: sums, ..*self }.plan_whole(plan)?;
            plan.call(&ADD, (op_input!(total, sums), op_output!(total)))?;
        }
        self.finish(plan, total)
    }

    fn plan_whole(self, plan: &mut Planner) -> Result<()> {
        let mut product = self;
        if product.takes_library(plan)? {
            if let Some(library) = Library::of(plan.device())? {
                product = vendor::describable(plan, &product)?;
                if vendor::multiply(plan, library, &product)? {
                    return Ok(());
                }
            } else if plan.is_for_bundle() {
                // The machine that it ships to may have the library, which may have no algorithm.
                let described = vendor::describable(plan, &product)?;
                described.plan_without_vendor(plan)?;
                vendor::finish_every_way(plan, &described)?;
            }
        }
        product.plan_without_vendor(plan)
    }

    pub(super) fn widens(&self) -> bool {
        self.out.dtype() != self.left.dtype()
    }

    fn plan_without_vendor(mut self, plan: &mut Planner) -> Result<()> {
        if few_rows::suits(plan.device().info(), &self.widest()?) && takes_tiles(plan, self.left.dtype())? {
            return few_rows::multiply(plan, &self.widest()?);
        }
        if (self.widens() || !kernels::suits_few_rows(&self.widest()?)) && takes_tiles(plan, self.left.dtype())? {
            return cores::multiply(plan, &self);
        }
        if self.widens() {
            (self.left, self.right) = (cpu::widened(plan, self.left)?, cpu::widened(plan, self.right)?);
        }
        let widest = self.widest()?;
        if kernels::suits_few_rows(&widest) {
            kernels::few_rows(plan, &widest)
        } else if plan.device().info().warp_size == 1 {
            cpu::multiply(plan, &widest)
        } else {
            kernels::tiled(plan, &self)
        }
    }

    /// Itself or its transpose, whichever has m ≤ n.
    fn widest(&self) -> Result<Self> {
        let [_, m, n, _] = self.sizes();
        if n < m { self.transposed() } else { Ok(*self) }
    }

    /// A batch that shares its right matrix as one tall product, if the strides allow that.
    fn folded(&self) -> Option<Self> {
        let [batch, m, n, k] = self.sizes();
        if batch == 1 || self.right.strides()[0] != 0 || self.bias.is_some() {
            return None;
        }
        let (left, out) = (self.left.reshape(&[1, batch * m, k]).ok()?, self.out.reshape(&[1, batch * m, n]).ok()?);
        Some(Self { left, right: self.right.narrow(0, 0, 1).ok()?, out, ..*self })
    }

    /// The same sums, with m and n swapped.
    pub(super) fn transposed(&self) -> Result<Self> {
        let bias = self.bias.map(|bias| bias.transpose(1, 2)).transpose()?;
        Ok(Self { left: self.right, right: self.left, bias, out: self.out.transpose(1, 2)?, ..*self })
    }

    pub(super) fn has_epilogue(&self) -> bool {
        self.bias.is_some() || self.activation != Activation::None
    }

    /// Applies the bias and the activation to `sums`, which is `out` itself or a temporary of a wider dtype.
    pub(super) fn finish(&self, plan: &mut Planner, sums: TensorRef) -> Result<()> {
        let Self { bias, activation, out, .. } = *self;
        if !self.has_epilogue() && sums.dtype() == out.dtype() {
            return Ok(());
        }
        let (function, compute) = (activation.function(out.dtype()), compute_type(out.dtype()));
        let code = format!("y[0] = {function}(x[0]{});", if bias.is_some() { " + x[1]" } else { "" });
        // SAFETY: the code is plain arithmetic.
        unsafe {
            match bias {
                Some(bias) => elementwise(plan, &code, compute, (op_input!(sums, bias), op_output!(out))),
                None => elementwise(plan, &code, compute, (op_input!(sums), op_output!(out))),
            }
        }
    }
}

/// Whether the elements along `axis` are neighbours.
pub(super) fn runs_along(matrices: &TensorRef, axis: usize) -> bool {
    matrices.strides()[axis] == 1 || matrices.dims()[axis] == 1
}

/// Whether the elements of a row are at least as close as those of a column.
pub(super) fn is_by_rows(matrices: &TensorRef) -> bool {
    matrices.strides()[2] <= matrices.strides()[1]
}

/// The matrices or their transposes, whichever [`is_by_rows`].
pub(super) fn as_stored(matrices: TensorRef) -> Result<TensorRef> {
    if is_by_rows(&matrices) { Ok(matrices) } else { matrices.transpose(1, 2) }
}
