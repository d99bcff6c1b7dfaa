//! One call of an op under test.

use oparg_runtime::internal::IS_SANITIZED;
use oparg_runtime::{Device, Executor, Platform, Stream, Workspace};
use oparg_tensor::{DataType, Result, Tensor};

use crate::array::{decode, encode};
use crate::attempt::{Choice, Fault, Pass};
use crate::narrow::is_narrow_float;
use crate::placed::{GUARD_AFTER, GUARD_BEFORE, Guard, Placed, number};
use crate::{Array, Layout, Random, indices};

/// A tensor that a [`Trial`] made. It dereferences to the tensor.
#[derive(Debug)]
pub struct Data {
    /// What the op gets.
    pub tensor: Tensor,
    /// What the reference gets: the values that an input was given. An output has none.
    pub array: Array,
    /// Its index among the trial's tensors.
    pub(crate) index: usize,
}

impl std::ops::Deref for Data {
    type Target = Tensor;

    fn deref(&self) -> &Tensor {
        &self.tensor
    }
}

/// Makes the tensors of one call, runs it, and compares its outputs. [`Check::with`](crate::Check::with) lends one.
///
/// A trial is repeated, so what is done with it must depend only on its fields. Its methods panic if the device has
/// no memory for a tensor.
pub struct Trial {
    /// Where the call runs.
    pub device: Device,
    /// One of the check's dtypes.
    pub dtype: DataType,
    /// The layout of the tensors that are made from now on.
    pub layout: Layout,
    /// One of the check's shapes, or a smaller one after a failure. It means whatever the check makes of it.
    pub shape: &'static [usize],
    /// Counts up, for taking turns among an op's options.
    pub turn: usize,
    /// Seeded by `turn`.
    pub random: Random,
    /// The stream that the call runs on.
    pub stream: Stream,
    pub(crate) pass: Pass,
    pub(crate) executions: usize,
    pub(crate) placed: Vec<Placed>,
    /// The other arguments, as a report shows them.
    pub(crate) notes: Vec<String>,
    /// What each comparison found.
    pub(crate) found: Vec<Vec<f64>>,
    pub(crate) fault: Option<Fault>,
}

/// False on a device that only compiles, where nothing runs and nothing is compared.
pub fn executes_kernels(trial: &Trial) -> bool {
    !trial.device.name().starts_with("null")
}

impl Trial {
    pub(crate) fn new(choice: Choice, pass: Pass) -> Result<Self> {
        let Choice { device, dtype, layout, shape, turn } = choice;
        let random = Random::new(turn as u64);
        let stream = device.stream()?;
        Ok(Self {
            device,
            dtype,
            layout,
            shape,
            turn,
            random,
            stream,
            pass,
            executions: 0,
            placed: Vec::new(),
            notes: Vec::new(),
            found: Vec::new(),
            fault: None,
        })
    }

    /// An input of random values in the trial's dtype: floats in -2..2, and small integers.
    pub fn input(&mut self, dims: &[usize]) -> Data {
        self.input_of(self.dtype, dims)
    }

    /// As [`Trial::input`], in another dtype.
    pub fn input_of(&mut self, dtype: DataType, dims: &[usize]) -> Data {
        let array = Array::from_fn(dims, |_| match dtype {
            DataType::Bool => self.random.below(2) as f64,
            _ if dtype.is_float() => self.random.between(-2.0, 2.0),
            _ => self.random.below(19) as f64 - if dtype.is_signed_integer() { 9.0 } else { 0.0 },
        });
        let array = if self.layout == Layout::Expanded { self.repeat_along_an_axis(&array) } else { array };
        self.input_from(dtype, &array)
    }

    fn repeat_along_an_axis(&mut self, array: &Array) -> Array {
        let axes: Vec<_> = (0..array.dims.len()).filter(|&axis| array.dims[axis] > 1).collect();
        if axes.is_empty() {
            return array.clone();
        }
        let axis = axes[self.random.below(axes.len())];
        Array::from_fn(&array.dims, |index| {
            let mut first = index.to_vec();
            first[axis] = 0;
            array.at(&first)
        })
    }

    /// An input of these values, rounded to `dtype`. It also serves for a tensor that the op updates, which must
    /// then be compared: any other input must stay as it is.
    pub fn input_from(&mut self, dtype: DataType, array: &Array) -> Data {
        self.place(dtype, array.rounded(dtype), false)
    }

    /// An output full of guard bytes; or, when the call is repeated in place, an earlier input like it.
    pub fn output(&mut self, dtype: DataType, dims: &[usize]) -> Data {
        self.place(dtype, Array { dims: dims.into(), values: Vec::new() }, true)
    }

    fn place(&mut self, dtype: DataType, array: Array, is_output: bool) -> Data {
        let layout = match self.layout {
            Layout::Mixed => Layout::ALL[self.random.below(5)],
            Layout::Expanded if self.pass == Pass::Unexpanded => Layout::Contiguous,
            layout => layout,
        };
        let mut placed = match self.pass {
            Pass::InPlace { output, input } if output == self.placed.len() => self.placed[input].clone(),
            _ => Placed::new(&self.device, dtype, &array, layout, self.guard()).unwrap(),
        };
        let number = self.placed.iter().filter(|earlier| earlier.is_output == is_output).count();
        placed.name = format!("{} {number}", if is_output { "output" } else { "input" });
        placed.is_output = is_output;
        let data = Data { tensor: placed.tensor.clone(), array, index: self.placed.len() };
        self.placed.push(placed);
        data
    }

