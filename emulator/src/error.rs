//! What can go wrong.

/// The result of loading or running.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure, with its cause in words.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// What a caller may want to tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// comgr is missing, or the architecture or an instruction is unknown.
    Unavailable,
    /// The code object or the dispatch is malformed.
    BadCode,
    /// The kernel stopped itself, as a failed assertion does.
    Trap,
    /// The kernel misused memory.
    Fault,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    pub(crate) fn damaged(what: impl std::fmt::Display) -> Self {
        Self::new(ErrorKind::BadCode, format!("the code object is damaged: {what}"))
    }

    /// Its kind.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}
