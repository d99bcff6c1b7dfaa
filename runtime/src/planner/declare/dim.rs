//! Sizes that may be symbols.
//!
//! A symbol comes with the value that it has now, so a rule runs as plain code does. Meanwhile each operation on it is
//! written down as a step, and so is the outcome of each comparison. A tracer repeats the steps on its own symbols, and
//! keeps the result for as long as those outcomes hold.

use std::cell::RefCell;
use std::cmp::Ordering;
use std::fmt;
use std::ops::{Add, Div, Mul, Rem, Sub};

use oparg_tensor::{Error, Result};
use serde_json::{Value, json};

/// The value after an overflow or a division by zero. It stays through all arithmetic, and no output can have it.
const UNDEFINED: i64 = i64::MIN;

/// Taken for a size that depends on data. It only decides comparisons, which the tracer then checks at run time.
const SUPPOSED: i64 = 1 << 16;

/// A size in an op's shape rule: a number while a call is planned, and perhaps a symbol under `torch.compile`.
///
/// It has an integer's arithmetic and comparisons, with `/` rounding down. A rule that branches on a comparison is
/// right too, but a traced program is compiled again when the outcome changes: prefer [`Dim::max`] and [`Dim::min`].
#[derive(Clone, Copy)]
pub struct Dim {
    value: i64,
    source: Source,
}

/// Where a size comes from, in one word, since every planning run copies many. The low 32 bits say which symbol or step.
#[derive(Clone, Copy, PartialEq)]
struct Source(u64);

impl Source {
    const NUMBER: Self = Self(0);
    const SYMBOL: u64 = 1 << 32;
    const STEP: u64 = 1 << 33;
    /// It depends on data, so that its value is only supposed.
    const UNKNOWN: u64 = 1 << 34;

    fn new(kind: u64, index: u32, is_known: bool) -> Self {
        Self(kind | u64::from(index) | if is_known { 0 } else { Self::UNKNOWN })
    }
}

thread_local! {
    static STEPS: RefCell<Vec<Value>> = const { RefCell::new(Vec::new()) };
}

/// Runs `rule`, and returns the steps that it took on symbols.
pub(super) fn record_steps<R>(rule: impl FnOnce() -> R) -> (R, Vec<Value>) {
    STEPS.take();
    (rule(), STEPS.take())
}

#[cold]
fn add_step(operator: &str, left: Dim, right: Dim) -> Source {
    STEPS.with_borrow_mut(|steps| {
        steps.push(json!([operator, left.to_json(), right.to_json()]));
        Source::new(Source::STEP, steps.len() as u32 - 1, left.is_known() && right.is_known())
    })
}

impl Dim {
    /// The larger of the two.
    #[must_use]
    pub fn max(self, other: impl Into<Dim>) -> Self {
        self.combine("max", other.into(), |left, right| Some(left.max(right)))
    }

    /// The smaller of the two.
    #[must_use]
    pub fn min(self, other: impl Into<Dim>) -> Self {
        self.combine("min", other.into(), |left, right| Some(left.min(right)))
    }

    /// The quotient, rounded up. `divisor` is positive.
    #[must_use]
    pub fn div_ceil(self, divisor: impl Into<Dim>) -> Self {
        (self - 1) / divisor + 1
    }

    /// What the two broadcast to, if they are equal or one of them is 1. As in PyTorch, a size that depends on data is
    /// taken to equal the other, which is checked when the program runs.
    #[inline]
    pub fn broadcast(self, other: Dim) -> Option<Self> {
        if self.is_known() && self == 1 {
            return Some(other);
        }
        if other.is_known() && other == 1 {
            return Some(self);
        }
        self.can_equal(other).then_some(if self.is_known() { self } else { other })
    }

    /// The plain number. A traced program is then compiled again for each value, and a size that depends on data is
    /// an error.
    pub fn value(self) -> Result<i64> {
        if !self.is_known() {
            return Err(Error::invalid("its shape rule needs the value of a size that depends on data"));
        }
        self.assume("==", self.value.into());
        Ok(self.value)
    }

    #[inline]
    fn is_known(self) -> bool {
        self.source.0 & Source::UNKNOWN == 0
    }

    /// Whether they are equal, where the call fails if they are not.
    #[inline]
    pub(super) fn can_equal(self, other: Dim) -> bool {
        if self.is_known() && other.is_known() {
            return self == other;
        }
        self.assume("==", other);
        true
    }

    /// Its value as a size, or `None` if it cannot be one. It assumes nothing of a symbol, and is 1 for what is unknown.
    #[inline]
    pub(super) fn size(self) -> Option<usize> {
        usize::try_from(if self.is_known() { self.value } else { 1 }).ok()
    }

