//! The dot products of two words, added to a third.

use half::{bf16, f16};

use super::integers::{SIGNED, UNSIGNED, exact};
use super::{Real, Rule, ternary};
use crate::isa::formats::Small;
use crate::isa::source::Field;
use crate::syntax::Syntax;

/// `name` is as in `dot4_i32_i8`, or `dot4c_i32_i8`, whose third source is its destination.
pub(super) fn find(name: &str, syntax: &Syntax<'_>) -> Option<Rule> {
    match name.split_once('_')?.1 {
        "f32_f16" => reals::<f16, f32>(syntax),
        "f32_bf16" => reals::<bf16, f32>(syntax),
        "f16_f16" => reals::<f16, f16>(syntax),
        "bf16_bf16" => reals::<bf16, bf16>(syntax),
        "i32_i16" => integers(16, [true; 2], syntax),
        "i32_i8" => integers(8, [true; 2], syntax),
        "i32_i4" => integers(4, [true; 2], syntax),
        "u32_u16" => unsigned(16, syntax),
        "u32_u8" => unsigned(8, syntax),
        "u32_u4" => unsigned(4, syntax),
        // The modifier that elsewhere negates says here which sources are signed.
        kinds @ ("i32_iu8" | "i32_iu4") => {
            let [a, b, ..] = syntax.flags("neg_lo", false);
            integers(if kinds == "i32_iu8" { 8 } else { 4 }, [a, b], syntax)
        }
        kinds => {
            let (a, b) = kinds.strip_prefix("f32_")?.split_once('_')?;
            small(Small::named(a, syntax.generation)?, Small::named(b, syntax.generation)?)
        }
    }
}

fn reals<T: Real, Sum: Real>(syntax: &Syntax<'_>) -> Option<Rule> {
    let sign = |is_negated: bool| if is_negated { -1.0 } else { 1.0 };
    let (low, high) = (syntax.flags("neg_lo", false), syntax.flags("neg_hi", false));
    let signs = [sign(low[0] != low[1]), sign(high[0] != high[1]), sign(low[2])];
    let is_packed = Sum::TYPE != T::TYPE;
    let halves = [("op_sel", false), ("op_sel_hi", true)].map(|(modifier, usual)| {
        let [a, b, ..] = if is_packed { syntax.flags(modifier, usual) } else { [usual; 4] };
        [usize::from(a), usize::from(b)]
    });
    let mut rule = ternary(move |a: [T; 2], b: [T; 2], c: Sum| {
        let product = |half: usize| signs[half] * a[halves[half][0]].wide() * b[halves[half][1]].wide();
        Sum::rounded(product(0) + product(1) + signs[2] * c.wide())
    })?;
    // A constant is one element, in the low half.
    rule.sources[..2].fill(T::TYPE);
    Some(rule)
}

fn sum_of_products(a: u32, b: u32, bits: u32, [a_is_signed, b_is_signed]: [bool; 2]) -> i64 {
    let element = |word, shift, is_signed| i64::from(Field { shift, bits }.extract(word, is_signed) as i32);
    (0..32 / bits).map(|index| element(a, index * bits, a_is_signed) * element(b, index * bits, b_is_signed)).sum()
}

fn integers(bits: u32, signs: [bool; 2], syntax: &Syntax<'_>) -> Option<Rule> {
    exact(3, SIGNED, syntax, move |a, b, c: i32| sum_of_products(a, b, bits, signs) + i64::from(c))
}

fn unsigned(bits: u32, syntax: &Syntax<'_>) -> Option<Rule> {
    exact(3, UNSIGNED, syntax, move |a, b, c: u32| sum_of_products(a, b, bits, [false; 2]) + i64::from(c))
}

fn small(first: Small, second: Small) -> Option<Rule> {
    ternary(move |a: u32, b: u32, c: f32| {
        let products = [0, 8, 16, 24].map(|shift| (first.decode(a >> shift) * second.decode(b >> shift)).wide());
        f32::rounded(products.iter().sum::<f64>() + c.wide())
    })
}
