//! The sizes of patches and tiles, and their places in shared memory.

use bytemuck::{Pod, Zeroable};
use oparg_core::ByValue;
use oparg_runtime::{Grid, Instance};
use oparg_tensor::TensorRef;

use super::Axis;
use crate::support::divisor::Divisor;

pub(super) const MAX_THREADS: usize = 256;
/// With no more weights than this, a thread makes do with 128 registers.
pub(super) const FEW_WEIGHTS: usize = 49;

/// What a kernel does. Its views are `[images, rows, columns, channels]`.
#[derive(Clone, Copy)]
pub(crate) struct Job {
    pub axes: [Axis; 2],
    pub is_planar: bool,
    pub input: TensorRef,
    pub output: TensorRef,
    /// Whether it sums over the output, rather than writes it.
    pub reads_output: bool,
    pub indices: Option<TensorRef>,
    /// The weights of a channel, which a thread keeps in registers. Pooling has none.
    pub weights: usize,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Sizes {
    /// A patch's rows and columns.
    pub patch: [usize; 2],
    /// A tile's patches, down and across.
    pub patches: [usize; 2],
    /// A tile's channels.
    pub channels: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct Tiling {
    pub(super) job: Job,
    pub(super) sizes: Sizes,
    pub(super) threads: usize,
    /// The tiles that a block takes in turn. Only sums over the output take several.
    pub(super) turns: usize,
}

impl Tiling {
    /// The most rows and columns of outputs in a tile. Only a planar one ends where the images do.
    fn outputs(&self) -> [usize; 2] {
        let Sizes { patch, patches, .. } = self.sizes;
        self.clipped([patch[0] * patches[0], patch[1] * patches[1]], self.job.output)
    }

    /// And of inputs.
    fn inputs(&self) -> [usize; 2] {
        let [rows, columns] = self.outputs();
        self.clipped([self.job.axes[0].inputs(rows), self.line(columns)], self.job.input)
    }

    /// The inputs that so many outputs of a row reach, in whole vectors.
    pub(super) fn line(&self, columns: usize) -> usize {
        let (across, width) = (self.job.axes[1], self.row_widths()[0]);
        (across.origin().rem_euclid(width as i64) as usize + across.inputs(columns)).next_multiple_of(width)
    }

    /// The vectors in which threads read and write their rows.
    pub(super) fn row_widths(&self) -> [usize; 2] {
        if self.job.is_planar { self.widths() } else { [1, 1] }
    }

    fn clipped(&self, sizes: [usize; 2], view: TensorRef) -> [usize; 2] {
        if self.job.is_planar { [0, 1].map(|axis| sizes[axis].min(view.dims()[axis + 1])) } else { sizes }
    }

    /// The vectors of the input and of the output, along their innermost dim.
    fn widths(&self) -> [usize; 2] {
        let Job { input, output, indices, is_planar, axes, .. } = self.job;
        let width = |view: TensorRef, advance: usize| {
            let is_whole = |&width: &usize| match is_planar {
                true => {
                    advance.is_multiple_of(width)
                        && view.transpose(2, 3).is_ok_and(|by_rows| by_rows.is_vectorizable(width))
                }
                false => view.is_vectorizable(width),
            };
            [8, 4, 2].into_iter().filter(|&width| input.dtype().bytes(width) <= 16).find(is_whole).unwrap_or(1)
        };
        let columns = self.sizes.patch[1];
        let of_output = width(output, columns).min(width(indices.unwrap_or(output), columns));
        [width(input, axes[1].advance(columns)), if is_planar || self.job.reads_output { of_output } else { 1 }]
    }

    /// The bytes of shared memory for the input, the output, and the filter or the indices.
    pub(super) fn rooms(&self) -> [usize; 3] {
        let (Job { input, output, indices, is_planar, reads_output, weights, .. }, channels) =
            (self.job, self.sizes.channels);
        // A run may start anywhere in a vector.
        let of_run = |view: TensorRef, count: usize| view.dtype().bytes(count).next_multiple_of(16) + 16;
        let of_tile = |view: TensorRef, [rows, columns]: [usize; 2]| match is_planar {
            true => of_run(view, ((channels - 1) * view.dims()[1] + rows - 1) * view.dims()[2] + columns),
            false => view.dtype().bytes(rows * columns * channels),
        };
        let of_results = |view: TensorRef| if is_planar || reads_output { of_tile(view, self.outputs()) } else { 0 };
        let of_filter = if reads_output || weights == 0 { 0 } else { of_run(input, channels * weights) };
        [of_tile(input, self.inputs()), of_results(output), indices.map_or(of_filter, of_results)]
    }

    pub(super) fn bytes(&self) -> usize {
        let of_sums = if self.job.reads_output { self.threads * (self.job.weights | 1) * size_of::<f32>() } else { 0 };
        self.rooms().iter().sum::<usize>().max(of_sums)
    }

    /// The tiles along an image's channels.
    pub(crate) fn groups(&self) -> usize {
        self.job.output.dims()[3].div_ceil(self.sizes.channels)
    }

    /// The tiles down and across an image.
    fn tiles(&self) -> [usize; 2] {
        [0, 1].map(|axis| self.job.output.dims()[axis + 1].div_ceil(self.outputs()[axis]))
    }

    /// The tiles of one group, in all images.
    pub(crate) fn places(&self) -> usize {
        self.job.output.dims()[0] * self.tiles()[0] * self.tiles()[1]
    }

    /// The blocks of one group.
    pub(crate) fn parts(&self) -> usize {
        self.places().div_ceil(self.turns)
    }

    pub(crate) fn grid(&self) -> Grid {
        Grid::new(self.groups() * self.parts(), self.threads).shared_memory(self.bytes())
    }

    pub(crate) fn with_defines(&self, kernel: Instance) -> Instance {
        let ([down, across], [input_width, output_width]) = (self.job.axes, self.widths());
        kernel
            .define("DOWN", down)
            .define("ACROSS", across)
            .define("COLUMNS", self.sizes.patch[1])
            .define("CHANNELS", if self.job.is_planar { 0 } else { self.sizes.channels })
            .define("INPUT_WIDTH", input_width)
            .define("OUTPUT_WIDTH", output_width)
            .define("MAX_THREADS", MAX_THREADS)
            .define("FEW_WEIGHTS", FEW_WEIGHTS)
    }

    /// The kernel's `Tiling`.
    pub(crate) fn argument(&self) -> ByValue<Argument> {
        let (Sizes { patch, patches, channels }, [input_bytes, output_bytes, _]) = (self.sizes, self.rooms());
        ByValue(Argument {
            tiles: [self.groups(), self.tiles()[1], self.tiles()[0]].map(Divisor::new),
            patches: [patches[1], patches[0]].map(Divisor::new),
            channels: channels as u32,
            rows: patch[0] as u32,
            output_byte: input_bytes as u32,
            extra_byte: (input_bytes + output_bytes) as u32,
        })
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Argument {
    tiles: [Divisor; 3],
    patches: [Divisor; 2],
    channels: u32,
    rows: u32,
    output_byte: u32,
    extra_byte: u32,
}
