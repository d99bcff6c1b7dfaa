//! Splits an instruction's text into its name, operands and modifiers.

use std::cell::Cell;

use crate::architecture::Generation;
use crate::memory::{PRIVATE_BASE, SHARED_BASE};
use crate::wave::{ACCUMULATORS, DISCARD, EXEC, FLAT_SCRATCH, M0, TTMP, VCC, WIDEST_OPERAND};

/// Hints to caches, which change no result.
const CACHE_HINTS: [&str; 10] = ["glc", "slc", "dlc", "scc", "sc0", "sc1", "nt", "nv", "th", "scope"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Place {
    Vector(usize),
    Scalar(usize),
    Scc,
    /// A small constant that the encoding has a code for, or a literal.
    Integer(i64),
    Real(f64),
    /// The start of an aperture, whose low word is zero.
    Address(u64),
    /// `off`, or text that only its own instruction understands.
    Other,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Operand {
    pub place: Place,
    pub registers: usize,
    pub negated: bool,
    pub absolute: bool,
    pub sign_extended: bool,
    /// As in `v1.h`.
    pub is_high_half: bool,
}

struct Modifier<'t> {
    name: &'t str,
    value: &'t str,
    is_used: Cell<bool>,
}

pub(crate) struct Syntax<'t> {
    /// Without what only tells encodings or generations apart.
    pub name: String,
    pub operands: Vec<Operand>,
    modifiers: Vec<Modifier<'t>>,
    /// The low half of the first word, where some encodings keep a number that the text spells out.
    pub immediate: u16,
    pub generation: Generation,
}

impl<'t> Syntax<'t> {
    pub(crate) fn parse(text: &'t str, word: u32, generation: Generation) -> Self {
        let mut words = words(text);
        let mut name = words.next().unwrap_or_default().to_owned();
        for (from, to) in [("_e32", ""), ("_e64", ""), ("_sdwa", ""), ("_dpp", ""), ("_dual", ""), ("_nc_", "_")] {
            name = name.replace(from, to);
        }
        let (mut operands, mut modifiers, mut expects_operand) = (Vec::new(), Vec::new(), true);
        for word in words {
            if expects_operand {
                expects_operand = word.ends_with(',');
                operands.push(operand(word.trim_end_matches(',')));
            } else {
                let (name, value) = word.split_once(':').unwrap_or((word, ""));
                modifiers.push(Modifier { name, value, is_used: Cell::new(CACHE_HINTS.contains(&name)) });
            }
        }
        Self { name, operands, modifiers, immediate: word as u16, generation }
    }

    /// What follows the modifier's colon.
    pub(crate) fn modifier(&self, name: &str) -> Option<&'t str> {
        let modifier = self.modifiers.iter().find(|modifier| modifier.name == name)?;
        modifier.is_used.set(true);
        Some(modifier.value)
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.modifier(name).is_some()
    }

    pub(crate) fn number(&self, name: &str) -> Option<i64> {
        integer(self.modifier(name)?)
    }

    /// The numbers of a modifier such as `quad_perm:[1,0,3,2]`.
    pub(crate) fn list(&self, name: &str) -> Option<Vec<usize>> {
        self.modifier(name)?.trim_matches(['[', ']']).split(',').map(|item| item.parse().ok()).collect()
    }

    /// A list of bits for the sources, such as `neg_lo:[0,1]`.
    pub(crate) fn flags(&self, name: &str, default: bool) -> [bool; 4] {
        let list = self.list(name).unwrap_or_default();
        std::array::from_fn(|index| list.get(index).map_or(default, |&bit| bit == 1))
    }

    /// Whether each modifier has been asked about. One that has not would be silently ignored.
    pub(crate) fn is_understood(&self) -> bool {
        self.modifiers.iter().all(|modifier| modifier.is_used.get())
    }

    pub(crate) fn ignore_modifiers(&self) {
        self.modifiers.iter().for_each(|modifier| modifier.is_used.set(true));
    }

    pub(crate) fn operand(&self, index: usize) -> Option<Operand> {
        self.operands.get(index).copied()
    }

    pub(crate) fn vector(&self, index: usize) -> Option<usize> {
        if let Place::Vector(register) = self.operand(index)?.place { Some(register) } else { None }
    }

    pub(crate) fn scalar(&self, index: usize) -> Option<usize> {
        if let Place::Scalar(register) = self.operand(index)?.place { Some(register) } else { None }
    }
}

