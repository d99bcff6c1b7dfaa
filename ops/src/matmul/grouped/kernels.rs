//! The one form of both grouped products, and the choice of its kernel. `jobs.h` is the kernels' side.

use oparg_core::{op_attr, op_input, op_output};
use oparg_runtime::{Fields, Grid, Instance, Kernel, Planner, TensorMap};
use oparg_tensor::{Error, Result, TensorRef};

use super::MAX_SIZE;
use super::routing::{Groups, ROW_TILE_HEADER};
use crate::matmul::product::{as_stored, is_by_rows};
use crate::matmul::{BANDS_HEADER, cpu_tile};
use crate::support::block_product::{self, is_like_hopper, takes_tiles};
use crate::support::dtypes::compute_type;
use crate::support::rows::flat_grid;

const HEADERS: &[(&str, &str)] =
    &[BANDS_HEADER, ROW_TILE_HEADER, block_product::HEADER, cpu_tile::HEADER, ("jobs.h", include_str!("jobs.h"))];

static CPU: Kernel = Kernel::hip("multiply_groups_on_cpu", include_str!("cpu.hip")).headers(HEADERS);
static PLAIN: Kernel =
    Kernel::hip("multiply_groups_plainly", include_str!("plain.hip")).headers(HEADERS).launch_early();
static CORES: Kernel =
    Kernel::hip("multiply_groups_on_cores", include_str!("cores.hip")).headers(HEADERS).launch_early();
static PIPELINED: Kernel =
    Kernel::hip("multiply_groups", include_str!("pipelined.hip")).headers(HEADERS).launch_early();

/// The rows and columns that a thread of the plain kernel makes at once.
const PATCH: usize = 4;
/// Those of a block of the kernel on cores.
const WARPS: usize = 4;
/// The terms of the pipelined kernel's step, which are also the columns of its boxes.
const DEPTH: usize = 64;

/// What the groups cut.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Grouping {
    Rows,
    Terms,
}

/// A kernel, and the columns of its tile where they vary.
#[derive(Clone, Copy, Debug)]
pub(super) enum Method {
    Cpu,
    Plain,
    Cores,
    Pipelined(usize),
}

impl Method {
    /// The rows of its tile.
    pub(super) fn height(self) -> usize {
        match self {
            Self::Cpu => cpu_tile::HEIGHT,
            Self::Plain | Self::Cores => 64,
            Self::Pipelined(_) => 128,
        }
    }

    fn width(self) -> usize {
        match self {
            Self::Cpu => cpu_tile::WIDTH,
            Self::Plain => 64,
            Self::Cores => 128,
            Self::Pipelined(width) => width,
        }
    }
}

pub(super) struct Grouped {
    pub grouping: Grouping,
    /// `[rows, terms]`
    pub left: TensorRef,
    /// `[experts, columns, terms]`
    pub right: TensorRef,
    /// `[rows, columns]`, or such a matrix for each group of terms.
    pub out: TensorRef,
}

impl Grouped {
    /// Whether the tile kernels read the right operand by rows. A vector never runs along the dim that groups cut.
    fn is_right_along_terms(&self) -> bool {
        self.grouping == Grouping::Rows && is_by_rows(&self.right)
    }

    /// The operands as the tile kernels read them, and the result, each with three dims.
    fn stored(&self) -> Result<[TensorRef; 3]> {
        let left = self.left.unsqueeze(0)?;
        Ok(match self.grouping {
            Grouping::Rows => [left, as_stored(self.right)?, self.out.unsqueeze(0)?],
            Grouping::Terms => [left.transpose(1, 2)?, self.right.transpose(1, 2)?, self.out],
        })
    }

    fn is_in_vectors(&self) -> Result<bool> {
        Ok(self.stored()?.iter().all(|matrices| matrices.is_vectorizable(8)))
    }

    pub(super) fn method(&self, plan: &mut Planner) -> Result<Method> {
        if !takes_tiles(plan, self.left.dtype())? {
            return Ok(if plan.device().info().warp_size == 1 { Method::Cpu } else { Method::Plain });
        }
        let repeats =
            |view: &TensorRef| view.dims().iter().zip(view.strides()).any(|(&dim, &stride)| dim > 1 && stride == 0);
        if !is_like_hopper(plan.device().info()) || !self.is_in_vectors()? || self.stored()?.iter().any(repeats) {
            return Ok(Method::Cores);
        }
        // The wider tile is faster, unless more of it would lie past the last column.
        let columns = self.right.dims()[1];
        let is_wide = 7 * columns.next_multiple_of(256) <= 8 * columns.next_multiple_of(128);
        plan.choose("grouped", &if is_wide { [256, 128] } else { [128, 256] }.map(Method::Pipelined))
    }

