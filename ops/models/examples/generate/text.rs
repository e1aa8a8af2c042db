//! Between text and tokens.

use std::io::Write;
use std::path::Path;

use tokenizers::Tokenizer;

use crate::model::Result;

/// Prints the text of each token that it is given. It holds back half a character.
pub type Printer<'a> = Box<dyn FnMut(i32) -> Result<()> + 'a>;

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

    /// `message` as a user's turn in ChatML or in Granite's format, followed by the start of the answer.
    pub fn chat(&self, message: &str) -> Result<String> {
        let formats = [
            ["<|im_start|>", "\n", "<|im_end|>"],
            ["<|start_of_role|>", "<|end_of_role|>", "<|end_of_text|>"],
        ];
        let [open, close, end] = (formats.into_iter())
            .find(|[open, ..]| self.0.token_to_id(open).is_some())
            .ok_or(
                "--chat needs a model that was tuned on ChatML, such as SmolLM2, or a Granite",
            )?;
        Ok(format!(
            "{open}user{close}{message}{end}\n{open}assistant{close}"
        ))
    }

    pub fn decode(&self, tokens: &[i32]) -> Result<String> {
        let ids: Vec<u32> = tokens.iter().map(|id| id.cast_unsigned()).collect();
        self.0.decode(&ids, true)
    }

    pub fn printer(&self) -> Printer<'_> {
        let mut stream = self.0.decode_stream(true);
        Box::new(move |token| print(&stream.step(token.cast_unsigned())?.unwrap_or_default()))
    }
}

/// Shows `text` at once. Unlike `print!`, it does not panic when the reader has gone.
pub fn print(text: &str) -> Result<()> {
    let mut out = std::io::stdout().lock();
    out.write_all(text.as_bytes())?;
    Ok(out.flush()?)
}
