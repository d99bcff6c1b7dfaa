//! Applies a rule to its sources, with the modifiers and the modes that bear on floats.

use half::f16;

use super::dpp::Dpp;
use crate::isa::rules::{Real, Results, Rule, Type};
use crate::isa::source::{Source, flush};
use crate::syntax::Syntax;
use crate::wave::{Row, Step, Stop, Wave};

/// Bits of the mode register.
const KEEPS_DENORMAL_INPUTS: u32 = 1 << 4;
const KEEPS_DENORMAL_RESULTS: u32 = 1 << 5;
const ROUNDING: u32 = 0xf;

const ZEROS: &Row = &[0; 64];

/// Rows to work in, which no instruction needs to clear.
pub(in crate::isa) struct Temporaries {
    sources: [[Row; 2]; 3],
    permuted: [Row; 2],
    results: Results,
}

impl Temporaries {
    pub(in crate::isa) fn new() -> Self {
        let pair = [*ZEROS; 2];
        Self { sources: [pair; 3], permuted: pair, results: Results { words: pair, flags: *ZEROS } }
    }
}

pub(in crate::isa) struct Evaluation {
    rule: Rule,
    sources: Vec<Source>,
    gives_real: bool,
    /// What a float result is multiplied by, and whether it is then held between 0 and 1.
    scale: f64,
    clamps: bool,
}

impl Evaluation {
    pub(in crate::isa) fn new(rule: Rule, sources: Vec<Source>, syntax: &Syntax<'_>) -> Self {
        let gives_real = rule.result.is_some_and(Type::is_real);
        let factor = |modifier| if gives_real { syntax.number(modifier).unwrap_or(1) as f64 } else { 1.0 };
        Self {
            rule,
            sources,
            gives_real,
            scale: factor("mul") / factor("div"),
            clamps: gives_real && syntax.has("clamp"),
        }
    }

    /// Computes at least the `active` lanes.
    #[inline]
    pub(in crate::isa) fn run<'t>(
        &self,
        wave: &Wave,
        temporaries: &'t mut Temporaries,
        active: u64,
        dpp: Option<&Dpp>,
    ) -> Step<&'t mut Results> {
        let Temporaries { sources: spare, permuted, results } = temporaries;
        let flushes = wave.mode & KEEPS_DENORMAL_INPUTS == 0;
        let mut inputs = [[ZEROS; 2]; 3];
        for ((input, source), spare) in inputs.iter_mut().zip(&self.sources).zip(spare) {
            *input = source.read(wave, spare, flushes && source.kind == Type::Single);
        }
        if let Some(dpp) = dpp {
            inputs[0] = dpp.permute(wave, inputs[0], permuted);
        }
        let count = 64 - active.leading_zeros() as usize;
        (self.rule.compute)(&inputs, results, count);
        let is_usual = wave.mode & (KEEPS_DENORMAL_RESULTS | ROUNDING) == KEEPS_DENORMAL_RESULTS;
        if self.gives_real && (!is_usual || self.clamps || self.scale != 1.0) {
            self.finish(wave, &mut results.words, count)?;
        }
        Ok(results)
    }

    fn finish(&self, wave: &Wave, words: &mut [Row; 2], count: usize) -> Step {
        if wave.mode & ROUNDING != 0 {
            return Err(Stop::unknown("the emulator rounds only to nearest, and the kernel has set another mode"));
        }
        match self.rule.result {
            Some(Type::Half) => self.scale_and_clamp::<f16>(words, count),
            Some(Type::Single) => self.scale_and_clamp::<f32>(words, count),
            Some(Type::Double) => self.scale_and_clamp::<f64>(words, count),
            _ => {}
        }
        if self.rule.result == Some(Type::Single) && wave.mode & KEEPS_DENORMAL_RESULTS == 0 {
            words[0].iter_mut().for_each(|word| *word = flush(f32::from_bits(*word)).to_bits());
        }
        Ok(())
    }

    fn scale_and_clamp<T: Real>(&self, [low, high]: &mut [Row; 2], count: usize) {
        for lane in 0..count {
            let scaled = T::load(&[low, high], lane).wide() * self.scale;
            // A NaN is clamped to zero.
            let clamped = if scaled > 0.0 { scaled.min(1.0) } else { 0.0 };
            let bits = T::rounded(if self.clamps { clamped } else { scaled }).raw();
            (low[lane], high[lane]) = (bits as u32, (bits >> 32) as u32);
        }
    }
}
