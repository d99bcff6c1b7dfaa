//! The products of a mixture of experts, in which each group of tokens has a matrix of its own.

use oparg_tensor::{DataType, Error, Result};

use super::describe::node;
use super::{MoeGroupedMatmulMode, Rules};
use crate::Uid;
use crate::validate::{Class, Operands};

node! {
    /// Multiplies each group of rows by its expert's matrix. Rows of `output` that none reaches are zeros.
    MoeGroupedMatmul(token: Uid, weight: Uid, first_token_offset: Uid) = 22, "MoeGroupedMatmulAttributes", Tensors;
    token: Uid = Input, "`[1, tokens, K]`.";
    weight: Uid = Input, "`[experts, K, N]`. Group `g` takes the matrix `g % experts`.";
    first_token_offset: Uid = Input, "`[groups, 1, 1]` of `i32`: each group's first row. `experts` divides `groups`.";
    token_index: Option<Uid> = Input.omitted(), "`[1, rows, 1]` of `i32`, to gather or scatter: each row's token.";
    token_ks: Option<Uid> = Input.omitted(), "Likewise, to scatter: which of its token's `top_k` results each row is.";
    output: Uid = Output, "`[1, rows, N]`. There are as many rows as tokens, unless it gathers.";
    mode: MoeGroupedMatmulMode = Setting.defaulted(), "How rows are routed.";
    top_k: i32 = Setting.defaulted(), "From 1 to `experts` to scatter, and otherwise 0.";
}

node! {
    /// The gradient of [`MoeGroupedMatmul`] for its weight, with one group for each expert and no routing.
    MoeGroupedMatmulBwd(doutput: Uid, token: Uid, first_token_offset: Uid)
        = 23, "MoeGroupedMatmulBwdAttributes", Tensors;
    doutput: Uid = Input, "`[1, tokens, N]`.";
    token: Uid = Input, "`[1, tokens, K]`.";
    first_token_offset: Uid = Input, "`[experts, 1, 1]` of `i32`: each expert's first row.";
    dweight: Uid = Output, "`[experts, K, N]`. A builder makes each matrix column-major, as hipDNN does.";
}

/// The rows and columns of a tensor that must be `[1, rows, columns]`.
fn one_matrix(operands: &mut Operands, uid: Uid) -> Result<[i64; 2]> {
    let dims = operands.with_rank(uid, 3..=3)?;
    operands.shape(uid, &[1, dims[1], dims[2]])?;
    Ok([dims[1], dims[2]])
}

fn group_count(operands: &mut Operands, offsets: Uid) -> Result<i64> {
    operands.dtype(offsets, Class::Only(DataType::I32))?;
    let groups = operands.with_rank(offsets, 3..=3)?[0];
    operands.shape(offsets, &[groups, 1, 1]).map(|()| groups)
}

impl MoeGroupedMatmul {
    fn check_routing(&self, experts: i64) -> Result<()> {
        let (mode, scatters) = (self.mode, self.mode == MoeGroupedMatmulMode::Scatter);
        let routes = mode != MoeGroupedMatmulMode::None;
        for (name, tensor, is_needed) in
            [("token_index", self.token_index, routes), ("token_ks", self.token_ks, scatters)]
        {
            if tensor.is_some() != is_needed {
                let verb = if is_needed { "needs a" } else { "takes no" };
                return Err(Error::invalid(format!("the mode {mode} {verb} {name} tensor")));
            }
        }
        let rule = match scatters {
            true if !(1..=experts).contains(&self.top_k.into()) => format!("from 1 to the {experts} experts"),
            false if self.top_k != 0 => "0".into(),
            _ => return Ok(()),
        };
        Err(Error::invalid(format!("in the mode {mode}, top_k must be {rule}, but is {}", self.top_k)))
    }
}

impl Rules for MoeGroupedMatmul {
    fn check(&self, operands: &mut Operands) -> Result<()> {
        operands.computes_in(Class::Float)?;
        operands.dtype([self.token, self.weight, self.output], Class::Float)?;
        let [tokens, k] = one_matrix(operands, self.token)?;
        let weight = operands.with_rank(self.weight, 3..=3)?;
        if weight[1] != k {
            return Err(operands.clash(self.token, self.weight, "the inner dims must be equal"));
        }
        if group_count(operands, self.first_token_offset)? % weight[0] != 0 {
            return Err(operands.clash(self.first_token_offset, self.weight, "the experts must divide the groups"));
        }
        self.check_routing(weight[0])?;
        let rows = match (self.mode, self.token_index) {
            (MoeGroupedMatmulMode::Gather, Some(index)) => operands.with_rank(index, 3..=3)?[1],
            _ => tokens,
        };
        operands.dtype([self.token_index, self.token_ks], Class::Only(DataType::I32))?;
        operands.shape([self.token_index, self.token_ks], &[1, rows, 1])?;
        operands.shape(self.output, &[1, rows, weight[2]])
    }
}

impl Rules for MoeGroupedMatmulBwd {
    fn check(&self, operands: &mut Operands) -> Result<()> {
        operands.computes_in(Class::Float)?;
        operands.dtype([self.doutput, self.token, self.dweight], Class::Float)?;
        let ([rows, n], [tokens, k]) = (one_matrix(operands, self.doutput)?, one_matrix(operands, self.token)?);
        if rows != tokens {
            return Err(operands.clash(self.doutput, self.token, "both must have a row for each token"));
        }
        let dims = [group_count(operands, self.first_token_offset)?, k, n];
        operands.suggest_ordered(self.dweight, &dims, &[3, 1, 2]);
        operands.shape(self.dweight, &dims)
    }
}
