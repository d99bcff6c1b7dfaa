//! Finds directives and words in C++ text. It evaluates no `#if`, so it finds more than a compiler would.

fn is_in_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

pub(crate) fn is_identifier(text: &str) -> bool {
    text.starts_with(|first: char| !first.is_ascii_digit()) && text.chars().all(is_in_word)
}

/// The words outside `//` comments.
pub(super) fn words(text: &str) -> impl Iterator<Item = &str> {
    let code = text.lines().filter_map(|line| line.split("//").next());
    code.flat_map(|line| line.split(|character| !is_in_word(character))).filter(|word| !word.is_empty())
}

/// What follows the name, if the line is that directive.
fn directive<'t>(line: &'t str, name: &str) -> Option<&'t str> {
    let rest = line.trim_start().strip_prefix('#')?.trim_start().strip_prefix(name)?;
    (!rest.starts_with(is_in_word)).then(|| rest.trim_start())
}

pub(super) fn defined_macros(text: &str) -> impl Iterator<Item = &str> {
    text.lines().filter_map(|line| words(directive(line, "define")?).next())
}

#[derive(Clone, Copy)]
pub(super) enum Include<'t> {
    Quoted(&'t str),
    Angled(&'t str),
    /// A macro gives the name.
    Computed,
}

impl<'t> Include<'t> {
    pub(super) fn on_line(line: &'t str) -> Option<Self> {
        let rest = directive(line, "include")?;
        let between = |open, close| Some(rest.strip_prefix(open)?.split_once(close)?.0);
        Some(between('"', '"').map(Self::Quoted).or(between('<', '>').map(Self::Angled)).unwrap_or(Self::Computed))
    }

    pub(super) fn name(self) -> Option<&'t str> {
        match self {
            Self::Quoted(name) | Self::Angled(name) => Some(name),
            Self::Computed => None,
        }
    }
}

pub(super) fn includes(text: &str) -> impl Iterator<Item = Include<'_>> {
    text.lines().filter_map(Include::on_line)
}
