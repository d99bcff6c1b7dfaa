//! Products on a GPU, by its vendor's library.
//!
//! The libraries are column-major, so their D is our `out` transposed, their A is `right` and their B is `left`.

use std::ffi::{c_int, c_void};
use std::sync::{Mutex, PoisonError};

use oparg_core::{ImplMode, op_input, op_output, op_workspace};
use oparg_runtime::{LibraryCall, Planner};
use oparg_tensor::{DataType, Error, ErrorKind, Result, TensorRef};
use smallvec::SmallVec;

use super::blaslt::{self, Algorithm, Descriptor, Library, type_code};
use super::product::{Activation, Product, runs_along};
use crate::support::dtypes::compute_type;

const WORKSPACE_ALIGNMENT: usize = 256;
/// The most that a planner can know a tensor to be aligned to.
const KNOWN_ALIGNMENT: usize = 16;
/// The libraries give each matrix of a batch its own place along z in the grid.
const MAX_BATCH: usize = 65535;

/// The same product with strides that the libraries can describe, by copies where it needs them.
pub(super) fn describable(plan: &mut Planner, product: &Product) -> Result<Product> {
    let is_column_major = leading(&product.out, 2).is_none() && leading(&product.out, 1).is_some();
    let mut product = if is_column_major && product.bias.is_none() { product.transposed()? } else { *product };
    for operand in [&mut product.left, &mut product.right] {
        if inner_axis(operand).is_none() {
            *operand = plan.contiguous(*operand)?;
        }
    }
    if leading(&product.out, 2).is_none() {
        product.out = plan.contiguous_target(product.out)?;
    }
    if let Some(bias) = product.bias.filter(|bias| !runs_along(bias, 2) || bias.alignment() < KNOWN_ALIGNMENT) {
        let packed = plan.temporary(bias.dtype(), &bias.dims()[2..])?;
        plan.copy(bias.select(0, 0)?.select(0, 0)?, packed)?;
        product.bias = Some(packed.broadcast_to(bias.dims())?);
    }
    Ok(product)
}

/// The distance between lines of neighbours along `axis`, if there are such lines and they do not overlap.
fn leading(matrices: &TensorRef, axis: usize) -> Option<usize> {
    let (line, outer) = (matrices.dims()[axis], 3 - axis);
    let distance = if matrices.dims()[outer] == 1 { line } else { matrices.strides()[outer] };
    (runs_along(matrices, axis) && distance >= line).then_some(distance)
}

fn inner_axis(matrices: &TensorRef) -> Option<usize> {
    [2, 1].into_iter().find(|&axis| leading(matrices, axis).is_some())
}

/// Adds the steps for a product that is [`describable`], unless the library has no algorithm for it.
pub(super) fn multiply(plan: &mut Planner, library: &'static Library, product: &Product) -> Result<bool> {
    for tf32 in [true, false].into_iter().filter(|&tf32| may_use_tf32(product) || !tf32) {
        for (fused, rest) in divisions(plan, product)? {
            let device = *plan.device();
            let Some(mut call) = device.enter(|| Ok(Call::new(library, &fused, tf32)))? else { continue };
            let others = || device.enter(|| Ok(call.candidates(&fused)));
            call.set_algorithm(plan.choose_lazily("algorithm", call.algorithm, others)?);
            let needed = call.algorithm.workspace;
            let padded = (needed > 0).then(|| needed + WORKSPACE_ALIGNMENT - KNOWN_ALIGNMENT);
            let workspace = padded.map(|bytes| plan.temporary(DataType::U8, &[bytes])).transpose()?;
            let Product { left, right, bias, out: sums, .. } = fused;
            let arguments = (op_input!(right, left, bias), op_output!(sums), op_workspace!(workspace));
            // SAFETY: the call was made for these views and this workspace, and only queues kernels on the stream.
            unsafe { plan.library_call("matmul", arguments, move |arguments| call.run(arguments)) }?;
            return rest.finish(plan, sums).map(|()| true);
        }
    }
    Ok(false)
}

/// Adds every kernel that might follow the library's call. A step must already have written the product's `out`.
pub(super) fn finish_every_way(plan: &mut Planner, product: &Product) -> Result<()> {
    divisions(plan, product)?.into_iter().try_for_each(|(fused, rest)| {
        // A planner refuses to read a temporary that nothing has written, as wider sums would be.
        if fused.out.dtype() != product.out.dtype() {
            plan.zero(fused.out)?;
        }
        rest.finish(plan, fused.out)
    })
}

fn may_use_tf32(product: &Product) -> bool {
    product.left.dtype() == DataType::F32 && product.mode == ImplMode::HighPerformance
}

