//! Random steps from one f32 matrix to the next, each with its reference.
//!
//! Values stay small integers, which every step gives exactly. So a chain needs no reading back until its end.

use oparg::{DataType, Device, Grid, Kernel, Op, Result, Stream, Tensor, op_attr, op_output, ops, params};
use oparg_testing::{Array, Random};

/// No value goes past this, so bf16 holds each, and f32 any sum.
const LIMIT: f64 = 100.0;
const MAX_DIM: usize = 96;

type Run = dyn Fn(&Stream, &Tensor) -> Result<Tensor>;

pub(crate) struct Step {
    pub name: &'static str,
    /// It owns the other operands.
    pub run: Box<Run>,
    pub reference: Box<dyn Fn(&Array) -> Array>,
}

fn step(
    name: &'static str,
    run: impl Fn(&Stream, &Tensor) -> Result<Tensor> + 'static,
    reference: impl Fn(&Array) -> Array + 'static,
) -> Step {
    Step { name, run: Box::new(run), reference: Box::new(reference) }
}

/// Half are multiples of 8, which kernels read as vectors.
pub(crate) fn random_dim(random: &mut Random) -> usize {
    (2 + random.below(MAX_DIM - 1)).next_multiple_of([1, 8][random.below(2)])
}

/// Integers in `-limit..=limit`.
pub(crate) fn upload(device: &Device, random: &mut Random, dims: &[usize], limit: usize) -> Result<(Tensor, Array)> {
    let array = Array::from_fn(dims, |_| random.below(2 * limit + 1) as f64 - limit as f64);
    let values: Vec<_> = array.values.iter().map(|&value| value as f32).collect();
    Ok((device.tensor(dims, &values)?, array))
}

fn limited(stream: &Stream, x: &Tensor) -> Result<Tensor> {
    ops::clamp(stream, x, Some((-LIMIT).into()), Some(LIMIT.into()))
}

fn limited_array(dims: &[usize], value: impl Fn(usize, usize) -> f64) -> Array {
    Array::from_fn(dims, |at| value(at[0], at[1]).clamp(-LIMIT, LIMIT))
}

fn row(x: &Array, index: usize) -> &[f64] {
    &x.values[index * x.dims[1]..][..x.dims[1]]
}

/// A step that takes a matrix of `dims`, which it changes to those of its result.
pub(crate) fn random_step(device: &Device, random: &mut Random, dims: &mut [usize; 2]) -> Result<Step> {
    let [rows, columns] = *dims;
    Ok(match random.below(7) {
        0 => {
            let (other, array) = upload(device, random, dims, 9)?;
            let alpha = random.below(7) as f64 - 3.0;
            step(
                "add",
                move |stream, x| limited(stream, &ops::add(stream, x, &other, alpha.into())?),
                move |x| limited_array(&x.dims, |i, j| row(x, i)[j] + alpha * row(&array, i)[j]),
            )
        }
        1 => {
            *dims = [columns, rows];
            step(
                "transpose",
                move |stream, x| {
                    let out = stream.device().zeros(DataType::F32, &[columns, rows])?;
                    stream.copy(&x.transpose(0, 1)?, &out).map(|()| out)
                },
                move |x| limited_array(&[columns, rows], |i, j| row(x, j)[i]),
            )
        }
        2 => {
            dims[1] = random_dim(random);
            let (weight, array) = upload(device, random, &[dims[1], columns], 1)?;
            let dims = *dims;
            let dot = |left: &[f64], right: &[f64]| left.iter().zip(right).map(|(a, b)| a * b).sum();
            step(
                "matmul",
                move |stream, x| {
                    // In two phases, so that an executor and a workspace are dropped too.
                    let device = stream.device();
                    let out = stream.device().zeros(DataType::F32, &dims)?;
                    let executor = ops::matmul_get_workspace_size(device, x, &weight.transpose(0, 1)?, &out)?;
                    executor.execute(&device.alloc(executor.workspace_size())?, stream)?;
                    limited(stream, &out)
                },
                move |x| limited_array(&dims, |i, j| dot(row(x, i), row(&array, j))),
            )
        }
        3 => step(
            "amax",
            |stream, x| limited(stream, &ops::add(stream, x, &ops::amax(stream, x, &[1], true)?, (-1).into())?),
            move |x| {
                let peaks: Vec<_> = (0..rows).map(|i| row(x, i).iter().fold(-LIMIT, |a, &b| a.max(b))).collect();
                limited_array(&x.dims, |i, j| row(x, i)[j] - peaks[i])
            },
        ),
        4 if rows <= MAX_DIM => {
            dims[0] = 2 * rows;
            step(
                "cat",
                |stream, x| ops::cat(stream, &[x, &ops::neg(stream, x)?], 0),
                move |x| limited_array(&[2 * rows, columns], |i, j| row(x, i % rows)[j] * [1.0, -1.0][i / rows]),
            )
        }
        4 | 5 => {
            dims[0] = random_dim(random);
            let picks: Vec<_> = (0..dims[0]).map(|_| random.below(rows) as i64).collect();
            let index = device.tensor(&[picks.len()], &picks)?;
            step(
                "index_select",
                move |stream, x| ops::index_select(stream, x, 0, &index),
                move |x| limited_array(&[picks.len(), columns], |i, j| row(x, picks[i] as usize)[j]),
            )
        }
        _ => {
            step("cast", |stream, x| ops::copy(stream, &ops::copy(stream, x, DataType::BF16)?, x.dtype()), Array::clone)
        }
    })
}

/// It is not exact, so it can only end a chain.
pub(crate) fn softmax() -> Step {
    step(
        "softmax",
        |stream, x| ops::softmax(stream, x, 1),
        |x| {
            let sums: Vec<f64> = (0..x.dims[0]).map(|i| row(x, i).iter().map(|value| value.exp()).sum()).collect();
            Array::from_fn(&x.dims, |at| x.at(at).exp() / sums[at[0]])
        },
    )
}

/// Holds a GPU's stream up for some milliseconds with one thread, so that what follows is dropped while it is queued.
pub(crate) fn stall(stream: &Stream) -> Result<()> {
    const SOURCE: &str = "
    __global__ void stall(unsigned* out, int turns) {
        unsigned state = turns;
        for (int turn = 0; turn < turns; ++turn) state = (state ^ state >> 7) * 0x9e3779b1u;
        *out = state;
    }";
    static KERNEL: Kernel = Kernel::hip("stall", SOURCE);
    static STALL: Op = Op::new("stall", |_, plan| {
        let out = plan.output(0, &[], DataType::U32)?;
        // SAFETY: the kernel writes the one element.
        unsafe { plan.launch(&KERNEL, Grid::new(1, 1), (op_output!(out), op_attr!(400_000))) }
    })
    .params(params![=> out: Tensor]);
    STALL.run(stream, ()).map(drop)
}
