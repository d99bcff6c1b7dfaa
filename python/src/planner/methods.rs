//! What a planner in Python can ask of its plan.

use std::fmt;

use oparg::{Capability, DataType, Fields, Group, OpArg, OpArgContext, TensorRef, Variables};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFrozenSet, PyTuple};

use super::definition::MAX_OUTPUTS;
use super::launch::{Argument, add_fields};
use super::{Grid, Kernel, Planner, Scalar, Tensor, nested};
use crate::dtypes::{self, DType};
use crate::errors::intern;
use crate::operator::Op;
use crate::values::{each, scalar, size, sizes};

const CAPABILITIES: [(&str, Capability); 8] = [
    ("cooperative_launch", Capability::CooperativeLaunch),
    ("clusters", Capability::Clusters),
    ("tensor_maps", Capability::TensorMaps),
    ("async_copy", Capability::AsyncCopy),
    ("warp_mma", Capability::WarpMma),
    ("warpgroup_mma", Capability::WarpgroupMma),
    ("mfma", Capability::Mfma),
    ("wmma", Capability::Wmma),
];

/// One of a choice's candidates: its position, and the label that tuning knows it by.
#[derive(Clone)]
struct Candidate(usize, String);

impl fmt::Debug for Candidate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.1)
    }
}

/// One of the classes of `oparg/_answers.py`.
fn answer<'py>(py: Python<'py>, class: &str, fields: impl pyo3::call::PyCallArgs<'py>) -> PyResult<Bound<'py, PyAny>> {
    py.import("oparg._answers")?.getattr(class)?.call1(fields)
}

