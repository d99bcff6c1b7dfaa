//! Runs C++ expressions on the emulator, and compares each result with that of the host's own compiler.

use std::fmt::Write;

use oparg::{Device, Grid, OwnedKernel, Platform};

use crate::common::{Random, emulated_gpus};
use crate::support::{op_of, run};

/// A block has a thread for each row of three numbers, and the grid a block for each 64 rows.
pub(crate) const ROWS: usize = 256;

struct Case {
    /// The architectures that have it, by the starts of their names. Empty for all.
    only: &'static [&'static str],
    emulated: String,
    reference: String,
    /// As a share of the result. A case that has none is compared bit for bit.
    tolerance: f64,
}

#[derive(Default)]
pub(crate) struct Comparison {
    cases: Vec<Case>,
    /// These two apply to the cases that are added next.
    pub only: &'static [&'static str],
    pub tolerance: f64,
    /// Whether to run each case again on values that a wave shares, for which the compiler picks scalar instructions.
    pub also_uniform: bool,
}

impl Comparison {
    /// `code` is the same on both sides, and sees `a`, `b` and `c` as values of `kind`.
    pub(crate) fn same(&mut self, kind: &str, code: &str) {
        self.pair(kind, code, code);
    }

    pub(crate) fn pair(&mut self, kind: &str, emulated: &str, reference: &str) {
        let typed = |code| {
            format!("({{ using T = {kind}; T a = as<T>(row[0]), b = as<T>(row[1]), c = as<T>(row[2]); {code}; }})")
        };
        let (emulated, reference) = (typed(emulated), typed(reference));
        self.cases.push(Case { only: self.only, emulated, reference, tolerance: self.tolerance });
    }

    /// `helpers` comes before the kernel.
    #[track_caller]
    pub(crate) fn check(&self, helpers: &str, rows: &[u64]) {
        for device in emulated_gpus() {
            let architecture = &device.info().architecture;
            let applies =
                |case: &&Case| case.only.is_empty() || case.only.iter().any(|own| architecture.starts_with(own));
            let cases: Vec<_> = self.cases.iter().filter(applies).collect();
            let compute = |on: &Device, code: Vec<&str>| {
                let kernel = OwnedKernel::hip("cases", self.source(helpers, &code, device.info().warp_size))
                    .flag(Platform::Amd, "-ffp-contract=off")
                    .flag(Platform::Host, "-ffp-contract=off")
                    .flag(Platform::Host, "-O0");
                let op = op_of(&kernel, Grid::new(ROWS / 64, 64), 2 * ROWS * code.len());
                op.and_then(|op| run(&op, on, rows)).unwrap_or_else(|error| panic!("{error}"))
            };
            let found = compute(&device, cases.iter().map(|case| &*case.emulated).collect());
            let expected = compute(&Device::new("host").unwrap(), cases.iter().map(|case| &*case.reference).collect());
            let mut report = String::new();
            for ((case, found), expected) in cases.iter().cycle().zip(found.chunks(ROWS)).zip(expected.chunks(ROWS)) {
                if let Some(at) = (0..ROWS).find(|&at| !agree(found[at], expected[at], case.tolerance)) {
                    let (code, row, got, want) = (&case.emulated, &rows[3 * at..][..3], found[at], expected[at]);
                    writeln!(report, "{code} in row {at}, {row:x?}, is {got:#x}, not {want:#x}").unwrap();
                }
            }
            assert!(report.is_empty(), "on {device}:\n{report}");
        }
    }

    fn source(&self, helpers: &str, cases: &[&str], wave: usize) -> String {
        let mut source =
            format!("constexpr int WAVE = {wave}, ROWS = {ROWS};\n{}{helpers}\n", include_str!("comparison.h"));
        source += "template <bool UNIFORM>
        __device__ void each(const u64* __restrict__ rows, int at, u64* __restrict__ out) {
            const u64* row = rows + 3 * at;
            const int lane = threadIdx.x % WAVE;
            auto word_of = [=](int other) { return u32(row[3 * (other - lane)]); };\n";
        for (index, case) in cases.iter().enumerate() {
            writeln!(source, "out[{index} * ROWS + at] = canonical({case});").unwrap();
        }
        let (count, uniform_rows) = (cases.len(), if self.also_uniform { 64 } else { 0 });
        source
            + &format!(
                "}}\n__global__ void cases(const u64* __restrict__ rows, u64* __restrict__ out) {{
                each<false>(rows, 64 * blockIdx.x + threadIdx.x, out);
                #pragma nounroll
                for (int at = 0; at < {uniform_rows}; ++at) each<true>(rows, 64 * blockIdx.x + at, out + {count} * ROWS);
            }}"
            )
    }
}

fn agree(got: u64, want: u64, tolerance: f64) -> bool {
    let (x, y) = (f64::from_bits(got), f64::from_bits(want));
    got == want || tolerance > 0.0 && y.is_finite() && (x - y).abs() <= tolerance * y.abs().max(1e-30)
}

/// Rows whose first two numbers run through all pairs of `edges`. The rest come from `other`.
pub(crate) fn rows(edges: &[u64], mut other: impl FnMut(&mut Random) -> u64) -> Vec<u64> {
    let mut random = Random::new(7);
    let row = |index: usize| match edges.get(index / edges.len()) {
        Some(&first) => [first, edges[index % edges.len()], other(&mut random)],
        None => [(); 3].map(|()| other(&mut random)),
    };
    (0..ROWS).flat_map(row).collect()
}

/// Numbers of every length, and the edges of each integer type.
pub(crate) fn integer_rows() -> Vec<u64> {
    let edges = [0, 1, u64::MAX, 0x7f, 0x8080, 0x7fff_ffff, 0x8000_0000, 0xffff_ffff, 1 << 63, i64::MAX as u64];
    rows(&edges, |random| {
        let bits = random.below(usize::MAX) as u64;
        if bits.is_multiple_of(3) { (bits as i64 >> random.below(64)) as u64 } else { bits }
    })
}
