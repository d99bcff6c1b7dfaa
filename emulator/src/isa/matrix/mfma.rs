//! Where CDNA's matrix instructions keep their elements.

use super::element::Element;
use super::{Matrix, Prepare, Product, Shape, Slot, spread};
use crate::architecture::Generation;
use crate::syntax::{Place, Syntax};

/// The shape, and the types of the sums and of `A` and `B`, from a name such as `f32_32x32x4_2b_f16`.
fn parse(name: &str, syntax: &Syntax<'_>) -> Option<(Shape, Element, [Element; 2])> {
    let name = name.replace("xf32", "_xf32").replace("__", "_");
    let (sum, rest) = name.split_once('_')?;
    let (sum, (mut shape, inputs)) = (Element::named(sum, syntax.generation)?, Shape::parse(rest)?);
    // Not every generation's names give the number of blocks, but the result's size does.
    shape.blocks = 64 * 32 * syntax.operand(0)?.registers / sum.bits() / (shape.m * shape.n);
    let inputs = inputs.split_once("b_").map_or(inputs, |(_, after)| after).trim_end_matches("_1k");
    Some((shape, sum, Element::pair(inputs, syntax.generation)?))
}

/// Lanes go across the rows of `A` or the columns of `B`, then across the blocks, and then along `depth`.
fn input_slot(shape: Shape, depth: usize, block: usize, row: usize, k: usize) -> Slot {
    let per_lane = depth * shape.m * shape.blocks / 64;
    Slot { lane: row + shape.m * (block + shape.blocks * (k / per_lane)), item: k % per_lane }
}

/// Lanes go across the columns, and each holds runs of four rows, or of one for f64.
fn sum_slots(shape: Shape, sum: Element) -> Vec<Slot> {
    let Shape { m, n, .. } = shape;
    shape.slots(m, n, |block, row, column| match (sum, m) {
        (Element::Double, 4) => Slot { lane: 16 * row + 4 * block + column, item: 0 },
        (Element::Double, _) => Slot { lane: 16 * (row % 4) + column, item: row / 4 },
        _ => {
            let (run, runs_across) = ((block * m + row) / 4, 64 / n);
            Slot { lane: column + n * (run % runs_across), item: 4 * (run / runs_across) + row % 4 }
        }
    })
}

/// The lane that gives its part of `B` to `lane`, under the `blgp` modifier.
fn lane_of_b(pattern: usize, lane: usize) -> usize {
    match pattern {
        0 => lane,
        1 => lane % 32,
        2 => lane % 32 + 32,
        3 => (lane + 16) % 64,
        _ => lane % 16 + 16 * (pattern - 4),
    }
}

pub(super) fn dense(name: &str, syntax: &Syntax<'_>) -> Option<Product> {
    let (shape, sum, [a, b]) = parse(name, syntax)?;
    let [group, chosen, pattern] = ["cbsz", "abid", "blgp"].map(|name| syntax.number(name).unwrap_or(0) as usize);
    // Each group of blocks takes `A` from the chosen one of them.
    let block_of_a = |block: usize| if group == 0 { block } else { (block >> group << group) + chosen };
    let a_slots = shape.slots(shape.m, shape.k, |block, row, k| input_slot(shape, shape.k, block_of_a(block), row, k));
    let b_slots = shape.slots(shape.n, shape.k, |block, column, k| {
        let slot = input_slot(shape, shape.k, block, column, k);
        Slot { lane: lane_of_b(pattern, slot.lane), ..slot }
    });
    let negated = syntax.flags("neg", false);
    let input = |index: usize, element, slots| {
        Some(Matrix { is_negated: negated[index], ..Matrix::new(syntax.operand(1 + index)?, element, slots)? })
    };
    Some(Product {
        shape,
        a: input(0, a, a_slots)?,
        b: input(1, b, b_slots)?,
        c: input(2, sum, sum_slots(shape, sum))?,
        d: Matrix::new(syntax.operand(0)?, sum, sum_slots(shape, sum))?,
        prepare: None,
    })
}

