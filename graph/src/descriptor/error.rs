use super::Attribute;

pub(super) type Result<T> = std::result::Result<T, DescriptorError>;

/// The `HIPDNN_STATUS_` of a failure. `as i32` gives hipDNN's number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[repr(i32)]
pub enum Status {
    /// A set after finalizing, or a get before.
    NotInitialized = 1,
    /// A wrong type, count or value, or something missing when finalizing.
    BadParam = 2,
    /// No elements on a set, or no count on a size query.
    BadParamNullPointer = 3,
    /// A descriptor was given to another before it was finalized.
    BadParamNotFinalized = 4,
    /// The descriptor has no such attribute, or it is read-only.
    NotSupported = 8,
}

/// A refused descriptor call: hipDNN's status, and a message that says why.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct DescriptorError {
    status: Status,
    message: String,
}

impl DescriptorError {
    /// What hipDNN returns for this failure.
    pub fn status(&self) -> Status {
        self.status
    }

    pub(super) fn context(self, verb: &str, attribute: Attribute) -> Self {
        Self { message: format!("cannot {verb} {attribute:?}: {}", self.message), ..self }
    }
}

pub(super) fn refuse<T>(status: Status, message: impl Into<String>) -> Result<T> {
    Err(DescriptorError { status, message: message.into() })
}

impl From<DescriptorError> for oparg_tensor::Error {
    fn from(error: DescriptorError) -> Self {
        Self::invalid(error.message)
    }
}
