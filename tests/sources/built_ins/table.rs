//! Many C++ expressions in one kernel. Each thread works them all out for its own row of three numbers.

use std::fmt::Write;

use oparg::{Device, Grid, OwnedKernel, OwnedOp, Platform};
use oparg_testing::internal::tries_everything;

use crate::support::{assert_compiles_for_gpus, first_device_and_gpus, op_of, run};

pub(super) type Row = [f64; 3];

pub(super) type OfRow = fn(Row) -> f64;
pub(super) type Unary = fn(f64) -> f64;

struct Case {
    code: String,
    expected: Vec<f64>,
    tolerance: f64,
}

pub(super) struct Table {
    /// Code before the kernel.
    header: String,
    /// Its first statements. The row is in the doubles `a`, `b` and `c`.
    variables: String,
    rows: Vec<Row>,
    cases: Vec<Case>,
    /// For the cases that are added next: the error allowed, as a share of the larger of the result and 1.
    pub tolerance: f64,
}

impl Table {
    pub(super) fn new(header: &str, variables: &str, rows: impl IntoIterator<Item = Row>) -> Self {
        let rows = rows.into_iter().collect();
        Self { header: header.into(), variables: variables.into(), rows, cases: Vec::new(), tolerance: 0.0 }
    }

    pub(super) fn add<Number: Into<f64>>(&mut self, code: impl Into<String>, reference: impl Fn(Row) -> Number) {
        let expected = self.rows.iter().map(|&row| reference(row).into()).collect();
        self.cases.push(Case { code: code.into(), expected, tolerance: self.tolerance });
    }

    pub(super) fn source(&self) -> String {
        let Self { header, variables, cases, .. } = self;
        let mut source = format!(
            "#include <hip/hip_runtime.h>\n{header}\n__global__ void cases(const double* rows, double* out) {{
            if (!HAS_CODE) return;
            const double a = rows[3 * threadIdx.x], b = rows[3 * threadIdx.x + 1], c = rows[3 * threadIdx.x + 2];
            {variables}\n"
        );
        for (index, case) in cases.iter().enumerate() {
            writeln!(source, "out[{index} * blockDim.x + threadIdx.x] = double(({}));", case.code).unwrap();
        }
        source + "}\n"
    }

    /// Without code, the compiler only checks the names and types, which is far quicker.
    fn op(&self, has_code: bool) -> OwnedOp {
        // Nothing here is slow to run, and optimising it would take most of the test's time.
        let kernel = OwnedKernel::hip("cases", self.source()).without_prelude().flag(Platform::Host, "-Og");
        let instance = kernel.instantiate(()).define("HAS_CODE", has_code);
        op_of(instance, Grid::new(1, self.rows.len()), self.rows.len() * self.cases.len())
    }

    #[track_caller]
    pub(super) fn check_on(&self, device: &Device) {
        let found = run(&self.op(true), device, self.rows.as_flattened()).unwrap_or_else(|error| panic!("{error}"));
        let mut report = String::new();
        for (case, found) in self.cases.iter().zip(found.chunks(self.rows.len())) {
            let is_close = |got: f64, want: f64| {
                let allowed = case.tolerance * want.abs().max(1.0);
                got == want || got.is_nan() && want.is_nan() || want.is_finite() && (got - want).abs() <= allowed
            };
            if let Some(at) = (0..found.len()).find(|&at| !is_close(found[at], case.expected[at])) {
                let (code, row) = (&case.code, self.rows[at]);
                writeln!(report, "{code} for {row:?} is {}, not {}", found[at], case.expected[at]).unwrap();
            }
        }
        assert!(report.is_empty(), "on {device}:\n{report}");
    }

    #[track_caller]
    pub(super) fn check_compiles(&self) {
        assert_compiles_for_gpus(&self.op(tries_everything()), self.rows.as_flattened());
    }

    /// For a table that does not depend on the warp size.
    #[track_caller]
    pub(super) fn check(&self) {
        first_device_and_gpus().for_each(|device| self.check_on(device));
        self.check_compiles();
    }
}
