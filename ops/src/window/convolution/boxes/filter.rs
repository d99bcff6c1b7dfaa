//! The filter's gradient.
//!
//! A *unit* is 64 input channels of one tap. An item of work is three units by some output channels. Each of its steps
//! adds the terms of a box of 64 places. The boxes are split among items, whose results are then added.

use bytemuck::{Pod, Zeroable};
use oparg_core::{ByValue, op_attr, op_input, op_output};
use oparg_runtime::{Kernel, Planner};
use oparg_tensor::{DataType, Result, TensorRef};

use super::filter_tiling::{Boxes, Tile, UNITS, row_tiles, tiles};
use super::operands::{Form, Inner, flattened};
use super::{Blocks, DEPTH, HEADERS, LINE, box_map, map};
use crate::support::divisor::Divisor;
use crate::window::convolution::correlation::Correlation;
use crate::window::convolution::packing::{LAST, Side, WIDTH, add_parts, batches, parts_of_all};
use crate::window::sliding::{channels, has_inner_channels};

static KERNEL: Kernel = Kernel::hip("sum_filter_boxes", include_str!("filter.hip")).headers(HEADERS).launch_early();

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Schedule {
    row_tiles: Divisor,
    column_tiles: Divisor,
    groups: Divisor,
    boxes: [Divisor; 4],
    places: [u32; 4],
    taps: [Divisor; 3],
    offsets: [i32; 3],
    strides: [i32; 3],
    dilations: [i32; 3],
    items: u32,
    span: u32,
    steps: u32,
    input_group_step: u32,
    output_group_step: u32,
    tap_rows: u32,
    shares_box: u32,
    has_strays: u32,
}

pub(in super::super) fn write_filter(plan: &mut Planner, whole: &Correlation) -> Result<()> {
    let (form, filter) = (Form::new(whole), whole.filter);
    let flat = flattened(whole.clone());
    let has_inner_places = form.pieces == 1 && has_inner_places(&flat);
    let copied = form.copied_halves(&whole.input, form.input_fold(whole).as_ref());
    let copied = if has_inner_places { 0 } else { copied + form.copied_halves(&whole.output, None) };
    let batches = batches(plan, whole, copied)?;
    let (writes, taps) = (filter.dims()[0] / form.groups, form.remaining_window(whole).taps());
    let product_of = |plan: &mut Planner, batch: &Correlation| {
        if has_inner_places {
            return Product::new(plan, flat.clone(), writes, &form, true);
        }
        let input = form.images(plan, batch.input, form.input_fold(batch).as_ref(), (Inner::Images, Side::Left))?;
        let output = form.images(plan, batch.output, None, (Inner::Images, Side::Right))?;
        let mut window = form.remaining_window(batch);
        window.0[0].outputs *= form.pieces as i64;
        let part = flattened(Correlation { input, output, window, groups: form.groups, ..*batch });
        Product::new(plan, part, writes, &form, false)
    };

    let is_alike = form.merged == 1 && !form.folds() && (has_inner_channels(&filter) || taps == 1);
    let own = filter.reshape(&[1, form.groups, writes, taps, channels(&filter)]).ok().filter(|_| is_alike);
    let parts = if let [only] = &batches[..] {
        let product = product_of(plan, only)?;
        match own.filter(|_| product.tile.splits == 1) {
            Some(own) => return product.launch(plan, own),
            None => product.parts(plan)?,
        }
    } else {
        parts_of_all(plan, &batches, |plan, batch| product_of(plan, batch)?.parts(plan))?
    };
    let parts = parts.reshape(&[parts.dims()[0], filter.dims()[0], taps, channels(&parts)])?;
    add_parts(plan, form.diagonal(parts, filter.dims())?, form.by_block(filter)?)
}

/// Whether a [`flattened`] correlation has each channel's places in vectors. They then need no copy.
fn has_inner_places(flat: &Correlation) -> bool {
    let suits = |view: TensorRef| {
        view.dims()[1..LAST - 1] == [1, 1]
            && view.transpose(LAST - 1, LAST).is_ok_and(|view| view.is_vectorizable(WIDTH))
    };
    flat.is_pointwise() && flat.groups == 1 && flat.reads() >= WIDTH && suits(flat.input) && suits(flat.output)
}

