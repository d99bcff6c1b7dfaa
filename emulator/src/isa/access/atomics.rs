//! Atomic updates of any memory. Lanes take their turns from the lowest.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};

use half::{bf16, f16};

use super::address::{Address, Location, private};
use crate::isa::rules::{Real, Value};
use crate::isa::{Action, Context};
use crate::memory::Access;
use crate::syntax::Syntax;
use crate::wave::{Stop, Wave, lanes};

/// Takes the old value and two operands, each with zeros above its bits.
type Update = fn(u64, u64, u64) -> u64;

fn update(stem: &str, kind: &str) -> Option<Update> {
    Some(match (stem, kind) {
        ("swap" | "wrxchg" | "storexchg", _) => |_, new, _| new,
        ("cmpswap" | "cmpstore", "b32" | "b64") => |old, new, expected| if old == expected { new } else { old },
        ("cmpst", "b32" | "b64") => |old, expected, new| if old == expected { new } else { old },
        ("and", _) => |old, a, _| old & a,
        ("or", _) => |old, a, _| old | a,
        ("xor", _) => |old, a, _| old ^ a,
        ("mskor", _) => |old, mask, bits| old & !mask | bits,
        ("pk_add", "f16") => add_pairs::<f16>,
        ("pk_add", "bf16") => add_pairs::<bf16>,
        (_, "f32") => real::<f32>(stem)?,
        (_, "f64") => real::<f64>(stem)?,
        ("add", _) => |old, a, _| old.wrapping_add(a),
        ("sub", _) => |old, a, _| old.wrapping_sub(a),
        ("rsub", _) => |old, a, _| a.wrapping_sub(old),
        ("csub" | "sub_clamp", _) => |old, a, _| old.saturating_sub(a),
        ("cond_sub", _) => |old, a, _| old.checked_sub(a).unwrap_or(old),
        ("inc", _) => |old, limit, _| if old >= limit { 0 } else { old + 1 },
        ("dec", _) => |old, limit, _| if old == 0 || old > limit { limit } else { old - 1 },
        ("smin", "b32") | ("min", "i32") => |old, a, _| (old as i32).min(a as i32).raw(),
        ("smax", "b32") | ("max", "i32") => |old, a, _| (old as i32).max(a as i32).raw(),
        ("smin", "b64") | ("min", "i64") => |old, a, _| (old as i64).min(a as i64).raw(),
        ("smax", "b64") | ("max", "i64") => |old, a, _| (old as i64).max(a as i64).raw(),
        ("umin" | "min", _) => |old, a, _| old.min(a),
        ("umax" | "max", _) => |old, a, _| old.max(a),
        _ => return None,
    })
}

fn real<T: Real>(stem: &str) -> Option<Update> {
    fn combine<T: Real>(old: u64, a: u64, how: fn(f64, f64) -> f64) -> u64 {
        T::rounded(how(T::from_raw(old).wide(), T::from_raw(a).wide())).raw()
    }
    fn equal<T: Real>(a: u64, b: u64) -> bool {
        T::from_raw(a).wide() == T::from_raw(b).wide()
    }
    Some(match stem {
        "add" => |old, a, _| combine::<T>(old, a, |x, y| x + y),
        "cmpswap" | "cmpstore" => |old, new, expected| if equal::<T>(old, expected) { new } else { old },
        "cmpst" => |old, expected, new| if equal::<T>(old, expected) { new } else { old },
        "min" => |old, a, _| combine::<T>(old, a, f64::min),
        "max" => |old, a, _| combine::<T>(old, a, f64::max),
        _ => return None,
    })
}

fn add_pairs<T: Real>(old: u64, a: u64, _: u64) -> u64 {
    let (old, a) = (<[T; 2]>::from_raw(old), <[T; 2]>::from_raw(a));
    [0, 1].map(|half| T::rounded(old[half].wide() + a[half].wide())).raw()
}

/// `name` is as in `add_u32`, `add_rtn_f32` or `smin_x2`.
pub(super) fn bind(space: &str, name: &str, syntax: &Syntax<'_>) -> Option<Action> {
    let plain = name.replace("_rtn", "").replace("_num", "").replace("_x2", "_b64");
    let (stem, kind) = plain.rsplit_once('_').unwrap_or((&plain, "b32"));
    let (update, words) = (update(stem, kind)?, if kind.ends_with("64") { 2 } else { 1 });
    let returns = match space {
        "ds" => name.contains("_rtn"),
        _ => {
            syntax.has("glc") || syntax.has("sc0") || syntax.modifier("th").is_some_and(|hint| hint.contains("RETURN"))
        }
    };
    let (address, data) = if space == "buffer" { (1, 0) } else { (usize::from(returns), usize::from(returns) + 1) };
    let first = syntax.vector(data)?;
    let second = syntax.vector(data + 1).filter(|_| space == "ds").unwrap_or(first + words);
    let (address, result) = (Address::new(space, address, syntax)?, syntax.vector(0).filter(|_| returns));
    let access = if stem.starts_with("cmp") { Access::CompareAndSwap } else { Access::Atomic };
    Some(Box::new(move |wave, context| {
        for lane in lanes(wave.exec()) {
            let [a, b] = [first, second].map(|register| wave.lane_pair(register, lane) & u64::MAX >> (64 - 32 * words));
            let location = address.locate(wave, lane, 4 * words);
            let old = apply(context, wave, lane, location, 4 * words, access, &|old| update(old, a, b));
            let old = old.map_err(|what| Stop::fault(Some(lane), what))?;
            for (word, register) in result.into_iter().flat_map(|first| first..first + words).enumerate() {
                wave.vector[register][lane] = (old >> (32 * word)) as u32;
            }
        }
        Ok(())
    }))
}

/// Gives the old value.
fn apply(
    context: &mut Context<'_>,
    wave: &mut Wave,
    lane: usize,
    location: Location,
    bytes: usize,
    access: Access,
    update: &dyn Fn(u64) -> u64,
) -> Result<u64, String> {
    let place = match location {
        Location::Shared(offset) => context.shared.update(wave.index, offset, bytes, access)?,
        Location::Private(offset) => private(wave, lane, offset, bytes, access)?,
        Location::Clipped(..) => return Ok(0),
        Location::Global(address) => {
            let pointer = context.global.pointer(address, bytes, access)?;
            if address % bytes as u64 != 0 {
                return Err(format!("it updates {bytes} bytes at {address:#x}, which is not aligned"));
            }
            // SAFETY: the address is within bounds and aligned.
            return Ok(unsafe {
                match bytes {
                    4 => AtomicU32::from_ptr(pointer.cast())
                        .update(SeqCst, SeqCst, |old| update(old.into()) as u32)
                        .into(),
                    _ => AtomicU64::from_ptr(pointer.cast()).update(SeqCst, SeqCst, update),
                }
            });
        }
    };
    let mut old = [0; 8];
    old[..bytes].copy_from_slice(place);
    place.copy_from_slice(&update(u64::from_le_bytes(old)).to_le_bytes()[..bytes]);
    Ok(u64::from_le_bytes(old))
}