    pub(super) fn multiply(&self, plan: &mut Planner, method: Method, groups: &Groups) -> Result<()> {
        let (&[rows, terms], &[experts, columns, _]) = (self.left.dims(), self.right.dims()) else {
            unreachable!("the ops check the ranks")
        };
        let down = groups.tiles.map_or(groups.count * rows.div_ceil(method.height()), |tiles| tiles.dims()[0]);
        let most_jobs = down.saturating_mul(columns.div_ceil(method.width()));
        if most_jobs >= MAX_SIZE / 8 {
            return Err(Error::invalid(format!("a result of dims {:?} is too large", self.out.dims())));
        }
        let jobs =
            Fields::new().input("bounds", groups.bounds).input("tiles", groups.tiles).attr("groups", groups.count);
        let jobs = jobs.attr("experts", experts).attr("rows", rows).attr("columns", columns).attr("terms", terms);

        let (dtype, warp, [left, right, out]) = (self.left.dtype(), plan.device().info().warp_size, self.stored()?);
        let (plain_types, by_terms) =
            ((dtype, compute_type(dtype), out.dtype()), [self.left.unsqueeze(0)?, self.right]);
        let (kernel, grid, [left, right]) = match method {
            Method::Cpu => {
                let kernel = CPU.instantiate(plain_types).define("BYTES", cpu_tile::BYTES);
                (kernel, flat_grid(most_jobs, 1).shared_memory(cpu_tile::BYTES), by_terms)
            }
            Method::Plain => {
                let threads = method.height() * method.width() / (PATCH * PATCH);
                (PLAIN.instantiate(plain_types).define("PATCH", PATCH), flat_grid(most_jobs, threads), by_terms)
            }
            Method::Cores => {
                let width = if self.is_in_vectors()? { 8 } else { 1 };
                let kernel = CORES.instantiate((dtype, out.dtype(), width, self.is_right_along_terms()));
                let kernel = block_product::with_defines(kernel, [method.height(), method.width()], WARPS);
                (kernel, flat_grid(most_jobs, WARPS * warp), [left, right])
            }
            Method::Pipelined(_) => return self.pipeline(plan, method, groups, jobs, most_jobs),
        };
        let arguments = (op_input!(left, right), op_output!(out), op_attr!(jobs));
        // SAFETY: the groups lie within the rows, the kernels check every other index, and vectors are whole and
        // aligned.
        unsafe { plan.launch(self.with_defines(kernel, method), grid, arguments) }
    }

    fn with_defines(&self, kernel: Instance, method: Method) -> Instance {
        let kernel = kernel.define("HEIGHT", method.height()).define("WIDTH", method.width());
        kernel.define("GROUPS_TERMS", u8::from(self.grouping == Grouping::Terms))
    }

    fn pipeline(
        &self,
        plan: &mut Planner,
        method: Method,
        groups: &Groups,
        jobs: Fields,
        most_jobs: usize,
    ) -> Result<()> {
        let (device, [left, right, out]) = (*plan.device(), self.stored()?);
        let (info, height, width) = (device.info(), method.height(), method.width());
        let [left_tails, right_tails] = match self.grouping {
            Grouping::Rows => [left, right],
            Grouping::Terms => groups.tails(plan, [left.select(0, 0)?, right.select(0, 0)?], DEPTH)?,
        };
        let left_rows = if self.grouping == Grouping::Rows { height } else { DEPTH };
        let right_rows = if self.is_right_along_terms() { width } else { DEPTH };
        let map = |view, rows| TensorMap::new(view, &[1, rows, DEPTH]).swizzle(128).l2_promotion(128);
        let [left, left_tails] = [left, left_tails].map(|view| map(view, left_rows));
        let [right, right_tails] = [right, right_tails].map(|view| map(view, right_rows));
        let boxes = TensorMap::new(out, &[1, 16, 128 / out.dtype().bytes(1)]).swizzle(128);

        // The kernel's `Memory`: a row of staging for each of the tile's, the barriers, and as many stages as then fit.
        let (fixed, stage) = (height * 128 + 1024, self.left.dtype().bytes((height + width) * DEPTH));
        let stages = (info.max_shared_memory - fixed) / stage;
        let bytes = fixed + stages * stage;
        let kernel = PIPELINED.instantiate((self.left.dtype(), out.dtype(), self.is_right_along_terms()));
        let kernel =
            self.with_defines(kernel, method).define("DEPTH", DEPTH).define("STAGES", stages).define("BYTES", bytes);
        let grid = Grid::new(most_jobs.min(info.multiprocessors), (height / 16 + 4) * info.warp_size);
        let arguments = (op_input!(left, right, left_tails, right_tails), op_output!(boxes, out), op_attr!(jobs));
        // SAFETY: each box is one panel of its tile, and each row of the result is in one job of each column.
        unsafe { plan.launch(kernel, grid.shared_memory(bytes), arguments) }
    }
}