/// The ways to divide a product into what the library does and what `finish` does, the best first.
fn divisions(plan: &mut Planner, product: &Product) -> Result<SmallVec<[(Product, Product); 3]>> {
    let Product { bias, activation, out, mode, .. } = *product;
    let (dtype, wide) = (product.left.dtype(), compute_type(out.dtype()));
    let fuses_activation = match activation {
        _ if mode == ImplMode::HighPrecision || dtype == DataType::F64 => false,
        // A library's own may turn NaN into 0.
        Activation::Relu => mode == ImplMode::HighPerformance,
        // The libraries' tanh is good for only about 11 bits.
        Activation::GeluTanh => dtype != wide || may_use_tf32(product),
        _ => false,
    };
    let fusions = [
        fuses_activation.then_some((bias, activation)),
        bias.map(|bias| (Some(bias), Activation::None)),
        Some((None, Activation::None)),
    ];
    let mut divisions = SmallVec::new();
    for (fused_bias, fused_activation) in fusions.into_iter().flatten() {
        let rest = Product {
            bias: bias.filter(|_| fused_bias.is_none()),
            activation: if fused_activation == activation { Activation::None } else { activation },
            ..*product
        };
        let needs_wide_sums = mode == ImplMode::HighPrecision && dtype != wide && rest.has_epilogue();
        // A fused bias must have the dtype of the sums.
        if needs_wide_sums && fused_bias.is_some() {
            continue;
        }
        let sums = if needs_wide_sums { plan.temporary(wide, out.dims())? } else { out };
        divisions.push((Product { bias: fused_bias, activation: fused_activation, out: sums, ..*product }, rest));
    }
    Ok(divisions)
}

/// All that the library needs but the addresses.
struct Call {
    library: &'static Library,
    /// Each call changes it: it holds the bias's address, and hipBLASLt keeps its scratch state there.
    operation: Mutex<Descriptor>,
    /// A, B, and both C and D.
    layouts: [Descriptor; 3],
    algorithm: Algorithm,
    /// For a stream that has no handle of its own, if `algorithm` needs one.
    without_workspace: Option<Algorithm>,
    is_f64: bool,
}

impl Call {
    fn new(library: &'static Library, product: &Product, tf32: bool) -> Option<Self> {
        let Product { left, right, out, .. } = product;
        let (a_axis, b_axis) = (inner_axis(right)?, inner_axis(left)?);
        let operation = operation(library, product, [a_axis == 2, b_axis == 1], tf32)?;
        let layouts = [layout(library, right, a_axis)?, layout(library, left, b_axis)?, layout(library, out, 2)?];
        let best = |max_workspace| suggestions(library, product, &operation, &layouts, max_workspace, 1).pop();
        let algorithm = best(blaslt::MAX_WORKSPACE)?;
        let needs_handle = algorithm.workspace > 0 && library.for_streams.is_some();
        let without_workspace = if needs_handle { Some(best(0)?) } else { None };
        let is_f64 = out.dtype() == DataType::F64;
        Some(Self { library, operation: Mutex::new(operation), layouts, algorithm, without_workspace, is_f64 })
    }

    fn candidates(&self, product: &Product) -> Vec<Algorithm> {
        let operation = self.operation.lock().unwrap_or_else(PoisonError::into_inner);
        suggestions(self.library, product, &operation, &self.layouts, blaslt::MAX_WORKSPACE, blaslt::MAX_ALGORITHMS)
    }

    fn set_algorithm(&mut self, algorithm: Algorithm) {
        // Where there was no need for one without a workspace, the first algorithm is such a one.
        let plain = self.without_workspace.unwrap_or(self.algorithm);
        self.without_workspace = (algorithm.workspace > 0 && self.library.for_streams.is_some()).then_some(plain);
        self.algorithm = algorithm;
    }

    /// # Safety
    /// The arguments must be the `right`, `left`, `bias` and `out` that it was made for, and a workspace with room for
    /// its own after aligning.
    unsafe fn run(&self, arguments: &LibraryCall) -> Result<()> {
        let (a, b, bias, d) =
            (arguments.address(0)?, arguments.address(1)?, arguments.address(2)?, arguments.address(3)?);
        let workspace = arguments.address(4)?.map_addr(|address| address.next_multiple_of(WORKSPACE_ALIGNMENT));
        let [a_layout, b_layout, d_layout] = self.layouts.each_ref().map(|layout| layout.handle);
        let (one_f32, one_f64, zero) = (1f32, 1f64, 0u64);
        let alpha: *const c_void = if self.is_f64 { (&raw const one_f64).cast() } else { (&raw const one_f32).cast() };

        let (handle, algorithm) = match (&self.library.for_streams, &self.without_workspace) {
            (Some(handles), Some(plain)) => {
                handles.own(arguments.stream()).map_or((self.library.handle, plain), |own| (own, &self.algorithm))
            }
            _ => (self.library.handle, &self.algorithm),
        };
        let mut operation = self.operation.lock().unwrap_or_else(PoisonError::into_inner);
        if !bias.is_null() {
            let set = operation.set(self.library.vendor.operation_bias, bias.expose_provenance());
            set.ok_or_else(|| Error::new(ErrorKind::Driver, "the library refused the address of `bias`"))?;
        }
        // SAFETY: the caller's promise. With a beta of zero, C is not read.
        #[rustfmt::skip]
        let status = unsafe {
            (self.library.functions.multiply)(
                handle, operation.handle,
                alpha, a, a_layout, b, b_layout,
                (&raw const zero).cast(), d, d_layout, d, d_layout,
                &algorithm.words, workspace, self.algorithm.workspace, arguments.stream(),
            )
        };
        self.library.check("Matmul", status)
    }
}