/// Splits at spaces outside brackets.
fn words(text: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    let is_gap = move |letter: char| {
        depth += i32::from(matches!(letter, '(' | '[')) - i32::from(matches!(letter, ')' | ']'));
        depth == 0 && letter.is_whitespace()
    };
    text.split(is_gap).filter(|word| !word.is_empty())
}

fn integer(text: &str) -> Option<i64> {
    let (sign, digits) = text.strip_prefix('-').map_or((1, text), |digits| (-1, digits));
    let size = digits.strip_prefix("0x").map_or_else(|| digits.parse(), |digits| u64::from_str_radix(digits, 16));
    Some((size.ok()? as i64).wrapping_mul(sign))
}

fn operand(mut text: &str) -> Operand {
    let is_negative_number = text.strip_prefix('-').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    let mut unwrap = |before: &str, after: &str| {
        let inner = text.strip_prefix(before).and_then(|rest| rest.strip_suffix(after));
        text = inner.unwrap_or(text);
        inner.is_some()
    };
    let sign_extended = unwrap("sext(", ")");
    let negated = unwrap("neg(", ")") || !is_negative_number && unwrap("-", "");
    let absolute = unwrap("|", "|");
    unwrap("lit(", ")");
    unwrap("", ".l");
    let is_high_half = unwrap("", ".h");
    let (place, registers) = place(text).unwrap_or((Place::Other, 0));
    Operand { place, registers, negated, absolute, sign_extended, is_high_half }
}

fn place(text: &str) -> Option<(Place, usize)> {
    let (whole, part) = text.rsplit_once('_').unwrap_or((text, ""));
    let named = |name| [("vcc", VCC), ("exec", EXEC), ("flat_scratch", FLAT_SCRATCH)].into_iter().find(|n| n.0 == name);
    Some(match (text, named(text), named(whole), part) {
        (_, Some((_, register)), ..) => (Place::Scalar(register), 2),
        (_, _, Some((_, register)), "lo" | "hi") => (Place::Scalar(register + usize::from(part == "hi")), 1),
        ("m0", ..) => (Place::Scalar(M0), 1),
        ("null", ..) => (Place::Scalar(DISCARD), 1),
        ("src_scc", ..) => (Place::Scc, 1),
        ("src_shared_base", ..) => (Place::Address(SHARED_BASE), 2),
        ("src_private_base", ..) => (Place::Address(PRIVATE_BASE), 2),
        // The text of 1 / 2π is too short for an f64.
        _ if text.starts_with("0.159154") => (Place::Real(f64::from_bits(0x3fc4_5f30_6dc9_c882)), 1),
        _ if text.contains('.') => (Place::Real(text.parse().ok()?), 1),
        _ => return integer(text).map(|value| (Place::Integer(value), 1)).or_else(|| registers(text)),
    })
}

/// As in `v3` or `s[4:7]`.
fn registers(text: &str) -> Option<(Place, usize)> {
    let (file, numbers) = text.split_at(text.find(|letter: char| !letter.is_ascii_lowercase())?);
    let numbers = numbers.trim_matches(['[', ']']);
    let (first, last) = numbers.split_once(':').unwrap_or((numbers, numbers));
    let (first, last) = (usize::from(first.parse::<u8>().ok()?), usize::from(last.parse::<u8>().ok()?));
    let place = match file {
        "v" => Place::Vector(first),
        "a" => Place::Vector(ACCUMULATORS + first),
        "s" if last < VCC => Place::Scalar(first),
        "ttmp" if last < 16 => Place::Scalar(TTMP + first),
        _ => return None,
    };
    Some((place, last.checked_sub(first).filter(|&more| more < WIDEST_OPERAND)? + 1))
}
