//! The ops of a signature.

use oparg_tensor::DataType;

/// What an [`Op`] computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum OpKind<'a> {
    /// A matrix product.
    #[non_exhaustive]
    Gemm {
        /// The dtype that products are summed in.
        accumulator: DataType,
    },
    /// `lhs + rhs`.
    Add,
    /// `lhs * rhs`, element by element.
    Mul,
    /// `max(x, 0)`.
    Relu,
    /// GELU, by the error function.
    Gelu,
    /// `x * sigmoid(1.702 * x)`.
    FastGelu,
    /// `x * sigmoid(x)`.
    Silu,
    /// `1 / (1 + exp(-x))`.
    Sigmoid,
    /// Softmax over the last dim.
    Softmax,
    /// `x` times a scalar.
    #[non_exhaustive]
    Scale {
        /// The name of one of the signature's scalars.
        scalar: &'a str,
    },
}

impl OpKind<'_> {
    pub(super) const fn name(self) -> &'static str {
        match self {
            Self::Gemm { .. } => "Gemm",
            Self::Add => "Add",
            Self::Mul => "Mul",
            Self::Relu => "Relu",
            Self::Gelu => "Gelu",
            Self::FastGelu => "FastGelu",
            Self::Silu => "Silu",
            Self::Sigmoid => "Sigmoid",
            Self::Softmax => "Softmax",
            Self::Scale { .. } => "Scale",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Operands<'a> {
    Unary([&'a str; 2]),
    Binary([&'a str; 3]),
}

/// One step of a signature. Ops are joined by the names of their tensors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Op<'a> {
    kind: OpKind<'a>,
    operands: Operands<'a>,
}

impl<'a> Op<'a> {
    /// `out = lhs × rhs`, summed in f32.
    pub const fn gemm(lhs: &'a str, rhs: &'a str, out: &'a str) -> Self {
        Self::gemm_with_accumulator(lhs, rhs, out, DataType::F32)
    }

    /// `out = lhs × rhs`, summed in `accumulator`.
    pub const fn gemm_with_accumulator(lhs: &'a str, rhs: &'a str, out: &'a str, accumulator: DataType) -> Self {
        Self::binary(OpKind::Gemm { accumulator }, lhs, rhs, out)
    }

    /// `out = lhs + rhs`.
    pub const fn add(lhs: &'a str, rhs: &'a str, out: &'a str) -> Self {
        Self::binary(OpKind::Add, lhs, rhs, out)
    }

    /// `out = lhs * rhs`, element by element.
    pub const fn mul(lhs: &'a str, rhs: &'a str, out: &'a str) -> Self {
        Self::binary(OpKind::Mul, lhs, rhs, out)
    }

    /// `out = max(input, 0)`.
    pub const fn relu(input: &'a str, out: &'a str) -> Self {
        Self::unary(OpKind::Relu, input, out)
    }

    /// GELU, by the error function.
    pub const fn gelu(input: &'a str, out: &'a str) -> Self {
        Self::unary(OpKind::Gelu, input, out)
    }

    /// `out = input * sigmoid(1.702 * input)`.
    pub const fn fast_gelu(input: &'a str, out: &'a str) -> Self {
        Self::unary(OpKind::FastGelu, input, out)
    }

    /// `out = input * sigmoid(input)`.
    pub const fn silu(input: &'a str, out: &'a str) -> Self {
        Self::unary(OpKind::Silu, input, out)
    }

    /// `out = 1 / (1 + exp(-input))`.
    pub const fn sigmoid(input: &'a str, out: &'a str) -> Self {
        Self::unary(OpKind::Sigmoid, input, out)
    }

    /// Softmax over the last dim.
    pub const fn softmax(input: &'a str, out: &'a str) -> Self {
        Self::unary(OpKind::Softmax, input, out)
    }

    /// `out = input * scalar`, where the signature declares `scalar`.
    pub const fn scale(input: &'a str, out: &'a str, scalar: &'a str) -> Self {
        Self::unary(OpKind::Scale { scalar }, input, out)
    }

    /// What it computes.
    pub const fn kind(&self) -> OpKind<'a> {
        self.kind
    }

    /// Whether it reads two tensors.
    pub const fn is_binary(&self) -> bool {
        matches!(self.operands, Operands::Binary(_))
    }

    /// Whether it reads one tensor.
    pub const fn is_unary(&self) -> bool {
        matches!(self.operands, Operands::Unary(_))
    }

    /// The names of the tensors that it reads.
    pub const fn inputs(&self) -> &[&'a str] {
        self.tensors().split_at(self.tensors().len() - 1).0
    }

    /// The name of the tensor that it writes.
    pub const fn output(&self) -> &'a str {
        self.tensors()[self.tensors().len() - 1]
    }

    /// The inputs, then the output.
    pub(super) const fn tensors(&self) -> &[&'a str] {
        match &self.operands {
            Operands::Unary(names) => names,
            Operands::Binary(names) => names,
        }
    }

    /// What messages call one of [`Op::tensors`].
    pub(super) const fn role(&self, position: usize) -> &'static str {
        if self.is_binary() { ["lhs", "rhs", "output"][position] } else { ["input", "output"][position] }
    }

    const fn binary(kind: OpKind<'a>, lhs: &'a str, rhs: &'a str, out: &'a str) -> Self {
        Self { kind, operands: Operands::Binary([lhs, rhs, out]) }
    }

    const fn unary(kind: OpKind<'a>, input: &'a str, out: &'a str) -> Self {
        Self { kind, operands: Operands::Unary([input, out]) }
    }
}