/// One launch, for operands in the kernel's [`Form`].
struct Product {
    part: Correlation,
    /// The output channels of a group, without any padding.
    writes: usize,
    is_exact: bool,
    has_inner_places: bool,
    boxes: Boxes,
    tile: Tile,
}

impl Product {
    fn new(plan: &mut Planner, part: Correlation, writes: usize, form: &Form, has_inner_places: bool) -> Result<Self> {
        let (multiprocessors, is_exact) = (plan.device().info().multiprocessors, form.pieces > 1);
        let boxes = if has_inner_places { Boxes::along_rows(&part) } else { Boxes::best(&part, multiprocessors) };
        let tile = plan.choose("tile", &tiles(&part, &boxes, is_exact, multiprocessors))?;
        Ok(Self { part, writes, is_exact, has_inner_places, boxes, tile })
    }

    /// Each split's sums, in f32.
    fn parts(&self, plan: &mut Planner) -> Result<TensorRef> {
        let dims = [self.tile.splits, self.part.groups, self.writes, self.part.window.taps(), self.part.reads()];
        let parts = plan.temporary(DataType::F32, &dims)?;
        self.launch(plan, parts).map(|()| parts)
    }

    fn launch(&self, plan: &mut Planner, parts: TensorRef) -> Result<()> {
        let (Correlation { input, output, .. }, columns) = (&self.part, self.tile.columns);
        let (input_map, output_map) = if self.has_inner_places {
            let turned =
                |view: &TensorRef, rows| view.permute(&[1, 2, 0, 4, 3]).map(|view| map(view, &[1, 1, 1, rows, DEPTH]));
            (turned(input, UNITS * DEPTH)?, turned(output, columns)?)
        } else {
            let strides = [1, 2, 3].map(|axis| self.part.window.0[axis].stride as usize);
            let input_map = box_map(*input, self.boxes.input_places(), strides, DEPTH)?;
            (input_map, box_map(*output, self.boxes.places, [1; 3], columns)?)
        };
        let blocks = Blocks { groups: UNITS, columns, is_exact: self.is_exact };
        let kernel = blocks.with_defines(KERNEL.instantiate((input.dtype(), parts.dtype())));
        let kernel = kernel.define("STAGES", blocks.room(plan) / ((UNITS * DEPTH + columns) * LINE));
        let kernel = kernel.define("HAS_INNER_PLACES", self.has_inner_places);
        let schedule = self.schedule();
        let arguments =
            (op_input!(input_map, output_map, *input, *output), op_output!(parts), op_attr!(ByValue(schedule)));
        // SAFETY: boxes fit in their tiles, which fit in shared memory. The copy engine checks what it reads, and the
        // kernel each place that it reads itself or writes.
        unsafe { plan.launch(kernel, blocks.grid(plan, schedule.items as usize), arguments) }
    }

    fn schedule(&self) -> Schedule {
        let Self { ref part, boxes, tile, .. } = *self;
        let (slides, column_tiles) = ([1, 2, 3].map(|axis| part.window.0[axis]), self.writes.div_ceil(tile.columns));
        let tap_rows = (boxes.loaded_rows() - DEPTH) / (UNITS - 1);
        let overhangs = (1..LAST).any(|axis| !part.output.dims()[axis].is_multiple_of(boxes.places[axis]));
        Schedule {
            row_tiles: Divisor::new(row_tiles(part)),
            column_tiles: Divisor::new(column_tiles),
            groups: Divisor::new(part.groups),
            boxes: boxes.counts.map(Divisor::new),
            places: boxes.places.map(|count| count as u32),
            taps: slides.map(|slide| Divisor::new(slide.taps as usize)),
            offsets: slides.map(|slide| slide.offset as i32),
            strides: slides.map(|slide| slide.stride as i32),
            dilations: slides.map(|slide| slide.dilation as i32),
            items: (row_tiles(part) * column_tiles * part.groups * tile.splits) as u32,
            span: boxes.steps().div_ceil(tile.splits) as u32,
            steps: boxes.steps() as u32,
            input_group_step: part.reads() as u32,
            output_group_step: part.writes() as u32,
            tap_rows: tap_rows as u32,
            shares_box: boxes.extra_rows.is_some().into(),
            has_strays: (overhangs && !part.is_pointwise()).into(),
        }
    }
}
