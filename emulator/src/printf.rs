//! Formats what a kernel passed to `printf`: the format's text, then a word for each number and the text of each string.

use std::ffi::CString;

/// The most bytes that one conversion gives.
const LONGEST_FIELD: usize = 4096;

struct Arguments<'a>(&'a [u64]);

impl Arguments<'_> {
    fn number(&mut self) -> u64 {
        self.0.split_off_first().copied().unwrap_or(0)
    }

    fn text(&mut self) -> Vec<u8> {
        let text: Vec<_> = self.0.iter().flat_map(|word| word.to_le_bytes()).take_while(|&byte| byte != 0).collect();
        self.0 = self.0.get(text.len() / 8 + 1..).unwrap_or_default();
        text
    }
}

pub(crate) fn format(message: &[u64]) -> Vec<u8> {
    let mut arguments = Arguments(message);
    let mut bytes = arguments.text().into_iter();
    let mut output = Vec::new();
    while let Some(byte) = bytes.next() {
        if byte == b'%' {
            output.extend(convert(&mut bytes, &mut arguments));
        } else {
            output.push(byte);
        }
    }
    output
}

/// Reads what follows a `%`. The C library sees only a specification rebuilt here, which fits the value given with it.
fn convert(format: &mut impl Iterator<Item = u8>, arguments: &mut Arguments<'_>) -> Vec<u8> {
    let (mut specification, mut bits) = (String::from("%"), 32);
    let conversion = loop {
        match format.next() {
            Some(b'*') => specification += &(arguments.number() as i16).to_string(),
            Some(flag @ (b'0'..=b'9' | b'-' | b'+' | b' ' | b'#' | b'.')) => specification.push(flag.into()),
            Some(b'h') => bits = (bits / 2).max(8),
            Some(b'l' | b'z' | b'j' | b't') => bits = 64,
            other => break char::from(other.unwrap_or(b'%')),
        }
    };
    let mut field = vec![0u8; LONGEST_FIELD];
    let to = field.as_mut_ptr().cast();
    let with = |length: &str| CString::new(format!("{specification}{length}{conversion}")).unwrap_or_default();
    let unused = 64 - bits;
    // SAFETY: each call has one conversion, a value of its type, and the buffer's true size.
    let length = unsafe {
        match conversion {
            'd' | 'i' => {
                libc::snprintf(to, LONGEST_FIELD, with("ll").as_ptr(), (arguments.number() as i64) << unused >> unused)
            }
            'o' | 'u' | 'x' | 'X' => {
                libc::snprintf(to, LONGEST_FIELD, with("ll").as_ptr(), arguments.number() << unused >> unused)
            }
            'a' | 'A' | 'e' | 'E' | 'f' | 'F' | 'g' | 'G' => {
                libc::snprintf(to, LONGEST_FIELD, with("").as_ptr(), f64::from_bits(arguments.number()))
            }
            'c' => libc::snprintf(to, LONGEST_FIELD, with("").as_ptr(), arguments.number() as libc::c_int),
            'p' => libc::snprintf(to, LONGEST_FIELD, with("").as_ptr(), arguments.number() as *const u8),
            's' => {
                let text = CString::new(arguments.text()).unwrap_or_default();
                libc::snprintf(to, LONGEST_FIELD, with("").as_ptr(), text.as_ptr())
            }
            other => return vec![other as u8],
        }
    };
    field.truncate((length.max(0) as usize).min(LONGEST_FIELD - 1));
    field
}
