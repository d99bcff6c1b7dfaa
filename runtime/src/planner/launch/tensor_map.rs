//! TMA descriptors as arguments of a launch.

use bytemuck::{Pod, Zeroable};
use oparg_core::Group;
use oparg_tensor::{Error, Result, TensorRef};

use super::packer::Packer;
use crate::Capability;
use crate::compile::signature::{Parameter, Pointee, Target, Type};
use crate::driver::tensor_map::{BYTES, L2_PROMOTIONS, MAX_RANK, SWIZZLES, Tiling};

/// A `CUtensorMap` of a view, for a parameter or a field of that type, or a pointer to one. It needs
/// [`Capability::TensorMaps`], unless it is for the tile header's `TensorMap`, which every device has. It goes in
/// `op_input!` or `op_output!` as the view would.
///
/// Dims are in the view's order. A kernel gives coordinates the other way round, with the innermost first.
#[derive(Clone, Debug)]
pub struct TensorMap {
    view: TensorRef,
    tile: Vec<usize>,
    steps: Vec<usize>,
    swizzle: usize,
    l2_promotion: usize,
    fills_with_nan: bool,
}

impl TensorMap {
    /// For copies of boxes with the dims `tile`. What lies outside the view reads as zero.
    pub fn new(view: TensorRef, tile: &[usize]) -> Self {
        Self { view, tile: tile.into(), steps: vec![1; tile.len()], swizzle: 0, l2_promotion: 0, fills_with_nan: false }
    }

    /// Swizzles rows of 32, 64 or 128 bytes in shared memory.
    #[must_use]
    pub fn swizzle(self, bytes: usize) -> Self {
        Self { swizzle: bytes, ..self }
    }

    /// Fills the L2 cache 64, 128 or 256 bytes at a time.
    #[must_use]
    pub fn l2_promotion(self, bytes: usize) -> Self {
        Self { l2_promotion: bytes, ..self }
    }

    /// Takes only every so many elements of a box along each dim, from 1 to 8.
    #[must_use]
    pub fn steps(self, steps: &[usize]) -> Self {
        Self { steps: steps.into(), ..self }
    }

    /// What lies outside the view reads as NaN.
    #[must_use]
    pub fn fill_with_nan(self) -> Self {
        Self { fills_with_nan: true, ..self }
    }

    /// Checks the driver's rules, since its own error would not say which was broken.
    fn tiling(&self) -> Result<Tiling> {
        let Self { view, tile, steps, .. } = self;
        let require = |holds: bool, rule: &str| match holds {
            true => Ok(()),
            false => Err(Error::invalid(format!(
                "a tensor map {rule}, but {view} is {:?}, in tiles of {tile:?}",
                view.geometry()
            ))),
        };
        let (dtype, rank) = (view.dtype(), view.rank());
        require((1..=MAX_RANK).contains(&rank), "needs a rank of 1 to 5")?;
        require(tile.len() == rank && steps.len() == rank, "needs a tile and steps of its view's rank")?;
        require(dtype.bits() >= 8, "needs elements of whole bytes")?;
        require(view.dims().iter().all(|dim| (1..=1 << 32).contains(dim)), "needs dims of 1 to 2^32")?;
        require(view.alignment() >= 16, "needs a view that is aligned to 16 bytes")?;
        require(view.strides()[rank - 1] == 1 || view.dims()[rank - 1] == 1, "needs a last stride of 1")?;
        // The stride of a dim of size 1 is never used.
        let outer = view.dims().iter().zip(view.strides()).rev().skip(1);
        let strides: Vec<_> =
            outer.map(|(&dim, &stride)| if dim == 1 { 16 } else { dtype.bytes(stride) as u64 }).collect();
        let is_valid = |stride: &u64| stride.is_multiple_of(16) && *stride < 1 << 40;
        require(strides.iter().all(is_valid), "needs other strides that are multiples of 16 bytes, below 2^40")?;
        require(tile.iter().all(|dim| (1..=256).contains(dim)), "needs a tile with dims of 1 to 256")?;
        require(steps.iter().all(|step| (1..=8).contains(step)), "needs steps of 1 to 8")?;
        let row_bytes = dtype.bytes(tile[rank - 1]);
        require(row_bytes.is_multiple_of(16), "needs a tile whose rows are a multiple of 16 bytes")?;
        require(
            !self.fills_with_nan || dtype.is_float() && dtype.bits() > 8,
            "fills only floats of 16 bits or more with NaN",
        )?;
        let choose = |what: &str, choices: [usize; 4], bytes: usize| {
            let refuse = || Error::invalid(format!("a tensor map's {what} must be one of {choices:?}, found {bytes}"));
            choices.iter().position(|&choice| choice == bytes).ok_or_else(refuse)
        };
        let swizzle = choose("swizzle", SWIZZLES, self.swizzle)?;
        require(swizzle == 0 || row_bytes <= self.swizzle, "needs a tile whose rows fit in its swizzle")?;
        Ok(Tiling {
            dtype,
            dims: view.dims().iter().rev().map(|&dim| dim as u64).collect(),
            strides,
            tile: tile.iter().rev().map(|&dim| dim as u32).collect(),
            steps: steps.iter().rev().map(|&step| step as u32).collect(),
            swizzle,
            l2_promotion: choose("L2 promotion", L2_PROMOTIONS, self.l2_promotion)?,
            fills_with_nan: self.fills_with_nan,
        })
    }
}