    #[inline]
    fn combine(self, operator: &str, other: Dim, compute: impl FnOnce(i64, i64) -> Option<i64>) -> Self {
        let is_defined = self.value != UNDEFINED && other.value != UNDEFINED;
        let value = is_defined.then(|| compute(self.value, other.value)).flatten().unwrap_or(UNDEFINED);
        let source = match (self.source, other.source) {
            (Source::NUMBER, Source::NUMBER) => Source::NUMBER,
            _ => add_step(operator, self, other),
        };
        Self { value, source }
    }

    #[inline]
    fn assume(self, relation: &str, other: Dim) {
        // Two numbers, or a symbol and itself, always compare as they do now.
        if self.source != other.source {
            add_step(relation, self, other);
        }
    }

    /// Returns `holds`, and writes down the relation that says so.
    #[inline]
    fn compare(self, holds: bool, [if_true, if_false]: [&str; 2], other: Dim) -> bool {
        self.assume(if holds { if_true } else { if_false }, other);
        holds
    }

    /// From a number, or from `{"symbol": number, "value": number or null}`.
    pub(super) fn from_json(json: &Value) -> Option<Self> {
        if let Some(number) = json.as_i64() {
            return Some(number.into());
        }
        let (index, value) = (json["symbol"].as_u64()?.try_into().ok()?, json["value"].as_i64());
        Some(Self { value: value.unwrap_or(SUPPOSED), source: Source::new(Source::SYMBOL, index, value.is_some()) })
    }

    pub(super) fn to_json(self) -> Value {
        match self.source {
            Source::NUMBER => self.value.into(),
            Source(bits) if bits & Source::SYMBOL != 0 => json!({ "symbol": bits as u32 }),
            Source(bits) => json!({ "step": bits as u32 }),
        }
    }
}

/// As Python's `//`, since that is what repeats the steps.
fn floor_div(left: i64, right: i64) -> Option<i64> {
    let is_rounded_up = left.checked_rem(right)? != 0 && (left < 0) != (right < 0);
    Some(left / right - i64::from(is_rounded_up))
}

fn floor_rem(left: i64, right: i64) -> Option<i64> {
    left.checked_sub(floor_div(left, right)?.checked_mul(right)?)
}

macro_rules! arithmetic {
    ($($trait:ident $method:ident $operator:literal $compute:expr;)*) => {$(
        impl<T: Into<Dim>> $trait<T> for Dim {
            type Output = Dim;

            #[inline]
            fn $method(self, other: T) -> Dim {
                self.combine($operator, other.into(), $compute)
            }
        }

        impl $trait<Dim> for usize {
            type Output = Dim;

            #[inline]
            fn $method(self, other: Dim) -> Dim {
                Dim::from(self).$method(other)
            }
        }
    )*};
}

arithmetic! {
    Add add "+" i64::checked_add;
    Sub sub "-" i64::checked_sub;
    Mul mul "*" i64::checked_mul;
    Div div "//" floor_div;
    Rem rem "%" floor_rem;
}

impl From<i64> for Dim {
    #[inline]
    fn from(value: i64) -> Self {
        Self { value, source: Source::NUMBER }
    }
}

impl From<i32> for Dim {
    #[inline]
    fn from(value: i32) -> Self {
        i64::from(value).into()
    }
}

/// No tensor has a dim near `i64::MAX`, so that stands for anything larger.
impl From<usize> for Dim {
    #[inline]
    fn from(value: usize) -> Self {
        i64::try_from(value).unwrap_or(i64::MAX).into()
    }
}

impl<T: Into<Dim> + Copy> PartialEq<T> for Dim {
    #[inline]
    fn eq(&self, &other: &T) -> bool {
        self.compare(self.value == other.into().value, ["==", "!="], other.into())
    }
}

impl<T: Into<Dim> + Copy> PartialOrd<T> for Dim {
    fn partial_cmp(&self, other: &T) -> Option<Ordering> {
        Some(match self {
            _ if self < other => Ordering::Less,
            _ if self > other => Ordering::Greater,
            _ => Ordering::Equal,
        })
    }

    // Each of these assumes less than `partial_cmp` would.
    fn lt(&self, &other: &T) -> bool {
        self.compare(self.value < other.into().value, ["<", ">="], other.into())
    }

    fn le(&self, &other: &T) -> bool {
        self.compare(self.value <= other.into().value, ["<=", ">"], other.into())
    }

    fn gt(&self, other: &T) -> bool {
        !self.le(other)
    }

    fn ge(&self, other: &T) -> bool {
        !self.lt(other)
    }
}

/// Its present value, or `?` if that depends on data.
impl fmt::Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.value {
            _ if !self.is_known() => f.pad("?"),
            UNDEFINED => f.pad("undefined"),
            value => fmt::Display::fmt(&value, f),
        }
    }
}

impl fmt::Debug for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
