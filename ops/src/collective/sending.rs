//! Messages from one rank to another.

use oparg_macros::op;
use oparg_runtime::internal::collective::{Claims, Message, Pattern};
use oparg_runtime::{Communicator, Dim, Out, Planner, TensorType};
use oparg_tensor::{DataType, Error, Result, TensorRef};

use super::steps::{add, check_rank, described};
use crate::support::dtypes::WHOLE_BYTES;
use crate::support::views::filled_dims;

/// Sends `input` to the rank `dst`. The stream may go no further until that rank receives it, so two ranks that both
/// send need [`SEND_RECV`].
#[op]
pub fn send(
    plan: &mut Planner,
    #[dtypes(WHOLE_BYTES)] input: TensorRef,
    communicator: Communicator,
    dst: usize,
) -> Result<()> {
    exchange(plan, &communicator, Some((input, dst)), None)
}

/// Receives the next tensor that the rank `src` sends to this one. It must have the dims and dtype of `out`.
///
/// A call that leaves `out` to be allocated gives its `size`, and its `dtype` unless that is f32.
#[op]
pub fn recv(
    plan: &mut Planner,
    communicator: Communicator,
    src: usize,
    size: Option<Vec<usize>>,
    dtype: Option<DataType>,
    #[arg(dims(..received_dims(size, out, src, &communicator)?), dtype(dtype || out || F32), dtypes(WHOLE_BYTES))] out: Out,
) -> Result<()> {
    exchange(plan, &communicator, None, Some((out, src)))
}

fn received_dims(
    size: Option<Vec<Dim>>,
    out: Option<TensorType>,
    src: Dim,
    communicator: &Communicator,
) -> Result<Vec<Dim>> {
    check_rank(communicator, "src", src.value()? as usize)?;
    filled_dims(size, out)
}

/// [`SEND`] and [`RECV`] at once, of tensors that are alike, as in a ring or a swap.
#[op]
pub fn send_recv(
    plan: &mut Planner,
    #[dtypes(WHOLE_BYTES)] input: TensorRef,
    communicator: Communicator,
    dst: usize,
    src: usize,
    #[like(input)] out: Out,
) -> Result<()> {
    if [dst, src] == [communicator.rank(); 2] {
        return plan.copy(input, out);
    }
    exchange(plan, &communicator, Some((input, dst)), Some((out, src)))
}

/// A tensor, and the rank at the other end.
type End = Option<(TensorRef, usize)>;

fn exchange(plan: &mut Planner, communicator: &Communicator, sent: End, received: End) -> Result<()> {
    for (name, end) in [("dst", sent), ("src", received)] {
        let Some((_, peer)) = end else { continue };
        check_rank(communicator, name, peer)?;
        if peer == communicator.rank() {
            return Err(Error::invalid(format!("`{name}` must be another rank, but is this one, {peer}")));
        }
    }
    let messages = |end: End| {
        let message = end.map(|(tensor, peer)| Message { peer, start: 0, bytes: tensor.dtype().bytes(tensor.len()) });
        message.into_iter().filter(|message| message.bytes > 0).collect()
    };
    let claims = |end: End| {
        let claim = |tensor: TensorRef| format!("a message of {}", described(tensor.dtype(), tensor.dims()));
        Vec::from_iter(end.map(|(tensor, peer)| (peer, claim(tensor))))
    };
    let pattern = Pattern::Exchange { sends: messages(sent), receives: messages(received) };
    let tensors = [sent, received].map(|end| end.map(|(tensor, _)| tensor));
    // SAFETY: each message is a whole tensor, and the two are apart.
    unsafe { add(plan, communicator, pattern, tensors, Claims { told: claims(sent), expected: claims(received) }) }
}
