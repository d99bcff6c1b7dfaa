//! Whole calls, for the device whose driver does nothing.

use std::hint::black_box;

use oparg::{
    DataType, Device, Grid, Kernel, Op, PlanArgs, PlanCache, Planner, Result, Stream, Tensor, TensorRef, Workspace,
    op_attr, op_input, op_output, ops, params,
};

const SOURCE: &str = "
__global__ void fused(const float* a, const float* b, const float* c, float* out, long long n) {
    for (long long i : oparg::indices(n)) out[i] = a[i] * b[i] + c[i];
}
using In = oparg::TensorList<const float, 100>;
__global__ void fused_each(In a, In b, In c, oparg::TensorList<float, 100> out) {
    out[blockIdx.x][0] = a[blockIdx.x][0] * b[blockIdx.x][0] + c[blockIdx.x][0];
}";
static KERNEL: Kernel = Kernel::hip("fused", SOURCE);
static LIST_KERNEL: Kernel = Kernel::hip("fused_each", SOURCE);

static FUSED: Op = Op::new("fused", plan_fused).params(params![a: Tensor, b: Tensor?, c: Tensor? => out: Tensor]);
static FUSED_EACH: Op =
    Op::new("fused_each", plan_fused_each).params(params![a: Tensors, b: Tensors, c: Tensors => out: Tensors]);

fn plan_fused(args: &PlanArgs, plan: &mut Planner) -> Result<()> {
    let a = plan.contiguous(args.input(0)?)?;
    let [b, c] = [1, 2].map(|index| plan.contiguous(args.input::<TensorRef>(index)?.expect_like(a)?));
    let out = plan.contiguous_output(0, a.dims(), a.dtype())?;
    // SAFETY: all four hold `a.len()` contiguous elements.
    unsafe { plan.launch(&KERNEL, plan.grid_for(a.len()), (op_input!(a, b?, c?), op_output!(out), op_attr!(a.len()))) }
}

fn plan_fused_each(args: &PlanArgs, plan: &mut Planner) -> Result<()> {
    let [a, b, c] = [0, 1, 2].map(|index| args.input::<Vec<TensorRef>>(index));
    let a = a?;
    let b = b?;
    let c = c?;
    let out = plan.output_list(0, a.iter().map(|tensor| (tensor.dims(), tensor.dtype())))?;
    for (((a, b), c), out) in a.chunks(100).zip(b.chunks(100)).zip(c.chunks(100)).zip(out.chunks(100)) {
        // SAFETY: `Calls` passes equally long lists with no empty tensor.
        unsafe { plan.launch(&LIST_KERNEL, Grid::new(a.len(), 1), (op_input!(a, b, c), op_output!(out))) }?;
    }
    Ok(())
}

pub const LIST_TENSORS: usize = 4 * 400;

pub struct Calls {
    pub device: Device,
    stream: Stream,
    workspace: Workspace,
}

impl Calls {
    pub fn new() -> Self {
        let device = Device::new("null").unwrap();
        Self { device, stream: device.stream().unwrap(), workspace: Workspace::default() }
    }

    pub fn batching() -> Self {
        let plain = Self::new();
        Self { stream: plain.stream.into_batching().unwrap(), ..plain }
    }

    /// Four tensors of rank 4. Each `variant` has other dims.
    pub fn tensors(&self, variant: usize) -> [Tensor; 4] {
        [(); 4].map(|()| self.device.zeros(DataType::F32, &[2, 3 + variant / 1000, 4 + variant % 1000, 8]).unwrap())
    }

    pub fn lists(&self) -> [Vec<Tensor>; 4] {
        [(); 4].map(|()| {
            (0..LIST_TENSORS / 4).map(|index| self.device.zeros(DataType::F32, &[8 + index, 64]).unwrap()).collect()
        })
    }

    /// Both phases.
    #[inline(never)]
    pub fn call(&self, tensors: &[Tensor; 4]) {
        let [a, b, c, out] = black_box(tensors);
        let executor = FUSED.get_workspace_size(&self.device, (op_input!(a, b, c), op_output!(out))).unwrap();
        executor.execute(&self.workspace, &self.stream).unwrap();
    }

    /// Each call of the result adds vectors of a length that no earlier one had. The plan cache is already full.
    pub fn new_shapes(&self) -> impl FnMut() {
        let whole = [(); 3].map(|()| self.device.zeros(DataType::F32, &[1 << 30]).unwrap());
        let mut len = 1024;
        let mut call = move || {
            len += 1;
            let a = whole[0].narrow(0, 0, len).unwrap();
            let b = whole[1].narrow(0, 0, len).unwrap();
            let out = whole[2].narrow(0, 0, len).unwrap();
            let executor = ops::add_get_workspace_size(&self.device, &a, &b, 2f32.into(), &out).unwrap();
            executor.execute(&self.workspace, &self.stream).unwrap();
        };
        (0..2 * PlanCache::stats().max_plans).for_each(|_| call());
        call
    }

    #[inline(never)]
    pub fn list_call(&self, lists: &[Vec<Tensor>; 4]) {
        let [a, b, c, out] = black_box(lists);
        let executor = FUSED_EACH.get_workspace_size(&self.device, (op_input!(a, b, c), op_output!(out))).unwrap();
        executor.execute(&self.workspace, &self.stream).unwrap();
    }
}
