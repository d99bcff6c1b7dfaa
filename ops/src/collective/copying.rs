//! Collectives that copy among all the ranks.

use oparg_macros::op;
use oparg_runtime::internal::collective::{Claims, Message, Pattern};
use oparg_runtime::{Communicator, Dim, Out, Planner, TensorType};
use oparg_tensor::{Error, Result, TensorRef};

use super::steps::{add, add_for_all, by_rank, check_rank, described, peers, share_of, split_axis, with_dim};
use crate::support::dtypes::WHOLE_BYTES;

/// Gives every rank all the ranks' `input`, joined along `dim` in their order. Tensors of rank 0 give a vector.
#[op]
pub fn all_gather(
    plan: &mut Planner,
    #[dtypes(WHOLE_BYTES)] input: TensorRef,
    communicator: Communicator,
    #[default(0)] dim: i64,
    #[arg(dims(..gathered_dims(input, dim, &communicator)?), dtype(input))] out: Out,
) -> Result<()> {
    let axis = dim.rem_euclid(out.rank() as i64) as usize;
    let call = format!("all_gather of {} along dim {axis}", described(input.dtype(), input.dims()));
    let parts = by_rank(out, axis, communicator.size())?;
    // SAFETY: the output has a part like the input for each rank, and the two are apart.
    unsafe { add_for_all(plan, &communicator, Pattern::AllGather, [Some(input), Some(parts)], &call) }
}

fn gathered_dims(input: TensorType, dim: i64, communicator: &Communicator) -> Result<Vec<Dim>> {
    let input = if input.rank() == 0 { TensorType::new(input.dtype(), &[Dim::from(1usize)])? } else { input };
    let axis = input.axis(dim)?;
    Ok(with_dim(input, axis, input.dims()[axis] * Dim::from(communicator.size())))
}

/// Gives every rank the `input` of the rank `src`. On the others, only its dims and dtype matter.
#[op(in_place(out = input))]
pub fn broadcast(
    plan: &mut Planner,
    #[dtypes(WHOLE_BYTES)] input: TensorRef,
    communicator: Communicator,
    #[default(0)] src: usize,
    #[like(input)] out: Out,
) -> Result<()> {
    check_rank(&communicator, "src", src)?;
    let call = format!("broadcast of {} from rank {src}", described(input.dtype(), input.dims()));
    let tensors = [(src == communicator.rank()).then_some(input), Some(out)];
    // SAFETY: the two are alike, and are apart or the same.
    unsafe { add_for_all(plan, &communicator, Pattern::Broadcast { root: src }, tensors, &call) }
}

/// Cuts the first dim of `input` into a part for each rank, and joins the parts that are meant for this one, as
/// `torch.distributed.all_to_all_single` does.
#[op]
pub fn all_to_all(
    plan: &mut Planner,
    #[dtypes(WHOLE_BYTES)] input: TensorRef,
    communicator: Communicator,
    /// How many rows come from each rank. By default, from each as many as this rank sends to itself.
    output_split_sizes: Option<Vec<usize>>,
    /// How many rows go to each rank. By default they are shared equally.
    input_split_sizes: Option<Vec<usize>>,
    #[arg(dims(..exchanged_dims(input, &output_split_sizes, &input_split_sizes, &communicator)?), dtype(input))]
    out: Out,
) -> Result<()> {
    let (rank, size) = (communicator.rank(), communicator.size());
    let equal = |tensor: TensorRef| vec![tensor.dims()[0] / size; size];
    let sent = input_split_sizes.unwrap_or_else(|| equal(input));
    let received = output_split_sizes.unwrap_or_else(|| equal(out));
    if sent[rank] != received[rank] {
        return Err(Error::invalid(format!(
            "`output_split_sizes[{rank}]` must be the {} rows that this rank sends to itself, but is {}",
            sent[rank], received[rank]
        )));
    }
    let claims = |rows: &[usize]| {
        let part = |peer: usize| described(input.dtype(), &[&[rows[peer]], &input.dims()[1..]].concat());
        peers(&communicator).map(|peer| (peer, format!("all_to_all with a part of {}", part(peer)))).collect()
    };
    let claims = Claims { told: claims(&sent), expected: claims(&received) };
    let pattern = Pattern::Exchange { sends: messages(input, &sent).into(), receives: messages(out, &received).into() };
    // SAFETY: the parts add up to their tensors, which are apart.
    unsafe { add(plan, &communicator, pattern, [Some(input), Some(out)], claims) }
}

/// One for each rank whose part is not empty.
fn messages(tensor: TensorRef, rows: &[usize]) -> Vec<Message> {
    let (row_bytes, mut end) = (tensor.dtype().bytes(tensor.len()) / tensor.dims()[0].max(1), 0);
    let message = |(peer, rows): (usize, &usize)| {
        let (start, bytes) = (end, rows * row_bytes);
        end += bytes;
        Message { peer, start, bytes }
    };
    rows.iter().enumerate().map(message).filter(|message| message.bytes > 0).collect()
}

fn exchanged_dims(
    input: TensorType,
    received: &Option<Vec<Dim>>,
    sent: &Option<Vec<Dim>>,
    communicator: &Communicator,
) -> Result<Vec<Dim>> {
    let (rows, ranks) = (input.dims()[split_axis(input, 0)?], communicator.size());
    let total = |name: &str, sizes: &[Dim]| match sizes.len() {
        count if count == ranks => Ok(sizes.iter().fold(Dim::from(0usize), |total, &size| total + size)),
        count => Err(Error::invalid(format!("`{name}` must have a size for each of {ranks} ranks, but has {count}"))),
    };
    let own = match sent {
        Some(sent) if total("input_split_sizes", sent)? != rows => {
            let rule = format!("`input_split_sizes` must add up to the {rows} rows of {input}");
            return Err(Error::invalid(format!("{rule}, but is {sent:?}")));
        }
        Some(sent) => sent[communicator.rank()],
        None => share_of(input, 0, communicator)?,
    };
    let rows = match received {
        Some(received) => total("output_split_sizes", received)?,
        None => own * Dim::from(ranks),
    };
    Ok(with_dim(input, 0, rows))
}
