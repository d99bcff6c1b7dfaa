//! Errors that know the path to the value at fault.

use std::fmt::Display;

use oparg_tensor::Error;

pub(crate) type Parsed<T> = Result<T, Fault>;

/// The path grows from its end as the error travels outwards, so a read that succeeds never builds one.
pub(crate) struct Fault {
    path: String,
    message: String,
}

impl Fault {
    #[cold]
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { path: String::new(), message: message.into() }
    }

    /// For something that only a hipDNN newer than our schema has.
    pub(crate) fn newer(what: impl Display) -> Self {
        Self::new(format!("{what} belongs to a newer hipDNN, and is not supported"))
    }
}

pub(crate) trait Within {
    fn at_key(self, key: &str) -> Self;
    fn at_index(self, index: usize) -> Self;
}

impl<T> Within for Parsed<T> {
    fn at_key(self, key: &str) -> Self {
        self.map_err(|fault| Fault { path: format!(".{key}{}", fault.path), ..fault })
    }

    fn at_index(self, index: usize) -> Self {
        self.map_err(|fault| Fault { path: format!("[{index}]{}", fault.path), ..fault })
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::new(error.to_string())
    }
}

impl From<Fault> for Error {
    fn from(Fault { path, message }: Fault) -> Self {
        let error = Self::invalid(message);
        if path.is_empty() { error } else { error.context(path.trim_start_matches('.')) }
    }
}
