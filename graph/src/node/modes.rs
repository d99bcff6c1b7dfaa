//! The enums that nodes hold. A variant's number in FlatBuffers is its position, so they are append only.

use std::fmt;

use super::describe::Value;

pub(crate) trait Mode: Copy + Default + PartialEq + 'static {
    /// Each variant in order, with its JSON spelling and then any others that are read.
    const VARIANTS: &'static [(Self, &'static [&'static str])];

    fn number(self) -> u8;

    fn spelling(self) -> &'static str {
        Self::VARIANTS[usize::from(self.number())].1[0]
    }
}

macro_rules! modes {
    ($($(#[$doc:meta])* $name:ident { $($variant:ident = $($spelling:literal)|+, $variant_doc:literal;)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $name {
            $(#[doc = $variant_doc] $variant,)*
        }

        impl Mode for $name {
            const VARIANTS: &'static [(Self, &'static [&'static str])] = &[$((Self::$variant, &[$($spelling),+])),*];

            fn number(self) -> u8 {
                self as u8
            }
        }

        impl Default for $name {
            fn default() -> Self {
                Self::VARIANTS[0].0
            }
        }

        /// As JSON files spell it.
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.spelling())
            }
        }

        impl Value for $name {
            fn is_set(&self) -> bool {
                self.number() != 0
            }

            fn show(&self) -> String {
                self.to_string()
            }
        }
    )*};
}

