//! Comparisons with another implementation's results, and with the host's.

use std::fmt::Debug;

use oparg::DataType;
use serde_json::Value;

use super::Result;
use super::tokenizer::Tokenizer;

const LOGIT_TOLERANCE: f32 = 2e-3;

/// What another implementation made of a prompt.
pub(crate) struct Reference {
    prompt: String,
    pub prompt_ids: Vec<i64>,
    pub new_ids: Vec<i64>,
    new_text: String,
    top_logits: Vec<f32>,
}

impl Reference {
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self> {
        let json: Value = serde_json::from_slice(bytes)?;
        macro_rules! read_fields {
            ($($name:ident),*) => {
                Self {$(
                    $name: serde_json::from_value(json[stringify!($name)].clone())
                        .map_err(|error| format!("`{}`: {error}", stringify!($name)))?,
                )*}
            };
        }
        let reference = read_fields!(prompt, prompt_ids, new_ids, new_text, top_logits);
        if reference.new_ids.is_empty() || reference.new_ids.len() != reference.top_logits.len() {
            return Err("`new_ids` and `top_logits` must be equally long, and not empty".into());
        }
        Ok(reference)
    }

    /// Checks that the tokenizer makes the same of both texts.
    pub(crate) fn compare_texts(&self, tokenizer: &Tokenizer) -> Result<()> {
        expect_equal("the prompt's tokens", &tokenizer.encode(&self.prompt)?, &self.prompt_ids)?;
        expect_equal("the new text", &tokenizer.decode(&self.new_ids)?, &self.new_text)
    }

    /// Checks the new token of this `number` and the logits that chose it, and gives how far its own logit is off.
    pub(crate) fn compare(&self, number: usize, token: i64, logits: &[f32]) -> Result<f32> {
        expect_equal(&format!("new token {number}"), token, self.new_ids[number])?;
        let (logit, expected) = (logits[token as usize], self.top_logits[number]);
        if logit.is_nan() || (logit - expected).abs() > LOGIT_TOLERANCE {
            return Err(format!("the logit of new token {number}: expected {expected}, found {logit}").into());
        }
        Ok((logit - expected).abs())
    }
}

pub(crate) fn expect_equal<T: PartialEq + Debug>(what: &str, found: T, expected: T) -> Result<()> {
    if found == expected { Ok(()) } else { Err(format!("{what}: expected {expected:?}, found {found:?}").into()) }
}

/// Checks that logits differ from the host's by no more than rounding to `dtype` explains, and gives by how much.
pub(crate) fn compare_with_host(what: &str, dtype: DataType, logits: &[f32], on_host: &[f32]) -> Result<f32> {
    let tolerance = match dtype {
        DataType::BF16 => 0.2,
        DataType::F16 => 0.03,
        _ => 1e-3,
    };
    let error = relative_error(logits, on_host);
    if error.is_nan() || error > tolerance {
        return Err(
            format!("{what}: logits differ from the host's by {error:.1e} of their size, over {tolerance}").into()
        );
    }
    Ok(error)
}

/// The largest difference, over the root mean square of `expected`. It is NaN if any value is.
fn relative_error(found: &[f32], expected: &[f32]) -> f32 {
    let size = (expected.iter().map(|value| value * value).sum::<f32>() / expected.len() as f32).sqrt();
    let differences = found.iter().zip(expected).map(|(found, expected)| (found - expected).abs());
    differences.max_by(f32::total_cmp).unwrap_or(f32::NAN) / size
}
