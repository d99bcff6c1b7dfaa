//! Finding the `__constant__` and `__device__` variables of a loaded kernel.

use object::{Object, ObjectSymbol, SymbolKind};
use oparg_tensor::{Error, Result};

use super::{Function, elf};
use crate::Platform;

/// Whether `symbol` is the mangled or plain name of a variable such as `filters::gain`, which may be static.
fn is_symbol_of(symbol: &str, name: &str) -> bool {
    let Some(mut rest) = symbol.strip_prefix("_Z") else { return name.rsplit("::").next() == Some(symbol) };
    let mut parts = Vec::new();
    loop {
        // `N` opens a nested name and `L` marks a static one. Each part follows its length.
        rest = rest.trim_start_matches(['N', 'L']);
        let digits = rest.bytes().take_while(u8::is_ascii_digit).count();
        let Some((part, after)) = rest[..digits].parse().ok().and_then(|len| rest[digits..].split_at_checked(len))
        else {
            break;
        };
        parts.push(part);
        rest = after;
    }
    // The compilers' own names for what has no name, or is static.
    parts.retain(|part| !part.starts_with("_INTERNAL_") && !part.starts_with("_GLOBAL__N"));
    (rest.is_empty() || rest.starts_with(['E', '.'])) && parts.into_iter().eq(name.split("::"))
}

impl Function {
    /// The address of the variable `name`, which row `row` of the kernel's table of variables describes.
    pub(crate) fn variable(&self, row: usize, name: &str) -> Result<u64> {
        let driver = self.device.driver();
        if self.device.info().platform == Platform::Host && driver.as_gpu().is_none() {
            let table = driver.variable(&self.loaded, "oparg_variable_addresses")?;
            // SAFETY: the table is in the loaded library, and has an address for each row.
            return Ok(unsafe { std::ptr::with_exposed_provenance::<u64>(table as usize).add(row).read() });
        }
        let file = elf(&self.loaded.binary.image)?;
        let variables = file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Data);
        let found = variables.filter_map(|symbol| symbol.name().ok()).filter(|symbol| is_symbol_of(symbol, name));
        // A mangled name has the namespaces too, so it is the surer match.
        let symbol = found.max_by_key(|symbol| symbol.len()).ok_or_else(|| {
            Error::invalid("the binary lacks it: it must be `__constant__` or `__device__`, with its namespaces given")
        })?;
        driver.variable(&self.loaded, symbol).map_err(|error| match self.device.info().platform {
            Platform::Amd => Error::new(error.kind(), format!("{error}; on AMD it must not be `static`")),
            _ => error,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::is_symbol_of;

    #[test]
    fn plain_nested_and_static_names_are_found_and_no_others() {
        assert!(is_symbol_of("gain", "gain") && is_symbol_of("_ZL4gain", "gain"));
        for symbol in ["_ZN2ns4gainE", "_ZN2nsL4gainE", "_ZN27_INTERNAL_00000000_4_a_cu_t2ns4gainE"] {
            assert!(is_symbol_of(symbol, "ns::gain") && !is_symbol_of(symbol, "gain"), "{symbol}");
        }
        assert!(!is_symbol_of("_ZN2ns5gainsE", "ns::gain") && !is_symbol_of("_Z4gainIfE", "gain"));
    }
}
