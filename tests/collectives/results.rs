//! What each collective gives, whatever the engine. Every rank runs these, and works out the others' inputs itself.

use oparg::DataType::{self, *};
use oparg::{Communicator, Result, Stream, Tensor, bf16, f16, ops};

use crate::common::execute;

pub(crate) struct Rank<'r> {
    pub world: &'r Communicator,
    pub stream: Stream,
    pub rank: usize,
    pub size: usize,
}

/// Element `at` of a rank's input: from -3 to 3, so that every dtype holds sums and products exactly.
pub(crate) fn value(rank: usize, at: usize) -> f64 {
    ((rank * 3 + at * 5 + rank * at) % 7) as f64 - 3.0
}

/// An element that says whose it is and where.
fn tag(rank: usize, at: usize) -> f64 {
    (1000 * rank + at) as f64
}

fn encode(dtype: DataType, value: f64) -> Vec<u8> {
    match dtype {
        F16 => f16::from_f64(value).to_le_bytes().into(),
        BF16 => bf16::from_f64(value).to_le_bytes().into(),
        F32 => (value as f32).to_le_bytes().into(),
        F64 => value.to_le_bytes().into(),
        Bool => vec![u8::from(value != 0.0)],
        _ => (value as i64).to_le_bytes()[..dtype.bytes(1)].into(),
    }
}

fn encode_all(dtype: DataType, len: usize, element: impl Fn(usize) -> f64) -> Vec<u8> {
    (0..len).flat_map(|at| encode(dtype, element(at))).collect()
}

#[track_caller]
pub(crate) fn expect(found: &Tensor, dims: &[usize], element: impl Fn(usize) -> f64) {
    assert_eq!(found.dims(), dims);
    assert_eq!(found.to_bytes().unwrap(), encode_all(found.dtype(), found.len(), element), "{found:?}");
}

impl<'r> Rank<'r> {
    pub(crate) fn new(world: &'r Communicator) -> Result<Self> {
        Ok(Self { world, stream: world.device().stream()?, rank: world.rank(), size: world.size() })
    }

    pub(crate) fn tensor(&self, dtype: DataType, dims: &[usize], element: impl Fn(usize) -> f64) -> Result<Tensor> {
        let tensor = self.world.device().zeros(dtype, dims)?;
        tensor.write_bytes(&encode_all(dtype, tensor.len(), element))?;
        Ok(tensor)
    }

    pub(crate) fn values(&self, dtype: DataType, dims: &[usize]) -> Result<Tensor> {
        self.tensor(dtype, dims, |at| value(self.rank, at))
    }

    fn tags(&self, dims: &[usize]) -> Result<Tensor> {
        self.tensor(F32, dims, |at| tag(self.rank, at))
    }

    pub(crate) fn sum(&self, at: usize) -> f64 {
        (0..self.size).map(|rank| value(rank, at)).sum()
    }

    /// All that needs no kernel on any engine.
    pub(crate) fn check_plain(&self) -> Result<()> {
        for dtype in [F32, F64, I8, I32, I64, U8, Bool] {
            self.check_reductions(dtype)?;
        }
        self.check_copies()?;
        self.check_messages()?;
        self.check_replays()
    }

    pub(crate) fn check_reductions(&self, dtype: DataType) -> Result<()> {
        let Self { world, ref stream, rank, size } = *self;
        let element = |rank, at| match dtype {
            U8 => value(rank, at).abs(),
            Bool => f64::from(value(rank, at) > -2.0),
            _ => value(rank, at),
        };
        let input = self.tensor(dtype, &[2 * size, 4], |at| element(rank, at))?;
        type Fold = fn(f64, f64) -> f64;
        let folds: [(_, Fold); 4] =
            [("sum", |a, b| a + b), ("product", |a, b| a * b), ("min", f64::min), ("max", f64::max)];
        for (op, fold) in folds {
            let reduced = |at| (0..size).map(|rank| element(rank, at)).reduce(fold).unwrap();
            expect(&ops::all_reduce(stream, &input, world, op)?, input.dims(), reduced);
            expect(&ops::reduce_scatter(stream, &input, world, op, 0)?, &[2, 4], |at| reduced(8 * rank + at));
        }
        Ok(())
    }

    /// The sum of these would overflow f16.
    pub(crate) fn check_average_of_halves(&self) -> Result<()> {
        let input = self.tensor(F16, &[8], |at| 49152.0 + 64.0 * (self.rank * at) as f64)?;
        let mean = |at| 49152.0 + 32.0 * ((self.size - 1) * at) as f64;
        expect(&ops::all_reduce(&self.stream, &input, self.world, "avg")?, &[8], mean);
        Ok(())
    }

