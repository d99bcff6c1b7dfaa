//! MPI, in the binary interface of MPICH and in that of Open MPI.
//!
//! A handle is an `int` in the first and a pointer in the second. Both go as a `usize` here: on the platforms that we
//! run on, either takes one register or stack slot, and an `int` that is written to a zeroed `usize` keeps its value.

use std::ffi::{CStr, c_char, c_int};
use std::ptr::null_mut;

use oparg_tensor::{DataType, Error, ErrorKind, Result};

use super::library::{Library, MPI, Search, function_table, require};
use crate::environment;

const THREAD_MULTIPLE: c_int = 3;
/// The larger of the two libraries' `MPI_MAX_ERROR_STRING`.
const MAX_ERROR_BYTES: usize = 512;

function_table! {
    /// Each call that starts work ends with the communicator, and then the request to fill.
    Calls {
        is_initialized ["MPI_Initialized"] (*mut c_int) -> c_int;
        is_finalized ["MPI_Finalized"] (*mut c_int) -> c_int;
        initialize ["MPI_Init_thread"] (*mut c_int, *mut usize, c_int, *mut c_int) -> c_int;
        finalize ["MPI_Finalize"] () -> c_int;
        error_string ["MPI_Error_string"] (c_int, *mut c_char, *mut c_int) -> c_int;
        rank ["MPI_Comm_rank"] (usize, *mut c_int) -> c_int;
        size ["MPI_Comm_size"] (usize, *mut c_int) -> c_int;
        set_error_handler ["MPI_Comm_set_errhandler"] (usize, usize) -> c_int;
        duplicate ["MPI_Comm_idup"] (usize, *mut usize, *mut usize) -> c_int;
        free ["MPI_Comm_free"] (*mut usize) -> c_int;
        test ["MPI_Test"] (*mut usize, *mut c_int, usize) -> c_int;
        all_reduce ["MPI_Iallreduce"] (*const u8, *mut u8, c_int, usize, usize, usize, *mut usize) -> c_int;
        reduce_scatter ["MPI_Ireduce_scatter_block"]
            (*const u8, *mut u8, c_int, usize, usize, usize, *mut usize) -> c_int;
        all_gather ["MPI_Iallgather"] (*const u8, c_int, usize, *mut u8, c_int, usize, usize, *mut usize) -> c_int;
        broadcast ["MPI_Ibcast"] (*mut u8, c_int, usize, c_int, usize, *mut usize) -> c_int;
        send ["MPI_Isend"] (*const u8, c_int, usize, c_int, c_int, usize, *mut usize) -> c_int;
        receive ["MPI_Irecv"] (*mut u8, c_int, usize, c_int, c_int, usize, *mut usize) -> c_int;
    }
}

pub(crate) struct Mpi {
    pub calls: Calls,
    pub world: usize,
    pub null_communicator: usize,
    pub errors_return: usize,
    pub ignore_status: usize,
    pub byte: usize,
    pub sum: usize,
    pub product: usize,
    pub max: usize,
    pub min: usize,
    pub dtypes: [(DataType, usize); 6],
}

impl Mpi {
    pub(crate) fn find() -> Result<Self> {
        const MPICH: [&str; 2] = ["libmpich.so.12", "libmpi.so.12"];
        const OPEN_MPI: &str = "libmpi.so.40";
        // A library works only under its own launcher.
        let names: &[&str] = match LAUNCHERS.map(environment::variable) {
            [Some(_), _] => &[OPEN_MPI],
            [_, Some(_)] => &MPICH,
            _ => &[MPICH[0], MPICH[1], OPEN_MPI],
        };
        Search { variable: "OPARG_MPI_LIBRARY", names, toolkit: MPI }.find(Self::load)
    }

