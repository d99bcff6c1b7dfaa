//! The class `Grid`.

use pyo3::prelude::*;

use crate::errors::Label;
use crate::values::{size, sizes};

/// The blocks of a launch and the threads in each, as a number or as up to three along x, y and z.
///
/// `shared_memory` is the bytes for `extern __shared__` arrays. A grid of no blocks launches nothing.
#[pyclass(frozen, module = "oparg")]
pub(crate) struct Grid(pub(super) oparg::Grid);

fn xyz(object: &Bound<'_, PyAny>, name: &'static str) -> PyResult<[usize; 3]> {
    let label = &Label::new("Grid", name);
    match sizes(object, label)?[..] {
        [x] => Ok([x, 1, 1]),
        [x, y] => Ok([x, y, 1]),
        [x, y, z] => Ok([x, y, z]),
        _ => Err(label.value_error(format_args!("must have one to three sizes, but is {object}"))),
    }
}

#[pymethods]
impl Grid {
    #[new]
    #[pyo3(signature = (blocks, threads, *, shared_memory = None, cooperative = false, cluster = None))]
    fn new(
        blocks: &Bound<'_, PyAny>,
        threads: &Bound<'_, PyAny>,
        shared_memory: Option<&Bound<'_, PyAny>>,
        cooperative: bool,
        cluster: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Self> {
        let bytes = shared_memory.map_or(Ok(0), |bytes| size(bytes, &Label::new("Grid", "shared_memory")))?;
        let mut grid = oparg::Grid::xyz(xyz(blocks, "blocks")?, xyz(threads, "threads")?).shared_memory(bytes);
        if cooperative {
            grid = grid.cooperative();
        }
        if let Some(cluster) = cluster {
            grid = grid.cluster(xyz(cluster, "cluster")?);
        }
        Ok(Self(grid))
    }

    fn __repr__(&self) -> String {
        format!("<oparg.{:?}>", self.0)
    }
}
