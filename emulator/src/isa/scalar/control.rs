//! Branches, calls, barriers, and the instructions that only matter to real hardware.

use crate::ErrorKind;
use crate::isa::{Action, simply};
use crate::syntax::Syntax;
use crate::wave::{Fault, Stop, VCC, Wave};

/// The starts of the names of those that wait, hint or signal.
const WITHOUT_EFFECT: [&str; 16] = [
    "nop",
    "wait",
    "delay_alu",
    "clause",
    "setprio",
    "set_inst_prefetch",
    "inst_prefetch",
    "prefetch",
    "dcache",
    "icache",
    "gl1_inv",
    "wakeup",
    "incperflevel",
    "decperflevel",
    "ttracedata",
    "singleuse",
];

pub(super) fn bind(name: &str, syntax: &Syntax<'_>) -> Option<Action> {
    let distance = i64::from(syntax.immediate as i16) * 4;
    let branch = |condition: fn(&Wave) -> bool| {
        simply(move |wave| {
            if condition(wave) {
                wave.pc = wave.pc.wrapping_add_signed(distance);
            }
        })
    };
    let stop = |reason: fn() -> Stop| -> Option<Action> { Some(Box::new(move |_, _| Err(reason()))) };
    match name {
        "branch" => branch(|_| true),
        "cbranch_scc0" => branch(|wave| !wave.scc),
        "cbranch_scc1" => branch(|wave| wave.scc),
        "cbranch_vccz" => branch(|wave| wave.mask(VCC) == 0),
        "cbranch_vccnz" => branch(|wave| wave.mask(VCC) != 0),
        "cbranch_execz" => branch(|wave| wave.exec() == 0),
        "cbranch_execnz" => branch(|wave| wave.exec() != 0),
        "getpc_b64" => syntax.scalar(0).and_then(|to| simply(move |wave| wave.set_pair(to, wave.pc))),
        "setpc_b64" => syntax.scalar(0).and_then(|from| simply(move |wave| wave.pc = wave.pair(from))),
        "swappc_b64" => {
            let (link, from) = (syntax.scalar(0)?, syntax.scalar(1)?);
            simply(move |wave| call(wave, link, wave.pair(from)))
        }
        "call_b64" => {
            let link = syntax.scalar(0)?;
            simply(move |wave| call(wave, link, wave.pc.wrapping_add_signed(distance)))
        }
        "endpgm" => stop(|| Stop::End),
        // RDNA 4 splits a barrier in two, and it is enough to meet at the second part.
        "barrier" | "barrier_wait" => stop(|| Stop::Barrier),
        "barrier_signal" | "sendmsg" => simply(|_| ()),
        "sleep" | "sleep_var" => stop(|| Stop::Sleep),
        "trap" | "sethalt" => stop(|| {
            let what = "it trapped, as a failed assertion does".into();
            Stop::Fault(Box::new(Fault { kind: ErrorKind::Trap, lane: None, what }))
        }),
        _ if WITHOUT_EFFECT.iter().any(|start| name.starts_with(start)) => {
            syntax.ignore_modifiers();
            simply(|_| ())
        }
        _ => None,
    }
}

fn call(wave: &mut Wave, link: usize, target: u64) {
    wave.set_pair(link, wave.pc);
    wave.pc = target;
}
