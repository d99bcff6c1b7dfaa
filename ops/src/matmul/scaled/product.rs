//! The one form that every scaled product is brought to, and what its kernels share. `scaled.h` is their side.

use oparg_core::{ByValue, ImplMode, op_attr, op_input};
use oparg_runtime::{Fields, Instance, Kernel, Planner};
use oparg_tensor::DataType::{self, F32, I32};
use oparg_tensor::{Error, Result, TensorRef};

use super::{few_rows, general, pipelined, streamed};
use crate::matmul::product::Activation;
use crate::matmul::{BANDS_HEADER, cpu_tile};
use crate::support::any_dtype::{self, NARROW_HEADER};
use crate::support::divisor::{self, Divisor};
use crate::support::rows::flat_grid;
use crate::support::sums::MAX_F32_TERMS;

pub(super) const HEADERS: &[(&str, &str)] = &[
    any_dtype::HEADERS[0],
    divisor::HEADER,
    crate::support::PREFETCH_HEADER,
    BANDS_HEADER,
    cpu_tile::HEADER,
    NARROW_HEADER,
    ("activations.h", include_str!("../../support/activations.h")),
    ("scaled.h", include_str!("scaled.h")),
    ("terms.h", include_str!("terms.h")),
];

static ADD_SPLITS: Kernel = Kernel::hip("add_splits", include_str!("add_splits.hip")).headers(HEADERS).launch_early();

/// No dim reaches this, so a block of this size spans its dim.
pub(super) const MAX_SIZE: usize = 1 << 30;
/// The fewest terms that matrix cores add up before the sums are scaled.
pub(super) const MIN_SPAN: usize = 32;
/// With up to so many rows, an operand is best on the left.
const FEW_ROWS: usize = 64;
/// Offsets within a block's rows then fit 32 bits.
const MAX_STRIDE: usize = 1 << 22;
/// The bytes that a multiprocessor of an H100 gets in a cycle.
pub(super) const FROM_MEMORY: usize = 17;
pub(super) const FROM_L2: usize = 30;

#[derive(Clone, Copy)]
pub(super) struct Operand {
    /// `[batch, rows, k]`
    pub codes: TensorRef,
    /// `[batch, blocks down, blocks along k]`
    pub scales: Option<TensorRef>,
    /// The rows and terms that share a scale.
    pub block: [usize; 2],
}

impl Operand {
    pub(super) fn dtype(&self) -> DataType {
        self.codes.dtype()
    }

    /// Whether its rows are whole, aligned vectors of 16 bytes.
    pub(super) fn is_in_vectors(&self) -> bool {
        matches!(self.dtype().bits(), 4 | 8 | 16) && self.codes.is_vectorizable(128 / self.dtype().bits())
    }

    /// Whether the kernels that decode in registers can read it.
    pub(super) fn streams(&self) -> bool {
        self.is_in_vectors() && self.codes.strides()[1] <= MAX_STRIDE
    }

    /// The size of one scale, or 0 without any.
    pub(super) fn scale_bytes(&self) -> usize {
        self.scales.map_or(0, |scales| scales.dtype().bytes(1))
    }

    /// Whether a row has more than one scale.
    pub(super) fn varies_along_k(&self) -> bool {
        self.block[1] < MAX_SIZE
    }

    /// The kernel's `Operand`.
    pub(super) fn fields(&self) -> Fields {
        let [rows, terms] = self.block.map(|size| ByValue(Divisor::new(size)));
        let fields = Fields::new().attr("codes", numbers(Some(self.codes))).attr("scales", numbers(self.scales));
        fields.attr("block_rows", rows).attr("block_terms", terms)
    }
}

/// The kernel's `Numbers`.
pub(super) fn numbers(tensor: Option<TensorRef>) -> Fields {
    let [dtype] = any_dtype::dtype_numbers([tensor]);
    Fields::new().input("view", tensor).attr("dtype", dtype)
}

