//! Where RDNA's matrix instructions keep their elements.

use super::element::Element;
use super::{Matrix, Product, Shape, Slot, spread};
use crate::architecture::Generation;
use crate::syntax::Syntax;

/// `name` is as in `f32_16x16x16_f16`.
pub(super) fn bind(name: &str, is_sparse: bool, syntax: &Syntax<'_>) -> Option<Product> {
    let (sum, rest) = name.split_once('_')?;
    let (mut sum, (shape, inputs)) = (Element::named(sum, syntax.generation)?, Shape::parse(rest)?);
    let mut inputs = Element::pair(inputs, syntax.generation)?;
    if let Element::Integer { saturates, .. } = &mut sum {
        *saturates = syntax.has("clamp");
    }
    // The modifier that elsewhere negates says here which inputs are signed.
    for (index, input) in inputs.iter_mut().enumerate() {
        if let Element::Integer { is_signed, .. } = input {
            *is_signed = syntax.flags("neg_lo", false)[index];
        }
    }
    let (shape, [a, b, sums]) = match syntax.generation {
        Generation::Rdna3 => replicated(shape, sum, syntax)?,
        _ => (shape, split(shape, is_sparse)),
    };
    let first_bit = 16 * syntax.number("index_key").unwrap_or(0) as usize;
    let prepare = if is_sparse { Some(spread(syntax.vector(3)?, first_bit, a.clone())) } else { None };
    Some(Product {
        shape,
        a: Matrix::new(syntax.operand(1)?, inputs[0], a)?,
        b: Matrix::new(syntax.operand(2)?, inputs[1], b)?,
        c: Matrix::new(syntax.operand(if is_sparse { 0 } else { 3 })?, sum, sums.clone())?,
        d: Matrix::new(syntax.operand(0)?, sum, sums)?,
        prepare,
    })
}

/// RDNA 3: each 16 lanes have a whole copy of `A` and `B`, and compute every second row, or every fourth in a wave of 64.
fn replicated(whole: Shape, sum: Element, syntax: &Syntax<'_>) -> Option<(Shape, [Vec<Slot>; 3])> {
    let rows = syntax.operand(0)?.registers;
    let shape = Shape { blocks: 16 / rows, m: rows, ..whole };
    let a = shape.slots(rows, 16, |copy, row, k| Slot { lane: 16 * copy + row * shape.blocks + copy, item: k });
    let b = shape.slots(16, 16, |copy, column, k| Slot { lane: 16 * copy + column, item: k });
    // A sum of 16 bits still takes a register, and `op_sel` says which half.
    let (per_register, half) = (32 / sum.bits(), usize::from(syntax.flags("op_sel", false)[2]));
    let sums =
        shape.slots(rows, 16, |copy, row, column| Slot { lane: 16 * copy + column, item: row * per_register + half });
    Some((shape, [a, b, sums]))
}

/// RDNA 4, in waves of 32: each 16 lanes have half of `k`, and half of the rows of the sums. Which half of `k` makes no
/// difference, since `A` and `B` agree on it.
fn split(shape: Shape, is_sparse: bool) -> [Vec<Slot>; 3] {
    let input =
        |half: usize| shape.slots(16, 2 * half, |_, row, k| Slot { lane: 16 * (k / half) + row, item: k % half });
    let sums = shape.slots(16, 16, |_, row, column| Slot { lane: 16 * (row / 8) + column, item: row % 8 });
    [input(shape.k / if is_sparse { 4 } else { 2 }), input(shape.k / 2), sums]
}
