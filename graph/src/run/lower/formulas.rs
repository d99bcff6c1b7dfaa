//! Each pointwise mode as a C++ expression.
//!
//! In it, `a`, `b` and `c` are the inputs and `p0`, `p1` and `p2` the settings, all of the compute type `C`. `fast`
//! says that the kernel stores only halves. It may call what `ops::elementwise` declares for its code.

use smallvec::{SmallVec, smallvec};

use crate::node::{Pointwise, PointwiseMode};

impl Pointwise {
    pub(crate) fn is_plain_relu(&self) -> bool {
        let is_zero = |setting: Option<f32>| setting.is_none_or(|value| value == 0.0);
        is_zero(self.relu_lower_clip) && is_zero(self.relu_lower_clip_slope) && self.relu_upper_clip.is_none()
    }

    /// For `gen_index`, the axis whose index it has for `a`.
    pub(crate) fn index_axis(&self) -> Option<i64> {
        self.axis.filter(|_| self.operation == PointwiseMode::GenIndex)
    }

    /// The numbers that its formula takes. They are arguments, so that a new value compiles nothing.
    pub(crate) fn settings(&self) -> SmallVec<[f32; 3]> {
        use PointwiseMode::*;
        match self.operation {
            ReluFwd | ReluBwd if !self.is_plain_relu() => smallvec![
                self.relu_lower_clip.unwrap_or(0.0),
                self.relu_upper_clip.unwrap_or(f32::INFINITY),
                self.relu_lower_clip_slope.unwrap_or(0.0),
            ],
            SwishFwd | SwishBwd => smallvec![self.swish_beta.unwrap_or(1.0)],
            EluFwd | EluBwd => smallvec![self.elu_alpha.unwrap_or(1.0)],
            SoftplusFwd | SoftplusBwd => smallvec![self.softplus_beta.unwrap_or(1.0)],
            _ => SmallVec::new(),
        }
    }

    /// `is_integer` describes `C`.
    pub(super) fn formula(&self, is_integer: bool) -> &'static str {
        use PointwiseMode::*;
        match self.operation {
            Unset | Identity | GenIndex => "a",
            Ceil | Floor if is_integer => "a",
            Ceil => "ceil(a)",
            Floor => "floor(a)",
            Abs => "magnitude(a)",
            Neg => "-wrapping(a)",
            Add => "wrapping(a) + wrapping(b)",
            Sub => "wrapping(a) - wrapping(b)",
            Mul => "wrapping(a) * wrapping(b)",
            AddSquare => "wrapping(a) + wrapping(b) * wrapping(b)",
            // A CPU traps on both of these.
            Div if is_integer => "b == 0 ? C(0) : C(-1) < C(0) && b == C(-1) ? C(-wrapping(a)) : C(a / b)",
            Div => "a / b",
            Max => "larger(a, b)",
            Min => "smaller(a, b)",
            CmpEq => "a == b",
            CmpNeq => "a != b",
            CmpGe => "a >= b",
            CmpGt => "a > b",
            CmpLe => "a <= b",
            CmpLt => "a < b",
            LogicalAnd => "a != 0 && b != 0",
            LogicalOr => "a != 0 || b != 0",
            LogicalNot => "a == 0",
            BinarySelect => "c != 0 ? a : b",
            Erf => "erf(a)",
            Exp => "exponential<fast>(a)",
            Log => "log(a)",
            Sin => "sin(a)",
            Tan => "tan(a)",
            Sqrt => "sqrt(a)",
            Rsqrt => "inverse_sqrt(a)",
            Reciprocal => "1 / a",
            ReluFwd if self.is_plain_relu() => "relu(a)",
            ReluBwd if self.is_plain_relu() => "b <= 0 ? C(0) : a",
            // Multiplying an infinity by a slope of 0 would give NaN.
            ReluFwd => {
                "a <= p0 ? (p2 == 0 ? p0 : C(wrapping(p0) + wrapping(p2) * (wrapping(a) - wrapping(p0)))) \
                 : a >= p1 ? p1 : a"
            }
            ReluBwd => "b <= p0 ? (p2 == 0 ? C(0) : C(wrapping(a) * wrapping(p2))) : b > p1 ? C(0) : a",
            SigmoidFwd => "logistic<fast>(a)",
            SigmoidBwd => "a * logistic<fast>(b) * logistic<fast>(-b)",
            TanhFwd => "hyperbolic_tangent<fast>(a)",
            TanhBwd => "4 * a * logistic<fast>(2 * b) * logistic<fast>(-2 * b)",
            GeluFwd => "gelu_erf<fast>(a)",
            GeluBwd => "a * gelu_erf_slope(b)",
            GeluApproxTanhFwd => "a * logistic<fast>(a * (C(1.5957691216057308) + C(0.07135481627260025) * a * a))",
            GeluApproxTanhBwd => "a * gelu_tanh_slope(b)",
            SwishFwd => "a * logistic<fast>(p0 * a)",
            SwishBwd => "a * logistic<fast>(p0 * b) * (1 + p0 * b * logistic<fast>(-p0 * b))",
            EluFwd => "a > 0 ? a : p0 * expm1(a)",
            EluBwd => "b > 0 ? a : a * p0 * exponential<fast>(b)",
            SoftplusFwd => "p0 * a > 20 ? a : log1p(exp(p0 * a)) / p0",
            SoftplusBwd => "p0 * b > 20 ? a : a * logistic<fast>(p0 * b)",
        }
    }
}