/// `out[b, i, j] = activation(Σ left[b, i, ..] * right[b, j, ..] + bias[b, i, j])`. `out` is not empty.
#[derive(Clone, Copy)]
pub(super) struct ScaledProduct {
    pub left: Operand,
    pub right: Operand,
    /// `[batch, m, n]`, by broadcasting.
    pub bias: Option<TensorRef>,
    pub activation: Activation,
    /// `[batch, m, n]`
    pub out: TensorRef,
    pub mode: ImplMode,
}

impl ScaledProduct {
    /// The batch, m, n and k.
    pub(super) fn sizes(&self) -> [usize; 4] {
        let out = self.out.dims();
        [out[0], out[1], out[2], self.left.codes.dims()[2]]
    }

    /// The cycles in which so many multiprocessors write the splits' sums and read them back.
    pub(super) fn adding_cycles(&self, splits: usize, units: usize) -> usize {
        2 * F32.bytes(splits * self.out.len()) / (FROM_L2 * units)
    }

    pub(super) fn plan(self, plan: &mut Planner) -> Result<()> {
        let product = self.folded().unwrap_or(self);
        if pipelined::suits(plan.device().info(), &product) {
            return pipelined::multiply(plan, &product);
        }
        let [_, m, n, _] = product.sizes();
        let product = if n < m && n <= FEW_ROWS { product.transposed()? } else { product };
        if few_rows::suits(plan.device().info(), &product) {
            few_rows::multiply(plan, &product)
        } else if streamed::suits(plan.device().info(), &product) {
            streamed::multiply(plan, &product)
        } else {
            general::multiply(plan, &product)
        }
    }

    /// A batch that shares its right matrix as one tall product, if the strides allow that.
    fn folded(&self) -> Option<Self> {
        let [batch, m, ..] = self.sizes();
        let is_shared = [Some(self.right.codes), self.right.scales].iter().flatten().all(|all| all.strides()[0] == 0);
        if batch == 1 || !is_shared || batch * m >= MAX_SIZE {
            return None;
        }
        let tall = |all: TensorRef| all.reshape(&[1, batch * all.dims()[1], all.dims()[2]]);
        let first = |all: TensorRef| all.narrow(0, 0, 1);
        let (left, right, rows) = (self.left, self.right, self.left.block[0]);
        let (scales, rows) = match left.scales {
            Some(scales) if scales.dims()[1] == 1 && scales.strides()[0] == 0 => (Some(first(scales).ok()?), MAX_SIZE),
            Some(scales) if m.is_multiple_of(rows.min(m)) => (Some(tall(scales).ok()?), rows.min(m)),
            Some(_) => return None,
            None => (None, rows),
        };
        let left = Operand { codes: tall(left.codes).ok()?, scales, block: [rows, left.block[1]] };
        let scales = right.scales.map(first).transpose().ok()?;
        let right = Operand { codes: first(right.codes).ok()?, scales, ..right };
        Some(Self { left, right, bias: self.bias.map(tall).transpose().ok()?, out: tall(self.out).ok()?, ..*self })
    }

    /// The same sums, with m and n swapped.
    fn transposed(&self) -> Result<Self> {
        let bias = self.bias.map(|bias| bias.transpose(1, 2)).transpose()?;
        Ok(Self { left: self.right, right: self.left, bias, out: self.out.transpose(1, 2)?, ..*self })
    }

    /// The most terms, a power of two up to `limit`, within which no scale changes.
    pub(super) fn span(&self, limit: usize) -> usize {
        1 << (self.left.block[1] | self.right.block[1] | limit).trailing_zeros()
    }

    /// The half that holds every code of both operands.
    pub(super) fn common_half(&self) -> Option<DataType> {
        let holds =
            |half: &DataType| [self.left, self.right].iter().all(|it| it.dtype() == *half || it.dtype().bits() <= 8);
        [DataType::F16, DataType::BF16].into_iter().find(holds)
    }

    /// The dtype that scaled sums are kept in.
    pub(super) fn total_dtype(&self) -> DataType {
        if self.out.dtype() == I32 { I32 } else { F32 }
    }