/// Up to `wanted` algorithms by the library's heuristic, the likeliest first.
fn suggestions(
    library: &Library,
    product: &Product,
    operation: &Descriptor,
    layouts: &[Descriptor; 3],
    max_workspace: u64,
    wanted: usize,
) -> Vec<Algorithm> {
    let Some(preference) = preference(library, product, max_workspace) else { return Vec::new() };
    let [a, b, d] = layouts.each_ref().map(|layout| layout.handle);
    let (wanted, mut results, mut count) = (wanted.min(blaslt::MAX_ALGORITHMS) as c_int, [0; _], 0);
    let choose = library.functions.choose;
    // SAFETY: the descriptors are alive, and there is room for so many results.
    let status = unsafe {
        choose(library.handle, operation.handle, a, b, d, d, preference.handle, wanted, &mut results, &mut count)
    };
    library.usable(&results, if status == 0 { count.clamp(0, wanted) as usize } else { 0 }).collect()
}

fn operation(library: &Library, product: &Product, transposed: [bool; 2], tf32: bool) -> Option<Descriptor> {
    let (Library { vendor, functions, .. }, wide) = (library, compute_type(product.left.dtype()));
    let compute = match wide {
        DataType::F64 => vendor.compute_f64,
        _ if tf32 => vendor.compute_tf32,
        _ => vendor.compute_f32,
    };
    // SAFETY: all three functions are for operations.
    let mut operation = unsafe {
        let create = |handle: &mut _| (functions.create_operation)(handle, compute, type_code(wide));
        Descriptor::new(create, functions.set_operation, functions.destroy_operation)
    }?;
    for (attribute, transposed) in vendor.operation_transposes.into_iter().zip(transposed) {
        operation.set(attribute, vendor.operations[usize::from(transposed)])?;
    }
    let mut epilogue = match product.activation {
        Activation::Relu => blaslt::EPILOGUE_RELU,
        Activation::GeluTanh => blaslt::EPILOGUE_GELU_TANH,
        _ => 0,
    };
    if product.bias.is_some() {
        epilogue |= blaslt::EPILOGUE_BIAS;
        // The heuristic reads only the alignment from this address.
        operation.set(vendor.operation_bias, 4096 + KNOWN_ALIGNMENT)?;
    }
    operation.set(vendor.operation_epilogue, if epilogue == 0 { blaslt::EPILOGUE_NONE } else { epilogue })?;
    Some(operation)
}

/// Column-major matrices whose columns are the lines along `axis`.
fn layout(library: &Library, matrices: &TensorRef, axis: usize) -> Option<Descriptor> {
    let (Library { vendor, functions, .. }, dims) = (library, matrices.dims());
    let narrow = |size: usize| i32::try_from(size).ok();
    let (rows, columns, leading) = (narrow(dims[axis])?, narrow(dims[3 - axis])?, narrow(leading(matrices, axis)?)?);
    let dtype = type_code(matrices.dtype());
    // SAFETY: all three functions are for layouts.
    let mut layout = unsafe {
        let create =
            |handle: &mut _| (functions.create_layout)(handle, dtype, rows as u64, columns as u64, leading.into());
        Descriptor::new(create, functions.set_layout, functions.destroy_layout)
    }?;
    if dims[0] > 1 {
        layout.set(vendor.layout_batch_count, narrow(dims[0]).filter(|_| dims[0] <= MAX_BATCH)?)?;
        layout.set(vendor.layout_batch_stride, matrices.strides()[0] as i64)?;
    }
    Some(layout)
}

fn preference(library: &Library, product: &Product, max_workspace: u64) -> Option<Descriptor> {
    let Library { vendor, functions, .. } = library;
    // SAFETY: all three functions are for preferences.
    let mut preference = unsafe {
        let create = |handle: &mut _| (functions.create_preference)(handle);
        Descriptor::new(create, functions.set_preference, functions.destroy_preference)
    }?;
    preference.set(blaslt::PREFERENCE_MAX_WORKSPACE, max_workspace)?;
    if let Some(attribute) = vendor.preference_reductions.filter(|_| product.mode == ImplMode::HighPrecision) {
        preference.set(attribute, blaslt::REDUCE_IN_COMPUTE_TYPE)?;
    }
    let matrices = [&product.right, &product.left, &product.out, &product.out];
    for (&attribute, matrices) in vendor.preference_alignments.iter().flatten().zip(matrices) {
        // Every matrix of the batch must have it.
        let step = if matrices.dims()[0] > 1 { matrices.dtype().bytes(matrices.strides()[0]) } else { 0 };
        preference.set(attribute, 1u32 << (matrices.alignment() | step).trailing_zeros())?;
    }
    Some(preference)
}