modes! {
    /// How a convolution applies its filter.
    ConvMode {
        Unset = "UNSET", "No mode. Validation refuses it.";
        Convolution = "CONVOLUTION", "Flipped.";
        CrossCorrelation = "CROSS_CORRELATION", "As it is, as in PyTorch.";
    }

    /// Whether a norm is part of training.
    NormPhase {
        Unset = "NOT_SET" | "unset", "Not said.";
        Inference = "INFERENCE", "Its statistics are not needed.";
        Training = "TRAINING", "Its statistics are kept for the backward pass.";
    }

    /// What a [`Reduction`](super::Reduction) computes.
    ReductionMode {
        Unset = "not_set" | "unset", "No mode. Validation refuses it.";
        Add = "add", "The sum.";
        Mul = "mul", "The product.";
        Min = "min" | "min_op", "The least value.";
        Max = "max" | "max_op", "The greatest value.";
        Amax = "amax", "The greatest magnitude.";
        Avg = "avg", "The mean.";
        Norm1 = "norm1", "The sum of magnitudes.";
        Norm2 = "norm2", "The root of the sum of squares.";
        MulNoZeros = "mul_no_zeros", "The product of all but zeros.";
    }

    /// What a [`ResampleFwd`](super::ResampleFwd) computes of each window.
    ResampleMode {
        Unset = "not_set" | "unset", "No mode. Validation refuses it.";
        MaxPool = "maxpool", "The first maximum.";
        AvgPoolExcludePadding = "avgpool_exclude_padding", "The mean of the elements inside the input.";
        AvgPoolIncludePadding = "avgpool_include_padding", "The sum over the window's size.";
    }

    /// What max pooling finds outside its input.
    PaddingMode {
        Unset = "padding_not_set" | "not_set" | "unset", "Not said, which acts as zeros.";
        NegInf = "neg_inf_pad", "Nothing that can win.";
        Zero = "zero_pad", "Zeros.";
    }

    /// Where attention's diagonal lies when there are not as many queries as keys.
    DiagonalAlignment {
        TopLeft = "TOP_LEFT", "The first query meets the first key.";
        BottomRight = "BOTTOM_RIGHT", "The last query meets the last key.";
    }

    /// How hipDNN should implement attention. It does not change the result.
    AttentionImplementation {
        Auto = "AUTO", "As it likes.";
        Composite = "COMPOSITE", "From several operations.";
        Unified = "UNIFIED", "As one operation.";
    }

    /// How a [`MoeGroupedMatmul`](super::MoeGroupedMatmul) routes its rows.
    MoeGroupedMatmulMode {
        None = "none", "Each stays in its place.";
        Gather = "gather", "Row `r` is the token `token_index[r]`.";
        Scatter = "scatter", "The result of row `r` goes to row `token_index[r] * top_k + token_ks[r]`.";
    }

    /// What a [`Pointwise`](super::Pointwise) computes.
    /// A `…Bwd` mode takes `dy` in `in_0` and the forward input in `in_1`.
    PointwiseMode {
        Unset = "unset", "No mode. Validation refuses it.";
        Abs = "abs", "`|x|`.";
        Add = "add", "`in_0 + in_1`.";
        AddSquare = "add_square", "`in_0 + in_1²`.";
        BinarySelect = "binary_select", "`in_0` where `in_2` is not zero, else `in_1`.";
        Ceil = "ceil", "Rounds up.";
        CmpEq = "cmp_eq", "`in_0 == in_1`.";
        CmpGe = "cmp_ge", "`in_0 >= in_1`.";
        CmpGt = "cmp_gt", "`in_0 > in_1`.";
        CmpLe = "cmp_le", "`in_0 <= in_1`.";
        CmpLt = "cmp_lt", "`in_0 < in_1`.";
        CmpNeq = "cmp_neq", "`in_0 != in_1`.";
        Div = "div", "`in_0 / in_1`.";
        EluBwd = "elu_bwd", "The gradient of ELU.";
        EluFwd = "elu_fwd", "`x` if positive, else `alpha (eˣ - 1)`.";
        Erf = "erf", "The error function.";
        Exp = "exp", "`eˣ`.";
        Floor = "floor", "Rounds down.";
        GeluApproxTanhBwd = "gelu_approx_tanh_bwd", "The gradient of GELU's tanh form.";
        GeluApproxTanhFwd = "gelu_approx_tanh_fwd", "GELU's tanh form.";
        GeluBwd = "gelu_bwd", "The gradient of GELU.";
        GeluFwd = "gelu_fwd", "`x (1 + erf(x / √2)) / 2`.";
        GenIndex = "gen_index", "Each element's index along `axis`.";
        Identity = "identity", "`x`.";
        Log = "log", "The natural logarithm.";
        LogicalAnd = "logical_and", "Whether neither input is zero.";
        LogicalNot = "logical_not", "Whether `x` is zero.";
        LogicalOr = "logical_or", "Whether either input is not zero.";
        Max = "max_op" | "max", "The larger input.";
        Min = "min_op" | "min", "The smaller input.";
        Mul = "mul", "`in_0 * in_1`.";
        Neg = "neg", "`-x`.";
        Reciprocal = "reciprocal", "`1 / x`.";
        ReluBwd = "relu_bwd", "The gradient of ReLU.";
        ReluFwd = "relu_fwd", "ReLU, with optional clips and a slope below the lower one.";
        Rsqrt = "rsqrt", "`1 / √x`.";
        SigmoidBwd = "sigmoid_bwd", "The gradient of the sigmoid.";
        SigmoidFwd = "sigmoid_fwd", "`1 / (1 + e⁻ˣ)`.";
        Sin = "sin", "The sine.";
        SoftplusBwd = "softplus_bwd", "The gradient of softplus.";
        SoftplusFwd = "softplus_fwd", "`ln(1 + exp(beta x)) / beta`.";
        Sqrt = "sqrt", "`√x`.";
        Sub = "sub", "`in_0 - in_1`.";
        SwishBwd = "swish_bwd", "The gradient of swish.";
        SwishFwd = "swish_fwd", "`x sigmoid(beta x)`.";
        Tan = "tan", "The tangent.";
        TanhBwd = "tanh_bwd", "The gradient of tanh.";
        TanhFwd = "tanh_fwd", "The hyperbolic tangent.";
    }
}
