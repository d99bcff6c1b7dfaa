//! What arithmetic instructions compute in one lane, apart from where their operands come from.

mod bits;
mod conversions;
mod dot;
mod integers;
mod reals;
mod value;

pub(super) use self::bits::{leading_sign_bits, leading_zeros, trailing_zeros};
use self::value::Outcome;
pub(super) use self::value::{Real, Type, Value};
use crate::syntax::Syntax;
use crate::wave::Row;

/// The low and high words of a source.
pub(super) type Input<'a> = [&'a Row; 2];

pub(super) struct Results {
    /// The low and high words.
    pub words: [Row; 2],
    /// All ones where a comparison holds or a sum carries.
    pub flags: Row,
}

/// Computes the first so many lanes.
type Compute = Box<dyn Fn(&[Input<'_>; 3], &mut Results, usize) + Send + Sync>;

pub(super) struct Rule {
    /// `None` for a comparison.
    pub result: Option<Type>,
    pub has_flag: bool,
    pub sources: Vec<Type>,
    pub compute: Compute,
}

/// `name` has no prefix, as in `add_f32`.
pub(super) fn find(name: &str, syntax: &Syntax<'_>) -> Option<Rule> {
    let name = name.replace("_num_", "_");
    if let Some(conversion) = name.strip_prefix("cvt_") {
        return conversions::find(conversion, syntax);
    }
    if name.starts_with("dot") {
        return dot::find(&name, syntax);
    }
    bits::find(&name, syntax).or_else(|| reals::find(&name)).or_else(|| integers::find(&name, syntax))
}

/// `sources` has the types of those of `A`, `B` and `C` that are operands.
#[inline]
fn rule<A: Value, B: Value, C: Value, R: Outcome>(
    sources: &[Type],
    compute: impl Fn(A, B, C) -> R + Send + Sync + 'static,
) -> Option<Rule> {
    let compute =
        move |inputs: &[Input<'_>; 3], results: &mut Results, count| each_lane(inputs, results, count, &compute);
    Some(Rule { result: R::RESULT, has_flag: R::HAS_FLAG, sources: sources.into(), compute: Box::new(compute) })
}

#[inline(always)]
fn each_lane<A: Value, B: Value, C: Value, R: Outcome>(
    [a, b, c]: &[Input<'_>; 3],
    results: &mut Results,
    count: usize,
    compute: impl Fn(A, B, C) -> R,
) {
    for lane in 0..count.min(64) {
        compute(A::load(a, lane), B::load(b, lane), C::load(c, lane)).store(results, lane);
    }
}

fn unary<A: Value, R: Outcome>(compute: impl Fn(A) -> R + Send + Sync + 'static) -> Option<Rule> {
    rule(&[A::TYPE], move |a, _: u32, _: u32| compute(a))
}

fn binary<A: Value, B: Value, R: Outcome>(compute: impl Fn(A, B) -> R + Send + Sync + 'static) -> Option<Rule> {
    rule(&[A::TYPE, B::TYPE], move |a, b, _: u32| compute(a, b))
}

fn ternary<A: Value, B: Value, C: Value, R: Outcome>(
    compute: impl Fn(A, B, C) -> R + Send + Sync + 'static,
) -> Option<Rule> {
    rule(&[A::TYPE, B::TYPE, C::TYPE], compute)
}

/// `test` is as in `lt` or `nge`. `key` gives what is compared.
fn comparison<T: Value, K: PartialOrd>(test: &str, key: impl Fn(T) -> K + Send + Sync + 'static) -> Option<Rule> {
    const LESS: u8 = 1;
    const EQUAL: u8 = 2;
    const GREATER: u8 = 4;
    const UNORDERED: u8 = 8;
    let (is_inverted, test) = test.strip_prefix('n').map_or((false, test), |test| (true, test));
    let accepted = match test {
        "f" => 0,
        "lt" => LESS,
        "e" | "eq" => EQUAL,
        "le" => LESS | EQUAL,
        "gt" => GREATER,
        "lg" => LESS | GREATER,
        "ge" => GREATER | EQUAL,
        "o" => !UNORDERED,
        "u" => UNORDERED,
        "t" | "tru" => !0,
        _ => return None,
    };
    let [if_less, if_equal, if_greater, if_unordered] =
        [LESS, EQUAL, GREATER, UNORDERED].map(|order| (accepted & order != 0) != is_inverted);
    binary(move |a, b| {
        let (a, b) = (key(a), key(b));
        let (less, equal, greater) = (a < b, a == b, a > b);
        less & if_less | equal & if_equal | greater & if_greater | !(less | equal | greater) & if_unordered
    })
}

/// The instructions that combine a minimum and a maximum. `stem` is as in `min3`.
fn extremes<T: Value>(
    stem: &str,
    min: impl Fn(T, T) -> T + Send + Sync + 'static,
    max: impl Fn(T, T) -> T + Send + Sync + 'static,
) -> Option<Rule> {
    match stem {
        "min" => binary(min),
        "max" => binary(max),
        "min3" => ternary(move |a, b, c| min(min(a, b), c)),
        "max3" => ternary(move |a, b, c| max(max(a, b), c)),
        "minmax" => ternary(move |a, b, c| max(min(a, b), c)),
        "maxmin" => ternary(move |a, b, c| min(max(a, b), c)),
        "med3" => ternary(move |a, b, c| max(min(a, b), min(max(a, b), c))),
        _ => None,
    }
}