    /// Into how many parts k may be cut, if a thread adds `terms` of it at a time. Long sums must be cut, to stay
    /// accurate. Others may be while their results take far less memory than the larger operand does.
    pub(super) fn split_range(&self, terms: usize) -> [usize; 2] {
        let [_, m, n, k] = self.sizes();
        let least = k.div_ceil(terms * MAX_F32_TERMS).max(1);
        [least, (k / (32 * m.min(n))).max(least)]
    }

    /// `kernel` with what `scaled.h` needs defined. If `takes_any_dtype`, the dtypes are left for run time.
    pub(super) fn with_defines(&self, kernel: Instance, takes_any_dtype: bool) -> Instance {
        let set = |tensor: Option<TensorRef>, all: &str| match any_dtype::dtype_numbers([tensor]) {
            [dtype] if !takes_any_dtype || dtype == I32 as i64 => format!("Dtypes<{dtype}, {dtype}>"),
            _ => all.into(),
        };
        let inputs = [
            ("LEFT_DTYPES", Some(self.left.codes)),
            ("RIGHT_DTYPES", Some(self.right.codes)),
            ("LEFT_SCALE_DTYPES", self.left.scales),
            ("RIGHT_SCALE_DTYPES", self.right.scales),
            ("BIAS_DTYPES", self.bias),
        ];
        let kernel = inputs.into_iter().fold(kernel, |kernel, (name, it)| kernel.define(name, set(it, "AllDtypes")));
        let kernel = any_dtype::with_defines(kernel).define("OUT_DTYPES", set(Some(self.out), "PlainFloats"));
        kernel.define("ACTIVATION", self.activation.function(self.out.dtype()))
    }

    /// The kernel's `Result`.
    fn result(&self) -> Fields {
        Fields::new().attr("bias", numbers(self.bias)).output("out", self.out).attr("dtype", self.out.dtype() as i64)
    }

    /// Launches a kernel that takes both operands, a `Result` and `Jobs`.
    ///
    /// # Safety
    /// The kernel must take these operands, and `blocks` must be what it was compiled for.
    pub(super) unsafe fn launch(&self, plan: &mut Planner, kernel: Instance, blocks: Blocks) -> Result<()> {
        let ([batch, m, n, k], [height, width, depth]) = (self.sizes(), blocks.tile);
        let terms = k.div_ceil(blocks.splits).next_multiple_of(depth).max(depth);
        let splits = k.div_ceil(terms).max(1);
        let mut first = *self;
        if splits > 1 {
            let out = plan.temporary(self.total_dtype(), &[splits * batch, m, n])?;
            first = Self { bias: None, activation: Activation::None, out, ..*self };
        }
        let (down, across) = (m.div_ceil(height), n.div_ceil(width));
        let count = splits * batch * down * across;
        if count >= MAX_SIZE {
            return Err(Error::invalid(format!("a result of dims {:?} is too large", self.out.dims())));
        }
        let jobs = ByValue([count, down, across, terms, width].map(|size| size as u32));
        let grid = flat_grid(count, blocks.threads).shared_memory(blocks.bytes);
        let arguments = op_attr!(self.left.fields(), self.right.fields(), first.result(), jobs);
        // SAFETY: the caller's promise. The result has a batch for each split.
        unsafe { plan.launch(first.with_defines(kernel, blocks.takes_any_dtype), grid, arguments) }?;
        if splits == 1 {
            return Ok(());
        }
        // The operands' dtypes would only make more variants.
        let unused = Operand { codes: first.out, scales: None, ..self.left };
        let last = Self { left: unused, right: unused, ..*self };
        let kernel = last.with_defines(ADD_SPLITS.instantiate(self.total_dtype()), blocks.takes_any_dtype);
        // SAFETY: the temporary is `splits` contiguous copies of the result's dims.
        unsafe {
            plan.launch(kernel, plan.grid_for(self.out.len()), (op_input!(first.out), op_attr!(splits, self.result())))
        }
    }
}

/// How a kernel's blocks share the work.
pub(super) struct Blocks {
    /// The rows and columns of a block's results, and the terms of one step.
    pub tile: [usize; 3],
    pub splits: usize,
    pub threads: usize,
    /// Of dynamic shared memory.
    pub bytes: usize,
    pub takes_any_dtype: bool,
}
