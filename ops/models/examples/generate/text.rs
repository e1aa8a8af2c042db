//! Between text and tokens.

use std::io::Write;
use std::path::Path;

use tokenizers::Tokenizer;

use crate::model::Result;

pub struct Vocabulary(Tokenizer);

impl Vocabulary {
    pub fn read(path: &Path) -> Result<Self> {
        let failure = |error| format!("{}: {error}", path.display());
        Ok(Self(Tokenizer::from_file(path).map_err(failure)?))
    }

    pub fn encode(&self, text: &str) -> Result<Vec<i32>> {
        let encoding = self.0.encode(text, true)?;
        Ok(encoding
            .get_ids()
            .iter()
            .map(|id| id.cast_signed())
            .collect())
    }

    /// `message` as a user's turn in ChatML, followed by the start of the answer.
    pub fn chat(&self, message: &str) -> Result<String> {
        if self.0.token_to_id("<|im_start|>").is_none() {
            return Err("--chat needs a model that was tuned on ChatML, such as SmolLM2".into());
        }
        Ok(format!(
            "<|im_start|>user\n{message}<|im_end|>\n<|im_start|>assistant\n"
        ))
    }

    pub fn decode(&self, tokens: &[i32]) -> Result<String> {
        let ids: Vec<u32> = tokens.iter().map(|id| id.cast_unsigned()).collect();
        self.0.decode(&ids, true)
    }

    /// A function that prints the text of each token. It holds back half a character.
    pub fn printer(&self) -> impl FnMut(i32) -> Result<()> {
        let mut stream = self.0.decode_stream(true);
        move |token| print(&stream.step(token.cast_unsigned())?.unwrap_or_default())
    }
}

/// Shows `text` at once. Unlike `print!`, it does not panic when the reader has gone.
pub fn print(text: &str) -> Result<()> {
    let mut out = std::io::stdout().lock();
    out.write_all(text.as_bytes())?;
    Ok(out.flush()?)
}
