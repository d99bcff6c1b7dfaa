//! The table of cases, each of which is a check from `oparg::testing`.
//!
//! A case names an op's dtypes, some shapes, and a function that makes one call and states its result. Nearly every
//! trial compiles a kernel, so dtypes, layouts and shapes take turns: see `Check::rounds`.

use oparg::{DataType, Device, ErrorKind, Result};
use oparg_testing::internal::{Choice, in_turns, seed, tries_everything};
use oparg_testing::{Check, Layout, Trial};

use crate::common::{devices, is_emulated, is_gpu, is_sanitized, skip_for_missing_tool};

pub(crate) const FLOATS: &[DataType] = &[DataType::F32, DataType::F16, DataType::BF16, DataType::F64];
pub(crate) const NUMBERS_AND_BOOL: &[DataType] = {
    use DataType::*;
    &[F32, F16, BF16, F64, I8, I16, I32, I64, U8, Bool]
};

const AMD_TARGETS: [&str; 3] = ["gfx90a", "gfx942", "gfx1100"];

pub(crate) struct Case {
    pub dtypes: &'static [DataType],
    pub shapes: &'static [&'static [usize]],
    pub rounds: usize,
    pub call: fn(&mut Trial) -> Result<()>,
}

/// Declares the tests `NAME::matches_reference` and `NAME::compiles_for_gpus` for each case.
macro_rules! cases {
    ($($name:ident: $case:expr;)*) => {$(
        mod $name {
            use super::*;

            #[test]
            fn matches_reference() {
                $crate::harness::Case::check(&$case, stringify!($name));
            }

            #[test]
            fn compiles_for_gpus() {
                $crate::harness::Case::compile(&$case, stringify!($name));
            }
        }
    )*};
}

impl Case {
    pub(crate) fn check(&self, name: &str) {
        self.check_listing(name);
        // The sanitizer is slow, so under it the cases take turns at the host devices.
        let own = ["host", "host-warp32", "host-warp64"][seed(name) % 3];
        let is_sparing = is_sanitized() && !tries_everything() && devices().len() > 2;
        let mut devices = devices().to_vec();
        devices.retain(|device| !is_sparing || device.name() == own || !device.name().starts_with("host"));
        let check = Check::with(name, self.call).devices(&devices);
        check.dtypes(self.dtypes).shapes(self.shapes).rounds(self.rounds).run();
    }

    /// One uncached call.
    #[track_caller]
    pub(crate) fn try_with(
        &self,
        device: Device,
        turn: usize,
        dtype: DataType,
        layout: Layout,
        shape: &'static [usize],
    ) -> Result<()> {
        Choice { device, dtype, layout, shape, turn }.try_once(self.call)
    }

    /// Plans with the real GPU compilers. AMD's code then runs on the emulator, and its results are checked.
    ///
    /// hiprtc is slow, so a case gets one call with elements for each vendor and round, and the AMD targets take
    /// turns. With `OPARG_TEST_FULL=1` every target gets every dtype, layout and shape.
    pub(crate) fn compile(&self, name: &str) {
        let shapes: Vec<_> = self.shapes.iter().filter(|shape| !shape.contains(&0)).collect();
        let (seed, mut missing) = (seed(name), None);
        let picks = in_turns([self.dtypes.len(), Layout::ALL.len(), shapes.len()], self.rounds, seed);
        let targets = |turn: usize| match (turn + picks.len() - seed % 4) % picks.len() {
            _ if tries_everything() => [&AMD_TARGETS[..], &["sm_90"]].concat(),
            place if place >= 2 * self.rounds => Vec::new(),
            place if place % 2 == 0 => vec![AMD_TARGETS[(seed + place / 2) % AMD_TARGETS.len()]],
            _ => vec!["sm_90"],
        };
        for (turn, &[dtype, layout, shape]) in picks.iter().enumerate() {
            for target in targets(turn) {
                let family = if AMD_TARGETS.contains(&target) { "emulated" } else { "null" };
                let call = |device| self.try_with(device, turn, self.dtypes[dtype], Layout::ALL[layout], shapes[shape]);
                match Device::new(&format!("{family}:{target}")).and_then(call) {
                    Err(error) if error.kind() == ErrorKind::Unavailable => missing = Some(error),
                    result => result.unwrap(),
                }
            }
        }
        missing.into_iter().for_each(|error| skip_for_missing_tool(&error.to_string()));
    }
}

/// Whether a device runs its threads at full speed, and so can be given a model's sizes.
pub(crate) fn is_quick(device: &Device) -> bool {
    device.info().warp_size == 1 || is_gpu(device) && !is_emulated(device)
}

/// One call or several outside the table, whose sizes are the caller's own.
#[track_caller]
pub(crate) fn try_once(
    device: &Device,
    dtype: DataType,
    layout: Layout,
    call: impl FnOnce(&mut Trial) -> Result<()>,
) -> Result<()> {
    Choice { device: *device, dtype, layout, shape: &[], turn: 7 }.try_once(call)
}
