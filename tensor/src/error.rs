use std::fmt;

/// The result of any oparg call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What sort of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument is of the wrong kind or dtype.
    WrongType,
    /// An argument has a value, shape or layout that the call does not accept.
    InvalidArgument,
    /// A launch does not fit the compiled kernel or the device's limits.
    InvalidLaunch,
    /// A kernel did not compile.
    Compile,
    /// A device, library or compiler is missing.
    Unavailable,
    /// The device has too little free memory.
    OutOfMemory,
    /// The driver, or a library on top of it, reported a failure.
    Driver,
    /// A valid graph or signature uses a feature that oparg cannot run.
    Unsupported,
}

/// An error whose message names the op, the argument, the rule and the value found.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}", self.0.1)]
pub struct Error(Box<(ErrorKind, String)>);

impl Error {
    /// An error of any kind.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new((kind, message.into())))
    }

    /// An [`ErrorKind::InvalidArgument`]. In a planner, leave the op's name out: it is added.
    #[cold]
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidArgument, message)
    }

    /// What sort of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.0
    }

    /// Puts `place: ` before the message.
    #[cold]
    #[must_use]
    pub fn context(mut self, place: impl fmt::Display) -> Self {
        self.0.1 = format!("{place}: {}", self.0.1);
        self
    }
}

// `main` and `unwrap` print this form, so a compiler's message must keep its line breaks.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}
