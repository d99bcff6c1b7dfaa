//! One call of an op under test: its tensors in some layout, between guard bytes.

use oparg::{DataType, Device, Executor, Result, Stream, Tensor, Workspace};

use crate::array::{Array, decode, encode, indices};
use crate::common::Random;

/// Every byte that is no element. It is a NaN in each float type, so reading one shows too.
const GUARD: u8 = 0xFF;
const GUARD_BYTES: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Layout {
    Contiguous,
    /// Contiguous, but one element off a 16-byte boundary.
    Misaligned,
    /// Aligned rows with gaps between them.
    Padded,
    /// Column-major.
    Reversed,
    /// Every second element.
    Stepped,
    /// Another of these for each tensor.
    Mixed,
}

impl Layout {
    pub(crate) const ALL: [Self; 6] =
        [Self::Contiguous, Self::Misaligned, Self::Padded, Self::Reversed, Self::Stepped, Self::Mixed];

    fn strides(self, dims: &[usize]) -> Vec<usize> {
        let mut inner_first: Vec<_> = (0..dims.len()).collect();
        if self != Self::Reversed {
            inner_first.reverse();
        }
        let (mut strides, mut stride) = (vec![0; dims.len()], if self == Self::Stepped { 2 } else { 1 });
        for (depth, axis) in inner_first.into_iter().enumerate() {
            strides[axis] = stride;
            stride *= dims[axis].max(1);
            if depth == 0 && self == Self::Padded {
                stride = (stride + 1).next_multiple_of(16);
            }
        }
        strides
    }
}

/// A tensor, and the values that it was given.
pub(crate) struct Data {
    pub tensor: Tensor,
    pub array: Array,
    buffer: Tensor,
    /// Where each element starts in `buffer`.
    places: Vec<usize>,
}

impl std::ops::Deref for Data {
    type Target = Tensor;

    fn deref(&self) -> &Tensor {
        &self.tensor
    }
}

pub(crate) struct Trial {
    pub device: Device,
    pub dtype: DataType,
    pub layout: Layout,
    /// One of the case's shapes. Its meaning is the case's own.
    pub shape: &'static [usize],
    /// Counts up, for a case to take turns among its options.
    pub turn: usize,
    pub random: Random,
    pub stream: Stream,
    /// On a device that only compiles, nothing runs and nothing is compared.
    pub runs: bool,
    pub comparisons: usize,
}

impl Trial {
    /// Random values of the trial's dtype: floats in -2..2, and small integers.
    pub(crate) fn input(&mut self, dims: &[usize]) -> Data {
        self.input_of(self.dtype, dims)
    }

    pub(crate) fn input_of(&mut self, dtype: DataType, dims: &[usize]) -> Data {
        let array = Array::from_fn(dims, |_| match dtype {
            DataType::Bool => self.random.below(2) as f64,
            _ if dtype.is_float() => self.random.between(-2.0, 2.0),
            _ => self.random.below(19) as f64 - if dtype.is_signed_integer() { 9.0 } else { 0.0 },
        });
        self.input_from(dtype, &array)
    }

    /// These values, rounded to `dtype`.
    pub(crate) fn input_from(&mut self, dtype: DataType, array: &Array) -> Data {
        self.place(dtype, array.rounded(dtype))
    }

    /// A tensor full of guard bytes.
    pub(crate) fn output(&mut self, dtype: DataType, dims: &[usize]) -> Data {
        self.place(dtype, Array { dims: dims.into(), values: Vec::new() })
    }

    fn place(&mut self, dtype: DataType, array: Array) -> Data {
        let layout = if self.layout == Layout::Mixed { Layout::ALL[self.random.below(5)] } else { self.layout };
        let (size, strides) = (dtype.bytes(1), layout.strides(&array.dims));
        let first = GUARD_BYTES / size + usize::from(layout == Layout::Misaligned);
        let offset = |index: Vec<usize>| index.iter().zip(&strides).map(|(at, stride)| at * stride).sum::<usize>();
        let places: Vec<_> = indices(&array.dims).map(|index| (first + offset(index)) * size).collect();
        let mut bytes = vec![GUARD; places.last().unwrap_or(&GUARD_BYTES) + size + GUARD_BYTES];
        for (&place, &value) in places.iter().zip(&array.values) {
            bytes[place..place + size].copy_from_slice(&encode(dtype, value)[..size]);
        }
        let buffer = self.device.tensor_from_bytes(dtype, &[bytes.len() / size], &bytes).unwrap();
        Data { tensor: buffer.as_strided(&array.dims, &strides, first).unwrap(), array, buffer, places }
    }

    /// Phase two, in a workspace of exactly the size asked, full of guard bytes and between more.
    pub(crate) fn run(&mut self, executor: Result<Executor>) -> Result<Executor> {
        let executor = executor?;
        if self.runs {
            let size = executor.workspace_size();
            let buffer = self.device.tensor(&[size + 2 * GUARD_BYTES], &vec![GUARD; size + 2 * GUARD_BYTES])?;
            executor.execute(&Workspace::from_tensor(&buffer.narrow(0, GUARD_BYTES, size)?)?, &self.stream)?;
            let bytes = buffer.to_bytes()?;
            assert!(
                bytes[..GUARD_BYTES].iter().chain(&bytes[GUARD_BYTES + size..]).all(|&byte| byte == GUARD),
                "a write left the workspace"
            );
        }
        Ok(executor)
    }

    /// Compares with the usual tolerance of the output's dtype, and checks the guard bytes.
    #[track_caller]
    pub(crate) fn expect(&mut self, output: &Data, expected: &Array) {
        let tolerance = match output.dtype() {
            DataType::F64 => 1e-12,
            DataType::F32 => 1e-5,
            DataType::F16 => 1e-3,
            DataType::BF16 => 8e-3,
            _ => 0.0,
        };
        self.expect_within(output, expected, tolerance);
    }

    /// Each value must be within `tolerance * (|expected| + rms(expected))`. NaNs and infinities must match.
    #[track_caller]
    pub(crate) fn expect_within(&mut self, output: &Data, expected: &Array, tolerance: f64) {
        assert_eq!(output.dims(), expected.dims);
        self.comparisons += 1;
        if !self.runs {
            return;
        }
        let finite: Vec<_> = expected.values.iter().filter(|value| value.is_finite()).collect();
        let rms = (finite.iter().map(|value| value.powi(2)).sum::<f64>() / finite.len().max(1) as f64).sqrt();
        let (dtype, mut bytes) = (output.dtype(), output.buffer.to_bytes().unwrap());
        for (flat, (&place, &want)) in output.places.iter().zip(&expected.values).enumerate() {
            let got = decode(dtype, &bytes[place..]);
            let close = got == want
                || got.is_nan() && want.is_nan()
                || want.is_finite() && (got - want).abs() <= tolerance * (want.abs() + rms);
            assert!(close, "element {flat} of {:?} is {got}, but should be {want}", output.geometry());
            bytes[place..place + dtype.bytes(1)].fill(GUARD);
        }
        assert_eq!(bytes.iter().position(|&byte| byte != GUARD), None, "a write left {:?}", output.geometry());
    }
}
