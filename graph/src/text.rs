//! Text from files, made safe to print.

use std::fmt;

const MAX_CHARS: usize = 80;

/// The start of `text` in quotes, with control characters escaped.
pub(crate) fn quoted(text: &str) -> impl fmt::Display {
    fmt::from_fn(move |f| match text.char_indices().nth(MAX_CHARS) {
        Some((end, _)) => write!(f, "{:?}…", &text[..end]),
        None => write!(f, "{text:?}"),
    })
}

/// A space and the quoted name, or nothing for an empty one.
pub(crate) fn name_suffix(name: &str) -> impl fmt::Display {
    fmt::from_fn(move |f| if name.is_empty() { Ok(()) } else { write!(f, " {}", quoted(name)) })
}
