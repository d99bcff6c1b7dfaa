//! The class `Kernel`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use oparg::{DataType, Instance, OwnedKernel, Platform};
use oparg_runtime::internal::add_template_argument;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat, PyString, PyTuple};

use crate::dtypes;
use crate::errors::{Label, intern};
use crate::values::{int, scalar};

const NAME: &str = "Kernel";

/// The `__global__` function `name` in the HIP C++ `source`. It is compiled when a plan first needs it.
///
/// `kernel[x.dtype, 4]` gives it template arguments. `headers` maps the names that it may include to their text.
/// `flags` maps "amd", "nvidia", "host" or an architecture to the compiler's flags there.
#[pyclass(frozen, module = "oparg")]
pub(crate) struct Kernel(pub(super) Instance);

type Flags = BTreeMap<String, Vec<String>>;

fn text_of(path: PathBuf, label: Label) -> PyResult<String> {
    // The planner may run after the program has changed its working folder.
    let whole = std::path::absolute(&path)?.into_os_string().into_string();
    whole.map_err(|_| label.value_error(format_args!("must be UTF-8, but is {}", path.display())))
}

fn with_settings(mut kernel: OwnedKernel, folders: Vec<PathBuf>, flags: Option<Flags>) -> PyResult<OwnedKernel> {
    for folder in folders {
        kernel = kernel.include_folder(text_of(folder, Label::new(NAME, "include_folders"))?);
    }
    for (target, flags) in flags.unwrap_or_default() {
        let platform = match target.as_str() {
            "amd" => Some(Platform::Amd),
            "nvidia" => Some(Platform::Nvidia),
            "host" => Some(Platform::Host),
            name if name.starts_with("gfx") || name.starts_with("sm_") => None,
            name => {
                let rule = "must have the keys amd, nvidia and host, or architectures such as gfx942 and sm_90";
                return Err(Label::new(NAME, "flags").value_error(format_args!("{rule}, but has {name:?}")));
            }
        };
        kernel = flags.into_iter().fold(kernel, |kernel, flag| match platform {
            Some(platform) => kernel.flag(platform, flag),
            None => kernel.architecture_flag(&target, flag),
        });
    }
    Ok(kernel)
}

/// A dtype, an integer, a bool, or C++ code.
enum Argument {
    Type(DataType),
    Integer(i64),
    Bool(bool),
    Code(String),
}

impl Argument {
    fn read(object: &Bound<'_, PyAny>, label: &Label) -> PyResult<Self> {
        if let Ok(text) = object.cast::<PyString>() {
            let text = text.to_str()?;
            return Ok(dtypes::named(text).map_or_else(|| Self::Code(text.into()), Self::Type));
        }
        match scalar(object, label)? {
            Some(truth) if truth.dtype() == DataType::Bool => Ok(Self::Bool(object.is_truthy()?)),
            Some(_) => int(object, label).map(Self::Integer),
            None => dtypes::read(object, label).map(Self::Type),
        }
        .map_err(|_| label.must_be("a dtype, an int, a bool or a str of C++", object))
    }
}

#[pymethods]
impl Kernel {
    #[new]
    #[pyo3(signature = (
        source, name, *, headers = None, include_folders = Vec::new(), flags = None, prelude = true, launch_early = false
    ))]
    fn new(
        source: String,
        name: String,
        headers: Option<BTreeMap<String, String>>,
        include_folders: Vec<PathBuf>,
        flags: Option<Flags>,
        prelude: bool,
        launch_early: bool,
    ) -> PyResult<Self> {
        let mut kernel = with_settings(OwnedKernel::hip(name, source), include_folders, flags)?;
        kernel = headers.into_iter().flatten().fold(kernel, |kernel, (name, text)| kernel.header(name, text));
        kernel = if prelude { kernel } else { kernel.without_prelude() };
        kernel = if launch_early { kernel.launch_early() } else { kernel };
        Ok(Self((&kernel).into()))
    }

    /// The function `name` in the file at `path`, which hipcc or nvcc builds whole, with the vendor's own headers.
    #[staticmethod]
    #[pyo3(signature = (path, name, *, include_folders = Vec::new(), flags = None))]
    fn toolkit(path: PathBuf, name: String, include_folders: Vec<PathBuf>, flags: Option<Flags>) -> PyResult<Self> {
        let kernel = OwnedKernel::toolkit(name, text_of(path, Label::new(NAME, "path"))?);
        Ok(Self((&with_settings(kernel, include_folders, flags)?).into()))
    }

    /// The kernel with these template arguments: dtypes, ints, bools, and strs of C++.
    fn __getitem__(&self, arguments: &Bound<'_, PyAny>) -> PyResult<Self> {
        let all = arguments.cast::<PyTuple>().map_or_else(|_| vec![arguments.clone()], |all| all.iter().collect());
        let mut instance = self.0.clone();
        for (index, argument) in (0..).zip(&all) {
            match Argument::read(argument, &Label::new(NAME, "template arguments").element(index))? {
                Argument::Type(dtype) => add_template_argument(&mut instance, dtype),
                Argument::Integer(value) => add_template_argument(&mut instance, value),
                Argument::Bool(value) => add_template_argument(&mut instance, value),
                Argument::Code(code) => add_template_argument(&mut instance, code),
            }
        }
        Ok(Self(instance))
    }

    /// The kernel with a `#define` for each keyword. A str is C++ code on one line: never put a caller's text in it.
    #[pyo3(signature = (**defines))]
    fn define(&self, defines: Option<&Bound<'_, PyDict>>) -> PyResult<Self> {
        let mut instance = self.0.clone();
        for (name, value) in defines.into_iter().flatten() {
            let name = intern(name.extract()?);
            let text = if let Ok(float) = value.cast::<PyFloat>() {
                format!("{:?}", float.value())
            } else {
                match Argument::read(&value, &Label::new("define", name))? {
                    Argument::Type(dtype) => format!("oparg::TypeOf<{}>", dtype as u32),
                    Argument::Integer(value) => value.to_string(),
                    Argument::Bool(value) => u8::from(value).to_string(),
                    Argument::Code(code) => code,
                }
            };
            instance = instance.define(name, text);
        }
        Ok(Self(instance))
    }

    fn __repr__(&self) -> String {
        format!("<oparg.Kernel {}>", self.0)
    }
}