impl Packer<'_> {
    pub(super) fn tensor_map(&mut self, parameter: &Parameter, group: Group, map: &TensorMap) -> Result<()> {
        let (tiling, device) = (map.tiling()?, self.planner.device);
        if let Type::TensorMap { target, rank } = parameter.ty {
            if map.view.rank() != rank {
                return Err(Error::invalid(format!("{} has rank {}", map.view, map.view.rank())));
            }
            return self.tile_map(parameter.offset, target, group, &map.view, &tiling);
        }
        let gpu = device.driver().as_gpu().filter(|_| device.info().supports(Capability::TensorMaps));
        let gpu = gpu.ok_or_else(|| Error::invalid(format!("{device} has no tensor maps")))?;
        let write = |packer: &mut Packer<'_>, at: usize| {
            packer.bytes[at..][..BYTES].copy_from_slice(&gpu.tensor_map(&tiling)?);
            packer.address(at, group, &map.view)
        };
        match parameter.ty {
            Type::Struct | Type::Unknown if parameter.size == BYTES => write(self, parameter.offset),
            Type::Pointer(Target { pointee: Pointee::Struct { size: BYTES | 0, .. } | Pointee::Bytes, .. }) => {
                self.stage_at(parameter.offset, BYTES, |staged| write(staged, 0))
            }
            _ => Err(Error::invalid(format!("it cannot take a tensor map, which is a struct of {BYTES} bytes"))),
        }
    }

    /// Fills the `TensorMap` of `oparg/tile/tensor_map.h`. Both its forms start with the address.
    fn tile_map(&mut self, at: usize, target: Target, group: Group, view: &TensorRef, tiling: &Tiling) -> Result<()> {
        let device = self.planner.device;
        let bytes = match device.driver().as_gpu().filter(|_| device.info().supports(Capability::WarpgroupMma)) {
            Some(gpu) => [&gpu.tensor_map(tiling)?[..], &box_bytes(tiling).to_le_bytes()].concat(),
            None => bytemuck::bytes_of(&PlainMap::new(tiling)).to_vec(),
        };
        self.bytes[at..][..bytes.len()].copy_from_slice(&bytes);
        self.pointer(at, target, group, view)
    }
}

/// The copy engine takes every element along the innermost dim, whatever its step.
fn box_bytes(tiling: &Tiling) -> u32 {
    let rows: u32 = tiling.tile.iter().zip(&tiling.steps).skip(1).map(|(dim, &step)| dim.div_ceil(step)).product();
    rows.saturating_mul(tiling.dtype.bytes(tiling.tile[0] as usize) as u32)
}

/// What threads need in order to copy boxes themselves.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct PlainMap {
    address: u64,
    dims: [u64; MAX_RANK],
    strides: [u64; MAX_RANK],
    tile: [u16; MAX_RANK],
    steps: [u16; MAX_RANK],
    swizzle: u16,
    fills_with_nan: u16,
}

impl PlainMap {
    fn new(tiling: &Tiling) -> Self {
        let mut map = Self::zeroed();
        for (axis, &dim) in tiling.dims.iter().enumerate() {
            (map.dims[axis], map.tile[axis], map.steps[axis]) =
                (dim, tiling.tile[axis] as u16, tiling.steps[axis] as u16);
        }
        map.strides[1..tiling.dims.len()].copy_from_slice(&tiling.strides);
        Self { swizzle: SWIZZLES[tiling.swizzle] as u16, fills_with_nan: tiling.fills_with_nan.into(), ..map }
    }
}
