//! What `#[op]` declared, across the C boundary. A library offers it as a second table, which earlier releases lack.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::ptr::null;

use oparg_runtime::Op;
use oparg_runtime::internal::{Declaration, apply_rules, description};
use oparg_tensor::{Error, Result};
use serde_json::Value;

use crate::export::exported_op;
use crate::load::Loaded;
use crate::pointers::{out, text};
use crate::status::{Status, c_string, guard};

/// What the entry point is given to ask for this table. It is far from the versions of the op table.
pub(crate) const VERSION: u32 = 0x4443_0001;

/// It never changes.
#[repr(C)]
pub(crate) struct DeclarationTable {
    pub version: u32,
    /// Takes an op's name, and the JSON of a call's arguments or else null. It gives the JSON of the outputs, or else
    /// of the op's description, which lasts until this thread asks again.
    ask: unsafe extern "C" fn(*const c_char, *const c_char, *mut *const c_char) -> Status,
}

pub(crate) static TABLE: DeclarationTable = DeclarationTable { version: VERSION, ask };

fn parse(json: &str) -> Result<Value> {
    serde_json::from_str(json).map_err(|error| Error::invalid(format!("an op's declaration is not JSON: {error}")))
}

/// # Safety
/// The texts are null or C strings, and `answer` is null or can be written.
unsafe extern "C" fn ask(op: *const c_char, arguments: *const c_char, answer: *mut *const c_char) -> Status {
    thread_local! {
        static ANSWER: RefCell<CString> = RefCell::default();
    }
    // SAFETY: the caller's promise.
    guard(|| unsafe {
        let (answer, op) = (out(answer, null(), "answer")?, exported_op(text(op, "op")?)?);
        let json = if arguments.is_null() {
            description(op)
        } else {
            apply_rules(op, &parse(text(arguments, "arguments")?)?)?
        };
        ANSWER.set(c_string(&json.to_string()));
        *answer = ANSWER.with_borrow(|json| json.as_ptr());
        Ok(())
    })
}

/// The declaration of every op in a loaded library.
#[derive(Clone, Copy)]
pub(crate) struct LoadedDeclarations {
    pub library: Loaded,
    pub table: &'static DeclarationTable,
}

impl LoadedDeclarations {
    pub(crate) fn ask(&self, op: &str, arguments: Option<&Value>) -> Result<Value> {
        let (op, arguments) = (c_string(op), arguments.map(|json| c_string(&json.to_string())));
        let (arguments, mut answer) = (arguments.as_deref().map_or(null(), |json| json.as_ptr()), null());
        // SAFETY: the table's contract. The answer is read before this thread asks again.
        unsafe {
            self.library.check((self.table.ask)(op.as_ptr(), arguments, &mut answer))?;
            parse(text(answer, "answer")?)
        }
    }
}

impl Declaration for LoadedDeclarations {
    fn description(&self, op: &Op) -> Value {
        self.ask(op.name(), None).unwrap_or_default()
    }

    fn apply_rules(&self, op: &Op, arguments: &Value) -> Result<Value> {
        self.ask(op.name(), Some(arguments))
    }
}