pub(super) fn sparse(name: &str, syntax: &Syntax<'_>) -> Option<Product> {
    let (shape, sum, [a, b]) = parse(name, syntax)?;
    if syntax.generation != Generation::Cdna3 && syntax.operand(1)?.registers != 2 {
        return None;
    }
    let a_slots = shape.slots(shape.m, shape.k / 2, |block, row, k| input_slot(shape, shape.k / 2, block, row, k));
    let b_slots = shape.slots(shape.n, shape.k, |block, column, k| input_slot(shape, shape.k, block, column, k));
    // The register has room for several sets of places.
    let [ignores_choice, chosen] = ["cbsz", "abid"].map(|name| syntax.number(name).unwrap_or(0) as usize);
    let first_bit = if ignores_choice == 0 { chosen * 128 / a.bits() % 32 } else { 0 };
    let sums = || Matrix::new(syntax.operand(0)?, sum, sum_slots(shape, sum));
    Some(Product {
        shape,
        a: Matrix::new(syntax.operand(1)?, a, a_slots.clone())?,
        b: Matrix::new(syntax.operand(2)?, b, b_slots)?,
        c: sums()?,
        d: sums()?,
        prepare: Some(spread(syntax.vector(3)?, first_bit, a_slots)),
    })
}

/// gfx950's products of floats of 8, 6 or 4 bits, whose types the modifiers choose. With scales, each 32 elements
/// along `k` are multiplied by a power of two.
pub(super) fn narrow(name: &str, syntax: &Syntax<'_>) -> Option<Product> {
    let (shape, sum) = (Shape::parse(name.split_once("f32_")?.1)?.0, Element::Single);
    let input = |operand, modifier| {
        let format = ["fp8", "bf8", "fp6", "bf6", "fp4"].get(syntax.number(modifier).unwrap_or(0) as usize)?;
        let element = Element::named(format, syntax.generation)?;
        // Bytes come as two halves of `k`, each spread over all the lanes.
        let depth = if element.bits() == 8 { shape.k / 2 } else { shape.k };
        let slots = shape.slots(shape.m, shape.k, |_, row, k| {
            let slot = input_slot(shape, depth, 0, row, k % depth);
            Slot { item: slot.item + 16 * (k / depth), ..slot }
        });
        Matrix::new(syntax.operand(operand)?, element, slots)
    };
    Some(Product {
        shape,
        a: input(1, "cbsz")?,
        b: input(2, "blgp")?,
        c: Matrix::new(syntax.operand(3)?, sum, sum_slots(shape, sum))?,
        d: Matrix::new(syntax.operand(0)?, sum, sum_slots(shape, sum))?,
        prepare: if name.starts_with("scale") { Some(scale(shape, syntax)?) } else { None },
    })
}

fn scale(shape: Shape, syntax: &Syntax<'_>) -> Option<Prepare> {
    let (odd, high) = (syntax.flags("op_sel", false), syntax.flags("op_sel_hi", false));
    let exponents = |side: usize| {
        let item = usize::from(odd[side]) + 2 * usize::from(high[side]);
        let slots = shape.slots(shape.m, shape.k / 32, |_, row, group| Slot { lane: row + shape.m * group, item });
        let mut operand = syntax.operand(4 + side)?;
        if let Place::Integer(bytes) = &mut operand.place {
            *bytes >>= 8 * item;
        }
        Matrix::new(operand, Element::Integer { bits: 8, is_signed: false, saturates: false }, slots)
    };
    let sides = [exponents(0)?, exponents(1)?];
    Some(Box::new(move |wave, a, b| {
        for (values, exponents) in [a, b].into_iter().zip(&sides) {
            for (group, exponent) in values.chunks_mut(32).zip(exponents.read(wave)) {
                let factor = if exponent == 255.0 { f64::NAN } else { (exponent - 127.0).exp2() };
                group.iter_mut().for_each(|value| *value *= factor);
            }
        }
    }))
}
