//! The table of cases, and the trials that each gets.
//!
//! A case names an op's dtypes, some shapes, and a function that makes one call and states its
//! result. Nearly every trial compiles a kernel, so by default dtypes, layouts and shapes take turns:
//! each device sees every one of them, and `rounds` asks for more pairings. `OPARG_TEST_FULL=1` tries
//! every combination.

use oparg::{DataType, Device, ErrorKind, Result};

use crate::common::{Random, devices, skip_for_missing_tool};
use crate::trial::{Layout, Trial};

pub(crate) const FLOATS: &[DataType] = &[DataType::F32, DataType::F16, DataType::BF16, DataType::F64];
pub(crate) const NUMBERS_AND_BOOL: &[DataType] = {
    use DataType::*;
    &[F32, F16, BF16, F64, I8, I16, I32, I64, U8, Bool]
};

const GPU_TARGETS: [&str; 4] = ["gfx90a", "gfx942", "gfx1100", "sm_90"];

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

/// Indices of a dtype, a layout and a shape.
type Choice = [usize; 3];

impl Case {
    fn counts(&self) -> Choice {
        [self.dtypes.len(), Layout::ALL.len(), self.shapes.len()]
    }

    /// The pairing shifts with `seed`, and each time that a list has been gone through.
    fn in_turns(&self, trials: usize, seed: usize) -> Vec<Choice> {
        let ([dtypes, layouts, shapes], round) = (self.counts(), self.counts().into_iter().max().unwrap());
        (0..trials)
            .map(|turn| {
                [turn % dtypes, (turn + turn / round + seed) % layouts, (turn + 2 * (turn / round) + seed / 2) % shapes]
            })
            .collect()
    }

    fn choices(&self, seed: usize) -> Vec<Choice> {
        if std::env::var_os("OPARG_TEST_FULL").is_some() {
            return crate::array::indices(&self.counts()).map(|index| [index[0], index[1], index[2]]).collect();
        }
        self.in_turns(self.rounds * self.counts().into_iter().max().unwrap(), seed)
    }

    fn try_one(&self, device: Device, turn: usize, [dtype, layout, shape]: Choice) -> Result<()> {
        self.try_with(device, turn, self.dtypes[dtype], Layout::ALL[layout], self.shapes[shape])
    }

    pub(crate) fn try_with(
        &self,
        device: Device,
        turn: usize,
        dtype: DataType,
        layout: Layout,
        shape: &'static [usize],
    ) -> Result<()> {
        println!("trial {turn} on {device}: {dtype}, {layout:?}, shape {shape:?}");
        let (random, stream, runs) = (Random(turn as u64), device.stream()?, !device.name().starts_with("null"));
        let mut trial = Trial { device, dtype, layout, shape, turn, random, stream, runs, comparisons: 0 };
        (self.call)(&mut trial)?;
        assert!(trial.comparisons > 0, "the case compared nothing");
        Ok(())
    }

    pub(crate) fn check(&self, name: &str) {
        self.check_listing(name);
        for device in devices() {
            let seed = seed(name) + device.info().warp_size / 32 + usize::from(crate::common::is_gpu(device)) * 2;
            for (turn, choice) in self.choices(seed).into_iter().enumerate() {
                self.try_one(*device, turn + seed, choice).unwrap();
            }
        }
    }

    /// Plans with the real GPU compilers. For AMD, the runtime then also checks its packed offsets
    /// against each code object's metadata.
    pub(crate) fn compile(&self, name: &str) {
        let mut missing = None;
        for (index, target) in GPU_TARGETS.into_iter().enumerate() {
            let device = Device::new(&format!("null:{target}")).unwrap();
            // A case of one round shares its kernel with others, so the targets share its trials.
            let choices = self.in_turns(
                if self.rounds == 1 { 4 } else { self.counts().into_iter().max().unwrap() },
                seed(name) + index,
            );
            for (turn, choice) in choices.into_iter().enumerate().filter(|&(turn, _)| self.rounds > 1 || turn == index)
            {
                match self.try_one(device, turn + index, choice) {
                    Err(error) if error.kind() == ErrorKind::Unavailable => missing = Some(error),
                    result => result.unwrap(),
                }
            }
        }
        missing.into_iter().for_each(|error| skip_for_missing_tool(&error.to_string()));
    }
}

fn seed(name: &str) -> usize {
    name.bytes().map(usize::from).sum::<usize>() % 60
}
