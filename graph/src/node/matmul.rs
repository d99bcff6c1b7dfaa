use oparg_tensor::{MAX_RANK, Result};

use super::Rules;
use super::describe::node;
use crate::Uid;
use crate::validate::Operands;

node! {
    /// A batched matrix product. Of two batch dims one must divide the other, and repeats each entry in turn.
    Matmul(a: Uid, b: Uid) = 9, "MatmulAttributes", Tensors;
    a: Uid = Input, "`[…, M, K]`.";
    b: Uid = Input, "`[…, K, N]`, of the same rank.";
    c: Uid = Output, "`[…, M, N]`.";
}

impl Rules for Matmul {
    fn check(&self, operands: &mut Operands) -> Result<()> {
        operands.product_dtypes(self.a, self.b, self.c)?;
        let a = operands.with_rank(self.a, 2..=MAX_RANK)?;
        let b = operands.with_rank(self.b, a.len()..=a.len())?;
        let rows = a.len() - 2;
        if a[rows + 1] != b[rows] {
            return Err(operands.clash(self.a, self.b, "the inner dims must be equal"));
        }
        let mut c = a.clone();
        c[rows + 1] = b[rows + 1];
        for axis in 0..rows {
            c[axis] = a[axis].max(b[axis]);
            if c[axis] % a[axis].min(b[axis]) != 0 {
                let rule = format!("of the batch dims {} and {}, one must divide the other", a[axis], b[axis]);
                return Err(operands.clash(self.a, self.b, rule));
            }
        }
        operands.shape(self.c, &c)
    }
}
