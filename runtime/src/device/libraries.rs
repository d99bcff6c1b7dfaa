//! The optional libraries of a GPU's vendor.

use std::cell::Cell;
use std::env;
use std::ffi::c_void;
use std::ptr::NonNull;

use oparg_tensor::{ErrorKind, Result};

use crate::driver::Room;
use crate::driver::library::{Search, file_of};
use crate::{Device, lock};

impl Device {
    /// Finds an optional library of this GPU's vendor, which then stays loaded.
    ///
    /// If the environment has `variable`, that names the file, which must work; `none` or an empty value asks for no
    /// library. Otherwise `names` are tried in the places where the GPU's runtime is looked for. `accept` runs
    /// as in [`Device::enter`], is lent a function that finds the file's symbols, and turns the file down with an
    /// [`ErrorKind::Unavailable`]. The result is `None` if no file serves, or this is no real GPU.
    ///
    /// # Safety
    /// Loading a file of one of those names, which runs its initialisers, must be sound.
    pub unsafe fn find_library<T>(
        &self,
        variable: &str,
        names: &[&str],
        mut accept: impl FnMut(&dyn Fn(&str) -> Option<NonNull<c_void>>) -> Result<T>,
    ) -> Result<Option<T>> {
        let Some(toolkit) = self.0.toolkit else { return Ok(None) };
        let note = |outcome: String| lock(&self.0.searches).insert(variable.into(), outcome);
        if env::var_os(variable).is_some_and(|path| path.is_empty() || path == "none") {
            note("turned off".into());
            return Ok(None);
        }
        let (search, last_symbol) = (Search { variable, names, toolkit }, Cell::new(None));
        let found = search.find(|library| {
            let resolve = |name: &str| library.symbol(name).inspect(|&symbol| last_symbol.set(Some(symbol)));
            self.0.with_room(|| self.enter(|| accept(&resolve)))
        });
        note(match &found {
            Ok(_) => last_symbol.get().and_then(file_of).unwrap_or_default().display().to_string(),
            Err(error) => error.to_string(),
        });
        match found {
            Err(error) if error.kind() == ErrorKind::Unavailable && search.named().is_none() => Ok(None),
            found => found.map(Some),
        }
    }
}