fn stand_ins(tensors: &[PyRef<'_, Tensor>]) -> Vec<TensorRef> {
    tensors.iter().map(|tensor| tensor.stand_in).collect()
}

impl Planner {
    /// States the next output, and gives its index too.
    pub(super) fn add_output(
        &self,
        py: Python<'_>,
        dims: &[usize],
        dtype: DataType,
        is_strided: bool,
    ) -> PyResult<(usize, Py<Tensor>)> {
        let number = self.state().outputs.len();
        if number == MAX_OUTPUTS {
            return Err(PyValueError::new_err(format!("{}: an op has at most {MAX_OUTPUTS} outputs", self.op)));
        }
        let (index, state) = (self.first_output + number, [oparg::Planner::contiguous_output, oparg::Planner::output]);
        let output = self.with(py, |plan| state[usize::from(is_strided)](plan, index, dims, dtype))?;
        let output = Py::new(py, Tensor::new(output))?;
        self.state().outputs.push(output.clone_ref(py));
        Ok((index, output))
    }

    fn shape_and_dtype(&self, shape: &Bound<'_, PyAny>, dtype: &Bound<'_, PyAny>) -> PyResult<(Vec<usize>, DataType)> {
        Ok((sizes(shape, &self.label("shape"))?, dtypes::read(dtype, &self.label("dtype"))?))
    }
}

#[pymethods]
impl Planner {
    /// States an output, which the planner must return. It is contiguous, unless `strided` takes `out` as it is given.
    #[pyo3(signature = (shape, dtype, *, strided = false))]
    fn output(&self, shape: &Bound<'_, PyAny>, dtype: &Bound<'_, PyAny>, strided: bool) -> PyResult<Py<Tensor>> {
        let (dims, dtype) = self.shape_and_dtype(shape, dtype)?;
        Ok(self.add_output(shape.py(), &dims, dtype, strided)?.1)
    }

    /// Says that an output, stated at its largest size, has a shape that depends on the data. A kernel must write that
    /// shape to the int64 tensor that this returns.
    fn output_shape(&self, output: &Bound<'_, Tensor>) -> PyResult<Tensor> {
        let number = self.state().outputs.iter().position(|own| own.is(output));
        let number = number.ok_or_else(|| self.label("output").value_error("must be what `plan.output` returned"))?;
        self.with(output.py(), |plan| plan.output_shape(self.first_output + number)).map(Tensor::new)
    }

    /// A contiguous tensor in the workspace. It holds old bytes until a step writes it.
    fn temporary(&self, shape: &Bound<'_, PyAny>, dtype: &Bound<'_, PyAny>) -> PyResult<Tensor> {
        let (dims, dtype) = self.shape_and_dtype(shape, dtype)?;
        self.with(shape.py(), |plan| plan.temporary(dtype, &dims)).map(Tensor::new)
    }

    /// The tensor itself if it is contiguous, and else a copy. That of an updated argument is copied back at the end.
    fn contiguous(&self, tensor: &Bound<'_, Tensor>) -> PyResult<Py<Tensor>> {
        let (py, Tensor { stand_in, staged }) = (tensor.py(), tensor.get());
        let copy = self.with(py, |plan| match staged {
            _ if stand_in.is_contiguous() => Ok(None),
            None => plan.contiguous(*stand_in).map(Some),
            Some(staged) if staged.get().is_some() => Ok(staged.get().copied()),
            Some(staged) => {
                let target = plan.contiguous_target(*stand_in)?;
                plan.copy(*stand_in, target).map(|()| Some(*staged.get_or_init(|| target)))
            }
        })?;
        copy.map_or_else(|| Ok(tensor.clone().unbind()), |copy| Py::new(py, Tensor::new(copy)))
    }

    /// Views of tensors of one shape, with as few dims as their strides allow.
    #[pyo3(signature = (*tensors))]
    fn coalesce(&self, py: Python<'_>, tensors: Vec<PyRef<'_, Tensor>>) -> PyResult<Vec<Tensor>> {
        let mut views = stand_ins(&tensors);
        self.with(py, |_| TensorRef::coalesce(&mut views))?;
        Ok(views.into_iter().map(Tensor::new).collect())
    }

    /// The narrowest dtype that can index all these tensors.
    #[pyo3(signature = (*tensors))]
    fn index_type(&self, py: Python<'_>, tensors: Vec<PyRef<'_, Tensor>>) -> PyResult<DType> {
        let views = stand_ins(&tensors);
        self.with(py, |plan| Ok(DType(plan.index_type(&views))))
    }

    /// The grid for a kernel that loops over `oparg::indices(count)`. It may have fewer threads than that.
    fn grid_for(&self, count: &Bound<'_, PyAny>) -> PyResult<Grid> {
        let (py, count) = (count.py(), size(count, &self.label("count"))?);
        self.with(py, |plan| Ok(Grid(plan.grid_for(count))))
    }

    /// Adds a launch. The arguments are the kernel's parameters, and are checked against the compiled kernel.
    ///
    /// `variables` sets `__constant__` and `__device__` variables by name before it. A tensor in `output_variables` gets
    /// a variable's contents after it. You promise that the kernel stays inside its tensors, and has no data race.
    #[pyo3(signature = (kernel, grid, /, *arguments, variables = None, output_variables = None))]
    fn launch(
        &self,
        kernel: &Kernel,
        grid: &Grid,
        arguments: &Bound<'_, PyTuple>,
        variables: Option<&Bound<'_, PyDict>>,
        output_variables: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<()> {
        let (py, mut arguments): (_, Vec<_>) =
            (arguments.py(), each(arguments, &self.label("arguments"), Argument::read)?);
        for (named, group) in [(variables, Group::Input), (output_variables, Group::Output)] {
            let Some(named) = named else { continue };
            let fields = add_fields(Fields::new(), named, &self.label("variables"), Some(group))?;
            arguments.push(Argument::Variables(Variables(fields)));
        }
        // SAFETY: whoever writes a kernel and its planner makes the promise, as this method's documentation says.
        self.with(py, |plan| unsafe { plan.launch(kernel.0.clone(), grid.0, &Argument::context(&arguments)?) })
    }

    /// Adds a launch that runs the C++ statements `code` for each element of the outputs.
    ///
    /// `x[i]` is input `i`, a tensor or a number, and `y[i]` output `i`. Both have the type `T`, which is `compute`: by
    /// default the first output's dtype, or float32 for a narrower float. Each of `axes` adds the element's index along
    /// it to the end of `x`. Tensors may have any dtypes and strides, and are broadcast to the largest output.
    #[pyo3(signature = (code, inputs, outputs, *, compute = None, axes = Vec::new()))]
    fn elementwise(
        &self,
        code: &str,
        inputs: &Bound<'_, PyAny>,
        outputs: Vec<PyRef<'_, Tensor>>,
        compute: Option<&Bound<'_, PyAny>>,
        axes: Vec<usize>,
    ) -> PyResult<()> {
        let (py, outputs) = (inputs.py(), stand_ins(&outputs));
        let inputs: Vec<_> = each(inputs, &self.label("inputs"), Argument::read)?;
        let first = outputs.first().ok_or_else(|| self.label("outputs").value_error("must have a tensor"))?.dtype();
        let usual = if first.is_float() && first.bits() < 32 { DataType::F32 } else { first };
        let compute = compute.map_or(Ok(usual), |dtype| dtypes::read(dtype, &self.label("compute")))?;
        // It becomes a macro, which has one line.
        let code = Vec::from_iter(code.lines().filter_map(|line| line.split("//").next())).join(" ");
        self.with(py, |plan| {
            let mut context = OpArgContext::default();
            inputs.iter().try_for_each(|input| context.push(Group::Input, input.arg()))?;
            axes.iter().try_for_each(|axis| context.push(Group::Attr, OpArg::new(axis)))?;
            outputs.iter().try_for_each(|output| context.push(Group::Output, OpArg::new(output)))?;
            // SAFETY: whoever writes the code promises that it touches only `x` and `y`.
            unsafe { oparg::ops::elementwise(plan, &code, compute, &context) }
        })
    }

    /// Adds the steps of another op, and returns what a call of it would. Results that `out` does not give are temporaries.
    #[pyo3(signature = (op, /, *args, **kwargs))]
    fn call(&self, op: &Op, args: &Bound<'_, PyTuple>, kwargs: Option<&Bound<'_, PyDict>>) -> PyResult<Py<PyAny>> {
        nested::call(args.py(), self, &op.signature, &op.signature.bind_objects(args, kwargs)?)
    }

    /// Adds a copy between tensors of one shape and dtype, with any strides.
    fn copy(&self, py: Python<'_>, source: &Tensor, target: &Tensor) -> PyResult<()> {
        self.with(py, |plan| plan.copy(source.stand_in, target.stand_in))
    }

    /// Adds a step that fills an output or a temporary with zeros.
    fn zero(&self, py: Python<'_>, tensor: &Tensor) -> PyResult<()> {
        self.with(py, |plan| plan.zero(tensor.stand_in))
    }

    /// One of `candidates`: the first, unless tuning has found another to be faster. A winner is kept by its `repr`.
    fn choose<'py>(&self, name: &str, candidates: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let objects = candidates.try_iter()?.collect::<PyResult<Vec<_>>>()?;
        let mut labelled = Vec::<Candidate>::new();
        for (at, object) in objects.iter().enumerate() {
            let label = object.repr()?.to_string();
            if let Some(earlier) = labelled.iter().find(|earlier| earlier.1 == label)
                && objects[earlier.0].ne(object)?
            {
                return Err(self.label("candidates").value_error(format_args!("has two with the repr {label}")));
            }
            labelled.push(Candidate(at, label));
        }
        Ok(objects[self.with(candidates.py(), |plan| plan.choose(name, &labelled))?.0].clone())
    }

    /// Says that the steps do more than write outputs and temporaries. Tuning then never runs the plan.
    fn note_side_effects(&self, py: Python<'_>) -> PyResult<()> {
        self.with(py, |plan| {
            plan.note_side_effects();
            Ok(())
        })
    }

    /// A cell for an error that only a kernel can see. Pass it to a `long long*`, for `oparg::report(cell, value)`.
    fn fault(&self, py: Python<'_>, message: &str) -> PyResult<Tensor> {
        self.with(py, |plan| plan.fault(intern(message))).map(Tensor::new)
    }

    /// Names the steps that follow, in printed plans, traces and errors.
    #[pyo3(name = "label")]
    fn label_steps(&self, py: Python<'_>, text: &str) -> PyResult<()> {
        self.with(py, |plan| {
            plan.label(text);
            Ok(())
        })
    }

    /// The device that the plan is for.
    #[getter]
    fn device<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let device = self.with(py, |plan| Ok(*plan.device()))?;
        let info = device.info();
        let supported = CAPABILITIES.iter().filter(|(_, capability)| info.supports(*capability));
        let capabilities = PyFrozenSet::new(py, supported.map(|(name, _)| name))?;
        let (name, platform) = (device.name(), format!("{:?}", info.platform).to_lowercase());
        let (threads, shared) = (info.max_threads_per_block, info.max_shared_memory);
        let fields =
            (name, platform, &info.architecture, info.warp_size, info.multiprocessors, threads, shared, capabilities);
        answer(py, "DeviceInfo", fields)
    }

    /// Whether the plan only gathers kernels for a bundle, and will never run.
    #[getter]
    fn is_for_bundle(&self, py: Python<'_>) -> PyResult<bool> {
        self.with(py, |plan| Ok(plan.is_for_bundle()))
    }

    /// What a kernel takes of the device. It compiles the kernel.
    fn kernel_info<'py>(&self, py: Python<'py>, kernel: &Kernel) -> PyResult<Bound<'py, PyAny>> {
        let info = self.with(py, |plan| plan.kernel_info(kernel.0.clone()))?;
        answer(
            py,
            "KernelInfo",
            (info.registers, info.spilled_bytes, info.static_shared_memory, info.max_threads_per_block),
        )
    }

    /// How many of a kernel's blocks run at once.
    fn occupancy<'py>(&self, py: Python<'py>, kernel: &Kernel, grid: &Grid) -> PyResult<Bound<'py, PyAny>> {
        let occupancy = self.with(py, |plan| plan.occupancy(kernel.0.clone(), grid.0))?;
        answer(py, "Occupancy", (occupancy.blocks_per_multiprocessor, occupancy.resident_blocks))
    }

    /// A stand-in for a scalar's default.
    fn _constant(this: &Bound<'_, Self>, number: &Bound<'_, PyAny>) -> PyResult<Scalar> {
        let label = &this.get().label("default");
        Scalar::constant(this, scalar(number, label)?.ok_or_else(|| label.must_be("a number", number))?)
    }
}
