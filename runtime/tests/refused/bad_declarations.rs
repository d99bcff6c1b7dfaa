//! What the macro itself refuses.

use oparg_macros::op;

#[op]
fn no_planner(x: TensorRef) -> Result<()> {}

#[op]
fn real_tensor(plan: &mut Planner, x: &Tensor) -> Result<()> {}

#[op]
fn unknown_type(plan: &mut Planner, name: String) -> Result<()> {}

#[op]
fn misspelt_attribute(plan: &mut Planner, #[dim(n)] x: TensorRef) -> Result<()> {}

#[op]
fn output_first(plan: &mut Planner, #[like(x)] out: Out, x: TensorRef) -> Result<()> {}

#[op]
fn no_shape(plan: &mut Planner, x: TensorRef, #[dtype(x)] out: Out) -> Result<()> {}

#[op]
fn unnamed_dims(plan: &mut Planner, #[dims(.., n)] x: TensorRef, #[arg(like(x), dims(.., n))] out: Out) -> Result<()> {}

#[op]
fn two_spreads(plan: &mut Planner, #[dims(.., n, ..rest)] x: TensorRef) -> Result<()> {}

#[op]
fn absent_dim(plan: &mut Planner, #[dims(n)] x: Option<TensorRef>, #[arg(dims(n), dtype(F32))] out: Out) -> Result<()> {}

#[op]
fn dims_of_a_number(plan: &mut Planner, #[dims(n)] eps: f64) -> Result<()> {}

#[op]
fn default_of_an_option(plan: &mut Planner, #[default(1.0)] eps: Option<f64>) -> Result<()> {}

#[op(in_place(x = out))]
fn swapped_pair(plan: &mut Planner, x: TensorRef, #[like(x)] out: Out) -> Result<()> {}

#[op]
fn updates_nothing(plan: &mut Planner, x: TensorRef, #[updates(cache)] out: Out) -> Result<()> {}

#[op]
fn generic<T>(plan: &mut Planner) -> Result<()> {}

fn main() {}
