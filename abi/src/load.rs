//! Loading a library of ops.

use std::ffi::{CStr, c_char};
use std::fmt;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use oparg_runtime::internal::{load_failure, watch_faults, with_closure};
use oparg_runtime::{Op, Param};
use oparg_tensor::{Error, ErrorKind, Result};

use crate::abi::{
    AS_TENSOR, DYNAMIC, GetTable, KEYWORD_ONLY, OPTIONAL, OpInfo, PARAM_KINDS, ParamInfo, SHAPE, TABLE_VERSION, Table,
    UPDATED,
};
use crate::communicators::{self, BorrowerTable};
use crate::declarations::{self, DeclarationTable, LoadedDeclarations};
use crate::pointers::{items, text};
use crate::status::{Status, result_of};
use crate::{header, proxy};

/// A shared library whose crate uses [`export_ops!`](crate::export_ops). It stays loaded until the process ends.
///
/// Its ops are called as any others are. They may come from another version of oparg or of Rust, since only C types
/// cross. A call may have up to 511 tensors and scalars, and the values of scalars are checked only in phase two.
#[derive(Clone, Copy)]
pub struct OpLibrary {
    table: &'static Table,
    name: &'static str,
    ops: &'static [&'static Op],
}

/// What the ops of a library know of it.
#[derive(Clone, Copy)]
pub(crate) struct Loaded {
    pub table: &'static Table,
    pub name: &'static str,
}

impl Loaded {
    /// Turns a status of the library into a result.
    pub(crate) fn check(&self, status: Status) -> Result<()> {
        // SAFETY: the table's contract.
        result_of(status, || unsafe { message((self.table.get_last_error)()) })
    }
}

impl OpLibrary {
    /// Loads the file at `path`. Loading it again gives the same ops.
    ///
    /// # Safety
    /// It runs the file's code, which must be sound, and keep to the table's contract if it has the entry point.
    pub unsafe fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        // SAFETY: the caller's promise.
        let library = unsafe { open(path).and_then(|(table, declarations)| Self::adopt(table, declarations)) };
        library.map_err(|error| Error::new(ErrorKind::Unavailable, format!("cannot load ops from {path:?}: {error}")))
    }

    /// The name of its crate.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Its ops.
    pub fn ops(&self) -> &'static [&'static Op] {
        self.ops
    }

    /// Its op of this name.
    pub fn find(&self, name: &str) -> Option<&'static Op> {
        self.ops.iter().copied().find(|op| op.name() == name)
    }

    /// A C header with the two phases of each op. A program that includes it links this library, and nothing else.
    pub fn c_header(&self) -> Result<String> {
        header::for_library(self.name, self.ops)
    }

    /// # Safety
    /// The tables keep to their contracts.
    unsafe fn adopt(table: &'static Table, declarations: Option<&'static DeclarationTable>) -> Result<Self> {
        // Only so that a second load gives the same ops. No call looks here.
        static ADOPTED: Mutex<Vec<OpLibrary>> = Mutex::new(Vec::new());
        let mut adopted = ADOPTED.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&known) = adopted.iter().find(|known| std::ptr::eq(known.table, table)) {
            return Ok(known);
        }
        // SAFETY: the caller's promise.
        let (name, infos) = unsafe { (text(table.name, "name")?, items(table.ops, table.op_count, "ops")?) };
        let (loaded, mut ops) = (Loaded { table, name }, Vec::<&Op>::new());
        let declarations =
            declarations.map(|table| &*Box::leak(Box::new(LoadedDeclarations { library: loaded, table })));
        for info in infos {
            // SAFETY: as above.
            let op = unsafe { rebuild(info, declarations) }?;
            if ops.iter().any(|other| other.name() == op.name()) {
                return Err(Error::invalid(format!("it has two ops named {:?}", op.name())));
            }
            ops.push(with_closure(op, move |args, plan| proxy::plan(loaded, args, plan)));
        }
        let library = Self { table, name, ops: ops.leak() };
        watch_faults(move || loaded.check((table.check_faults)()));
        adopted.push(library);
        Ok(library)
    }
}

impl fmt::Debug for OpLibrary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OpLibrary").field("name", &self.name).field("ops", &self.ops).finish_non_exhaustive()
    }
}

