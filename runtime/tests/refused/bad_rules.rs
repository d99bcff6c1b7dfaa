//! What the compiler refuses in the code that the macro writes.

extern crate oparg_runtime as oparg;

use oparg::{Out, Planner};
use oparg_macros::op;
use oparg_tensor::{Result, TensorRef};

#[op]
fn unknown_name(plan: &mut Planner, #[dims(n)] x: TensorRef, #[arg(dims(rows), dtype(x))] out: Out) -> Result<()> {
    plan.zero(out)
}

#[op]
fn like_an_option(plan: &mut Planner, x: Option<TensorRef>, #[like(x)] out: Out) -> Result<()> {
    plan.zero(out)
}

#[op]
fn wrong_default(_plan: &mut Planner, #[default("small")] _eps: f64) -> Result<()> {
    Ok(())
}

#[op]
fn wrong_body(_plan: &mut Planner, #[dims(n)] x: TensorRef) -> Result<()> {
    Ok(n)
}

fn main() {}
