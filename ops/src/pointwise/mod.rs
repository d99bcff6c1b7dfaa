//! Ops that work on each element by itself.

mod formula;
mod transpose;

ops! {
    arithmetic: ADD SUB MUL DIV MAXIMUM MINIMUM POW CLAMP;
    comparisons: EQ NE LT LE GT GE LOGICAL_AND LOGICAL_OR LOGICAL_XOR LOGICAL_NOT WHERE;
    unary: NEG ABS EXP LOG SQRT RSQRT ERF TANH SIGMOID RELU GELU SILU;
    gated: SILU_AND_MUL;
    copy: COPY FILL;
    foreach: FOREACH_ADD;
}
