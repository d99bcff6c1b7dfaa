//! Elementwise code over lists of tensors, in few launches.

use oparg_core::{Group, Kind, OpArg, OpArgContext, op_attr, op_input, op_output};
use oparg_runtime::{Grid, Kernel, Planner};
use oparg_tensor::{DataType, Result, TensorRef};
use smallvec::SmallVec;

use crate::support::dtypes::compute_type;
use crate::support::elementwise::{HEADERS, launch_code};

static KERNEL: Kernel = Kernel::hip("over_lists", include_str!("lists.hip")).headers(HEADERS).launch_early();

/// What the lists may take of a launch's 4 KiB. The rest is for scalars, and for the arguments that HIP hides.
const LIST_BYTES: usize = 3584;
const GPU_THREADS: usize = 256;
/// What a block takes of each tensor: two vectors for each thread on a GPU.
const GPU_CHUNK_BYTES: usize = 2 * 16 * GPU_THREADS;
const HOST_CHUNK_BYTES: usize = 32 << 10;
/// A larger tensor fills a launch by itself. This keeps sizes within 32 bits, and a grid under 2^32 threads.
const MAX_CHUNKS: usize = 1 << 16;

/// Lists of equal length. An entry is the tensors at one index.
pub(crate) struct Lists<'a> {
    pub inputs: &'a [&'a [TensorRef]],
    pub outputs: &'a [&'a [TensorRef]],
}

/// Entries that wait for a launch.
#[derive(Default)]
struct Batch {
    inputs: Vec<TensorRef>,
    outputs: Vec<TensorRef>,
    sizes: Vec<u32>,
    first_blocks: Vec<u32>,
    blocks: usize,
    /// A bit for each list that holds the compute type, where that is wider than the first output's.
    wide_lists: u32,
}

impl Lists<'_> {
    /// The dtypes of the first output list, each once.
    pub(crate) fn dtypes(&self) -> SmallVec<[DataType; 4]> {
        let mut dtypes = SmallVec::new();
        for output in self.outputs[0] {
            if !dtypes.contains(&output.dtype()) {
                dtypes.push(output.dtype());
            }
        }
        dtypes
    }

    /// Runs `code` on the entries whose first output is of `dtype`. It is arithmetic as for
    /// [`launch_code`], where `x` holds the entry's inputs and then `scalars`, which are numbers or
    /// tensors of rank 0 in the compute type.
    pub(crate) fn launch(
        &self,
        plan: &mut Planner,
        code: &'static str,
        dtype: DataType,
        scalars: &[OpArg<'_>],
    ) -> Result<()> {
        let (threads, chunk_bytes) =
            if plan.device().info().warp_size == 1 { (1, HOST_CHUNK_BYTES) } else { (GPU_THREADS, GPU_CHUNK_BYTES) };
        let (reads, writes, compute) = (self.inputs.len(), self.outputs.len(), compute_type(dtype));
        // An entry takes a pointer for each list, a size and a first block.
        let (chunk, capacity) = (chunk_bytes / dtype.bytes(1), LIST_BYTES / (8 * (reads + writes) + 8));
        let is_in_memory: SmallVec<[_; 8]> = scalars.iter().map(|scalar| scalar.kind() == Kind::Tensor).collect();
        let flush = |plan: &mut Planner, Batch { inputs, outputs, sizes, first_blocks, blocks, wide_lists }| {
            let kernel = KERNEL.instantiate((dtype, compute, wide_lists, reads, writes, capacity, &is_in_memory[..]));
            let mut context =
                OpArgContext::new((op_input!(&inputs), op_output!(&outputs), op_attr!(&sizes, &first_blocks, chunk)));
            scalars.iter().try_for_each(|&scalar| context.push(Group::Input, scalar))?;
            // SAFETY: each entry's tensors hold `sizes` neighbouring elements, and it has a block for each
            // chunk of them. `code` is one of this crate's constants, which are plain arithmetic.
            unsafe { plan.launch(kernel.define("ELEMENT_CODE", code), Grid::new(blocks, threads), &context) }
        };

        let mut batch = Batch::default();
        for (index, lead) in
            self.outputs[0].iter().enumerate().filter(|(_, lead)| lead.dtype() == dtype && !lead.is_empty())
        {
            let entry: SmallVec<[_; 8]> = self.inputs.iter().chain(self.outputs).map(|list| list[index]).collect();
            let ((inputs, outputs), chunks) = (entry.split_at(reads), lead.len().div_ceil(chunk));
            if chunks > MAX_CHUNKS || !lie_alike(lead, &entry) {
                let inputs = inputs.iter().map(OpArg::new).chain(scalars.iter().copied());
                launch_code(plan, code, compute, inputs, outputs)?;
                continue;
            }
            let wide_lists = entry.iter().rfold(0, |bits, tensor| bits << 1 | u32::from(tensor.dtype() != dtype));
            if wide_lists != batch.wide_lists {
                flush(plan, std::mem::take(&mut batch))?;
                batch.wide_lists = wide_lists;
            }
            batch.inputs.extend(inputs);
            batch.outputs.extend(outputs);
            batch.sizes.push(lead.len() as u32);
            batch.first_blocks.push(batch.blocks as u32);
            batch.blocks += chunks;
            if batch.sizes.len() == capacity {
                flush(plan, std::mem::take(&mut batch))?;
            }
        }
        flush(plan, batch)
    }
}

/// Whether all have the dtype of `lead` or its compute type, and no gaps, with matching elements in the same order.
fn lie_alike(lead: &TensorRef, entry: &[TensorRef]) -> bool {
    let dtypes = [lead.dtype(), compute_type(lead.dtype())];
    entry.iter().all(|tensor| dtypes.contains(&tensor.dtype()) && tensor.dims() == lead.dims())
        && (entry.iter().all(|tensor| tensor.is_contiguous())
            || lead.is_dense() && entry.iter().all(|tensor| tensor.strides() == lead.strides()))
}
