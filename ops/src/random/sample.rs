//! Drawing tokens from logits.

use oparg_core::{OperandRef, op_attr, op_input, op_output, op_workspace};
use oparg_macros::op;
use oparg_runtime::{Grid, Kernel, Out, Planner};
use oparg_tensor::DataType::{self, F32, I64};
use oparg_tensor::{Error, Result, ScalarRef, TensorRef};

use crate::support::coefficient::Coefficient;
use crate::support::dtypes::{FLOATS, INTEGERS, NUMBERS, compute_type};
use crate::support::entries::{self, index_bits, selecting_threads, word_type};
use crate::support::philox::{self, seed_bits};
use crate::support::rows::input_rows;
use crate::support::views::{as_dtype, reshaped_input, reshaped_output};

const HEADERS: &[(&str, &str)] =
    &[entries::HEADERS[0], entries::HEADERS[1], entries::HEADERS[2], entries::HEADERS[3], philox::HEADER];
static KERNEL: Kernel = Kernel::hip("sample", include_str!("sample.hip")).headers(HEADERS).launch_early();

/// Weights are fixed-point numbers with this many bits after the point, or fewer where their sum would overflow.
const WEIGHT_BITS: u32 = 40;
/// A launch has fewer than 2^32 threads.
const MAX_ROWS: usize = 1 << 21;

/// Draws a token's index from `softmax(logits / temperature)` for each row of `logits`, as i64 or i32.
///
/// A `top_k` other than 0 keeps only that many of the likeliest tokens. `top_p` then keeps the fewest of those whose
/// share of them reaches it. Of equal logits the first counts as likelier, and a `temperature` of 0 gives the
/// likeliest.
///
/// `seed` and `offset` are as for [`RAND`](crate::RAND). They and the three settings are each a number, or a tensor
/// that broadcasts to `out`. With a seed for each row, a row's token does not depend on its place in the batch.
///
/// A row with a NaN, +inf or only -inf, or with a bad setting in a tensor, gives 0 and fails the next wait for the
/// stream.
#[op]
pub fn sample(
    plan: &mut Planner,
    #[arg(dims(..rows, tokens), dtypes(FLOATS))] logits: TensorRef,
    #[dtypes(INTEGERS)] seed: OperandRef,
    #[arg(dtypes(INTEGERS), default(0))] offset: OperandRef,
    #[arg(dtypes(NUMBERS), default(1.0))] temperature: OperandRef,
    #[arg(dtypes(INTEGERS), default(0))] top_k: OperandRef,
    #[arg(dtypes(NUMBERS), default(1.0))] top_p: OperandRef,
    #[arg(dims(..rows), dtype(out || I64), dtypes(I64, I32))] out: Out,
) -> Result<()> {
    if !(1..1 << 31).contains(&tokens) || out.len() > MAX_ROWS {
        let dims = logits.dims();
        return Err(Error::invalid(format!(
            "{logits} must have at most {MAX_ROWS} rows of 1 to 2^31 - 1 elements, but has dims {dims:?}"
        )));
    }
    let has_own_seeds = seed.tensor().is_some_and(|seeds| seeds.len() > 1);
    let seed = per_row(plan, seed, I64, &rows, |plan, _| Ok(seed_bits(plan, "seed", seed)?.number))?;
    let offset = per_row(plan, offset, I64, &rows, |plan, _| Ok(seed_bits(plan, "offset", offset)?.number))?;
    let mut setting = |given, dtype, most: f64, rule: &'static str| {
        per_row(plan, given, dtype, &rows, |plan, scalar| {
            plan.derive_scalar(dtype, &[scalar], move |given| match given[0] {
                value if (0.0..=most).contains(&value.to_f64()) => Ok(value),
                value => Err(Error::invalid(format!("{rule}, but is {value}"))),
            })
        })
    };
    let temperature = setting(temperature, F32, f32::MAX.into(), "`temperature` must be finite and at least 0")?;
    let top_k = setting(top_k, I64, f64::MAX, "`top_k` must be at least 0")?;
    let top_p = setting(top_p, F32, 1.0, "`top_p` must be from 0 to 1")?;
    if out.is_empty() {
        return Ok(());
    }

    let (logits, out) = (input_rows(plan, logits, tokens)?, reshaped_output(plan, out, &[out.len()])?);
    let bad_logits = plan.fault("`logits` must have no row with a NaN, +inf or only -inf; by row number")?;
    let bad_settings = plan.fault("`temperature`, `top_k` and `top_p` must be in range in each row; by row number")?;
    let (dtype, index_bits) = (logits.dtype(), index_bits(tokens));
    let unit = (1u64 << WEIGHT_BITS.min(62 - index_bits)) as f32;
    let kernel = KERNEL.instantiate((dtype, compute_type(dtype), word_type(dtype.bits(), tokens), out.dtype()));
    let arguments = (
        op_input!(logits, seed.tensor, seed.number, offset.tensor, offset.number),
        op_input!(temperature.tensor, temperature.number, top_k.tensor, top_k.number, top_p.tensor, top_p.number),
        op_output!(out),
        op_workspace!(bad_logits, bad_settings),
        op_attr!(index_bits, unit, has_own_seeds),
    );
    // SAFETY: there is a block for each row of neighbouring logits, and every other tensor has an element for each row.
    unsafe { plan.launch(kernel, Grid::new(out.len(), selecting_threads(plan, tokens)), arguments) }
}

/// A tensor becomes a vector of `dtype` with an element for each of the `rows`, and a scalar goes through `check`.
fn per_row(
    plan: &mut Planner,
    given: OperandRef,
    dtype: DataType,
    rows: &[usize],
    check: impl FnOnce(&mut Planner, ScalarRef) -> Result<ScalarRef>,
) -> Result<Coefficient> {
    let Some(mut tensor) = given.tensor() else {
        return Ok(Coefficient { tensor: None, number: check(plan, given.scalar().expect("it is no tensor"))? });
    };
    if tensor.len() == 1 {
        tensor = tensor.reshape(&[])?;
    }
    // Checked before the cast, while an error can still name the argument.
    tensor.broadcast_to(rows)?;
    tensor = as_dtype(plan, tensor, dtype)?;
    let tensor = reshaped_input(plan, tensor.broadcast_to(rows)?, &[rows.iter().product()])?;
    Ok(Coefficient { tensor: Some(tensor), number: plan.derive_scalar(dtype, &[], |_| Ok(0.into()))? })
}