    fn load(library: Library) -> Result<Self> {
        let resolve = |name: &str| library.symbol(name);
        let is_open_mpi = resolve("ompi_mpi_comm_world").is_some();
        if !is_open_mpi && resolve("MPIR_Dup_fn").is_none() {
            return Err(Error::new(ErrorKind::Unavailable, "it has the interface of neither MPICH nor Open MPI"));
        }
        let handle = |mpich: usize, open_mpi: &str| match is_open_mpi {
            // A program that is linked to the library has its own copies of these objects.
            true => Library::of_program()
                .symbol(open_mpi)
                .map_or_else(|| require(&resolve, open_mpi), Ok)
                .map(|object| object.as_ptr().expose_provenance()),
            false => Ok(mpich),
        };
        Ok(Self {
            // SAFETY: the signatures are those of `mpi.h`.
            calls: unsafe { Calls::load(&resolve, 0) }?,
            world: handle(0x4400_0000, "ompi_mpi_comm_world")?,
            null_communicator: handle(0x0400_0000, "ompi_mpi_comm_null")?,
            errors_return: handle(0x5400_0001, "ompi_mpi_errors_return")?,
            ignore_status: if is_open_mpi { 0 } else { 1 },
            byte: handle(0x4c00_010d, "ompi_mpi_byte")?,
            sum: handle(0x5800_0003, "ompi_mpi_op_sum")?,
            product: handle(0x5800_0004, "ompi_mpi_op_prod")?,
            max: handle(0x5800_0001, "ompi_mpi_op_max")?,
            min: handle(0x5800_0002, "ompi_mpi_op_min")?,
            dtypes: [
                (DataType::I8, handle(0x4c00_0137, "ompi_mpi_int8_t")?),
                (DataType::U8, handle(0x4c00_013b, "ompi_mpi_uint8_t")?),
                (DataType::I32, handle(0x4c00_0439, "ompi_mpi_int32_t")?),
                (DataType::I64, handle(0x4c00_083a, "ompi_mpi_int64_t")?),
                (DataType::F32, handle(0x4c00_040a, "ompi_mpi_float")?),
                (DataType::F64, handle(0x4c00_080b, "ompi_mpi_double")?),
            ],
        })
    }

    pub(crate) fn check(&self, action: &str, status: c_int) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        let mut text = [0u8; MAX_ERROR_BYTES + 1];
        // SAFETY: the buffer has room for any message.
        unsafe { (self.calls.error_string)(status, text.as_mut_ptr().cast(), &mut 0) };
        let text = CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy();
        Err(Error::new(ErrorKind::Driver, format!("MPI failed to {action}: {text}")))
    }

    /// Makes a call that gives a value through a pointer.
    pub(crate) fn get<T: Default>(&self, action: &str, call: impl FnOnce(&Calls, &mut T) -> c_int) -> Result<T> {
        let mut value = T::default();
        self.check(action, call(&self.calls, &mut value))?;
        Ok(value)
    }

    pub(crate) fn is_initialized(&self) -> bool {
        // SAFETY: it may be called at any time.
        self.get("query itself", |calls, out| unsafe { (calls.is_initialized)(out) }) == Ok(1)
    }

    pub(crate) fn is_finalized(&self) -> bool {
        // SAFETY: it may be called at any time.
        self.get("query itself", |calls, out| unsafe { (calls.is_finalized)(out) }) == Ok(1)
    }

    /// It may wait for the other ranks.
    ///
    /// # Safety
    /// A process may do this once.
    pub(crate) unsafe fn initialize(&self) -> Result<()> {
        // SAFETY: the caller's promise. The program's arguments are optional.
        self.check("start", unsafe { (self.calls.initialize)(null_mut(), null_mut(), THREAD_MULTIPLE, &mut 0) })
    }
}

/// The variables in which Open MPI's and MPICH's launchers give the number of ranks.
const LAUNCHERS: [&str; 2] = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE"];

pub(crate) fn launched_ranks() -> Option<usize> {
    LAUNCHERS.into_iter().find_map(environment::variable)?.to_str()?.parse().ok()
}
