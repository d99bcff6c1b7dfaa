//! Messages that a `const fn` can build.

use std::fmt;

const CAPACITY: usize = 384;
/// Longer names are cut, so that the rule always fits.
const LONGEST_NAME: usize = 64;

/// What takes the place of a `{}` in a message.
pub(super) enum Value<'a> {
    /// Shown in backticks.
    Name(&'a str),
    Text(&'static str),
    Number(usize),
}

/// Why a signature does not resolve: the rule, and the tensor or scalar that breaks it.
#[derive(Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("{}", self.message())]
pub struct SignatureError {
    bytes: [u8; CAPACITY],
    len: usize,
}

impl SignatureError {
    pub(super) const fn new(template: &'static str, values: &[Value<'_>]) -> Self {
        let mut error = Self { bytes: [0; CAPACITY], len: 0 };
        error.push(b"signature: ");
        let mut rest = template.as_bytes();
        let mut next = 0;
        loop {
            match rest {
                [b'{', b'}', tail @ ..] => {
                    match values[next] {
                        Value::Name(name) => error.push_name(name),
                        Value::Text(text) => error.push(text.as_bytes()),
                        Value::Number(number) => error.push_number(number),
                    }
                    (rest, next) = (tail, next + 1);
                }
                [byte, tail @ ..] => {
                    error.push(&[*byte]);
                    rest = tail;
                }
                [] => return error,
            }
        }
    }

    /// The message, as `Display` prints it.
    pub const fn message(&self) -> &str {
        match str::from_utf8(self.bytes.split_at(self.len).0) {
            Ok(message) => message,
            Err(_) => panic!("names are cut only between characters"),
        }
    }

    /// In a `const` item, this fails the build.
    #[track_caller]
    pub(super) const fn raise(&self) -> ! {
        panic!("{}", self.message())
    }

    const fn push(&mut self, bytes: &[u8]) {
        each!(index in 0..bytes.len() => {
            self.bytes[self.len + index] = bytes[index];
        });
        self.len += bytes.len();
    }

    const fn push_name(&mut self, name: &str) {
        let (shown, cut) = name.split_at(name.floor_char_boundary(LONGEST_NAME));
        self.push(b"`");
        self.push(shown.as_bytes());
        self.push(if cut.is_empty() { b"`" } else { b"...`" });
    }

    const fn push_number(&mut self, number: usize) {
        if number >= 10 {
            self.push_number(number / 10);
        }
        self.push(&[b'0' + (number % 10) as u8]);
    }
}

pub(super) const fn refuse<T>(template: &'static str, values: &[Value<'_>]) -> Result<T, SignatureError> {
    Err(SignatureError::new(template, values))
}

impl fmt::Debug for SignatureError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())
    }
}

impl From<SignatureError> for oparg_tensor::Error {
    fn from(error: SignatureError) -> Self {
        Self::invalid(error.message())
    }
}
