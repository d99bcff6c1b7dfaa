//! Data-parallel primitives: modifiers by which an instruction takes its first source from other lanes.

use crate::isa::rules::Input;
use crate::syntax::Syntax;
use crate::wave::{Row, Wave, lanes};

pub(in crate::isa) struct Dpp {
    /// The lane that each reads, if there is one.
    from: [Option<u8>; 64],
    /// The lanes of the rows and banks that are written at all.
    enabled: u64,
    /// Whether a lane with nothing to read takes zero, or else keeps its result.
    takes_zero: bool,
    reads_inactive: bool,
}

impl Dpp {
    pub(super) fn new(syntax: &Syntax<'_>) -> Option<Self> {
        let mut from = [None; 64];
        for (lane, from) in (0..).zip(&mut from) {
            *from = u8::try_from(source_lane(lane, syntax)?).ok().filter(|&lane| lane < 64);
        }
        let [rows, banks] = ["row_mask", "bank_mask"].map(|name| syntax.number(name).unwrap_or(15) as u64);
        let enabled = (0..64).fold(0, |mask, lane| mask | (rows >> (lane / 16) & banks >> (lane / 4 % 4) & 1) << lane);
        let takes_zero = syntax.has("bound_ctrl") || syntax.has("dpp8");
        Some(Self { from, enabled, takes_zero, reads_inactive: syntax.has("fi") })
    }

    fn readable(&self, lane: usize, exec: u64) -> Option<usize> {
        self.from[lane].filter(|from| self.reads_inactive || exec >> from & 1 == 1).map(usize::from)
    }

    pub(super) fn written_lanes(&self, wave: &Wave) -> u64 {
        let is_written = |&lane: &usize| self.takes_zero || self.readable(lane, wave.exec()).is_some();
        lanes(wave.exec() & self.enabled).filter(is_written).fold(0, |mask, lane| mask | 1 << lane)
    }

    pub(super) fn permute<'a>(&self, wave: &Wave, [low, high]: Input<'_>, to: &'a mut [Row; 2]) -> Input<'a> {
        for lane in lanes(wave.exec()) {
            (to[0][lane], to[1][lane]) =
                self.readable(lane, wave.exec()).map_or((0, 0), |from| (low[from], high[from]));
        }
        [&to[0], &to[1]]
    }
}

/// Outside 0 to 63 if the lane has nothing to read. `None` if the instruction has no such modifier.
fn source_lane(lane: i64, syntax: &Syntax<'_>) -> Option<i64> {
    for (name, group) in [("quad_perm", 4), ("dpp8", 8)] {
        if let Some(order) = syntax.list(name) {
            return Some(lane - lane % group + *order.get((lane % group) as usize)? as i64);
        }
    }
    const CONTROLS: [&str; 13] = [
        "row_shl",
        "row_shr",
        "row_ror",
        "row_mirror",
        "row_half_mirror",
        "row_xmask",
        "row_share",
        "row_newbcast",
        "row_bcast",
        "wave_shl",
        "wave_shr",
        "wave_rol",
        "wave_ror",
    ];
    let control = CONTROLS.into_iter().find(|name| syntax.has(name))?;
    let (row, column, by) = (lane & !15, lane & 15, syntax.number(control).unwrap_or(0));
    let in_row = |column: i64| if (0..16).contains(&column) { row + column } else { -1 };
    Some(match control {
        "row_shl" => in_row(column + by),
        "row_shr" => in_row(column - by),
        "row_ror" => row + ((column - by) & 15),
        "row_mirror" => lane ^ 15,
        "row_half_mirror" => lane ^ 7,
        "row_xmask" => lane ^ by,
        "row_share" | "row_newbcast" => row + by,
        "row_bcast" if by == 15 => row - 1,
        "row_bcast" => (lane & 32) - 1,
        "wave_shl" => lane + 1,
        "wave_shr" => lane - 1,
        "wave_rol" => (lane + 1) & 63,
        _ => (lane - 1) & 63,
    })
}
