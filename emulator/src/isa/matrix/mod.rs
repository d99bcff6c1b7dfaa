//! The matrix cores: MFMA on CDNA and WMMA on RDNA. Sums are taken in f64 and rounded once.

mod element;
mod mfma;
mod wmma;

use self::element::Element;
use super::Action;
use super::source::Uniform;
use crate::syntax::{Operand, Place, Syntax};
use crate::wave::Wave;

/// Where an element is: its lane, and its place among that lane's elements.
#[derive(Clone, Copy)]
struct Slot {
    lane: usize,
    item: usize,
}

/// Independent products of `m × k` by `k × n`.
#[derive(Clone, Copy)]
struct Shape {
    blocks: usize,
    m: usize,
    n: usize,
    k: usize,
}

impl Shape {
    /// `text` starts as `32x32x8` does. Also gives the rest of it.
    fn parse(text: &str) -> Option<(Self, &str)> {
        let (dims, rest) = text.split_at(text.find(|letter: char| !letter.is_ascii_digit() && letter != 'x')?);
        let dims: Vec<usize> = dims.split('x').map(|dim| dim.parse().ok()).collect::<Option<_>>()?;
        let [m, n, k] = dims[..] else { return None };
        Some((Self { blocks: 1, m, n, k }, rest.trim_start_matches('_')))
    }

    /// Calls `slot` with each block, and each row and column of a matrix of this size.
    fn slots(self, rows: usize, columns: usize, slot: impl Fn(usize, usize, usize) -> Slot) -> Vec<Slot> {
        let indices = 0..self.blocks * rows * columns;
        indices.map(|index| slot(index / columns / rows, index / columns % rows, index % columns)).collect()
    }
}

/// An operand. `A` is listed by rows and `B` by columns, so that both run along `k`.
struct Matrix {
    origin: Result<usize, Uniform>,
    element: Element,
    slots: Vec<Slot>,
    is_negated: bool,
}

impl Matrix {
    fn new(operand: Operand, element: Element, slots: Vec<Slot>) -> Option<Self> {
        let fits = |slot: &Slot| slot.lane < 64 && (slot.item + 1) * element.bits() <= 32 * operand.registers;
        let origin = match operand.place {
            Place::Vector(register) if slots.iter().all(fits) => Ok(register),
            _ => Err(Uniform::new(operand, element.constant_type())?),
        };
        Some(Self { origin, element, slots, is_negated: false })
    }

    fn read(&self, wave: &Wave) -> Vec<f64> {
        let sign = if self.is_negated { -1.0 } else { 1.0 };
        let register = match self.origin {
            Ok(register) => register,
            Err(constant) => return vec![sign * self.element.decode(constant.read(wave)); self.slots.len()],
        };
        let element = |slot: &Slot| {
            let bit = slot.item * self.element.bits();
            sign * self.element.decode(wave.lane_pair(register + bit / 32, slot.lane) >> (bit % 32))
        };
        self.slots.iter().map(element).collect()
    }

    fn write(&self, wave: &mut Wave, values: &[f64]) {
        let (Ok(register), bits) = (self.origin, self.element.bits()) else { return };
        for (slot, &value) in self.slots.iter().zip(values) {
            let (first, shift, code) =
                (register + slot.item * bits / 32, slot.item * bits % 32, self.element.encode(value));
            let word = &mut wave.vector[first][slot.lane];
            *word = *word & !(u32::MAX >> (32 - bits.min(32)) << shift) | (code as u32) << shift;
            if bits == 64 {
                wave.vector[first + 1][slot.lane] = (code >> 32) as u32;
            }
        }
    }
}

/// Changes `A` and `B` as they are read: to spread a sparse one, or to scale them.
type Prepare = Box<dyn Fn(&Wave, &mut Vec<f64>, &mut Vec<f64>) + Send + Sync>;

/// For a sparse `A`, which holds two of each four elements. The register `places` has two bits for the place of each.
fn spread(places: usize, first_bit: usize, slots: Vec<Slot>) -> Prepare {
    Box::new(move |wave, a, _| {
        let mut dense = vec![0.0; 2 * a.len()];
        for (index, (slot, value)) in slots.iter().zip(&*a).enumerate() {
            let place = wave.vector[places][slot.lane] >> ((first_bit + 2 * slot.item) % 32) & 3;
            dense[index / 2 * 4 + place as usize] += value;
        }
        *a = dense;
    })
}

/// `D = A × B + C`.
struct Product {
    shape: Shape,
    a: Matrix,
    b: Matrix,
    c: Matrix,
    d: Matrix,
    prepare: Option<Prepare>,
}

impl Product {
    fn run(&self, wave: &mut Wave) {
        let Shape { m, n, k, .. } = self.shape;
        let (mut a, mut b, mut sums) = (self.a.read(wave), self.b.read(wave), self.c.read(wave));
        if let Some(prepare) = &self.prepare {
            prepare(wave, &mut a, &mut b);
        }
        for (index, (row, sums)) in a.chunks_exact(k).zip(sums.chunks_exact_mut(n)).enumerate() {
            for (column, sum) in b[index / m * n * k..].chunks_exact(k).zip(sums) {
                *sum = row.iter().zip(column).fold(*sum, |sum, (x, y)| sum + x * y);
            }
        }
        self.d.write(wave, &sums);
    }
}

/// These ignore which lanes are active.
pub(super) fn bind(name: &str, syntax: &Syntax<'_>) -> Option<Action> {
    let product = match name.split_once('_')? {
        ("mfma", name) if name.ends_with("f8f6f4") => mfma::narrow(name, syntax)?,
        ("mfma", name) => mfma::dense(name, syntax)?,
        ("smfmac", name) => mfma::sparse(name, syntax)?,
        ("wmma", name) => wmma::bind(name, false, syntax)?,
        ("swmmac", name) => wmma::bind(name, true, syntax)?,
        _ => return None,
    };
    super::simply(move |wave| product.run(wave))
}
