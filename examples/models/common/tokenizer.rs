//! From text to tokens and back.

use std::io::Write;

use tokenizers::{DecodeOptions, DecodeStream, EncodeOptions};

use super::Result;

/// Its tokens are `i64`, as the ops take them.
pub(crate) struct Tokenizer {
    inner: tokenizers::Tokenizer,
    /// The tokens that end a text.
    ends: Vec<i64>,
}

impl Tokenizer {
    pub(crate) fn new(inner: tokenizers::Tokenizer, ends: Vec<i64>) -> Self {
        Self { inner, ends }
    }

    pub(crate) fn encode(&self, text: &str) -> Result<Vec<i64>> {
        let encodings = self.inner.encode(text, &EncodeOptions::default()).wait()?;
        Ok(encodings[0].ids().iter().map(|&id| id.into()).collect())
    }

    pub(crate) fn decode(&self, tokens: &[i64]) -> Result<String> {
        self.inner.decode(&self.ids_of(tokens)?, &DecodeOptions::keep_specials())
    }

    pub(crate) fn is_end_of_text(&self, token: i64) -> bool {
        self.ends.contains(&token)
    }

    /// For the text that follows `prompt`. Some tokenizers would drop its first space if they saw it alone.
    pub(crate) fn printer<W: Write>(&self, prompt: &[i64], target: W) -> Result<Printer<'_, W>> {
        let stream = self.inner.decode_stream(self.ids_of(prompt)?, DecodeOptions::keep_specials());
        Ok(Printer { tokenizer: self, stream, pending: Vec::new(), target })
    }

    fn ids_of(&self, tokens: &[i64]) -> Result<Vec<u32>> {
        let id_of = |&token: &i64| {
            let id = u32::try_from(token).ok().filter(|&id| self.inner.id_to_token(id).is_some());
            id.ok_or_else(|| format!("the vocabulary has no token {token}").into())
        };
        tokens.iter().map(id_of).collect()
    }
}

/// Writes text token by token.
pub(crate) struct Printer<'t, W> {
    tokenizer: &'t Tokenizer,
    stream: DecodeStream,
    /// The tokens whose last character is not yet whole.
    pending: Vec<i64>,
    target: W,
}

impl<W: Write> Printer<'_, W> {
    pub(crate) fn add(&mut self, token: i64) -> Result<()> {
        self.pending.push(token);
        if let Some(piece) = self.stream.step(&self.tokenizer.ids_of(&[token])?)? {
            self.pending.clear();
            write!(self.target, "{piece}")?;
            self.target.flush()?;
        }
        Ok(())
    }

    /// Writes what is left, and ends the line.
    pub(crate) fn finish(mut self) -> Result<()> {
        Ok(writeln!(self.target, "{}", self.tokenizer.decode(&self.pending)?)?)
    }
}
