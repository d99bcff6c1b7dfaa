//! An op whose planner calls a collective between two others.

use oparg::DataType::F32;
use oparg::{Communicator, Out, Planner, Result, TensorRef, op, op_attr, op_input, op_output, ops};

use crate::common::assert_close;
use crate::results::{Rank, value};

/// The norm of a product whose inner dim is shared among the ranks.
#[op]
pub(crate) fn row_parallel(
    plan: &mut Planner,
    #[dims(rows, inner)] x: TensorRef,
    #[arg(dims(width, inner), dtype(x))] weight: TensorRef,
    communicator: Option<Communicator>,
    #[arg(dims(rows, width), dtype(x))] out: Out,
) -> Result<()> {
    let product = plan.call(&ops::LINEAR, op_input!(x, weight))?[0];
    if let Some(communicator) = communicator {
        plan.call(&ops::ALL_REDUCE, (op_input!(product), op_attr!(communicator), op_output!(product)))?;
    }
    plan.call(&ops::RMS_NORM, (op_input!(product), op_attr!([width], 1e-6), op_output!(out))).map(drop)
}

impl Rank<'_> {
    pub(crate) fn check_composite(&self) -> Result<()> {
        let (x, weight) = (self.values(F32, &[2, 4])?, self.values(F32, &[8, 4])?);
        let found = row_parallel(&self.stream, &x, &weight, Some(self.world))?.to_vec::<f32>()?;
        let product = |row: usize, column: usize| -> f64 {
            let terms = (0..self.size).flat_map(|rank| (0..4).map(move |inner| (rank, inner)));
            terms.map(|(rank, inner)| value(rank, 4 * row + inner) * value(rank, 4 * column + inner)).sum()
        };
        let scale = |row| ((0..8).map(|column| product(row, column).powi(2)).sum::<f64>() / 8.0 + 1e-6).sqrt();
        let expected: Vec<_> = (0..16).map(|at| (product(at / 8, at % 8) / scale(at / 8)) as f32).collect();
        assert_close(&found, &expected, 1e-5);
        Ok(())
    }
}