    pub(crate) fn check_copies(&self) -> Result<()> {
        let Self { world, ref stream, rank, size } = *self;
        expect(&ops::all_gather(stream, &self.tags(&[2, 3])?, world, 0)?, &[2 * size, 3], |at| tag(at / 6, at % 6));
        expect(&ops::all_gather(stream, &self.tags(&[1, 3])?, world, -1)?, &[1, 3 * size], |at| tag(at / 3, at % 3));
        expect(&ops::all_gather(stream, &self.tags(&[])?, world, 0)?, &[size], |at| tag(at, 0));
        expect(&ops::all_gather(stream, &self.tags(&[0, 2])?, world, 1)?, &[0, 2 * size], |_| 0.0);
        expect(&ops::all_reduce(stream, &self.tags(&[0])?, world, "sum")?, &[0], |_| 0.0);
        for src in 0..size {
            let own = self.tags(&[5])?;
            expect(&ops::broadcast(stream, &own, world, src)?, &[5], |at| tag(src, at));
            execute(ops::broadcast_get_workspace_size(world.device(), &own, world, src, &own), stream)?;
            expect(&own, &[5], |at| tag(src, at));
        }
        let swapped = ops::all_to_all(stream, &self.tags(&[2 * size, 3])?, world, None, None)?;
        expect(&swapped, &[2 * size, 3], |at| tag(at / 6, 6 * rank + at % 6));

        // Some parts are empty.
        let rows = |from: usize, to: usize| (2 * from + to) % 3;
        let sent: Vec<_> = (0..size).map(|to| rows(rank, to)).collect();
        let received: Vec<_> = (0..size).map(|from| rows(from, rank)).collect();
        let uneven =
            ops::all_to_all(stream, &self.tags(&[sent.iter().sum(), 2])?, world, Some(&received), Some(&sent))?;
        let part = |from| {
            let before: usize = (0..rank).map(|to| rows(from, to)).sum();
            (2 * before..2 * (before + rows(from, rank))).map(move |at| tag(from, at))
        };
        let parts: Vec<_> = (0..size).flat_map(part).collect();
        expect(&uneven, &[parts.len() / 2, 2], |at| parts[at]);
        Ok(())
    }

    fn check_messages(&self) -> Result<()> {
        let Self { world, ref stream, rank, size } = *self;
        // It is too large to be sent before it is received.
        let (large, next, previous) = (self.tags(&[1 << 16])?, (rank + 1) % size, (rank + size - 1) % size);
        expect(&ops::send_recv(stream, &large, world, next, previous)?, large.dims(), |at| tag(previous, at));
        if rank == 0 {
            ops::send(stream, &self.tags(&[3])?, world, size - 1)?;
            ops::send(stream, &self.values(I8, &[2, 2])?, world, size - 1)?;
        } else if rank == size - 1 {
            expect(&ops::recv(stream, world, 0, Some(&[3]), None)?, &[3], |at| tag(0, at));
            expect(&ops::recv(stream, world, 0, Some(&[2, 2]), Some(I8))?, &[2, 2], |at| value(0, at));
        }
        Ok(())
    }

    fn check_replays(&self) -> Result<()> {
        let Self { world, ref stream, size, .. } = *self;
        let reduce = |x: &Tensor| ops::all_reduce_get_workspace_size(world.device(), x, world, "sum", x);
        let (first, second) = (self.values(F32, &[7])?, self.values(F32, &[7])?);
        let mut recording = stream.record(|stream| execute(reduce(&first), stream))?;
        expect(&first, &[7], |at| value(self.rank, at));
        recording.replay(stream)?;
        recording.replay(stream)?;
        recording.rebind(&[(&first, &second)])?;
        recording.replay(stream)?;
        expect(&first, &[7], |at| size as f64 * self.sum(at));
        expect(&second, &[7], |at| self.sum(at));
        reduce(&second)?.into_repeatable()?.execute(&Default::default(), stream)?;
        expect(&second, &[7], |at| size as f64 * self.sum(at));
        Ok(())
    }

    /// Each side is a column-major matrix, on a batching stream, which holds back the copies around the transfer.
    pub(crate) fn check_strided(&self) -> Result<()> {
        let Self { world, rank, size, .. } = *self;
        let (device, stream) = (world.device(), &world.device().stream()?.into_batching()?);
        let transposed = |rows: usize, columns: usize, element: &dyn Fn(usize) -> f64| {
            self.tensor(F32, &[columns, rows], |at| element(at % rows * columns + at / rows))?.transpose(0, 1)
        };
        let blank = |rows, columns| transposed(rows, columns, &|_| -1.0);
        let (rows, columns) = (3 * size, 5 * size);
        let input = transposed(rows, columns, &|at| value(rank, at))?;

        let out = blank(rows, columns)?;
        execute(ops::all_reduce_get_workspace_size(device, &input, world, "sum", &out), stream)?;
        expect(&out, input.dims(), |at| self.sum(at));
        execute(ops::broadcast_get_workspace_size(device, &input, world, 1, &out), stream)?;
        expect(&out, input.dims(), |at| value(1, at));
        execute(ops::all_to_all_get_workspace_size(device, &input, world, None, None, &out), stream)?;
        expect(&out, input.dims(), |at| value(at / (3 * columns), rank * 3 * columns + at % (3 * columns)));
        let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);
        execute(ops::send_recv_get_workspace_size(device, &input, world, next, previous, &out), stream)?;
        expect(&out, input.dims(), |at| value(previous, at));

        let out = blank(rows, 5)?;
        execute(ops::reduce_scatter_get_workspace_size(device, &input, world, "sum", 1, &out), stream)?;
        expect(&out, &[rows, 5], |at| self.sum(at / 5 * columns + 5 * rank + at % 5));
        let whole = blank(rows, columns)?;
        execute(ops::all_gather_get_workspace_size(device, &out, world, 1, &whole), stream)?;
        expect(&whole, input.dims(), |at| self.sum(at));
        Ok(())
    }
}