/// # Safety
/// It is null or a C string.
unsafe fn message(text: *const c_char) -> String {
    // SAFETY: the caller's promise.
    if text.is_null() { "it gives no reason".into() } else { unsafe { CStr::from_ptr(text) }.to_string_lossy().into() }
}

/// # Safety
/// As for [`OpLibrary::load`].
unsafe fn open(path: &Path) -> Result<(&'static Table, Option<&'static DeclarationTable>)> {
    // The system would look for a bare name everywhere but here.
    let path = Path::new(".").join(path);
    // SAFETY: the caller's promise.
    let library = unsafe { libloading::Library::new(path.as_path()) }
        .map_err(|error| Error::invalid(load_failure(path.parent().unwrap_or(&path), &error)))?;
    // SAFETY: the entry point has this type in every version.
    let entry = *unsafe { library.get::<GetTable>("opargGetOpTable") }.map_err(|_| {
        Error::invalid("it has no function `opargGetOpTable`: its crate must be a `cdylib` that uses `export_ops!`")
    })?;
    // From here on it may have threads, and destructors for those of others.
    std::mem::forget(library);
    let mut error = std::ptr::null();
    // SAFETY: the caller's promise. A table of any version starts with that version.
    unsafe {
        let table = entry(TABLE_VERSION, &mut error);
        let reason = match table.cast::<u32>().as_ref() {
            Some(&TABLE_VERSION) => {
                let third = entry(communicators::VERSION, &mut error).cast::<BorrowerTable>();
                if third.cast::<u32>().as_ref() == Some(&communicators::VERSION) {
                    ((*third).borrow_from)(&communicators::LENDER);
                }
                let second = entry(declarations::VERSION, &mut error).cast::<DeclarationTable>();
                let is_offered = second.cast::<u32>().as_ref() == Some(&declarations::VERSION);
                return Ok((&*table, is_offered.then(|| &*second)));
            }
            Some(other) => format!("it has version {other}"),
            None => message(error),
        };
        Err(Error::invalid(format!("this oparg needs version {TABLE_VERSION} of the op table: {reason}")))
    }
}

/// The op that `info` describes, whose planner is still to be given.
///
/// # Safety
/// `info` keeps to the table's contract.
unsafe fn rebuild(info: &OpInfo, declarations: Option<&'static LoadedDeclarations>) -> Result<Op> {
    // SAFETY: the caller's promise.
    let (name, infos) = unsafe { (text(info.name, "name")?, items(info.params, info.param_count, "params")?) };
    // SAFETY: as above.
    let name_of = |info: &ParamInfo| unsafe { text(info.name, "name") };
    let (mut params, mut outputs, mut in_place) = (Vec::new(), Vec::new(), Vec::new());
    for info in infos.iter().filter(|info| info.flags & SHAPE == 0) {
        let (own, has) = (name_of(info)?, |flag: u32| info.flags & flag != 0);
        let kind = PARAM_KINDS.get(info.kind as usize).copied();
        let kind = kind.ok_or_else(|| Error::invalid(format!("{name}: `{own}` has the unknown kind {}", info.kind)))?;
        if info.output < 0 || has(UPDATED) {
            let param = Param::__new(own, kind, has(OPTIONAL));
            params.push(param.__keyword_only(has(KEYWORD_ONLY)).__typed_as_tensor(has(AS_TENSOR)));
        }
        if info.output >= 0 {
            outputs.push((info.output, Param::__new(own, kind, has(OPTIONAL) || has(UPDATED)).__output(has(DYNAMIC))));
        }
        for (_, input) in (0..u64::BITS).zip(infos).filter(|(bit, _)| info.in_place >> bit & 1 != 0) {
            in_place.push((own, name_of(input)?));
        }
    }
    outputs.sort_by_key(|&(index, _)| index);
    params.extend(outputs.into_iter().map(|(_, output)| output));
    let description = declarations.map(|declarations| declarations.ask(name, None)).transpose()?.unwrap_or_default();
    for (position, param) in params.iter_mut().enumerate() {
        if let Some(with) = description["parameters"][position]["updated_with"].as_u64() {
            *param = param.__updated_with(with as usize);
        }
    }
    Param::__number(&mut params);
    let op =
        Op::new(name, |_, _| Err(Error::invalid("it has no planner"))).params(params.leak()).in_place(in_place.leak());
    Ok(match declarations {
        Some(declarations) => op.__declared(declarations),
        None => op,
    })
}
