//! An instance's template arguments and defines.
//!
//! Every launch that is planned looks its instance up, so they are one string of bytes, which is quick to build, to hash
//! and to compare. It is a row of records:
//!
//! | tag, in one byte | number, in eight | then |
//! |---|---|---|
//! | a type, an integer or a bool | its value | nothing |
//! | code, a define's name, a define's value | the length of the text | the text |

use std::fmt::Display;
use std::io::Write;

use oparg_tensor::DataType;

const TYPE: u8 = 0;
const INTEGER: u8 = 1;
const BOOL: u8 = 2;
const CODE: u8 = 3;
const NAME: u8 = 4;
const VALUE: u8 = 5;

/// Enough that few variants grow.
const FIRST_CAPACITY: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum TemplateArg<'a> {
    Type(DataType),
    Integer(i64),
    Bool(bool),
    Code(&'a str),
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Variant(Vec<u8>);

impl Variant {
    #[inline]
    pub(crate) fn new() -> Self {
        Self(Vec::with_capacity(FIRST_CAPACITY))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub(crate) fn add_argument(&mut self, argument: TemplateArg<'_>) {
        match argument {
            TemplateArg::Type(dtype) => self.start_record(TYPE, dtype as u64),
            TemplateArg::Integer(value) => self.start_record(INTEGER, value.cast_unsigned()),
            TemplateArg::Bool(value) => self.start_record(BOOL, value.into()),
            TemplateArg::Code(code) => self.add_text(CODE, code),
        }
    }

    pub(crate) fn add_define(&mut self, name: &str, value: &dyn Display) {
        self.add_text(NAME, name);
        self.start_record(VALUE, 0);
        let start = self.0.len();
        write!(self.0, "{value}").expect("a `Vec` takes any text");
        let length = (self.0.len() - start) as u64;
        self.0[start - 8..start].copy_from_slice(&length.to_le_bytes());
    }

    #[inline]
    fn add_text(&mut self, tag: u8, text: &str) {
        self.start_record(tag, text.len() as u64);
        self.0.extend_from_slice(text.as_bytes());
    }

    #[inline]
    fn start_record(&mut self, tag: u8, number: u64) {
        let mut record = [tag; 9];
        record[1..].copy_from_slice(&number.to_le_bytes());
        self.0.extend_from_slice(&record);
    }

    /// Each one's tag, number and text.
    fn records(&self) -> impl Iterator<Item = (u8, u64, &str)> {
        let mut rest = &self.0[..];
        std::iter::from_fn(move || {
            let tag = *rest.split_off_first()?;
            let number = u64::from_le_bytes(*rest.split_off(..8)?.first_chunk()?);
            let text = rest.split_off(..if tag < CODE { 0 } else { number as usize })?;
            Some((tag, number, str::from_utf8(text).expect("it was written as text")))
        })
    }

    pub(crate) fn arguments(&self) -> impl Iterator<Item = TemplateArg<'_>> {
        self.records().filter_map(|(tag, number, text)| match tag {
            TYPE => Some(TemplateArg::Type(DataType::ALL[number as usize])),
            INTEGER => Some(TemplateArg::Integer(number.cast_signed())),
            BOOL => Some(TemplateArg::Bool(number != 0)),
            CODE => Some(TemplateArg::Code(text)),
            _ => None,
        })
    }

    /// Each one's name and value.
    pub(crate) fn defines(&self) -> impl Iterator<Item = (&str, &str)> {
        let texts = |wanted| self.records().filter_map(move |(tag, _, text)| (tag == wanted).then_some(text));
        texts(NAME).zip(texts(VALUE))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_added_is_read_back() {
        use TemplateArg::*;
        let arguments = [Integer(i64::MIN), Code(""), Type(DataType::I4), Code("\u{4}é"), Bool(true), Integer(-1)];
        let mut variant = Variant::new();
        arguments.into_iter().for_each(|argument| variant.add_argument(argument));
        variant.add_define("EMPTY", &"");
        variant.add_define("LONG", &format_args!("{:300}", 7));
        assert!(variant.arguments().eq(arguments));
        assert!(variant.defines().eq([("EMPTY", ""), ("LONG", &*format!("{:300}", 7))]));
    }
}
