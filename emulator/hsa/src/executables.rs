//! Loading code objects, and finding their symbols.

use std::ffi::{CStr, c_char};
use std::sync::{Arc, Mutex};

use oparg_emulator::Module;

use crate::agents::Agent;
use crate::{Answer, Status, UserData, lock, memory, succeed, visit};

// Attributes of a symbol.
const TYPE: u32 = 0;
const VARIABLE_SIZE: u32 = 9;
const VARIABLE_IS_CONST: u32 = 10;
const KERNEL_DYNAMIC_CALLSTACK: u32 = 15;
const VARIABLE_ADDRESS: u32 = 21;
const KERNEL_OBJECT: u32 = 22;

static LOADED: Mutex<Vec<Arc<Module>>> = Mutex::new(Vec::new());

struct Reader(Vec<u8>);

/// HIP puts one code object in each.
#[derive(Default)]
struct Executable {
    module: Option<Arc<Module>>,
    symbols: Vec<Symbol>,
}

/// A variable, or a kernel's descriptor.
struct Symbol {
    name: String,
    address: u64,
    size: u32,
    is_kernel: bool,
    has_dynamic_stack: bool,
}

pub(crate) fn module_at(address: u64) -> Option<Arc<Module>> {
    lock(&LOADED).iter().find(|module| module.range().contains(&address)).cloned()
}

succeed!(hsa_executable_freeze);

#[unsafe(no_mangle)]
extern "C" fn hsa_code_object_reader_create_from_memory(image: *const u8, bytes: usize, answer: Answer) -> Status {
    // SAFETY: HIP passes an image of that length.
    answer.give(Box::new(Reader(unsafe { std::slice::from_raw_parts(image, bytes) }.to_vec())))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_code_object_reader_destroy(_reader: Option<Box<Reader>>) -> Status {
    Status::SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn hsa_executable_create_alt(_profile: u32, _rounding: u32, _options: usize, answer: Answer) -> Status {
    answer.give(Box::<Executable>::default())
}

#[unsafe(no_mangle)]
extern "C" fn hsa_executable_destroy(executable: Option<Box<Executable>>) -> Status {
    if let Some(module) = executable.and_then(|executable| executable.module) {
        memory::unmap(module.range().start);
        lock(&LOADED).retain(|other| !Arc::ptr_eq(other, &module));
    }
    Status::SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn hsa_executable_load_agent_code_object(
    executable: &mut Executable,
    agent: &Agent,
    reader: &Reader,
) -> Status {
    let Some(emulator) = &agent.emulator else { return Status::INVALID_ARGUMENT };
    let Ok(module) = emulator.load(&reader.0).inspect_err(|error| eprintln!("emulated GPU: {error}")) else {
        return Status::INVALID_CODE_OBJECT;
    };
    for symbol in module.symbols().iter().filter(|symbol| !symbol.is_function) {
        let kernel = module.kernels().iter().find(|kernel| kernel.descriptor == symbol.address);
        executable.symbols.push(Symbol {
            name: symbol.name.clone(),
            address: symbol.address,
            size: symbol.size as u32,
            is_kernel: kernel.is_some(),
            has_dynamic_stack: kernel.is_some_and(|kernel| kernel.has_dynamic_stack),
        });
    }
    memory::map(module.range());
    lock(&LOADED).push(executable.module.insert(Arc::new(module)).clone());
    Status::SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn hsa_executable_get_symbol_by_name(
    executable: &Executable,
    name: *const c_char,
    _agent: usize,
    answer: Answer,
) -> Status {
    // SAFETY: HIP passes a C string.
    let name = unsafe { CStr::from_ptr(name) }.to_bytes();
    let found = executable.symbols.iter().find(|symbol| symbol.name.as_bytes() == name);
    found.map_or(Status::INVALID_SYMBOL_NAME, |symbol| answer.give(symbol))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_executable_iterate_symbols(
    executable: &Executable,
    visitor: extern "C" fn(&Executable, &Symbol, UserData) -> Status,
    data: UserData,
) -> Status {
    visit(&executable.symbols, |symbol| visitor(executable, symbol, data))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_executable_symbol_get_info(symbol: &Symbol, attribute: u32, answer: Answer) -> Status {
    match attribute {
        TYPE => answer.give(u32::from(symbol.is_kernel)),
        KERNEL_OBJECT | VARIABLE_ADDRESS => answer.give(symbol.address),
        VARIABLE_SIZE => answer.give(symbol.size),
        VARIABLE_IS_CONST => answer.give(false),
        KERNEL_DYNAMIC_CALLSTACK => answer.give(symbol.has_dynamic_stack),
        _ => Status::INVALID_ARGUMENT,
    }
}
