//! The `ds` instructions that pass values between lanes, or between workgroups.

use std::sync::atomic::Ordering::SeqCst;

use crate::isa::{Action, simply};
use crate::syntax::Syntax;
use crate::wave::{Stop, Wave, lanes};

pub(super) fn bind(name: &str, syntax: &Syntax<'_>) -> Option<Action> {
    if name == "gws_barrier" && syntax.has("gds") {
        return grid_barrier(syntax.vector(0)?);
    }
    // The text of a swizzle's offset names its pattern, so the number comes from the encoding.
    syntax.modifier("offset");
    let (to, second, offset) = (syntax.vector(0)?, syntax.vector(1)?, usize::from(syntax.immediate));
    let addressed = move |wave: &Wave, lane: usize| (wave.vector[second][lane] as usize + offset) / 4 % wave.size;
    match name {
        "bpermute_b32" => gather(to, syntax.vector(2)?, addressed),
        "swizzle_b32" if offset < 0xe000 => gather(to, second, move |_, lane| swizzle(offset, lane)),
        "permute_b32" => {
            let from = syntax.vector(2)?;
            simply(move |wave| {
                let mut received = [0; 64];
                lanes(wave.exec()).for_each(|lane| received[addressed(wave, lane)] = wave.vector[from][lane]);
                lanes(wave.exec()).for_each(|lane| wave.vector[to][lane] = received[lane]);
            })
        }
        _ => None,
    }
}

/// Each 16 lanes `load` four rows of 16 halves, four lanes to a row, and each lane then takes a column.
pub(super) fn transposed(load: Action, syntax: &Syntax<'_>) -> Option<Action> {
    let to = syntax.vector(0)?;
    Some(Box::new(move |wave, context| {
        load(wave, context)?;
        let loaded: [u64; 64] = std::array::from_fn(|lane| wave.lane_pair(to, lane));
        for lane in lanes(wave.exec()) {
            let half =
                |row: usize| u32::from((loaded[lane / 16 * 16 + 4 * row + lane % 16 / 4] >> (16 * (lane % 4))) as u16);
            wave.vector[to][lane] = half(0) | half(1) << 16;
            wave.vector[to + 1][lane] = half(2) | half(3) << 16;
        }
        Ok(())
    }))
}

/// An inactive lane gives zero.
fn gather(to: usize, from: usize, source: impl Fn(&Wave, usize) -> usize + Send + Sync + 'static) -> Option<Action> {
    simply(move |wave| {
        let (values, exec) = (wave.vector[from], wave.exec());
        for lane in lanes(exec) {
            let source = source(wave, lane);
            wave.vector[to][lane] = if exec >> source & 1 == 1 { values[source] } else { 0 };
        }
    })
}

/// The lane that `lane` reads, within its 32.
fn swizzle(pattern: usize, lane: usize) -> usize {
    let [low, middle, high] = [0, 5, 10].map(|shift| pattern >> shift & 31);
    let within = match pattern >> 14 {
        0 | 1 => (lane & low | middle) ^ high,
        2 => lane & !3 | pattern >> (2 * (lane & 3)) & 3,
        // A rotation, which leaves the bits of `low` alone.
        _ => lane & low | (if high & 1 == 0 { lane + middle } else { lane + 32 - middle }) & !low,
    };
    lane & 32 | within & 31
}

/// gfx90a's barrier across workgroups. `register` has the number of waves that meet, less one.
fn grid_barrier(register: usize) -> Option<Action> {
    const SIZE: u64 = 8;
    Some(Box::new(move |wave, context| {
        let arrivals = &context.run.arrivals;
        let members = u64::from(wave.vector[register][lanes(wave.exec()).next().unwrap_or(0)]) + 1;
        if !context.run.dispatch.cooperative && members > 1 {
            return Err(Stop::fault(None, "a barrier across the grid needs a cooperative launch".into()));
        }
        let goal = wave.awaited.take().unwrap_or_else(|| (arrivals.fetch_add(1, SeqCst) + 1).next_multiple_of(members));
        if arrivals.load(SeqCst) >= goal {
            return Ok(());
        }
        // It runs this instruction again when it wakes.
        (wave.awaited, wave.pc) = (Some(goal), wave.pc - SIZE);
        Err(Stop::Sleep)
    }))
}