    fn guard(&self) -> Guard {
        // A tensor that ends where its memory does lets a sanitizer see a read past it, even one that goes unused.
        let may_be_watched = IS_SANITIZED || self.device.info().platform == Platform::Nvidia;
        let bytes_after = if self.pass == Pass::Cached && may_be_watched { 0 } else { GUARD_AFTER };
        Guard { poison: self.pass.poison(), tensor: self.placed.len(), bytes_after }
    }

    /// Executes the result of phase one and waits for it. The workspace has exactly the size asked, is full of
    /// poison, and lies between guard bytes.
    pub fn run(&mut self, executor: Result<Executor>) -> Result<Executor> {
        let executor = executor?;
        self.executions += 1;
        if !executes_kernels(self) {
            return Ok(executor);
        }
        let size = executor.workspace_size();
        let poison = self.pass.poison();
        let initial = vec![poison; GUARD_BEFORE + size + GUARD_AFTER];
        let buffer = self.device.tensor(&[initial.len()], &initial)?;
        executor.execute(&Workspace::from_tensor(&buffer.narrow(0, GUARD_BEFORE, size)?)?, &self.stream)?;
        self.stream.synchronize()?;
        let mut bytes = buffer.to_bytes()?;
        bytes[GUARD_BEFORE..][..size].fill(poison);
        if bytes != initial {
            let at = bytes.iter().take_while(|&&byte| byte == poison).count() as isize - GUARD_BEFORE as isize;
            self.fail(Fault::Stray(format!("a write left the workspace of {size} bytes, at byte {at}")));
        }
        Ok(executor)
    }

    /// Compares with the usual tolerance of the output's dtype: 1e-12 for f64, 1e-5 for f32, 1e-3 for f16, 8e-3 for
    /// bf16 and the narrower floats, and none for the rest.
    pub fn expect(&mut self, output: &Data, expected: &Array) {
        let tolerance = match output.dtype() {
            DataType::F64 => 1e-12,
            DataType::F32 => 1e-5,
            DataType::F16 => 1e-3,
            dtype if dtype.is_float() => 8e-3,
            _ => 0.0,
        };
        self.expect_within(output, expected, tolerance);
    }

    /// Each value must be within `tolerance * (|expected| + rms(expected))`. NaNs and infinities must match.
    /// A float of a byte or less may be any such value, rounded.
    #[track_caller]
    pub fn expect_within(&mut self, output: &Data, expected: &Array, tolerance: f64) {
        let has_results = executes_kernels(self);
        let placed = &mut self.placed[output.index];
        assert_eq!(output.dims(), expected.dims, "`{}` and the reference differ in dims", placed.name);
        assert_eq!(output.len(), expected.values.len(), "the reference's values do not fill its dims");
        placed.compared = true;
        if !has_results {
            return;
        }
        let found = placed.values().unwrap();
        let wanted = &expected.values;
        let finite = || wanted.iter().filter(|value| value.is_finite());
        let rms = (finite().map(|value| value * value).sum::<f64>() / finite().count().max(1) as f64).sqrt();
        let is_right = |got: f64, want: f64| {
            let margin = if want.is_finite() { tolerance * (want.abs() + rms) } else { 0.0 };
            is_within(output.dtype(), got, want, margin)
        };
        let mut wrong = (0..found.len()).filter(|&flat| !is_right(found[flat], wanted[flat]));
        if let Some(flat) = wrong.next() {
            let [got, want] = [found[flat], wanted[flat]].map(|value| number(output.dtype(), value));
            let index = indices(output.dims()).nth(flat).unwrap_or_default();
            let count = 1 + wrong.count();
            let name = &placed.name;
            let len = found.len();
            let text = format!("`{name}` at {index:?} is {got}, but should be {want} ({count} of {len} wrong)");
            self.fail(Fault::Value(text));
        }
        self.found.push(found);
    }

    fn fail(&mut self, fault: Fault) {
        self.fault.get_or_insert(fault);
    }

    /// Checks the guard bytes of every tensor, once the call is over.
    pub(crate) fn finish(&mut self) -> Result<()> {
        assert!(self.placed.iter().any(|placed| placed.compared), "the trial compared nothing");
        if !executes_kernels(self) {
            return Ok(());
        }
        for (index, placed) in self.placed.iter().enumerate() {
            let is_overwritten = matches!(self.pass, Pass::InPlace { input, .. } if input == index);
            if let Some(text) = placed.stray_write(placed.is_output || placed.compared || is_overwritten)? {
                self.fault.get_or_insert(Fault::Stray(text));
            }
        }
        Ok(())
    }
}

fn is_within(dtype: DataType, got: f64, want: f64, margin: f64) -> bool {
    let equals = |value: f64| got == value || got.is_nan() && value.is_nan();
    if equals(want) || want.is_finite() && (got - want).abs() <= margin {
        return true;
    }
    // These formats are so coarse that a margin of one step would pass a wrong op. So the margin's ends are rounded.
    is_narrow_float(dtype) && {
        let [low, high] = [want - margin, want + margin].map(|end| decode(dtype, &encode(dtype, end)));
        equals(low) || equals(high) || (low..=high).contains(&got)
    }
}
