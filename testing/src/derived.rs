//! The call that an op's parameters imply.

use oparg_core::{ArgValue, Group, OpArg, OpArgContext};
use oparg_runtime::internal::absent;
use oparg_runtime::{Op, Param, ParamKind};
use oparg_tensor::{Error, Result, Scalar, Tensor};

use crate::narrow::is_narrow_float;
use crate::{Array, Data, Layout, Trial};

pub(crate) type Reference<'r> = dyn Fn(&[&Array]) -> Vec<Array> + 'r;
pub(crate) type DimsOf<'r> = dyn Fn(&[usize]) -> Vec<usize> + 'r;

pub(crate) trait Attribute: std::fmt::Debug {
    fn arg(&self) -> OpArg<'_>;
}

impl<T: ArgValue + std::fmt::Debug> Attribute for T {
    fn arg(&self) -> OpArg<'_> {
        OpArg::new(self)
    }
}

pub(crate) struct Derived<'r> {
    pub op: &'static Op,
    pub reference: Box<Reference<'r>>,
    pub attributes: Vec<(&'static str, Box<dyn Attribute + 'r>)>,
    pub dims: Vec<(&'static str, Box<DimsOf<'r>>)>,
    pub tolerance: Option<f64>,
}

#[expect(clippy::large_enum_variant, reason = "a check has few inputs, and most are tensors")]
enum Input {
    Tensor(Data),
    Scalar(Scalar, Array),
}

pub(crate) fn params(op: &'static Op, group: Group) -> impl Iterator<Item = &'static Param> {
    op.parameters().iter().filter(move |param| param.group() == group)
}

fn latest<'l, T>(settings: &'l [(&str, T)], param: &Param) -> Option<&'l T> {
    settings.iter().rfind(|(name, _)| *name == param.name()).map(|(_, setting)| setting)
}

/// A tensor, or a list of that one.
fn tensor_arg<'t>(param: &Param, tensor: &'t Tensor) -> OpArg<'t> {
    match param.kind() {
        ParamKind::Tensors | ParamKind::TensorsOrScalar => OpArg::new(std::slice::from_ref(tensor)),
        _ => OpArg::new(tensor),
    }
}

/// Gives a tensor the name that reports show.
pub fn named(trial: &mut Trial, data: Data, name: &str) -> Data {
    trial.placed[data.index].name = name.into();
    data
}

/// Adds a line to the call that a report shows.
pub fn note(trial: &mut Trial, line: String) {
    trial.notes.push(line);
}

/// A value for the scalar input with this index. It is exact in every dtype, and neither 0 nor 1, which hide mistakes.
pub fn scalar_for(trial: &Trial, index: usize) -> Scalar {
    let whole = 2 + (trial.turn + index) as i64 % 3;
    if trial.dtype.is_float() { Scalar::from(whole as f64 - 2.25) } else { whole.into() }
}

/// Compares an output with what a reference gave in f64.
pub fn expect_rounded(trial: &mut Trial, output: &Data, expected: Array, tolerance: Option<f64>) {
    // The comparison rounds to these itself, and lets a value near a tie go either way.
    let expected = if is_narrow_float(output.dtype()) { expected } else { expected.rounded(output.dtype()) };
    match tolerance {
        Some(tolerance) => trial.expect_within(output, &expected, tolerance),
        None => trial.expect(output, &expected),
    }
}

impl Derived<'_> {
    fn input(&self, trial: &mut Trial, param: &Param) -> Input {
        if param.kind() != ParamKind::Scalar {
            let dims = latest(&self.dims, param).map_or_else(|| trial.shape.to_vec(), |dims| dims(trial.shape));
            let layout = trial.layout;
            let is_updated = params(self.op, Group::Output).any(|output| output.name() == param.name());
            if is_updated && layout == Layout::Expanded {
                trial.layout = Layout::Contiguous;
            }
            let data = trial.input(&dims);
            trial.layout = layout;
            return Input::Tensor(named(trial, data, param.name()));
        }
        let scalar = scalar_for(trial, param.index());
        trial.notes.push(format!("{}: {}", param.name(), scalar.to_f64()));
        Input::Scalar(scalar, Array::from_fn(&[], |_| scalar.to_f64()))
    }

    pub(crate) fn call(&self, trial: &mut Trial) -> Result<()> {
        let inputs: Vec<_> = params(self.op, Group::Input).map(|param| (param, self.input(trial, param))).collect();
        let mut context = OpArgContext::default();
        let mut arrays = Vec::new();
        for (param, input) in &inputs {
            let (arg, array) = match input {
                Input::Tensor(data) => (tensor_arg(param, data), &data.array),
                Input::Scalar(scalar, array) => (OpArg::new(scalar), array),
            };
            context.push(Group::Input, arg)?;
            arrays.push(array);
        }
        for param in params(self.op, Group::Attr) {
            let value = latest(&self.attributes, param);
            trial.notes.extend(value.map(|value| format!("{}: {value:?}", param.name())));
            context.push(Group::Attr, value.map_or(absent(param.kind()), |value| Attribute::arg(value.as_ref())))?;
        }

        let geometries = self.op.get_workspace_size(&trial.device, &context)?.omitted_outputs();
        if geometries.len() != params(self.op, Group::Output).count() {
            let found = geometries.len();
            return Err(Error::invalid(format!(
                "it makes {found} tensors, not one for each output: use `Check::with`"
            )));
        }
        let mut outputs = Vec::new();
        for (param, (_, geometry)) in params(self.op, Group::Output).zip(geometries) {
            let updated = inputs.iter().find(|(input, _)| input.name() == param.name());
            outputs.push(if let Some((_, Input::Tensor(data))) = updated {
                Data { tensor: data.tensor.clone(), array: data.array.clone(), index: data.index }
            } else {
                let data = trial.output(geometry.dtype(), geometry.dims());
                named(trial, data, param.name())
            });
        }
        for (param, output) in params(self.op, Group::Output).zip(&outputs) {
            context.push(Group::Output, tensor_arg(param, output))?;
        }
        trial.run(self.op.get_workspace_size(&trial.device, &context))?;
        drop(context);

        for (output, expected) in outputs.iter().zip((self.reference)(&arrays)) {
            expect_rounded(trial, output, expected, self.tolerance);
        }
        Ok(())
    }
}
