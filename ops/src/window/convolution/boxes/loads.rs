//! Which boxes of the input each phase of a correlation reads, and for which taps.

use bytemuck::{Pod, Zeroable};

use crate::window::convolution::correlation::Correlation;
use crate::window::convolution::phases::{self, Phase, tap_period};

/// The kernel's parameters have room for so many.
pub(super) const MAX_LOADS: usize = 64;
pub(super) const MAX_PHASES: usize = 16;

/// One box, which serves `taps` taps that lie one below another.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Load {
    offset: [i16; 3],
    first_tap: i16,
    tap_step: i16,
    pub taps: i16,
}

pub(super) struct Phases {
    /// Each along the spatial dims. Those with the most taps come first.
    pub all: Vec<[Phase; 3]>,
    /// The filter's taps along each spatial dim.
    taps: [usize; 3],
    /// The most outputs of a phase, along the images and each spatial dim.
    pub extents: [usize; 4],
}

impl Phases {
    /// There are none if no tap reaches an output.
    pub(super) fn new(part: &Correlation) -> Option<Self> {
        let [layers, rows, columns] = [1, 2, 3].map(|axis| phases::along(part, axis));
        let mut all = Vec::new();
        for &layer in &layers {
            all.extend(rows.iter().flat_map(|&row| columns.iter().map(move |&column| [layer, row, column])));
        }
        all.sort_by_key(|phase| -phase.iter().map(|along| along.slide.taps).product::<i64>());
        let most = |along: &[Phase]| along.iter().map(|phase| phase.slide.outputs as usize).max();
        let extents = [part.output.dims()[0], most(&layers)?, most(&rows)?, most(&columns)?];
        Some(Self { all, taps: [1, 2, 3].map(|axis| part.window.0[axis].taps as usize), extents })
    }

    pub(super) fn input_steps(&self) -> [usize; 3] {
        self.all[0].map(|phase| phase.slide.stride as usize)
    }

    pub(super) fn output_steps(&self) -> [usize; 3] {
        self.all[0].map(|phase| phase.output_step)
    }

    /// The most taps that could share a box.
    pub(super) fn most_sharers(&self) -> usize {
        let rows = self.all[0][1].slide;
        (rows.taps as usize).div_ceil(tap_period(&rows) as usize)
    }

    /// How many rows of the input lie between two taps that share a box.
    pub(super) fn tap_distance(&self) -> usize {
        let rows = self.all[0][1].slide;
        (rows.dilation.abs() * tap_period(&rows)) as usize
    }

    /// Each phase's loads, if up to `sharers` taps share one.
    pub(super) fn loads(&self, sharers: usize) -> Vec<Vec<Load>> {
        self.all.iter().map(|phase| self.loads_of(phase, sharers)).collect()
    }

    fn loads_of(&self, phase: &[Phase; 3], sharers: usize) -> Vec<Load> {
        let [layers, rows, columns] = phase.map(|along| along.slide.taps as usize);
        let (period, goes_down) = (tap_period(&phase[1].slide) as usize, phase[1].slide.dilation > 0);
        let tap_step = (period * phase[1].tap_step * self.taps[2]) as i16;
        let load = |own: [usize; 3], taps: usize| {
            let offset = |axis: usize| phase[axis].slide.offset + own[axis] as i64 * phase[axis].slide.dilation;
            let tap = |axis: usize| phase[axis].first_tap + own[axis] * phase[axis].tap_step;
            Load {
                offset: [0, 1, 2].map(|axis| offset(axis) as i16),
                first_tap: ((tap(0) * self.taps[1] + tap(1)) * self.taps[2] + tap(2)) as i16,
                tap_step: if goes_down { tap_step } else { -tap_step },
                taps: taps as i16,
            }
        };
        let mut loads = Vec::new();
        for first in 0..period.min(rows) {
            let alike: Vec<_> = (first..rows).step_by(period).collect();
            for run in alike.chunks(sharers) {
                let top = if goes_down { run[0] } else { run[run.len() - 1] };
                loads.extend((0..layers * columns).map(|at| load([at / columns, top, at % columns], run.len())));
            }
        }
        loads
    }
}
